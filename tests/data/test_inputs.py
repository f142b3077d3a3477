"""Each form of the data gives the clean result, or an error that names the cause."""

import io
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from every_model import BY_TASK, LOGIT, every_model
from input_cases import (
    FAULTY_ROWS,
    FAULTY_SAMPLES,
    HARMLESS,
    PLAIN_FORMULA,
    each,
    edit,
    study,
    with_blank_rows,
    with_unavailable_rows,
)
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import smchoice as smc


def fit(data, formula=PLAIN_FORMULA, **keywords):
    return LOGIT.fit(data, formula, **keywords)


@cache
def clean():
    return fit(study())


def assert_same_fit(found, expected):
    assert_series_equal(found.params, expected.params, rtol=1e-7)
    assert_series_equal(found.bse, expected.bse, rtol=1e-7)
    assert found.llf == pytest.approx(expected.llf)
    assert (found.nobs, found.n_persons) == (expected.nobs, expected.n_persons)


@each(HARMLESS)
def test_harmless_forms(form):
    change, keywords = form
    data, expected = change(study()), clean().predict()
    before = data.copy() if isinstance(data, pd.DataFrame) else None
    results = fit(data, **keywords)
    assert_same_fit(results, clean())
    loaded = pickle.loads(pickle.dumps(results))
    as_new = clean().predict(data, **{k: v for k, v in keywords.items() if k == "available"})
    for found in (results.predict(), results.predict(data), loaded.predict(), as_new):
        assert_allclose(found[expected.index], expected, rtol=1e-7)
        assert before is None or found.index.equals(before.index)
    assert_allclose(loaded.predict(data), results.predict(data))
    assert_frame_equal(loaded.model.describe(), results.model.describe())
    if before is not None:
        assert_frame_equal(data, before)


@each(FAULTY_ROWS | FAULTY_SAMPLES)
def test_faults_in_estimation(form):
    change, keywords, message = form
    with pytest.raises(smc.ChoiceDataError, match=message):
        fit(change(study()), **keywords)


@each(FAULTY_ROWS)
def test_faults_in_new_data(form):
    change, keywords, message = form
    results = fit(study(), **keywords) if keywords else clean()
    with pytest.raises(smc.ChoiceDataError, match=message):
        results.predict(change(study()))


@every_model()
def test_every_model_refuses_the_same_faults(case):
    for change, keywords, message in (FAULTY_ROWS | FAULTY_SAMPLES).values():
        with pytest.raises(smc.ChoiceDataError, match=message):
            case.fit(change(study(12)), PLAIN_FORMULA, **keywords)


@every_model()
def test_every_model_reads_untidy_data_as_clean(case):
    data = study(40)
    untidy = with_blank_rows(with_unavailable_rows(data)).convert_dtypes().astype({"price": object})
    expected = case.fit(data, PLAIN_FORMULA)
    results = case.fit(untidy, PLAIN_FORMULA, available="av")
    assert_allclose(results.params, expected.params, rtol=1e-6)
    if hasattr(results, "predict"):
        found = results.predict(untidy.drop(columns="choice")[::-1])
        assert_allclose(found[data.index], expected.predict(), rtol=1e-6)
        assert (found[found.index >= 10**6] == 0).all()
        assert found[found.index < 0].isna().all()


