"""A posterior as tastes for the analysis."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from smchoice.analysis.tastes import Population, Tastes
from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.mixing.draws import population_normals
from smchoice.mixing.mcmc.chains import MOST_KEPT, Posterior
from smchoice.mixing.mcmc.layout import Layout
from smchoice.mixing.population import MixedTastes
from smchoice.mixing.simulation import compiled_rule

PREDICTIVE_DRAWS = 2048
POOLED_DRAWS = 64
ESTIMATE_DRAWS = 400


@dataclass(frozen=True, eq=False)
class PosteriorTastes(Population):
    """The posterior predictive population: its tastes are averaged over the parameters' draws.

    Attributes
    ----------
    sample : ChoiceData or None
        The estimation sample, whose persons have their own draws.
    everyone : MixedTastes, optional
        A population to stand for those whose choices are not known.
    """

    layout: Layout
    posterior: Posterior
    sample: ChoiceData | None
    size: int = MOST_KEPT
    everyone: MixedTastes | None = None

    def parameter_draws(self, n_draws: int, seed: int = 0) -> Array:
        """Draws from all over the chains, none repeated before all are used."""
        draws = self.posterior.draws.reshape(-1, self.posterior.draws.shape[2])
        order = np.random.default_rng(seed).permutation(len(draws))
        return self._matched(draws[np.resize(order, n_draws)])

    def _matched(self, some: Array) -> Array:
        """Some draws, nudged to have the means and the standard deviations of all."""
        draws, spread = self.posterior.draws, some.std(axis=0)
        standard = (some - some.mean(axis=0)) / np.where(spread > 0, spread, 1)
        return draws.mean(axis=(0, 1)) + draws.std(axis=(0, 1)) * standard

    @cached_property
    def central(self) -> MixedTastes:
        """The population at the posterior means of its means and of its covariance."""
        layout, draws = self.layout, self.posterior.draws
        roots = (layout.split(chain)[1] for chain in draws)
        cov = np.mean([(root @ root.mT).mean(axis=0) for root in roots], axis=0)
        mean = draws[..., : layout.size].mean(axis=(0, 1))
        return MixedTastes(layout.mixing, layout.join(mean[None], np.linalg.cholesky(cov)[None])[0])

    def _tastes(self, params: Array, random_coefficients: Array) -> Tastes:
        count, _, n_draws = random_coefficients.shape
        values = np.empty((count, self.layout.size, n_draws))
        values[:] = params[:, : self.layout.size].T
        values[:, self.layout.random] = random_coefficients
        return Tastes(values, np.full((count, n_draws), 1 / n_draws), compiled_rule)

    @cached_property
    def _everyone(self) -> Tastes:
        # A pair of mirrored normals shares its parameters, so that their errors cancel.
        params = np.tile(self.parameter_draws(PREDICTIVE_DRAWS // 2), (2, 1))
        z = population_normals(len(self.layout.random), PREDICTIVE_DRAWS)
        return self._tastes(params, self.layout.random_coefficients(params, z))

    def tastes(self, data: ChoiceData) -> Tastes:
        return self._everyone if self.everyone is None else self.everyone.tastes(data)

    def for_ratios(self, k: int) -> "PosteriorTastes":
        # Averaged over the posterior of its log-sd, a lognormal has no mean at all.
        is_fixed = self.money(k) == "fixed" and not self.layout.signs.any()
        return self if is_fixed else replace(self, everyone=self.central.for_ratios(k))

    def in_detail(self) -> "PosteriorTastes":
        return replace(self, everyone=self.central.in_detail())

    def moments(self, data: ChoiceData) -> tuple[Array, Array]:
        draws = self.parameter_draws(ESTIMATE_DRAWS)
        mean, sd = np.mean(
            [MixedTastes(self.layout.mixing, p).moments(data) for p in draws], axis=0
        )
        return mean, sd

    @cached_property
    def _kept_params(self) -> Array:
        kept = self.posterior.draws[:, :: self.posterior.thinning]
        return self._matched(np.concatenate(kept.swapaxes(0, 1)))

    @cached_property
    def _pooled(self) -> list[MixedTastes]:
        draws = enumerate(self.parameter_draws(POOLED_DRAWS))
        return [MixedTastes(self.layout.mixing, params).rough(seed) for seed, params in draws]

    def _newcomers(self, data: ChoiceData, persons: Array) -> Tastes:
        """Persons who had no part in the fit, by importance sampling under each of many draws."""
        parts = [population.conditional(data, persons) for population in self._pooled]
        weights = np.hstack([part.weights for part in parts]) / len(parts)
        return Tastes(np.dstack([part.coefficients for part in parts]), weights, compiled_rule)

    def conditional(self, data: ChoiceData, persons: Array, now: Any = None) -> Tastes:
        kept = self.posterior.person_draws
        if data is not self.sample or kept is None:
            return self._newcomers(data, persons)
        if len(kept) == data.n_persons:
            return self._tastes(self._kept_params, kept[persons])
        # A frequency weight of zero leaves a person out of the fit.
        is_in = data.task_weights[data.person_starts[:-1]] > 0
        own = self._tastes(self._kept_params, kept[np.cumsum(is_in)[persons] - 1])
        new, is_in = self._newcomers(data, persons), is_in[persons, None]
        weights = np.hstack([own.weights * is_in, new.weights * ~is_in])
        return Tastes(np.dstack([own.coefficients, new.coefficients]), weights, compiled_rule)

    def money(self, k: int) -> str:
        return self.central.money(k)
