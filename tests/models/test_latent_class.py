import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import smchoice as smc
from helpers import (
    FORMULA,
    PANEL,
    assert_exact_derivatives,
    assert_matches,
    case_model,
    derivative,
    reference_cases,
    reference_csv,
)
from smchoice.estimation.constraints import Space
from smchoice.estimation.optimiser import Search
from smchoice.parallel import in_jobs
from smchoice.tastes.classes import search as class_search
from smchoice.tastes.classes import starts as class_starts

BETA = np.array([[1.0, -1.0], [-1.0, -0.3], [0.3, 1.5]])
GAMMA = np.array([[0.0, 0.0], [-0.6, 1.0], [-1.2, -0.8]])


def simulated(n_persons=300, n_tasks=8, seed=0):
    """Three classes, whose membership depends on z. The column `segment` holds the truth."""
    rng, shape = np.random.default_rng(seed), (n_persons, n_tasks, 3)
    data = pd.DataFrame(np.indices(shape).reshape(3, -1).T, columns=["id", "task", "alt"])
    z = rng.normal(size=n_persons)
    odds = GAMMA[:, 0] + z[:, None] * GAMMA[:, 1] + rng.gumbel(size=(n_persons, 3))
    data["z"], data["segment"] = z[data["id"]], odds.argmax(axis=1)[data["id"]]
    data["region"] = np.array(["east", "west", "north"])[data["id"] % 3]
    data[["x", "y"]] = x = rng.normal(size=(len(data), 2))
    return choose(data, (x * BETA[data["segment"]]).sum(axis=1) + rng.gumbel(size=len(data)))


def choose(data, utility):
    utility = pd.Series(utility, data.index)
    return data.assign(
        choice=utility == utility.groupby([data["id"], data["task"]]).transform("max")
    )


def build(data, n_classes=3, formula="choice ~ x + y", **keywords):
    return smc.LatentClassLogit.from_formula(formula, data, n_classes=n_classes, **PANEL | keywords)


@pytest.fixture
def data():
    return simulated()


@pytest.fixture(scope="module")
def results():
    return build(simulated(), membership="~ z").fit()


@pytest.mark.parametrize("case", reference_cases(lambda c: c["model"] == "latent_class_logit"))
def test_other_programs(case):
    model = case_model(smc.LatentClassLogit, case, n_classes=case["n_classes"])
    is_local = case["name"] == "electricity750_lc2_gmnl"
    for seed in range(5):
        found = model.fit(seed=seed)
        assert found.llf == pytest.approx(-790.916 if is_local else case["loglike"], abs=5e-4)
        assert found.n_best >= 3
    if is_local:
        return
    assert_matches(found.params[list(case["params"])], case["params"], atol=1e-4)
    assert_matches(found.bse[list(case["se"])], case["se"], rtol=1e-4)
    assert_matches(found.class_shares, case["class_shares"], atol=1e-5)
    for name, logit in case["share_logits"].items():
        assert found.bse[f"membership.{name}.Intercept"] == pytest.approx(logit["se"], rel=1e-4)
    posterior = reference_csv(case["posterior_file"]).set_index("id")
    assert_allclose(found.class_probabilities(), posterior, atol=1e-4)


def test_derivatives_in_numpy_and_in_the_kernel(data):
    data = data[data["choice"] | (data.index % 5 > 0)].query("id < 60 and task <= id")
    model = build(data.assign(w=1 + data["id"] % 4), membership="z + region", weights="w")
    points = np.random.default_rng(0).normal(size=(3, model.nparams)) * [[0.5], [2], [60]]
    assert_exact_derivatives(model, points[0])

    search = Search(Space.free(model._scales))
    starts = class_starts.Starts(
        model.layout,
        model.specification.panel(model.choices),
        model._likelihood.traits,
        model._weights,
        None,
        None,
        search,
        np.eye(model.nparams),
        0,
    )
    for params, loglike, score, complete, missing in zip(
        points, *starts.evaluate(points), strict=True
    ):
        assert loglike == pytest.approx(model.loglike(params), rel=1e-12)
        assert_allclose(score, model.score(params), atol=1e-9)
        assert_allclose(complete, model._likelihood.complete_information(params), atol=1e-9)
        assert_allclose(missing - complete, model.hessian(params), atol=1e-8)


def test_one_class_is_the_conditional_logit(laptops, logit):
    found = build(laptops, 1, FORMULA).fit()
    assert found.llf == pytest.approx(logit.llf, abs=1e-8)
    assert_allclose(found.params, logit.params, rtol=1e-7)
    assert_allclose(found.bse, logit.bse, rtol=1e-7)
    assert_allclose(found.predict(), logit.predict(), rtol=1e-6)
    assert_allclose(found.class_summary(), [[1, 0, 1, 1]])


