"""Part-worths that follow the order of an attribute's levels, for every person."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.data.formula import Design
from smchoice.errors import ChoiceDataError, as_list, check_option, did_you_mean
from smchoice.expressions import total
from smchoice.utility.base import Utility
from smchoice.utility.terms import Wrapper

STEPS = {"increasing": "lognormal", "decreasing": "neg_lognormal"}


def read_ordered(ordered: Any, design: Design, frame: pd.DataFrame) -> dict[str, str]:
    """The keyword ``ordered=``, as the distribution of the steps in each term."""
    if not isinstance(ordered, Mapping):
        raise ChoiceDataError("ordered= must give directions, as in {'price': 'decreasing'}.")
    factors = {t.name: design.factors[t.name] for t in design.terms if t.name in design.factors}
    known = {f.sole_column: f for f in factors.values()} | factors
    found = {}
    for name, direction in ordered.items():
        check_option("direction", direction, STEPS)
        if name is None or name not in known:
            raise ChoiceDataError(
                f"{name!r} in ordered= is not an attribute of the model. "
                f"{did_you_mean(name, factors)}"
            )
        factor, columns = known[name], design.positions(known[name].code, "ordered=")
        uses = [
            r
            for r in design.recipes
            if any(set(design.factors[c].variables) & set(factor.variables) for c in r)
        ]
        n_steps = len(design.coding(factor.code)[0]) - 1 if factor.levels else 1
        if len(uses) != len(columns) or len(columns) != n_steps:
            raise ChoiceDataError(
                f"ordered= needs {name!r} to be in one term alone, as a number or as levels with a "
                "base. For differences between persons use means=."
            )
        is_listed = (
            "levels" in factor.code
            or not factor.sole_column
            or frame[factor.sole_column].dtype == "category"
        )
        if isinstance((factor.levels or [0])[0], str) and not is_listed:
            raise ChoiceDataError(
                f"The levels of {name!r} are text, so their order is unknown. Write "
                f"C({factor.sole_column}, levels=[...]), or make it a pandas Categorical."
            )
        found[factor.code] = STEPS[direction]
    return found


def with_steps(random: Any, steps: dict[str, str], design: Design) -> dict[str, Any]:
    """``random=`` with the ordered terms' distributions, in place of the normal."""
    if not hasattr(random, "items"):
        random = {
            name: "lognormal" if name == "scale" else "normal"
            for name in as_list("random=", random)
        }
    own = {
        name for term in design.terms if term.name in steps for name in [term.name, *term.columns]
    }
    for name in own & set(random):
        if random[name] not in ("normal", steps.get(name)):
            raise ChoiceDataError(
                f"ordered= decides the distribution of {name!r}. Leave it 'normal'."
            )
    return {name: family for name, family in random.items() if name not in own} | steps


class Ordered(Wrapper):
    """The coefficients of some categoricals are the steps from each level to the next."""

    def __init__(self, inner: Utility, terms: list[str]):
        super().__init__(inner)
        self.to_columns, self._names = np.eye(len(inner.names)), list(inner.names)
        for term in terms:
            (levels, coding), own = (
                self.design.coding(term),
                self.design.positions(term, "ordered="),
            )
            self.to_columns[np.ix_(own, own)] = np.linalg.inv(np.diff(coding, axis=0))
            for k, lower, upper in zip(own, levels, levels[1:], strict=False):
                self._names[k] = f"{term}[{lower} to {upper}]"

    @property
    def names(self) -> list[str]:
        return self._names

    def formula(self, b: Mapping[str, Any], x: Mapping[str, Any]) -> Any:
        steps = [b[name] for name in self.names]
        sums = [total([row[k] * steps[k] for k in np.flatnonzero(row)]) for row in self.to_columns]
        return self.inner.formula({**b, **dict(zip(self.inner.names, sums, strict=True))}, x)

    def start(self, fit_columns: Callable[[Utility], Array]) -> Array:
        return np.linalg.solve(self.to_columns, self.inner.start(fit_columns))

    @property
    def reported_names(self) -> list[str]:
        return self.inner.names

    def reported(self, coefficients: Array) -> Array:
        size, summed = len(self.names), coefficients.copy()
        summed[:, :size] = np.einsum("km,pm...->pk...", self.to_columns, coefficients[:, :size])
        return summed
