"""What the names in a formula's expression stand for: columns, or the caller's objects."""

import ast
import builtins
import copy
import types
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import patsy

from smchoice.data.limits import check_size
from smchoice.data.table import no_such_column
from smchoice.errors import ChoiceDataError, did_you_mean
from smchoice.expressions import boxcox

ALWAYS_KNOWN = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}
ALWAYS_KNOWN |= {"np": np, "boxcox": boxcox}

ARRAYS = list | tuple | np.ndarray | pd.Series | pd.Index | pd.Categorical
_INSTEAD = {
    "factor": "For categories write C(...).",
    "offset": "An offset is a whole term of the utility, as in 'choice ~ price + offset(2 * x)'.",
}


def parse(code: str, columns: Iterable[Any] = ()) -> ast.expr:
    """The expression's syntax tree. The ``columns`` help to explain one that has none."""
    try:
        return ast.parse(code, mode="eval").body
    except SyntaxError:
        _refuse_odd_column(code, columns)
        raise ChoiceDataError(
            f"{code!r} in the formula is not a Python expression. For a column name with "
            f"spaces or symbols write Q({code.strip('` ')!r})."
        ) from None


def is_call(node: ast.AST, function: str) -> bool:
    """Whether the node calls that function, with an argument."""
    return (
        isinstance(node, ast.Call) and getattr(node.func, "id", "") == function and bool(node.args)
    )


def column_in(node: Any) -> Any:
    """The name in ``name`` or ``Q("name")``; None for any other node."""
    if is_call(node, "Q"):
        return node.args[0].value if isinstance(node.args[0], ast.Constant) else None
    return node.id if isinstance(node, ast.Name) else None


def resolve(code: str, frame: pd.DataFrame, namespace: Any) -> tuple[list[Any], dict[str, Any]]:
    """The columns that an expression reads, and the caller's objects that it uses."""
    tree = parse(code, frame.columns)
    nodes = list(ast.walk(tree))
    for each in nodes:
        _check_syntax(each, code, len(frame), is_whole=each is tree)
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    words = [node for node in nodes if isinstance(node, ast.Name)]
    variables = [column_in(node) for node in nodes if is_call(node, "Q")]
    objects = {}
    for node in words:
        name = node.id
        if name in frame.columns and node not in called:
            variables.append(name)
        elif name in namespace and (name not in ALWAYS_KNOWN or callable(namespace[name])):
            objects[name] = _own_copy(name, namespace[name], frame, is_alone=node is tree)
        elif node is tree or not (name in ALWAYS_KNOWN or hasattr(builtins, name)):
            _refuse_unknown(name, code, frame, node in called)
    return [name for name in dict.fromkeys(variables) if name is not None], objects


def _own_copy(name: str, value: Any, frame: pd.DataFrame, is_alone: bool) -> Any:
    """The caller's object, safe from later edits. Data must be in the table instead."""
    is_array = isinstance(value, ARRAYS) and getattr(value, "ndim", 1) > 0
    if isinstance(value, pd.DataFrame) or (is_array and len(value) == len(frame)):
        # It could not follow the rows through sorting, nor into new data.
        raise ChoiceDataError(
            f"{name!r} in the formula is a variable of yours, not a column. Put the values in "
            "the data, and name the column alone, as in 'choice ~ price'."
        )
    if is_alone:
        no_such_column(name, frame, "the formula")
    return _frozen(value, {})


def _frozen(value: Any, seen: dict[int, Any]) -> Any:
    """A copy that later edits cannot reach. A script's function gets its own globals."""
    if id(value) in seen or isinstance(value, type | types.ModuleType):
        return seen.get(id(value), value)
    if not isinstance(value, types.FunctionType):
        with suppress(Exception):  # Some objects cannot be copied; `Factor.check_new` watches them.
            return copy.deepcopy(value)
        return value
    if value.__globals__.get("__package__"):  # A library's.
        return value
    scope = dict(value.__globals__)
    cells = tuple(types.CellType() for _ in value.__closure__ or ())
    seen[id(value)] = frozen = types.FunctionType(value.__code__, scope, None, None, cells)
    frozen.__defaults__ = _frozen(value.__defaults__, seen)
    frozen.__kwdefaults__ = _frozen(value.__kwdefaults__, seen)
    scope |= {name: _frozen(scope[name], seen) for name in value.__code__.co_names if name in scope}
    for cell, original in zip(cells, value.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            cell.cell_contents = _frozen(original.cell_contents, seen)
    frozen.__qualname__ = value.__qualname__
    return frozen


def _check_syntax(node: ast.AST, code: str, n_rows: int, is_whole: bool) -> None:
    """Refuse what patsy cannot run, or would take for something else than was meant."""
    match node:
        case ast.Lambda() | ast.comprehension():
            raise ChoiceDataError(
                f"A formula cannot hold a lambda or a comprehension, as in {code!r}. Give the "
                "function a name, or compute a column of the data."
            )
        case ast.BinOp(op=ast.BitXor(), right=ast.Constant()):
            power = ast.unparse(ast.BinOp(node.left, ast.Pow(), node.right))
            raise ChoiceDataError(f"In {code!r}, ^ is not a power. Write I({power}).")
        case ast.BinOp(op=ast.BitOr()) if is_whole:
            raise ChoiceDataError(
                f"A formula has no parts divided by |, as in {code!r}. For a coefficient by "
                "alternative write alt:income; for 'or', write I(a | b)."
            )
        case ast.keyword(arg="df", value=ast.Constant(value=int(width))):
            check_size({code: width}, n_rows)  # A spline builds all its columns at once.


def _refuse_odd_column(code: str, columns: Iterable[Any], word: str = "") -> None:
    """Point to ``Q`` if the code, which patsy has respaced, holds a column that is no name."""
    for column in sorted(map(str, columns), key=len, reverse=True):
        is_odd = not column.strip().isidentifier() and word in column
        if is_odd and column.replace(" ", "") in code.replace(" ", ""):
            raise ChoiceDataError(f"To use the column {column!r} in a formula write Q({column!r}).")


def _refuse_unknown(name: str, code: str, frame: pd.DataFrame, is_called: bool) -> NoReturn:
    _refuse_odd_column(code, frame.columns, name)
    if is_called:
        advice = f"Write np.{name}." if hasattr(np, name) else did_you_mean(name, ALWAYS_KNOWN)
        advice = _INSTEAD.get(name, advice)
        raise ChoiceDataError(f"The formula calls {name!r}, which is not defined. {advice}")
    no_such_column(name, frame, "the formula")
