import numpy as np
import pytest
from decision_models import every_model, fitted, study
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import smchoice as smc
from helpers import PANEL, choose
from smchoice.parallel import threads


@every_model
def test_fit_is_that_of_the_conditional_predictions(name):
    results = fitted(name)
    table, scores = results.person_fit(), results.evaluate(None, conditional=True)
    assert table["n_tasks"] @ np.log(table["rlh"]) == pytest.approx(scores["loglike"])
    assert table["hit_rate"].mean() == pytest.approx(scores["hit_rate"])
    assert_allclose(table["chance_rlh"], 1 / 3)
    assert (table["random_rlh"] < table["cutoff"]).all()
    assert table["rlh"].mean() > table["random_rlh"].mean()


@pytest.mark.parametrize("name", ["logit", "mixed", "classes"])
def test_one_in_twenty_random_responders_passes_with_any_number_of_tasks(name):
    data, _ = smc.datasets.simulate_laptops(1500, 20, seed=3)
    data = data[data.task <= 4 + data.id % 17].assign(income=2.0, region="south")
    table = fitted(name).person_fit(choose(data, 0))
    for _, some in table.groupby(table["n_tasks"] > 10):
        assert 0.025 < 1 - some["looks_random"].mean() < 0.075
        assert some["rlh"].mean() == pytest.approx(some["random_rlh"].mean(), abs=0.01)
        assert some["hit_rate"].mean() == pytest.approx(some["random_hit_rate"].mean(), abs=0.02)


@every_model
def test_draws_have_the_persons_means_and_sds(name):
    results = fitted(name)
    draws, expected = results.conditional_draws(512), results.conditional_intervals()
    assert draws.index.names == ["id", "draw"]
    by_person, sd = draws.groupby("id"), expected["sd"].to_numpy()
    assert (np.abs(by_person.mean().to_numpy().ravel() - expected["mean"]) < 0.25 * sd).all()
    assert np.mean(by_person.std().to_numpy().ravel() / sd) == pytest.approx(1, abs=0.05)


def test_persons_draw_their_classes_independently():
    draws = fitted("classes").conditional_draws(200, parameter_uncertainty=False)["price"].unstack()
    assert draws.mean().var() == pytest.approx(draws.var(axis=1).mean() / len(draws), rel=0.3)


def test_draws_follow_the_seed_alone():
    results, newcomers = fitted("mixed"), study(3)
    with threads(1):
        first = results.conditional_draws(5, seed=1)
    assert_frame_equal(first, results.conditional_draws(5, seed=1))
    assert not first.equals(results.conditional_draws(5, seed=2))
    assert results.conditional_draws(5, data=newcomers).shape == (15, 6)
    with pytest.raises(smc.ChoiceDataError, match="limit"):
        results.conditional_draws(10**9)


def second_answers(data, utility, seed):
    """A best, a worst and a dual response for each task."""
    best = choose(data, utility, seed).choice
    worst = choose(data, -utility - 99 * best, seed + 10).choice
    luck = np.random.default_rng(seed).logistic(size=len(data) // 3).repeat(3)
    return data.assign(choice=best, worst=worst, buys=luck + 2 * (data.id % 3 - 1) > 0)


@pytest.mark.parametrize(
    ("keywords", "chance"),
    [
        ({"worst": "worst"}, 6**-0.5),
        ({"worst": "worst", "best_worst": "paired"}, 1 / 6),
        ({"would_buy": "buys"}, 1 / 3),
    ],
)
def test_second_answers(keywords, chance):
    data = study(500)
    data = second_answers(data, -(1 + data.id % 4) * data.price + (data.brand == "Apple"), 0)
    formula = "choice ~ brand + price"
    logit = smc.ConditionalLogit.from_formula(formula, data, **PANEL, **keywords).fit()
    table = logit.person_fit()
    assert_allclose(table[["n_tasks", "chance_rlh"]], [[8, chance]] * 500)
    if "worst" in keywords:
        n_answers = 8 if "best_worst" in keywords else 16
        assert n_answers * np.log(table["rlh"]).sum() == pytest.approx(logit.llf)
    else:
        probability = logit.predict()
        forced = probability / probability.groupby([data.id, data.task]).transform("sum")
        assert_allclose(
            np.log(table["rlh"]), np.log(forced[data.choice == 1]).groupby(data.id).mean()
        )

    random = ["price", "Intercept"] if "would_buy" in keywords else ["price"]
    mixed = smc.MixedLogit.from_formula(formula, data, **PANEL, random=random, **keywords).fit()
    assert mixed.person_fit()["looks_random"].mean() < 0.5
    assert 0.92 < mixed.person_fit(second_answers(data, 0, 1))["looks_random"].mean() < 0.98


def test_counts_weigh_each_choice():
    data = study().assign(n=lambda x: 2 * x.choice + (x.alt == 1))
    results = smc.ConditionalLogit.from_formula(
        "n ~ brand + price", data, **PANEL, response="counts"
    ).fit()
    table = results.person_fit()
    assert 24 * np.log(table["rlh"]).sum() == pytest.approx(results.llf)
    assert table["random_hit_rate"].mean() == pytest.approx(1 / 3, abs=0.01)
