"""The hierarchical logit's sampler, for as many chains as the kernels have lanes.

A sweep makes three moves, each of which leaves the posterior as it is:

1. All population parameters, fixed coefficients included, by a Hamiltonian move in which each
   person's standard normals shift as their conditional mean does. Were the coefficients held
   still, weak data would let the parameters move very little; were the normals, strong data would.
2. The covariance and the means, by Gibbs draws given the persons' coefficients.
3. Each person's coefficients, by a Hamiltonian move scaled to that person's curvature.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation import hamiltonian
from smchoice.estimation.hamiltonian import Point
from smchoice.kernels.lanes import LANES
from smchoice.kernels.person import (
    Panel,
)
from smchoice.parallel import in_threads
from smchoice.tastes.bayes.persons import PersonBlock, in_lanes
from smchoice.tastes.bayes.prior import Prior

# Paths are longer than a quarter period, pi / 2. That makes successive draws negatively correlated,
# which offsets the positive correlation that they get from the persons' coefficients.
LEAPFROG = hamiltonian.Leapfrog(shortest=1.8, longest=2.2, most_steps=8, acceptance=0.8)
# When, as shares of the warm-up, the Laplace approximations and the mass matrix are renewed.
RENEWALS = (0.02, 0.05, 0.1, 0.18, 0.3, 0.5, 0.8)


class Sampler:
    """Chains that start from the rows of ``start``, for persons in the given blocks.

    The chains share their tuning, which ends with the warm-up; from then on they are independent.
    """

    def __init__(
        self,
        panel: Panel,
        blocks: list[Array],
        prior: Prior,
        start: Array,
        rng: np.random.Generator,
    ):
        self.prior, self.layout, self.params, self.rng = prior, prior.layout, start, rng
        self.blocks = [
            PersonBlock(panel, persons, self.layout, own)
            for persons, own in zip(blocks, rng.spawn(len(blocks)), strict=True)
        ]
        self.largest_step = np.array(0.4)
        self.point: Point
        self._renew([])

    def _point(
        self, polar: Array, params: Array, change: Array, restandardise: Array | None = None
    ) -> Point:
        """A pass over the persons, and the posterior there in polar coordinates."""
        lanes = [in_lanes(x) for x in (params, change, restandardise) if x is not None]
        sums = np.sum(list(in_threads(lambda block: block.sweep(*lanes), self.blocks)), axis=0).T
        layout, n_params = self.layout, params.shape[1]
        height, gradient = self.prior.log_density(params)
        gradient = layout.polar_gradient(polar, gradient + sums[:, 1 : 1 + n_params])
        volume, by_volume = layout.log_jacobian(polar)
        moments = sums[:, 1 + n_params :].reshape(LANES, len(layout.random) + 1, -1)
        return Point(polar, height + sums[:, 0] + volume, gradient + by_volume, moments)

    def _evaluate(self, polar: Array) -> Point:
        params = self.layout.from_polar(polar)
        return self._point(polar, params, params - self.params)

    def _has_positive_root(self, polar: Array) -> Array:
        return self.layout.from_polar(polar)[:, self.layout.diagonal].min(axis=1) > 0

    def sweep(self) -> None:
        """Advance every chain by one draw."""
        layout, rng = self.layout, self.rng
        step, n_steps = LEAPFROG.path(self.largest_step)
        point, self.acceptance = hamiltonian.hamiltonian_move(
            self._evaluate,
            self.point,
            self.root,
            step * hamiltonian.jitter(rng, LANES),
            int(n_steps),
            layout.diagonal,
            self._has_positive_root,
            rng,
        )
        moved = layout.from_polar(point.position)
        change, moments = moved - self.params, point.extra + np.tril(point.extra, -1).mT
        self.params, restandardise = self.prior.update(moved, moments, rng)
        self.point = self._point(layout.to_polar(self.params), self.params, change, restandardise)

    def _renew(self, gradients: list[Array]) -> None:
        """Renew the persons' Laplace approximations and the mass matrix.

        In equilibrium the gradient's covariance is the mean curvature. Until there are enough
        gradients to tell, the persons' information stands in for it.
        """
        layout, lanes = self.layout, in_lanes(self.params)
        mass = reduce(np.add, in_threads(lambda block: block.survey(lanes), self.blocks))
        polar = layout.to_polar(self.params)
        centre = np.tile(polar.mean(axis=0), (polar.shape[1], 1))
        mass = layout.polar_gradient(centre, layout.polar_gradient(centre, mass).T)
        mass[: layout.size, : layout.size] += self.prior.precision
        tightness = centre[0, layout.diagonal] ** -2.0
        mass[layout.random, layout.random] += self.prior.mean_precision * tightness
        mass[layout.diagonal, layout.diagonal] += tightness
        mass[layout.off_diagonal, layout.off_diagonal] += 4 * layout.block_size.max()
        self.root = _inverse_root(mass)
        if gradients:
            seen = np.concatenate(gradients) @ self.root
            seen -= np.median(seen, axis=0)
            # A chain in a tight corner must not set the pace for all.
            length = np.linalg.norm(seen, axis=1, keepdims=True)
            seen *= np.minimum(1, 3 * np.median(length) / length)
            trust = len(seen) / (len(seen) + 2 * len(mass))
            blend = trust * seen.T @ seen / len(seen) + (1 - trust) * np.eye(len(mass))
            self.root = self.root @ _inverse_root(blend)
        self.point = self._evaluate(polar)

    def _rescue(self, acceptance: Array) -> None:
        """Restart, from other chains, those that lag where the shared tuning hardly moves them."""
        is_stuck = acceptance < 0.5 * np.median(acceptance)
        others = self.rng.choice(np.flatnonzero(~is_stuck), is_stuck.sum(), replace=False)
        self.params[is_stuck] = self.params[others]
        for block in self.blocks:
            block.z[..., is_stuck] = block.z[..., others]

    def warm_up(self, n_sweeps: int) -> Iterator[None]:
        """Sweep and tune, yielding after each sweep."""
        renewals, gradients = {round(share * n_sweeps) for share in RENEWALS}, []
        acceptance = np.ones(LANES)
        for done in range(1, n_sweeps + 1):
            self.sweep()
            acceptance += 0.1 * (self.acceptance - acceptance)
            gain = 1.0 if done <= 0.9 * n_sweeps else 0.25
            self.largest_step = LEAPFROG.tuned(self.largest_step, self.acceptance.mean(), gain)
            for block in self.blocks:
                block.tune(gain / 2)
            if done > 0.3 * n_sweeps:
                gradients.append(self.point.gradient)
            if done in renewals:
                if done <= 0.6 * n_sweeps:
                    self._rescue(acceptance)
                self._renew(gradients[-500:])
                gradients = []
            yield


def _inverse_root(matrix: Array) -> Array:
    """``R`` with ``R @ R.T = inv(matrix)``, whatever the units and however nearly singular."""
    unit = np.sqrt(np.diag(matrix))
    values, axes = np.linalg.eigh(matrix / np.outer(unit, unit))
    return (axes / np.sqrt(values.clip(1e-12))) @ axes.T / unit[:, None]
