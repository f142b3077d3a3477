"""Linear constraints on the parameters."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError


@dataclass(frozen=True)
class Space:
    """The parameter values that a search may visit: ``origin + basis @ anything``.

    Attributes
    ----------
    scales : ndarray
        Each parameter times its scale is free of the data's units. The basis is orthonormal in
        those terms, which is what makes the search indifferent to units.
    matrix, values : ndarray
        The constraints, ``matrix @ params = values``.
    """

    scales: Array
    matrix: Array
    values: Array
    origin: Array
    basis: Array

    @classmethod
    def free(cls, scales: Array) -> "Space":
        """No constraints."""
        size = len(scales)
        return cls(scales, np.empty((0, size)), np.empty(0), np.zeros(size), np.diag(1 / scales))

    def where(self, matrix: Array, values: Array) -> "Space":
        """This space with further constraints."""
        matrix, values = np.vstack([self.matrix, matrix]), np.append(self.values, values)
        if not len(values):
            return self
        rows = matrix / self.scales
        length = np.linalg.norm(rows, axis=1)
        length[length == 0] = 1
        rows, targets = rows / length[:, None], values / length
        origin = np.linalg.lstsq(rows, targets, rcond=None)[0]
        if not np.allclose(rows @ origin, targets, rtol=1e-8, atol=1e-8):
            raise ChoiceDataError("The constraints contradict each other.")
        basis = linalg.null_space(rows, rcond=1e-11)
        basis[np.abs(basis) < 1e-13] = 0  # So that a fixed parameter has no variance at all.
        origin = origin / self.scales
        for row, value in zip(matrix, values, strict=True):
            if np.count_nonzero(row) == 1:
                origin[row != 0] = value / row.sum()
        return Space(self.scales, matrix, values, origin, basis / self.scales[:, None])

    def fixing(self, positions: Array | list[int], values: Array | list[float]) -> "Space":
        """This space with some parameters held at these values."""
        return self.where(np.eye(len(self.scales))[positions], np.asarray(values))

    @property
    def n_free(self) -> int:
        return self.basis.shape[1]

    @property
    def is_fixed(self) -> Array:
        """Which parameters cannot move."""
        return np.count_nonzero(self.basis, axis=1) == 0

    def nearest(self, params: Array) -> Array:
        """The nearest point that meets the constraints."""
        if not len(self.values):
            return params
        return self.origin + self.basis @ (self.basis.T @ ((params - self.origin) * self.scales**2))

    @property
    def constraints(self) -> tuple[Array, Array]:
        return self.matrix, self.values

    def allows(self, params: Array) -> bool:
        """Whether the point meets the constraints."""
        return np.allclose((self.nearest(params) - params) * self.scales, 0, atol=1e-8)

    def implied(self, positions: Array | list[int]) -> tuple[Array, Array]:
        """The constraints that these parameters must meet, whatever the others are."""
        scales = self.scales[positions]
        if not len(self.values) or not len(scales):
            return np.empty((0, len(scales))), np.empty(0)
        matrix = linalg.null_space(self.basis[positions].T * scales, rcond=1e-10).T * scales
        return matrix, matrix @ self.origin[positions]

    def holding(self, rows: Array, params: Array) -> "Space":
        """This space with the combinations ``rows @ params`` held where they are."""
        return self.where(rows, rows @ params)
