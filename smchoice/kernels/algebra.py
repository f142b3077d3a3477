"""Linear algebra for one person's small matrices, too small to be worth a call to LAPACK."""

import math

from smchoice.arrays import Array
from smchoice.kernels.compile import helper


@helper
def cholesky(matrix: Array, floor: float) -> None:
    """Replace a symmetric matrix by its lower root. No squared pivot is less than ``floor``."""
    for a in range(len(matrix)):
        for b in range(a + 1):
            rest = matrix[a, b]
            for c in range(b):
                rest -= matrix[a, c] * matrix[b, c]
            if a == b:
                matrix[a, a] = math.sqrt(rest if rest > floor else floor)
            else:
                matrix[a, b], matrix[b, a] = rest / matrix[b, b], 0.0


@helper
def solve(root: Array, vector: Array) -> None:
    """Replace ``vector`` by ``inv(root @ root.T) @ vector``."""
    for a in range(len(root)):
        for b in range(a):
            vector[a] -= root[a, b] * vector[b]
        vector[a] /= root[a, a]
    for a in range(len(root) - 1, -1, -1):
        for b in range(a + 1, len(root)):
            vector[a] -= root[b, a] * vector[b]
        vector[a] /= root[a, a]


@helper
def multiply(left: Array, right: Array, product: Array) -> None:
    """Write ``left.T @ right`` to ``product``."""
    for a in range(product.shape[0]):
        for b in range(product.shape[1]):
            entry = 0.0
            for c in range(len(left)):
                entry += left[c, a] * right[c, b]
            product[a, b] = entry
