"""Estimates with their covariance: intervals, tests and the summary."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.base.model import GenericLikelihoodModelResults, LikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.stats.contrast import ContrastResults

from smchoice.arrays import Array
from smchoice.data.formula import linear_constraints
from smchoice.errors import ChoiceDataError, check_alpha, check_option
from smchoice.estimation.conclusion import Fit
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import covariance
from smchoice.estimation.likelihood import HESSIAN, Evaluation
from smchoice.estimation.profile import profile_intervals
from smchoice.results.pictures import LikelihoodPictures
from smchoice.results.summaries import Summarised


class Estimates(Summarised, LikelihoodPictures, GenericLikelihoodModelResults, ResultsWrapper):
    """Maximum likelihood estimates.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
    llf, aic, bic : float
        The information criteria count free parameters, and BIC's sample size is ``nobs``.
    converged : bool
    """

    # These results carry their own labels. They pass for a ResultsWrapper only because
    # table makers such as stargazer ask for one.
    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    def __init__(self, model: Any, fit: Fit):
        self.model, self._fit = model, fit
        self._cache: dict[str, Any] = {}
        self._names = pd.Index(model.exog_names)
        self._cov = fit.cov.copy()
        self._cov[fit.untrusted] = self._cov[:, fit.untrusted] = np.nan
        self.nobs, self.scale, self.k_constant, self.use_t = model.nobs, 1.0, 0, False
        self.df_model, self.df_resid = fit.n_free, model.nobs - fit.n_free
        self.cov_type, self.converged = fit.cov_type, fit.converged
        self.mle_retvals = {"converged": fit.converged, "iterations": fit.iterations}
        self.mle_settings = {"optimizer": fit.method}

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, self._names, copy=True)

    def _square(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, self._names, self._names, copy=True)

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._series(self._fit.params)

    @property
    def bse(self) -> pd.Series:
        """Their standard errors: 0 if fixed by a constraint, NaN if not to be trusted."""
        return self._series(np.sqrt(np.diag(self._cov)))

    @property
    def tvalues(self) -> pd.Series:
        """Estimates over standard errors."""
        return self.params / self.bse.replace(0, np.nan)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values, from the normal distribution."""
        return self._series(2 * stats.norm.sf(self.tvalues.abs()))

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return self._fit.llf

    @property
    def df_modelwc(self) -> int:
        """The number of free parameters."""
        return self._fit.n_free

    @property
    def normalized_cov_params(self) -> pd.DataFrame:
        """The same as `cov_params`."""
        return self._square(self._cov)

    cov_params_default = normalized_cov_params

    def cov_params(self, *args: Any, **kwargs: Any) -> Any:
        """The covariance of the estimates. Arguments are those of statsmodels."""
        if not args and not kwargs:
            return self.normalized_cov_params
        return self._unlabelled(self._cov).cov_params(*args, **kwargs)

    def _unlabelled(self, cov: Array) -> LikelihoodModelResults:
        """The estimates as statsmodels' own results, whose tests expect bare arrays."""
        model = SimpleNamespace(data=SimpleNamespace(cov_names=list(self._names)))
        results = LikelihoodModelResults(model, self._fit.params, cov)
        results.df_resid = self.df_resid
        return results

    def _hypothesis(self, r_matrix: Any, cov_p: Any) -> tuple[Array, Array, Array]:
        matrix, values = linear_constraints(r_matrix, list(self._names))
        cov = np.asarray(self._cov if cov_p is None else cov_p)
        unknown = np.isnan(np.diag(cov)) & matrix.any(axis=0)
        if unknown.any():
            raise ChoiceDataError(
                f"{self._names[unknown][0]!r} has no standard error; the summary says why."
            )
        return matrix, values, np.nan_to_num(cov)

    def t_test(
        self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None
    ) -> ContrastResults:
        """Test linear hypotheses one by one, as in ``t_test("price = -1")``."""
        matrix, values, cov = self._hypothesis(r_matrix, cov_p)
        return self._unlabelled(cov).t_test((matrix, values), use_t=use_t)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test linear hypotheses jointly, as in ``wald_test("time = 0, cost = 0")``."""
        matrix, values, cov = self._hypothesis(r_matrix, cov_p)
        if invcov is None:
            # statsmodels' pseudo-inverse would discard a hypothesis that is in small units.
            se = np.sqrt(np.einsum("ip,pq,iq->i", matrix, cov, matrix).clip(0))
            matrix, values = matrix / np.where(se, se, 1)[:, None], values / np.where(se, se, 1)
        return self._unlabelled(cov).wald_test(
            (matrix, values), None, invcov, use_f, df_constraints, scalar
        )

    @property
    def _space(self) -> Space:
        return Space.free(self.model._scales).where(*self._fit.constraints)

    def _evaluation(self) -> Evaluation:
        return self.model._evaluate(self._fit.params, HESSIAN)

    def _other_cov(self, cov_type: str) -> pd.DataFrame:
        found = covariance(cov_type, self._evaluation(), self._space.basis, self.model._counts)
        return self._square(found.matrix)

    @property
    def covjac(self) -> pd.DataFrame:
        """The covariance that ``cov_type="opg"`` gives."""
        return self._other_cov("opg")

    @property
    def covjhj(self) -> pd.DataFrame:
        """The covariance that ``cov_type="HC0"`` gives."""
        return self._other_cov("HC0")

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Confidence intervals for the parameters.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.
        method : {"wald", "profile"}
            Wald intervals are symmetric and follow ``cov_type``. Profile intervals hold the
            values that a likelihood-ratio test accepts. They are better in small samples, but
            take the model as correct whatever ``cov_type`` is.

        Returns
        -------
        DataFrame
            Lower limits in column 0 and upper limits in column 1.
        """
        check_alpha(alpha)
        check_option("method", method, ["wald", "profile"])
        if method == "wald":
            margin = stats.norm.isf(alpha / 2) * self.bse
            return pd.DataFrame({0: self.params - margin, 1: self.params + margin})
        self.model._check_true_likelihood("A profile interval")
        limits = profile_intervals(
            self.model._refit,
            self._fit.params,
            self._evaluation(),
            self._space,
            alpha,
            self.model._floors,
        )
        return pd.DataFrame(limits, self._names)

    def _facts(self) -> list[tuple[str, str]]:
        """The summary's header."""
        return [
            ("Method", "Maximum Likelihood"),
            ("No. Observations", f"{self.nobs:,}"),
            ("No. Parameters", str(self.df_model)),
            ("Converged", str(self.converged)),
            ("Covariance Type", self.cov_type),
            ("Log-Likelihood", f"{self.llf:.3f}"),
            ("AIC", f"{self.aic:.2f}"),
            ("BIC", f"{self.bic:.2f}"),
        ]

    def _notes(self) -> list[str]:
        return list(self._fit.notes)

    def _parameter_table(self, alpha: float) -> pd.DataFrame:
        limits = self.conf_int(alpha)
        return pd.DataFrame(
            {
                "coef": self.params,
                "std err": self.bse,
                "z": self.tvalues,
                "P>|z|": self.pvalues,
                f"[{alpha / 2:g}": limits[0],
                f"{1 - alpha / 2:g}]": limits[1],
            }
        )

    def __repr__(self) -> str:
        return f"<{self.model._title} results, log-likelihood {self.llf:.3f}; see summary()>"
