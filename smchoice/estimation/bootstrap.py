"""The bootstrap, which resamples clusters, persons or tasks, never rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from smchoice.arrays import Array, segment_max, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import ChoiceDataError, warn
from smchoice.parallel import in_jobs


def resample(
    data: ChoiceData, by_person: bool, clusters: Array | None, rng: np.random.Generator
) -> ChoiceData:
    """A sample of the same size, in which frequency weights say how often a unit was drawn.

    ``clusters`` has a code for each of the likelihood's units, and they are drawn whole. Without
    it persons are. A frequency weight on the likelihood's unit (the person if ``by_person``,
    else a task without a person) then makes it that many units to draw from.
    """
    counts = np.ones(data.n_tasks) if data.counts is None else data.counts
    if clusters is not None:
        clusters = spread(clusters, data.person_starts) if by_person else clusters
        exists = np.bincount(clusters, data.task_weights) > 0
        counts = counts * rng.multinomial(exists.sum(), exists / exists.sum())[clusters]
        drawn = np.flatnonzero(segment_max(counts, data.person_starts))
        return replace(data, counts=counts).take_persons(drawn)
    copies = np.ones(data.n_persons)
    if by_person or data.roles.person is None:
        copies, counts = counts[data.person_starts[:-1]], np.ones(data.n_tasks)
    drawn = rng.multinomial(int(copies.sum()), copies / copies.sum())
    counts = counts * np.repeat(drawn, np.diff(data.person_starts))
    return replace(data, counts=counts).take_persons(np.flatnonzero(drawn))


def bootstrap(
    refit: Callable[[np.random.Generator], Array | None],
    size: int,
    nrep: int,
    seed: int,
    disp: bool,
) -> Array:
    """The estimates from ``nrep`` resamples; NaN where ``refit`` fails or returns None."""

    def replicate(stream: np.random.SeedSequence) -> Array:
        try:
            params = refit(np.random.default_rng(stream))
        except ChoiceDataError:
            params = None
        return np.full(size, np.nan) if params is None else params

    streams = np.random.SeedSequence(seed).spawn(nrep)
    estimates = np.array(in_jobs(replicate, streams, "Bootstrap", disp))
    n_failed = np.isnan(estimates).any(axis=1).sum()
    if n_failed:
        warn(
            f"{n_failed} of {nrep} resamples have no maximum, or none was found. Their rows are "
            "NaN; the mean and standard deviation leave them out, and so understate the spread."
        )
    return estimates
