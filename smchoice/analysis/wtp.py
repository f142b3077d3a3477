"""Willingness to pay: the ratio of an attribute's marginal utility to that of money."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from smchoice.analysis.market import person_weights
from smchoice.analysis.tastes import Population
from smchoice.analysis.variables import Variable
from smchoice.arrays import Array, segment_sum
from smchoice.errors import ChoiceDataError, a_few, warn

FEW_TASTES = 64  # Up to this many are a distribution in themselves; more are draws from one.


def money_column(model: Any, price: Any) -> tuple[int, float]:
    """The design's column that holds the price, and how much it moves with a unit of money.

    ``price`` is a variable, which must enter utility linearly and alone; or else it is a column
    of the design, whose unit is then taken for money.
    """
    design = model.design
    if price not in design.variables:
        positions = design.positions(price, "price=")
        if len(positions) > 1:
            _refuse(price, [design.names[k] for k in positions])
        return positions[0], 1.0
    codes = {code for code, factor in design.factors.items() if price in factor.variables}
    recipes = [recipe for term in design.terms for recipe in term.recipes]
    positions = [k for k, recipe in enumerate(recipes) if codes & set(recipe)]
    used = [design.factors[code] for k in positions for code in recipes[k]]
    if len(used) == 1 and used[0].levels is None and used[0].variables == [price]:
        if used[0].is_column:
            return positions[0], 1.0
        variable = Variable(model, model.choices, price)
        x, values = model.choices.x[positions[0], variable.rows], variable.numbers
        low, high = values.argmin(), values.argmax()
        slope = (x[high] - x[low]) / (values[high] - values[low])
        if np.allclose(variable.slopes[positions[0]], slope, rtol=1e-4, atol=0):
            return positions[0], float(slope)
    _refuse(price, [design.names[k] for k in positions])


def _refuse(price: Any, names: list[str]) -> NoReturn:
    raise ChoiceDataError(
        f"Willingness to pay is not defined as one ratio: {price!r} enters utility through "
        f"{a_few(names) or 'no column'}, so the marginal utility of money is not one coefficient. "
        "Fit with a single linear price term, or see what a change does with demand_curve."
    )


def check_money(marginal_utility: Array, price: Any) -> None:
    """Warn if money seems to be a bad."""
    if (marginal_utility <= 0).any():
        warn(
            f"Utility does not fall with {price!r}, for some persons at least, so their amounts "
            "of money have the opposite sign. Is it a price?"
        )


def quantiles(values: Array, weights: Array, levels: Sequence[float], smooth: bool) -> Array:
    """Weighted quantiles of each row of ``values``, of shape (levels, rows).

    With ``smooth`` each is an average over nearby ranks. A single draw's value would jump about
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
            width = min(level, 1 - level) * (0.1 if len(weights) < 2**16 else 0.01)
            window = np.diff(((below - level) / width).clip(-1, 1), axis=1, prepend=-1) / 2
            with np.errstate(invalid="ignore"):
                row += np.where(window > 0, window * (values - row[:, None]), 0).sum(axis=1)
    return found


class WillingnessToPay:
    """The distribution over persons of ``-beta_k / beta_price``, for each other column k."""

    def __init__(self, model: Any, price: Any):
        self.column, self.slope = money_column(model, price)
        self.others = [k for k in range(len(model.design.names)) if k != self.column]
        self.names, self._price = [model.design.names[k] for k in self.others], model._price
        if not self.names:
            raise ChoiceDataError(f"The model has nothing but {price!r}, so nothing to pay for.")
        # Tastes need the sample only where they depend on the persons' variables.
        self._sample = model.choices if model._also_needed else model._choices

    def money(self, population: Population) -> Array:
        """The marginal utility of money, for each taste."""
        return -self.slope * population.tastes(self._sample).beta[:, self.column]

    def has_mean(self, population: Population) -> bool:
        """Whether the mean exists. It does not if the denominator comes near zero."""
        is_parameter = self._price == self.column
        return is_parameter or population.money(self.column) != "near zero"

    def distribution(
        self, population: Population, k: int, for_mean: bool = False
    ) -> tuple[Array, Array]:
        """The values for column ``k``, and their weights."""
        price = self._price
        # In willingness-to-pay space the scale cancels, and the price's own value is -1.
        pair = [k if k != price else self.column, self.column if self.column != price else k]
        both, weights = population.pair(self._sample, *pair, for_mean)
        top, bottom = (-1 if m == price else both[:, n] for n, m in enumerate([k, self.column]))
        with np.errstate(divide="ignore", invalid="ignore"):
            values = top / (-self.slope * bottom)
        if len(weights) > 1:
            persons = segment_sum(person_weights(self._sample), self._sample.person_starts)
            weights = persons @ weights / persons.sum()
        return values.ravel(), weights.ravel()

    def statistics(self, population: Population, which: Sequence[float | str]) -> Array:
        """Quantiles, or "mean", of shape (statistics, attributes)."""
        levels = [level for level in which if not isinstance(level, str)]
        table = np.empty((len(which), len(self.others)))
        is_mean = np.array([level == "mean" for level in which])
        for column, k in zip(table.T, self.others, strict=True):
            if levels:
                values, weights = self.distribution(population, k)
                column[~is_mean] = quantiles(
                    values[None], weights, levels, len(weights) > FEW_TASTES
                )[:, 0]
            if is_mean.any():
                column[is_mean] = np.dot(*self.distribution(population, k, for_mean=True))
        return table
