"""Elasticities, diversion ratios and marginal effects."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis import effects
from smchoice.analysis.market import read_scenario
from smchoice.analysis.scenario import Dealt, Scenario, product_index
from smchoice.analysis.tastes import Population
from smchoice.analysis.uncertainty import recentred
from smchoice.analysis.variables import variables_of
from smchoice.arrays import Array, spread
from smchoice.errors import ChoiceDataError, as_list, check_alpha, check_option
from smchoice.results.market import labels_of
from smchoice.results.population import PopulationResults


class MarginalEffects(pd.DataFrame):
    """A table of estimates that also answers to the names of statsmodels' marginal effects."""

    def summary_frame(self) -> pd.DataFrame:
        """The table as a plain DataFrame."""
        return pd.DataFrame(self)

    summary = summary_frame

    @property
    def margeff(self) -> pd.Series:
        """The effects."""
        return self["estimate"]

    @property
    def margeff_se(self) -> pd.Series:
        """Their standard errors."""
        return self["se"]


class EffectResults(PopulationResults):
    """How shares respond to the variables."""

    def _estimate_effect(
        self, scenario: Scenario, quantity: Callable[[Any], Array], alpha: float
    ) -> pd.DataFrame:
        """Like `_estimate`, but with many persons the interval's width comes from fewer draws.

        An effect takes many passes over the data, and its uncertainty repeats each many times.
        """
        hand, best = Dealt.hand_for(scenario), self._population()
        if scenario.past is not None or 4 * hand > best.tastes(scenario.data).weights.shape[1]:
            return self._estimate(quantity, alpha, is_costly=scenario.is_costly)
        table = self._estimate(
            lambda population: quantity(Dealt(population, hand)),
            alpha,
            is_costly=scenario.is_costly,
        )
        return recentred(table, quantity(best))

    def _square_table(
        self,
        response: effects.Response,
        quantity: Callable[[Population], Array],
        uncertainty: bool,
        alpha: float,
    ) -> pd.DataFrame:
        responding = labels_of(response.scenario).rename("responds")
        changing = response.changing.rename("changes")
        if uncertainty:
            index = product_index(response.levels, responding, changing)
            return self._estimate_effect(response.scenario, quantity, alpha).set_axis(index)
        values = self._value(quantity).reshape(-1, len(changing))
        return pd.DataFrame(values, product_index(response.levels, responding), changing)

    def elasticities(
        self,
        variable: Any,
        data: Any = None,
        *,
        conditional: bool = False,
        uncertainty: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """By how many percent each share changes when one product's variable rises by 1%.

        The change passes through the formula, so transforms and interactions count.

        Parameters
        ----------
        variable : str
            A column of the data. One that describes the person changes for "all" products at
            once. A categorical goes from its base to each other level, and the table has the
            proportional change in shares, with a block of rows for each level.
        data : DataFrame, optional
            A market, or long data, whose expected totals respond. The default is the estimation
            sample.
        conditional, alpha
            As in `shares`.
        uncertainty : bool
            Give a row for each cell, with ``estimate``, ``se``, ``lower`` and ``upper``.

        Returns
        -------
        DataFrame
            A row for the product that responds and a column for the one that changes. An outside
            option has a row, but no column.
        """
        scenario = read_scenario(self.model, data, conditional)
        found = effects.response(self.model, scenario, self._population(), variable, True)
        return self._square_table(found, partial(found.effects, relative=True), uncertainty, alpha)

    def diversion_ratios(
        self,
        variable: Any,
        data: Any = None,
        *,
        conditional: bool = False,
        uncertainty: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        r"""Of the sales that a product loses when its variable worsens, where each part goes.

        .. math:: D_{jk} = -(\partial S_j / \partial x_k) / (\partial S_k / \partial x_k)

        The arguments and the table are those of `elasticities`. The diagonal is 0, so each
        column sums to one.
        """
        scenario = read_scenario(self.model, data, conditional)
        found = effects.response(self.model, scenario, self._population(), variable)
        if found.positions is None:
            raise ChoiceDataError(
                f"{variable!r} describes the person, so no one product loses by it. See "
                "elasticities or get_margeff."
            )
        return self._square_table(found, found.diversion, uncertainty, alpha)

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        *,
        dummy: bool = False,
        variables: Any = None,
        data: Any = None,
        alpha: float = 0.05,
    ) -> MarginalEffects:
        """The effect of each variable on each alternative's probability, own and cross.

        A categorical gets the discrete change from its base to each other level.

        Parameters
        ----------
        at : {"overall", "mean"}
            The average of the effects over tasks; or the effect in one task that has each
            alternative's mean values, with categoricals at their frequencies.
        method : {"dydx", "eyex", "dyex", "eydx"}
            As in statsmodels, "e" marks a change in the logarithm: of each task's probability,
            or of the variable.
        dummy : bool
            Give numbers that are all 0 or 1 a discrete change too.
        variables : str or list of str, optional
            The default is all of the model's, but for ``alt``.
        data : DataFrame, optional
            A market or long data; the default is the estimation sample.
        alpha : float
            0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper``, indexed by the variable, the alternative
            that responds and the one that changes ("all" if the variable describes the person).
            Without ``alt`` there is one row a variable: the average effect of an alternative's
            value on its own probability.
        """
        check_option("at", at, ["overall", "mean"])
        check_option("method", method, ["dydx", "eyex", "dyex", "eydx"])
        check_alpha(alpha)
        model, tables = self.model, []
        if variables is None:
            variables = [name for name in variables_of(model) if name != model.roles.alt]
        scenario = read_scenario(model, data)
        scenario = effects.at_means(model, scenario, dummy) if at == "mean" else scenario
        for name in as_list("variables=", variables):
            found = effects.response(
                model, scenario, self._population(), name, method.endswith("ex"), dummy
            )
            found = effects.averaged(found, model) if at == "mean" else found
            tables.append(self._effects_table(found, name, method.startswith("ey"), at, alpha))
        if not any(map(len, tables)):
            raise ChoiceDataError("No variable is left to change. See shares.")
        return MarginalEffects(pd.concat([table for table in tables if len(table)]))

    def _effects_table(
        self, found: effects.Response, name: Any, relative: bool, at: str, alpha: float
    ) -> pd.DataFrame:
        scenario, quantity = (
            found.scenario,
            partial(
                found.effects, relative=relative and at == "mean", of_logs=relative and at != "mean"
            ),
        )
        names = [name] if found.levels is None else [f"{name}[T.{k}]" for k in found.levels]
        index = pd.Index(names, name="variable")
        if scenario.labels is not None:
            cells = scenario.labels.rename("responds"), found.changing.rename("changes")
            table = self._estimate_effect(scenario, quantity, alpha)
            return table.set_axis(product_index(index, *cells))
        if found.positions is None:
            return pd.DataFrame()  # Without labels it moves no alternative in particular.
        # Each position's effect is an average over all tasks, also those with fewer rows.
        weights = spread(scenario.task_shares, scenario.data.task_starts)
        presence = np.bincount(scenario.products, weights)[found.positions]

        def own(population: Population) -> Array:
            diagonal = quantity(population)[:, found.positions, np.arange(len(presence))]
            return (diagonal * (presence if relative else 1)).sum(axis=1) / presence.sum()

        return self._estimate_effect(scenario, own, alpha).set_axis(index)
