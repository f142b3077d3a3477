"""A formula's factors, such as ``price``, ``C(ram)`` and ``center(time)``, and their values."""

import ast
import builtins
import importlib
import types
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from smchoice.arrays import Array
from smchoice.data import columns
from smchoice.errors import ChoiceDataError, a_few, did_you_mean

_ALWAYS_KNOWN = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}
_ALWAYS_KNOWN["np"] = np

Variables = dict[Any, pd.Series]


class NotFinite(Exception):
    """An expression, such as ``np.log(price)``, has no value in some rows."""

    def __init__(self, code: str, rows: Array):
        self.code, self.rows = code, rows


class Levels(NamedTuple):
    """The value of a categorical factor."""

    codes: Array
    levels: list[Any]
    contrast: Any = None


@dataclass
class Factor:
    """One expression of a formula, with all that is needed to evaluate it on new data.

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
    levels : list or None
        A categorical's levels in the estimation sample.
    memory : dict or None
        The columns from which a transform such as ``center`` learned its state.
    """

    code: str
    variables: list[Any]
    is_column: bool = True
    names: dict[str, Any] = field(default_factory=dict)
    imports: dict[str, list[str]] = field(default_factory=dict)
    levels: list[Any] | None = None
    memory: Variables | None = None

    @classmethod
    def find(cls, code: str, frame: pd.DataFrame, namespace: Any) -> "Factor":
        """Resolve the names in an expression to columns, or else to the caller's objects."""
        try:
            tree = ast.parse(code, mode="eval").body
        except SyntaxError:
            raise ChoiceDataError(
                f"{code!r} in the formula is not a Python expression. For a column name with "
                f"spaces or symbols write Q({code.strip('` ')!r})."
            ) from None
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        local = {node.id for node in nodes if isinstance(node.ctx, ast.Store)}
        local |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        variables = [
            call.args[0].value
            for call in calls
            if getattr(call.func, "id", "") == "Q" and isinstance(call.args[0], ast.Constant)
        ]
        names = {}
        for node in nodes:
            name, is_called = node.id, any(call.func is node for call in calls)
            if name in local:
                continue
            if name in frame.columns and not is_called:
                variables.append(name)
            elif node is tree:
                columns.no_such_column(name, frame, "the formula")
            elif name in namespace and not (
                name in _ALWAYS_KNOWN and not callable(namespace[name])
            ):
                names[name] = namespace[name]
            elif name not in _ALWAYS_KNOWN and not hasattr(builtins, name):
                _unknown_name(name, code, frame, is_called)
        for name, value in names.items():
            # It could not follow the rows through sorting, nor into new data.
            if isinstance(value, pd.DataFrame) or np.shape(value if _is_array(value) else 0)[
                :1
            ] == (len(frame),):
                raise ChoiceDataError(
                    f"{name!r} in the formula is a variable of yours, not a column. Put it in the "
                    "data, and name the column."
                )
        return cls(code, list(dict.fromkeys(variables)), isinstance(tree, ast.Name), names)

    def _prepare(self) -> dict[str, Any]:
        """patsy's state for the expression, before any transform has seen data."""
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
        state: dict[str, Any] = {}
        environment = patsy.EvalEnvironment([names, _ALWAYS_KNOWN])
        state["n_passes"] = patsy.EvalFactor(self.code).memorize_passes_needed(state, environment)
        return state

    @cached_property
    def _state(self) -> dict[str, Any]:
        state, factor = self._prepare(), patsy.EvalFactor(self.code)
        for number in range(state["n_passes"]):
            factor.memorize_chunk(state, number, self.memory)
            factor.memorize_finish(state, number)
        return state

    def compute(self, variables: Variables) -> Any:
        """The raw value of the expression."""
        if self.is_column:
            return variables[self.variables[0]]
        used = {name: variables[name] for name in self.variables}
        if self.memory is None:
            self.memory = used if self._prepare()["n_passes"] else {}
        try:
            with np.errstate(all="ignore"):
                return patsy.EvalFactor(self.code).eval(self._state, used)
        except ChoiceDataError:
            raise
        except Exception as error:  # The user's own code runs here, and may raise anything.
            self._check_text(used)
            reason = error.__cause__ or error
            shadowed = [name for name in used if name in _ALWAYS_KNOWN]
            advice = f" Rename the column {shadowed[0]!r}." if shadowed else ""
            raise ChoiceDataError(
                f"{self.code!r} in the formula cannot be computed: {reason}.{advice}"
            ) from None

    def _check_text(self, variables: Variables) -> None:
        for name in self.variables:
            if columns.is_text(variables[name]):
                columns.check_not_numbers(variables[name])

    def evaluate(self, variables: Variables, n_rows: int, learn: bool = False) -> Array | Levels:
        """The factor as numbers of shape (columns, rows), or as levels.

        With ``learn``, these data decide which of the two it is, and the levels.
        """
        value = self.compute(variables)
        contrast, levels, is_wrapped = None, None, hasattr(value, "contrast")
        if is_wrapped:
            value, contrast, levels = value.data, value.contrast, value.levels
        if np.shape(value)[:1] != (n_rows,) or np.ndim(value) > 2:
            raise ChoiceDataError(f"{self.code!r} in the formula does not give a value a row.")
        if np.ndim(value) == 2:
            return self._finite(np.asarray(value, dtype=float).T)
        value = pd.Series(value, name=self.variables[0] if self.is_column else self.code)
        if not self.is_column:
            missing = columns.is_missing(value)
            if missing.any():
                raise NotFinite(self.code, missing)
            value = columns.plain(value)
        if learn and (is_wrapped or value.dtype.kind not in "iuf"):
            self._learn_levels(value, levels, variables, is_wrapped)
        if self.levels is None:
            return columns.as_numbers(value)[None]
        return Levels(self._codes(value, self.levels), self.levels, contrast)

    def _finite(self, values: Array) -> Array:
        if not np.isfinite(values).all():
            raise NotFinite(self.code, np.asarray(~np.isfinite(values).all(axis=0)))
        return values

    def _learn_levels(
        self, value: pd.Series, levels: Any, variables: Variables, is_wrapped: bool
    ) -> None:
        if columns.is_text(value) and not is_wrapped:
            self._check_text(variables)
        if value.dtype.kind in "mM" and not is_wrapped:
            raise ChoiceDataError(
                f"{self.code!r} holds dates or durations. Convert it to numbers, or write "
                f"C({self.code}) for a dummy each."
            )
        if levels is None:
            is_flag = value.dtype.kind == "b"
            levels = [False, True] if is_flag else columns.as_labels(value)[1].tolist()
        self.levels = list(levels)

    def _codes(self, value: pd.Series, levels: list[Any]) -> Array:
        codes, seen = pd.factorize(value)
        # A level fitted as 16 may come back typed as "16".
        position = {str(level): k for k, level in enumerate(levels)}
        position |= {level: k for k, level in enumerate(levels)}
        found = np.array([position.get(x, position.get(str(x), -1)) for x in seen.tolist()])
        if (found < 0).any():
            unknown = seen[found < 0]
            raise ChoiceDataError(
                f"{self.code!r} has the level {a_few(unknown)}, which the fit never saw, so it "
                f"has no coefficient. {did_you_mean(unknown[0], levels)}"
            )
        return found[codes]

    def state(self) -> dict[str, Any]:
        """The factor as plain data. Functions and modules are saved by name."""
        names, imports = {}, dict(self.imports)
        for name, value in self.names.items():
            if isinstance(value, types.ModuleType):
                imports[name] = [value.__name__, ""]
            elif isinstance(value, np.ufunc):
                imports[name] = ["numpy", value.__name__]
            elif _is_array(value) or np.isscalar(value) or isinstance(value, dict | set | None):
                names[name] = value
            elif getattr(value, "__qualname__", "").isidentifier():
                imports[name] = [value.__module__, value.__qualname__]
            else:
                imports[name] = ["__main__", name]
        kept = ("code", "variables", "is_column", "levels", "memory")
        return {key: getattr(self, key) for key in kept} | {"names": names, "imports": imports}


def _is_array(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray | pd.Series | pd.Index | pd.Categorical)


def _unknown_name(name: str, code: str, frame: pd.DataFrame, is_called: bool) -> None:
    for column in map(str, frame.columns):
        if not column.isidentifier() and column.replace(" ", "") in code.replace(" ", ""):
            raise ChoiceDataError(f"To use the column {column!r} in a formula write Q({column!r}).")
    if is_called:
        advice = f"Write np.{name}." if hasattr(np, name) else did_you_mean(name, _ALWAYS_KNOWN)
        raise ChoiceDataError(f"The formula calls {name!r}, which is not defined. {advice}")
    columns.no_such_column(name, frame, "the formula")
