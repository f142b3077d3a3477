"""Each person's coefficients, given that person's choices (Train 2009, chapter 11)."""

from collections.abc import Callable, Sequence

import numpy as np

from smchoice.analysis.tastes import Population, moments, person_blocks
from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.parallel import in_threads


def quantiles(values: Array, weights: Array, levels: Sequence[float]) -> Array:
    """Weighted quantiles of (persons, variables, tastes) over tastes, one slice a level."""
    values = np.broadcast_to(values, (len(weights), *values.shape[1:]))
    order = _argsort(values)
    below = np.cumsum([own[rows] for own, rows in zip(weights, order, strict=True)], axis=2)
    ranks = [np.count_nonzero(below[..., :-1] < level, axis=2) for level in levels]
    places = np.take_along_axis(order, np.stack(ranks, axis=2), axis=2)
    return np.moveaxis(np.take_along_axis(values, places, axis=2), 2, 0)


def _argsort(values: Array) -> Array:
    """A faster ``argsort``: a plain sort, with each value's position in its last few bits."""
    mask = (1 << (values.shape[-1] - 1).bit_length()) - 1
    keys = np.fmax(np.fmin(values, 1e300, order="C"), -1e300).view(np.int64)
    keys &= ~mask
    keys |= np.arange(values.shape[-1])
    keys.view(float).sort()
    return keys & mask


def conditional_moments(population: Population, data: ChoiceData) -> Array:
    """The means and standard deviations, of shape (2, persons, coefficients).

    A person's mean is ``sum_r beta_r L_r / sum_r L_r``, where ``L_r`` is the probability that
    taste ``r`` gives to the person's whole sequence of choices.
    """
    return describe_persons([population], data, lambda tastes, weights: moments(tastes, weights))


def describe_persons(
    populations: Sequence[Population],
    data: ChoiceData,
    describe: Callable[[Array, Array], Sequence[Array] | Array],
    in_utility: bool = False,
) -> Array:
    """Statistics of each person's conditional distribution, pooled over the populations.

    ``describe(coefficients, weights)`` gives arrays of shape (persons, variables); with
    ``in_utility`` it gets marginal utilities even from a model in willingness-to-pay space.
    """

    def work(persons: Array) -> Array:
        parts = [population.conditional(data, persons) for population in populations]
        values = [part.beta if in_utility else part.coefficients for part in parts]
        weights = np.concatenate([part.weights for part in parts], axis=1) / len(parts)
        found = np.array(describe(values[0] if len(parts) == 1 else np.dstack(values), weights))
        return np.broadcast_to(found, (len(found), len(persons), found.shape[2]))

    n_tastes = sum(population.size for population in populations)
    # Larger blocks for many populations, or calling them would take longer than they work.
    blocks = person_blocks(data, n_tastes // int(np.sqrt(len(populations))))
    return np.concatenate(list(in_threads(work, blocks)), axis=1)


def pool(means_and_sds: Sequence[Array] | Array, weights: Array) -> tuple[Array, Array, Array]:
    """Over persons: the mean of their means, the sd between them, and the sd within them."""
    means, sds = means_and_sds
    weights = weights if len(means) > 1 else np.ones(1)
    mean = np.average(means, axis=0, weights=weights)
    between, within = np.average([(means - mean) ** 2, sds**2], axis=1, weights=weights)
    return mean, np.sqrt(between), np.sqrt(within)
