"""The picture of latent classes' profiles."""

from typing import Any

import numpy as np
import pandas as pd

from smchoice.report.canvas import axes, figure_of, literal

MARKERS = "osD^v<>"


def draw_profiles(
    coefficients: pd.DataFrame, margins: pd.DataFrame, shares: pd.Series, alpha: float, ax: Any
) -> Any:
    """A row for each coefficient, with a point and an interval for each class.

    An estimate without an interval may be on its way to infinity. It is hollow, and sits at the
    edge if it would stretch the axis.
    """
    n_rows, n_classes = coefficients.shape
    ax = axes(ax, (7.5, min(1.5 + n_rows * (0.25 + 0.1 * n_classes), 30)))
    has_interval = margins.notna()
    ends = pd.concat([coefficients - margins, coefficients + margins]).to_numpy()
    if has_interval.any(axis=None):
        low, high = min(np.nanmin(ends), 0), max(np.nanmax(ends), 0)
        coefficients = coefficients.clip(low - 0.05 * (high - low), high + 0.05 * (high - low))
    for c, name in enumerate(coefficients):
        rows = np.arange(n_rows) + 0.7 * ((c + 0.5) / n_classes - 0.5)
        values, known = coefficients[name].to_numpy(), has_interval[name].to_numpy()
        style = {"marker": MARKERS[c % len(MARKERS)], "color": f"C{c}", "linestyle": "none"}
        label = f"{name} ({shares[name]:.0%})"
        ax.errorbar(values[known], rows[known], xerr=margins[name][known], label=label, **style)
        if not known.all():
            ax.plot(values[~known], rows[~known], markerfacecolor="none", **style)
    for row in range(0, n_rows, 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    ax.axvline(0, color="0.5", linewidth=0.8, zorder=1)
    ax.set_yticks(range(n_rows), [literal(name) for name in coefficients.index])
    hollow = "" if has_interval.all(axis=None) else " (hollow: no reliable estimate)"
    ax.set(
        ylim=(n_rows - 0.5, -0.5),
        xlabel=f"Coefficient, with {100 * (1 - alpha):g}% interval{hollow}",
    )
    ax.legend(title="Class (share)", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure_of(ax)
