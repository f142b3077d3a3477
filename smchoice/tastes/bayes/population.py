"""A posterior as tastes for the analysis."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.specification import Specification
from smchoice.tastes.bayes.chains import MOST_KEPT, Posterior
from smchoice.tastes.bayes.parameters import PopulationParameters
from smchoice.tastes.continuous.draws import population_normals
from smchoice.tastes.continuous.population import ContinuousPopulation
from smchoice.tastes.population import Population, Tastes, Variation

PREDICTIVE_DRAWS = 2048
POOLED_DRAWS = 64
ESTIMATE_DRAWS = 400


@dataclass(frozen=True, eq=False)
class PosteriorPopulation(Population):
    """The posterior predictive population: its tastes are averaged over the parameters' draws.

    Attributes
    ----------
    sample : ChoiceData or None
        The estimation sample, whose persons have their own draws.
    everyone : Population, optional
        A population to stand for those whose choices are not known.
    """

    specification: Specification
    layout: PopulationParameters
    posterior: Posterior
    sample: ChoiceData | None
    n_conditional: int = MOST_KEPT
    everyone: Population | None = None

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

    @property
    def n_tastes(self) -> int:  # type: ignore[override]
        return PREDICTIVE_DRAWS if self.everyone is None else self.everyone.n_tastes

    def at(self, params: Array) -> ContinuousPopulation:
        """The population at one draw of the parameters."""
        return ContinuousPopulation(self.specification, self.layout.mixing, params)

    @cached_property
    def central(self) -> ContinuousPopulation:
        """The population at the posterior means of its means and of its covariance."""
        layout, draws = self.layout, self.posterior.draws
        roots = (layout.split(chain)[1] for chain in draws)
        cov = np.mean([(root @ root.mT).mean(axis=0) for root in roots], axis=0)
        mean = draws.mean(axis=(0, 1))[layout.is_location]
        return self.at(layout.join(mean[None], np.linalg.cholesky(cov)[None])[0])

    @cached_property
    def _predictive(self) -> tuple[Array, Array]:
        """Draws of the parameters, and with each one the deviations from its means."""
        # A pair of mirrored normals shares its parameters, so that their errors cancel.
        layout, params = self.layout, np.tile(self.parameter_draws(PREDICTIVE_DRAWS // 2), (2, 1))
        z = population_normals(layout.n_random, PREDICTIVE_DRAWS)
        deviations = np.zeros((layout.size, PREDICTIVE_DRAWS))
        deviations[layout.random] = (layout.split(params)[1] @ z.T)[..., 0].T
        return params, deviations

    def _with_traits(self, traits: Array) -> Tastes:
        params, deviations = self._predictive
        values = self.layout.linked(self.layout.means(params, traits) + deviations)
        return Tastes(values, np.full((1, PREDICTIVE_DRAWS), 1 / PREDICTIVE_DRAWS))

    @cached_property
    def _everyone(self) -> Tastes:
        return self._with_traits(np.empty((1, 0)))

    def tastes(self, data: ChoiceData) -> Tastes:
        if self.everyone is not None:
            return self.everyone.tastes(data)
        return (
            self._with_traits(data.person_traits) if self.layout.mixing.shifts else self._everyone
        )

    def some_tastes(self, data: ChoiceData, which: Array) -> Tastes:
        if self.everyone is not None:
            return self.everyone.some_tastes(data, which)
        (params, deviations), layout = self._predictive, self.layout
        values = deviations.T[which]
        traits = layout.with_constant(data.person_traits)
        for p, k, column in zip(
            np.flatnonzero(layout.is_location), layout.rows, layout.columns, strict=True
        ):
            values[..., k] += params[which, p] * traits[:, column, None]
        weights = np.full(which.shape, 1 / PREDICTIVE_DRAWS)
        return Tastes(layout.linked(np.ascontiguousarray(values.mT)), weights)

    def redrawn(
        self,
        n_draws: int | None = None,
        only: Collection[int] | None = None,
        divisors: Collection[int] | None = None,
    ) -> "PosteriorPopulation":
        # Averaged over the posterior of its log-sd, a lognormal has no mean at all.
        if n_draws is None and not self.layout.signs.any():
            return self
        return replace(self, everyone=self.central.redrawn(n_draws, only, divisors))

    def moments(self, data: ChoiceData) -> tuple[Array, Array]:
        draws = self.parameter_draws(ESTIMATE_DRAWS)
        mean, sd = np.mean([self.at(params).moments(data) for params in draws], axis=0)
        return mean, sd

    def single_draws(self) -> list[Population]:
        """Populations that each give the sample's persons one of their kept draws."""
        kept = self._kept_params
        draws = np.linspace(0, len(kept) - 1, min(ESTIMATE_DRAWS, len(kept))).astype(int)
        return [_OneDraw(self, draw) for draw in draws.tolist()]

    @cached_property
    def _kept_params(self) -> Array:
        kept = self.posterior.draws[:, :: self.posterior.thinning]
        return self._matched(np.concatenate(kept.swapaxes(0, 1)))

    @cached_property
    def _pooled(self) -> list[ContinuousPopulation]:
        draws = enumerate(self.parameter_draws(POOLED_DRAWS))
        return [self.at(params).rough(seed) for seed, params in draws]

    def _newcomers(
        self, data: ChoiceData, persons: Array, traits: Array | None, params: Array
    ) -> Tastes:
        """Persons who had no part in the fit, by importance sampling under each of many draws."""
        populations = self._pooled if len(params) > 1 else [self.at(params[0]).rough(0)]
        parts = [population.conditional(data, persons, traits) for population in populations]
        weights = np.hstack([part.weights for part in parts]) / len(parts)
        return Tastes(np.dstack([part.coefficients for part in parts]), weights)

    def conditional(
        self,
        data: ChoiceData,
        persons: Array,
        traits: Array | None = None,
        draws: slice = slice(None),
    ) -> Tastes:
        kept, params = self.posterior.person_draws, self._kept_params[draws]
        own_traits = data.person_traits[persons]
        is_changed = traits is not None and not np.array_equal(traits, own_traits)
        if data is not self.sample or kept is None or is_changed:
            return self._newcomers(data, persons, traits, params)
        # A frequency weight of zero leaves a person out of the fit.
        is_in = data.task_weights[data.person_starts[:-1]] > 0
        values = self.layout.means(params, own_traits)
        values[:, self.layout.random] = kept[np.cumsum(is_in)[persons] - 1, :, draws]
        own = Tastes(values, np.full((len(persons), len(params)), 1 / len(params)))
        if is_in.all():
            return own
        new = self._newcomers(data, persons, traits, params)
        weights = np.hstack(
            [own.weights * is_in[persons, None], new.weights * ~is_in[persons, None]]
        )
        return Tastes(np.dstack([own.coefficients, new.coefficients]), weights)

    def variation(self, k: int) -> Variation:
        return self.central.variation(k)


@dataclass(frozen=True)
class _OneDraw(Population):
    """The sample's persons at one draw of the posterior."""

    whole: PosteriorPopulation
    draw: int
    n_tastes: int = 1
    n_conditional: int = 1

    def conditional(self, data: ChoiceData, persons: Array, traits: Array | None = None) -> Tastes:
        return self.whole.conditional(data, persons, traits, slice(self.draw, self.draw + 1))
