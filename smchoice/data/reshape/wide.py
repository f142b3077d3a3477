"""From one row a task to one row an alternative."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.data import columns, text
from smchoice.data.limits import check_table_size, within_memory
from smchoice.data.reshape.wide_columns import Sources, WideColumns
from smchoice.data.table import columns_with_stub
from smchoice.errors import ChoiceDataError, a_few


@within_memory()
def wide_to_long(
    data: Any,
    choice: Any = None,
    alts: Any = None,
    varying: Any = None,
    *,
    available: Any = None,
    task: Any = None,
    person: Any = None,
    sep: str | None = None,
    fill_value: Any = np.nan,
    outside_label: Any = None,
) -> pd.DataFrame:
    """Reshape data with one row a task into one row for each alternative in each task.

    Parameters
    ----------
    data : DataFrame
        Wholly empty rows are skipped.
    choice : str, optional
        The column that holds the chosen alternative. Data for prediction need none.
    alts : list or dict
        The alternatives, as the columns' names have them: ``["gc", "gr"]``. If ``choice`` holds
        codes, a mapping from those: ``{1: "TRAIN", 2: "SM"}``.
    varying : list or dict, optional
        The attributes that differ between alternatives. A stub such as ``"ic"`` finds ``ic.gc``,
        ``gc_ic`` or ``icgc``; whole column names work too. A dict renames, ``{"time": "TT"}``, or
        spells the columns out, ``{"time": {"car": "drive", "bus": "ride"}}``. The default is every
        stub that two alternatives or more have.
    available : str, list or dict, optional
        The columns that say which alternatives were on offer, given like an attribute. The result
        has them under the stub's name, or else as ``available``: pass that to the model. The
        attributes of unavailable rows become NaN. An alternative without a column is always
        available.
    task : str, optional
        A column that identifies the rows. The default is one named ``task``, or else 1, 2, ...
    person : str, optional
        Who chose. It only lets the values of ``task`` restart for each person.
    sep : str, optional
        What stands between attribute and alternative. The default is any punctuation, or none.
    fill_value : scalar
        An attribute's value for an alternative that has no column for it. With 0 it stays out of
        that alternative's utility. The default, NaN, makes a model that uses it ask.
    outside_label : scalar, optional
        The value of ``choice`` that means "none of these". No row of such a task is chosen, so
        fit with ``outside_option=True``.

    Returns
    -------
    DataFrame
        ``task``, ``alt``, a 0/1 ``choice``, the attributes, and all other columns repeated.

    Examples
    --------
    >>> wide = pd.DataFrame({"mode": ["car", "bus"], "time.car": [9, 30], "time.bus": [20, 25]})
    >>> smc.wide_to_long(wide, choice="mode", alts=["car", "bus"], varying=["time"])
       task  alt  choice  time mode
    0     1  car       1     9  car
    1     1  bus       0    20  car
    2     2  car       0    30  bus
    3     2  bus       1    25  bus
    """
    frame = columns.as_frame(data)
    layout = WideColumns(frame, alts, sep)
    rows = columns.filled_rows(frame, np.ones(len(frame), bool))
    if len(rows) < len(frame):
        layout.frame = frame = _without_blanks(frame, rows)
    n_alts = len(layout.labels)
    positions = None if choice is None else _chosen(frame, choice, layout, outside_label)
    task_ids = _task_ids(frame, "task" if task is None and "task" in frame else task, person)

    flags = {} if available is None else layout.sources(available, "available=")
    attributes = layout.attributes(varying, [choice, task, person, *flags.values()])
    fills = dict.fromkeys(attributes, fill_value)
    flag = available if isinstance(available, str) else "available"
    if available is not None:
        attributes[flag], fills[flag] = flags, 1
    _check_all_described(layout, attributes)
    stacked = {name for sources in attributes.values() for name in sources.values()}
    replaced = ["task"] if task in (None, "task") else []
    replaced += [choice] if choice in ("choice", "alt") else []
    rest = frame.loc[:, [name not in stacked and name not in replaced for name in frame.columns]]
    _check_names(["task", "alt", *["choice"] * (choice is not None), *attributes], rest)
    n_columns = 3 + len(attributes) + rest.shape[1]
    check_table_size(len(frame) * n_alts, n_columns, "Drop the columns that you do not need.")

    row, alt = np.divmod(np.arange(len(frame) * n_alts), n_alts)
    long = {"task": task_ids.array.take(row), "alt": pd.Index(layout.labels).array.take(alt)}
    if positions is not None:
        long["choice"] = (positions[row] == alt).astype(np.int64)
    order = alt * len(frame) + row
    for name, sources in attributes.items():
        long[name] = _stack(layout, sources, fills[name]).array.take(order)
    if available is not None:
        # So that a model that is not told of the flags asks, and does not fit these rows.
        is_withheld = _is_no(pd.Series(long[flag]))
        long |= {
            name: pd.Series(long[name]).mask(is_withheld) for name in attributes if name != flag
        }
    repeated = rest.reset_index(drop=True).take(row).set_axis(pd.RangeIndex(len(row)))
    return pd.concat([pd.DataFrame(long, copy=False), repeated], axis=1)


def _without_blanks(frame: pd.DataFrame, rows: Array) -> pd.DataFrame:
    """These rows, with the whole numbers back that blank rows had turned into floats."""
    kept = frame.take(rows)
    for k, (_, values) in enumerate(frame.items()):
        if not values.iloc[rows].hasnans:
            kept.isetitem(k, columns.plain(values, rows).array)
    return kept


def _stack(layout: WideColumns, sources: Sources, fill: Any) -> pd.Series:
    """An attribute's columns end to end, in the order of the alternatives."""
    filler = (
        pd.Series(np.full(len(layout.frame), fill)) if len(sources) < len(layout.labels) else None
    )
    parts = [
        columns.column(layout.frame, sources[label], "varying=") if label in sources else filler
        for label in layout.labels
    ]
    return pd.concat(parts, ignore_index=True)


