"""Random coefficients with nests, and within classes: each against its special cases."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import smchoice as smc
from helpers import PANEL, assert_exact_derivatives, panel_with

pytestmark = pytest.mark.filterwarnings("ignore::smchoice.EstimationWarning")

TREE = {"outer": [0, {"inner": [1, 2]}], "lone": [3]}


@pytest.fixture(scope="module")
def data():
    rng, is_second = np.random.default_rng(2), np.arange(240) % 3 == 0
    tastes = np.column_stack([rng.normal(np.where(is_second, -1.5, 1), 0.5), 1.0 - 2 * is_second])
    return panel_with(tastes, n_tasks=8, n_alts=5).assign(age=lambda d: d.id % 6)


def build(model, data, **keywords):
    return model.from_formula("choice ~ x0 + x1", data, **PANEL, alt="alt", **keywords)


@pytest.mark.parametrize("shared_lambda", [False, True])
def test_mixed_nests_with_no_spread_are_the_nested_logit(data, shared_lambda):
    ragged = data.query("id < 12").sample(frac=0.7, random_state=0)
    ragged = ragged[ragged.groupby(["id", "task"]).choice.transform("sum") == 1]
    keywords = {"nests": TREE, "shared_lambda": shared_lambda}
    nested = build(smc.NestedLogit, ragged, **keywords)
    mixed = build(smc.MixedLogit, ragged, random=["x0"], draws="sobol", n_draws=64, **keywords)
    params = [0.5, -0.3, 0.7, 0.4][: nested.nparams]
    assert mixed.loglike([*params, 0]) == pytest.approx(nested.loglike(params))
    assert_allclose(mixed.hessian([*params, 0])[:-1, :-1], nested.hessian(params))
    assert_exact_derivatives(
        build(smc.MixedLogit, ragged, random=["x0"], **keywords), [*params, 0.6], 1e-5, 1e-7
    )


def test_mixed_nests_with_lambdas_of_one_are_the_mixed_logit(data):
    plain = build(smc.MixedLogit, data, random=["x0"]).fit()
    nested = build(smc.MixedLogit, data, random=["x0"], nests=TREE)
    held = nested.fit_constrained("lambda.outer = 1, lambda.inner = 1")
    assert_allclose(held.params[plain.params.index], plain.params, atol=2e-3)
    assert_allclose(held.conditional_means(), plain.conditional_means(), atol=0.02)
    assert_allclose(held.elasticities("x1"), plain.elasticities("x1"), atol=1e-3)
    assert smc.lr_test(held, nested.fit()).df == 2
    assert len(held.lambda_tests()) == 2 and not hasattr(plain, "lambda_tests")


def test_one_class_is_the_mixed_logit(data):
    keywords = {"random": ["x0", "x1"], "correlated": True}
    mixed = build(smc.MixedLogit, data, **keywords).fit()
    one = build(smc.LatentClassLogit, data, n_classes=1, **keywords).fit()
    assert_allclose(one.params, mixed.params, atol=0.1 * mixed.bse.min())
    assert_allclose(one.random_summary(), mixed.random_summary(), atol=0.01)
    assert_allclose(one.conditional_means(), mixed.conditional_means(), atol=0.03)


def test_no_spread_is_the_latent_class_logit(data):
    keywords = {"n_classes": 2, "membership": "~ age"}
    plain = build(smc.LatentClassLogit, data, **keywords).fit()
    mixture = build(smc.LatentClassLogit, data, random=["x0"], **keywords)
    held = mixture.fit_constrained("class1.sd.x0 = 0, class2.sd.x0 = 0")
    assert_allclose(held.params[plain.params.index], plain.params, atol=2e-3)
    assert_allclose(held.bse[plain.params.index], plain.bse, rtol=0.01)
    assert_allclose(held.class_probabilities(), plain.class_probabilities(), atol=2e-3)
    assert_allclose(held.shares(), plain.shares(), atol=1e-3)


def test_a_mixture_recovers_its_classes(data):
    model = build(smc.LatentClassLogit, data, n_classes=2, random=["x0"])
    results = model.fit()
    truth = [1, 1, 0.5, -1.5, -1, 0.5, np.log(0.5)]
    assert isinstance(model, smc.LatentClassLogit)
    assert np.abs((results.params - truth) / results.bse).max() < 3
    assert results.model.loglike(results.params) == pytest.approx(results.llf, abs=1e-8)
    assert_allclose(model.fit(n_jobs=1).params, results.params, rtol=0, atol=0)
    assert_allclose(results.class_probabilities().mean(), results.class_shares, atol=2e-3)
    assert_allclose(
        results.shrinkage().mean_of_means, results.shrinkage().population_mean, atol=0.01
    )
    again = pickle.loads(pickle.dumps(results))
    assert_allclose(again.conditional_intervals(), results.conditional_intervals())
    assert model.compare_classes().best[2]
