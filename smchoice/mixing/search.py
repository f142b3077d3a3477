"""Finding the mixed logit's maximum, with as many draws as accuracy needs."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert
from smchoice.estimation.likelihood import HESSIAN, SCORE, Evaluation
from smchoice.estimation.optimiser import Optimum, Search, maximise, newton_step
from smchoice.estimation.trust_region import trust_region
from smchoice.mixing.centring import FEWEST_DRAWS, CentredDraws
from smchoice.mixing.draws import PlainDraws
from smchoice.mixing.parameters import Mixing
from smchoice.mixing.simulation import Simulated, gram_of, simulate_likelihood

# Draws are added until the simulation error is within these, or until there are MOST_DRAWS.
ESTIMATE_TOLERANCE = 0.035  # In standard errors.
LOGLIKE_TOLERANCE = 0.125
MOST_DRAWS = 32_768


@dataclass(frozen=True, eq=False)
class SimulatedLikelihood:
    """The likelihood under one set of draws."""

    data: ChoiceData
    weights: Array
    mixing: Mixing
    draws: CentredDraws | PlainDraws

    def __call__(self, params: Array, order: int) -> Simulated:
        _ = self.draws.kept  # Made here, once, rather than by each thread.
        mixture, entries = self.mixing.mixture(params), self.mixing.entries
        return simulate_likelihood(self.data, self.weights, mixture, entries, self.draws, order)


class SimulationError(NamedTuple):
    """How far the draws leave a fit from that of the exact likelihood.

    Attributes
    ----------
    spread, bias : ndarray
        The estimates' standard deviation over seeds, and their expected error.
    se : ndarray
        Their standard errors.
    loglike : float
        The standard deviation of the log-likelihood over seeds.
    """

    spread: Array
    bias: Array
    se: Array
    loglike: float

    @classmethod
    def of(cls, at: Evaluation, space: Space, jacobian: Array | None = None) -> "SimulationError":
        """From how much each person's result changes if half of the draws are left out.

        With independent halves that change is distributed as the error itself. The inverse
        Hessian carries the errors of the scores over to the estimates, or with a
        ``jacobian`` to functions of them.
        """
        assert isinstance(at, Simulated)
        cov = invert(-at.hessian, space.basis).matrix
        jacobian = np.eye(len(cov)) if jacobian is None else jacobian
        loglikes = at.half_loglikeobs - at.loglikeobs
        scores = (at.half_score_obs - at.score_obs) * at.weights[:, None]
        shifts = np.einsum("ip,pq->iq", scores, cov @ jacobian.T)
        return cls(
            spread=np.sqrt(np.einsum("ip,ip->p", shifts, shifts)),
            bias=-np.einsum("i,ip->p", loglikes.clip(-1, 1), shifts),
            se=np.sqrt(np.diag(jacobian @ cov @ jacobian.T).clip(0)),
            loglike=float(np.sqrt(np.sum((at.weights * loglikes) ** 2))),
        )

    @property
    def share(self) -> float:
        """The largest error of an estimate, bias included, over its standard error."""
        return float((np.hypot(self.spread, self.bias) / np.where(self.se, self.se, np.inf)).max())


class Found(NamedTuple):
    """A maximum, and the draws that it belongs to."""

    optimum: Optimum
    n_draws: int
    anchor: Array


@dataclass(eq=False)
class Climb:
    """One search from one start.

    A few adaptive draws, re-centred at every step, get close at little cost. Their simulation
    error says how many draws are needed; a last few steps are then taken with those.

    Attributes
    ----------
    kind : str or ndarray
        The ``draws`` keyword.
    n_draws : int or None
        None for as many as are needed.
    """

    data: ChoiceData
    weights: Array
    mixing: Mixing
    kind: str | Array
    n_draws: int | None
    seed: int
    search: Search
    steps: int = field(default=0, init=False)

    @property
    def is_adaptive(self) -> bool:
        return isinstance(self.kind, str) and self.kind == "adaptive"

    def _likelihood(self, anchor: Array, n_draws: int) -> SimulatedLikelihood:
        draws = make_draws(self.data, self.mixing, self.kind, n_draws, self.seed, anchor)
        return SimulatedLikelihood(self.data, self.weights, self.mixing, draws)

    def _budget(self, most: int | None = None) -> Search:
        """The search, with the steps that are left."""
        if self.search.maxiter is None:
            return replace(self.search, maxiter=most)
        left = max(self.search.maxiter - self.steps, 0)
        return replace(self.search, maxiter=left if most is None else min(left, most))

    def _approach(self, start: Array, n_draws: int) -> tuple[Array, Evaluation | None]:
        """Get close to the maximum. Returns where, and if that went well the last evaluation."""
        near, space = None, self.search.space
        natural = self.mixing.natural_covariance(gram_of(self.data), space.scales)

        def evaluate(params: Array) -> Evaluation:
            nonlocal near
            draws = CentredDraws(self.data, self.mixing.mixture(params), n_draws, self.seed, near)
            near = draws.kept.centre
            return SimulatedLikelihood(self.data, self.weights, self.mixing, draws)(params, HESSIAN)

        def metric(params: Array) -> Array:
            return self.mixing.metric(params, natural)

        # Standard errors shrink with the sample, but the reach of a Newton step does not.
        tolerance = 0.5 * np.sqrt(len(start) * max(self.weights.sum() / 500, 1))
        rough = trust_region(evaluate, start, self._budget(60), metric, tolerance)
        self.steps += rough.iterations
        signs, at = self.mixing.signs(rough.params), rough.evaluation
        return space.nearest(rough.params * signs), cast(Simulated, at).mirrored(
            signs
        ) if rough.converged else None

    def _draws_needed(self, params: Array, at: Evaluation, n_draws: int) -> int:
        if self.n_draws is not None:
            return self.n_draws
        error = SimulationError.of(at, self.search.space)
        excess = error.share / ESTIMATE_TOLERANCE
        if self.mixing.correlated:
            # Near a singular covariance the factor can swing with little effect on anything.
            moments = SimulationError.of(at, self.search.space, self.mixing.moment_jacobian(params))
            excess = max(excess / 3, moments.share / ESTIMATE_TOLERANCE)
        if self.is_adaptive:
            # Likelihood ratios grow noisier with the parameters anyway, and a total with its terms.
            slack = max(1, self.search.space.n_free / 20) * max(1, np.sum(self.weights**2) / 2000)
            excess = max(excess, error.loglike / (LOGLIKE_TOLERANCE * np.sqrt(slack)))
        if not excess > 1:
            return n_draws
        # Errors fall faster than the root of the draws, and most of all with the first pilot.
        doublings = np.log2(excess) / (0.85 if n_draws == FEWEST_DRAWS else 0.7)
        return min(n_draws * 2 ** int(min(np.ceil(doublings), 5)), MOST_DRAWS)

    def _coast(
        self, likelihood: SimulatedLikelihood, params: Array, hessian: Array
    ) -> tuple[Array, int]:
        """Newton steps with an earlier Hessian, at half the cost; also the draws now needed."""
        at, n_draws = replace(likelihood(params, SCORE), hessian=hessian), likelihood.draws.n_draws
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
        is_brief = self.is_adaptive and self.search.method == "newton"
        search = self._budget(10 if is_brief else None)
        tolerance = 0.005 * np.sqrt(len(params)) if self.is_adaptive else 0.001
        optimum = maximise(likelihood, params, search, tolerance)
        self.steps += optimum.iterations
        return optimum

    def run(self, start: Array, approach: bool = True) -> Found:
        """Search from the start; without ``approach``, under the final draws from the first step."""
        # Few persons give a poor estimate of the error, and make more draws cheap.
        least = 2 ** int(np.clip(np.ceil(np.log2(1e5 / self.data.n_persons)), 7, 10))
        params, known, n_draws = self.search.space.nearest(start), None, self.n_draws or least
        if approach and self.search.space.n_free:
            params, known = self._approach(params, FEWEST_DRAWS)
        if known is not None:
            n_draws = max(self._draws_needed(params, known, FEWEST_DRAWS), n_draws)
        retries = 5 * self.is_adaptive
        while True:
            anchor, likelihood = params, self._likelihood(params, n_draws)
            if known is not None and self.search.method == "newton":
                params, needed = self._coast(likelihood, params, known.hessian)
                if needed > n_draws:
                    n_draws = needed
                    continue
            optimum = self._finish(likelihood, params)
            params, known = optimum.params, optimum.evaluation if optimum.converged else None
            if self._budget(1).maxiter == 0:
                break
            if known is not None and (needed := self._draws_needed(params, known, n_draws)) > n_draws:
                n_draws = needed
                continue
            distance = (
                np.inf if known is None else (anchor - params) @ known.hessian @ (params - anchor)
            )
            if distance < 2 * len(params) or not retries:
                break
            retries -= 1
            if known is None:
                # Where the likelihood is nearly flat, the search may be following the noise.
                n_draws = self.n_draws or max(n_draws, min(2 * n_draws, 4096))
                params, known = self._approach(params, min(n_draws, 512))
        return Found(optimum._replace(iterations=self.steps), n_draws, anchor)


def make_draws(
    data: ChoiceData, mixing: Mixing, kind: str | Array, n_draws: int, seed: int, anchor: Array
) -> CentredDraws | PlainDraws:
    """Draws of this kind; adaptive ones are fitted at the parameters ``anchor``."""
    if isinstance(kind, str) and kind == "adaptive":
        return CentredDraws(data, mixing.mixture(anchor), n_draws, seed)
    return PlainDraws(kind, n_draws, seed, len(mixing.random), data.n_persons)
