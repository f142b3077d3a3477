"""What a statsmodels user expects of results."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.iolib.summary2 import summary_col

import smchoice as smc
from helpers import FORMULA, PANEL, RANDOM


@pytest.fixture(params=["logit", "mixed"])
def results(request):
    return request.getfixturevalue(request.param)


def test_counts_and_criteria(results):
    k = len(results.params)
    assert (results.nobs, results.n_persons) == (4000, 500)
    assert (results.df_model, results.df_resid) == (k, 4000 - k)
    assert results.aic == pytest.approx(-2 * results.llf + 2 * k)
    assert results.bic == pytest.approx(-2 * results.llf + np.log(4000) * k)
    assert results.prsquared == pytest.approx(1 + results.llf / (4000 * np.log(3)))
    assert results.model.loglike(results.params) == results.llf
    assert isinstance(results, ResultsWrapper)


def test_covariances(results):
    inverse = np.linalg.inv(-results.hessv)
    outer = results.score_obsv.T @ results.score_obsv
    assert_allclose(results.cov_params(), inverse, atol=1e-12)
    assert_allclose(results.bsejac, np.sqrt(np.diag(np.linalg.inv(outer))))
    assert_allclose(results.bsejhj, np.sqrt(np.diag(inverse @ outer @ inverse)))
    assert results.cov_params(column=[5]) == pytest.approx(results.bse["price"] ** 2)


def test_editing_a_returned_table_changes_nothing(results):
    params = results.params
    params[:] = 0
    assert results.params.all()


def test_hypotheses(results):
    z = (results.params["price"] + 1) / results.bse["price"]
    assert results.t_test("price = -1").tvalue == pytest.approx(z)
    assert results.wald_test("price = -1").statistic == pytest.approx(z**2)
    assert results.f_test("price = -1").fvalue == pytest.approx(z**2)
    with pytest.raises(smc.ChoiceDataError, match="Did you mean 'price'"):
        results.t_test("prize = 0")


def test_terms_and_pairs(results):
    table = results.wald_test_terms().table
    assert list(table.index) == ["brand", "ram", "screen", "price", *results.params.index[6:]]
    joint = results.wald_test("brand[T.Dell] = 0, brand[T.Apple] = 0")
    assert_allclose(table.loc["brand"], [joint.statistic, joint.pvalue, 2])
    dell, apple = results.params[:2]
    pairs = results.t_test_pairwise("brand").result_frame["coef"]
    assert_allclose(pairs[["Dell-Acer", "Apple-Acer", "Apple-Dell"]], [dell, apple, apple - dell])


def test_a_joint_test_does_not_depend_on_units(laptops, logit):
    data = laptops.assign(price=laptops.price * 1e9)
    results = smc.ConditionalLogit.from_formula(FORMULA, data, **PANEL).fit()
    hypothesis = "price = 0, screen[T.15] = 0"
    expected = logit.wald_test(hypothesis).statistic
    assert results.wald_test(hypothesis).statistic == pytest.approx(expected)
    assert "-1.112e-09" in str(results.summary())


def test_fitted_values_and_prediction_intervals(results, laptops):
    assert_allclose(results.fittedvalues + results.resid, laptops.choice, atol=1e-12)
    new = laptops[:30].drop(columns="choice")[::-1]
    frame = results.get_prediction(new).summary_frame()
    assert_allclose(frame.estimate, results.fittedvalues[new.index])
    assert ((frame.lower > 0) & (frame.lower < frame.estimate) & (frame.upper < 1)).all()


def test_summaries(logit, mixed):
    text = str(mixed.summary())
    assert all(part in text for part in [*RANDOM, "sd.price", "adaptive", "Simulation Error"])
    assert "-3802.905" in str(logit.summary())
    assert "sd.price" in mixed.summary().as_csv()
    assert_allclose(mixed.summary2().tables[1]["Std.Err."], mixed.bse)
    side_by_side = summary_col([logit, mixed], stars=True).tables[0]
    assert side_by_side.loc["price"].iloc[0] == "-1.1118***"
    assert side_by_side.loc["sd.price"].iloc[0] == ""


@pytest.mark.parametrize("summary", ["summary", "summary2"])
def test_labels_stay_text(small, summary):
    levels = {"Dell": "<b>R&D</b>", "Apple": r"5% $_{#}\input^~"}
    small["brand"] = small.brand.cat.rename_categories(levels)
    results = smc.ConditionalLogit.from_formula(FORMULA, small, **PANEL).fit()
    table = getattr(results, summary)(title="<i>a_b", yname="[y]")
    html, latex = table.as_html(), table.as_latex()
    assert "&lt;b&gt;R&amp;D&lt;/b&gt;" in html
    assert "<b>" not in html
    assert "<i>" not in html
    assert r"5\% \$\_\{\#\}\textbackslash{}input\textasciicircum{}\textasciitilde{}" in latex
    assert r"R\&D" in latex
    assert r"a\_b" in latex
    assert (table._repr_html_(), table._repr_latex_()) == (html, latex)


def test_data_sets():
    data, truth = smc.datasets.simulate_laptops(2000, means={"price": -2}, seed=1)
    pd.testing.assert_series_equal(data.dtypes, smc.datasets.laptops().dtypes)
    results = smc.MixedLogit.from_formula(FORMULA, data, **PANEL, random=RANDOM).fit()
    expected = [0.5, 1, 0.6, 0.9, 0.3, -2, 0.8, 0.6, 0.7]
    assert ((results.params - expected).abs() < 3.5 * results.bse).all()
    assert results.conditional_means().columns.equals(truth.columns)
    assert results.conditional_means().index.equals(truth.index)
    shares = smc.datasets.travel_mode().groupby("alt", observed=True).choice.sum()
    assert shares.to_dict() == {"car": 59, "air": 58, "train": 63, "bus": 30}


@pytest.mark.parametrize("kind", ["summary", "summary2"])
def test_csv_is_csv(small, kind):
    results = smc.ConditionalLogit.from_formula(
        'choice ~ C(brand, Treatment("Dell"))', small, **PANEL
    ).fit()
    rows = list(csv.reader(io.StringIO(getattr(results, kind)().as_csv())))
    (row,) = (row for row in rows if row[0] == results.params.index[0])
    assert float(row[1]) == pytest.approx(results.params.iloc[0], abs=1e-4)
    assert len(set(map(len, rows))) == 1


def test_inherited_members(results):
    model = results.model
    assert results.exog.shape == (len(results.endog), 6)
    assert_allclose(model.expandparams(model.reduceparams(results.params)), results.params)
    assert model.nloglike(results.params) == pytest.approx(-results.llf)
    with pytest.raises(NotImplementedError, match="hessian"):
        model.hessian_factor(results.params)
