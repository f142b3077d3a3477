import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import smchoice as smc


@pytest.mark.parametrize("total", [True, False])
@pytest.mark.parametrize("unit", [1, 1e-4, 1e4])
def test_binary_logit_by_hand(total, unit):
    data = smc.datasets.big_mac()

    def loglike(params):
        p = 1 / (1 + np.exp(-params[0] - params[1] * data.discount * unit))
        each = np.log(np.where(data.purchase, p, 1 - p))
        return each.sum() if total else each

    results = smc.maximize_likelihood(loglike, (0, 0))
    assert_allclose(results.params * [1, unit], [-1.6841, 0.033682], rtol=3e-5)
    assert_allclose(results.bse * [1, unit], [1.7979, 0.030700], rtol=3e-5)
    assert_allclose(results.conf_int(method="profile").iloc[0], [-6.574, 1.391], atol=5e-4)
    assert "par1" in str(results.summary())


def test_normal_mean():
    results = smc.maximize_likelihood(lambda p: stats.norm.logpdf([4, 6], p[0]), [0])
    assert_allclose([results.params.iloc[0], results.bse.iloc[0]], [5, 0.5**0.5])


def test_named_parameters_and_a_region_without_likelihood():
    y = np.random.default_rng(0).normal(300, 0.02, 200)
    results = smc.maximize_likelihood(
        lambda p: stats.norm.logpdf(y, p["mean"], p["sd"]), {"mean": 0, "sd": 1}
    )
    assert_allclose(results.params, [y.mean(), y.std()], rtol=1e-6)
    assert_allclose(results.bse, y.std() / np.sqrt([200, 400]), rtol=1e-4)


def test_a_start_without_likelihood_is_refused():
    with pytest.raises(smc.ChoiceDataError, match="not finite"):
        smc.maximize_likelihood(lambda p: np.log(p[0]), [-1])


def test_results_are_saved_without_the_function():
    results = smc.maximize_likelihood(lambda p: stats.norm.logpdf([4, 6], p["mean"]), {"mean": 0})
    loaded = pickle.loads(pickle.dumps(results))
    assert str(loaded.summary()) == str(results.summary())
    with pytest.raises(smc.ChoiceDataError, match="not saved"):
        loaded.conf_int(method="profile")
