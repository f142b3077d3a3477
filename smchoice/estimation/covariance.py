"""The sampling covariance of maximum likelihood estimates."""

from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation.likelihood import Evaluation

SANDWICHES = ("HC0", "cluster")
COV_TYPES = ("nonrobust", "opg", *SANDWICHES)


class Covariance(NamedTuple):
    """A covariance matrix, and as columns the directions that it lacks for want of curvature."""

    matrix: Array
    flat: Array


def invert(information: Array, basis: Array) -> Covariance:
    """The inverse of an information matrix, over the directions that ``basis`` spans.

    A direction without curvature is left out.
    """
    reduced = basis.T @ information @ basis
    size = np.sqrt(np.abs(np.diag(reduced)))
    size[size <= 1e-8 * size.max(initial=0)] = max(size.max(initial=0), 1)
    values, axes = np.linalg.eigh(reduced / np.outer(size, size))
    directions, is_curved = basis / size @ axes, values > 1e-13
    root = directions[:, is_curved] / np.sqrt(values[is_curved])
    return Covariance(root @ root.T, directions[:, ~is_curved])


def absolute(information: Array, scales: Array) -> Array:
    """An information matrix with its negative eigenvalues, in natural units, made positive."""
    values, axes = np.linalg.eigh(information / np.outer(scales, scales))
    return (axes * np.abs(values)) @ axes.T * np.outer(scales, scales)


def outer_products(scores: Array, counts: Array) -> Array:
    """The sum over units of ``count * score @ score.T``."""
    return np.einsum("pi,qi->pq", np.ascontiguousarray(scores.T) * counts, scores.T.copy())


def count_clusters(weights: Array, counts: Array, clusters: Array | None) -> int:
    """How many clusters have weight."""
    if clusters is None:
        return int(counts[weights > 0].sum())
    return int(np.count_nonzero(np.bincount(clusters, weights)))


def covariance(
    cov_type: str, at: Evaluation, basis: Array, counts: Array, clusters: Array | None = None
) -> Covariance:
    """The covariance of the estimates.

    With ``H`` the Hessian and ``s`` a unit's score, weighted by its sampling weight:

    ========= ==============================================================
    nonrobust ``inv(-H)``
    opg       ``inv(sum s s')``
    HC0       ``inv(H) (sum s s') inv(H)``
    cluster   as HC0, with scores summed within ``G`` clusters, times G/(G-1)
    ========= ==============================================================

    ``counts`` are the frequency weights, which ``at.weights`` includes. ``clusters`` has a code
    for each unit; None makes every unit, and each repeat of it, a cluster.
    """
    if cov_type == "opg":
        bread = invert(outer_products(at.score_obs, at.weights), basis)
    else:
        bread = invert(-at.hessian, basis)
    matrix = bread.matrix
    if cov_type in SANDWICHES:
        scores = at.score_obs * (at.weights / np.where(counts, counts, 1))[:, None]
        n_clusters = count_clusters(at.weights, counts, clusters)
        if clusters is not None:
            scores = np.column_stack([np.bincount(clusters, counts * s) for s in scores.T])
            counts = np.ones(len(scores))
        matrix = matrix @ outer_products(scores, counts) @ matrix
        if cov_type == "cluster":
            matrix *= n_clusters / (n_clusters - 1)
    return Covariance((matrix + matrix.T) / 2, bread.flat)
