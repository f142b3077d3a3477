"""Running a formula's Python expression, on the estimation sample and later on new data."""

import ast
import importlib
import types
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import patsy

from smchoice.data import columns, text
from smchoice.data.formula.names import ALWAYS_KNOWN, ARRAYS, column_in, is_call, parse, resolve
from smchoice.errors import ChoiceDataError

Variables = dict[Any, pd.Series]


@dataclass
class Expression:
    """An expression, with all that is needed to compute it on new data.

    Attributes
    ----------
    code : str
        The expression.
    variables : list
        The columns that it reads.
    is_column : bool
        Whether it is simply that column.
    names : dict
        The caller's functions and constants that it uses.
    imports : dict
        For a loaded model, where to find the functions among those.
    memory : dict or None
        The columns from which a transform such as ``center`` learned its state.
    pinned : str or None
        The code, with summaries such as ``price.mean()`` replaced by constants in ``names``.
    """

    code: str
    variables: list[Any]
    is_column: bool = True
    names: dict[str, Any] = field(default_factory=dict)
    imports: dict[str, list[str]] = field(default_factory=dict)
    memory: Variables | None = None
    pinned: str | None = None

    @classmethod
    def find(cls, code: str, frame: pd.DataFrame, namespace: Any) -> Self:
        """Resolve the names in an expression to columns, or else to the caller's objects."""
        if code in frame.columns:
            return cls(code, [code])
        variables, names = resolve(code, frame, namespace)
        if not variables:
            raise ChoiceDataError(f"{code!r} in the formula uses no column of the data.")
        return cls(code, variables, column_in(parse(code)) is not None, names)

    @property
    def sole_column(self) -> Any:
        """The column in ``name`` or ``C(name, ...)``; None for any other expression."""
        if self.is_column:
            return self.variables[0]
        tree: Any = parse(self.code)
        name = column_in(tree.args[0]) if is_call(tree, "C") else None
        return name if name in self.variables else None

    def compute(self, variables: Variables, stand_ins: dict[str, Any] | None = None) -> Any:
        """The raw value, with ``stand_ins`` for parameters. The first data teach it its state."""
        if self.is_column:
            return variables[self.variables[0]]
        used = {name: variables[name] for name in self.variables}
        if "*" in self.code and not self.code.startswith("C("):  # Integers overflow in silence.
            used |= {name: x.astype(float) for name, x in used.items() if x.dtype.kind in "iu"}
        environment, known = self._environment, used | (stand_ins or {})
        try:
            with np.errstate(all="ignore"):
                if self.memory is None:
                    self._pin_summaries(environment, known)
                    self.memory = used if self._blank_state()["n_passes"] else {}
                return self._factor.eval(self._state, known)
        except MemoryError:
            raise
        except Exception as error:  # The user's own code runs here, and may raise anything.
            self._check_not_numbers(used)
            shadowed = [name for name in used if name in ALWAYS_KNOWN]
            advice = f" Rename the column {shadowed[0]!r}." if shadowed else ""
            raise ChoiceDataError(
                f"{self.code!r} in the formula cannot be computed: "
                f"{str(error.__cause__ or error).rstrip('.')}.{advice}"
            ) from None

    def _check_not_numbers(self, variables: Variables) -> None:
        for name in self.variables:
            if columns.is_text(variables[name]):
                text.check_not_numbers(*columns.as_labels(variables[name]))

    @property
    def _environment(self) -> patsy.EvalEnvironment:
        names = dict(self.names)
        for name, (module, attribute) in self.imports.items():
            try:
                found = importlib.import_module(module)
                names[name] = getattr(found, attribute) if attribute else found
            except (ImportError, AttributeError):
                raise ChoiceDataError(
                    f"The formula uses {name!r}, which was not saved with the results. Define "
                    f"{attribute or module!r} as it was at estimation to use new data."
                ) from None
        return patsy.EvalEnvironment([names, ALWAYS_KNOWN])

    @property
    def _factor(self) -> patsy.EvalFactor:
        return patsy.EvalFactor(self.pinned or self.code)

    def _blank_state(self) -> dict[str, Any]:
        """patsy's state for the expression, before any transform has seen data."""
        state: dict[str, Any] = {}
        state["n_passes"] = self._factor.memorize_passes_needed(state, self._environment)
        return state

    @cached_property
    def _state(self) -> dict[str, Any]:
        state, factor = self._blank_state(), self._factor
        for number in range(state["n_passes"]):
            factor.memorize_chunk(state, number, self.memory)
            factor.memorize_finish(state, number)
        return state

    def _pin_summaries(self, environment: patsy.EvalEnvironment, used: Variables) -> None:
        """Make ``price / price.mean()`` divide new prices by the estimation sample's mean."""
        finder = _SummaryFinder(environment, used)
        tree = finder.generic_visit(parse(self.code))
        if finder.summaries:
            self.pinned, self.names = ast.unparse(tree), self.names | finder.summaries

    def for_saving(self) -> Self:
        """The expression with its functions and modules given by name."""
        names, imports = {}, dict(self.imports)
        for name, value in self.names.items():
            if isinstance(value, types.ModuleType):
                imports[name] = [value.__name__, ""]
            elif isinstance(value, np.ufunc) and value.__name__ in vars(np):
                imports[name] = ["numpy", value.__name__]
            elif np.isscalar(value) or isinstance(value, ARRAYS | range | dict | set | None):
                names[name] = value
            elif getattr(value, "__qualname__", "").isidentifier():
                imports[name] = [getattr(value, "__module__", "__main__"), value.__qualname__]
            else:
                imports[name] = ["__main__", name]
        return replace(self, names=names, imports=imports)


class _SummaryFinder(ast.NodeTransformer):
    """Replaces each call that gives a few numbers, rather than one a row, by a name."""

    def __init__(self, environment: patsy.EvalEnvironment, used: Variables):
        self.environment, self.used = environment, used
        self.summaries: dict[str, Any] = {}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        try:
            value = self.environment.eval(ast.unparse(node), inner_namespace=self.used)
        except Exception:  # The fault will show again in the whole expression, and be explained.
            value = None
        n_rows = len(next(iter(self.used.values())))
        is_few = isinstance(value, np.ndarray) and value.ndim == 1 and len(value) < n_rows
        if not (is_few or isinstance(value, int | float | np.number)):
            return self.generic_visit(node)
        name = f"_summary{len(self.summaries)}"
        self.summaries[name] = value
        return ast.Name(name)
