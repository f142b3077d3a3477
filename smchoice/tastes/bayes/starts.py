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


class Pilot(NamedTuple):
    """Rough common coefficients, their units and covariance, and what is wrong with the data."""

    coefficients: Array
    scales: Array
    cov: Array
    problems: list[str]


def pilot_fit(common: CommonLikelihood, may_separate: bool) -> Pilot:
    """The conditional logit; for separated data, if allowed, a few steps towards it."""
    specification, space = common.specification, Space.free(common.scales)
    try:
        optimum, is_separated = common.under(space.constraints), False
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
    cov = (axes / values.clip(1)) @ axes.T / np.outer(scales, scales)
    if is_separated:
        direction = separating_direction(informative_rows(slopes))
        names = np.array(specification.names)[slice(None) if direction is None else direction != 0]
        problems.append(
            f"The data are separated: the fit improves for ever along {a_few(names.tolist())}, so "
            "the prior alone limits their size. Typically a level is never or always chosen."
        )
    return Pilot(optimum.params, scales, cov, problems)


def scattered_starts(
    layout: PopulationParameters, pilot: Pilot, n_chains: int, rng: np.random.Generator
) -> Array:
    """A row of parameters for each chain, scattered so that R-hat can tell."""
    coefficients, scales, cov, _ = pilot
    start = layout.mixing.start(coefficients, np.sqrt(np.diag(cov)), scales)
    locations, root = layout.split(np.tile(start, (n_chains, 1)))
    scatter = 3 * np.linalg.cholesky(cov * np.outer(scales, scales)) / scales[:, None]
    noise = rng.standard_normal((n_chains, layout.size))
    shifts = np.where(layout.signs, 0.2 * noise, noise @ scatter.T)
    locations += shifts[:, layout.rows] * (layout.traits == 0)
    return layout.join(locations, root * 2 ** rng.uniform(-1, 1, (n_chains, layout.n_random, 1)))
