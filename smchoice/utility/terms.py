"""What a formula and its keywords wrap around a utility: curves, offsets and scales."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.expressions import total
from smchoice.utility.base import Derivatives, Utility
from smchoice.utility.linear import LinearUtility


class Wrapper(Utility):
    """A utility that is built on another, and may have ``own`` parameters after the other's."""

    def __init__(self, inner: Utility, own: Mapping[str, float] | None = None):
        super().__init__(inner.design)
        self.inner, self.own = inner, own or {}
        self.parameters = {**inner.parameters, **self.own}

    @property
    def names(self) -> list[str]:
        return [*self.inner.names, *self.own]

    def start(self, fit_columns: Callable[[Utility], Array]) -> Array:
        return np.append(self.inner.start(fit_columns), list(self.own.values()))

    def problems(self, coefficients: Array) -> list[str]:
        return self.inner.problems(coefficients)


class Curved(Wrapper):
    """``parameters=``: each column is multiplied by the curves in its term."""

    def __init__(self, inner: Utility):
        super().__init__(inner, inner.design.parameters)

    def formula(self, b: Mapping[str, Any], x: Mapping[str, Any]) -> Any:
        design = self.design
        pairs = zip(design.names, design.recipes, strict=False)
        return self.inner.formula(b, {name: design.value(name, how, b, x) for name, how in pairs})

    def start(self, fit_columns: Callable[[Utility], Array]) -> Array:
        return fit_columns(self)


class Offset(Wrapper):
    """``offset(...)``: terms without a coefficient."""

    def formula(self, b: Mapping[str, Any], x: Mapping[str, Any]) -> Any:
        design = self.design
        offsets = [design.value(term.name, term.recipes[0], b, x) for term in design.offsets]
        return total([self.inner.formula(b, x), *offsets])

    def at(self, data: ChoiceData, coefficients: Array, order: int) -> Derivatives:
        if type(self.inner) is not LinearUtility:
            return super().at(data, coefficients, order)
        beta = np.append(coefficients, np.ones(len(self.design.offsets)))
        relative = data.relative[: len(beta)]
        return Derivatives(np.einsum("k,kr->r", beta, relative), relative[: len(coefficients)], {})


class Scaled(Wrapper):
    """``scale=``: utility times ``exp(z @ gamma)`` (Swait and Louviere 1993)."""

    def __init__(self, inner: Utility):
        super().__init__(inner, {name: 0.0 for term in inner.design.scale for name in term.columns})

    def formula(self, b: Mapping[str, Any], x: Mapping[str, Any]) -> Any:
        return np.exp(total([b[name] * x[name] for name in self.own])) * self.inner.formula(b, x)


class PersonScale(Wrapper):
    """Utility times a ``scale`` of which only the spread is identified (Fiebig et al. 2010)."""

    def __init__(self, inner: Utility):
        super().__init__(inner, {"scale": 1.0})

    def formula(self, b: Mapping[str, Any], x: Mapping[str, Any]) -> Any:
        return b["scale"] * self.inner.formula(b, x)
