"""Normal probabilities in many dimensions, or far in a tail, by the GHK simulator.

With ``C`` the covariance's Cholesky factor, draw standard normals ``e_i`` in turn, each below
``t_i = (b_i - sum over k < i of C_ik e_k) / C_ii``. The probability is the mean of
``prod Phi(t_i)`` (Train 2009, section 5.6.3). The derivatives are those of that very mean.

Arrays here are shaped (problems, variables, draws). The *inputs* are the bounds and ``C``, row by
row: ``b_i`` and then ``C_i0`` to ``C_ii``.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from smchoice.arrays import Array, segment_of, starts_of
from smchoice.rules.probit.orthant import (
    BY_BOUNDS,
    LOG,
    SECOND,
    Orthant,
    log_density,
    root_curvature,
)

FAR = -30  # Below this, Phi is taken in logs, which is slower.
AT_A_TIME = 2048  # Draws, over all problems, whose tables stay in the processor's cache.


class _Draws(NamedTuple):
    """The limits, the draws, the logs of ``Phi(t)``, and each draw's share of the mean."""

    t: Array
    e: Array
    log_phi: Array
    shares: Array


def _draw(bounds: Array, root: Array, uniforms: Array) -> tuple[Array, _Draws]:
    size, shape = len(bounds), (len(root), len(bounds), uniforms.shape[-1])
    t, e, log_phi = np.empty(shape), np.zeros(shape), np.empty(shape)
    for i in range(size):
        t[:, i] = (bounds[i, :, None] - (root[:, i, None, :i] @ e[:, :i])[:, 0]) / root[
            :, i, i, None
        ]
        phi, is_far = special.ndtr(t[:, i].clip(FAR)), t[:, i] < FAR
        log_phi[:, i] = np.log(phi)
        log_phi[:, i][is_far] = special.log_ndtr(t[:, i][is_far])
        if i < size - 1:
            u = uniforms[:, i]
            e[:, i] = special.ndtri(u * phi)
            e[:, i][is_far] = special.ndtri_exp(np.log(u[is_far]) + log_phi[:, i][is_far])
    logs = log_phi.sum(axis=1, keepdims=True)
    top = logs.max(axis=2, keepdims=True)
    shares = np.exp(logs - top)
    total = shares.sum(axis=2, keepdims=True)
    return (top + np.log(total / shape[2])).ravel(), _Draws(t, e, log_phi, shares / total)


def tightest_first(bounds: Array, cov: Array) -> Array:
    """An order of the variables in which the simulator is precise (Genz and Bretz 2009, 4.1.3).

    The next is always the least likely to be below its bound, with those before it at their means.
    """
    size, each, order = len(bounds), np.arange(bounds.shape[1]), np.empty(bounds.shape, int)
    for i in range(size):
        sd = np.sqrt(cov[range(size), range(size)].clip(1e-14))
        limits = (bounds / sd).round(6)  # So that rounding breaks no tie.
        limits[order[:i], each] = np.inf
        k = order[i] = limits.argmin(axis=0)
        column, t = cov[:, k, each] / sd[k, each], limits[k, each].clip(-1e4)
        bounds = bounds + column * np.exp(log_density(t) - special.log_ndtr(t))
        cov = cov - column[:, None] * column
    return order


