"""Shifted means, whole coefficients, error components, a random scale and ordered part-worths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import smchoice as smc
from helpers import PANEL, assert_exact_derivatives, choose, panel_with

pytestmark = pytest.mark.filterwarnings("ignore::smchoice.EstimationWarning")


@pytest.fixture(scope="module")
def data():
    rng, income = np.random.default_rng(3), np.arange(250) % 4
    tastes = [rng.normal(1, 0.8, 250), -np.exp(rng.normal(0.3 - 0.3 * income, 0.6))]
    data = panel_with(np.column_stack(tastes), n_tasks=8)
    return data.assign(income=income[data.id], region=np.where(data.id % 3, "south", "north"))


def build(data, formula="choice ~ x0 + x1", **keywords):
    return smc.MixedLogit.from_formula(formula, data, **PANEL, **keywords)


@pytest.mark.parametrize("draws", ["adaptive", "halton"])
def test_exact_derivatives(data, draws):
    random = {
        "x0": "normal",
        "x1": "neg_lognormal",
        "scale": "lognormal",
        "C(alt)": "zero_mean_normal",
    }
    model = build(
        data.query("id < 9"), "choice ~ C(alt) + x0 + x1", random=random, correlated=["x0", "x1"],
        means="~ income + region", draws=draws, n_draws=64,
    )  # fmt: skip
    assert model.exog_names[:4] == ["x0", "x1", "mean.x0.region[T.south]", "mean.x0.income"]
    params = np.random.default_rng(0).uniform(0.1, 0.4, model.nparams)
    assert_exact_derivatives(model, params, step=1e-7, tolerance=1e-5)


def test_both_ways_of_writing_a_normal_give_one_answer(data):
    shifted = build(data, random=["x0"], means="~ income").fit()
    crossed = build(data, "choice ~ x0 + x1 + x0:income", random=["x0"]).fit()
    assert_allclose(shifted.params, crossed.params, atol=2e-3)
    assert_allclose(shifted.random_summary(), crossed.random_summary(), atol=2e-3)
    assert_allclose(shifted.conditional_means().x0, crossed.conditional_means().x0, atol=0.01)
    assert_allclose(shifted.shrinkage(), crossed.shrinkage(), atol=0.01)
    assert_allclose(shifted.wtp("x1").loc["x0"], crossed.wtp("x1").loc["x0"], atol=0.01)
    one, other = (r.conditional_intervals().xs("x0", level=1) for r in (shifted, crossed))
    assert np.abs(one - other).mean().max() < 0.03
    assert_allclose(shifted.predict(conditional=True), crossed.predict(conditional=True), atol=2e-3)
    assert_allclose(shifted.get_margeff().estimate, crossed.get_margeff().estimate, atol=1e-3)


@pytest.mark.parametrize("family", ["neg_lognormal", "triangular"])
@pytest.mark.parametrize("is_inside", [True, False])
def test_the_summary_describes_the_whole_coefficient(data, family, is_inside):
    formula, means = ("", "~ income") if is_inside else (" + x1:income", None)
    results = build(data, "choice ~ x0 + x1" + formula, random={"x1": family}, means=means).fit()
    rng, (_, mean, slope, sd) = np.random.default_rng(0), results.params
    shift = slope * rng.choice(data.income, 10**6)
    if family == "triangular":
        values = mean + shift + sd * rng.triangular(-1, 0, 1, 10**6)
    else:
        values = shift * (not is_inside) - np.exp(rng.normal(mean + shift * is_inside, sd))
    results.remove_data()
    found = results.random_summary().loc["x1", ["mean", "median", "sd", "share_positive"]]
    assert_allclose(
        found, [values.mean(), np.median(values), values.std(), np.mean(values > 0)], atol=4e-3
    )


def test_a_trait_far_from_zero_changes_nothing(data):
    keywords = {"random": {"x1": "neg_lognormal"}, "means": "~ income"}
    near, far = (build(data.assign(income=data.income + c), **keywords).fit() for c in (0, 2000))
    assert far.llf == pytest.approx(near.llf, abs=0.05)
    assert_allclose(far.bse.iloc[2:], near.bse.iloc[2:], rtol=0.02)
    assert_allclose(far.random_summary(), near.random_summary(), atol=0.01)


def test_a_fixed_coefficient_may_be_shifted(data):
    results = build(data, random=["x0"], means={"x1": "~ income"}).fit()
    expected = (
        results.params["x1"] + results.params["mean.x1.income"] * data.groupby("id").income.first()
    )
    assert_allclose(results.conditional_means().x1, expected)
    assert_allclose(results.conditional_intervals()["mean"].xs("x1", level=1), expected, atol=0.01)


def test_an_error_component_is_a_normal_of_mean_zero(data):
    data = data.assign(shared=1 * (data.alt > 0))
    data = choose(
        data, data.x0 + np.random.default_rng(0).normal(0, 1.5, 250)[data.id] * data.shared
    )
    formula = "choice ~ C(alt) + x0 + shared"
    component = build(data, formula, random={"shared": "zero_mean_normal"}).fit()
    held = build(data, formula, random=["shared"]).fit_constrained("shared = 0")
    assert_allclose(component.params, held.params.drop("shared"), atol=2e-3)
    assert component.params["sd.shared"] == pytest.approx(1.5, abs=3 * component.bse["sd.shared"])


def test_a_random_scale_is_a_lognormal_of_mean_one(data):
    scaled = build(data, "choice ~ x1", random={"scale": "lognormal"}).fit()
    plain = build(data, "choice ~ x1", random={"x1": "neg_lognormal"}).fit()
    assert_allclose(scaled.params["sd.scale"], plain.params["sd.x1"], atol=2e-3)
    assert_allclose(scaled.params["x1"], plain.random_summary()["mean"], atol=2e-3)
    assert_allclose(scaled.bse["x1"], plain.random_summary()["mean_se"], rtol=0.01)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"means": "~ x1"}, "one value for each person"),
        ({"means": "~ 1"}, "needs a variable"),
        ({"means": {"x9": "~ income"}}, "neither a column nor a term"),
        ({"means": "~ income + I(2 * income)"}, "collinear over persons"),
        ({"means": {"x0": "~ income"}, "random": {"x0": "zero_mean_normal"}}, "mean of zero"),
        ({"ordered": {"x1": "down"}}, "decreasing"),
        ({"ordered": {"x7": "decreasing"}}, "not an attribute"),
        (
            {"ordered": {"x0": "increasing"}, "random": {"x0": "uniform"}},
            "decides the distribution",
        ),
    ],
)
def test_refusals(data, keywords, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        build(data, **{"random": ["x0"]} | keywords).fit()


@pytest.fixture(scope="module")
def priced():
    data, rng = panel_with(np.zeros((200, 1))), np.random.default_rng(1)
    level = rng.integers(4, size=len(data))
    worths = -np.cumsum(np.exp(rng.normal(-0.7, 0.8, (200, 4))), axis=1)
    return choose(data.assign(price=10 + 5 * level), data.x0 + worths[data.id, level])


def test_ordered_part_worths_fall_for_everyone_in_any_coding(priced):
    keywords = {"random": ["x0"], "ordered": {"price": "decreasing"}, "n_draws": 256}
    first, other = (
        build(priced, f"choice ~ x0 + C(price{coding})", **keywords).fit()
        for coding in ("", ", Sum")
    )
    assert first.llf == pytest.approx(other.llf, abs=0.01)
    assert first.params.index[0] == "C(price)[10 to 15]"
    worths = first.conditional_means().filter(like="price")
    assert worths.columns[0] == "C(price)[T.15]"
    assert (np.diff(worths, prepend=0) < 0).all()
    assert (first.conditional_intervals().upper.drop("x0", level=1) < 0).all()
    market = pd.DataFrame({"price": [10, 15, 20, 25], "x0": 0.0})
    assert first.shares(market).estimate.is_monotonic_decreasing


def test_the_order_of_text_must_be_given(priced):
    data = priced.assign(price=priced.price.map({10: "low", 15: "mid", 20: "high", 25: "top"}))
    with pytest.raises(smc.ChoiceDataError, match="order is unknown"):
        build(data, "choice ~ price", random=[], ordered={"price": "decreasing"})
    with pytest.raises(smc.ChoiceDataError, match="one term alone"):
        build(priced, "choice ~ C(price) * x0", random=[], ordered={"price": "decreasing"})
