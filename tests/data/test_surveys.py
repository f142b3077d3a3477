import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import smchoice as smc
from helpers import PANEL, choose, reference_csv

NAMES = ["brand", "battery", "noise", "price"]
DESIGN, ANSWERS = smc.datasets.headphones_survey(60)
FORMULA = "choice ~ brand + battery + noise + price"


def join(design=DESIGN, answers=ANSWERS, choice="CBC_Random{}", **keywords):
    return smc.join_design(design, answers, choice, **{"attributes": NAMES} | keywords)


def edited(table, column, value, row=4):
    table = table.astype({column: object})
    table.loc[row, column] = value
    return table


def logit(data, formula=FORMULA, **keywords):
    return smc.ConditionalLogit.from_formula(formula, data, **PANEL, **keywords).fit()


@pytest.mark.parametrize(("kind", "first_task"), [("Random", 0), ("Fixed", 12)])
def test_each_person_gets_the_concepts_of_their_version(kind, first_task):
    pattern = f"CBC_{kind}{{}}"
    long = join(choice=pattern, would_buy=pattern + "_none", fixed=kind == "Fixed")
    concepts, answers = DESIGN.set_index(["Version", "Task", "Concept"]), ANSWERS.set_index("id")
    assert len(long) == 60 * 3 * (2 if first_task else 12)
    for row in long.sample(100, random_state=0).itertuples():
        own, task = answers.loc[row.id], row.task - first_task
        shown = concepts.loc[0 if first_task else own.Version, task, row.alt]
        assert [getattr(row, name) for name in NAMES] == shown.tolist()
        assert row.choice == (own[pattern.format(task)] == row.alt)
        assert row.would_buy == (own[pattern.format(task) + "_none"] == 1)
        assert row.minutes == own.minutes


def test_a_real_export_reaches_its_log_likelihood():
    design, answers = (reference_csv(f"surveys/{name}.csv") for name in ["design", "answers"])
    data = smc.join_design(
        design, answers, "Q23_Random{}", would_buy="Q23_Random{}_none", attributes=list("abcde")
    )
    model = smc.ConditionalLogit.from_formula(
        "choice ~ a + b + c + d + e", data, task="task", person="sys_RespNum", would_buy="would_buy"
    )
    results = model.fit()
    assert (results.nobs, results.llf) == (2340, pytest.approx(-3166.0179, abs=5e-5))


def test_the_order_of_rows_and_columns_and_their_types_do_not_matter():
    expected = join()
    design = DESIGN.sample(frac=1, random_state=0).astype(str)
    design = design[["Concept", *DESIGN.columns[3:], "Task", "Version"]]
    answers = ANSWERS.reindex([*range(30), -1, *range(30, 60)]).sort_index(axis=1)
    found = join(design, answers, keys=["Version", "Task", "Concept"], person="id")
    assert_frame_equal(found.iloc[:, :8], expected.iloc[:, :8])
    listed = [f"CBC_Random{task}" for task in range(1, 13)]
    assert_frame_equal(join(choice=listed), expected)
    assert (
        join(choice={3: "CBC_Random3"}).choice.tolist()
        == expected.query("task == 3").choice.tolist()
    )


def test_one_version_needs_no_column():
    design, answers = DESIGN.query("Version == 1"), ANSWERS.query("Version == 1")
    found = join(design.iloc[:, 1:], answers.drop(columns="Version"), keys=["Task", "Concept"])
    assert_frame_equal(found, join(design, answers).drop(columns="Version"))


def test_codes_become_levels_in_the_order_of_their_labels():
    labels = {"brand": ["z", "a", "z"], "price": {4: 200, 3: 150, 2: 100, 1: 50, 9: 0}}
    plain, long = join(), join(labels=labels)
    assert long.brand.cat.categories.tolist() == ["z", "a"]
    assert long.price.cat.categories.tolist() == [200, 150, 100, 50]
    assert (long.price.astype(int) == 50 * plain.price.astype(int)).all()
    assert ((long.brand == "a") == (plain.brand == 2)).all()
    assert "price[T.4]" in logit(plain).params