@pytest.mark.parametrize(
    "index", [np.zeros(1440), np.arange(1440)[::-1] // 5, ["id", "task"], ["id", "task", "alt"]]
)
def test_any_index(index):
    data = study().set_index(index)
    results = fit(data)
    assert_same_fit(results, clean())
    for found in (results.predict(data), results.fittedvalues, results.resid):
        assert found.index.equals(data.index)
    assert_allclose(results.resid, data.choice.to_numpy() - clean().predict())


def test_later_edits_of_the_table_change_nothing():
    data = study()
    results = fit(data)
    data.loc[:, "price"] = 0.0
    data.loc[:, "ram"] = 8
    assert_allclose(results.predict(results.model.choices.frame), clean().predict())
    assert_frame_equal(results.model.describe(), clean().model.describe())


def test_ragged_sets_and_panels_against_a_plain_calculation():
    data = smc.datasets.simulate_laptops(2040, 1, 5)[0]
    data = data.assign(task=data.id, id=data.id.clip(upper=41))
    data = data[(data.choice == 1) | (np.random.default_rng(0).random(len(data)) < 0.6)]
    results = LOGIT.build(data, "choice ~ price").fit(cov_type="cluster")
    odds = np.exp(results.params["price"] * data.price)
    p = odds / odds.groupby(data.task).transform("sum")
    deviation = data.price - (p * data.price).groupby(data.task).transform("sum")
    scores = (data.choice * deviation).groupby(data.id).sum()
    variance = 41 / 40 * (scores**2).sum() / (p * deviation**2).sum() ** 2
    assert_allclose(results.predict(), p)
    assert scores.sum() == pytest.approx(0, abs=1e-5)
    assert results.bse["price"] == pytest.approx(np.sqrt(variance))


def test_a_task_with_one_alternative_is_counted_but_says_nothing():
    data = study().assign(av=lambda d: (d.task > 1) | (d.choice == 1))
    results = fit(data, available="av")
    assert_allclose(results.params, fit(data[data.task > 1]).params)
    assert "carry no information: 60" in str(results.summary())
    assert_allclose(results.predict()[data.task == 1], data.choice[data.task == 1])


def test_dropping_takes_whole_tasks_and_counts_them():
    data = edit(edit(edit(study(), 0, price=np.nan, brand="Asus"), 4, choice=None), 6, price=0)
    formula = "choice ~ brand + center(ram) + np.log(price)"
    with pytest.raises(smc.ChoiceDataError, match=r"'np.log\(price\)' is missing.*id 1 task 3"):
        fit(data[6:], formula)
    results = fit(data, formula, missing="drop")
    assert_same_fit(results, fit(data[9:], formula))
    assert "dropped for missing values: 3" in str(results.summary())
    assert list(results.predict().isna()) == [True] * 9 + [False] * (len(data) - 9)
    assert (
        list(results.predict(data[:12]).isna())
        == [True] * 3 + [False] * 3 + [True] * 3 + [False] * 3
    )


def test_labels_that_differ_in_case_can_be_declared():
    data = study().replace({"Dell": "apple"}).astype({"brand": "category"})
    assert fit(data).llf == pytest.approx(clean().llf)


def test_levels_with_units_are_levels():
    data = study().assign(ram=lambda d: d.ram.astype(str) + "GB")
    assert fit(data, "choice ~ brand + ram + C(screen) + price").llf == pytest.approx(clean().llf)


def test_new_data_may_lack_levels_response_weights_and_persons():
    results = fit(study().assign(w=2.0), weights="w")
    new = pd.DataFrame({"task": 1, "brand": ["Dell", "Apple"], "ram": ["32", "16"], "price": 1})
    new = new.assign(screen=15.0, brand=pd.Categorical(new.brand, ["Dell", "Apple"]))
    b = results.params
    gap = b["brand[T.Dell]"] + b["C(ram)[T.32]"] - b["brand[T.Apple]"] - b["C(ram)[T.16]"]
    assert results.predict(new)[0] == pytest.approx(1 / (1 + np.exp(-gap)))
    assert_series_equal(results.predict(new.assign(w=np.nan)), results.predict(new))
    with pytest.raises(smc.ChoiceDataError, match=r"'Appel', which the fit never saw.*'Apple'"):
        results.predict(new.assign(brand=["Dell", "Appel"]))


def test_new_data_without_persons_never_merges_their_tasks():
    data = study()
    for merged in (data, data[data.task == 1]):
        with pytest.raises(smc.ChoiceDataError, match="no column 'id'"):
            clean().predict(merged.drop(columns="id"))
    data = data.assign(task=data.id * 10 + data.task).sample(frac=1, random_state=0)
    results = fit(data)
    assert_allclose(results.predict(data.drop(columns="id")), results.predict())


def test_new_data_with_a_misspelt_availability_column():
    data = with_unavailable_rows(study())
    with pytest.raises(smc.ChoiceDataError, match="Did you mean 'AV'"):
        fit(data, available="av").predict(data.rename(columns={"av": "AV"}))


@every_model(but=[*BY_TASK, "IndividualLogit", "HierarchicalLogit"])
def test_a_person_has_one_weight_and_one_cluster(case):
    data = study(12)
    with pytest.raises(smc.ChoiceDataError, match=r"weights='task'.*varies for id 1, 2"):
        case.build(data, PLAIN_FORMULA, weights="task")
    with pytest.raises(smc.ChoiceDataError, match=r"cluster.*varies for id 1, 2"):
        case.build(data, PLAIN_FORMULA).fit(cov_kwds={"groups": "task"})


def test_clusters_may_not_split_a_task_and_follow_their_index():
    data = study().assign(town=lambda d: d.id % 27)
    model = LOGIT.build(data.sample(frac=1, random_state=0))
    with pytest.raises(smc.ChoiceDataError, match=r"'alt'.*splits"):
        model.fit(cov_kwds={"groups": "alt"})
    by_series, by_name = (model.fit(cov_kwds={"groups": g}) for g in (data.town, "town"))
    assert_series_equal(by_series.bse, by_name.bse)


@pytest.mark.parametrize(
    "subset",
    [
        lambda d: d.id <= 30,
        lambda d: (d.id <= 30)[::-1],
        lambda d: list(d.id <= 30),
        lambda d: (d.id <= 30).astype(int),
        lambda d: d.id.astype("Int64").where(d.id <= 30) > 0,
        lambda d: d.index[d.id <= 30],
        lambda d: slice(0, 719),
    ],
)
def test_subset(subset):
    data = edit(study(), -1, brand="Asus", price=np.nan)
    assert_same_fit(fit(data, subset=subset(data)), fit(study(30)))


@pytest.mark.parametrize(
    ("subset", "message"),
    [("id < 3", "a mask"), ([True], "1 values"), ([7, -1], "holds -1"), ([], "no rows")],
)
def test_faulty_subset(subset, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        fit(study(), subset=subset)


def test_subset_labels_need_a_unique_index():
    with pytest.raises(smc.ChoiceDataError, match="duplicates"):
        fit(study().set_index("id"), subset=[2, 3])


def read_back(data, **options):
    return data.to_csv(index=False, **options)


def with_line(text, line, at):
    lines = text.splitlines()
    return "\n".join([*lines[:at], line, *lines[at:]])


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda d: "\ufeff" + read_back(d, lineterminator="\r\n"), None),
        (lambda d: with_line(read_back(d), ",,,,,,,\n\n , , ,,,,,", 9), None),
        (lambda d: with_line(read_back(d), ",,,,,,,\n", 9) + "\n,,,,,,,", None),
        (lambda d: read_back(d.assign(choice=np.where(d.choice, "TRUE", "FALSE"))), None),
        (lambda d: read_back(d, sep=";", decimal=","), "id;task.*sep="),
        (lambda d: read_back(d, sep="\t"), "sep="),
        (lambda d: read_back(d, decimal=","), "'price'.*decimal=','"),
        (lambda d: read_back(d).replace(",", ", "), "Did you mean ' choice'"),
        (lambda d: read_back(d).replace("Apple", "APPLE", 3), "'APPLE' and 'Apple'"),
        (lambda d: read_back(d).replace("Dell", "Dell ", 3), "'Dell' and 'Dell '"),
        (lambda d: read_back(d.rename(columns=str.title)), "Did you mean 'Choice'"),
        (lambda d: with_line(read_back(d), "Laptop study,,,,,,,", 0), "skiprows"),
        (lambda d: with_line(read_back(d), "Laptop study", 0), "skiprows"),
        (
            lambda d: read_back(d).replace("\n", ",\n").replace(",\n", "\n", 1),
            "'choice' is missing",
        ),
        (lambda d: read_back(d) + "Total,,,,,,,480", "totals"),
    ],
)
def test_files_as_spreadsheets_save_them(save, message):
    data = pd.read_csv(io.BytesIO(save(study()).encode()))
    if message is None:
        assert_same_fit(fit(data), clean())
    else:
        with pytest.raises(smc.ChoiceDataError, match=message):
            fit(data)


