"""Random starts of a latent class logit, and how they climb to its many local maxima.

Each start is a random set of classes around the conditional logit. It climbs by cheap L-BFGS
steps, and then by EM steps that turn into Newton's own as a maximum comes near. The starts climb
in groups, one a lane of the kernel.
"""

from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smchoice.arrays import Array, segment_sum
from smchoice.estimation.covariance import absolute, outer_products
from smchoice.estimation.likelihood import HESSIAN, SCORE, Evaluation
from smchoice.estimation.optimiser import Optimum, Search, lbfgs_steps
from smchoice.kernels.lanes import LANES
from smchoice.kernels.logit import aligned
from smchoice.kernels.person import (
    Panel,
    blocks_of,
    person_workspace,
)
from smchoice.tastes.classes.checks import SAME, unit_basis, utility_metric
from smchoice.tastes.classes.kernel import add_persons, classes_workspace, damped_steps
from smchoice.tastes.classes.likelihood import ClassLikelihood, ClassParameters

MAX_STEPS = 200
# After so many steps, a start stops if a hundred more like its next would leave it so far behind.
FAIR_TRIAL, HOPELESS = 12, 5.0
MEMORY = 8  # The steps that L-BFGS remembers.
SPREAD = (0.1, 2.0)  # How far starting classes lie apart, in standard deviations of persons.


def spread_of_persons(likelihood: ClassLikelihood, common: Evaluation, scales: Array) -> Array:
    """A root of the covariance of persons' own estimates, taken one Newton step each."""
    weights = likelihood.weights
    scores = segment_sum(common.score_obs.T, likelihood.data.person_starts).T
    information = absolute(-common.hessian / weights.sum(), scales)
    # The second part keeps every direction in play, however few the persons.
    variance = outer_products(scores, weights) / weights.sum() + 0.1 * information
    # Columns that only a constraint tells apart have no information of their own.
    ridge = 1e-9 * np.diag(scales**2)
    return np.linalg.solve(information + 1e4 * ridge, np.linalg.cholesky(variance + ridge))


