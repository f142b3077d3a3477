"""Functions of the parameters, forecasts, checks of predictions, and the table for a paper."""

import io

import numpy as np
import pandas as pd
import pytest
from decision_models import every_model, fit_logit, fitted, market, study
from numpy.testing import assert_allclose

import smchoice as smc
from helpers import PANEL

MODES = {"task": "task", "alt": "alt"}
KNOWN = pd.Series({"air": 0.14, "train": 0.13, "bus": 0.09, "car": 0.64})
NESTS = {"nests": {"ground": ["train", "bus", "car"]}}


def travel(model="ConditionalLogit", formula="choice ~ alt + gc + ttme", **keywords):
    return getattr(smc, model).from_formula(formula, smc.datasets.travel_mode(), **MODES | keywords)


@pytest.mark.parametrize("method", ["delta", "krinsky-robb"])
def test_a_derived_ratio_is_willingness_to_pay(method):
    results = fit_logit()
    expected = results.wtp("price", method).loc["brand[T.Apple]"]
    for function in ["-brand[T.Apple] / price", lambda p: -p["brand[T.Apple]"] / p["price"]]:
        assert_allclose(
            results.derived({"value": function}, method).loc["value"], expected, rtol=1e-5
        )


@every_model
def test_derived_parameters_are_the_parameters(name):
    results = fitted(name)
    found = results.derived({label: label for label in results.params.index})
    assert_allclose(found.estimate, results.params)
    assert_allclose(found.se, results.bse, rtol=1e-6)
    assert_allclose(found[["lower", "upper"]], results.conf_int(), rtol=1e-6)


def test_derived_honours_constraints_and_clusters():
    model = fit_logit().model
    results = model.fit_constrained("ram[T.16] = ram[T.32]", cov_type="cluster")
    found = results.derived(["exp(ram[T.16] - ram[T.32])", "price ** 2"])
    assert_allclose(found.se, [0, 2 * abs(results.params.price) * results.bse.price], atol=1e-8)
    with pytest.raises(smc.ChoiceDataError, match=r"'prise' is not a parameter.*price"):
        results.derived("2 * prise")


def test_nonlinear_hypotheses():
    results = fit_logit()
    value, se, *_ = results.derived("ram[T.16] / price").iloc[0]
    test = results.t_test("ram[T.16] / price = -1")
    assert test.tvalue.item() == pytest.approx((value + 1) / se)
    assert results.wald_test("ram[T.16] / price = -1").pvalue == pytest.approx(test.pvalue)
    function = results.get_nlfun(lambda params: params["ram[T.16]"] / params["price"])
    assert_allclose([function.predicted(), function.se_vectorized()], [[value], [se]])


@every_model
@pytest.mark.parametrize("conditional", [False, True])
def test_share_change(name, conditional):
    results, before = fitted(name), market()
    after = before.assign(price=before.price - [0.1, 0, 0])
    old, new = (results.shares(m, conditional) for m in (before, after))
    change = results.share_change(before, after, conditional=conditional)
    assert_allclose(change.estimate, new.estimate - old.estimate, atol=1e-12)
    assert 0 < change.se["ours"] < old.se["ours"] / 2
    entry = results.share_change(
        before.iloc[1:], before, conditional=conditional, uncertainty=False
    )
    assert list(entry) == ["estimate"]
    assert_allclose(entry.estimate["ours"], old.estimate["ours"])


def test_the_errors_are_the_bootstraps():
    results = fit_logit(
        "choice ~ brand + price * income", study(300).assign(id=lambda d: d.id * 10 + d.task)
    )
    before = market().assign(income=2.0)
    after = before.assign(price=before.price - [0.3, 0, 0])
    draws = results.bootstrap(200)[2]
    changes = [
        results.model.predict(p, after.assign(task=1, id=1))
        - results.model.predict(p, before.assign(task=1, id=1))
        for _, p in draws.iterrows()
    ]
    assert_allclose(results.share_change(before, after).se, np.std(changes, axis=0), rtol=0.15)
    segments = results.wtp("price", by="income").xs("brand[T.Apple]", level=1)
    ratios = [
        -draws["brand[T.Apple]"] / (draws.price + draws["price:income"] * x) for x in segments.index
    ]
    assert_allclose(segments.se, np.std(ratios, axis=1), rtol=0.25)


@pytest.mark.filterwarnings("ignore::smchoice.EstimationWarning")
@pytest.mark.parametrize(
    ("model", "keywords"),
    [
        ("ConditionalLogit", {"wtp_space": "gc"}),
        ("NestedLogit", NESTS),
        ("MixedLogit", {"random": ["ttme"]}),
        ("LatentClassLogit", {"n_classes": 2, "formula": "choice ~ alt + ttme"}),
        ("HierarchicalLogit", {"random": ["alt[T.bus]"], "person": "id"}),
    ],
)
def test_calibration(model, keywords):
    if model == "LatentClassLogit":
        results = smc.LatentClassLogit.from_formula(
            "choice ~ C(alt) + price", study(), **PANEL, alt="alt", n_classes=2
        ).fit()
        known = pd.Series([0.5, 0.3, 0.2], [1, 2, 3])
    else:
        short = {"n_samples": 30, "n_warmup": 30} if model == "HierarchicalLogit" else {}
        results, known = travel(model, **keywords).fit(**short), KNOWN
    before, calibrated = results.params, results.calibrate(known)
    shares = calibrated.shares()
    assert_allclose(shares.estimate[known.index], known, atol=1e-8)
    assert (shares.se < results.shares().se / 10).all()
    others = ~before.index.str.contains("alt")
    assert_allclose(calibrated.params[others], before[others])
    assert_allclose(calibrated.bse[others], results.bse[others])
    if model == "HierarchicalLogit":
        own = [r.conditional_means().mean() for r in (calibrated, results)]
        assert_allclose(own[0] - own[1], (calibrated.params - before)[own[0].index], atol=0.02)
    assert results.params.equals(before)
    calibrated.save(file := io.BytesIO())
    assert "calibrated" in smc.load(io.BytesIO(file.getvalue())).summary().as_text()


