"""Choice probabilities, for the population or given each person's past choices."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from smchoice.analysis.tastes import Population, Tastes, person_blocks
from smchoice.arrays import Array, segment_max, segment_sum, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.data.sample import unit_weights
from smchoice.data.text import locate
from smchoice.errors import ChoiceDataError, a_few
from smchoice.parallel import in_threads

Result = TypeVar("Result")


class Block(NamedTuple):
    """Some consecutive persons: their data, their place in the whole, and their tastes."""

    data: ChoiceData
    tasks: slice
    rows: slice
    tastes: Tastes


def is_costly(data: ChoiceData, past: ChoiceData | None) -> bool:
    """Whether a pass over the data is too long to repeat hundreds of times."""
    return data.n_rows + (0 if past is None else 50 * data.n_persons) > 1_000


def match_persons(data: ChoiceData, past: ChoiceData) -> Array:
    """For each person in ``data``, that person's position in ``past``."""
    if data is past:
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


def by_block(
    work: Callable[[Block], Result],
    population: Population,
    data: ChoiceData,
    past: ChoiceData | None,
) -> list[Result]:
    """Apply ``work`` to all persons, with tastes conditional on ``past`` if that is given.

    Conditional tastes differ by person, so only a few persons' are held at a time.
    """
    if past is None:
        tasks, rows = slice(0, data.n_tasks), slice(0, data.n_rows)
        return [work(Block(data, tasks, rows, population.tastes(data)))]
    positions = match_persons(data, past)

    def conditionally(persons: Array) -> Result:
        ends = [persons[0], persons[-1] + 1]
        tasks, rows = slice(*data.person_starts[ends]), slice(*data.person_rows[ends])
        own = data.take_persons(persons)
        return work(Block(own, tasks, rows, population.conditional(past, positions[persons], own)))

    return list(in_threads(conditionally, person_blocks(data, population.size)))


def probabilities(
    population: Population, data: ChoiceData, past: ChoiceData | None = None
) -> Array:
    """Each row's probability; conditional on its person's choices in ``past``, if given."""
    found = by_block(lambda block: block.tastes.probabilities(block.data), population, data, past)
    return np.concatenate(found)


def accuracy(probability: Array, data: ChoiceData) -> dict[str, float]:
    """The log-likelihood and hit rate of the data's choices, with errors clustered by person.

    A choice that ties with others for the highest probability earns its share of a hit.
    """
    weights, counts = unit_weights(data, by_person=False)
    highest = spread(segment_max(probability, data.task_starts), data.task_starts)
    is_top = probability >= highest * (1 - 1e-12)
    hits = is_top[data.choices] / segment_sum(is_top.astype(int), data.task_starts)
    copies = counts if data.roles.person is None else segment_max(counts, data.person_starts)

    def total(values: Array) -> tuple[float, float]:
        found = np.sum(weights * values)
        deviations = segment_sum(weights * (values - found / weights.sum()), data.person_starts)
        n_persons = copies.sum()
        variance = np.sum(deviations**2 / copies.clip(1)) * n_persons / (n_persons - 1)
        return found, np.sqrt(variance)

    with np.errstate(divide="ignore", invalid="ignore"):
        loglike, loglike_se = total(np.log(np.where(weights > 0, probability[data.choices], 1)))
        hit_rate, hit_rate_se = np.divide(total(hits), weights.sum())
    return {
        "loglike": loglike,
        "hit_rate": hit_rate,
        "loglike_se": loglike_se,
        "hit_rate_se": hit_rate_se,
        "n_tasks": counts.sum(),
    }


def simulate(
    population: Population, data: ChoiceData, past: ChoiceData | None, rng: np.random.Generator
) -> Array:
    """Whether each row is chosen, if each person draws one taste and keeps it for all tasks."""
    luck = spread(rng.random(data.n_persons), data.person_starts)

    def work(block: Block) -> Array:
        tastes, mine = block.tastes, luck[block.tasks][block.data.person_starts[:-1]]
        if tastes.weights.shape[1] == 1:
            return tastes.probabilities(block.data)
        below = np.cumsum(tastes.weights, axis=1)[:, :-1]
        if len(below) == 1:
            drawn = np.searchsorted(below[0], mine, side="right")
        else:
            drawn = (below <= mine[:, None]).sum(axis=1)
        beta = pick(tastes.beta, np.arange(len(drawn)), drawn)
        return tastes.rule(block.data, beta[:, :, None], np.ones((1, 1)), False)[0]

    probability = np.concatenate(by_block(work, population, data, past))
    # The alternative with the largest log probability plus a Gumbel draw has that probability.
    with np.errstate(divide="ignore"):
        utility = np.log(probability) + rng.gumbel(size=data.n_rows)
    return utility == spread(segment_max(utility, data.task_starts), data.task_starts)


def pick(values: Array, persons: Array, tastes: Array) -> Array:
    """From coefficients or weights, which all persons may share, those of (person, taste) pairs."""
    return np.ascontiguousarray(values[persons * (len(values) > 1), ..., tastes])
