"""From where a search ended to the estimates, with what is wrong with them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from smchoice.arrays import Array
from smchoice.errors import a_few, warn
from smchoice.estimation.covariance import covariance
from smchoice.estimation.optimiser import Optimum, Search


@dataclass
class Findings:
    """What a model has to say about its own optimum.

    Attributes
    ----------
    problems : list of str
        What is wrong with the result, for a warning and for the summary.
    untrusted : list of int
        Parameters whose standard errors would mislead, and are NaN. A problem says why.
    notes : list of str
        For the summary alone.
    extras : dict
        For the results, as plain data.
    """

    problems: list[str] = field(default_factory=list)
    untrusted: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Fit:
    """All that a maximum likelihood fit found, as plain data.

    Attributes
    ----------
    constraints : tuple
        ``(R, q)`` of ``R @ params = q``; no rows if there were none.
    untrusted : list of int
        Parameters whose rows of ``cov`` serve for derived quantities, but are reported as NaN.
    notes : list of str
        What the summary should say about the fit.
    extras : dict
        Whatever else a particular model keeps.
    """

    params: Array
    cov: Array
    cov_type: str
    llf: float
    converged: bool
    iterations: int
    method: str
    constraints: tuple[Array, Array]
    n_free: int
    untrusted: list[int]
    notes: list[str]
    extras: dict[str, Any]


def conclude(
    optimum: Optimum,
    search: Search,
    names: list[str],
    cov_type: str,
    counts: Array,
    clusters: Array | None = None,
    findings: Findings | None = None,
) -> Fit:
    """Compute the covariance, and warn of every problem."""
    findings, space = findings or Findings(), search.space
    cov = covariance(cov_type, optimum.evaluation, space.basis, counts, clusters)
    problems = list(findings.problems)
    cov.is_flat[findings.untrusted] = False
    if optimum.converged and cov.is_flat.any():
        problems.append(
            f"The likelihood has no peak along {a_few(np.array(names)[cov.is_flat])}, so their "
            "standard errors are NaN."
        )
    for problem in problems:
        warn(problem)
    if not optimum.converged:
        cov.matrix[:] = np.nan
        problems.insert(
            0,
            f"The search did not converge in {optimum.iterations} steps. These are not the "
            "estimates, and they have no standard errors. Raise maxiter, or simplify the model.",
        )
        warn(problems[0], ConvergenceWarning)
    n_constraints = len(names) - space.n_free
    notes = [f"Linear constraints: {n_constraints}."] if n_constraints else []
    return Fit(
        params=optimum.params,
        cov=cov.matrix,
        cov_type=cov_type,
        llf=optimum.evaluation.loglike,
        converged=bool(optimum.converged),
        iterations=int(optimum.iterations),
        method=search.method,
        constraints=(space.matrix, space.values),
        n_free=space.n_free,
        untrusted=list(findings.untrusted),
        notes=problems + notes + findings.notes,
        extras=findings.extras,
    )
