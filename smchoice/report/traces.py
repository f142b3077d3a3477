"""Trace plots of Markov chains."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError
from smchoice.report.canvas import axes, figure_of, literal

COLOURED_CHAINS = 4


def traces(draws: Array, names: Sequence[str], rhat: Array, ax: Any = None) -> Any:
    """A panel for each quantity in (chains, draws, quantities), with a few chains in colour."""
    count = len(names)
    if ax is None:
        n_columns = 1 if count < 4 else 2 if count < 9 else 3
        n_rows = -(-count // n_columns)
        figure = figure_of(axes(None, (2.5 + 3 * n_columns, 0.8 + 1.5 * n_rows)))
        figure.clear()
        panels = [figure.add_subplot(n_rows, n_columns, k + 1) for k in range(count)]
    else:
        panels, n_columns = list(np.ravel(ax))[:count], count
        if len(panels) < count:
            raise ChoiceDataError(
                f"ax= has {len(panels)} Axes for {count} parameters. Give one for each, or name "
                "fewer parameters."
            )
    for k, panel in enumerate(panels):
        for grey in draws[COLOURED_CHAINS:, :, k]:
            panel.plot(grey, color="0.8", linewidth=0.4)
        panel.plot(draws[:COLOURED_CHAINS, :, k].T, linewidth=0.6, alpha=0.85)
        panel.set_title(f"{literal(names[k])} (R-hat {rhat[k]:.3f})", fontsize="medium")
        panel.margins(x=0)
        if k >= count - n_columns:
            panel.set_xlabel("Draw after the warm-up")
    return figure_of(panels[0])
