"""Choice data laid out as trees of nests, one for each task.

Each row is a *leaf*, or several leaves if it is in several nests: one of utility
``V + log(alpha)`` for each. A *branch* is the part of a nest that one task offers. A nest's own
leaves form a further branch with the nest's lambda, which changes no probability and puts all
leaves at one depth. Each level of all the trees is then one segmentation of the level below it.
"""

from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array, members, segment_of, segment_sum
from smchoice.data.choice_data import ChoiceData
from smchoice.data.tasks import run_starts
from smchoice.rules.nests import ROOT, Nests


class Level(NamedTuple):
    """The branches at one depth.

    Attributes
    ----------
    starts, leaf_starts : ndarray
        Where each starts among its children, and among the leaves.
    lambda_of, tasks : ndarray
        The position of each one's lambda, and its task.
    parents : ndarray
        Each child's branch.
    nested, nested_lambdas : ndarray
        The children of the branches whose lambda is a parameter, and that lambda's position.
    """

    starts: Array
    leaf_starts: Array
    lambda_of: Array
    tasks: Array
    parents: Array
    nested: Array
    nested_lambdas: Array


class Chosen(NamedTuple):
    """The rows that were chosen at all, and their leaves.

    Attributes
    ----------
    tasks, responses : ndarray
        Each such row's task and response.
    starts, task_starts : ndarray
        Where each such row, and each task, starts among these leaves.
    paths : list of ndarray
        Their positions among all leaves, and then those of their branches at each level.
    """

    tasks: Array
    responses: Array
    starts: Array
    task_starts: Array
    paths: list[Array]


class Trees:
    """The tasks' trees, without the ``unused`` links.

    Attributes
    ----------
    rows, links : ndarray
        Each leaf's row and link. Leaves are sorted by task, and then by nest.
    by_row, row_starts : ndarray
        The leaves in the order of their rows, and where each row starts among them.
    levels : list of Level
        From the leaves' parents up to the roots.
    """

    def __init__(self, nests: Nests, data: ChoiceData, unused: tuple[int, ...] = ()):
        rows, links = np.arange(data.n_rows), nests.label_positions(data)
        self.row_starts = np.arange(data.n_rows + 1)
        if nests.alpha_names:
            used = np.delete(np.arange(len(nests.nest_of)), unused)
            links, self.row_starts = members(np.searchsorted(used, nests.link_starts), links)
            rows, links = segment_of(self.row_starts), used[links]
        tasks, n_nests = segment_of(data.task_starts)[rows], len(nests.lambda_of)
        order = np.argsort(tasks * n_nests + nests.nest_of[links], kind="stable")
        self.rows, self.links, self.by_row = rows[order], links[order], np.empty_like(order)
        self.by_row[order] = np.arange(len(order))
        self.is_crossed = len(order) > data.n_rows

        self.levels: list[Level] = []
        nest, leaf_starts = nests.nest_of[self.links], np.arange(len(order) + 1)
        for ancestor in nests.ancestors[::-1]:
            starts = run_starts(tasks * n_nests + ancestor[nest])
            lambdas, first = nests.lambda_of[ancestor][nest], starts[:-1]
            tasks, nest, leaf_starts = tasks[first], nest[first], leaf_starts[starts]
            nested, parents = np.flatnonzero(lambdas != ROOT), segment_of(starts)
            self.levels.append(
                Level(starts, leaf_starts, lambdas[first], tasks, parents, nested, lambdas[nested])
            )

    def row_sums(self, values: Array) -> Array:
        """Each row's sum over its leaves."""
        values = values[..., self.by_row]
        return segment_sum(values, self.row_starts) if self.is_crossed else values

    def chosen(self, data: ChoiceData) -> Chosen:
        """Where the choices of these same data lie."""
        rows = np.flatnonzero(data.responses)
        leaves, starts = members(self.row_starts, rows)
        paths = [self.by_row[leaves]]
        for level in self.levels:
            paths.append(level.parents[paths[-1]])
        task_starts = starts[np.searchsorted(rows, data.task_starts)]
        return Chosen(paths[-1][starts[:-1]], data.responses[rows], starts, task_starts, paths)
