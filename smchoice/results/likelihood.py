"""The results of a choice model fitted by maximum likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.stats import contrast

from smchoice.analysis import calibration
from smchoice.analysis.uncertainty import SamplingDistribution
from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError, check_count, check_option
from smchoice.estimation.bootstrap import bootstrap
from smchoice.parallel import threads
from smchoice.results.estimates import Estimates
from smchoice.results.population import PopulationResults


class LikelihoodResults(PopulationResults, Estimates):
    """The results of a choice model fitted by maximum likelihood.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
    llf, llnull, prsquared : float
        The log-likelihood; that of equal shares; and McFadden's ``1 - llf / llnull``.
    aic, bic : float
        They count free parameters. BIC's sample size is ``nobs``.
    nobs, n_persons : int
        The numbers of tasks and of persons, frequency weights included.
    converged : bool
    """

    @property
    def n_persons(self) -> int:
        """The number of persons."""
        return self.model.sample.n_persons

    @property
    def llnull(self) -> float:
        """The log-likelihood if every available alternative were equally likely."""
        return self.model.sample.llnull

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared, against equal shares."""
        return 1 - self.llf / self.llnull

    def _inference(self) -> SamplingDistribution:
        return SamplingDistribution(self.estimation, self.model.population, self._reference)

    @property
    def _constraints(self) -> Array:
        return self.estimation.constraints[0]

    def _moved(self, shift: Array, transform: Array | None = None) -> Self:
        fit = replace(self.estimation, params=self.estimation.params + shift)
        if transform is not None:
            extras = {key: value for key, value in fit.extras.items() if key != "clustered_se"}
            fit = replace(
                fit,
                cov=transform @ fit.cov @ transform.T,
                llf=np.nan if self.model.study.data is None else self.model.loglike(fit.params),
                unestimated=[
                    u._replace(direction=transform @ u.direction) for u in fit.unestimated
                ],
                notes=list(dict.fromkeys([*fit.notes, calibration.NOTE])),
                extras=extras | {"calibrated": True},
            )
        return type(self)(self.model, fit, self.use_t)

    def _facts(self) -> list[tuple[str, str]]:
        method, _, *facts = super()._facts()
        null = [("LL-Null", f"{self.llnull:.3f}"), ("Pseudo R-squ.", f"{self.prsquared:.4f}")]
        sizes = self.model.sample.facts()[: 1 if self.model.roles.person is None else 2]
        return [method, *sizes, *facts[:4], *null, *facts[4:]]

    def _notes(self) -> list[str]:
        return super()._notes() + self.model.notes()

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> contrast.WaldTestResults:
        """Test each term of the formula, and each further parameter, for being zero.

        Parameters
        ----------
        skip_single : bool
            Leave out terms of one column.
        extra_constraints : list of (name, hypothesis), optional
            Further tests.
        combine_terms : list of str, optional
            For each, one test of all terms whose name contains it.
        """
        rows = np.eye(len(self._names))
        terms = {name: rows[positions] for name, positions in self.model.terms().items()}
        tests = [(name, matrix) for name, matrix in terms.items() if len(matrix) > skip_single]
        for part in combine_terms or []:
            tests.append((part, np.vstack([m for name, m in terms.items() if part in name])))
        tests += extra_constraints or []

        def row(hypothesis: Any) -> tuple[float, float, int]:
            is_matrix = isinstance(hypothesis, np.ndarray)
            if is_matrix and not (self.bse[np.atleast_2d(hypothesis).any(axis=0)] > 0).all():
                return np.nan, np.nan, len(hypothesis)
            test = self.wald_test(hypothesis)
            return float(test.statistic), float(test.pvalue), int(test.df_denom)

        table = pd.DataFrame(
            [row(hypothesis) for _, hypothesis in tests],
            index=[name for name, _ in tests],
            columns=["statistic", "pvalue", "df_constraint"],
        )
        return contrast.WaldTestResults(None, "chi2", None, table=table)

    def t_test_pairwise(
        self,
        term_name: str,
        method: str | list[str] = "hs",
        alpha: float = 0.05,
        factor_labels: Sequence[str] | None = None,
    ) -> contrast.MultiCompResult:
        """Test all differences between the levels of a categorical, as statsmodels does.

        The table is the result's ``result_frame``; ``method`` corrects for multiple tests.
        """
        positions = self.model.terms()
        check_option("term_name", term_name, positions)
        levels, coding = self.model.design.coding(self.model.term_of(term_name))
        labels = levels if factor_labels is None else list(factor_labels)
        if len(labels) != len(levels):
            raise ChoiceDataError(f"factor_labels needs {len(levels)} labels.")
        pairs = list(combinations(range(len(levels)), 2))
        contrasts = np.zeros((len(pairs), len(self._names)))
        contrasts[:, positions[term_name]] = [coding[b] - coding[a] for a, b in pairs]
        names = [f"{labels[b]}-{labels[a]}" for a, b in pairs]
        frame = contrast.t_test_multi(self, contrasts, method, alpha, contrast_names=names)
        return contrast.MultiCompResult(
            result_frame=frame,
            contrasts=contrasts,
            term=term_name,
            contrast_labels=names,
            term_encoding_matrix=coding,
        )

    def bootstrap(
        self,
        nrep: int = 100,
        method: str = "newton",
        disp: bool = True,
        store: bool = True,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> tuple[pd.Series, pd.Series, pd.DataFrame]:
        """Refit on resamples of the fit's clusters; without any, of persons, or else of tasks.

        The fits run through joblib, so ``joblib.parallel_config(backend="dask")`` spreads them
        over a cluster, with the same numbers.

        Parameters
        ----------
        nrep : int
            The number of resamples.
        method : str
            As in ``fit``.
        disp : bool
            Show a progress bar on long work.
        store : bool
            Keep the estimates as ``bootstrap_results``.
        seed : int
        n_jobs : int, optional
            The number of fits at a time; the default is one a core.

        Returns
        -------
        mean, std : Series
            Over the resamples.
        estimates : DataFrame
            A row for each resample.
        """
        nrep = check_count("nrep", nrep, 2, 1_000_000)
        maximised, fit = self.maximised, self.estimation
        # What the fit could not estimate stays where it is, and is NaN in every resample.
        space = maximised.space.holding(
            fit.unestimated_directions.T * maximised.scales**2, fit.params
        )
        refit = partial(self.model.refit_resample, fit, space, method)
        with threads(n_jobs):
            values = bootstrap(refit, len(self._names), nrep, seed, bool(disp))
        values[:, maximised.is_unestimated] = np.nan
        estimates = pd.DataFrame(values, columns=self._names)
        if store:
            self.bootstrap_results = estimates
        return estimates.mean(), estimates.std(), estimates
