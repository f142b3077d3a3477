"""A scenario: the tasks over which shares are averaged, and the labels of their table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.blocks import (
    is_costly,
    probabilities,
)
from smchoice.analysis.variables import Change
from smchoice.arrays import Array, members, segment_max, segment_of, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.data.study import Study
from smchoice.errors import (
    ChoiceDataError,
)
from smchoice.specification import Specification
from smchoice.tastes.population import Population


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

    @property
    def product_labels(self) -> pd.Index:
        """The labels, for a table that cannot do without."""
        if self.labels is None:
            raise ChoiceDataError(
                "A table by alternative needs the alternatives' labels: fit with alt= and keep "
                "that column, or pass a market, with one row a product."
            )
        return self.labels

    @cached_property
    def row_shares(self) -> Array:
        """`task_shares`, for each row."""
        return spread(self.task_shares, self.data.task_starts)

    @cached_property
    def cells(self) -> Array:
        """Each row's place in the flattened table of segments by products."""
        return spread(self.segments, self.data.task_starts) * self.shape[1] + self.products

    def is_shared(self, study: Study, name: Any) -> bool:
        """Whether a variable changes for all of a task's products at once."""
        has_one_good = np.ptp(self.products[self.goods]) == 0
        return name in study.trait_variables or (name in study.census.of_tasks and not has_one_good)

    def shares(self, specification: Specification, population: Population) -> Array:
        """Average probabilities, of shape (segments, products).

        The average is over persons and over their tastes, never at the average taste.
        """
        values = self.row_shares * probabilities(specification, population, self.data, self.past)
        return np.bincount(self.cells, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def take(self, tasks: Array, person_starts: Array | None = None) -> "tuple[Scenario, Array]":
        """These tasks, which may repeat, and their rows; by default each is a person."""
        data, rows = self.data, members(self.data.task_starts, tasks)[0]
        starts = np.arange(len(tasks) + 1) if person_starts is None else person_starts
        ids = data.person_ids[segment_of(data.person_starts)[tasks[starts[:-1]]]]
        taken = replace(
            self,
            data=data.take(tasks, starts, ids),
            weights=self.weights[tasks],
            products=self.products[rows],
            segments=self.segments[tasks],
        )
        return taken, rows

    def after(self, changes: Sequence[Change]) -> "Scenario":
        """A copy of the tasks after each change, in segments by segment and then by change."""
        size, data = len(changes), self.data
        tasks, which = np.divmod(np.arange(data.n_tasks * size), size)
        has_traits = changes[0].traits is not None
        copies, rows = self.take(tasks, None if has_traits else data.person_starts * size)
        shift = np.array([change.shift for change in changes])[
            spread(which, copies.data.task_starts), :, rows
        ].T
        traits = (
            np.dstack([c.traits for c in changes if c.traits is not None]).reshape(-1, len(tasks))
            if has_traits
            else None
        )
        changed = Change(changes[0].columns, shift, False, traits).applied(copies.data)
        return replace(copies, data=changed, segments=copies.segments * size + which)

    def thinned(self, n_tasks: int) -> "tuple[Scenario, Array, Array]":
        """An importance sample of about so many tasks, with their positions and their rows'.

        A task is the likelier to be in it, the more it weighs and the rarer its rarest product.
        """
        rarity = segment_max(1 / np.bincount(self.products)[self.products], self.data.task_starts)
        chance = (n_tasks * np.maximum(rarity / self.shape[1] ** 0.5, self.task_shares)).clip(
            None, 1
        )
        tasks = np.flatnonzero(np.random.default_rng(0).random(len(chance)) < chance)
        few, rows = self.take(tasks)
        return replace(few, weights=few.weights / chance[tasks]), tasks, rows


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
