"""Each person's coefficients, given that person's choices (Train 2009, chapter 11)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.blocks import (
    person_blocks,
)
from smchoice.analysis.fitted import FittedModel
from smchoice.analysis.money import TradeOffs
from smchoice.arrays import Array, segment_of, segment_sum
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import (
    check_alpha,
    check_option,
)
from smchoice.parallel import in_threads
from smchoice.report import persons as pictures
from smchoice.tastes.population import Population, Tastes, moments


def person_quantiles(values: Array, weights: Array, levels: Sequence[float]) -> Array:
    """Weighted quantiles of (persons, variables, tastes) over tastes, one slice a level."""
    order = np.broadcast_to(np.argsort(values), (len(weights), *values.shape[1:]))
    below = np.cumsum([own[rows] for own, rows in zip(weights, order, strict=True)], axis=2)
    ranks = [np.count_nonzero(below[..., :-1] < level, axis=2) for level in levels]
    places = np.take_along_axis(order, np.stack(ranks, axis=2), axis=2)
    return np.moveaxis(np.take_along_axis(values, places, axis=2), 2, 0)


def describe_persons(
    populations: Sequence[Population],
    data: ChoiceData,
    describe: Callable[[Tastes, slice], Sequence[Array] | Array],
) -> Array:
    """Statistics of each person's conditional distribution, pooled over the populations.

    ``describe(tastes, persons)`` gives arrays of shape (persons, variables).
    """

    def work(persons: slice) -> Array:
        positions = np.arange(persons.start, persons.stop)
        values, weights = zip(*(p.conditional(data, positions) for p in populations), strict=True)
        pooled = values[0] if len(values) == 1 else np.dstack(values)
        found = np.array(describe(Tastes(pooled, np.hstack(weights) / len(weights)), persons))
        return np.broadcast_to(found, (len(found), len(positions), found.shape[2]))

    n_tastes = sum(population.n_conditional for population in populations)
    # Larger blocks for many populations, or calling them would take longer than they work.
    blocks = person_blocks(data, n_tastes // int(np.sqrt(len(populations))))
    return np.concatenate(list(in_threads(work, blocks)), axis=1)


def _typical(values: Array) -> Array:
    """The size of each column in a table of (statistics, persons, columns)."""
    return np.nanmean(values, axis=(0, 1))


def _moments(fitted: FittedModel, data: ChoiceData, population: Population) -> Array:
    """The means and standard deviations, of shape (2, persons, coefficients).

    A person's mean is ``sum_r beta_r L_r / sum_r L_r``, where ``L_r`` is the probability that
    taste ``r`` gives to the person's whole sequence of choices.
    """
    whole = fitted.whole(data)
    found = describe_persons(
        [population], data, lambda t, who: moments(whole(t.coefficients, who), t.weights)
    )
    return found[..., : fitted.specification.n_utility]


def unknown_moments(fitted: FittedModel, data: ChoiceData) -> Any:
    """Which of the persons' means and sds depend on what the fit could not estimate."""
    return fitted.inference.unknown(partial(_moments, fitted, data), _typical)


def _moment(fitted: FittedModel, data: Any, which: int) -> pd.DataFrame:
    choices = fitted.study.read(data, with_response=True)
    values = fitted.inference.value(partial(_moments, fitted, choices), _typical)[which]
    return pd.DataFrame(values, choices.person_ids, fitted.coefficient_names)


def _by_person(
    table: Array, data: ChoiceData, names: list[str], statistics: list[str]
) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([data.person_ids, pd.Index(names, name="coefficient")])
    return pd.DataFrame(table.reshape(len(table), -1).T, index, statistics)


