"""Nothing that happens after a fit changes its answers, and no argument is half read."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from decision_models import market, study
from every_model import LOGIT, every_model
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import smchoice as smc
from helpers import PANEL, panel_with

pytestmark = pytest.mark.filterwarnings("ignore::smchoice.errors.EstimationWarning")
populations = every_model(but=["IndividualLogit"])
UNITS = {"dollars": 1.0}


def in_units(price):
    return price / UNITS["dollars"]


def answers(fit):
    products = market().assign(income=2.0)
    return [
        fit.shares(products),
        fit.demand_curve(products, "ours", "income", [1, 4]),
        fit.elasticities("income", products),
        fit.get_margeff(data=products),
    ]


@populations
def test_answers_outlive_the_data_copies_and_edits(case, monkeypatch):
    data = study(60)
    prices = data[["price"]].to_numpy(copy=True)
    frame = pd.DataFrame(prices, columns=["price"], copy=False)
    for name in data.columns.drop("price"):
        frame[name] = data[name]
    formula = "choice ~ brand + I(ram != 8) + price + in_units(price):income"
    fit = case.fit(frame, formula, eval_env={"in_units": in_units})
    before, in_sample = answers(fit), fit.get_margeff(method="eyex", variables="price")
    others = [copy.copy(fit), copy.deepcopy(fit), pickle.loads(pickle.dumps(fit))]
    others[0].remove_data()
    others.append(pickle.loads(pickle.dumps(others[0])))
    for other in others:
        list(map(assert_frame_equal, answers(other), before))
    prices *= 3
    monkeypatch.setitem(UNITS, "dollars", 1000.0)
    for other in (fit, *others[:2]):
        list(map(assert_frame_equal, answers(other), before))
    assert_frame_equal(fit.get_margeff(method="eyex", variables="price"), in_sample)
    with pytest.raises(smc.ChoiceDataError, match="no longer gives"):
        answers(pickle.loads(pickle.dumps(fit)))


@populations
def test_a_market_borrows_only_what_describes_persons(case):
    data = study(40).assign(rain=lambda d: d.task % 2)
    fit = case.fit(data, "choice ~ price + price:income + price:rain")
    with pytest.raises(smc.ChoiceDataError, match=r"'rain'.*varies within persons"):
        fit.shares(market())
    assert fit.shares(market().assign(rain=1)).estimate.sum() == pytest.approx(1)


@populations
def test_labels_match_by_one_rule(case):
    data = study(40)
    fit = case.fit(data, "choice ~ C(alt) + price", alt="alt")
    for spelt in (data.astype({"alt": str, "id": str}), data.astype({"alt": float, "id": float})):
        assert_allclose(fit.predict(spelt, conditional=True), fit.predict(conditional=True))
    products = market().set_index("alt")
    curves = [fit.demand_curve(products, label, "price", [1]) for label in (2, "2")]
    assert_frame_equal(*curves)
    segments = pd.Series(np.arange(40) % 2, np.arange(1, 41))
    assert_frame_equal(*(fit.shares(by=by) for by in (segments, segments.rename(str))))


@pytest.mark.parametrize(
    "call",
    [
        lambda d: smc.NestedLogit.from_formula(
            "choice ~ price", d, **PANEL, alt="alt", nests={"a": {1: 0.5, 2: 1}}
        ),
        lambda d: smc.MixedLogit.from_formula(
            "choice ~ ram", d, **PANEL, random="ram", correlated={"ram": False}
        ),
        lambda d: LOGIT.fit(d).get_margeff(variables={"price": 2}),
        lambda d: LOGIT.fit(d).demand_curve(market(), "a", "price", {1: "low"}),
        lambda d: LOGIT.fit(d).predict(available=d.choice),
    ],
)
def test_no_argument_is_half_read(call):
    with pytest.raises(smc.ChoiceDataError, match=r"not a dict|describes new data"):
        call(study(20))


@pytest.fixture(scope="module")
def members():
    z = np.random.default_rng(9).normal(size=300)
    is_fan = z + np.random.default_rng(0).logistic(size=300) > 0
    data = panel_with(np.where(is_fan[:, None], [-1, 2], [-1, -1]), n_tasks=2)
    return data.assign(z=z[data.id])


def test_membership_acts_when_conditional(members):
    fit = smc.LatentClassLogit.from_formula(
        "choice ~ x0 + x1", members, **PANEL, n_classes=2, membership="~ z"
    ).fit()
    products = pd.DataFrame({"x0": 0, "x1": [0, 1]})
    curve = fit.demand_curve(products, 1, "z", [-2, 2], conditional=True).estimate
    assert curve[2] > curve[-2] + 0.1
    assert fit.shares(products.assign(z=2), conditional=True).estimate[1] == pytest.approx(curve[2])


def test_array_membership_predicts(members):
    x, ids = members[["x0", "x1"]].to_numpy(), {k: members[v].to_numpy() for k, v in PANEL.items()}
    z = members[["z"]].to_numpy()
    fit = smc.LatentClassLogit(members.choice.to_numpy(), x, **ids, n_classes=2, membership=z).fit()
    assert_allclose(fit.predict(x, **ids, membership=z), fit.predict())
