"""A constrained fit meets its constraints, and is judged under them, in every model."""

import numpy as np
import pandas as pd
import pytest
from every_model import NO_LIKELIHOOD, every_model
from numpy.testing import assert_allclose

import smchoice as smc
from helpers import PANEL, panel_with

pytestmark = pytest.mark.filterwarnings("ignore::smchoice.errors.EstimationWarning")


def study():
    return smc.datasets.laptops().query("id <= 100")


def at_zero(case, data, formula, column):
    """The fit with that column's coefficient, in every class, fixed at zero."""
    names = [name for name in case.build(data, formula).exog_names if name.endswith(column)]
    return case.fit(data, formula, {"constraints": dict.fromkeys(names, 0)})


@every_model(but=NO_LIKELIHOOD)
@pytest.mark.parametrize("seed", range(2))
def test_random_constraints_hold_in_the_fit_and_its_resamples(case, seed):
    free, rng = case.fit(study()), np.random.default_rng(seed)
    matrix = rng.normal(size=(2, len(free.params))) / free.bse.fillna(1).to_numpy()
    values = matrix @ free.params + rng.normal(size=2) * 3
    fit = case.fit(study(), fit_keywords={"constraints": (matrix, values)})
    assert fit.converged
    for params in [fit.params, *fit.bootstrap(2)[2].dropna().to_numpy()]:
        assert_allclose(matrix @ params, values)
    assert (fit.params.filter(like="sd.") >= 0).all()


@every_model(but=NO_LIKELIHOOD)
@pytest.mark.parametrize(
    ("extra", "error"),
    [
        (lambda d: d.brand == "Acer", smc.IdentificationError),
        (lambda d: d.id, smc.IdentificationError),
        (lambda d: 0 * d.id, smc.IdentificationError),
        (lambda d: (d.choice == 1) & (d.id < 4), smc.SeparationError),
    ],
    ids=["collinear", "constant", "zero", "separating"],
)
def test_a_constraint_makes_up_for_what_the_data_lack(case, extra, error):
    data = study().assign(extra=lambda d: 1.0 * extra(d))
    with pytest.raises(error):
        case.fit(data, "choice ~ brand + extra + price")
    found = at_zero(case, data, "choice ~ brand + extra + price", "extra")
    expected = case.fit(data, "choice ~ brand + price")
    again = case.fit(
        data,
        "choice ~ brand + price",
        {
            "start_params": found.params[expected.params.index],
            **({"n_starts": None} if case.fit_keywords else {}),
        },
    )
    assert found.llf == pytest.approx(again.llf, abs=max(case.simulation_error, 1e-4))
    assert found.llf > expected.llf - max(case.simulation_error, 1e-4)
    assert found.df_model == expected.df_model


@pytest.fixture(scope="module")
def opposed():
    a, b = np.random.default_rng(9).normal(size=(2, 200))
    return panel_with(np.c_[-1 + 0.6 * a, 0.8 - 0.8 * a + 0.5 * b])


def mixed(data, **keywords):
    return smc.MixedLogit.from_formula(
        "choice ~ x0 + x1", data, **PANEL, random=["x0", "x1"], **keywords
    )


@pytest.mark.parametrize("draws", [{}, {"draws": "halton", "n_draws": 64}])
def test_a_cholesky_entry_keeps_its_sign(opposed, draws):
    model = mixed(opposed, correlated=True, **draws)
    fit = model.fit_constrained("chol.x1.x0 = 0.8")
    assert fit.params["chol.x1.x0"] == 0.8
    assert fit.params["chol.x0.x0"] >= 0
    assert smc.lr_test(fit, model.fit()).pvalue < 1e-6


def test_an_sd_stops_at_zero(opposed):
    with pytest.warns(smc.EstimationWarning, match="at zero.*constraints"):
        fit = mixed(opposed).fit_constrained("sd.x0 + sd.x1 = 0.3")
    assert_allclose(sorted(fit.params.filter(like="sd.")), [0, 0.3], atol=1e-12)
    assert list(fit.bse.isna()) == [False, False, True, True]
    with pytest.raises(smc.ChoiceDataError, match="negative"):
        mixed(opposed).fit_constrained("sd.x0 = -0.5")


def test_constraints_in_wtp_space_lift_separation():
    data = study().assign(extra=lambda d: 1.0 * ((d.choice == 1) & (d.id < 4)))
    model = smc.ConditionalLogit.from_formula(
        "choice ~ extra + price", data, **PANEL, wtp_space="price"
    )
    fit = model.fit_constrained("extra = 0.5")
    same = smc.ConditionalLogit.from_formula("choice ~ I(0.5 * extra - price)", data, **PANEL).fit()
    assert fit.llf == pytest.approx(same.llf)


def test_a_fixed_lambda_identifies_one_nest_of_all():
    keywords = PANEL | {"alt": "alt", "nests": {"all": [1, 2, 3]}}
    fit = smc.NestedLogit.from_formula("choice ~ price", study(), **keywords).fit_constrained(
        "lambda.all = 0.5"
    )
    logit = smc.ConditionalLogit.from_formula("choice ~ price", study(), **PANEL).fit()
    pd.testing.assert_series_equal(fit.params[:1], logit.params / 2)
