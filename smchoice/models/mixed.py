"""The mixed logit, by maximum simulated likelihood."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis import random_coefficients
from smchoice.analysis.uncertainty import delta_method, depends_on
from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError, check_count, check_option
from smchoice.estimation.constraints import Space
from smchoice.estimation.likelihood import Evaluation
from smchoice.estimation.optimiser import Optimum, Search
from smchoice.models.likelihood import LikelihoodModel, Solution
from smchoice.results.likelihood import LikelihoodResults
from smchoice.tastes.continuous.bounds import with_positive_sds
from smchoice.tastes.continuous.checks import examine
from smchoice.tastes.continuous.description import STATISTICS, describe
from smchoice.tastes.continuous.draws import KINDS, PlainDraws
from smchoice.tastes.continuous.importance import whole_groups
from smchoice.tastes.continuous.likelihood import FinalDraws, FinalLikelihood, Problem
from smchoice.tastes.continuous.parameters import Mixing
from smchoice.tastes.continuous.population import ContinuousPopulation
from smchoice.tastes.continuous.search import find_maxima, find_maximum

MAX_DRAWS = 1_000_000
UNFITTED_DRAWS = 1024


class MixedResults(LikelihoodResults):
    """The results of `MixedLogit`.

    ``params`` holds the means under the columns' names, then ``sd.<column>``, then
    ``chol.<row>.<column>`` for correlated coefficients. They describe the underlying normals.
    """

    @property
    def n_draws(self) -> int:
        """The number of draws a person."""
        return self.model.final_draws.n_draws

    @property
    def simulation_error(self) -> pd.Series:
        """How much each estimate would vary, as a standard deviation, with other draws."""
        return self._series(self.estimation.extras["simulation_error"])

    @property
    def optima(self) -> pd.DataFrame:
        """Where the starts ended, best first: ``llf``, ``converged`` and ``n_starts``."""
        return pd.DataFrame(self.estimation.extras["optima"])

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of the random coefficients' underlying normals."""
        names = self.model.mixing.random_names
        return pd.DataFrame(self.model.mixing.covariance(self.estimation.params), names, names)

    def random_summary(self) -> pd.DataFrame:
        """The distribution of each random coefficient, on the coefficient's own scale.

        Returns
        -------
        DataFrame
            A row for each. The columns are ``mean``, ``median``, ``sd``, ``share_positive`` and
            ``corr.<name>`` for each correlated coefficient. Each is followed by its standard
            error, such as ``sd_se``.
        """
        mixing, fit = self.model.mixing, self.estimation
        values, se = delta_method(lambda params: describe(mixing, params), fit.params, fit.cov)
        size = np.nan_to_num(se)
        is_unknown = depends_on(partial(describe, mixing), fit, size)
        values, se = np.where(is_unknown, np.nan, [values, se])
        for j, (k, position) in enumerate(zip(mixing.random, mixing.diagonal, strict=True)):
            is_own_sd = k not in mixing.correlated[1:]
            if position in fit.untrusted and is_own_sd:
                se[j, 2:] = se[:, len(STATISTICS) + j] = np.nan
        return random_coefficients.with_errors(mixing, values, se)

    def _log_signs(self) -> dict[str, int]:
        return random_coefficients.log_signs(self.model.mixing)

    def _facts(self) -> list[tuple[str, str]]:
        kind = self.model.draws if isinstance(self.model.draws, str) else "given"
        share = (self.simulation_error / self.bse.replace(0, np.nan)).max()
        draws = [("Draws", f"{self.n_draws:,} {kind}"), ("Simulation Error", f"{share:.3f} s.e.")]
        return [("Method", "Simulated ML"), *draws, *super()._facts()[1:]]

    def _further_tables(self, alpha: float) -> list[pd.DataFrame]:
        return random_coefficients.for_summary(self.model.mixing, self.random_summary)

    def _notes(self) -> list[str]:
        return super()._notes() + random_coefficients.meanings(self.model.mixing)


