"""A population: the one thing that the analysis needs from any kind of tastes."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import special

from smchoice.arrays import Array, segment_sum
from smchoice.data.choice_data import ChoiceData
from smchoice.specification import Specification


class Tastes(NamedTuple):
    """Weighted coefficient vectors: one for a conditional logit, one a class, or one a draw.

    Attributes
    ----------
    coefficients : ndarray, shape (persons or 1, coefficients, tastes)
    weights : ndarray, shape (persons or 1, tastes)
    """

    coefficients: Array
    weights: Array

    def of(self, persons: slice) -> "Tastes":
        """Those of some persons."""
        return Tastes(*(values if len(values) == 1 else values[persons] for values in self))

    def pick(self, persons: Array, which: Array) -> "Tastes":
        """For each of these persons, the tastes in a row of ``which``."""
        coefficients, weights = (x[persons[:, None] * (len(x) > 1), ..., which] for x in self)
        return Tastes(np.ascontiguousarray(coefficients.swapaxes(1, 2)), weights)

    def evidence(self, specification: Specification, data: ChoiceData) -> Array:
        """The log-probability of each person's whole sequence of answers."""
        model, data = specification.staged(data)
        utility = model.utility.values(data, self.coefficients)
        probability = model.rule.probabilities(data, utility, model.rule_params(self.coefficients))
        with np.errstate(divide="ignore"):
            loglikes = segment_sum(data.sum_over_choices(np.log(probability)), data.person_starts)
        return special.logsumexp(loglikes.T, axis=1, b=self.weights)


class Variation(IntEnum):
    """How a coefficient varies over persons, which decides whether one can divide by it."""

    FIXED = 0
    AWAY_FROM_ZERO = 1  # Its reciprocal has a mean.
    NEAR_ZERO = 2


class Population:
    """A model's tastes at given parameters.

    Attributes
    ----------
    n_tastes, n_conditional : int
        About how many tastes `tastes` and `conditional` give for a person.
    """

    n_tastes: int
    n_conditional: int
    has_classes = False  # If so, many persons may share one value of a coefficient.

    def tastes(self, data: ChoiceData) -> Tastes:
        """The tastes of the persons in ``data``, before their choices are known."""
        raise NotImplementedError

    def conditional(self, data: ChoiceData, persons: Array, traits: Array | None = None) -> Tastes:
        """The tastes of these persons in ``data``, given their choices.

        ``traits``, with a row for each of them, replace those in the data.
        """
        raise NotImplementedError

    def variation(self, k: int) -> Variation:
        """How coefficient ``k`` varies."""
        raise NotImplementedError

    def evidence(self, specification: Specification, data: ChoiceData) -> Array:
        """The log-probability of each person's whole sequence of answers."""
        return self.tastes(data).evidence(specification, data)

    def some_tastes(self, data: ChoiceData, which: Array) -> Tastes:
        """For each person, the tastes in a row of ``which``."""
        return self.tastes(data).pick(np.arange(data.n_persons), which)

    def moments(self, data: ChoiceData) -> tuple[Array, Array]:
        """The coefficients' means and standard deviations, with a row a person or one for all."""
        return moments(*self.tastes(data))

    def redrawn(
        self,
        n_draws: int | None = None,
        only: Collection[int] | None = None,
        divisors: Collection[int] | None = None,
    ) -> "Population":
        """The same population; where draws stand for it, other ones.

        Parameters
        ----------
        only : optional
            The only coefficients that matter. Fewer dimensions make the draws more even.
        divisors : optional
            The draws must reach the tails of ratios to the product of these coefficients.
        """
        return self

    def anchored(self, params: Array) -> "Population":
        """The same as a smooth function of the parameters near these, as a derivative needs."""
        return self

    def rough(self, seed: int) -> "Population":
        """The same with few draws a person, for pooling over many values of the parameters."""
        return self


@dataclass(frozen=True)
class CommonPopulation(Population):
    """A population in which everyone has the same coefficients."""

    coefficients: Array
    n_tastes: int = 1
    n_conditional: int = 1

    def tastes(self, data: ChoiceData) -> Tastes:
        return Tastes(self.coefficients[None, :, None], np.ones((1, 1)))

    def conditional(self, data: ChoiceData, persons: Array, traits: Array | None = None) -> Tastes:
        return self.tastes(data)

    def variation(self, k: int) -> Variation:
        return Variation.FIXED


def moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """Weighted means and standard deviations of (persons, variables, tastes) over tastes."""
    # Measured from the heaviest taste, a fixed coefficient keeps its value and an sd of zero.
    heaviest = np.take_along_axis(values, weights.argmax(axis=1)[: len(values), None, None], axis=2)
    deviation = values - heaviest
    shift = (deviation @ weights[:, :, None])[..., 0]
    deviation *= deviation
    variance = (deviation @ weights[:, :, None])[..., 0] - shift**2
    return heaviest[..., 0] + shift, np.sqrt(variance.clip(0))
