"""Tastes: the one thing that the analysis needs from a fitted model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from smchoice.arrays import Array, softmax, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.estimation.wtp_space import to_preference_space
from smchoice.parallel import split

# From data, marginal utilities and weights, shaped as in `Tastes`, to the weighted sums over
# tastes of each row's probability and of each task's log-sum of ``data.relative``.
# The last argument says whether the log-sums are wanted; if not, a rule may skip them.
Rule = Callable[[ChoiceData, Array, Array, bool], tuple[Array, Array]]


def logit_rule(data: ChoiceData, beta: Array, weights: Array, logsums: bool) -> tuple[Array, Array]:
    """The logit formula in NumPy, for a few tastes."""
    if len(beta) == 1:
        utility = np.einsum("kr,kj->rj", beta[0], data.relative)
    else:
        utility = np.einsum("rkj,kj->rj", spread(beta.T, data.person_rows), data.relative)
    probability, logsum = softmax(utility, data.task_starts)
    by_task = weights.T if len(weights) == 1 else spread(weights.T, data.person_starts)
    by_row = weights.T if len(weights) == 1 else spread(by_task, data.task_starts)
    return (probability * by_row).sum(axis=0), (logsum * by_task).sum(axis=0)


def moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """Weighted means and standard deviations of (persons, variables, tastes) over tastes."""
    # Measured from the heaviest taste, a fixed coefficient keeps its value and an sd of zero.
    heaviest = np.take_along_axis(values, weights.argmax(axis=1)[: len(values), None, None], axis=2)
    deviation = values - heaviest
    shift = (deviation @ weights[:, :, None])[..., 0]
    deviation *= deviation
    variance = (deviation @ weights[:, :, None])[..., 0] - shift**2
    return heaviest[..., 0] + shift, np.sqrt(variance.clip(0))


@dataclass(frozen=True)
class Tastes:
    """Weighted coefficient vectors: one for a conditional logit, one a class, or one a draw.

    Attributes
    ----------
    coefficients : ndarray, shape (persons or 1, coefficients, tastes)
    weights : ndarray, shape (persons or 1, tastes)
        Each row sums to one.
    rule : callable
        How tastes become probabilities.
    price : int or None
        In willingness-to-pay space, the position of the price column.
    """

    coefficients: Array
    weights: Array
    rule: Rule = logit_rule
    price: int | None = None

    @cached_property
    def beta(self) -> Array:
        """The marginal utilities of the design's columns."""
        return to_preference_space(self.coefficients, self.price, axis=1)

    def probabilities(self, data: ChoiceData) -> Array:
        """Each row's probability, averaged over its person's tastes."""
        return self.rule(data, self.beta, self.weights, False)[0]


class Population:
    """A model at given parameters."""

    size: int  # About how many tastes `conditional` gives for a person.

    def tastes(self, data: ChoiceData) -> Tastes:
        """The tastes of the persons in ``data``, before their choices are known."""
        raise NotImplementedError

    def conditional(
        self, data: ChoiceData, persons: Array, now: ChoiceData | None = None
    ) -> Tastes:
        """The tastes of these persons in ``data``, given their choices.

        ``now`` holds the same persons' new data, whose traits replace those in ``data``.
        """
        raise NotImplementedError

    def money(self, k: int) -> str:
        """How the marginal utility of column ``k`` varies, which decides if one can divide by it.

        "fixed"; "away from zero", so that its reciprocal has a mean; or "near zero".
        """
        raise NotImplementedError

    def for_ratios(self, k: int) -> "Population":
        """The same, with draws that reach the tails of a ratio to coefficient ``k``."""
        return self

    def in_detail(self) -> "Population":
        """The same with very many draws, for one precise value of a quantile."""
        return self

    def pair(self, data: ChoiceData, k: int, m: int, for_mean: bool) -> tuple[Array, Array]:
        """Coefficients ``k`` and ``m`` alone, and weights; ``for_mean`` of the ratio of the two."""
        tastes = self.tastes(data)
        return tastes.coefficients[:, [k, m]], tastes.weights

    def moments(self, data: ChoiceData) -> tuple[Array, Array]:
        """The coefficients' means and standard deviations, with a row a person or one for all."""
        tastes = self.tastes(data)
        return moments(tastes.coefficients, tastes.weights)


@dataclass(frozen=True)
class CommonTastes(Population):
    """A population in which everyone has the same coefficients."""

    coefficients: Array
    rule: Rule = logit_rule
    price: int | None = None
    size: int = 1

    def tastes(self, data: ChoiceData) -> Tastes:
        return Tastes(self.coefficients[None, :, None], np.ones((1, 1)), self.rule, self.price)

    def conditional(self, data: ChoiceData, persons: Array, now: Any = None) -> Tastes:
        return self.tastes(data)

    def money(self, k: int) -> str:
        return "fixed"


def person_blocks(data: ChoiceData, n_tastes: int) -> list[Array]:
    """The persons, in groups whose tastes take a few megabytes."""
    blocks = split(np.full(data.n_persons, n_tastes * len(data.x)), 400_000)
    return [np.arange(block.start, block.stop) for block in blocks]
