"""The usual utility: a coefficient times each column."""

from collections.abc import Mapping
from typing import Any

from smchoice.arrays import Array, combine
from smchoice.data.choice_data import ChoiceData
from smchoice.expressions import total
from smchoice.utility.base import Derivatives, Utility


class LinearUtility(Utility):
    """``V = x @ beta``. Its derivatives are the columns themselves, so fitting needs no graph."""

    is_linear_in_columns = True

    def formula(self, b: Mapping[str, Any], x: Mapping[str, Any]) -> Any:
        return total([b[name] * x[name] for name in self.design.names])

    def beta(self, coefficients: Array) -> Array:
        return coefficients[:, : len(self.design.names)]

    def at(self, data: ChoiceData, coefficients: Array, order: int) -> Derivatives:
        columns = data.relative[: len(coefficients)]
        return Derivatives(combine(columns, coefficients), columns, {})
