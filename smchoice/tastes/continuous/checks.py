"""What a mixed logit has to say about its own maximum."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.data.identification import dependent_columns
from smchoice.errors import ChoiceDataError, IdentificationError, a_few
from smchoice.estimation.conclusion import Findings
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert
from smchoice.estimation.likelihood import HESSIAN
from smchoice.estimation.optimiser import Optimum, Search, maximise
from smchoice.estimation.profile import profile_limits
from smchoice.specification import Specification
from smchoice.tastes.continuous import simulation
from smchoice.tastes.continuous.error import MOST_DRAWS, SimulationError
from smchoice.tastes.continuous.importance import FARTHEST, whole_groups
from smchoice.tastes.continuous.likelihood import Problem
from smchoice.tastes.continuous.parameters import Mixing
from smchoice.tastes.continuous.search import Maximum

# A standard error of this many natural units means that nothing bounds the parameter.
RUNAWAY_SE = 30


def check_traits(problem: Problem, space: Space) -> None:
    """Refuse shifts that the persons' traits cannot tell from the mean, or from each other."""
    mixing = problem.mixing
    gram = mixing.trait_products(problem.trait_moments)
    if mixing.shifts and (dependent := dependent_columns(gram, 0.0, space.basis)).any():
        raise IdentificationError(
            f"{a_few(np.array(mixing.param_names)[dependent], 20)}: not identified, since the "
            "variables in means= are constant or collinear over persons. Leave one out."
        )


def within_domain(
    specification: Specification, data: ChoiceData, mixing: Mixing, start: Array
) -> Array:
    """The start, with spreads narrow enough that all draws have a utility; or else a refusal."""
    if not specification.utility.design.parameters:
        return start
    n_random = len(mixing.random)
    z = np.resize(
        np.vstack([np.eye(n_random), -np.eye(n_random)]), (whole_groups(2 * n_random), n_random)
    )
    for _ in range(4):
        far = simulation.coefficients(
            mixing.mixture(start), np.ascontiguousarray(FARTHEST * z.T[None])
        )
        with suppress(ChoiceDataError):
            for _, block in data.blocks(5_000):
                specification.utility.values(block, far[..., : 2 * n_random])
            return start
        start = np.where(mixing.is_location, start, start / 2)
    raise ChoiceDataError(
        "Some draws of the random parameters have no utility: a logarithm, root or power meets a "
        "negative number. Choose a distribution that keeps its sign, such as 'lognormal'."
    )


def examine(
    problem: Problem, found: list[Maximum], space: Space, logit_se: Array, n_draws: int | None
) -> Findings:
    """The findings on the best of the searches.

    ``logit_se`` has each coefficient's standard error in the conditional logit, in natural
    units. ``n_draws`` is what the user asked for.
    """
    optimum, draws, held = found[0]
    unbounded, space = space, space.fixing(list(held), [0.0] * len(held))
    error = SimulationError.of(optimum.evaluation, space)
    optima = _distinct(found, 0.01 + 4 * error.loglike * problem.is_adaptive)
    findings = Findings(
        held=list(held), extras={"simulation_error": error.spread, "optima": optima}
    )
    if len(found) > 1:
        counts = optima["n_starts"]
        findings.notes.append(
            f"{counts[0]} of {len(found)} starts reached this maximum; they ended at "
            f"{len(counts)} in all."
        )
    if not optimum.converged:
        return findings

    mixing, names = problem.mixing, np.array(problem.mixing.param_names)
    # A search that runs off to infinity stops where the likelihood has become level.
    units = space.scales / np.maximum(logit_se[mixing.entries[:, 0]], 1)
    units /= mixing.inflation(problem.trait_moments)
    is_runaway = error.se * units > RUNAWAY_SE
    if is_runaway.any():
        cov = invert(-optimum.evaluation.hessian, space.basis).matrix
        variances, axes = np.linalg.eigh(cov * np.outer(*[units * is_runaway] * 2))
        findings.cannot_estimate(
            axes[:, variances > RUNAWAY_SE**2] / units[:, None],
            f"{a_few(names[is_runaway])}: running away, so neither the value nor a standard error "
            "means anything. Either many persons choose by one variable alone, or a lognormal "
            "coefficient is heading for zero. Make it fixed, or choose another distribution.",
        )
    # At the edge of its range an estimate is not normal, so a standard error would mislead.
    is_at_zero = np.isin(np.arange(len(names)), mixing.diagonal) & ~unbounded.is_fixed & ~is_runaway
    is_at_zero &= optimum.params <= 0.25 * error.se
    findings.on_boundary = np.flatnonzero(is_at_zero).tolist()
    if is_at_zero.any():
        if any("chol." in name for name in names[is_at_zero]):
            advice = "The covariance is singular: correlate fewer coefficients."
        elif held:
            advice = "The constraints press it there."
        else:
            limits = _upper_limits(problem, found[0], space, findings.on_boundary)
            findings.extras["upper_limits"] = dict(zip(findings.on_boundary, limits, strict=True))
            advice = (
                "These data cannot tell it from zero, which does not show that tastes are the "
                f"same: its 95% upper limit is {', '.join(f'{x:.2g}' for x in limits)}. A fixed "
                "coefficient fits as well."
            )
        findings.problems.append(
            f"{a_few(names[is_at_zero], 50)}: at zero, the edge of its range, so it has no "
            f"standard error. {advice}"
        )

    if error.share > 0.1 and n_draws is not None:
        findings.notes.append(
            "The simulation error is not small beside the standard errors, and its bias may be "
            "larger. The default draws and n_draws would remove it."
        )
    elif error.share > 0.1 and draws.n_draws >= MOST_DRAWS:
        remedy = "a larger n_draws" if problem.is_adaptive else "draws='adaptive'"
        findings.problems.append(
            f"At the limit of {MOST_DRAWS:,} draws the simulation error is still "
            f"{error.share:.2f} standard errors. Use {remedy}."
        )
    if error.se_noise > 0.1 and problem.is_adaptive and n_draws is None:
        findings.problems.append(
            f"With {draws.n_draws:,} draws some standard errors still vary by about "
            f"{error.se_noise:.0%} between seeds. Use a larger n_draws, or the bootstrap."
        )
    return findings


def _upper_limits(problem: Problem, found: Maximum, space: Space, sds: list[int]) -> list[float]:
    """The ends of these sds' 95% profile intervals. Two digits need few draws."""
    params = found.optimum.params
    rough = replace(problem, kind="adaptive").likelihood(
        params, min(whole_groups(found.draws.n_draws), 256)
    )

    def refit(start: Array, space: Space) -> Optimum:
        return maximise(rough, start, Search(space, maxiter=20), tolerance=0.05)

    centre = Optimum(params, rough(params, HESSIAN), True, 0)
    critical, floors = np.full(len(params), 1.96), np.zeros(len(params))
    return profile_limits(refit, centre, space, [(k, 1) for k in sds], critical, floors)


def _distinct(found: list[Maximum], tolerance: float) -> dict[str, list[Any]]:
    """The sorted searches' end points, with those of the same height counted together."""
    table: dict[str, list[Any]] = {"llf": [], "converged": [], "n_starts": []}
    for optimum, *_ in found:
        llf, converged = optimum.evaluation.loglike, bool(optimum.converged)
        if (
            table["llf"]
            and table["llf"][-1] - llf < tolerance
            and table["converged"][-1] == converged
        ):
            table["n_starts"][-1] += 1
        else:
            for column, value in zip(table.values(), (llf, converged, 1), strict=True):
                column.append(value)
    return table
