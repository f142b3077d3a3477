"""The change in consumer surplus: the change in the log-sum over the marginal utility of money."""

from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.prediction import Block, by_block, pick
from smchoice.analysis.scenario import Scenario
from smchoice.analysis.tastes import Population, Rule
from smchoice.analysis.variables import Variable
from smchoice.analysis.wtp import FEW_TASTES, check_money, money_column, quantiles
from smchoice.arrays import Array, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import ChoiceDataError

N_PAIRS = 2**15  # About how many pairs of a task and a taste stand behind a median.


def logsums(rule: Rule, data: ChoiceData, beta: Array, weights: Array) -> Array:
    """Each task's weighted sum over tastes of ``log sum_j exp(V_j)``, or the rule's like."""
    first = data.task_starts[:-1]
    base = data.x[:, first] - data.relative[:, first]
    summed = (beta @ weights[:, :, None])[..., 0].T
    if summed.shape[1] > 1:
        summed = spread(summed, data.person_starts)
    return rule(data, beta, weights, True)[1] + (summed * base).sum(axis=0)


def _price_slopes(model: Any, scenarios: list[Scenario], price: Any) -> Array:
    """How the design moves with a unit of money in each task, of shape (columns, tasks)."""
    slopes = np.zeros((len(model.design.names), scenarios[0].data.n_tasks))
    if price not in model.design.variables:
        slopes[money_column(model, price)[0]] = 1
        return slopes
    found = []
    for scenario in scenarios:
        variable = Variable(model, scenario.data, price)
        tasks = np.searchsorted(scenario.data.task_starts, variable.rows, side="right") - 1
        has_steps = any(
            f.levels is not None and price in f.variables for f in model.design.factors.values()
        )
        found.append((tasks, np.nan if has_steps else variable.slopes))
        slopes[:, tasks] = found[-1][1]
    if not all(np.allclose(slopes[:, tasks], mine, rtol=1e-5, atol=0) for tasks, mine in found):
        raise ChoiceDataError(
            f"The log-sum measures surplus only if a person's marginal utility of money is the "
            f"same for all alternatives, before and after, and that of {price!r} is not. It must "
            "enter linearly, and interact only with variables that describe the person."
        )
    # A task with nothing to buy has a log-sum of zero in any unit.
    slopes[:, ~slopes.any(axis=0)] = slopes[:, [slopes.any(axis=0).argmax()]]
    return slopes


class SurplusChange:
    """The change from one scenario to another, in money a task (Small and Rosen 1981).

    It is the mean over persons and tastes where that exists, and otherwise their median.
    """

    def __init__(
        self, model: Any, before: Scenario, after: Scenario, price: Any, population: Population
    ):
        one, other = before.data, after.data
        if not (
            one.task_ids.equals(other.task_ids)
            and one.person_ids.equals(other.person_ids)
            and np.array_equal(before.segments, after.segments)
            and np.allclose(before.task_shares, after.task_shares, equal_nan=True)
        ):
            raise ChoiceDataError(
                "before and after must be for the same persons: two markets with the same columns, "
                "or long data with the same tasks and weights."
            )
        self.before, self.after = before, after
        self.slopes = _price_slopes(model, [before, after], price)
        self.columns = np.flatnonzero(self.slopes.any(axis=1))
        kinds = [population.money(k) for k in self.columns.tolist()]
        self.has_mean = set(kinds) == {"fixed"} or kinds == ["away from zero"]
        if self.has_mean:
            beta = population.tastes(one).beta[0, self.columns]
            extremes = np.column_stack([beta.min(axis=1), beta.max(axis=1)])
            check_money(-self.slopes[self.columns].T @ extremes, price)

    def __call__(self, population: Population) -> Array:
        """The change in each segment."""
        if not self.has_mean:
            return self.median(population)
        population = population.for_ratios(int(self.columns[0]))
        change = self._surplus(population, self.after) - self._surplus(population, self.before)
        return np.bincount(self.before.segments, self.before.task_shares * change)

    def _surplus(self, population: Population, scenario: Scenario) -> Array:
        def work(block: Block) -> Array:
            tastes, slopes = block.tastes, self.slopes[self.columns, block.tasks]
            if len(self.columns) > 1:
                # None of their coefficients varies, or there would be no mean.
                weights, money = tastes.weights, -tastes.beta[0, self.columns].mean(axis=1) @ slopes
            else:
                weights, money = tastes.weights / tastes.beta[:, self.columns[0]], -slopes[0]
            return logsums(tastes.rule, block.data, tastes.beta, weights) / money

        return np.concatenate(by_block(work, population, scenario.data, scenario.past))

    def median(self, population: Population, n_pairs: int = N_PAIRS) -> Array:
        """The median change in each segment, over about so many pairs of a task and a taste."""
        before, after = (self._pairs(population, s, n_pairs) for s in (self.before, self.after))
        segments = self.before.segments[before[0].astype(int)]
        with np.errstate(divide="ignore", invalid="ignore"):
            change = np.where(after[2] == before[2], 0, (after[2] - before[2]) / before[3])
        weights, smooth = before[1], population.size > FEW_TASTES
        return np.array(
            [
                quantiles(change[None, segments == k], weights[segments == k], [0.5], smooth).item()
                for k in range(self.before.shape[0])
            ]
        )

    def _pairs(self, population: Population, scenario: Scenario, n_pairs: int) -> Array:
        """For pairs of a task and a taste: the task, the weight, the log-sum and money's utility.

        With many tasks, each gets a few of the tastes in turn.
        """

        def work(block: Block) -> Array:
            data, tastes = block.data, block.tastes
            n_tastes = tastes.weights.shape[1]
            each = min(n_tastes, max(n_pairs // scenario.data.n_tasks, 1))
            each = n_tastes if n_tastes <= FEW_TASTES else each
            tasks = np.repeat(np.arange(data.n_tasks), each)
            which = (block.tasks.start * each + np.arange(len(tasks))) % n_tastes
            persons = np.searchsorted(data.person_starts, tasks, side="right") - 1
            beta = pick(tastes.beta, persons, which)
            pairs = data.take(tasks, np.arange(len(tasks) + 1), pd.RangeIndex(len(tasks)))
            tasks += block.tasks.start
            return np.array(
                [
                    tasks,
                    pick(tastes.weights, persons, which) * scenario.task_shares[tasks],
                    logsums(tastes.rule, pairs, beta[:, :, None], np.ones((1, 1))),
                    -np.einsum("pk,kp->p", beta, self.slopes[:, tasks]),
                ]
            )

        return np.hstack(by_block(work, population, scenario.data, scenario.past))
