"""How shares respond to a variable: marginal effects, elasticities and demand curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.scenario import Change, Scenario
from smchoice.analysis.tastes import Population
from smchoice.analysis.variables import Variable, variables_of
from smchoice.arrays import Array, spread
from smchoice.data import columns
from smchoice.errors import ChoiceDataError

ALL = "all"  # What changes when a variable describes the person.
STEP = 1e-4  # The most that a central difference moves a typical utility.


@dataclass(frozen=True)
class Response:
    """The differences between shares that measure a variable's effect.

    Attributes
    ----------
    changes : list of Change
        For each product that changes: the starting point, then one change for each level.
    step : float
        The size of the change; 1 for a categorical.
    levels : Index or None
        A categorical's levels, but for the base.
    changing : Index
        The products that change.
    positions : list of int or None
        Their positions among all products; None if the variable changes for all at once.
    """

    scenario: Scenario
    changes: list[Change]
    step: float
    levels: pd.Index | None
    changing: pd.Index
    positions: list[int] | None

    def effects(
        self, population: Population, relative: bool = False, of_logs: bool = False
    ) -> Array:
        """The change in shares, of shape (levels, responding products, changing products).

        With ``relative`` it is a proportion of the share at the starting point. With ``of_logs``
        it is the average change in each task's log-probability.
        """
        shares = self.scenario.shares(population, self.changes, of_logs)
        shares = shares.reshape(len(self.changing), -1, shares.shape[-1]).transpose(1, 2, 0)
        effects = (shares[1:] - shares[:1]) / self.step
        if not relative:
            return effects
        with np.errstate(invalid="ignore", divide="ignore"):
            return effects / (shares.mean(axis=0) if self.levels is None else shares[0])

    def diversion(self, population: Population) -> Array:
        """Where a product's lost sales go, as shares of the loss; shaped like `effects`."""
        effects = self.effects(population)
        own = (slice(None), self.positions, np.arange(len(self.changing)))
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = -effects / effects[own][:, None]
        ratios[own] = 0
        return ratios


def _groups(scenario: Scenario, is_shared: bool) -> dict[int, Array]:
    """For each product that can change, its rows among the goods."""
    products = scenario.products[scenario.goods]
    if is_shared:
        return {0: np.arange(len(products))}
    return {int(k): np.flatnonzero(products == k) for k in np.unique(products)}


def _is_shared(model: Any, scenario: Scenario, name: Any) -> bool:
    """Whether the variable changes for all of a task's products at once."""
    has_one_good = len(np.unique(scenario.products[scenario.goods])) == 1
    return name in model._also_needed or (name in model.census.of_tasks and not has_one_good)


def _setting(variable: Variable, value: Any) -> tuple[Array, pd.DataFrame | None]:
    """The shift in the design, and the table, if the variable had this value in every row."""
    return variable.design(value) - variable.data.x[:, variable.rows], variable.frame(value)


def _nudges(
    variable: Variable, population: Population, proportional: bool
) -> tuple[list[tuple[Array, pd.DataFrame | None]], float]:
    """Small shifts down and up, and the distance between them."""
    values = variable.numbers
    direction = values if proportional else np.ones(len(values))
    slopes = variable.slopes * direction
    typical = np.median(np.abs(population.tastes(variable.data).beta[0]), axis=1)
    reach = (typical @ np.abs(slopes)).max()
    if variable.name in variable.model._also_needed:
        reach = max(reach, np.abs(direction).max() / (values.std() or np.abs(values).max() or 1))
    step = STEP / (reach or 1)
    return [(h * slopes, variable.frame(values + h * direction)) for h in (-step, step)], 2 * step


def response(
    model: Any,
    scenario: Scenario,
    population: Population,
    name: Any,
    proportional: bool = False,
    dummy: bool = False,
) -> Response:
    """Change a variable for one product after another.

    A number changes by a little, or with ``proportional`` by a small share of itself. A
    categorical goes from its base to each other level, and so, with ``dummy``, does a 0/1 number.
    """
    variable = Variable(model, scenario.data, name, dummy)
    levels = variable.levels
    if levels is None:
        points, step = _nudges(variable, population, proportional)
    else:
        points, step = [_setting(variable, level) for level in levels], 1.0
    is_shared = _is_shared(model, scenario, name)
    groups = _groups(scenario, is_shared)
    changes = [
        Change(variable.rows[rows], shift[:, rows], frame)
        for rows in groups.values()
        for shift, frame in points
    ]
    labels = pd.RangeIndex(scenario.shape[1]) if scenario.labels is None else scenario.labels
    return Response(
        scenario,
        changes,
        step,
        None if levels is None else pd.Index(levels[1:], name=name),
        pd.Index([ALL]) if is_shared else labels[list(groups)],
        None if is_shared else list(groups),
    )


