import numpy as np
import pandas as pd
import pytest
from every_model import every_model
from input_cases import edit, study
from pandas.testing import assert_frame_equal

import smchoice as smc
from helpers import PANEL, assert_matches, reference_case, reference_csv


def assert_reproduces(name, data, formula=None, **keywords):
    case = reference_case(name)
    results = smc.ConditionalLogit.from_formula(formula or case["formula"], data, **keywords).fit()
    assert results.llf == pytest.approx(case["loglike"], abs=1e-6)
    assert_matches(results.params, case["params"])
    assert_matches(results.bse, case["se"])
    return results


@pytest.mark.parametrize("varying", [["ic", "oc"], None, "the columns"])
def test_heating(varying):
    wide = reference_csv("data/heating_wide.csv")
    varying = wide.columns[2:12] if varying == "the columns" else varying
    long = smc.wide_to_long(wide, "depvar", wide.depvar.unique(), varying)
    assert_reproduces("heating_mnl_income", long, task="task")


def test_swissmetro():
    wide = reference_csv("data/swissmetro_wide.csv")
    layout = {
        "choice": "CHOICE",
        "alts": {1: "train", 2: "sm", 3: "car"},
        "varying": {"time": "TT", "cost": "CO", "headway": "HE"},
        "available": "AV",
    }
    with pytest.raises(smc.ChoiceDataError, match=r"'CHOICE' holds 0 in 9 rows.*drop"):
        smc.wide_to_long(wide, **layout)
    long = smc.wide_to_long(wide.query("CHOICE != 0 and PURPOSE in (1, 3)"), **layout)
    long["time"] /= 100
    long["cost"] = long.cost.mask((long.GA == 1) & (long.alt != "car"), 0) / 100
    roles = {"task": "task", "person": "ID", "alt": "alt", "available": "AV"}
    assert assert_reproduces("swissmetro_mnl", long, **roles).n_persons == 752
    with pytest.raises(smc.ChoiceDataError, match="not offered with available="):
        smc.ConditionalLogit.from_formula("choice ~ time", long, task="task")
    with pytest.raises(smc.ChoiceDataError, match=r"no value at all for 'car'.*fillna\(0\)"):
        smc.ConditionalLogit.from_formula("choice ~ headway", long, **roles)


ALTS = ["car", "car_pool", "bus"]
LONG = pd.DataFrame(
    {
        "task": [1, 1, 1, 2, 2, 2],
        "alt": ALTS * 2,
        "choice": [0, 0, 1, 1, 0, 0],
        "time": [10, 20, 30, 11, 21, 31],
        "time_out": [1, 2, 3, 4, 5, 6],
        "career": [7, 7, 7, 8, 8, 8],
    }
)


def trips(pattern="{stub}.{alt}", choice=("bus", "car")):
    columns = {
        pattern.format(stub=stub, alt=alt, ALT=alt.upper(), code=k + 1): list(LONG[stub][k::3])
        for stub in ("time", "time_out")
        for k, alt in enumerate(ALTS)
    }
    return pd.DataFrame({"choice": choice, **columns, "career": [7, 8]}, index=[5, 5])


@pytest.mark.parametrize("varying", [["time", "time_out"], None])
@pytest.mark.parametrize(
    "pattern",
    ["{stub}.{alt}", "{alt}_{stub}", "{ALT}_{stub}", "{stub} - {alt}", "{stub}[{alt}]"],
)
def test_names_in_any_style(pattern, varying):
    wide = trips(pattern)
    assert_frame_equal(smc.wide_to_long(wide, choice="choice", alts=ALTS, varying=varying), LONG)
    assert_frame_equal(wide, trips(pattern))


@pytest.mark.parametrize("pattern", ["{stub}{alt}", "{stub}{code}", "{code}.{stub}"])
@pytest.mark.parametrize("alts", [dict(enumerate(ALTS, 1)), {a: k for k, a in enumerate(ALTS, 1)}])
def test_codes(pattern, alts):
    wide = trips(pattern, choice=[3.0, 1.0])
    assert_frame_equal(smc.wide_to_long(wide, "choice", alts, ["time", "time_out"]), LONG)


def test_numbered_alternatives():
    wide = pd.DataFrame({f"x1_{k}": [k] for k in (1, 11)} | {"x2_1": 5, "x2_11": 6, "y": 11})
    long = smc.wide_to_long(wide, "y", [1, 11])
    assert long[["choice", "x1", "x2"]].to_numpy().tolist() == [[0, 1, 5], [1, 11, 6]]


@pytest.mark.parametrize(
    "time",
    [
        {alt: f"time.{alt}" for alt in reversed(ALTS)},
        [f"time.{alt}" for alt in ALTS],
        [f"time.{alt}" for alt in reversed(ALTS)],
    ],
)
def test_explicit_columns(time):
    long = smc.wide_to_long(trips(), "choice", ALTS, {"time": time, "time_out": "time_out"})
    assert_frame_equal(long, LONG)


def test_untidy_choices_and_blank_rows():
    wide = trips(choice=["Bus ", "CAR"]).reset_index(drop=True).reindex([0, 9, 1])
    assert_frame_equal(smc.wide_to_long(wide, "choice", ALTS), LONG, check_dtype=False)