def _is_no(flags: pd.Series) -> Array:
    is_no = ~columns.is_missing(flags)
    is_no[is_no] = columns.yes_no(columns.plain(flags, is_no)) == 0
    return is_no


def _chosen(frame: pd.DataFrame, choice: Any, layout: WideColumns, outside_label: Any) -> Array:
    """For each row, the position of the chosen alternative; past the last for "none"."""
    values = columns.column(frame, choice, "choice=")
    is_missing = columns.is_missing(values)
    if is_missing.any():
        raise ChoiceDataError(
            f"{choice!r} is missing in {_name_rows(frame, is_missing)}. Drop them, with "
            f"data.dropna(subset=[{choice!r}]); or if that means 'none of these', fill in a label "
            "and pass it as outside_label=."
        )
    codes, seen = pd.factorize(columns.plain(values))
    outside = [] if outside_label is None else [outside_label]
    found = np.full(len(seen), -1)
    for known in ([*layout.codes, *outside], layout.labels):
        found = np.where(found < 0, text.locate(seen.tolist(), known), found)
        folded = text.locate(map(text.fold, seen.tolist()), map(text.fold, known))
        found = np.where(found < 0, folded, found)
    if (found >= 0).all():
        return found[codes]
    unknown = seen[found < 0].tolist()
    advice = (
        f"If the answer is unknown, drop them: data = data[~data[{choice!r}].isin({unknown[:5]})]. "
        "If it means 'none of these', pass outside_label=; if an alternative, add it to alts=."
    )
    if (found < 0).all():
        example = dict(zip(range(1, 4), layout.labels, strict=False))
        advice = f"If these are codes, map them to the alternatives, as in alts={example}."
    raise ChoiceDataError(
        f"{choice!r} holds {a_few(unknown)} in {_name_rows(frame, found[codes] < 0)}, but the "
        f"alternatives are {a_few(layout.codes, 10)}. {advice}"
    )


def _name_rows(frame: pd.DataFrame, which: Array) -> str:
    return f"{which.sum():,} row{'s' * int(which.sum() != 1)} ({a_few(frame.index[which], 3)})"


def _task_ids(frame: pd.DataFrame, task: Any, person: Any) -> pd.Series:
    if person is not None:
        columns.column(frame, person, "person=")
    if task is None:
        return pd.Series(np.arange(1, len(frame) + 1))
    ids = columns.column(frame, task, "task=")
    # A column that is already named task may restart for persons whom only the model is told of.
    if person is not None or task != "task":
        repeats = frame.duplicated([name for name in (person, task) if name is not None])
        if repeats.any():
            raise ChoiceDataError(
                f"{task!r}, for task=, repeats in {_name_rows(frame, repeats.to_numpy())}, but "
                "each row is a task. Leave out task=, or if it restarts pass person=."
            )
    return ids


def _check_all_described(layout: WideColumns, attributes: Mapping[Any, Sources]) -> None:
    """Refuse what is most likely a misspelt alternative, whose columns would be left behind."""
    described = {label for sources in attributes.values() for label in sources}
    used = {name for sources in attributes.values() for name in sources.values()}
    bare = [label for label in layout.labels if label not in described]
    for stub in attributes if bare else []:
        left = [name for name in columns_with_stub(stub, layout.frame) if name not in used]
        if left:
            raise ChoiceDataError(
                f"No column belongs to {a_few(bare)}, in alts=, while {a_few(left)} belongs to no "
                "alternative. Check the spelling, or drop that column."
            )


def _check_names(made: list[Any], rest: pd.DataFrame) -> None:
    clashes = [name for k, name in enumerate(made) if name in rest.columns or name in made[:k]]
    if clashes:
        raise ChoiceDataError(
            f"The result would have two columns named {a_few(clashes)}. Rename or drop the one in "
            "the data, or rename the attribute, as in varying={'new name': 'stub'}."
        )
