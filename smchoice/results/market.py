"""The market simulator: shares, demand curves and surplus."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from smchoice.analysis import effects
from smchoice.analysis.market import read_scenario
from smchoice.analysis.scenario import Scenario, product_index
from smchoice.analysis.uncertainty import recentred
from smchoice.analysis.welfare import SurplusChange
from smchoice.data.text import position_of
from smchoice.errors import ChoiceDataError, as_list, check_alpha, check_count
from smchoice.results.population import PopulationResults


def labels_of(scenario: Scenario) -> pd.Index:
    """The products' labels, for a table that cannot do without."""
    if scenario.labels is None:
        raise ChoiceDataError(
            "A table by alternative needs the alternatives' labels: fit with alt= and keep that "
            "column, or pass a market, with one row a product."
        )
    return scenario.labels


class MarketResults(PopulationResults):
    """What would happen in a market."""

    def shares(
        self, market: Any = None, conditional: bool = False, by: Any = None, *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The products' expected shares: their probabilities, averaged over persons and tastes.

        Parameters
        ----------
        market : DataFrame, optional
            One row a product, labelled by the index. Variables that describe the person come
            from the estimation sample, with its weights, unless the market has them. Long data,
            by default the estimation sample, give the average over their tasks.
        conditional : bool
            Use each person's own tastes, given that person's choices, in place of the
            population's.
        by : str, list of str or Series, optional
            Segments: columns of the estimation sample (or of the long data), or a value for
            each person, indexed by the persons' ids.
        alpha : float
            0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper`` for each product, within each segment.
            An outside option without a row is labelled "none".
        """
        check_alpha(alpha)
        scenario = read_scenario(self.model, market, conditional, by)
        index = product_index(scenario.segment_labels, labels_of(scenario))
        return self._estimate(scenario.shares, alpha, True, scenario.is_costly).set_axis(index)

    def demand_curve(
        self,
        market: Any,
        product: Any,
        variable: Any,
        values: Iterable[Any],
        *,
        conditional: bool = False,
        by: Any = None,
        all_products: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """A product's share as one of its variables changes, and all else stays.

        Parameters
        ----------
        market, conditional, by, alpha
            As in `shares`.
        product : label
        variable : str
            A column of the data, such as ``"price"``. One that describes the person changes for
            all products.
        values : array_like
            Up to 10,000.
        all_products : bool
            Give the rivals' shares too.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper`` for each value, within each segment.
        """
        check_alpha(alpha)
        points = pd.Index(as_list("values", values), name=variable)
        check_count("len(values)", len(points), 1, 10_000)
        if points.isin([float("inf"), -float("inf")]).any() or points.hasnans:
            raise ChoiceDataError("values holds a missing or infinite value.")
        scenario = read_scenario(self.model, market, conditional, by)
        labels = labels_of(scenario)
        position = position_of("product", product, labels)
        changes = effects.demand_changes(self.model, scenario, position, variable, list(points))
        shown = slice(None) if all_products else position
        table = self._estimate(
            lambda population: scenario.shares(population, changes).swapaxes(0, 1)[..., shown],
            alpha,
            is_share=True,
            is_costly=scenario.is_costly,
        )
        rivals = labels if all_products else None
        return table.set_axis(product_index(scenario.segment_labels, points, rivals))

    def surplus_change(
        self,
        before: Any,
        after: Any,
        price: Any,
        *,
        conditional: bool = False,
        by: Any = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        r"""The change in expected consumer surplus from one choice, in the units of the price.

        .. math:: (\log \sum_j e^{V_j^{after}} - \log \sum_j e^{V_j^{before}}) / -\beta_{price}

        Parameters
        ----------
        before, after : DataFrame
            Two markets, which may have different products; or long data with the same tasks,
            where None is the estimation sample.
        price : str
            The variable that is money. It must enter utility linearly; it may interact with
            variables that describe the person.
        conditional, by, alpha
            As in `shares`.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper`` in a row labelled "mean", for each
            segment. If the price coefficient can come near zero, as a normal one does, no mean
            exists, and the row is the "median" over persons.
        """
        check_alpha(alpha)
        first, second = (read_scenario(self.model, d, conditional, by) for d in (before, after))
        change = SurplusChange(self.model, first, second, price, self._population())
        statistic = pd.Index(["mean" if change.has_mean else "median"], name="surplus change")
        table = self._estimate(change, alpha, False, first.is_costly, not change.has_mean)
        if not change.has_mean:
            table = recentred(table, change.median(self._population().in_detail(), 2**18))
        return table.set_axis(product_index(first.segment_labels, statistic))
