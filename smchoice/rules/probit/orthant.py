"""The probability that correlated normals all lie below their bounds: what both methods share.

Many such problems come at once, with ``bounds`` of shape (m, problems) and ``cov`` of shape
(m, m, problems).
"""

from typing import Any, NamedTuple

import numpy as np

from smchoice.arrays import Array

# How much to compute, each with those before it: the log of the probability, its gradient by the
# bounds, that by the covariance, and the Hessian.
LOG, BY_BOUNDS, FIRST, SECOND = range(4)


class Orthant(NamedTuple):
    """Log-probabilities, with derivatives by the bounds and then the covariance's lower triangle.

    Attributes
    ----------
    first : ndarray, shape (problems, inputs)
    second : ndarray, shape (problems, inputs, inputs)
    """

    log: Array
    first: Any = None
    second: Any = None


def log_density(z: Array) -> Array:
    """Of the standard normal."""
    return -0.5 * z * z - 0.5 * np.log(2 * np.pi)


def root_curvature(by_cov: Array, rows: Array, columns: Array) -> Array:
    """The part of a Hessian by the entries of ``L`` that is due to the curvature of ``L L'``.

    ``by_cov`` is the symmetric gradient by ``L L'``, on the last two axes.
    """
    return 2 * by_cov[..., rows[:, None], rows] * (columns[:, None] == columns)
