"""Which rows are on offer, which are "none" rows, and which tasks a missing value spoils."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.data import columns
from smchoice.data.choice_data import Roles
from smchoice.data.tasks import Tasks, find_tasks
from smchoice.errors import ChoiceDataError, a_few, did_you_mean


class Screen:
    """The tasks of a table that are still in use.

    Attributes
    ----------
    tasks : Tasks
        Their rows, unavailable ones included.
    is_offered, is_none : ndarray
        For each row of the table, whether it is available, and whether it is flagged "none".
    n_dropped : int
        How many tasks ``missing="drop"`` has removed.
    """

    def __init__(self, frame: pd.DataFrame, roles: Roles):
        self.frame, self.roles = frame, roles
        self.tasks, self.n_dropped = find_tasks(frame, roles), 0
        flag = None if isinstance(roles.outside_option, bool) else roles.outside_option
        if isinstance(flag, Hashable) and flag is not None and flag not in frame.columns:
            raise ChoiceDataError(
                f"The data have no column {flag!r} for outside_option=, which takes True, or the "
                "name of a column that flags the 'none' rows, made as in data['none'] = "
                f"data['alt'] == 'none'. {did_you_mean(flag, frame.columns)}"
            )
        self.is_offered, no_availability = self._flags(roles.available, "available=", True)
        self.is_none, no_flag = self._flags(flag, "outside_option=", False)
        self.reject(roles.available, no_availability & ~self.is_none)
        self.reject(flag, no_flag & self.is_offered)

    def _flags(self, name: Any, purpose: str, default: bool) -> tuple[Array, Array]:
        """A yes/no column for every row of the table, and where it is missing."""
        flags = np.full(len(self.frame), default)
        if name is None:
            return flags, np.zeros_like(flags)
        values = columns.column(self.frame, name, purpose)
        is_missing = columns.is_missing(values)
        rows = np.flatnonzero(~is_missing)
        flags[rows] = columns.as_flags(columns.plain(values, rows), f"for {purpose}")
        return flags, is_missing

    def require(self, name: Any, purpose: str, needed: Array) -> None:
        """See that the column exists, and has a value in the rows where one is needed."""
        if name is not None:
            self.reject(
                name, columns.is_missing(columns.column(self.frame, name, purpose)) & needed
            )

    def reject(self, name: Any, is_missing: Array) -> None:
        """Drop or refuse the tasks that have a row in this mask of the table."""
        if not is_missing.any():
            return
        spoilt = self.tasks.having(is_missing[self.tasks.rows])
        if spoilt.all() or (spoilt.any() and self.roles.missing == "raise"):
            advice = 'pass missing="drop" to leave out those tasks whole'
            raise ChoiceDataError(
                f"{name!r} is missing or infinite in {self.tasks.name(spoilt)}. "
                f"{self._likely_cause(name, is_missing)}Fill it in; or mark alternatives that were "
                "not offered with available=, and 'none' rows with outside_option=; or "
                f"{'leave it out, since no task would remain' if spoilt.all() else advice}."
            )
        self.tasks = self.tasks.drop_tasks(spoilt)
        self.n_dropped += int(spoilt.sum())

    def _likely_cause(self, name: Any, is_missing: Array) -> str:
        frame = self.frame
        if name not in frame.columns:
            return "An expression has no value where, say, it takes the log of 0. "
        if columns.is_text(frame[name]):
            return "read_csv takes 'None' and 'NA' for missing, unless keep_default_na=False. "
        if self.roles.alt in frame.columns:
            alts = frame[self.roles.alt]
            lacking = set(alts[is_missing].dropna()) - set(alts[~is_missing & self.is_offered])
            if lacking:
                return (
                    f"It has no value at all for {a_few(sorted(lacking, key=str))}; if it does "
                    f"not apply there, use data[{name!r}] = data[{name!r}].fillna(0). "
                )
        return ""

    def offered(self) -> Tasks:
        """The available rows, "none" rows included."""
        is_offered = self.is_offered[self.tasks.rows]
        offered = self.tasks.keep_rows(is_offered)
        if len(offered) < len(self.tasks):
            raise ChoiceDataError(
                f"{self.roles.available!r} leaves no alternative available in "
                f"{self.tasks.name(~self.tasks.having(is_offered))}. It should be true for those "
                "that were on offer. Correct it, or remove those tasks."
            )
        return offered