def test_what_an_alternative_lacks():
    wide = trips().drop(columns="time_out.car").assign(av_bus=[1, 0])
    long = smc.wide_to_long(wide, "choice", ALTS, ["time", "time_out"], available="av")
    assert list(long.time_out.isna()) == [True, False, False, True, False, True]
    assert list(long.av) == [1, 1, 1, 1, 1, 0]
    long = smc.wide_to_long(wide, alts=ALTS, available={"bus": "av_bus"}, fill_value=0)
    assert list(long.time_out.fillna(-1)) == [0, 2, 3, 0, 5, -1]
    assert list(long.available) == [1, 1, 1, 1, 1, 0]


def test_none_of_these():
    long = smc.wide_to_long(trips(choice=["walk", "car"]), "choice", ALTS, outside_label="walk")
    assert list(long.choice) == [0, 0, 0, 1, 0, 0]


def test_a_panel_comes_back_from_pandas_own_pivot():
    data = study(5)
    wide = data.pivot(index=["id", "task"], columns="alt", values=["brand", "price"])
    wide["picked", ""] = data.query("choice == 1").alt.to_numpy()
    long = smc.wide_to_long(wide, "picked", [1, 2, 3], **PANEL)
    names = ["id", "task", "alt", "choice", "brand", "price"]
    assert_frame_equal(long[names], data[names], check_dtype=False)


@pytest.mark.parametrize(
    ("wide", "keywords", "message"),
    [
        (trips(choice=[3, 1]), {}, r"alts=\{1: 'car'"),
        (trips(choice=["bus", None]), {}, "missing in 1 row"),
        (trips(choice=["bus", "tram"]), {}, "holds 'tram'"),
        (trips(), {"choice": "choise"}, "Did you mean 'choice'"),
        (trips(), {"alts": None}, "must list the alternatives"),
        (trips(), {"alts": ["bus", "car", "bus"]}, "once"),
        (trips(), {"alts": ["bus", "car", "carpol"], "varying": ["time"]}, "'carpol'"),
        (trips(), {"varying": ["tiem"]}, "Did you mean 'time'"),
        (trips(), {"varying": ["career"]}, "need no mention"),
        (trips(), {"varying": {"t": {"tram": "time.bus"}}}, "'tram'.*not one of alts"),
        (trips(), {"varying": {"t": {"bus": "time.buss"}}}, "Did you mean 'time.bus'"),
        (trips(), {"varying": {"t": ["time.bus"]}}, "for each of"),
        (trips().assign(bus_time=1), {"varying": ["time"]}, "could each be"),
        (trips().assign(time=1), {}, "two columns named 'time'"),
        (trips().assign(id=1), {"task": "id"}, "repeats.*person="),
    ],
)
def test_faulty_wide_data(wide, keywords, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        smc.wide_to_long(wide, **{"choice": "choice", "alts": ALTS} | keywords)


def test_wide_data_given_to_a_model():
    with pytest.raises(smc.ChoiceDataError, match="wide_to_long"):
        smc.ConditionalLogit.from_formula("choice ~ time", trips(), task="career")


@pytest.mark.parametrize("ids", [PANEL, {"person": "id"}, {"task": "id"}])
def test_the_rank_ordered_logit_of_mlogit(ids):
    game = reference_csv("data/game.csv").sample(frac=1, random_state=0)
    formula = reference_case("game_rank_ordered")["formula"].replace("rank ~", "choice ~")
    long = smc.explode_ranks(game, rank="rank", **ids)
    assert (
        assert_reproduces("game_rank_ordered", long, formula, **{"task": "task"} | ids).nobs == 455
    )


def explode(ranks):
    data = pd.DataFrame({"q": "a", "alt": list("wxyz")[: len(ranks)], "rank": ranks})
    return smc.explode_ranks(data, rank="rank", task="q")


@pytest.mark.parametrize(
    ("ranks", "stages"),
    [
        ([3, 1, 4, 2], "wXyz wyZ Wy"),
        ([30, 10, 40, 20], "wXyz wyZ Wy"),
        ([None, 1, None, 2], "wXyz wyZ"),
        ([3, 1, 3, 2], "wXyz wyZ"),
        ([3, 1, None, 2], "wXyz wyZ Wy"),
        (pd.array([None, None, 1], "Int64"), "wxY"),
        ([1], "W"),
    ],
)
def test_stages(ranks, stages):
    long = explode(ranks)
    marked = long.alt.where(long.choice == 0, long.alt.str.upper())
    assert " ".join(marked.groupby(long.q).agg("".join)) == stages
    assert (long.stage == long.q).all()
    assert set(long.original_q) == {"a"}


@pytest.mark.parametrize(
    ("ranks", "message"),
    [
        ([1, 1, 2], "ties in 1 task .q a"),
        ([1, 2, 2, None], "ties"),
        ([0, 1, 2], "below 1"),
        ([1, None, None, 4], "best-worst"),
        ([None, None], "no alternative above"),
        ([2, 2], "no alternative above"),
        (["1st", "2nd"], "holds text"),
    ],
)
def test_faulty_ranks(ranks, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        explode(ranks)


@every_model(but=["IndividualLogit"])
def test_every_model_fits_rankings(case):
    data = study(40)
    utility = -data.price + np.random.default_rng(0).gumbel(size=len(data))
    data["rank"] = utility.groupby([data.id, data.task]).rank(ascending=False)
    long = smc.explode_ranks(edit(data, 0, choice=None), rank="rank", **PANEL)
    model = case.build(long, "choice ~ price")
    assert (model.sample.n_persons, model.sample.n_tasks) == (40, 640)
    assert case.fit(long, "choice ~ price").params.filter(regex="^(class1.)?price").item() != 0
