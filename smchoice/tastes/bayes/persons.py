"""The persons' side of the sampler's moves: a block of them, in all chains."""

from collections.abc import Iterator

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation import hamiltonian
from smchoice.estimation.hamiltonian import Leap
from smchoice.kernels.lanes import LANES
from smchoice.kernels.logit import aligned
from smchoice.kernels.person import Panel, person_workspace
from smchoice.tastes.bayes import kernel
from smchoice.tastes.bayes.parameters import PopulationParameters
from smchoice.tastes.continuous.kernels.transform import draws_workspace

LEAPFROG = hamiltonian.Leapfrog(most_steps=8, acceptance=0.8)
PATH = 1.3  # Nearly a quarter period.


def in_lanes(values: Array) -> Array:
    """An array with the chains on its first axis, as the kernel takes it: a lane for each."""
    lanes = aligned(values[0].size)
    lanes[:] = values.reshape(LANES, -1).T
    return lanes


class PersonBlock:
    """Some persons' ``t``, of shape (persons, random coefficients + traits, chains).

    It holds their standard normals ``z``, and then their traits. A block has its own random
    numbers, so it does not matter which thread runs it. Arguments named ``lanes`` are the
    population's tables `in_lanes`.
    """

    def __init__(
        self,
        panel: Panel,
        persons: Array,
        traits: Array,
        layout: PopulationParameters,
        rng: np.random.Generator,
    ):
        self.panel, self.persons, self.rng = panel, persons, rng
        count, size, n_random = len(persons), layout.size, layout.n_random
        self._step = kernel.Step(
            aligned(count * (n_random + layout.n_traits)),
            aligned(count * n_random),
            np.zeros((count, n_random, n_random)),
            aligned(count),
            aligned(count),
        )
        self.t, self._momentum = (x.reshape(count, -1, LANES) for x in self._step[:2])
        self.z, self._momentum[:] = self.t[:, :n_random], 0
        self.z[:], self.t[:, n_random:] = rng.standard_normal(self.z.shape), traits[..., None]
        links = layout.mixing.mixture(np.zeros(len(layout.is_location)))._replace(
            loadings=np.eye(size), shifts=np.empty((size, 0)), shapes=np.zeros(size, np.int64)
        )
        batches = aligned(kernel.BATCH * size), aligned(kernel.BATCH * n_random)
        person = person_workspace(panel, persons)
        self._work = kernel.Workspace(links, draws_workspace(links), person, *batches)
        self._found = kernel.Found(aligned(count), aligned(0), aligned(0), np.empty((0, 0, 0)))
        self.largest_step = np.full(count, 0.6)

    def _by_chain(self) -> Array:
        return np.ascontiguousarray(self.t.transpose(2, 0, 1))

    def times(self, table: Array) -> Array:
        """``table @ t`` with each chain's own table, of shape (persons, rows, chains)."""
        return (self._by_chain() @ table.mT).transpose(1, 2, 0)

    def _kinetic_energy(self) -> Array:
        velocity = self._step.inverse_mass @ self._momentum
        return 0.5 * np.einsum("ijc,ijc->ic", self._momentum, velocity)

    def _leap(self, lanes: Array, leap: Leap, **wanted: Array) -> Array:
        """Each person's height after a step; at a path's two ends, less the kinetic energy."""
        kinetic: Array | float = 0.0
        if leap.is_first:
            noise, self._start = self.rng.standard_normal(self.z.shape), self.z.copy()
            np.matmul(self._mass_root, noise, out=self._momentum)
            kinetic = 0.5 * np.einsum("ijc,ijc->ic", noise, noise)
        self._step.drift[:], self._step.kick[:] = leap.drift, leap.kick
        found = self._found._replace(**wanted)
        kernel.leap(self.panel, self.persons, lanes, self._step, self._work, found)
        return found.heights - (self._kinetic_energy() if leap.is_last else kinetic)

    def accompany(self, lanes: Array, leap: Leap) -> tuple[Array, Array]:
        """Step along with the population. Returns the sum of the heights, and its gradient."""
        gradient = aligned(len(lanes))
        gradient[:] = 0
        return self._leap(lanes, leap, gradient=gradient).sum(axis=0), gradient

    def accept(self, is_accepted: Array) -> Array:
        """Go back to the path's start in the other chains. Returns the cross-products of ``t``."""
        np.copyto(self.z, self._start, where=~is_accepted)
        t = self._by_chain()
        return t.mT @ t

    def move(self, lanes: Array) -> None:
        """A Hamiltonian move of each person alone."""
        step, n_steps = LEAPFROG.path(self.largest_step, PATH)
        half_kicks = step[:, None] * hamiltonian.jitter(self.rng, LANES)
        with np.errstate(all="ignore"):
            heights = [self._leap(lanes, leap) for leap in hamiltonian.leaps(half_kicks, n_steps)]
            acceptance, is_accepted = hamiltonian.metropolis(heights[-1] - heights[0], self.rng)
        np.copyto(self.z, self._start, where=~is_accepted[:, None])
        self.acceptance = acceptance.mean(axis=1)

    def tune(self, gain: float) -> None:
        """Adjust each person's step size to the last move's acceptance."""
        self.largest_step = LEAPFROG.tuned(self.largest_step, self.acceptance, gain)
        self.acceptance[:] = LEAPFROG.acceptance  # A move counts once.

    def _survey(self, table: Array) -> tuple[Array, Array]:
        count, size = len(self.persons), table.shape[1]
        scores, curvatures = aligned(count * size), np.empty((count, size, size))
        self._momentum[:] = 0
        self._leap(in_lanes(table), Leap(0.0, 0.0), scores=scores, curvatures=curvatures)
        return scores.reshape(count, size, LANES), curvatures

    def renew(self, table: Array) -> Array:
        """Make each person's mass matrix the precision of ``z``, and sum the curvatures."""
        self._scores, curvatures = self._survey(table)
        size = self.z.shape[1]
        some = table[::4, :, :size]
        precision = np.eye(size) + sum(x.T @ curvatures @ x for x in some) / len(some)
        self._mass_root = np.linalg.cholesky(precision)
        self._step.inverse_mass[:] = np.linalg.inv(precision)
        return curvatures.sum(axis=0)

    def gradients(self, chains: range) -> Iterator[Array]:
        """For each of these chains, each person's gradient by the table at the last renewal."""
        return (self._scores[:, :, None, c] * self.t[:, None, :, c] for c in chains)
