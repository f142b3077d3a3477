"""Identification, separation and the limits on size."""

import subprocess
import sys

import numpy as np
import pytest
from every_model import LOGIT, every_model
from input_cases import PLAIN_FORMULA, edit, study
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import smchoice as smc
from smchoice.data import separation


def fit(data, more="", method="newton", **keywords):
    return LOGIT.build(data, PLAIN_FORMULA + more, **keywords).fit(method=method)


def never_chosen(data, brand):
    """The study without the tasks in which that brand won."""
    won = (data.choice == 1) & (data.brand == brand)
    return data[~won.groupby([data.id, data.task]).transform("any")]


@pytest.mark.parametrize("unit", [1e-40, 1, 1e40])
@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("id % 7", "^'x': constant within every task.*C\\(alt\\):x"),
        ("(id / 3 + price) - price + 50", "^'x': constant"),
        ("2 * price + id", "^'price', 'x' are collinear"),
        ("price + 1e11", "^'price', 'x' are collinear"),
        ("price / 3 - ram", "^'C\\(ram\\)\\[T.16\\]', 'C\\(ram\\)\\[T.32\\]', 'price', 'x' are"),
        ("price * 0", "^'x': zero in every row"),
    ],
)
def test_unidentified_columns_are_named(extra, message, unit):
    with pytest.raises(smc.IdentificationError, match=message):
        fit(study().assign(x=lambda d: unit * d.eval(extra)), " + x")


def test_nearly_collinear_columns_still_fit():
    data = study().assign(year=lambda d: 2000 + d.price * 10)
    raw, centred = (
        LOGIT.fit(data, f"choice ~ {x} + I({x} ** 2)") for x in ("year", "center(year)")
    )
    assert raw.llf == pytest.approx(centred.llf)


def test_tasks_of_weight_zero_identify_nothing():
    data = study().assign(x=lambda d: d.alt * (d.id == 1), w=lambda d: d.id > 1)
    with pytest.raises(smc.IdentificationError, match=r"'x'.*positive weight"):
        fit(data, " + x", weights="w")


def test_absurd_units():
    with pytest.raises(smc.ChoiceDataError, match=r"'price'.*Change the units"):
        fit(study().eval("price = price * 1e200"))


@every_model(but=["IndividualLogit"])
@pytest.mark.parametrize(
    ("brand", "runaways"),
    [
        ("Dell", "'brand.T.Dell.' to -infinity"),
        ("Acer", "'brand.T.Apple.' to .infinity, 'brand.T.Dell.' to .infinity"),
    ],
)
def test_a_level_that_is_never_chosen(case, brand, runaways):
    with pytest.raises(smc.SeparationError, match=f"sends {runaways}, which.*'{brand}' is never"):
        case.fit(never_chosen(study(), brand), PLAIN_FORMULA)


@pytest.mark.parametrize("method", ["newton", "bfgs", "lbfgs", "ncg"])
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_one_row_that_separates(method, unit):
    data = edit(study().assign(x=0.0), 0, x=unit)
    with pytest.raises(smc.SeparationError, match=r"sends 'x' to -infinity, wh.*\(id 1 task 1\)"):
        fit(data, " + x", method)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_full_separation_by_two_variables_together(unit):
    data = study().assign(x=lambda d: unit * (d.choice + 5 * d.price + 1e6))
    with pytest.raises(
        smc.SeparationError, match=r"sends 'price' to -infinity, 'x' to .infinity, wh"
    ):
        fit(data, " + x")


def test_all_variables_that_separate_alone_are_named():
    data = edit(edit(study().assign(a=0, b=0), 0, a=1), 2, b=1)
    with pytest.raises(smc.SeparationError, match=r"'a' to -infinity, 'b' to \+infinity"):
        fit(data, " + a + b")


@pytest.mark.parametrize("role", ["weights", "freq_weights"])
@pytest.mark.parametrize("size", [1, 1e9])
def test_separation_with_weights(role, size):
    data = study().assign(x=lambda d: (d.choice == 0) != (d.id == 1))
    assert fit(data.assign(w=np.where(data.id == 1, 1, size)), " + x", **{role: "w"}).converged
    with pytest.raises(smc.SeparationError, match=r"'x.T.True.' to -infinity"):
        fit(data.assign(w=size * (data.id > 1)), " + x", **{role: "w"})


def test_an_outside_option_that_nobody_takes():
    with pytest.raises(smc.SeparationError, match="outside option is never chosen"):
        fit(study(), outside_option=True)


def test_a_constraint_can_cure_separation_or_leave_it():
    model = LOGIT.build(never_chosen(study(), "Dell"), PLAIN_FORMULA)
    assert model.fit_constrained("brand[T.Dell] = -3").converged
    with pytest.raises(smc.SeparationError, match=r"sends 'brand.T.Dell.' to -infinity, which"):
        model.fit_constrained("C(ram)[T.16] = price")


def test_a_strong_effect_fits_without_the_linear_programme(monkeypatch):
    monkeypatch.setattr(separation, "separating_direction", lambda _: pytest.fail("It ran."))
    data = smc.datasets.simulate_laptops(300, means={"price": -40}, sds={"price": 0})[0]
    results = LOGIT.fit(data)
    assert abs(results.params["price"] + 40) < 3 * results.bse["price"]
    assert fit(study()).converged


def test_an_outlier_is_not_separation():
    data = study()
    results = fit(edit(data, 0, price=1e7))
    assert_allclose(results.params, fit(data[1:]).params, rtol=1e-5)
    differences = LOGIT.build(edit(data, 0, price=1e12), "choice ~ price").choices.relative
    assert separation.separating_direction(differences) is None


def test_small_samples_against_the_dual_programme():
    """No direction separates exactly if positive weights make the differences cancel."""
    outcomes = []
    for seed in range(30):
        model = LOGIT.build(smc.datasets.simulate_laptops(2, 7, seed=seed)[0])
        d = model.choices.relative
        is_finite = linprog(
            np.zeros(d.shape[1]), A_eq=d, b_eq=np.zeros(6), bounds=(1, None)
        ).success
        outcomes.append(is_finite)
        if is_finite:
            assert model.fit().converged
        else:
            with pytest.raises(smc.SeparationError):
                model.fit()
    assert set(outcomes) == {True, False}


UNDER_A_CAP = """
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each thread reserves address space.
resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
import numpy as np, pandas as pd, smchoice as smc

row = np.arange(1_000_000)
data = pd.DataFrame({"task": row // 4, "choice": row % 4 == 0, "x": np.sin(row), "rank": row + 1})
data = data.assign(a=row % 997, b=row % 397)
formulas = ["C(task)", "C(x)", "C(a, Helmert)", "C(b, Diff)", "C(a):C(b)", "bs(x, df=5000)"]
formulas += ["*".join(f"I(x + {k})" for k in range(40))]
calls = [
    lambda f=f: smc.ConditionalLogit.from_formula("choice ~ " + f, data, task="task")
    for f in formulas
]
calls += [lambda: smc.explode_ranks(data.assign(task=0), rank="rank", task="task")]
calls += [lambda: smc.wide_to_long(data, alts=range(500), varying=[])]
for call in calls:
    try:
        call()
    except smc.ChoiceDataError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory is Linux's")
def test_sizes_past_the_limits_are_refused_under_a_cap_of_4_gb():
    run = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert ["limit" in line for line in run.stdout.splitlines()] == [True] * 9, run.stdout
