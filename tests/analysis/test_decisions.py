"""What must hold for every model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from decision_models import every_model, fitted, market, offered, predicted_shares, study
from numpy.testing import assert_allclose

from smchoice.parallel import threads

pytestmark = every_model
either_way = pytest.mark.parametrize("conditional", [False, True])


@pytest.fixture(autouse=True)
def few_posterior_draws(monkeypatch):
    monkeypatch.setattr("smchoice.analysis.posterior.ESTIMATE_DRAWS", 32)


def moved(products, product, change):
    products = products.copy()
    products.loc[product, "price"] += change
    return products


def price_slopes(results, conditional=False):
    """The derivatives of `predict`'s shares: a column for the product whose price changes."""
    slopes = {}
    for product in market().index:
        up, down = (
            predicted_shares(results, moved(market(), product, h), conditional)
            for h in (1e-5, -1e-5)
        )
        slopes[product] = (up - down) / 2e-5
    return pd.DataFrame(slopes)


def assert_is_a_table(table):
    assert list(table.columns[:4]) == ["estimate", "se", "lower", "upper"]
    assert (table.se > 0).all()
    assert ((table.lower < table.estimate) & (table.estimate < table.upper)).all()


@either_way
def test_shares_are_average_predictions(name, conditional):
    results = fitted(name)
    shares = results.shares(market(), conditional)
    assert_is_a_table(shares)
    assert shares.estimate.sum() == pytest.approx(1)
    assert list(shares.index) == ["ours", "b", "a"] + ["none"] * ("outside" in name)
    assert_allclose(shares.estimate[:3], predicted_shares(results, market(), conditional))


def test_segments_average_to_the_whole(name):
    results = fitted(name)
    parts = results.shares(market(), True, by="region").estimate
    whole = predicted_shares(results, market(), True)
    assert_allclose((parts["north"] / 3 + 2 * parts["south"] / 3)[:3], whole)


def test_demand_curve_is_shares_at_each_price(name):
    results = fitted(name)
    curve = results.demand_curve(market(), "b", "price", [2.5, 1.1])
    assert curve.index.equals(pd.Index([2.5, 1.1], name="price"))
    assert_allclose(curve.loc[1.1], results.shares(moved(market(), "b", -1)).loc["b"], rtol=1e-6)


@either_way
def test_elasticities_and_diversion_are_differences_of_predict(name, conditional):
    results, products = fitted(name), market()
    slopes = price_slopes(results, conditional)
    expected = (slopes * products.price).div(
        predicted_shares(results, products, conditional), axis=0
    )
    found = results.elasticities("price", products, conditional=conditional)
    assert_allclose(found[:3], expected, rtol=1e-6)
    diversion = results.diversion_ratios("price", products, conditional=conditional)
    assert_allclose(diversion[:3], -slopes / np.diag(slopes) + np.eye(3), atol=1e-6)
    assert_allclose(diversion.sum(), 1)


def test_elasticities_with_their_uncertainty(name):
    results = fitted(name)
    table = results.elasticities("price", market(), uncertainty=True)
    assert_is_a_table(table)
    square = results.elasticities("price", market())
    assert table.estimate["a", "b"] == pytest.approx(square.loc["a", "b"])


def test_marginal_effects_are_differences_of_predict(name):
    results, data = fitted(name), study(8)
    effects = results.get_margeff(data=data, variables=["price", "brand"]).estimate

    def shares(**changes):
        changed = {k: data[k].mask(data.alt == 2, value) for k, value in changes.items()}
        return results.predict(data.assign(**changed)).groupby(data.alt).mean()

    slope = (shares(price=data.price + 1e-5) - shares(price=data.price - 1e-5)) / 2e-5
    assert_allclose([effects["price", j, 2] for j in (1, 2, 3)], slope, rtol=1e-6)
    step = shares(brand="Apple") - shares(brand="Acer")
    assert_allclose([effects["brand[T.Apple]", j, 2] for j in (1, 2, 3)], step, rtol=1e-8)


def test_effects_at_the_mean_are_those_of_the_mean_market(name):
    results, data = fitted(name), offered(market(), study(3)[["id", "region"]].drop_duplicates())
    data = data.assign(price=data.price + 0.1 * data.id, income=1.0 * data.id)
    found = results.get_margeff("mean", "eyex", variables="price", data=data).estimate
    mean = market().assign(price=market().price + 0.2, income=2.0)
    assert_allclose(found, results.elasticities("price", mean).to_numpy().ravel(), rtol=1e-6)


@either_way
def test_surplus_pays_for_a_price_rise(name, conditional):
    """A small rise costs those who buy: Roy's identity."""
    results = fitted(name)
    dearer = market().assign(price=market().price + 1e-4)
    change = results.surplus_change(market(), dearer, "price", conditional=conditional)
    buyers = predicted_shares(results, market(), conditional).sum()
    assert change.estimate.item() == pytest.approx(-1e-4 * buyers, rel=1e-3)


def test_a_further_product_adds_surplus(name):
    results = fitted(name)
    gain = results.surplus_change(market()[1:], market(), "price")
    assert gain.estimate.item() > 0 < gain.se.item()
    loss = results.surplus_change(market(), market()[1:], "price")
    assert loss.estimate.item() == pytest.approx(-gain.estimate.item(), rel=1e-3)


def test_willingness_to_pay(name):
    results = fitted(name)
    table = results.wtp("price")
    assert list(table.index) == [c for c in results.model.design.names if c != "price"]
    assert_is_a_table(table)
    drawn = results.wtp("price", "krinsky-robb", n_draws=64)
    assert_is_a_table(drawn)
    assert_allclose(drawn.estimate, table.estimate)


@either_way
def test_evaluate_scores_predict(name, conditional):
    results = fitted(name)
    data = results.model.choices.frame.query("id <= 30")
    score = results.evaluate(data, conditional)
    tasks = data.assign(p=results.predict(data, conditional))
    tasks = tasks.assign(chosen=tasks.p * tasks.choice).groupby(["id", "task"])
    none = 1 - tasks.p.sum()
    chosen = tasks.chosen.sum().where(tasks.choice.sum() == 1, none)
    assert score.loglike == score["loglike"] == pytest.approx(np.log(chosen).sum())
    assert score.hit_rate == pytest.approx((chosen >= np.maximum(tasks.p.max(), none)).mean(), 0.01)


def test_simulated_choices_follow_the_shares(name):
    results = fitted(name)
    persons = pd.DataFrame({"id": range(20_000), "income": 2.0, "region": "north"})
    data = offered(market(), persons).sample(frac=1, random_state=0)
    data["choice"] = results.simulate(data, seed=1)
    assert data.choice.equals(results.simulate(data, seed=1))
    assert data.groupby("id").choice.sum().max() == 1
    expected = results.shares(market().assign(income=2.0, region="north")).estimate[:3]
    assert_allclose(data.groupby("product").choice.mean()[expected.index], expected, atol=0.012)


def test_threads_and_saving_change_nothing(name):
    results = fitted(name)
    products = market().assign(income=2.0, region="north")
    with threads(1):
        expected = results.shares(products)
    loaded = pickle.loads(pickle.dumps(results))
    if not loaded.model.study.trait_variables:
        loaded.remove_data()
    with threads(3):
        pd.testing.assert_frame_equal(loaded.shares(products), expected, check_exact=True)
    pd.testing.assert_frame_equal(loaded.wtp("price"), results.wtp("price"))
    assert_allclose(loaded.elasticities("price", products), results.elasticities("price", products))
