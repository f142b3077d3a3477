"""The parameter vector of `Mixing`, for many draws at once."""

import numpy as np

from smchoice.arrays import Array
from smchoice.tastes.continuous.kernels.transform import LARGEST_EXPONENT
from smchoice.tastes.continuous.parameters import Mixing


class PopulationParameters:
    """Where the means and the covariance's root lie, for normals and lognormals.

    A person's underlying values are ``table @ (z, traits)``, for standard normals ``z``. The
    table has a row for each coefficient. Its first columns hold the root, and the others the
    locations: the means, which go with a trait that is always 1, and their shifts.

    Attributes
    ----------
    random : ndarray
        The positions of the random coefficients.
    is_location : ndarray
        Which of the parameters are locations.
    rows, columns : ndarray
        For each location, its coefficient and its trait.
    blocks, below : ndarray
        Which pairs of random coefficients may covary, and those of them below the diagonal.
    block_size, rank : ndarray
        For each random coefficient, how many share its block, and how many of them come before it.
    signs : ndarray
        For each coefficient, its sign if it is lognormal, and otherwise 0.
    """

    def __init__(self, mixing: Mixing):
        self.mixing, self.size, self.signs = mixing, len(mixing.names), mixing.log_signs
        self.random = np.array(list(mixing.random))
        self.n_random = len(self.random)
        self.is_joint = np.isin(self.random, mixing.correlated)
        self.blocks = np.outer(self.is_joint, self.is_joint) | np.eye(self.n_random, dtype=bool)
        self.below = np.tril(self.blocks, -1)
        self.block_size, self.rank = self.blocks.sum(axis=1), self.below.sum(axis=1)
        rows, columns = mixing.entries.T
        self.is_location = mixing.is_location
        self.rows, self.columns = rows[self.is_location], columns[self.is_location] - self.n_random
        self.n_traits = self.columns.max(initial=0) + 1
        self._in_root = (
            np.searchsorted(self.random, rows[~self.is_location]),
            columns[~self.is_location],
        )

    def split(self, params: Array) -> tuple[Array, Array]:
        """The locations, and the root over the random coefficients, for each row of parameters."""
        root = np.zeros((len(params), *self.blocks.shape))
        root[:, *self._in_root] = params[:, ~self.is_location]
        return params[:, self.is_location], root

    def join(self, locations: Array, root: Array) -> Array:
        """Undo `split`, for a lower-triangular root."""
        params = np.empty((len(root), len(self.is_location)))
        params[:, self.is_location] = locations
        params[:, ~self.is_location] = root[:, *self._in_root]
        return params

    def table(self, locations: Array, root: Array) -> Array:
        """The tables, of shape (draws, coefficients, random coefficients + traits)."""
        table = np.zeros((len(root), self.size, self.n_random + self.n_traits))
        table[:, self.random, : self.n_random] = root
        table[:, self.rows, self.n_random + self.columns] = locations
        return table

    def untable(self, table: Array) -> tuple[Array, Array]:
        """Undo `table`."""
        locations = table[:, self.rows, self.n_random + self.columns]
        return locations, table[:, self.random, : self.n_random]

    def means_and_sds(self, params: Array) -> Array:
        """What results report. The parameters are on the last axis."""
        by_row = np.eye(self.n_random)[self._in_root[0]]
        parts = params if params.ndim > 2 else [params]  # All squares at once would be large.
        sds = np.sqrt([part[:, ~self.is_location] ** 2 @ by_row for part in parts])
        sds = sds.reshape(*params.shape[:-1], -1)
        return np.concatenate([params[..., self.is_location], sds], axis=-1)

    def with_constant(self, traits: Array) -> Array:
        """The persons' traits as the table takes them."""
        return np.column_stack([np.ones(len(traits)), traits])[:, : self.n_traits]

    def means(self, params: Array, traits: Array) -> Array:
        """The underlying means, of shape (persons, coefficients, rows of parameters)."""
        table = np.zeros((self.n_traits, self.size, len(params)))
        table[self.columns, self.rows] = params[:, self.is_location].T
        return np.tensordot(self.with_constant(traits), table, 1)

    def linked(self, values: Array, which: Array | slice = slice(None)) -> Array:
        """Some coefficients from their underlying values, in place; they are on axis 1."""
        for j, sign in enumerate(self.signs[which]):
            if sign:
                values[:, j] = sign * np.exp(np.minimum(values[:, j], LARGEST_EXPONENT))
        return values


def lower_root(root: Array) -> Array:
    """The Cholesky factor of ``root @ root.T``, without the rounding of that product."""
    lower = np.asarray(np.linalg.qr(root.mT, mode="r")).mT
    return lower * np.sign(np.einsum("...jj->...j", lower))[..., None, :]
