"""The hand-written exponential, logarithm and scrambling, against NumPy and their definitions."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from smchoice.kernels.lanes import LANES, exp, load, log, store
from smchoice.tastes.continuous import draws
from smchoice.tastes.continuous.kernels import sobol


@numba.njit
def both(values, exps, logs):
    for row in range(len(values)):
        store(exps, row, exp(load(values, row)))
        store(logs, row, log(load(values, row)))


def compiled(values):
    values = np.resize(values, (-(-len(values) // LANES), LANES))
    both(values, *(results := np.empty((2, *values.shape))))
    return values, *results


def test_exp_is_right_to_rounding():
    rng = np.random.default_rng(0)
    edges = np.log(2) * (np.arange(-430, 1000) + 0.5)  # Where its reduction changes its power of 2.
    x, found, _ = compiled(
        np.r_[0, rng.uniform(-299, 700, 50_000), rng.normal(size=9999) / 1e6, edges]
    )
    assert_allclose(found, np.exp(x), rtol=3 * np.finfo(float).eps)
    assert not compiled(np.array([-301, -1e4, -1e300, -np.inf]))[1].any()


def test_log_is_right_to_rounding():
    rng = np.random.default_rng(0)
    edges = np.sqrt(2) * 2.0 ** np.arange(-990, 990)
    x, _, found = compiled(
        np.r_[1, 10 ** rng.uniform(-300, 300, 50_000), 1 + rng.normal(size=9999) / 1e6, edges]
    )
    assert_allclose(found, np.log(x), rtol=3 * np.finfo(float).eps)


def scrambled(n_persons, count, n_dimensions=3):
    uniforms = np.empty((n_persons, n_dimensions, count))
    keys = draws.random_words((0,), np.arange(n_persons), (1, n_dimensions))
    sobol.scrambled(draws.sobol_points(n_dimensions, count), keys, uniforms)
    return uniforms


@pytest.mark.parametrize("digits", range(9))
def test_scrambling_keeps_one_point_in_each_box(digits):
    for u in scrambled(5, 256):
        boxes = np.floor(u[0] * 2**digits) * 2 ** (8 - digits) + np.floor(u[1] * 2 ** (8 - digits))
        assert_array_equal(np.sort(boxes), np.arange(256))


def test_scrambled_points_are_uniform_and_independent_between_persons():
    u = scrambled(4000, 8)
    assert min(stats.kstest(column, "uniform").pvalue for column in u.reshape(4000, -1).T) > 1e-4
    pairs = np.column_stack([u[:-1, :, 0], u[1:, :, 0]])
    assert_allclose(np.corrcoef(pairs.T), np.eye(6), atol=0.06)


def test_halton_draws_skip_the_prime_67():
    assert_allclose(1 / draws.halton(np.array([1]), 20)[17:, 0], [61, 71, 73])