def test_describe():
    data = study().assign(n=lambda d: 1 + d.id % 2, sale=lambda d: d.price < 1)
    data = edit(data[(data.alt < 3) | (data.choice == 1) | (data.task > 2)], 0, price=np.nan)
    formula = PLAIN_FORMULA + " + C(alt) + sale"
    model = LOGIT.build(data, formula, alt="alt", freq_weights="n", missing="drop")
    table, data = model.describe(), data[3:]
    sizes = data.groupby(["id", "task"]).n.agg(["size", "first"]).groupby("size")["first"].sum()
    assert table.loc["sample", "count"].to_dict() == {
        "persons": 60,
        "tasks": 718,
        "dropped tasks": 1,
    }
    assert table.loc["set size", "count"].to_dict() == sizes.to_dict()
    for name, column in {"alt": "alt", "brand": "brand", "C(ram)": "ram", "sale": "sale"}.items():
        expected = data.assign(chosen=data.n * data.choice).groupby(column)[["n", "chosen"]].sum()
        assert table.loc[name, "count"].to_dict() == expected.n.to_dict()
        assert table.loc[name, "chosen"].to_dict() == expected.chosen.to_dict()
        assert_allclose(table.loc[name, "share"], expected.chosen / expected.n)
    assert "C(alt)" not in table.index.get_level_values("variable")
