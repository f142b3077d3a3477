"""Estimates with their covariance: intervals, tests and the summary."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.base.model import GenericLikelihoodModelResults, LikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.stats._delta_method import NonlinearDeltaCov
from statsmodels.stats.contrast import ContrastResults

from smchoice.analysis.derived import Functions, hypotheses, jacobian
from smchoice.analysis.parameters import draw_loglike
from smchoice.analysis.uncertainty import depends_on, draws_table, normal_table, sampling_draws
from smchoice.arrays import Array
from smchoice.data.formula import linear_constraints
from smchoice.errors import ChoiceDataError, check_alpha, check_option
from smchoice.estimation.conclusion import Fit
from smchoice.estimation.maximised import Maximised
from smchoice.results.base import ParameterResults


class Estimates(ParameterResults, GenericLikelihoodModelResults, ResultsWrapper):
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

    def __init__(self, model: Any, fit: Fit, use_t: bool = False):
        self.model, self.estimation = model, fit
        self._cache: dict[str, Any] = {}
        self._names = pd.Index(model.exog_names)
        self._cov = fit.masked(fit.cov)
        self.nobs, self.scale, self.k_constant, self.use_t = model.nobs, 1.0, 0, use_t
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
        return self._series(self.estimation.params)

    @property
    def bse(self) -> pd.Series:
        """Their standard errors: 0 if fixed by a constraint, NaN if not to be trusted."""
        return self._series(self.estimation.se)

    @property
    def tvalues(self) -> pd.Series:
        """Estimates over standard errors."""
        return self.params / self.bse.replace(0, np.nan)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values, from the normal distribution; or with ``use_t``, from Student's."""
        return self._series(2 * self._reference.sf(self.tvalues.abs()))

    @property
    def df_resid_inference(self) -> float:
        """The degrees of freedom for ``use_t``: the clusters less one, or else ``df_resid``."""
        return self.estimation.extras.get("n_clusters", self.df_resid + 1) - 1

    @property
    def _reference(self) -> Any:
        return stats.t(self.df_resid_inference) if self.use_t else stats.norm

    @property
    def endog(self) -> Array:
        """The model's ``endog``."""
        return self.model.endog

    @property
    def exog(self) -> Array:
        """The model's ``exog``."""
        return self.model.exog

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return self.estimation.llf

    @property
    def df_modelwc(self) -> int:
        """The number of free parameters."""
        return self.estimation.n_free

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

    def _unlabelled(self, cov: Array, values: Array | None = None) -> LikelihoodModelResults:
        """The estimates, or other values, as statsmodels' results, which test bare arrays."""
        model = SimpleNamespace(data=SimpleNamespace(cov_names=list(map(str, range(len(cov))))))
        results = LikelihoodModelResults(
            model, self.estimation.params if values is None else values, cov
        )
        results.df_resid, results.use_t = self.df_resid_inference, self.use_t
        return results

    def _hypothesis(self, r_matrix: Any, cov_p: Any) -> tuple[Array, Array, Array, Array]:
        """``R``, ``q``, and the covariance and values of what they apply to."""
        cov, params = np.asarray(self._cov if cov_p is None else cov_p), self.estimation.params
        function = None
        if isinstance(r_matrix, str) and not self._is_linear(r_matrix):
            function = hypotheses(r_matrix, self.params)
            r_matrix = jacobian(function, params, np.nan_to_num(self.estimation.se))
        matrix, values = linear_constraints(r_matrix, list(self._names))
        unknown = np.isnan(np.diag(cov)) & matrix.any(axis=0)
        if unknown.any():
            raise ChoiceDataError(
                f"{self._names[unknown][0]!r} has no standard error; the summary says why."
            )
        if function is None:
            return matrix, values, np.nan_to_num(cov), params
        return np.eye(len(matrix)), values, matrix @ np.nan_to_num(cov) @ matrix.T, function(params)

    def _is_linear(self, text: str) -> bool:
        try:
            linear_constraints(text, list(self._names))
        except ChoiceDataError:
            return not any(symbol in text for symbol in "*/(")  # Then its own error is the best.
        return True

    def _slopes(self, function: Functions) -> Array:
        """A function's Jacobian; NaN where it depends on what has no standard error."""
        fit = self.estimation
        slopes = jacobian(function, fit.params, np.nan_to_num(fit.se))
        slopes[slopes[:, np.isnan(fit.se)].any(axis=1)] = np.nan
        return slopes

    def _derived(self, function: Functions, alpha: float, n_draws: int, seed: int) -> pd.DataFrame:
        fit, slopes = self.estimation, self._slopes(function)
        se = np.sqrt(np.einsum("ip,pq,iq->i", slopes, fit.cov, slopes).clip(0))
        value = np.where(depends_on(function, fit, np.nan_to_num(se)), np.nan, function(fit.params))
        if not n_draws or not fit.converged:
            return normal_table(value, se + 0 * value, alpha, reference=self._reference)
        draws = map(function, sampling_draws(fit.params, fit.cov, n_draws, seed))
        return draws_table(value, (draw + 0 * se for draw in draws), alpha)

    def get_nlfun(self, fun: Any) -> NonlinearDeltaCov:
        """statsmodels' delta method for a function of ``params``. `derived` gives one table."""
        function = Functions(fun, self.params)
        found = NonlinearDeltaCov(function, self.estimation.params, np.nan_to_num(self._cov))
        found.grad = lambda params=None, **_: self._slopes(function)
        return found

    def t_test(
        self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None
    ) -> ContrastResults:
        """Test hypotheses one by one, as in ``t_test("price = -1")``.

        A nonlinear one, such as ``"time / cost = 0.5"``, is tested as `derived` would estimate it.
        """
        matrix, values, cov, tested = self._hypothesis(r_matrix, cov_p)
        return self._unlabelled(cov, tested).t_test((matrix, values), use_t=use_t)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test hypotheses jointly, as in ``wald_test("time = 0, cost = 0")``."""
        matrix, values, cov, tested = self._hypothesis(r_matrix, cov_p)
        if invcov is None:
            # statsmodels' pseudo-inverse would discard a hypothesis that is in small units.
            se = np.sqrt(np.einsum("ip,pq,iq->i", matrix, cov, matrix).clip(0))
            matrix, values = matrix / np.where(se, se, 1)[:, None], values / np.where(se, se, 1)
        return self._unlabelled(cov, tested).wald_test(
            (matrix, values), None, invcov, use_f, df_constraints, scalar
        )

    @property
    def maximised(self) -> Maximised:
        """The estimates together with their likelihood."""
        if self.estimation.extras.get("calibrated"):
            raise ChoiceDataError(
                "Calibrated results are not at the maximum. Use those of the fit."
            )
        return self.model.maximised(self.estimation)

    def _other_cov(self, cov_type: str) -> pd.DataFrame:
        return self._square(self.estimation.masked(self.maximised.covariance(cov_type)))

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
            Wald intervals are symmetric. Profile intervals hold the values that a
            likelihood-ratio test accepts, and are better in small samples. Both follow a
            clustered or robust covariance.

        Returns
        -------
        DataFrame
            Lower limits in column 0 and upper limits in column 1.
        """
        check_alpha(alpha)
        check_option("method", method, ["wald", "profile"])
        if method == "wald":
            margin = self._reference.isf(alpha / 2) * self.bse
            return pd.DataFrame({0: self.params - margin, 1: self.params + margin})
        self.model.check_true_likelihood("A profile interval")
        return pd.DataFrame(
            self.maximised.profile_intervals(self._reference.isf(alpha / 2)), self._names
        )

    def plot_loglike(
        self,
        first: Any,
        second: Any = None,
        *,
        limits: Any = None,
        profile: bool = False,
        n_points: int | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the log-likelihood along one parameter or over two, and return the figure.

        Parameters
        ----------
        first, second : str
            The parameters' names; or a list of both.
        limits : (low, high), or a pair of those, optional
            The default is four standard errors each way.
        profile : bool
            Maximise over the other parameters at each point, rather than hold them at their
            estimates. The dashed line then cuts the curve at the 95% profile interval.
        n_points : int, optional
            Along each axis: 41 for one parameter, and 21 for two.
        ax : Axes, optional
        """
        return draw_loglike(
            self.maximised, self.params, first, second, limits, profile, n_points, ax
        )

    def _state(self) -> dict[str, Any]:
        return {"fit": self.estimation, "use_t": bool(self.use_t)}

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
        clustered = (
            "'clustered' is the standard error that allows for each person's several tasks; "
            "fit(cov_type='cluster') uses it throughout."
        )
        return (
            self.estimation.problems
            + self.estimation.notes
            + [clustered] * ("clustered_se" in self.estimation.extras)
        )

    def _parameter_table(self, alpha: float) -> pd.DataFrame:
        limits, z = self.conf_int(alpha), "t" if self.use_t else "z"
        clustered = self.estimation.extras.get("clustered_se")
        return pd.DataFrame(
            {
                "coef": self.params,
                "std err": self.bse,
                **({} if clustered is None else {"clustered": self._series(clustered)}),
                z: self.tvalues,
                f"P>|{z}|": self.pvalues,
                f"[{alpha / 2:g}": limits[0],
                f"{1 - alpha / 2:g}]": limits[1],
            }
        )

    def __repr__(self) -> str:
        return f"<{self.model.title} results, log-likelihood {self.llf:.3f}; see summary()>"
