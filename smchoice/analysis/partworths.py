"""Part-worths and importances: what each level, and each attribute, is worth to persons."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.attributes import Attribute, read_attributes
from smchoice.analysis.blocks import Block, by_block, draws_a_task
from smchoice.analysis.fitted import FittedModel
from smchoice.analysis.money import quantiles
from smchoice.analysis.persons import describe_persons, person_quantiles
from smchoice.analysis.scenario import product_index
from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import check_alpha
from smchoice.report import conjoint as pictures
from smchoice.tastes.population import Population, Tastes, moments

PAIRS = 2**15  # Of a kind of person and a draw, where persons differ in what is known of them.


def _stacked(partworths: list[Array]) -> Array:
    n_persons = max(map(len, partworths))
    return np.hstack([np.broadcast_to(x, (n_persons, *x.shape[1:])) for x in partworths])


def _shares_of_range(partworths: list[Array]) -> Array:
    ranges = _stacked([np.ptp(x, axis=1, keepdims=True) for x in partworths])
    with np.errstate(invalid="ignore"):
        return ranges / ranges.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Measure:
    """A function of one person's part-worths, and its average over tastes.

    ``of_partworths`` takes each attribute's, and gives an array of (persons, labels, tastes).
    """

    fitted: FittedModel
    attributes: list[Attribute]
    of_partworths: Callable[[list[Array]], Array]
    labels: pd.Index
    is_share: bool

    def values(self, persons: Array, coefficients: Array) -> Array:
        """The measure for some persons of the sample, at these tastes."""
        utility = self.fitted.specification.utility
        return self.of_partworths(
            [a.partworths(utility, persons, coefficients) for a in self.attributes]
        )

    @cached_property
    def _kinds(self) -> tuple[Array, ChoiceData, Array]:
        """Persons who are alike before they choose: one of each kind, a task, and its share."""
        data = self.fitted.study.choices
        first = data.person_starts[:-1]
        known = np.column_stack([data.person_traits, *(a.kinds for a in self.attributes)])
        _, persons, kinds = np.unique(known, axis=0, return_index=True, return_inverse=True)
        own = np.add.reduceat(data.task_weights, first) / np.diff(data.person_starts)
        return persons, data.take_tasks(first[persons]), np.bincount(kinds.ravel(), own) / own.sum()

    def distribution(self, population: Population) -> tuple[Array, Array]:
        """Its values over the population, of shape (labels, draws), and their weights."""
        persons, cases, shares = self._kinds
        if not self.is_share:
            population = population.redrawn(divisors=[])  # A lognormal's mean lies far out.

        def work(block: Block) -> Array:
            values = self.values(persons[block.tasks], block.tastes.coefficients)
            weights = shares[block.tasks, None] * block.tastes.weights
            return _stacked([weights[:, None], values]).swapaxes(0, 1).reshape(-1, weights.size)

        found = np.hstack(
            by_block(work, population, cases, None, draws_a_task(population, cases, PAIRS))
        )
        return found[1:], found[0] / found[0].sum()

    def mean(self, population: Population) -> Array:
        """Its mean over the population."""
        return np.dot(*self.distribution(population))

    def spread(self, population: Population) -> Array:
        """Its standard deviation and its quartiles over the population."""
        values, weights = self.distribution(population)
        sd = moments(values[None], weights[None])[1]
        return np.vstack(
            [sd, quantiles(values, weights, [0.25, 0.75], smooth=0.05 * (len(weights) > 1000))]
        )

    def overall(self, uncertainty: bool, alpha: float) -> pd.DataFrame:
        """The population's table."""
        inference = self.fitted.inference
        if uncertainty:
            table = inference.estimate(self.mean, alpha, is_share=self.is_share)
        else:
            table = pd.DataFrame({"estimate": inference.value(self.mean, 0.1)})
        if inference.central.n_tastes > 1 or len(self._kinds[0]) > 1:
            spread, is_unknown = self.spread(inference.central), inference.unknown(self.spread, 0.1)
            table[["sd", "25%", "75%"]] = np.where(is_unknown, np.nan, spread).T
        return table.set_axis(self.labels)

    def _of_persons(self, populations: list[Population], levels: list[float]) -> Array:
        """Each person's conditional mean; with ``levels``, also the sd and those quantiles."""

        def describe(tastes: Tastes, persons: slice) -> list[Array]:
            values = self.values(np.arange(persons.start, persons.stop), tastes.coefficients)
            if not levels:
                return [(values @ tastes.weights[..., None])[..., 0]]
            weights = np.broadcast_to(
                tastes.weights, (max(len(values), len(tastes.weights)), values.shape[2])
            )
            return [*moments(values, weights), *person_quantiles(values, weights, levels)]

        return describe_persons(populations, self.fitted.study.choices, describe)

    def by_person(self, uncertainty: bool, alpha: float) -> pd.DataFrame:
        """A row a person; or with ``uncertainty`` a row for each person and label."""
        inference, ids = self.fitted.inference, self.fitted.study.choices.person_ids

        def means(population: Population) -> Array:
            return self._of_persons([population], [])[0]

        if not uncertainty:
            return pd.DataFrame(inference.value(means, 0.1), ids, self.labels)
        found = self._of_persons(inference.pooled(), [alpha / 2, 1 - alpha / 2])
        found = np.where(inference.unknown(means, 0.1), np.nan, found).reshape(4, -1).T
        return pd.DataFrame(
            found, product_index(ids, self.labels), ["estimate", "se", "lower", "upper"]
        )

    def table(self, by_person: bool, uncertainty: bool | None, alpha: float) -> pd.DataFrame:
        """What the public methods return."""
        check_alpha(alpha)
        uncertainty = not by_person if uncertainty is None else uncertainty
        return (self.by_person if by_person else self.overall)(uncertainty, alpha)


