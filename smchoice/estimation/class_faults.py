"""The last steps to a latent class maximum, and classes that empty, separate or coincide."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import linalg

from smchoice.arrays import Array
from smchoice.errors import a_few
from smchoice.estimation.conclusion import Findings
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import outer_products
from smchoice.estimation.latent_class import ClassLikelihood
from smchoice.estimation.likelihood import HESSIAN, Evaluation
from smchoice.estimation.optimiser import Optimum, Search, maximise, newton

FLAT = 1e-3  # Less information than this share of one task's, or of one person's, is none.
SAME = 1e-3  # Log-likelihoods this close are taken for the same maximum.


def utility_metric(likelihood: ClassLikelihood, logit: Evaluation) -> Array:
    """``M`` such that ``change @ M @ change`` is a change's mean square in utility.

    Measured so, nothing depends on the units or the levels of the variables.
    """
    weights, n_classes = likelihood.weights, likelihood.layout.n_classes
    per_task = -logit.hessian / logit.weights.sum()
    per_person = outer_products(likelihood.traits, weights) / weights.sum()
    return linalg.block_diag(*[per_task] * n_classes, *[per_person] * (n_classes - 1))


def unit_basis(space: Space, metric: Array) -> Array:
    """The directions that the constraints allow, orthonormal in the metric."""
    root = np.linalg.cholesky(space.basis.T @ metric @ space.basis)
    return np.linalg.solve(root, space.basis.T).T


def by_falling_share(likelihood: ClassLikelihood, params: Array, space: Space) -> Array:
    """The classes in order of size, unless constraints tell them apart."""
    order = np.argsort(-likelihood.shares(params), kind="stable")
    for point in [params, *(params + space.basis.T)] if len(space.values) else []:
        moved = likelihood.layout.reorder(point, order)
        if np.abs((space.nearest(moved) - moved) * space.scales).max() > 1e-8:
            return params
    return likelihood.layout.reorder(params, order)


def finish(
    likelihood: ClassLikelihood, start: Array, search: Search, metric: Array
) -> tuple[Optimum, Array]:
    """The maximum near ``start`` with its classes in order, and which parameters run away.

    Those are held where the likelihood has stopped rising, so that the others get the standard
    errors that they have in the limit.
    """
    space = search.space
    start = by_falling_share(likelihood, space.nearest(start), space)
    near = maximise(likelihood, start, search, tolerance=1e-4)
    params = by_falling_share(likelihood, near.params, space)
    if near.iterations == search.maxiter:
        near = near._replace(params=params, evaluation=likelihood(params, HESSIAN))
        return near, np.zeros(len(params), bool)

    runaways = _flat_directions(likelihood.complete_information(params), space, metric)
    held = runaways.T @ metric
    space = space.where(held, held @ params)
    last = newton(likelihood, params, replace(search, space=space))
    hessian = last.evaluation.hessian - likelihood.weights.sum() * held.T @ held

    # Along a ridge, on which the classes are not identified, rounding decides the curvature's
    # sign. With none at all, the covariance names the parameters that move along it.
    ridges = _flat_directions(-hessian, space, metric)
    if ridges.size:
        along = ridges.T @ metric
        on_ridge = replace(search, space=space.where(along, along @ last.params), maxiter=0)
        last = last._replace(converged=newton(likelihood, last.params, on_ridge).converged)
        across = np.eye(len(params)) - ridges @ along
        hessian = across.T @ hessian @ across
    last = last._replace(
        evaluation=replace(last.evaluation, hessian=hessian),
        iterations=near.iterations + last.iterations,
    )
    return last, np.linalg.norm(runaways * space.scales[:, None], axis=1) > 1e-3


def _flat_directions(information: Array, space: Space, metric: Array) -> Array:
    basis = unit_basis(space, metric)
    values, axes = np.linalg.eigh(basis.T @ information @ basis)
    return basis @ axes[:, np.abs(values) < FLAT]


def class_faults(
    likelihood: ClassLikelihood, params: Array, runs_away: Array, metric: Array, names: list[str]
) -> Findings:
    """Name each class that is empty, separated, or the same as another."""
    layout, findings = likelihood.layout, Findings()
    is_taste = np.arange(len(params)) < layout.n_tastes
    sizes = likelihood.weights @ likelihood.classify(params)[1]
    is_empty = sizes < 0.1 * min(likelihood.weights[likelihood.weights > 0].min(), 1)
    untrusted = runs_away | is_empty[layout.owner]
    for c in range(layout.n_classes):
        name, lost = f"class{c + 1} of {layout.n_classes}", runs_away & (layout.owner == c)
        if is_empty[c]:
            findings.problems.append(
                f"{name} is empty, so its parameters mean nothing and have no standard errors. "
                "Use fewer classes."
            )
            continue
        if (lost & is_taste).any():
            findings.problems.append(
                f"{name} is separated: its members (about {sizes[c]:,.0f}) never or always choose "
                f"something, so {a_few(np.array(names)[lost & is_taste])} have no finite estimates "
                "and no standard errors. Use fewer classes, or fix them with fit_constrained."
            )
        if (lost & ~is_taste).any():
            findings.problems.append(
                f"Membership of {name} is separated: the persons' variables rule a class out, so "
                f"{a_few(np.array(names)[lost & ~is_taste])} have no finite estimates and no "
                "standard errors. Merge rare levels, or use fewer variables in membership=."
            )
    beta, per_task = layout.split(params)[0], metric[: layout.n_columns, : layout.n_columns]
    for a, b in combinations(np.flatnonzero(~is_empty), 2):
        if (beta[a] - beta[b]) @ per_task @ (beta[a] - beta[b]) < 1e-8:
            findings.problems.append(
                f"class{a + 1} and class{b + 1} of {layout.n_classes} have the same coefficients, "
                "so their shares are arbitrary. Use fewer classes."
            )
    findings.untrusted = np.flatnonzero(untrusted).tolist()
    return findings


def n_best(loglikes: Array) -> int:
    """How many starts reached the best maximum."""
    return int(np.count_nonzero(loglikes > loglikes.max() - SAME))


def report_starts(findings: Findings, loglikes: Array, optimum: Optimum) -> None:
    """Keep where the random starts ended, if there were any, and warn if the best is alone."""
    ends, llf = loglikes.copy(), optimum.evaluation.loglike
    if len(ends):
        # The last steps can gain a little more where coefficients run away.
        ends[ends > ends.max() - SAME] = llf
    findings.extras["start_loglikes"] = ends = ends if len(ends) else np.array([llf])
    if optimum.converged and len(ends) > 1 and n_best(ends) == 1:
        findings.problems.append(
            f"Only one of {len(ends):,} starts reached this maximum, so there may be a higher "
            "one. Raise n_starts, or use fewer classes."
        )
