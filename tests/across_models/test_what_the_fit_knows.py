"""Clusters, runaways and ridges reach everything that follows from a fit."""

import numpy as np
import pandas as pd
import pytest
from every_model import LOGIT, NO_LIKELIHOOD, every_model
from numpy.testing import assert_allclose

import smchoice as smc
from helpers import PANEL, panel_with

pytestmark = pytest.mark.filterwarnings("ignore::smchoice.errors.EstimationWarning")
BY_HOUSEHOLD = {"cov_kwds": {"groups": "household"}}


def households():
    """Each person four times over, under new ids: four times the rows, and no more information."""
    data = smc.datasets.laptops().query("id <= 120").assign(household=lambda d: d.id)
    return data, pd.concat(
        [data.assign(id=data.id + 1000 * k) for k in range(4)], ignore_index=True
    )


@every_model(but=NO_LIKELIHOOD)
def test_copies_within_clusters_add_no_precision(case):
    small = "choice ~ brand + ram + price"
    once, copied = (case.fit(data, fit_keywords=BY_HOUSEHOLD) for data in households())
    tests = [
        smc.lr_test(case.fit(data, small, BY_HOUSEHOLD), fit)
        for data, fit in zip(households(), (once, copied), strict=True)
    ]
    assert tests[1].distribution.startswith("Rao-Scott")
    assert tests[1].statistic == pytest.approx(tests[0].statistic, rel=0.05)
    assert_allclose(
        *(fit.get_prediction(households()[0][:3]).se for fit in (once, copied)), rtol=0.05
    )
    if case.label in ("MixedLogit with nests", "LatentClassLogit with random"):
        return  # Their refits are slow, and are those of the plain mixed logit.
    name = copied.params.filter(like="screen").index[0]
    widths = [np.diff(fit.conf_int(method="profile").loc[name]) for fit in (once, copied)]
    assert_allclose(*widths, rtol=0.05)
    assert copied.bootstrap(30)[1][name] > 0.7 * once.bse[name]


def test_lr_test_agrees_with_the_clustered_wald_test():
    _, data = households()
    full = LOGIT.fit(data, fit_keywords=BY_HOUSEHOLD)
    wald = full.wald_test("ram[T.16] = ram[T.32]").statistic
    merged = LOGIT.fit(
        data.sample(frac=1, random_state=0), "choice ~ brand + I(ram != 8) + screen + price"
    )
    assert smc.lr_test(merged, full).statistic == pytest.approx(wald, rel=0.02)
    restricted = full.model.fit_constrained("ram[T.16] = ram[T.32]", **BY_HOUSEHOLD)
    assert smc.lr_test(restricted, full.model.fit()).statistic == pytest.approx(wald, rel=0.02)


def test_hausman_mcfadden_follows_the_clusters():
    once, copied = (LOGIT.fit(d, fit_keywords=BY_HOUSEHOLD, alt="alt") for d in households())
    assert copied.hausman_mcfadden(3).statistic == pytest.approx(once.hausman_mcfadden(3).statistic)


@every_model(but=NO_LIKELIHOOD)
def test_few_clusters_are_warned_of(case):
    model = case.build(households()[0].assign(town=lambda d: d.id % 5))
    with pytest.warns(smc.EstimationWarning, match="only 5 clusters"):
        model.fit(cov_kwds={"groups": "town"}, **case.fit_keywords)


@every_model(but=[*NO_LIKELIHOOD, "MixedLogit", "LatentClassLogit"])
def test_the_summary_shows_clustered_errors_for_repeated_tasks(case):
    data, _ = households()
    table = case.fit(data).summary2().tables[1]
    assert_allclose(table["clustered"], case.fit(data, fit_keywords={"cov_type": "cluster"}).bse)
    alone = case.fit(data.assign(task=data.id * 10 + data.task), person=None)
    assert "clustered" not in str(alone.summary())


