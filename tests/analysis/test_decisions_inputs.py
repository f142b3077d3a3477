"""Formulas, weights, outside options, arrays and bad input."""

import numpy as np
import pandas as pd
import pytest
from decision_models import fit_logit, fitted, market, offered, predicted_shares, study
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import smchoice as smc

INCOME = "choice ~ brand + price + price:income"


@pytest.mark.parametrize(
    "terms",
    [
        "np.log(price)",
        "price + price:income",
        "bs(price, df=4)",
        "alt:price",
        "cr(price, df=3, constraints='center')",
    ],
)
def test_elasticities_pass_through_the_formula(terms):
    results, data = fit_logit(f"choice ~ brand + {terms}"), study().query("0.8 < price < 2.4")

    def log_totals(factor):
        changed = data.assign(price=data.price.mask(data.alt == 3, data.price * factor))
        return np.log(results.predict(changed).groupby(data.alt).sum())

    expected = (log_totals(1 + 1e-6) - log_totals(1 - 1e-6)) / 2e-6
    assert_allclose(results.elasticities("price", data)[3], expected, rtol=1e-5)
    # The sample reaches the edges of the spline, where only one side has a derivative.
    assert_allclose(results.elasticities("price")[3], expected, rtol=0.1)


def test_steps_in_the_formula_add_no_spikes():
    results = fit_logit("choice ~ price + I(price > 1.4)")
    share = results.shares(market()).estimate["ours"]
    own = results.elasticities("price", market()).loc["ours", "ours"]
    assert own == pytest.approx(results.params["price"] * 1.4 * (1 - share))


@pytest.mark.parametrize(("unit", "level"), [(1e-6, 0), (1e6, 0), (1, 1e9)])
def test_units_do_not_matter(unit, level):
    results = fit_logit(data=study().assign(price=study().price * unit + level))
    expected = fitted("logit").get_margeff(variables="price")
    assert_allclose(results.get_margeff(variables="price") * unit, expected, rtol=1e-4)


@pytest.mark.parametrize("role", ["weights", "freq_weights"])
def test_person_variables_come_from_the_sample_with_its_weights(role):
    data = study().query("task <= 2 + id % 7").assign(w=lambda d: d.id % 3)
    results = fit_logit(INCOME, data, **{role: "w"})
    persons = offered(market(), data[["id", "income", "w"]].drop_duplicates())
    totals = (results.predict(persons) * persons.w).groupby(persons["product"]).sum()
    assert_allclose(results.shares(market()).estimate, (totals / totals.sum())[market().index])


def test_a_market_may_give_the_person():
    results = fit_logit(INCOME)
    by_income = results.shares(market(), by="income")
    assert_frame_equal(results.shares(market().assign(income=3.0)), by_income.loc[3.0])
    curve = results.demand_curve(market(), "a", "income", [1, 2, 3, 4])
    assert_allclose(curve, by_income.xs("a", level=1), rtol=1e-7)
    incomes = study().groupby("id").income.first()[::-1]
    assert_frame_equal(results.shares(market(), by=incomes), by_income)
    both = results.shares(market(), by=["region", "income"])
    assert_frame_equal(both.loc["north"], by_income)
    assert list(results.elasticities("income", market()).columns) == ["all"]


def test_surplus_with_money_that_varies_by_person():
    results = fit_logit(INCOME)
    each = [
        results.surplus_change(*(m.assign(income=k) for m in (market()[1:], market())), "price")
        for k in (1, 2, 3, 4)
    ]
    money = -results.params["price"] - results.params["price:income"]
    share = results.shares(market().assign(income=1)).estimate["ours"]
    assert each[0].estimate.item() == pytest.approx(-np.log(1 - share) / money)
    weights = study().income.value_counts().sort_index()
    whole = results.surplus_change(market()[1:], market(), "price").estimate.item()
    assert whole == pytest.approx(np.average([t.estimate.item() for t in each], weights=weights))


def test_outside_option_with_and_without_rows():
    implicit = fitted("logit with an outside option")
    goods = implicit.model.choices.frame
    none = 1 - goods.groupby(["id", "task"]).choice.sum()
    data = pd.concat([goods.assign(out=0), none.reset_index().assign(out=1, alt=0)])
    explicit = fit_logit(data=data, outside_option="out")
    assert_frame_equal(explicit.shares(market()), implicit.shares(market()))
    flagged = market().assign(out=0).reindex(["keep mine", "ours", "b", "a"]).fillna({"out": 1})
    assert_allclose(explicit.shares(flagged), implicit.shares(market()).iloc[[3, 0, 1, 2]])
    assert_allclose(
        explicit.get_margeff("mean").sum(), implicit.get_margeff("mean").sum(), atol=1e-7
    )