def conditional_means(fitted: FittedModel, data: Any = None) -> pd.DataFrame:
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
        A row for each person and a column for each coefficient, fixed ones included. A random
        one is the whole coefficient, with its interactions with the person's variables.
    """
    return _moment(fitted, data, 0)


def conditional_sds(fitted: FittedModel, data: Any = None) -> pd.DataFrame:
    """The standard deviations that go with `conditional_means`.

    They take the population's parameters as known; `conditional_intervals` does not.
    """
    return _moment(fitted, data, 1)


def conditional_intervals(
    fitted: FittedModel,
    alpha: float = 0.05,
    parameter_uncertainty: bool = True,
    *,
    data: Any = None,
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
    choices, inference, size = (
        fitted.study.read(data, with_response=True),
        fitted.inference,
        fitted.specification.n_utility,
    )
    first = choices.take_tasks(np.arange(1))

    def common(population: Population) -> Array:
        return population.tastes(first).coefficients[0, :size, 0]

    def describe(tastes: Tastes, persons: slice) -> list[Array]:
        values, levels = whole(tastes.coefficients, persons)[:, varying], [alpha / 2, 1 - alpha / 2]
        return [*moments(values, tastes.weights), *person_quantiles(values, tastes.weights, levels)]

    whole, (mean, _) = fitted.whole(choices), inference.central.moments(choices)
    varies = np.ptp(inference.population.tastes(first).coefficients[0], axis=1) > 0
    varying = np.flatnonzero((varies | ~np.isclose(mean, mean[0], 1e-12, 0).all(axis=0))[:size])
    table = np.empty((4, choices.n_persons, size))
    if parameter_uncertainty and len(varying) < size:
        # What everyone shares has the population's own interval.
        table[:] = inference.estimate(common, alpha).to_numpy().T[:, None, :]
    else:
        table[:] = np.outer([1, 0, 1, 1], common(inference.population))[:, None, :]
    if len(varying):
        populations = inference.pooled() if parameter_uncertainty else [inference.central]
        table[:, :, varying] = describe_persons(populations, choices, describe)
    is_unknown = unknown_moments(fitted, choices)
    table[np.broadcast_to(is_unknown, (2, *table.shape[1:]))[[0, 1, 0, 0]]] = np.nan
    return _by_person(table, choices, fitted.coefficient_names, ["mean", "sd", "lower", "upper"])


def conditional_wtp(
    fitted: FittedModel,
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
        The price variable. If it enters through a curve or an interaction, the table has each
        variable's marginal utility over that of money, both averaged over the person's rows.
    alpha, parameter_uncertainty, data
        As in `conditional_intervals`.

    Returns
    -------
    DataFrame
        Indexed by person and coefficient, with ``median``, ``lower`` and ``upper``.
    """
    check_alpha(alpha)
    choices, inference = fitted.study.read(data, with_response=True), fitted.inference
    unweighted = replace(choices, weights=None, counts=None)
    rates = TradeOffs(
        fitted, price, unweighted, segment_of(choices.person_rows), through_formula=False
    )

    def describe(tastes: Tastes, persons: slice) -> Array:
        levels = [0.5, alpha / 2, 1 - alpha / 2]
        if rates.is_uniform:
            return person_quantiles(rates.uniform(tastes.coefficients)[1], tastes.weights, levels)
        rows = slice(*np.searchsorted(rates.groups, [persons.start, persons.stop]))
        present, starts = np.unique(rates.groups[rows] - persons.start, return_index=True)
        starts = np.append(starts, rows.stop - rows.start)
        cases = replace(rates.cases.part(rows), person_starts=starts)
        coefficients, weights = (x if len(x) == 1 else x[present] for x in tastes)
        money, *worths = (
            segment_sum(
                rates.marginal(change, cases, rows, coefficients) * rates.weights[rows], starts
            ).T
            for change in [rates.money, *rates.attributes]
        )
        found = np.full((3, persons.stop - persons.start, len(worths)), np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.stack(worths, axis=1) / -money[:, None]
        found[:, present] = person_quantiles(ratios, np.broadcast_to(weights, money.shape), levels)
        return found

    populations = inference.pooled() if parameter_uncertainty else [inference.central]
    is_unknown = inference.unknown(lambda p: describe_persons([p], choices, describe), _typical)
    table = np.where(is_unknown, np.nan, describe_persons(populations, choices, describe))
    return _by_person(table, choices, rates.names, ["median", "lower", "upper"])


def _pool(means_and_sds: Sequence[Array] | Array, weights: Array) -> tuple[Array, Array, Array]:
    """Over persons: the mean of their means, the sd between them, and the sd within them."""
    means, sds = means_and_sds
    weights = weights if len(means) > 1 else np.ones(1)
    mean = np.average(means, axis=0, weights=weights)
    between, within = np.average([(means - mean) ** 2, sds**2], axis=1, weights=weights)
    return mean, np.sqrt(between), np.sqrt(within)


def shrinkage(fitted: FittedModel) -> pd.DataFrame:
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
    choices, size = fitted.study.choices, fitted.specification.n_utility
    weights = choices.person_weights

    def columns(population: Population) -> Array:
        means, sds = population.moments(choices)
        utility = fitted.specification.utility
        if utility.reported_names != utility.names:  # A sum's spread needs the draws.
            coefficients, shares = population.tastes(choices)
            sds = moments(utility.reported(coefficients), shares)[1]
        means = fitted.whole(choices)(means, slice(None))
        mean, between, within = np.array(_pool(np.broadcast_arrays(means, sds), weights))[:, :size]
        own = _pool(_moments(fitted, choices, population), weights)
        return np.array(
            [mean, own[0], np.hypot(between * (between > 1e-12 * np.abs(mean)), within), *own[1:]]
        )

    names = ["population_mean", "mean_of_means", "population_sd", "sd_of_means", "within_sd"]
    table = pd.DataFrame(fitted.inference.value(columns).T, fitted.coefficient_names, names)
    table = table[table["population_sd"] != 0]
    return table.assign(share_revealed=(table["sd_of_means"] / table["population_sd"]) ** 2)


def _position(fitted: FittedModel, coefficient: str) -> int:
    check_option("coefficient", coefficient, fitted.coefficient_names)
    return fitted.coefficient_names.index(coefficient)


def plot_distribution(fitted: FittedModel, coefficient: str, *, ax: Any = None) -> Any:
    """Draw a coefficient's fitted distribution, with the conditional means over it.

    Like every ``plot_`` method, this draws on ``ax`` if given, and returns the figure.
    """
    k, data = _position(fitted, coefficient), fitted.study.choices
    some = data.take_tasks(data.person_starts[np.linspace(0, data.n_persons - 1, 200).astype(int)])
    coefficients, weights = fitted.inference.population.tastes(some)
    values, weights = np.broadcast_arrays(
        fitted.whole(some)(coefficients, slice(None))[:, k], weights
    )
    means = conditional_means(fitted)[coefficient].dropna()
    return pictures.distribution(values.ravel(), weights.ravel(), means, ax)


def plot_persons(
    fitted: FittedModel, coefficient: str, *, alpha: float = 0.05, ax: Any = None
) -> Any:
    """Draw the persons, sorted by a coefficient, with their `conditional_intervals`."""
    _position(fitted, coefficient)
    intervals = conditional_intervals(fitted, alpha).xs(coefficient, level=1)
    return pictures.sorted_persons(intervals, coefficient, alpha, ax)


def plot_recovery(fitted: FittedModel, coefficient: str, truth: Any, *, ax: Any = None) -> Any:
    """Draw the conditional means against the true coefficients of a simulation.

    ``truth`` is labelled like `conditional_means`, or is one column of such a table.
    """
    _position(fitted, coefficient)
    return pictures.recovery(conditional_means(fitted)[coefficient], truth, ax)
