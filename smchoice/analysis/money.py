"""The marginal utility of money, and what the attributes are worth against it."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.fitted import FittedModel
from smchoice.analysis.markets import person_weights
from smchoice.analysis.variables import Change, Variable
from smchoice.arrays import Array, segment_of, spread
from smchoice.data.choice_data import ChoiceData, Roles
from smchoice.data.interactions import multipliers
from smchoice.data.study import Study
from smchoice.errors import (
    ChoiceDataError,
    warn,
)
from smchoice.tastes.population import Population, Variation
from smchoice.utility.base import Utility


def column_slope(column: int, data: ChoiceData, slope: float = 1.0) -> Change:
    """The derivative by a column of the design."""
    return Change(np.array([column]), slope * ~data.is_outside[None], True)


def price_column(study: Study, price: Any) -> tuple[int, float] | None:
    """The one column that holds the price, and its slope; None if it enters in other ways.

    ``price`` is a variable; or else it is a column of the design, whose unit is taken for money.
    """
    design = study.design
    if price not in design.variables:
        positions = design.positions(price, "price=")
        if len(positions) > 1:
            raise ChoiceDataError(
                f"{price!r} has several columns, so it is not an amount of money."
            )
        return positions[0], 1.0
    own = [f for f in design.factors.values() if price in f.variables]
    positions = [k for k, recipe in enumerate(design.recipes) if any(f.code in recipe for f in own)]
    if any(f.levels is not None for f in own):
        raise ChoiceDataError(
            f"{price!r} enters utility in steps, so money has no marginal utility. Fit it as a "
            "number, or see what a change does with demand_curve."
        )
    if len(positions) > 1 or len(design.recipes[positions[0]]) > 1 or own[0].variables != [price]:
        return None
    if own[0].is_column:
        return positions[0], 1.0
    slopes = Variable(study, study.choices, price).slope().shift[0, ~study.choices.is_outside]
    return (
        (positions[0], float(slopes.mean()))
        if np.allclose(slopes, slopes[0], rtol=1e-4, atol=0)
        else None
    )


def price_slope(study: Study, data: ChoiceData, price: Any) -> Change:
    """The derivative of the design by a unit of money."""
    if price in study.design.variables and not any(
        f.levels for f in study.design.factors.values() if price in f.variables
    ):
        return Variable(study, data, price).slope()
    column, slope = price_column(study, price) or (0, np.nan)
    return column_slope(column, data, slope)


def divisors(
    utility: Utility, population: Population, money: Change, cancelled: Collection[int] = ()
) -> tuple[Variation, list[int]]:
    """How money's marginal utility varies with tastes, and the coefficients that make it vary."""
    parts = [
        [
            {k for k in part if k not in cancelled and population.variation(k)}
            for part in utility.factors(c)
        ]
        for c in money.columns.tolist()
    ]
    factors = parts[0][0]
    if any(own != factors or rest for own, rest in parts):
        return Variation.NEAR_ZERO, []
    return max(map(population.variation, factors), default=Variation.FIXED), sorted(factors)


def check_money(marginal_utility: Array, price: Any) -> None:
    """Warn if money seems to be a bad."""
    if (marginal_utility <= 0).any():
        warn(
            f"Utility does not fall with {price!r}, for some persons at least, so their amounts "
            "of money have the opposite sign. Is it a price?"
        )


def quantiles(values: Array, weights: Array, levels: Sequence[float], smooth: float) -> Array:
    """Weighted quantiles of each row of ``values``, of shape (levels, rows).

    Each is an average over nearby ranks, as far as the share ``smooth`` of its tail.
    A single draw's value would jump about
    as the parameters move, and so would give the delta method a poor derivative.
    """
    order = np.argsort(values, axis=1)
    values = np.take_along_axis(values, order, axis=1)
    below = np.cumsum(weights[order], axis=1) / weights.sum()
    found = np.empty((len(levels), len(values)))
    for row, level in zip(found, levels, strict=True):
        ranks = (below[:, :-1] < level).sum(axis=1)
        row[:] = values[np.arange(len(values)), ranks]
        if smooth:
            width = min(level, 1 - level) * smooth
            window = np.diff(((below - level) / width).clip(-1, 1), axis=1, prepend=-1) / 2
            with np.errstate(invalid="ignore"):
                row += np.where(window > 0, window * (values - row[:, None]), 0).sum(axis=1)
    return found


def _blank(n_columns: int) -> ChoiceData:
    """One row of zeros, for what does not depend on the data."""
    starts, ids, row = np.arange(2), pd.RangeIndex(1), np.zeros(1, int)
    absent = dict.fromkeys(["chosen", "alts", "alt_labels", "weights", "counts"])
    tasks = {"task_starts": starts, "person_starts": starts, "person_ids": ids, "task_ids": ids}
    rows = {
        "x": np.zeros((n_columns, 1)),
        "is_outside": row > 0,
        "source": row,
        "unavailable": row[:0],
    }
    fields: dict[str, Any] = {**absent, **tasks, **rows}
    return ChoiceData(frame=pd.DataFrame(), n_dropped=0, roles=Roles(), **fields)


