import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import smchoice as smc
from helpers import (
    FORMULA,
    PANEL,
    assert_exact_derivatives,
    assert_matches,
    case_model,
    reference_case,
    reference_cases,
    reference_csv,
)


def build(data, formula=FORMULA, **keywords):
    return smc.ConditionalLogit.from_formula(formula, data, **PANEL | keywords)


def test_binary_logit():
    data = smc.datasets.big_mac()
    model = smc.ConditionalLogit.from_formula("purchase ~ discount", data, outside_option=True)
    assert isinstance(model, GenericLikelihoodModel)
    assert model.loglike([1, 2]) == pytest.approx(-203.3133, abs=5e-5)
    assert model.loglike([-1, 0.05]) == pytest.approx(-4.5133, abs=5e-5)
    results = model.fit()
    assert_matches(results.params, {"Intercept": -1.6841, "discount": 0.033682}, rtol=3e-5)
    assert_allclose(results.bse, [1.7979, 0.030700], rtol=3e-5)
    profile = results.conf_int(method="profile")
    assert_allclose(profile.loc["Intercept"], [-6.574, 1.391], atol=5e-4)
    assert_allclose(profile.loc["discount"], [-0.01765, 0.11766], atol=5e-6)


def test_laptop_study(logit):
    expected = [0.521307, 0.972705, 0.585204, 0.836735, 0.310445, -1.111801]
    assert_allclose(logit.params, expected, atol=1e-6)
    assert_allclose(
        logit.bse, [0.053081, 0.053956, 0.053234, 0.052873, 0.041913, 0.048521], atol=1e-6
    )
    assert logit.llf == pytest.approx(-3802.905401, abs=1e-6)


def is_converged_logit(case):
    return case["model"] == "conditional_logit" and "biogeme" not in case["name"]


@pytest.mark.parametrize("case", reference_cases(is_converged_logit))
def test_other_programs(case):
    model = case_model(smc.ConditionalLogit, case)
    results = model.fit()
    assert results.llf == pytest.approx(case["loglike"], abs=1e-6)
    assert results.llnull == pytest.approx(case["loglike_equal_shares"], abs=1e-6)
    assert (results.nobs, results.n_persons) == (case["n_tasks"], case["n_persons"])
    assert_matches(results.params, case["params"])
    assert_matches(results.bse, case["se"])
    assert_matches(model.fit(cov_type="HC0").bse, case["se_robust"])
    if "se_cluster_adj" in case:
        assert_matches(model.fit(cov_type="cluster").bse, case["se_cluster_adj"])
    shares = results.predict().groupby(reference_csv(case["data"]).alt.astype(str)).sum()
    assert_matches(shares / results.nobs, case["fitted_shares"])


def test_biogeme_which_stopped_just_short():
    case = reference_case("swissmetro_mnl_biogeme")
    model = case_model(smc.ConditionalLogit, case)
    assert model.loglike(case["params"]) == pytest.approx(case["loglike"], abs=1e-6)
    assert_matches(model.fit().params, case["params"], rtol=0, atol=2e-6)
    assert_matches(model.fit(cov_type="HC0").bse, case["se_robust"])


def test_wtp_space_matches_logitr():
    case = reference_case("yogurt_wtp_mnl")
    results = case_model(smc.ConditionalLogit, case, wtp_space="price").fit()
    assert_matches(results.params, case["params"])
    assert_matches(results.bse, case["se"])


@pytest.mark.parametrize("wtp_space", [None, "price"])
def test_derivatives(small, wtp_space):
    model = build(small.assign(w=small.task), weights="w", wtp_space=wtp_space)
    assert_exact_derivatives(model, np.linspace(-1, 1, 6))


def test_wtp_space_is_the_same_model(laptops, logit):
    results = build(laptops, "choice ~ brand + ram + screen", wtp_space="price").fit()
    assert results.params["scale"] == pytest.approx(-logit.params["price"])
    assert_allclose(results.predict(), logit.predict())


def test_interactions_with_a_person_variable():
    case = reference_case("fishing_mnl_altspecific")
    data = reference_csv(case["data"])
    for terms in ("alt + alt:income", "alt * income", "0 + alt + income:alt"):
        results = build(data, f"choice ~ {terms} + price + alt:catch").fit()
        assert results.llf == pytest.approx(case["loglike"])
        assert len(results.params) == 11
        assert ("cancels" in str(results.summary())) == ("*" in terms)


def test_outside_option_with_and_without_rows():
    case = reference_case("camera_mnl")
    data, formula = reference_csv(case["data"]), case["formula"] + " - 1"
    flagged = data.assign(price=data.price.where(data.none == 0))
    explicit = build(flagged, formula, outside_option="none").fit()
    implicit = build(data[data.none == 0], formula, outside_option=True).fit()
    assert_matches(explicit.params, case["params"])
    assert_matches(implicit.params, case["params"])
    assert_allclose(implicit.predict(), explicit.predict()[data.none == 0])