def test_recovery():
    data = simulated(2000)
    found = build(data, membership="~ z").fit(n_starts=32)
    assert (np.abs(found.params - np.append(BETA, GAMMA[1:])) < 3 * found.bse).all()
    assert found.bse.max() < 0.1
    truth = data.groupby("id")["segment"].first()
    assert (found.class_probabilities().to_numpy().argmax(axis=1) == truth).mean() > 0.9


def test_shares_and_their_errors(results):
    shares = results.class_summary()
    assert shares["estimate"].is_monotonic_decreasing
    assert_allclose(shares["estimate"], results.class_probabilities(conditional=False).mean())
    assert_allclose(shares["estimate"], results.class_probabilities().mean(), atol=1e-7)
    slopes = derivative(results.model._likelihood.shares, results.params)
    assert_allclose(shares["se"] ** 2, np.diag(slopes @ results.cov_params() @ slopes.T), 1e-6)
    assert f"{shares['se'].iloc[2]:.4f}" in str(results.summary())
    assert f"{results.n_best} of 128" in str(results.summary())


def test_persons(results, data):
    means = results.class_probabilities() @ results.class_params.T
    assert_allclose(results.conditional_means(), means)
    intervals = results.conditional_intervals(parameter_uncertainty=False)
    assert_allclose(intervals["mean"], means.to_numpy().ravel())
    assert intervals["lower"].isin(results.params).all()
    some = data.query("id % 7 == 3").sample(frac=1, random_state=0)
    assert_allclose(results.conditional_means(some), means.iloc[3::7])
    assert_allclose(results.predict(some.drop(columns="choice")), results.predict()[some.index])
    with pytest.raises(smc.ChoiceDataError, match="no column 'z'"):
        results.predict(some.drop(columns="z"))


@pytest.mark.parametrize(("scale", "level"), [(1e9, 0), (1e-9, 0), (5, 2000)])
def test_membership_in_any_units(results, data, scale, level):
    found = build(data.assign(z=level + scale * data["z"]), membership="~ z").fit(n_starts=32)
    assert found.llf == pytest.approx(results.llf, abs=1e-7)
    assert_allclose(found.tvalues.filter(like=".z"), results.tvalues.filter(like=".z"), rtol=1e-5)
    assert_allclose(found.class_summary(), results.class_summary(), rtol=1e-5)


def test_arrays(results, data):
    model = smc.LatentClassLogit(
        data["choice"],
        data[["x", "y"]],
        task=data["task"],
        person=data["id"],
        n_classes=3,
        membership=data[["z"]],
    )
    assert model.loglike(results.params) == pytest.approx(results.llf)


def test_saving_keeps_the_membership_design(data):
    found = build(data, 2, membership="center(z) + region").fit(n_starts=32)
    new = data.query("id in [4, 7]")
    expected, summary = found.predict()[new.index], str(found.summary())
    loaded = pickle.loads(pickle.dumps(found))
    assert loaded.model.loglike(found.params) == found.llf
    loaded.remove_data()
    assert len(pickle.dumps(loaded)) < 10_000
    loaded = pickle.loads(pickle.dumps(loaded))
    assert_allclose(loaded.predict(new), expected)
    assert str(loaded.summary()) == summary


def test_bootstrap_keeps_each_persons_traits(results):
    mean, std, _ = results.bootstrap(30)
    assert (np.abs(mean - results.params) < results.bse).all()
    assert (std / results.bse).between(0.55, 1.6).all()


def test_same_result_however_the_starts_are_spread(results, monkeypatch):
    def in_copies(work, *others):
        return in_jobs(pickle.loads(pickle.dumps(work)), *others)

    monkeypatch.setattr(class_search, "in_jobs", in_copies)
    with joblib.parallel_config(backend="sequential"):
        alone = results.model.fit(n_starts=128, n_jobs=1)
    assert_array_equal(alone.params, results.params)
    assert_array_equal(alone.start_loglikes, results.start_loglikes)


@pytest.mark.parametrize("constraints", [None, "class1.x = class2.x"])
def test_starts_are_bred_until_the_best_has_repeated(results, monkeypatch, constraints):
    expected = results.model.fit(constraints=constraints)
    monkeypatch.setattr(class_search, "RANDOM_STARTS", 2)
    found, alone = (results.model.fit(constraints=constraints, n_jobs=n) for n in (2, 1))
    assert 3 <= found.n_best <= found.n_starts < 20
    assert found.llf == pytest.approx(expected.llf)
    assert_array_equal(alone.params, found.params)


def test_start_params_in_another_order(results):
    start = results.model.layout.reorder(results.params.to_numpy(), [2, 0, 1])
    found = results.model.fit(start + 0.05)
    assert found.n_starts == 1
    assert_allclose(found.params, results.params, atol=1e-6)
    with pytest.warns(ConvergenceWarning):
        assert not results.model.fit(maxiter=1).converged


