"""Traced expressions and their derivatives, against NumPy and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import smchoice as smc
from helpers import derivative
from smchoice.expressions import Graph, evaluate

X = np.array([0.0, 0.5, 2.0, 7.0])
FUNCTIONS = [
    lambda a, b: a * X + b / (1 + a * b) - 3,
    lambda a, b: X**a * np.sqrt(b) + np.log(a + X) ** 2 + 2**b,
    lambda a, b: np.where(X > 1, (X - 1) ** a, -b * (1 - X) ** a),
    lambda a, b: np.expm1(a * X / 1000) + np.log1p(b) + special.expit(-a) + (-b) ** -3,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_values_and_two_derivatives(function):
    graph, point = Graph(), np.array([0.7, 1.3])
    value = function(graph.input(0), graph.input(1))

    def at(nodes, point):
        found = evaluate(
            nodes, lambda key: graph.arrays[key[1]] if isinstance(key, tuple) else point[key]
        )
        return np.array([np.broadcast_to(x, X.shape) for x in found])

    with np.errstate(invalid="ignore"):
        assert_allclose(at([value], point)[0], function(*point))
    first = [graph.derivative(value, k) for k in (0, 1)]
    for node in [value, *first]:
        expected = derivative(lambda p, node=node: at([node], p)[0], point).T
        assert_allclose(at([graph.derivative(node, k) for k in (0, 1)], point), expected, atol=1e-8)


@pytest.mark.parametrize(
    "function",
    [np.abs, np.floor, float, np.sum, lambda a: max(a, 0), lambda a: np.where(a > 0, 1, 2)],
)
def test_what_has_no_derivative_is_refused(function):
    with pytest.raises(smc.ChoiceDataError, match="cannot be differentiated"):
        function(Graph().input(0))
