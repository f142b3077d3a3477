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
    advice = _how_the_file_was_misread(str(name), frame) or did_you_mean(name, frame.columns)
    wide = columns_with_stub(name, frame)
    if len(wide) > 1:
        advice += f" If {a_few(wide, 3)} belong to alternatives, reshape with wide_to_long."
    raise ChoiceDataError(f"The data have no column {name!r} for {purpose}. {advice}")


def columns_with_stub(stub: Any, frame: pd.DataFrame) -> list[Any]:
    """The columns that look like one alternative's attribute, as ``ic.gc`` does for ``ic``."""
    part = re.escape(str(stub))
    return [x for x in frame if re.fullmatch(rf"{part}([\W_].+|\d+)|.+[\W_]{part}", str(x))]


def _how_the_file_was_misread(name: str, frame: pd.DataFrame) -> str | None:
    headers = [str(header) for header in frame.columns]
    for header in headers:
        separator = next((mark for mark in ";\t|," if header.count(mark) > 1), None)
        if separator and name in header:
            return (
                f"The whole header, {header!r}, was read as one column: use "
                f"pandas.read_csv(..., sep={separator!r}), with decimal=',' if the file has "
                "decimal commas."
            )
        if header.strip() == name != header:
            return "The header has stray spaces: use data.columns = data.columns.str.strip()."
        if header.lstrip("\ufeff\xef\xbb\xbf") == name != header:
            return "It hides behind a byte-order mark: use read_csv(..., encoding='utf-8-sig')."
    is_unnamed = sum(header.startswith("Unnamed: ") for header in headers) > len(headers) / 2
    # pandas puts the fields for which the first line has no names in the index.
    if is_unnamed or (frame.index.nlevels > 1 and not any(frame.index.names)):
        return "The header is not the file's first line: use pandas.read_csv(..., skiprows=...)."
    return None
