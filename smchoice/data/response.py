"""Finding the chosen row of each task, from flags or from the chosen alternative's label."""

import numpy as np
import pandas as pd

from smchoice.arrays import Array, segment_sum, varies_within
from smchoice.data import columns, text
from smchoice.data.alternatives import Alternatives
from smchoice.data.formula import Factor
from smchoice.data.screening import Screen
from smchoice.data.tasks import Tasks
from smchoice.errors import ChoiceDataError, a_few, did_you_mean

_ACCEPTED = (
    "Mark the chosen row of each task with 1 and the others with 0, or repeat the chosen label on "
    "the task's rows and pass alt=. For counts or shares pass response='counts' or "
    "response='shares'. For rankings see explode_ranks; for one row a task, wide_to_long."
)


def chosen_rows(
    response: Factor, screen: Screen, offered: Tasks, alts: Alternatives | None, learn: bool
) -> Array:
    """Which offered rows were chosen. With ``learn``, the response remembers its form."""
    values, advice = response_values(response, screen.frame, offered.rows), _ACCEPTED
    if alts is not None and not _are_flags(values, offered, response):
        codes, labels = pd.factorize(values)
        varies = varies_within(codes, offered.starts)
        is_known = text.locate(labels.tolist(), alts.labels.tolist()) >= 0
        is_none = text.locate(labels.tolist(), response.outside_labels or []) >= 0
        if not varies.any() and (is_known | is_none).any():
            return _by_label(response, codes, labels, screen, offered, alts, learn)
        if is_known.any():
            advice += f" As a label it differs within {offered.name(varies)}.{offered.restart_hint}"
        elif not varies.any():
            raise ChoiceDataError(
                f"The response {response.code!r} holds {a_few(labels)}, but the alternatives in "
                f"{alts.labels.name!r} are {a_few(alts.labels)}. Spell them alike."
            )
    is_chosen = columns.as_flags(values, "the response", advice)
    _check_available(response, screen)
    _check_one_choice(is_chosen, screen, offered, response.code)
    return is_chosen


def response_values(response: Factor, frame: pd.DataFrame, rows: Array) -> pd.Series:
    """The response in these rows of the table."""
    variables = {name: columns.plain(frame[name], rows) for name in response.variables}
    return response.series(variables, len(rows))


def marked_rows(response: Factor, frame: pd.DataFrame, rows: Array) -> Array:
    """Which of these rows, where the response may be missing, are flagged as chosen."""
    is_marked = np.ones(len(rows), bool)
    for name in response.variables:
        is_marked &= ~columns.is_missing(frame[name].iloc[rows])
    if is_marked.any():
        values = response_values(response, frame, rows[is_marked])
        is_marked[is_marked] = columns.yes_no(values) == 1
    return is_marked


def _are_flags(values: pd.Series, offered: Tasks, response: Factor) -> bool:
    """Whether to read the response as yes and no. Alternatives may be labelled 0 and 1 too."""
    numbers = columns.yes_no(values)
    is_yes = numbers == 1
    if not (is_yes | (numbers == 0)).all():
        return False
    if varies_within(is_yes, offered.starts).any():
        return True
    if response.outside_labels is not None:
        return False
    return bool(is_yes.all() or is_yes.sum() == offered.having(is_yes).sum())


def _by_label(
    response: Factor,
    codes: Array,
    labels: pd.Index,
    screen: Screen,
    offered: Tasks,
    alts: Alternatives,
    learn: bool,
) -> Array:
    found = text.locate(labels.tolist(), alts.labels.tolist())
    is_foreign = found < 0
    if is_foreign.any():
        # The label of an alternative that is never available does not mean "none of these".
        everywhere = screen.frame[screen.roles.alt].dropna().unique().tolist()
        is_foreign &= text.locate(labels.tolist(), everywhere) < 0
    foreign = labels[is_foreign].tolist()
    # Only an outside option without rows can have a label that is not among the alternatives.
    allowed = response.outside_labels or foreign[: int(screen.roles.outside_option is True)]
    if (text.locate(foreign, allowed) < 0).any():
        advice = (
            "If such tasks went unanswered, drop them. One such label can instead mean 'none of "
            "these', with outside_option=True."
        )
        raise ChoiceDataError(
            f"The response {response.code!r} holds {a_few(foreign)}, not found in "
            f"{alts.labels.name!r}, in {offered.name(offered.having(is_foreign[codes]))}. "
            f"{did_you_mean(foreign[0], alts.labels)} {advice}"
        )
    text.check_spelling([*alts.labels.tolist(), *foreign], response.code)
    is_chosen = found[codes] == alts.codes
    absent = offered.having(~is_foreign[codes]) & ~offered.having(is_chosen)
    if absent.any():
        raise ChoiceDataError(
            f"The chosen alternative, which {response.code!r} names, is unavailable or has no row "
            f"in {offered.name(absent)}. Correct or remove those tasks."
        )
    if learn:
        response.outside_labels = foreign
    return is_chosen


def _check_available(response: Factor, screen: Screen) -> None:
    tasks = screen.tasks
    is_wrong = ~screen.is_offered[tasks.rows]
    is_wrong[is_wrong] = marked_rows(response, screen.frame, tasks.rows[is_wrong])
    if is_wrong.any():
        raise ChoiceDataError(
            f"The chosen row is marked unavailable by {screen.roles.available!r} in "
            f"{tasks.name(tasks.having(is_wrong))}. Correct the flag, or remove those tasks."
        )


def _check_one_choice(is_chosen: Array, screen: Screen, offered: Tasks, name: str) -> None:
    n_chosen = segment_sum(is_chosen.astype(np.int64), offered.starts)
    if (n_chosen > 1).any():
        raise ChoiceDataError(
            f"Several rows are chosen, by {name!r}, in {offered.name(n_chosen > 1)}."
            f"{offered.restart_hint} Look for duplicate rows and for tasks that share an id; for "
            "rankings see explode_ranks."
        )
    if screen.roles.outside_option is not True and (n_chosen == 0).any():
        advice = "pass outside_option=True"
        if screen.roles.outside_option is not False:
            advice = "mark the 'none' row as chosen"
        raise ChoiceDataError(
            f"No row is chosen, by {name!r}, in {offered.name(n_chosen == 0)}. If 'none of these' "
            f"was an answer, {advice}; if the tasks went unanswered, drop them."
        )
