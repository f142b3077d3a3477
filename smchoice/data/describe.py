"""Counts that describe an estimation sample."""

from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array, spread
from smchoice.data import columns
from smchoice.data.choice_data import OUTSIDE, ChoiceData
from smchoice.data.formula import Design, Levels
from smchoice.data.sample import Sample


def describe(data: ChoiceData, design: Design, sample: Sample) -> pd.DataFrame:
    """The table of ``model.describe()``."""
    per_task = np.ones(data.n_tasks) if data.counts is None else data.counts
    choices = spread(per_task, data.task_starts) * data.responses
    per_task = per_task * data.n_choices
    offers = spread(per_task, data.task_starts)

    sizes = np.bincount(data.set_sizes, per_task)
    totals = {("sample", "persons"): sample.n_persons, ("sample", "tasks"): sample.n_tasks}
    if sample.n_dropped:
        totals["sample", "dropped tasks"] = sample.n_dropped
    lines: list[tuple[Any, ...]] = [(*key, count, None) for key, count in totals.items()]
    lines += [("set size", int(size), sizes[size], None) for size in np.flatnonzero(sizes)]
    for name, rows, (codes, levels, _) in _groupings(data, design):
        counts = [np.bincount(codes, each[rows], len(levels)) for each in (offers, choices)]
        lines += [(name, *line) for line in zip(levels, *counts, strict=True)]

    table = pd.DataFrame(lines, columns=["variable", "level", "count", "chosen"])
    table["share"] = table["chosen"] / table["count"]
    if data.roles.response != "shares":
        table = table.astype({"count": "int64", "chosen": "Int64"})
    # Numbered in order of appearance, since labels of mixed types have no order of their own.
    (outer, variables), (inner, labels) = (
        pd.factorize(table.pop(k)) for k in ("variable", "level")
    )
    index = pd.MultiIndex([variables, labels], [outer, inner], names=["variable", "level"])
    return table.set_axis(index)


def _groupings(data: ChoiceData, design: Design) -> list[tuple[Any, Array | slice, Levels]]:
    """The alternatives, and each categorical or 0/1 factor: its name, its rows and its levels."""
    found: list[tuple[Any, Array | slice, Levels]] = []
    if data.alts is not None and data.alt_labels is not None:
        found.append((data.roles.alt, slice(None), Levels(data.alts, data.alt_labels.tolist())))
    elif data.is_outside.any():
        codes = np.zeros(data.is_outside.sum(), np.int64)
        found.append(("outside option", data.is_outside, Levels(codes, [OUTSIDE])))
    goods = ~data.is_outside
    rows = data.source[goods]
    variables = {name: columns.plain(data.frame[name], rows) for name in design.variables}
    for code, factor in design.factors.items():
        if factor.sole_column is not None and factor.sole_column == data.roles.alt:
            continue
        value = factor.evaluate(variables, len(rows))
        if isinstance(value, Levels):
            # False and True would merge with other variables' 0 and 1 in the index.
            levels = [int(x) if isinstance(x, bool) else x for x in value.levels]
            found.append((code, goods, Levels(value.codes, levels)))
        elif len(value) == 1 and np.isin(value, [0, 1]).all():
            found.append((code, goods, Levels(value[0].astype(np.int64), [0, 1])))
    return found
