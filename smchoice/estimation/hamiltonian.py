"""A Hamiltonian move of many chains at once, with some coordinates kept positive.

A leapfrog step of angle ``a`` kicks by ``tan(a / 2)`` and drifts by ``sin(a)``, not by ``a / 2``
and ``a``. That is exact for a normal whose precision is the mass matrix, so a step can be long.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from smchoice.arrays import Array

MAX_BOUNCES = 8
DIVERGENCE = 1e8  # A path on which the kinetic energy grows to this is abandoned.


class Leap(NamedTuple):
    """A drift of the position, and then a kick of the momentum by the gradient there."""

    drift: Array | float
    kick: Array | float
    is_first: bool = False
    is_last: bool = False


def leaps(half_kicks: Array, n_steps: int) -> Iterator[Leap]:
    """A path of the leapfrog integrator. The first leap only kicks."""
    drift = 2 * half_kicks / (1 + half_kicks * half_kicks)
    yield Leap(0 * drift, half_kicks, is_first=True)
    for _ in range(n_steps - 1):
        yield Leap(drift, 2 * half_kicks)
    yield Leap(drift, half_kicks, is_last=True)


def metropolis(gain: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The probability of accepting each gain in the log density, and whether it is accepted."""
    acceptance = np.nan_to_num(np.exp(np.minimum(gain, 0)))
    return acceptance, rng.random(gain.shape) < acceptance


class Leapfrog(NamedTuple):
    """Limits on paths. Their lengths are angles: after pi / 2 a normal has forgotten its start."""

    most_steps: int
    acceptance: float

    def path(self, largest_step: Array, length: float) -> tuple[Array, int]:
        """The half kicks for steps of at most these angles, and one number of steps for all."""
        n_steps = int(np.ceil(np.minimum(length / largest_step, self.most_steps).mean()))
        return np.tan(np.minimum(largest_step, 1.2 * length / n_steps) / 2), n_steps

    def tuned(self, largest_step: Array, acceptance: Array, gain: float) -> Array:
        """The step's angle, nudged towards the acceptance that is wanted."""
        nudged = largest_step * np.exp(gain * (acceptance - self.acceptance))
        return np.clip(nudged, 1e-4, np.pi / 2)


def jitter(rng: np.random.Generator, n_chains: int) -> Array:
    """Multiples of the step size. A few are small, to free a chain from a tight corner."""
    spread, luck = rng.random((2, n_chains))
    return (0.8 + 0.4 * spread) * np.minimum(1, 0.02 + 10 * luck)


class Mass:
    """A mass matrix, factored whatever its units and however nearly singular it is."""

    def __init__(self, matrix: Array):
        unit, identity = np.sqrt(np.diag(matrix)), np.eye(len(matrix))
        root = np.linalg.cholesky(matrix / np.outer(unit, unit) + 1e-10 * identity)
        self.root = unit[:, None] * root
        self.inverse = cho_solve((root, True), identity) / np.outer(unit, unit)


def _drift(
    position: Array, momentum: Array, time: Array, inverse_mass: Array, positive: Array
) -> Array:
    """Move in place, bouncing where a positive coordinate meets zero. Says who got lost."""
    chains, velocity = np.arange(len(time)), momentum @ inverse_mass
    is_diverging = ~((momentum * velocity).sum(axis=1) < DIVERGENCE)
    for _ in range(MAX_BOUNCES):
        waits = position[:, positive] / np.maximum(-velocity[:, positive], 0)
        first = waits.argmin(axis=1)
        flight = np.minimum(waits[chains, first], time)
        position += flight[:, None] * velocity
        time = time - flight
        if not (time > 0).any():
            break
        position[:, positive] = abs(position[:, positive]) + 1e-300  # Rounding may overshoot.
        who, wall = chains[time > 0], positive[first[time > 0]]
        impulse = -2 * velocity[who, wall] / inverse_mass[wall, wall]
        momentum[who, wall] += impulse
        velocity[who] += impulse[:, None] * inverse_mass[wall]
    return is_diverging | (time != 0)


def hamiltonian_move(
    evaluate: Callable[[Array, Leap], tuple[Array, Array]],
    start: Array,
    mass: Mass,
    path: Iterator[Leap],
    positive: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """Each chain's next position, the probability of accepting its proposal, and whether it did.

    ``evaluate`` gives the log density and its gradient. It may move further coordinates of its own
    by the same leap, and then subtracts their kinetic energy at the path's two ends.
    """
    noise = rng.standard_normal(start.shape)
    position, momentum, is_lost = start.copy(), noise @ mass.root.T, np.zeros(len(start), bool)
    with np.errstate(all="ignore"):
        for leap in path:
            is_lost |= _drift(position, momentum, leap.drift * ~is_lost, mass.inverse, positive)
            # The kernels compute chains side by side, so even a lost one must stay finite.
            position[is_lost], momentum[is_lost] = start[is_lost], 0
            drift, kick = leap.drift * ~is_lost, leap.kick * ~is_lost
            height, gradient = evaluate(position, leap._replace(drift=drift, kick=kick))
            if leap.is_first:
                level = height - 0.5 * (noise * noise).sum(axis=1)
            momentum += kick[:, None] * gradient
        gain = height - 0.5 * (momentum @ mass.inverse * momentum).sum(axis=1) - level
    acceptance, is_accepted = metropolis(np.where(is_lost, -np.inf, gain), rng)
    return np.where(is_accepted[:, None], position, start), acceptance, is_accepted
