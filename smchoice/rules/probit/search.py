"""Maximising a probit's likelihood as precisely as its standard errors ask, and judging the end."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.errors import IdentificationError, a_few
from smchoice.estimation.bounds import Bounds, maximise_within
from smchoice.estimation.conclusion import Findings, moving
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert, outer_products
from smchoice.estimation.likelihood import SCORE, Evaluation, Likelihood
from smchoice.estimation.optimiser import NEAR_ENOUGH, Optimum, Search
from smchoice.rules.probit.covariance import EqualVariances
from smchoice.rules.probit.rule import Integration

FIRST_DRAWS, MOST_DRAWS = 64, 16_384
# Draws are added until the error is within these, as in the mixed logit: in standard errors, and
# in the log-likelihood, where it may grow with the root of the parameters and of the tasks.
ESTIMATE_TOLERANCE, LOGLIKE_TOLERANCE = 0.035, 0.125
FEW_PARAMETERS, FEW_TASKS = 20, 2000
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


def covariance_bounds(errors: EqualVariances, n_utility: int) -> Bounds:
    """The floors and then the ceilings, on all of a model's parameters."""
    floors, ceilings = errors.floors(), errors.ceilings()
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


def error_at(
    likelihood: Callable[[Integration], Likelihood],
    optimum: Optimum,
    how: Integration,
    bounds: Bounds,
    space: Space,
) -> Maximum:
    """The optimum with its error, judged by other draws and more nodes."""
    other = likelihood(replace(how, seed=how.seed + 1, n_nodes=how.n_nodes + 8))
    face = bounds.holding(bounds.reached(optimum.params, space), space)
    error = IntegrationError.of(optimum.evaluation, other(optimum.params, SCORE), face)
    return Maximum(optimum, how, error)


def with_enough_draws(
    likelihood: Callable[[Integration], Likelihood],
    start: Array,
    search: Search,
    bounds: Bounds,
    how: Integration,
    n_draws: int | None,
) -> Maximum:
    """Climb with few draws, and from there with ``n_draws``, or as many as the error asks."""
    space, n_steps = search.space, 0
    how = replace(how, n_draws=min(FIRST_DRAWS, n_draws or FIRST_DRAWS))
    while True:
        how = replace(how, anchor=None if how.anchor is None else start)
        optimum = maximise_within(likelihood(how), start, search, bounds, NEAR_ENOUGH)
        start, n_steps = optimum.params, n_steps + optimum.iterations
        found = error_at(likelihood, optimum._replace(iterations=n_steps), how, bounds, space)
        needed = n_draws or _draws_needed(found, space)
        if needed <= how.n_draws or optimum.iterations == search.maxiter:
            return found
        how = replace(how, n_draws=needed)


def _draws_needed(found: Maximum, space: Space) -> int:
    n_tasks = np.sum(found.optimum.evaluation.weights**2)
    slack = np.sqrt(max(1, space.n_free / FEW_PARAMETERS) * max(1, n_tasks / FEW_TASKS))
    excess = max(
        found.error.share / ESTIMATE_TOLERANCE, found.error.loglike / LOGLIKE_TOLERANCE / slack
    )
    doublings = int(np.clip(np.ceil(np.log2(max(excess, 1)) / RATE), 0, 4))
    return min(found.integration.n_draws * 2**doublings, MOST_DRAWS)


def examine(
    found: Maximum, errors: EqualVariances, bounds: Bounds, names: list[str], space: Space
) -> Findings:
    """Name a covariance that is singular or not identified, and an error that is too large."""
    (params, at, converged, _), error = found.optimum, found.error
    findings, reached = Findings(), bounds.reached(params, space)
    findings.extras = {"integration_error": error.estimates, "loglike_error": error.loglike}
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
    if converged and error.share > 0.1:
        findings.problems.append(
            f"The integration error is {error.share:.2f} standard errors. With more than six "
            "alternatives a larger n_draws lowers it, and so does a simpler covariance."
        )
    return findings
