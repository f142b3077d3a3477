"""The one path from a user's table to `ChoiceData`, for estimation and for prediction."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array, segment_max, segment_sum, spread
from smchoice.data.alternatives import Alternatives, check_distinct, read_alternatives
from smchoice.data.amounts import read_amounts
from smchoice.data.choice_data import ChoiceData, Roles
from smchoice.data.formula import Design, Factor, Formula, NotFinite
from smchoice.data.response import chosen_rows
from smchoice.data.screening import Screen
from smchoice.data.second_answers import checked_roles, read_worst, read_would_buy
from smchoice.data.sparse import with_zero_rows
from smchoice.data.tasks import Tasks, run_starts
from smchoice.data.weights import read_weights
from smchoice.errors import ChoiceDataError, check_option


def read_choices(
    frame: pd.DataFrame,
    roles: Roles,
    design: Formula | Design,
    response: Factor | None,
    also_needed: list[Any] | None = None,
    restarts: bool = False,
) -> tuple[ChoiceData, Design]:
    """Validate a long table and build its design.

    Parameters
    ----------
    frame : DataFrame
        From `table.as_frame`.
    roles : Roles
    design : Formula or Design
        A formula learns its levels and normalisations from these data; a design has them.
    response : Factor or None
        None if the choices are not needed.
    also_needed : list, optional
        Further columns in which a missing value spoils a task.
    restarts : bool
        Whether the estimation sample's task numbers restart for each person.
    """
    check_option("missing", roles.missing, ["raise", "drop"])
    roles = checked_roles(roles)
    learn = isinstance(design, Formula)
    screen = Screen(frame, roles)
    if learn:
        _check_long(screen)
    is_good = screen.is_offered & ~screen.is_none
    for role in ("alt", "weights", "freq_weights"):
        screen.require(getattr(roles, role), f"{role}=", is_good)
    for name in response.variables if response else []:
        screen.require(name, "the response", screen.is_offered)
    for role in ("worst", "would_buy") if response else []:
        screen.require(getattr(roles, role), f"{role}=", screen.is_offered)
    for name in dict.fromkeys([*design.variables, *(also_needed or [])]):
        screen.require(name, "the formula", is_good)

    design, x = _build_design(screen, design)
    offered = screen.offered()
    alts = read_alternatives(screen, offered)
    is_chosen = amounts = None
    if response is not None and roles.response == "choice":
        is_chosen = chosen_rows(response, screen, offered, alts, learn)
    elif response is not None:
        is_chosen, amounts = read_amounts(response, screen, offered)
    if alts is not None:
        # In a forecast a new alternative may borrow a label, unless persons may have merged.
        may_borrow = response is None and (roles.person is not None or not restarts)
        check_distinct(alts, offered, frame if may_borrow else None)
    second = None
    if is_chosen is not None and roles.worst is not None:
        second = np.flatnonzero(read_worst(screen, offered, alts, is_chosen))
    elif is_chosen is not None and roles.would_buy is not None:
        second, is_chosen = np.flatnonzero(is_chosen), read_would_buy(screen, offered, is_chosen)
    data = replace(_assemble(screen, offered, alts, is_chosen, x), amounts=amounts, second=second)
    if roles.outside_option is True:
        data = _add_outside_rows(data, alts, is_chosen)
    if data.is_outside.any():
        data = replace(data, x=with_zero_rows(x, data.is_outside))
    _check_scale(data, design)
    return data, design


def _check_scale(data: ChoiceData, design: Design) -> None:
    for name in (name for term in design.scale for name in term.columns):
        values = np.where(data.is_outside, -np.inf, data.x[design.inputs.index(name)])
        is_lower = ~data.is_outside & (
            values < spread(segment_max(values, data.task_starts), data.task_starts)
        )
        if is_lower.any():
            tasks = np.flatnonzero(segment_max(is_lower, data.task_starts))
            raise ChoiceDataError(
                f"{name.removeprefix('log_scale.')!r}, for scale=, must be the same for all of a "
                f"task's alternatives, but varies in {data.name_tasks(tasks)}."
            )


def _check_long(screen: Screen) -> None:
    if screen.roles.outside_option is not True and len(screen.tasks.rows) == len(screen.tasks):
        raise ChoiceDataError(
            f"Every task in {screen.roles.task!r} has one row, so there is nothing to choose from. "
            "If the data are wide, with all of a task's alternatives in one row, reshape them with "
            "wide_to_long. If each row is a yes/no offer, pass outside_option=True."
        )


def _build_design(screen: Screen, design: Formula | Design) -> tuple[Design, Array]:
    """The design, and its columns for the offered rows that are not "none" rows."""
    while True:
        offered = screen.offered()
        goods = offered.keep_rows(~screen.is_none[offered.rows])
        if not len(goods):
            raise ChoiceDataError(
                f"{screen.roles.outside_option!r}, for outside_option=, flags every row. It "
                "should be true for the 'none' rows alone."
            )
        variables = {name: goods.read(screen.frame[name]) for name in design.variables}
        try:
            if isinstance(design, Design):
                return design, design.matrix(variables, len(goods.rows))
            has_outside = screen.roles.outside_option is not False
            return design.learn(variables, len(goods.rows), None if has_outside else goods.starts)
        except NotFinite as gap:
            # Levels and transforms must learn from the tasks that stay, so start again.
            is_spoilt = np.zeros(len(screen.frame), bool)
            is_spoilt[goods.rows[gap.rows]] = True
            screen.reject(gap.code, is_spoilt)


def _assemble(
    screen: Screen, offered: Tasks, alts: Alternatives | None, is_chosen: Array | None, x: Array
) -> ChoiceData:
    is_outside = screen.is_none[offered.rows]
    if is_outside.any():
        several = segment_sum(is_outside.astype(np.int64), offered.starts) > 1
        if several.any():
            raise ChoiceDataError(
                f"{screen.roles.outside_option!r}, for outside_option=, flags several rows in "
                f"{offered.name(several)}. It should be true for the 'none' row alone."
            )
    person_starts, person_ids = run_starts(offered.persons), offered.task_ids
    if offered.person_ids is not None:
        person_ids = offered.person_ids[offered.persons[person_starts[:-1]]]
    return ChoiceData(
        x=x,
        task_starts=offered.starts,
        person_starts=person_starts,
        chosen=None if is_chosen is None else np.flatnonzero(is_chosen),
        is_outside=is_outside,
        person_ids=person_ids,
        task_ids=offered.task_ids,
        alts=None if alts is None else alts.codes,
        alt_labels=None if alts is None else alts.labels,
        weights=read_weights(screen, offered, "weights"),
        counts=read_weights(screen, offered, "freq_weights"),
        frame=screen.frame,
        source=offered.rows,
        unavailable=screen.tasks.rows[~screen.is_offered[screen.tasks.rows]],
        n_dropped=screen.n_dropped,
        roles=screen.roles,
    )


def _add_outside_rows(
    data: ChoiceData, alts: Alternatives | None, is_chosen: Array | None
) -> ChoiceData:
    """End each task with a row for "none of these", chosen where no other is."""
    ends = data.task_starts[1:]
    if is_chosen is not None:
        took_none = ~np.logical_or.reduceat(is_chosen, data.task_starts[:-1])
        data = replace(data, chosen=np.flatnonzero(np.insert(is_chosen, ends, took_none)))
    if data.second is not None:
        data = replace(data, second=data.second + np.arange(data.n_tasks))
    if alts is not None:
        codes = np.insert(alts.codes, ends, len(alts.labels))
        data = replace(data, alts=codes, alt_labels=alts.labels_and_outside())
    return replace(
        data,
        task_starts=data.task_starts + np.arange(len(data.task_starts)),
        is_outside=np.insert(data.is_outside, ends, True),
        source=np.insert(data.source, ends, -1),
    )
