"""From the array constructor's arguments to a table, so that one reader serves both."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from smchoice.data.choice_data import Roles
from smchoice.data.table import as_frame
from smchoice.errors import ChoiceDataError

ARRAY_ROLES = (
    "task",
    "person",
    "alt",
    "available",
    "outside_option",
    "weights",
    "freq_weights",
    "worst",
    "would_buy",
)


def exog_frame(exog: Any, names: list[str] | None = None) -> pd.DataFrame:
    """``exog`` as a table. Unnamed columns are x1, x2, ... and const, as in statsmodels."""
    if isinstance(exog, pd.Series):
        exog = exog.to_frame("x1" if exog.name is None else exog.name)
    if isinstance(exog, dict) or hasattr(exog, "columns"):
        # Without the columns that `as_frame` makes of a named index.
        return as_frame(exog).iloc[:, : len(getattr(exog, "columns", exog))].copy(deep=False)
    if names is None and hasattr(exog, "design_info"):
        names = exog.design_info.column_names
    # In a list, NumPy would turn all the numbers into text if one value were text.
    exog = np.array(exog, dtype=object) if isinstance(exog, list) else np.asanyarray(exog)
    exog = exog[:, None] if exog.ndim == 1 else exog
    if exog.ndim != 2 or not exog.size or (names and len(names) != exog.shape[1]):
        raise ChoiceDataError(
            f"exog has the shape {exog.shape}; it needs a row for each alternative in each task, "
            f"and a column for each variable{f' ({len(names)})' if names else ''}."
        )
    frame = pd.DataFrame(exog)
    if names is None:
        is_one = [bool(x.iloc[:1].isin([1]).all() and x.isin([1]).all()) for _, x in frame.items()]
        names = [f"x{k + 1}" for k in range(exog.shape[1] - any(is_one))]
        if any(is_one):
            names.insert(is_one.index(True), "const")
    return frame.set_axis(names, axis=1)


def add_column(frame: pd.DataFrame, values: Any, keyword: str, name: Any = None) -> Any:
    """Put an array beside the others, and return the name that it got."""
    values = values.to_pandas() if hasattr(values, "to_pandas") else values
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = pd.DataFrame(values).iloc[:, 0].rename(None)
    if np.shape(values) != (len(frame),):
        raise ChoiceDataError(
            f"{keyword} must be an array with a value for each of the {len(frame):,} rows of exog, "
            f"not of shape {np.shape(values)}. To name columns instead, use from_formula."
        )
    if isinstance(values, pd.Series) and _conflict(values.index, frame.index):
        raise ChoiceDataError(
            f"The indices of {keyword} and exog differ, so their rows may not match. Sort them "
            "alike; or pass .to_numpy() if the rows are in the same order."
        )
    if name is None:
        name = getattr(values, "name", None) or keyword
        while name in frame.columns:
            name = f"{name}_"
    frame[name] = pd.Series(values).array
    return name


def _conflict(one: pd.Index, other: pd.Index) -> bool:
    """Whether matching rows by label could give something else than matching by position."""
    if one.equals(other):
        return False
    default = pd.RangeIndex(len(one))
    if not (one.equals(default) or other.equals(default)):
        return True
    return one.is_unique and other.is_unique and bool(one.isin(other).all())


def add_roles(frame: pd.DataFrame, roles: Roles, arrays: dict[str, Any]) -> Roles:
    """Put the arrays for these roles in the table, and name them in the roles."""
    placed = {
        role: add_column(frame, values, role)
        for role, values in arrays.items()
        if values is not None and not isinstance(values, bool | np.bool_)
    }
    return replace(roles, **arrays | placed)


def from_arrays(endog: Any, exog: Any, arrays: Roles) -> tuple[pd.DataFrame, Roles, str, list[str]]:
    """One table of all the arrays, their roles in it, and the names of endog and of exog."""
    frame = exog_frame(exog).rename(columns=str)
    names = list(frame.columns)
    has_index = isinstance(exog, pd.DataFrame | pd.Series)
    if not has_index and isinstance(endog, pd.Series) and len(endog) == len(frame):
        frame.index = endog.index
    response = add_column(frame, endog, "y")
    roles = add_roles(frame, arrays, {role: getattr(arrays, role) for role in ARRAY_ROLES})
    return frame, roles, response, names
