"""The search for the best of a latent class logit's many local maxima.

Each start is a random set of classes around the conditional logit. It climbs by EM steps (with
one Newton step for the M step), which turn into Newton's own as a maximum comes near. The starts
climb in groups, one a lane of the kernel.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smchoice.arrays import Array, segment_sum
from smchoice.estimation.covariance import absolute, outer_products
from smchoice.estimation.likelihood import HESSIAN, Evaluation
from smchoice.estimation.optimiser import Optimum, Search
from smchoice.kernels.lanes import LANES
from smchoice.kernels.logit import aligned
from smchoice.kernels.person import (
    Panel,
    blocks_of,
    person_workspace,
)
from smchoice.parallel import in_jobs
from smchoice.tastes.classes.checks import SAME, n_best, unit_basis, utility_metric
from smchoice.tastes.classes.kernel import add_persons, classes_workspace, damped_steps
from smchoice.tastes.classes.likelihood import ClassLikelihood, ClassParameters

# A maximum that one start in 15 reaches is missed by this many starts one time in 7,000.
FIRST_STARTS = 128
MOST_STARTS = 1024
REPEATS = 3
MAX_STEPS = 200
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

    def evaluate(self, params: Array) -> list[Array]:
        """For each of up to `LANES` rows of parameters: the `Totals`, in terms of the `basis`."""
        layout, (n_starts, size) = self.layout, params.shape
        panel, lanes, basis = self.panel, aligned(size), self.basis
        lanes[:, :n_starts], lanes[:, n_starts:] = params.T, 0
        work, totals = classes_workspace(layout.owner, layout.n_classes, layout.n_columns)
        for persons in self._blocks:
            person = person_workspace(panel, persons)
            add_persons(
                panel, persons, self.weights, self.traits, lanes, HESSIAN, person, work, totals
            )
        loglike, score, *lower = (total[:, :n_starts].T for total in totals)
        matrices = np.reshape(lower, (2, n_starts, size, size))
        matrices += np.tril(matrices, -1).mT
        return [loglike[:, 0], score @ basis, *(basis.T @ matrices @ basis)]

    @np.errstate(over="ignore", invalid="ignore")  # A start that runs away just ends.
    def climb(self, numbers: range) -> tuple[Array, Array]:
        """Where these starts end, and their log-likelihoods there."""
        params = np.array([self.draw(number) for number in numbers])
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

    def run(self, n_starts: int | None) -> tuple[Array, Array]:
        """The best end, and every start's log-likelihood; by default until the best repeats."""
        ends: list[tuple[Array, Array]] = []
        done, total = 0, n_starts or FIRST_STARTS
        while True:
            groups = [range(k, min(k + LANES, total)) for k in range(done, total, LANES)]
            ends += in_jobs(self.climb, groups, "Starts", self.search.disp)
            params, loglikes = map(np.concatenate, zip(*ends, strict=True))
            if n_starts or n_best(loglikes) >= REPEATS or total >= MOST_STARTS:
                return params[np.argmax(loglikes > loglikes.max() - SAME / 10)], loglikes
            done, total = total, total + FIRST_STARTS
