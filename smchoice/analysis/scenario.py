"""A scenario: the tasks over which shares are averaged, and changes to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.prediction import Block, by_block, is_costly, match_persons
from smchoice.analysis.tastes import Population, Tastes
from smchoice.arrays import Array, segment_sum, spread
from smchoice.data.choice_data import ChoiceData

# For this few, calling a rule costs more than its work, so all changes go in one call.
FEW_ROWS = 100


@dataclass(frozen=True)
class Change:
    """A change to some rows of a scenario.

    Attributes
    ----------
    rows : ndarray
        In rising order.
    shift : ndarray, shape (columns, len(rows))
        What is added to the design.
    frame : DataFrame or None
        The changed table, if the population's tastes depend on what changed.
    """

    rows: Array
    shift: Array
    frame: pd.DataFrame | None = None

    def design(self, block: Block) -> Array:
        """The block's design after the change."""
        part = slice(*np.searchsorted(self.rows, [block.rows.start, block.rows.stop]))
        # Starting from differences keeps the digits of a small change to a large level.
        x = block.data.relative.copy()
        x[:, self.rows[part] - block.rows.start] += self.shift[:, part]
        return x


NO_CHANGE = Change(np.empty(0, int), np.empty((1, 0)))


@dataclass(frozen=True, eq=False)
class Scenario:
    """Long data, or a market offered to every person, with the labels of a table of shares.

    Attributes
    ----------
    data : ChoiceData
    weights : ndarray
        How much each task counts.
    products : ndarray
        For each row, its position in ``labels``.
    labels : Index or None
        None for long data whose alternatives have no labels; ``products`` then numbers the rows
        of each task.
    segments : ndarray
        For each task, its position in ``segment_labels``.
    segment_labels : Index or None
        None if all tasks form one segment.
    past : ChoiceData or None
        The choices on which tastes are conditional.
    """

    data: ChoiceData
    weights: Array
    products: Array
    labels: pd.Index | None
    segments: Array
    segment_labels: pd.Index | None = None
    past: ChoiceData | None = None

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of segments and of products."""
        n_products = self.products.max() + 1 if self.labels is None else len(self.labels)
        return int(self.segments.max()) + 1, int(n_products)

    @cached_property
    def task_shares(self) -> Array:
        """The weights, summing to one in each segment."""
        with np.errstate(invalid="ignore"):
            return self.weights / np.bincount(self.segments, self.weights)[self.segments]

    @property
    def is_costly(self) -> bool:
        """Whether a pass over it is too long to repeat hundreds of times."""
        return is_costly(self.data, self.past)

    @cached_property
    def goods(self) -> Array:
        """The rows that have attributes: all but the outside option's."""
        return np.flatnonzero(~self.data.is_outside)

    def shares(
        self,
        population: Population,
        changes: Sequence[Change] = (NO_CHANGE,),
        of_logs: bool = False,
    ) -> Array:
        """Average probabilities, of shape (changes, segments, products).

        The average is over persons and over their tastes, never at the average taste. With
        ``of_logs`` it is that of the probabilities' logarithms, where the product is offered.
        """
        starts, size = self.data.task_starts, self.shape[0] * self.shape[1]
        cells = spread(self.segments, starts) * self.shape[1] + self.products
        weights = spread(self.task_shares, starts)
        if of_logs:
            weights = weights / np.bincount(cells, weights)[cells].clip(1e-300)

        def work(block: Block) -> Array:
            where, weight = cells[block.rows], weights[block.rows]
            found = self._probabilities(population, block, changes)
            found = (np.log(values.clip(1e-300)) for values in found) if of_logs else found
            return np.array([np.bincount(where, weight * values, size) for values in found])

        found = np.sum(by_block(work, population, self.data, self.past), axis=0)
        return found.reshape(len(changes), *self.shape)

    def _probabilities(
        self, population: Population, block: Block, changes: Sequence[Change]
    ) -> Iterator[Array]:
        """The probabilities of the block's rows after each change."""
        tastes, size = block.tastes, len(changes)
        is_shared = len(tastes.beta) == len(tastes.weights) == 1 and changes[0].frame is None
        if is_shared and size > 1 and block.data.n_rows <= FEW_ROWS:
            tasks = np.tile(np.arange(block.data.n_tasks), size)
            copies = block.data.take(tasks, np.arange(len(tasks) + 1), pd.RangeIndex(len(tasks)))
            x = np.hstack([change.design(block) for change in changes])
            yield from tastes.probabilities(replace(copies, x=x)).reshape(size, -1)
            return
        for change in changes:
            data = replace(block.data, x=change.design(block)) if change.rows.size else block.data
            if change.frame is not None and self.past is None:
                tastes = population.tastes(replace(data, frame=change.frame))
            elif change.frame is not None and self.past is not None:
                now = replace(data, frame=change.frame)
                tastes = population.conditional(self.past, match_persons(now, self.past), now)
            yield tastes.probabilities(data)


@dataclass(frozen=True)
class Dealt:
    """A population whose many draws are dealt out, a hand to each person.

    An average over many persons is then nearly the same, at a fraction of the cost.
    """

    population: Population
    hand: int

    @staticmethod
    def hand_for(scenario: Scenario) -> int:
        """How many draws each person needs, for some 15,000 to stand behind an average."""
        weights = segment_sum(scenario.task_shares, scenario.data.person_starts)
        return max(32, 1 << int(np.log2(2**14 * np.sum(weights**2) + 1)))

    def tastes(self, data: ChoiceData) -> Tastes:
        tastes = self.population.tastes(data)
        n_tastes = tastes.weights.shape[1]
        if n_tastes <= self.hand or len(tastes.weights) > 1:
            return tastes
        hands = np.arange(data.n_persons * self.hand).reshape(-1, self.hand) % n_tastes
        weights = tastes.weights[0][hands]
        return replace(
            tastes,
            coefficients=np.ascontiguousarray(tastes.coefficients[0][:, hands].swapaxes(0, 1)),
            weights=weights / weights.sum(axis=1, keepdims=True),
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self.population, name)


def product_index(*levels: pd.Index | None) -> pd.Index:
    """The index of every combination of these labels, less those that are None."""
    given = [level for level in levels if level is not None]
    if len(given) == 1:
        return given[0]
    positions = np.indices([len(level) for level in given]).reshape(len(given), -1)
    taken = [level[where] for level, where in zip(given, positions, strict=True)]
    return pd.MultiIndex.from_arrays(
        [level.get_level_values(k) for level in taken for k in range(level.nlevels)]
    )
