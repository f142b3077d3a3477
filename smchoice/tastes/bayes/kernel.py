"""One pass of the hierarchical logit's sampler over some persons. Each lane is a chain.

A person's underlying values are ``v = mean + loadings @ z``. The means and loadings come as
``params``, a row of lanes each; ``entries`` holds each one's row and column in
``[loadings, mean]``, which multiplies ``t = (z, 1)``.
"""

from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.kernels.compile import helper, kernel
from smchoice.kernels.lanes import LANES, Lanes, exp, fill, if_positive, load, minimum, store, total
from smchoice.kernels.logit import aligned
from smchoice.kernels.person import (
    GAUSS_NEWTON,
    Panel,
    Person,
    load_person,
    person_workspace,
)
from smchoice.tastes.continuous.kernels.transform import Draws, Mixture, draws_workspace, loglike_at

# As plain integers, each would make numba compile the logit formula anew.
_SLOPE, _CURVATURE = np.int64(1), np.int64(GAUSS_NEWTON)


class Laplace(NamedTuple):
    """A normal approximation to each person's conditional distribution, made during warm-up.

    It only steers proposals, so a poor one costs time and not accuracy.

    Attributes
    ----------
    t, score : ndarray
        The averages of ``(z, 1)`` and of the log-likelihood's slope by ``v``.
    root : ndarray, shape (persons, random, random)
        A root of the covariance of ``z``.
    pull : ndarray, shape (persons, random, coefficients)
        How the slope by ``z`` falls as ``v`` rises.
    """

    t: Array
    score: Array
    root: Array
    pull: Array


class Moves(NamedTuple):
    """What the persons' own Hamiltonian moves need, and their mean ``acceptance``.

    ``restandardise`` is laid out like the parameters, and gives the new ``z`` from the old, in
    the rows ``random``. ``noise`` holds each person's momenta, then a row of exponentials.
    """

    random: Array
    restandardise: Array
    noise: Array
    jitter: Array
    step: Array
    n_steps: Array
    acceptance: Array


class Totals(NamedTuple):
    """Sums over persons: ``loglike - z'z / 2``, its gradient, and the lower half of ``t t'``."""

    height: Array
    gradient: Array
    moments: Array


class Workspace(NamedTuple):
    """Workspace for one person. ``links`` is a mixture that turns ``draws.z`` into coefficients."""

    links: Mixture
    person: Person
    draws: Draws
    t: Array
    slope: Array
    momentum: Array
    spare: Array
    values: Array
    kept_score: Array


def sweep_workspace(panel: Panel, persons: Array, links: Mixture, n_random: int) -> Workspace:
    """Workspace for the largest of these persons."""
    heights = [n_random + 1] * 4 + [len(links.mean)] * 2
    work = Workspace(
        links, person_workspace(panel, persons), draws_workspace(links), *map(aligned, heights)
    )
    work.t[-1] = 1
    return work


@helper
def _values(entries: Array, params: Array, t: Array, v: Array) -> None:
    """Write ``[loadings, mean] @ t`` to ``v``."""
    for k in range(len(v)):  # The means come first.
        store(v, k, load(params, k))
    for p in range(len(v), len(entries)):
        k, j = entries[p, 0], entries[p, 1]
        store(v, k, load(v, k) + load(params, p) * load(t, j))


@helper
def _times(matrix: Array, is_transposed: bool, vector: Array, product: Array) -> None:
    """Write ``matrix @ vector``, or ``matrix.T @ vector``, to ``product``."""
    for a in range(matrix.shape[1] if is_transposed else matrix.shape[0]):
        entry = fill(0.0)
        for b in range(matrix.shape[0] if is_transposed else matrix.shape[1]):
            entry += (matrix[b, a] if is_transposed else matrix[a, b]) * load(vector, b)
        store(product, a, entry)


@helper
def _height(entries: Array, params: Array, work: Workspace, n_tasks: int, order: int) -> Lanes:
    """``loglike - z'z / 2`` at ``work.t``. Its slope by ``z`` goes to ``work.slope``."""
    t, slope, score = work.t, work.slope, work.person.score
    _values(entries, params, t, work.draws.z)
    height = loglike_at(work.links, work.draws, work.person, n_tasks, order)
    for j in range(len(t) - 1):
        height -= 0.5 * load(t, j) * load(t, j)
        store(slope, j, 0.0 - load(t, j))
    for p in range(len(score), len(entries)):
        k, j = entries[p, 0], entries[p, 1]
        store(slope, j, load(slope, j) + load(params, p) * load(score, k))
    return height


@helper
def _follow(
    entries: Array, change: Array, laplace: Laplace, i: int, z: Array, work: Workspace
) -> None:
    """Set ``work.t`` to ``z``, shifted as its conditional mean shifts with the parameters.

    The shift is ``cov(z) @ (change' score - pull @ change @ t)``. It does not depend on ``z``,
    so it has no Jacobian.
    """
    t, spare, root = work.t, work.spare, laplace.root[i]
    for j in range(len(z)):
        store(t, j, fill(laplace.t[i, j]))
    _values(entries, change, t, work.values)
    _times(laplace.pull[i], False, work.values, spare)
    for p in range(len(work.values), len(entries)):
        k, j = entries[p, 0], entries[p, 1]
        store(spare, j, load(spare, j) - load(change, p) * laplace.score[i, k])
    _times(root, True, spare, work.slope)
    _times(root, False, work.slope, spare)
    for j in range(len(z)):
        store(t, j, load(z, j) - load(spare, j))