def test_skipped_tasks_are_left_out_and_counted_and_none_is_kept():
    answers = edited(edited(ANSWERS, "CBC_Random2", 0), "CBC_Random3", np.nan)
    with pytest.warns(UserWarning, match=r"2 tasks \(id 5 task 2; id 5 task 3\)"):
        long = join(answers=edited(answers, "CBC_Random4", 4))
    assert long.attrs["n_skipped"] == 2
    n_chosen = long.query("id == 5").groupby("task").choice.sum()
    assert n_chosen[:4].to_dict() == {1: 1, 4: 0, 5: 1, 6: 1}
    assert logit(long, outside_option=True).nobs == 60 * 12 - 2


@pytest.mark.parametrize("outside_option", [False, True])
def test_a_level_that_is_not_shown_adds_nothing_in_any_coding(outside_option):
    design = DESIGN.copy()
    design.loc[design.Task % 2 == 0, "Brand:"] = 0
    long = join(design, ANSWERS.assign(CBC_Random1=4) if outside_option else ANSWERS)
    # Effects coding by hand, with zeros where the brand is not shown.
    long = long.assign(**{f"b{k}": (long.brand == k) * 1 - (long.brand == 3) for k in (1, 2)})
    expected = logit(long, "choice ~ b1 + b2 + price", outside_option=outside_option)
    for term in ["brand", "C(brand, Treatment(2))", "C(brand, Sum)"]:
        results = logit(long, f"choice ~ {term} + price", outside_option=outside_option)
        assert results.llf == pytest.approx(expected.llf)
        assert_allclose(results.predict(long), expected.predict(long), atol=1e-7)
        worths = results.partworths().loc["brand", "estimate"]
        assert worths.index.tolist() == [1, 2, 3]
        assert_allclose(worths.iloc[:2], expected.params[["b1", "b2"]], atol=1e-6)


def test_ordered_levels_skip_the_one_that_is_not_shown():
    design, answers = smc.datasets.headphones_survey()
    design.loc[design.Task == 1, "Battery life:"] = 0
    model = smc.MixedLogit.from_formula(
        FORMULA, join(design, answers), **PANEL, random=["brand"], ordered={"battery": "increasing"}
    )
    worths = model.fit().partworths(by_person=True)["battery"]
    assert worths.columns.tolist() == [1, 2, 3]
    assert (np.diff(worths) > 0).all()


def test_best_and_worst_as_positions_or_items():
    design = pd.DataFrame(
        {"v": 1, "set": [1, 1, 1, 2, 2, 2], "place": [1, 2, 3] * 2, "item": [3, 1, 2, 2, 4, 1]}
    )
    answers = pd.DataFrame({"id": ["a"], "b1": 1, "w1": 3, "b2": 2, "w2": 1})
    found = {
        form: smc.join_design(design, answers, "b{}", worst="w{}", coded_as=form)
        for form in ["position", "item"]
    }
    assert found["position"].query("choice == 1").item.tolist() == [3, 4]
    assert found["position"].query("worst == 1").item.tolist() == [2, 2]
    assert found["item"].query("choice == 1").item.tolist() == [1, 2]
    assert found["item"].query("worst == 1").item.tolist() == [3, 1]
    with pytest.raises(smc.ChoiceDataError, match="coded_as='position'"):
        smc.join_design(design, answers, "b{}", worst="w{}")
    with pytest.raises(smc.ChoiceDataError, match=r"'b1' holds 4.*coded_as='position' right"):
        smc.join_design(design, answers.assign(b1=4), "b{}", worst="w{}", coded_as="position")
    with pytest.raises(smc.ChoiceDataError, match="best is the worst"):
        smc.join_design(design, answers.assign(w1=1), "b{}", worst="w{}", coded_as="item")


