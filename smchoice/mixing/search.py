"""Finding the mixed logit's maximum, with as many draws as accuracy needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation.constraints import Space
from smchoice.estimation.likelihood import HESSIAN, SCORE, Evaluation
from smchoice.estimation.optimiser import Optimum, Search, maximise, newton_step
from smchoice.estimation.trust_region import trust_region
from smchoice.mixing.centring import FEWEST_DRAWS, CentredDraws
from smchoice.mixing.error import SimulationError
from smchoice.mixing.likelihood import ANCHOR_RANGE, Problem, Settled, SimulatedLikelihood
from smchoice.mixing.pivoting import carry_over, moment_jacobian, pivoted, refactor
from smchoice.mixing.simulation import Simulated

# Draws are added until the simulation error is within these, or until there are MOST_DRAWS.
ESTIMATE_TOLERANCE = 0.035  # In standard errors.
LOGLIKE_TOLERANCE = 0.125
SE_TOLERANCE = 0.01  # As a share of the standard errors.
MOST_DRAWS = 32_768


class Found(NamedTuple):
    """A maximum, the draws that it belongs to, and the sds that had to be held at zero."""

    optimum: Optimum
    settled: Settled
    held: Sequence[int] = ()


@dataclass(eq=False)
class Climb:
    """One search from one start.

    A few adaptive draws, re-centred at every step, get close at little cost. Their simulation
    error says how many draws are needed; a last few steps are then taken with those.

    Attributes
    ----------
    n_draws : int or None
        None for as many as are needed.
    """

    problem: Problem
    n_draws: int | None
    search: Search
    steps: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._reported, self._callback = self.problem.mixing, self.search.callback
        self.search = replace(self.search, callback=self._callback and self._report)
        # Standard errors shrink with the sample, but the reach of a Newton step does not.
        size = len(self.search.space.scales)
        self._reach = np.sqrt(size * max(self.problem.weights.sum() / 500, 1))

    def _as_reported(self, params: Array) -> Array:
        mixing = self.problem.mixing
        if mixing == self._reported:
            return params * mixing.signs(params)
        return refactor(params, mixing, self._reported)

    def _report(self, params: Array) -> None:
        assert self._callback is not None
        self._callback(self._as_reported(params))

    def _budget(self, most: int | None = None) -> Search:
        """The search, with the steps that are left."""
        if self.search.maxiter is None:
            return replace(self.search, maxiter=most)
        left = max(self.search.maxiter - self.steps, 0)
        return replace(self.search, maxiter=left if most is None else min(left, most))

    def _pivot(self, params: Array) -> Array:
        """Go on with the covariance factored in its best order, where the draws allow that."""
        mixing, space = self.problem.mixing, self.search.space
        if not (mixing.correlated and self.problem.is_adaptive) or len(space.values):
            return params
        best = pivoted(mixing, params, space.scales)
        self.problem = replace(self.problem, mixing=best)
        self.search = replace(self.search, space=Space.free(space.scales[best.entries[:, 0]]))
        return refactor(params, mixing, best)

    def _approach(self, start: Array, n_draws: int) -> tuple[Array, Evaluation | None]:
        """Get close to the maximum. Returns where, and if that went well the last evaluation."""
        problem, mixing, space, near = self.problem, self.problem.mixing, self.search.space, None
        natural = mixing.natural_covariance(problem.data.gram, space.scales)

        def evaluate(params: Array) -> Evaluation:
            nonlocal near
            draws = CentredDraws(problem.data, mixing.mixture(params), n_draws, problem.seed, near)
            near = draws.kept.centre
            return problem.under(draws)(params, HESSIAN)

        def metric(params: Array) -> Array:
            return mixing.metric(params, natural)

        rough = trust_region(evaluate, start, self._budget(40), metric, self._reach / 2)
        self.steps += rough.iterations
        signs = mixing.signs(rough.params)
        params = self._pivot(space.nearest(rough.params * signs))
        if not rough.converged:
            return params, None
        at = cast(Simulated, rough.evaluation)
        if self.problem.mixing == mixing:
            return params, at.mirrored(signs)
        return params, carry_over(at, mixing, rough.params, self.problem.mixing, params, True)

    def _draws_needed(self, params: Array, at: Evaluation, n_draws: int) -> int:
        if self.n_draws is not None:
            return self.n_draws
        error = SimulationError.of(at, self.search.space)
        excess = error.share / ESTIMATE_TOLERANCE
        if self.problem.mixing.correlated:
            # Near a singular covariance the factor can swing with little effect on anything.
            moments = SimulationError.of(
                at, self.search.space, moment_jacobian(self.problem.mixing, params)
            )
            excess = max(excess / 3, moments.share / ESTIMATE_TOLERANCE)
        if self.problem.is_adaptive:
            # Likelihood ratios grow noisier with the parameters anyway, and a total with its terms.
            n_terms = np.sum(self.problem.weights**2)
            slack = max(1, self.search.space.n_free / 20) * max(1, n_terms / 2000)
            excess = max(excess, error.loglike / (LOGLIKE_TOLERANCE * np.sqrt(slack)))
        if self.problem.is_adaptive and n_draws > FEWEST_DRAWS:
            excess = max(excess, error.se_noise / SE_TOLERANCE)
        if not excess > 1:
            return n_draws
        # Errors fall faster than the root of the draws, and most of all with the first pilot.
        doublings = np.log2(excess) / (0.85 if n_draws == FEWEST_DRAWS else 0.7)
        return min(n_draws * 2 ** int(min(np.ceil(doublings), 5)), MOST_DRAWS)

    def _coast(
        self, likelihood: SimulatedLikelihood, params: Array, hessian: Array
    ) -> tuple[Array, int]:
        """Newton steps with an earlier Hessian, at half the cost; also the draws now needed."""
        at, n_draws = (
            replace(likelihood(params, SCORE), hessian=hessian),
            likelihood.draws.n_draws,
        )
        needed = self._draws_needed(params, at, n_draws)
        for _ in range(self._budget(3).maxiter or 0):
            step = newton_step(at, self.search.space)
            if needed > n_draws or not step.is_concave:
                break
            self.steps += 1
            if step.distance < 0.3:
                return params + step.change, needed
            trial = replace(likelihood(params + step.change, SCORE), hessian=hessian)
            if not trial.loglike > at.loglike:
                break
            params, at = params + step.change, trial
        return params, needed

    def _finish(self, likelihood: SimulatedLikelihood, params: Array) -> Optimum:
        # Adaptive draws go stale on a long way, so they get few steps before being fitted anew.
        is_brief = self.problem.is_adaptive and self.search.method == "newton"
        search = self._budget(10 if is_brief else None)
        tolerance = 0.005 * np.sqrt(len(params)) if self.problem.is_adaptive else 0.001
        optimum = maximise(likelihood, params, search, tolerance)
        self.steps += optimum.iterations
        return optimum

    def _has_strayed(self, move: Array, at: Evaluation) -> bool:
        """Whether a move from the anchor is long, in standard errors or in natural units."""
        is_far = np.abs(move * self.search.space.scales).max() > ANCHOR_RANGE / 2
        return bool(is_far or move @ -at.hessian @ move > 2 * self._reach**2)

    def _settle(self, optimum: Optimum, n_draws: int, anchor: Array) -> Found:
        mixing, at = self.problem.mixing, cast(Simulated, optimum.evaluation)
        signs, params = mixing.signs(optimum.params), self._as_reported(optimum.params)
        if mixing == self._reported:
            at = at.mirrored(signs)
        else:
            at = carry_over(at, mixing, optimum.params, self._reported, params, at_maximum=True)
        settled = Settled(n_draws, mixing.correlated, anchor, signs)
        return Found(Optimum(params, at, optimum.converged, self.steps), settled)

    def run(self, start: Array, approach: bool) -> Found:
        """Search from the start; without ``approach``, under the final draws throughout."""
        # Few persons give a poor estimate of the error, and make more draws cheap.
        least = 2 ** int(np.clip(np.ceil(np.log2(1e5 / self.problem.data.n_persons)), 7, 10))
        params, known, n_draws = self.search.space.nearest(start), None, self.n_draws or least
        if approach and self.search.space.n_free:
            params, known = self._approach(params, FEWEST_DRAWS)
        if known is not None:
            n_draws = max(self._draws_needed(params, known, FEWEST_DRAWS), n_draws)
        retries = 4 * self.problem.is_adaptive
        while True:
            anchor, likelihood = params, self.problem.likelihood(params, n_draws)
            if known is not None and self.search.method == "newton":
                params, needed = self._coast(likelihood, params, known.hessian)
                if needed > n_draws:
                    n_draws = needed
                    continue
            optimum = self._finish(likelihood, params)
            params, known = optimum.params, optimum.evaluation
            needed = self._draws_needed(params, known, n_draws) if optimum.converged else n_draws
            has_strayed = self._has_strayed(params - anchor, known)
            is_done = needed == n_draws and (not retries or (optimum.converged and not has_strayed))
            if is_done or self._budget(1).maxiter == 0:
                return self._settle(optimum, n_draws, anchor)
            retries, n_draws = retries - (needed == n_draws), needed
            if not optimum.converged:
                # Where the likelihood is nearly flat, the search may be following the noise.
                n_draws = self.n_draws or max(n_draws, min(2 * n_draws, 4096))
                params, known = self._approach(self._pivot(params), min(n_draws, 512))
