"""Expression graphs, for exact derivatives of whatever is written in NumPy's arithmetic.

A function is traced: it is called once with a `Node` in the place of each number, and the nodes
record what is done to them. Derivatives are further nodes, by the chain rule.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from smchoice.errors import ChoiceDataError

OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "if_positive": lambda test, a, b: np.where(test > 0, a, b),
}


class NotDifferentiable(ChoiceDataError):
    """A traced function did something to a parameter that has no derivative here."""


class Node(NDArrayOperatorsMixin):
    """A constant, an input, or one of the `OPERATIONS` on earlier nodes.

    Attributes
    ----------
    value : float or key
        A constant's number, or an input's key.
    inputs : frozenset
        The keys of the inputs on which it depends.
    """

    __pandas_priority__ = __array_priority__ = 10_000  # So that a Series leaves the work to us.
    __hash__ = object.__hash__

    # In place they would be ufuncs with out=, and a node never changes.
    __iadd__, __isub__ = NDArrayOperatorsMixin.__add__, NDArrayOperatorsMixin.__sub__
    __ipow__ = NDArrayOperatorsMixin.__pow__
    __imul__, __itruediv__ = NDArrayOperatorsMixin.__mul__, NDArrayOperatorsMixin.__truediv__

    def __init__(self, graph: "Graph", operation: str, arguments: "tuple[Node, ...]", value: Any):
        self.graph, self.operation, self.arguments, self.value = graph, operation, arguments, value
        self.position = len(graph.nodes)
        own = [value] if operation == "input" else []
        self.inputs: frozenset[Any] = frozenset(own).union(*(x.inputs for x in arguments))

    def equals(self, number: float) -> bool:
        """Whether it is that constant."""
        return self.operation == "constant" and self.value == number

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or name not in OPERATIONS | _DERIVED:
            _refuse(name)
        nodes = list(map(self.graph.node, operands))
        return _DERIVED[name](*nodes) if name in _DERIVED else self.graph.apply(name, *nodes)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is not np.where or len(operands) != 3 or isinstance(operands[0], Node):
            _refuse(function.__name__)
        return self.graph.apply("if_positive", np.asarray(operands[0], bool), *operands[1:])

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        _refuse("a function that needs plain numbers")

    __float__ = __bool__ = __array__


def _refuse(what: str) -> NoReturn:
    raise NotDifferentiable(
        f"A parameter passes through {what}, which cannot be differentiated. Use arithmetic, "
        "np.exp, np.log, np.sqrt, np.power, boxcox, and np.where on a condition of the data."
    )


class Graph:
    """The nodes of some expressions, each operation on the same arguments only once.

    Attributes
    ----------
    arrays : list
        The data that the trace met. The k-th is the input ``("array", k)``.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.arrays: list[Any] = []
        self._known: dict[Any, Node] = {}

    def _make(self, operation: str, arguments: tuple[Node, ...] = (), value: Any = None) -> Node:
        key = operation, value, *(x.position for x in arguments)
        if key not in self._known:
            self._known[key] = Node(self, operation, arguments, value)
            self.nodes.append(self._known[key])
        return self._known[key]

    def input(self, key: Hashable) -> Node:
        """The input that has this key."""
        return self._make("input", value=key)

    def node(self, value: Any) -> Node:
        """A number as a constant, and an array as a new input."""
        if isinstance(value, Node):
            return value
        if np.ndim(value) == 0:
            return self._make("constant", value=float(value))
        self.arrays.append(value)
        return self.input(("array", len(self.arrays) - 1))

    def apply(self, operation: str, *operands: Any) -> Node:
        """An operation, without the zeros and ones that the chain rule strews about."""
        nodes = a, *_ = tuple(map(self.node, operands))
        b = nodes[-1]
        if not any(x.inputs for x in nodes):
            with np.errstate(all="ignore"):
                return self.node(OPERATIONS[operation](*(x.value for x in nodes)))
        if operation == "if_positive" and (not a.inputs or nodes[1] is b):
            return nodes[1] if a.inputs or a.value > 0 else b
        if operation in ("multiply", "divide") and (a.equals(0) or b.equals(1)):
            return a
        if operation in ("add", "subtract") and b.equals(0):
            return a
        if (operation == "add" and a.equals(0)) or (
            operation == "multiply" and (a.equals(1) or b.equals(0))
        ):
            return b
        return self._make(operation, nodes)

    def derivative(self, node: Node, key: Hashable) -> Node:
        """The derivative by an input. Taken forwards, no branch not taken can spread its NaN."""
        if ("derivative", node.position, key) not in self._known:
            self._known["derivative", node.position, key] = self._derivative(node, key)
        return self._known["derivative", node.position, key]

    def _derivative(self, node: Node, key: Hashable) -> Node:
        if key not in node.inputs or node.operation == "input":
            return self.node(key in node.inputs)
        a, b = node.arguments[0], node.arguments[-1]
        if node.operation == "if_positive":
            return self.apply(
                "if_positive", a, *(self.derivative(x, key) for x in node.arguments[1:])
            )
        da, db = self.derivative(a, key), self.derivative(b, key)
        rules = {
            "add": lambda: da + db,
            "subtract": lambda: da - db,
            "multiply": lambda: da * b + a * db,
            "divide": lambda: (da - node * db) / b,
            "exp": lambda: node * da,
            "log": lambda: da / a,
            "sqrt": lambda: self.apply("if_positive", node, da / (2 * node), node),
        }
        return rules[node.operation]()