class MixedLogit(LikelihoodModel):
    r"""The mixed logit, in which coefficients vary over persons.

    A person's likelihood is the probability of all that person's choices, averaged over the
    population's distribution of coefficients:

    .. math:: L_i = \int \prod_t P_{it}(\beta) \, f(\beta \mid \theta) \, d\beta

    Without ``person``, every task has its own coefficients.

    Parameters
    ----------
    endog, exog, task, person, alt, available, outside_option, weights, freq_weights, missing
        See `from_formula`, which is the usual way in.
    random : list or dict
        The columns or whole terms whose coefficients vary: a list if all are normal, or
        ``{name: distribution}`` with "normal", "lognormal", "neg_lognormal", "censored_normal",
        "uniform" or "triangular".
    correlated : bool or list, default False
        True, or those of the random coefficients that are correlated.
    draws : {"adaptive", "sobol", "halton", "mlhs", "random"} or ndarray
        Adaptive draws, the default, are centred on each person and are far the most accurate.
        "halton" is the sequence of mlogit and xlogit. An array holds standard normals of shape
        (persons, draws, random coefficients), persons in the order of their ids and
        coefficients in design order.
    n_draws : int, optional
        Draws a person. The default is as many as accuracy needs, up to 32,768. Adaptive draws
        are rounded up to a multiple of 64.
    seed : int, default 0
    wtp_space : str, optional
        The price column. Utility is then ``scale * (x'w - price)``; ``"scale"`` may be random.

    Notes
    -----
    ``fit`` also takes ``n_starts``: that many searches, from scattered starts, of which the best
    is kept. The results' ``optima`` lists where they ended.

    Examples
    --------
    >>> model = smc.MixedLogit.from_formula(
    ...     "choice ~ brand + price", smc.datasets.laptops(), task="task", person="id",
    ...     random={"brand": "normal", "price": "neg_lognormal"},
    ... )
    >>> model.fit().conditional_means()
    """

    title = "Mixed Logit"
    _by_person = True
    results_class = MixedResults

    def _read_keywords(
        self,
        *,
        random: Any,
        correlated: Any = False,
        draws: Any = "adaptive",
        n_draws: int | None = None,
        seed: int = 0,
    ) -> dict[str, Any]:
        mixing = Mixing.parse(self._utility.names, self._utility.positions, random, correlated)
        n_draws = None if n_draws is None else check_count("n_draws", n_draws, 2, MAX_DRAWS)
        if isinstance(draws, str):
            check_option("draws", draws, ["adaptive", *KINDS])
            n_draws = whole_groups(n_draws) if n_draws and draws == "adaptive" else n_draws
        else:
            draws = _own_draws(draws, self.choices.n_persons, n_draws, len(mixing.random))
            n_draws = draws.shape[1]
        seed = check_count("seed", seed, 0, 2**63 - 1)
        return mixing.keywords() | {"draws": draws, "n_draws": n_draws, "seed": seed, "final": None}

    def _assemble(self, options: dict[str, Any], rule: Any = None) -> None:
        super()._assemble(options)
        names, positions = self.specification.names, self._utility.positions
        self.mixing = Mixing.parse(names, positions, options["random"], options["correlated"])
        self._name_parameters(self.mixing.param_names)
        self.draws, self.n_draws, self.seed = options["draws"], options["n_draws"], options["seed"]
        # A fit gives its own copy of the model the draws that it ended with.
        ones, n_draws = np.ones(self.nparams), self.n_draws or UNFITTED_DRAWS
        self.final_draws = options["final"] or FinalDraws(
            n_draws, self.mixing.correlated, np.inf * ones, ones
        )

    @property
    def _is_adaptive(self) -> bool:
        return isinstance(self.draws, str) and self.draws == "adaptive"

    @property
    def _scales(self) -> Array:
        return self.mixing.scales(self._common.scales)

    @property
    def floors(self) -> Array:
        return np.where(np.isin(np.arange(self.nparams), self.mixing.diagonal), 0, -np.inf)

    def features(self) -> dict[str, str]:
        return super().features() | self.mixing.features()

    @cached_property
    def _problem(self) -> Problem:
        panel = self.specification.panel(self.choices)
        return Problem(panel, self._weights, self._common.gram, self.mixing, self.draws, self.seed)

    @cached_property
    def _likelihood(self) -> FinalLikelihood:
        return FinalLikelihood(self._problem, self.final_draws, self._scales)

    def _evaluate(self, params: Array, order: int) -> Evaluation:
        return self._likelihood(params, order)

    def population(self, params: Array) -> ContinuousPopulation:
        n_draws = min(max(self.final_draws.n_draws, 512), 4096)
        population = ContinuousPopulation(
            self.specification, self.mixing, params, n_draws, self.seed
        )
        if self._is_adaptive or self.study.data is None:
            return population
        plain = self._likelihood.own.draws
        assert isinstance(plain, PlainDraws)
        return replace(
            population,
            n_conditional=plain.width,
            plain=plain,
            signs=self.final_draws.signs,
            sample=self.choices,
        )

    def _solve(self, search: Search, n_starts: int = 1) -> Solution:
        n_starts, common = check_count("n_starts", n_starts, 1, 10_000), self._common
        implied = self.mixing.implied(search.space)
        logit = common.under(implied)
        se = np.sqrt(np.diag(common.covariance(logit, implied)))
        start = self.mixing.start(logit.params, se, common.scales, common.gram)
        found = find_maxima(self._problem, search, start, self.n_draws, n_starts)
        model = self.with_data(self.choices)
        model._assemble(self._options | {"final": found[0].draws})
        findings = examine(self._problem, found, search.space, se * common.scales, self.n_draws)
        return Solution(model, found[0].optimum, findings)

    def _refit(self, start: Array, space: Space, method: str = "newton") -> Optimum:
        def run(start: Array, space: Space) -> tuple[Array, float, Optimum]:
            optimum = LikelihoodModel._refit(self, start, space, method)
            return optimum.params, optimum.evaluation.loglike, optimum

        return with_positive_sds(run, start, space, self.mixing)[0]

    def _refit_afresh(self, start: Array, space: Space, method: str) -> Optimum:
        search = Search(space, method=method)
        n_draws = self.final_draws.n_draws
        return find_maximum(self._problem, search, start, n_draws, self._is_adaptive).optimum


def _own_draws(draws: Any, n_persons: int, n_draws: int | None, n_random: int) -> Array:
    draws = np.array(draws, dtype=float)
    fits = draws.ndim == 3 and draws.shape[::2] == (n_persons, n_random) and draws.shape[1] > 1
    if not fits or n_draws not in (None, draws.shape[1]) or not np.isfinite(draws).all():
        raise ChoiceDataError(
            f"draws must be a name, or finite standard normals of shape ({n_persons} persons, "
            f"{n_draws or 'several'} draws, {n_random} random coefficients); the shape is "
            f"{draws.shape}."
        )
    return draws
