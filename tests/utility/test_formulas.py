"""Parameters in terms, offsets and scales, in every model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import smchoice as smc
from helpers import PANEL, assert_exact_derivatives, choose, derivative, panel_with

pytestmark = pytest.mark.filterwarnings("ignore::smchoice.EstimationWarning")


def prospect(x, curvature, aversion):
    return np.where(x >= 0, x**curvature, -aversion * (-x) ** curvature)


@pytest.fixture(scope="module")
def data():
    data = panel_with(np.zeros((120, 3)), n_tasks=8)
    data = data.assign(time=np.exp(data.x1), source=data.task % 2, age=data.id % 5 / 2)
    data["x2"] = data.x2.round(1)  # Some are exactly zero.
    taste = np.random.default_rng(5).normal(1, 0.7, 120)[data.id]
    utility = taste * data.x0 - special.boxcox(data.time, 0.4) + prospect(data.x2, 0.7, 1.5) / 2
    return choose(data, utility * (1 + data.source / 2))


CURVED = "choice ~ x0 + boxcox(time, power) + prospect(x2, a, loss)"
STARTS = {"power": 1, "a": 1, "loss": 1}
NESTS = {"alt": "alt", "nests": {"pair": [0, 1]}}
MODELS = {
    "logit": (smc.ConditionalLogit, {}),
    "nested": (smc.NestedLogit, NESTS),
    "classes": (smc.LatentClassLogit, {"n_classes": 2}),
    "mixed": (smc.MixedLogit, {"random": ["x0"], "n_draws": 64}),
    "random parameter": (
        smc.MixedLogit,
        {"random": {"x0": "normal", "a": "lognormal"}, "correlated": True, "n_draws": 64},
    ),
    "everything": (
        smc.MixedLogit,
        {"random": ["power", "scale"], "means": {"power": "~ age", "x0": "~ age"}, "n_draws": 64}
        | NESTS,
    ),
    "mixture": (smc.LatentClassLogit, {"n_classes": 2, "random": ["power"], "membership": "~ age"}),
}


def build(data, formula=CURVED, model=smc.ConditionalLogit, parameters=STARTS, **keywords):
    return model.from_formula(formula, data, **PANEL, parameters=parameters, **keywords)


def test_the_likelihood_is_that_of_the_formula(data):
    model = build(data, CURVED + " + offset(0.3 * x1)", scale="~ source")
    params = [0.8, -1.1, 0.5, 0.3, 0.6, 1.7, 0.4]
    utility = 0.8 * data.x0 - 1.1 * special.boxcox(data.time, 0.3) + 0.3 * data.x1
    utility = (utility + 0.5 * prospect(data.x2, 0.6, 1.7)) * np.exp(0.4 * data.source)
    expected = special.softmax(utility.to_numpy().reshape(-1, 3), axis=1).ravel()
    assert model.exog_names[3:] == ["power", "a", "loss", "log_scale.source"]
    assert_allclose(model.predict(params), expected)
    assert model.loglike(params) == pytest.approx(np.log(expected) @ data.choice)


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_exact_derivatives(data, name, outside):
    model, keywords = MODELS[name]
    few = data.query("id < 8 and not (alt == 2 and task == 3 and choice == 0)")
    model = build(few, model=model, scale="~ source", outside_option=outside, **keywords)
    params = np.random.default_rng(0).uniform(0.3, 0.6, model.nparams)
    assert_exact_derivatives(model, params, step=1e-7, tolerance=1e-5)


@pytest.mark.parametrize("name", ["mixed", "random parameter", "everything"])
def test_the_kernel_agrees_with_numpy(data, name):
    model, keywords = MODELS[name]
    model = build(
        data.query("id < 20"), model=model, scale="~ source", **keywords | {"n_draws": 2048}
    )
    params = np.random.default_rng(0).uniform(0.2, 0.4, model.nparams)
    tastes = model.population(params).redrawn(8192).tastes(model.choices)
    assert_allclose(
        model.loglikeobs(params), tastes.evidence(model.specification, model.choices), atol=0.03
    )


@pytest.mark.parametrize("power", [0, 1e-9, 0.5, -2])
def test_boxcox_with_a_number_and_with_a_parameter(data, power):
    fixed = build(data, f"choice ~ boxcox(time, {power})", parameters=None).fit()
    held = build(data, "choice ~ boxcox(time, p)", parameters={"p": 1}).fit_constrained(
        {"p": power}
    )
    assert_allclose(fixed.exog[:, 0], special.boxcox(data.time, power))
    assert held.llf == pytest.approx(fixed.llf, abs=1e-8)


def test_an_offset_is_a_coefficient_of_one(data):
    held = build(data, "choice ~ x0 + x2", parameters=None).fit_constrained("x2 = 1")
    for formula, table in [("offset(x2)", data), ("offset(offset)", data.assign(offset=data.x2))]:
        results = build(table, f"choice ~ x0 + {formula}", parameters=None).fit()
        assert_allclose([results.llf, results.bse["x0"]], [held.llf, held.bse["x0"]])
        assert_allclose(results.predict(table), held.predict())
    in_money = build(data, "choice ~ x0 + x1 + offset(x2)", parameters=None, wtp_space="x1").fit()
    assert in_money.llf == pytest.approx(
        build(data, "choice ~ x0 + x1 + offset(x2)", parameters=None).fit().llf
    )


def test_a_wholly_free_utility(data):
    terms = build(data, "choice ~ x0 + I(time ** a)", parameters={"a": 1}).fit()
    free = build(
        data, "choice ~ offset(c * x0 + b * time ** a)", parameters={"c": 0, "b": 0, "a": 1}
    ).fit()
    assert_allclose(free.params, terms.params, rtol=1e-6)
    assert_allclose(free.bse, terms.bse, rtol=1e-5)
    assert_allclose(free.wtp("time").loc["x0"], terms.wtp("time").loc["x0"], rtol=1e-4)


def test_a_scale_for_the_only_coefficient_is_two_coefficients(data):
    scaled = build(data, "choice ~ x0", parameters=None, scale="~ C(source)").fit()
    apart = build(data, "choice ~ x0:C(source)", parameters=None).fit()
    ratio = apart.params.iloc[1] / apart.params.iloc[0]
    assert scaled.params["log_scale.C(source)[T.1]"] == pytest.approx(np.log(ratio))
    assert f"{ratio:.4f}" in scaled.summary().as_text()
    arrays = smc.ConditionalLogit(
        data.choice, data[["x0"]], task=data.task, person=data.id, scale=data.source
    )
    assert arrays.fit().llf == pytest.approx(scaled.llf)


@pytest.mark.parametrize("name", ["logit", "classes", "random parameter"])
def test_the_analysis_passes_through_the_formula(data, name):
    model, keywords = MODELS[name]
    results = build(data, model=model, scale="~ source", alt="alt", **keywords).fit()
    market = data.iloc[:3].drop(columns=["id", "task", "choice"]).assign(x2=[0.5, -1, 2])
    for variable in ["time", "x2"]:

        def log_shares(values, variable=variable):
            changed = market.assign(**{variable: market[variable] * np.exp(values)})
            return np.log(results.shares(changed, uncertainty=False).estimate.to_numpy())

        assert_allclose(
            results.elasticities(variable, market), derivative(log_shares, np.zeros(3)), atol=1e-5
        )
    again = pickle.loads(pickle.dumps(results))
    assert_allclose(again.predict(data), results.predict())
    assert again.summary().as_text() == results.summary().as_text()
    assert {"power", "a"} <= set(results.conditional_means())


def test_willingness_to_pay_and_welfare_in_closed_form(data):
    results = build(
        data, "choice ~ x0 + boxcox(time, p)", parameters={"p": 1}, scale="~ source"
    ).fit()
    money, curve, power, scale = results.params
    before = pd.DataFrame({"x0": [0.0, 1], "time": 2.0, "source": 1})
    after = before.assign(time=[1.0, 2])
    assert results.wtp("x0", data=before).estimate["time"] == pytest.approx(
        -curve * 2 ** (power - 1) / money
    )
    old, new = (
        special.logsumexp(np.exp(scale) * (money * m.x0 + curve * special.boxcox(m.time, power)))
        for m in (before, after)
    )
    found = results.surplus_change(before, after, "x0").estimate.item()
    assert found == pytest.approx((new - old) / -(money * np.exp(scale)))


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("I(x0 ** time)", {"parameters": {"time": 1}}, "both a parameter and a column"),
        ("x0", {"parameters": {"b": 1}}, "'b', in parameters=, is not used"),
        ("x0", {"parameters": ["b"]}, "a start for each"),
        ("I(time ** b)", {"parameters": {"b": np.nan}}, "finite number"),
        ("np.sin(b * x0)", {}, "sin, which cannot be differentiated"),
        ("np.where(x0 > b, x0, 0)", {}, "(greater|less), which cannot be differentiated"),
        ("boxcox(x0, b)", {}, "positive values"),
        ("boxcox(x0, 0.5)", {"parameters": None}, "positive values"),
        ("np.log(b + x0)", {}, r"not finite in \d+ rows at the start"),
        ("I(b * x0)", {}, "'b': not identified"),
        ("x0 + offset(b * x0)", {}, "not identified"),
        ("b:x0", {}, "parameters but no column"),
        ("x0 + x1:offset(x2)", {"parameters": None}, "whole term"),
        ("x0 + offset(C(alt))", {"parameters": None}, "one number a row"),
        ("x0", {"parameters": None, "scale": "~ x1"}, "same for all of a task's"),
        ("x0", {"parameters": None, "scale": "~ 1"}, "needs a variable"),
        ("x0:C(source)", {"parameters": None, "scale": "~ source"}, "not identified"),
        ("x0 + age", {"parameters": None, "scale": "~ source"}, "constant within every task"),
        (
            "np.log(b + time)",
            {"model": smc.MixedLogit, "random": ["b"], "parameters": {"b": 0.01}},
            "lognormal",
        ),
        (
            "x0",
            {"parameters": None, "model": smc.MixedLogit, "random": {"scale": "normal"}},
            "lognormal",
        ),
        ("I(time ** b)", {"model": smc.IndividualLogit}, "only a linear utility"),
    ],
)
def test_refusals(data, formula, keywords, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        build(data, f"choice ~ {formula}", **{"parameters": {"b": 1}} | keywords).fit()


@pytest.mark.parametrize("keywords", [{}, {"model": smc.MixedLogit, "random": ["x0"]}])
def test_a_search_steps_back_into_the_domain(data, keywords):
    data = choose(data, data.x0 - 2 * np.log(data.time + 0.2))
    results = build(data, "choice ~ x0 + np.log(time + c)", parameters={"c": 3}, **keywords).fit()
    assert results.converged
    assert abs(results.params["c"] - 0.2) < 3 * results.bse["c"] < 0.4


def test_a_likelihood_that_rises_to_the_edge_of_the_domain_is_refused(data):
    data = choose(data, data.x0 + 2 * np.log(data.time - 0.9 * data.time.min()))
    with pytest.raises(smc.ChoiceDataError, match="rises until 'c' is"):
        build(data, "choice ~ x0 + np.log(time + c)", parameters={"c": 3}).fit()


def test_new_data_outside_the_domain_are_refused(data):
    results = build(data, "choice ~ np.sqrt(time + c)", parameters={"c": 1}).fit()
    with pytest.raises(smc.ChoiceDataError, match="no value in"):
        results.predict(data.assign(time=-50))
