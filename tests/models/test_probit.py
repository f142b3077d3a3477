import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import smchoice as smc
from helpers import (
    assert_exact_derivatives,
    assert_matches_richer,
    case_model,
    ragged_tasks,
    reference_case,
)


def build(data, formula="choice ~ x + y", **keywords):
    return smc.MultinomialProbit.from_formula(formula, data, task="task", alt="alt", **keywords)


def simulated(n_tasks, n_alts, root=None, offered=0.85, seed=0):
    """Choices under normal errors, whose covariance has this root."""
    data, rng = ragged_tasks(n_tasks, n_alts, seed, offered), np.random.default_rng(seed + 1)
    root = np.eye(n_alts) / np.sqrt(2) if root is None else root
    errors = rng.normal(size=(n_tasks, root.shape[1])) @ root.T
    utility = 0.7 * data.x - 0.4 * data.y + errors[data.task, data.alt]
    return data.assign(choice=1 * (utility == utility.groupby(data.task).transform("max")))


@pytest.mark.parametrize("name", ["mode_probit", "travelmode_probit"])
def test_references(name):
    case = reference_case(name, "richer.json")
    results = case_model(smc.MultinomialProbit, case).fit()
    assert_matches_richer(results, case, 1e-4)  # Its Hessian is by differences.
    assert_allclose(results.error_cov, pd.DataFrame(case["covariance"]), atol=1e-5)
    assert (results.simulation_error < 1e-6).all()
    assert case["base_alternative"] in str(results.summary())


def test_two_alternatives_are_statsmodels_probit():
    data = sm.datasets.spector.load_pandas().data
    theirs = sm.Probit.from_formula("GRADE ~ GPA + TUCE + PSI", data).fit(disp=0)
    ours = smc.MultinomialProbit.from_formula("GRADE ~ GPA + TUCE + PSI", data, outside_option=True)
    ours = ours.fit()
    assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], rtol=1e-6)
    assert_allclose(ours.predict(), theirs.predict(), atol=1e-8)


@pytest.mark.parametrize(("n_alts", "tolerance"), [(3, 1e-5), (5, 1e-4), (6, 1e-4), (12, 2e-3)])
def test_probabilities_and_welfare_are_those_of_normal_errors(n_alts, tolerance):
    rng, data = np.random.default_rng(0), ragged_tasks(2, n_alts, offered=1)
    root = np.tril(rng.uniform(-0.4, 0.4, (n_alts - 1, n_alts - 1)), -1) + np.eye(n_alts - 1)
    model, params = build(data), np.r_[0.5, -0.3, root[np.tril_indices(n_alts - 1)][1:]]
    root, utility = (
        np.pad(root, [(1, 0), (0, 0)]),
        (0.5 * data.x - 0.3 * data.y).to_numpy()[:n_alts],
    )
    for j in (0, n_alts - 1):
        less_own = np.delete(np.eye(n_alts) - np.eye(n_alts)[j], j, axis=0)
        normal = stats.multivariate_normal(cov=less_own @ root @ root.T @ less_own.T, seed=0)
        assert model.predict(params)[j] == pytest.approx(
            normal.cdf(-less_own @ utility), abs=tolerance
        )
    errors = stats.qmc.MultivariateNormalQMC(np.zeros(n_alts - 1), seed=0).random(2**16) @ root.T
    found = model.specification.expected_maximum(model.choices, params[None, :, None])[0, 0]
    assert found == pytest.approx((utility + errors).max(axis=1).mean(), abs=1e-3 + 5 * tolerance)


@pytest.mark.parametrize("covariance", ["full", "diagonal", "equal"])
def test_exact_derivatives_with_an_outside_option_and_weights(covariance):
    data = simulated(40, 4).query("alt > 0").assign(w=lambda d: 1 + d.task % 3)
    model = build(data, covariance=covariance, outside_option=True, weights="w")
    assert_exact_derivatives(model, np.random.default_rng(0).uniform(0.4, 0.8, model.nparams))


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_the_base_changes_no_probability(covariance):
    data = simulated(1500, 4, np.diag([0.5, 0.7, 0.9, 1.1]))
    first, other = (build(data, covariance=covariance, base=base).fit() for base in (0, 2))
    assert_allclose(first.predict(), other.predict(), atol=1e-6)
    assert_allclose(first.wtp("y"), other.wtp("y"), rtol=1e-4)


def test_draws_recover_the_coefficients_and_report_their_error():
    data = simulated(300, 8, offered=1)
    fits = [build(data, covariance="equal", seed=seed).fit() for seed in range(2)]
    assert (np.abs(fits[0].params - [0.7, -0.4]) < 3 * fits[0].bse).all()
    assert (np.abs(fits[0].params - fits[1].params) < 4 * 2**0.5 * fits[0].simulation_error).all()
    assert (fits[0].simulation_error < 0.035 * fits[0].bse).all()
    assert "GHK draws" in str(fits[0].summary())


def test_a_singular_covariance_is_named():
    data = simulated(400, 4, np.array([[0, 0], [1, 0], [0, 1], [1, 1.0]]), offered=1, seed=2)
    with pytest.warns(smc.EstimationWarning, match="covariance is singular"):
        results = build(data).fit()
    assert np.isnan(results.bse["chol.3.3"]) and results.bse["x"] > 0


def test_equal_variances_lie_inside_the_other_forms():
    data = simulated(600, 3).assign(source=lambda d: d.task % 2)
    fits = [build(data, covariance=c, scale="~ source").fit() for c in ("equal", "full")]
    assert smc.lr_test(*fits).distribution == "chi-squared"
    assert "Scale" in str(fits[0].summary())


def test_refusals():
    with pytest.raises(smc.IdentificationError, match="covariance is not identified"):
        build(simulated(200, 3, offered=1), "choice ~ C(alt)").fit()
    with pytest.raises(smc.ChoiceDataError, match="limit is 16"):
        build(ragged_tasks(5, 17, offered=1))
    with pytest.raises(smc.ChoiceDataError, match="alt="):
        smc.MultinomialProbit.from_formula("choice ~ x", simulated(20, 3), task="task")
