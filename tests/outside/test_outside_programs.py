"""smchoice against the stored results of other programs, on data that any user has.

Each case stores its program's ``shortfall``: the length, in standard errors, of the Newton step
that was left when it stopped. The tolerances follow from that; README.md explains them.
"""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outside_data import DATA
from scipy import stats

import smchoice as smc

CASES = json.loads(Path(__file__).with_name("results.json").read_text())

# What smchoice's own searches may leave, in standard errors. The mixed logit's stops at 1e-3.
OWN_SHORTFALL, OWN_MIXED_SHORTFALL = 1e-5, 1e-3
# The relative error of standard errors from the programs that differentiate numerically.
DIFFERENCING = {"gmnl": 1e-4, "logitr": 1e-4, "xlogit": 1e-4}

KEYS = {"task": "task", "person": "id", "alt": "alt"}
LAPTOP = "dell + apple + ram16 + ram32 + screen15"
YOGURT = "price + feat + hiland + weight + yoplait"
HC = "ich + och + icca + occa + inc_room + inc_cooling + cooling"
HC_NESTS = {"cooling": ["ecc", "erc", "gcc", "hpc"], "other": ["ec", "er", "gc"]}
HALTON = {"draws": "halton", "n_draws": 100}
LOGNORMAL = HALTON | {"random": {"apple": "normal", "rebate": "lognormal"}}


def logitr_draws():
    """logitr gives every person the same Halton points, with a prime for each coefficient."""
    points = stats.qmc.Halton(3, scramble=False).random(101)[1:]
    apple_and_scale = stats.norm.ppf(points[:, [2, 0]])
    return np.tile(apple_and_scale, (500, 1, 1))


MODELS = {
    "mlogit_heating": (smc.ConditionalLogit, "alt + ic + oc", {}),
    "mlogit_fishing": (smc.ConditionalLogit, "alt + price + catch + alt:income", {}),
    "mlogit_yogurt_weighted": (smc.ConditionalLogit, "alt + price + feat", {"weights": "w"}),
    "survival_yogurt_clustered": (smc.ConditionalLogit, YOGURT, {"weights": "w"}),
    "logitr_yogurt_wtp": (smc.ConditionalLogit, YOGURT, {"wtp_space": "price"}),
    "mlogit_hc_nested": (smc.NestedLogit, HC, {"nests": HC_NESTS}),
    "mlogit_hc_shared_lambda": (smc.NestedLogit, HC, {"nests": HC_NESTS, "shared_lambda": True}),
    "mlogit_travel_nested": (
        smc.NestedLogit,
        "alt + gc + ttme",
        {"nests": {"ground": ["bus", "car", "train"]}, "shared_lambda": True},
    ),
    "mlogit_laptops_normal": (
        smc.MixedLogit,
        f"{LAPTOP} + price",
        HALTON | {"random": ["apple", "ram32", "price"]},
    ),
    "mlogit_laptops_correlated": (
        smc.MixedLogit,
        f"{LAPTOP} + price",
        HALTON | {"random": ["apple", "price"], "correlated": True},
    ),
    "mlogit_laptops_lognormal": (smc.MixedLogit, f"{LAPTOP} + rebate", LOGNORMAL),
    "xlogit_laptops_lognormal": (smc.MixedLogit, f"{LAPTOP} + rebate", LOGNORMAL),
    "xlogit_yogurt_normal": (smc.MixedLogit, YOGURT, HALTON | {"random": ["price", "feat"]}),
    "logitr_laptops_mixed_wtp": (
        smc.MixedLogit,
        f"{LAPTOP} + price",
        {
            "wtp_space": "price",
            "random": {"apple": "normal", "scale": "lognormal"},
            "draws": logitr_draws(),
        },
    ),
    "gmnl_laptops_classes": (smc.LatentClassLogit, f"{LAPTOP} + price", {"n_classes": 2}),
}


