"""The ``subset`` keyword."""

from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.data.formula import Factor
from smchoice.data.response import marked_rows
from smchoice.errors import ChoiceDataError, a_few


def subset_rows(frame: pd.DataFrame, subset: Any) -> Array:
    """The positions of the rows that a mask, index labels or a slice of labels select."""
    subset = subset(frame) if callable(subset) else subset
    if isinstance(subset, slice):
        rows = pd.Series(np.arange(len(frame)), frame.index).loc[subset].to_numpy()
    elif not pd.api.types.is_list_like(subset):
        raise ChoiceDataError(
            f"subset={subset!r} must be a mask, as in subset=data.price < 2, or index labels."
        )
    else:
        given = subset if isinstance(subset, pd.Series) else pd.Series(list(subset))
        is_mask = pd.api.types.infer_dtype(given) == "boolean" or (
            len(given) == len(frame) > 2 and given.isin([0, 1]).all()
        )
        rows = _by_mask(frame, given, given is subset) if is_mask else _by_label(frame, given)
    if not len(rows):
        raise ChoiceDataError("subset= selects no rows.")
    return rows


def _by_mask(frame: pd.DataFrame, mask: pd.Series, is_labelled: bool) -> Array:
    if is_labelled and not mask.index.equals(frame.index):
        if not (mask.index.is_unique and frame.index.isin(mask.index).all()):
            raise ChoiceDataError("The indices of subset= and the data differ. Build it from them.")
        mask = mask.reindex(frame.index)
    if len(mask) != len(frame):
        raise ChoiceDataError(f"subset= has {len(mask):,} values for {len(frame):,} rows.")
    # As in pandas, a comparison with a missing value selects nothing.
    return np.flatnonzero(mask.to_numpy(bool, na_value=False))


def _by_label(frame: pd.DataFrame, labels: pd.Series) -> Array:
    if not frame.index.is_unique:
        raise ChoiceDataError(
            "The data's index has duplicates, so labels in subset= do not say which rows are "
            "meant. Give a mask, as in subset=data.price < 2."
        )
    rows = frame.index.get_indexer(labels.tolist())
    if (rows < 0).any():
        raise ChoiceDataError(f"subset= holds {a_few(labels[rows < 0])}, not in the data's index.")
    return rows


def check_choices_kept(
    data: ChoiceData, response: Factor, whole: pd.DataFrame, rows: Array
) -> None:
    """Refuse a subset that takes the chosen row from a task, which would read as "none"."""
    roles = data.roles
    if roles.outside_option is not True or roles.task is None:
        return
    if response.outside_labels is not None:
        return
    left_out = np.setdiff1d(np.arange(len(whole)), rows)
    lost = left_out[marked_rows(response, whole, left_out)]
    ids = whole[[name for name in (roles.person, roles.task) if name is not None]]
    kept = rows[data.source[data.task_starts[:-1]]]
    has_lost = pd.MultiIndex.from_frame(ids.iloc[kept]).isin(
        pd.MultiIndex.from_frame(ids.iloc[lost])
    )
    has_lost &= data.is_outside[data.chosen_rows]
    if has_lost.any():
        raise ChoiceDataError(
            f"subset= removes the chosen row of {data.name_tasks(np.flatnonzero(has_lost))}, "
            "which would then count as 'none of these'. Leave out those tasks whole."
        )
