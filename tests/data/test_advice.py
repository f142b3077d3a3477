"""The fix that an error or a warning suggests is in its message, and works."""

import io
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import smchoice as smc
from helpers import PANEL, panel_with

BASE = panel_with([[-1, 1]] * 60).assign(alt=lambda d: d.alt + 1, income=lambda d: d.id % 5)
FIRST = (BASE.id == 0) & (BASE.task == 0)
ANSWER = (BASE.alt * BASE.choice).groupby([BASE.id, BASE.task]).transform("max")
HIDDEN = np.where(BASE.task % 2, 0, np.random.default_rng(0).integers(1, 4, len(BASE)))


def fit(
    data=BASE, formula="choice ~ x0 + x1", model="ConditionalLogit", constraints=None, **keywords
):
    return (
        getattr(smc, model)
        .from_formula(formula, data, **PANEL | keywords)
        .fit(constraints=constraints)
    )


def reread(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


# What goes wrong, the advice in the message, and the call that follows it.
ADVICE = [
    (
        {"data": BASE.assign(choice=BASE.choice * ~FIRST)},
        "outside_option=True",
        {"outside_option": True},
    ),
    ({"person": None}, "person=", {"person": "id"}),
    ({"data": BASE.assign(x0=BASE.x0.mask(FIRST))}, 'missing="drop"', {"missing": "drop"}),
    ({"data": BASE[BASE.alt == 1]}, "outside_option=True", {"outside_option": True}),
    (
        {"formula": "choice ~ x0 + income", "alt": "alt"},
        "C(alt):income",
        {"formula": "choice ~ x0 + C(alt):income"},
    ),
    ({"formula": "choice ~ x0 ** 2"}, "I(x0 ** 2)", {"formula": "choice ~ I(x0 ** 2)"}),
    ({"formula": "choice ~ I(x0 ^ 2)"}, "I(x0 ** 2)", {"formula": "choice ~ I(x0 ** 2)"}),
    ({"formula": "choice ~ exp(x0)"}, "np.exp", {"formula": "choice ~ np.exp(x0)"}),
    ({"formula": "choice ~ factor(alt)"}, "C(...)", {"formula": "choice ~ C(alt)"}),
    ({"formula": "choice ~ 1"}, "choice ~ C(alt)", {"formula": "choice ~ C(alt)"}),
    ({"formula": "choice ~ x0 | income"}, "alt:income", {"formula": "choice ~ x0 + alt:income"}),
    ({"formula": "choice ~ x00"}, "'x0'", {"formula": "choice ~ x0"}),
    ({"formula": "~ x0"}, "'choice ~ x0'", {"formula": "choice ~ x0"}),
    *(
        (
            {"data": BASE.assign(**{name: BASE.x0}), "formula": f"choice ~ {name}"},
            f"Q({name!r})",
            {"formula": f"choice ~ Q({name!r})"},
        )
        for name in ["par.1", "size.2b"]
    ),
    ({"data": BASE.assign(x1=BASE.alt.astype(str))}, "C(x1)", {"formula": "choice ~ x0 + C(x1)"}),
    (
        {"data": BASE.assign(x1=pd.to_datetime(BASE.alt))},
        "C(x1)",
        {"formula": "choice ~ x0 + C(x1)"},
    ),
    (
        {"data": BASE.assign(w=1.5), "freq_weights": "w"},
        "weights=",
        {"freq_weights": None, "weights": "w"},
    ),
    (
        {"data": BASE.assign(x1=HIDDEN), "formula": "choice ~ x0 + C(x1)"},
        "fit_constrained({'C(x1)[T.1]': 0})",
        {"constraints": {"C(x1)[T.1]": 0}},
    ),
    (
        {"data": BASE.assign(one=1.0), "formula": "choice ~ one + x0", "outside_option": True},
        "0 +",
        {"data": BASE.assign(one=1.0)[BASE.alt > 1], "formula": "choice ~ 0 + one + x0"},
    ),
    ({"data": BASE.assign(choice=ANSWER)}, "alt=", {"alt": "alt"}),
    (
        {"data": BASE.assign(choice=ANSWER.mask(BASE.task == 5, 0)), "alt": "alt"},
        "unanswered, drop",
        {"data": BASE.assign(choice=ANSWER)[BASE.task != 5]},
    ),
    (
        {"data": BASE.assign(choice="option" + ANSWER.astype(str)), "alt": "alt"},
        "Spell them alike",
        {"data": BASE.assign(choice=ANSWER)},
    ),
    (
        {"data": reread(BASE.to_csv(sep=";", index=False))},
        "sep=",
        {"data": reread(BASE.to_csv(sep=";"), sep=";")},
    ),
    (
        {"data": reread(BASE.to_csv(decimal=","))},
        "decimal=','",
        {"data": reread(BASE.to_csv(decimal=","), decimal=",")},
    ),
    (
        {"data": BASE.assign(id=BASE.id.mask(BASE.alt > 1))},
        "ffill()",
        {"data": BASE.assign(id=BASE.id.mask(BASE.alt > 1).ffill())},
    ),
    (
        {"data": BASE.assign(x1=BASE.x1.mask(BASE.alt == 1)), "alt": "alt"},
        "fillna(0)",
        {"data": BASE.assign(x1=BASE.x1.mask(BASE.alt == 1).fillna(0))},
    ),
    (
        {"model": "MixedLogit", "random": {"x0": "lognormal"}},
        "'neg_lognormal'",
        {"random": {"x0": "neg_lognormal"}},
    ),
    ({"model": "NestedLogit", "nests": {"a": [1, 2]}}, "alt=", {"alt": "alt"}),
]


@pytest.mark.parametrize(("wrong", "advice", "fix"), ADVICE, ids=[row[1] for row in ADVICE])
def test_the_advice_works(wrong, advice, fix):
    with pytest.raises(smc.ChoiceDataError, match=re.escape(advice)):
        fit(**wrong)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", smc.EstimationWarning)
        assert fit(**wrong | fix).converged


def test_a_label_read_as_none_is_named_in_the_summary():
    results = fit(
        BASE.assign(choice=ANSWER.mask(BASE.task == 5, 0)), alt="alt", outside_option=True
    )
    assert "response 0 is read as 'none of these'" in str(results.summary())


def test_an_sd_at_zero_gets_its_upper_limit():
    with pytest.warns(smc.EstimationWarning, match="cannot tell") as caught:
        results = fit(BASE[BASE.id < 30], model="MixedLogit", random="x1")
    limit = float(re.search(r"limit is ([\d.]+\d)", str(caught[0].message))[1])
    assert limit == pytest.approx(results.conf_int(method="profile").loc["sd.x1", 1], abs=0.02)


def test_a_lambda_above_one_by_chance_needs_no_other_nests():
    with pytest.warns(smc.EstimationWarning, match="does not differ from 1") as caught:
        for pair in ([1, 2], [1, 3], [2, 3]):
            fit(model="NestedLogit", alt="alt", nests={"a": pair})
    assert "other nests" not in str(caught[0].message)
    assert fit(
        model="NestedLogit", alt="alt", nests={"a": [1, 2]}, constraints={"lambda.a": 1}
    ).converged


def test_wide_columns_stack_under_a_mapping():
    wide = pd.DataFrame({"c": [1, 2], "price1": [1, 2], "price2": [3, 4]})
    assert list(smc.wide_to_long(wide, choice="c", alts={1: "car", 2: "bus"}).price) == [1, 3, 2, 4]
