"""Trace plots of Markov chains."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError
from smchoice.report.canvas import axes, figure_of, literal


def worst_chain(draws: Array) -> int:
    """The chain with a half whose ranks differ most from the rest, in level or in spread.

    Those are the differences that rank-normalised split R-hat measures.
    """
    gaps = []
    for values in (draws, abs(draws - np.median(draws))):
        ranks = rankdata(values).reshape(draws.shape)
        halves = np.array_split(ranks - ranks.mean(), 2, axis=1)
        gaps += [abs(half.mean(axis=1)) for half in halves]
    return int(np.max(gaps, axis=0).argmax())


def traces(draws: Array, names: Sequence[str], rhat: Array, ax: Any = None) -> Any:
    """A panel for each quantity in (chains, draws, quantities), with its worst chain in colour."""
    count = len(names)
    if ax is None:
        n_columns = 1 if count < 4 else 2 if count < 9 else 3
        n_rows = -(-count // n_columns)
        figure = figure_of(axes(None, (2.5 + 3 * n_columns, 0.8 + 1.7 * n_rows)))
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
        worst = worst_chain(draws[..., k])
        for other in np.delete(draws[..., k], worst, axis=0):
            panel.plot(other, color="0.8", linewidth=0.4)
        panel.plot(draws[worst, :, k], color="C3", linewidth=0.8)
        title = f"{literal(names[k])}\nR-hat {rhat[k]:.3f}; worst chain: {worst}"
        panel.set_title(title, fontsize="medium")
        panel.margins(x=0)
        if k >= count - n_columns:
            panel.set_xlabel("Draw after the warm-up")
    return figure_of(panels[0])
