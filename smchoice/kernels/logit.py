"""The logit formula for one person, at a group of coefficient vectors, one a lane."""

from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.kernels.compile import helper, inlined, kernel
from smchoice.kernels.lanes import (
    LANES,
    Lanes,
    exp,
    fill,
    highest,
    load,
    load_group,
    log,
    maximum,
    store,
    total,
)

ROWS_IN_CACHE = 64


class Panel(NamedTuple):
    """Choice data. ``relative`` is (columns, rows), less each task's row ``base``."""

    relative: Array
    task_starts: Array
    person_starts: Array
    base: Array


class Person(NamedTuple):
    """Room for one person's data and results.

    Attributes
    ----------
    rivals : ndarray, shape (rows, columns)
        The alternatives other than the base, less the base.
    starts : ndarray
        Where each task starts in ``rivals``.
    beta, score : ndarray, shape (columns, LANES)
    hessian : ndarray, shape (columns * columns, LANES)
    probability, task_mean : ndarray
        Of each rival, and the probability-weighted mean of each task's rivals.
    """

    rivals: Array
    starts: Array
    beta: Array
    score: Array
    hessian: Array
    probability: Array
    task_mean: Array


def aligned(rows: int) -> Array:
    """An array of shape (rows, LANES) that starts on a cache line, which is faster to load."""
    spare = np.empty(rows * LANES + 8)
    skip = -spare.__array_interface__["data"][0] % 64 // 8
    return spare[skip : skip + rows * LANES].reshape(rows, LANES)


def room_for(panel: Panel, persons: Array) -> Person:
    """Room for the largest of these persons."""
    first, last = panel.person_starts[persons], panel.person_starts[persons + 1]
    rows = int((panel.task_starts[last] - panel.task_starts[first]).max())
    size, tasks = len(panel.relative), int((last - first).max())
    heights = (size, size, size * size, rows, size * ROWS_IN_CACHE)
    return Person(np.empty((rows, size)), np.empty(tasks + 1, np.int64), *map(aligned, heights))


@helper
def load_person(panel: Panel, who: int, person: Person) -> int:
    """Copy a person's rivals into ``person``, and return the number of tasks."""
    relative, rivals = panel.relative, person.rivals
    first, n_rivals = panel.person_starts[who], 0
    n_tasks = panel.person_starts[who + 1] - first
    for task in range(first, first + n_tasks):
        person.starts[task - first] = n_rivals
        for row in range(panel.task_starts[task], panel.task_starts[task + 1]):
            if row != panel.base[task]:
                for k in range(len(relative)):
                    rivals[n_rivals, k] = relative[k, row]
                n_rivals += 1
    person.starts[n_tasks] = n_rivals
    return n_tasks


@inlined
def task_odds(
    rivals: Array, first: int, last: int, beta: Array, odds: Array
) -> tuple[Lanes, Lanes, float]:
    """Write each rival's ``exp(utility - shift)`` to ``odds``.

    Returns the sum over the task, base included; the shift; and a bound on the sum's logarithm.
    The base is chosen with probability ``exp(-shift) / sum``.
    """
    top = fill(0.0)
    for row in range(first, last):
        utility = fill(0.0)
        for k in range(len(beta)):
            utility += rivals[row, k] * load(beta, k)
        store(odds, row, utility)
        top = maximum(top, utility)
    peak, shift, odds_sum = highest(top), fill(0.0), fill(1.0)
    if peak > 100:  # Rare, so the usual task saves an exponential.
        peak, shift, odds_sum = 0.0, top, exp(0.0 - top)
    for row in range(first, last):
        value = exp(load(odds, row) - shift)
        store(odds, row, value)
        odds_sum += value
    return odds_sum, shift, peak + (last - first if last - first < 20 else 20)


