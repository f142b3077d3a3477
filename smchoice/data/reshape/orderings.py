"""From an ordering, which names the alternative in each place, to each alternative's rank."""

import re
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array, segment_sum, spread, varies_within
from smchoice.data import columns, text
from smchoice.data.tasks import Tasks
from smchoice.errors import ChoiceDataError, a_few

_MEANS_LAST = re.compile("worst|least|last", re.IGNORECASE)


def ranks_from_ordering(
    frame: pd.DataFrame, ordering: list[Any], alt: Any, rankings: Tasks
) -> pd.Series:
    """The rank of each row of the table; NaN where the ordering leaves it open."""
    if ordering.count(...) > 1 or not ordering or ordering[0] is ...:
        raise ChoiceDataError("ordering= must start with the best, and may hold ... only once.")
    starts, sizes = rankings.starts, np.diff(rankings.starts)
    n_top = ordering.index(...) if ... in ordering else len(ordering)
    places = [(name, np.full(len(sizes), k + 1)) for k, name in enumerate(ordering[:n_top])]
    places += [(name, sizes - k) for k, name in enumerate(ordering[:n_top:-1])]
    alts = columns.as_labels(rankings.read(columns.column(frame, alt, "alt=")))
    ranks, lowest = np.full(len(rankings.rows), np.nan), np.zeros(len(sizes))
    for name, place in places:
        is_named = _named_rows(columns.column(frame, name, "ordering="), *alts, rankings)
        if (twice := rankings.having(is_named & ~np.isnan(ranks))).any():
            raise ChoiceDataError(
                f"{name!r} names an alternative that already has a place, in "
                f"{rankings.name(twice)}. Correct it, or blank it and all below it."
            )
        ranks[is_named] = spread(place, starts)[is_named]
        lowest = np.maximum(lowest, place * rankings.having(is_named))
    if _MEANS_LAST.search(str(ordering[-1])) and n_top == len(ordering) < sizes.max():
        raise ChoiceDataError(
            f"{ordering[-1]!r} would be read as rank {n_top} of {sizes.max()}. If it is the last, "
            "put ... before it in ordering=; if not, rename it."
        )
    # One alternative that is left over takes the one place that is.
    is_open = np.isnan(ranks)
    is_last_left = is_open & spread(segment_sum(is_open * 1, starts) == 1, starts)
    is_last_left &= spread(lowest == sizes, starts)
    free_place = sizes * (sizes + 1) / 2 - segment_sum(np.nan_to_num(ranks), starts)
    by_row = np.full(len(frame), np.nan)
    by_row[rankings.rows] = np.where(is_last_left, spread(free_place, starts), ranks)
    return pd.Series(by_row, name="ordering=")


def _named_rows(values: pd.Series, alts: Array, labels: pd.Index, rankings: Tasks) -> Array:
    """The row of each ranking whose alternative a column names; none where it is blank."""
    is_given = ~columns.is_missing(values)[rankings.rows]
    codes = np.full(len(is_given), -1)
    codes[is_given], named = pd.factorize(columns.plain(values, rankings.rows[is_given]))
    if (varies := varies_within(codes, rankings.starts)).any():
        raise ChoiceDataError(
            f"{values.name!r}, for ordering=, must name one alternative on all of a ranking's "
            f"rows, but varies in {rankings.name(varies)}.{rankings.restart_hint} If it holds each "
            "row's rank, pass it as rank=."
        )
    is_named = np.append(text.locate(named.tolist(), labels.tolist()), -1)[codes] == alts
    faulty = segment_sum(is_named * 1, rankings.starts) != rankings.having(is_given)
    if faulty.any():
        unknown = named[np.unique(codes[rankings.starts[:-1][faulty]])]
        raise ChoiceDataError(
            f"{values.name!r} holds {a_few(unknown)}, which is not the {labels.name!r} of exactly "
            f"one row, in {rankings.name(faulty)}. Spell them alike; if it means no answer, "
            f"replace it with NaN.{rankings.restart_hint}"
        )
    return is_named
