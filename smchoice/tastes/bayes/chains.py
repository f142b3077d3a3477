"""Running chains until they have mixed, and what is kept of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from smchoice.arrays import Array
from smchoice.parallel import QUIET_SECONDS, in_threads, progress
from smchoice.storage import schema
from smchoice.tastes.bayes.parameters import PopulationParameters
from smchoice.tastes.bayes.sampler import Sampler

RHAT_BELOW, ESS_ABOVE = 1.01, 400
WARM_UP, FIRST_LOOK = 80, 200
MOST_SAMPLES, MOST_LEAPS = 10_000, 100_000  # Where chains that do not mix are given up.
MAX_CELLS = 250_000_000  # In any one table of draws.
# An R-hat above this at the first look means that the warm-up was too short.
STILL_WARMING, LONGEST_WARM_UP = 1.1, 500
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

    def moved(self, layout: PopulationParameters, moves: Array) -> "Posterior":
        """With each draw's means moved by (chains, draws, means and sds), and the persons' too."""
        shifts, persons = np.zeros_like(self.draws), self.person_draws
        shifts[..., layout.is_location] = moves[..., : len(layout.rows)]
        if persons is not None:
            kept = np.concatenate(shifts[:, :: self.thinning].swapaxes(0, 1))
            persons = persons + layout.means(kept, np.zeros((1, layout.n_traits)))[
                :, layout.random
            ].astype(persons.dtype)
        return replace(self, draws=self.draws + shifts, person_draws=persons)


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
        self.reported: list[Array] = []
        self.thinning, self.last_look = 1, 8

    def extend(self, n_samples: int, bar: Any) -> None:
        """Sweep until each chain has this many draws."""
        bar.total = bar.n + n_samples - len(self.params)
        for draw in range(len(self.params), n_samples):
            for sampler in self.samplers:
                sampler.sweep()
            self.params.append(np.concatenate([s.params for s in self.samplers])[: self.n_chains])
            self.reported.append(self.layout.means_and_sds(self.params[-1]))
            if draw % self.thinning == 0 and len(self.persons) == self.room:
                self.persons, self.thinning = self.persons[::2], 2 * self.thinning
            if draw % self.thinning == 0:
                values = np.dstack([s.coefficients()[self.shown] for s in self.samplers])
                self.persons.append(values[..., : self.n_chains].astype(np.float32))
            bar.update()
            is_shown = not bar.disable and bar.format_dict["elapsed"] > QUIET_SECONDS
            if is_shown and draw > 1.5 * self.last_look:
                self.diagnostics(bar)

    def diagnostics(self, bar: Any) -> tuple[Array, Array]:
        """R-hat and the effective sample size so far. The bar shows the worst of each."""
        (rhat, ess), self.last_look = diagnose(np.stack(self.reported, axis=1)), len(self.params)
        bar.set_postfix_str(
            f"R-hat {rhat.max():.3f} (needs < {RHAT_BELOW}), "
            f"ESS {ess.min():.0f} (needs > {ESS_ABOVE})",
            refresh=False,
        )
        return rhat, ess

    def draws(self) -> Array:
        """The parameters' draws as one array. The list is emptied, as both may be large."""
        draws = np.empty((self.n_chains, len(self.params), self.params[0].shape[1]))
        while self.params:
            last = self.params.pop()
            draws[:, len(self.params)] = last
        return draws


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
            bar.set_postfix_str("warming up", refresh=False)
            for _ in zip(*(sampler.warm_up(length) for sampler in samplers), strict=True):
                bar.update()
            warmed, record = warmed + length, _Record(samplers, n_chains, shown)
            record.extend(first_look, bar)
            rhat, ess = record.diagnostics(bar)
            is_free = n_warmup is None and n_samples is None and length < LONGEST_WARM_UP
            if not (is_free and rhat.max() > STILL_WARMING):
                break
            warmed, length = warmed + first_look, 3 * length
        most = min(
            MOST_SAMPLES, MOST_LEAPS // samplers[0].n_steps, MAX_CELLS // record.params[0].size
        )
        while n_samples is None and (done := len(record.params)) < most:
            # R-hat's excess over one falls in step with the number of draws.
            shortfall = max((rhat.max() - 1) / (RHAT_BELOW - 1), ESS_ABOVE / ess.min())
            if shortfall < 1:
                break
            growth = np.clip(np.nan_to_num(shortfall, nan=2), 1.1, 2)
            record.extend(min(int(growth * done), most), bar)
            rhat, ess = record.diagnostics(bar)
    draws, persons = record.draws(), np.dstack(record.persons)
    return Posterior(draws, persons, record.thinning, warmed, rhat, ess)
