"""Each person's coefficients: fitted alone, and conditional on the population."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import smchoice as smc
from helpers import FORMULA, PANEL, RANDOM
from smchoice.data.separation import separating_direction

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def alone():
    return smc.IndividualLogit.from_formula(FORMULA, smc.datasets.laptops(), **PANEL).fit()


def test_most_persons_are_separated(alone):
    assert alone.status.value_counts().to_dict() == {"separated": 373, "converged": 127}
    assert (alone.params.isna().all(axis=1) == (alone.status != "converged")).all()
    assert (alone.bse.isna() == alone.params.isna()).all(axis=None)
    assert alone.params_at_stop[alone.status == "separated"].abs().max(axis=1).min() > 10
    summary = str(alone.summary())
    assert "373 of 500" in summary
    assert "MixedLogit" in summary


def test_status_agrees_with_the_linear_programme(alone):
    data = alone.model.choices
    for status, d in zip(alone.status[:80], np.split(data.relative, 500, axis=1), strict=False):
        assert (separating_direction(d[d.any(axis=1)]) is not None) == (status == "separated")


def test_those_who_converge_match_the_conditional_logit(alone, laptops):
    for person in alone.params.dropna().index[:20]:
        own = smc.ConditionalLogit.from_formula(
            FORMULA, laptops[laptops.id == person], **PANEL
        ).fit()
        assert_allclose(alone.params.loc[person], own.params, atol=1e-5)
        assert_allclose(alone.bse.loc[person], own.bse, rtol=1e-5)
        assert_allclose(
            alone.conditional_intervals().loc[person].iloc[:, 2:], own.conf_int(), atol=1e-4
        )


def test_a_person_who_never_saw_a_level_is_not_identified():
    data, _ = smc.datasets.simulate_laptops(3, 200)
    data.loc[data.id == 2, "screen"] = 13
    results = smc.IndividualLogit.from_formula(FORMULA, data, **PANEL).fit()
    assert results.status.tolist() == ["converged", "not identified", "converged"]


def test_the_conditional_logit_gives_everyone_the_same(logit):
    assert (logit.conditional_means() == logit.params).all(axis=None)
    assert (logit.conditional_sds() == 0).all(axis=None)
    assert_allclose(logit.conditional_intervals().loc[7].iloc[:, 2:], logit.conf_int(), atol=1e-6)
    assert_allclose(
        logit.conditional_wtp("price").loc[7, "median"], logit.wtp("price").estimate, rtol=0.01
    )


def test_against_quadrature_with_a_skewed_coefficient(small):
    model = smc.MixedLogit.from_formula(FORMULA, small, **PANEL, random={"price": "neg_lognormal"})
    results = model.fit_constrained("sd.price = 0.8")
    z = np.linspace(-7, 7, 20_001)
    price = -np.exp(results.params["price"] - 0.8 * z)
    x, is_chosen = model.exog[:24], model.endog[:24] == 1
    odds = np.exp(
        (x[:, :5] @ results.params[:5])[:, None] + np.outer(x[:, 5] - 0.8, price.clip(-200))
    )
    weights = stats.norm.pdf(z) * (odds[is_chosen] / odds.reshape(8, 3, -1).sum(1)).prod(0)
    weights /= weights.sum()
    mean, limits = weights @ price, np.interp([0.025, 0.975], weights.cumsum(), price)
    found = results.conditional_intervals(parameter_uncertainty=False).loc[1, "price"]
    assert_allclose(found, [mean, np.sqrt(weights @ (price - mean) ** 2), *limits], rtol=0.02)
    assert mean - found.lower > 1.3 * (found.upper - mean)
    wtp = results.conditional_wtp("price", parameter_uncertainty=False).loc[1, "ram[T.32]"]
    assert_allclose(wtp[["lower", "upper"]], results.params["ram[T.32]"] / -limits, rtol=0.02)


def test_pooled_conditionals_give_back_the_population(mixed):
    table = mixed.shrinkage()
    assert list(table.index) == RANDOM
    assert_allclose(table.population_sd, mixed.params.filter(like="sd."))
    assert_allclose(table.mean_of_means, mixed.params[RANDOM], atol=0.002)
    assert_allclose(np.hypot(table.sd_of_means, table.within_sd), table.population_sd, rtol=0.005)
    assert (table.sd_of_means < 0.6 * table.population_sd).all()


def test_new_persons_need_no_refit(mixed, laptops):
    new = laptops[laptops.id.isin([9, 4])].assign(id=lambda d: "p" + d.id.astype(str))[::-1]
    means = mixed.conditional_means(new)
    assert list(means.index) == ["p4", "p9"]
    assert_allclose(means, mixed.conditional_means().loc[[4, 9]], atol=0.01)
    assert_allclose(mixed.conditional_sds(new), mixed.conditional_sds().loc[[4, 9]], atol=0.01)
    assert mixed.conditional_intervals(data=new).shape == (12, 4)


@pytest.mark.filterwarnings("ignore::smchoice.EstimationWarning")
def test_intervals_cover_the_truth_and_plug_in_ones_less():
    covered = {True: [], False: []}
    for seed in range(12):
        data, truth = smc.datasets.simulate_laptops(100, seed=seed)
        results = smc.MixedLogit.from_formula(FORMULA, data, **PANEL, random=RANDOM).fit()
        for uncertain, shares in covered.items():
            table = results.conditional_intervals(parameter_uncertainty=uncertain)
            lower, upper = (table[side].unstack()[RANDOM] for side in ("lower", "upper"))
            shares.append(((lower <= truth[RANDOM]) & (truth[RANDOM] <= upper)).mean(axis=None))
    assert 0.91 < np.mean(covered[True]) < 0.98
    assert np.mean(covered[False]) < np.mean(covered[True]) - 0.01


def test_pictures_keep_labels_as_text(small):
    label = r"$\oops$"
    exog = pd.DataFrame({label: small.price, "apple": (small.brand == "Apple") * 1.0})
    ids = {"task": small.task, "person": small.id}
    mixed = smc.MixedLogit(small.choice, exog, **ids, random=["apple", label]).fit_constrained(
        {f"sd.{label}": 0.5}
    )
    alone, truth = smc.IndividualLogit(small.choice, exog, **ids).fit(), mixed.conditional_means()
    figures = [
        mixed.plot_distribution(label),
        mixed.plot_persons(label),
        mixed.plot_recovery(label, truth),
        alone.plot_recovery(label, truth),
        alone.plot_estimates(label),
    ]
    for figure in figures:
        figure.canvas.draw()
        assert r"\$\oops\$" in figure.axes[0].get_xlabel() + figure.axes[0].get_ylabel()
    matplotlib.pyplot.close("all")