def demand_changes(
    model: Any, scenario: Scenario, product: int, name: Any, values: Sequence[Any]
) -> list[Change]:
    """The product's variable at each of these values; a person's variable, for all products."""
    variable = Variable(model, scenario.data, name)
    is_shared = _is_shared(model, scenario, name)
    rows = _groups(scenario, is_shared).get(0 if is_shared else product)
    if rows is None:
        raise ChoiceDataError(
            f"That product is the outside option or unavailable: it has no {name!r}."
        )
    changes = []
    for value in values:
        shift, frame = _setting(variable, value)
        changes.append(Change(variable.rows[rows], shift[:, rows], frame))
    return changes


def at_means(model: Any, scenario: Scenario, dummy: bool) -> Scenario:
    """The scenario with each continuous variable at its mean: by product, or over all persons."""
    data, goods = scenario.data, scenario.goods
    weights = spread(scenario.weights, data.task_starts)[goods]
    frame = data.frame.copy(deep=False)
    for name in variables_of(model):
        variable = Variable(model, data, name, dummy)
        if variable.levels is None and name != model.roles.alt:
            groups = scenario.products[goods] * (name not in model.census.of_tasks)
            means = _means(variable.numbers[None], groups, weights)[0]
            values = np.full(len(frame), np.nan)
            values[data.source[goods]] = means[groups]
            frame[name] = values
    inputs = {n: columns.plain(frame[n], data.source[goods]) for n in model.design.variables}
    x = np.zeros_like(data.x)
    x[:, goods] = model.design.matrix(inputs, len(goods))
    return replace(scenario, data=replace(data, x=x, frame=frame))


def _means(values: Array, groups: Array, weights: Array) -> Array:
    """The weighted mean of each row of ``values`` in each group."""
    totals = np.bincount(groups, weights)
    return np.array([np.bincount(groups, weights * v) for v in values]) / np.where(
        totals, totals, 1
    )


def averaged(found: Response, model: Any) -> Response:
    """The response of one task in which each product has its average design.

    That puts categoricals at their frequencies. The task is repeated for each combination of
    the categoricals on which the population's tastes depend.
    """
    scenario, data = found.scenario, found.scenario.data
    weights, products = spread(scenario.weights, data.task_starts), scenario.products
    kinds = np.zeros(data.n_tasks, int)
    for name in model._also_needed:
        codes, labels = data.task_labels(name, "the means")
        kinds = kinds * len(labels) + codes
    _, tasks, kinds = np.unique(kinds, return_index=True, return_inverse=True)
    _, rows = np.unique(products, return_index=True)
    n_tasks, size = len(tasks), len(rows)
    first_good = scenario.goods[np.searchsorted(scenario.goods, data.task_starts[tasks])]

    def mean(x: Array) -> Array:
        return np.tile(_means(x, products, weights), n_tasks)

    def mean_change(change: Change) -> Change:
        shift = np.zeros_like(data.x)
        shift[:, change.rows] = change.shift
        return Change(np.arange(n_tasks * size), mean(shift), change.frame)

    average = replace(
        data.take(tasks, np.arange(n_tasks + 1), pd.RangeIndex(n_tasks)),
        x=mean(data.x),
        task_starts=np.arange(n_tasks + 1) * size,
        chosen=None,
        is_outside=np.tile(data.is_outside[rows], n_tasks),
        alts=None if data.alts is None else np.tile(data.alts[rows], n_tasks),
        source=np.repeat(data.source[first_good], size),
    )
    scenario = replace(
        scenario,
        data=average,
        weights=np.bincount(kinds, scenario.weights),
        products=np.tile(np.arange(size), n_tasks),
        segments=np.zeros(n_tasks, int),
    )
    return replace(found, scenario=scenario, changes=list(map(mean_change, found.changes)))
