"""A population of latent classes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from smchoice.analysis.tastes import Population, Tastes
from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.estimation.latent_class import log_priors, sequence_loglikes


@dataclass(frozen=True)
class ClassTastes(Population):
    """A population with one taste a class.

    Attributes
    ----------
    beta, gamma : ndarray
        The coefficients and the membership coefficients, each with a row a class.
    traits : callable
        From data to the membership variables, with a row a person, or one row for all.
    """

    beta: Array
    gamma: Array
    traits: Callable[[ChoiceData], Array]

    @property
    def size(self) -> int:
        return len(self.beta)

    def tastes(self, data: ChoiceData) -> Tastes:
        return Tastes(self.beta.T[None], np.exp(log_priors(self.gamma, self.traits(data))))

    def conditional(
        self, data: ChoiceData, persons: Array, now: ChoiceData | None = None
    ) -> Tastes:
        traits = self.traits(data if now is None else now)
        prior = log_priors(
            self.gamma, traits[persons] if now is None and len(traits) > 1 else traits
        )
        if not np.array_equal(persons, np.arange(data.n_persons)):
            data = data.take_persons(persons)
        joint = prior + sequence_loglikes(data, self.beta)
        return Tastes(self.beta.T[None], special.softmax(joint, axis=1))

    def money(self, k: int) -> str:
        """How the marginal utility of design column ``k`` varies over persons."""
        is_fixed = np.ptp(self.beta[:, k]) <= 1e-10 * np.abs(self.beta[:, k]).max()
        return "fixed" if is_fixed else "away from zero"
