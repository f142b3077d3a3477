"""The search for the best of a mixture's local maxima."""

from dataclasses import replace

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation.conclusion import Findings
from smchoice.estimation.constraints import Space
from smchoice.estimation.likelihood import HESSIAN
from smchoice.estimation.optimiser import Search, newton_step
from smchoice.kernels.lanes import LANES
from smchoice.parallel import in_jobs
from smchoice.tastes.classes import checks
from smchoice.tastes.classes.mixture import MixtureProblem
from smchoice.tastes.classes.search import REPEATS
from smchoice.tastes.classes.starts import Starts
from smchoice.tastes.common import CommonLikelihood
from smchoice.tastes.continuous.checks import examine, within_domain
from smchoice.tastes.continuous.importance import FEWEST_DRAWS
from smchoice.tastes.continuous.likelihood import FinalLikelihood
from smchoice.tastes.continuous.search import Maximum, approach, find_maximum

FIRST_STARTS, MOST_STARTS = 8, 32


class MixtureStarts:
    """The maxima of the classes without spreads, in turn with random classes.

    Attributes
    ----------
    errors : ndarray
        The stacked coefficients' errors in the conditional logit, in natural units.
    """

    def __init__(self, problem: MixtureProblem, common: CommonLikelihood, space: Space, seed: int):
        self.mixing, self.classes, self.common = problem.within.mixing, problem.classes, common
        size, classes = len(self.mixing.names), problem.classes
        plain = replace(classes, layout=replace(classes.layout, n_columns=size))
        space = Space.free(plain.scales(common.scales)).where(*problem.mixing.implied(space))
        if self.mixing.unit_mean is not None:
            scales = np.arange(classes.layout.n_classes) * size + self.mixing.unit_mean
            space = space.fixing(scales, np.ones(len(scales)))
        first = space.implied(np.arange(size))
        logit, se = common.rough(first)
        self.mixing.start(logit, se, common.scales)  # Refuses a sign that everyone contradicts.
        self.errors = np.zeros(len(space.scales))
        self.errors[: plain.layout.n_tastes] = np.tile(se * common.scales, plain.layout.n_classes)
        self.plain = Starts.around(plain, common.scales, common.under(first), Search(space), seed)
        ends, loglikes = self.plain.climb(range(LANES))
        self.ends = ends[np.unique(-loglikes.round(1), return_index=True)[1]]

    def draw(self, number: int) -> Array:
        is_end, common = number % 2 == 0 and number // 2 < len(self.ends), self.common
        params = self.ends[number // 2] if is_end else self.plain.draw(LANES + number)
        beta, gamma = self.plain.layout.split(params)
        each = [
            self.mixing.start(own, np.inf * common.scales, common.scales, common.gram)
            for own in beta
        ]
        each = [within_domain(common.specification, common.data, self.mixing, own) for own in each]
        return self.classes.layout.join(np.array(each), gamma)


def _by_falling_share(problem: MixtureProblem, found: Maximum, space: Space) -> Maximum:
    classes, (optimum, draws, held) = problem.classes, found
    params = checks.by_falling_share(classes, optimum.params, space)
    if held or np.array_equal(params, optimum.params):
        return found
    order, signs = np.argsort(-classes.shares(optimum.params), kind="stable"), draws.signs.copy()
    signs[: classes.layout.n_tastes] = classes.layout.split(signs)[0][order].ravel()
    draws = draws._replace(anchor=classes.layout.reorder(draws.anchor, order), signs=signs)
    at = FinalLikelihood(problem, draws, space.scales)(params, HESSIAN)
    return Maximum(optimum._replace(params=params, evaluation=at), draws)


def fit_mixture(
    problem: MixtureProblem,
    common: CommonLikelihood,
    search: Search,
    n_starts: int | None,
    seed: int,
) -> tuple[Maximum, Findings]:
    """Climb from several starts under few draws, and from the best under as many as are needed."""
    starts, quiet = (
        MixtureStarts(problem, common, search.space, seed),
        replace(search, callback=None),
    )

    def climb(number: int) -> tuple[Array, float, float]:
        start = search.start if number == 0 and search.start is not None else starts.draw(number)
        params = approach(problem, quiet, problem.mixing.within_reach(start), 2 * FEWEST_DRAWS)
        at = problem.likelihood(params, 4 * FEWEST_DRAWS)(params, HESSIAN)
        # What Newton's method would still gain, and by how much other draws would differ.
        gain, noise = (
            min(newton_step(at, search.space).distance ** 2 / 2, 0.5),
            at.half_loglikeobs - at.loglikeobs,
        )
        return (
            params,
            np.nan_to_num(at.loglike + gain, nan=-np.inf),
            float(np.linalg.norm(at.weights * noise)),
        )

    is_alone = search.start is not None or problem.classes.layout.n_classes == 1
    ends: list[tuple[Array, float, float]] = []
    while True:
        numbers = range(len(ends), n_starts or (1 if is_alone else len(ends) + FIRST_STARTS))
        ends += in_jobs(climb, numbers, "Starts", search.disp)
        best, highest, noise = max(ends, key=lambda end: end[1])
        loglikes = np.array([end[1] for end in ends])
        is_best = loglikes > highest - 0.1 - 4 * noise
        if n_starts or is_alone or is_best.sum() >= REPEATS or len(ends) >= MOST_STARTS:
            break
    found = _by_falling_share(
        problem, find_maximum(problem, search, best, None, True), search.space
    )
    findings = examine(problem, [found], search.space, starts.errors, None)
    checks.report_starts(findings, np.where(is_best, highest, loglikes), found.optimum)
    return found, findings
