"""One covariance, factored with its coefficients in different orders.

If an early coefficient hardly varies, given those before it, the later columns of a Cholesky
factor can rotate into its column with almost no effect. The likelihood then has a long, curved,
nearly level ridge, which a search follows badly. With the largest variance first there is none.
So searches run in that order, and their results are carried back to the design's.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from smchoice.arrays import Array
from smchoice.tastes.continuous.parameters import Mixing
from smchoice.tastes.continuous.simulation import Simulated


def pivoted(mixing: Mixing, params: Array, scales: Array) -> Mixing:
    """The mixing in which each correlated coefficient varies most, given those before it."""
    rows = np.array(mixing.correlated)
    loadings = mixing.unpack(params)[1][rows] * mixing.units(scales)[rows, None]
    return replace(mixing, correlated=rows[linalg.qr(loadings.T, pivoting=True)[2]].tolist())


def refactor(params: Array, source: Mixing, target: Mixing) -> Array:
    """The target's parameters for the same distribution, with no negative diagonal."""
    mean, loadings = source.unpack(params)
    block = np.ix_(target.correlated, [list(target.random).index(k) for k in target.correlated])
    loadings[block] = linalg.qr(loadings[block].T, mode="r")[0].T
    params = np.where(target.is_location, params, target.pack(mean, loadings))
    return params * target.signs(params)


def _pairs(mixing: Mixing) -> Array:
    """For each sd or Cholesky entry, the two coefficients whose covariance it stands for."""
    rows, columns = mixing.entries[~mixing.is_location].T
    return np.array([rows, np.array(list(mixing.random))[columns]])


def moment_jacobian(mixing: Mixing, params: Array, listed_as: Mixing | None = None) -> Array:
    """The derivatives of the means and of the covariance's entries by the parameters."""
    size, pairs = mixing.is_location.sum(), _pairs(listed_as or mixing)
    (rows, columns), loadings = mixing.entries[size:].T, mixing.unpack(params)[1]
    jacobian = np.eye(len(params))
    jacobian[size:, size:] = sum(
        (one[:, None] == rows) * loadings[np.ix_(other, columns)]
        for one, other in (pairs, pairs[::-1])
    )
    return jacobian


def carry_over(
    at: Simulated, source: Mixing, here: Array, target: Mixing, there: Array, at_maximum: bool
) -> Simulated:
    """Derivatives by the target's parameters ``there``, from those by the source's ``here``.

    Both are functions of the covariance. The factors' own curvature enters with the score, so
    it is left out ``at_maximum``, where it could only magnify what remains of that.
    """
    ours, size = moment_jacobian(source, here), len(source.names)
    length = np.linalg.norm(ours, axis=1).clip(1e-300)
    inverse = np.linalg.pinv(ours / length[:, None]) / length
    jacobian = inverse @ moment_jacobian(target, there, source)
    by_covariance = np.zeros((size, size))
    by_covariance[tuple(_pairs(source))] = (at.score @ inverse)[~source.is_location] * (
        not at_maximum
    )

    def curvature(mixing: Mixing) -> Array:
        rows, columns = mixing.entries.T
        shares_a_column = (columns[:, None] == columns) & (columns < len(mixing.random))
        return (by_covariance + by_covariance.T)[np.ix_(rows, rows)] * shares_a_column

    return at.by(
        jacobian, jacobian.T @ (at.hessian - curvature(source)) @ jacobian + curvature(target)
    )
