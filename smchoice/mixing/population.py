"""A mixing distribution at given parameters, as tastes for the analysis."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smchoice.analysis.tastes import Tastes
from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.estimation.likelihood import VALUE
from smchoice.kernels.tastes import Mixture
from smchoice.mixing import centring, simulation
from smchoice.mixing.draws import PlainDraws, population_normals
from smchoice.mixing.parameters import Mixing


@dataclass(frozen=True, eq=False)
class MixedTastes:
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
    """

    mixing: Mixing
    params: Array
    size: int = 512
    seed: int = 0
    plain: PlainDraws | None = None
    sample: ChoiceData | None = None
    anchor: Array | None = None
    n_everyone: int = 2048

    @cached_property
    def _mixture(self) -> Mixture:
        return self.mixing.mixture(self.params)

    def _at(self, z: Array, weights: Array) -> Tastes:
        values = simulation.coefficients(self._mixture, z)
        return Tastes(values, weights, simulation.compiled_rule, self.mixing.price)

    @cached_property
    def _everyone(self) -> Tastes:
        z = population_normals(len(self.mixing.random), self.n_everyone)
        return self._at(z, np.full((1, self.n_everyone), 1 / self.n_everyone))

    def tastes(self, data: ChoiceData) -> Tastes:
        return self._everyone

    def conditional(self, data: ChoiceData, persons: Array) -> Tastes:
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
            family.is_logarithmic or (family.is_bounded and spread[m] < abs(mean[m]))
            for m, family in families.items()
            if family is not None
        ]
        return "fixed" if not is_away else "away from zero" if all(is_away) else "near zero"
