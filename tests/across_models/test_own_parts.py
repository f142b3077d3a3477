"""A utility and a choice rule defined outside the package get all that the built-in ones have."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import smchoice as smc
from helpers import PANEL, assert_exact_derivatives, choose, panel_with
from smchoice.arrays import softmax, spread


class SatiatingUtility(smc.Utility):
    """Each further unit of x1 is worth less: its utility levels off at the rate ``satiation``."""

    parameters = {"satiation": 1.0}  # noqa: RUF012

    def formula(self, b, x):
        return b["x0"] * x["x0"] + b["x1"] * (1 - np.exp(-b["satiation"] * x["x1"]))


class Satiating(smc.ConditionalLogit):
    utility_class = SatiatingUtility


class TremblingRule(smc.ChoiceRule):
    """With probability ``tremble`` a person picks at random, and otherwise as in a logit."""

    parameters = {"tremble": 0.1}  # noqa: RUF012

    def probabilities(self, data, utility, params):
        (tremble,) = params
        at_random = spread(1 / data.set_sizes, data.task_starts)
        return tremble * at_random + (1 - tremble) * softmax(utility, data.task_starts)[0]


class Trembling(smc.ConditionalLogit):
    rule_class = TremblingRule


class Both(Satiating, Trembling):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.source = "survey"


TRUTH = {"x0": -2.0, "x1": 4.0, "satiation": 0.7, "tremble": 0.2}
MARKET = pd.DataFrame({"x0": [0.2, 1.0, 0.5], "x1": [0.3, 2.0, 1.0]})


def study(model):
    data = panel_with(np.zeros((500, 2))).assign(x1=lambda d: 2 * d.x1.abs())
    x1 = 1 - np.exp(-0.7 * data.x1) if issubclass(model, Satiating) else data.x1
    is_careful = np.random.default_rng(5).random(len(data) // 3) > 0.2 * issubclass(
        model, Trembling
    )
    return choose(data, (-2 * data.x0 + 4 * x1) * is_careful.repeat(3))


@pytest.mark.parametrize("model", [Satiating, Trembling, Both])
def test_it_fits_predicts_gives_elasticities_and_comes_back(model):
    data = study(model)
    results = model.from_formula("choice ~ x0 + x1", data, **PANEL).fit()
    assert (abs(results.params - pd.Series(TRUTH)[results.params.index]) < 3 * results.bse).all()
    assert_exact_derivatives(results.model, results.params * 1.1, tolerance=1e-4, step=1e-4)
    assert np.log(results.predict(data)[data.choice == 1]).sum() == pytest.approx(results.llf)

    table = results.elasticities("x1", MARKET, uncertainty=True)
    up, down = (
        results.shares(MARKET.assign(x1=MARKET.x1 * [1, 1 + h, 1])).estimate for h in (1e-5, -1e-5)
    )
    assert_allclose(table.estimate.xs(1, level="changes"), np.log(up / down) / 2e-5, rtol=1e-5)
    assert (table.se > 0).all()

    loaded = pickle.loads(pickle.dumps(results))
    assert type(loaded.model) is model
    assert_frame_equal(loaded.elasticities("x1", MARKET, uncertainty=True), table)


def test_a_subclass_keeps_its_attributes():
    data = study(Both)
    results = Both(data.choice, data[["x0", "x1"]], task=data.task, person=data.id).fit()
    assert pickle.loads(pickle.dumps(results)).model.source == "survey"


def test_what_a_rule_lacks_is_refused():
    class Mixed(smc.MixedLogit):
        rule_class = TremblingRule

    data = study(Trembling)
    with pytest.raises(smc.ChoiceDataError, match="no expected_maximum"):
        Trembling.from_formula("choice ~ x0 + x1", data, **PANEL).fit().surplus_change(
            MARKET, MARKET[1:], "x0"
        )
    with pytest.raises(smc.ChoiceDataError, match="no compiled form"):
        Mixed.from_formula("choice ~ x0 + x1", data, **PANEL, random="x0").fit()
