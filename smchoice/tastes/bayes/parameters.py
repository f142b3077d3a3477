"""The parameter vector of `Mixing` for many draws at once, and in polar coordinates."""

import numpy as np

from smchoice.arrays import Array
from smchoice.tastes.continuous.kernels.transform import LARGEST_EXPONENT
from smchoice.tastes.continuous.parameters import Mixing


class PopulationParameters:
    """Where the means and the covariance's lower root lie, for normals and lognormals.

    In polar coordinates a row of the root is its length, which is the standard deviation, in the
    diagonal's place, and the stereographic projection ``u`` of its direction in the other places:
    ``row = sd * (2 u, 1 - u'u) / (1 + u'u)``. A prior on standard deviations and correlations is
    smooth there even where a standard deviation is zero.

    Attributes
    ----------
    random, diagonal, off_diagonal : ndarray
        The positions of the random coefficients, and of the root's entries among the parameters.
    blocks, below : ndarray
        Which pairs of random coefficients may covary, and those of them below the diagonal.
    block_size, rank : ndarray
        For each random coefficient, how many share its block, and how many of them come before it.
    signs : ndarray
        For each coefficient, its sign if it is lognormal, and otherwise 0.
    """

    def __init__(self, mixing: Mixing):
        self.mixing, self.size, self.diagonal = mixing, len(mixing.names), mixing.diagonal
        self.random = np.array(list(mixing.random))
        is_joint = np.isin(self.random, mixing.correlated)
        self.blocks = np.outer(is_joint, is_joint) | np.eye(len(is_joint), dtype=bool)
        self.below = np.tril(self.blocks, -1)
        self.block_size, self.rank = self.blocks.sum(axis=1), self.below.sum(axis=1)
        self.signs = mixing.log_signs
        rows, self._columns = mixing.entries[self.size :].T
        self._rows = np.searchsorted(self.random, rows)
        self.off_diagonal = self.size + np.flatnonzero(self._rows != self._columns)
        self._row_of = self._rows[self.off_diagonal - self.size]
        self._by_row = np.eye(len(self.random))[self._row_of]

    def split(self, params: Array) -> tuple[Array, Array]:
        """The means, and the root over the random coefficients, for each row of parameters."""
        root = np.zeros((len(params), *self.blocks.shape))
        root[:, self._rows, self._columns] = params[:, self.size :]
        return params[:, : self.size], root

    def join(self, mean: Array, root: Array) -> Array:
        """Undo `split`."""
        return np.concatenate([mean, root[:, self._rows, self._columns]], axis=1)

    def sds(self, params: Array) -> Array:
        """The standard deviations. The parameters are on the last axis."""
        squares = params[..., self.off_diagonal] ** 2 @ self._by_row
        return np.sqrt(params[..., self.diagonal] ** 2 + squares)

    def means_and_sds(self, params: Array) -> Array:
        """What results report."""
        return np.concatenate([params[..., : self.size], self.sds(params)], axis=-1)

    def random_coefficients(self, params: Array, z: Array) -> Array:
        """The coefficients from standard normals, both (persons, random, rows of parameters)."""
        mean, root = self.split(params)
        values = (root @ z.T + mean[:, self.random, None]).T
        for j, sign in enumerate(self.signs[self.random]):
            if sign:
                values[:, j] = sign * np.exp(np.minimum(values[:, j], LARGEST_EXPONENT))
        return values

    def to_polar(self, params: Array) -> Array:
        """The polar coordinates of each row of parameters."""
        polar, sd = params.copy(), self.sds(params)
        polar[:, self.diagonal] = sd
        polar[:, self.off_diagonal] /= (sd + params[:, self.diagonal])[:, self._row_of]
        return polar

    def _parts(self, polar: Array) -> tuple[Array, Array, Array]:
        u = polar[:, self.off_diagonal]
        return polar[:, self.diagonal], u, 2 / (1 + (u * u) @ self._by_row)

    def from_polar(self, polar: Array) -> Array:
        """Undo `to_polar`."""
        params, (sd, u, stretch) = polar.copy(), self._parts(polar)
        params[:, self.diagonal] = sd * (stretch - 1)
        params[:, self.off_diagonal] = u * (sd * stretch)[:, self._row_of]
        return params

    def polar_gradient(self, polar: Array, gradient: Array) -> Array:
        """A gradient by the parameters, as one by the polar coordinates."""
        result, (sd, u, stretch) = gradient.copy(), self._parts(polar)
        by_diagonal, by_others = gradient[:, self.diagonal], gradient[:, self.off_diagonal]
        by_stretch = (by_others * u) @ self._by_row + by_diagonal
        result[:, self.diagonal] = stretch * by_stretch - by_diagonal
        turn = by_others - u * (stretch * by_stretch)[:, self._row_of]
        result[:, self.off_diagonal] = (sd * stretch)[:, self._row_of] * turn
        return result

    def log_jacobian(self, polar: Array) -> tuple[Array, Array]:
        """What a log density gains in polar coordinates, and its gradient."""
        gradient, (sd, u, stretch) = np.zeros_like(polar), self._parts(polar)
        gradient[:, self.diagonal] = self.rank / sd
        gradient[:, self.off_diagonal] = -u * (self.rank * stretch)[:, self._row_of]
        return np.log(sd * stretch) @ self.rank, gradient
