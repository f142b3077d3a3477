"""Finding the chosen row of each task."""

import numpy as np
import pandas as pd

from smchoice.arrays import Array, segment_sum, varies_within
from smchoice.data import columns
from smchoice.data.choice_data import Roles
from smchoice.data.tasks import Tasks
from smchoice.errors import ChoiceDataError, a_few, did_you_mean


def _by_label(response: pd.Series, alts: pd.Series, tasks: Tasks, roles: Roles) -> Array | None:
    """The chosen rows, if the response repeats the chosen label on each task's rows."""
    codes, labels = pd.factorize(response)
    if len(codes) == len(tasks.task_ids) or varies_within(codes, tasks.starts).any():
        return None
    alt_codes, alt_labels = pd.factorize(alts)
    position = {label: k for k, label in enumerate(alt_labels.tolist())}
    found = np.array([position.get(label, -1) for label in labels.tolist()])
    if (found < 0).all():
        return None
    # Only an outside option without rows can have a label that is not among the alternatives.
    foreign = labels[found < 0]
    if len(foreign) > (roles.outside_option is True):
        raise ChoiceDataError(
            f"The response {response.name!r} holds {a_few(foreign)}, which is no label in "
            f"{alts.name!r}, in {tasks.name(tasks.having(found[codes] < 0))}. "
            f"{did_you_mean(foreign[0], alt_labels)}"
        )
    columns.check_spelling([*alt_labels, *foreign], response.name)
    is_chosen = found[codes] == alt_codes
    absent = tasks.having(found[codes] >= 0) & ~tasks.having(is_chosen)
    if absent.any():
        raise ChoiceDataError(
            f"The alternative that {response.name!r} names is unavailable, or has no row, in "
            f"{tasks.name(absent)}. Correct or remove those tasks."
        )
    return is_chosen


def chosen_rows(response: pd.Series, alts: pd.Series | None, tasks: Tasks, roles: Roles) -> Array:
    """Which rows were chosen, from flags or from the chosen alternative's label."""
    is_chosen = None if alts is None else _by_label(response, alts, tasks, roles)
    if is_chosen is not None:
        return is_chosen
    return columns.as_flags(
        response,
        "the response",
        "Mark the chosen row of each task with 1 and the others with 0, or repeat the chosen "
        "label on the task's rows and pass alt=. Shares and counts are not choices: give each "
        "choice a task, with freq_weights=. For rankings see explode_ranks; for one row a task, "
        "wide_to_long.",
    )


def check_one_choice(is_chosen: Array, tasks: Tasks, roles: Roles) -> None:
    """Refuse tasks with several chosen rows, or with none where nothing else was on offer."""
    n_chosen = segment_sum(is_chosen.astype(np.int64), tasks.starts)
    if (n_chosen > 1).any():
        advice = "Check the task ids; for rankings see explode_ranks."
        if roles.person is None:
            advice = "If task numbers restart for each person, pass person= as well."
        raise ChoiceDataError(f"Several rows are chosen in {tasks.name(n_chosen > 1)}. {advice}")
    if roles.outside_option is not True and (n_chosen == 0).any():
        raise ChoiceDataError(
            f"No row is chosen in {tasks.name(n_chosen == 0)}. If 'none of these' was an answer, "
            "pass outside_option=True; if the tasks went unanswered, drop them."
        )
