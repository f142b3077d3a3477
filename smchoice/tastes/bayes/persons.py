"""The persons' side of the sampler's moves: a block of them, in all chains."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation import hamiltonian
from smchoice.estimation.hamiltonian import Leap
from smchoice.kernels.lanes import LANES, QUARTERS
from smchoice.kernels.logit import aligned
from smchoice.kernels.person import person_workspace
from smchoice.tastes.bayes import kernel
from smchoice.tastes.bayes.packing import Packing
from smchoice.tastes.bayes.parameters import PopulationParameters
from smchoice.tastes.continuous.kernels.transform import draws_workspace

LEAPFROG = hamiltonian.Leapfrog(most_steps=8, acceptance=0.8)
PATH = 1.3  # Nearly a quarter period.


def in_lanes(values: Array) -> Array:
    """An array with the chains on its first axis, as the kernel takes it: a lane for each."""
    lanes = aligned(values[0].size)
    lanes.reshape(len(lanes), -1, len(values))[:] = values.reshape(len(values), 1, -1).T
    return lanes


class PersonBlock:
    """Some rows of a `Packing`, and their ``t``: the standard normals ``z``, then the traits.

    Both are shaped (rows, persons abreast, entries, chains). A block has its own random numbers,
    so it does not matter which thread runs it. Arguments named ``lanes`` are the population's
    tables `in_lanes`.
    """

    def __init__(
        self,
        packing: Packing,
        rows: Array,
        traits: Array,
        layout: PopulationParameters,
        rng: np.random.Generator,
    ):
        self.panel, self.rows, self.rng, self.n_chains = packing.panel, rows, rng, packing.n_chains
        count, size, n_random = len(rows), layout.size, layout.n_random
        self._step = kernel.Step(
            aligned(count * (n_random + layout.n_traits)),
            aligned(count * n_random),
            np.zeros((count, n_random, n_random), QUARTERS if self.n_chains < LANES else float),
            aligned(count),
            aligned(count),
        )
        self.t, self._momentum = map(self._by_person, self._step[:2])
        self.z, self._momentum[:] = self.t[:, :, :n_random], 0
        self.z[:] = rng.standard_normal(self.z.shape)
        self.t[:, :, n_random:] = traits[packing.persons[rows], :, None]
        links = layout.mixing.mixture(np.zeros(len(layout.is_location)))._replace(
            loadings=np.eye(size), shifts=np.empty((size, 0)), shapes=np.zeros(size, np.int64)
        )
        batches = aligned(kernel.BATCH * size), aligned(kernel.BATCH * n_random)
        person = person_workspace(self.panel, rows)
        self._work = kernel.Workspace(links, draws_workspace(links), person, *batches)
        self._found = kernel.Found(aligned(count), aligned(0), aligned(0), aligned(0))
        self.largest_step = np.full(self.z.shape[:2], 0.6)

    def _by_person(self, lanes: Array) -> Array:
        """A view of one of the kernel's arrays, shaped as ``t``."""
        return lanes.reshape(len(self.rows), -1, LANES // self.n_chains, self.n_chains).swapaxes(
            1, 2
        )

    def _by_chain(self, values: Array) -> Array:
        """Values shaped as ``t``, as (chains, persons, entries)."""
        return np.ascontiguousarray(np.moveaxis(values, 3, 0)).reshape(
            self.n_chains, -1, values.shape[2]
        )

    def times(self, table: Array) -> Array:
        """``table @ t`` with each chain's own table, shaped as ``t``."""
        product = self._by_chain(self.t) @ table.mT
        return np.moveaxis(product.reshape(self.n_chains, *self.t.shape[:2], -1), 0, 3)

    def _kinetic_energy(self) -> Array:
        return 0.5 * np.einsum(
            "ipjc,ipjc->ipc", self._momentum, self._inverse_mass @ self._momentum
        )

    def _leap(self, lanes: Array, leap: Leap, **wanted: Array) -> Array:
        """Each person's height after a step; at a path's two ends, less the kinetic energy."""
        kinetic: Array | float = 0.0
        if leap.is_first:
            noise, self._start = self.rng.standard_normal(self.z.shape), self.z.copy()
            self._momentum[:] = self._mass_root @ noise
            kinetic = 0.5 * np.einsum("ipjc,ipjc->ipc", noise, noise)
        for own, given in [(self._step.drift, leap.drift), (self._step.kick, leap.kick)]:
            own.reshape(len(own), -1, self.n_chains)[:] = given
        found = self._found._replace(**wanted)
        kernel.leap(self.panel, self.rows, lanes, self._step, self._work, found)
        heights = self._by_person(found.heights)[:, :, 0]
        return heights - (self._kinetic_energy() if leap.is_last else kinetic)

    def accompany(self, lanes: Array, leap: Leap) -> tuple[Array, Array]:
        """Step along with the population. Returns the sum of the heights, and its gradient."""
        gradient = aligned(len(lanes))
        gradient[:] = 0
        heights = self._leap(lanes, leap, gradient=gradient)
        return heights.sum(axis=(0, 1)), reduce(np.add, np.hsplit(gradient, LANES // self.n_chains))

    def accept(self, is_accepted: Array) -> Array:
        """Go back to the path's start in the other chains. Returns the cross-products of ``t``."""
        np.copyto(self.z, self._start, where=~is_accepted)
        t = self._by_chain(self.t)
        return t.mT @ t

    def move(self, lanes: Array) -> None:
        """A Hamiltonian move of each person alone."""
        step, n_steps = LEAPFROG.path(self.largest_step, PATH)
        half_kicks = step[..., None] * hamiltonian.jitter(self.rng, self.n_chains)
        with np.errstate(all="ignore"):
            heights = [self._leap(lanes, leap) for leap in hamiltonian.leaps(half_kicks, n_steps)]
            acceptance, is_accepted = hamiltonian.metropolis(heights[-1] - heights[0], self.rng)
        np.copyto(self.z, self._start, where=~is_accepted[:, :, None])
        self.acceptance = acceptance.mean(axis=2)

    def tune(self, gain: float) -> None:
        """Adjust each person's step size to the last move's acceptance."""
        self.largest_step = LEAPFROG.tuned(self.largest_step, self.acceptance, gain)
        self.acceptance[:] = LEAPFROG.acceptance  # A move counts once.

    def _survey(self, table: Array, what: str, n_entries: int) -> Array:
        found = aligned(len(self.rows) * n_entries)
        self._momentum[:] = 0
        self._leap(in_lanes(table), Leap(0.0, 0.0), **{what: found})
        return self._by_person(found)

    def renew(self, table: Array) -> Array:
        """Make each person's mass matrix the precision of ``z``, and sum the curvatures."""
        size, n_random = table.shape[1], self.z.shape[2]
        curvatures = -self._survey(table, "hessians", size**2).mean(axis=3)
        curvatures, some = (
            curvatures.reshape(*self.z.shape[:2], size, size),
            table[:8, :, :n_random],
        )
        precision = np.eye(n_random) + sum(x.T @ curvatures @ x for x in some) / len(some)
        self._mass_root, self._inverse_mass = (
            np.linalg.cholesky(precision),
            np.linalg.inv(precision),
        )
        self._step.inverse_mass.view(float).ravel()[:] = np.moveaxis(
            self._inverse_mass, 1, 3
        ).ravel()
        return curvatures.sum(axis=(0, 1))

    def gradients(self, table: Array) -> Iterator[Array]:
        """For each chain, each person's gradient by the table."""
        scores = self._by_chain(self._survey(table, "scores", table.shape[1]))
        return (
            s[:, :, None] * t[:, None] for s, t in zip(scores, self._by_chain(self.t), strict=True)
        )
