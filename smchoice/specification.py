"""A utility and a choice rule, composed: a person's choices at given coefficients.

That one function is all that any kind of tastes needs. It comes in NumPy for a few vectors of
coefficients, and compiled for many.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from smchoice.arrays import Array, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import ChoiceDataError
from smchoice.estimation.likelihood import SCORE, Evaluation
from smchoice.parallel import in_threads
from smchoice.rules.base import ChoiceRule, Loglike
from smchoice.rules.logit import LogitRule
from smchoice.utility.base import Utility
from smchoice.utility.linear import LinearUtility

if TYPE_CHECKING:
    from smchoice.kernels.person import Panel

BLOCK_CELLS = 100_000  # A block's tables and their temporaries stay in the processor's cache.
FEW_TASTES = 30  # Up to this many are a distribution in themselves; more are draws from one.


@dataclass(frozen=True, eq=False)
class Specification:
    """A vector of coefficients holds the utility's, and then the rule's parameters.

    Many vectors come as ``coefficients`` of shape (persons or 1, coefficients, tastes), with
    ``weights`` of shape (persons or 1, tastes). The rule's parameters are the same in all.
    """

    utility: Utility
    rule: ChoiceRule

    @cached_property
    def names(self) -> list[str]:
        return [*self.utility.names, *self.rule.parameters]

    @cached_property
    def n_utility(self) -> int:
        """How many of the coefficients are the utility's."""
        return len(self.utility.names)

    @property
    def is_linear(self) -> bool:
        """Whether each coefficient simply multiplies its column."""
        return type(self.utility) is LinearUtility

    def loglike(
        self, data: ChoiceData, weights: Array, coefficients: Array, order: int
    ) -> Evaluation:
        """Each task's log-likelihood at one vector of coefficients, with its derivatives."""
        own, params = np.split(coefficients, [self.n_utility])
        size = len(coefficients)
        values, scores = np.empty(data.n_tasks), np.empty((size, data.n_tasks * (order >= SCORE)))

        def work(block: tuple[slice, ChoiceData]) -> Array:
            tasks, part = block
            utility = self.utility.at(part, own, order)
            with np.errstate(all="ignore"):  # A search steps back from what is not finite.
                found: Loglike = self.rule.loglike(
                    part, utility.value, utility.first, params, weights[tasks], order
                )
                hessian = np.zeros((size, size)) + found.hessian
                for (k, m), second in utility.second.items():
                    term = (second * found.by_utility) @ spread(weights[tasks], part.task_starts)
                    hessian[k, m] = hessian[m, k] = hessian[k, m] + term
            values[tasks] = np.where(np.isnan(found.values), -np.inf, found.values)
            if order >= SCORE:
                scores[:, tasks] = found.scores
            return hessian

        hessian = sum(
            in_threads(work, data.blocks(max(BLOCK_CELLS / size, 2_000))), np.zeros((size, size))
        )
        return Evaluation(weights, values, scores.T, hessian)

    def linearised(self, data: ChoiceData, coefficients: Array) -> ChoiceData:
        """The data with the utility's derivatives for columns, as the checks of a logit need."""
        if self.is_linear:
            return data
        return replace(data, x=self.utility.at(data, coefficients[: self.n_utility], SCORE).first)

    def rule_params(self, coefficients: Array) -> Array:
        """The rule's parameters among many vectors of coefficients."""
        return coefficients[0, self.n_utility :, 0]

    def is_compiled_for(self, n_tastes: int) -> bool:
        """Whether `probabilities` averages over so many tastes without holding rows x tastes."""
        is_logit = self.utility.is_linear_in_columns and type(self.rule) is LogitRule
        return is_logit and n_tastes > FEW_TASTES

    def probabilities(self, data: ChoiceData, coefficients: Array, weights: Array) -> Array:
        """Each row's probability, averaged over its person's tastes."""
        if self.is_compiled_for(weights.shape[1]):
            from smchoice.kernels import person  # numba takes a while to import.

            beta = self.utility.beta(coefficients)
            return person.average_logit(person.Panel(*_arrays(data, data.relative)), beta, weights)
        utility = self.utility.values(data, coefficients)
        each = self.rule.probabilities(data, utility, self.rule_params(coefficients))
        return (each * by_row(weights, data)).sum(axis=0)

    def expected_maximum(self, data: ChoiceData, coefficients: Array) -> Array:
        """The expected highest utility, of shape (tastes, tasks)."""
        utility = self.utility.values(data, coefficients, data.x)
        return self.rule.expected_maximum(data, utility, self.rule_params(coefficients))

    def panel(self, data: ChoiceData) -> "Panel":
        """The data and the model as the kernels take them."""
        from smchoice.kernels import person

        if type(self.rule) is not LogitRule or not self.utility.is_linear_in_columns:
            raise ChoiceDataError(
                f"{type(self.rule).__name__} has no compiled form, which tastes that vary need."
            )
        program = None if self.is_linear else self._program
        return person.Panel(*_arrays(data, data.relative), program)

    @cached_property
    def _program(self) -> Any:
        from smchoice.utility.program import column_program

        return column_program(self.utility)


def by_row(weights: Array, data: ChoiceData) -> Array:
    """Weights of (persons or 1, tastes) so that they broadcast to (tastes, rows)."""
    return weights.T if len(weights) == 1 else spread(weights.T, data.person_rows)


def _arrays(data: ChoiceData, columns: Array) -> tuple[Array, Array, Array, Array]:
    # Another memory layout would make numba compile the kernels anew.
    arrays = columns, data.task_starts, data.person_starts, data.base_rows
    a, b, c, d = (np.require(array, requirements=["C", "W"]) for array in arrays)
    return a, b, c, d
