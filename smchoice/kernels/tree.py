"""The nested logit for one task, at a group of coefficient vectors. A logit is a tree of one nest.

A node is a row or a nest. A nest has the value ``I = lambda * log sum exp(I_c / lambda)`` over
its children, and the log-likelihood sums ``n_c (I_c - I) / lambda`` over all children, where
``n_c`` counts the choices at or below one. Values and their slopes go up the tree, and each node's
weight ``a`` in the log-likelihood comes back down. Since ``I`` is homogeneous in its children and
its lambda, its curvature is the covariance over children of ``slope_c - I_c / lambda * e``,
divided by lambda, where ``e`` is the unit vector for that lambda.
"""

import math
from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.kernels.compile import helper, inlined
from smchoice.kernels.lanes import (
    Lanes,
    add_to,
    exp,
    fill,
    if_positive,
    load,
    log,
    maximum,
    minimum,
    store,
)
from smchoice.kernels.logit import aligned

# After the orders 0, 1 and 2: a Hessian without the curvature of the utility or of the mixing
# distribution, which is never indefinite.
GAUSS_NEWTON = 3


class Tree(NamedTuple):
    """Nests, each before its parent, and the root last.

    Attributes
    ----------
    nest : ndarray
        The nest of each row of the data.
    parent, lambdas : ndarray
        Each nest's parent, and the position of its lambda among the coefficients; -1 for none.
    """

    nest: Array
    parent: Array
    lambdas: Array


class Nodes(NamedTuple):
    """Workspace for one task: the nests, and then its rows. The first three have no lanes."""

    parent: Array
    n_chosen: Array
    is_present: Array
    value: Array
    slopes: Array
    share: Array
    weight: Array
    deviation: Array


def nodes_workspace(tree: Tree, n_rows: int, size: int) -> Nodes:
    """Workspace for a task of at most so many rows."""
    n = len(tree.parent) + n_rows
    plain = np.append(tree.parent, np.zeros(n_rows, np.int64)), np.empty(n), np.ones(n, bool)
    return Nodes(*plain, *map(aligned, (n, n * size, n, n, size)))


@inlined
def _lambda(coefficients: Array, position: int) -> Lanes:
    if position < 0:
        return fill(1.0)
    return if_positive(load(coefficients, position), load(coefficients, position), math.nan)


@helper
def _rise(nodes: Nodes, n_nodes: int, nest: int, own: int, scale: Lanes, size: int) -> Lanes:
    """Fill in a nest from its children, and return their part of the log-likelihood."""
    parent, count, is_present, value, slopes, share, _, _ = nodes
    top, inverse, odds_sum, loglike = fill(-math.inf), 1.0 / scale, fill(0.0), fill(0.0)
    count[nest], is_present[nest] = 0.0, False
    for c in range(n_nodes):
        if parent[c] == nest and is_present[c]:
            top, is_present[nest] = maximum(top, load(value, c)), True
    if not is_present[nest]:
        return loglike
    for c in range(n_nodes):
        if parent[c] == nest and is_present[c]:
            gap = (load(value, c) - top) * inverse
            store(share, c, exp(gap))
            odds_sum += load(share, c)
            count[nest] += count[c]
            loglike += count[c] * gap  # Even a count of zero lets a NaN through.
    log_sum, to_share = log(odds_sum), 1.0 / odds_sum
    store(value, nest, top + scale * log_sum)
    for k in range(size):
        store(slopes, nest * size + k, fill(0.0))
    for c in range(n_nodes if size else 0):
        if parent[c] == nest and is_present[c]:
            p = load(share, c) * to_share
            store(share, c, p)
            for k in range(size):
                add_to(slopes, nest * size + k, p * load(slopes, c * size + k))
            if own >= 0:
                add_to(
                    slopes, nest * size + own, p * (load(value, nest) - load(value, c)) * inverse
                )
    return loglike - count[nest] * log_sum


@helper
def tree_loglike(
    tree: Tree,
    nodes: Nodes,
    n_rows: int,
    coefficients: Array,
    order: int,
    score: Array,
    hessian: Array,
) -> Lanes:
    """A task's log-likelihood, from its rows' values, slopes, counts and parents in ``nodes``.

    Adds to the score and to the Hessian's lower triangle, as if utility were linear, and leaves
    the derivatives by the rows' utilities in ``nodes.weight``.
    """
    parent, count, is_present, value, slopes, share, weight, deviation = nodes
    n_nests, size, loglike = len(tree.parent), len(score) * (order > 0), fill(0.0)
    for nest in range(n_nests):
        own = tree.lambdas[nest]
        loglike += _rise(nodes, n_nests + n_rows, nest, own, _lambda(coefficients, own), size)
    store(weight, n_nests - 1, fill(0.0))
    for nest in range(n_nests - 1 if size else -1, -1, -1):
        own = tree.lambdas[nest]
        inverse = 1.0 / _lambda(coefficients, own)
        a = load(weight, nest) - count[nest] * inverse
        curvature = (minimum(a, 0.0) if order == GAUSS_NEWTON else a) * inverse
        for c in range(n_nests + n_rows):
            if parent[c] != nest or not is_present[c]:
                continue
            store(weight, c, count[c] * inverse + a * load(share, c))
            for k in range(size if order > 1 or count[c] else 0):
                store(deviation, k, load(slopes, c * size + k) - load(slopes, nest * size + k))
            if own >= 0:
                add_to(deviation, own, (load(value, nest) - load(value, c)) * inverse)
            # The deviation over lambda is the slope of the child's log-probability in its nest.
            for k in range(size if count[c] else 0):
                slope = count[c] * inverse * load(deviation, k)
                add_to(score, k, slope)
                if own >= 0 and order == 2:
                    place = k * size + own if k > own else own * size + k
                    add_to(hessian, place, slope * inverse * (-2.0 if k == own else -1.0))
            for k in range(size if order > 1 else 0):
                left = curvature * load(share, c) * load(deviation, k)
                for m in range(k + 1):
                    add_to(hessian, k * size + m, left * load(deviation, m))
    return loglike
