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
from smchoice.kernels.logit import Panel, Person, aligned, load_person, room_for
from smchoice.kernels.tastes import GAUSS_NEWTON, Draws, Mixture, loglike_at, room_for_draws

# As plain integers, each would make numba compile the logit formula anew.
_SLOPE, _CURVATURE = np.int64(1), np.int64(GAUSS_NEWTON)


class Guide(NamedTuple):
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


class Room(NamedTuple):
    """Room for one person. ``links`` is a mixture that turns ``draws.z`` into coefficients."""

    links: Mixture
    person: Person
    draws: Draws
    t: Array
    slope: Array
    momentum: Array
    spare: Array
    values: Array
    kept_score: Array


def room_for_sweep(panel: Panel, persons: Array, links: Mixture, n_random: int) -> Room:
    """Room for the largest of these persons."""
    heights = [n_random + 1] * 4 + [len(links.mean)] * 2
    room = Room(links, room_for(panel, persons), room_for_draws(links), *map(aligned, heights))
    room.t[-1] = 1
    return room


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
def _height(entries: Array, params: Array, room: Room, n_tasks: int, order: int) -> Lanes:
    """``loglike - z'z / 2`` at ``room.t``. Its slope by ``z`` goes to ``room.slope``."""
    t, slope, score = room.t, room.slope, room.person.score
    _values(entries, params, t, room.draws.z)
    height = loglike_at(room.links, room.draws, room.person, n_tasks, order)
    for j in range(len(t) - 1):
        height -= 0.5 * load(t, j) * load(t, j)
        store(slope, j, 0.0 - load(t, j))
    for p in range(len(score), len(entries)):
        k, j = entries[p, 0], entries[p, 1]
        store(slope, j, load(slope, j) + load(params, p) * load(score, k))
    return height


@helper
def _follow(entries: Array, change: Array, guide: Guide, i: int, z: Array, room: Room) -> None:
    """Set ``room.t`` to ``z``, shifted as its conditional mean shifts with the parameters.

    The shift is ``cov(z) @ (change' score - pull @ change @ t)``. It does not depend on ``z``,
    so it has no Jacobian.
    """
    t, spare, root = room.t, room.spare, guide.root[i]
    for j in range(len(z)):
        store(t, j, fill(guide.t[i, j]))
    _values(entries, change, t, room.values)
    _times(guide.pull[i], False, room.values, spare)
    for p in range(len(room.values), len(entries)):
        k, j = entries[p, 0], entries[p, 1]
        store(spare, j, load(spare, j) - load(change, p) * guide.score[i, k])
    _times(root, True, spare, room.slope)
    _times(root, False, room.slope, spare)
    for j in range(len(z)):
        store(t, j, load(z, j) - load(spare, j))


@helper
def _add_totals(entries: Array, guide: Guide, i: int, room: Room, totals: Totals) -> None:
    """Add the person's moments, and the gradient along the path that `_follow` takes."""
    t, along, pulled, score = room.t, room.momentum, room.values, room.person.score
    gradient, moments = totals.gradient, totals.moments
    _times(guide.root[i], True, room.slope, room.spare)
    _times(guide.root[i], False, room.spare, along)
    _times(guide.pull[i], True, along, pulled)
    store(along, len(t) - 1, fill(0.0))
    for p in range(len(entries)):
        k, j = entries[p, 0], entries[p, 1]
        by_shift = guide.score[i, k] * load(along, j) - guide.t[i, j] * load(pulled, k)
        store(gradient, p, load(gradient, p) + load(score, k) * load(t, j) + by_shift)
    for a in range(len(t)):
        for b in range(a + 1):
            store(moments, a * len(t) + b, load(moments, a * len(t) + b) + load(t, a) * load(t, b))


@helper
def _move(
    entries: Array, params: Array, root: Array, moves: Moves, i: int, z: Array, room: Room, n: int
) -> Lanes:
    """A Hamiltonian move of ``z``. Returns its height, with ``room`` as `_height` leaves it."""
    t, slope, momentum, spare, size = room.t, room.slope, room.momentum, room.spare, len(z)
    score, noise = room.person.score, moves.noise[i]
    half_kick = moves.step[i] * load(moves.jitter, 0)
    drift = 2.0 * half_kick / (1.0 + half_kick * half_kick)
    start = height = _height(entries, params, room, n, _SLOPE)
    gain = fill(0.0)
    for k in range(len(score)):
        store(room.kept_score, k, load(score, k))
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
            height = _height(entries, params, room, n, _SLOPE)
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
        store(score, k, if_positive(margin, load(score, k), load(room.kept_score, k)))
    return if_positive(margin, height, start)


@kernel
def sweep(
    panel: Panel,
    persons: Array,
    entries: Array,
    params: Array,
    change: Array,
    guide: Guide,
    z: Array,
    moves: Moves,
    is_moving: bool,
    room: Room,
    totals: Totals,
) -> None:
    """Add up the totals at ``params``, with ``z`` following a ``change`` of the parameters.

    If ``is_moving``, ``z`` takes that shift for good, is restandardised, and makes its own move.
    """
    for i in range(len(persons)):
        n_tasks, own = load_person(panel, persons[i], room.person), z[i]
        _follow(entries, change, guide, i, own, room)
        if is_moving:
            _values(entries, moves.restandardise, room.t, room.values)
            for j in range(len(own)):
                store(room.t, j, load(room.values, moves.random[j]))
            height = _move(entries, params, guide.root[i], moves, i, own, room, n_tasks)
        else:
            height = _height(entries, params, room, n_tasks, _SLOPE)
        store(totals.height, 0, load(totals.height, 0) + height)
        _add_totals(entries, guide, i, room, totals)


@kernel
def survey(
    panel: Panel,
    persons: Array,
    entries: Array,
    params: Array,
    z: Array,
    room: Room,
    scores: Array,
    curvatures: Array,
) -> None:
    """Each person's slope and Gauss-Newton curvature by ``v``, averaged over the chains."""
    size, person = scores.shape[1], room.person
    for i in range(len(persons)):
        n_tasks, own = load_person(panel, persons[i], person), z[i]
        for j in range(len(own)):
            store(room.t, j, load(own, j))
        _height(entries, params, room, n_tasks, _CURVATURE)
        for k in range(size):
            scores[i, k] = total(load(person.score, k)) / LANES
            for m in range(size):
                curvatures[i, k, m] = -total(load(person.hessian, k * size + m)) / LANES
