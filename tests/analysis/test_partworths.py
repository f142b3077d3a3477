import numpy as np
import pandas as pd
import pytest
from decision_models import every_model, fit_logit, fitted, study
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import smchoice as smc
from helpers import FORMULA, PANEL, panel_with

TABLE = ["estimate", "se", "lower", "upper"]
PRICE_RANGE = np.ptp(study().price)


def by_hand(b):
    """Each attribute's centred part-worths from a table of the laptop study's coefficients."""
    if "scale" in b:
        b = b.assign(price=-1).mul(b["scale"], axis=0)
    zero = 0 * b["price"]
    levels = [
        [zero, b["brand[T.Dell]"], b["brand[T.Apple]"]],
        [zero, b["ram[T.16]"], b["ram[T.32]"]],
        [zero, b["screen[T.15]"]],
        [zero, b["price"] * PRICE_RANGE],
    ]
    return [np.transpose(own - np.mean(own, axis=0)) for own in map(np.array, levels)]


@every_model
def test_persons_partworths_are_their_centred_coefficients(name):
    results = fitted(name)
    table = results.partworths(by_person=True)
    assert table.index.equals(results.conditional_means().index)
    assert_allclose(table, np.hstack(by_hand(results.conditional_means())), atol=1e-9)
    overall = results.partworths()
    assert overall.index.equals(table.columns)
    assert_allclose(overall["estimate"], table.mean(), atol=0.02)
    assert (
        (overall["lower"] < overall["estimate"]) & (overall["estimate"] < overall["upper"])
    ).all()
    assert_allclose(results.partworths(uncertainty=False)["estimate"], overall["estimate"])


@every_model
def test_importances_are_taken_within_draws(name):
    results = fitted(name)
    draws = results.conditional_draws(400, parameter_uncertainty=name == "hierarchical")
    ranges = np.column_stack([np.ptp(own, axis=1) for own in by_hand(draws)])
    shares = pd.DataFrame(ranges / ranges.sum(axis=1, keepdims=True), draws.index)
    assert_allclose(results.importances(True), shares.groupby("id").mean(), atol=0.02)
    table = results.importances()
    assert table.index.tolist() == ["brand", "ram", "screen", "price"]
    assert table["estimate"].sum() == pytest.approx(1)
    assert_allclose(table["estimate"], shares.mean(), atol=0.005)
    assert_allclose(table.get("sd", 0), shares.std(), atol=0.01)


def test_errors_are_those_of_the_contrasts():
    results = fitted("logit")
    contrast = results.t_test([2 / 3, -1 / 3, 0, 0, 0, 0])
    row = results.partworths().loc["brand", "Dell"]
    assert_allclose(row, np.hstack([contrast.effect, contrast.sd[0], contrast.conf_int()[0]]), 1e-6)


def test_the_population_mean_and_sd_of_a_lognormal():
    results = fitted("mixed with a lognormal price")
    expected = results.random_summary().loc["price"]
    found = results.partworths(attributes="price", levels={"price": [0, 2]}).loc["price", 2]
    assert_allclose(found[["estimate", "se", "sd"]], expected[["mean", "mean_se", "sd"]], 0.01)


