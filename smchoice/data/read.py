"""The one path from a user's table to `ChoiceData`, for estimation and for prediction."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array, segment_sum, spread, varies_within
from smchoice.data import columns
from smchoice.data.choice_data import OUTSIDE, ChoiceData, Roles
from smchoice.data.formula import Design, Factor, Formula, NotFinite
from smchoice.data.response import check_one_choice, chosen_rows
from smchoice.data.tasks import Tasks, find_tasks, run_starts
from smchoice.errors import ChoiceDataError, check_option


def read_choices(
    frame: pd.DataFrame,
    roles: Roles,
    design: Formula | Design,
    response: Factor | None,
    also_needed: list[Any] | None = None,
) -> tuple[ChoiceData, Design]:
    """Validate a long table and build its design.

    Parameters
    ----------
    frame : DataFrame
        From `columns.as_frame`.
    roles : Roles
    design : Formula or Design
        A formula learns its levels and normalisations from these data; a design has them.
    response : Factor or None
        None if the choices are not needed.
    also_needed : list, optional
        Further columns in which a missing value spoils a task.
    """
    check_option("missing", roles.missing, ["raise", "drop"])
    return _Reader(frame, roles).read(design, response, also_needed or [])


class _Reader:
    """Narrows the table's rows down to the usable ones, complaining on the way."""

    def __init__(self, frame: pd.DataFrame, roles: Roles):
        self.frame, self.roles = frame, roles
        self.tasks = find_tasks(frame, roles)
        self.n_tasks_found = len(self.tasks.task_ids)

    def read(
        self, design: Formula | Design, response: Factor | None, also_needed: list[Any]
    ) -> tuple[ChoiceData, Design]:
        roles = self.roles
        flag = None if isinstance(roles.outside_option, bool) else roles.outside_option
        is_offered = self.flags(roles.available, "available=", default=True)
        is_none = self.flags(flag, "outside_option=", default=False)
        for role in ("alt", "weights", "freq_weights"):
            self.require(getattr(roles, role), f"{role}=", is_offered & ~is_none)
        for name in response.variables if response else []:
            self.require(name, "the response", is_offered)
        for name in design.variables + also_needed:
            self.require(name, "the formula", is_offered & ~is_none)

        while True:
            offered = self.tasks.keep_rows(is_offered[self.tasks.rows])
            if len(offered.task_ids) < len(self.tasks.task_ids):
                empty = ~self.tasks.having(is_offered[self.tasks.rows])
                raise ChoiceDataError(
                    f"No alternative is available in {self.tasks.name(empty)}. Remove those tasks."
                )
            alts = self.alts(offered, is_none)
            is_chosen = self.choices(response, offered, alts, is_offered) if response else None
            self.check_alts(offered, alts)
            goods = offered.keep_rows(~is_none[offered.rows])
            try:
                design, x = self.design(design, goods)
                break
            except NotFinite as gap:
                spoilt = np.zeros(len(self.frame), bool)
                spoilt[goods.rows[gap.rows]] = True
                self.drop_or_raise(gap.code, spoilt)

        weights = [self.weights(role, offered) for role in ("weights", "freq_weights")]
        data = self.assemble(offered, x, is_chosen, is_none[offered.rows], alts, *weights)
        return replace(data, unavailable=self.tasks.rows[~is_offered[self.tasks.rows]]), design

    def drop_or_raise(self, name: Any, is_missing: Array) -> None:
        spoilt = self.tasks.having(is_missing[self.tasks.rows])
        if not spoilt.any():
            return
        if self.roles.missing == "raise" or spoilt.all():
            raise ChoiceDataError(
                f"{name!r} is missing or infinite in {self.tasks.name(spoilt)}. Fill it in; or "
                "mark alternatives that were not offered with available=, and 'none' rows with "
                "outside_option=; or pass missing='drop' to leave out those tasks whole."
            )
        self.tasks = self.tasks.drop_tasks(spoilt)

    def require(self, name: Any, purpose: str, needed: Array | bool = True) -> None:
        """See that the column exists, and has a value in the rows where one is needed."""
        if name is not None:
            is_missing = columns.is_missing(columns.column(self.frame, name, purpose))
            if is_missing.any():
                self.drop_or_raise(name, is_missing & needed)
            # Results must not change when the caller edits the table later.
            self.frame[name] = self.frame[name].copy()

    def flags(self, name: Any, purpose: str, default: bool) -> Array:
        """A yes/no column, for every row of the table."""
        flags = np.full(len(self.frame), default)
        if name is not None:
            self.require(name, purpose)
            values = self.tasks.read(self.frame[name])
            flags[self.tasks.rows] = columns.as_flags(values, f"for {purpose}")
        return flags

    def alts(self, offered: Tasks, is_none: Array) -> pd.Series | None:
        if self.roles.alt is None:
            return None
        values = self.frame[self.roles.alt]
        if is_none.any() and (unlabelled := is_none & columns.is_missing(values)).any():
            labels = columns.plain(values, np.flatnonzero(~columns.is_missing(values)))
            filled = np.full(len(values), OUTSIDE, dtype=object)
            filled[~columns.is_missing(values)] = labels.to_numpy(object)
            values = pd.Series(filled, name=values.name) if unlabelled.any() else values
        return offered.read(values)

    def check_alts(self, offered: Tasks, alts: pd.Series | None) -> None:
        if alts is None:
            return
        codes, labels = self.alt_coding = columns.as_labels(alts)
        keys = spread(np.arange(len(offered.task_ids)), offered.starts) * len(labels) + codes
        keys.sort()
        repeated = np.append(False, keys[1:] == keys[:-1])
        if repeated.any():
            advice = "Remove the duplicate rows."
            if self.roles.person is None:
                advice += " If task numbers restart for each person, pass person= as well."
            raise ChoiceDataError(
                f"An alternative appears twice in {alts.name!r}, in "
                f"{offered.name(offered.having(repeated))}. {advice}"
            )

    def choices(
        self, response: Factor, offered: Tasks, alts: pd.Series | None, is_offered: Array
    ) -> Array:
        if self.roles.outside_option is not True and len(offered.rows) == len(offered.task_ids):
            raise ChoiceDataError(
                "Every task has one row, so there is nothing to choose from. If a row holds all "
                "of a task's alternatives, reshape with wide_to_long. If it is a yes/no offer, "
                "pass outside_option=True."
            )

        def values(tasks: Tasks) -> pd.Series:
            variables = {name: tasks.read(self.frame[name]) for name in response.variables}
            return pd.Series(response.compute(variables), name=response.code)

        is_chosen = chosen_rows(values(offered), alts, offered, self.roles)
        if len(offered.rows) < len(self.tasks.rows):
            # A flag on an unavailable row is an error; a repeated label there is not.
            withheld = ~is_offered
            for name in response.variables:
                withheld &= ~columns.is_missing(self.frame[name])
            withheld = withheld[self.tasks.rows]
            if withheld.any():
                marked = np.zeros(len(withheld), bool)
                marked[withheld] = columns.is_yes(values(self.tasks.keep_rows(withheld)))
                is_label = columns.is_yes(values(offered)) != is_chosen
                if marked.any() and not is_label.any():
                    raise ChoiceDataError(
                        f"The chosen row is marked unavailable by {self.roles.available!r} in "
                        f"{self.tasks.name(self.tasks.having(marked))}. Correct the flag, or "
                        "remove those tasks."
                    )
        check_one_choice(is_chosen, offered, self.roles)
        return is_chosen

    def design(self, design: Formula | Design, goods: Tasks) -> tuple[Design, Array]:
        variables = {name: goods.read(self.frame[name]) for name in design.variables}
        for name, values in variables.items():
            if columns.is_text(values):
                columns.check_spelling(values.unique(), name)
        if isinstance(design, Design):
            return design, design.matrix(variables, len(goods.rows))
        has_outside = self.roles.outside_option is not False
        return design.learn(variables, len(goods.rows), None if has_outside else goods.starts)

    def weights(self, role: str, offered: Tasks) -> Array | None:
        name = getattr(self.roles, role)
        if name is None:
            return None
        given = offered.keep_rows(~columns.is_missing(self.frame[name])[offered.rows])
        values = columns.as_numbers(given.read(self.frame[name]))
        faults = {
            "is negative": given.having(values < 0),
            "varies between the rows": varies_within(values, given.starts),
            "is not a whole number (for sampling weights use weights=)": given.having(
                (values != np.round(values)) & (role == "freq_weights")
            ),
        }
        for fault, where in faults.items():
            if where.any():
                raise ChoiceDataError(f"{name!r}, for {role}=, {fault} in {given.name(where)}.")
        if len(given.task_ids) < len(offered.task_ids) or not values.any():
            raise ChoiceDataError(f"{name!r}, for {role}=, is missing in a task or zero in all.")
        return values[given.starts[:-1]]

    def assemble(
        self,
        offered: Tasks,
        x: Array,
        is_chosen: Array | None,
        is_outside: Array,
        alts: pd.Series | None,
        weights: Array | None,
        counts: Array | None,
    ) -> ChoiceData:
        starts, source = offered.starts, offered.rows
        codes, labels = (None, None) if alts is None else self.alt_coding
        several = segment_sum(is_outside.astype(np.int64), starts) > 1
        if several.any():
            raise ChoiceDataError(
                f"{self.roles.outside_option!r}, for outside_option=, flags several rows in "
                f"{offered.name(several)}. It should be true for the 'none' row alone."
            )
        if self.roles.outside_option is True:
            ends = starts[1:]
            if is_chosen is not None:
                is_chosen = np.insert(is_chosen, ends, ~offered.having(is_chosen))
            if codes is not None and labels is not None:
                label = OUTSIDE if OUTSIDE not in labels else "outside option"
                codes = np.insert(codes, ends, len(labels))
                labels = pd.Index([*labels, label], name=labels.name)
            source, is_outside = np.insert(source, ends, -1), np.insert(is_outside, ends, True)
            starts = starts + np.arange(len(starts))
        if is_outside.any():
            goods, x = x, np.zeros((len(x), len(source)))
            x[:, ~is_outside] = goods

        person_starts = run_starts(offered.persons)
        person_ids = offered.task_ids
        if offered.person_ids is not None:
            person_ids = offered.person_ids[offered.persons[person_starts[:-1]]]
        return ChoiceData(
            x=x,
            task_starts=starts,
            person_starts=person_starts,
            chosen=None if is_chosen is None else np.flatnonzero(is_chosen),
            is_outside=is_outside,
            person_ids=person_ids,
            task_ids=offered.task_ids,
            alts=codes,
            alt_labels=labels,
            weights=weights,
            counts=counts,
            frame=self.frame,
            source=source,
            unavailable=np.empty(0, np.int64),
            n_dropped=self.n_tasks_found - len(offered.task_ids),
            roles=self.roles,
        )
