"""The outside option in each of its forms, and the array constructor."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from every_model import LOGIT, every_model
from input_cases import PLAIN_FORMULA, chosen_label, edit, study
from numpy.testing import assert_allclose
from pandas.testing import assert_series_equal

import smchoice as smc


def fit(data, **keywords):
    return LOGIT.fit(data, PLAIN_FORMULA, **keywords)


@pytest.fixture
def implicit():
    """The study in which the third laptop has become "none of these"."""
    return study().query("alt < 3")


@pytest.fixture
def explicit():
    data = study().assign(none=lambda d: d.alt == 3)
    return data.assign(**{k: data[k].mask(data.none) for k in ("brand", "ram", "screen", "price")})


@every_model()
def test_rows_for_none_change_nothing(case, implicit, explicit):
    with_rows = case.fit(explicit[:720], PLAIN_FORMULA, outside_option="none")
    without = case.fit(implicit[:480], PLAIN_FORMULA, outside_option=True)
    assert_allclose(with_rows.params, without.params, rtol=1e-6)
    assert "Intercept" in without.model.exog_names or "class1.Intercept" in without.params


def test_nothing_on_a_none_row_matters(implicit, explicit):
    expected = fit(implicit, outside_option=np.True_)
    blank = explicit.assign(**{k: np.where(explicit.none, np.nan, 1) for k in ("av", "w")})
    blank["alt"] = blank.alt.mask(blank.none)
    junk = explicit.astype(object).mask(explicit.isna(), "-").assign(av=1, w=1)
    for data in (blank, junk):
        results = fit(data, outside_option="none", available="av", weights="w", alt="alt")
        assert_allclose(results.params, expected.params)
        assert_allclose(results.predict(data)[implicit.index], expected.predict())
    assert list(fit(blank, outside_option="none", alt="alt").model.describe().loc["alt"].index) == [
        1,
        2,
        "none",
    ]


@pytest.mark.parametrize("none", [0, "none", "No purchase"])
def test_a_label_for_none(implicit, none):
    labelled = implicit.assign(
        choice=chosen_label(implicit).astype(object).mask(lambda x: x == 0, none)
    )
    results = fit(labelled, outside_option=True, alt="alt")
    assert_series_equal(results.params, fit(implicit, outside_option=True).params)
    model = pickle.loads(pickle.dumps(results.model))
    held_out = model.study.read(labelled[:2], with_response=True)
    assert held_out.is_outside[held_out.chosen_rows].all()
    with pytest.raises(smc.ChoiceDataError, match="holds 7"):
        model.study.read(
            pd.concat([labelled[:2].assign(choice=7), labelled.query("choice == 1")]), True
        )
    with pytest.raises(smc.ChoiceDataError, match="One such label"):
        fit(edit(labelled, slice(2), choice=7), outside_option=True, alt="alt")


def test_zero_is_a_flag_or_a_label_as_it_was_in_estimation(implicit):
    flags = implicit.assign(alt=implicit.alt - 1)
    labels = flags.assign(choice=chosen_label(implicit) - 1)
    for data, is_none in [(flags, True), (labels, False)]:
        model = LOGIT.build(data, PLAIN_FORMULA, outside_option=True, alt="alt")
        held_out = model.study.read(data[:2].assign(choice=0), with_response=True)
        assert held_out.is_outside[held_out.chosen_rows[0]] == is_none


def test_two_alternatives_labelled_0_and_1():
    data = study().query("alt < 3")[lambda d: chosen_label(d) > 0]
    labelled = data.assign(alt=data.alt - 1, choice=chosen_label(data) - 1)
    for form in (labelled, labelled.assign(choice=data.choice)):
        assert_series_equal(fit(form, alt="alt").params, fit(data).params)


def test_the_label_of_an_alternative_that_is_never_available_is_not_none():
    data = study().assign(choice=chosen_label, av=lambda d: d.alt < 3)
    with pytest.raises(smc.ChoiceDataError, match="unavailable"):
        fit(data, outside_option=True, alt="alt", available="av")


def test_a_subset_cannot_turn_a_choice_into_none(implicit):
    with pytest.raises(smc.ChoiceDataError, match="removes the chosen row"):
        fit(implicit, outside_option=True, subset=implicit.price < 2)
    for keep in (implicit.id < 30, (implicit.price < 2) | (implicit.choice == 1)):
        expected = fit(implicit[keep], outside_option=True).params
        assert_series_equal(fit(implicit, outside_option=True, subset=keep).params, expected)


@pytest.mark.parametrize(
    ("flag", "message"),
    [("alt > 1", "several rows"), ("alt > 0", "every row"), ("alt > 3", "flags no available row")],
)
def test_faulty_flags(flag, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        fit(study().eval(f"none = {flag}"), outside_option="none")


def test_describe_counts_the_outside_option(implicit):
    table = LOGIT.build(implicit, PLAIN_FORMULA, outside_option=True).describe()
    assert table.loc["outside option"].loc["none", "chosen"] == 480 - implicit.choice.sum()


def test_one_offer_as_a_dict():
    data = smc.datasets.big_mac()
    results = smc.ConditionalLogit.from_formula("purchase ~ discount", data, outside_option=1).fit()
    assert results.predict({"discount": 20}).item() == pytest.approx(results.predict()[1])


def test_arrays_take_flags_as_numbers_and_add_no_intercept():
    data = study()
    exog = pd.get_dummies(data.brand, drop_first=True).assign(price=data.price)
    results = smc.ConditionalLogit(data.choice, exog, outside_option=True).fit()
    expected = sm.Logit(data.choice, exog.astype(float)).fit(disp=False)
    assert_series_equal(results.params, expected.params, rtol=1e-6)
    assert_allclose(results.predict(exog[::-1]), expected.predict()[::-1], rtol=1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        lambda x: x.to_numpy(),
        lambda x: x.to_numpy(object),
        lambda x: x.to_numpy().tolist(),
        lambda x: x.convert_dtypes(),
        lambda x: pytest.importorskip("polars").from_pandas(x),
    ],
)
def test_arrays_of_any_kind(convert):
    data = study().sample(frac=1, random_state=0)
    expected = LOGIT.fit(data, "choice ~ ram + price")
    exog, ids = (
        convert(data[["ram", "price"]]),
        {"task": convert(data.task), "person": convert(data.id)},
    )
    results = smc.ConditionalLogit(convert(data.choice), exog, **ids).fit()
    assert_allclose(results.params, expected.params)
    assert_allclose(results.predict(exog, **ids), expected.predict())


def test_arrays_from_patsy_keep_their_names():
    endog, exog = patsy.dmatrices(PLAIN_FORMULA, study())
    results = smc.ConditionalLogit(endog, exog, outside_option=True).fit()
    assert_series_equal(results.params, fit(study(), outside_option=True, task=None).params)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"task": d.task.sample(frac=1, random_state=0)}, "indices of task"),
        (lambda d: {"endog": d.choice[::-1]}, "indices of y"),
        (lambda d: {"task": d.task.to_numpy()[1:]}, "each of the 1,440 rows"),
        (lambda d: {"task": "task"}, "from_formula"),
        (lambda d: {"exog": np.ones((1440, 2, 2))}, "shape"),
        (lambda d: {"exog": sm.add_constant(d.price.to_numpy())}, "'const'.*outside option"),
        (lambda d: {"exog": np.ma.masked_greater(d.price.to_numpy(), 2)}, "'x1' is missing"),
    ],
)
def test_faulty_arrays(change, message):
    data = study()
    given = {"endog": data.choice, "exog": data[["price"]], "task": data.task, "person": data.id}
    with pytest.raises(smc.ChoiceDataError, match=message):
        smc.ConditionalLogit(**given | change(data)).fit()