def needed_for(outputs: Iterable[Node]) -> list[Node]:
    """The nodes that these need, themselves included, each after its arguments."""
    found, waiting = {}, list(outputs)
    while waiting:
        node = waiting.pop()
        if node.position not in found:
            found[node.position] = node
            waiting += node.arguments
    return [found[position] for position in sorted(found)]


def evaluate(outputs: Sequence[Node], inputs: Callable[[Any], Any]) -> list[Any]:
    """The outputs' values by NumPy, given each input's from its key."""
    values: dict[int, Any] = {}
    nodes = needed_for(outputs)
    last_user = {x.position: node for node in nodes for x in node.arguments}
    last_user |= {node.position: node for node in outputs}
    with np.errstate(all="ignore"):  # A search steps back from what is not finite.
        for node in nodes:
            if node.arguments:
                arguments = [values[x.position] for x in node.arguments]
                values[node.position] = OPERATIONS[node.operation](*arguments)
                # Memory that is used again at once is still in the processor's cache.
                values |= {
                    x.position: None for x in node.arguments if last_user[x.position] is node
                }
            else:
                values[node.position] = inputs(node.value) if node.inputs else node.value
    return [values[node.position] for node in outputs]


def record(node: Node) -> tuple[list[Any], list[Any]]:
    """The steps to a node as plain data, and the arrays among its inputs, numbered afresh."""
    steps: list[Any] = []
    arrays: list[Any] = []
    place: dict[int, int] = {}
    for each in needed_for([node]):
        place[each.position], detail = len(steps), each.value
        if each.arguments:
            detail = [place[x.position] for x in each.arguments]
        elif each.inputs and detail[0] == "array":
            arrays.append(node.graph.arrays[detail[1]])
            detail = "array", len(arrays) - 1
        steps.append((each.operation, detail))
    return steps, arrays


def replay(steps: Sequence[Any], inputs: Callable[[Any], Any]) -> Any:
    """The value of recorded steps, given each input's from its key; a node if those are nodes."""
    values: list[Any] = []
    with np.errstate(all="ignore"):
        for operation, detail in steps:
            if operation not in OPERATIONS:
                values.append(inputs(detail) if operation == "input" else detail)
                continue
            arguments = [values[k] for k in detail]
            graph = next((x.graph for x in arguments if isinstance(x, Node)), None)
            values.append(
                graph.apply(operation, *arguments) if graph else OPERATIONS[operation](*arguments)
            )
    return values[-1]


def are_alike(one: Sequence[Any], other: Sequence[Any]) -> bool:
    """Whether two records have the same steps, up to rounding in their constants."""
    return len(one) == len(other) and all(
        a == b or (a[0] == b[0] == "constant" and np.isclose(a[1], b[1], 1e-12, 0, True))
        for a, b in zip(one, other, strict=True)
    )


def factors(node: Node) -> list[Node]:
    """The nodes whose product it is, up to its sign."""
    if node.operation == "subtract" and node.arguments[0].equals(0):
        return factors(node.arguments[1])
    return (
        [f for x in node.arguments for f in factors(x)] if node.operation == "multiply" else [node]
    )


def total(terms: Sequence[Any]) -> Any:
    """A sum by halves, in which each term's derivative is a few steps from the top."""
    middle = len(terms) // 2
    return total(terms[:middle]) + total(terms[middle:]) if middle else sum(terms)


def _power(base: Node, exponent: Node) -> Node:
    if any(map(exponent.equals, range(-8, 9))):
        product = math.prod([base] * abs(int(exponent.value)), start=base.graph.node(1))
        return product if exponent.value >= 0 else 1 / product
    # A base of zero gives zero, and so do its derivatives, which exp(exponent * log(0)) would not.
    choose = base.graph.apply
    at_zero = choose("if_positive", exponent, 0, np.nan)
    return choose("if_positive", base * base, np.exp(exponent * np.log(base)), at_zero)


def exprel(x: Any) -> Any:
    """``(exp(x) - 1) / x``, by its series near zero, where the ratio loses its digits."""
    series = reduce(lambda tail, k: tail * x + 1 / math.factorial(k), range(6, 0, -1), 0.0)
    return x.graph.apply("if_positive", 1e-4 - x * x, series, (np.exp(x) - 1) / x)


def boxcox(x: Any, power: Any) -> Any:
    """The Box-Cox transform, ``(x**power - 1) / power``, which is ``log(x)`` at a power of 0.

    Formulas know it by this name. The power may be a number, or one of the ``parameters=``.
    """
    if not isinstance(x, Node) and np.any(np.asarray(x) <= 0):
        raise ChoiceDataError(
            f"boxcox needs positive values, and the lowest is {np.min(x):g}. Add a constant; or, "
            "where zero means 'does not apply', write boxcox(np.where(x > 0, x, 1), power)"
        )
    logarithm = np.log(x)
    if isinstance(power, Node):
        logarithm = power.graph.node(logarithm)
    exponent = power * logarithm
    return logarithm * (exprel if isinstance(exponent, Node) else special.exprel)(exponent)


_DERIVED: dict[str, Callable[..., Node]] = {
    "power": _power,
    "boxcox": boxcox,
    "negative": lambda x: 0 - x,
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "log1p": lambda x: np.log(1 + x),
    "expm1": lambda x: x * exprel(x),
    "expit": lambda x: 1 / (1 + np.exp(-x)),
}
