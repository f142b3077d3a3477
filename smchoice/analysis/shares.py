"""The market simulator: shares and demand curves."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from smchoice.analysis.fitted import FittedModel, Quantity
from smchoice.analysis.markets import read_scenario
from smchoice.analysis.scenario import Scenario, product_index
from smchoice.analysis.variables import Variable
from smchoice.arrays import Array, segment_of, segment_sum, softmax
from smchoice.data.sparse import SparseDesign, compressed
from smchoice.data.text import locate, position_of
from smchoice.errors import (
    ChoiceDataError,
    as_list,
    check_count,
)
from smchoice.estimation.likelihood import SCORE
from smchoice.report.canvas import axes, figure_of, literal
from smchoice.report.intervals import confidence, label_text, labelled_rows
from smchoice.rules.logit import LogitRule
from smchoice.tastes.population import CommonPopulation, Population

CELLS_AT_ONCE = 20_000_000  # Of the design, among a demand curve's copies of the data.


def _estimate(
    fitted: FittedModel,
    scenario: Scenario,
    quantity: Quantity,
    alpha: float,
    rough: Quantity | None = None,
) -> pd.DataFrame:
    kind = {"is_costly": scenario.is_costly, "is_conditional": scenario.past is not None}
    return fitted.inference.estimate(quantity, alpha, rough=rough, is_share=True, **kind)


def _tangent(fitted: FittedModel, scenario: Scenario) -> Quantity | None:
    """A logit's shares as a linear function of its coefficients, if it has many of them.

    With ``d`` the utility's derivatives, ``dP_j = P_j (d_j - sum_k P_k d_k)``. That takes one pass
    over the data, where differences take one for each coefficient.
    """
    specification, data, best = fitted.specification, scenario.data, fitted.inference.central
    if not (isinstance(data.x, SparseDesign) and isinstance(best, CommonPopulation)):
        return None
    if type(specification.rule) is not LogitRule:
        return None
    at = specification.utility.at(data, best.coefficients, SCORE)
    probability, tasks = softmax(at.value, data.task_starts)[0], segment_of(data.task_starts)
    rows, weighted, size = (
        np.arange(data.n_rows),
        scenario.row_shares * probability,
        math.prod(scenario.shape),
    )
    by_row = sparse.csr_array((weighted, (rows, scenario.cells)), (data.n_rows, size))
    by_task = sparse.csr_array((weighted, (tasks, scenario.cells)), (data.n_tasks, size))
    means = compressed(segment_sum(at.first * probability, data.task_starts))
    slopes = (compressed(at.first) @ by_row - means @ by_task).toarray()
    return lambda p: ((p.tastes(data).coefficients.ravel() - best.coefficients) @ slopes).reshape(
        scenario.shape
    )


def shares(
    fitted: FittedModel,
    market: Any = None,
    conditional: bool = False,
    by: Any = None,
    *,
    product: Any = None,
    uncertainty: bool = True,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """The products' expected shares: their probabilities, averaged over persons and tastes.

    Parameters
    ----------
    market : DataFrame, optional
        One row a product, labelled by the index. Variables that describe the person come
        from the estimation sample, with its weights, unless the market has them. Long data,
        by default the estimation sample, give the average over their tasks.
    conditional : bool
        Use each person's own tastes, given that person's choices, in place of the
        population's.
    by : str, list of str or Series, optional
        Segments: columns of the estimation sample (or of the long data), or a value for
        each person, indexed by the persons' ids.
    product : str, optional
        For long data, a column by which to add up the rows, in place of ``alt``.
    uncertainty : bool
        False gives the estimates alone, which is much faster.
    alpha : float
        0.05 gives 95% intervals.

    Returns
    -------
    DataFrame
        ``estimate``, ``se``, ``lower`` and ``upper`` for each product, within each segment.
        An outside option without a row is labelled "none".
    """
    fitted, scenario = (
        fitted.given(uncertainty),
        read_scenario(fitted.study, market, conditional, by, product),
    )
    index = product_index(scenario.segment_labels, scenario.product_labels)
    quantity = partial(scenario.shares, fitted.specification)
    rough = _tangent(fitted, scenario) if uncertainty else None
    return _estimate(fitted, scenario, quantity, alpha, rough).set_axis(index)


def share_change(
    fitted: FittedModel,
    before: Any,
    after: Any,
    *,
    conditional: bool = False,
    by: Any = None,
    product: Any = None,
    uncertainty: bool = True,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """The change in each product's share, with its own interval.

    Both shares come from the same estimates, so their errors mostly cancel: the interval is far
    shorter than those of two calls of `shares` suggest.

    Parameters
    ----------
    before, after : DataFrame
        Two markets, or long data; None is the estimation sample. A product that one of them lacks
        has a share of zero there.
    conditional, by, product, uncertainty, alpha
        As in `shares`.

    Returns
    -------
    DataFrame
        ``estimate``, ``se``, ``lower`` and ``upper`` for each product, within each segment.
    """
    old, new = (read_scenario(fitted.study, d, conditional, by, product) for d in (before, after))
    if by is not None and list(old.segment_labels) != list(new.segment_labels):  # type: ignore[arg-type]
        raise ChoiceDataError("by= must give the same segments before and after.")
    places, labels = locate(new.product_labels, old.product_labels), old.product_labels
    if (places < 0).any():
        labels = labels.append(new.product_labels[places < 0])
        places[places < 0] = np.arange(old.shape[1], len(labels))

    def change(population: Population) -> Array:
        table = np.zeros((old.shape[0], len(labels)))
        table[:, places] = new.shares(fitted.specification, population)
        table[:, : old.shape[1]] -= old.shares(fitted.specification, population)
        return table

    table = fitted.given(uncertainty).inference.estimate(
        change, alpha, is_costly=old.is_costly or new.is_costly, is_conditional=conditional
    )
    return table.set_axis(product_index(old.segment_labels, labels))


def demand_curve(
    fitted: FittedModel,
    market: Any,
    product: Any,
    variable: Any,
    values: Iterable[Any],
    *,
    conditional: bool = False,
    by: Any = None,
    all_products: bool = False,
    uncertainty: bool = True,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """A product's share as one of its variables changes, and all else stays.

    Parameters
    ----------
    market, conditional, by, uncertainty, alpha
        As in `shares`.
    product : label
    variable : str
        A column of the data, such as ``"price"``. One that describes the person changes for
        all products.
    values : array_like
        Up to 10,000.
    all_products : bool
        Give the rivals' shares too.

    Returns
    -------
    DataFrame
        ``estimate``, ``se``, ``lower`` and ``upper`` for each value, within each segment.
    """
    fitted, points = fitted.given(uncertainty), pd.Index(as_list("values", values), name=variable)
    check_count("len(values)", len(points), 1, 10_000)
    if points.isin([np.inf, -np.inf]).any() or points.hasnans:
        raise ChoiceDataError("values holds a missing or infinite value.")
    scenario = read_scenario(fitted.study, market, conditional, by)
    labels, changing = scenario.product_labels, Variable(fitted.study, scenario.data, variable)
    position = position_of("product", product, labels)
    is_changed = (scenario.products == position) | scenario.is_shared(fitted.study, variable)
    if not is_changed[scenario.goods].any():
        raise ChoiceDataError(
            f"That product is the outside option or unavailable: it has no {variable!r}."
        )

    def table(values: pd.Index) -> pd.DataFrame:
        copies = scenario.after(
            [c._replace(shift=c.shift * is_changed) for c in map(changing.set_to, values)]
        )
        shown = slice(None) if all_products else position
        found = _estimate(
            fitted, scenario, lambda p: copies.shares(fitted.specification, p)[:, shown], alpha
        )
        return found.set_axis(np.arange(len(found)) // (len(found) // scenario.shape[0]))

    size = max(CELLS_AT_ONCE // scenario.data.x.size, 1)
    by_segment = pd.concat(
        table(points[k : k + size]) for k in range(0, len(points), size)
    ).sort_index(kind="stable")
    return by_segment.set_axis(
        product_index(scenario.segment_labels, points, labels if all_products else None)
    )


def plot_shares(
    fitted: FittedModel,
    market: Any = None,
    conditional: bool = False,
    by: Any = None,
    *,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Draw `shares`, whose arguments these are, and return the figure."""
    table = shares(fitted, market, conditional, by, alpha=alpha)
    ax, positions = labelled_rows(table, ax)
    products, _ = table.index.get_level_values(-1).factorize()
    ax.barh(positions, table["estimate"], 0.7, color=[f"C{k}" for k in products], alpha=0.7)
    ax.hlines(positions, table["lower"], table["upper"], color="black")
    ax.set_xlabel(f"Share, with {confidence(alpha)}")
    return figure_of(ax)


