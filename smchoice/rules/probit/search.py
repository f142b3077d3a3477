"""Maximising a probit's likelihood as precisely as its standard errors ask, and judging the end."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.errors import IdentificationError, a_few
from smchoice.estimation.bounds import Bounds, maximise_within
from smchoice.estimation.conclusion import Findings, moving
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert, outer_products
from smchoice.estimation.likelihood import SCORE, Evaluation, Likelihood
from smchoice.estimation.optimiser import Optimum, Search
from smchoice.rules.probit.covariance import EqualVariances
from smchoice.rules.probit.rule import Integration

FIRST_DRAWS, MOST_DRAWS = 64, 16_384
# Draws are added until the error is within these, as in the mixed logit: in standard errors, and
# in the log-likelihood, where it may grow with the root of the parameters and of the tasks.
ESTIMATE_TOLERANCE, LOGLIKE_TOLERANCE = 0.035, 0.125
FEW_PARAMETERS, FEW_TASKS = 20, 2000
TROUBLING_ERROR = 0.1
# How near the maximum a search with draws ends, in standard errors: the first, and the others.
PILOT_TOLERANCE, FINAL_TOLERANCE = 0.3, 0.02
RATE = 0.75  # The error falls as about this power of the draws.
RUNAWAY_SE = 30  # In natural units. Nothing bounds a parameter with such a standard error.
SIMPLER = "Use covariance='diagonal' or 'equal', or fix parameters with fit_constrained."


class IntegrationError(NamedTuple):
    """The standard deviation of the log-likelihood and of each estimate, over integrations."""

    loglike: float
    estimates: Array
    se: Array

    @classmethod
    def of(cls, at: Evaluation, other: Evaluation, space: Space) -> "IntegrationError":
        """From the tasks' independent differences between two integrations."""
        cov, weights = invert(-at.hessian, space.basis).matrix, at.weights**2 / 2
        variance = cov @ outer_products(other.score_obs - at.score_obs, weights) @ cov
        loglike = np.sqrt(np.sum(weights * (other.loglikeobs - at.loglikeobs) ** 2))
        return cls(float(loglike), *np.sqrt(np.clip([np.diag(variance), np.diag(cov)], 0, None)))

    @property
    def share(self) -> float:
        """The largest error of an estimate, over its standard error."""
        return float((self.estimates / np.where(self.se, self.se, np.inf)).max())


class Maximum(NamedTuple):
    """Where a search ended, and with what integration."""

    optimum: Optimum
    integration: Integration
    error: IntegrationError


def covariance_bounds(errors: EqualVariances, n_utility: int, how: Integration) -> Bounds:
    """The floors and then the ceilings, on all of a model's parameters."""
    floors, ceilings = errors.floors(how.near), errors.ceilings()
    matrix = np.pad(np.vstack([floors.matrix, ceilings.matrix]), [(0, 0), (n_utility, 0)])
    lowest = np.append(floors.lowest, ceilings.lowest)
    return Bounds(matrix, lowest, floors.meanings + ceilings.meanings)


def check_covariance_identified(at: Evaluation, names: list[str], space: Space) -> None:
    """Refuse parameters that can move together without changing any choice's probability."""
    information = space.basis.T @ outer_products(at.score_obs, at.weights) @ space.basis
    values, axes = np.linalg.eigh(information)
    if (is_flat := values < 1e-13 * values.max(initial=0)).any():
        culprits = np.array(names)[moving(space.basis @ axes[:, is_flat], space.scales)]
        raise IdentificationError(
            f"The errors' covariance is not identified: {a_few(culprits, 12)} can change without "
            "changing the likelihood. Each pair of alternatives must be offered together, and "
            f"variables other than constants must move their utilities. {SIMPLER}"
        )


