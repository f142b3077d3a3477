"""Nonlinear utilities, further responses and mixtures, against other programs and quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import smchoice as smc
from helpers import PANEL, reference_case, reference_csv

MODES = "choice ~ C(alt, Treatment('sm')) + "
BOXCOX = {"formula": MODES + "boxcox(time, power) + cost", "parameters": {"power": 1}}
CURVE = "boxcox(time, power)"
BOXCOX_NAMES = {"time": CURVE, "boxcox:time": "power", "sd.time": f"sd.{CURVE}"}
EXISTING, DISCOUNTED = "I(1 * (alt != 'sm'))", "I(amount * np.exp(-rate * delay))"

# Each case's keywords, and our names for its parameters where they differ.
CLOSED = {
    "swissmetro_boxcox": (BOXCOX, BOXCOX_NAMES),
    "swissmetro_scale": ({"scale": "~ C(group)"}, {"scale:3": "exp(log_scale.C(group)[T.3])"}),
    "apollo_rp_sp": ({"scale": "~ sp"}, {"scale:sp": "exp(log_scale.sp)"}),
    "fishing_offset": ({"formula": "choice ~ C(alt) + price + offset(np.log(catch))"}, {}),
    "stores_counts_offset": (
        {"formula": "count ~ dist + price + parking + offset(np.log(size))", "response": "counts"},
        {},
    ),
    "issues_sequential": ({"worst": "worst"}, {}),
    "issues_maxdiff": ({"worst": "worst", "best_worst": "paired"}, {}),
}
INTEGRALS = {
    "swissmetro_mixed_boxcox": (BOXCOX | {"random": [CURVE]}, BOXCOX_NAMES),
    "discount_lognormal_rate": (
        {
            "formula": f"choice ~ {DISCOUNTED}",
            "parameters": {"rate": 0.1},
            "random": {"rate": "lognormal"},
        },
        {"b": DISCOUNTED, "r": "rate", "sd.r": "sd.rate"},
    ),
    "swissmetro_lognormal_covariate": (
        {"random": {"cost": "neg_lognormal"}, "means": {"cost": "~ male"}},
        {"cost:male": "mean.cost.male"},
    ),
    "swissmetro_error_component": (
        {"formula": f"{MODES}time + cost + {EXISTING}", "random": {EXISTING: "zero_mean_normal"}},
        {"sd.existing": f"sd.{EXISTING}"},
    ),
    "electricity_smnl": ({"random": {"scale": "lognormal"}}, {"tau": "sd.scale"}),
    "swissmetro_mixed_nested": (
        {"random": ["time"], "nests": {"existing": ["train", "car"]}},
        {"lambda:existing": "lambda.existing"},
    ),
    "electricity_mixture": (
        {"random": ["cl"], "n_classes": 2},
        {"class2.membership": "membership.class2.Intercept"},
    ),
}


def build(model, case, keywords):
    roles = PANEL | {"alt": "alt", "available": case.get("availability")}
    given = {"formula": case.get("formula"), "data": reference_csv(case["data"])}
    return model.from_formula(**given | roles | keywords)


def in_their_terms(results, case, names):
    return results.derived({name: names.get(name, name) for name in case["params"]})


@pytest.mark.parametrize("name", CLOSED)
def test_closed_forms(name):
    case, (keywords, names) = reference_case(name, "richer.json"), CLOSED[name]
    model = build(smc.ConditionalLogit, case, keywords)
    assert model.fit().llf == pytest.approx(case["loglike"], abs=1e-5)
    for key, cov_type in [("se", "nonrobust"), ("se_robust", "HC0"), ("se_cluster", "cluster")]:
        if key in case:
            found = in_their_terms(model.fit(cov_type=cov_type), case, names)
            n = model.sample.n_persons
            lacks_factor = cov_type == "cluster" and "times G/(G-1)" not in case[f"{key}_type"]
            se = found.se * np.sqrt((n - 1) / n if lacks_factor else 1)
            by_person = "person" in case.get(f"{key}_type", "") and key == "se_robust"
            assert np.abs((found.estimate - list(case["params"].values())) / se).max() < 0.005
            if not by_person:
                assert_allclose(se, [case[key][k] for k in found.index], rtol=1e-3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", INTEGRALS)
def test_integrals(name, seed):
    case, (keywords, names) = reference_case(name, "richer.json"), INTEGRALS[name]
    if "n_classes" in keywords:
        results = build(smc.LatentClassLogit, case, keywords).fit(seed=seed)
    else:
        results = build(smc.MixedLogit, case, keywords | {"seed": seed}).fit()
    found = in_their_terms(results, case, names)
    se = np.array([case["se"][k] for k in found.index])
    assert results.llf == pytest.approx(case["loglike"], abs=0.3)
    assert np.abs((found.estimate - list(case["params"].values())) / se).max() < 0.1
    assert_allclose(found.se, se, rtol=0.03)
