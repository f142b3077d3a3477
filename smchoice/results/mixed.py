"""The mixed logit's results."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.uncertainty import delta_method, depends_on
from smchoice.arrays import Array
from smchoice.mixing.description import STATISTICS, describe
from smchoice.mixing.population import MixedTastes
from smchoice.report import random_tables
from smchoice.results.likelihood import LikelihoodResults

POOLED_DRAWS = 64


class MixedResults(LikelihoodResults):
    """The results of `MixedLogit`.

    ``params`` holds the means under the columns' names, then ``sd.<column>``, then
    ``chol.<row>.<column>`` for correlated coefficients. They describe the underlying normals.
    """

    @property
    def n_draws(self) -> int:
        """The number of draws a person."""
        return self.model._settled.n_draws

    @property
    def simulation_error(self) -> pd.Series:
        """How much each estimate would vary, as a standard deviation, with other draws."""
        return self._series(self._fit.extras["simulation_error"])

    @property
    def optima(self) -> pd.DataFrame:
        """Where the starts ended, best first: ``llf``, ``converged`` and ``n_starts``."""
        return pd.DataFrame(self._fit.extras["optima"])

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of the random coefficients' underlying normals."""
        names = self.model.mixing.random_names
        return pd.DataFrame(self.model.mixing.covariance(self._fit.params), names, names)

    def random_summary(self) -> pd.DataFrame:
        """The distribution of each random coefficient, on the coefficient's own scale.

        Returns
        -------
        DataFrame
            A row for each. The columns are ``mean``, ``median``, ``sd``, ``share_positive`` and
            ``corr.<name>`` for each correlated coefficient. Each is followed by its standard
            error, such as ``sd_se``.
        """
        mixing, fit = self.model.mixing, self._fit
        values, se = delta_method(lambda params: describe(mixing, params), fit.params, fit.cov)
        size = np.nan_to_num(se)
        is_unknown = depends_on(
            partial(describe, mixing), fit.params, fit.unestimated, lambda _: size
        )
        values, se = np.where(is_unknown, np.nan, [values, se])
        for j, (k, position) in enumerate(zip(mixing.random, mixing.diagonal, strict=True)):
            is_own_sd = k not in mixing.correlated[1:]
            if position in fit.untrusted and is_own_sd:
                se[j, 2:] = se[:, len(STATISTICS) + j] = np.nan
        return random_tables.with_errors(mixing, values, se)

    def _nearby(self, params: Array) -> MixedTastes:
        return replace(self.model._at(params), anchor=self._fit.params)

    def _pooled_populations(self, parameter_uncertainty: bool) -> list[Any]:
        if not parameter_uncertainty:
            return [self._population()]
        populations: list[Any] = self._plausible_populations(POOLED_DRAWS)
        return [population.rough(seed) for seed, population in enumerate(populations)]

    def _facts(self) -> list[tuple[str, str]]:
        kind = self.model.draws if isinstance(self.model.draws, str) else "given"
        share = (self.simulation_error / self.bse.replace(0, np.nan)).max()
        draws = [("Draws", f"{self.n_draws:,} {kind}"), ("Simulation Error", f"{share:.3f} s.e.")]
        return [("Method", "Simulated ML"), *draws, *super()._facts()[1:]]

    def _further_tables(self, alpha: float) -> list[pd.DataFrame]:
        return random_tables.for_summary(self.model.mixing, self.random_summary)

    def _notes(self) -> list[str]:
        return super()._notes() + random_tables.meanings(self.model.mixing)
