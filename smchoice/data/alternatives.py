"""The alternatives' labels."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from smchoice.arrays import Array, spread
from smchoice.data import columns
from smchoice.data.choice_data import OUTSIDE
from smchoice.data.screening import Screen
from smchoice.data.tasks import Tasks
from smchoice.errors import ChoiceDataError


class Alternatives(NamedTuple):
    """For each row, its position among the labels."""

    codes: Array
    labels: pd.Index

    def labels_and_outside(self) -> pd.Index:
        """The labels, and last of all one for an outside option that has none."""
        label = OUTSIDE if OUTSIDE not in self.labels else "outside option"
        return pd.Index([*self.labels, label], name=self.labels.name, tupleize_cols=False)


def read_alternatives(screen: Screen, offered: Tasks) -> Alternatives | None:
    """The labels of the offered rows, if the model has any."""
    if screen.roles.alt is None:
        return None
    values = screen.frame[screen.roles.alt]
    if screen.is_none.any():
        is_labelled = ~columns.is_missing(values)[offered.rows]
        if not is_labelled.all():
            labelled = Alternatives(*columns.as_labels(offered.keep_rows(is_labelled).read(values)))
            codes = np.full(len(is_labelled), len(labelled.labels))
            codes[is_labelled] = labelled.codes
            return Alternatives(codes, labelled.labels_and_outside())
    return Alternatives(*columns.as_labels(offered.read(values)))


def check_distinct(alts: Alternatives, offered: Tasks, table: pd.DataFrame | None = None) -> None:
    """Refuse a task that has one alternative twice; given the ``table``, only as equal rows."""
    keys = spread(np.arange(len(offered)), offered.starts) * len(alts.labels) + alts.codes
    keys.sort(kind="stable")  # This kind is quick on keys that are nearly in order.
    repeated = np.append(False, keys[1:] == keys[:-1])
    if repeated.any() and (
        table is None or table.iloc[offered.rows].astype(str).duplicated().any()
    ):
        label = alts.labels.tolist()[keys[repeated][0] % len(alts.labels)]
        raise ChoiceDataError(
            f"An alternative appears twice in {alts.labels.name!r}, first {label!r}, in "
            f"{offered.name(offered.having(repeated))}. Remove the duplicate rows, or leave out "
            f"alt= if one label can stand for several alternatives.{offered.restart_hint}"
        )
