"""What varying tastes add, against closed forms and brute force."""

import numpy as np
import pytest
from decision_models import LOGNORMAL, fitted, market, offered, predicted_shares, study
from numpy.testing import assert_allclose
from scipy import special, stats

import smchoice as smc
from helpers import FORMULA, PANEL, RANDOM, derivative

X = np.array([[1, 0, 1, 0, 1, 1.4], [0, 1, 0, 1, 0, 2.1], [0, 0, 0, 0, 0, 0.9]])


def build(data, **keywords):
    return smc.MixedLogit.from_formula(FORMULA, data, **PANEL, **keywords)


@pytest.fixture(scope="module")
def lognormal():
    return build(smc.datasets.laptops(), random=LOGNORMAL).fit()


@pytest.mark.filterwarnings("ignore::smchoice.errors.EstimationWarning")
def test_zero_spread_is_the_conditional_logit():
    results = build(study(), alt="alt", random=RANDOM).fit_constrained(
        {f"sd.{k}": 0 for k in RANDOM}
    )
    for call in [
        lambda r: r.shares(market(), conditional=True),
        lambda r: r.demand_curve(market(), "a", "price", [1, 2]),
        lambda r: r.elasticities("price", market(), uncertainty=True),
        lambda r: r.get_margeff("mean"),
        lambda r: r.wtp("price").iloc[:, :4],
        lambda r: r.surplus_change(market()[1:], market(), "price"),
    ]:
        assert_allclose(call(results), call(fitted("logit")), rtol=1e-3, atol=1e-6)


def test_conditional_shares_use_the_draws_of_a_plain_fit():
    results = build(study(), random=RANDOM[:1], draws="halton", n_draws=32).fit()
    found = results.shares(market(), conditional=True).estimate
    assert_allclose(found, predicted_shares(results, market(), conditional=True))


def test_substitution_is_not_proportional(logit, mixed):
    products = market().assign(brand=["Apple", "Apple", "Acer"], ram=8, price=1.5)
    plain, varied = (results.elasticities("price", products)["ours"] for results in (logit, mixed))
    assert plain["b"] == pytest.approx(plain["a"])
    assert varied["b"] > 1.05 * varied["a"]


def test_past_choices_help_on_held_out_tasks(laptops):
    results = build(laptops[laptops.task <= 6], random=RANDOM).fit()
    held_out = laptops[laptops.task > 6]
    assert results.evaluate(held_out, conditional=True).loglike > results.evaluate(held_out).loglike


def test_simulated_persons_keep_their_tastes(mixed):
    twins = market().assign(brand=["Acer", "Apple", "Acer"], ram=8, screen=13, price=1.0)
    once = offered(twins, smc.datasets.laptops()[["id"]].drop_duplicates())
    data = once.drop(columns="task").merge(study(1)[["task"]].drop_duplicates(), how="cross")
    apples = (mixed.simulate(data, seed=0) * (data.brand == "Apple")).groupby(data.id).sum()
    assert apples.var() > 1.3 * apples.mean() * (1 - apples.mean() / 8)


def test_dealing_draws_to_many_persons_keeps_the_standard_errors():
    results = fitted("mixed")
    data = offered(market(), study()[["id"]].drop_duplicates())
    dealt, exact = (results.elasticities("price", d, uncertainty=True) for d in (data, market()))
    assert_allclose(dealt.estimate, exact.estimate, rtol=1e-8)
    assert_allclose(dealt.se, exact.se, rtol=1e-3)


