"""Counts and shares as the response."""

from dataclasses import replace

import numpy as np

from smchoice.arrays import Array, segment_max, segment_of, segment_sum, spread
from smchoice.data import columns
from smchoice.data.choice_data import ChoiceData
from smchoice.data.formula import Factor
from smchoice.data.limits import MAX_COUNT, check_size
from smchoice.data.response import response_values
from smchoice.data.screening import Screen
from smchoice.data.tasks import Tasks
from smchoice.errors import ChoiceDataError


def read_amounts(response: Factor, screen: Screen, offered: Tasks) -> tuple[Array, Array]:
    """Which offered row has each task's largest amount, and the amounts; shares sum to 1."""
    kind, starts = screen.roles.response, offered.starts
    if screen.roles.outside_option is True:
        raise ChoiceDataError(
            f"With response={kind!r} the outside option needs rows, to hold its own {kind}. Add "
            "them, and give outside_option= the column that flags them."
        )

    def refuse(is_wrong: Array, fault: str, tasks: Tasks = offered) -> None:
        if is_wrong.any():
            raise ChoiceDataError(
                f"The response {response.code!r}, with response={kind!r}, {fault} in "
                f"{tasks.name(tasks.having(is_wrong))}."
            )

    amounts = columns.as_numbers(response_values(response, screen.frame, offered.rows))
    refuse(~(amounts >= 0) | np.isinf(amounts), "is negative or not finite")
    is_set = ~screen.is_offered[screen.tasks.rows]
    for name in response.variables:
        is_set &= ~columns.is_missing(screen.frame[name])[screen.tasks.rows]
    if is_set.any():
        values = response_values(response, screen.frame, screen.tasks.rows[is_set])
        is_set[is_set] = columns.as_numbers(values) != 0
        refuse(is_set, "is not zero for an unavailable alternative", screen.tasks)
    totals = spread(segment_sum(amounts, starts), starts)
    if kind == "shares":
        refuse(totals == 0, "is all zeros, which cannot be rescaled,")
        amounts = amounts / totals
    else:
        refuse(amounts != np.round(amounts), "is not a whole number (use response='shares')")
        refuse(amounts > MAX_COUNT, f"is past the limit of {MAX_COUNT:.0e}")
        if not amounts.any():
            refuse(totals == 0, "is zero")
    is_largest = amounts == spread(segment_max(amounts, starts), starts)
    last = segment_max(np.where(is_largest, np.arange(len(amounts)), -1), starts)
    return np.bincount(last, minlength=len(amounts)) > 0, amounts


def choosers_apart(data: ChoiceData) -> ChoiceData:
    """A person for each alternative that was chosen in a task, with its amount for a frequency.

    Without ``person``, those who chose in one task are different persons with different tastes.
    """
    assert data.amounts is not None
    if data.roles.response == "shares" and data.counts is not None:
        raise ChoiceDataError("With shares and tastes that vary, use weights=, not freq_weights=.")
    chosen = np.flatnonzero(data.amounts)
    tasks = segment_of(data.task_starts)[chosen]
    check_size({"the design": len(data.x)}, int(data.set_sizes[tasks].sum()))
    apart = data.take(tasks, np.arange(len(tasks) + 1), data.person_ids[tasks])
    return replace(
        apart,
        chosen=apart.task_starts[:-1] + chosen - data.task_starts[tasks],
        counts=data.amounts[chosen] * (1 if apart.counts is None else apart.counts),
        amounts=None,
    )
