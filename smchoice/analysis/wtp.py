"""Willingness to pay over the population."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.blocks import (
    Block,
    by_block,
    draws_a_task,
)
from smchoice.analysis.fitted import FittedModel
from smchoice.analysis.markets import read_scenario
from smchoice.analysis.money import TradeOffs, check_money, divisors, quantiles
from smchoice.analysis.scenario import product_index
from smchoice.analysis.uncertainty import over_draws, recentred
from smchoice.arrays import Array, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.data.study import Study
from smchoice.data.tasks import run_starts
from smchoice.errors import (
    ChoiceDataError,
    check_count,
    check_option,
)
from smchoice.parallel import in_threads
from smchoice.report.intervals import draw_intervals
from smchoice.specification import FEW_TASTES
from smchoice.tastes.population import Population, Variation

QUANTILES = {"5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95}
# Draws grow until two successive results agree. The most give 0.5% at a log-sd of 3.
PRECISE_DRAWS, AGREEMENT = (2**12, 2**14, 2**16, 2**18), 0.004
ROUGH_PAIRS = 2**13  # Of a row and a draw, in each segment, behind a standard error.


class WillingnessToPay:
    """The distribution of some `TradeOffs` over persons and their tastes."""

    def __init__(self, rates: TradeOffs, population: Population):
        self.rates, utility = rates, rates.utility
        used = {int(c) for change in [rates.money, *rates.attributes] for c in change.columns}
        self.segments = [slice(*ends) for ends in pairwise(run_starts(rates.groups))]
        # A scale that multiplies all of utility cancels in every ratio.
        self.cancelled = set.intersection(*(utility.factors(c)[0] for c in used))
        self.variation, self.divisors = divisors(utility, population, rates.money, self.cancelled)
        self.has_mean = self.variation != Variation.NEAR_ZERO or population.n_tastes <= FEW_TASTES

    def values(self, population: Population, attributes: Sequence[int], n_pairs: int) -> Array:
        """The weights, money's marginal utility and the rates, each of shape (tastes, cases)."""
        rates = self.rates
        if rates.is_uniform and len(rates.groups) == 1:
            coefficients, weights = population.tastes(rates.cases)
            money, found = rates.uniform(coefficients)
            return np.vstack([weights * rates.weights, money[0], found[0, attributes]])[..., None]

        def work(block: Block) -> Array:
            coefficients, weights = block.tastes
            money = -rates.marginal(rates.money, block.data, block.rows, coefficients)
            worths = [
                rates.marginal(rates.attributes[k], block.data, block.rows, coefficients)
                for k in attributes
            ]
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.array([weights.T * rates.weights[block.rows], money, *(worths / money)])

        n_each = draws_a_task(population, rates.cases, n_pairs * min(rates.groups[-1] + 1, 16))
        return np.concatenate(by_block(work, population, rates.cases, None, n_each), axis=2)

    def statistics(
        self,
        population: Population,
        which: Sequence[Any],
        k: int | None = None,
        n_draws: int | None = None,
    ) -> Array:
        """Quantiles, then perhaps "mean", of shape (statistics, segments, attributes).

        For the one attribute ``k``, the ``n_draws`` go to its own coefficients alone.
        """
        rates, levels = self.rates, [level for level in which if level != "mean"]
        attributes, only = range(len(rates.names)), None
        if k is not None:
            used = rates.utility.depends_on([*rates.money.columns, *rates.attributes[k].columns])
            attributes, only = range(k, k + 1), set(used) - self.cancelled

        def by_segment(population: Population) -> Iterator[tuple[Array, Array, Array]]:
            found = self.values(population, attributes, n_draws or ROUGH_PAIRS)
            for cases in self.segments:
                own = found[:, :, cases].reshape(len(found), -1)
                yield own[2:], own[0], rates.weights[cases].sum()

        table, smooth = [], (0.1 if k is None else 0.01) * (population.n_tastes > FEW_TASTES)
        if levels:
            drawn = population if k is None else population.redrawn(n_draws, only)
            table += list(
                np.stack([quantiles(v, w, levels, smooth) for v, w, _ in by_segment(drawn)], axis=1)
            )
        if "mean" in which:
            drawn = population.redrawn(n_draws, only, self.divisors)
            table.append([values @ weights / total for values, weights, total in by_segment(drawn)])
        return np.array(table)

    def precise(self, population: Population, which: Sequence[Any], k: int) -> Array:
        """One attribute's `statistics`, from as many draws as they need."""
        before: Array | float = np.nan
        for n_draws in PRECISE_DRAWS:
            found = self.statistics(population, which, k, n_draws)
            # A quantile near zero is judged by the size of the others.
            if np.allclose(before, found, AGREEMENT, AGREEMENT * np.median(np.abs(found)) / 10):
                break
            before = found
        return found


def _segments(
    study: Study, data: Any, by: Any
) -> tuple[ChoiceData | None, Array | None, pd.Index | None]:
    """The rows to average over, each row's segment, and the segments' labels."""
    if data is None and by is None:
        return None, None, None
    by_product = not isinstance(by, pd.Series | list) and by is not None and by == study.roles.alt
    scenario = read_scenario(study, data, by=None if by_product else by)
    segments, labels = spread(scenario.segments, scenario.data.task_starts), scenario.segment_labels
    if by_product:
        segments, labels = scenario.products.copy(), scenario.product_labels
    present, segments[scenario.goods] = np.unique(segments[scenario.goods], return_inverse=True)
    data = replace(scenario.data, weights=scenario.weights, counts=None)
    return data, segments, None if labels is None else labels[present]


