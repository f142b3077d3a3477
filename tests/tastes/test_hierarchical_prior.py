"""The hierarchical model under other codings, utilities and responses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import smchoice as smc
from helpers import PANEL, choose, panel_with

pytestmark = pytest.mark.filterwarnings("ignore:The chains have not mixed")


def sample(formula, data, n_samples=40, **keywords):
    return smc.HierarchicalLogit.from_formula(formula, data, **PANEL, **keywords).fit(n_samples, 40)


def test_no_answer_depends_on_the_base_level_or_the_coding():
    data, rng = panel_with(np.zeros((80, 1)), n_tasks=4), np.random.default_rng(1)
    data["item"] = rng.integers(5, size=len(data))
    data = choose(data, rng.normal(size=(80, 5))[data.id, data["item"]] / 2 - data.x0)
    market = pd.DataFrame({"item": range(5), "x0": 0.0})

    def answers(coding):
        fit = sample(f"choice ~ C(item, {coding}) + x0", data, 120)
        tables = [fit.partworths(), fit.importances(), fit.shares(market)]
        return pd.concat([table.reset_index(drop=True) for table in tables]), fit.ess.min()

    (first, ess), *others = map(answers, ["Treatment(0)", "Treatment(3)", "Sum"])
    for other, _ in others:
        # No table takes fewer than 400 of the draws.
        error = first.se * np.sqrt(2 / min(ess, 400))
        assert (np.abs(other.estimate - first.estimate) < 3.5 * error).all()
        assert_allclose(other["sd"].dropna(), first["sd"].dropna(), rtol=0.05)


@pytest.fixture(scope="module")
def study():
    data, rng = panel_with(np.zeros((150, 2))), np.random.default_rng(3)
    data = data.assign(age=data.id % 5 / 2, time=np.exp(data.x1), source=data.task % 2)
    taste = np.exp(rng.normal(size=150)[data.id] * 0.6 + 0.5 * data.age - 0.5)
    return choose(data, taste * data.x0 - special.boxcox(data.time, 0.4))


@pytest.mark.parametrize(
    ("terms", "keywords"),
    [
        ("x0 + time", {"random": {"x0": "lognormal"}, "means": "~ age"}),
        ("x0 + x0:age + time", {"random": ["x0"], "scale": "~ source"}),
        ("x0 + boxcox(time, power)", {"random": ["x0"], "parameters": {"power": 1}}),
    ],
)
def test_the_posterior_is_near_the_likelihood(study, terms, keywords):
    bayes = sample(f"choice ~ {terms}", study, **keywords)
    mixed = smc.MixedLogit.from_formula(f"choice ~ {terms}", study, **PANEL, **keywords).fit()
    assert_allclose((bayes.params - mixed.params) / mixed.bse, 0, atol=0.5)
    assert_allclose(bayes.bse, mixed.bse, rtol=0.2)
    assert_allclose(*(fit.random_summary()[["mean", "sd"]] for fit in (bayes, mixed)), rtol=0.1)
    assert_allclose(*(fit.conditional_means().mean() for fit in (bayes, mixed)), atol=0.06)
    market = study.iloc[:3][["x0", "time", "source"]]
    assert_allclose(*(fit.shares(market) for fit in (bayes, mixed)), atol=0.01)


def test_a_random_parameter(study):
    fit = sample(
        "choice ~ x0 + I(-(time ** a))",
        study,
        parameters={"a": 1},
        random={"x0": "normal", "a": "lognormal"},
    )
    assert (fit.conditional_intervals().lower.xs("a", level=1) > 0).all()
    assert abs(fit.params["a"] - np.log(0.4)) < 3 * fit.bse["a"]


def test_every_persons_part_worths_are_in_order():
    data, rng = panel_with(np.zeros((60, 1))), np.random.default_rng(1)
    data["price"] = rng.integers(4, size=len(data))
    data = choose(data, data.x0 - 0.3 * data.price)
    draws = sample(
        "choice ~ x0 + C(price)", data, ordered={"price": "decreasing"}
    ).conditional_draws()
    assert (np.diff(draws.filter(like="price"), prepend=0) < 0).all()


def test_counts_are_repeated_tasks(study):
    few = study.query("id < 30")
    twice = sample("choice ~ x0", pd.concat([few, few.assign(task=few.task + 10)]), 100)
    counts = sample("choice ~ x0", few.assign(choice=2 * few.choice), 100, response="counts")
    assert_allclose((counts.params - twice.params) / twice.bse, 0, atol=0.15)


@pytest.mark.parametrize("keywords", [{"worst": "worst"}, {"would_buy": "buy"}])
def test_second_answers(study, keywords):
    data = study.assign(
        worst=choose(study, -study.x0 - 1e3 * study.choice, 4).choice,
        buy=(study.x0 * study.choice).groupby([study.id, study.task]).transform("sum")
        > study.source,
    )
    keywords = keywords | {"random": ["x0"]}
    mixed = smc.MixedLogit.from_formula("choice ~ x0 + time", data, **PANEL, **keywords).fit()
    bayes = sample("choice ~ x0 + time", data, **keywords)
    assert_allclose((bayes.params - mixed.params) / mixed.bse, 0, atol=0.5)


def test_separated_data_fit_under_a_given_prior(study):
    data = study.query("id < 40").assign(never=lambda d: 1.0 * ((d.choice == 0) & (d.task == 0)))
    with pytest.raises(smc.SeparationError, match="prior="):
        sample("choice ~ x0 + never", data)
    with pytest.warns(smc.EstimationWarning, match="separated.*'never'"):
        fit = sample("choice ~ x0 + never", data, prior=smc.InverseWishart())
    assert fit.conf_int().loc["never", 1] < 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"response": "shares"}, "how many choices"),
        ({"random": {"scale": "lognormal"}}, "no random"),
    ],
)
def test_refusals(study, keywords, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        sample("choice ~ x0", study, **keywords)
