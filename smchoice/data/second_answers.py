"""A second answer in each task: the worst alternative, or whether one would buy the best.

Either is a further choice among some of the task's rows. `stages` writes those choices out, so
that every likelihood takes them as it takes any others.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smchoice.arrays import (
    Array,
    members,
    segment_of,
    segment_sum,
    spread,
    starts_of,
    varies_within,
)
from smchoice.data import columns
from smchoice.data.alternatives import Alternatives
from smchoice.data.choice_data import ChoiceData, Roles
from smchoice.data.formula import Factor
from smchoice.data.limits import check_size
from smchoice.data.response import chosen_rows
from smchoice.data.screening import Screen
from smchoice.data.tasks import Tasks
from smchoice.errors import ChoiceDataError, check_option


def checked_roles(roles: Roles) -> Roles:
    """The roles, if they go together. A dual response brings its own outside option."""
    check_option("response", roles.response, ["choice", "counts", "shares"])
    check_option("best_worst", roles.best_worst, ["sequential", "paired"])
    if roles.worst is None and roles.best_worst != "sequential":
        raise ChoiceDataError("best_worst= needs worst=, the column that marks the worst.")
    given = {
        "worst=": roles.worst is not None,
        "would_buy=": roles.would_buy is not None,
        f"response={roles.response!r}": roles.response != "choice",
    }
    if roles.response == "choice" and roles.outside_option is not False:
        given["outside_option="] = roles.would_buy is None or roles.outside_option is not True
    if sum(given.values()) > 1:
        raise ChoiceDataError(f"{' and '.join(k for k in given if given[k])} cannot be combined.")
    return roles if roles.would_buy is None else replace(roles, outside_option=True)


def read_worst(screen: Screen, offered: Tasks, alts: Alternatives | None, is_best: Array) -> Array:
    """Which offered rows were the worst."""
    name = screen.roles.worst
    is_worst = chosen_rows(Factor(str(name), [name]), screen, offered, alts, True)
    is_both = is_best & is_worst
    if is_both.any():
        raise ChoiceDataError(
            f"The best alternative is also the worst, by {name!r}, in "
            f"{offered.name(offered.having(is_both))}. Correct or remove those tasks."
        )
    return is_worst


def read_would_buy(screen: Screen, offered: Tasks, is_forced: Array) -> Array:
    """Which offered rows would be bought."""
    name = screen.roles.would_buy
    if not (has_choice := offered.having(is_forced)).all():
        raise ChoiceDataError(
            f"No row is chosen in {offered.name(~has_choice)}. With would_buy= the response is the "
            "forced choice, which every task has."
        )
    is_yes = columns.as_flags(offered.read(screen.frame[name]), "for would_buy=")
    # A yes may be on all of the task's rows, or on its chosen row alone.
    is_unclear = varies_within(is_yes, offered.starts) & offered.having(is_yes & ~is_forced)
    if is_unclear.any():
        raise ChoiceDataError(
            f"{name!r}, for would_buy=, is one answer for a task, but varies in "
            f"{offered.name(is_unclear)}. Repeat it on each of the task's rows."
        )
    return is_forced & is_yes


class Stages(NamedTuple):
    """Data in which each task has one answer.

    Attributes
    ----------
    starts : ndarray
        Where each of the first data's tasks starts among these.
    signs : ndarray
        For each row, -1 where its utility counts against it.
    rivals : ndarray or None
        For each pair of a best and a worst, the worst's row in the first data.
    """

    data: ChoiceData
    starts: Array
    signs: Array
    rivals: Array | None = None


def stages(data: ChoiceData) -> Stages:
    """The choices that the data's answers amount to."""
    assert data.second is not None
    if data.roles.best_worst == "paired":
        return _pairs(data, data.second)
    # A yes says that the best beats all, the outside option included, which is one choice.
    starts = starts_of(1 + (data.second != data.chosen_rows))
    tasks = segment_of(starts)
    is_later = np.arange(len(tasks)) != starts[tasks]
    rows, row_starts = members(data.task_starts, tasks)
    is_kept = ~spread(is_later, row_starts) | (rows != spread(data.chosen_rows[tasks], row_starts))
    rows, row_starts = rows[is_kept], starts_of(segment_sum(is_kept * 1, row_starts))
    chosen = np.where(is_later, data.second[tasks], data.chosen_rows[tasks])
    staged = data.select(tasks, rows, row_starts, starts[data.person_starts], data.person_ids)
    staged = replace(staged, chosen=np.flatnonzero(rows == spread(chosen, row_starts)), second=None)
    is_reversed = spread(is_later, row_starts) & (data.roles.worst is not None)
    return Stages(staged, starts, np.where(is_reversed, -1.0, 1.0))


def _pairs(data: ChoiceData, worst: Array) -> Stages:
    """The maxdiff model (Marley and Louviere 2005): one choice among all ordered pairs."""
    sizes, tasks = data.set_sizes, np.arange(data.n_tasks)
    row_starts = starts_of(sizes * (sizes - 1))
    check_size({"the pairs of a best and a worst": 2 * len(data.x)}, row_starts[-1])
    rivals, each = members(data.task_starts, segment_of(data.task_starts))
    rows = segment_of(each)
    rows, rivals = rows[rows != rivals], rivals[rows != rivals]
    is_chosen = (rows == spread(data.chosen_rows, row_starts)) & (
        rivals == spread(worst, row_starts)
    )
    staged = data.select(tasks, rows, row_starts, data.person_starts, data.person_ids)
    staged = replace(staged, chosen=np.flatnonzero(is_chosen), second=None, alts=None)
    return Stages(staged, np.arange(data.n_tasks + 1), np.ones(len(rows)), rivals)
