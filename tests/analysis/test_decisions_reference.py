"""Against mlogit's numbers, and against closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from decision_models import market
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.formula.api import logit

import smchoice as smc
from helpers import assert_matches, case_model, derivative, reference_case, reference_csv


@pytest.mark.parametrize("name", ["fishing_mnl_altspecific", "fishing_mnl_income"])
@pytest.mark.parametrize(("method", "key"), [("dydx", "marginal_effect"), ("eyex", "elasticity")])
def test_fishing_effects_at_the_means(name, method, key):
    case = reference_case(name)
    results, expected = case_model(smc.ConditionalLogit, case).fit(), case["effects_at_means"]
    found = results.get_margeff("mean", method).estimate.sort_index()
    means = pd.DataFrame(expected["at"]).T
    assert_matches(results.shares(means).estimate, expected["probabilities"])
    for variable in ("price", "catch"):
        square = pd.DataFrame(expected[variable][key])
        assert_allclose(found[variable].unstack(), square, rtol=2e-4)
        if method == "eyex":
            assert_allclose(results.elasticities(variable, means), square, rtol=2e-4)
    assert_matches(found["income"].xs("all", level="changes"), expected["income"][key], rtol=2e-4)


def test_heating_shares_and_surplus():
    case = reference_case("heating_mnl_asc")
    results, data = case_model(smc.ConditionalLogit, case).fit(), reference_csv(case["data"])
    rebate = data.assign(ic=data.ic.mask(data.alt == "hp", 0.9 * data.ic))
    assert_matches(results.shares().estimate, case["fitted_shares"])
    assert_matches(results.shares(rebate).estimate, case["scenario"]["shares"])
    change = results.surplus_change(data, rebate.sample(frac=1, random_state=0), "ic")
    assert_matches(change.estimate, {"mean": case["scenario"]["mean_consumer_surplus_change"]})
    logsums = reference_csv(case["scenario"]["per_task_file"])
    each = results.surplus_change(None, rebate, "ic", by="id").estimate
    assert_allclose(each, (logsums.logsum - logsums.logsum_scenario) / case["params"]["ic"], 1e-6)


def test_wtp_matches_logitr_in_wtp_space():
    expected = reference_case("yogurt_wtp_mnl")
    table = case_model(smc.ConditionalLogit, reference_case("yogurt_mnl")).fit().wtp("price")
    for column, key in [("estimate", "params"), ("se", "se")]:
        assert_matches(table[column], {k: v for k, v in expected[key].items() if k != "scale"})


def test_krinsky_robb_is_near_fieller(logit):
    b, v = logit.params[["brand[T.Apple]", "price"]], logit.cov_params()
    v, z2 = v.loc[b.index, b.index].to_numpy(), special.ndtri(0.975) ** 2
    moments = np.outer(b, b) - z2 * v
    fieller = np.sort(np.roots([moments[1, 1], 2 * moments[0, 1], moments[0, 0]]))
    drawn = logit.wtp("price", "krinsky-robb", n_draws=4000).loc["brand[T.Apple]"]
    assert_allclose(drawn[["lower", "upper"]], fieller, atol=0.003)


def test_logit_shares_in_closed_form(logit):
    x = np.array([[1, 0, 1, 0, 1, 1.4], [0, 1, 0, 1, 0, 2.1], [0, 0, 0, 0, 0, 0.9]])
    shares, table = special.softmax(x @ logit.params), logit.shares(market())
    slopes = derivative(lambda beta: special.softmax(x @ beta), logit.params)
    assert_allclose(table.estimate, shares)
    assert_allclose(table.se**2, np.diag(slopes @ logit.cov_params() @ slopes.T), rtol=1e-5)
    elasticities = logit.params["price"] * x[:, -1] * (np.eye(3) - shares)
    assert_allclose(logit.elasticities("price", market()), elasticities, rtol=1e-7)
    proportional = (1 - np.eye(3)) * shares[:, None] / (1 - shares)
    assert_allclose(logit.diversion_ratios("price", market()), proportional, atol=1e-8)


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize("method", ["dydx", "dyex"])
def test_binary_logit_effects_match_statsmodels(small, at, method):
    data = small.assign(big=1 * (small.screen == 15))
    formula, options = "choice ~ big + price", {"dummy": method == "dydx"}
    ours = smc.ConditionalLogit.from_formula(formula, data, outside_option=True).fit()
    found = ours.get_margeff(at, method, **options).summary_frame().xs("offer", level="responds")
    expected = sm.Logit.from_formula(formula, data).fit(disp=0).get_margeff(at, method, **options)
    assert_allclose(found.estimate, expected.margeff, rtol=1e-6)
    assert_allclose(found.se, expected.margeff_se, rtol=1e-4)


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize("method", ["dydx", "eyex", "dyex", "eydx"])
def test_marginal_effects_of_a_binary_logit_are_statsmodels(laptops, at, method):
    data = laptops[laptops.alt == 1].assign(size=lambda d: d.ram.astype(float))
    expected = logit("choice ~ price + size", data).fit(disp=False).get_margeff(at, method)
    results = smc.ConditionalLogit.from_formula(
        "choice ~ price + size", data, outside_option=True
    ).fit()
    found = results.get_margeff(at, method).xs("offer", level="responds")
    assert_allclose(found.estimate, expected.margeff, rtol=1e-5)
    assert_allclose(found.se, expected.margeff_se, rtol=1e-3)