def _attributes(study: Study, data: ChoiceData, price: Any) -> dict[str, Change]:
    """A unit more of each attribute, and each categorical's levels in place of its base."""
    found = {}
    for name in study.design.variables:
        if name == price or name in study.census.of_tasks:
            continue
        variable = Variable(study, data, name)
        if variable.levels is None:
            found[str(name)] = variable.slope()
            continue
        code = next((c for c, f in variable.factors.items() if f.sole_column == name), name)
        base, *others = map(variable.set_to, variable.levels)
        for level, change in zip(variable.levels[1:], others, strict=True):
            found[f"{code}[T.{level}]"] = change._replace(
                shift=np.vstack([base.shift, change.shift])
            )
    return found


class TradeOffs:
    """The marginal rates of substitution between attributes and money, in some rows.

    With a plain price, and no ``data``, the attributes are the design's other columns. Otherwise
    they are the variables, and the rates go through the formula.

    Attributes
    ----------
    cases : ChoiceData
        One row for each kind of row: those alike in all that matters to the rates.
    groups, weights : ndarray
        Each case's group, in rising order, and its weight.
    is_uniform : bool
        Whether the rates depend on tastes alone.
    """

    def __init__(
        self,
        fitted: FittedModel,
        price: Any,
        data: ChoiceData | None,
        groups: Array | None,
        through_formula: bool,
    ):
        study, self.utility = fitted.study, fitted.specification.utility
        plain, is_linear = price_column(study, price), self.utility.is_linear_in_columns
        by_columns = (
            plain is not None
            and is_linear
            and (price not in study.design.variables or not through_formula)
        )
        if data is None:
            data = (
                _blank(len(study.design.inputs))
                if by_columns and not (study.trait_variables or fitted.interactions)
                else study.choices
            )
        money = (
            column_slope(plain[0], data, plain[1])
            if plain and by_columns
            else price_slope(study, data, price)
        )
        if by_columns:
            attributes = {
                n: column_slope(k, data)
                for k, n in enumerate(study.design.names)
                if k not in money.columns
            }
            # A random coefficient's interactions with the persons' variables are part of it.
            values = spread(
                multipliers(study.design, data, fitted.interactions).T, data.person_rows
            )
            for (k, m), value in zip(fitted.interactions, values, strict=True):
                if own := attributes.get(study.design.names[k]):
                    shift = np.vstack([own.shift, value * ~data.is_outside])
                    attributes[study.design.names[k]] = Change(
                        np.append(own.columns, m), shift, True
                    )
        else:
            attributes = _attributes(study, data, price)
        if not attributes:
            raise ChoiceDataError(f"The model has nothing but {price!r}, so nothing to pay for.")

        goods, tasks = np.flatnonzero(~data.is_outside), segment_of(data.task_starts)
        groups = np.zeros(data.n_rows, int) if groups is None else groups
        n_goods = np.bincount(tasks[goods], minlength=data.n_tasks).clip(1)
        weights = (person_weights(data) / n_goods)[tasks]
        matters = [
            c.shift for c in [money, *attributes.values()] if not by_columns or len(c.shift) > 1
        ]
        matters += [data.x] * (not is_linear) + (
            [] if data.traits is None else [data.traits[:, tasks]]
        )
        self.is_uniform, keys = not matters, groups[goods]
        if matters:
            table = pd.DataFrame(np.vstack([groups, *matters])[:, goods].T)
            keys = pd.util.hash_pandas_object(table, index=False)
        kinds = pd.factorize(keys)[0]
        rows = goods[np.unique(kinds, return_index=True)[1]]
        order = np.argsort(groups[rows], kind="stable")
        rows, self.weights = rows[order], np.bincount(kinds, weights[goods])[order]
        self.groups, self.cases = groups[rows], data.take_rows(rows)
        self.names, self.money = list(attributes), money.take(tasks[rows], rows)
        self.attributes = [change.take(tasks[rows], rows) for change in attributes.values()]
        self._columns = [change.columns[0] for change in self.attributes]

    def uniform(self, coefficients: Array) -> tuple[Array, Array]:
        """Where it `is_uniform`: money's marginal utility and the rates, shaped as coefficients."""
        beta = self.utility.beta(coefficients)
        money = -self.money.shift[0, 0] * beta[:, self.money.columns]
        with np.errstate(divide="ignore", invalid="ignore"):
            return money, beta[:, self._columns] / money

    def marginal(
        self, change: Change, cases: ChoiceData, rows: slice, coefficients: Array
    ) -> Array:
        """What a change is worth in utility, of shape (tastes, cases)."""
        change = change.take(rows, rows)
        if change.is_slope:
            return change.in_utility(self.utility, cases, coefficients)
        base, level = (change._replace(shift=half) for half in np.split(change.shift, 2))
        return level.in_utility(self.utility, cases, coefficients) - base.in_utility(
            self.utility, cases, coefficients
        )
