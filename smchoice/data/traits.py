"""The persons' traits: variables on which their tastes depend, as with ``membership=``."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array, segment_max, spread
from smchoice.data import arrays, columns
from smchoice.data.choice_data import ChoiceData
from smchoice.data.formula import Design, Formula, NotFinite
from smchoice.errors import ChoiceDataError, a_few
from smchoice.storage import schema


def parse_traits(given: Any, keyword: str, frame: pd.DataFrame, namespace: Any) -> Formula:
    """The formula for a keyword. Arrays are added to the frame, and get an intercept."""
    if given is None or isinstance(given, str):
        formula = Formula.parse(given or "1", frame, namespace)
        if formula.response is not None or not formula.terms or formula.offsets:
            raise ChoiceDataError(
                f"{keyword}={given!r} must be a right-hand side alone, like '~ income'."
            )
        return formula
    varying = [x for _, x in _table(given, keyword, frame).items() if x.nunique(dropna=False) > 1]
    formula = Formula.of_columns("", [arrays.add_column(frame, x, keyword) for x in varying])
    return Formula(None, formula.factors, [(), *formula.terms])


def parse_means(
    means: Any, frame: pd.DataFrame, namespace: Any
) -> tuple[str, list[Formula]] | None:
    """The keyword ``means=`` as traits: a formula for each of its `keys_of_means`."""
    given = means.values() if isinstance(means, Mapping) else [] if means is None else [means]
    formulas = [parse_traits(each, "means", frame, namespace) for each in given]
    if not all(formula.variables for formula in formulas):
        raise ChoiceDataError("Each formula in means= needs a variable, as in '~ age'.")
    return ("means", formulas) if formulas else None


def keys_of_means(means: Any) -> list[Any]:
    """The coefficients that ``means=`` names; None stands for all that are random."""
    return list(means) if isinstance(means, Mapping) else [] if means is None else [None]


def _table(given: Any, keyword: str, frame: pd.DataFrame) -> pd.DataFrame:
    if np.shape(given)[:1] != (len(frame),):
        raise ChoiceDataError(
            f"{keyword}= must be a formula like '~ income', or an array with a row for each of "
            f"the {len(frame):,} rows of the data."
        )
    table = arrays.exog_frame(given)
    if not isinstance(given, pd.DataFrame | pd.Series):
        table.columns = [f"z{k + 1}" for k in range(table.shape[1])]
    return table.rename(columns=str)


def _person_rows(data: ChoiceData) -> Array:
    """For each person, a row of the caller's table; an outside option's only as a last resort."""
    goods = segment_max(np.where(data.is_outside, -1, data.source), data.person_rows)
    return np.where(goods >= 0, goods, segment_max(data.source, data.person_rows))


def person_values(data: ChoiceData, names: list[Any], keyword: str) -> dict[Any, pd.Series]:
    """Each person's value of each variable."""
    own, variables = _person_rows(data), {}
    expected = spread(own, data.person_rows)
    rows = np.where(data.is_outside, expected, data.source)
    for name in names:
        values = columns.column(data.frame, name, f"{keyword}=")
        variables[name] = columns.plain(values, own)
        is_missing = columns.is_missing(variables[name])
        differs = np.asarray(values.array[rows] != values.array[expected], dtype=object)
        faulty = is_missing if is_missing.any() else segment_max(differs, data.person_rows) > 0
        if faulty.any():
            raise ChoiceDataError(
                f"{name!r}, for {keyword}=, must have one value for each person, but "
                f"{'is missing' if is_missing.any() else 'varies'} for {data.person_ids.name} "
                f"{a_few(data.person_ids[faulty])}. Attributes of the alternatives belong in the "
                "main formula."
            )
        if columns.is_text(variables[name]):
            columns.check_spelling(variables[name].unique(), name)
    return variables


@schema("traits", "keyword designs")
@dataclass(frozen=True)
class Traits:
    """The designs of the traits, whose columns `ChoiceData.traits` holds one below the other."""

    keyword: str
    designs: list[Design]

    @classmethod
    def learn(cls, keyword: str, formulas: list[Formula], data: ChoiceData) -> "Traits":
        """Code the traits of the estimation sample."""
        if keyword == "means":  # Coded beside an intercept, which is the mean itself.
            formulas = [replace(f, terms=[(), *filter(None, f.terms)]) for f in formulas]
        try:
            learned = [
                f.learn(person_values(data, f.variables, keyword), data.n_persons, None)
                for f in formulas
            ]
        except NotFinite as gap:
            raise _not_finite(gap, keyword, data) from None
        first = int(keyword == "means")
        return cls(keyword, [replace(design, terms=design.terms[first:]) for design, _ in learned])

    @property
    def variables(self) -> list[Any]:
        """The columns of the data that they read."""
        return list(dict.fromkeys(name for design in self.designs for name in design.variables))

    def add_arrays(self, frame: pd.DataFrame, given: Any) -> None:
        """Put the arrays that come with new data in the table, under the fit's names."""
        table, names = _table(given, self.keyword, frame), self.variables
        if not set(names) <= set(table) and table.shape[1] == len(names):
            table = table.set_axis(names, axis=1)
        for name in names:
            arrays.add_column(
                frame, columns.column(table, name, f"{self.keyword}="), self.keyword, name
            )

    def of(self, data: ChoiceData, changed: dict[Any, pd.Series] | None = None) -> Array:
        """The traits of each task; ``changed`` gives other values of variables, one a person."""
        variables = person_values(data, self.variables, self.keyword) | (changed or {})
        try:
            by_person = np.vstack([d.matrix(variables, data.n_persons) for d in self.designs])
        except NotFinite as gap:
            raise _not_finite(gap, self.keyword, data) from None
        return spread(by_person, data.person_starts)


def _not_finite(gap: NotFinite, keyword: str, data: ChoiceData) -> ChoiceDataError:
    return ChoiceDataError(
        f"{gap.code!r}, in {keyword}=, is missing or infinite for {data.person_ids.name} "
        f"{a_few(data.person_ids[gap.rows])}. Change the expression, or remove those persons."
    )