def ghk(bounds: Array, cov: Array, order: int, uniforms: Array) -> Orthant:
    """``uniforms`` has the shape (problems or 1, variables - 1, draws)."""
    root = np.linalg.cholesky(cov.T)
    uniforms = np.broadcast_to(uniforms, (len(root), *uniforms.shape[1:]))
    step = max(AT_A_TIME * (1 if order == SECOND else 4) // uniforms.shape[2], 1)
    parts = [
        _by_root(bounds[:, k : k + step], root[k : k + step], order, uniforms[k : k + step])
        for k in range(0, len(root), step)
    ]
    found = Orthant(*(np.concatenate(x) for x in zip(*parts, strict=True) if x[0] is not None))
    return found if order <= BY_BOUNDS else _by_covariance(found, root)


def _by_root(bounds: Array, root: Array, order: int, uniforms: Array) -> Orthant:
    """The simulator, with derivatives by the bounds and the Cholesky factor."""
    size = len(bounds)
    log, (t, e, log_phi, shares) = _draw(bounds, root, uniforms)
    if order == LOG:
        return Orthant(log)

    # The derivatives of log Phi(t) and of e by t; then, backwards, those of a draw's log by both.
    diagonal = np.diagonal(root, axis1=1, axis2=2)[:, :, None]
    mills, e_slope = np.exp(log_density(t) - log_phi), np.zeros_like(t)
    e_slope[:, :-1] = uniforms * np.exp((e * e - t * t)[:, :-1] / 2)
    by_t, by_e, pull = np.empty_like(t), np.empty_like(t), -root / diagonal
    for i in reversed(range(size)):
        by_e[:, i] = (pull[:, None, i + 1 :, i] @ by_t[:, i + 1 :])[:, 0]
        by_t[:, i] = mills[:, i] + by_e[:, i] * e_slope[:, i]
    by_bound = by_t / diagonal * shares
    if order == BY_BOUNDS:
        return Orthant(log, by_bound.sum(axis=2))

    rows, columns = np.tril_indices(size)
    by_root = -(by_bound @ e.mT)
    by_root[:, range(size), range(size)] = -(by_bound * t).sum(axis=2)
    first = np.hstack([by_bound.sum(axis=2), by_root[:, rows, columns]])
    second = None
    if order == SECOND:
        curvature = by_e * e_slope * (e * e_slope - t) - mills * (t + mills)
        second = _second_moment(_Draws(t, e, log_phi, shares), root, e_slope, by_t, curvature)
        second -= first[:, None] * first[:, :, None]
    return Orthant(log, first, second)


def _second_moment(
    draws: _Draws, root: Array, e_slope: Array, by_t: Array, curvature: Array
) -> Array:
    """The mean of ``H + g g'``, for a draw's log with gradient ``g`` and Hessian ``H``.

    ``H`` has a term ``curvature_i grad(t_i) grad(t_i)'`` for each variable, and those of the
    products ``C_ik e_k`` and ``C_ii t_i``.
    """
    (t, e, _, shares), (n_problems, size, n_draws) = draws, draws.t.shape
    starts, diagonal = (
        starts_of(np.arange(size) + 2),
        np.diagonal(root, axis1=1, axis2=2)[..., None],
    )
    variable, direct = segment_of(starts), np.empty((n_problems, starts[-1], n_draws))
    for i in range(size):  # The derivatives of t_i by its own inputs.
        own = direct[:, starts[i] : starts[i + 1]]
        own[:, 0], own[:, 1:-1], own[:, -1] = -1, e[:, :i], t[:, i]
        own /= -diagonal[:, i, None]
    gradient = direct * (by_t * np.sqrt(shares))[:, variable]
    moment, cross = gradient @ gradient.mT, np.zeros((n_problems, starts[-1], starts[-1]))
    e_by_t, by_product = np.zeros((n_problems, size, size * n_draws)), -by_t / diagonal * shares
    for i in range(size):
        # How t_i follows each earlier t, and so all inputs.
        pull = -root[:, i, None, :i] / diagonal[:, i, None]
        chain = np.ones((n_problems, i + 1, n_draws))
        chain[:, :i] = (pull @ e_by_t[:, :i, : i * n_draws]).reshape(n_problems, i, n_draws)
        e_by_t[:, i, : (i + 1) * n_draws] = (chain * e_slope[:, i, None]).reshape(n_problems, -1)
        end = starts[i + 1]
        slope = chain.take(variable[:end], axis=1)
        slope *= direct[:, :end]
        moment[:, :end, :end] += (slope * (curvature[:, i, None] * shares)) @ slope.mT
        partners = by_product[:, i:] * e_slope[:, i, None]
        partners[:, 0] = by_product[:, i]
        cross[:, starts[i:-1] + 1 + i, :end] = partners @ slope.mT
    bounds_first = np.append(starts[:-1], np.delete(np.arange(starts[-1]), starts[:-1]))
    return (moment + cross + cross.mT)[:, bounds_first[:, None], bounds_first]


def _by_covariance(by_root: Orthant, root: Array) -> Orthant:
    """From derivatives by the Cholesky factor to those by the covariance ``S``.

    ``dC = C tril(inv(C) dS inv(C)')``, with that triangle's diagonal halved.
    """
    (log, first, second), size = by_root, root.shape[1]
    (rows, columns), inverse = np.tril_indices(size), np.linalg.inv(root)
    triangle = np.tri(size) - np.eye(size) / 2
    left, right = (root[:, rows] * triangle.T[columns]) @ inverse, inverse[:, columns]
    halves = np.where(rows == columns, 0.5, 1)
    jacobian = (
        left[..., rows] * right[..., columns] + left[..., columns] * right[..., rows]
    ) * halves
    first[:, size:] = (first[:, None, size:] @ jacobian)[:, 0]
    if second is not None:
        by_cov = np.empty_like(root)
        by_cov[:, rows, columns] = by_cov[:, columns, rows] = first[:, size:] / (2 * halves)
        second[:, size:, size:] -= root_curvature(by_cov, rows, columns)
        second[:, :, size:] = second[:, :, size:] @ jacobian
        second[:, size:] = jacobian.mT @ second[:, size:]
    return Orthant(log, first, second)
