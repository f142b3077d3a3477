"""From the array constructor's arguments to a table, so that one reader serves both."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from smchoice.data import columns
from smchoice.data.choice_data import Roles
from smchoice.errors import ChoiceDataError

ARRAY_ROLES = ("task", "person", "alt", "available", "outside_option", "weights", "freq_weights")


def exog_frame(exog: Any, names: list[str] | None = None) -> pd.DataFrame:
    """``exog`` as a table. Unnamed columns are x1, x2, ... and const, as in statsmodels."""
    if isinstance(exog, pd.Series):
        exog = exog.to_frame("x1" if exog.name is None else exog.name)
    if isinstance(exog, pd.DataFrame | dict) or hasattr(exog, "to_pandas"):
        return columns.as_frame(exog)[list(exog.keys() if isinstance(exog, dict) else exog.columns)]
    exog = np.asarray(exog)
    exog = exog[:, None] if exog.ndim == 1 else exog
    if exog.ndim != 2 or not exog.size or (names and len(names) != exog.shape[1]):
        raise ChoiceDataError(
            f"exog has the shape {exog.shape}; it needs a row for each alternative in each task, "
            "and a column for each variable."
        )
    frame = pd.DataFrame(exog)
    if names is None:
        is_one = [bool(x.iloc[0] == 1 and (x == 1).all()) for _, x in frame.items()]
        const = is_one.index(True) if any(is_one) else None
        names = [f"x{k + 1}" for k in range(exog.shape[1] - (const is not None))]
        if const is not None:
            names.insert(const, "const")
    return frame.set_axis(names, axis=1)


def add_column(frame: pd.DataFrame, values: Any, keyword: str, name: Any = None) -> Any:
    """Put an array beside the others, and return the name that it got."""
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = pd.DataFrame(values).iloc[:, 0].rename(None)
    if np.shape(values) != (len(frame),):
        raise ChoiceDataError(
            f"{keyword} must be an array with a value for each of the {len(frame):,} rows of exog, "
            f"not of shape {np.shape(values)}. To name columns instead, use from_formula."
        )
    is_labelled = isinstance(values, pd.Series) and not isinstance(frame.index, pd.RangeIndex)
    if is_labelled and not (
        isinstance(values.index, pd.RangeIndex) or values.index.equals(frame.index)
    ):
        raise ChoiceDataError(f"The indices of {keyword} and exog differ. Sort them alike.")
    if name is None:
        name = getattr(values, "name", None) or keyword
        while name in frame.columns:
            name = f"{name}_"
    frame[name] = pd.Series(values).array
    return name


def from_arrays(endog: Any, exog: Any, arrays: Roles) -> tuple[pd.DataFrame, Roles, str, list[str]]:
    """One table of all the arrays, their roles in it, and the names of endog and of exog."""
    frame = exog_frame(exog).rename(columns=str)
    names = list(frame.columns)
    if isinstance(endog, pd.Series) and len(endog) == len(frame):
        if not isinstance(exog, pd.DataFrame | pd.Series):
            frame.index = endog.index
        elif not endog.index.equals(frame.index):
            raise ChoiceDataError("The indices of endog and exog differ. Sort them alike.")
    response = add_column(frame, endog, "y")
    given = {role: getattr(arrays, role) for role in ARRAY_ROLES}
    placed = {
        role: add_column(frame, values, role)
        for role, values in given.items()
        if values is not None and not isinstance(values, bool)
    }
    return frame, replace(arrays, **placed), response, names
