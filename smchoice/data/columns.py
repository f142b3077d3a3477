"""Single columns, from whatever type they arrive in to numbers, flags or labels."""

from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.data.table import as_frame, column, no_such_column
from smchoice.data.text import VOID, check_spelling, fold, refuse_text
from smchoice.errors import ChoiceDataError, a_few

__all__ = [
    "as_flags",
    "as_frame",
    "as_labels",
    "as_numbers",
    "column",
    "filled_rows",
    "is_missing",
    "is_text",
    "no_such_column",
    "plain",
    "yes_no",
]

_YES_NO = dict.fromkeys(["yes", "y", "true", "1", "1.0", "1,0"], 1)
_YES_NO |= dict.fromkeys(["no", "n", "false", "0", "0.0", "0,0"], 0)
_EXACT = 2**53  # Floats hold every whole number up to here.


def is_text(values: pd.Series) -> bool:
    """Whether the column holds text or other Python objects."""
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    return not is_categorical and pd.api.types.is_string_dtype(values.dtype)


def _unpack(values: pd.Series) -> pd.Series:
    """Arrow's decimals and dictionaries as Python objects, which pandas knows better."""
    is_packed = isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind == "O"
    return values.astype(object) if is_packed else values


def is_missing(values: pd.Series) -> Array:
    """Which values are missing, blank or infinite."""
    values = _unpack(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return np.append(is_missing(values.cat.categories.to_series()), True)[values.array.codes]
    if values.dtype.kind == "f":
        return ~np.isfinite(values.to_numpy(float, na_value=np.nan))
    if not is_text(values):
        return values.isna().to_numpy(bool)
    try:
        codes, labels = pd.factorize(values)
    except TypeError:
        raise ChoiceDataError(
            f"Column {values.name!r} holds lists or other containers; a cell must hold one value."
        ) from None
    return np.array([*(str(x).strip() in VOID for x in labels.tolist()), True])[codes]


def filled_rows(frame: pd.DataFrame, suspects: Array) -> Array:
    """The positions of all rows but the empty ones that spreadsheets leave, among the suspects."""
    is_blank = suspects.copy()
    for name, values in frame.items():
        if is_blank.any() and name not in frame.index.names:
            is_blank[is_blank] = is_missing(values[is_blank])
    if is_blank.all():
        raise ChoiceDataError("Every row of the data is empty.")
    return np.flatnonzero(~is_blank)


def _kind(values: pd.Series) -> str:
    """NumPy's letter for the kind of value, seeing through Python objects."""
    if values.dtype != object:
        return values.dtype.kind
    inferred = pd.api.types.infer_dtype(values)
    if inferred in ("boolean", "integer"):
        return inferred[0]
    return "f" if all(isinstance(x, Real | Decimal | np.bool_) for x in values) else "O"


def plain(values: pd.Series, rows: Array | slice = slice(None)) -> pd.Series:
    """Rows that hold no missing value, as int64, float64, bool, categories, dates or text."""
    kept = pd.Series(values.array[rows], name=values.name, dtype=values.dtype, copy=False)
    kept = _unpack(kept)
    kind = _kind(kept)
    if kind not in "biuf":
        return kept
    if kind != "f" and kept.dtype.kind in "uO" and len(kept) and abs(kept).max() >= 2**63:
        return kept
    # Narrow types would overflow in a formula's arithmetic.
    numbers = kept.to_numpy({"b": bool, "f": np.float64}.get(kind, np.int64))
    # pandas reads whole numbers as floats if a row is blank; levels should still print as 16.
    had_gaps = kind == "f" and len(kept) < len(values) and values.hasnans
    if had_gaps and ((numbers == np.round(numbers)) & (np.abs(numbers) < _EXACT)).all():
        numbers = numbers.astype(np.int64)
    return pd.Series(numbers, name=values.name, copy=False)


def as_labels(values: pd.Series) -> tuple[Array, pd.Index]:
    """A code for each row, and the sorted labels that the codes point to."""
    try:
        codes, labels = pd.factorize(values, sort=True)
    except TypeError:  # Dates among words, say, have no order of their own.
        codes, labels = pd.factorize(values.astype(str), sort=True)
    if is_text(values):
        check_spelling(labels.tolist(), values.name)
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(labels.tolist(), tupleize_cols=False)
    if labels.dtype.kind == "f" and _may_have_merged(labels.to_numpy()):
        raise ChoiceDataError(
            f"Column {values.name!r} holds ids too long for floating point, so some may have "
            f"merged. Read them as text: pandas.read_csv(..., dtype={{{values.name!r}: str}})."
        )
    return codes, labels.rename(values.name)


def _may_have_merged(ids: Array) -> bool:
    """Whether ids lie as close together as floats of their size can."""
    large = np.sort(ids[np.abs(ids) > _EXACT])
    return len(large) == 1 or bool((np.diff(large) <= 4 * np.spacing(np.abs(large[1:]))).any())


def as_numbers(values: pd.Series) -> Array:
    """The column as floats."""
    if values.dtype.kind not in "biuf":
        values = values.astype(object)
        if _kind(values) == "O":
            refuse_text(pd.Index(values.unique(), name=values.name))
    return values.to_numpy(float)


def yes_no(values: pd.Series) -> Array:
    """1 for yes, 0 for no, and another number for anything else."""
    if values.dtype.kind in "biuf":
        return values.to_numpy()
    codes, labels = pd.factorize(values)
    return np.array([_YES_NO.get(fold(x), -1) for x in labels.tolist()], dtype=np.int8)[codes]


def as_flags(values: pd.Series, purpose: str, advice: str = "") -> Array:
    """A column of 0/1, True/False or yes/no as booleans."""
    numbers = yes_no(values)
    flags = numbers == 1
    is_other = ~flags & (numbers != 0)
    if is_other.any():
        raise ChoiceDataError(
            f"Column {values.name!r}, {purpose}, must be 0/1, True/False or yes/no, but holds "
            f"{a_few(values[is_other].unique())}. {advice}".strip()
        )
    return flags