def test_lognormal_wtp_in_closed_form(lognormal):
    def expected(params, statistic):
        median, sd = params[0] * np.exp(-params[1]), params[2]
        return median * np.exp(sd**2 / 2 if statistic == "mean" else sd * stats.norm.ppf(statistic))

    names = ["ram[T.16]", "price", "sd.price"]
    params, cov = lognormal.params[names].to_numpy(), lognormal.cov_params().loc[names, names]
    overview = lognormal.wtp("price").loc["ram[T.16]"]
    for statistic, column in [("mean", "mean"), (0.5, "median"), (0.05, "5%"), (0.75, "75%")]:
        found = lognormal.wtp("price", statistic=statistic).loc["ram[T.16]"]
        slopes = derivative(lambda p, s=statistic: expected(p, s), params)
        assert overview[column] == pytest.approx(found.estimate)
        assert found.estimate == pytest.approx(expected(params, statistic), rel=3e-3)
        assert found.se == pytest.approx(np.sqrt(slopes @ cov @ slopes), rel=0.01)


def test_a_normal_price_has_no_mean(mixed):
    table = mixed.wtp("price")
    assert table["mean"].isna().all()
    assert (table[["5%", "25%", "median", "75%", "95%"]].diff(axis=1).iloc[:, 1:] > 0).all().all()
    assert_allclose(mixed.wtp("price", "krinsky-robb", n_draws=256).se, table.se, rtol=0.05)
    with pytest.raises(smc.ChoiceDataError, match="no mean"):
        mixed.wtp("price", statistic="mean")


def test_wtp_space_gives_its_parameters(laptops):
    results = build(laptops, random=["brand[T.Apple]", "scale"], wtp_space="price").fit()
    table = results.wtp("price", statistic="mean")
    assert_allclose(table.estimate, results.params[table.index], rtol=1e-3)
    assert_allclose(table.se, results.bse[table.index], rtol=1e-2)


@pytest.mark.parametrize(("model", "statistic"), [("mixed", "median"), ("lognormal", "mean")])
def test_surplus_by_brute_force(request, model, statistic):
    results = request.getfixturevalue(model)
    names = results.model.design.names
    sds = results.params.reindex([f"sd.{name}" for name in names], fill_value=0)
    beta = np.random.default_rng(0).normal(results.params[names], sds, (400_000, 6))
    beta[:, -1] = -np.exp(beta[:, -1]) if model == "lognormal" else beta[:, -1]
    gains = (special.logsumexp(beta @ X.T, 1) - special.logsumexp(beta @ X[1:].T, 1)) / -beta[:, -1]
    expected = getattr(np, statistic)(gains)
    found = results.surplus_change(market()[1:], market(), "price")
    assert found.estimate[statistic] == pytest.approx(expected, rel=0.005)
    data = offered(market(), study()[["id"]].drop_duplicates())
    in_long_form = results.surplus_change(data[data["product"] != "ours"], data, "price")
    assert_allclose(in_long_form, found, rtol=0.02)
    shares = special.softmax(beta @ X.T, axis=1).mean(axis=0)
    assert_allclose(results.shares(market()).estimate, shares, atol=1e-3)


def test_a_standard_deviation_is_tested_on_its_boundary():
    one = build(study(), random=RANDOM[:1]).fit()
    test = smc.lr_test(fitted("logit"), one)
    assert (test.df, test.distribution) == (1, "chi-bar-squared")
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2)
    interior = smc.lr_test(one.model.fit_constrained("sd.brand[T.Apple] = 0.5"), one)
    assert interior.distribution == "chi-squared"
    with pytest.raises(smc.ChoiceDataError, match="not nested"):
        smc.lr_test(one, build(study(), random=RANDOM[1:]).fit())
    with pytest.raises(smc.ChoiceDataError, match="not nested"):
        smc.lr_test(fitted("nested"), fitted("mixed"))


def test_a_quantile_between_two_classes_has_both_in_its_interval():
    results = fitted("classes")
    each = [
        -results.params[f"class{k}.ram[T.32]"] / results.params[f"class{k}.price"] for k in "12"
    ]
    shares = results.class_shares.to_numpy()
    found = results.wtp("price", statistic=shares[np.argmin(each)] - 1e-3).loc["ram[T.32]"]
    assert found.lower < found.estimate == pytest.approx(min(each))
    assert found.upper > max(each)
    assert found["mean"] == pytest.approx(shares @ each)
