import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import smchoice as smc
from helpers import (
    assert_exact_derivatives,
    assert_matches,
    assert_matches_richer,
    case_model,
    choose,
    ragged_tasks,
    reference_case,
    reference_cases,
)

MODES = "choice ~ alt + gc + ttme"
GROUND = {"ground": ["train", "bus", "car"]}
DEEP = {"ground": ["car", {"public": ["train", "bus"]}]}
PAIRS = {"low": [0, 1], "high": [2, 3, 4]}


@pytest.fixture
def travel():
    return smc.datasets.travel_mode()


def build(data, formula=MODES, nests=GROUND, **keywords):
    keywords = {"task": "task", "alt": "alt"} | keywords
    return smc.NestedLogit.from_formula(formula, data, nests=nests, **keywords)


def textbook(data, utility, nests, lambdas):
    """The probabilities in their closed form, and the log-sum of each row's task."""
    nest = data["alt"].map({alt: name for name, alts in nests.items() for alt in alts})
    scale = nest.map(lambdas).astype(float).fillna(1.0)
    odds = np.exp(utility / scale)
    by_nest = odds.groupby([data["task"], nest.fillna(data["alt"].astype(str))])
    numerator = odds * by_nest.transform("sum") ** (scale - 1)
    total = numerator.groupby(data["task"]).transform("sum")
    return numerator / total, np.log(total)


