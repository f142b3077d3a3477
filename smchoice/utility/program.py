"""From a utility's graphs to the instructions that the kernels interpret."""

from collections.abc import Collection, Sequence

import numpy as np

from smchoice.arrays import Array
from smchoice.expressions import Node, needed_for
from smchoice.kernels.program import INSTRUCTIONS, Program
from smchoice.utility.base import COEFFICIENT, COLUMN, IS_OUTSIDE, Utility


def _table(rows: Sequence[Sequence[int]], width: int) -> Array:
    return np.array(rows, np.int64).reshape(-1, width)


def compile_program(utility: Utility, size: int, by_row: bool, shared: Collection[int]) -> Program:
    """The program for a row's utility if ``by_row``, and else for the columns' marginal utilities.

    There are ``size`` coefficients, of which the ``shared`` are the same in all a person's draws.
    """
    graph = utility.derivatives.value.graph
    graphs = (
        [utility.derivatives] if by_row else list(map(utility.differentiate, utility.by_columns))
    )
    values, padding = [g.value for g in graphs], [graph.node(0)] * (size - len(utility.names))
    first = [(n, c, k) for c, g in enumerate(graphs) for k, n in enumerate(g.first + padding)]
    first = [row for row in first if by_row or not row[0].equals(0)]
    second = [(n, c, *km) for c, g in enumerate(graphs) for km, n in g.second.items()]
    keys = [*((COLUMN, c) for c in range(len(utility.inputs))), (IS_OUTSIDE, 0)]
    inputs = list(map(graph.input, keys if by_row else []))

    # What the value needs comes first, then what the slopes add, so that a run can stop early.
    outputs = [values, [row[0] for row in first], [row[0] for row in second]]
    nodes: dict[int, Node] = {}
    n_needed = []
    for part in [*outputs, inputs]:
        nodes |= {n.position: n for n in needed_for(part)}
        n_needed.append(len(nodes))
    registers = {
        n.position: n.value[1] if n.inputs and not n.arguments and not _reads_data(n) else size + i
        for i, n in enumerate(nodes.values())
    }

    def places(some: Sequence[Node]) -> list[int]:
        return [registers[n.position] for n in some]

    def instructions(some: Sequence[Node]) -> Array:
        rows = [[INSTRUCTIONS.index(n.operation), *places([n, *n.arguments]), 0, 0] for n in some]
        return _table([row[:5] for row in rows], 5)

    def is_steady(n: Node) -> bool:
        return _reads_data(n) and all(kind != COEFFICIENT or k in shared for kind, k in n.inputs)

    computed = [n for n in nodes.values() if n.arguments]
    each_draw = [n for n in computed if _reads_data(n) and not is_steady(n)]
    used = [*(x for n in each_draw for x in n.arguments), *(n for part in outputs for n in part)]
    return Program(
        size,
        np.array([0.0] * size + [0.0 if n.inputs else n.value for n in nodes.values()]),
        instructions([n for n in computed if not _reads_data(n)]),
        np.array(places(values)),
        _table([(*places([n]), *rest) for n, *rest in first], 3),
        _table([(*places([n]), *rest) for n, *rest in second], 4),
        np.array(places(inputs), np.int64),
        instructions([n for n in computed if is_steady(n)]),
        np.unique(np.array(places([n for n in used if is_steady(n)]), np.int64)),
        instructions(each_draw),
        np.searchsorted(places(each_draw), size + np.array(n_needed[:3])),
    )


def _reads_data(node: Node) -> bool:
    return any(kind != COEFFICIENT for kind, _ in node.inputs)
