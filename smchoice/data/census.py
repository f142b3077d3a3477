"""What the estimation sample showed of the model's variables, which outlives the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import varies_within
from smchoice.data import columns
from smchoice.data.choice_data import ChoiceData
from smchoice.data.formula import Design
from smchoice.storage import schema

MAX_LEVELS = 30  # A number with more values than this is continuous, even if only cut into steps.


@schema("census", "of_tasks of_persons values alt_labels")
@dataclass(frozen=True)
class Census:
    """The kinds of the variables, and the labels that the sample had.

    Attributes
    ----------
    of_tasks : list
        The variables that are the same for all of a task's alternatives, as the weather is.
    of_persons : list
        Those of them that are the same in all of a person's tasks too, as income is.
    values : dict
        The values of each variable that enters through a categorical, if they are few.
    alt_labels : list
        The alternatives.
    """

    of_tasks: list[Any]
    of_persons: list[Any]
    values: dict[Any, list[Any]]
    alt_labels: list[Any]

    @classmethod
    def of(cls, data: ChoiceData, design: Design, traits: list[Any]) -> "Census":
        """Survey the design's variables, and the persons' ``traits``."""
        is_good = ~data.is_outside
        position = np.append(0, np.cumsum(is_good))
        tasks, persons = (np.unique(position[s]) for s in (data.task_starts, data.person_rows))
        # Against the outside option alone, only a person's other tasks can tell.
        tasks = persons if (np.diff(tasks) == 1).all() else tasks
        in_levels = {v for f in design.factors.values() if f.levels for v in f.variables}
        alts = [] if data.alt_labels is None else data.alt_labels.tolist()
        census = cls([], [], {}, alts)
        for name in dict.fromkeys(design.variables + traits):
            values = columns.plain(data.frame[name], data.source[is_good])
            is_number = values.dtype.kind in "iuf"
            codes = values.to_numpy() if is_number else pd.factorize(values)[0]
            for kind, starts in [(census.of_tasks, tasks), (census.of_persons, persons)]:
                if not varies_within(codes, starts).any():
                    kind.append(name)
            if not is_number or (name in in_levels and values.nunique() <= MAX_LEVELS):
                census.values[name] = columns.as_labels(values)[1].tolist()
        return census
