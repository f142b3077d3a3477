"""How the design's columns follow one variable of the data, through the formula."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.data import columns
from smchoice.data.choice_data import ChoiceData
from smchoice.data.formula import NotFinite
from smchoice.data.formula.factors import Levels
from smchoice.errors import ChoiceDataError, a_few, did_you_mean


def variables_of(model: Any) -> list[Any]:
    """The columns of the data on which the model's probabilities depend."""
    return list(dict.fromkeys(model.design.variables + model._also_needed))


class Variable:
    """A variable of the model, in the rows of some data that are not an outside option.

    With ``dummy``, a number that is always 0 or 1 counts as a categorical.
    """

    def __init__(self, model: Any, data: ChoiceData, name: Any, dummy: bool = False):
        known = variables_of(model)
        if name not in known:
            raise ChoiceDataError(
                f"{name!r} is not a variable of the model; name the data's column, not a term. "
                f"{did_you_mean(name, known)}"
            )
        self.model, self.data, self.name, self._dummy = model, data, name, dummy
        self.rows = np.flatnonzero(~data.is_outside)
        self.values = self._column(name)
        self._factors = {c: f for c, f in model.design.factors.items() if name in f.variables}

    def _column(self, name: Any) -> pd.Series:
        return columns.plain(self.data.frame[name], self.data.source[self.rows])

    @cached_property
    def _inputs(self) -> dict[Any, pd.Series]:
        return {name: self._column(name) for name in self.model.design.variables}

    @cached_property
    def _evaluated(self) -> dict[str, Array | Levels]:
        factors = self.model.design.factors
        return {code: f.evaluate(self._inputs, len(self.rows)) for code, f in factors.items()}

    @cached_property
    def levels(self) -> list[Any] | None:
        """A categorical's values, the base first; None if the variable is continuous."""
        factors = self._factors.values()
        is_number = self.values.dtype.kind in "iuf"
        if self._dummy and is_number and set(self.values.unique()) == {0, 1}:
            return [0, 1]
        if any(f.levels is None and (is_number or f.is_column) for f in factors):
            return None
        seen = self.values.unique().tolist()
        for factor in factors:
            if factor.levels is not None and set(map(str, seen)) <= set(map(str, factor.levels)):
                return self._base_first(factor.code, factor.levels)
        return self.model.census.values.get(self.name)

    def _base_first(self, code: str, levels: list[Any]) -> list[Any]:
        if code not in [term.name for term in self.model.design.terms]:
            return levels
        _, coding = self.model.design.coding(code)
        return [levels[k] for k in np.argsort(coding.any(axis=1), kind="stable")]

    def design(self, values: Any, keep_levels: bool = False) -> Array:
        """The design if the variable had these values, or this one value in every row."""
        size, evaluated = len(self.rows), dict(self._evaluated)
        column = pd.Series(values, pd.RangeIndex(size), name=self.name)
        for code, factor in self._factors.items():
            if not (keep_levels and factor.levels is not None):
                try:
                    evaluated[code] = factor.evaluate(self._inputs | {self.name: column}, size)
                except NotFinite as gap:
                    raise ChoiceDataError(
                        f"{code!r} has no value where {self.name!r} is "
                        f"{a_few(column[gap.rows].unique())}."
                    ) from None
        return self.model.design.multiply(evaluated, size)

    def frame(self, values: Any) -> pd.DataFrame | None:
        """The table with these values, if the population's tastes depend on the variable."""
        if self.name not in self.model._also_needed:
            return None
        values = pd.Series(values, pd.RangeIndex(len(self.rows)))
        frame = self.data.frame.copy(deep=False)
        # Several rows may share a source, and then they have the same value.
        positions = np.zeros(len(frame), int)
        positions[self.data.source[self.rows]] = np.arange(len(self.rows))
        frame[self.name] = values.array[positions]
        return frame

    @cached_property
    def numbers(self) -> Array:
        """The values of a continuous variable."""
        return columns.as_numbers(self.values)

    @cached_property
    def slopes(self) -> Array:
        """The derivative of each column of the design, of shape (columns, rows).

        Steps such as ``I(price > 2)`` have none, so their levels are held.
        """
        for lower, upper in self._brackets():
            with suppress(ChoiceDataError):
                if (upper > lower).all():
                    return (self.design(upper, True) - self.design(lower, True)) / (upper - lower)
        raise ChoiceDataError(f"The formula has no derivative by {self.name!r} at these values.")

    def _brackets(self) -> Iterator[tuple[Array, Array]]:
        """Points on both sides of each value; failing that on one, as at a spline's edge."""
        values, size = self.numbers, np.abs(self.numbers)
        width = np.ptp(values) or size.max() or 1.0
        step = np.maximum(1e-5 * np.where(size > 0, np.minimum(size, width), width), 1e-12 * size)
        lower, upper = values - step, values + step
        yield lower, upper
        yield lower.clip(values.min()), upper.clip(None, values.max())
        yield values, upper
        yield lower, values
