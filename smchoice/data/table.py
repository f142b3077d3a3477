"""The user's table: taking it in, and finding its columns."""

import re
from collections.abc import Hashable
from typing import Any, NoReturn

import pandas as pd

from smchoice.errors import ChoiceDataError, a_few, did_you_mean


def as_frame(data: Any) -> pd.DataFrame:
    """The table as a DataFrame of our own, so that the caller's is never changed."""
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
        # polars and Arrow list categories as they come, so row order would pick the base level.
        for name, values in data.select_dtypes("category").items():
            if not values.cat.ordered:
                data[name] = values.cat.reorder_categories(values.cat.categories.sort_values())
    if isinstance(data, dict) and all(map(pd.api.types.is_scalar, data.values())):
        data = pd.DataFrame([data])
    if isinstance(data, dict) or getattr(getattr(data, "dtype", None), "names", None):
        try:
            data = pd.DataFrame(data)
        except ValueError as error:
            raise ChoiceDataError(f"The data do not form a table: {error}.") from None
    if not isinstance(data, pd.DataFrame):
        advice = " Read the file with pandas.read_csv." if isinstance(data, str) else ""
        raise ChoiceDataError(f"The data must be a DataFrame, not {type(data).__name__}.{advice}")
    if not len(data):
        raise ChoiceDataError("The data have no rows.")
    frame = data.copy(deep=False)
    if frame.columns.nlevels > 1:  # As pivot leaves them.
        frame.columns = ["_".join(str(x) for x in name if x != "") for name in frame.columns]
    for name in frame.index.names:
        if name is not None and name not in frame.columns:
            frame[name] = frame.index.get_level_values(name)
    return frame


def column(frame: pd.DataFrame, name: Any, purpose: str) -> pd.Series:
    """The column of that name."""
    if not isinstance(name, Hashable):
        raise ChoiceDataError(
            f"For {purpose} give the name of one column, not a {type(name).__name__}."
        )
    if name not in frame.columns:
        no_such_column(name, frame, purpose)
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise ChoiceDataError(f"{values.shape[1]} columns are named {name!r}. Rename or drop one.")
    return values


def no_such_column(name: Any, frame: pd.DataFrame, purpose: str) -> NoReturn:
    """Explain that a column is absent, and the likeliest reason."""
    advice = did_you_mean(name, frame.columns)
    if not advice.startswith("Did") or frame.shape[1] == 1:
        advice += " If those are not the file's columns, check read_csv's sep= and skiprows=."
    wide = columns_with_stub(name, frame)
    if len(wide) > 1:
        advice += f" If {a_few(wide, 3)} belong to alternatives, reshape with wide_to_long."
    raise ChoiceDataError(f"The data have no column {name!r} for {purpose}. {advice}")


def columns_with_stub(stub: Any, frame: pd.DataFrame) -> list[Any]:
    """The columns that look like one alternative's attribute, as ``ic.gc`` does for ``ic``."""
    part = re.escape(str(stub))
    return [x for x in frame if re.fullmatch(rf"{part}([\W_].+|\d+)|.+[\W_]{part}", str(x))]