def wtp(
    fitted: FittedModel,
    price: Any,
    method: str = "delta",
    *,
    data: Any = None,
    by: Any = None,
    statistic: str | float = "median",
    uncertainty: bool = True,
    alpha: float = 0.05,
    n_draws: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    r"""Willingness to pay for a unit of each column, :math:`-\beta_k / \beta_{price}`.

    Parameters
    ----------
    price : str
        The variable that is money. If it enters through a curve or an interaction, the table has
        each variable's marginal rate of substitution through the formula, over the sample.
    data : DataFrame, optional
        A market or long data, over whose rows to take those rates instead.
    by : str, list of str or Series, optional
        Segments, as in `shares`; or the ``alt`` column. They too ask for those rates.
    method : {"delta", "krinsky-robb"}
        The delta method's intervals are symmetric. Krinsky and Robb's are percentiles over
        draws of the parameters, and are better if the price coefficient is imprecise. A
        hierarchical model uses its posterior for both, and a quantile over latent classes
        always uses draws.
    statistic : "median", "mean" or float
        Where it varies, which feature of their distribution to estimate; a number is a
        quantile. The mean does not exist if the price coefficient can come near zero, as a
        normal one does.
    uncertainty : bool
        False gives the estimates alone, which is much faster.
    alpha : float
        0.05 gives 95% intervals.
    n_draws, seed : int
        For "krinsky-robb".

    Returns
    -------
    DataFrame
        ``estimate``, ``se``, ``lower`` and ``upper`` for each column but the price. Where
        tastes vary, further columns describe the spread over persons: ``5%``, ``25%``,
        ``median``, ``75%``, ``95%`` and ``mean``, which is NaN if it does not exist.
    """
    check_option("method", method, ["delta", "krinsky-robb"])
    n_draws = check_count("n_draws", n_draws, 10, 100_000)
    if isinstance(statistic, str):
        check_option("statistic", statistic, ["median", "mean"])
    elif not 0 < statistic < 1:
        raise ChoiceDataError(f"statistic={statistic!r}, a quantile, must lie between 0 and 1.")
    inference, best = fitted.given(uncertainty).inference, fitted.inference.central
    rows, segments, labels = _segments(fitted.study, data, by)
    rates = TradeOffs(fitted, price, rows, segments, through_formula=rows is not None)
    distribution, level = WillingnessToPay(rates, best), 0.5 if statistic == "median" else statistic
    if statistic == "mean" and not distribution.has_mean:
        raise ChoiceDataError(
            f"Willingness to pay has no mean, since the coefficient of {price!r} comes near "
            "zero for some persons. Use the median, or fit with a fixed or 'neg_lognormal' "
            "price coefficient, or with wtp_space=."
        )
    if divisors(rates.utility, best, rates.money)[0] != Variation.NEAR_ZERO or best.n_tastes == 1:
        check_money(distribution.values(best, [0], ROUGH_PAIRS)[1], price)

    quantity, is_drawn = partial(distribution.statistics, which=[level]), best.n_tastes > FEW_TASTES
    table = inference.estimate(
        quantity,
        alpha,
        is_quantile=is_drawn and statistic != "mean",
        is_costly=len(rates.groups) > 100,
    )
    is_unknown, value = table["estimate"].isna().to_numpy(), quantity(best).ravel()
    # A quantile jumps from class to class as their shares move, which no derivative shows.
    jumps = best.n_tastes > 1 and best.has_classes and statistic != "mean" and inference.converged
    if (method == "krinsky-robb" and uncertainty) or jumps:
        table = over_draws(inference, quantity, value, alpha, n_draws, seed)
    table = table.assign(estimate=value)
    if best.n_tastes > 1 or len(rates.groups) > rates.groups[-1] + 1:
        which = [
            0.5 if level == "mean" else level,
            *QUANTILES.values(),
            *["mean"] * distribution.has_mean,
        ]
        if is_drawn:
            parts = list(
                in_threads(partial(distribution.precise, best, which), range(len(rates.names)))
            )
        else:
            parts = [distribution.statistics(best, which)]
        is_lost = inference.unknown(partial(distribution.statistics, which=which))
        found = np.where(is_lost, np.nan, np.concatenate(parts, axis=2)).reshape(len(which), -1)
        table = recentred(table, found[-1 if level == "mean" else 0])
        table[list(QUANTILES)], table["mean"] = (
            found[1:6].T,
            found[6] if distribution.has_mean else np.nan,
        )
    table.loc[is_unknown, table.columns[: 4 if uncertainty else 1]] = np.nan
    return table.set_axis(product_index(labels, pd.Index(rates.names)))


def plot_wtp(
    fitted: FittedModel,
    price: Any,
    method: str = "delta",
    *,
    alpha: float = 0.05,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw `wtp`, whose arguments these are, and return the figure."""
    table = wtp(fitted, price, method, alpha=alpha, **options)
    return draw_intervals(table, f"Willingness to pay in units of {price}", alpha, ax)
