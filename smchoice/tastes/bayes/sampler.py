"""The hierarchical logit's sampler, for as many chains as fill the kernel's lanes.

A sweep makes three moves, each of which leaves the posterior as it is:

1. All parameters and all persons' standard normals together, by Hamiltonian Monte Carlo.
   A spread that the choices barely reveal is pinned by the persons' own draws, whether their
   coefficients or their standard normals are held. Steps that alternate between the population and
   the persons therefore take it on a slow random walk, where one long path goes straight across.
2. The covariance and the means, by Gibbs draws given the persons' coefficients. This is the move
   that suits strong data.
3. Each person's coefficients, by a Hamiltonian move with a step of that person's own.
"""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation import hamiltonian
from smchoice.estimation.hamiltonian import Leap
from smchoice.kernels.lanes import LANES
from smchoice.parallel import in_threads
from smchoice.tastes.bayes.bartlett import Bartlett, State
from smchoice.tastes.bayes.packing import Packing
from smchoice.tastes.bayes.parameters import lower_root
from smchoice.tastes.bayes.persons import PersonBlock, in_lanes
from smchoice.tastes.bayes.prior import Prior

LEAPFROG = hamiltonian.Leapfrog(most_steps=80, acceptance=0.78)
# Paths are lengthened, within these angles, until the slowest parameters' autocorrelation is this.
SHORTEST_PATH, LONGEST_PATH, AUTOCORRELATION = 2.0, 12.0, 0.35
# When, as shares of the warm-up, the mass matrices and the paths' length are renewed.
RENEWALS = (0.02, 0.06, 0.12, 0.22, 0.38, 0.58, 0.8)
SHORT_PATH = 8  # In steps.
GRADIENTS_A_PARAMETER = 30  # So many estimate the mass matrix well enough.
BLOCK_CELLS, MAX_BLOCKS = 100_000, 32  # A block of persons takes about a millisecond a step.