def plot_demand_curve(
    fitted: FittedModel,
    market: Any,
    product: Any,
    variable: Any,
    values: Iterable[Any],
    *,
    all_products: bool = False,
    alpha: float = 0.05,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw `demand_curve`, whose arguments these are, and return the figure."""
    table = demand_curve(
        fitted, market, product, variable, values, all_products=all_products, alpha=alpha, **options
    )
    return _draw_curves(table, table.index.nlevels - 1 - all_products, product, alpha, ax)


def _draw_curves(table: pd.DataFrame, level: int, product: Any, alpha: float, ax: Any) -> Any:
    """Shares against the values in one level of the index: a banded line for each of the rest."""
    ax = axes(ax)
    others = [k for k in range(table.index.nlevels) if k != level]
    grouped = others if len(others) > 1 else others and others[0]
    lines = table.groupby(level=grouped, sort=False, observed=True) if others else [("", table)]
    for label, line in lines:
        values = line.index.get_level_values(level)
        if values.dtype.kind in "iuf":
            line, values = line.iloc[values.argsort()], values.sort_values()
            (drawn,) = ax.plot(values, line["estimate"], label=label_text(label))
            band = {"color": drawn.get_color(), "alpha": 0.2, "linewidth": 0}
            ax.fill_between(values, line["lower"], line["upper"], **band)
        else:
            names = [literal(value) for value in values]
            (drawn,) = ax.plot(names, line["estimate"], "o", label=label_text(label))
            ax.vlines(names, line["lower"], line["upper"], color=drawn.get_color())
    ax.set_xlabel(f"{literal(table.index.names[level])} of {label_text(product)}")
    ax.set_ylabel(f"Share, with {confidence(alpha)}")
    ax.set_ylim(bottom=0)
    if others:
        ax.legend()
    return figure_of(ax)
