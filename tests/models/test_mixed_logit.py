"""The mixed logit against other programs, the converged answers, and finite differences."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import smchoice as smc
from helpers import (
    FORMULA,
    PANEL,
    RANDOM,
    assert_exact_derivatives,
    assert_matches,
    case_model,
    reference_case,
    reference_cases,
    reference_csv,
)
from smchoice.tastes.continuous.distributions import DISTRIBUTIONS

pytestmark = pytest.mark.filterwarnings("ignore:.*at zero, the edge:smchoice.EstimationWarning")


def build(data, formula=FORMULA, **keywords):
    return smc.MixedLogit.from_formula(formula, data, **PANEL | {"random": RANDOM} | keywords)


def ours(params):
    """mlogit's chol.a:b is row b and column a."""
    names = ["chol.{1}.{0}".format(*n[5:].split(":")) if n[:5] == "chol." else n for n in params]
    return dict(zip(names, params.values(), strict=True))


def test_laptop_study_with_the_books_draws(laptops):
    shifts = [0.20643697446212173, 0.12494216160848737, 0.29327317047864199]
    points = stats.qmc.Halton(3, scramble=False).random(51 + 50_000)[51:]
    results = build(laptops, draws=stats.norm.ppf((points + shifts) % 1).reshape(500, 100, 3)).fit()
    assert results.llf == pytest.approx(-3773.921744, abs=1e-5)
    params = [0.5501, 1.0335, 0.6147, 0.8909, 0.3371, -1.2173, 0.6782, 0.5429, 0.5192]
    assert_allclose(results.params, params, atol=1e-4)
    se = [0.0560, 0.0660, 0.0563, 0.0618, 0.0444, 0.0599, 0.0797, 0.0854, 0.0990]
    assert_allclose(results.bse, se, atol=1e-4)
    price, truth = results.conditional_means().price, smc.datasets.laptops_true_coefficients().price
    assert_allclose(
        [price.corr(truth), price.std(), truth.std()], [0.4928, 0.2224, 0.7089], atol=1e-4
    )


@pytest.mark.parametrize(
    "case", reference_cases(lambda c: c["name"].startswith("electricity_mixed"))
)
def test_mlogit_with_its_halton_draws(case):
    keywords = {key: case[key] for key in ("random", "correlated")}
    model = case_model(smc.MixedLogit, case, draws="halton", n_draws=case["draws"]["n"], **keywords)
    params = ours(case["params"])
    assert model.loglike(params) == pytest.approx(case["loglike"], abs=1e-7)
    # A simulated likelihood has several maxima; only the independent normals' is surely mlogit's.
    is_plain = case["name"] in ("electricity_mixed_r100", "electricity_mixed_r600")
    results = model.fit(None if is_plain else params)
    assert results.llf == pytest.approx(case["loglike"], abs=1e-6)
    assert results.model.loglike(results.params) == results.llf
    assert_matches(results.params.abs(), {k: abs(v) for k, v in params.items()}, rtol=1e-5)
    assert_matches(results.bse, ours(case["se_hessian"]), rtol=1e-4)
    assert_matches(model.fit(params, cov_type="HC0").bse, ours(case["se_robust"]), rtol=1e-4)
    assert_matches(model.fit(params, cov_type="opg").bse, ours(case["se_opg_person"]), rtol=1e-4)
    means = reference_csv(case["person_means_file"]).set_index("id")
    assert_allclose(results.conditional_means()[means.columns], means, atol=1e-4)


def test_xlogit_on_ragged_choice_sets():
    case = reference_case("swissmetro_mixed_panel_xlogit")
    results = case_model(smc.MixedLogit, case, random=["time"], draws="halton", n_draws=1500).fit()
    assert results.llf == pytest.approx(case["loglike"], abs=5e-4)
    assert_matches(results.params, case["params"], rtol=1e-4)
    assert_matches(results.bse, case["se"], rtol=1e-4)


@pytest.mark.parametrize("case", reference_cases(lambda c: c["name"].endswith("mixed_logitr")))
def test_logitr_with_its_draws(case):
    shared = reference_csv(case["draws"]["file"])
    order = [*shared.columns[1:], "feat"]
    draws = np.tile(shared[order].to_numpy(), (100, 1, 1))
    model = case_model(smc.MixedLogit, case, random=order, draws=draws, wtp_space=case.get("price"))
    assert model.loglike(case["params"]) == pytest.approx(case["loglike"], abs=1e-7)
    results = model.fit(case["params"])
    assert results.llf == pytest.approx(case["loglike"], abs=1e-7)
    assert (results.params.filter(like="sd.") > 0).all()
    assert_matches(results.bse, case["se"], rtol=1e-4)


@pytest.mark.parametrize("case", reference_cases(lambda c: "crosssection" in c["name"]))
def test_cross_section_against_exact_quadrature(case):
    data = reference_csv(case["data"]).assign(task=lambda d: 100 * d.id + d.task)
    random = {"time": case["random"]["time"].replace("negative ", "neg_")}
    model = smc.MixedLogit.from_formula(
        case["formula"], data, task="task", available="av", random=random
    )
    exact = case["loglike"] + case["numpy_check"]["loglike_diff"]
    assert model.loglike(case["params"]) == pytest.approx(exact, abs=0.05)
    results = model.fit()
    assert ((results.params - pd.Series(case["params"])) / results.bse).abs().max() < 0.5