def never_buyers():
    """Three persons in ten never take x1, so a class's coefficient on it has no bound."""
    never = np.random.default_rng(1).random((300, 1)) < 0.3
    data = panel_with(np.where(never, [-1, -50, 0.5], [-1, 1.5, -0.5]), n_alts=4, binary=[1, 2])
    data = data[data.groupby(["id", "task"]).x1.transform("min") == 0]
    return smc.LatentClassLogit.from_formula(
        "choice ~ x0 + x1 + x2", data, **PANEL, n_classes=2
    ).fit()


def loyalists():
    """Everyone always or never takes x1, so its spread has no bound."""
    data = panel_with(np.c_[-np.ones(120), np.resize([60, -60], 120), np.ones(120)], binary=[1])
    return smc.MixedLogit.from_formula("choice ~ x0 + x1 + x2", data, **PANEL, random=["x1"]).fit()


@pytest.mark.parametrize("fit", [never_buyers, loyalists])
def test_what_depends_on_a_runaway_is_nan_with_the_reason(fit):
    fit, market = fit(), pd.DataFrame({"x0": [0, 1], "x1": 0, "x2": [0, 1]})
    statistic = "mean" if hasattr(fit, "class_shares") else 0.9
    for call in [
        lambda: fit.wtp("x0", statistic=statistic).iloc[:, :4].T,
        lambda: fit.wtp("x0", "krinsky-robb", statistic=statistic, n_draws=20).iloc[:, :4].T,
        lambda: fit.conditional_means(),
        lambda: fit.conditional_intervals()["upper"].unstack(),
        lambda: fit.conditional_wtp("x0")["median"].unstack(),
        lambda: (
            fit.shrinkage().T.loc[["population_sd"]].reindex(columns=["x1", "x2"], fill_value=0)
        ),
    ]:
        with pytest.warns(smc.EstimationWarning, match="are NaN.*(separated|running away)"):
            table = call()
        assert table["x1"].isna().any()
        assert table["x2"].notna().all()
    assert (fit.shares(market).se > 0).all()
    is_lost = fit.bse.isna()
    assert is_lost.any()
    for other in (fit.bsejhj, fit.bsejac, fit.bootstrap(2)[2].iloc[0]):
        assert (np.isnan(other) == is_lost).all()


def test_those_outside_a_separated_class_keep_their_intervals():
    fit = never_buyers()
    is_outside = fit.class_probabilities()["class2"] < 1e-9
    assert is_outside.any()
    assert fit.conditional_intervals()["upper"].unstack()["x1"][is_outside].notna().all()


def test_use_t(logit):
    fit = logit.model.fit(cov_type="cluster")
    normal = fit.conf_int(), fit.wtp("price")
    fit.use_t = True
    assert fit.pvalues["screen[T.15]"] == pytest.approx(
        fit.t_test("screen[T.15]", use_t=True).pvalue, rel=1e-9, abs=0
    )
    assert (fit.conf_int()[1] > normal[0][1]).all()
    assert (fit.wtp("price").upper > normal[1].upper).all()
    assert "P>|t|" in str(fit.summary())


def test_a_negative_scale_is_flagged():
    with pytest.warns(smc.EstimationWarning, match="scale is negative"):
        smc.ConditionalLogit.from_formula(
            "choice ~ x0 + x1", panel_with([[0.5, 1]] * 50), **PANEL, wtp_space="x0"
        ).fit()


def test_other_nests_are_not_a_special_case():
    def fit(formula, nests):
        data = smc.datasets.travel_mode()
        return smc.NestedLogit.from_formula(
            formula, data, task="task", alt="alt", nests=nests
        ).fit()

    full = fit("choice ~ alt + gc + ttme + invt", {"ground": ["train", "bus", "car"]})
    with pytest.raises(smc.ChoiceDataError, match="not nested"):
        smc.lr_test(fit("choice ~ alt + gc + ttme", {"ground": ["air", "bus"]}), full)
    assert (
        smc.lr_test(fit("choice ~ alt + gc + ttme", {"g": ["bus", "car", "train"]}), full).df == 1
    )
