"""The mixed logit's likelihood, scores and exact Hessian, from nodes and log weights.

A person's likelihood is ``sum_r w_r P_r``, with ``P_r`` the probability of the person's choices
at node ``z_r``. Let ``g`` and ``H`` be the derivatives of ``log P_r`` by ``v = mean + L t``, and
``E`` the average over nodes in proportion to ``w_r P_r``. A parameter is an entry (k, j) of
``[L, mean, shifts]``; ``t`` ends in a 1 and the traits. For nodes that stay put,

    score[k, j] = G[k, j] = E[g_k t_j]
    hessian[(k, j), (m, n)] = E[(g g' + H)[k, m] t_j t_n] - G[k, j] G[m, n].

Person-centred nodes move instead: where a change of parameters would push ``v`` by ``dv``, they
give way by ``dz = -B' dv``. Carrying that through the weights, Jacobian included, replaces

    g by W' g + B t,    H by W' H W - B B',    with W = I - L B',

takes ``B[k, j]`` from the score, and adds to the Hessian

    B[k, n] B[m, j] - G[k, n] B[m, j] - G[m, j] B[k, n].

``B`` is a person's ``gain``, as in a Kalman filter, with zeros in the columns after ``L``.
"""

import math
from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.kernels.compile import helper, kernel
from smchoice.kernels.lanes import (
    LANES,
    Lanes,
    exp,
    fill,
    highest,
    load,
    load_group,
    store,
    store_group,
    total,
)
from smchoice.kernels.logit import aligned
from smchoice.kernels.person import (
    Panel,
    Person,
    load_person,
)
from smchoice.tastes.continuous.kernels.transform import Draws, Mixture, load_traits, loglike_at


class Nodes(NamedTuple):
    """Where to evaluate some persons' likelihoods. Each half of the draws could stand alone.

    Attributes
    ----------
    z : ndarray, shape (persons, random coefficients, draws)
    log_weights : ndarray, shape (persons, draws)
    gain : ndarray, shape (persons, coefficients, random coefficients)
    """

    z: Array
    log_weights: Array
    gain: Array


class Integrals(NamedTuple):
    """What `integrate` writes.

    Attributes
    ----------
    loglikes, scores : ndarray, shapes (2, persons) and (2, persons, parameters)
        From all the nodes, and from their first half alone.
    diagonals : ndarray, shape (2, persons, parameters)
        The same for the diagonal of each person's Hessian.
    hessian : ndarray
        The weighted sum over the persons; the lower triangle.
    posterior : ndarray, shape (persons or 0, draws)
        ``log(w_r P_r)``, if there is room.
    curvature : ndarray, shape (persons or 0, coefficients, coefficients)
        ``E[H]``, if there is room, in place of the scores and the Hessian.
    """

    loglikes: Array
    scores: Array
    diagonals: Array
    hessian: Array
    posterior: Array
    curvature: Array


class Sums(NamedTuple):
    """Workspace for one person: ``B``, ``W``, ``B B'``, and for lanes of the terms above.

    Column k of ``W`` is zero but for the rows ``used[k, :n_used[k]]``.
    """

    b: Array
    w: Array
    bb: Array
    used: Array
    n_used: Array
    g: Array
    half_way: Array
    tt: Array


def sums_workspace(mixture: Mixture) -> Sums:
    """Workspace for one person under this mixture."""
    size, width = len(mixture.mean), mixture.loadings.shape[1] + 1 + mixture.shifts.shape[1]
    matrices = np.zeros((size, width)), np.empty((size, size)), np.empty((size, size))
    used = np.empty((size, size), np.int64), np.empty(size, np.int64)
    return Sums(*matrices, *used, aligned(size), aligned(size * size), aligned(width * width))


@helper
def _prepare_motion(loadings: Array, gain: Array, sums: Sums) -> None:
    for m in range(len(loadings)):
        sums.n_used[m] = 0
        for k in range(len(loadings)):
            w, bb = 1.0 * (k == m), 0.0
            for j in range(loadings.shape[1]):
                sums.b[m, j] = gain[m, j]
                w -= loadings[k, j] * gain[m, j]
                bb += gain[k, j] * gain[m, j]
            sums.w[k, m], sums.bb[k, m], sums.used[m, sums.n_used[m]] = w, bb, k
            sums.n_used[m] += w != 0


@helper
def _move_scores(score: Array, t: Array, sums: Sums) -> None:
    b, w, used = sums.b, sums.w, sums.used
    for k in range(len(score)):
        g, pull = fill(0.0), fill(0.0)
        for c in range(sums.n_used[k]):
            g += w[used[k, c], k] * load(score, used[k, c])
        for j in range(len(t)):
            pull += b[k, j] * load(t, j)
        store(sums.g, k, g + pull)


