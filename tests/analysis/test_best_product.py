import numpy as np
import pandas as pd
import pytest
from decision_models import every_model, fit_logit, fitted, market
from numpy.testing import assert_allclose

import smchoice as smc

PRICES = np.linspace(0.8, 2.4, 17).round(1)
OPTIONS = {"brand": ["Acer", "Dell", "Apple"], "ram": [8, 32], "price": PRICES}


def profit(products):
    return products["share"] * (products["price"] - 0.3 - products["ram"] / 80)


def every_share(results, conditional=False):
    """Each combination's share, from demand curves."""
    curves = {}
    for brand, ram in pd.MultiIndex.from_product([OPTIONS["brand"], OPTIONS["ram"]]):
        products = market()
        products.loc["ours", ["brand", "ram"]] = brand, ram
        curves[brand, ram] = results.demand_curve(
            products, "ours", "price", PRICES, conditional=conditional
        )
    return pd.concat(curves, names=["brand", "ram"])


def assert_finds_the_best(results, conditional=False):
    shares = every_share(results, conditional)
    found = results.best_product(market(), "ours", OPTIONS, n_best=3, conditional=conditional)
    expected = shares.nlargest(3, "estimate")
    assert found.index.tolist() == expected.index.tolist()
    assert_allclose(found[expected.columns], expected, atol=1e-4)
    margins = profit(shares.index.to_frame().assign(share=1))
    expected = shares.mul(margins, axis=0).nlargest(3, "estimate")
    found = results.best_product(
        market(), "ours", OPTIONS, profit, n_best=3, conditional=conditional
    )
    assert found.index.tolist() == expected.index.tolist()
    assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]], atol=1e-4)
    assert_allclose(found["share"], shares["estimate"][found.index])


@every_model
def test_the_search_finds_what_trying_everything_does(name):
    assert_finds_the_best(fitted(name))


def test_with_each_persons_own_tastes():
    assert_finds_the_best(fitted("classes"), conditional=True)


def test_with_options_that_interact_with_each_other_and_with_the_person():
    assert_finds_the_best(fit_logit("choice ~ brand * price + ram + price:income"))


@pytest.mark.parametrize(("name", "conditional"), [("mixed", False), ("hierarchical", True)])
def test_thousands_of_combinations_go_through_all_rounds(name, conditional):
    results, keywords = (
        fitted(name),
        {"conditional": conditional, "uncertainty": False, "n_best": 1},
    )
    fine = OPTIONS | {"price": np.linspace(0.8, 2.4, 1601)}
    coarse, found = (
        results.best_product(market(), "ours", x, profit, **keywords) for x in (OPTIONS, fine)
    )
    assert found.index[0][:2] == coarse.index[0][:2]
    assert 0 <= found["estimate"].iloc[0] - coarse["estimate"].iloc[0] + 1e-5 < 1e-3


def test_the_lead_has_its_own_error():
    results = fitted("logit")
    found = results.best_product(market(), "ours", {"price": [1.0, 1.001]})
    assert found.index.tolist() == [1.0, 1.001]
    share, b = found["share"].iloc[0], results.params["price"]
    assert_allclose(found["behind"], [0, -0.001 * b * share * (1 - share)], 1e-3)
    assert found["behind_se"].iloc[0] < 1e-10 < found["behind_se"].iloc[1] < found["se"].min() / 100


def test_objectives_see_the_markets_columns_and_may_rule_out():
    results, products = fitted("logit"), market().assign(cost=[0.7, 9, 9])
    text = results.best_product(products, "ours", OPTIONS, "share * (price - cost)")
    assert_allclose(text["estimate"], text["share"] * (text.index.get_level_values("price") - 0.7))
    allowed = results.best_product(
        products, "ours", OPTIONS, lambda x: x.share.where(x.brand != "Apple")
    )
    assert "Apple" not in allowed.index.get_level_values("brand")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"product": "our"}, "Did you mean 'ours'"),
        ({"options": {"prize": [1]}}, "Did you mean 'price'"),
        ({"options": {"brand": ["Sony"]}}, "Sony"),
        ({"options": {"income": [1, 2]}}, "describes the person"),
        ({"options": {"price": []}}, "number of values"),
        ({"options": {"price": range(2000), "ram": range(2000)}}, "limit"),
        ({"objective": "profit"}, "objective= failed"),
        ({"objective": lambda x: 1.0}, "a number for each row"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        fitted("classes").best_product(
            market(), **{"product": "ours", "options": OPTIONS} | keywords
        )