@dataclass(frozen=True)
class Starts:
    """Random starts around the common coefficients ``centre``. All of it can go to a cluster.

    ``basis`` spans the directions that the constraints allow, in steps of one unit of utility.
    """

    layout: ClassParameters
    panel: Panel
    traits: Array
    weights: Array
    centre: Array
    spread: Array
    search: Search
    basis: Array
    seed: int

    @classmethod
    def around(
        cls, likelihood: ClassLikelihood, scales: Array, common: Optimum, search: Search, seed: int
    ) -> "Starts":
        """For a likelihood, around the conditional logit's maximum."""
        data = (
            likelihood.specification.panel(likelihood.data),
            likelihood.traits,
            likelihood.weights,
        )
        spread = spread_of_persons(likelihood, common.evaluation, scales)
        basis = unit_basis(search.space, utility_metric(likelihood, common.evaluation, scales))
        return cls(
            likelihood.layout,
            *data,
            common.params,
            spread,
            replace(search, callback=None),
            basis,
            seed,
        )

    def draw(self, number: int) -> Array:
        """A start. Close classes part along the main difference in tastes; far ones find others."""
        layout, rng = self.layout, np.random.default_rng([self.seed, number])
        reach = np.exp(rng.uniform(*np.log(SPREAD)))
        moves = reach * rng.normal(size=(layout.n_classes, layout.n_columns)) @ self.spread.T
        gamma = np.zeros((layout.n_classes, layout.n_traits))
        start = layout.join(self.centre + moves - moves.mean(axis=0), gamma)
        if number == 0 and self.search.start is not None:
            start = self.search.start
        return self.search.space.nearest(start)

    @cached_property
    def _blocks(self) -> list[Array]:
        return blocks_of(self.panel, LANES * self.layout.n_classes)

    def _totals(self, params: Array, order: int) -> list[Array]:
        """The `Totals` for each of up to `LANES` rows of parameters."""
        layout, panel, lanes = self.layout, self.panel, aligned(params.shape[1])
        lanes[:, : len(params)], lanes[:, len(params) :] = params.T, 0
        work, totals = classes_workspace(layout.owner, layout.n_classes, layout.n_columns, order)
        for persons in self._blocks:
            person = person_workspace(panel, persons)
            add_persons(
                panel, persons, self.weights, self.traits, lanes, order, person, work, totals
            )
        return [total[:, : len(params)].T for total in totals]

    def evaluate(self, params: Array) -> list[Array]:
        """The log-likelihoods, the scores and both informations, in terms of the `basis`."""
        (n_starts, size), basis = params.shape, self.basis
        loglike, _, score, *lower = self._totals(params, HESSIAN)
        matrices = np.reshape(lower, (2, n_starts, size, size))
        matrices += np.tril(matrices, -1).mT
        return [loglike[:, 0], score @ basis, *(basis.T @ matrices @ basis)]

    @np.errstate(all="ignore")
    def approach(self, params: Array, n_steps: int) -> tuple[Array, Array]:
        """Where so many L-BFGS steps lead, and the log-likelihoods there.

        Its first guess at the curvature is the conditional logit's, for each class's own size.
        """
        layout, inverse = self.layout, self.basis @ self.basis.T
        n_tasks = np.average(np.diff(self.panel.person_starts), weights=self.weights)
        per_person = np.where(np.arange(len(layout.owner)) < layout.n_tastes, n_tasks, 1)
        (loglike, sizes, score, *_), share = self._totals(params, SCORE), np.ones((len(params), 1))
        memory: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
        for _ in range(n_steps):
            root = ((sizes[:, layout.owner] + self.weights.mean()) * per_person) ** -0.5
            step = lbfgs_steps(score, memory, inverse, root)
            step = step @ self._projection if len(self.search.space.values) else step
            step *= share / np.abs(step * self.search.space.scales).max(1, keepdims=True).clip(1)
            trial = self._totals(params + step, SCORE)
            is_better = trial[0] > loglike
            memory.append((step, np.nan_to_num(score - trial[2])))
            params, loglike, sizes, score = (
                np.where(is_better, new, old)
                for new, old in zip(
                    [params + step, *trial], [params, loglike, sizes, score], strict=False
                )
            )
            share = np.where(is_better, 1, share / 2)
        return params, np.nan_to_num(loglike[:, 0], nan=-np.inf)

    @cached_property
    def _projection(self) -> Array:
        space = self.search.space
        return space.scales[:, None] ** 2 * space.basis @ space.basis.T

    def climb(self, numbers: range) -> tuple[Array, Array]:
        """Where these starts end, and their log-likelihoods there."""
        params = np.array([self.draw(number) for number in numbers])
        # The more parameters, the dearer Newton's steps are beside these.
        n_steps = params.shape[1] // 2 * (self.search.maxiter is None)
        return self.finish(self.approach(params, n_steps)[0])

    @np.errstate(over="ignore", invalid="ignore")  # A start that runs away just ends.
    def finish(self, params: Array) -> tuple[Array, Array]:
        """The maxima near these points, and their log-likelihoods."""
        loglike, score, complete, missing = state = self.evaluate(params)
        damping, reach = np.ones(len(params)), np.full(len(params), 2.0)
        loglike[np.isnan(loglike)] = -np.inf
        ridge = 1e-7 * self.weights.mean() * np.eye(score.shape[1])
        climbing = np.arange(len(params))
        for iteration in range(MAX_STEPS if self.search.maxiter is None else self.search.maxiter):
            i = climbing
            steps, damping[i] = damped_steps(complete[i] + ridge, missing[i], score[i], damping[i])
            promise = np.einsum("sp,sp->s", steps, score[i])
            # A damped step understates what is left to gain.
            goes_on = (promise > np.where(damping[i] < 0.05, 0.1, 1e-3) * SAME) & (reach[i] > 1e-6)
            if iteration >= FAIR_TRIAL:
                goes_on &= loglike[i] + 100 * promise > loglike.max() - HOPELESS
            i = climbing = i[goes_on]
            if not len(i):
                break
            length = np.linalg.norm(steps[goes_on], axis=1)
            share = np.minimum(1, reach[i] / length)
            moved = params[i] + share[:, None] * steps[goes_on] @ self.basis.T
            trial = self.evaluate(moved)
            is_better = trial[0] > loglike[i]
            for old, new in zip([params, *state], [moved, *trial], strict=True):
                old[i[is_better]] = new[is_better]
            reach[i] = np.where(
                is_better, np.maximum(reach[i], 2 * share * length), share * length / 3
            )
            if iteration > 0:
                damping[i] = np.where(is_better, 0.3 * damping[i], (3 * damping[i]).clip(0.01, 1))
        return params, loglike
