"""A Hamiltonian move of many chains at once, with some coordinates kept positive.

A leapfrog step of angle ``a`` kicks by ``tan(a / 2)`` and drifts by ``sin(a)``, not by ``a / 2``
and ``a``. That is exact for a normal whose precision is the mass matrix, so a step can be long.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array

MAX_BOUNCES = 8
DIVERGENCE = 1000.0  # A path whose energy rises by this much is abandoned.


class Point(NamedTuple):
    """A row for each chain. ``height`` is the log density; ``extra`` travels with the point."""

    position: Array
    height: Array
    gradient: Array
    extra: Array


class Leapfrog(NamedTuple):
    """How long paths are, as angles: after pi / 2 a normal has forgotten its start."""

    shortest: float
    longest: float
    most_steps: int
    acceptance: float

    def path(self, largest_step: Array) -> tuple[Array, Array]:
        """The half kick and the number of leapfrog steps, for steps of at most this angle."""
        n_steps = np.minimum(np.ceil(self.shortest / largest_step), self.most_steps)
        return np.tan(np.minimum(largest_step, self.longest / n_steps) / 2), n_steps.astype(int)

    def tuned(self, largest_step: Array, acceptance: Array, gain: float) -> Array:
        """The step's angle, nudged towards the acceptance that is wanted."""
        nudged = largest_step * np.exp(gain * (acceptance - self.acceptance))
        return np.clip(nudged, 1e-4, np.pi / 2)


def jitter(rng: np.random.Generator, n_chains: int) -> Array:
    """Multiples of the step size. A few are small, to free a chain from a tight corner."""
    spread, luck = rng.random((2, n_chains))
    return (0.8 + 0.4 * spread) * np.minimum(1, 0.02 + 10 * luck)


def _drift(position: Array, momentum: Array, time: Array, root: Array, positive: Array) -> Array:
    """Move in place, bouncing where a positive coordinate meets zero. Says who did not finish."""
    chains = np.arange(len(time))
    for _ in range(MAX_BOUNCES):
        velocity = momentum @ root.T
        waits = position[:, positive] / np.maximum(-velocity[:, positive], 0)
        wall = waits.argmin(axis=1)
        flight = np.minimum(waits[chains, wall], time)
        position += flight[:, None] * velocity
        time = time - flight
        bounces = time > 0
        if not bounces.any():
            break
        position[:, positive] = abs(position[:, positive]) + 1e-300  # Rounding may overshoot.
        normal = root[positive[wall[bounces]]]
        normal /= np.linalg.norm(normal, axis=1, keepdims=True)
        momentum[bounces] -= 2 * normal * (normal * momentum[bounces]).sum(axis=1, keepdims=True)
    return time != 0


def hamiltonian_move(
    evaluate: Callable[[Array], Point],
    start: Point,
    root: Array,
    steps: Array,
    n_steps: int,
    positive: Array,
    is_allowed: Callable[[Array], Array],
    rng: np.random.Generator,
) -> tuple[Point, Array]:
    """The next point of each chain, and the probability with which its proposal was accepted.

    ``root @ root.T`` is the inverse of the mass matrix, and ``steps`` each chain's half kick.
    """
    momentum = rng.standard_normal(start.position.shape)
    level = start.height - 0.5 * (momentum * momentum).sum(axis=1)
    point, half, is_lost = start, steps[:, None], np.zeros(len(steps), bool)
    drift = 2 * steps / (1 + steps * steps)
    with np.errstate(all="ignore"):
        for _ in range(n_steps):
            momentum += half * (point.gradient @ root)
            position = point.position.copy()
            is_lost |= _drift(position, momentum, np.where(is_lost, 0, drift), root, positive)
            is_lost |= ~(abs(momentum).max(axis=1) < DIVERGENCE**2)
            # The kernels compute chains side by side, so even a lost one must stay finite.
            position[is_lost], momentum[is_lost] = start.position[is_lost], 0
            point = evaluate(position)
            momentum += half * (point.gradient @ root)
            gain = point.height - 0.5 * (momentum * momentum).sum(axis=1) - level
            is_lost |= ~(gain > -DIVERGENCE)
    gain[is_lost | ~is_allowed(point.position)] = -np.inf
    acceptance = np.exp(np.minimum(gain, 0))
    is_refused = rng.random(len(steps)) >= acceptance
    for new, old in zip(point, start, strict=True):
        new[is_refused] = old[is_refused]
    return point, acceptance
