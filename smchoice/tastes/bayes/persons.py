"""The sampler's updates of the persons' coefficients: a block of them, in all chains."""

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation import hamiltonian
from smchoice.kernels.lanes import LANES
from smchoice.kernels.logit import aligned
from smchoice.kernels.person import (
    Panel,
)
from smchoice.tastes.bayes import kernel as kernels
from smchoice.tastes.bayes.parameters import PopulationParameters

LEAPFROG = hamiltonian.Leapfrog(shortest=1.3, longest=1.6, most_steps=8, acceptance=0.85)


def in_lanes(values: Array) -> Array:
    """A row for each chain, as the kernels take it: a lane for each."""
    lanes = aligned(values.shape[1])
    lanes[:] = values.T
    return lanes


class PersonBlock:
    """Some persons' standard normals ``z``, of shape (persons, random coefficients, chains).

    A block has its own random numbers, so it does not matter which thread runs it.
    """

    def __init__(
        self, panel: Panel, persons: Array, layout: PopulationParameters, rng: np.random.Generator
    ):
        self.panel, self.persons, self.layout, self.rng = panel, persons, layout, rng
        count, size, n_random = len(persons), layout.size, len(layout.random)
        self.entries = layout.mixing.entries
        self.z = aligned(count * n_random).reshape(count, n_random, LANES)
        rng.standard_normal(out=self.z)
        links = layout.mixing.mixture(np.zeros(len(self.entries)))._replace(
            loadings=np.eye(size), shapes=np.zeros(size, np.int64)
        )
        self.work = kernels.sweep_workspace(panel, persons, links, n_random)
        self.largest_step = np.full(count, 0.6)
        self.moves = kernels.Moves(
            layout.random,
            aligned(len(self.entries)),
            np.empty((0, n_random + 1, LANES)),
            aligned(1),
            *LEAPFROG.path(self.largest_step),
            np.empty(count),
        )

    def sweep(self, params: Array, change: Array, restandardise: Array | None = None) -> Array:
        """The kernel's totals, one below the other. Given ``restandardise``, the persons move."""
        moves, (count, n_random, _) = self.moves, self.z.shape
        if restandardise is not None:
            noise = np.empty((count, n_random + 1, LANES))
            noise[:, :-1] = self.rng.standard_normal(self.z.shape)
            noise[:, -1] = self.rng.standard_exponential((count, LANES))
            moves.jitter[0] = hamiltonian.jitter(self.rng, LANES)
            moves = moves._replace(restandardise=restandardise, noise=noise)
        sums = np.zeros((1 + len(params) + (n_random + 1) ** 2, LANES))
        totals = kernels.Totals(sums[:1], sums[1 : 1 + len(params)], sums[1 + len(params) :])
        where = self.panel, self.persons, self.entries, params, change, self.laplace, self.z
        kernels.sweep(*where, moves, restandardise is not None, self.work, totals)
        return sums

    def tune(self, gain: float) -> None:
        """Adjust each person's step size to the last move's acceptance."""
        self.largest_step = LEAPFROG.tuned(self.largest_step, self.moves.acceptance, gain)
        self.moves.step[:], self.moves.n_steps[:] = LEAPFROG.path(self.largest_step)

    def survey(self, params: Array) -> Array:
        """Renew the laplace, and return roughly what these persons tell about the parameters."""
        layout, count = self.layout, len(self.persons)
        scores, curvatures = np.empty((count, layout.size)), np.empty((count, *[layout.size] * 2))
        where = self.panel, self.persons, self.entries, params, self.z
        kernels.survey(*where, self.work, scores, curvatures)
        loadings = [layout.mixing.unpack(chain)[1] for chain in params.T]
        pull = np.mean(loadings, axis=0).T @ curvatures
        precision = np.eye(len(layout.random)) + sum(x.T @ curvatures @ x for x in loadings) / LANES
        root = np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(precision)).mT)
        t = np.column_stack([self.z.mean(axis=2), np.ones(count)])
        self.laplace = kernels.Laplace(t, scores, root, pull)

        absorbed = root.mT @ pull
        marginal = curvatures - absorbed.mT @ absorbed
        rows, columns = self.entries.T
        information = np.empty((len(rows), len(rows)))
        for j in range(t.shape[1]):
            second = t[:, j, None] * t[:, columns] + (columns == j) * (j < len(layout.random))
            for p in np.flatnonzero(columns == j):
                information[p] = np.einsum("iq,iq->q", marginal[:, rows[p], rows], second)
        return information
