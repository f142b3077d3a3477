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
from smchoice.analysis.markets import combined
from smchoice.arrays import Array, segment_max, segment_of, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import (
    as_list,
)
from smchoice.specification import by_row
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


def predictor(
    fitted: FittedModel, data: ChoiceData, conditional: bool
) -> Callable[[Population], Array]:
    """The rows' probabilities, as a function of the population."""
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
        estimation sample. A new alternative may repeat another's label in ``alt``, and then has
        that one's constant and nest.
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
    values = fitted.inference.value(predictor(fitted, choices, conditional), size=0.1)
    return choices.to_rows(values, "probability")


def get_prediction(
    fitted: FittedModel,
    data: Any = None,
    conditional: bool = False,
    *,
    by: Any = None,
    **arrays: Any,
) -> Prediction:
    """Like `predict`, with standard errors and intervals in its ``summary_frame()``.

    With ``by``, any column or a list of them, it is the mean probability of the available rows
    that have each value. Weights count.
    """
    choices = fitted.study.read(data, **arrays)
    quantity = each_row = predictor(fitted, choices, conditional)
    is_dear = is_costly(choices, choices if conditional else None)
    if by is not None:
        rows = np.flatnonzero(choices.source >= 0)
        codes, labels = combined(
            [choices.row_labels(name, "by=", rows) for name in as_list("by=", by)]
        )
        weights = spread(choices.task_weights, choices.task_starts)[rows]
        with np.errstate(invalid="ignore"):
            weights = weights / np.bincount(codes, weights)[codes]

        def quantity(population: Population) -> Array:
            return np.bincount(codes, weights * each_row(population)[rows])

    def table(alpha: float) -> pd.DataFrame:
        found = fitted.inference.estimate(
            quantity, alpha, is_share=True, is_costly=is_dear, is_conditional=conditional
        )
        if by is not None:
            return found.set_axis(labels)
        columns = {name: choices.to_rows(found[name].to_numpy()).to_numpy() for name in found}
        return pd.DataFrame(columns, choices.frame.index)

    return Prediction(table)


def utilities(
    fitted: FittedModel, data: Any = None, conditional: bool = False, **arrays: Any
) -> pd.Series:
    """Each row's systematic utility; where tastes vary, its mean over them.

    The arguments are those of `predict`. Only differences within a task mean anything, and an
    outside option has 0. An unavailable row is NaN.
    """
    choices, specification = fitted.study.read(data, **arrays), fitted.specification
    past = fitted.study.choices if conditional else None

    def work(block: Block) -> Array:
        values = specification.utility.values(block.data, block.tastes.coefficients, block.data.x)
        return (values * by_row(block.tastes.weights, block.data)).sum(axis=0)

    def mean(population: Population) -> Array:
        if specification.is_linear and past is None:  # Exact, even for a heavy tail.
            return specification.utility.values(
                choices, population.moments(choices)[0][..., None], choices.x
            )[0]
        return np.concatenate(by_block(work, population, choices, past))

    return choices.to_rows(fitted.inference.value(mean, size=0.1), "utility", np.nan)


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
