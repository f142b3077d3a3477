"""What a model's results must supply to get every method on persons and decisions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.tastes import Population
from smchoice.arrays import Array


class PopulationResults:
    """A fitted population of tastes, and how uncertain it is."""

    model: Any
    converged: bool

    def _population(self) -> Population:
        """The best estimate of the population."""
        raise NotImplementedError

    def _point_population(self) -> Population:
        """The same at one value of the parameters, so that all its spread is over persons."""
        return self._population()

    def _plausible_populations(self, n_draws: int, seed: int = 0) -> list[Population]:
        """The population at draws from the sampling distribution or from the posterior."""
        raise NotImplementedError

    def _further_out(self, n_draws: int, seed: int) -> list[list[Population]]:
        """`_plausible_populations` again, moved along each direction that is not estimated."""
        return []

    def _unknown(
        self, quantity: Callable[[Population], Array], size: Any = 0.0, by_person: bool = False
    ) -> Any:
        """Which of a quantity's values depend on what the fit could not estimate."""
        return False

    def _value(
        self, quantity: Callable[[Population], Array], size: Any = 0.0, by_person: bool = False
    ) -> Array:
        """A quantity's best estimate; NaN where it is `_unknown`."""
        value = quantity(self._population())
        return np.where(self._unknown(quantity, size, by_person), np.nan, value)

    def _estimate(
        self,
        quantity: Callable[[Population], Array],
        alpha: float,
        is_share: bool = False,
        is_costly: bool = False,
        is_quantile: bool = False,
    ) -> pd.DataFrame:
        """``estimate``, ``se``, ``lower`` and ``upper`` for each element of the quantity.

        One that ``is_costly`` is computed as few times as possible.
        """
        raise NotImplementedError
