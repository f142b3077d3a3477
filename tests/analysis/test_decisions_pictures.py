import sys

import numpy as np
import pytest
from decision_models import LOGNORMAL, MODELS, every_model, fitted, market
from numpy.testing import assert_allclose

import smchoice as smc

Figure = pytest.importorskip("matplotlib.figure").Figure


@pytest.fixture
def ax():
    return Figure().subplots()


@every_model
def test_pictures_show_their_tables(name):
    results, figure = fitted(name), Figure()
    first, second, third, fourth = figure.subplots(4)
    assert results.plot_coefficients(ax=first) is figure
    expected = results.params
    if MODELS[name][1].get("random") == LOGNORMAL:
        expected["price"] = -np.exp(expected["price"])
    assert_allclose(first.lines[-1].get_xdata(), expected)
    assert results.plot_wtp("price", ax=second) is figure
    limits = np.array(second.collections[0].get_segments())[:, :, 0]
    assert_allclose(limits, results.wtp("price")[["lower", "upper"]])
    assert results.plot_shares(market(), ax=third) is figure
    assert_allclose([bar.get_width() for bar in third.patches], results.shares(market()).estimate)
    assert results.plot_demand_curve(market(), "a", "price", [2, 0.9], ax=fourth) is figure
    assert fourth.lines[0].get_ydata()[0] == pytest.approx(third.patches[2].get_width())


def test_labels_stay_text(logit, ax):
    products = market().set_axis([r"$\nonsense$", "_b", "a"])
    logit.plot_demand_curve(products, "a", "ram", [8, 32], all_products=True, ax=ax)
    assert len(ax.get_legend().get_texts()) == 3
    logit.plot_shares(products, ax=ax.inset_axes([0, 0, 1, 1])).draw_without_rendering()


def test_a_line_for_each_segment_and_product(ax):
    options = {"by": "region", "all_products": True, "ax": ax}
    fitted("logit").plot_demand_curve(market(), "a", "price", [1, 2], **options)
    assert [line.get_label() for line in ax.lines][2:4] == ["north, a", "south, ours"]


def test_the_profile_crosses_the_line_at_the_interval(ax):
    results = fitted("logit")
    limits = results.conf_int(method="profile").loc["price"]
    results.plot_loglike("price", limits=limits, profile=True, n_points=3, ax=ax)
    assert_allclose(ax.lines[0].get_ydata()[[0, 2]], ax.lines[2].get_ydata(), atol=1e-4)


def test_a_likelihood_of_ones_own(ax):
    results = smc.maximize_likelihood(lambda p: -((p.a - 1) ** 2) - p.b**2, {"a": 0, "b": 1})
    results.plot_loglike("a", "b", ax=ax).draw_without_rendering()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    assert_allclose(ax.get_xlim(), 1 + 4 * np.sqrt(0.5) * np.array([-1, 1]), rtol=1e-4)


def test_without_matplotlib(logit, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"pip install matplotlib"):
        logit.plot_coefficients()
