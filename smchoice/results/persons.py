"""The methods on persons that every population model's results have."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis import persons
from smchoice.analysis.tastes import Population
from smchoice.analysis.wtp import money_column
from smchoice.arrays import Array
from smchoice.errors import check_alpha, check_option
from smchoice.report import persons as plots
from smchoice.results.population import PopulationResults

POOLED_DRAWS = 256


class PersonResults(PopulationResults):
    """Each person's coefficients, given that person's choices."""

    def _conditional_moment(self, data: Any, which: int) -> pd.DataFrame:
        choices = self.model._read(data, with_response=True)
        values = self._value(lambda p: persons.conditional_moments(p, choices), by_person=True)[
            which
        ]
        return pd.DataFrame(values, choices.person_ids, self.model.coefficient_names)

    def conditional_means(self, data: Any = None) -> pd.DataFrame:
        """Each person's expected coefficients, given that person's choices.

        This is the mean of the population's tastes, each weighted by the probability that it
        gives to the person's whole sequence of choices. The means are shrunk towards the
        population's, so they spread less than tastes do.

        Parameters
        ----------
        data : DataFrame, optional
            Other persons' choices, to use without refitting.

        Returns
        -------
        DataFrame
            A row for each person and a column for each coefficient, fixed ones included.
        """
        return self._conditional_moment(data, 0)

    def conditional_sds(self, data: Any = None) -> pd.DataFrame:
        """The standard deviations that go with `conditional_means`.

        They take the population's parameters as known; `conditional_intervals` does not.
        """
        return self._conditional_moment(data, 1)

    def _pooled_populations(self, parameter_uncertainty: bool) -> list[Population]:
        """The populations whose conditional distributions, pooled, give a person's interval."""
        if parameter_uncertainty:
            return self._plausible_populations(POOLED_DRAWS)
        return [self._population()]

    def conditional_intervals(
        self, alpha: float = 0.05, parameter_uncertainty: bool = True, *, data: Any = None
    ) -> pd.DataFrame:
        """An interval for each coefficient of each person.

        The limits are quantiles of the person's conditional distribution, so they are skewed
        where it is.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.
        parameter_uncertainty : bool
            Include the estimation error of the population's parameters, by pooling the
            conditional distributions over draws of them. Without it the intervals are too short.
        data : DataFrame, optional
            Other persons' choices, to use without refitting.

        Returns
        -------
        DataFrame
            Indexed by person and coefficient, with ``mean``, ``sd``, ``lower`` and ``upper``.
        """
        check_alpha(alpha)
        choices, names = self.model._read(data, with_response=True), self.model.coefficient_names
        tastes = self._population().tastes(choices).coefficients
        varies = np.ptp(tastes, axis=(0, 2)) > 0

        def common(population: Population) -> Array:
            return population.tastes(choices).coefficients[0, :, 0]

        def describe(values: Array, weights: Array) -> list[Array]:
            values, levels = values[:, varies], [alpha / 2, 1 - alpha / 2]
            return [*persons.moments(values, weights), *persons.quantiles(values, weights, levels)]

        table = np.empty((4, choices.n_persons, len(names)))
        if parameter_uncertainty and not varies.all():
            # What everyone shares has the population's own interval.
            table[:] = self._estimate(common, alpha).to_numpy().T[:, None, :]
        else:
            table[:] = np.outer([1, 0, 1, 1], tastes[0, :, 0])[:, None, :]
        if varies.any():
            populations = self._pooled_populations(parameter_uncertainty)
            table[:, :, varies] = persons.describe_persons(populations, choices, describe)
            is_unknown = self._unknown(
                lambda p: persons.conditional_moments(p, choices), by_person=True
            )
            table[np.broadcast_to(is_unknown, (2, *table.shape[1:]))[[0, 1, 0, 0]]] = np.nan
        index = pd.MultiIndex.from_product(
            [choices.person_ids, pd.Index(names, name="coefficient")]
        )
        return pd.DataFrame(table.reshape(4, -1).T, index, ["mean", "sd", "lower", "upper"])

    def conditional_wtp(
        self,
        price: str,
        alpha: float = 0.05,
        parameter_uncertainty: bool = True,
        *,
        data: Any = None,
    ) -> pd.DataFrame:
        """Each person's willingness to pay for each other column, in the units of price.

        It is given by its median, since a ratio of random coefficients may have no mean. A person
        whose price coefficient may well be positive gets a very wide interval.

        Parameters
        ----------
        price : str
            The price variable. It must enter the model alone and linearly.
        alpha, parameter_uncertainty, data
            As in `conditional_intervals`.

        Returns
        -------
        DataFrame
            Indexed by person and coefficient, with ``median``, ``lower`` and ``upper``.
        """
        check_alpha(alpha)
        choices, design = self.model._read(data, with_response=True), self.model.design
        k, slope = money_column(self.model, price)

        def describe(beta: Array, weights: Array) -> Array:
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios = np.delete(beta, k, axis=1) / (-slope * beta[:, [k]])
            return persons.quantiles(ratios, weights, [0.5, alpha / 2, 1 - alpha / 2])

        populations = self._pooled_populations(parameter_uncertainty)
        table = persons.describe_persons(populations, choices, describe, in_utility=True)
        at_one = partial(persons.describe_persons, data=choices, describe=describe, in_utility=True)
        table = np.where(self._unknown(lambda p: at_one([p]), by_person=True), np.nan, table)
        others = pd.Index(design.names, name="coefficient").delete(k)
        index = pd.MultiIndex.from_product([choices.person_ids, others])
        return pd.DataFrame(table.reshape(3, -1).T, index, ["median", "lower", "upper"])

    def shrinkage(self) -> pd.DataFrame:
        """The spread of the conditional means beside the spread of tastes.

        The two are often confused. A person's few choices reveal only part of that person's
        tastes, so the means spread less, and the rest stays as uncertainty within persons:
        ``population_sd**2`` is about ``sd_of_means**2 + within_sd**2``.

        Returns
        -------
        DataFrame
            For each coefficient that varies: ``population_mean``, ``mean_of_means``,
            ``population_sd``, ``sd_of_means``, ``within_sd``, and ``share_revealed``, the share of
            the variance that the means account for.
        """
        choices = self.model.choices
        weights = choices.task_weights[choices.person_starts[:-1]]
        mean, between, within = self._value(
            lambda p: np.array(persons.pool(p.moments(choices), weights))
        )
        own = self._value(
            lambda p: np.array(persons.pool(persons.conditional_moments(p, choices), weights))
        )
        table = pd.DataFrame(
            {
                "population_mean": mean,
                "mean_of_means": own[0],
                "population_sd": np.hypot(between, within),
                "sd_of_means": own[1],
                "within_sd": own[2],
            },
            self.model.coefficient_names,
        )[within != 0]
        return table.assign(share_revealed=(table["sd_of_means"] / table["population_sd"]) ** 2)

    def _position(self, coefficient: str) -> int:
        check_option("coefficient", coefficient, self.model.coefficient_names)
        return self.model.coefficient_names.index(coefficient)

    def plot_distribution(self, coefficient: str, *, ax: Any = None) -> Any:
        """Draw a coefficient's fitted distribution, with the conditional means over it.

        Like every ``plot_`` method, this draws on ``ax`` if given, and returns the figure.
        """
        k, tastes = self._position(coefficient), self._population().tastes(self.model.choices)
        values, weights = np.broadcast_arrays(tastes.coefficients[:, k], tastes.weights)
        means = self.conditional_means()[coefficient]
        return plots.distribution(values.ravel(), weights.ravel(), means, ax)

    def plot_persons(self, coefficient: str, *, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw the persons, sorted by a coefficient, with their `conditional_intervals`."""
        self._position(coefficient)
        intervals = self.conditional_intervals(alpha).xs(coefficient, level=1)
        return plots.sorted_persons(intervals, coefficient, alpha, ax)

    def plot_recovery(self, coefficient: str, truth: Any, *, ax: Any = None) -> Any:
        """Draw the conditional means against the true coefficients of a simulation.

        ``truth`` is labelled like `conditional_means`, or is one column of such a table.
        """
        self._position(coefficient)
        return plots.recovery(self.conditional_means()[coefficient], truth, ax)
