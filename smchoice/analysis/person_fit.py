"""How well each person's own tastes explain that person's choices, and what luck would reach."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.blocks import probabilities
from smchoice.analysis.fitted import FittedModel
from smchoice.analysis.validation import likeliest
from smchoice.arrays import Array, segment_of, segment_sum
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import check_alpha, check_count
from smchoice.specification import Specification
from smchoice.tastes.population import Population

# Random responders are simulated for so many numbers of tasks, and interpolated between them.
MOST_LENGTHS = 5
# For each: as many as answer so many tasks in all, within these limits.
RANDOM_TASKS, FEWEST_RESPONDERS, MOST_RESPONDERS = 15_000, 100, 2000


def _judged(specification: Specification, data: ChoiceData) -> tuple[Specification, ChoiceData]:
    """The answers by which persons are judged, each as a task, and the model for those."""
    if data.second is None or data.roles.would_buy is None:
        return specification.staged(data)
    # The forced choices alone: it takes no attention to say "I would not buy" every time.
    goods = np.flatnonzero(~data.is_outside)
    starts, chosen = (np.searchsorted(goods, rows) for rows in (data.task_starts, data.second))
    forced = data.select(slice(data.n_tasks), goods, starts, data.person_starts, data.person_ids)
    return specification, replace(forced, chosen=chosen, second=None)


def _fit(specification: Specification, population: Population, past: ChoiceData) -> Array:
    """Each person's log of the root likelihood and hit rate, and then the same by chance."""
    model, data = _judged(specification, past)
    probability = probabilities(model, population, data, past)
    with np.errstate(divide="ignore", invalid="ignore"):
        own = map(data.sum_over_choices, [np.log(probability), likeliest(probability, data)])
        chance = data.n_choices * [-np.log(data.set_sizes), 1 / data.set_sizes]
        totals = segment_sum(np.vstack([*own, chance, data.n_choices]), data.person_starts)
        return totals[:-1] / totals[-1]


def _at_random(data: ChoiceData, persons: Array, rng: np.random.Generator) -> ChoiceData:
    """These persons, with each task's answers shuffled over its alternatives."""
    taken = data.take_persons(persons)
    stays = taken.is_outside & (taken.roles.would_buy is not None)
    moved = np.lexsort((rng.random(taken.n_rows), stays, segment_of(taken.task_starts)))
    return replace(
        taken,
        person_ids=pd.RangeIndex(len(persons)),
        chosen=moved[taken.chosen_rows],
        second=None if taken.second is None else moved[taken.second],
        amounts=None if taken.amounts is None else taken.amounts[moved.argsort()],
    )


def _random_gains(fitted: FittedModel, data: ChoiceData, alpha: float, seed: int) -> Array:
    """How far above chance random responders get, with each person's number of tasks.

    The rows are the mean and the upper quantile for the log of the root likelihood, and the mean
    for the hit rate.
    """
    rng, n_tasks = np.random.default_rng(seed), np.diff(data.person_starts)
    lengths = np.unique(n_tasks)
    if len(lengths) > MOST_LENGTHS:
        evenly = np.geomspace(lengths[0], lengths[-1], MOST_LENGTHS)
        lengths = np.unique(lengths[np.abs(np.log(lengths / evenly[:, None])).argmin(axis=1)])
    found = []
    for length in lengths:
        count = np.clip(RANDOM_TASKS // length, FEWEST_RESPONDERS, MOST_RESPONDERS)
        persons = np.resize(rng.permutation(np.flatnonzero(n_tasks == length)), count)
        responders = _at_random(data, persons, rng)
        fit = _fit(fitted.specification, fitted.inference.central, responders)
        logs, rates = (fit[:2] - fit[2:])[:, ~np.isnan(fit[0])]
        found.append([np.log(np.exp(logs).mean()), np.quantile(logs, 1 - alpha), rates.mean()])
    return np.array([np.interp(np.log(n_tasks), np.log(lengths), x) for x in np.transpose(found)])


def person_fit(
    fitted: FittedModel, data: Any = None, *, alpha: float = 0.05, seed: int = 0
) -> pd.DataFrame:
    r"""Each person's root likelihood and hit rate, beside what a random responder would reach.

    The root likelihood is the geometric mean of the probabilities of a person's choices, as
    ``predict(conditional=True)`` gives them:

    .. math:: \mathrm{RLH}_n = \Big(\prod_t P_{nt}(y_{nt} \mid y_n)\Big)^{1 / T_n}

    Tastes that were fitted to random answers explain them better than chance, so ``1 / J`` is too
    low a bar. Instead, simulated responders answer the same tasks at random, and get their own
    tastes in the same way.

    In best-worst data both answers count. In a dual response only the forced choice does, though
    both inform the tastes.

    Parameters
    ----------
    data : DataFrame, optional
        Other persons' choices, to use without refitting.
    alpha : float
        The share of random responders that pass the cutoff.
    seed : int
        For the random responders.

    Returns
    -------
    DataFrame
        For each person: ``n_tasks``, ``rlh`` and ``hit_rate``; ``chance_rlh``, which is ``1 / J``;
        ``random_rlh`` and ``random_hit_rate``, the random responders' means; ``cutoff``, the root
        likelihood that only ``alpha`` of them exceed; and ``looks_random``, if ``rlh`` does not.
    """
    check_alpha(alpha)
    seed = check_count("seed", seed, 0, 2**63 - 1)
    choices = fitted.study.read(data, with_response=True)
    fit = _fit(fitted.specification, fitted.inference.population, choices)
    log_rlh, hit_rate, log_chance, chance_hits = fit
    gains = _random_gains(fitted, choices, alpha, seed)
    table = {
        "n_tasks": np.diff(choices.person_starts),
        "rlh": np.exp(log_rlh),
        "hit_rate": hit_rate,
        "chance_rlh": np.exp(log_chance),
        "random_rlh": np.exp(log_chance + gains[0]),
        "random_hit_rate": chance_hits + gains[2],
        "cutoff": np.exp(log_chance + gains[1]),
    }
    return pd.DataFrame(
        table | {"looks_random": table["rlh"] <= table["cutoff"]}, choices.person_ids
    )
