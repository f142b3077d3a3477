"""The mixed logit by Markov chain Monte Carlo."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from smchoice.analysis import calibration, random_coefficients
from smchoice.analysis.derived import Functions
from smchoice.analysis.posterior import PosteriorDistribution
from smchoice.analysis.uncertainty import draws_table
from smchoice.arrays import Array
from smchoice.data.interactions import Persons
from smchoice.data.traits import keys_of_means, parse_means
from smchoice.errors import (
    ChoiceDataError,
    a_few,
    as_list,
    check_alpha,
    check_count,
    check_option,
    warn,
)
from smchoice.estimation.constraints import Space
from smchoice.kernels.lanes import LANES
from smchoice.models.base import ChoiceModel
from smchoice.parallel import threads
from smchoice.report.traces import traces
from smchoice.results.population import PopulationResults
from smchoice.tastes.bayes.chains import (
    ESS_ABOVE,
    FIRST_LOOK,
    MAX_CELLS,
    RHAT_BELOW,
    Posterior,
    run_chains,
)
from smchoice.tastes.bayes.inverse_wishart import InverseWishart
from smchoice.tastes.bayes.packing import ABREAST, Packing
from smchoice.tastes.bayes.parameters import PopulationParameters
from smchoice.tastes.bayes.population import ESTIMATE_DRAWS, PosteriorPopulation
from smchoice.tastes.bayes.prior import Prior
from smchoice.tastes.bayes.sampler import Sampler
from smchoice.tastes.bayes.starts import pilot_fit, scattered_starts
from smchoice.tastes.common import CommonLikelihood
from smchoice.tastes.continuous.checks import check_traits
from smchoice.tastes.continuous.description import describe
from smchoice.tastes.continuous.likelihood import Problem
from smchoice.tastes.continuous.parameters import Mixing
from smchoice.tastes.population import Population
from smchoice.utility.terms import PersonScale

KINDS = ("normal", "lognormal", "neg_lognormal", "zero_mean_normal")
MAX_CHAINS, MAX_DRAWS, MOST_TRACES = 1024, 1_000_000, 12
LARGE_STUDY = 30_000  # Persons times coefficients squared. Below it, fewer chains save nothing.


class HierarchicalResults(PopulationResults):
    """The posterior of `HierarchicalLogit`.

    The parameters are the means, under the columns' names, then ``mean.<column>.<variable>``
    for ``means=``, then ``sd.<column>``. For a lognormal coefficient they describe the underlying
    normal.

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

    def __init__(
        self,
        model: Any,
        posterior: Posterior,
        data_problems: Sequence[str] = (),
        is_calibrated: bool = False,
    ):
        self.model, self._posterior, self._data_problems = model, posterior, list(data_problems)
        self._is_calibrated = is_calibrated
        self._names = pd.Index(model.exog_names)
        self._draws = model.layout.means_and_sds(posterior.draws)
        self.nobs, self.n_persons = model.nobs, model.sample.n_persons
        self.chains, self.n_samples, _ = posterior.draws.shape
        self.n_warmup, self.converged = posterior.n_warmup, bool(posterior.has_mixed.all())

    def _state(self) -> dict[str, Any]:
        return {
            "posterior": self._posterior,
            "data_problems": self._data_problems,
            "is_calibrated": self._is_calibrated,
        }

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
        values = np.array([describe(mixing, params, self.model.persons) for params in draws])
        return random_coefficients.with_errors(mixing, values.mean(axis=0), values.std(axis=0))

    @cached_property
    def _predictive(self) -> PosteriorPopulation:
        return PosteriorPopulation(
            self.model.specification, self.model.layout, self._posterior, self.model.study.data
        )

    def _inference(self) -> PosteriorDistribution:
        return PosteriorDistribution(self._predictive)

    def _derived(self, function: Functions, alpha: float, n_draws: int, seed: int) -> pd.DataFrame:
        values = np.array(list(map(function, np.concatenate(self._draws))))
        return draws_table(values.mean(axis=0), values, alpha)

    def _moved(self, shift: Array, transform: Array | None = None) -> Self:
        moves = np.broadcast_to(shift, self._draws.shape)
        if transform is not None:
            moves = moves + (self._draws - self.params.to_numpy()) @ (
                transform.T - np.eye(len(shift))
            )
        posterior = self._posterior.moved(self.model.layout, moves)
        is_calibrated = self._is_calibrated or transform is not None
        return type(self)(self.model, posterior, self._data_problems, is_calibrated)

    def _straightened(self, correction: Callable[[Population], Array]) -> Self:
        params, at = np.concatenate(self._posterior.draws), self._predictive.at
        shifts = calibration.corrections_of_draws(
            params, lambda draw: correction(at(draw).rough(0))
        )
        return self._moved(shifts.reshape(self._draws.shape))

    def _log_signs(self) -> dict[str, int]:
        return random_coefficients.log_signs(self.model.mixing)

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
        """Draw the chains, with the one that differs most from the rest in colour.

        Those that have mixed overlap in a band with no trend.

        Parameters
        ----------
        names : str or list of str, optional
            The parameters to show; the default is all, or the 12 with the largest R-hat.
        ax : Axes or array of Axes, optional
            One for each of them.

        Returns
        -------
        Figure
        """
        slowest = self._names[np.sort(np.argsort(-self._posterior.rhat)[:MOST_TRACES])]
        shown = as_list("names=", slowest if names is None else names)
        for name in shown or [None]:
            check_option("parameter", name, self._names)
        positions = self._names.get_indexer(shown)
        return traces(self._draws[..., positions], shown, self._posterior.rhat[positions], ax)

    def problems(self) -> list[str]:
        """What is wrong with the data or the chains; ``fit`` warns of the same."""
        if self.converged:
            return list(self._data_problems)
        return [
            *self._data_problems,
            f"The chains have not mixed for {a_few(self._names[~self._posterior.has_mixed])}: the "
            f"largest R-hat is {self.rhat.max():.3f} (it should be under {RHAT_BELOW}) and the "
            f"smallest effective sample size {self.ess.min():.0f} (over {ESS_ABOVE}) after "
            f"{self.n_samples:,} draws a chain. Look at plot_trace(); raise n_samples and "
            "n_warmup, or make fewer coefficients random.",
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
            ("Prior", "default" if self.model.prior is None else "inverse Wishart"),
            ("Chains", str(self.chains)),
            ("Draws a Chain", f"{self.n_samples:,}"),
            ("Warm-up", f"{self.n_warmup:,}"),
            ("Converged", str(self.converged)),
        ]

    def _further_tables(self, alpha: float) -> list[pd.DataFrame]:
        return super()._further_tables(alpha) + random_coefficients.for_summary(
            self.model.mixing, self.random_summary, self.model.persons
        )

    def _notes(self) -> list[str]:
        return (
            self.problems()
            + [calibration.NOTE] * self._is_calibrated
            + random_coefficients.meanings(self.model.mixing, self.model.persons)
            + self.model.notes()
        )

    def __repr__(self) -> str:
        size = f"{self.chains} chains of {self.n_samples:,} draws"
        return f"<{self.model.title} results, {size}; see summary()>"


