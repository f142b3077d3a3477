"""Sampling and frequency weights, one for each task."""

import numpy as np

from smchoice.arrays import Array, varies_within
from smchoice.data import columns
from smchoice.data.limits import MAX_COUNT, MAX_VALUE
from smchoice.data.screening import Screen
from smchoice.data.tasks import Tasks
from smchoice.errors import ChoiceDataError


def read_weights(screen: Screen, offered: Tasks, role: str) -> Array | None:
    """Each task's value in the column for ``role``: "weights" or "freq_weights"."""
    name = getattr(screen.roles, role)
    if name is None:
        return None

    def refuse(tasks: Array, fault: str, advice: str) -> None:
        if tasks.any():
            where = offered.name(tasks)
            raise ChoiceDataError(f"{name!r}, for {role}=, {fault} in {where}. {advice}")

    # Only a "none" row can still lack its weight.
    has_value = ~columns.is_missing(screen.frame[name])[offered.rows]
    refuse(~offered.having(has_value), "is missing", "Fill it in.")
    given = offered.keep_rows(has_value)
    values = columns.as_numbers(given.read(screen.frame[name]))
    refuse(given.having(values < 0), "is negative", "Weights must be zero or more.")
    refuse(
        varies_within(values, given.starts),
        "varies between the rows",
        "A weight belongs to a whole task: repeat it on each of the task's rows.",
    )
    weights = values[given.starts[:-1]]
    most = MAX_COUNT if role == "freq_weights" else MAX_VALUE
    refuse(weights > most, f"is past the limit of {most:.0e}", "Check its units.")
    if role == "freq_weights":
        advice = "It counts repeats; for sampling weights use weights=."
        refuse(weights != np.round(weights), "is not a whole number", advice)
    if not weights.any():
        raise ChoiceDataError(f"{name!r}, for {role}=, is zero in every task.")
    return weights
