"""Pictures of estimates with their intervals, and of the log-likelihood."""

from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.report.canvas import axes, figure_of, literal


def _text(label: Any) -> str:
    return literal(", ".join(map(str, label)) if isinstance(label, tuple) else label)


def _rows(table: pd.DataFrame, ax: Any) -> tuple[Any, Array]:
    """Axes with a labelled line for each row of the table, the first on top."""
    ax = axes(ax, (6.4, min(1.4 + 0.35 * len(table), 40)))
    positions = np.arange(len(table))
    ax.set_yticks(positions, [_text(label) for label in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    return ax, positions


def _confidence(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}% interval"


def intervals(table: pd.DataFrame, quantity: str, alpha: float, ax: Any) -> Any:
    """A dot and an interval for each row, over the spread of persons if the table has it."""
    ax, positions = _rows(table, ax)
    ax.axvline(0, color="0.6", linewidth=0.8)
    if "25%" in table:
        width = table["75%"] - table["25%"]
        ax.barh(positions, width, 0.5, table["25%"], color="0.85", label="middle half of persons")
        ax.use_sticky_edges = False
    ax.hlines(positions, table["lower"], table["upper"], label=_confidence(alpha))
    ax.plot(table["estimate"], positions, "o")
    ax.set_xlabel(f"{literal(quantity)}, with {_confidence(alpha)}")
    if "25%" in table:
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return figure_of(ax)


def shares(table: pd.DataFrame, alpha: float, ax: Any) -> Any:
    """A bar for each product, coloured alike across segments."""
    ax, positions = _rows(table, ax)
    products, _ = table.index.get_level_values(-1).factorize()
    ax.barh(positions, table["estimate"], 0.7, color=[f"C{k}" for k in products], alpha=0.7)
    ax.hlines(positions, table["lower"], table["upper"], color="black")
    ax.set_xlabel(f"Share, with {_confidence(alpha)}")
    return figure_of(ax)


def curves(table: pd.DataFrame, level: int, product: Any, alpha: float, ax: Any) -> Any:
    """Shares against the values in one level of the index: a banded line for each of the rest."""
    ax = axes(ax)
    others = [k for k in range(table.index.nlevels) if k != level]
    grouped = others if len(others) > 1 else others and others[0]
    lines = table.groupby(level=grouped, sort=False, observed=True) if others else [("", table)]
    for label, line in lines:
        values = line.index.get_level_values(level)
        if values.dtype.kind in "iuf":
            line, values = line.iloc[values.argsort()], values.sort_values()
            (drawn,) = ax.plot(values, line["estimate"], label=_text(label))
            band = {"color": drawn.get_color(), "alpha": 0.2, "linewidth": 0}
            ax.fill_between(values, line["lower"], line["upper"], **band)
        else:
            names = [literal(value) for value in values]
            (drawn,) = ax.plot(names, line["estimate"], "o", label=_text(label))
            ax.vlines(names, line["lower"], line["upper"], color=drawn.get_color())
    ax.set_xlabel(f"{literal(table.index.names[level])} of {_text(product)}")
    ax.set_ylabel(f"Share, with {_confidence(alpha)}")
    ax.set_ylim(bottom=0)
    if others:
        ax.legend()
    return figure_of(ax)


def loglike(
    values: Array, grids: list[Array], best: pd.Series, llf: float, drop: float, ax: Any
) -> Any:
    """A curve along one parameter, or contours over two, with the maximum marked."""
    ax = axes(ax)
    ax.set_xlabel(literal(best.index[0]))
    if len(grids) == 1:
        ax.plot(grids[0], values)
        ax.plot(best.iloc[0], llf, "o", color="black", label="maximum")
        ax.axhline(llf - drop, color="0.6", linestyle="--", label=f"{drop:.2f} below it")
        ax.set_ylabel("Log-likelihood")
        ax.ticklabel_format(axis="y", useOffset=False)
    else:
        filled = ax.contourf(*grids, values.T, 12)
        ax.figure.colorbar(filled, ax=ax, label="Log-likelihood").formatter.set_useOffset(False)
        ax.plot(*best, "o", color="black", label="maximum")
        ax.set_ylabel(literal(best.index[1]))
    ax.legend()
    return figure_of(ax)
