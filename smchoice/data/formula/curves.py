"""Factors that hold parameters, such as ``boxcox(time, power)``.

Tracing such a factor parts it in two: the data that it meets, which become rows of the design,
and the steps that combine them with the parameters, which the utility repeats.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from smchoice import expressions
from smchoice.arrays import Array
from smchoice.data.formula.expression import Variables
from smchoice.data.formula.factors import FACTOR_KEYS, Factor
from smchoice.errors import ChoiceDataError, a_few, did_you_mean
from smchoice.storage import schema


def read_parameters(given: Any, columns: Sequence[Any]) -> dict[str, float]:
    """The keyword ``parameters=``, checked."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise ChoiceDataError("parameters= must give a start for each name, as in {'power': 1}.")
    for name, start in given.items():
        if not str(name).isidentifier():
            raise ChoiceDataError(
                f"{name!r}, in parameters=, is not a name that a formula can use."
            )
        if name in columns:
            raise ChoiceDataError(
                f"{name!r} is both a parameter and a column of the data. Rename one of them."
            )
        if not isinstance(start, int | float | np.number) or not math.isfinite(start):
            raise ChoiceDataError(f"The start of {name!r}, {start!r}, must be a finite number.")
    return {name: float(start) for name, start in given.items()}


def check_all_used(parameters: Mapping[str, float], factors: Mapping[str, Factor]) -> None:
    """Refuse a parameter that no factor holds."""
    used = [name for f in factors.values() if isinstance(f, Curve) for name in f.starts]
    if unused := [name for name in parameters if name not in used]:
        raise ChoiceDataError(
            f"{a_few(unused)}, in parameters=, is not used in the formula. A term's own "
            f"coefficient needs no entry there. {did_you_mean(unused[0], used) if used else ''}"
        )


@schema("curve", FACTOR_KEYS + " starts steps")
@dataclass
class Curve(Factor):
    """A factor with parameters. Its values are a column of ones, and then the data that it meets.

    Attributes
    ----------
    starts : dict
        Its parameters, and their starting values.
    steps : list
        From `expressions.record`; an input is a parameter's name or the position of some data.
    """

    starts: dict[str, float] = field(default_factory=dict)
    steps: list[Any] = field(default_factory=list)

    @property
    def n_inputs(self) -> int:
        """How many columns of data it meets."""
        return sum(operation == "input" and key[0] == "array" for operation, key in self.steps)

    def at(self, parameters: Mapping[str, Any], data: Sequence[Any]) -> Any:
        """Its value for these parameters and data, which may be numbers, arrays or nodes."""
        return expressions.replay(
            self.steps, lambda key: (data if key[0] == "array" else parameters)[key[1]]
        )

    def _trace(self, variables: Variables) -> Any:
        graph = expressions.Graph()
        return super().compute(variables, {n: graph.input(("parameter", n)) for n in self.starts})

    def compute(self, variables: Variables, stand_ins: Any = None) -> Array:
        if self.memory is None:  # The first run tries out parts, which would reorder the steps.
            self._trace(variables)
        value, n_rows = self._trace(variables), len(variables[self.variables[0]])
        if not isinstance(value, expressions.Node):
            raise ChoiceDataError(f"{self.code!r} in the formula must give one number a row.")
        steps, arrays = expressions.record(value)
        if any(np.shape(x) != (n_rows,) or np.asarray(x).dtype.kind not in "biuf" for x in arrays):
            raise ChoiceDataError(
                f"{self.code!r} must combine its parameters with one number a row."
            )
        is_learning, self.steps = not self.steps, self.steps or steps
        if not expressions.are_alike(steps, self.steps):
            raise ChoiceDataError(
                f"{self.code!r} in the formula no longer does what it did at estimation. Restore "
                "your function, and let it treat each row by itself."
            )
        table = np.array([np.ones(n_rows), *arrays], float)
        is_gap = ~np.isfinite(table)
        if is_learning or is_gap.any():
            has_value = np.isfinite(self.at(self.starts, list(table[1:])))
            if is_learning and (count := np.sum(~has_value & ~is_gap.any(axis=0))):
                raise ChoiceDataError(
                    f"{self.code!r} is not finite in {count:,} rows at the start {self.starts}. "
                    "Start elsewhere; or if it is a logarithm, root or power of a negative "
                    "number, set those rows aside with np.where."
                )
            table[is_gap & has_value] = 0  # These lie in a branch of np.where that is not taken.
        return table.T
