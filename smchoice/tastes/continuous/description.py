"""The random coefficients on their own scale: a lognormal's mean, not that of its logarithm."""

from functools import cache

import numpy as np

from smchoice.arrays import Array
from smchoice.tastes.continuous.distributions import DISTRIBUTIONS
from smchoice.tastes.continuous.parameters import Mixing
from smchoice.tastes.continuous.simulation import coefficients

STATISTICS = ["mean", "median", "sd", "share_positive"]


@cache
def _hermite_grid() -> tuple[Array, Array]:
    """A grid for a standard normal, and the orthonormal polynomials times its weights."""
    z = np.linspace(-14, 14, 2048)
    weights = np.exp(-(z**2) / 2)
    rows = [np.ones_like(z), z]
    for n in range(2, 61):
        rows.append((z * rows[-1] - np.sqrt(n - 1) * rows[-2]) / np.sqrt(n))
    return z, np.array(rows[1:]) * weights / weights.sum()


def describe(mixing: Mixing, params: Array) -> Array:
    """A row for each random coefficient: `STATISTICS`, then its correlation with each."""
    mixture, rows = mixing.mixture(params), list(mixing.random)
    cov = mixing.covariance(params)
    spread = np.sqrt(np.diag(cov)).clip(1e-150)
    families = [DISTRIBUTIONS[name] for name in mixing.random.values()]
    table = [f.describe(mixture.mean[k], s) for f, k, s in zip(families, rows, spread, strict=True)]

    # Functions of normals with correlation r covary by sum_n r^n a_n b_n, where a and b are
    # their expansions in Hermite polynomials (Mehler's formula).
    z, polynomials = _hermite_grid()
    loadings = np.zeros_like(mixture.loadings)
    loadings[rows, np.arange(len(rows))] = spread
    values = coefficients(mixture._replace(loadings=loadings), np.tile(z, (1, len(rows), 1)))
    terms = (values[0, rows] - values[0, rows, len(z) // 2, None]) @ polynomials.T
    terms /= np.linalg.norm(terms, axis=1, keepdims=True).clip(1e-300)
    powers = (cov / np.outer(spread, spread))[..., None] ** np.arange(1, len(polynomials) + 1)
    return np.column_stack([table, np.einsum("abn,an,bn->ab", powers, terms, terms)])
