"""How the design's columns follow one variable of the data, through the formula."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.data import columns
from smchoice.data.choice_data import ChoiceData
from smchoice.data.formula import Factor, NotFinite
from smchoice.data.formula.design import products
from smchoice.data.formula.factors import Levels
from smchoice.data.study import Study
from smchoice.errors import ChoiceDataError, a_few, did_you_mean
from smchoice.utility.base import Utility


class Change(NamedTuple):
    """A change to the data.

    Attributes
    ----------
    shift : ndarray, shape (len(columns), rows)
        What is added to those ``columns`` of the design.
    is_slope : bool
        Whether that is a derivative.
    traits : ndarray or None
        The changed traits, if tastes depend on what changed.
    """

    columns: Array
    shift: Array
    is_slope: bool = False
    traits: Array | None = None

    def take(self, tasks: Array | slice, rows: Array | slice) -> "Change":
        """The change to some tasks, which have these rows."""
        traits = None if self.traits is None else self.traits[:, tasks]
        return self._replace(shift=self.shift[:, rows], traits=traits)

    def applied(self, data: ChoiceData) -> ChoiceData:
        """The data after the change."""
        x = data.x.copy()
        x[self.columns] += self.shift
        return replace(data, x=x, traits=data.traits if self.traits is None else self.traits)

    def in_utility(self, utility: Utility, data: ChoiceData, coefficients: Array) -> Array:
        """The change in the rows' utilities, of shape (tastes, rows)."""
        return utility.change(data, coefficients, self.columns, self.shift, self.is_slope)


class Variable:
    """A variable of the model, in the rows of some data that are not an outside option.

    With ``dummy``, a number that is always 0 or 1 counts as a categorical.
    """

    def __init__(self, study: Study, data: ChoiceData, name: Any, dummy: bool = False):
        if name not in study.variables:
            raise ChoiceDataError(
                f"{name!r} is not a variable of the model; name the data's column, not a term. "
                f"{did_you_mean(name, study.variables)}"
            )
        self.study, self.data, self.name, self._dummy = study, data, name, dummy
        self.rows = np.flatnonzero(~data.is_outside)
        self.values, design = self._column(name), study.design
        self.factors = {c: f for c, f in design.factors.items() if name in f.variables}
        self.columns = np.flatnonzero(
            [not self.factors.keys().isdisjoint(r) for r in design.recipes]
        )
        self._recipes = [design.recipes[c] for c in self.columns]

    def _column(self, name: Any) -> pd.Series:
        return columns.plain(self.data.frame[name], self.data.source[self.rows])

    def _inputs(self, factor: Factor, own: pd.Series) -> dict[Any, pd.Series]:
        return {name: own if name == self.name else self._column(name) for name in factor.variables}

    @cached_property
    def _evaluated(self) -> dict[str, Array | Levels]:
        factors = {c: self.study.design.factors[c] for recipe in self._recipes for c in recipe}
        return {
            c: f.evaluate(self._inputs(f, self.values), len(self.rows)) for c, f in factors.items()
        }

    @cached_property
    def levels(self) -> list[Any] | None:
        """A categorical's values, the base first; None if the variable is continuous."""
        factors = self.factors.values()
        is_number = self.values.dtype.kind in "iuf"
        if self._dummy and is_number and set(self.values.unique()) == {0, 1}:
            return [0, 1]
        if any(f.levels is None and (is_number or f.is_column) for f in factors):
            return None
        seen = self.values.unique().tolist()
        for factor in factors:
            if factor.levels is not None and set(map(str, seen)) <= set(map(str, factor.levels)):
                return self._base_first(factor.code, factor.levels)
        return self.study.census.values.get(self.name)

    def _base_first(self, code: str, levels: list[Any]) -> list[Any]:
        if code not in [term.name for term in self.study.design.terms]:
            return levels
        levels, coding = self.study.design.coding(code)
        return [levels[k] for k in np.argsort(coding.any(axis=1), kind="stable")]

    def _in_all_rows(self, values: Array) -> Array:
        if len(self.rows) == self.data.n_rows:
            return values
        padded = np.zeros((len(values), self.data.n_rows))
        padded[:, self.rows] = values
        return padded

    def _design(self, values: Any, keep_levels: bool = False) -> Array:
        """Its columns if the variable had these values, or this one value in every row."""
        size, evaluated = len(self.rows), dict(self._evaluated)
        column = pd.Series(values, pd.RangeIndex(size), name=self.name)
        for code, factor in self.factors.items():
            if code in evaluated and not (keep_levels and factor.levels is not None):
                try:
                    evaluated[code] = factor.evaluate(self._inputs(factor, column), size)
                except NotFinite as gap:
                    raise ChoiceDataError(
                        f"{code!r} has no value where {self.name!r} is "
                        f"{a_few(column[gap.rows].unique())}."
                    ) from None
        return products(self._recipes, evaluated, size)

    def traits(self, values: Any) -> Array | None:
        """The persons' traits at these values, if they depend on the variable."""
        if self.study.traits is None or self.name not in self.study.trait_variables:
            return None
        first = np.searchsorted(self.rows, self.data.person_rows[:-1]).clip(
            None, len(self.rows) - 1
        )
        column = columns.plain(
            pd.Series(values, pd.RangeIndex(len(self.rows)), name=self.name), first
        )
        return self.study.traits.of(self.data, {self.name: column})

    def set_to(self, values: Any) -> Change:
        """The change to these values, or to this one value in every row."""
        shift = self._in_all_rows(self._design(values)) - self.data.x[self.columns]
        return Change(self.columns, shift, False, self.traits(values))

    @cached_property
    def numbers(self) -> Array:
        """The values of a continuous variable."""
        return columns.as_numbers(self.values)

    def slope(self, per: Any = 1.0) -> Change:
        """The derivative by the variable, times ``per``. A step, as in ``I(x > 2)``, has none."""
        return Change(self.columns, self._in_all_rows(self._slopes * per), True)

    @cached_property
    def _slopes(self) -> Array:
        if len(self.factors) == 1 and next(iter(self.factors.values())).is_column:
            return self._design(1.0)  # Each of its columns is a multiple of it.
        for lower, upper in self._brackets():
            with suppress(ChoiceDataError):
                if (upper > lower).all():
                    return (self._design(upper, True) - self._design(lower, True)) / (upper - lower)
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