def test_constraints_keep_their_classes(results):
    found = results.model.fit_constrained("class1.y = 1.5")
    assert found.params["class1.y"] == 1.5
    assert results.llf - 3 < found.llf < results.llf
    assert "not by share" in str(found.summary())
    alike = build(simulated(), 2).fit_constrained("class1.y = class2.y", n_starts=32)
    assert alike.class_shares.is_monotonic_decreasing
    population = alike.fitted_model.inference.population
    assert [population.variation(k).name for k in (0, 1)] == ["AWAY_FROM_ZERO", "FIXED"]


def test_terms(results):
    table = results.wald_test_terms().table
    assert table.loc["membership.z", "df_constraint"] == 2
    assert table.loc["class2.x", "statistic"] == pytest.approx(results.tvalues["class2.x"] ** 2)


def test_compare_classes(data):
    table = build(data, 4).compare_classes(n_starts=32)
    assert list(table.index[table["best"]]) == [3]
    assert list(table["n_params"]) == [2, 5, 8, 11]
    assert table.loc[2, "bic"] == pytest.approx(build(data, 2).fit().bic)


def test_separated_class_is_named(data):
    data = data.query("segment < 2").assign(first=lambda d: 1.0 * (d["alt"] == 0))
    noise = np.random.default_rng(0).gumbel(size=len(data))
    utility = (data[["x", "y"]] * 2 * BETA[data["segment"]]).sum(axis=1) + noise
    data = choose(data, utility - 99 * data["first"] * data["segment"])
    with pytest.warns(smc.EstimationWarning, match="class2 of 2 is separated.*'class2.first'"):
        found = build(data, 2, "choice ~ x + y + first").fit()
    assert found.converged
    assert list(found.bse.index[found.bse.isna()]) == ["class2.first"]
    limit = found.model.fit_constrained("class2.first = -40", found.params)
    assert_allclose(found.bse.dropna(), limit.bse.drop("class2.first"), rtol=1e-4)


def test_separated_membership_is_named(data):
    data = data.query("segment < 2").assign(flag=lambda d: (d["segment"] == 1) & (d["id"] < 40))
    with pytest.warns(smc.EstimationWarning, match="Membership of class2 of 2 is separated"):
        found = build(data, 2, membership="flag").fit()
    assert list(found.bse.index[found.bse.isna()]) == ["membership.class2.flag[T.True]"]


def test_empty_class_is_named(data):
    with pytest.warns(smc.EstimationWarning, match="class3 of 3 is empty"):
        found = build(data).fit_constrained("class3.x = 50, class3.y = -5000")
    assert found.llf == pytest.approx(build(data, 2).fit().llf, abs=1e-4)
    assert found.bse[:4].notna().all()


def test_classes_that_one_choice_each_cannot_identify():
    data = smc.datasets.travel_mode()
    with pytest.warns(smc.EstimationWarning, match="no peak along"):
        found = build(data, 2, "choice ~ alt").fit()
    assert found.bse.isna().all()
    with pytest.warns(smc.EstimationWarning, match="NaN.*no peak along"):
        assert found.class_summary()["se"].isna().all()


def test_classes_that_coincide_are_named(data):
    with pytest.warns(smc.EstimationWarning) as caught:
        found = build(data, 2).fit_constrained("class1.x = class2.x, class1.y = class2.y")
    assert "class1 and class2 of 2 have the same coefficients" in str(caught[0].message)
    assert list(found.bse.index[found.bse.isna()]) == ["membership.class2.Intercept"]


def test_missing_traits_are_handled_with_the_rest(data):
    data.loc[data["id"] == 5, "z"] = np.nan
    with pytest.raises(smc.ChoiceDataError, match="'z' is missing"):
        build(data, membership="z")
    assert build(data, membership="z", missing="drop").sample.n_persons == 299


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"membership": "~ x"}, "'x', for membership=, must have one value for each person"),
        ({"membership": "choice ~ z"}, "right-hand side"),
        ({"membership": "z + I(2 * z)"}, "collinear"),
        ({"membership": "C(id)"}, "limit is 400"),
        ({"membership": ["z"]}, "must be a formula"),
        ({"n_classes": 0}, "whole number"),
        ({"n_classes": 31}, "limit"),
    ],
)
def test_bad_options(data, keywords, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        build(data, **keywords).fit()


def test_picture(data):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    found = build(data.rename(columns={"x": "$x$"}), 2, "choice ~ Q('$x$') + y").fit(n_starts=32)
    ax = figure.subplots()
    assert found.plot_classes(ax=ax) is figure
    assert ax.get_yticklabels()[0].get_text() == r"Q('\$x\$')"
    for bars, name in zip(ax.containers, found.class_params, strict=True):
        assert_allclose(bars[0].get_xdata().astype(float), found.class_params[name])