@pytest.mark.parametrize("cov_type", ["nonrobust", "opg", "HC0", "cluster"])
def test_frequency_weights_repeat_tasks(small, cov_type):
    small["n"] = (small.id + small.task) % 3
    copies = [small[small.n > k].assign(task=small.task + 100 * k) for k in range(2)]
    weighted = build(small, freq_weights="n").fit(cov_type=cov_type)
    repeated = build(pd.concat(copies).dropna()).fit(cov_type=cov_type)
    assert_allclose(weighted.cov_params(), repeated.cov_params(), rtol=1e-6)
    assert_allclose(
        [weighted.llf, weighted.bic, weighted.llnull], [repeated.llf, repeated.bic, repeated.llnull]
    )


def test_sampling_weights_are_rescaled_and_use_the_sandwich(small):
    results = build(small.assign(w=1000 * (1 + small.id % 3)), weights="w").fit()
    counted = build(small.assign(n=1 + small.id % 3), freq_weights="n").fit()
    assert results.cov_type == "HC0"
    assert_allclose(results.params, counted.params)
    assert results.llf / results.nobs == pytest.approx(counted.llf / counted.nobs)
    bread = np.linalg.inv(results.model.hessian(results.params))
    scores = results.model.score_obs(results.params)
    assert_allclose(results.cov_params(), bread @ scores.T @ scores @ bread)


def test_opg_and_clusters_by_column(small):
    model = build(small.assign(town=small.id % 20))
    results = model.fit(cov_type="opg")
    scores = model.score_obs(results.params)
    assert_allclose(results.cov_params(), np.linalg.inv(scores.T @ scores))
    by_town = model.fit(cov_type="cluster", cov_kwds={"groups": "town"})
    sums = pd.DataFrame(scores).groupby(np.repeat(np.arange(1, 81) % 20, 8)).sum().to_numpy()
    bread = np.linalg.inv(model.hessian(results.params))
    assert_allclose(by_town.cov_params(), 20 / 19 * bread @ sums.T @ sums @ bread)


def test_constraints(laptops):
    results = build(laptops).fit_constrained("ram[T.16] = ram[T.32], screen[T.15] = 0")
    merged = build(laptops, "choice ~ brand + I(ram != 8) + price").fit()
    assert results.llf == pytest.approx(merged.llf)
    assert results.aic == pytest.approx(merged.aic)
    assert results.bse["ram[T.32]"] == pytest.approx(merged.bse["I(ram != 8)[T.True]"])
    assert results.bse["screen[T.15]"] == results.params["screen[T.15]"] == 0


def test_profile_limits_are_where_the_likelihood_ratio_rejects(small):
    model = build(small)
    results = model.fit()
    for limit in results.conf_int(0.1, method="profile").loc["price"]:
        ratio = 2 * (results.llf - model.fit_constrained({"price": limit}).llf)
        assert ratio == pytest.approx(stats.chi2.isf(0.1, 1), abs=1e-5)


@pytest.mark.parametrize("method", ["bfgs", "lbfgs", "cg", "ncg", "nm", "powell"])
def test_scipy_methods(small, method):
    model = build(small)
    assert_allclose(model.fit(method=method).params, model.fit().params, atol=1e-4)


def test_a_wild_start(laptops, logit):
    assert_allclose(build(laptops).fit([900, -900, 900, 5, 0, 2000]).params, logit.params)


def test_stopping_early_is_reported(small):
    with pytest.warns(ConvergenceWarning):
        results = build(small).fit(maxiter=1)
    assert not results.converged
    assert results.bse.isna().all()
    assert "did not converge" in str(results.summary())


def test_array_constructor(laptops, logit):
    exog = pd.DataFrame(logit.model.exog, columns=logit.params.index)
    labelled = smc.ConditionalLogit(
        laptops.choice, exog, task=laptops.task, person=laptops.id
    ).fit()
    pd.testing.assert_series_equal(labelled.params, logit.params)
    assert_allclose(labelled.predict(exog.join(laptops[["id", "task"]])[:6]), logit.predict()[:6])
    tasks = np.arange(len(exog)) // 3
    bare = smc.ConditionalLogit(laptops.choice.to_numpy(), exog.to_numpy(), task=tasks).fit()
    assert list(bare.params.index) == ["x1", "x2", "x3", "x4", "x5", "x6"]
    assert_allclose(bare.predict(exog.to_numpy()[:6], task=tasks[:6]), logit.predict()[:6])


def test_a_first_fit_is_silent_and_does_not_import_numba():
    script = (
        "import sys, smchoice as smc\n"
        f"smc.ConditionalLogit.from_formula({FORMULA!r}, smc.datasets.laptops(), **{PANEL})"
        ".fit().conditional_means()\n"
        "assert 'numba' not in sys.modules"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def test_many_tasks_start_from_a_few_unless_those_lack_a_level():
    data, _ = smc.datasets.simulate_laptops(4000)
    data["rare"] = 1.0 * (data.id == 7) * (data.alt == 1) * (data.task % 5 != 3)
    for formula, size in [(FORMULA, 6), (FORMULA + " + rare", 7)]:
        model = build(data, formula)
        assert_allclose(model.fit().params, model.fit(np.zeros(size)).params, atol=1e-7)
