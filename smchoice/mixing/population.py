"""A mixing distribution at given parameters, as tastes for the analysis."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from smchoice.analysis.tastes import Population, Tastes
from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.estimation.likelihood import VALUE
from smchoice.kernels.tastes import TRIANGULAR, Mixture
from smchoice.mixing import centring, simulation
from smchoice.mixing.description import describe
from smchoice.mixing.draws import PlainDraws, population_normals, shifted
from smchoice.mixing.parameters import Mixing

DETAILED_DRAWS = 2**17  # Enough for a quantile within 0.5% at a log-sd of 3.


@dataclass(frozen=True, eq=False)
class MixedTastes(Population):
    """A population with random coefficients.

    Attributes
    ----------
    size : int
        The number of adaptive draws for a person's conditional distribution.
    plain : PlainDraws, optional
        The draws of a fit that was not adaptive, for the persons of ``sample``.
    anchor : ndarray, optional
        Nearby parameters at which to fit adaptive draws. Fitting them is not smooth in the
        parameters, so a derivative needs one anchor for all its points.
    n_everyone : int
        The number of draws that stand for the population.
    divisor : int, optional
        The coefficient for whose reciprocal those draws must serve.
    """

    mixing: Mixing
    params: Array
    size: int = 512
    seed: int = 0
    plain: PlainDraws | None = None
    sample: ChoiceData | None = None
    anchor: Array | None = None
    n_everyone: int = 2048
    divisor: int | None = None

    @cached_property
    def _mixture(self) -> Mixture:
        return self.mixing.mixture(self.params)

    def _at(self, z: Array, weights: Array) -> Tastes:
        values = simulation.coefficients(self._mixture, z)
        return Tastes(values, weights, simulation.compiled_rule, self.mixing.price)

    @cached_property
    def _everyone(self) -> Tastes:
        z = population_normals(len(self.mixing.random), self.n_everyone)
        return self._at(*shifted(z, self._shifts()))

    def _log_loadings(self) -> Array:
        """The loadings of the coefficients' logarithms; zeros for those that are not lognormal."""
        families = map(self.mixing.distribution_of, range(len(self.mixing.names)))
        return self._mixture.loadings * [[bool(f and f.is_logarithmic)] for f in families]

    def _shifts(self) -> Array:
        """Where in ``z`` a ratio to the divisor has its mass, since exp(s z) phi(z) peaks at s."""
        logs, family = self._log_loadings(), self.mixing.distribution_of(self.divisor or 0)
        shifts = [0 * logs[0]]
        if self.divisor is None:
            return np.array(shifts)
        # Chosen at the anchor, so that their number does not jump within a derivative.
        anchor = logs if self.anchor is None else replace(self, params=self.anchor)._log_loadings()
        kept = [shifts[0]]
        for pair in zip(
            *([-x[self.divisor], *x, *(x - x[self.divisor])] for x in (anchor, logs)), strict=True
        ):
            if np.linalg.norm(pair[0] - np.array(kept), axis=1).min() > 0.5:
                kept.append(pair[0])
                shifts.append(pair[1])
        if family and family.is_bounded:
            towards_zero = -np.sign(
                self._mixture.loadings[self.divisor] * self._mixture.mean[self.divisor]
            )
            shifts.append(3 * towards_zero)
        return np.array(shifts)

    def for_ratios(self, k: int) -> "MixedTastes":
        return replace(self, divisor=k)

    def in_detail(self) -> "MixedTastes":
        return replace(self, n_everyone=DETAILED_DRAWS)

    def pair(self, data: ChoiceData, k: int, m: int, for_mean: bool) -> tuple[Array, Array]:
        # Two coefficients need two normals, and Sobol points are at their best in the first two.
        whole, rows = self._mixture, [k, m]
        shapes = np.array([whole.shapes[np.abs(row).argmax()] for row in whole.loadings[rows]])
        triangle = np.linalg.qr(np.pad(whole.loadings[rows], [(0, 0), (0, 1)]).T, mode="r").T
        loadings = np.ascontiguousarray(triangle * np.where(np.diag(triangle) < 0, -1, 1))
        if not loadings[0].any():
            loadings[1] = 0, np.linalg.norm(loadings[1])
        two = Mixture(whole.mean[rows], loadings, shapes, whole.links[rows], -1)
        logs = loadings * self._log_loadings()[rows].any(axis=1, keepdims=True) * for_mean
        z, weights = shifted(
            population_normals(2, self.n_everyone), (logs[0] - logs[1] * (k != m))[None]
        )
        return simulation.coefficients(two, z), weights

    def moments(self, data: ChoiceData) -> tuple[Array, Array]:
        mean, sd = self._mixture.mean.copy(), np.zeros(len(self.mixing.names))
        rows = list(self.mixing.random)
        mean[rows], _, sd[rows] = describe(self.mixing, self.params).T[:3]
        return mean[None], sd[None] * (sd > 1e-100)

    def tastes(self, data: ChoiceData) -> Tastes:
        return self._everyone

    def conditional(self, data: ChoiceData, persons: Array, now: Any = None) -> Tastes:
        panel, mixture = simulation.panel_of(data), self._mixture
        if self.plain is not None and data is self.sample:
            nodes = self.plain.nodes(persons, mixture)
        else:
            n_draws = centring.whole_groups(
                self.size if self.plain is None else max(self.size, 512)
            )
            anchor = mixture if self.anchor is None else self.mixing.mixture(self.anchor)
            proposals = centring.fit_proposals(panel, persons, anchor, n_draws, self.seed)
            proposals = centring.follow(proposals, anchor, mixture)
            nodes = centring.place(proposals, mixture, persons, n_draws, (self.seed, 0))
        integrals = simulation.integrate(panel, persons, mixture, nodes, VALUE)
        return self._at(nodes.z, simulation.posterior_weights(integrals))

    def rough(self, seed: int) -> "MixedTastes":
        """The same with few draws a person, for pooling over many values of the parameters."""
        return replace(self, size=centring.FEWEST_DRAWS, seed=seed, plain=None)

    def money(self, k: int) -> str:
        factors = {k} if self.mixing.price is None else {k, self.mixing.price}
        mean, spread = self._mixture.mean, np.linalg.norm(self._mixture.loadings, axis=1)
        families = {m: self.mixing.distribution_of(m) for m in factors if spread[m] > 0}
        is_away = [
            # A triangular's density falls to zero at its end, so that end may be at zero.
            family.is_logarithmic
            or (
                family.is_bounded
                and spread[m]
                < abs(mean[m]) * (1 + 1e-9 * (1 if family.shape == TRIANGULAR else -1))
            )
            for m, family in families.items()
            if family is not None
        ]
        return "fixed" if not is_away else "away from zero" if all(is_away) else "near zero"