@pytest.mark.parametrize("case", reference_cases(lambda case: True, "converged.json"))
def test_the_default_is_the_converged_answer(case):
    results = case_model(
        smc.MixedLogit, case, random=case["random"], correlated=case["correlated"]
    ).fit()
    found, se = results.params, results.bse
    if case["correlated"]:
        table = results.random_summary().add_prefix("sd.", axis=0)
        found, se = pd.concat([found, table["sd"]]), pd.concat([se, table["sd_se"]])
    expected, expected_se = pd.Series(case["params"]), pd.Series(case["se"])
    assert ((found[expected.index] - expected).abs() < 0.15 * expected_se).all()
    assert_allclose(se[expected.index], expected_se, rtol=0.1)
    assert results.llf == pytest.approx(case["loglike"], abs=0.5)
    if "person_means_file" in case:
        means = reference_csv(case["person_means_file"]).set_index("id")
        error = ((results.conditional_means()[means.columns] - means) ** 2).mean() ** 0.5
        assert (error.to_numpy() < 0.03 * expected["sd." + means.columns].to_numpy()).all()


SPECIFICATIONS = {
    name: {"random": {"ram[T.32]": name, "price": "normal"}} for name in DISTRIBUTIONS
}
SPECIFICATIONS |= {
    "correlated subset": {"random": ["brand", "price"], "correlated": ["brand[T.Dell]", "price"]},
    "correlated lognormal": {
        "random": {"ram": "normal", "price": "neg_lognormal"},
        "correlated": True,
    },
    "wtp": {"random": ["brand"], "wtp_space": "price"},
    "wtp random scale": {
        "random": {"brand": "normal", "scale": "lognormal"},
        "wtp_space": "price",
        "correlated": True,
    },
}


@pytest.mark.parametrize("draws", ["adaptive", "sobol"])
@pytest.mark.parametrize("name", SPECIFICATIONS)
def test_exact_derivatives(small, name, draws):
    data = small[small.id <= 12].assign(w=lambda d: d.id)
    model = build(data, draws=draws, n_draws=50, weights="w", **SPECIFICATIONS[name])
    assert_exact_derivatives(
        model, np.random.default_rng(1).uniform(0.2, 0.9, model.nparams), step=1e-7
    )


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_each_distribution_against_plain_numpy(small, name):
    z = np.random.default_rng(0).normal(size=(80, 37, 1))
    u = stats.norm.cdf(z[..., 0])
    v = 0.2 + 0.7 * z[..., 0]
    coefficient = {
        "normal": v,
        "zero_mean_normal": v - 0.2,
        "lognormal": np.exp(v),
        "neg_lognormal": -np.exp(v),
        "censored_normal": v.clip(0),
        "uniform": stats.uniform.ppf(u, -0.5, 1.4),
        "triangular": stats.triang.ppf(u, 0.5, -0.5, 1.4),
    }[name]
    model = build(small, "choice ~ price", random={"price": name}, draws=z)
    odds = np.exp(small.price.to_numpy().reshape(80, 8, 3, 1) * coefficient[:, None, None])
    chosen = (odds * small.choice.to_numpy().reshape(80, 8, 3, 1)).sum(2) / odds.sum(2)
    assert_allclose(
        model.loglikeobs([0.2, 0.7][-model.nparams :]), np.log(chosen.prod(1).mean(1)), rtol=1e-12
    )


@pytest.mark.parametrize("name", SPECIFICATIONS)
def test_every_specification_fits_and_describes_itself(laptops, name):
    if name == "neg_lognormal":
        laptops["ram"] = laptops.ram.cat.reorder_categories([32, 16, 8]).cat.rename_categories(
            [8, 16, 32]
        )
    results = build(laptops, **SPECIFICATIONS[name]).fit()
    assert results.converged
    plain = build(laptops, draws="sobol", n_draws=1024, **SPECIFICATIONS[name])
    assert plain.loglike(results.params) == pytest.approx(results.llf, abs=0.3)
    table, tastes = (
        results.random_summary(),
        results.fitted_model.inference.population.tastes(None).coefficients[0],
    )
    draws = pd.DataFrame(tastes.T, columns=results.model.coefficient_names)[table.index]
    expected = [draws.mean(), draws.median(), draws.std(), (draws > 0).mean()]
    assert_allclose(table[["mean", "median", "sd", "share_positive"]].T, expected, atol=0.02)
    for column in set(table.index) & {label[5:] for label in table}:
        assert_allclose(table[f"corr.{column}"], draws.corr()[column], atol=0.02)


@pytest.mark.parametrize("size", [1, 2000])
def test_no_spread_is_the_conditional_logit_even_past_overflow(laptops, logit, size):
    beta = size * logit.params.to_numpy() * [1, -1, 1, 1, -1, 1]
    model, params = build(laptops, n_draws=64), np.append(beta, [0, 0, 0])
    assert model.loglike(params) == pytest.approx(logit.model.loglike(beta), abs=1e-5, rel=1e-9)
    assert_allclose(model.score(params)[:6], logit.model.score(beta), rtol=1e-9)
    assert_allclose(model.predict(params), logit.model.predict(beta), atol=1e-12)
