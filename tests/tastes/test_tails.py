"""Summaries of a population with wide lognormals, against closed forms and quadrature."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import smchoice as smc
from helpers import PANEL, panel_with

LEVELS = {"5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95}
MARKET = pd.DataFrame({"x0": [1.0, 0.5], "x1": [1.0, 0.2], "x2": [0.0, 1.0]})


def at(params, random, **keywords):
    """Results whose parameters are these."""
    data = panel_with([[-1, 1, 0.5]] * 20, n_tasks=4)
    model = smc.MixedLogit.from_formula(
        "choice ~ x0 + x1 + x2", data, **PANEL, random=random, n_draws=64, **keywords
    )
    return model.fit_constrained(params)


@pytest.mark.parametrize("correlation", [0, 0.6])
@pytest.mark.parametrize("sd", [0.5, 3])
def test_two_lognormals(sd, correlation):
    root = {
        "chol.x0.x0": sd,
        "chol.x1.x0": sd * correlation,
        "chol.x1.x1": sd * np.sqrt(1 - correlation**2),
    }
    random = {"x0": "neg_lognormal", "x1": "lognormal"}
    fit = at({"x0": 0.2, "x1": -0.3, "x2": 0.5} | root, random, correlated=True)
    log_sd = sd * np.sqrt(2 - 2 * correlation)
    ratio, table = stats.lognorm(log_sd, scale=np.exp(-0.5)), fit.wtp("x0").loc["x1"]
    assert_allclose(table[list(LEVELS)], ratio.ppf(list(LEVELS.values())), rtol=0.005)
    assert_allclose(table[["estimate", "mean"]], [ratio.median(), ratio.mean()], rtol=0.005)
    gain = fit.surplus_change(MARKET, MARKET.assign(x1=MARKET.x1 + 1), "x0").estimate["mean"]
    assert gain == pytest.approx(ratio.mean(), rel=0.005)
    refund = fit.surplus_change(MARKET, MARKET.assign(x0=MARKET.x0 - 1), "x0").estimate["mean"]
    assert refund == pytest.approx(1, rel=0.005)
    own = stats.lognorm(sd, scale=np.exp(-0.3))
    assert_allclose(
        fit.shrinkage().loc["x1", ["population_mean", "population_sd"]], [own.mean(), own.std()]
    )


def test_a_normal_over_a_lognormal():
    fit = at(
        {"x0": 0, "x1": 1, "x2": 0.5, "sd.x0": 3, "sd.x1": 0.8},
        {"x0": "neg_lognormal", "x1": "normal"},
    )
    z = np.linspace(-9, 9, 4001)
    weights = special.softmax(-(z**2) / 2)

    def quantile(level):
        return optimize.brentq(
            lambda w: weights @ special.ndtr((w * np.exp(3 * z) - 1) / 0.8) - level, -1e4, 1e4
        )

    table = fit.wtp("x0").loc["x1"]
    assert_allclose(table[list(LEVELS)], list(map(quantile, LEVELS.values())), rtol=0.005)
    assert table["mean"] == pytest.approx(np.exp(4.5), rel=0.005)
    beta = np.stack(np.broadcast_arrays(-np.exp(3 * z[::4, None]), 1 + 0.8 * z[::20], 0.5), axis=-1)
    utility = beta @ MARKET.to_numpy().T
    gains = np.logaddexp(0, utility[..., 0] - utility[..., 1]) / -beta[..., 0]
    exact = special.softmax(-(z[::4] ** 2) / 2) @ gains @ special.softmax(-(z[::20] ** 2) / 2)
    assert fit.surplus_change(MARKET[1:], MARKET, "x0").estimate["mean"] == pytest.approx(
        exact, rel=0.005
    )


def test_the_median_surplus_is_the_median_willingness_to_pay():
    fit = at(
        {"x0": -1, "x1": 0, "x2": 0.5, "sd.x0": 0.2, "sd.x1": 3},
        {"x0": "normal", "x1": "lognormal"},
    )
    found = fit.surplus_change(MARKET, MARKET.assign(x1=MARKET.x1 + 1), "x0").estimate["median"]
    assert found == pytest.approx(fit.wtp("x0").estimate["x1"], rel=0.005)


def test_a_triangular_that_ends_at_zero_has_a_mean():
    fit = at({"x0": -2, "x1": 1, "x2": 0.5, "sd.x0": 2}, {"x0": "triangular"})
    gain = fit.surplus_change(MARKET, MARKET.assign(x1=MARKET.x1 + 1), "x0").estimate["mean"]
    assert_allclose([fit.wtp("x0", statistic="mean").estimate["x1"], gain], np.log(2), rtol=0.005)
    with pytest.raises(smc.ChoiceDataError, match="no mean"):
        at({"x0": -2, "x1": 1, "x2": 0.5, "sd.x0": 2}, {"x0": "uniform"}).wtp(
            "x0", statistic="mean"
        )


def test_standard_errors_under_a_wide_scale_do_not_depend_on_the_seed():
    a, b = np.random.default_rng(3).normal(size=(2, 100))
    data = panel_with(np.exp(2.5 * a)[:, None] * np.c_[-np.ones(100), 0.8 + 0.7 * b], 8, binary=[1])
    keywords = PANEL | {"wtp_space": "x0", "random": {"scale": "lognormal", "x1": "normal"}}
    errors = [
        smc.MixedLogit.from_formula("choice ~ x0 + x1", data, **keywords, seed=seed).fit().bse
        for seed in range(3)
    ]
    assert (np.max(errors, axis=0) / np.min(errors, axis=0)).max() < 1.15


def test_pictures_of_a_wide_lognormal():
    fit = at({"x0": 0.5, "x1": 1, "x2": 0.5, "sd.x0": 3}, {"x0": "neg_lognormal"})
    ax = fit.plot_coefficients("x0", ax=Figure().subplots()).axes[0]
    assert ax.lines[-1].get_xdata()[0] == pytest.approx(-np.exp(0.5))
    heights = (
        fit.plot_distribution("x0", ax=Figure().subplots()).axes[0].patches[0].get_data().values
    )
    assert heights.max() < 0.1 * heights.sum()