DUAL = {"would_buy": "CBC_Random{}_none"}
FAULTS = {
    r"'CBC_Random2' holds 5.*id 5 task 2": {"answers": edited(ANSWERS, "CBC_Random2", 5)},
    r"'CBC_Random2' holds 4": {"answers": edited(ANSWERS, "CBC_Random2", 4)} | DUAL,
    r"'CBC_Random2'.*'second'": {"answers": edited(ANSWERS, "CBC_Random2", "second")},
    r"no version 77.*id 5": {"answers": edited(ANSWERS, "Version", 77)},
    r"no version 0": {"answers": edited(ANSWERS, "Version", 0)},
    r"'id' must identify": {"answers": edited(ANSWERS, "id", 1)},
    r"with version=": {"answers": ANSWERS.assign(browser_version=1)},
    r"two columns named 'brand'": {"answers": ANSWERS.assign(brand=1)},
    r"must hold 1 for would buy": {
        "answers": ANSWERS.replace({f"CBC_Random{k}_none": {2: 0} for k in range(13)})
    }
    | DUAL,
    r"lacks .* version 1\b": {"design": DESIGN.query("Version != 1 or Task != 2")},
    r"version 0, task 2 of the design it holds 1, 3": {"design": DESIGN.drop(4)},
    r"'Price:'.*1.5": {"design": edited(DESIGN, "Price:", 1.5)},
    r"pass fixed=True": {"choice": "CBC_Fixed{}"},
    r"pass fixed=False": {"fixed": True},
    r"give a dict": {"answers": ANSWERS.drop(columns="CBC_Random7")},
    r"Did you mean 'CBC_Random1'": {"choice": "CBC_random{}"},
    r"no label for the code 3": {"labels": {"brand": ["a", "b"]}},
    r"Did you mean 'brand'": {"labels": {"Brand:": ["a", "b", "c"]}},
    r"all of them": {"attributes": ["brand"]},
    r"one attribute": {"coded_as": "item"},
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        join(**FAULTS[message])


def explode(ordering, n_alts=4, **places):
    data = pd.DataFrame({"q": 1, "alt": range(1, n_alts + 1), **places})
    long = smc.explode_ranks(data, task="q", ordering=ordering)
    return long.query("choice == 1").alt.tolist()


def test_an_ordering_is_not_ranks(small):
    data = choose(small, -small.price).assign(
        utility=lambda x: x.choice - x.price / 10 + x.alt / 1e6
    )
    data["rank"] = data.groupby(["id", "task"]).utility.rank(ascending=False)
    places = data.pivot(index=["id", "task"], columns="rank", values="alt")
    data = data.join(places.set_axis(["best", "second", "worst"], axis=1), on=["id", "task"])
    expected = smc.explode_ranks(data, "rank", **PANEL)
    for ordering in (["best", "second", "worst"], ["best", "second"], ["best", ..., "worst"]):
        assert_frame_equal(smc.explode_ranks(data, ordering=ordering, **PANEL), expected)


def test_partial_orderings():
    assert explode(["a", "b", ..., "worst"], a=3, b=1, worst=2) == [3, 1, 4]
    assert explode(["a", "b"], a="3", b=np.nan) == [3]


@pytest.mark.parametrize(
    ("ordering", "places", "message"),
    [
        (["a", "b", "worst"], {"a": 3, "b": 1, "worst": 2}, "rank 3 of 4"),
        (["a", ..., "z"], {"a": 3, "z": 2}, "skips a rank"),
        (["a", "b"], {"a": np.nan, "b": 2}, "skips a rank"),
        (["a", "b"], {"a": 3, "b": 3}, "already has a place"),
        (["a"], {"a": 7}, "holds 7"),
        (["a"], {"a": [1, 2, 3, 4]}, "pass it as rank="),
        (None, {}, "either rank="),
    ],
)
def test_faulty_orderings(ordering, places, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        explode(ordering, **places)
