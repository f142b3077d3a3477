"""Choice probabilities, for the population or given each person's past choices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.blocks import (
    Block,
    by_block,
    is_costly,
    probabilities,
)
from smchoice.analysis.fitted import FittedModel
from smchoice.arrays import Array, segment_max, segment_of, segment_sum, spread
from smchoice.data.arrays import add_column
from smchoice.data.choice_data import ChoiceData
from smchoice.data.sample import unit_weights
from smchoice.errors import (
    ChoiceDataError,
)
from smchoice.tastes.population import Population


@dataclass
class Prediction:
    """Probabilities with their uncertainty, from ``get_prediction``."""

    _table: Callable[[float], pd.DataFrame]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """``estimate``, ``se``, ``lower`` and ``upper`` for each row."""
        return self._default.copy() if alpha == 0.05 else self._table(alpha)

    @cached_property
    def _default(self) -> pd.DataFrame:
        return self._table(0.05)

    @property
    def predicted(self) -> pd.Series:
        """The probabilities."""
        return self._default["estimate"]

    @property
    def se(self) -> pd.Series:
        """Their standard errors."""
        return self._default["se"]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Their intervals."""
        return self.summary_frame(alpha)[["lower", "upper"]]


def _predictor(
    fitted: FittedModel, data: ChoiceData, conditional: bool
) -> Callable[[Population], Array]:
    past = fitted.study.choices if conditional else None
    return partial(probabilities, fitted.specification, data=data, past=past)


def predict(
    fitted: FittedModel, data: Any = None, conditional: bool = False, **arrays: Any
) -> pd.Series:
    """The probability that each row is chosen.

    Parameters
    ----------
    data : DataFrame, optional
        Long data with the model's columns; no response is needed. The default is the
        estimation sample.
    conditional : bool
        Use each person's own tastes, given that person's choices in the estimation sample,
        in place of the population's.
    **arrays
        For a model built from arrays: ``task``, ``person``, ``alt``, ``available``,
        ``outside_option`` and ``membership`` for the new ``exog``.

    Returns
    -------
    Series
        In the order of the data's rows: 0 if unavailable, NaN if blank or dropped. With
        ``outside_option=True``, what a task's rows leave goes to the outside option.
    """
    choices = fitted.study.read(data, **arrays)
    values = fitted.inference.value(_predictor(fitted, choices, conditional), size=0.1)
    return choices.to_rows(values, "probability")


def get_prediction(
    fitted: FittedModel, data: Any = None, conditional: bool = False, **arrays: Any
) -> Prediction:
    """Like `predict`, with standard errors and intervals in its ``summary_frame()``."""
    choices = fitted.study.read(data, **arrays)
    quantity = _predictor(fitted, choices, conditional)
    kind = {
        "is_costly": is_costly(choices, choices if conditional else None),
        "is_conditional": conditional,
    }

    def table(alpha: float) -> pd.DataFrame:
        found = fitted.inference.estimate(quantity, alpha, is_share=True, rough=None, **kind)
        by_row = {name: choices.to_rows(found[name].to_numpy()).to_numpy() for name in found}
        return pd.DataFrame(by_row, choices.frame.index)

    return Prediction(table)


def hits(probability: Array, data: ChoiceData) -> Array:
    """How many of each task's choices were the likeliest; a tie earns its share of a hit."""
    highest = spread(segment_max(probability, data.task_starts), data.task_starts)
    is_top = probability >= highest * (1 - 1e-12)
    return data.sum_over_choices(is_top * 1.0) / segment_sum(is_top.astype(int), data.task_starts)


def _accuracy(probability: Array, data: ChoiceData) -> dict[str, float]:
    """The log-likelihood and hit rate of the data's choices, with errors clustered by person."""
    weights, counts = unit_weights(data, by_person=False)
    copies = counts if data.roles.person is None else segment_max(counts, data.person_starts)

    def total(values: Array) -> tuple[float, float]:
        found = np.sum(weights * values)
        expected = found * data.n_choices / (weights @ data.n_choices)
        deviations = segment_sum(weights * (values - expected), data.person_starts)
        n_persons = copies.sum()
        variance = np.sum(deviations**2 / copies.clip(1)) * n_persons / (n_persons - 1)
        return found, np.sqrt(variance)

    with np.errstate(divide="ignore", invalid="ignore"):
        loglike, loglike_se = total(
            np.where(weights > 0, data.sum_over_choices(np.log(probability)), 0)
        )
        hit_rate, hit_rate_se = np.divide(total(hits(probability, data)), weights @ data.n_choices)
    return {
        "loglike": loglike,
        "hit_rate": hit_rate,
        "loglike_se": loglike_se,
        "hit_rate_se": hit_rate_se,
        "n_tasks": counts @ data.n_choices,
    }


