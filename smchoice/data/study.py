"""A model's data: the estimation sample, and how to read other tables like it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smchoice.data import arrays
from smchoice.data.amounts import choosers_apart
from smchoice.data.census import Census
from smchoice.data.choice_data import ChoiceData, Roles
from smchoice.data.formula import Design, Factor, Formula
from smchoice.data.identification import check_magnitudes
from smchoice.data.limits import within_memory
from smchoice.data.new_data import read_new
from smchoice.data.read import read_choices
from smchoice.data.sample import Sample
from smchoice.data.table import as_frame, column
from smchoice.data.traits import Traits
from smchoice.errors import ChoiceDataError, check_keywords
from smchoice.storage import schema


@schema("study", "formula response design traits roles by_person sample data kept_census")
@dataclass(frozen=True, eq=False)
class Study:
    """What was learned from the estimation sample, and unless it was removed that sample.

    Attributes
    ----------
    formula : str or None
        None for a model that was built from arrays.
    by_person : bool
        Whether tastes are shared over a person's tasks, which makes persons the likelihood's units.
    """

    formula: str | None
    response: Factor
    design: Design
    traits: Traits | None
    roles: Roles
    by_person: bool
    sample: Sample
    data: ChoiceData | None
    kept_census: Census | None = None

    @classmethod
    def learn(
        cls,
        text: str | None,
        formula: Formula,
        traits: tuple[str, list[Formula]] | None,
        frame: pd.DataFrame,
        roles: Roles,
        by_person: bool,
    ) -> "Study":
        """Read the estimation sample. ``traits`` is a keyword, and its formulas."""
        assert formula.response is not None
        needed = [name for each in (traits[1] if traits else []) for name in each.variables]
        with within_memory():
            data, design = read_choices(frame, roles, formula, formula.response, needed)
            check_magnitudes(data, design.inputs)
        learned = traits and Traits.learn(*traits, data)
        data = replace(data, traits=learned.of(data)) if learned and needed else data
        data = _in_units(data, by_person)
        sample = Sample.of(data, by_person)
        return cls(text, formula.response, design, learned, data.roles, by_person, sample, data)

    @property
    def choices(self) -> ChoiceData:
        """The estimation sample, for code that cannot do without."""
        if self.data is None:
            raise ChoiceDataError("This needs the estimation sample, which remove_data() dropped.")
        return self.data

    @property
    def trait_variables(self) -> list[Any]:
        """The columns of the data on which tastes depend."""
        return self.traits.variables if self.traits else []

    @property
    def variables(self) -> list[Any]:
        """The columns of the data on which the probabilities depend."""
        return list(dict.fromkeys(self.design.variables + self.trait_variables))

    @cached_property
    def census(self) -> Census:
        """What the sample showed of the variables. It takes a pass, so it waits until asked."""
        return self.kept_census or Census.of(self.choices, self.design, self.trait_variables)

    def with_data(self, data: ChoiceData | None) -> "Study":
        """The same on other rows of the same design, or on none."""
        if data is None:
            return replace(self, data=None, kept_census=self.census)
        return replace(self, data=data, sample=Sample.of(data, self.by_person))

    def as_table(self, data: Any) -> pd.DataFrame:
        """New data as a table; for a model built from arrays, under the names of ``exog``."""
        if self.formula is None and isinstance(data, np.ndarray | list):
            data = arrays.exog_frame(data, self.design.variables)
        return as_frame(data).rename(columns=str) if self.formula is None else as_frame(data)

    def with_traits(self, data: ChoiceData) -> ChoiceData:
        """New data with their persons' traits."""
        has_traits = self.traits is not None and self.traits.variables
        return replace(data, traits=self.traits.of(data)) if self.traits and has_traits else data

    def read(self, data: Any, with_response: bool = False, **given: Any) -> ChoiceData:
        """New data, read as the estimation sample was; None is that sample.

        ``given`` are arrays, or the names of columns, for the roles and the traits.
        """
        check_keywords(
            given, [*arrays.ARRAY_ROLES, *([self.traits.keyword] if self.traits else [])]
        )
        if data is None:
            if given:
                raise ChoiceDataError(f"{next(iter(given))}= describes new data. Pass them too.")
            return self.choices
        frame = self.as_table(data)
        if self.traits and self.traits.keyword in given:
            self.traits.add_arrays(frame, given.pop(self.traits.keyword))
        named = {role: name for role, name in given.items() if isinstance(name, str)}
        for role, name in named.items():
            column(frame, name, f"{role}=")
        unnamed = {role: values for role, values in given.items() if role not in named}
        roles = arrays.add_roles(frame, replace(self.roles, **named), unnamed)
        response = self.response if with_response else None
        with within_memory():
            new = read_new(frame, roles, self.design, response, self.sample, self.trait_variables)
            return _in_units(self.with_traits(new), self.by_person)

    def notes(self) -> list[str]:
        """What a summary should say about the data and the formula."""
        notes = self.sample.notes()
        for label in self.response.outside_labels or []:
            notes.append(f"The response {label!r} is read as 'none of these', not as unanswered.")
        if self.design.cancelled:
            notes.append(
                f"Left out, as it cancels within tasks: {', '.join(self.design.cancelled)}."
            )
        return notes


def _in_units(data: ChoiceData, by_person: bool) -> ChoiceData:
    is_crowd = by_person and data.amounts is not None and data.roles.person is None
    return choosers_apart(data) if is_crowd else data
