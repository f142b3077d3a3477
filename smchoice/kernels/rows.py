"""A person's log-likelihood under any utility, tree and counts, worked out row by row."""

from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.kernels.compile import helper
from smchoice.kernels.lanes import LANES, Lanes, add_to, clear, fill, load, store
from smchoice.kernels.logit import aligned
from smchoice.kernels.program import Program, run
from smchoice.kernels.tree import Nodes, Tree, nodes_workspace, tree_loglike


class Rows(NamedTuple):
    """The data that a program reads, of shape (inputs, rows), and how often each was chosen."""

    x: Array
    responses: Array
    task_starts: Array
    tree: Tree


class RowWorkspace(NamedTuple):
    """Workspace for one person.

    Attributes
    ----------
    state : ndarray
        The person's first task, and whether ``steady`` is that person's yet.
    steady : ndarray, shape (rows, kept registers)
        What is the same in all the person's draws.
    second : ndarray
        The second derivatives of a task's utilities.
    """

    state: Array
    steady: Array
    second: Array
    nodes: Nodes


def row_workspace(program: Program, rows: Rows, n_rows: int, largest_set: int) -> RowWorkspace:
    """Workspace for a person who has at most so many rows."""
    nodes = nodes_workspace(rows.tree, largest_set, program.n_coefficients)
    steady, second = (
        np.empty((n_rows, len(program.kept))),
        aligned(largest_set * len(program.second)),
    )
    return RowWorkspace(np.zeros(2, np.int64), steady, second, nodes)


@helper
def _work_out_steady(
    program: Program, registers: Array, x: Array, first: int, last: int, steady: Array
) -> None:
    """Here each lane is a row."""
    for start in range(first, last, LANES):
        count = last - start if last - start < LANES else LANES
        for c in range(len(program.inputs)):
            for lane in range(count):
                registers[program.inputs[c], lane] = x[c, start + lane]
        run(program.steady, registers)
        for c in range(len(program.kept)):
            for lane in range(count):
                steady[start - first + lane, c] = registers[program.kept[c], lane]


@helper
def loglike_by_rows(
    program: Program,
    registers: Array,
    rows: Rows,
    work: RowWorkspace,
    n_tasks: int,
    order: int,
    score: Array,
    hessian: Array,
) -> Lanes:
    """The loaded person's log-likelihood, after the program's instructions have been run."""
    starts, nodes, first, second = rows.task_starts, work.nodes, program.first, program.second
    size, n_nests, offset = len(score), len(rows.tree.parent), starts[work.state[0]]
    n_second, kept, steady = len(second) * (order == 2), program.kept, work.steady
    if not work.state[1]:
        _work_out_steady(
            program, registers, rows.x, offset, starts[work.state[0] + n_tasks], steady
        )
        work.state[1] = 1
    instructions = program.by_row[: program.ends[0 if order == 0 else 2 if order == 2 else 1]]
    clear(score)
    clear(hessian)
    loglike = fill(0.0)
    for task in range(work.state[0], work.state[0] + n_tasks):
        n_rows = starts[task + 1] - starts[task]
        for j in range(n_rows):
            row, node = starts[task] + j, n_nests + j
            for c in range(len(kept)):
                store(registers, kept[c], fill(steady[row - offset, c]))
            run(instructions, registers)
            nodes.parent[node], nodes.n_chosen[node] = rows.tree.nest[row], rows.responses[row]
            store(nodes.value, node, load(registers, program.values[0]))
            for k in range(size if order > 0 else 0):
                store(nodes.slopes, node * size + k, load(registers, first[k, 0]))
            for e in range(n_second):
                store(work.second, j * n_second + e, load(registers, second[e, 0]))
        loglike += tree_loglike(rows.tree, nodes, n_rows, registers, order, score, hessian)
        for e in range(n_second):
            term = fill(0.0)
            for j in range(n_rows):
                term += load(nodes.weight, n_nests + j) * load(work.second, j * n_second + e)
            add_to(hessian, second[e, 2] * size + second[e, 3], term)
    for k in range(size if order > 1 else 0):
        for m in range(k):
            store(hessian, m * size + k, load(hessian, k * size + m))
    return loglike