@dataclass(frozen=True)
class Problem:
    """A probit's likelihood under any integration, and what the user asked of its fit."""

    likelihood: Callable[[Integration], Likelihood]
    errors: EqualVariances
    n_utility: int
    search: Search

    def bounds(self, how: Integration) -> Bounds:
        return covariance_bounds(self.errors, self.n_utility, how)

    def climb(self, start: Array, how: Integration, tolerance: float = 1e-7) -> Optimum:
        """The nearby maximum."""
        return maximise_within(
            self.likelihood(how), start, self.search, self.bounds(how), tolerance
        )

    def judged(self, optimum: Optimum, how: Integration) -> Maximum:
        """The optimum with its error, from other draws and more nodes."""
        other = self.likelihood(replace(how, seed=how.seed + 1, n_nodes=how.n_nodes + 8))
        bounds, space, params = self.bounds(how), self.search.space, optimum.params
        face = bounds.holding(bounds.reached(params, space), space)
        return Maximum(
            optimum, how, IntegrationError.of(optimum.evaluation, other(params, SCORE), face)
        )

    def by_quadrature(self, start: Array, others: list[Array], how: Integration) -> Maximum:
        """The likelihood is not concave, so try the other starts if the first ends badly."""
        best = self.climb(start, how)
        is_usual = best.converged and not len(
            self.bounds(how).reached(best.params, self.search.space)
        )
        for other in [] if is_usual else others:
            optimum = self.climb(other, how)
            if optimum.evaluation.loglike > best.evaluation.loglike + 1e-6:
                best = optimum
        return self.judged(best, how)

    def by_simulation(self, start: Array, how: Integration, n_draws: int | None) -> Maximum:
        """Climb with few draws, and from there with ``n_draws``, or as many as the error asks."""
        size, n_steps = self.n_utility, 0
        how, tolerance = (
            replace(how, n_draws=min(FIRST_DRAWS, n_draws or FIRST_DRAWS)),
            PILOT_TOLERANCE,
        )
        while True:
            near = self.search.space.nearest(start)[size:]
            how = replace(how, near=near, anchor=None if how.anchor is None else start)
            optimum = self.climb(start, how, tolerance)
            start, n_steps = optimum.params, n_steps + optimum.iterations
            found = self.judged(optimum._replace(iterations=n_steps), how)
            needed = n_draws or self._draws_needed(found)
            if tolerance == FINAL_TOLERANCE and (needed <= how.n_draws or not optimum.converged):
                return found
            how, tolerance = replace(how, n_draws=needed), FINAL_TOLERANCE

    def _draws_needed(self, found: Maximum) -> int:
        (optimum, how, error), space = found, self.search.space
        n_tasks = np.sum(optimum.evaluation.weights**2)
        slack = np.sqrt(max(1, space.n_free / FEW_PARAMETERS) * max(1, n_tasks / FEW_TASKS))
        # Near a singular covariance the factor can swing with little effect on anything.
        is_singular = len(self.bounds(how).reached(optimum.params, space)) > 0
        tolerance = TROUBLING_ERROR if is_singular else ESTIMATE_TOLERANCE
        excess = max(error.share / tolerance, error.loglike / LOGLIKE_TOLERANCE / slack, 1)
        return min(how.n_draws * 2 ** int(min(np.ceil(np.log2(excess) / RATE), 3)), MOST_DRAWS)


def examine(
    found: Maximum, errors: EqualVariances, bounds: Bounds, names: list[str], space: Space
) -> Findings:
    """Name a covariance that is singular or not identified, and an error that is too large."""
    (params, at, converged, _), error = found.optimum, found.error
    findings, reached = Findings(), bounds.reached(params, space)
    findings.extras = {"simulation_error": error.estimates, "loglike_error": error.loglike}
    floors = reached[reached < len(errors.floors().lowest)]
    findings.held_sums += list(bounds.matrix[floors])
    if len(floors):
        held = np.array(names)[bounds.matrix[floors].any(axis=0)]
        findings.problems.append(
            f"The errors' covariance is singular: the likelihood rises until an error has no "
            f"variance of its own. So {a_few(held, 16)}: held at the edge of the range, with no "
            f"standard error. The other errors take that as known. {SIMPLER}"
        )
    if len(floors) < len(reached):
        findings.cannot_estimate(
            params[:, None]
            * np.where(np.char.startswith(names, "var."), 2, 1)[:, None]
            * ~space.is_fixed[:, None],
            f"The errors' covariance is singular: the difference of {errors.labels[1]!r} from "
            f"{errors.labels[0]!r}, which sets the scale, has next to no variance beside the "
            "others. So all parameters run away together. Choose another base=.",
        )
    elif converged and errors.parameters:
        cov = invert(-at.hessian, bounds.holding(reached, space).basis).matrix
        units = space.scales / np.maximum(np.abs(params * space.scales), 1)
        variances, axes = np.linalg.eigh(cov * np.outer(units, units))
        if (loose := axes[:, variances > RUNAWAY_SE**2] / units[:, None]).size:
            findings.cannot_estimate(
                loose,
                f"These data do not identify the errors' covariance: the likelihood is nearly "
                f"level along {a_few(np.array(names)[moving(loose, space.scales)], 12)}, so their "
                f"standard errors are NaN. {SIMPLER}",
            )
    if converged and error.share > TROUBLING_ERROR:
        findings.problems.append(
            f"The integration error is {error.share:.2f} standard errors. With more than six "
            "alternatives a larger n_draws lowers it, and so does a simpler covariance."
        )
    return findings