def simulated(n_tasks, lambdas, seed=0):
    """Six alternatives, the last alone, and a third of the others missing from each task."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(np.indices((n_tasks, 6)).reshape(2, -1).T, columns=["task", "alt"])
    data = data[(rng.random(len(data)) < 0.67) | (data["alt"] == 5)].copy()
    data[["x", "y"]] = rng.normal(size=(len(data), 2))
    probability, _ = textbook(data, data["x"] - 0.5 * data["y"], PAIRS, lambdas)
    race = np.log(probability) + rng.gumbel(size=len(data))
    return data.assign(choice=race == race.groupby(data["task"]).transform("max"))


@pytest.mark.parametrize("case", reference_cases(lambda case: case["model"] == "nested_logit"))
def test_other_programs(case):
    shared = "lambda" in case["params"]
    model = case_model(smc.NestedLogit, case, nests=case["nests"], shared_lambda=shared)

    def check(found, key, rtol):
        assert_matches(
            found, {k.replace("lambda:", "lambda."): v for k, v in case[key].items()}, rtol
        )

    results = model.fit()
    assert results.llf == pytest.approx(case["loglike"], abs=1e-5)
    if "biogeme" in case["name"]:  # It stops short of the maximum.
        check(results.params, "params", 2e-4)
        check(model.fit(cov_type="HC0").bse, "se_robust", 2e-4)
    else:
        check(results.params, "params", 1e-6)
        check(results.bse, "se_hessian", 1e-6)
        check(model.fit(cov_type="opg").bse, "se", 1e-6)


@pytest.mark.parametrize("lambdas", [[0.4, 0.8], [1.7, -0.6], [0.5]])
def test_derivatives(lambdas):
    data = simulated(200, {"low": 0.5, "high": 0.7}).assign(w=lambda d: 1 + d["task"] % 3)
    model = build(data, "choice ~ x + y", PAIRS, shared_lambda=len(lambdas) == 1, weights="w")
    assert_exact_derivatives(model, [0.7, -0.3, *lambdas])


def test_probabilities_and_log_sums_follow_the_textbook():
    lambdas = {"low": 0.4, "high": 0.8}
    data = simulated(50, lambdas).sample(frac=1, random_state=0)
    model, params = build(data, "choice ~ x + y", PAIRS), np.array([1, -0.5, 0.4, 0.8])
    utility = data["x"] - 0.5 * data["y"]
    probability, logsum = textbook(data, utility, PAIRS, lambdas)
    assert_allclose(model.predict(params, data), probability)
    assert model.loglike(params) == pytest.approx(np.log(probability[data["choice"]]).sum())

    # Each person's second taste is a different multiple of the first, and has no weight.
    beta = params[None, :2, None] * np.column_stack([np.ones(50), np.arange(50) / 9])[:, None]
    coefficients = np.concatenate(
        [beta, np.broadcast_to(params[2:, None], (50, len(params) - 2, 2))], axis=1
    )
    specification, choices = model.specification, model.choices
    found = specification.probabilities(choices, coefficients, np.tile([2.0, 0.0], (50, 1)))
    assert_allclose(choices.to_rows(found), 2 * probability)
    assert_allclose(
        specification.expected_maximum(choices, coefficients)[0],
        logsum[data["choice"]].sort_index(),
    )


def test_lambda_of_one_is_the_conditional_logit(travel):
    logit = smc.ConditionalLogit.from_formula(MODES, travel, task="task").fit()
    for results in [
        build(travel).fit_constrained("lambda.ground = 1"),
        build(travel, nests={"fly": "air"}).fit(),
    ]:
        assert results.llf == pytest.approx(logit.llf, abs=1e-9)
        assert_allclose(results.params[:5], logit.params, rtol=1e-6)
        assert_allclose(results.bse[:5], logit.bse, rtol=1e-6)
        assert "Nested Logit" in str(results.summary())


def test_recovery_with_nests_absent_from_some_tasks():
    data = simulated(5000, {"low": 0.3, "high": 0.7})
    results = build(data, "choice ~ x + y", PAIRS).fit()
    assert (np.abs(results.params - [1, -0.5, 0.3, 0.7]) < 3 * results.bse).all()
    assert results.bse.max() < 0.04


def test_extreme_utilities(travel):
    model = build(travel)
    params = model.fit().params
    moved = build(travel.assign(gc=travel["gc"] + 1e9)).fit()
    assert_allclose(moved.params, params, rtol=1e-6)
    extreme = params * [1e3, 1e3, 1e3, 1e3, 1e3, 1e-3]
    assert np.isfinite(model.hessian(extreme)).all()
    assert_allclose(model.predict(extreme).groupby(travel["task"]).sum(), 1)


def test_summary_tests_lambda_against_one(travel):
    results = build(travel).fit()
    test = results.lambda_tests().loc["lambda.ground"]
    assert test["pvalue"] == pytest.approx(results.t_test("lambda.ground = 1").pvalue)
    assert test["consistent"]
    assert "H0: lambda.ground = 1" in str(results.summary())
    assert f"{test['z']:.3f}" in str(results.summary())


@pytest.mark.parametrize("value", [1.8, -0.5])
def test_lambda_outside_its_range_is_found_and_flagged(value):
    model = build(simulated(2000, {"low": 0.5, "high": value}), "choice ~ x + y", PAIRS)
    with pytest.warns(smc.EstimationWarning, match=r"lambda.high = .* outside \(0, 1\]"):
        results = model.fit()
    assert abs(results.params["lambda.high"] - value) < 3 * results.bse["lambda.high"]
    assert list(results.lambda_tests()["consistent"]) == [True, False]
    assert "outside (0, 1]" in str(results.summary())


def test_lambda_that_runs_to_zero_has_no_standard_error():
    data = simulated(300, {"low": 0.5, "high": 0.7})
    low = data[(data["alt"] < 2) & data["task"].isin(data.query("choice and alt < 2")["task"])]
    data.loc[low.index, "choice"] = low.index.isin(
        (low["x"] - 0.5 * low["y"]).groupby(low["task"]).idxmax()
    )
    with pytest.warns(smc.EstimationWarning, match="lambda.low runs to zero"):
        results = build(data, "choice ~ x + y", PAIRS).fit()
    assert list(results.bse.isna()) == [False, False, True, False]


def test_new_labels_stand_alone_after_saving(travel):
    results = build(travel, "choice ~ gc + ttme", {"public": ["train", "bus"]}).fit()
    results.remove_data()
    results = pickle.loads(pickle.dumps(results))
    new = pd.DataFrame({"task": 1, "alt": ["ship", "bus", "train", "bike"], "gc": 50, "ttme": 10})
    pair = 2 ** results.params["lambda.public"]
    assert_allclose(results.predict(new), np.array([1, pair / 2, pair / 2, 1]) / (2 + pair))
    with pytest.raises(smc.ChoiceDataError, match="no labels"):
        results.predict(new.drop(columns="alt"))


def test_outside_option_stands_alone():
    data = simulated(500, {"low": 0.5, "high": 0.7})
    data.loc[data["alt"] == 5, ["x", "y"]] = 0.0
    data = data[data.groupby("task")["alt"].transform("size") > 1]
    explicit = build(data, "choice ~ 0 + x + y", PAIRS)
    implicit = build(data.query("alt < 5"), "choice ~ 0 + x + y", PAIRS, outside_option=True)
    params = [1, -0.5, 0.4, 0.8]
    assert implicit.loglike(params) == pytest.approx(explicit.loglike(params))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"nests": {"ground": ["trian", "bus"]}}, "Did you mean 'train'"),
        ({"nests": {"a": ["car", "bus"], "b": ["bus", "air"]}}, "one nest at most"),
        ({"nests": {"all": ["car", "bus", "air", "train"]}}, "holds all the alternatives"),
        ({"nests": {"a": []}}, "empty"),
        ({"nests": {"a": ["car", {"a": ["bus", "air"]}]}}, "name of another"),
        ({"nests": {"a": ["car", {"b": ["bus", "car"]}]}}, "CrossNestedLogit"),
        ({"nests": {"a": ["car", ["bus", "air"]]}}, "needs a name"),
        ({"nests": {"a": ["car", "car"]}}, "twice"),
        ({"nests": ["car", "bus"]}, "each nest's name"),
        ({"alt": None}, "alt="),
    ],
)
def test_bad_nests(travel, keywords, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        build(travel, **keywords).fit()


def test_nest_whose_members_never_meet(travel):
    label = travel["alt"].astype(str).mask((travel["alt"] == "bus") & (travel["id"] > 99), "coach")
    with pytest.raises(smc.IdentificationError, match="no task offers two"):
        build(travel.assign(alt=label), nests={"road": ["bus", "coach"]}).fit()


def test_three_levels_match_apollo():
    case = reference_case("apollo_nested3", "richer.json")
    assert_matches_richer(case_model(smc.NestedLogit, case, nests=case["nests"]).fit(), case)


def test_an_inner_nest_with_its_parents_lambda_makes_no_difference(travel):
    flat, deep = build(travel).fit(), build(travel, nests=DEEP)
    for results in [
        deep.fit_constrained("lambda.public = lambda.ground"),
        build(travel, nests=DEEP, shared_lambda=True).fit(),
        build(travel, nests={"outer": GROUND}).fit(),
        build(travel, nests={"ground": ["car", "bus", {"rail": "train"}]}).fit(),
    ]:
        assert results.llf == pytest.approx(flat.llf, abs=1e-9)
        assert_allclose(results.bse[:6], flat.bse, rtol=1e-6)
    assert smc.lr_test(flat, deep.fit()).df == 1


def test_summary_draws_the_tree_and_tests_a_lambda_against_its_parents(travel):
    results = build(travel, nests=DEEP).fit()
    summary = str(results.summary())
    assert "+- ground: 'car'\n|  +- public: 'train', 'bus'" in summary
    assert "H0: lambda.public = lambda.ground" in summary
    assert "by no more than chance" in " ".join(summary.split())
    expected = results.t_test("lambda.public = lambda.ground").pvalue
    assert results.lambda_tests().pvalue["lambda.public"] == pytest.approx(expected)


def test_a_lambda_above_its_parents_is_flagged():
    data, truth = ragged_tasks(2000, 5), [1, -0.5, 0.4, 0.8]
    model = build(data, "choice ~ x + y", {"outer": [0, {"inner": [1, 2]}]})
    data = choose(data, np.log(model.predict(truth)), seed=1)
    with pytest.warns(smc.EstimationWarning, match="above its parent's .* by more than chance"):
        results = build(data, "choice ~ x + y", model.nests).fit()
    assert (np.abs(results.params - truth) < 3 * results.bse).all()
    assert list(results.lambda_tests()["consistent"]) == [True, False]
