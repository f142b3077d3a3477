"""Running chains until they have mixed, and what is kept of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation.constraints import Space
from smchoice.parallel import in_threads, progress
from smchoice.storage import schema
from smchoice.tastes.bayes.parameters import PopulationParameters
from smchoice.tastes.bayes.sampler import Sampler
from smchoice.tastes.common import CommonLikelihood

RHAT_BELOW, ESS_ABOVE = 1.01, 400
WARM_UP, FIRST_LOOK, MOST_SAMPLES = 150, 200, 10_000
MAX_CELLS = 250_000_000  # In any one table of draws.
# An R-hat above this at the first look means that the warm-up was too short.
STILL_WARMING, LONGEST_WARM_UP = 1.1, 1_000
# Draws kept of each person: as many as fit in the cells, within these limits.
MOST_KEPT, FEWEST_KEPT, KEPT_CELLS = 2048, 256, 50_000_000


@schema("posterior", "draws person_draws thinning n_warmup rhat ess")
@dataclass(frozen=True)
class Posterior:
    """The draws, as plain data.

    Attributes
    ----------
    draws : ndarray, shape (chains, draws, parameters)
        The means and the entries of the covariance's root, as `Mixing` orders them.
    person_draws : ndarray or None, shape (persons, random coefficients, kept draws)
        Every ``thinning``-th draw of the coefficients, chain after chain within each draw.
    rhat, ess : ndarray
        For the means and the standard deviations.
    """

    draws: Array
    person_draws: Array | None
    thinning: int
    n_warmup: int
    rhat: Array
    ess: Array

    @property
    def has_mixed(self) -> Array:
        """For each mean and standard deviation, whether the diagnostics pass."""
        return (self.rhat < RHAT_BELOW) & (self.ess > ESS_ABOVE)


def diagnose(draws: Array) -> tuple[Array, Array]:
    """Rank-normalised split R-hat and bulk effective sample size of (chains, draws, quantities)."""
    from arviz_stats.base import array_stats  # Slow to import.

    def both(values: Array) -> tuple[float, float]:
        # R-hat needs two chains, which the halves of a single one can be.
        half = values.shape[1] // 2
        several = values if len(values) > 1 else values[0, : 2 * half].reshape(2, half)
        with np.errstate(all="ignore"):
            return float(array_stats.rhat(several)), float(array_stats.ess(values))

    rhat, ess = np.array(list(in_threads(both, np.moveaxis(draws, 2, 0).copy()))).T
    return rhat, ess


class _Record:
    """The draws so far. When the persons' fill their room, every other one is dropped."""

    def __init__(self, samplers: list[Sampler], n_chains: int, shown: Array):
        self.samplers, self.n_chains, self.shown = samplers, n_chains, shown
        self.layout: PopulationParameters = samplers[0].layout
        room = KEPT_CELLS // (len(shown) * len(self.layout.random))
        self.room = max(np.clip(room, FEWEST_KEPT, MOST_KEPT) // n_chains, 2)
        self.params: list[Array] = []
        self.persons: list[Array] = []
        self.thinning = 1

    def extend(self, n_samples: int, bar: Any) -> None:
        """Sweep until each chain has this many draws."""
        bar.total = bar.n + n_samples - len(self.params)
        for draw in range(len(self.params), n_samples):
            for sampler in self.samplers:
                sampler.sweep()
            self.params.append(np.concatenate([s.params for s in self.samplers])[: self.n_chains])
            if draw % self.thinning == 0 and len(self.persons) == self.room:
                self.persons, self.thinning = self.persons[::2], 2 * self.thinning
            if draw % self.thinning == 0:
                z = [np.concatenate([b.z for b in s.blocks])[self.shown] for s in self.samplers]
                values = self.layout.random_coefficients(
                    self.params[-1], np.dstack(z)[..., : self.n_chains]
                )
                self.persons.append(values.astype(np.float32))
            bar.update()

    def diagnostics(self) -> tuple[Array, Array]:
        return diagnose(self.layout.means_and_sds(np.stack(self.params, axis=1)))


def run_chains(
    samplers: list[Sampler],
    n_chains: int,
    shown: Array,
    n_samples: int | None,
    n_warmup: int | None,
    disp: bool,
) -> Posterior:
    """Warm up and sample; a length that is None is as long as the diagnostics ask.

    ``shown`` says which of the samplers' persons have their draws kept.
    """
    length = WARM_UP if n_warmup is None else n_warmup
    first_look, warmed = n_samples or FIRST_LOOK, 0
    with progress("Sampling", disp=disp, unit="draw") as bar:
        while True:
            bar.total = bar.n + length + first_look
            for _ in zip(*(sampler.warm_up(length) for sampler in samplers), strict=True):
                bar.update()
            warmed, record = warmed + length, _Record(samplers, n_chains, shown)
            record.extend(first_look, bar)
            rhat, ess = record.diagnostics()
            is_free = n_warmup is None and n_samples is None and length < LONGEST_WARM_UP
            if not (is_free and rhat.max() > STILL_WARMING):
                break
            warmed, length = warmed + first_look, 3 * length
        most = min(MOST_SAMPLES, MAX_CELLS // record.params[0].size)
        while n_samples is None and (done := len(record.params)) < most:
            # R-hat's excess over one falls in step with the number of draws.
            shortfall = max((rhat.max() - 1) / (RHAT_BELOW - 1), ESS_ABOVE / ess.min())
            if shortfall < 1:
                break
            bar.set_postfix_str(f"R-hat {rhat.max():.3f}, ESS {ess.min():.0f}", refresh=False)
            growth = np.clip(np.nan_to_num(1.1 * shortfall, nan=3), 1.2, 3)
            record.extend(min(int(growth * done), most), bar)
            rhat, ess = record.diagnostics()
    draws, persons = np.stack(record.params, axis=1), np.dstack(record.persons)
    return Posterior(draws, persons, record.thinning, warmed, rhat, ess)


def scattered_starts(
    layout: PopulationParameters, common: CommonLikelihood, n_chains: int, rng: np.random.Generator
) -> Array:
    """Starting values scattered around the conditional logit's, so that R-hat can tell."""
    scales, free = common.scales, Space.free(common.scales).constraints
    optimum = common.under(free)
    cov = common.covariance(optimum, free)
    starts = np.tile(
        layout.mixing.start(optimum.params, np.sqrt(np.diag(cov)), scales), (n_chains, 1)
    )
    scatter = 3 * np.linalg.cholesky(cov * np.outer(scales, scales)) / scales[:, None]
    noise = rng.standard_normal((n_chains, layout.size))
    starts[:, : layout.size] += np.where(layout.signs, 0.2 * noise, noise @ scatter.T)
    starts[:, layout.diagonal] *= 2 ** rng.uniform(-1, 1, (n_chains, len(layout.random)))
    return starts
