"""The persons' traits: the variables on which membership of a latent class depends."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array, segment_max, spread
from smchoice.data import arrays, columns
from smchoice.data.choice_data import ChoiceData
from smchoice.data.formula import Design, Formula, NotFinite
from smchoice.data.identification import dependent_columns
from smchoice.errors import ChoiceDataError, IdentificationError, a_few


def parse_membership(membership: Any, frame: pd.DataFrame, namespace: Any) -> Formula:
    """The formula for ``membership=``. Arrays are added to the frame, and get an intercept."""
    if membership is None or isinstance(membership, str):
        formula = Formula.parse(membership or "1", frame, namespace)
        if formula.response is not None or not formula.terms:
            raise ChoiceDataError(
                f"membership={membership!r} must be a right-hand side alone, like '~ income'."
            )
        return formula
    table = _table(membership, frame)
    varying = [values for _, values in table.items() if values.nunique(dropna=False) > 1]
    names = [arrays.add_column(frame, v, "membership") for v in varying]
    formula = Formula.of_columns("", names)
    return Formula(None, formula.factors, [(), *formula.terms])


def _table(membership: Any, frame: pd.DataFrame) -> pd.DataFrame:
    if np.shape(membership)[:1] != (len(frame),):
        raise ChoiceDataError(
            "membership= must be a formula like '~ income', or an array with a row for each of "
            f"the {len(frame):,} rows of the data."
        )
    table = arrays.exog_frame(membership)
    if not isinstance(membership, pd.DataFrame | pd.Series):
        table.columns = [f"z{k + 1}" for k in range(table.shape[1])]
    return table.rename(columns=str)


def add_traits(frame: pd.DataFrame, values: Any, names: list[Any]) -> None:
    """Put the arrays of new data's ``membership=`` in the table, under the fit's names."""
    table = _table(values, frame)
    if not set(names) <= set(table) and table.shape[1] == len(names):
        table = table.set_axis(names, axis=1)
    for name in names:
        arrays.add_column(frame, columns.column(table, name, "membership="), "membership", name)


def _person_rows(data: ChoiceData) -> Array:
    """For each person, a row of the caller's table; an outside option's only as a last resort."""
    goods = segment_max(np.where(data.is_outside, -1, data.source), data.person_rows)
    return np.where(goods >= 0, goods, segment_max(data.source, data.person_rows))


def _variables(data: ChoiceData, names: list[Any]) -> dict[Any, pd.Series]:
    """Each person's value of each variable."""
    own, variables = _person_rows(data), {}
    expected = spread(own, data.person_rows)
    rows = np.where(data.is_outside, expected, data.source)
    for name in names:
        values = columns.column(data.frame, name, "membership=")
        variables[name] = columns.plain(values, own)
        is_missing = columns.is_missing(variables[name])
        differs = np.asarray(values.array[rows] != values.array[expected], dtype=object)
        faulty = is_missing if is_missing.any() else segment_max(differs, data.person_rows) > 0
        if faulty.any():
            raise ChoiceDataError(
                f"{name!r}, for membership=, must have one value for each person, but "
                f"{'is missing' if is_missing.any() else 'varies'} for {data.person_ids.name} "
                f"{a_few(data.person_ids[faulty])}. Attributes of the alternatives belong in the "
                "main formula."
            )
        if columns.is_text(variables[name]):
            columns.check_spelling(variables[name].unique(), name)
    return variables


@dataclass(frozen=True)
class Membership:
    """The design of the traits, and their values in the estimation sample.

    Attributes
    ----------
    design : Design
    scales : ndarray
        The typical size of each column.
    values, person_of_row : ndarray or None
        The traits of each person, and the person of each row of the caller's table. Resamples
        come without that table. None once the data are removed.
    """

    design: Design
    scales: Array
    values: Array | None = None
    person_of_row: Array | None = None

    @classmethod
    def learn(cls, formula: Formula, data: ChoiceData) -> "Membership":
        """Code the traits of the estimation sample."""
        try:
            design, z = formula.learn(_variables(data, formula.variables), data.n_persons, None)
        except NotFinite as gap:
            raise _not_finite(gap, data) from None
        counted = z[:, data.task_weights[data.person_starts[:-1]] > 0]
        scales = np.sqrt(np.mean(counted**2, axis=1))
        person_of_row = np.zeros(len(data.frame) + 1, np.int32)
        person_of_row[data.source] = spread(np.arange(data.n_persons), data.person_rows)
        return cls(design, np.where(scales, scales, 1), z.T.copy(), person_of_row)

    def check_identified(self, traits: Array, basis: Array) -> None:
        """Refuse traits that cannot be told apart in the directions that ``basis`` spans."""
        useless = dependent_columns(traits.T @ traits, basis=basis)
        if useless.any():
            raise IdentificationError(
                f"{a_few(np.array(self.design.names)[useless])}, in membership=, are collinear, or "
                "the same for all persons. Leave one out, or centre a variable with a large level."
            )

    def traits(self, data: ChoiceData, is_sample: bool = False) -> Array:
        """A row for each person; ``is_sample`` if the data come from the estimation sample."""
        if not self.design.variables:
            return np.ones((data.n_persons, 1))
        if is_sample and self.values is not None and self.person_of_row is not None:
            return self.values[self.person_of_row[_person_rows(data)]]
        try:
            variables = _variables(data, self.design.variables)
            return self.design.matrix(variables, data.n_persons).T.copy()
        except NotFinite as gap:
            raise _not_finite(gap, data) from None

    def state(self) -> dict[str, Any]:
        """The membership as plain data."""
        return vars(self) | {"design": self.design.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Membership":
        """Undo `state`."""
        state = state | {"design": Design.from_state(state["design"])}
        return cls(**state)


def _not_finite(gap: NotFinite, data: ChoiceData) -> ChoiceDataError:
    return ChoiceDataError(
        f"{gap.code!r}, in membership=, is missing or infinite for {data.person_ids.name} "
        f"{a_few(data.person_ids[gap.rows])}. Change the expression, or remove those persons."
    )
