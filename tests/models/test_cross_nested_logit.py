import numpy as np
import pytest
from numpy.testing import assert_allclose

import smchoice as smc
from helpers import (
    assert_exact_derivatives,
    assert_matches_richer,
    case_model,
    choose,
    derivative,
    ragged_tasks,
    reference_case,
)

NESTS = {"a": [0, 1], "b": [1, 2], "c": [1, 3]}
LAMBDAS = [0.3, 0.5, 0.4]


def build(data, nests=NESTS, model=smc.CrossNestedLogit):
    return model.from_formula("choice ~ x + y", data, task="task", alt="alt", nests=nests)


def simulated(alphas, n_tasks=1500, seed=1):
    data = ragged_tasks(n_tasks, 5)
    return choose(data, np.log(build(data).predict([1, -0.5, *LAMBDAS, *alphas])), seed)


def test_swissmetro_matches_biogeme():
    case = reference_case("swissmetro_cross_nested", "richer.json")
    assert_matches_richer(case_model(smc.CrossNestedLogit, case, nests=case["nests"]).fit(), case)


def test_probabilities_follow_the_textbook():
    data = ragged_tasks(30, 5, offered=1)
    allocations = np.array([[1, 0.2, 0, 0, 0], [0, 0.5, 1, 0, 0], [0, 0.3, 0, 1, 0], np.eye(5)[4]])
    lambdas = np.array([*LAMBDAS, 1])[:, None]
    y = np.exp(data.x - 0.5 * data.y).to_numpy().reshape(30, 1, 5)
    odds = (allocations * y) ** (1 / lambdas)
    expected = (odds * odds.sum(axis=2, keepdims=True) ** (lambdas - 1)).sum(axis=1)
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(build(data).predict([1, -0.5, *LAMBDAS, 0.2, 0.5]), expected.ravel())


@pytest.mark.parametrize(("alphas", "home"), [([1, 0], "a"), ([0, 1], "b"), ([0, 0], "c")])
def test_an_allocation_of_one_is_the_nested_logit(alphas, home):
    data = simulated([0.3, 0.3], 200)
    nested = build(data, {home: NESTS[home]}, smc.NestedLogit).fit()
    fixed = {f"lambda.{nest}": 1 for nest in NESTS if nest != home}
    fixed |= dict(zip(["alpha.1.a", "alpha.1.b"], alphas, strict=True))
    crossed = build(data).fit_constrained(fixed)
    assert crossed.llf == pytest.approx(nested.llf, abs=1e-9)
    assert_allclose(crossed.bse[nested.bse.index], nested.bse, rtol=1e-6)
    assert_allclose(crossed.elasticities("x"), nested.elasticities("x"), rtol=1e-6)


def test_derivatives_with_small_lambdas_and_an_allocation_of_zero():
    model = build(ragged_tasks(100, 5))
    assert_exact_derivatives(model, [0.7, -0.3, 0.02, 0.5, 0.01, 0.01, 0.6], step=1e-7)
    edge, free = np.array([0.7, -0.3, *LAMBDAS, 0, 0.6]), [0, 1, 2, 3, 4, 6]
    slopes = derivative(lambda h: model.score(edge + h @ np.eye(7)[free]), np.zeros(6))
    assert_allclose(model.hessian(edge)[:, free], slopes, atol=1e-4)
    assert np.isfinite(model.hessian([1e3, -1e3, 1e-3, 1e-3, 1e-3, 1, 0])).all()
    assert model.loglike([0.7, -0.3, *LAMBDAS, 0.7, 0.7]) == -np.inf


def test_recovery_and_the_table_of_allocations():
    results = build(simulated([0.2, 0.5], 3000)).fit()
    assert (np.abs(results.params - [1, -0.5, *LAMBDAS, 0.2, 0.5]) < 3 * results.bse).all()
    table, last = results.allocations().loc[1], results.t_test("alpha.1.a + alpha.1.b = 1")
    assert table.estimate.sum() == pytest.approx(1)
    assert table.se["c"] == pytest.approx(last.sd.item())


def test_an_allocation_that_ends_at_zero_is_named_and_held():
    data, nests = simulated([0.5, 0.5], 800, seed=2), NESTS | {"c": [1, 3, 4]}
    lambdas = "lambda.a = 0.3, lambda.b = 0.5, lambda.c = 0.9"
    with pytest.warns(smc.EstimationWarning, match="allocation of 1 to the nest 'c' is at zero"):
        results = build(data, nests).fit_constrained(lambdas)
    smaller = build(data, NESTS | {"c": [3, 4]}).fit_constrained(lambdas)
    assert results.llf == pytest.approx(smaller.llf)
    assert_allclose(results.bse[smaller.bse.index], smaller.bse, rtol=1e-5)
    assert list(results.allocations().se[1].isna()) == [False, False, True]


def test_profile_intervals_stay_within_the_range():
    data = simulated([0.6, 0.4], 150)
    results = build(data, {"a": [0, 1], "b": [1, 2]}).fit_constrained(
        "lambda.a = 0.7, lambda.b = 0.7, x = 1, y = -0.5", [1, -0.5, 0.7, 0.7, 0.5]
    )
    lower, upper = results.conf_int(0.001, method="profile").loc["alpha.1.a"]
    assert 0 <= lower < results.params["alpha.1.a"] < upper == pytest.approx(1, abs=1e-6)


def test_constraints_cannot_leave_the_range():
    with pytest.raises(smc.ChoiceDataError, match="1 to the nest 'c' between 0 and 1"):
        build(ragged_tasks(100, 5)).fit_constrained("alpha.1.a + alpha.1.b = 1.2")
