"""From a utility's graphs to the instructions that the kernels interpret."""

import numpy as np

from smchoice.arrays import Array
from smchoice.expressions import Node, needed_for
from smchoice.kernels.program import INSTRUCTIONS, Program
from smchoice.utility.base import Utility


def _table(rows: list[tuple[int, ...]], width: int) -> Array:
    return np.array(rows, np.int64).reshape(-1, width)


def column_program(utility: Utility) -> Program:
    """The columns' marginal utilities and their derivatives, from the coefficients."""
    size, graphs = len(utility.names), list(map(utility.differentiate, utility.by_columns))
    first = [
        (n, c, k) for c, g in enumerate(graphs) for k, n in enumerate(g.first) if not n.equals(0)
    ]
    second = [(n, c, *km) for c, g in enumerate(graphs) for km, n in g.second.items()]
    nodes = needed_for([*utility.by_columns, *(row[0] for row in first + second)])
    registers = {
        n.position: n.value[1] if n.operation == "input" else size + i for i, n in enumerate(nodes)
    }

    def place(node: Node) -> int:
        return registers[node.position]

    instructions = [
        (INSTRUCTIONS.index(n.operation), place(n), *[*map(place, n.arguments), 0, 0][:3])
        for n in nodes
        if n.arguments
    ]
    return Program(
        size,
        np.array([0.0] * size + [0.0 if n.inputs else n.value for n in nodes]),
        _table(instructions, 5),
        np.array(list(map(place, utility.by_columns))),
        _table([(place(n), *rest) for n, *rest in first], 3),
        _table([(place(n), *rest) for n, *rest in second], 4),
    )
