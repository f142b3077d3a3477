"""Working through data a block at a time, each block with its persons' tastes."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from smchoice.arrays import Array, segment_of
from smchoice.data.choice_data import ChoiceData
from smchoice.data.text import locate
from smchoice.errors import ChoiceDataError, a_few
from smchoice.parallel import in_threads, split
from smchoice.specification import BLOCK_CELLS, FEW_TASTES, Specification
from smchoice.tastes.population import Population, Tastes

Result = TypeVar("Result")


class Block(NamedTuple):
    """A run of tasks: their data, their place in the whole, and their persons' tastes.

    ``tastes_with`` gives the tastes that the persons would have with other traits.
    """

    data: ChoiceData
    tasks: slice
    rows: slice
    tastes: Tastes
    tastes_with: Callable[[ChoiceData], Tastes]


def is_costly(data: ChoiceData, past: ChoiceData | None) -> bool:
    """Whether a pass over the data is too long to repeat hundreds of times."""
    return data.n_rows + (0 if past is None else 50 * data.n_persons) > 1_000


def person_blocks(data: ChoiceData, n_tastes: int) -> list[slice]:
    """The persons, in groups whose tastes take a few megabytes."""
    return split(np.full(data.n_persons, n_tastes * len(data.x)), 4 * BLOCK_CELLS)


def draws_a_task(population: Population, data: ChoiceData, n_pairs: float) -> int | None:
    """How many draws each task needs for so many pairs of a task and a draw; None for all."""
    n_draws = 2 * int(np.ceil(n_pairs / data.n_tasks / 2))
    return n_draws if max(n_draws, FEW_TASTES) < population.n_tastes else None


def _stratified(n_tasks: int, n_each: int, n_draws: int, tasks: slice) -> tuple[Array, Array]:
    """The draws for some tasks, as all take theirs in turn, and how much more each then weighs."""
    turn = np.arange(tasks.start * n_each, tasks.stop * n_each).reshape(-1, n_each) % n_draws
    rounds, rest = divmod(n_tasks * n_each, n_draws)
    n_uses = rounds + (turn < rest) if rounds else np.full(turn.shape, rest / n_draws)
    # A draw's mirror image is half of them further on, and goes to the same task.
    return turn // 2 + turn % 2 * (n_draws // 2), n_tasks / n_uses


def match_persons(data: ChoiceData, past: ChoiceData) -> Array:
    """For each person in ``data``, that person's position in ``past``."""
    if data is past and not data.are_choosers_apart:
        return np.arange(data.n_persons)
    if data.roles.person is None:
        raise ChoiceDataError(
            "conditional=True needs to know who chooses: fit with person=, and keep that column."
        )
    positions = locate(data.person_ids, past.person_ids)
    if (positions < 0).any():
        raise ChoiceDataError(
            f"conditional=True needs past choices, and the fit has none for {data.roles.person} "
            f"{a_few(data.person_ids[positions < 0])}. Use conditional=False for new persons."
        )
    return positions


def _each_task_alone(data: ChoiceData) -> ChoiceData:
    ids = pd.RangeIndex(data.n_tasks)
    return replace(data, person_starts=np.arange(data.n_tasks + 1), person_ids=ids)


def by_block(
    work: Callable[[Block], Result],
    population: Population,
    data: ChoiceData,
    past: ChoiceData | None = None,
    n_each: int | None = None,
    n_cells: int = 2 * BLOCK_CELLS,
) -> list[Result]:
    """Apply ``work`` to all tasks, in blocks of about ``n_cells`` rows times tastes.

    Tastes are conditional on the choices in ``past``, if that is given. With ``n_each``, a task
    gets only so many of the draws. A sum over many tasks is then nearly the same, for far less.
    """
    positions = None if past is None else data.remember(past, lambda _: match_persons(data, past))
    n_tastes = population.n_tastes if past is None else population.n_conditional
    n_each = n_each if n_tastes > FEW_TASTES else None
    n_rows = n_cells / (n_tastes if past is not None else n_each or n_tastes)

    def run(block: tuple[slice, ChoiceData]) -> Result:
        tasks, whole = block
        part = whole if n_each is None else whole.remember("alone", _each_task_alone)

        def tastes_with(now: ChoiceData) -> Tastes:
            if past is not None and positions is not None:
                traits = None if now.traits is None else now.traits.T[whole.person_starts[:-1]]
                tastes = population.conditional(past, positions[data.persons_of(tasks)], traits)
                if n_each is None:
                    return tastes
                which, factor = _stratified(data.n_tasks, n_each, tastes.weights.shape[1], tasks)
                tastes = tastes.pick(segment_of(whole.person_starts), which)
            elif n_each is None:
                return population.tastes(now)
            else:
                which, factor = _stratified(data.n_tasks, n_each, n_tastes, tasks)
                tastes = population.some_tastes(now, which)
            return Tastes(tastes.coefficients, tastes.weights * factor)

        rows = slice(*data.task_starts[[tasks.start, tasks.stop]])
        return work(Block(part, tasks, rows, tastes_with(part), tastes_with))

    return list(in_threads(run, data.blocks(n_rows)))


def probabilities(
    specification: Specification,
    population: Population,
    data: ChoiceData,
    past: ChoiceData | None = None,
) -> Array:
    """Each row's probability; conditional on its person's choices in ``past``, if given."""
    n_tastes = population.n_tastes if past is None else population.n_conditional
    n_cells = 2 * BLOCK_CELLS
    if specification.is_compiled_for(n_tastes):
        # The kernel holds no rows x tastes, so only tastes that differ by person take memory.
        is_shared = past is None and data.traits is None
        n_cells *= (
            30 if is_shared else int(np.clip(2 * data.n_rows / data.n_persons / len(data.x), 1, 30))
        )
    found = by_block(
        lambda b: specification.probabilities(b.data, *b.tastes),
        population,
        data,
        past,
        None,
        n_cells,
    )
    return np.concatenate(found)