@helper
def _add_hessian(
    weight: Lanes, hessian: Array, t: Array, sums: Sums, entries: Array, second: Array
) -> None:
    w, half_way, tt, size, width = sums.w, sums.half_way, sums.tt, len(sums.g), len(t)
    used, n_used = sums.used, sums.n_used
    # Two sums at a time, since each must wait for its last term.
    for k in range(size):
        for m in range(0, size, 2):
            n, entry, other = m + (m + 1 < size), fill(0.0), fill(0.0)
            for c in range(n_used[k]):
                row = used[k, c]
                entry += w[row, k] * load(hessian, row * size + m)
                other += w[row, k] * load(hessian, row * size + n)
            store(half_way, k * size + m, entry)
            store(half_way, k * size + n, other)
    for k in range(size):
        for m in range(k + 1):
            entry = load(sums.g, k) * load(sums.g, m) - sums.bb[k, m]
            for c in range(n_used[m]):
                entry += w[used[m, c], m] * load(half_way, k * size + used[m, c])
            store(hessian, k * size + m, entry)
    for j in range(width):
        for n in range(j + 1):
            store(tt, j * width + n, weight * load(t, j) * load(t, n))
    for p in range(len(entries)):
        k, j = entries[p, 0], entries[p, 1]
        for r in range(p + 1):
            m, n = entries[r, 0], entries[r, 1]
            km = k * size + m if k > m else m * size + k
            jn = j * width + n if j > n else n * width + j
            second[p, r] += total(load(hessian, km) * load(tt, jn))


@helper
def _rescale(matrix: Array, factor: float) -> None:
    for a in range(matrix.shape[0]):
        for b in range(matrix.shape[1]):
            matrix[a, b] = matrix[a, b] * factor if factor > 0 else 0.0


@kernel
def integrate(
    panel: Panel,
    persons: Array,
    person_weights: Array,
    mixture: Mixture,
    entries: Array,
    nodes: Nodes,
    order: int,
    person: Person,
    draws: Draws,
    sums: Sums,
    out: Integrals,
) -> None:
    """Integrate over each person's nodes. ``entries`` has the (k, j) of each parameter."""
    size, n_groups, b = len(mixture.mean), nodes.z.shape[2] // LANES, sums.b
    wants_curvature = len(out.curvature) > 0
    moments, second = np.empty(b.shape), np.empty((len(entries), len(entries)))
    for i in range(len(persons)):
        n_tasks, z = load_person(panel, persons[i], person), nodes.z[i]
        load_traits(draws, panel.traits, persons[i])
        second = out.curvature[i] if wants_curvature else second
        if order > 0:
            _prepare_motion(mixture.loadings, nodes.gain[i], sums)
        level, mass = -math.inf, 0.0
        for group in range(n_groups):
            for j in range(len(z)):
                store(draws.z, j, load_group(z, j, group))
            height = loglike_at(mixture, draws, person, n_tasks, order)
            mass += 0.0 * total(height)  # Outside the utility's domain there is no likelihood.
            height += load_group(nodes.log_weights, i, group)
            if len(out.posterior):
                store_group(out.posterior, i, group, height)
            # Sums are kept relative to exp(level), which rises when they might overflow.
            peak = highest(height)
            if peak > level + 30 or group == 0:
                factor = math.exp(level - peak) if group else 0.0
                level, mass = peak, mass * factor
                _rescale(moments, factor)
                _rescale(second, factor)
            weight = exp(height - level)
            mass += total(weight)
            if wants_curvature:
                for k in range(size):
                    for m in range(size):
                        second[k, m] += total(weight * load(person.hessian, k * size + m))
            elif order > 0:
                _move_scores(person.score, draws.t, sums)
                # The Hessian needs all of G, and the score only the parameters' own entries.
                for p in range(moments.size if order > 1 else len(entries)):
                    k = p // len(draws.t) if order > 1 else entries[p, 0]
                    j = p - k * len(draws.t) if order > 1 else entries[p, 1]
                    moments[k, j] += total(weight * load(sums.g, k) * load(draws.t, j))
                if order > 1:
                    _add_hessian(weight, person.hessian, draws.t, sums, entries, second)
            if (group + 1) * 2 == n_groups or group + 1 == n_groups:
                half = int(group + 1 < n_groups)
                out.loglikes[half, i] = level + math.log(mass * (1 + half))
                for p in range(len(entries) if order > 0 else 0):
                    k, j = entries[p, 0], entries[p, 1]
                    mean = moments[k, j] / mass
                    out.scores[half, i, p] = mean - b[k, j]
                    for r in range(p * half, p + 1 if order == 2 else 0):
                        m, n = entries[r, 0], entries[r, 1]
                        entry = second[p, r] - mean * moments[m, n]
                        entry -= moments[k, n] * b[m, j] + moments[m, j] * b[k, n]
                        entry = entry / mass + b[k, n] * b[m, j]
                        out.diagonals[half, i, p] = entry  # The last one stays.
                        out.hessian[p, r] += person_weights[i] * entry * (1 - half)
        _rescale(second, 1 / mass)