@helper
def _add_totals(entries: Array, laplace: Laplace, i: int, work: Workspace, totals: Totals) -> None:
    """Add the person's moments, and the gradient along the path that `_follow` takes."""
    t, along, pulled, score = work.t, work.momentum, work.values, work.person.score
    gradient, moments = totals.gradient, totals.moments
    _times(laplace.root[i], True, work.slope, work.spare)
    _times(laplace.root[i], False, work.spare, along)
    _times(laplace.pull[i], True, along, pulled)
    store(along, len(t) - 1, fill(0.0))
    for p in range(len(entries)):
        k, j = entries[p, 0], entries[p, 1]
        by_shift = laplace.score[i, k] * load(along, j) - laplace.t[i, j] * load(pulled, k)
        store(gradient, p, load(gradient, p) + load(score, k) * load(t, j) + by_shift)
    for a in range(len(t)):
        for b in range(a + 1):
            store(moments, a * len(t) + b, load(moments, a * len(t) + b) + load(t, a) * load(t, b))


@helper
def _move(
    entries: Array,
    params: Array,
    root: Array,
    moves: Moves,
    i: int,
    z: Array,
    work: Workspace,
    n: int,
) -> Lanes:
    """A Hamiltonian move of ``z``. Returns its height, with ``work`` as `_height` leaves it."""
    t, slope, momentum, spare, size = work.t, work.slope, work.momentum, work.spare, len(z)
    score, noise = work.person.score, moves.noise[i]
    half_kick = moves.step[i] * load(moves.jitter, 0)
    drift = 2.0 * half_kick / (1.0 + half_kick * half_kick)
    start = height = _height(entries, params, work, n, _SLOPE)
    gain = fill(0.0)
    for k in range(len(score)):
        store(work.kept_score, k, load(score, k))
    for j in range(size):
        store(z, j, load(t, j))
        store(momentum, j, load(noise, j))
        gain += 0.5 * load(noise, j) * load(noise, j)
        store(noise, j, load(slope, j))  # The noise is used up, and the slope may be needed again.
    for leap in range(moves.n_steps[i] + 1):
        is_last = leap == moves.n_steps[i]
        _times(root, True, slope, spare)
        kick = half_kick * (1.0 if leap == 0 or is_last else 2.0)
        for j in range(size):
            store(momentum, j, load(momentum, j) + kick * load(spare, j))
        if not is_last:
            _times(root, False, momentum, spare)
            for j in range(size):
                store(t, j, load(t, j) + drift * load(spare, j))
            height = _height(entries, params, work, n, _SLOPE)
    gain += height - start
    for j in range(size):
        gain -= 0.5 * load(momentum, j) * load(momentum, j)
    moves.acceptance[i] = total(exp(minimum(gain, 0.0))) / LANES
    margin = gain + load(noise, size)
    for j in range(size):
        store(t, j, if_positive(margin, load(t, j), load(z, j)))
        store(slope, j, if_positive(margin, load(slope, j), load(noise, j)))
        store(z, j, load(t, j))
    for k in range(len(score)):
        store(score, k, if_positive(margin, load(score, k), load(work.kept_score, k)))
    return if_positive(margin, height, start)


@kernel
def sweep(
    panel: Panel,
    persons: Array,
    entries: Array,
    params: Array,
    change: Array,
    laplace: Laplace,
    z: Array,
    moves: Moves,
    is_moving: bool,
    work: Workspace,
    totals: Totals,
) -> None:
    """Add up the totals at ``params``, with ``z`` following a ``change`` of the parameters.

    If ``is_moving``, ``z`` takes that shift for good, is restandardised, and makes its own move.
    """
    for i in range(len(persons)):
        n_tasks, own = load_person(panel, persons[i], work.person), z[i]
        _follow(entries, change, laplace, i, own, work)
        if is_moving:
            _values(entries, moves.restandardise, work.t, work.values)
            for j in range(len(own)):
                store(work.t, j, load(work.values, moves.random[j]))
            height = _move(entries, params, laplace.root[i], moves, i, own, work, n_tasks)
        else:
            height = _height(entries, params, work, n_tasks, _SLOPE)
        store(totals.height, 0, load(totals.height, 0) + height)
        _add_totals(entries, laplace, i, work, totals)


@kernel
def survey(
    panel: Panel,
    persons: Array,
    entries: Array,
    params: Array,
    z: Array,
    work: Workspace,
    scores: Array,
    curvatures: Array,
) -> None:
    """Each person's slope and Gauss-Newton curvature by ``v``, averaged over the chains."""
    size, person = scores.shape[1], work.person
    for i in range(len(persons)):
        n_tasks, own = load_person(panel, persons[i], person), z[i]
        for j in range(len(own)):
            store(work.t, j, load(own, j))
        _height(entries, params, work, n_tasks, _CURVATURE)
        for k in range(size):
            scores[i, k] = total(load(person.score, k)) / LANES
            for m in range(size):
                curvatures[i, k, m] = -total(load(person.hessian, k * size + m)) / LANES
