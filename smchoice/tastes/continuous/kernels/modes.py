"""The peak of each person's conditional distribution, in the standard normals ``z``."""

import numpy as np

from smchoice.arrays import Array
from smchoice.kernels.algebra import cholesky, multiply, solve
from smchoice.kernels.compile import kernel
from smchoice.kernels.lanes import LANES, load, store
from smchoice.kernels.person import (
    GAUSS_NEWTON,
    Panel,
    Person,
    load_person,
)
from smchoice.tastes.continuous.kernels.transform import (
    Draws,
    Mixture,
    load_traits,
    loglike_at,
    shape,
)

# The lanes try this many multiples of each Newton step at once, so no step ever goes downhill.
_MULTIPLES = np.concatenate(
    [[0], np.geomspace(1e-4, 0.3, LANES // 4), np.geomspace(0.4, 4, LANES * 3 // 4 - 1)]
)
MAX_STEPS = 50


@kernel
def find_modes(
    panel: Panel,
    persons: Array,
    mixture: Mixture,
    person: Person,
    draws: Draws,
    modes: Array,
    hessians: Array,
    precisions: Array,
) -> None:
    """Maximise ``loglike(z) - z'z / 2`` for each person, starting from ``modes``.

    Also writes the log-likelihood's Gauss-Newton Hessian by ``v``, and the curvature by ``z``.
    """
    size, n_random = mixture.loadings.shape
    order = np.int64(GAUSS_NEWTON)  # As a plain constant it would be compiled for anew.
    step, slope = np.empty(n_random), np.empty(n_random)
    jacobian, pull = np.empty((size, n_random)), np.empty((size, n_random))
    root, heights = np.empty((n_random, n_random)), np.empty((1, LANES))
    for i in range(len(persons)):
        n_tasks = load_person(panel, persons[i], person)
        load_traits(draws, panel.traits, persons[i])
        mode, hessian, precision = modes[i], hessians[i], precisions[i]
        for j in range(n_random):
            step[j] = 0.0
        for attempt in range(MAX_STEPS):
            for j in range(n_random):
                for lane in range(LANES):
                    draws.z[j, lane] = mode[j] + _MULTIPLES[lane] * step[j]
            height = loglike_at(mixture, draws, person, n_tasks, order)
            for j in range(n_random):
                height -= 0.5 * load(draws.z, j) * load(draws.z, j)
            store(heights, 0, height)
            best = 0
            for lane in range(LANES):
                best = lane if heights[0, lane] > heights[0, best] else best

            for j in range(n_random):
                mode[j] = draws.z[j, best]
                slope[j], stretch = -mode[j], shape(mixture.shapes[j], mode[j])[1]
                for k in range(size):
                    jacobian[k, j] = mixture.loadings[k, j] * stretch
                    slope[j] += jacobian[k, j] * person.score[k, best]
                step[j] = slope[j]
            for k in range(size):
                for m in range(size):
                    hessian[k, m] = person.hessian[k * size + m, best]
            multiply(hessian, jacobian, pull)
            multiply(jacobian, pull, root)
            for j in range(n_random):
                for m in range(n_random):
                    root[j, m] = precision[j, m] = (j == m) - root[j, m]
            cholesky(root, 1.0)
            solve(root, step)
            gain = 0.0
            for j in range(n_random):
                gain += slope[j] * step[j]
            if not gain > 0.02 or (attempt > 0 and best == 0):
                break
