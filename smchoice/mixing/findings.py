"""What a mixed logit has to say about its own maximum."""

from typing import Any

import numpy as np

from smchoice.arrays import Array
from smchoice.errors import a_few
from smchoice.estimation.conclusion import Findings
from smchoice.estimation.constraints import Space
from smchoice.mixing.error import SimulationError
from smchoice.mixing.likelihood import Problem
from smchoice.mixing.search import MOST_DRAWS, Found


def examine(
    problem: Problem, found: list[Found], space: Space, logit_se: Array, n_draws: int | None
) -> Findings:
    """The findings on the best of the searches.

    ``logit_se`` has each coefficient's standard error in the conditional logit, in natural
    units. ``n_draws`` is what the user asked for.
    """
    optimum, settled = found[0]
    error = SimulationError.of(optimum.evaluation, space)
    optima = _distinct(found, 0.01 + 4 * error.loglike * problem.is_adaptive)
    findings = Findings(extras={"simulation_error": error.spread, "optima": optima})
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
    is_runaway = error.se * space.scales > 30 * np.maximum(logit_se[mixing.entries[:, 0]], 1)
    if is_runaway.any():
        findings.problems.append(
            f"{a_few(names[is_runaway])}: running away, so neither the value nor a standard error "
            "means anything. Either many persons choose by one variable alone, or a lognormal "
            "coefficient is heading for zero. Make it fixed, or choose another distribution."
        )
    # At the edge of its range an estimate is not normal, so a standard error would mislead.
    is_at_zero = np.isin(np.arange(len(names)), mixing.diagonal) & ~space.is_fixed & ~is_runaway
    is_at_zero &= optimum.params < 0.25 * error.se
    if is_at_zero.any():
        advice = "The data show no such variation: make the coefficient fixed."
        if any(name.startswith("chol.") for name in names[is_at_zero]):
            advice = "The covariance is singular: correlate fewer coefficients."
        findings.problems.append(
            f"{a_few(names[is_at_zero])}: at zero, the edge of its range, so it has no standard "
            f"error. {advice}"
        )
    findings.untrusted = np.flatnonzero(is_runaway | is_at_zero).tolist()

    if error.share > 0.1 and n_draws is not None:
        findings.notes.append(
            "The simulation error is not small beside the standard errors, and its bias may be "
            "larger. The default draws and n_draws would remove it."
        )
    elif error.share > 0.1 and settled.n_draws >= MOST_DRAWS:
        remedy = "a larger n_draws" if problem.is_adaptive else "draws='adaptive'"
        findings.problems.append(
            f"At the limit of {MOST_DRAWS:,} draws the simulation error is still "
            f"{error.share:.2f} standard errors. Use {remedy}."
        )
    return findings


def _distinct(found: list[Found], tolerance: float) -> dict[str, list[Any]]:
    """The sorted searches' end points, with those of the same height counted together."""
    table: dict[str, list[Any]] = {"llf": [], "converged": [], "n_starts": []}
    for optimum, _ in found:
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
