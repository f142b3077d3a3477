"""The random coefficients on their own scale: a lognormal's mean, not that of its logarithm."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import brentq

from smchoice.arrays import Array
from smchoice.data.interactions import Persons, add_interactions
from smchoice.tastes.continuous.distributions import DISTRIBUTIONS, Distribution
from smchoice.tastes.continuous.kernels.transform import Mixture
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


def own_moments(mixing: Mixing, mixture: Mixture, traits: Array) -> tuple[Array, Array]:
    """The coefficients' means and sds among persons with each row of traits; one row for all."""
    locations, spread = mixture.means(traits), np.linalg.norm(mixture.loadings, axis=1).clip(1e-150)
    mean, sd = locations.copy(), np.zeros_like(locations)
    for k, name in mixing.random.items():
        mean[:, k], _, sd[:, k], _ = DISTRIBUTIONS[name].describe(locations[:, k], spread[k])
    return mean, sd


def describe(mixing: Mixing, params: Array, persons: Persons | None = None) -> Array:
    """A row for each random coefficient: `STATISTICS`, then its correlation with each.

    With ``persons`` it is the whole coefficient, interactions included, over all of them.
    """
    mixture, rows = mixing.mixture(params), list(mixing.random)
    spread = np.linalg.norm(mixture.loadings[rows], axis=1).clip(1e-150)
    families = [DISTRIBUTIONS[name] for name in mixing.random.values()]
    if persons is None:
        table = [
            f.describe(mixture.mean[k], s) for f, k, s in zip(families, rows, spread, strict=True)
        ]
        return np.column_stack([table, _correlation(mixing, mixture, spread)])

    weights, locations = persons.weights, mixture.means(persons.traits)
    mean, sd = (
        np.broadcast_to(x, (len(weights), len(mixing.names)))
        for x in own_moments(mixing, mixture, persons.traits)
    )
    added = (add_interactions(mean, persons.pairs, persons.multipliers) - mean)[:, rows]
    whole, sd = mean[:, rows] + added, sd[:, rows]
    # A correlation given the traits does not depend on them, except a little for censored normals.
    typical = mixture._replace(mean=np.average(locations, 0, weights[: len(locations)]))
    deviation = whole - weights @ whole
    cov = (deviation.T * weights) @ deviation + (sd.T * weights) @ sd * _correlation(
        mixing, typical, spread
    )
    total_sd, table = np.sqrt(np.diag(cov)).clip(1e-150), []
    for j, (family, k) in enumerate(zip(families, rows, strict=True)):

        def share(level: float, j: int = j, k: int = k, family: Distribution = family) -> float:
            return weights @ family.share_above(level - added[:, j], locations[:, k], spread[j])

        medians = family.describe(locations[:, k], spread[j])[1] + added[:, j]
        table.append((weights @ whole[:, j], _median(share, medians), total_sd[j], share(0)))
    return np.column_stack([table, cov / np.outer(total_sd, total_sd)])


def _median(share_above: Callable[[float], float], medians: Array) -> float:
    """A mixture's median, which lies among those of its parts."""
    lower, upper = medians.min(), medians.max()
    if not share_above(lower) > 0.5 > share_above(upper):
        return lower if share_above(lower) <= 0.5 else upper
    return brentq(lambda x: share_above(x) - 0.5, lower, upper, xtol=1e-14 * (upper - lower))


def _correlation(mixing: Mixing, mixture: Mixture, spread: Array) -> Array:
    rows = list(mixing.random)
    cov = mixture.loadings[rows] @ mixture.loadings[rows].T
    # Functions of normals with correlation r covary by sum_n r^n a_n b_n, where a and b are
    # their expansions in Hermite polynomials (Mehler's formula).
    z, polynomials = _hermite_grid()
    loadings = np.zeros_like(mixture.loadings)
    loadings[rows, np.arange(len(rows))] = spread
    values = coefficients(mixture._replace(loadings=loadings), np.tile(z, (1, len(rows), 1)))
    terms = (values[0, rows] - values[0, rows, len(z) // 2, None]) @ polynomials.T
    terms /= np.linalg.norm(terms, axis=1, keepdims=True).clip(1e-300)
    powers = (cov / np.outer(spread, spread))[..., None] ** np.arange(1, len(polynomials) + 1)
    return np.einsum("abn,an,bn->ab", powers, terms, terms)