class HierarchicalLogit(ChoiceModel):
    r"""Hierarchical Bayes: the mixed logit, with the population and every person in one posterior.

    .. math:: \beta_i \sim N(b, W), \qquad P_{itj} \propto \exp(x_{itj}'\beta_i)

    Without ``person``, every task has its own coefficients.

    Parameters
    ----------
    endog, exog, task, person, alt, available, outside_option, freq_weights, missing
        See `from_formula`, which is the usual way in. Sampling weights are refused.
    random : list or dict, optional
        The columns or whole terms whose coefficients vary: a list if all are normal, or
        ``{name: distribution}`` with "normal", "lognormal", "neg_lognormal", or "zero_mean_normal"
        for an error component. It takes the ``parameters`` too. The default is every column's.
    means, ordered : optional
        As in `MixedLogit`: persons' variables that shift the means, and attributes whose
        part-worths every person has in order.
    correlated : bool or list
        False for independent coefficients, or those of the random ones that are correlated.
    prior : InverseWishart, optional
        The default is free of the variables' units, base levels and coding. It treats an
        attribute's levels alike, learns how much each attribute varies over persons, and draws
        correlations gently towards zero.

    Examples
    --------
    >>> model = smc.HierarchicalLogit.from_formula(
    ...     "choice ~ brand + price", smc.datasets.laptops(), task="task", person="id"
    ... )
    >>> model.fit().conditional_intervals()
    """

    title = "Hierarchical Logit"
    results_class = HierarchicalResults
    _by_person = True

    def _trait_formulas(self, frame: pd.DataFrame, namespace: Any, options: dict[str, Any]) -> Any:
        return parse_means(options.get("means"), frame, namespace)

    def _default_random(self) -> list[str]:
        utility = self._utility
        # The steps of an ordered attribute have other names, and are random in any case.
        own = [
            n for n in utility.names if n in utility.reported_names and n not in utility.parameters
        ]
        return own or list(utility.parameters)

    def _read_keywords(
        self,
        *,
        random: Any = None,
        correlated: Any = True,
        means: Any = None,
        prior: InverseWishart | None = None,
    ) -> dict[str, Any]:
        if self.roles.response == "shares":
            raise ChoiceDataError(
                "response='shares' does not say how many choices a task is worth, which a "
                "posterior's intervals depend on. Use MixedLogit, or response='counts'."
            )
        if isinstance(self._utility, PersonScale):
            raise ChoiceDataError(
                "HierarchicalLogit takes no random 'scale' outside wtp_space=. Leave it out, since "
                "correlated coefficients allow for differences in scale; or use MixedLogit."
            )
        if self.roles.weights is not None:
            raise ChoiceDataError(
                f"weights={self.roles.weights!r}: sampling weights have no place in a posterior, "
                "and would make its intervals wrong. Use MixedLogit; or, for counts of identical "
                "persons, freq_weights=."
            )
        random = self._default_random() if random is None else _checked(random)
        mixing = Mixing.parse(self._utility.names, self._utility.positions, random, correlated)
        if not isinstance(prior, InverseWishart | None):
            raise ChoiceDataError(f"prior={prior!r} must be None or smchoice.InverseWishart(...).")
        prior = prior and InverseWishart(*prior.resolve(mixing.random_names), prior.mean_precision)
        persons = Persons.of(self.study, mixing.random)
        return mixing.keywords() | {
            "prior": prior,
            "means": keys_of_means(means),
            "persons": persons,
        }

    def _assemble(self, options: dict[str, Any], rule: Any = None) -> None:
        super()._assemble(options)
        names, positions = self.specification.names, self._utility.positions
        mixing = Mixing.parse(names, positions, options["random"], options["correlated"])
        traits = self.study.traits.designs if self.study.traits else []
        self.mixing = mixing = mixing.shifted_by(positions, options.get("means", []), traits)
        self.layout, self.prior = PopulationParameters(mixing), options["prior"]
        self.persons: Persons | None = options.get("persons")
        self.interactions = self.persons.pairs if self.persons else ()
        locations = mixing.param_names[: mixing.is_location.sum()]
        self._name_parameters(locations + [f"sd.{name}" for name in mixing.random_names])

    def fit(
        self,
        n_samples: int | None = None,
        n_warmup: int | None = None,
        chains: int | None = None,
        seed: int = 0,
        *,
        disp: bool = True,
        n_jobs: int | None = None,
    ) -> HierarchicalResults:
        """Sample the posterior.

        Parameters
        ----------
        n_samples : int, optional
            Draws a chain, after the warm-up. The default goes on until R-hat is under 1.01 and
            the effective sample size over 400 for every mean and sd, up to 10,000, or
            fewer where each is costly.
        n_warmup : int, optional
            Draws a chain that tune the sampler and are discarded. The default is 80, and more
            if the chains then still disagree.
        chains : int, optional
            The default is 32; or 8 in a large study, if its utility is linear and its persons'
            tasks have like sizes. So many are computed side by side, and fewer take no less time.
        seed : int
            The same seed gives the same draws on any number of threads.
        disp : bool
            Show a progress bar on long work.
        n_jobs : int, optional
            The number of threads; the default is one a core.

        Warns
        -----
        EstimationWarning
            If the chains have not mixed, or if the data are separated and ``prior`` was given.
        """
        if chains is not None:
            chains = check_count("chains", chains, 1, MAX_CHAINS)
        if n_samples is not None:
            n_samples = check_count("n_samples", n_samples, 8, MAX_DRAWS)
        if n_warmup is not None:
            n_warmup = check_count("n_warmup", n_warmup, 0, MAX_DRAWS)
        rng = np.random.default_rng(check_count("seed", seed, 0, 2**63 - 1))
        self._check_size((chains or LANES) * (n_samples or FIRST_LOOK), max(chains or 0, LANES))

        counts = self._counts.astype(np.int64)
        first_copies = (np.cumsum(counts) - counts)[counts > 0]
        with threads(n_jobs):
            samplers, problems = self._samplers(chains, rng)
            chains = chains or samplers[0].n_chains
            posterior = run_chains(samplers, chains, first_copies, n_samples, n_warmup, bool(disp))
        results = self.results_class(self, posterior, problems)
        for problem in results.problems():
            warn(problem)
        return results

    def _samplers(
        self, chains: int | None, rng: np.random.Generator
    ) -> tuple[list[Sampler], list[str]]:
        """Groups of chains at their starts, and what is wrong with the data."""
        specification, layout, mixing, data = (
            self.specification,
            self.layout,
            self.mixing,
            self.choices,
        )
        if data.counts is not None:
            copies = np.repeat(np.arange(data.n_persons), self._counts.astype(np.int64))
            data = replace(data.take_persons(copies), counts=None)
        panel, common = specification.panel(data), CommonLikelihood(specification, data)
        problem = Problem(panel, np.ones(data.n_persons), common.gram, mixing, "adaptive", 0)
        check_traits(problem, Space.free(mixing.scales(common.scales, problem.trait_moments)))
        pilot = pilot_fit(common, mixing, may_separate=self.prior is not None)
        is_large = data.n_persons * layout.size**2 > LARGE_STUDY
        wants_few = is_large if chains is None else chains <= LANES // ABREAST
        packing = (Packing.abreast if wants_few else Packing.alone)(panel)
        n_groups = -(-(chains or 1) // packing.n_chains)
        starts = np.split(
            scattered_starts(layout, pilot, n_groups * packing.n_chains, rng), n_groups
        )
        prior = Prior.of(self.prior, layout, specification, data, pilot.coefficients)
        return [
            Sampler(packing, data.person_traits, prior, start, rng) for start in starts
        ], pilot.problems

    def _check_size(self, n_draws: int, n_chains: int) -> None:
        sizes = {
            "chains x n_samples x parameters": n_draws * len(self.mixing.entries),
            "chains x persons x random coefficients": (
                n_chains * self.sample.n_persons * len(self.mixing.random)
            ),
        }
        if self.choices.counts is not None:
            rows = int(self._counts @ np.diff(self.choices.person_rows))
            sizes["With freq_weights, rows x coefficients"] = rows * len(self.mixing.names)
        for what, cells in sizes.items():
            if cells > MAX_CELLS:
                raise ChoiceDataError(
                    f"{what} is {cells:,}, and the limit is {MAX_CELLS:,}. Make it smaller, or "
                    "use MixedLogit."
                )


def _checked(random: Any) -> Any:
    """The keyword ``random``, if it asks only for what can be sampled."""
    if isinstance(random, Mapping):
        others = [kind for kind in random.values() if kind not in KINDS]
        if others:
            raise ChoiceDataError(
                f"HierarchicalLogit takes the distributions {a_few(KINDS)}, not {a_few(others)}. "
                "MixedLogit has more."
            )
    return random
