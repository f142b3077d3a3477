"""The pictures of a conjoint study."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from smchoice.data.text import spelling
from smchoice.report.canvas import axes, figure_of, literal
from smchoice.report.intervals import confidence, draw_intervals

LABEL_WIDTH = 45  # In characters. Survey text is long, and would leave no room for the picture.


def _wrapped(label: Any) -> str:
    return textwrap.fill(spelling(label), LABEL_WIDTH, max_lines=3, placeholder=" ...")


def _axes_for(labels: list[str], ax: Any) -> Any:
    """Axes with room for a row for each of these labels."""
    lines = [label.split("\n") for label in labels]
    width = 5.5 + 0.075 * max(len(line) for own in lines for line in own)
    return axes(ax, (width, min(1.4 + (0.1 + 0.16 * max(map(len, lines))) * len(labels), 60)))


def levels_by_attribute(table: pd.DataFrame, alpha: float, ax: Any) -> Any:
    """Part-worths and their intervals, under a heading for each attribute."""
    is_first = ~table.index.get_level_values(0).duplicated()
    headings = np.flatnonzero(is_first) + np.arange(is_first.sum())
    places = np.arange(len(table)) + np.cumsum(is_first)
    labels = [
        _wrapped(label)
        for first, (name, level) in zip(is_first, table.index, strict=True)
        for label in ([name, level] if first else [level])
    ]
    ax = _axes_for(labels, ax)
    rows = table.set_axis(places).reindex(range(len(labels))).set_axis(labels)
    figure = draw_intervals(rows, "Part-worth against the average level", alpha, ax)
    ax.tick_params(axis="y", length=0)
    for place in headings:
        ax.get_yticklabels()[place].set_fontweight("bold")
        ax.axhline(place, color="0.9", linewidth=0.8, zorder=0)
    return figure


def ranked_shares(table: pd.DataFrame, alpha: float, ax: Any) -> Any:
    """Importances as bars, largest first, each with its interval and its percentage."""
    table = table.sort_values("estimate", ascending=False, kind="stable")
    labels, places = [_wrapped(name) for name in table.index], np.arange(len(table))
    ax = _axes_for(labels, ax)
    ax.barh(places, table["estimate"], 0.7, alpha=0.7)
    ax.hlines(places, table["lower"], table["upper"], color="black")
    for place, value, end in zip(places, table["estimate"], table["upper"], strict=True):
        if np.isfinite(value):
            ax.text(np.fmax(value, end), place, f"  {value:.0%}", va="center")
    ax.set_yticks(places, map(literal, labels))
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.margins(x=0.12)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set_xlabel(f"Importance, with {confidence(alpha)}")
    return figure_of(ax)
