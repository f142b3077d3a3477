"""New data for a fitted model: the same reading, less what only estimation needs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import segment_max
from smchoice.data.choice_data import ChoiceData, Roles
from smchoice.data.formula import Design, Factor
from smchoice.data.read import read_choices
from smchoice.data.sample import Sample
from smchoice.data.table import no_such_column
from smchoice.data.text import fold
from smchoice.errors import ChoiceDataError

OPTIONAL_ROLES = ("weights", "freq_weights", "available", "alt", "person", "worst")


def read_new(
    frame: pd.DataFrame,
    roles: Roles,
    design: Design,
    response: Factor | None,
    sample: Sample,
    also_needed: list[Any],
) -> ChoiceData:
    """Read new data, which may lack the columns for weights, availability, labels and persons."""
    absent: dict[str, Any] = {}
    for role in OPTIONAL_ROLES:
        name = getattr(roles, role)
        if name is not None and name not in frame.columns:
            if fold(name) in map(fold, frame.columns):  # It is there, but misspelt.
                no_such_column(name, frame, f"{role}=")
            absent[role] = None
        elif name is not None and "weights" in role and np.all(frame[name].isna()):
            absent[role] = None
    if "worst" in absent:
        absent["best_worst"] = "sequential"
    if "alt" in absent and response is not None and response.outside_labels is not None:
        no_such_column(roles.alt, frame, "alt=")
    needs_person = ChoiceDataError(
        f"The data have no column {roles.person!r} for person=, and without it tasks of "
        "different persons cannot be told apart. Add it."
    )
    if "person" in absent and response is not None:
        raise needs_person
    data, _ = read_choices(
        frame, replace(roles, **absent), design, response, also_needed, sample.tasks_restart
    )
    if "person" in absent and sample.tasks_restart and _may_have_merged(data, sample.largest_set):
        raise needs_person
    return data


def _may_have_merged(data: ChoiceData, largest_set: int) -> bool:
    """Whether tasks look like those of several persons under one number."""
    if data.alts is not None:  # Then no label appears twice in a task.
        return False
    first, last = data.source[data.task_starts[:-1]], segment_max(data.source, data.task_starts)
    order = np.argsort(first)
    is_scattered = (last[order][:-1] > first[order][1:]).any()
    n_outside = int(data.roles.outside_option is True)
    is_double = data.set_sizes.max() - n_outside >= 2 * (largest_set - n_outside)
    return bool(is_scattered or is_double)
