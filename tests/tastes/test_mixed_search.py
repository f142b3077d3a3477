"""The mixed logit's optimiser, its draws, and its account of their error."""

import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import smchoice as smc
from helpers import FORMULA, PANEL, RANDOM, assert_exact_derivatives
from smchoice import parallel
from smchoice.tastes.continuous import draws


def build(data, formula=FORMULA, **keywords):
    return smc.MixedLogit.from_formula(formula, data, **PANEL | {"random": RANDOM} | keywords)


def assert_same_fit(results, expected, share=0.05):
    assert results.converged
    assert ((results.params - expected.params).abs() < share * expected.bse).all()


@pytest.mark.parametrize("kind", ["adaptive", "sobol", "mlhs", "random"])
def test_simulation_error_agrees_with_the_spread_over_seeds(laptops, kind):
    data = laptops[laptops.id <= 200]
    fits = [
        build(data, random=RANDOM[:2], draws=kind, n_draws=128, seed=s).fit() for s in range(20)
    ]
    spread = pd.DataFrame([fit.params for fit in fits]).std()
    ratio = pd.DataFrame([fit.simulation_error for fit in fits]).mean() / spread
    assert ratio.between(0.6, 1.7).all()


def test_any_number_of_threads_gives_the_same_bits(laptops, mixed):
    for n_jobs in (1, 3):
        results = build(laptops).fit(n_jobs=n_jobs)
        assert (results.params == mixed.params).all()
        assert (results.cov_params() == mixed.cov_params()).all(axis=None)


def test_draws_made_anew_are_those_that_were_kept(small, monkeypatch):
    params = np.linspace(0.1, 0.9, 9)
    kept = [build(small, draws=kind, n_draws=70).loglike(params) for kind in draws.KINDS]
    monkeypatch.setattr(draws, "KEPT_VALUES", 0)
    assert kept == [build(small, draws=kind, n_draws=70).loglike(params) for kind in draws.KINDS]


def test_a_later_fit_leaves_an_earlier_result_alone(laptops):
    model = build(laptops)
    first = model.fit()
    means = first.conditional_means()
    model.fit_constrained("price = -3")
    assert first.model.loglike(first.params) == first.llf
    pd.testing.assert_frame_equal(first.conditional_means(), means)


@pytest.mark.parametrize("start", [[0] * 9, [1] * 6 + [-0.5] * 3, [30, -30] * 4 + [40]])
def test_starts_at_the_saddle_with_negative_sds_and_far_away(laptops, mixed, start):
    assert_same_fit(build(laptops).fit(start), mixed)


@pytest.mark.parametrize("start", [[0] * 5 + [800, 1, 1, 1], [0] * 5 + [8, 1, 1, 30]])
def test_a_lognormal_does_not_overflow(laptops, start):
    model = build(laptops, random=dict.fromkeys(RANDOM, "normal") | {"price": "neg_lognormal"})
    assert np.isfinite(model.hessian(start)).all()
    assert_same_fit(model.fit(start), model.fit())


@pytest.mark.parametrize("kind", ["adaptive", "halton"])
def test_an_sd_that_is_zero(kind):
    data, _ = smc.datasets.simulate_laptops(300, sds={"price": 0}, seed=7)
    keywords = {"draws": kind, "n_draws": 256}
    with pytest.warns(smc.EstimationWarning, match="sd.price.*at zero"):
        results = build(data, **keywords).fit()
    fixed = build(data, random=RANDOM[:2], **keywords).fit()
    assert results.converged
    assert 0 <= results.params["sd.price"] < 0.05
    assert results.llf == pytest.approx(fixed.llf, abs=0.2)
    assert list(results.bse.index[results.bse.isna()]) == ["sd.price"]
    assert_allclose(results.bse[fixed.bse.index], fixed.bse, rtol=0.02)
    assert "at zero" in str(results.summary())
    assert results.conf_int(method="profile").loc["sd.price", 0] == 0


def test_a_singular_covariance_is_reported(small):
    with pytest.warns(smc.EstimationWarning, match="singular"):
        results = build(small, random=["brand", "ram", "screen", "price"], correlated=True).fit()
    assert results.converged
    assert np.linalg.eigvalsh(results.cov_re)[0] < 1e-3


def test_long_panels():
    data, truth = smc.datasets.simulate_laptops(30, 2000)
    results = build(data).fit()
    assert_allclose(results.params[RANDOM], truth[RANDOM].mean(), atol=0.06)
    sd = results.params.filter(like="sd.").to_numpy()
    assert_allclose(results.bse[RANDOM], sd / np.sqrt(30), rtol=0.03)
    assert (results.conditional_means().corrwith(truth[RANDOM]).dropna() > 0.98).all()


