"""New data for a fitted model: the same reading, less what only estimation needs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import segment_max
from smchoice.data.choice_data import ChoiceData, Roles
from smchoice.data.formula import Design, Factor
from smchoice.data.read import read_choices
from smchoice.errors import ChoiceDataError


def read_new(
    frame: pd.DataFrame,
    roles: Roles,
    design: Design,
    response: Factor | None,
    largest_set: int,
    also_needed: list[Any],
) -> ChoiceData:
    """Read new data, which may lack the columns for weights, availability, labels and persons."""
    optional = ("weights", "freq_weights", "available", "alt", "person")
    absent: dict[str, Any] = {r: None for r in optional if getattr(roles, r) not in frame.columns}
    data, _ = read_choices(frame, replace(roles, **absent), design, response, also_needed)
    if roles.person is not None and "person" in absent:
        # Task numbers that restart for each person would now merge different tasks.
        first = -segment_max(np.where(data.source < 0, -len(frame), -data.source), data.task_starts)
        order = np.argsort(first)
        is_scattered = (
            segment_max(data.source, data.task_starts)[order][:-1] > first[order][1:]
        ).any()
        if response is not None or is_scattered or data.set_sizes.max() >= 2 * largest_set:
            raise ChoiceDataError(
                f"The data have no column {roles.person!r} for person=, and without it tasks of "
                "different persons cannot be told apart. Add it."
            )
    return data
