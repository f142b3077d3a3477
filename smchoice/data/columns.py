"""Single columns, from whatever type they arrive in to numbers, flags or labels."""

import re
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError, a_few, did_you_mean

_YES_NO = {"yes": 1, "true": 1, "y": 1, "1": 1, "1.0": 1}
_YES_NO |= {"no": 0, "false": 0, "n": 0, "0": 0, "0.0": 0}
_NUMBER_AS_TEXT = re.compile(
    r"[-+\u2212(]?\s*[$€£¥]?\s*[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[$€£¥%]?\)?"
)
_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")


def as_frame(data: Any) -> pd.DataFrame:
    """The table as a DataFrame of our own, so that the caller's is never changed."""
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if isinstance(data, dict):
        data = pd.DataFrame(data)
    if not isinstance(data, pd.DataFrame):
        raise ChoiceDataError(f"The data must be a DataFrame, not {type(data).__name__}.")
    if data.empty:
        raise ChoiceDataError("The data have no rows.")
    frame = data.copy(deep=False)
    for name in frame.index.names:
        if name is not None and name not in frame.columns:
            frame[name] = frame.index.get_level_values(name)
    return frame


def no_such_column(name: Any, frame: pd.DataFrame, purpose: str) -> NoReturn:
    """Explain that a column is absent, and the likeliest reason."""
    header = str(frame.columns[-1])
    separator = next((mark for mark in ";\t|," if header.count(mark) > 1), None)
    if separator and str(name) in header:
        advice = (
            f"The whole header, {header!r}, was read as one column: use "
            f"pandas.read_csv(..., sep={separator!r}), with decimal=',' if the file has "
            "decimal commas."
        )
    elif sum(str(column).startswith("Unnamed: ") for column in frame) > frame.shape[1] / 2:
        advice = "The header is not the file's first line: use pandas.read_csv(..., skiprows=...)."
    elif any(str(column).strip() == name for column in frame):
        advice = "The header has stray spaces: use data.columns = data.columns.str.strip()."
    else:
        advice = did_you_mean(name, frame.columns)
    raise ChoiceDataError(f"The data have no column {name!r} for {purpose}. {advice}")


def column(frame: pd.DataFrame, name: Any, purpose: str) -> pd.Series:
    """The column of that name."""
    if not isinstance(name, Hashable) or isinstance(name, pd.Series):
        raise ChoiceDataError(
            f"For {purpose} give the name of a column, not a {type(name).__name__}."
        )
    if name not in frame.columns:
        no_such_column(name, frame, purpose)
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise ChoiceDataError(f"{values.shape[1]} columns are named {name!r}. Rename or drop one.")
    return values


def is_text(values: pd.Series) -> bool:
    """Whether the column holds text or other Python objects."""
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    return not is_categorical and pd.api.types.is_string_dtype(values.dtype)


def is_missing(values: pd.Series) -> Array:
    """Which values are missing, blank or infinite."""
    if values.dtype.kind == "f":
        return ~np.isfinite(values.to_numpy(float, na_value=np.nan))
    missing = values.isna().to_numpy()
    if is_text(values):
        void = [x for x in values.dropna().unique() if str(x).strip() in ("", "inf", "-inf")]
        if void:
            return missing | values.isin(void).to_numpy()
    return missing


