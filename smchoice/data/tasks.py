"""Sorting the caller's rows into persons and tasks."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from smchoice.arrays import Array, segment_max, spread
from smchoice.data import columns
from smchoice.data.choice_data import Roles, name_tasks
from smchoice.errors import ChoiceDataError, KeywordError, a_few


@dataclass(frozen=True)
class Tasks:
    """Rows of the caller's table, sorted by person and task.

    Attributes
    ----------
    rows : ndarray
        Positions in the table.
    starts : ndarray
        Where each task starts in ``rows``.
    persons : ndarray
        For each task, its person's position in ``person_ids``.
    """

    rows: Array
    starts: Array
    task_ids: pd.Index
    persons: Array
    person_ids: pd.Index | None

    def __len__(self) -> int:
        return len(self.task_ids)

    @property
    def restart_hint(self) -> str:
        """A sentence for faults that merging several persons' tasks would explain."""
        hint = " If task numbers restart for each person, pass person= as well."
        return hint if self.person_ids is None else ""

    def name(self, which: Array) -> str:
        """A few of the tasks in this mask, for a message."""
        persons = None if self.person_ids is None else self.person_ids[self.persons[which]]
        return name_tasks(self.task_ids[which], persons)

    def having(self, rows: Array) -> Array:
        """Which tasks have a row in this mask."""
        return segment_max(rows, self.starts)

    def keep_rows(self, keep: Array) -> "Tasks":
        """Only the rows in this mask, and the tasks that still have one."""
        if keep.all():
            return self
        left = self.having(keep)
        starts = np.append(0, np.cumsum(keep))[self.starts][np.append(True, left)]
        return replace(
            self,
            rows=self.rows[keep],
            starts=starts,
            task_ids=self.task_ids[left],
            persons=self.persons[left],
        )

    def drop_tasks(self, drop: Array) -> "Tasks":
        """All but the tasks in this mask."""
        return self.keep_rows(spread(~drop, self.starts))

    def read(self, values: pd.Series) -> pd.Series:
        """A column's values in these rows."""
        return columns.plain(values, self.rows)


def run_starts(keys: Array) -> Array:
    """Where each run of equal keys starts, and where the last one ends."""
    return np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))


def _identified_rows(frame: pd.DataFrame, ids: dict[str, pd.Series]) -> Array:
    """All rows but the wholly empty ones. They need their ids."""
    missing = {role: columns.is_missing(values) for role, values in ids.items()}
    rows = columns.filled_rows(
        frame, np.all([np.ones(len(frame), bool), *missing.values()], axis=0)
    )
    for role, is_missing in missing.items():
        absent = rows[is_missing[rows]]
        if len(absent):
            name = ids[role].name
            raise ChoiceDataError(
                f"The {role} id {name!r} is missing in the rows {a_few(frame.index[absent])}, so "
                "nothing tells which task they belong to. Fill in the ids (if each stands on its "
                f"first row alone, with data[{name!r}].ffill()), or remove those tasks whole, and "
                "any rows of notes or totals."
            )
    return rows


def find_tasks(frame: pd.DataFrame, roles: Roles) -> Tasks:
    """Group the rows into tasks, keeping their order within each."""
    if roles.task is None and roles.outside_option is not True:
        raise KeywordError(
            "Say which rows form one choice situation, as in task='task'. If each row is a "
            "yes/no offer of its own, pass outside_option=True."
        )
    named = {"person": roles.person, "task": roles.task}
    ids = {r: columns.column(frame, name, f"{r}=") for r, name in named.items() if name is not None}
    rows = _identified_rows(frame, ids)
    if "task" in ids:
        task_codes, task_ids = columns.as_labels(columns.plain(ids["task"], rows))
    else:
        task_codes, task_ids = np.arange(len(rows)), frame.index[rows].to_flat_index().rename("row")
    keys, person_ids = task_codes, None
    if "person" in ids:
        person_codes, person_ids = columns.as_labels(columns.plain(ids["person"], rows))
        keys = person_codes * len(task_ids) + task_codes
    if (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        rows, keys = rows[order], keys[order]
    starts = run_starts(keys)
    persons, tasks = np.divmod(keys[starts[:-1]], len(task_ids))
    return Tasks(
        rows, starts, task_ids[tasks], tasks if person_ids is None else persons, person_ids
    )
