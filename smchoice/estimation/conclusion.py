"""From where a search ended to the estimates, with what is wrong with them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from smchoice.arrays import Array
from smchoice.errors import a_few, warn
from smchoice.estimation.covariance import count_clusters, covariance
from smchoice.estimation.optimiser import Optimum, Search
from smchoice.storage import schema

# With fewer clusters, the variance of their scores is too noisy for the normal's critical values.
FEW_CLUSTERS = 20


@schema("unestimated", "direction reason")
class Unestimated(NamedTuple):
    """A direction in the parameters that the data do not bound, and why not."""

    direction: Array
    reason: str


def moving(directions: Array, scales: Array) -> Array:
    """Which parameters move along any of the directions, which are columns."""
    natural = directions * scales[:, None]
    return (np.abs(natural) > 1e-3 * np.linalg.norm(natural, axis=0)).any(axis=1)


@dataclass
class Findings:
    """What a model has to say about its own optimum.

    Attributes
    ----------
    problems : list of str
        What is wrong with the result, for a warning and for the summary.
    unestimated : list of Unestimated
        Runaway and unidentified directions. Whatever depends on one is NaN.
    on_boundary : list of int
        Parameters at the edge of their range, where a standard error would mislead.
    held : list of int
        Those of them that the search had to hold there.
    held_sums : list of ndarray
        The weights of any sums of parameters that it had to hold at a bound.
    notes : list of str
        For the summary alone.
    extras : dict
        For the results, as plain data.
    """

    problems: list[str] = field(default_factory=list)
    unestimated: list[Unestimated] = field(default_factory=list)
    on_boundary: list[int] = field(default_factory=list)
    held: list[int] = field(default_factory=list)
    held_sums: list[Array] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)

    def cannot_estimate(self, directions: Array, reason: str) -> None:
        """Record the directions, which are columns, and the problem."""
        self.unestimated += [Unestimated(direction, reason) for direction in directions.T]
        self.problems.append(reason)

    def has_no_peak(self, directions: Array, scales: Array, names: list[str]) -> None:
        """Record any directions along which the likelihood is level."""
        if directions.size:
            culprits = a_few(np.array(names)[moving(directions, scales)])
            reason = (
                f"The likelihood has no peak along {culprits}, so their standard errors are NaN."
            )
            self.cannot_estimate(directions, reason)


@schema(
    "fit",
    "params cov cov_type clusters llf converged iterations method constraints held n_free "
    "unestimated untrusted problems notes extras",
)
@dataclass(frozen=True)
class Fit:
    """All that a maximum likelihood fit found, as plain data.

    Attributes
    ----------
    cov : ndarray
        The covariance with ``held`` taken as known; NaN if the search did not converge.
    clusters : ndarray or None
        Each unit's cluster, unless it is its own.
    constraints : tuple
        ``(R, q)`` of ``R @ params = q``; no rows if there were none.
    held : ndarray
        Further rows like those of ``R``, for what is on a boundary or is not estimated.
    unestimated : list of Unestimated
        Each as long as the parameters' own reach along it, and at least one natural unit.
    untrusted : list of int
        Parameters whose standard errors are reported as NaN.
    problems, notes : list of str
        What the summary should say about the fit. The problems are warnings too.
    extras : dict
        Whatever else a particular model keeps.
    """

    params: Array
    cov: Array
    cov_type: str
    clusters: Array | None
    llf: float
    converged: bool
    iterations: int
    method: str
    constraints: tuple[Array, Array]
    held: Array
    n_free: int
    unestimated: list[Unestimated]
    untrusted: list[int]
    problems: list[str]
    notes: list[str]
    extras: dict[str, Any]

    def masked(self, cov: Array) -> Array:
        """A covariance of the parameters, with NaN where it is not to be trusted."""
        cov = cov.copy() if self.converged else np.full_like(cov, np.nan)
        cov[self.untrusted] = cov[:, self.untrusted] = np.nan
        return cov

    @property
    def se(self) -> Array:
        """The standard errors."""
        return np.sqrt(np.diag(self.masked(self.cov)).clip(0))

    @property
    def unestimated_directions(self) -> Array:
        """The directions that are not estimated, as columns."""
        return np.reshape([each.direction for each in self.unestimated], (-1, len(self.params))).T

    def warn(self) -> None:
        """Warn of every problem."""
        for problem in self.problems[not self.converged :]:
            warn(problem)
        if not self.converged:
            warn(self.problems[0], ConvergenceWarning)


def conclude(
    optimum: Optimum,
    search: Search,
    names: list[str],
    cov_type: str,
    counts: Array,
    clusters: Array | None = None,
    findings: Findings | None = None,
) -> Fit:
    """Compute the covariance, over the directions that the data estimate."""
    findings, space = findings or Findings(), search.space
    params, at, scales = optimum.params, optimum.evaluation, search.space.scales
    on_bounds = np.vstack([np.eye(len(params))[findings.held], *findings.held_sums])

    def held() -> Array:
        return np.vstack([on_bounds, *(d * scales**2 for d, _ in findings.unestimated)])

    cov, flat = covariance(cov_type, at, space.holding(held(), params).basis, counts, clusters)
    if optimum.converged:
        findings.has_no_peak(flat, scales, names)
    else:
        cov[:] = np.nan
        findings.problems.insert(
            0,
            f"The search did not converge in {optimum.iterations} steps. These are not the "
            "estimates, and they have no standard errors. Raise maxiter, or simplify the model.",
        )
    n_clusters = count_clusters(at.weights, counts, clusters)
    findings.extras |= {"n_clusters": n_clusters} if cov_type == "cluster" else {}
    if cov_type == "cluster" and n_clusters < max(FEW_CLUSTERS, space.n_free + 1):
        findings.problems.append(
            f"There are only {n_clusters} clusters, for {space.n_free} parameters. Clustered "
            "errors need many more, and with so few they tend to be too small."
        )

    is_untrusted = space.holding(on_bounds, params).is_fixed & ~space.is_fixed
    is_untrusted[findings.on_boundary] = True
    unestimated = []
    for direction, reason in findings.unestimated:
        is_untrusted |= moving(direction[:, None], scales)
        unit = direction / np.linalg.norm(direction * scales)
        unestimated.append(Unestimated(unit * max(abs(unit * scales**2 @ params), 1), reason))
    n_constraints = len(names) - space.n_free
    return Fit(
        params=params,
        cov=cov,
        cov_type=cov_type,
        clusters=clusters,
        llf=at.loglike,
        converged=bool(optimum.converged),
        iterations=int(optimum.iterations),
        method=search.method,
        constraints=space.constraints,
        held=held(),
        n_free=space.n_free,
        unestimated=unestimated,
        untrusted=np.flatnonzero(is_untrusted).tolist(),
        problems=findings.problems,
        notes=[f"Linear constraints: {n_constraints}."] * bool(n_constraints) + findings.notes,
        extras=findings.extras,
    )
