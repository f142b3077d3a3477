"""Shortcuts for the large matrices that hundreds of constants make."""

import numpy as np
from scipy import linalg

from smchoice.arrays import Array

LARGE = 100  # From this size a Cholesky factor takes a twentieth of the eigenvalues' time.
WORST_CONDITION = 1e9


def is_diagonal(basis: Array) -> bool:
    """Whether a basis spans all directions, each by one parameter alone."""
    return np.count_nonzero(basis) == max(basis.shape) == np.count_nonzero(np.diagonal(basis))


def projected(matrix: Array, basis: Array) -> Array:
    """``basis.T @ matrix @ basis``."""
    if len(basis) >= LARGE and is_diagonal(basis):
        return matrix * np.outer(np.diagonal(basis), np.diagonal(basis))
    return basis.T @ matrix @ basis


def safe_root(matrix: Array, floor: float = 0.0) -> Array | None:
    """The lower Cholesky factor of a large matrix that is far from singular; otherwise None.

    Its eigenvalues must also be above about ``floor``.
    """
    if len(matrix) < LARGE:
        return None
    (root, failure), norm = linalg.lapack.dpotrf(matrix.T, lower=True), np.linalg.norm(matrix, 1)
    if failure or not np.isfinite(norm):
        return None
    smallest = norm * linalg.lapack.dpocon(root, norm, uplo="L")[0]
    return root if smallest > max(norm / WORST_CONDITION, floor) else None
