"""The mixed logit, by maximum simulated likelihood."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError, check_count, check_option
from smchoice.estimation import wtp_space
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert
from smchoice.estimation.likelihood import Evaluation
from smchoice.estimation.logit import starting_logit
from smchoice.estimation.optimiser import Optimum, Search
from smchoice.mixing.bounds import with_positive_sds
from smchoice.mixing.centring import whole_groups
from smchoice.mixing.draws import KINDS, PlainDraws
from smchoice.mixing.findings import examine
from smchoice.mixing.likelihood import Problem, Settled, SettledLikelihood
from smchoice.mixing.parameters import Mixing
from smchoice.mixing.population import MixedTastes
from smchoice.mixing.search import Climb, Found
from smchoice.models.likelihood import LikelihoodModel, Solution
from smchoice.parallel import in_jobs
from smchoice.results.mixed import MixedResults

MAX_DRAWS = 1_000_000
UNFITTED_DRAWS = 1024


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

    _title = "Mixed Logit"
    _by_person = True
    results_class = MixedResults

    def _specify(  # type: ignore[override]
        self,
        *,
        random: Any,
        correlated: Any = False,
        draws: Any = "adaptive",
        n_draws: int | None = None,
        seed: int = 0,
        wtp_space: str | None = None,
    ) -> None:
        self._use_wtp_space(wtp_space)
        names = self.coefficient_names
        self.mixing = Mixing.parse(names, self._positions, random, correlated, self._price)
        self._name_parameters(self.mixing.param_names)
        self.seed = check_count("seed", seed, 0, 2**63 - 1)
        self.n_draws = None if n_draws is None else check_count("n_draws", n_draws, 2, MAX_DRAWS)
        if isinstance(draws, str):
            check_option("draws", draws, ["adaptive", *KINDS])
            self.draws: str | Array = draws
        else:
            self.draws = self._own_draws(draws)
            self.n_draws = self.draws.shape[1]
        if self._is_adaptive and self.n_draws:
            self.n_draws = whole_groups(self.n_draws)
        # A fit replaces this in its own copy of the model.
        ones = np.ones(self.nparams)
        self._settled = Settled(
            self.n_draws or UNFITTED_DRAWS, self.mixing.correlated, np.inf * ones, ones
        )

    def _positions(self, name: str, keyword: str) -> list[int]:
        if name == "scale" and self._price is not None:
            return [self._price]
        return self.design.positions(name, keyword)

    def _own_draws(self, draws: Any) -> Array:
        draws, n_random = np.array(draws, dtype=float), len(self.mixing.random)
        n_persons = len(draws) if self._choices is None else self.choices.n_persons
        fits = draws.ndim == 3 and draws.shape[::2] == (n_persons, n_random) and draws.shape[1] > 1
        if not fits or self.n_draws not in (None, draws.shape[1]) or not np.isfinite(draws).all():
            raise ChoiceDataError(
                f"draws must be a name, or finite standard normals of shape ({n_persons} persons, "
                f"{self.n_draws or 'several'} draws, {n_random} random coefficients); the shape is "
                f"{draws.shape}."
            )
        return draws

    @property
    def _is_adaptive(self) -> bool:
        return isinstance(self.draws, str) and self.draws == "adaptive"

    def _options(self) -> dict[str, Any]:
        names = self.mixing.names
        return {
            "random": {names[k]: family for k, family in self.mixing.random.items()},
            "correlated": [names[k] for k in self.mixing.correlated],
            "draws": self.draws,
            "n_draws": self.n_draws,
            "seed": self.seed,
            "wtp_space": self.wtp_space,
            "settled": self._settled._asdict(),
        }

    def _respecify(self, options: dict[str, Any]) -> None:
        settled = options.pop("settled")
        self._specify(**options)
        self._settled = Settled(**settled)

    def _logit(self, space: Space) -> tuple[Array, Array]:
        """The conditional logit's coefficients under the constraints, and their standard errors."""
        data, scales = self.choices, self._coefficient_scales
        implied = wtp_space.in_preference_space(
            Space.free(scales).where(*self.mixing.implied(space)), self._price
        )
        optimum = starting_logit(data, self.design.names, implied)
        cov = invert(-optimum.evaluation.hessian, Space.free(data.scales).where(*implied).basis)
        se = np.sqrt(np.diag(cov.matrix)) * data.scales / scales
        return wtp_space.to_wtp_space(optimum.params, self._price), se

    @property
    def _scales(self) -> Array:
        return self.mixing.scales(self._coefficient_scales)

    @property
    def _floors(self) -> Array:
        return np.where(np.isin(np.arange(self.nparams), self.mixing.diagonal), 0, -np.inf)

    @property
    def _problem(self) -> Problem:
        return Problem(self.choices, self._weights, self.mixing, self.draws, self.seed)

    @cached_property
    def _likelihood(self) -> SettledLikelihood:
        return SettledLikelihood(self._problem, self._settled, self._scales)

    def _evaluate(self, params: Array, order: int) -> Evaluation:
        return self._likelihood(params, order)

    def _at(self, params: Array) -> MixedTastes:
        if self._is_adaptive or self._choices is None:
            size = min(max(self._settled.n_draws, 512), 4096)
            return MixedTastes(self.mixing, params, size, self.seed)
        plain, params = self._likelihood.own.draws, params * self._settled.signs
        assert isinstance(plain, PlainDraws)
        return MixedTastes(self.mixing, params, plain.width, self.seed, plain, self._choices)

    def _climb(self, search: Search, n_draws: int | None, start: Array, approach: bool) -> Found:
        def run(start: Array, space: Space) -> tuple[Array, float, Found]:
            found = Climb(self._problem, n_draws, replace(search, space=space)).run(start, approach)
            unmirrored = found.optimum.params * found.settled.signs
            return unmirrored, found.optimum.evaluation.loglike, found

        found, held = with_positive_sds(run, start, search.space, self.mixing)
        return found._replace(held=held)

    def _search_from(self, search: Search, first: Array, n_starts: int) -> list[Found]:
        """Where each start ends, best first."""
        if search.start is not None:
            first = self.mixing.within_reach(search.start)
        # Under plain draws a given start is climbed as it is, since each has its own maximum.
        jobs = [(first, search.start is None or self._is_adaptive)]
        if n_starts == 1:
            return [self._climb(search, self.n_draws, *jobs[0])]
        noise = np.random.default_rng(self.seed).normal(size=(n_starts - 1, self.nparams))
        means = np.where(np.arange(self.nparams) < len(self.mixing.names), first, 0)
        jobs += [(start, self._is_adaptive) for start in means + noise / self._scales]
        quiet = replace(search, callback=None)
        found = in_jobs(
            lambda job: self._climb(quiet, self.n_draws, *job), jobs, "Starts", search.disp
        )
        return sorted(found, key=lambda f: (not f.optimum.converged, -f.optimum.evaluation.loglike))

    def _solve(self, search: Search, n_starts: int = 1) -> Solution:
        (beta, se), scales = self._logit(search.space), self._coefficient_scales
        first = self.mixing.start(beta, se, scales, self.choices.gram)
        found = self._search_from(search, first, check_count("n_starts", n_starts, 1, 10_000))
        model = self._with_data(self.choices)
        model._settled = found[0].settled
        findings = examine(self._problem, found, search.space, se * scales, self.n_draws)
        return Solution(model, found[0].optimum, findings)

    def _refit(self, start: Array, space: Space, method: str = "newton") -> Optimum:
        def run(start: Array, space: Space) -> tuple[Array, float, Optimum]:
            optimum = LikelihoodModel._refit(self, start, space, method)
            return optimum.params, optimum.evaluation.loglike, optimum

        return with_positive_sds(run, start, space, self.mixing)[0]

    def _refit_afresh(self, start: Array, space: Space, method: str) -> Optimum:
        search = Search(space, method=method)
        return self._climb(search, self._settled.n_draws, start, self._is_adaptive).optimum
