"""An interpreter of expression graphs over lanes, so that no utility needs compiling."""

import math
from typing import NamedTuple

from smchoice.arrays import Array
from smchoice.kernels.compile import helper
from smchoice.kernels.lanes import exp, fill, if_positive, load, log, minimum, sqrt, store

INSTRUCTIONS = ("multiply", "add", "subtract", "divide", "if_positive", "exp", "log", "sqrt")
MULTIPLY, ADD, SUBTRACT, DIVIDE, IF_POSITIVE, EXP, LOG, SQRT = range(len(INSTRUCTIONS))
# Far past the point where one term decides every choice; its square must stay finite.
LARGEST_EXPONENT = 200.0


class Program(NamedTuple):
    """A utility as instructions on registers, each of which holds a number for every lane.

    Attributes
    ----------
    constants : ndarray
        The registers' first values. The coefficients go in the first few.
    instructions : ndarray
        Rows of (instruction, result, first, second and third operand), for what reads no data.
    values : ndarray
        The register of each column's marginal utility; or, with ``inputs``, of a row's utility.
    first, second : ndarray
        Its derivatives that are not zero, as rows (register, column, coefficient) and
        (register, column, coefficient, coefficient). A row's utility has all its first ones.
    inputs : ndarray
        The registers for a row's data.
    steady, kept : ndarray
        The instructions whose results are the same in all of a person's draws, and the registers
        among those that are used later.
    by_row, ends : ndarray
        The remaining instructions, and how many of them each order of derivatives needs.
    """

    n_coefficients: int
    constants: Array
    instructions: Array
    values: Array
    first: Array
    second: Array
    inputs: Array
    steady: Array
    kept: Array
    by_row: Array
    ends: Array


@helper
def run(instructions: Array, registers: Array) -> None:
    """Carry out the instructions. Outside a function's domain the result is NaN."""
    for i in range(len(instructions)):
        code = instructions[i, 0]
        a, b = load(registers, instructions[i, 2]), load(registers, instructions[i, 3])
        if code == MULTIPLY:
            result = a * b
        elif code == ADD:
            result = a + b
        elif code == SUBTRACT:
            result = a - b
        elif code == DIVIDE:
            result = a / b
        elif code == IF_POSITIVE:
            result = if_positive(a, b, load(registers, instructions[i, 4]))
        elif code == EXP:
            result = exp(minimum(a, LARGEST_EXPONENT)) + 0.0 * a
        elif code == LOG:
            result = if_positive(a, log(a), fill(math.nan))
        else:
            result = sqrt(a)
        store(registers, instructions[i, 1], result)