def partworths(
    fitted: FittedModel,
    by_person: bool = False,
    *,
    attributes: Any = None,
    levels: Any = None,
    uncertainty: bool | None = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    r"""What each level adds to utility, against the average level of its attribute.

    .. math:: w_{al} = V(a = l) - \frac{1}{L_a} \sum_m V(a = m)

    They come through the model's utility, so they do not depend on the base level or the coding.
    An attribute that interacts with others has its effect averaged over their values in the
    sample; a variable that describes the person keeps that person's value.

    Parameters
    ----------
    by_person : bool
        Give each person's expected part-worths, given that person's choices.
    attributes : list of str, optional
        Columns of the data. The default is all of the model's that differ between alternatives.
    levels : dict, optional
        The values to compare, for some attributes. The default is all that the study showed. A
        number with more than 12 has its lowest and highest, and on a curve three between them.
    uncertainty : bool, optional
        Whether to give intervals. By default the population's table has them, and persons' not.
    alpha : float
        0.05 gives 95% intervals.

    Returns
    -------
    DataFrame
        For each attribute and level, the population's mean as ``estimate``, ``se``, ``lower`` and
        ``upper``. Where persons differ, ``sd``, ``25%`` and ``75%`` give the spread over them.
        By person, a row a person and a column a level; with ``uncertainty``, the first four
        columns for each person, attribute and level.
    """
    found = read_attributes(fitted, attributes, levels)
    # Numbered in order of appearance, since levels of mixed types have no order of their own.
    outer = np.repeat(np.arange(len(found)), [len(a.levels) for a in found])
    given = [int(x) if isinstance(x, bool) else x for a in found for x in a.levels]
    inner, distinct = pd.factorize(pd.Series(given, dtype=object))
    labels = pd.MultiIndex(
        [[a.name for a in found], distinct], [outer, inner], names=["attribute", "level"]
    )
    return Measure(fitted, found, _stacked, labels, False).table(by_person, uncertainty, alpha)


def importances(
    fitted: FittedModel,
    by_person: bool = False,
    *,
    attributes: Any = None,
    levels: Any = None,
    uncertainty: bool | None = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    r"""Each attribute's range of `partworths`, as a share of all attributes' ranges.

    .. math:: I_a = E\left[\frac{\max_l w_{al} - \min_l w_{al}}
              {\sum_b (\max_l w_{bl} - \min_l w_{bl})}\right]

    The share is taken within each draw of a person's tastes, and then averaged. The range of the
    average part-worths would hide an attribute on which persons disagree. An importance belongs
    to the levels compared: a wider range of prices makes price more important.

    Parameters
    ----------
    by_person, attributes, levels, uncertainty, alpha
        As in `partworths`.

    Returns
    -------
    DataFrame
        Like that of `partworths`, by attribute. The importances sum to 1.
    """
    found = read_attributes(fitted, attributes, levels)
    labels = pd.Index([a.name for a in found], name="attribute")
    return Measure(fitted, found, _shares_of_range, labels, True).table(
        by_person, uncertainty, alpha
    )


def plot_partworths(
    fitted: FittedModel,
    *,
    attributes: Any = None,
    levels: Any = None,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Draw `partworths`, whose arguments these are, and return the figure."""
    table = partworths(fitted, attributes=attributes, levels=levels, alpha=alpha)
    return pictures.levels_by_attribute(table, alpha, ax)


def plot_importances(
    fitted: FittedModel,
    *,
    attributes: Any = None,
    levels: Any = None,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Draw `importances`, whose arguments these are, largest first, and return the figure."""
    table = importances(fitted, attributes=attributes, levels=levels, alpha=alpha)
    return pictures.ranked_shares(table, alpha, ax)
