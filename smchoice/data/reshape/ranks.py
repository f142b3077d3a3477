"""From rankings to successive choices."""

from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array, segment_max, segment_sum, spread
from smchoice.data import columns
from smchoice.data.choice_data import Roles
from smchoice.data.limits import check_table_size, within_memory
from smchoice.data.reshape.orderings import ranks_from_ordering
from smchoice.data.tasks import Tasks, find_tasks
from smchoice.errors import ChoiceDataError, KeywordError, as_list


@within_memory()
def explode_ranks(
    data: Any,
    rank: Any = None,
    task: Any = None,
    person: Any = None,
    *,
    ordering: Any = None,
    alt: Any = "alt",
) -> pd.DataFrame:
    """Turn each ranking into a choice of the best, then of the best that is left, and so on.

    A logit on the result is the rank-ordered logit (Beggs, Cardell and Hausman 1981).

    Parameters
    ----------
    data : DataFrame
        One row for each alternative in each ranking.
    rank : str, optional
        Each row's rank; 1 is best. In a partial ranking the rest are missing, or share the last
        rank. They are taken to be worse than all that are ranked.
    task : str, optional
        The ranking. It may be left out if each person gave one.
    person : str, optional
        Who ranked.
    ordering : list of str, optional
        In place of ``rank``: columns that hold the best alternative, the second and so on,
        repeated on the ranking's rows. Those after ``...`` count from the bottom, as in
        ``["best", ..., "worst"]``. A blank ends a partial ranking.
    alt : str
        The column of the labels that ``ordering`` holds.

    Returns
    -------
    DataFrame
        Ready to fit with the same ``task`` and ``person``. The column ``task`` now numbers the
        choices, and ``original_<task>`` has its old values; ``stage`` is 1 for the choice of the
        best; ``choice`` is 0/1, and replaces any column of that name.

    Notes
    -----
    A mixed logit must hold tastes fixed over a ranking's stages. If the data have no persons,
    fit it with ``person="original_<task>"``.
    """
    if (rank is None) == (ordering is None):
        raise KeywordError(
            "Give either rank=, a column with each row's rank, or ordering=, the columns that name "
            "the best alternative, the second and so on."
        )
    if isinstance(rank, list):
        raise KeywordError(
            "rank= is one column. If these columns name the best alternative, the second and so "
            "on, pass them as ordering=. If each holds one alternative's rank, stack them with "
            "wide_to_long."
        )
    if task is None and person is None:
        raise KeywordError("Say which rows form one ranking, with task=, person= or both.")
    if task == person:
        raise ChoiceDataError(
            f"task= and person= are both {task!r}, but one column cannot number both the stages "
            "and the persons. Leave out task=, and fit with task='task'."
        )
    frame = columns.as_frame(data)
    rankings = find_tasks(frame, Roles(person) if task is None else Roles(task, person))
    if ordering is None:
        ranks = columns.column(frame, rank, "rank=")
    else:
        ranks = ranks_from_ordering(frame, as_list("ordering=", ordering), alt, rankings)
    places, n_stages = _places(ranks, rankings)
    sizes = np.diff(rankings.starts)
    n_rows = int(np.sum(n_stages * sizes - n_stages * (n_stages - 1) // 2))
    advice = "Keep the top ranks alone, and set the others to NaN."
    check_table_size(n_rows, frame.shape[1] + 3, advice)

    # A row takes part in every stage up to the one at which it is chosen.
    n_turns = np.minimum(places + 1, spread(n_stages, rankings.starts))
    row = np.repeat(np.arange(len(places)), n_turns)
    stage = np.arange(len(row)) - (np.cumsum(n_turns) - n_turns)[row]
    new_task = spread(np.cumsum(n_stages) - n_stages, rankings.starts)[row] + stage
    order = np.argsort(new_task, kind="stable")
    row, stage = row[order], stage[order]

    long = frame.reset_index(drop=True).take(rankings.rows[row]).reset_index(drop=True)
    task = "task" if task is None else task
    if task in long.columns:
        long[_unused(f"original_{task}", long)] = long[task]
    long[task] = new_task[order] + 1
    long[_unused("stage", long)] = stage + 1
    long["choice"] = (places[row] == stage).astype(np.int64)
    return long


def _unused(name: str, frame: pd.DataFrame) -> str:
    return _unused(f"{name}_", frame) if name in frame.columns else name


def _places(values: pd.Series, rankings: Tasks) -> tuple[Array, Array]:
    """Each row's place in its ranking, from 0; and how many choices each ranking reveals."""
    starts, sizes = rankings.starts, np.diff(rankings.starts)
    is_given = ~columns.is_missing(values)[rankings.rows]
    ranks = np.full(len(is_given), np.inf)
    ranks[is_given] = columns.as_numbers(columns.plain(values, rankings.rows[is_given]))

    def refuse(tasks: Array, fault: str, advice: str) -> None:
        if tasks.any():
            raise ChoiceDataError(f"{values.name!r} {fault} in {rankings.name(tasks)}. {advice}")

    advice = "Ranks start at 1, for the best. If 0 means unranked, replace it with NaN."
    refuse(rankings.having(ranks < 1), "is below 1", advice)
    order = np.lexsort((ranks, spread(np.arange(len(sizes)), starts)))
    in_order, place = ranks[order], np.arange(len(ranks)) - spread(starts[:-1], starts)
    # Whatever stands last, alone, tied or unranked, is never chosen over anything.
    is_winner = in_order < spread(segment_max(ranks, starts), starts)
    n_stages = segment_sum(is_winner.astype(np.int64), starts)
    is_tie = is_winner & np.append(in_order[1:] == in_order[:-1], False)
    refuse(
        rankings.having(is_tie),
        "has ties",
        f"Only the last rank may be shared: set any other tie, and all below it, to NaN."
        f"{rankings.restart_hint}",
    )
    has_choice = (n_stages > 0) | ((sizes == 1) & rankings.having(is_given))
    refuse(~has_choice, "puts no alternative above another", "Drop those tasks.")
    refuse(
        rankings.having(is_winner & (in_order != place + 1)) & rankings.having(~is_given),
        "skips a rank while some alternatives have none",
        "Those might belong in the gap, as in best-worst data. Keep only the ranks above the gap.",
    )
    places = np.empty_like(place)
    places[order] = place
    return places, np.maximum(n_stages, 1)