def evaluate(
    fitted: FittedModel, data: Any, conditional: bool = False, *, endog: Any = None, **arrays: Any
) -> pd.Series:
    """How well `predict` foresees the choices in held-out tasks.

    Parameters
    ----------
    data : DataFrame
        Long data with the response. Weights count if their columns are there.
    conditional, **arrays
        As in `predict`.
    endog : array_like, optional
        For a model built from arrays, the response that goes with the new ``exog``.

    Returns
    -------
    Series
        ``loglike``, the sum over tasks of the log of the chosen row's probability;
        ``hit_rate``, the share of tasks in which that row was the likeliest;
        ``loglike_se`` and ``hit_rate_se``, how much they vary between samples of held-out
        persons; and ``n_tasks``.
    """
    study = fitted.study
    if endog is not None:
        if study.formula is not None:
            raise ChoiceDataError("endog= is for arrays. Put the response column in the data.")
        data = study.as_table(data)
        add_column(data, endog, "endog", study.response.code)
    choices = study.read(data, with_response=True, **arrays)
    quantity = _predictor(fitted, choices, conditional)
    table = pd.Series(_accuracy(quantity(fitted.inference.population), choices))
    is_unknown = fitted.inference.unknown(
        lambda p: choices.sum_over_choices(np.log(quantity(p))), 1.0
    )
    return table.mask(table.index.str.startswith("loglike") & np.any(is_unknown))


def _simulate_counts(
    fitted: FittedModel, probability: Array, rng: np.random.Generator
) -> pd.Series:
    data = fitted.study.choices
    place = (
        segment_of(data.task_starts),
        np.arange(data.n_rows) - spread(data.task_starts[:-1], data.task_starts),
    )
    # Each task's rows come last, since the last cell takes whatever rounding leaves.
    table, place = np.zeros((data.n_tasks, data.set_sizes.max())), (place[0], -1 - place[1])
    table[place] = probability
    totals = data.counts if data.counts is not None and data.are_choosers_apart else data.n_choices
    drawn = rng.multinomial(totals.astype(int), table / table.sum(axis=1, keepdims=True))[place]
    counts = data.to_rows(np.bincount(data.source, drawn)[data.source], fitted.study.response.code)
    return counts if counts.hasnans else counts.astype(int)


def simulate(
    fitted: FittedModel,
    data: Any = None,
    seed: Any = None,
    *,
    conditional: bool = False,
    **arrays: Any,
) -> pd.Series:
    """New choices from the fitted model. Each person draws one taste for all tasks.

    Parameters
    ----------
    data, conditional, **arrays
        As in `predict`.
    seed : int or Generator, optional
        Without one, every call gives other choices.

    Returns
    -------
    Series
        1 for the chosen rows and 0 for the others, to assign as the response column. A sample of
        counts gets counts, with its own totals.
    """
    choices, specification = fitted.study.read(data, **arrays), fitted.specification
    # A stream of its own, in case the caller drew the attributes from the same seed.
    (rng,) = np.random.default_rng(seed).spawn(1)
    luck = rng.random(choices.n_persons)

    def work(block: Block) -> Array:
        below, own = (
            np.cumsum(block.tastes.weights, axis=1)[:, :-1],
            luck[choices.persons_of(block.tasks)],
        )
        drawn = (
            np.searchsorted(below[0], own, "right")
            if len(below) == 1
            else (below <= own[:, None]).sum(axis=1)
        )
        coefficients, _ = block.tastes.pick(np.arange(len(own)), drawn[:, None])
        return specification.probabilities(block.data, coefficients, np.ones((1, 1)))

    past, population = fitted.study.choices if conditional else None, fitted.inference.population
    is_crowd = choices.roles.response == "counts" and choices.chosen is not None
    if is_crowd and choices.roles.person is None:  # Each chooser has other tastes.
        return _simulate_counts(
            fitted, probabilities(specification, population, choices, past), rng
        )
    probability = np.concatenate(by_block(work, population, choices, past, n_cells=4_000_000))
    if is_crowd:
        return _simulate_counts(fitted, probability, rng)
    # The alternative with the largest log probability plus a Gumbel draw has that probability.
    with np.errstate(divide="ignore"):
        utility = np.log(probability) + rng.gumbel(size=choices.n_rows)
    is_chosen = utility == spread(segment_max(utility, choices.task_starts), choices.task_starts)
    flags = choices.to_rows(is_chosen, fitted.study.response.code)
    return flags if flags.hasnans else flags.astype(int)


def fittedvalues(fitted: FittedModel) -> pd.Series:
    """The probabilities in the estimation sample, as from `predict`."""
    return predict(fitted)


def resid(fitted: FittedModel) -> pd.Series:
    """The response, as 0 or 1, less the fitted probability; for counts, less the expected count."""
    responses, totals = fitted.study.choices.responses_by_source()
    return (responses - totals.to_numpy() * predict(fitted).to_numpy()).rename("resid")
