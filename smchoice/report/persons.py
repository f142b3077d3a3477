"""Pictures of persons' coefficients."""

from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError
from smchoice.report.canvas import axes, figure_of, literal


def distribution(values: Array, weights: Array, means: pd.Series, ax: Any) -> Any:
    """The population's weighted tastes, with a histogram of the conditional means."""
    ax = axes(ax)
    low, high = np.quantile(values, [0.002, 0.995], weights=weights, method="inverted_cdf")
    low, high = min(low, means.min()), max(high, means.quantile(0.995))
    edges = np.histogram_bin_edges(values, 40, (low, high))
    width, sizes = edges[1] - edges[0], sorted(np.abs([low, high]))
    if (low > 0 or high < 0) and sizes[1] > 100 * sizes[0]:
        # On a linear axis, most of a wide lognormal would fall in one bar.
        edges, width = np.geomspace(low, high, 41), np.log10(sizes[1] / sizes[0]) / 40
        ax.set_xscale("symlog", linthresh=sizes[0] / 2)
        ax.set_xlim(low, high)
    heights = np.histogram(values, edges, weights=weights / weights.sum())[0] / width
    ax.stairs(heights, edges, color="C1", linewidth=2, label="Fitted population", zorder=3)
    heights = np.histogram(means, edges)[0] / len(means) / width
    ax.stairs(heights, edges, fill=True, color="C0", alpha=0.6, label="Conditional means")
    ax.set(xlabel=f"Coefficient of {literal(means.name)}", ylabel="Density")
    ax.legend(frameon=False)
    return figure_of(ax)


def sorted_persons(intervals: pd.DataFrame, coefficient: str, alpha: float, ax: Any) -> Any:
    """Each person's mean and interval, from the lowest mean to the highest."""
    ax, table = axes(ax), intervals.sort_values("mean")
    rank, label = np.arange(1, len(table) + 1), f"{100 * (1 - alpha):g}% interval"
    thickness = np.clip(200 / len(table), 0.4, 2)
    ax.vlines(rank, table["lower"], table["upper"], "C0", alpha=0.45, lw=thickness, label=label)
    ax.plot(rank, table["mean"], ".", color="black", markersize=3, label="Conditional mean")
    ax.axhline(0, color="grey", linewidth=0.8)
    ax.set(xlabel="Persons, sorted", ylabel=f"Coefficient of {literal(coefficient)}")
    # The sorting leaves this corner empty. The intervals' own lines are too thin for a key.
    ax.legend(frameon=False, loc="upper left").get_lines()[0].set_linewidth(3)
    return figure_of(ax)


def recovery(estimates: pd.Series, truth: Any, ax: Any) -> Any:
    """Estimates against true values, matched by person, with the 45-degree line."""
    truth = truth.get(estimates.name) if isinstance(truth, pd.DataFrame) else truth
    if not isinstance(truth, pd.Series) or not estimates.index.isin(truth.index).all():
        raise ChoiceDataError(
            f"truth must give {estimates.name!r} for every person, as conditional_means() does."
        )
    ax, estimates = axes(ax), estimates.dropna()
    truth = truth.loc[estimates.index]
    ax.plot(truth, estimates, ".", alpha=0.5)
    # With the truth's whole range on both axes, shrinkage shows as a cloud flatter than the line.
    ax.update_datalim(np.column_stack([truth, truth]))
    middle = truth.mean() if len(truth) else 0
    ax.axline((middle, middle), slope=1, color="black", linewidth=1, label="Estimate = truth")
    ax.set(xlabel=f"True coefficient of {literal(estimates.name)}", ylabel="Estimate")
    ax.legend(frameon=False)
    return figure_of(ax)


def runaways(stopped: pd.Series, status: pd.Series, limit: float | None, ax: Any) -> Any:
    """A histogram of per-person estimates by status, with the far ones in the end bins."""
    ax = axes(ax)
    if limit is None:
        usual = stopped[status == "converged"] if (status == "converged").any() else stopped
        limit = float(f"{2 * usual.abs().quantile(0.95):.1g}") or 1.0
    groups = dict(list(stopped.clip(-limit, limit).groupby(status)))
    labels = [f"{name} ({len(group):,})" for name, group in groups.items()]
    ax.hist(list(groups.values()), np.linspace(-limit, limit, 42), stacked=True, label=labels)
    label = f"Coefficient of {literal(stopped.name)} where the search stopped"
    ax.set(xlabel=f"{label}, clipped at ±{limit:g}", ylabel="Persons")
    ax.legend(frameon=False)
    return figure_of(ax)
