"""The saved form of models and results: plain, versioned data.

A pickle holds one reference to our code, ``smchoice.storage.restore``, and otherwise only
dicts, lists, text, numbers and bytes. So it depends neither on where our classes live nor
on the versions of NumPy and pandas. Never move or rename ``restore``.
"""

import datetime
import importlib
import operator
import pickle
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from smchoice.errors import ChoiceDataError, warn

FORMAT = 2

Class = TypeVar("Class", bound=type)
# For each record's tag: its class, and the attribute that each saved key stands for.
SCHEMAS: dict[str, tuple[type, dict[str, str]]] = {}
_TAGS: dict[type, str] = {}


def schema(tag: str, keys: str, **renamed: str) -> Callable[[Class], Class]:
    """Let a class be saved as a record with this tag and these keys, which never change.

    A key is the name of an attribute and of the constructor's keyword. Where those have been
    renamed since, ``renamed`` gives the new name for the key.
    """

    def register(cls: Class) -> Class:
        SCHEMAS[tag], _TAGS[cls] = (cls, {key: renamed.get(key, key) for key in keys.split()}), tag
        return cls

    return register


def build(tag: str, values: dict[str, Any]) -> Any:
    """The object that a record stands for."""
    cls, attributes = SCHEMAS[tag]
    return cls(**{attributes[key]: value for key, value in values.items()})


def reduce(model: type, state: dict[str, Any]) -> tuple[Any, ...]:
    """What ``__reduce__`` returns for a model of this class, or for its results."""
    ours = next(c for c in model.__mro__ if c.__module__.startswith("smchoice."))
    content = pickle.dumps(encode(state), protocol=4)
    saved = {
        "format": FORMAT,
        "model": ours.__name__,
        "state": content,
        "crc32": zlib.crc32(content),
    }
    saved["subclass"] = None if model is ours else [model.__module__, model.__qualname__]
    return restore, (saved,)


def restore(saved: dict[str, Any]) -> Any:
    """Rebuild a model or results from their saved form."""
    if saved["format"] > FORMAT:
        raise ChoiceDataError(
            f"These results are in format {saved['format']}, and this release reads up to "
            f"format {FORMAT}. Upgrade smchoice."
        )
    # The models lie above this module, so they are found by name.
    models = importlib.import_module("smchoice.models.saved")
    model = models.find(saved["model"])
    if saved["format"] == 1:
        return model.restore(models.from_format_1(saved["model"], decode(saved["state"])))
    if zlib.crc32(saved["state"]) != saved["crc32"]:
        raise ChoiceDataError("These results are damaged. Restore a copy of them, or fit again.")
    if saved["subclass"]:
        module, name = saved["subclass"]
        try:
            model = operator.attrgetter(name)(importlib.import_module(module))
        except (ImportError, AttributeError):
            warn(f"{module}.{name} is not defined, so these results open as a {model.__name__}'s.")
    return model.restore(decode(pickle.loads(saved["state"])))


def is_plain(value: Any) -> bool:
    """Whether `encode` would keep the value whole."""
    if isinstance(value, dict | list | tuple):
        return all(map(is_plain, value.items() if isinstance(value, dict) else value))
    return (
        value is None
        or np.isscalar(value)
        or isinstance(value, np.ndarray | pd.Series | pd.DataFrame)
    )


def encode(value: Any) -> Any:
    """The value as built-in types. Anything but a scalar or a list becomes a tagged tuple."""
    if type(value) in _TAGS:
        tag, value = _TAGS[type(value)], getattr(value, "for_saving", lambda: value)()
        return "record", tag, {key: encode(getattr(value, a)) for key, a in SCHEMAS[tag][1].items()}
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
    if isinstance(value, sparse.csr_array):
        return (
            "sparse",
            encode([value.data, value.indices, value.indptr]),
            list(map(int, value.shape)),
        )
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
        case ("record", tag, values):
            return build(tag, {key: decode(value) for key, value in values.items()})
        case ("array", dtype, shape, content):
            return np.frombuffer(content, dtype).reshape(shape).copy()
        case ("sparse", parts, shape):
            return sparse.csr_array(tuple(decode(parts)), shape)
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
