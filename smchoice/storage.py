"""The saved form of models and results: plain, versioned data.

A pickle holds one reference to our code, ``smchoice.storage.restore``, and otherwise only
dicts, lists, text, numbers and bytes. So it depends neither on where our classes live nor
on the versions of NumPy and pandas. Never move or rename ``restore``.
"""

import datetime
import importlib
from typing import Any

import numpy as np
import pandas as pd

from smchoice.errors import ChoiceDataError

FORMAT = 1


def reduce(model: str, state: dict[str, Any]) -> tuple[Any, ...]:
    """What ``__reduce__`` returns for a model, known by its public name, or its results."""
    return restore, ({"format": FORMAT, "model": model, "state": encode(state)},)


def restore(saved: dict[str, Any]) -> Any:
    """Rebuild a model or results from their saved form."""
    if saved["format"] > FORMAT:
        raise ChoiceDataError(
            f"These results are in format {saved['format']}, and this release reads up to "
            f"format {FORMAT}. Upgrade smchoice."
        )
    model = getattr(importlib.import_module("smchoice"), saved["model"])
    return model._restore(decode(saved["state"]))


def encode(value: Any) -> Any:
    """The value as built-in types. Anything but a scalar or a list becomes a tagged tuple."""
    if isinstance(value, pd.DataFrame):
        columns = [encode(value.iloc[:, k].array) for k in range(value.shape[1])]
        return "frame", columns, encode(value.columns), encode(value.index)
    if isinstance(value, pd.Series):
        return "series", encode(value.array), encode(value.index), encode(value.name)
    if isinstance(value, pd.RangeIndex):
        return "range", value.start, value.stop, value.step, encode(value.name)
    if isinstance(value, pd.Index):
        levels = [encode(value.get_level_values(k).array) for k in range(value.nlevels)]
        return "index", levels, encode(list(value.names))
    if isinstance(value, pd.Categorical):
        return "categorical", encode(value.codes), encode(value.categories), bool(value.ordered)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return "array", value.dtype.str, list(value.shape), value.tobytes()
    if isinstance(value, np.ndarray | pd.api.extensions.ExtensionArray):
        return _encode_column(value)
    if isinstance(value, dict):
        return "dict", [[encode(key), encode(item)] for key, item in value.items()]
    if isinstance(value, tuple):
        return "tuple", [encode(item) for item in value]
    if isinstance(value, list | set | frozenset | range):
        return [encode(item) for item in value]
    return _encode_scalar(value)


def _encode_column(column: Any) -> Any:
    if np.asarray(column[:0]).dtype != object and not isinstance(column, np.ndarray):
        values = np.asarray(column)
        # Whole numbers with gaps would come out as floats, which cannot hold long ids.
        if values.dtype != object and (values.dtype.kind == "f") == (column.dtype.kind == "f"):
            return encode(values)
    try:
        codes, labels = pd.Series(column, dtype=column.dtype).factorize()
    except TypeError:  # Cells that are lists, say, in a column that no model can use.
        codes, labels = np.arange(len(column)), column
    return "labels", encode(codes.astype(np.int32)), encode(list(labels))


def _encode_scalar(value: Any) -> Any:
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, datetime.datetime | np.datetime64):
        return "timestamp", pd.Timestamp(value).isoformat()
    if isinstance(value, datetime.date):
        return "date", value.isoformat()
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "timedelta", pd.Timedelta(value).isoformat()
    if isinstance(value, pd.Interval):
        return "interval", encode(value.left), encode(value.right), value.closed
    if isinstance(value, pd.Period):
        return "period", str(value), value.freqstr
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (bool, int, float, str, bytes):
        return value
    return float(value) if hasattr(value, "__float__") else str(value)


def decode(saved: Any) -> Any:
    """Undo `encode`."""
    match saved:
        case list():
            return [decode(item) for item in saved]
        case ("array", dtype, shape, content):
            return np.frombuffer(content, dtype).reshape(shape).copy()
        case ("labels", codes, labels):
            return np.fromiter([*decode(labels), None], object)[decode(codes)]
        case ("categorical", codes, categories, ordered):
            return pd.Categorical.from_codes(decode(codes), decode(categories), ordered)
        case ("range", start, stop, step, name):
            return pd.RangeIndex(start, stop, step, name=decode(name))
        case ("index", [level], [name]):
            return pd.Index(decode(level), name=decode(name), tupleize_cols=False)
        case ("index", levels, names):
            return pd.MultiIndex.from_arrays(decode(levels), names=decode(names))
        case ("series", values, index, name):
            return pd.Series(decode(values), decode(index), name=decode(name))
        case ("frame", columns, names, index):
            frame = pd.DataFrame(dict(enumerate(decode(columns))), index=decode(index))
            return frame.set_axis(decode(names), axis=1)
        case ("dict", items):
            return dict(decode(items))
        case ("tuple", items):
            return tuple(decode(items))
        case ("timestamp", text):
            return pd.Timestamp(text)
        case ("timedelta", text):
            return pd.Timedelta(text)
        case ("date", text):
            return datetime.date.fromisoformat(text)
        case ("interval", left, right, closed):
            return pd.Interval(decode(left), decode(right), closed)
        case ("period", text, frequency):
            return pd.Period(text, frequency)
    return saved
