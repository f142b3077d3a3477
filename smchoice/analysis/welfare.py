"""The change in consumer surplus: the change in the log-sum over the marginal utility of money."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.blocks import (
    Block,
    by_block,
    draws_a_task,
)
from smchoice.analysis.fitted import FittedModel
from smchoice.analysis.markets import read_scenario
from smchoice.analysis.money import check_money, divisors, price_slope, quantiles
from smchoice.analysis.scenario import Scenario, product_index
from smchoice.arrays import Array, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import (
    ChoiceDataError,
)
from smchoice.specification import FEW_TASTES
from smchoice.tastes.population import Population, Variation

# About how many pairs of a task and a draw stand behind the estimate, and behind its error.
PRECISE_PAIRS, ROUGH_PAIRS = 2**19, 2**15


class SurplusChange:
    """The change from one scenario to another, in money a task (Small and Rosen 1981).

    It is the mean over persons and tastes where that exists, and otherwise their median.
    """

    def __init__(self, fitted: FittedModel, before: Scenario, after: Scenario, price: Any):
        one, other = before.data, after.data
        if not (
            one.task_ids.equals(other.task_ids)
            and one.person_ids.equals(other.person_ids)
            and np.array_equal(before.segments, after.segments)
            and np.allclose(before.task_shares, after.task_shares, equal_nan=True)
        ):
            raise ChoiceDataError(
                "before and after must be for the same persons: two markets with the same columns, "
                "or long data with the same tasks and weights."
            )
        self.specification, self.before, self.after = fitted.specification, before, after
        self.slopes = {s: price_slope(fitted.study, s.data, price) for s in (before, after)}
        utility, central = self.specification.utility, fitted.inference.central
        variation, self.divisors = divisors(utility, central, self.slopes[before])
        self.has_mean = variation != Variation.NEAR_ZERO

        # The lowest and the highest marginal utility of money in each task, at a few tastes.
        ends = np.array([self._money_range(s, central) for s in (before, after)])
        lowest, highest = np.fmin.reduce(ends[:, 0]), np.fmax.reduce(ends[:, 1])
        if not np.allclose(lowest, highest, rtol=1e-5, atol=0, equal_nan=True):
            raise ChoiceDataError(
                f"The log-sum measures surplus only if a person's marginal utility of money is the "
                f"same for all alternatives, before and after, and that of {price!r} is not. It "
                "must enter linearly, and interact only with variables that describe the person."
            )
        if self.has_mean:
            check_money(lowest, price)

    def _money(
        self, scenario: Scenario, data: ChoiceData, rows: slice, coefficients: Array
    ) -> Array:
        """Each row's marginal utility of money; NaN for an outside option."""
        slope = self.slopes[scenario].take(slice(None), rows)
        return np.where(
            data.is_outside,
            np.nan,
            -slope.in_utility(self.specification.utility, data, coefficients),
        )

    def _money_range(self, scenario: Scenario, population: Population) -> list[Array]:
        data = scenario.data
        coefficients = population.tastes(self.before.data.take_tasks(np.arange(1))).coefficients
        few = coefficients[..., : FEW_TASTES if population.n_tastes <= FEW_TASTES else 2]
        money = self._money(scenario, data, slice(None), few)
        return [end.reduceat(money, data.task_starts[:-1], axis=1) for end in (np.fmin, np.fmax)]

    def _pairs(self, scenario: Scenario, population: Population, n_pairs: int) -> Array:
        """The weight, the log-sum and money's marginal utility, each of shape (tastes, tasks)."""

        def work(block: Block) -> Array:
            data, (coefficients, weights) = block.data, block.tastes
            money = np.fmax.reduceat(
                self._money(scenario, data, block.rows, coefficients), data.task_starts[:-1], axis=1
            )
            weights = weights.T if len(weights) == 1 else spread(weights.T, data.person_starts)
            logsum = self.specification.expected_maximum(data, coefficients)
            return np.array([weights * scenario.task_shares[block.tasks], logsum, money])

        n_each = draws_a_task(population, scenario.data, n_pairs)
        if scenario.past is not None:
            n_each = (
                None if population.n_conditional * scenario.data.n_tasks <= 8 * n_pairs else n_each
            )
        return np.concatenate(
            by_block(work, population, scenario.data, scenario.past, n_each), axis=2
        )

    def __call__(self, population: Population, n_pairs: int) -> Array:
        """The change in each segment."""
        segments = self.before.segments
        if self.before.past is None and self.has_mean:
            population = population.redrawn(divisors=self.divisors)
        elif self.before.past is None and n_pairs == PRECISE_PAIRS:
            population = population.redrawn(2**17)
        before, after = (self._pairs(s, population, n_pairs) for s in (self.before, self.after))
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.has_mean:
                # A task with nothing to buy has a log-sum of zero in any unit.
                old, new = (
                    np.where(logsum == 0, 0, w * logsum / money).sum(axis=0)
                    for w, logsum, money in (before, after)
                )
                return np.bincount(segments, new - old)
            change = np.where(
                after[1] == before[1], 0, (after[1] - before[1]) / np.fmax(before[2], after[2])
            )
        smooth = 0.02 * (population.n_conditional > FEW_TASTES)
        groups = [segments == k for k in range(self.before.shape[0])]
        return np.array(
            [
                quantiles(
                    change[:, g].reshape(1, -1), before[0][:, g].ravel(), [0.5], smooth
                ).item()
                for g in groups
            ]
        )


def surplus_change(
    fitted: FittedModel,
    before: Any,
    after: Any,
    price: Any,
    *,
    conditional: bool = False,
    by: Any = None,
    uncertainty: bool = True,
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
    conditional, by, uncertainty, alpha
        As in `shares`.

    Returns
    -------
    DataFrame
        ``estimate``, ``se``, ``lower`` and ``upper`` in a row labelled "mean", for each
        segment. If the price coefficient can come near zero, as a normal one does, no mean
        exists, and the row is the "median" over persons.
    """
    first, second = (read_scenario(fitted.study, d, conditional, by) for d in (before, after))
    change = SurplusChange(fitted, first, second, price)
    is_drawn = fitted.inference.population.n_tastes > FEW_TASTES
    table = fitted.given(uncertainty).inference.estimate(
        partial(change, n_pairs=PRECISE_PAIRS),
        alpha,
        rough=partial(change, n_pairs=ROUGH_PAIRS) if is_drawn else None,
        is_costly=first.is_costly,
        is_quantile=is_drawn and not change.has_mean,
        is_conditional=conditional,
    )
    statistic = pd.Index(["mean" if change.has_mean else "median"], name="surplus change")
    return table.set_axis(product_index(first.segment_labels, statistic))