def test_calibration_in_a_market_and_its_refusals():
    known = pd.Series([0.2, 0.5, 0.3], pd.Index(["Dell", "Apple", "Acer"], name="brand"))
    products = market().set_axis(known.index)
    assert_allclose(fit_logit().calibrate(known, products).shares(products).estimate, known)
    results = travel().fit()
    for shares, message in [
        (pd.Series([0, 0.2, 0.2, 0.6], KNOWN.index), "above zero"),
        (KNOWN.drop("bus") / 0.91, "above zero"),
        (KNOWN * 100, "sum to 100"),
        (KNOWN.rename({"air": "plane"}), "labelled"),
    ]:
        with pytest.raises(smc.ChoiceDataError, match=message):
            results.calibrate(shares)
    for other in [travel(formula="choice ~ gc").fit(), travel().fit_constrained("alt[T.bus] = 3")]:
        with pytest.raises(smc.ChoiceDataError, match="needs 3 constants"):
            other.calibrate(KNOWN)
    with pytest.raises(smc.ChoiceDataError, match="not at the maximum"):
        results.calibrate(KNOWN).conf_int(method="profile")


def test_a_new_alternative_borrows_a_constant_and_a_nest():
    data = smc.datasets.travel_mode().assign(mode=lambda d: d.alt.astype(str))
    later = pd.concat([data, data.query("alt == 'bus'").assign(mode="blue bus")], ignore_index=True)
    logit, nested = travel().fit(), travel("NestedLogit", **NESTS).fit()
    change = logit.share_change(data, later, product="mode").estimate
    assert change.sum() == pytest.approx(0)
    shares = nested.shares(later, product="mode").estimate
    assert shares["blue bus"] == pytest.approx(shares["bus"])
    assert shares["air"] > logit.shares(later, product="mode").estimate["air"]
    with pytest.raises(smc.ChoiceDataError, match="appears twice"):
        logit.predict(later.drop(columns="mode"))


@every_model
def test_averaged_predictions_and_the_prediction_table(name):
    results, data = fitted(name), fitted(name).model.choices.frame
    predicted = results.predict()
    found = results.get_prediction(by=["brand", "region"]).summary_frame()
    assert_allclose(
        found.estimate, predicted.groupby([data.brand, data.region], observed=True).mean()
    )
    assert (found.se > 0).all()
    table = results.prediction_table()
    assert np.trace(table) / results.nobs == pytest.approx(results.evaluate(data).hit_rate)
    assert_allclose(
        results.prediction_table(expected=True).sum() / results.nobs, results.shares().estimate
    )
    sequences = results.evaluate(data, sequences=True).loglike
    assert sequences == pytest.approx(getattr(results, "llf", sequences), abs=0.3)
    assert results.evaluate(data, True, sequences=True).loglike > sequences - 1e-6


def test_utilities():
    logit, mixed = fit_logit(), fitted("mixed with a lognormal price")
    assert_allclose(logit.utilities(), logit.exog @ logit.params)
    means = mixed.params[logit.params.index]
    means["price"] = mixed.random_summary()["mean"]["price"]
    assert_allclose(mixed.utilities(), mixed.exog @ means)
    own = mixed.conditional_means().loc[study().id].to_numpy()
    assert_allclose(mixed.utilities(conditional=True), (mixed.exog * own).sum(axis=1))


def test_a_table_shows_lognormals_on_their_own_scale():
    names = ["logit", "mixed with a lognormal price", "hierarchical", "classes"]
    table, mixed = smc.table({name: fitted(name) for name in names}), fitted(names[1])
    own = mixed.random_summary().loc["price"]
    assert table.loc["price", names[1]] == f"{own['mean']:.3f}***"
    assert table.iloc[list(table.index).index("price") + 1, 1] == f"({own.mean_se:.3f})"
    assert table.loc["sd.price", names[1]].startswith(f"{own.sd:.3f}")
    assert table.loc["price", "hierarchical"].startswith("-")
    assert table.loc["Tasks"].tolist() == ["1,200"] * 4
    assert table.loc["Log-likelihood", names[1]] == f"{mixed.llf:.3f}"


@pytest.mark.filterwarnings("ignore::smchoice.EstimationWarning")
def test_a_correlated_model_fits_a_page():
    random = ["brand", "ram", "screen", "price"]
    model = smc.MixedLogit.from_formula(
        "choice ~ brand + ram + screen + price",
        study(),
        **PANEL,
        random=random,
        correlated=True,
        n_draws=64,
    )
    results = model.fit()
    assert len(smc.table([results])) < 40
    assert smc.table([results], correlations=True).index.str.startswith("corr.").sum() == 15


def test_a_tables_labels_stay_text(tmp_path):
    pytest.importorskip("jinja2")
    openpyxl = pytest.importorskip("openpyxl")
    table = smc.table({"=1+1": fit_logit(), "<b>50% & $x_1$": fit_logit()})
    assert r"\textless{}b\textgreater{}50\% \& \$x\_1\$" in table.to_latex()
    assert "&lt;b&gt;" in table._repr_html_()
    table.to_excel(tmp_path / "table.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "table.xlsx").active["B1"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