@helper
def _add_curvature(person: Person, first: int, last: int, n_tasks: int) -> None:
    """Add ``mean mean' - sum p d d'`` of some tasks to the Hessian's lower triangle."""
    rivals, probability, means = person.rivals, person.probability, person.task_mean
    size, hessian = len(person.beta), person.hessian
    for start in range(first, last, 2 * ROWS_IN_CACHE):
        stop = start + 2 * ROWS_IN_CACHE if start + 2 * ROWS_IN_CACHE < last else last
        for a in range(size):
            for b in range(a + 1):
                entry = load(hessian, a * size + b)
                for row in range(start, stop):
                    entry -= rivals[row, a] * rivals[row, b] * load(probability, row)
                for task in range(n_tasks if start == first else 0):
                    entry += load(means, task * size + a) * load(means, task * size + b)
                store(hessian, a * size + b, entry)


@helper
def sequence_loglike(person: Person, n_tasks: int, order: int) -> Lanes:
    """The log-probability of the person's whole sequence of choices at ``person.beta``.

    From order 1 this also fills ``person.score``, and from order 2 ``person.hessian``.
    """
    rivals, starts, beta, score = person.rivals, person.starts, person.beta, person.score
    size, probability, hessian = len(beta), person.probability, person.hessian
    task_mean = person.task_mean
    for k in range(size if order > 0 else 0):
        store(score, k, fill(0.0))
    for k in range(size * size if order > 1 else 0):
        store(hessian, k, fill(0.0))
    loglike, product, bound, done = fill(0.0), fill(1.0), 0.0, 0
    for task in range(n_tasks):
        first, last = starts[task], starts[task + 1]
        odds_sum, shift, growth = task_odds(rivals, first, last, beta, probability)
        # Logarithms are dear, so multiply until the product might overflow.
        loglike, product, bound = loglike - shift, product * odds_sum, bound + growth
        if bound > 500 or task == n_tasks - 1:
            loglike, product, bound = loglike - log(product), fill(1.0), 0.0
        if order == 0:
            continue
        scale = 1.0 / odds_sum
        for row in range(first, last):
            store(probability, row, load(probability, row) * scale)
        for k in range(size):
            mean = fill(0.0)
            for row in range(first, last):
                mean += rivals[row, k] * load(probability, row)
            store(task_mean, (task - done) * size + k, mean)
            store(score, k, load(score, k) - mean)
        if last - starts[done] + task - done >= ROWS_IN_CACHE - 1 or task == n_tasks - 1:
            if order > 1:
                _add_curvature(person, starts[done], last, task + 1 - done)
            done = task + 1
    for a in range(size if order > 1 else 0):
        for b in range(a):
            store(hessian, b * size + a, load(hessian, a * size + b))
    return loglike


@kernel
def average_probabilities(
    panel: Panel,
    persons: Array,
    person: Person,
    beta: Array,
    weights: Array,
    probability: Array,
    logsum: Array,
) -> None:
    """Add the weighted sums over tastes of each row's probability and, given room, of log-sums.

    ``beta`` is (persons or 1, columns, tastes) and ``weights`` (persons or 1, tastes).
    """
    rivals, starts, odds, lanes = person.rivals, person.starts, person.probability, person.beta
    for who in persons:
        n_tasks, own = load_person(panel, who, person), beta[who if len(beta) > 1 else 0]
        for group in range(weights.shape[1] // LANES):
            for k in range(len(lanes)):
                store(lanes, k, load_group(own, k, group))
            weight = load_group(weights, who if len(weights) > 1 else 0, group)
            for position in range(n_tasks):
                task, rival = panel.person_starts[who] + position, starts[position]
                odds_sum, shift, _ = task_odds(rivals, rival, starts[position + 1], lanes, odds)
                if len(logsum):
                    logsum[task] += total(weight * (shift + log(odds_sum)))
                share = weight / odds_sum
                for row in range(panel.task_starts[task], panel.task_starts[task + 1]):
                    if row != panel.base[task]:
                        probability[row] += total(share * load(odds, rival))
                        rival += 1
                    elif highest(shift) > 0:
                        probability[row] += total(share * exp(0.0 - shift))
                    else:
                        probability[row] += total(share)
