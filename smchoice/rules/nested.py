"""The two-level nested logit: its probabilities and its likelihood.

A *branch* is the part of a nest that one task offers. The alternatives that stand alone form one
more branch with a lambda of 1, which gives the same probabilities as a branch for each.
"""

from typing import Any, NamedTuple

import numpy as np

from smchoice.arrays import Array, segment_of, segment_sum, softmax, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.data.tasks import run_starts
from smchoice.data.text import locate, spelling
from smchoice.errors import ChoiceDataError, a_few
from smchoice.estimation.likelihood import HESSIAN, SCORE
from smchoice.rules.base import ChoiceRule, Loglike

ALONE = -1  # In place of a nest's position, or of its lambda's.


class Branches(NamedTuple):
    """The rows of some data, sorted into branches.

    Attributes
    ----------
    rows : ndarray
        The data's rows, by task and then by nest.
    starts, task_starts : ndarray
        Where each branch starts in ``rows``, and where each task starts among the branches.
    lambda_of : ndarray
        For each branch, the position of its lambda.
    """

    rows: Array
    starts: Array
    task_starts: Array
    lambda_of: Array


class NestedRule(ChoiceRule):
    """``P_j = P(nest) P(j | nest)``, both logits, in the form of McFadden (1978).

    Parameters
    ----------
    nests : dict
        Each nest's labels.
    shared_lambda : bool
    outside : int
        The position of the outside option's nest, since new data may label it otherwise.
    """

    def __init__(self, nests: dict[str, list[Any]], shared_lambda: bool, outside: int):
        self.nests, self.outside = nests, outside
        self.lambdas = {
            nest: "lambda" if shared_lambda else f"lambda.{nest}"
            for nest, labels in nests.items()
            if len(labels) > 1
        }
        self.parameters = dict.fromkeys(self.lambdas.values(), 1.0)

    def features(self) -> dict[str, str]:
        members = {nest: sorted(map(spelling, self.nests[nest])) for nest in self.lambdas}
        return {
            name: "; ".join(
                f"a nest of {members[nest]}" for nest in members if self.lambdas[nest] == name
            )
            for name in self.parameters
        }

    def notes(self) -> list[str]:
        nests = "; ".join(f"{nest}: {a_few(labels, 12)}" for nest, labels in self.nests.items())
        return [f"Nests. {nests}. Any other alternative stands alone."]

    def branches(self, data: ChoiceData) -> Branches:
        """These data, sorted into branches."""
        return data.remember(self, self._sort)

    def _sort(self, data: ChoiceData) -> Branches:
        if data.alts is None or data.alt_labels is None:
            raise ChoiceDataError(
                "A nested logit finds each row's nest from its label, and these data have no "
                "labels. Add the column that was given as alt=."
            )
        nest_of = {x: k for k, labels in enumerate(self.nests.values()) for x in labels}
        found = locate(data.alt_labels.tolist(), nest_of)
        nest = np.array([*nest_of.values(), ALONE])[found][data.alts]
        nest[data.is_outside] = self.outside
        key = segment_of(data.task_starts) * (len(self.nests) + 1) + nest
        rows = np.argsort(key, kind="stable")
        starts = run_starts(key[rows])
        positions = [locate([self.lambdas.get(name)], self.parameters)[0] for name in self.nests]
        lambda_of = np.array([*positions, ALONE])[nest[rows[starts[:-1]]]]
        return Branches(rows, starts, np.searchsorted(starts, data.task_starts), lambda_of)

    def _levels(self, data: ChoiceData, utility: Array, params: Array) -> tuple[Array, ...]:
        """The rows' and the branches' probabilities and log-sums, and the branches' lambdas."""
        rows, starts, task_starts, lambda_of = self.branches(data)
        lambdas = np.append(params, 1.0)[lambda_of]
        within, inclusive = softmax(utility[..., rows] / spread(lambdas, starts), starts)
        return within, inclusive, *softmax(lambdas * inclusive, task_starts), lambdas

    def probabilities(self, data: ChoiceData, utility: Array, params: Array) -> Array:
        branches, (within, _, between, *_) = (
            self.branches(data),
            self._levels(data, utility, params),
        )
        probability = np.empty_like(within)
        probability[..., branches.rows] = within * spread(between, branches.starts)
        return probability

    def expected_maximum(self, data: ChoiceData, utility: Array, params: Array) -> Array:
        return self._levels(data, utility, params)[3]

    def loglike(
        self,
        data: ChoiceData,
        utility: Array,
        slopes: Array,
        params: Array,
        weights: Array,
        order: int,
    ) -> Loglike:
        """``W - I`` of the chosen branch, less ``log sum exp(W)``.

        Here ``u = V / lambda``, ``I = log sum exp(u)`` is a branch's inclusive value, and
        ``W = lambda I``. Write ``e`` for the unit vector of the branch's lambda, and
        ``z = (slopes, -u e)``. With moments taken within the branch, ``I`` has the gradient
        ``mean(z) / lambda``, and ``W`` has ``mean(z) + I e`` and the Hessian ``cov(z) / lambda``.
        """
        (rows, starts, task_starts, lambda_of), size = self.branches(data), len(slopes)
        chosen = np.flatnonzero(segment_sum(data.responses[rows], starts))
        within, inclusive, between, logsum, lambdas = self._levels(data, utility, params)
        values = ((lambdas - 1) * inclusive)[chosen] - logsum
        if order < SCORE:
            return Loglike(values)

        e = np.arange(len(params))[:, None] == lambda_of
        z = np.vstack([slopes.take(rows, axis=1), -utility[rows] * spread(e / lambdas, starts)])
        mean = segment_sum(z * within, starts)
        inclusive_slope = mean[:, chosen] / lambdas[chosen]
        slope = np.vstack([mean[:size], mean[size:] + inclusive * e])
        slope -= spread(segment_sum(slope * between, task_starts), task_starts)
        scores = slope[:, chosen] - inclusive_slope
        if order < HESSIAN:
            return Loglike(values, scores)

        weight, by_branch = spread(weights, task_starts), -between
        by_branch[chosen] += 1 - 1 / lambdas[chosen]
        by_utility = np.empty(data.n_rows)
        by_utility[rows] = within * spread(by_branch, starts) + data.responses[rows] / spread(
            lambdas, starts
        )
        z -= spread(mean, starts)
        hessian = (z * (within * spread(weight * by_branch / lambdas, starts))) @ z.T
        hessian -= (slope * (weight * between)) @ slope.T
        cross = (e[:, chosen] * (weight / lambdas)[chosen]) @ inclusive_slope.T
        hessian[size:] += cross
        hessian[:, size:] += cross.T
        return Loglike(values, scores, hessian, by_utility)
