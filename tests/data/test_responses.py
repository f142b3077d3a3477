"""Counts, shares, best-worst answers and dual responses, in every model."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import smchoice as smc
from helpers import PANEL, assert_exact_derivatives, choose, panel_with

pytestmark = pytest.mark.filterwarnings("ignore::smchoice.EstimationWarning")

MODELS = {
    "logit": (smc.ConditionalLogit, {}),
    "nested": (smc.NestedLogit, {"nests": {"pair": [0, 1]}}),
    "mixed": (smc.MixedLogit, {"random": ["x0"]}),
    "mixed nested": (smc.MixedLogit, {"random": ["x0"], "nests": {"pair": [0, 1]}}),
    "classes": (smc.LatentClassLogit, {"n_classes": 2}),
    "individual": (smc.IndividualLogit, {}),
}


def build(data, name="logit", formula="choice ~ x0 + x1", **keywords):
    model, own = MODELS[name]
    return model.from_formula(formula, data, **PANEL | {"alt": "alt"} | own | keywords)


@pytest.fixture(scope="module")
def answers():
    """Best, worst and would-buy answers that follow from one set of utilities."""
    tastes = np.column_stack([np.resize([0, 2.0], 80), np.full(80, -1)])
    data, rng = panel_with(tastes, n_tasks=6, n_alts=4), np.random.default_rng(7)
    data["utility"] = (data[["x0", "x1"]] * tastes[data.id]).sum(axis=1)
    data["worst"] = choose(data, -data.utility - 1e3 * data.choice, 5).choice
    logsum = special.logsumexp(data.utility.to_numpy().reshape(-1, 4), axis=1)
    return data.assign(buy=np.repeat(rng.random(480) < special.expit(logsum - 2), 4))


@pytest.fixture(scope="module")
def repeats(answers):
    """Each task several times over, and the same as counts."""
    copies = [choose(answers, answers.utility, seed).assign(copy=seed) for seed in range(3)]
    long = pd.concat(copies, ignore_index=True).query("copy <= task")
    counts = answers.assign(choice=long.groupby(["id", "task", "alt"]).choice.sum().to_numpy())
    return long.assign(task=long.task * 10 + long["copy"]), counts


@pytest.mark.parametrize("name", MODELS)
def test_counts_are_repeated_tasks(repeats, name):
    long, counts = build(repeats[0], name).fit(), build(repeats[1], name, response="counts").fit()
    assert_allclose(counts.params, long.params, atol=2e-3 if "mixed" in name else 1e-6)
    assert_allclose(counts.bse, long.bse, rtol=5e-3)
    pd.testing.assert_frame_equal(counts.model.describe(), long.model.describe())
    if name != "individual":
        facts = [[r.llf, r.llnull, r.nobs, r.bic] for r in (counts, long)]
        assert_allclose(*facts, atol=0.05)
        assert_allclose(counts.shares(), long.shares(), atol=1e-4)
        assert_allclose(counts.evaluate(repeats[1]), long.evaluate(repeats[0]), rtol=1e-3)
        assert_allclose(counts.prediction_table(), long.prediction_table(), atol=3)


@pytest.mark.parametrize("name", ["logit", "mixed", "classes"])
def test_without_persons_each_chooser_has_other_tastes(repeats, name):
    long, counts = (d.assign(task=d.id * 100 + d.task) for d in repeats)
    one, other = build(long, name, person=None), build(counts, name, person=None, response="counts")
    one, other = one.fit(), other.fit()
    assert_allclose(other.params, one.params, atol=0.05 * one.bse.min())
    assert_allclose(
        [other.llf, other.nobs, other.n_persons], [one.llf, one.nobs, one.n_persons], atol=0.2
    )
    assert_allclose(other.endog, counts.choice)
    totals = counts.groupby("task").choice.transform("sum")
    assert_allclose(other.resid, counts.choice - totals * other.predict())
    assert_allclose(other.simulate(seed=0).groupby(counts.task).transform("sum"), totals)


@pytest.mark.parametrize("person", ["id", None])
@pytest.mark.parametrize("name", ["logit", "mixed"])
def test_shares_ignore_their_units_and_get_a_sandwich(repeats, name, person):
    data = repeats[1].query("task >= 2").assign(task=lambda d: d.id * 100 + d.task)
    points = data.assign(choice=data.choice * (1.5 + data.id))
    shares = build(points, name, response="shares", person=person).fit()
    assert shares.cov_type == "HC0"
    assert shares.nobs == 320
    if name == "logit" or person is None:  # Every task has three choices.
        counts = build(data, name, response="counts", person=person).fit(
            cov_type="HC0" if name == "logit" else "cluster"
        )
        assert_allclose(shares.params, counts.params, atol=0.01)
        assert_allclose(shares.bse, counts.bse, rtol=0.02)


def test_counts_on_both_sides_are_not_separated():
    data = pd.DataFrame({"task": [1, 1, 2, 2], "x": [0, 1, 0, 1], "n": [1, 9, 0, 5]})
    model = smc.ConditionalLogit.from_formula("n ~ x", data, task="task", response="counts")
    assert model.fit().params["x"] == pytest.approx(np.log(14))
    with pytest.raises(smc.SeparationError):
        model.from_formula(
            "n ~ x", data.assign(n=[0, 9, 0, 5]), task="task", response="counts"
        ).fit()


SECOND = {
    "sequential": {"worst": "worst"},
    "paired": {"worst": "worst", "best_worst": "paired"},
    "dual": {"would_buy": "buy"},
}


@pytest.mark.parametrize("kind", SECOND)
@pytest.mark.parametrize("term", ["x1", "np.exp(a * x1)"])
def test_second_answers_have_their_textbook_likelihoods(answers, kind, term):
    is_curved, data = term != "x1", answers.query("id < 10")
    parameters = {"a": 0.3} if is_curved else None
    model = build(data, formula=f"choice ~ 0 + x0 + {term}", parameters=parameters, **SECOND[kind])
    v = (
        (0.7 * data.x0 - (np.exp(0.3 * data.x1) if is_curved else data.x1))
        .to_numpy()
        .reshape(-1, 4)
    )
    best, worst, buy = (data[name].to_numpy().reshape(-1, 4) for name in ("choice", "worst", "buy"))
    expected = (special.log_softmax(v, axis=1) * best).sum(axis=1)
    if kind == "sequential":
        expected += (special.log_softmax(-v - 1e3 * best, axis=1) * worst).sum(axis=1)
    elif kind == "paired":
        pairs = [v[:, a] - v[:, b] for a, b in permutations(range(4), 2)]
        expected = (v * (best - worst)).sum(axis=1) - special.logsumexp(pairs, axis=0)
    else:
        expected += special.log_expit(special.logsumexp(v, axis=1) * np.where(buy[:, 0], 1, -1))
    assert_allclose(model.loglikeobs([0.7, -1, 0.3][: model.nparams]), expected)
    assert model.nobs == 60
    assert model.sample.llnull == pytest.approx(model.loglike(np.zeros(model.nparams)))


@pytest.mark.parametrize("kind", SECOND)
@pytest.mark.parametrize("name", ["logit", "mixed", "classes", "mixed nested"])
def test_second_answers_in_every_model(answers, name, kind):
    if (name, kind) == ("mixed nested", "paired"):
        with pytest.raises(smc.ChoiceDataError, match="logit over pairs"):
            build(answers, name, **SECOND[kind]).fit()
        return
    curved = build(
        answers.query("id < 6"),
        name,
        "choice ~ x0 + np.exp(a * x1)",
        parameters={"a": 1},
        **SECOND[kind],
    )
    assert_exact_derivatives(curved, np.linspace(0.3, 0.6, curved.nparams), 1e-5, 1e-7)
    results = build(answers, name, **SECOND[kind]).fit()
    shuffled = build(answers.sample(frac=1, random_state=0), name, **SECOND[kind]).fit()
    assert shuffled.llf == pytest.approx(results.llf, abs=1e-6)
    assert results.evaluate(answers, sequences=True).loglike == pytest.approx(results.llf, abs=0.2)
    shares = pickle.loads(pickle.dumps(results)).shares(answers[["x0", "x1"]].iloc[:4]).estimate
    assert ("none" in shares) == (kind == "dual")
    assert shares.sum() == pytest.approx(1)
    assert len(results.conditional_means()) == 80


def test_second_answers_as_users_type_them(answers):
    def label(name):
        return (answers.alt * answers[name]).groupby([answers.id, answers.task]).transform("sum")

    typed = answers.assign(choice=label("choice"), worst=label("worst"))
    assert build(typed, worst="worst").fit().llf == build(answers, worst="worst").fit().llf
    expected = build(answers, would_buy="buy").fit()
    for buy in [answers.buy.map({True: "Yes", False: "No"}), answers.buy * answers.choice]:
        assert build(answers.assign(buy=buy), would_buy="buy").fit().llf == expected.llf
    x = answers[["x0", "x1"]].assign(const=1)
    arrays = smc.ConditionalLogit(
        answers.choice, x, task=answers.task, person=answers.id, would_buy=answers.buy
    )
    assert arrays.fit().llf == pytest.approx(expected.llf)
    assert expected.params["Intercept"] < -1
    assert len(build(answers, "individual", worst="worst").fit().params) == 80


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        ({"choice": -1}, {"response": "counts"}, "negative"),
        ({"choice": 0.5}, {"response": "counts"}, "whole number"),
        ({"choice": 0}, {"response": "shares"}, "all zeros"),
        ({}, {"response": "count"}, "counts"),
        ({}, {"response": "counts", "outside_option": True}, "needs rows"),
        ({"av": lambda d: d.alt > 0}, {"response": "counts", "available": "av"}, "unavailable"),
        ({}, {"worst": "choice"}, "also the worst"),
        ({"worst": 0}, {"worst": "worst", "alt": None}, "No row is chosen"),
        ({}, {"worst": "worst", "would_buy": "buy"}, "cannot be combined"),
        ({}, {"worst": "worst", "outside_option": True}, "cannot be combined"),
        ({}, {"worst": "worst", "response": "counts"}, "cannot be combined"),
        ({}, {"best_worst": "paired"}, "needs worst="),
        ({}, {"would_buy": "worst"}, "one answer for a task"),
        ({"choice": lambda d: d.choice * d.buy}, {"would_buy": "buy"}, "forced choice"),
    ],
)
def test_refusals(answers, change, keywords, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        build(answers.assign(**change), **keywords)
