"""The hierarchical logit's results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.tastes import Population
from smchoice.analysis.uncertainty import delta_method, draws_table, normal_table
from smchoice.arrays import Array
from smchoice.errors import a_few, as_list, check_alpha, check_option
from smchoice.mixing.description import describe
from smchoice.mixing.mcmc.chains import ESS_ABOVE, RHAT_BELOW, Posterior
from smchoice.mixing.mcmc.predictive import ESTIMATE_DRAWS, PosteriorTastes
from smchoice.mixing.population import MixedTastes
from smchoice.parallel import in_threads
from smchoice.report import random_tables
from smchoice.report.traces import traces
from smchoice.results.decisions import DecisionResults
from smchoice.results.persons import PersonResults
from smchoice.results.saving import Saved
from smchoice.results.summaries import Summarised


class HierarchicalResults(Saved, Summarised, PersonResults, DecisionResults):
    """The posterior of `HierarchicalLogit`.

    The parameters are the means, under the columns' names, then ``sd.<column>``. For a lognormal
    coefficient they describe the underlying normal.

    Attributes
    ----------
    params, bse : Series
        Posterior means and standard deviations.
    rhat, ess : Series
        Rank-normalised split R-hat, and the bulk effective sample size.
    converged : bool
        Whether every R-hat is under 1.01 and every effective sample size over 400.
    nobs, n_persons : int
        The numbers of tasks and of persons, frequency weights included.
    chains, n_samples, n_warmup : int
        The number of chains, and the draws that each kept and discarded.
    """

    def __init__(self, model: Any, posterior: Posterior):
        self.model, self._posterior = model, posterior
        self._names = pd.Index(model.exog_names)
        self._draws = model.layout.means_and_sds(posterior.draws)
        self.nobs, self.n_persons = model.nobs, model.sample.n_persons
        self.chains, self.n_samples, _ = posterior.draws.shape
        self.n_warmup, self.converged = posterior.n_warmup, bool(posterior.has_mixed.all())

    def _state(self) -> dict[str, Any]:
        return dict(vars(self._posterior))

    def remove_data(self) -> None:
        """Drop the estimation sample and the persons' draws. The population's draws remain."""
        super().remove_data()
        self._posterior = replace(self._posterior, person_draws=None)
        vars(self).pop("_predictive", None)

    @property
    def draws(self) -> pd.DataFrame:
        """The parameters' draws, indexed by chain and draw."""
        index = pd.MultiIndex.from_product(
            [range(self.chains), range(self.n_samples)], names=["chain", "draw"]
        )
        return pd.DataFrame(np.concatenate(self._draws), index, self._names)

    @property
    def params(self) -> pd.Series:
        """The posterior means."""
        return self.draws.mean()

    @property
    def bse(self) -> pd.Series:
        """The posterior standard deviations."""
        return self.draws.std()

    @property
    def rhat(self) -> pd.Series:
        """How much the chains disagree; 1 is not at all."""
        return pd.Series(self._posterior.rhat, self._names, name="r_hat", copy=True)

    @property
    def ess(self) -> pd.Series:
        """How many independent draws would tell as much as those of all chains."""
        return pd.Series(self._posterior.ess, self._names, name="ess", copy=True)

    def cov_params(self) -> pd.DataFrame:
        """The posterior covariance of the parameters."""
        return self.draws.cov()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Equal-tailed credible intervals: lower limits in column 0, upper limits in column 1."""
        check_alpha(alpha)
        return self.draws.quantile([alpha / 2, 1 - alpha / 2]).T.set_axis([0, 1], axis=1)

    @property
    def cov_re(self) -> pd.DataFrame:
        """The posterior mean of the covariance of the random coefficients' underlying normals."""
        names, central = self.model.mixing.random_names, self._predictive.central
        return pd.DataFrame(self.model.mixing.covariance(central.params), names, names)

    def random_summary(self) -> pd.DataFrame:
        """The distribution of each random coefficient, on the coefficient's own scale.

        Returns
        -------
        DataFrame
            A row for each, with posterior means of ``mean``, ``median``, ``sd``, ``share_positive``
            and ``corr.<name>``. Each is followed by its posterior sd, such as ``sd_se``.
        """
        mixing, draws = self.model.mixing, self._predictive.parameter_draws(ESTIMATE_DRAWS)
        values = np.array([describe(mixing, params) for params in draws])
        return random_tables.with_errors(mixing, values.mean(axis=0), values.std(axis=0))

    @cached_property
    def _predictive(self) -> PosteriorTastes:
        return PosteriorTastes(self.model.layout, self._posterior, self.model._choices)

    def _population(self) -> Population:
        return self._predictive

    def _point_population(self) -> Population:
        return self._predictive.central

    def _plausible_populations(self, n_draws: int, seed: int = 0) -> list[Population]:
        draws = self._predictive.parameter_draws(n_draws, seed)
        return [MixedTastes(self.model.mixing, params) for params in draws]

    def _pooled_populations(self, parameter_uncertainty: bool) -> list[Population]:
        return [self._population() if parameter_uncertainty else self._point_population()]

    def _estimate(
        self,
        quantity: Callable[[Population], Array],
        alpha: float,
        is_share: bool = False,
        is_costly: bool = False,
        is_quantile: bool = False,
    ) -> pd.DataFrame:
        check_alpha(alpha)
        mixing, central = self.model.mixing, self._predictive.central

        if is_costly:
            # With many persons, carry the posterior's covariance through the quantity's slopes.
            draws = np.concatenate(self._posterior.draws)
            near = replace(central, anchor=central.params)
            _, se = delta_method(
                lambda params: quantity(replace(near, params=params)),
                central.params,
                np.cov(draws.T),
                True,
                is_quantile,
            )
            return normal_table(np.asarray(quantity(self._population())), se, alpha, is_share)

        def coarsely(params: Array) -> Array:
            return quantity(MixedTastes(mixing, params, size=128, n_everyone=256))

        draws = np.array(
            list(in_threads(coarsely, self._predictive.parameter_draws(ESTIMATE_DRAWS)))
        )
        # The coarse populations share their normals, and so most of their simulation error.
        with np.errstate(invalid="ignore"):
            draws = draws + np.nan_to_num(quantity(central) - coarsely(central.params))
        draws = draws.clip(0, 1) if is_share else draws
        return draws_table(quantity(self._population()), draws, alpha)

    def to_arviz(self) -> Any:
        """The draws for ArviZ, with a variable for each parameter. Needs the extra ``arviz``."""
        try:
            import arviz
        except ImportError as error:
            raise ImportError(
                "to_arviz() needs ArviZ. Install it with: pip install arviz"
            ) from error
        posterior = dict(zip(self._names, np.moveaxis(self._draws, 2, 0).copy(), strict=True))
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior)
        # From 1.0 the draws are a tree, in which "/" divides a path; this is the division slash.
        posterior = {name.replace("/", "\u2215"): draws for name, draws in posterior.items()}
        return arviz.from_dict({"posterior": posterior})

    def plot_trace(self, names: str | Sequence[str] | None = None, *, ax: Any = None) -> Any:
        """Draw the chains. Those that have mixed overlap in a band with no trend.

        Parameters
        ----------
        names : str or list of str, optional
            The parameters to show; the default is all.
        ax : Axes or array of Axes, optional
            One for each of them.

        Returns
        -------
        Figure
        """
        shown = as_list("names=", self._names if names is None else names)
        for name in shown or [None]:
            check_option("parameter", name, self._names)
        positions = self._names.get_indexer(shown)
        return traces(self._draws[..., positions], shown, self._posterior.rhat[positions], ax)

    def _problems(self) -> list[str]:
        if self.converged:
            return []
        return [
            f"The chains have not mixed for {a_few(self._names[~self._posterior.has_mixed])}: the "
            f"largest R-hat is {self.rhat.max():.3f} (it should be under {RHAT_BELOW}) and the "
            f"smallest effective sample size {self.ess.min():.0f} (over {ESS_ABOVE}) after "
            f"{self.n_samples:,} draws a chain. Look at plot_trace(); raise n_samples and "
            "n_warmup, or make fewer coefficients random."
        ]

    def _parameter_table(self, alpha: float) -> pd.DataFrame:
        limits = self.conf_int(alpha)
        return pd.DataFrame(
            {
                "mean": self.params,
                "sd": self.bse,
                f"[{alpha / 2:g}": limits[0],
                f"{1 - alpha / 2:g}]": limits[1],
                "r_hat": self.rhat,
                "ess": self.ess.fillna(0).astype(int),
            }
        )

    def _facts(self) -> list[tuple[str, str]]:
        return [
            ("Method", "MCMC"),
            *self.model.sample.facts(),
            ("Prior", "half-t" if self.model.prior is None else "inverse Wishart"),
            ("Chains", str(self.chains)),
            ("Draws a Chain", f"{self.n_samples:,}"),
            ("Warm-up", f"{self.n_warmup:,}"),
            ("Converged", str(self.converged)),
        ]

    def _further_tables(self, alpha: float) -> list[pd.DataFrame]:
        return random_tables.for_summary(self.model.mixing, self.random_summary)

    def _notes(self) -> list[str]:
        return self._problems() + random_tables.meanings(self.model.mixing) + self.model._notes()

    def __repr__(self) -> str:
        size = f"{self.chains} chains of {self.n_samples:,} draws"
        return f"<{self.model._title} results, {size}; see summary()>"