def test_unavailable_products_and_repeated_alternatives():
    results = fit_logit("choice ~ C(alt) + price", study().assign(av=1), available="av")
    products = market().assign(av=[1, 0, 1], price=[1.4, np.nan, 1.4], alt=1)
    assert_allclose(results.shares(products).estimate, [0.5, 0, 0.5])
    by_index = results.shares(market().set_index("alt").rename_axis(None))
    assert_allclose(by_index, results.shares(market()))


def test_a_categorical_has_a_block_for_each_level():
    results = fitted("logit")
    base, apple = (
        predicted_shares(results, market().assign(brand=[brand, "Apple", "Acer"]))
        for brand in ("Acer", "Apple")
    )
    assert_allclose(results.elasticities("brand", market())["ours"]["Apple"], apple / base - 1)
    curve = results.demand_curve(market(), "ours", "brand", ["Apple"], all_products=True)
    assert_allclose(curve.estimate, apple)


def test_effects_without_labels_are_own_effects(logit, laptops):
    effects, p = logit.get_margeff(), logit.predict()
    assert list(effects.index) == list(logit.params.index)
    assert effects.margeff["price"] == pytest.approx((logit.params["price"] * p * (1 - p)).mean())


def test_arrays():
    expected, data = fitted("logit"), study()
    x, tasks = expected.model.exog, np.arange(len(data)) // 3
    results = smc.ConditionalLogit(data.choice.to_numpy(), x, task=tasks).fit()
    assert_allclose(results.shares(x[:3]), expected.shares(data[:3]))
    assert_allclose(results.elasticities("x6", x[:3]), expected.elasticities("price", data[:3]))
    assert_allclose(results.wtp("x6"), expected.wtp("price"))
    assert results.evaluate(x, endog=data.choice, task=tasks).loglike == pytest.approx(expected.llf)


def test_evaluate_counts_weights_and_ties():
    data = study().assign(n=lambda d: d.id % 3)
    results = fit_logit(data=data, freq_weights="n")
    assert results.evaluate(data).loglike == pytest.approx(results.llf)
    alike = data.assign(brand="Acer", ram=8, screen=13, price=1.0)
    assert results.evaluate(alike).hit_rate == pytest.approx(1 / 3)


def test_a_rescaled_price_is_still_money():
    results = fit_logit("choice ~ brand + ram + screen + I(-price / 10)")
    assert_allclose(results.wtp("price"), fitted("logit").wtp("price"), rtol=1e-6)


@pytest.mark.parametrize("terms", ["np.log(price)", "price + I(price**2)", "brand:price"])
def test_surplus_is_refused_where_money_has_no_one_utility(terms):
    results = fit_logit(f"choice ~ ram + {terms}")
    with pytest.raises(smc.ChoiceDataError, match="marginal utility of money"):
        results.surplus_change(market(), market()[1:], "price")


def test_a_price_that_attracts_is_reported():
    with pytest.warns(smc.EstimationWarning, match="Is it a price"):
        fit_logit(data=study().assign(price=-study().price)).wtp("price")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.shares(market().drop(columns="price")), "no column 'price'"),
        (lambda r: r.shares(market().assign(price=[1, np.nan, 1])), "product 'b'"),
        (lambda r: r.shares(market().assign(brand="Sony")), "never saw"),
        (lambda r: r.shares(market().set_axis(["a", "a", "b"])), "repeats 'a'"),
        (lambda r: r.shares(market(), by="price"), "same in all rows"),
        (lambda r: r.shares(market(), by=pd.Series([1, 2])), "one value for each 'id'"),
        (lambda r: r.shares(market(), alpha=95), "alpha"),
        (lambda r: r.shares(market().assign(id=-1), True), "no past choices"),
        (lambda r: r.shares(), "alt="),
        (lambda r: r.demand_curve(market(), "our", "price", [1]), "Did you mean 'ours'"),
        (lambda r: r.demand_curve(market(), "a", "price", [np.nan]), "missing"),
        (lambda r: r.demand_curve(market(), "a", "price", []), "values"),
        (lambda r: r.elasticities("prize", market()), "Did you mean 'price'"),
        (lambda r: r.get_margeff("median"), "at="),
        (lambda r: r.wtp("brand"), "in steps"),
        (lambda r: r.wtp("price", "bootstrap"), "method="),
        (lambda r: r.wtp("price", statistic=50), "quantile"),
        (lambda r: r.surplus_change(study(5), study(6), "price"), "same persons"),
        (lambda r: r.evaluate(study().drop(columns="choice")), "no column 'choice'"),
        (lambda r: r.plot_loglike("price", "price"), "two different"),
    ],
)
def test_bad_input(logit, call, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        call(logit)
