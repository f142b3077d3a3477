"""Carrying a posterior over to anything computed from the population."""

from dataclasses import replace

import numpy as np
import pandas as pd

from smchoice.analysis.fitted import Inference, Quantity
from smchoice.analysis.uncertainty import delta_method, draws_table, normal_table
from smchoice.errors import check_alpha
from smchoice.parallel import in_threads
from smchoice.tastes.bayes.population import ESTIMATE_DRAWS, PosteriorPopulation
from smchoice.tastes.population import Population


class PosteriorDistribution(Inference):
    """The draws of a Markov chain."""

    population: PosteriorPopulation
    converged = True

    def __init__(self, population: PosteriorPopulation):
        self.population, self.central = population, population.central

    def plausible(self, n_draws: int, seed: int = 0) -> list[Population]:
        return list(map(self.population.at, self.population.parameter_draws(n_draws, seed)))

    def pooled(self) -> list[Population]:
        return [self.population]

    def estimate(
        self,
        quantity: Quantity,
        alpha: float,
        *,
        rough: Quantity | None = None,
        is_share: bool = False,
        is_costly: bool = False,
        is_quantile: bool = False,
        is_conditional: bool = False,
    ) -> pd.DataFrame:
        check_alpha(alpha)
        best, central, rough = self.population, self.population.central, rough or quantity
        value = np.asarray(quantity(best))
        if is_conditional:
            return draws_table(value, in_threads(rough, best.single_draws()), alpha)
        if is_costly:
            # With many tasks, carry the posterior's covariance through the quantity's slopes.
            near, cov = (
                central.anchored(central.params),
                np.cov(np.concatenate(best.posterior.draws).T),
            )
            _, se = delta_method(
                lambda p: rough(replace(near, params=p)), central.params, cov, True, is_quantile
            )
            return normal_table(value, se, alpha, is_share)
        populations = [p.redrawn(256) for p in [central, *self.plausible(ESTIMATE_DRAWS)]]
        coarse, *draws = in_threads(rough, populations)
        # The coarse populations share their normals, and so most of their simulation error.
        with np.errstate(invalid="ignore"):
            shifted = np.array(draws) + np.nan_to_num(quantity(central) - coarse)
        return draws_table(value, shifted.clip(0, 1) if is_share else shifted, alpha)
