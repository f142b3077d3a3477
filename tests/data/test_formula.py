"""Formulas: the normalisations, names, transforms and the caller's own objects."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from every_model import LOGIT
from input_cases import study
from numpy.testing import assert_allclose

import smchoice as smc
from helpers import PANEL


@pytest.fixture
def data():
    return study().assign(
        alt=lambda d: d.alt.map({1: "a", 2: "b", 3: "c"}),
        income=lambda d: d.id % 9,
        region=lambda d: np.where(d.id % 2, "east", "west"),
    )


def build(data, terms, **keywords):
    return LOGIT.build(data, f"choice ~ {terms}", **keywords)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("alt", "alt[T.b] alt[T.c]"),
        ("0 + alt", "alt[T.b] alt[T.c]"),
        ("alt - 1 + C(screen)", "alt[T.b] alt[T.c] C(screen)[T.15]"),
        ("alt:income", "alt[T.b]:income alt[T.c]:income"),
        ("alt:price", "alt[a]:price alt[b]:price alt[c]:price"),
        ("price + alt:price", "price alt[T.b]:price alt[T.c]:price"),
        ("alt * income", "alt[T.b] alt[T.c] alt[T.b]:income alt[T.c]:income"),
        ("price * income", "price price:income"),
        ("price * region", "price price:region[T.west]"),
        ("price:region", "price:region[east] price:region[west]"),
        ("C(screen) * region", "C(screen)[T.15] C(screen)[T.15]:region[T.west]"),
        ("C(screen):region", "C(screen)[T.15]:region[east] C(screen)[T.15]:region[west]"),
        ("C(alt,Sum)", "C(alt,Sum)[S.a] C(alt,Sum)[S.b]"),
    ],
)
def test_normalisations(data, terms, names):
    assert [name.replace(" ", "") for name in build(data, terms).exog_names] == names.split()


@pytest.mark.parametrize(
    "terms",
    [
        "0 + brand + income",
        "brand * C(ram, Poly) + C(screen, Treatment(15)):price",
        "C(brand, Helmert):region + standardize(price) + I(ram > 8)",
        "bs(price, df=4) + center(ram):center(income)",
        "cr(price, df=4, constraints='center') + C(ram, levels=[32, 8, 16])",
    ],
)
def test_with_an_outside_option_the_design_is_patsys(data, terms):
    data = data[data.alt != "c"].sample(frac=1, random_state=0)
    model, expected = build(data, terms, outside_option=True), patsy.dmatrix(terms, data)
    assert model.exog_names == expected.design_info.column_names
    assert_allclose(model.exog, expected, atol=1e-12)


def double(values):
    return 2 * values


@pytest.mark.parametrize(
    "terms",
    [
        "I(center(price) ** 2) + standardize(ram)",
        "bs(price, df=4)",
        "I(price / price.mean()) + I((ram - np.mean(ram)) ** 2)",
        "I(price > price.median())",
        "bs(price, knots=np.quantile(price, [0.3, 0.6]))",
        "pd.cut(price, [0, 1.2, 1.8, 3])",
        "double(price) + np.log(ram)",
        "brand.map(worth) + I(price > cut)",
        "C(brand, contrast)",
    ],
)
def test_new_data_get_the_estimation_samples_transforms(data, terms):
    worth, cut, contrast = {"Acer": 0, "Dell": 1, "Apple": 3}, 1.5, patsy.Sum()  # noqa: F841
    results = smc.ConditionalLogit.from_formula(f"choice ~ {terms}", data, **PANEL).fit()
    worth["Acer"] = 99
    for fitted in (results, pickle.loads(pickle.dumps(results))):
        assert_allclose(fitted.predict(data[3:9]), results.predict()[3:9])


@pytest.mark.parametrize("terms", ["pd.qcut(price, 3, labels=False)", "price.rank()"])
def test_an_expression_of_other_rows_fits_but_does_not_predict(data, terms):
    results = build(data, terms, eval_env={"pd": pd}).fit()
    assert results.converged
    with pytest.raises(smc.ChoiceDataError, match="depends on the other rows"):
        results.predict(data[:30])


def test_comparisons_notice_new_data_of_another_type_or_spelling(data):
    results = build(data, "I(ram == 16) + I(brand == 'Apple')").fit()
    with pytest.raises(smc.ChoiceDataError, match="'ram' holds text"):
        results.predict(data.astype({"ram": str}))
    with pytest.raises(smc.ChoiceDataError, match="'Apple' and 'apple'"):
        results.predict(data.replace({"Apple": "apple"}))
    assert_allclose(results.predict(data.replace({"Dell": "Asus"})), results.predict())


def test_integers_do_not_overflow(data):
    model = build(data.assign(bytes=data.ram * 10**9), "I(bytes ** 3)")
    assert_allclose(model.exog[:, 0], data.ram**3 * 1e27)


@pytest.mark.parametrize(
    ("name", "term"),
    [
        ("list price", "Q('list price')"),
        ("list price", "list price"),
        ("price.net", "price.net"),
        ("prix (€)", 'I(Q("prix (€)") / 1)'),
        ("coût", "np.abs(coût)"),
        ("class", "class"),
        ("C", "C"),
        ("I", "I"),
        ("C", "Q('C')"),
        ("scale", "center(scale)"),
    ],
)
def test_odd_column_names(data, name, term):
    renamed = data.rename(columns={"price": name})
    results = build(renamed, f"C(ram) + I(screen / 2) + {term}").fit()
    expected = build(data, "C(ram) + screen + price").fit()
    assert_allclose(results.predict(renamed), expected.predict())


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("prise", "Did you mean 'price'"),
        ("Q('prise')", "Did you mean 'price'"),
        ("np.log(prise)", "Did you mean 'price'"),
        ("np.log(a.b)", r"write Q\('a.b'\)"),
        ("`my price`", r"Q\("),
        ("C(C)", "Rename the column 'C'"),
        ("log(price)", "Write np.log"),
        ("factor(ram)", r"write C\("),
        ("price +", "Cannot read the formula"),
        ("C(ram", "Cannot read the formula"),
        ("I(ram^2)", r"I\(ram \*\* 2\)"),
        ("price + price**2", r"I\(price\*\*2\)"),
        ("ram | income", "alt:income"),
        ("np.log(brand)", "cannot be computed"),
        ("C(brand, Treatment('apple'))", "'Acer', 'Apple', 'Dell'"),
        ("C(ram, levels=[8, 16])", "32, which levels= lacks"),
        ("C(ram, levels=[8, 16, 32, 64])", r"T.64\]': zero"),
        ("C(C > 0)", "Rename"),
        ("price + I(ram > 99)", "zero in every row"),
        ("price + one", "single level"),
        ("1", r"C\(alt\)"),
        ("alt + income", "'income': constant"),
        ("price + income * region", "constant"),
        ("price.map(lambda p: p)", "lambda"),
        pytest.param("price + " * 1500 + "ram", "patsy's limit", id="very long"),
        ("mine", "variable of yours"),
        ("I(price * mine)", "variable of yours"),
        ("table.price", "variable of yours"),
        ("scaled(price)", "order of the rows"),
        ("price.cumsum()", "order of the rows"),
        ("np.arange(3)", "uses no column"),
        ("price.mean()", "a value a row"),
    ],
)
def test_faulty_formulas(data, terms, message):
    data = data.assign(C=1, one="x", **{"a.b": 1})
    mine = data.ram.to_numpy()
    names = {"mine": mine, "table": data, "scaled": lambda x: x * mine}
    with pytest.raises(smc.ChoiceDataError, match=message):
        build(data, terms, eval_env=names).fit()


@pytest.mark.parametrize("response", ["I(answer == 'this')", "Q('my choice')", "C(choice)"])
def test_the_response_may_be_an_expression(data, response):
    data = data.assign(answer=np.where(data.choice, "this", "other"), **{"my choice": data.choice})
    assert LOGIT.fit(data, f"{response} ~ price").llf == build(data, "price").fit().llf


def test_a_formula_needs_one_response(data):
    with pytest.raises(smc.ChoiceDataError, match="needs a response"):
        LOGIT.build(data, "~ price")
    with pytest.raises(smc.ChoiceDataError, match="one response"):
        LOGIT.build(data, "choice + ram ~ price")
