"""One logit for each person, all of them fitted side by side."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from smchoice.arrays import Array, segment_sum, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.data.identification import SINGULAR
from smchoice.data.separation import separating_direction
from smchoice.estimation.likelihood import SCORE
from smchoice.parallel import in_threads, progress, split
from smchoice.rules.base import Loglike
from smchoice.rules.logit import LogitRule
from smchoice.storage import schema

STATUSES = ("converged", "separated", "not identified")
CONVERGED, SEPARATED, NOT_IDENTIFIED = range(3)
RUNAWAY_STEPS = 25  # As many as R's glm takes before it gives up.


@schema("person fits", "params se loglike status")
class PersonFits(NamedTuple):
    """For each person: where the search stopped, the standard errors, and so on."""

    params: Array
    se: Array
    loglike: Array
    status: Array


def _is_separated(d: Array) -> bool:
    """Whether some direction separates, from ``d``: rejected less chosen rows, of size about 1.

    By Stiemke's theorem, either one does, or else positive weights ``y`` make ``d @ y`` zero.
    Least squares with ``y >= 1`` finds one or the other far sooner than the linear programme,
    which is left for the rare answer that does not check out.
    """
    y = np.ones(d.shape[1])
    with suppress(RuntimeError):  # It may cycle among tied rows.
        y += nnls(d, -d.sum(axis=1), maxiter=10 * d.shape[1])[0]
    residual = d @ y
    length = np.linalg.norm(residual)
    if length < 1e-10 and y.max() < 1e5:
        return False
    if length > 1e-6 and (residual @ d).min() > -1e-10 * length:
        return True
    return separating_direction(d) is not None


def _status(differences: Array) -> int:
    size = np.abs(differences).max(axis=1, initial=0)
    d = differences[size > 0] / size[size > 0, None]
    if d.size and _is_separated(d):
        return SEPARATED
    is_full_rank = size.all() and np.linalg.eigvalsh(d @ d.T)[0] > SINGULAR * d.shape[1]
    return CONVERGED if is_full_rank else NOT_IDENTIFIED


def _fit_block(data: ChoiceData, scales: Array) -> PersonFits:
    counts = np.ones(data.n_tasks) if data.counts is None else data.counts
    row_counts, rows = spread(counts * data.n_choices, data.task_starts), data.person_rows
    d = data.relative / scales[:, None] * (row_counts > 0)
    # With counts, no direction may lower any of the chosen rows.
    pairs = zip(
        np.split(d, rows[1:-1], axis=1), np.split(data.responses > 0, rows[1:-1]), strict=True
    )
    status = np.array([_status(np.hstack([own, -own[:, chosen]])) for own, chosen in pairs])

    def evaluate(beta: Array) -> tuple[Loglike, Array]:
        utility = np.einsum("kr,kr->r", spread(beta.T, rows), d)
        found = LogitRule().loglike(data, utility, d, np.empty(0), counts, SCORE)
        return found, segment_sum(counts * found.values, data.person_starts)

    beta = np.zeros((data.n_persons, len(d)))
    at, loglike = evaluate(beta)
    for iteration in range(200):
        probability = (data.responses - at.by_utility).clip(0) / spread(
            data.n_choices, data.task_starts
        ).clip(1e-300)
        means = segment_sum(d * probability, data.task_starts)
        centred = (d - spread(means, data.task_starts)) * np.sqrt(probability * row_counts)
        score = segment_sum(at.scores * counts, data.person_starts).T
        information = np.stack([segment_sum(centred * column, rows) for column in centred]).T
        # The ridge matters only to those without a maximum, whose curvature vanishes.
        ridge = np.where(status == CONVERGED, 1e-15, 1e-9) * np.einsum("ikk->i", information)
        cov = np.linalg.inv(information + (ridge[:, None, None] + 1e-30) * np.eye(len(d)))
        step = np.einsum("ikm,im->ik", cov, score)
        is_moving = np.einsum("ik,ik->i", step, score) > 1e-16
        is_moving &= (status == CONVERGED) | (iteration < RUNAWAY_STEPS)
        if not is_moving.any():
            break
        step[~is_moving] = 0
        for _ in range(60):
            at, trial = evaluate(beta + step)
            is_worse = trial < loglike - 1e-12 * np.abs(loglike)
            if not is_worse.any():
                break
            step[is_worse] /= 2
        beta, loglike = beta + step, trial
    variance = np.where((status == CONVERGED)[:, None], np.einsum("ikk->ik", cov), np.nan)
    return PersonFits(beta / scales, np.sqrt(variance) / scales, loglike, status)


def fit_persons(data: ChoiceData, disp: bool) -> PersonFits:
    """Fit every person alone, by Newton's method."""
    size, scales = len(data.x), data.scales

    def work(block: slice) -> PersonFits:
        return _fit_block(data.take_persons(np.arange(block.start, block.stop)), scales)

    blocks = split((np.diff(data.person_rows) + size) * size, 100_000)
    parts = []
    with progress("Individual Logit", data.n_persons, disp, "person") as bar:
        for part in in_threads(work, blocks):
            parts.append(part)
            bar.update(len(part.status))
    return PersonFits(*map(np.concatenate, zip(*parts, strict=True)))
