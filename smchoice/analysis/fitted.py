"""A fitted model, as the analysis sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.data.interactions import Pairs, add_interactions, multipliers
from smchoice.data.study import Study
from smchoice.specification import Specification
from smchoice.tastes.population import Population

Quantity = Callable[[Population], Array]


class Inference:
    """A fitted population and how uncertain it is: a sampling distribution, or a posterior.

    Attributes
    ----------
    population : Population
        The best estimate.
    central : Population
        The same at one value of the parameters, so that all its spread is over persons.
    """

    population: Population
    central: Population
    converged: bool

    def plausible(self, n_draws: int, seed: int = 0) -> list[Population]:
        """The population at draws of the parameters."""
        raise NotImplementedError

    def pooled(self) -> list[Population]:
        """The populations whose conditional distributions, pooled, give a person's interval."""
        raise NotImplementedError

    def further_out(self, n_draws: int, seed: int) -> list[list[Population]]:
        """`plausible` again, moved along each direction that is not estimated."""
        return []

    def unknown(self, quantity: Quantity, size: Any = 0.0) -> Any:
        """Which of a quantity's values depend on what the fit could not estimate; warns why.

        A change is negligible beside ``size``: numbers, or a function of the values.
        """
        return False

    def value(self, quantity: Quantity, size: Any = 0.0) -> Array:
        """A quantity's best estimate; NaN where it is `unknown`."""
        value, is_unknown = quantity(self.population), self.unknown(quantity, size)
        return value if is_unknown is False else np.where(is_unknown, np.nan, value)

    def estimate(
        self,
        quantity: Quantity,
        alpha: float,
        *,
        rough: Quantity | None = None,
        is_share: bool = False,
        is_costly: bool = False,
        is_quantile: bool = False,
        is_conditional: bool = False,
    ) -> pd.DataFrame:
        """``estimate``, ``se``, ``lower`` and ``upper`` for each element of the quantity.

        The uncertainty takes many evaluations. They are of ``rough``, a cheaper approximation,
        if there is one, and as few as possible if it ``is_costly``.
        """
        raise NotImplementedError


class PointEstimates(Inference):
    """Another inference without its uncertainty: its tables have the column ``estimate`` alone."""

    converged = False

    def __init__(self, whole: Inference):
        self.whole, self.population, self.central = whole, whole.population, whole.central

    def unknown(self, quantity: Quantity, size: Any = 0.0) -> Any:
        return self.whole.unknown(quantity, size)

    def estimate(self, quantity: Quantity, alpha: float, **kind: Any) -> pd.DataFrame:
        values = self.value(quantity, 0.1 * kind.get("is_share", False))
        return pd.DataFrame({"estimate": np.ravel(values)})


@dataclass(frozen=True)
class FittedModel:
    """The data, the utility and choice rule, and the estimated tastes."""

    study: Study
    specification: Specification
    inference: Inference
    interactions: Pairs = ()

    def given(self, uncertainty: bool) -> "FittedModel":
        """The same, or without ``uncertainty`` one that gives estimates alone."""
        return self if uncertainty else replace(self, inference=PointEstimates(self.inference))

    def whole(self, data: ChoiceData) -> Callable[[Array, Any], Array]:
        """A function from some persons' coefficients to the whole ones that tables show."""
        values = multipliers(self.study.design, data, self.interactions)
        return lambda coefficients, persons: add_interactions(
            self.specification.utility.reported(coefficients), self.interactions, values[persons]
        )

    @property
    def coefficient_names(self) -> list[str]:
        return self.specification.utility.reported_names
