"""A survey's design: the concepts that each version of the questionnaire shows in each task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array, spread
from smchoice.data import columns, text
from smchoice.data.tasks import run_starts
from smchoice.errors import ChoiceDataError, a_few, as_list, check_option

FIXED_VERSION = 0


def filled(data: Any) -> pd.DataFrame:
    """The table without the empty rows, and nameless empty columns, that spreadsheets leave."""
    frame = columns.as_frame(data)
    is_spare = [str(k).startswith("Unnamed:") and x.isna().all() for k, x in frame.items()]
    rows = columns.filled_rows(frame, np.ones(len(frame), bool))
    return frame.iloc[rows, ~np.array(is_spare)]


def read_codes(frame: pd.DataFrame, name: Any, purpose: str, blank: int | None = None) -> Array:
    """A column of whole numbers from 0. A blank is an error, unless it has a code."""
    values = columns.column(frame, name, purpose)
    is_blank = columns.is_missing(values)
    numbers = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(float)
    numbers = np.where(is_blank, np.nan if blank is None else blank, numbers)
    is_faulty = ~((numbers >= 0) & (numbers < 2**53) & (numbers == np.floor(numbers)))
    if is_faulty.any():
        raise ChoiceDataError(
            f"{name!r}, for {purpose}, must hold whole numbers from 0, but holds "
            f"{a_few(values[is_faulty].unique())} in the rows {a_few(frame.index[is_faulty])}. "
            "Correct or recode them, and remove any rows or columns of notes or totals."
        )
    return numbers.astype(np.int64)


@dataclass(frozen=True)
class SurveyDesign:
    """The concepts, sorted by version, task and position.

    Attributes
    ----------
    sets : MultiIndex
        The version and the task of each choice set.
    starts : ndarray
        Where each set's concepts start.
    codes : dict
        For each attribute, the code of each concept's level; 0 if it is not shown.
    """

    sets: pd.MultiIndex
    starts: Array
    codes: dict[Any, Array]

    @classmethod
    def read(cls, design: Any, keys: Any, attributes: Any) -> "SurveyDesign":
        """Check the table. ``keys`` and ``attributes`` are those of `join_design`."""
        frame = filled(design)
        keys = list(frame.columns[:3]) if keys is None else as_list("keys=", keys)
        names = _attribute_names([x for x in frame.columns if x not in keys], attributes)
        if len(keys) not in (2, 3) or not names:
            raise ChoiceDataError(
                "The design needs columns for the version, the task and the concept, which keys= "
                f"names, and then one for each attribute. It has {a_few(frame.columns)}; if those "
                "are not the file's, check read_csv's sep= and skiprows=."
            )
        ids = [np.ones(len(frame), np.int64)] * (3 - len(keys))
        ids += [read_codes(frame, key, "the design's keys=") for key in keys]
        order = np.lexsort(ids[::-1])
        version, task, concept = (values[order] for values in ids)
        starts = np.union1d(run_starts(version), run_starts(task))
        is_faulty = concept != np.arange(len(order)) - spread(starts[:-1], starts) + 1
        if is_faulty.any() or len(starts) > len(order):
            first = is_faulty.argmax()
            own = concept[(version == version[first]) & (task == task[first])]
            raise ChoiceDataError(
                f"{keys[-1]!r} must number each task's concepts 1, 2, 3 and so on, but in version "
                f"{version[first]}, task {task[first]} of the design it holds {a_few(own, 10)}. "
                f"Correct those rows; or if {a_few(keys)} are not the version, the task and the "
                "concept, name those in keys=."
            )
        sets = pd.MultiIndex.from_arrays([version[starts[:-1]], task[starts[:-1]]])
        codes = {
            name: read_codes(frame, header, "the design's levels")[order]
            for header, name in names.items()
        }
        return cls(sets, starts, codes)

    def versions(self) -> list[int]:
        """The versions that persons may have."""
        return [version for version in self.sets.unique(0).tolist() if version != FIXED_VERSION]

    def tasks(self, fixed: bool) -> list[int]:
        """The numbers of the fixed tasks, or of the others."""
        is_fixed = self.sets.get_level_values(0) == FIXED_VERSION
        return sorted(self.sets[is_fixed == fixed].unique(1).tolist())

    def levels(self, labels: Any) -> dict[Any, pd.Categorical]:
        """Each attribute as a categorical, under its labels if it has any."""
        labels = {} if labels is None else labels
        if not isinstance(labels, Mapping):
            raise ChoiceDataError("labels= must be a dict, like {'brand': ['Acer', 'Dell']}.")
        for name in labels:
            check_option("labels", name, self.codes)
        return {name: _labelled(name, x, labels.get(name)) for name, x in self.codes.items()}


def _attribute_names(headers: list[Any], attributes: Any) -> dict[Any, Any]:
    """For each attribute's header in the design, its name in the result."""
    if attributes is None or isinstance(attributes, Mapping):
        for header in attributes or {}:
            check_option("attributes", header, headers)
        names = [(attributes or {}).get(header, header) for header in headers]
    else:
        names = as_list("attributes=", attributes)
        is_moved = any(x in headers and x != y for x, y in zip(names, headers, strict=False))
        if is_moved or len(names) != len(headers):
            raise ChoiceDataError(
                f"A list for attributes= renames the design's {a_few(headers, 15)}, all of them "
                f"and in that order, but holds {a_few(names, 15)}. Or give a dict from the headers."
            )
    if len(set(names)) < len(names):
        raise ChoiceDataError(f"Two attributes have one name, among {a_few(names, 15)}.")
    return dict(zip(headers, names, strict=True))


def _labelled(name: Any, codes: Array, labels: Any) -> pd.Categorical:
    used = np.unique(codes[codes > 0]).tolist()
    if labels is None:
        labels = dict(zip(used, used, strict=True))
    elif not isinstance(labels, Mapping):
        labels = dict(enumerate(as_list("labels=", labels), start=1))
    found = text.locate(used, labels)
    if (found < 0).any():
        raise ChoiceDataError(
            f"labels= has no label for the code {a_few(np.compress(found < 0, used))} of {name!r}. "
            "Give a list that starts at code 1, or a dict from the codes."
        )
    # In the order given, and codes that share a label become one level.
    given = pd.Series(list(labels.values()), dtype=object)
    if given.iloc[found].hasnans:
        raise ChoiceDataError(
            f"A label of {name!r} is missing. pandas reads 'None' and 'N/A' as missing, unless "
            "keep_default_na=False."
        )
    merged, categories = pd.factorize(given.iloc[np.sort(found)])
    positions = np.append(len(categories), merged[found.argsort().argsort()])
    levels = [*categories, *[text.NOT_SHOWN] * bool((codes == 0).any())]
    return pd.Categorical.from_codes(positions[np.searchsorted([0, *used], codes)], levels)
