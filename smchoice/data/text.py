"""Text in the data: labels spelt in two ways, and numbers that were read as words."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError, a_few, check_option

# What is left of a missing value after astype(str), and a spreadsheet's failed formulas.
VOID = frozenset(["", "nan", "NaN", "<NA>", "inf", "-inf", "#N/A", "#VALUE!", "#DIV/0!", "#REF!"])
NOT_SHOWN = "(not shown)"  # The level of an attribute that a concept lacks; it has no coefficient.

_NUMBER = re.compile(
    r"['(]?[-+\u2212]?\s*[$€£¥₹]?\s*[-+]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?\s*[$€£¥₹%]?[-)]?"
)
_NUMBER_WITH_UNIT = re.compile(r"\D{0,4}\d+[.,:]\d[\d.,:]*\D*|\d+\s*[^\W\d]+\.?")
# "8GB" and "16GB" are levels. More values than this like "95 min" or "1:35" are a measurement.
_MOST_LEVELS_WITH_UNITS = 15
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def spelling(label: Any) -> str:
    """The label as text, the same for 16, 16.0 and "16"."""
    return str(
        int(label) if isinstance(label, float | np.floating) and label.is_integer() else label
    )


def fold(label: Any) -> str:
    """The label without the differences that nobody means: case, spaces, how accents are coded."""
    text = label if isinstance(label, str) else spelling(label)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
    return " ".join(text.split()).casefold()


def locate(labels: Iterable[Any], among: Iterable[Any]) -> Array:
    """Each label's position among the others, or -1. A file may give 16 back as "16"."""
    if isinstance(labels, pd.Index) and isinstance(among, pd.Index) and among.is_unique:
        found = among.get_indexer(labels)  # Quick, for the ids of many persons.
        if (found >= 0).all():
            return found
    exact = {label: k for k, label in enumerate(among)}
    spelt = {spelling(label): k for label, k in exact.items()}
    return np.array([exact.get(x, spelt.get(spelling(x), -1)) for x in labels], dtype=np.int64)


def position_of(keyword: str, label: Any, among: Iterable[Any]) -> int:
    """The position of a label that the user names."""
    among = list(among)
    position = int(locate([label if isinstance(label, Hashable) else str(label)], among)[0])
    if position < 0:
        check_option(keyword, label, among)
    return position


def check_spelling(labels: Iterable[Any], name: Any) -> None:
    """Refuse labels that differ only in case or spaces: most likely they mean one thing."""
    seen: dict[str, Any] = {}
    for label in labels:
        other = seen.setdefault(fold(label), label)
        if other != label:
            raise ChoiceDataError(
                f"Column {name!r} has labels that differ only in case, spaces or type: {other!r} "
                f"and {label!r}. Clean them, as in data[{name!r}] = data[{name!r}].astype(str)"
                ".str.strip().str.lower(). If they do differ, make the column a pandas Categorical."
            )


def _fits(pattern: re.Pattern[str], labels: pd.Index) -> Array:
    return np.array([bool(pattern.fullmatch(str(x).strip())) for x in labels.tolist()], dtype=bool)


def check_not_numbers(codes: Array, labels: pd.Index) -> None:
    """Refuse numbers that were read as text, which a formula would turn into dummies."""
    is_number = _fits(_NUMBER, labels)
    if len(labels) > _MOST_LEVELS_WITH_UNITS:
        is_number |= _fits(_NUMBER_WITH_UNIT, labels)
    # Either will do: one "n/a" among the prices, or a fee that is "free" in most rows.
    in_most_rows = is_number[codes].sum() > len(codes) / 2
    if in_most_rows or is_number.sum() > max(len(labels) / 2, 2):
        refuse_text(labels)


def refuse_text(labels: pd.Index) -> NoReturn:
    """Explain that a column with these values is not the numbers that it should be."""
    name, strays = labels.name, labels[~_fits(_NUMBER, labels)]
    raise ChoiceDataError(
        f"Column {name!r} holds text, not numbers: {a_few(strays if len(strays) else labels)}. "
        "For decimal commas use pandas.read_csv(..., decimal=','); otherwise remove symbols and "
        f"stray words, then use pandas.to_numeric(data[{name!r}]). If the values are categories, "
        f"write C({in_formula(name)})."
    )


def in_formula(name: Any) -> str:
    """How a column is written in a formula."""
    return name if str(name).isidentifier() else f"Q({name!r})"
