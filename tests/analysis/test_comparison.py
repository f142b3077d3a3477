import numpy as np
import pandas as pd
import pytest
from decision_models import MODELS, fit_logit, fitted, study
from numpy.testing import assert_allclose
from scipy import stats

import smchoice as smc
from helpers import case_model, reference_case
from smchoice.analysis.comparison import chi2_test

SMALLER = "choice ~ brand + price"


def test_likelihood_ratio():
    restricted, full = fit_logit("choice ~ brand + ram + price"), fitted("logit")
    test = smc.lr_test(restricted, full)
    assert test.statistic == pytest.approx(2 * (full.llf - restricted.llf))
    assert (test.df, test.distribution) == (1, "chi-squared")
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1))
    constrained = full.model.fit_constrained("screen[T.15] = 0")
    assert smc.lr_test(constrained, full).pvalue == pytest.approx(test.pvalue)


@pytest.mark.parametrize(
    ("df", "n_on_boundary", "critical"), [(1, 1, 2.706), (2, 1, 5.138), (2, 2, 4.231)]
)
def test_five_percent_points_on_the_boundary(df, n_on_boundary, critical):
    assert chi2_test(critical, df, n_on_boundary).pvalue == pytest.approx(0.05, abs=2e-5)


def test_the_same_data_in_another_form():
    data = study().sample(frac=1, random_state=0).reset_index(drop=True)
    data = data.assign(
        task=10 * data.id + data.task, price=100 * data.price, ram=data.ram.astype(int)
    )
    expected = smc.lr_test(fit_logit(SMALLER), fitted("logit"))
    found = smc.lr_test(fit_logit(SMALLER, data, person=None), fitted("logit"))
    assert found.statistic == pytest.approx(expected.statistic)


def test_arrays_whose_columns_are_renumbered():
    model, tasks = fitted("logit").model, np.arange(len(study())) // 3
    fits = [smc.ConditionalLogit(model.endog, model.exog[:, k:], task=tasks).fit() for k in (2, 0)]
    assert smc.lr_test(*fits).df == 2


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d[d.id > 1],
        lambda d: d[(d.id > 1) | (d.choice == 1) | (d.alt == 1)],
        lambda d: d.assign(choice=np.append(np.roll(d.choice[:3], 1), d.choice[3:])),
        lambda d: d.assign(price=d.price[::-1].to_numpy()),
        lambda d: smc.datasets.laptops().query("150 < id <= 300"),
    ],
)
def test_different_data_are_refused(change):
    restricted = fit_logit(SMALLER, change(study()))
    with pytest.raises(smc.ChoiceDataError, match="different data"):
        smc.lr_test(restricted, fitted("logit"))
    with pytest.raises(smc.ChoiceDataError, match="different data"):
        smc.compare([restricted, fitted("logit")])


def test_other_refusals():
    full = fitted("logit")
    weighted = [fit_logit(f, weights="income") for f in ("choice ~ price", SMALLER)]
    for fits, message in [
        ((full, fit_logit(SMALLER)), "order"),
        ((fit_logit("choice ~ np.log(price)"), full), "not nested"),
        ((full.model, full), "must be the results"),
        (weighted, "sampling weights"),
    ]:
        with pytest.raises(smc.ChoiceDataError, match=message):
            smc.lr_test(*fits)


def test_likelihoods_of_ones_own():
    y = np.array([0.5, 1.0, 3.0])
    full = smc.maximize_likelihood(lambda p: stats.norm.logpdf(y, p[0], np.exp(p[1])), [0, 0])
    restricted = smc.maximize_likelihood(lambda p: stats.norm.logpdf(y, 0, np.exp(p[0])), [0])
    expected = 3 * np.log(np.mean(y**2) / y.var())
    assert smc.lr_test(restricted, full).statistic == pytest.approx(expected)


def test_compare():
    fits = {name: fitted(name) for name in MODELS if "outside" not in name}
    table = smc.compare(fits)
    assert list(table.index) == list(fits)
    for column in ("llf", "aic", "bic"):
        assert_allclose(table[column], [getattr(fit, column, np.nan) for fit in fits.values()])
    assert table.n_params["logit"] == 6


def test_hausman_mcfadden_matches_mlogit():
    case = reference_case("travelmode_mnl")
    test = case_model(smc.ConditionalLogit, case).fit().hausman_mcfadden(drop=["air"])
    for key in ("statistic", "df", "pvalue"):
        assert test[key] == pytest.approx(case["hausman_mcfadden"][key], rel=1e-6)


def test_hausman_mcfadden_is_the_same_whichever_the_base():
    data = smc.datasets.travel_mode()
    tests = [
        fit_logit(f"choice ~ C(alt, Treatment('{base}')) + gc + ttme", data).hausman_mcfadden("air")
        for base in ("car", "air")
    ]
    pd.testing.assert_series_equal(*(test[:3].astype(float) for test in tests))


@pytest.mark.parametrize(("drop", "message"), [([4], "not known"), ([1, 2], "two"), ([], "one")])
def test_hausman_mcfadden_refusals(drop, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        fitted("logit").hausman_mcfadden(drop)


def test_numbers_of_classes_are_left_to_bic():
    with pytest.raises(smc.ChoiceDataError, match="BIC"):
        smc.lr_test(fitted("logit"), fitted("classes"))