class Sampler:
    """Chains that start from the rows of ``start``, for the persons whose ``traits`` are given.

    The chains share their tuning, which ends with the warm-up; from then on they are independent.
    """

    def __init__(
        self, packing: Packing, traits: Array, prior: Prior, start: Array, rng: np.random.Generator
    ):
        self.layout, self.rng, self.n_chains = prior.layout, rng, packing.n_chains
        self.n_persons, self.places, n_rows = len(traits), packing.places, len(packing.persons)
        traits, cells = self.layout.with_constant(traits), n_rows * LANES * self.layout.size
        n_blocks = 1 if 2 * cells < BLOCK_CELLS else 2 * -(-cells // (2 * BLOCK_CELLS))
        blocks = np.array_split(np.arange(n_rows), min(n_blocks, MAX_BLOCKS, n_rows))
        self.blocks = [
            PersonBlock(packing, rows, traits, self.layout, own)
            for rows, own in zip(blocks, rng.spawn(len(blocks)), strict=True)
        ]
        self.coordinates = Bartlett(prior, np.eye(self.layout.n_random))
        locations, root = self.layout.split(start)
        self._place(self.coordinates.locate(locations, self.coordinates.typical_scales(root), root))
        self.largest_step, self.length, self.n_sweeps = np.array(0.15), 1.5 * SHORTEST_PATH, 0
        self._renew()

    @property
    def params(self) -> Array:
        """Each chain's parameters, as `Mixing` orders them."""
        return self.layout.join(self.state.locations, lower_root(self.state.root))

    def coefficients(self) -> Array:
        """The persons' own, of shape (persons, random coefficients, chains)."""
        table = self.state.table[:, self.layout.random]
        values = np.concatenate([block.times(table) for block in self.blocks])
        values = values.reshape(-1, *values.shape[2:])[self.places]
        return self.layout.linked(values, self.layout.random)

    def _place(self, position: Array) -> None:
        self.position, self.state = position, self.coordinates.state(position)

    def _sum(self, work: Callable[[PersonBlock], Array]) -> Array:
        return reduce(np.add, in_threads(work, self.blocks))

    def evaluate(self, position: Array, leap: Leap) -> tuple[Array, Array]:
        """The posterior and its gradient at a position, after the persons have made a leap."""
        state = self.coordinates.state(position)
        (height, gradient), lanes = self.coordinates.log_prior(state), in_lanes(state.table)
        by_table: Array = np.zeros((len(lanes), self.n_chains))
        for own_height, own_gradient in in_threads(lambda b: b.accompany(lanes, leap), self.blocks):
            height += own_height
            by_table += own_gradient
        by_table = by_table.T.reshape(state.table.shape)
        return height, gradient + self.coordinates.gradient(state, by_table)

    def sweep(self) -> None:
        """Advance every chain by one draw."""
        coordinates, rng = self.coordinates, self.rng
        step, self.n_steps = LEAPFROG.path(self.largest_step, self.length)
        path = hamiltonian.leaps(step * hamiltonian.jitter(rng, self.n_chains), self.n_steps)
        position, self.acceptance, is_accepted = hamiltonian.hamiltonian_move(
            self.evaluate, self.position, self.mass, path, coordinates.positive, rng
        )
        moved = coordinates.state(position)
        self._place(coordinates.gibbs(moved, self._sum(lambda b: b.accept(is_accepted)), rng))
        lanes, restandardiser = (
            in_lanes(self.state.table),
            coordinates.restandardiser(moved, self.state),
        )

        # A long path has moved the persons far already, so their own move is needed less often.
        is_due = self.n_sweeps % -(-self.n_steps // SHORT_PATH) == 0
        self.n_sweeps += 1

        def move(block: PersonBlock) -> None:
            block.z[:] = block.times(restandardiser)
            if is_due:
                block.move(lanes)

        list(in_threads(move, self.blocks))

    def _renew(self, curvature: Array | None = None) -> None:
        """Renew the mass matrices; given the persons' ``curvature``, after a rotation."""
        if curvature is not None:
            old = self.state
            self.coordinates = self.coordinates.rotated(old, curvature)
            self._place(self.coordinates.locate(old.locations, old.scales, old.root))
            restandardiser = self.coordinates.restandardiser(old, self.state)
            for block in self.blocks:
                block.z[:] = block.times(restandardiser)
        state, random = self.state, np.ix_(*[self.layout.random] * 2)
        self.curvature = self._sum(lambda block: block.renew(state.table))[random]
        self._information: Array | float = 0.0
        self._n_weighed = 0
        self._weigh()

    def _weigh(self) -> None:
        """Estimate the population's mass matrix from further gradients, until they are enough.

        It is the prior's curvature plus the outer products of the persons' gradients, which
        estimate their information (Berndt, Hall, Hall and Hausman).
        """
        state, wanted = self.state, GRADIENTS_A_PARAMETER * self.position.shape[1] // self.n_persons
        chains = range(min(int(np.clip(wanted, 8, LANES)) - self._n_weighed, self.n_chains))

        def information(block: PersonBlock) -> Array:
            each = zip(chains, block.gradients(state.table), strict=False)
            gradients = np.concatenate(
                [self.coordinates.gradient(State(*(x[c] for x in state)), own) for c, own in each]
            )
            return gradients.T @ gradients

        if chains:
            self._information += self._sum(information)
            self._n_weighed += len(chains)
            average = self._information / self._n_weighed
            self.mass = hamiltonian.Mass(average + self.coordinates.prior_curvature(state))

    def _rescue(self, acceptance: Array) -> None:
        """Restart, from other chains, those that lag where the shared tuning hardly moves them."""
        is_stuck = acceptance < 0.5 * np.median(acceptance)
        chains = np.arange(self.n_chains)
        chains[is_stuck] = self.rng.choice(chains[~is_stuck], is_stuck.sum(), replace=False)
        self._place(self.position[chains])
        for block in self.blocks:
            block.z[:] = block.z[..., chains]

    def _lengthen(self, draws: Array) -> None:
        """Adjust the paths' length to some (sweeps, chains, means and sds)."""
        jumps = np.diff(draws, axis=0).var(axis=(0, 1))
        # One less the autocorrelation. It grows with the length, at first as its square.
        novelty = np.sort(jumps / draws.var(axis=(0, 1)) / 2)
        slowest = novelty[: 1 + len(novelty) // 8].mean().clip(0.01)
        factor = np.clip(((1 - AUTOCORRELATION) / slowest) ** 0.7, 0.7, 2)
        self.length = np.clip(factor * self.length, SHORTEST_PATH, LONGEST_PATH)

    def warm_up(self, n_sweeps: int) -> Iterator[None]:
        """Sweep and tune, yielding after each sweep."""
        renewals, acceptance = (
            {round(share * n_sweeps) for share in RENEWALS},
            np.ones(self.n_chains),
        )
        draws = []
        for done in range(1, n_sweeps + 1):
            self.sweep()
            acceptance += 0.1 * (self.acceptance - acceptance)
            gain = 0.6 if done <= 0.85 * n_sweeps else 0.2
            self.largest_step = LEAPFROG.tuned(self.largest_step, self.acceptance.mean(), gain)
            for block in self.blocks:
                block.tune(gain)
            if done > 0.22 * n_sweeps:
                draws.append(self.layout.means_and_sds(self.params))
            if done in renewals:
                if len(draws) > 4:
                    self._lengthen(np.array(draws))
                    draws = []
                if done <= 0.6 * n_sweeps:
                    self._rescue(acceptance)
                self._renew(self.curvature if self.layout.is_joint.any() else None)
            else:
                self._weigh()
            yield
