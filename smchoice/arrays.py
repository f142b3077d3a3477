"""Array types, and sums over the ragged segments (tasks, persons) of a long array.

A segmentation is given by ``starts``: segment ``s`` is ``starts[s]:starts[s + 1]``.
Segments lie on the last axis and are never empty.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def starts_of(sizes: Array) -> Array:
    """Where segments of these sizes start, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def segment_sum(values: Array, starts: Array) -> Array:
    """The sum of each segment."""
    return np.add.reduceat(values, starts[:-1], axis=-1)


def segment_max(values: Array, starts: Array) -> Array:
    """The largest value of each segment."""
    return np.maximum.reduceat(values, starts[:-1], axis=-1)


def spread(values: Array, starts: Array) -> Array:
    """Repeat each segment's value for each of its members."""
    return np.repeat(values, np.diff(starts), axis=-1)


def members(starts: Array, segments: Array) -> tuple[Array, Array]:
    """The positions in the given segments, end to end, and their new starts."""
    first = starts[segments]
    new_starts = starts_of(starts[segments + 1] - first)
    return spread(first - new_starts[:-1], new_starts) + np.arange(new_starts[-1]), new_starts


def varies_within(values: Array, starts: Array) -> Array:
    """For each segment, whether its members differ."""
    return segment_max(values != spread(values[..., starts[:-1]], starts), starts)


def softmax(utility: Array, starts: Array) -> tuple[Array, Array]:
    """Logit probabilities within each segment, and each segment's log-sum."""
    top = segment_max(utility, starts)
    probability = np.exp(utility - spread(top, starts))
    total = segment_sum(probability, starts)
    probability /= spread(total, starts)
    return probability, top + np.log(total)