def test_several_starts_report_their_optima(laptops):
    model = build(laptops[laptops.id <= 200], draws="random", n_draws=20)
    results = model.fit(n_starts=6)
    assert results.optima.n_starts.sum() == 6
    assert len(results.optima) > 1
    assert results.llf == results.optima.llf.max() >= model.fit().llf
    assert results.model.loglike(results.params) == results.llf
    assert "of 6 starts" in str(results.summary())


@pytest.mark.parametrize("method", ["bfgs", "lbfgs"])
def test_scipy_methods(laptops, mixed, method):
    assert_same_fit(build(laptops).fit(method=method), mixed)


def test_constraints_and_profiles(laptops, mixed):
    limit = mixed.conf_int(method="profile").loc["sd.price", 0]
    results = build(laptops).fit_constrained({"sd.price": limit})
    assert results.params["sd.price"] == limit
    assert 2 * (mixed.llf - results.llf) == pytest.approx(3.84, abs=0.1)
    fixed = build(laptops).fit_constrained("sd.price = 0")
    assert fixed.llf == pytest.approx(build(laptops, random=RANDOM[:2]).fit().llf, abs=0.1)


def test_stopping_early_is_reported(laptops):
    with pytest.warns(ConvergenceWarning):
        assert not build(laptops).fit(maxiter=1).converged


def test_the_draw_limit_is_reported(laptops, monkeypatch):
    for module in ("tastes.continuous.error", "tastes.continuous.checks"):
        monkeypatch.setattr(f"smchoice.{module}.MOST_DRAWS", 128)
    data, _ = smc.datasets.simulate_laptops(800, 30)
    with pytest.warns(smc.EstimationWarning, match="simulation error is still"):
        results = build(data, draws="random").fit()
    assert "simulation error is still" in str(results.summary())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"random": ["prize"]}, "Did you mean 'price'"),
        ({"random": {"price": "lognormel"}}, "Did you mean 'lognormal'"),
        ({"random": {"price": "lognormal"}}, "neg_lognormal"),
        ({"random": []}, "ConditionalLogit"),
        ({"correlated": ["screen"]}, "cannot be correlated"),
        ({"random": {"ram": "uniform"}, "correlated": True}, "cannot be correlated"),
        ({"draws": "haltan"}, "Did you mean 'halton'"),
        ({"draws": np.zeros((80, 10, 2))}, "3 random coefficients"),
        ({"n_draws": 1e9}, "limit of 1,000,000"),
        ({"ndraws": 100}, "Did you mean 'n_draws'"),
        ({"weights": "task"}, "same for all of a person's tasks"),
    ],
)
def test_faults_in_the_specification(laptops, keywords, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        build(laptops, **keywords).fit()


def test_only_long_work_shows_a_progress_bar(laptops, mixed, capsys, monkeypatch):
    build(laptops, n_draws=64).fit()
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(parallel, "QUIET_SECONDS", 0)
    build(laptops, n_draws=64).fit()
    assert "Mixed Logit" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("n_starts", [1, 4])
def test_ctrl_c_stops_a_fit_that_would_take_many_minutes(mixed, n_starts):
    script = (
        "import signal, smchoice as smc\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "data = smc.datasets.simulate_laptops(5000)[0]\n"
        f"model = smc.MixedLogit.from_formula({FORMULA!r}, data, **{PANEL}, random={RANDOM}, "
        "n_draws=500_000)\n"
        f"print(flush=True); model.fit(n_starts={n_starts})"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as fit:
        try:
            fit.stdout.readline()
            time.sleep(1.5)
            fit.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in fit.communicate(timeout=30)[1]
        finally:
            fit.kill()


def test_a_fitted_correlated_model_has_exact_derivatives(laptops):
    """The search factors the covariance in another order than the one reported."""
    results = build(laptops, correlated=True, n_draws=64).fit()
    assert results.model.final_draws.order != results.model.mixing.correlated
    assert results.model.loglike(results.params) == pytest.approx(results.llf, abs=1e-9)
    assert_exact_derivatives(results.model, results.params + 0.05)
    inverse = np.linalg.inv(-results.model.hessian(results.params))
    assert_allclose(results.bse, np.sqrt(np.diag(inverse)), rtol=0.01)


def test_a_spread_that_runs_away_is_reported(small):
    """Half of the persons always take the cheapest laptop, and the others the dearest."""
    liking = np.where(small.id % 2, 1, -1) * small.price + 1e-6 * small.alt
    small["choice"] = liking.groupby([small.id, small.task]).rank() == 1
    with pytest.warns(smc.EstimationWarning, match="sd.price.*running away"):
        results = build(small, "choice ~ price", random=["price"], n_draws=4096).fit()
    assert results.bse.isna().all()