@functools.cache
def fitted(name):
    """smchoice's fit of a case, from its own default start."""
    (family, terms, options), case = MODELS[name], CASES[name]
    model = family.from_formula(f"choice ~ {terms}", DATA[case["data"]](), **KEYS, **options)
    return model.fit(cov_type=case["cov_type"]) if "cov_type" in case else model.fit()


def tolerance(case):
    """How many standard errors apart the searches may end; twice the step allows for curvature."""
    assert case["shortfall"] < 1e-3, "the other program had not converged"
    return 2 * case["shortfall"] + (OWN_MIXED_SHORTFALL if case.get("n_draws") else OWN_SHORTFALL)


def cases_with(key):
    return [name for name in MODELS if key in CASES[name]]


@pytest.mark.parametrize("name", MODELS)
def test_estimates(name):
    case, fit = CASES[name], fitted(name)
    theirs = pd.Series(case["params"])
    assert set(theirs.index) == set(fit.params.index)
    assert fit.model.loglike(theirs[fit.params.index]) == pytest.approx(case["loglike"], abs=1e-7)
    assert fit.llf == pytest.approx(case["loglike"], abs=1e-7 + tolerance(case) ** 2)
    assert_allclose((fit.params - theirs) / fit.bse, 0, atol=tolerance(case))


@pytest.mark.parametrize("name", cases_with("se"))
def test_standard_errors(name):
    case, fit = CASES[name], fitted(name)
    theirs = pd.Series(case["se"])
    differencing = DIFFERENCING.get(case["program"].split()[0], 0)
    assert_allclose(fit.bse[theirs.index], theirs, rtol=tolerance(case) + differencing)


@pytest.mark.parametrize("name", cases_with("probabilities"))
def test_probabilities_of_the_first_tasks(name):
    case = CASES[name]
    rows = DATA[case["data"]]().query("task <= 5")
    assert_allclose(fitted(name).predict(rows), case["probabilities"], atol=tolerance(case))


@pytest.mark.parametrize("name", cases_with("conditional_means"))
def test_conditional_means_of_the_first_persons(name):
    case = CASES[name]
    theirs = pd.DataFrame(case["conditional_means"])
    ours = fitted(name).conditional_means()[theirs.columns].head(len(theirs))
    assert_allclose(ours, theirs, atol=tolerance(case))


def constants(*alts):
    return {f"asc_{alt}": f"alt[T.{alt}]" for alt in alts}


TRAVEL = constants("bus", "car", "train") | {"b_gc": "gc", "b_ttme": "ttme"}
# The model, its terms and its keywords, and Apollo's parameters as functions of ours.
APOLLO = {
    "apollo_fishing_box_cox": (
        smc.ConditionalLogit,
        "alt + boxcox(price, power) + catch",
        {"parameters": {"power": 1}},
        constants("boat", "charter", "pier")
        | {"b_price": "boxcox(price, power)", "b_catch": "catch", "power": "power"},
    ),
    "apollo_travel_scale": (
        smc.ConditionalLogit,
        "alt + gc + ttme",
        {"scale": "~ I(psize > 1)"},
        TRAVEL | {"scale_party": "exp(log_scale.I(psize > 1)[T.True])"},
    ),
    "apollo_travel_three_levels": (
        smc.NestedLogit,
        "alt + gc + ttme",
        {"nests": {"ground": ["car", {"public": ["bus", "train"]}]}},
        TRAVEL | {"lambda_ground": "lambda.ground", "lambda_public": "lambda.public"},
    ),
    "apollo_mode_cross_nested": (
        smc.CrossNestedLogit,
        "alt + cost + time",
        {"nests": {"auto": ["carpool", "car"], "other": ["bus", "rail", "car"]}},
        constants("car", "carpool", "rail")
        | {"b_cost": "cost", "b_time": "time", "alpha": "alpha.car.auto"}
        | {"lambda_auto": "lambda.auto", "lambda_other": "lambda.other"},
    ),
}


