"""A formula's factors, such as ``price``, ``C(ram)`` and ``center(time)``, as numbers or levels."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.data import columns, text
from smchoice.data.formula.expression import Expression, Variables
from smchoice.data.limits import MAX_COLUMNS
from smchoice.errors import ChoiceDataError, a_few, did_you_mean
from smchoice.storage import schema


class NotFinite(Exception):
    """An expression, such as ``np.log(price)``, has no value in some rows."""

    def __init__(self, code: str, rows: Array):
        self.code, self.rows = code, rows


class Levels(NamedTuple):
    """The value of a categorical factor."""

    codes: Array
    levels: list[Any]
    contrast: Any = None


FACTOR_KEYS = (
    "code variables is_column names imports memory pinned levels labels is_rowwise "
    "outside_labels example"
)


@schema("factor", FACTOR_KEYS)
@dataclass
class Factor(Expression):
    """An expression, and what the estimation sample showed of its values.

    Attributes
    ----------
    levels : list or None
        A categorical's levels.
    labels : dict
        The labels in each column that the expression computes with; None for numbers.
    is_rowwise : bool
        Whether a row's value depends on that row alone, as it must for new data.
    outside_labels : list or None
        For a response that names the chosen alternative, its label for "none of these", if any.
    example : tuple or None
        Where the user's own code is called: a few rows' inputs, and the values that it gave.
    """

    levels: list[Any] | None = None
    labels: dict[Any, list[Any] | None] = field(default_factory=dict)
    is_rowwise: bool = True
    outside_labels: list[Any] | None = None
    example: tuple[Variables, Array] | None = None

    def series(self, variables: Variables, n_rows: int) -> pd.Series:
        """The factor as one column, which is what a response must be."""
        value = _unwrap(self.compute(variables))
        if np.shape(value) != (n_rows,):
            raise ChoiceDataError(f"{self.code!r} in the formula does not give one value a row.")
        return pd.Series(value, name=self.code)

    def evaluate(self, variables: Variables, n_rows: int, learn: bool = False) -> Array | Levels:
        """The factor as numbers of shape (columns, rows), or as levels.

        With ``learn``, these data decide which of the two it is, and the levels.
        """
        column = self.sole_column
        raw = self.compute(variables) if learn or column is None else variables[column]
        value = self._as_values(_unwrap(raw), n_rows) if column is None else variables[column]
        if learn and column is None:
            self._learn_inputs(variables, np.asarray(value))
        if value.ndim == 2:
            return value.T
        if learn and (hasattr(raw, "contrast") or value.dtype.kind not in "iuf"):
            return self._learn_levels(value, raw, variables)
        if self.levels is None:
            return columns.as_numbers(value)[None]
        return Levels(self._codes(value, self.levels, "the fit never saw"), self.levels)

    def _as_values(self, value: Any, n_rows: int) -> Any:
        """An expression's result as a plain Series, or as a matrix of floats."""
        if np.shape(value)[:1] != (n_rows,) or np.ndim(value) > 2:
            raise ChoiceDataError(f"{self.code!r} in the formula does not give a value a row.")
        if np.ndim(value) == 2:
            value = np.asarray(value, dtype=float)
            is_missing = ~np.isfinite(value).all(axis=1)
        else:
            value = pd.Series(value, name=self.code)
            is_missing = columns.is_missing(value)
        if is_missing.any():
            raise NotFinite(self.code, is_missing)
        return value if value.ndim == 2 else columns.plain(value)

    def _learn_levels(self, value: pd.Series, raw: Any, variables: Variables) -> Levels:
        is_declared = hasattr(raw, "contrast")  # It came from C().
        contrast, given = (raw.contrast, raw.levels) if is_declared else (None, None)
        if value.dtype.kind in "mM" and not is_declared:
            raise ChoiceDataError(
                f"{self.code!r} holds dates or durations. Convert it to numbers, or write "
                f"C({self.code}) for a dummy each."
            )
        if given is not None or value.dtype.kind == "b":
            self.levels = [False, True] if given is None else list(given)
            return Levels(self._codes(value, self.levels, "levels= lacks"), self.levels, contrast)
        codes, labels = columns.as_labels(value)
        if columns.is_text(value) and not is_declared:
            if not self.is_column:
                self._check_not_numbers(variables)
            text.check_not_numbers(codes, labels)
        self.levels = labels.tolist()
        return Levels(codes, self.levels, contrast)

    def _codes(self, value: pd.Series, levels: list[Any], why: str) -> Array:
        codes, seen = pd.factorize(value)
        found = text.locate(seen.tolist(), levels)
        if (found < 0).any():
            unknown = seen[found < 0]
            raise ChoiceDataError(
                f"{self.code!r} has the level {a_few(unknown)}, which {why}, so it has no "
                f"coefficient. {did_you_mean(unknown[0], levels)}"
            )
        return found[codes]

    def _learn_inputs(self, variables: Variables, value: Array) -> None:
        """Note what an expression computes with, and whether it treats each row by itself."""
        self.labels = {name: _labels(variables[name]) for name in self.variables}

        def agrees(rows: slice) -> bool:
            some = {name: columns.plain(variables[name], rows) for name in self.variables}
            try:
                return _same(np.asarray(_unwrap(self.compute(some))), value[rows])
            except ChoiceDataError:
                return False

        if not agrees(slice(None, None, -1)):
            raise ChoiceDataError(
                f"{self.code!r} in the formula depends on the order of the rows, which the model "
                "sorts. Compute it beforehand, as a column of the data."
            )
        self.is_rowwise = agrees(slice(1)) and agrees(slice(-1, None))
        if any(callable(x) or hasattr(x, "__dict__") for x in self.names.values() if x is not np):
            rows = np.linspace(0, len(value) - 1, 8).astype(int)
            inputs = {name: columns.plain(variables[name], rows) for name in self.variables}
            self.example = inputs, value[rows]

    def check_new(self, variables: Variables) -> None:
        """Refuse new data on which the expression would silently mean something else."""
        if not self.is_rowwise:
            raise ChoiceDataError(
                f"{self.code!r} in the formula depends on the other rows, so it would mean "
                "something else in new data. Use center() or standardize(), which remember the "
                "estimation sample, or compute it as a column of both tables."
            )
        if self.example is not None:
            inputs, expected = self.example
            if not _same(np.asarray(_unwrap(self.compute(inputs))), expected):
                raise ChoiceDataError(
                    f"{self.code!r} in the formula no longer gives what it gave at estimation. "
                    "Restore your function, and the variables that it reads."
                )
        for name, known in self.labels.items():
            labels = _labels(variables[name])
            if known is None and labels is not None:
                columns.as_numbers(variables[name])
            elif known is not None:
                new = variables[name].unique().tolist() if labels is None else labels
                spelt, taken = {text.fold(label): label for label in known}, set(known)
                for label in (label for label in new if label not in taken):
                    text.check_spelling([spelt.get(text.fold(label), label), label], name)


def _labels(values: pd.Series) -> list[Any] | None:
    """A column's labels, or None if it holds numbers. Ids can be many, so some must do."""
    return (
        None if values.dtype.kind in "biuf" else columns.as_labels(values)[1][:MAX_COLUMNS].tolist()
    )


def _unwrap(value: Any) -> Any:
    """The values inside the result of ``C()``."""
    return value.data if hasattr(value, "contrast") else value


def _same(found: Array, expected: Array) -> bool:
    if found.shape != expected.shape:
        return False
    if found.dtype.kind in "iuf" and expected.dtype.kind == "f":
        return np.allclose(found, expected, rtol=1e-6, atol=1e-9 * max(np.abs(expected).max(), 1))
    return bool((found == expected).all())
