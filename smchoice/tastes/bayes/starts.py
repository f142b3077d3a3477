"""Where the chains start: around the conditional logit's estimates."""

from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.data.identification import informative_rows
from smchoice.data.separation import separating_direction
from smchoice.errors import SeparationError, a_few
from smchoice.estimation.constraints import Space
from smchoice.estimation.optimiser import Search, maximise
from smchoice.tastes.bayes.parameters import PopulationParameters
from smchoice.tastes.common import CommonLikelihood
from smchoice.tastes.continuous.checks import within_domain
from smchoice.tastes.continuous.parameters import Mixing


class Pilot(NamedTuple):
    """Rough common coefficients, their covariance's root, a start, and what is wrong."""

    coefficients: Array
    root: Array
    start: Array
    problems: list[str]


def pilot_fit(common: CommonLikelihood, mixing: Mixing, may_separate: bool) -> Pilot:
    """The conditional logit; for separated data, if allowed, a few steps towards it."""
    specification, components = common.specification, np.array(mixing.without_mean, int)
    space = Space.free(common.scales).fixing(components, 0.0 * components)
    try:
        optimum, is_separated = common.fit(Search(space)), False
    except SeparationError as error:
        if not may_separate:
            raise SeparationError(
                f"{error} Or give prior=smc.InverseWishart(), which then decides their size."
            ) from None
        optimum, is_separated = maximise(common, common.start, Search(space, maxiter=4)), True
    slopes = specification.linearised(common.data, optimum.params)
    scales, problems = slopes.scales, []
    # One unit of information more keeps the scatter within reach where the data have none.
    information = np.eye(len(scales)) - optimum.evaluation.hessian / np.outer(scales, scales)
    values, axes = np.linalg.eigh(information)
    root = np.linalg.cholesky((axes / values.clip(1)) @ axes.T) / scales[:, None]
    start = mixing.start(optimum.params, np.linalg.norm(root, axis=1), scales)
    start = within_domain(specification, common.data, mixing, start)
    if is_separated:
        has_mean = np.setdiff1d(np.arange(len(scales)), mixing.without_mean)
        direction = separating_direction(informative_rows(slopes)[has_mean])
        culprits = has_mean if direction is None else has_mean[direction != 0]
        names = [specification.names[k] for k in culprits]
        problems.append(
            f"The data are separated: the fit improves for ever along {a_few(names)}, so "
            "the prior alone limits their size. Typically a level is never or always chosen."
        )
    return Pilot(optimum.params, root, start, problems)


def scattered_starts(
    layout: PopulationParameters, pilot: Pilot, n_chains: int, rng: np.random.Generator
) -> Array:
    """A row of parameters for each chain, scattered so that R-hat can tell."""
    locations, root = layout.split(np.tile(pilot.start, (n_chains, 1)))
    noise = rng.standard_normal((n_chains, layout.size))
    shifts = np.where(layout.signs, 0.2 * noise, 3 * noise @ pilot.root.T)
    locations += shifts[:, layout.rows] * (layout.columns == 0)
    return layout.join(locations, root * 2 ** rng.uniform(-1, 1, (n_chains, layout.n_random, 1)))