@pytest.mark.parametrize("name", APOLLO)
def test_apollo(name):
    (family, terms, options, functions), case = APOLLO[name], CASES[name]
    model = family.from_formula(f"choice ~ {terms}", DATA[case["data"]](), **KEYS, **options)
    # The default finds a higher likelihood where lambda.auto runs to zero, and says so.
    fit = model.fit([2, -1, 0.3, -0.4, -0.05, 0.6, 0.5, 0.2] if "cross" in name else None)
    ours = fit.derived(functions).loc[list(case["params"])]
    assert fit.llf == pytest.approx(case["loglike"], abs=1e-7)
    assert_allclose((ours.estimate - pd.Series(case["params"])) / ours.se, 0, atol=tolerance(case))
    assert_allclose(ours.se, pd.Series(case["se"]), rtol=tolerance(case) + 1e-4)


def test_probit():
    """mlogit's 1,000 pseudo-random draws leave it about a tenth of a standard error off."""
    case = CASES["mlogit_mode_probit"]
    model = smc.MultinomialProbit.from_formula("choice ~ alt + cost + time", DATA["mode"](), **KEYS)
    fit = model.fit(cov_type="opg")
    assert fit.llf == pytest.approx(case["loglike"], abs=0.15)
    assert_allclose((fit.params - pd.Series(case["params"])) / fit.bse, 0, atol=0.15)
    assert_allclose(fit.bse, pd.Series(case["se"])[fit.bse.index], rtol=0.15)


def test_effects_of_a_price_rise():
    case, fit, before = CASES["mlogit_fishing"], fitted("mlogit_fishing"), DATA["fishing"]()
    after = before.assign(price=before["price"] * np.where(before["alt"] == "charter", 1.1, 1))
    ours = {
        "shares_after": fit.shares(after)["estimate"].to_dict(),
        "elasticities": fit.elasticities("price", before)["charter"].to_dict(),
        "surplus_change": fit.surplus_change(before, after, "price")["estimate"].item(),
    }
    for key, value in ours.items():
        assert value == pytest.approx(case[key], rel=tolerance(case)), key


def test_one_logit_for_each_person():
    persons = {int(id_): case for id_, case in CASES["survival_yogurt_persons"]["persons"].items()}
    data = DATA["yogurt"]()
    data = data[data["id"].isin(persons)]
    fit = smc.IndividualLogit.from_formula("choice ~ price + yoplait", data, **KEYS).fit()
    for person, case in persons.items():
        assert (fit.status[person] == "converged") == case["converged"], person
        if case["converged"]:
            params, se = pd.Series(case["params"]), pd.Series(case["se"])
            assert_allclose((fit.params.loc[person] - params) / se, 0, atol=tolerance(case))
            assert_allclose(fit.bse.loc[person, se.index], se, rtol=tolerance(case))
            assert fit.llf[person] == pytest.approx(case["loglike"], abs=1e-7)


def assert_same_posterior(means, sds, ess, stored):
    """Means and standard deviations agree within four Monte Carlo errors of their difference.

    A mean's error is sd / sqrt(ess), and a standard deviation's about sd / sqrt(2 ess).
    """
    theirs = pd.DataFrame(stored)
    error = theirs["sd"] * np.sqrt(1 / theirs["ess"] + 1 / ess)
    assert_allclose((means - theirs["mean"]) / error, 0, atol=4)
    assert_allclose((sds - theirs["sd"]) / (error / np.sqrt(2)), 0, atol=4)


def test_hierarchical_posterior():
    case, data = CASES["bayesm_laptops"], DATA["laptops"]().query("id <= 150")
    prior = smc.InverseWishart(df=9, scale=9, mean_precision=0.01)
    model = smc.HierarchicalLogit.from_formula(
        f"choice ~ {LAPTOP} + price", data, **KEYS, prior=prior
    )
    fit = model.fit(n_samples=400, disp=False)
    assert_same_posterior(fit.params, fit.bse, fit.ess, case["population"])
    # The persons' draws are thinned to at most 2,048, so count on half of that.
    ess = min(fit.ess.min(), 1024)
    means, sds = fit.conditional_means(), fit.conditional_sds()
    for person, stored in case["persons"].items():
        assert_same_posterior(means.loc[int(person)], sds.loc[int(person)], ess, stored)
