"""The mixed logit by Markov chain Monte Carlo."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import ChoiceDataError, a_few, check_count, warn
from smchoice.estimation.covariance import invert
from smchoice.estimation.logit import fit_logit
from smchoice.estimation.priors import InverseWishart
from smchoice.kernels.lanes import LANES
from smchoice.mixing.mcmc.chains import FIRST_LOOK, MAX_CELLS, Posterior, run_chains
from smchoice.mixing.mcmc.layout import Layout
from smchoice.mixing.mcmc.prior import Prior
from smchoice.mixing.mcmc.sampler import Sampler
from smchoice.mixing.parameters import Mixing
from smchoice.mixing.simulation import blocks_of, panel_of
from smchoice.models.base import ChoiceModel
from smchoice.parallel import threads
from smchoice.results.hierarchical import HierarchicalResults

KINDS = ("normal", "lognormal", "neg_lognormal")
MAX_CHAINS, MAX_DRAWS, MAX_BLOCKS = 1024, 1_000_000, 64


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
        ``{name: distribution}`` with "normal", "lognormal" or "neg_lognormal". The default is all.
    correlated : bool or list
        False for independent coefficients, or those of the random ones that are correlated.
    prior : InverseWishart, optional
        The default is free of the variables' units: wide normals for the means, half-t standard
        deviations, and correlations drawn gently towards zero.

    Examples
    --------
    >>> model = smc.HierarchicalLogit.from_formula(
    ...     "choice ~ brand + price", smc.datasets.laptops(), task="task", person="id"
    ... )
    >>> model.fit().conditional_intervals()
    """

    _title = "Hierarchical Logit"
    _by_person = True

    def _specify(
        self, *, random: Any = None, correlated: Any = True, prior: InverseWishart | None = None
    ) -> None:
        if self.roles.weights is not None:
            raise ChoiceDataError(
                f"weights={self.roles.weights!r}: sampling weights have no place in a posterior, "
                "and would make its intervals wrong. Use MixedLogit; or, for counts of identical "
                "persons, freq_weights=."
            )
        names = self.coefficient_names
        self.mixing = Mixing.parse(
            names, self.design.positions, _checked(random, names), correlated
        )
        self.layout = Layout(self.mixing)
        if not isinstance(prior, InverseWishart | None):
            raise ChoiceDataError(f"prior={prior!r} must be None or smchoice.InverseWishart(...).")
        self.prior = prior and InverseWishart(
            *prior.resolve(self.mixing.random_names), prior.mean_precision
        )
        self._name_parameters(names + [f"sd.{name}" for name in self.mixing.random_names])

    def _options(self) -> dict[str, Any]:
        names = self.mixing.names
        return {
            "random": {names[k]: family for k, family in self.mixing.random.items()},
            "correlated": [names[k] for k in self.mixing.correlated],
            "prior": self.prior and vars(self.prior),
        }

    def _respecify(self, options: dict[str, Any]) -> None:
        prior = options["prior"] and InverseWishart(**options["prior"])
        self._specify(**options | {"prior": prior})

    def _restore_results(self, state: dict[str, Any]) -> HierarchicalResults:
        return HierarchicalResults(self, Posterior(**state))

    def fit(
        self,
        n_samples: int | None = None,
        n_warmup: int | None = None,
        chains: int = LANES,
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
            the effective sample size over 400 for every mean and sd, up to 10,000.
        n_warmup : int, optional
            Draws a chain that tune the sampler and are discarded. The default is 150, and more
            if the chains then still disagree.
        chains : int
            The default number of chains is computed side by side, so fewer take no less time.
        seed : int
            The same seed gives the same draws on any number of threads.
        disp : bool
            Show a progress bar on long work.
        n_jobs : int, optional
            The number of threads; the default is one a core.

        Warns
        -----
        EstimationWarning
            If the chains have not mixed.
        """
        chains = check_count("chains", chains, 1, MAX_CHAINS)
        if n_samples is not None:
            n_samples = check_count("n_samples", n_samples, 8, MAX_DRAWS)
        if n_warmup is not None:
            n_warmup = check_count("n_warmup", n_warmup, 0, MAX_DRAWS)
        rng = np.random.default_rng(check_count("seed", seed, 0, 2**63 - 1))
        n_groups = -(-chains // LANES)
        self._check_size(chains * (n_samples or FIRST_LOOK), n_groups * LANES)

        data, counts = self.choices, self._counts.astype(np.int64)
        if data.counts is not None:
            data = replace(
                data.take_persons(np.repeat(np.arange(len(counts)), counts)), counts=None
            )
        with threads(n_jobs):
            n_blocks = min(len(blocks_of(data, 0)), MAX_BLOCKS)
            blocks = np.array_split(np.arange(data.n_persons), n_blocks)
            prior, panel = Prior.of(self.prior, self.layout, data), panel_of(data)
            starts = self._starts(data, n_groups * LANES, rng).reshape(n_groups, LANES, -1)
            samplers = [Sampler(panel, blocks, prior, start, rng) for start in starts]
            first_copies = (np.cumsum(counts) - counts)[counts > 0]
            posterior = run_chains(samplers, chains, first_copies, n_samples, n_warmup, bool(disp))
        results = HierarchicalResults(self._copy(), posterior)
        for problem in results._problems():
            warn(problem)
        return results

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

    def _starts(self, data: ChoiceData, n_chains: int, rng: np.random.Generator) -> Array:
        """Starting values scattered around the conditional logit's, so that R-hat can tell."""
        layout, optimum = self.layout, fit_logit(data, self.design.names)
        cov = invert(-optimum.evaluation.hessian, np.diag(1 / data.scales)).matrix
        usual = self.mixing.start(optimum.params, np.sqrt(np.diag(cov)), data.scales)
        starts = np.tile(usual, (n_chains, 1))
        unit = np.outer(data.scales, data.scales)
        scatter = 3 * np.linalg.cholesky(cov * unit) / data.scales[:, None]
        noise = rng.standard_normal((n_chains, layout.size))
        starts[:, : layout.size] += np.where(layout.signs, 0.2 * noise, noise @ scatter.T)
        starts[:, layout.diagonal] *= 2 ** rng.uniform(-1, 1, (n_chains, len(layout.random)))
        return starts


def _checked(random: Any, names: list[str]) -> Iterable[Any]:
    """The keyword ``random``, with its default, if it asks only for what can be sampled."""
    if isinstance(random, Mapping):
        others = [kind for kind in random.values() if kind not in KINDS]
        if others:
            raise ChoiceDataError(
                f"HierarchicalLogit takes the distributions {a_few(KINDS)}, not {a_few(others)}. "
                "MixedLogit has more."
            )
    return names if random is None else random
