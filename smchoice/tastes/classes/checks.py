"""The last steps to a latent class maximum, and classes that empty, separate or coincide."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import linalg

from smchoice.arrays import Array
from smchoice.data.identification import dependent_columns
from smchoice.errors import IdentificationError, a_few
from smchoice.estimation.conclusion import Findings, moving
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import absolute, outer_products
from smchoice.estimation.likelihood import HESSIAN, Evaluation
from smchoice.estimation.optimiser import Optimum, Search, maximise, newton
from smchoice.tastes.classes.likelihood import ClassLikelihood
from smchoice.tastes.common import CommonLikelihood

FLAT = 1e-3  # Less information than this share of one task's, or of one person's, is none.
SAME = 1e-3  # Log-likelihoods this close are taken for the same maximum.


def utility_metric(likelihood: ClassLikelihood, common: Evaluation, scales: Array) -> Array:
    """``M`` such that ``change @ M @ change`` is a change's mean square in utility.

    Measured so, nothing depends on the units or the levels of the variables.
    """
    weights, n_classes = likelihood.weights, likelihood.layout.n_classes
    per_task = absolute(-common.hessian / common.weights.sum(), scales)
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
        if not space.allows(moved):
            return params
    return likelihood.layout.reorder(params, order)


def finish(
    likelihood: ClassLikelihood, start: Array, search: Search, metric: Array
) -> tuple[Optimum, Array, Array]:
    """The maximum near ``start`` with its classes in order, the runaway directions and the ridges.

    Runaways are held where the likelihood has stopped rising, so that the other parameters get
    the standard errors that they have in the limit. Along a ridge the classes are not identified.
    """
    space = search.space
    start = by_falling_share(likelihood, space.nearest(start), space)
    near = maximise(likelihood, start, search, tolerance=1e-4)
    params = by_falling_share(likelihood, near.params, space)
    if near.iterations == search.maxiter:
        near = near._replace(params=params, evaluation=likelihood(params, HESSIAN))
        return near, np.empty((len(params), 0)), np.empty((len(params), 0))

    runaways = _flat_directions(likelihood.complete_information(params), space, metric)
    space = space.holding(runaways.T @ metric, params)
    last = newton(likelihood, params, replace(search, space=space))
    ridges = _flat_directions(-last.evaluation.hessian, space, metric)
    if ridges.size:  # Rounding decides the sign of the curvature along them.
        across = replace(search, space=space.holding(ridges.T @ metric, last.params), maxiter=0)
        last = last._replace(converged=newton(likelihood, last.params, across).converged)
    return last._replace(iterations=near.iterations + last.iterations), runaways, ridges


def _flat_directions(information: Array, space: Space, metric: Array) -> Array:
    basis = unit_basis(space, metric)
    values, axes = np.linalg.eigh(basis.T @ information @ basis)
    return basis @ axes[:, np.abs(values) < FLAT]


def class_faults(
    likelihood: ClassLikelihood,
    params: Array,
    runaways: Array,
    space: Space,
    metric: Array,
    names: list[str],
) -> Findings:
    """Name each class that is empty, separated, or the same as another."""
    layout, findings = likelihood.layout, Findings()
    is_taste = np.arange(len(params)) < layout.n_tastes
    sizes = likelihood.weights @ likelihood.classify(params)[1]
    is_empty = sizes < 0.1 * min(likelihood.weights[likelihood.weights > 0].min(), 1)
    runs_away = moving(runaways, space.scales)

    def report(which: Array, directions: Array, reason: str) -> None:
        own = linalg.orth(directions * (space.scales * which)[:, None], rcond=1e-3)
        findings.cannot_estimate(own / space.scales[:, None], reason)

    for c in range(layout.n_classes):
        name, lost = f"class{c + 1} of {layout.n_classes}", runs_away & (layout.owner == c)
        if is_empty[c]:
            report(
                layout.owner == c,
                space.basis,
                f"{name} is empty, so its parameters mean nothing and have no standard errors. "
                "Use fewer classes.",
            )
            continue
        if (lost & is_taste).any():
            report(
                lost & is_taste,
                runaways,
                f"{name} is separated: its members (about {sizes[c]:,.0f}) never or always choose "
                f"something, so {a_few(np.array(names)[lost & is_taste])} have no finite estimates "
                "and no standard errors. Use fewer classes, or fix them with fit_constrained.",
            )
    lost = runs_away & ~is_taste & ~is_empty[layout.owner]
    if lost.any():
        classes = " and ".join(f"class{c + 1}" for c in np.unique(layout.owner[lost]))
        report(
            lost,
            runaways,
            f"Membership of {classes} of {layout.n_classes} is separated: the persons' variables "
            f"rule a class out, so {a_few(np.array(names)[lost])} have no finite estimates and no "
            "standard errors. Merge rare levels, or use fewer variables in membership=.",
        )
    beta, per_task = layout.split(params)[0], metric[: layout.n_columns, : layout.n_columns]
    for a, b in combinations(np.flatnonzero(~is_empty), 2):
        if (beta[a] - beta[b]) @ per_task @ (beta[a] - beta[b]) < 1e-8:
            findings.problems.append(
                f"class{a + 1} and class{b + 1} of {layout.n_classes} have the same coefficients, "
                "so their shares are arbitrary. Use fewer classes."
            )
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


def check_membership(likelihood: ClassLikelihood, space: Space, traits: list[str]) -> None:
    """Refuse membership variables that are collinear, unless constraints make up."""
    layout, z = likelihood.layout, likelihood.traits[likelihood.weights > 0]
    is_taste = np.arange(len(layout.owner)) < layout.n_tastes
    for c in range(1, layout.n_classes):
        own = np.flatnonzero(~is_taste & (layout.owner == c))
        allowed = Space.free(space.scales[own]).where(*space.implied(own))
        useless = dependent_columns(z.T @ z, basis=allowed.basis)
        if useless.any():
            raise IdentificationError(
                f"{a_few(np.array(traits)[useless])}, in membership=, are collinear, or the same "
                "for all persons. Leave one out, or centre a variable that has a large level."
            )


def check_classes(
    likelihood: ClassLikelihood, common: CommonLikelihood, space: Space, traits: list[str]
) -> Optimum:
    """Refuse a class that its constraints leave without a maximum. Returns a common fit."""
    check_membership(likelihood, space, traits)
    layout = likelihood.layout
    is_taste = np.arange(len(layout.owner)) < layout.n_tastes
    classes = range(layout.n_classes if len(space.values) else 1)
    fits = [
        common.under(space.implied(np.flatnonzero(is_taste & (layout.owner == c)))) for c in classes
    ]
    return max(fits, key=lambda fit: fit.evaluation.loglike)
