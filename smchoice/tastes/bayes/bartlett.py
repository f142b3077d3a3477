"""The coordinates in which the population is sampled, and its prior and Gibbs steps in them.

The root of the covariance is ``U D Q inv(S)``, with the prior's ``U`` and ``D``, a fixed rotation
``Q`` and a lower-triangular ``S``. By Bartlett's decomposition the entries of ``S`` are independent
under the prior, and normal or chi. Row k regresses the k-th direction of tastes on those before
it, so the posterior is near normal too if the directions that the data pin down come first. The
rotation sees to that. In the user's own order, a coefficient that hardly varies would be a
regressor for all later ones, which bends the posterior into a thin, curved ridge.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dtrtri

from smchoice.arrays import Array
from smchoice.tastes.bayes.parameters import lower_root
from smchoice.tastes.bayes.prior import Prior


class State(NamedTuple):
    """The population in each chain. ``factor`` is ``S``, and ``inverse`` its inverse."""

    locations: Array
    scales: Array
    factor: Array
    inverse: Array
    root: Array
    table: Array


def _invert(lower: Array) -> Array:
    return np.array([dtrtri(each, lower=True)[0] for each in lower])


@dataclass(frozen=True)
class Bartlett:
    """A position holds the locations, the attributes' scales, and the entries of ``S``."""

    prior: Prior
    rotation: Array

    @cached_property
    def _entries(self) -> Array:
        return np.flatnonzero(np.tril(self.prior.layout.blocks))

    @cached_property
    def positive(self) -> Array:
        """The coordinates that must stay above zero."""
        prior = self.prior
        parts = 0 * prior.layout.rows, np.ones(prior.membership.shape[1]), np.eye(len(prior.df))
        return np.flatnonzero(self.position(*parts))

    def position(self, locations: Array, scales: Array, factor: Array) -> Array:
        """The three parts, side by side."""
        entries = factor.reshape(*factor.shape[:-2], -1).take(self._entries, axis=-1)
        return np.concatenate([locations, scales, entries], axis=-1)

    def _frame(self, scales: Array) -> Array:
        return self.prior.basis @ (self.prior.diagonal(scales) * self.rotation)

    def _in_frame(self, scales: Array, root: Array) -> Array:
        standard = np.linalg.inv(self.prior.basis) @ root / self.prior.diagonal(scales)
        return self.rotation.T @ standard

    def state(self, position: Array) -> State:
        """The population at each row of coordinates."""
        prior = self.prior
        cuts = np.cumsum([len(prior.layout.rows), prior.membership.shape[1]])
        locations, scales, entries = np.split(position, cuts, axis=1)
        factor = np.zeros((len(position), *prior.basis.shape))
        factor.reshape(len(factor), -1)[:, self._entries] = entries
        inverse = _invert(factor)
        root = self._frame(scales) @ inverse
        return State(locations, scales, factor, inverse, root, prior.layout.table(locations, root))

    def locate(self, locations: Array, scales: Array, root: Array) -> Array:
        """The position at which the covariance is ``root @ root.T``."""
        return self.position(locations, scales, _invert(lower_root(self._in_frame(scales, root))))

    def typical_scales(self, root: Array) -> Array:
        """Scales of the attributes under which this covariance is no surprise."""
        prior = self.prior
        tightness = (np.linalg.solve(root, prior.basis[None]) ** 2).sum(axis=1)
        return np.sqrt(prior.df @ prior.membership / (tightness @ prior.membership))

    def rotated(self, state: State, curvature: Array) -> "Bartlett":
        """With the directions in the order of how well a person's choices reveal them.

        ``curvature`` is a typical person's information on the random coefficients.
        """
        prior, joint = self.prior, np.ix_(*[self.prior.layout.is_joint] * 2)
        standard = self.rotation @ state.inverse
        root = np.linalg.cholesky((standard @ standard.mT).mean(axis=0)[joint])
        frame = prior.basis * prior.diagonal(state.scales).mean(axis=0).T
        axes = np.linalg.eigh(-root.T @ (frame.T @ curvature @ frame)[joint] @ root)[1]
        rotation = self.rotation.copy()
        axes = np.linalg.qr(np.linalg.solve(root.T, axes))[0]
        rotation[joint] = axes * np.where(axes.sum(axis=0) < 0, -1, 1)
        return replace(self, rotation=rotation)

    def gradient(self, state: State, by_table: Array) -> Array:
        """A gradient by the tables, as one by the coordinates."""
        prior = self.prior
        by_locations, by_root = prior.layout.untable(by_table)
        by_diagonal = ((prior.basis.T @ by_root) * (self.rotation @ state.inverse)).sum(axis=2)
        by_factor = -state.root.mT @ by_root @ state.inverse.mT
        return self.position(by_locations, by_diagonal @ prior.membership, by_factor)

    def _origin(self, state: State) -> Array:
        """The ``z`` of a person with average traits whose random coefficients are all zero."""
        prior, layout = self.prior, self.prior.layout
        mean = state.table[:, layout.random, layout.n_random :] @ prior.average[:, None]
        return -(state.factor @ self._in_frame(state.scales, mean))

    def log_prior(self, state: State) -> tuple[Array, Array]:
        """The prior's log density, and its gradient."""
        prior, (locations, scales, factor, *_) = self.prior, state
        (shape, rate), kappa = prior.gamma, prior.mean_precision
        diagonal, powers = np.einsum("cjj->cj", factor), prior.bartlett_df - (kappa == 0)
        (value, by_locations), by_factor = prior.locations.log_density(locations), -factor
        value += ((2 * shape - 1) * np.log(scales) - rate * scales**2).sum(axis=1)
        value += np.log(diagonal) @ powers - 0.5 * (factor * factor).sum(axis=(1, 2))
        np.einsum("cjj->cj", by_factor)[:] += powers / diagonal
        if kappa:
            origin = self._origin(state)
            value -= 0.5 * kappa * (origin * origin).sum(axis=(1, 2))
            by_factor -= kappa * origin @ (state.inverse @ origin).mT
            by_means = kappa * np.linalg.solve(state.root.mT, origin) * prior.average
            by_locations += self._of_locations(by_means)
        by_scales = (2 * shape - 1) / scales - 2 * rate * scales
        return value, self.position(by_locations, by_scales, by_factor)

    def _selector(self) -> Array:
        """For each random coefficient, which of the locations are its own."""
        return self.prior.layout.random[:, None] == self.prior.layout.rows

    def _of_locations(self, by_traits: Array) -> Array:
        """The locations' entries of (chains, random coefficients, traits)."""
        return (by_traits[..., self.prior.layout.columns] * self._selector()).sum(axis=1)

    def _information(self, inverse_root: Array, moments: Array) -> Array:
        """What known coefficients tell about the locations, given the traits' cross-products."""
        traits, own = self.prior.layout.columns, inverse_root @ self._selector()
        return own.mT @ own * moments[..., traits[:, None], traits]

    def prior_curvature(self, state: State) -> Array:
        """Roughly, minus the Hessian of `log_prior`."""
        prior, (shape, rate) = self.prior, self.prior.gamma
        moments = prior.mean_precision * np.outer(prior.average, prior.average)
        of_means = self._information(np.linalg.inv(state.root), moments)
        of_means += prior.locations.precision(state.locations)
        of_scales = 2 * rate + 2 * shape / state.scales.mean(axis=0) ** 2
        rest = self.position(np.empty(0), of_scales, 1 + np.eye(len(prior.df)))
        return block_diag(of_means.mean(axis=0), np.diag(rest))

    def gibbs(self, state: State, moments: Array, rng: np.random.Generator) -> Array:
        """Draw the scales, the covariance and then the means, given the persons' coefficients.

        ``moments`` is the sum over persons of ``(z, traits) (z, traits)'``.
        """
        prior, layout, size = self.prior, self.prior.layout, self.prior.layout.n_random
        n_persons, kappa = moments[0, size, size], prior.mean_precision
        if kappa:  # That prior of the means counts as a fraction of a person.
            average = np.broadcast_to(prior.average[:, None], (len(moments), layout.n_traits, 1))
            person = np.concatenate([self._origin(state), average], axis=1)
            moments, n_persons = moments + kappa * person * person.mT, n_persons + 1

        shape, rate = prior.gamma
        tightness = ((state.factor @ self.rotation.T) ** 2).sum(axis=1) @ prior.membership
        gammas = rng.standard_gamma(shape + prior.df @ prior.membership / 2, tightness.shape)
        scales = np.sqrt(gammas / (rate + tightness / state.scales**2 / 2))

        root = self._in_frame(scales, state.root)
        scatter = (root @ moments[:, :size, :size] @ root.mT + np.eye(size)) * layout.blocks
        factor = rng.standard_normal(root.shape) * layout.below
        chi_squares = rng.chisquare(prior.bartlett_df + n_persons, root.shape[:2])
        np.einsum("cjj->cj", factor)[:] = np.sqrt(chi_squares)
        factor = factor @ _invert(np.linalg.cholesky(scatter))

        free = np.flatnonzero(self._selector().any(axis=0))
        inverse_root = factor @ self._in_frame(scales, np.eye(size))
        of_prior = prior.locations.precision(state.locations, rng)
        precision = self._information(inverse_root, moments[:, size:, size:]) + of_prior
        precision = precision[:, free[:, None], free]
        slope = self._of_locations(inverse_root.mT @ factor @ root @ moments[:, :size, size:])
        slope = (
            slope[..., None] + of_prior @ (prior.locations.centre - state.locations)[..., None]
        )[:, free]
        whitener = _invert(np.linalg.cholesky(precision)) if len(free) else precision
        locations = state.locations.copy()
        noise = rng.standard_normal(slope.shape)
        locations[:, free] += (whitener.mT @ (whitener @ slope + noise))[..., 0]
        return self.position(locations, scales, factor)

    def restandardiser(self, old: State, new: State) -> Array:
        """What turns ``(z, traits)`` into the ``z`` that gives the same coefficients anew."""
        layout = self.prior.layout
        table = layout.table(old.locations - new.locations, old.root)[:, layout.random]
        return new.factor @ self._in_frame(new.scales, table)
