"""The conditional logit's likelihood, in plain NumPy, so that a first fit compiles nothing."""

from functools import partial

import numpy as np

from smchoice.arrays import Array, segment_sum, softmax, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.data.identification import check_identified
from smchoice.data.sample import unit_weights
from smchoice.data.separation import check_not_separated
from smchoice.estimation.constraints import Space
from smchoice.estimation.likelihood import HESSIAN, SCORE, Evaluation
from smchoice.estimation.optimiser import Optimum, Search, maximise
from smchoice.parallel import in_threads, split

BLOCK_CELLS = 100_000  # A block's design and its temporaries stay in the processor's cache.


def logit_likelihood(data: ChoiceData, weights: Array, beta: Array, order: int) -> Evaluation:
    """The log-likelihood of each task, with its derivatives.

    With ``d`` an alternative's attributes less the chosen one's, and ``p`` its probability, a
    task's log-likelihood is ``-log sum exp(d @ beta)``, its score is ``-sum p d``, and its
    Hessian is ``score score' - sum p d d'``.
    """
    size, relative = len(beta), data.relative
    loglikeobs = np.empty(data.n_tasks)
    scores = np.empty((size, data.n_tasks if order >= SCORE else 0))

    def work(tasks: slice) -> Array | float:
        starts = data.task_starts[tasks.start : tasks.stop + 1]
        d, starts = relative[:, starts[0] : starts[-1]], starts - starts[0]
        probability, logsum = softmax(np.einsum("k,kr->r", beta, d), starts)
        loglikeobs[tasks] = -logsum
        if order < SCORE:
            return 0.0
        weighted = d * probability
        score = np.negative(segment_sum(weighted, starts), out=scores[:, tasks])
        if order < HESSIAN:
            return 0.0
        weighted *= spread(weights[tasks], starts)
        return (score * weights[tasks]) @ score.T - weighted @ d.T

    blocks = split(data.set_sizes, max(BLOCK_CELLS / size, 2_000))
    hessian = sum(in_threads(work, blocks), np.zeros((size, size)))
    return Evaluation(weights, loglikeobs, scores.T, np.asarray(hessian))


def _start(data: ChoiceData, weights: Array, space: Space) -> Array:
    """Zeros; or for many tasks the estimates from a few of them, which saves half the passes."""
    zeros, stride = np.zeros(len(data.x)), data.n_tasks // (4_000 + 200 * len(data.x))
    if stride < 5 or not space.n_free:
        return zeros
    tasks = np.arange(0, data.n_tasks, stride)
    few = data.take(tasks, np.arange(len(tasks) + 1), data.task_ids[tasks])
    likelihood = partial(logit_likelihood, few, weights[tasks])
    rough = maximise(likelihood, zeros, Search(space, maxiter=10), tolerance=0.01)
    return rough.params if _is_surely_finite(few, rough.evaluation, space.basis) else zeros


def fit_logit(
    data: ChoiceData, names: list[str], weights: Array | None = None, search: Search | None = None
) -> Optimum:
    """Fit the conditional logit, or refuse one that has no maximum. Every model starts here."""
    search = search or Search(Space.free(data.scales))
    check_identified(data, names, search.space.basis)
    task_weights = unit_weights(data, by_person=False)[0] if weights is None else weights
    optimum = maximise(
        partial(logit_likelihood, data, task_weights),
        _start(data, task_weights, search.space) if search.start is None else search.start,
        search,
    )
    basis = search.space.basis
    if search.space.n_free and not _is_surely_finite(data, optimum.evaluation, basis):
        check_not_separated(data, names, basis)
    return optimum


def _is_surely_finite(data: ChoiceData, at: Evaluation, basis: Array) -> bool:
    """Whether the fit itself proves that a maximum exists, which spares the exact check.

    With ``s`` Newton's next step, the weights ``p (1 + (d - mean d) @ s)`` make the rows ``d``
    sum to zero. If ``s`` changes no utility by much they are all positive, and then no direction
    can lower some utilities without raising others. Under separation the steps never shrink.
    """
    curvature, axes = np.linalg.eigh(-basis.T @ at.hessian @ basis)
    if curvature[0] <= 1e-9 * max(curvature[-1], at.weights.mean()):  # Rounding decides the step.
        return False
    step = basis @ axes @ (axes.T @ basis.T @ at.score / curvature)
    return bool(np.abs(np.einsum("k,kr->r", step, data.relative)).max() < 0.25)


def starting_logit(data: ChoiceData, names: list[str], constraints: tuple[Array, Array]) -> Optimum:
    """The conditional logit under what a larger model's constraints imply for it."""
    return fit_logit(data, names, search=Search(Space.free(data.scales).where(*constraints)))
