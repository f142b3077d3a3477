"""Pictures of a table of estimates with their intervals."""

from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.report.canvas import axes, figure_of, literal


def label_text(label: Any) -> str:
    return literal(", ".join(map(str, label)) if isinstance(label, tuple) else label)


def labelled_rows(table: pd.DataFrame, ax: Any) -> tuple[Any, Array]:
    """Axes with a labelled line for each row of the table, the first on top."""
    ax = axes(ax, (6.4, min(1.4 + 0.35 * len(table), 40)))
    positions = np.arange(len(table))
    ax.set_yticks(positions, [label_text(label) for label in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    return ax, positions


def confidence(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}% interval"


def draw_intervals(table: pd.DataFrame, quantity: str, alpha: float, ax: Any) -> Any:
    """A dot and an interval for each row, over the spread of persons if the table has it."""
    ax, positions = labelled_rows(table, ax)
    ax.axvline(0, color="0.6", linewidth=0.8)
    if "25%" in table:
        width = table["75%"] - table["25%"]
        ax.barh(positions, width, 0.5, table["25%"], color="0.85", label="middle half of persons")
        ax.use_sticky_edges = False
    ax.hlines(positions, table["lower"], table["upper"], label=confidence(alpha))
    ax.plot(table["estimate"], positions, "o")
    ax.set_xlabel(f"{literal(quantity)}, with {confidence(alpha)}")
    if "25%" in table:
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return figure_of(ax)