@pytest.mark.parametrize("name", ["mixed", "hierarchical"])
def test_persons_intervals_are_those_of_their_coefficients(name):
    results = fitted(name)
    table = results.partworths(True, levels={"price": [0, 2]}, uncertainty=True)
    expected = results.conditional_intervals().xs("price", level=1)
    assert_allclose(table.xs(("price", 2), level=[1, 2])[TABLE], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "terms", "keywords"),
    [
        ("ConditionalLogit", "{brand} + {ram} + price", {}),
        ("ConditionalLogit", "{brand} * {ram} + {brand} * price + price:income", {}),
        ("NestedLogit", "{brand} + {ram} + price", {"nests": {"last two": [2, 3]}}),
        ("LatentClassLogit", "{brand} + {ram} + price", {"n_classes": 2}),
        ("MixedLogit", "{brand} + {ram} + price", {"random": ["price"]}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*lambda")
def test_nothing_moves_with_the_base_level_or_the_coding(model, terms, keywords):
    codings = [("brand", "ram"), ("C(brand, Treatment('Apple'))", "C(ram, Sum)")]
    first, second = (
        getattr(smc, model)
        .from_formula(
            "choice ~ " + terms.format(brand=b, ram=r), study(), **PANEL, alt="alt", **keywords
        )
        .fit()
        for b, r in codings
    )
    for method in ["partworths", "importances"]:
        for by_person in [False, True]:
            assert_frame_equal(*(getattr(x, method)(by_person) for x in (first, second)), atol=1e-4)


def test_willingness_to_pay_space_is_the_same_model():
    assert_frame_equal(
        fitted("logit in WTP space").partworths(), fitted("logit").partworths(), atol=1e-6
    )


def test_interactions_average_over_the_sample_and_keep_the_persons_own_values():
    data = study().assign(weight=lambda x: 1 + x.id % 2)
    results = fit_logit("choice ~ brand * price + price:income", data, weights="weight")
    b, incomes = results.params, data.groupby("id").income.first()
    shares = data.groupby("brand", observed=True).weight.sum() / data.weight.sum()
    slope = b["price"] + sum(b[f"brand[T.{x}]:price"] * shares[x] for x in ["Dell", "Apple"])
    table = results.partworths(True, levels={"price": [1, 3]})
    assert_allclose(table["price", 3], slope + b["price:income"] * incomes)
    price = np.average(data.price, weights=data.weight)
    gap = b["brand[T.Dell]"] + b["brand[T.Dell]:price"] * price
    assert_allclose(table["brand", "Dell"] - table["brand", "Acer"], gap)
    overall = results.partworths(levels={"price": [1, 3]})["estimate"]
    assert_allclose(overall, np.average(table, axis=0, weights=1 + table.index % 2))


class BrandScalesPrice(smc.Utility):
    def formula(self, b, x):
        rest = sum(b[name] * x[name] for name in x if name not in ("price", "brand[T.Apple]"))
        return rest + b["price"] * np.sqrt(x["price"]) * np.exp(
            b["brand[T.Apple]"] * x["brand[T.Apple]"]
        )


def test_a_utility_that_is_not_linear():
    data = study()
    model = type("Curved", (smc.ConditionalLogit,), {"utility_class": BrandScalesPrice})
    results = model.from_formula(FORMULA, data, **PANEL).fit()
    b, table = results.params, results.partworths()["estimate"]
    roots = np.sqrt(table["price"].index.to_numpy(float))
    slope = b["price"] * np.exp(b["brand[T.Apple]"] * (data.brand == "Apple")).mean()
    assert len(roots) == 5
    assert_allclose(table["price"], slope * (roots - roots.mean()))
    gap = b["price"] * np.sqrt(data.price).mean() * np.expm1(b["brand[T.Apple]"])
    assert table["brand", "Apple"] - table["brand", "Acer"] == pytest.approx(gap, rel=1e-3)


def test_what_was_fixed_has_no_error():
    model = fitted("logit").model
    table = model.fit_constrained("screen[T.15] = 0.4").partworths()
    assert_allclose(table.loc["screen", ["estimate", "se"]], [[-0.2, 0], [0.2, 0]], atol=1e-9)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"attributes": ["brnad"]}, "Did you mean 'brand'"),
        ({"attributes": ["income"]}, "Choose from"),
        ({"levels": {"brand": ["Acer", "Sony"]}}, "Sony"),
        ({"levels": {"price": [1, np.nan]}}, "missing"),
        ({"levels": [1, 2]}, "must be a dict"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        fit_logit(FORMULA + " + price:income").importances(**keywords)


def test_pictures_show_their_tables_under_the_users_words():
    data = study().rename(columns={"brand": "Made by: $x^$"})
    results = fit_logit("choice ~ price + Q('Made by: $x^$')", data)
    figure = Figure()
    left, right = figure.subplots(2)
    assert results.plot_partworths(ax=left) is results.plot_importances(ax=right) is figure
    figure.draw_without_rendering()
    labels = [label.get_text() for label in left.get_yticklabels()]
    assert labels == ["price", "0.8", "2.4", r"Made by: \$x^\$", "Acer", "Dell", "Apple"]
    dots = next(line for line in left.lines if line.get_marker() == "o").get_xdata()
    assert_allclose(dots[~np.isnan(dots)], results.partworths()["estimate"])
    widths = [bar.get_width() for bar in right.patches]
    assert_allclose(widths, results.importances()["estimate"].sort_values(ascending=False))


def test_a_curve_with_a_parameter():
    results = fit_logit("choice ~ brand + boxcox(price, power)", parameters={"power": 1})
    b, table = results.params, results.partworths(levels={"price": [1, 2]})
    half = b["boxcox(price, power)"] * (2 ** b["power"] - 1) / b["power"] / 2
    assert_allclose(table.loc["price", "estimate"], [-half, half])
    assert table["estimate"]["brand"].diff()["Dell"] == pytest.approx(b["brand[T.Dell]"])


def test_means_that_depend_on_the_person():
    keywords = {"random": {"price": "neg_lognormal"}, "means": "~ income"}
    results = smc.MixedLogit.from_formula(FORMULA, study(), **PANEL, **keywords).fit()
    unit = {"attributes": "price", "levels": {"price": [0, 2]}}
    expected = results.random_summary().loc["price", ["mean", "mean_se", "sd"]]
    assert_allclose(results.partworths(**unit).iloc[1][["estimate", "se", "sd"]], expected, 0.01)
    assert_allclose(
        results.partworths(True, **unit)["price", 2], results.conditional_means()["price"]
    )


def test_yes_no_offers():
    data = smc.datasets.big_mac()
    results = smc.ConditionalLogit.from_formula(
        "purchase ~ discount", data, outside_option=True
    ).fit()
    assert_allclose(
        results.partworths()["estimate"], results.params["discount"] * (data.discount - 50)
    )


def test_what_depends_on_a_runaway_is_nan():
    # Three persons in ten never take x1, so a class's coefficient on it has no bound.
    never = np.random.default_rng(1).random((300, 1)) < 0.3
    data = panel_with(np.where(never, [-1, -50, 0.5], [-1, 1.5, -0.5]), n_alts=4, binary=[1, 2])
    data = data[data.groupby(["id", "task"]).x1.transform("min") == 0]
    model = smc.LatentClassLogit.from_formula("choice ~ x0 + x1 + x2", data, **PANEL, n_classes=2)
    with pytest.warns(smc.EstimationWarning):
        results = model.fit()
    for call in [
        lambda: results.partworths()["estimate"],
        lambda: results.partworths(by_person=True),
        lambda: (
            results.partworths(True, uncertainty=True)["upper"].droplevel(0).sort_index(level=0)
        ),
        lambda: results.conditional_draws(3),
    ]:
        with pytest.warns(smc.EstimationWarning, match="are NaN"):
            table = call()
        assert table["x1"].isna().any(axis=None)
        assert table["x2"].notna().all(axis=None)