def plain(values: pd.Series, rows: Array | slice = slice(None)) -> pd.Series:
    """Rows that hold no missing value, as int64, float64, bool, categories, dates or text."""
    kept = pd.Series(values.array[rows], name=values.name, copy=False)
    if isinstance(kept.dtype, pd.CategoricalDtype):
        return kept
    kind = kept.dtype.kind
    if kept.dtype == object:
        inferred = pd.api.types.infer_dtype(kept)
        if inferred == "integer" and np.abs(kept).max() >= 2**63:
            return kept
        kind = {"boolean": "b", "integer": "i"}.get(inferred, kind)
        kind = "f" if inferred in _NUMERIC_OBJECTS[1:] else kind
    if kind not in "biuf" or kept.dtype == np.uint64:
        return kept
    # Narrow types would overflow in a formula's arithmetic.
    numbers = kept.to_numpy({"b": bool, "f": np.float64}.get(kind, np.int64))
    # pandas reads whole numbers as floats if a row is blank; levels should still print as 16.
    is_exact = kind == "f" and len(kept) < len(values) and np.abs(numbers).max() < 2**53
    if is_exact and values.hasnans and (numbers == np.round(numbers)).all():
        numbers = numbers.astype(np.int64)
    return pd.Series(numbers, name=values.name, copy=False)


def check_spelling(labels: Any, name: Any) -> None:
    """Refuse labels that differ only in case or spaces: most likely they mean one thing."""
    seen: dict[str, Any] = {}
    for label in np.asarray(labels, dtype=object):
        other = seen.setdefault(" ".join(str(label).split()).casefold(), label)
        if other is not label:
            raise ChoiceDataError(
                f"Column {name!r} has labels that differ only in case, spaces or type: {other!r} "
                f"and {label!r}. Clean them, as in data[{name!r}] = data[{name!r}].astype(str)"
                ".str.strip().str.lower(). If they do differ, make the column a pandas Categorical."
            )


def check_not_numbers(values: pd.Series, always: bool = False) -> None:
    """Refuse numbers that were read as text, which a formula would turn into dummies."""
    counts = values.value_counts()
    texts = [str(label).strip() for label in counts.index]
    numeric = np.array([bool(_NUMBER_AS_TEXT.fullmatch(text)) for text in texts])
    if always or counts[numeric].sum() > len(values) / 2:
        name, strays = values.name, counts.index[~numeric]
        raise ChoiceDataError(
            f"Column {name!r} holds text, not numbers: "
            f"{a_few(strays if len(strays) else counts.index)}. For decimal commas use "
            "pandas.read_csv(..., decimal=','); otherwise remove symbols and stray words, then "
            f"use pandas.to_numeric(data[{name!r}]). If the values are categories, write C({name})."
        )


def as_labels(values: pd.Series) -> tuple[Array, pd.Index]:
    """A code for each row, and the sorted labels that the codes point to."""
    if values.dtype.kind == "f" and np.abs(values).max() > 2**53:
        raise ChoiceDataError(
            f"Column {values.name!r} holds ids too long for floating point, so some may have "
            f"merged. Read them as text: pandas.read_csv(..., dtype={{{values.name!r}: str}})."
        )
    codes, labels = pd.factorize(values, sort=True)
    if is_text(values):
        check_spelling(labels, values.name)
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(labels.tolist(), tupleize_cols=False)
    return codes, labels.rename(values.name)


def as_numbers(values: pd.Series) -> Array:
    """The column as floats."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = plain(values.astype(object))
    if values.dtype.kind not in "biuf":
        check_not_numbers(values, always=True)
    return values.to_numpy(float)


def _yes_no(values: pd.Series) -> Array:
    """1 for yes, 0 for no, and another number for anything else."""
    if values.dtype.kind in "biuf":
        return values.to_numpy()
    codes, labels = pd.factorize(values)
    return np.array([_YES_NO.get(str(x).strip().lower(), -1) for x in labels])[codes]


def is_yes(values: pd.Series) -> Array:
    """Which values are 1, True or yes."""
    return _yes_no(values) == 1


def as_flags(values: pd.Series, purpose: str, advice: str = "") -> Array:
    """A column of 0/1, True/False or yes/no as booleans."""
    numbers = _yes_no(values)
    flags = numbers == 1
    if not (flags | (numbers == 0)).all():
        raise ChoiceDataError(
            f"Column {values.name!r}, {purpose}, must be 0/1, True/False or yes/no, but holds "
            f"{a_few(values.unique())}. {advice}".strip()
        )
    return flags
