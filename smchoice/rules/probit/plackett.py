"""Normal probabilities in a few dimensions, to many digits, by Plackett's (1954) identity.

The identity says that a derivative by a covariance is one by two bounds:
``dF / dS_ij = d2F / db_i db_j``. That is a density times a probability in two dimensions fewer.
So it gives all derivatives, and the probability itself as an integral along a path from a
covariance in which one variable is independent.
"""

from functools import cache

import numpy as np
from scipy import special

from smchoice.arrays import Array
from smchoice.rules.probit.orthant import BY_BOUNDS, LOG, SECOND, Orthant, log_density

LEAST_VARIANCE = 1e-14  # Rounding may leave a conditional variance below zero.


@cache
def _path(n_nodes: int) -> tuple[Array, Array]:
    """Gauss-Legendre's rule on (0, 1), crowded towards 1, where a covariance may be singular."""
    nodes, weights = special.roots_sh_legendre(n_nodes)
    return 1 - nodes**3, 3 * nodes**2 * weights


def _given(bounds: Array, cov: Array, k: int) -> tuple[Array, Array, Array]:
    """The density of variable k at its bound, and the others' bounds and covariance given that."""
    rest = np.delete(np.arange(len(bounds)), k)
    variance, shared = np.maximum(cov[k, k], LEAST_VARIANCE), cov[rest, k]
    slopes, sd = shared / variance, np.sqrt(variance)
    return (
        np.exp(log_density(bounds[k] / sd)) / sd,
        bounds[rest] - slopes * bounds[k],
        cov[rest[:, None], rest] - slopes[:, None] * shared,
    )


def _bivariate(h: Array, k: Array, r: Array) -> Array:
    """By Owen's (1956) T function."""
    h, k = np.where(h == 0, 1e-100, h), np.where(k == 0, 1e-100, k)
    root = np.sqrt(np.maximum(1 - r * r, LEAST_VARIANCE))
    wedges = special.owens_t(h, (k / h - r) / root) + special.owens_t(k, (h / k - r) / root)
    return (special.ndtr(h) + special.ndtr(k) - (h * k < 0)) / 2 - wedges


def cdf(bounds: Array, cov: Array, n_nodes: int) -> Array:
    """The probabilities. The problems may take up several axes."""
    size = len(bounds)
    if size == 0:
        return np.ones(bounds.shape[1:])
    sd = np.sqrt(np.maximum(cov[range(size), range(size)], LEAST_VARIANCE))
    z = bounds / sd
    if size == 1:
        return special.ndtr(z[0])
    if size == 2:
        return _bivariate(z[0], z[1], cov[0, 1] / (sd[0] * sd[1]))
    corr, (t, weights) = cov / (sd[:, None] * sd), _path(n_nodes)
    # The others given the first, when its correlations are t times what they are.
    r, t = corr[0, 1:, None], t.reshape(-1, *[1] * (z.ndim - 1))
    along = z[1:, None] - t * r * z[0], corr[1:, 1:, None] - t**2 * (r[:, None] * r)
    slope = 0.0
    for k in range(size - 1):
        density, *rest = _given(*along, k)
        slope += r[k] * density * cdf(rest[0], rest[1], n_nodes)
    integral = np.einsum("t,t...->...", weights, slope) * np.exp(log_density(z[0]))
    return special.ndtr(z[0]) * cdf(z[1:], corr[1:, 1:], n_nodes) + integral


class _Derivatives:
    """The probability's derivatives by the bounds, of any order.

    That by a set ``S`` of distinct bounds, ``G_S``, is their density times the probability of the
    rest given them. With ``A = inv(cov_SS)``, one more by a bound i in ``S`` is
    ``-(A b_S)_i G_S - sum over k outside S of (A cov_Sk)_i G_(S and k)``.
    """

    def __init__(self, bounds: Array, cov: Array, n_nodes: int):
        self.bounds, self.cov, self.n_nodes = bounds, cov, n_nodes
        self._found: dict[tuple[int, ...], Array] = {}
        self._regressions: dict[tuple[int, ...], tuple[Array, Array, Array]] = {}

    def __call__(self, *by: int) -> Array:
        key = tuple(sorted(by))
        if key not in self._found:
            self._found[key] = (
                self._distinct(key) if len(set(key)) == len(key) else self._again(key)
            )
        return self._found[key]

    def _distinct(self, by: tuple[int, ...]) -> Array:
        density, bounds, cov = np.ones(1), self.bounds, self.cov
        for k in reversed(by):
            factor, bounds, cov = _given(bounds, cov, k)
            density = density * factor
        return density * cdf(bounds, cov, self.n_nodes)

    def _regression(self, on: tuple[int, ...]) -> tuple[Array, Array, Array]:
        """``A``, ``A b_S`` and ``A cov_S.``, with the problems last."""
        if on not in self._regressions:
            rows = self.cov[list(on)]
            block = rows[:, list(on)].T
            inverse = (1 / block if len(on) == 1 else np.linalg.inv(block)).T
            pulls = np.einsum("ijn,jn->in", inverse, self.bounds[list(on)])
            self._regressions[on] = inverse, pulls, np.einsum("ijn,jkn->ikn", inverse, rows)
        return self._regressions[on]

    def _again(self, by: tuple[int, ...]) -> Array:
        """The recursion above, under the further derivatives by Leibniz's rule."""
        on, repeats = tuple(sorted(set(by))), list(by)
        for k in on:
            repeats.remove(k)
        inverse, pulls, slopes = self._regression(on)
        i = on.index(repeats.pop())
        total = pulls[i] * self(*on, *repeats)
        for place, j in enumerate(repeats):
            total += inverse[i, on.index(j)] * self(*on, *repeats[:place], *repeats[place + 1 :])
        for k in sorted(set(range(len(self.bounds))) - set(on)):
            total += slopes[i, k] * self(*on, k, *repeats)
        return -total


def plackett(bounds: Array, cov: Array, order: int, n_nodes: int) -> Orthant:
    """The error is absolute, near 1e-12, so a probability that small has no correct digits."""
    by, size = _Derivatives(bounds, cov, n_nodes), len(bounds)
    probability = np.maximum(by(), 1e-100)
    if order == LOG:
        return Orthant(np.log(probability))
    inputs: list[tuple[int, ...]] = [(i,) for i in range(size)]
    inputs += [(i, j) for i in range(size) for j in range(i + 1) if order > BY_BOUNDS]
    halves = np.array([0.5 if len(set(each)) < len(each) else 1 for each in inputs])
    first, second = (np.array([by(*each) for each in inputs]) / probability).T * halves, None
    if order == SECOND:
        second = (np.array([[by(*a, *b) for a in inputs] for b in inputs]) / probability).T
        second = second * np.outer(halves, halves) - first[:, None] * first[:, :, None]
    return Orthant(np.log(probability), first, second)
