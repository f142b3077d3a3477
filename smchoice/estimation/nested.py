"""The two-level nested logit: its probabilities and its likelihood.

A *branch* is the part of a nest that one task offers. The alternatives that stand alone form one
more branch with a lambda of 1, which gives the same probabilities as a branch for each.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from smchoice.arrays import Array, segment_sum, softmax, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.data.text import locate
from smchoice.errors import ChoiceDataError
from smchoice.estimation.likelihood import HESSIAN, SCORE, Evaluation
from smchoice.estimation.logit import BLOCK_CELLS
from smchoice.parallel import in_threads, split

ALONE = -1  # In place of a nest's position, or of its lambda's.


class Branches(NamedTuple):
    """The rows of some data, sorted into branches.

    Attributes
    ----------
    rows : ndarray
        The data's rows, by task and then by nest.
    starts, task_starts : ndarray
        Where each branch starts in ``rows``, and where each task starts among the branches.
    nest, lambda_of : ndarray
        For each branch, the position of its nest, and of its lambda.
    """

    rows: Array
    starts: Array
    task_starts: Array
    nest: Array
    lambda_of: Array


@dataclass(frozen=True)
class Nesting:
    """Positions: of each label's nest, each nest's lambda, and the outside option's nest."""

    nest_of: dict[Any, int]
    lambda_of: list[int]
    outside: int = ALONE

    def branches(self, data: ChoiceData) -> Branches:
        """Sort these data into branches."""
        if data.alts is None or data.alt_labels is None:
            raise ChoiceDataError(
                "A nested logit finds each row's nest from its label, and these data have no "
                "labels. Add the column that was given as alt=."
            )
        found = locate(data.alt_labels.tolist(), self.nest_of)
        nest = np.array([*self.nest_of.values(), ALONE])[found][data.alts]
        nest[data.is_outside] = self.outside
        key = spread(np.arange(data.n_tasks), data.task_starts) * (len(self.lambda_of) + 1) + nest
        rows = np.argsort(key, kind="stable")
        starts = np.flatnonzero(np.concatenate([[True], np.diff(key[rows]) != 0, [True]]))
        nest = nest[rows[starts[:-1]]]
        lambda_of = np.array([*self.lambda_of, ALONE])[nest]
        return Branches(rows, starts, np.searchsorted(starts, data.task_starts), nest, lambda_of)


@dataclass(frozen=True)
class NestedRule:
    """The nested logit formula, as a rule for `Tastes`."""

    nesting: Nesting
    lambdas: Array

    def __call__(
        self, data: ChoiceData, beta: Array, weights: Array, logsums: bool
    ) -> tuple[Array, Array]:
        rows, starts, task_starts, _, lambda_of = self.nesting.branches(data)
        lambdas = np.append(self.lambdas, 1.0)[lambda_of]
        probability, logsum = np.zeros(data.n_rows), np.zeros(data.n_tasks)
        for taste, weight in zip(beta.T, weights.T, strict=True):
            if taste.shape[1] > 1:
                utility = np.einsum("kr,kr->r", spread(taste, data.person_rows), data.relative)
            else:
                utility = np.einsum("k,kr->r", taste[:, 0], data.relative)
            within, inclusive = softmax(utility[rows] / spread(lambdas, starts), starts)
            between, total = softmax(lambdas * inclusive, task_starts)
            weight = spread(np.broadcast_to(weight, data.n_persons), data.person_starts)
            probability[rows] += within * spread(between * spread(weight, task_starts), starts)
            logsum += weight * total
        return probability, logsum


def nested_likelihood(
    data: ChoiceData, branches: Branches, weights: Array, params: Array, order: int
) -> Evaluation:
    """The log-likelihood of each task, with its derivatives in the coefficients and the lambdas.

    With ``d`` a row's attributes less the chosen one's, ``u = d @ beta / lambda``, a branch's
    inclusive value ``I = log sum exp(u)`` and its utility ``W = lambda I``, a task's
    log-likelihood is ``W - I`` of the chosen branch less ``log sum exp(W)``.

    Write ``e`` for the unit vector of the branch's lambda, and ``z = (d, -u e)``. With moments
    taken within the branch, ``I`` has the gradient ``mean(z) / lambda``, and ``W`` has the
    gradient ``mean(z) + I e`` and the Hessian ``cov(z) / lambda``.
    """
    size, n_columns, relative = len(params), len(data.x), data.relative
    beta, all_lambdas = params[:n_columns], np.append(params[n_columns:], 1.0)
    is_chosen_row = np.bincount(data.choices, minlength=data.n_rows) > 0
    loglikeobs = np.full(data.n_tasks, -np.inf)
    scores = np.zeros((size, data.n_tasks if order >= SCORE else 0))
    if not all_lambdas.all():
        return Evaluation(weights, loglikeobs, scores.T, np.full((size, size), np.nan))

    def work(tasks: slice) -> Array | float:
        task_starts = branches.task_starts[tasks.start : tasks.stop + 1]
        starts = branches.starts[task_starts[0] : task_starts[-1] + 1]
        lambda_of = branches.lambda_of[task_starts[0] : task_starts[-1]]
        rows = branches.rows[starts[0] : starts[-1]]
        starts, task_starts = starts - starts[0], task_starts - task_starts[0]
        chosen = np.flatnonzero(segment_sum(is_chosen_row[rows], starts))
        d, lambdas = relative.take(rows, axis=1), all_lambdas[lambda_of]

        u = np.einsum("k,kr->r", beta, d) / spread(lambdas, starts)
        within, inclusive = softmax(u, starts)
        between, logsum = softmax(lambdas * inclusive, task_starts)
        loglikeobs[tasks] = ((lambdas - 1) * inclusive)[chosen] - logsum
        if order < SCORE:
            return 0.0

        e = np.arange(size - n_columns)[:, None] == lambda_of
        z = np.vstack([d, -u * spread(e, starts)])
        mean = segment_sum(z * within, starts)
        inclusive_slope = mean[:, chosen] / lambdas[chosen]
        slope = np.vstack([mean[:n_columns], mean[n_columns:] + inclusive * e])
        slope -= spread(segment_sum(slope * between, task_starts), task_starts)
        scores[:, tasks] = slope[:, chosen] - inclusive_slope
        if order < HESSIAN:
            return 0.0

        weight, pull = spread(weights[tasks], task_starts), -between
        pull[chosen] += 1 - 1 / lambdas[chosen]
        z -= spread(mean, starts)
        hessian = (z * (within * spread(weight * pull / lambdas, starts))) @ z.T
        hessian -= (slope * (weight * between)) @ slope.T
        cross = (e[:, chosen] * (weight / lambdas)[chosen]) @ inclusive_slope.T
        hessian[n_columns:] += cross
        hessian[:, n_columns:] += cross.T
        return hessian

    blocks = split(data.set_sizes, max(BLOCK_CELLS / size, 2_000))
    hessian = sum(in_threads(work, blocks), np.zeros((size, size)))
    return Evaluation(weights, loglikeobs, scores.T, np.asarray(hessian))
