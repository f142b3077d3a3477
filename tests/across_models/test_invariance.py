"""No model's result depends on row order, the spelling of ids, units, or how repeats are given."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from every_model import CASES, LOGIT, every_model
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import smchoice as smc


@cache
def study():
    return smc.datasets.laptops().query("id <= 100")


@cache
def _clean(label):
    return next(case for case in CASES if case.label == label).fit(study())


def assert_close(found, expected, standard_errors=0.0):
    """The estimates agree to so many standard errors, or else to the search's tolerance."""
    assert list(found.params.keys()) == list(expected.params.keys())
    a, b, se = (np.asarray(x, float) for x in (found.params, expected.params, expected.bse))
    assert (np.isnan(a) == np.isnan(b)).all()
    assert np.nanmax(np.abs(a - b) / se) <= max(standard_errors, 1e-4)


@every_model()
def test_row_order(case):
    shuffled = study().sample(frac=1, random_state=1)
    results, expected = case.fit(shuffled), _clean(case.label)
    assert_close(results, expected)
    assert_allclose(results.bse, expected.bse, rtol=1e-4)


@every_model()
def test_ids_spelt_in_the_same_order(case):
    data = study()
    data = data.assign(id=data.id.map("r{:04}".format), task=pd.to_datetime(data.task, unit="D"))
    assert_close(case.fit(data), _clean(case.label))


@every_model(but=["IndividualLogit"])
def test_ids_in_another_order(case):
    data = study()
    data = data.assign(id=data.id * 37 % 101, task=-data.task)
    assert_close(case.fit(data), _clean(case.label), case.simulation_error)


@every_model(but=["IndividualLogit"])
@pytest.mark.parametrize(("unit", "origin"), [(1e5, 0), (1e-6, 0), (1, 1e9)])
def test_units(case, unit, origin):
    results, expected = (
        case.fit(study().eval(f"price = price * {unit} + {origin}")),
        _clean(case.label),
    )
    back = np.where(expected.params.index.str.contains("price"), unit, 1)
    moves = (results.params * back - expected.params) / expected.bse
    assert moves.abs().max() <= max(case.simulation_error, 1e-4)
    if hasattr(expected, "llf"):
        assert results.llf == pytest.approx(expected.llf, abs=1e-3)
        assert_allclose(results.bse * back, expected.bse, rtol=1e-3)


@every_model(but=["IndividualLogit"])
def test_frequency_weights_are_repeats(case):
    data = study().assign(n=lambda d: d.id % 3)
    copies = pd.concat([data[data.n > k].assign(id=lambda d, k=k: d.id + k / 2) for k in range(2)])
    weighted, repeated = case.fit(data, freq_weights="n"), case.fit(copies)
    assert_close(weighted, repeated, case.simulation_error)
    assert_allclose(weighted.bse, repeated.bse, rtol=max(case.simulation_error, 1e-4))
    assert weighted.nobs == repeated.nobs


@every_model(but=["IndividualLogit", "HierarchicalLogit"])
def test_the_scale_of_sampling_weights(case):
    small, large = (
        case.fit(study().assign(w=lambda d, k=k: k * (1 + d.id % 3)), weights="w")
        for k in (1e-15, 1e15)
    )
    assert_close(small, large)
    assert small.llf == pytest.approx(large.llf)


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    ids=st.lists(st.integers(-(2**63), 2**63 - 1), min_size=20, max_size=20, unique=True),
    spell=st.sampled_from([int, str, hex]),
    power=st.integers(-30, 30),
)
def test_all_at_once_on_ragged_data(seed, ids, spell, power):
    rng, data = np.random.default_rng(seed), study().query("id <= 20")
    data = data[(data.choice == 1) | (rng.random(len(data)) < 0.8)]
    changed = data.assign(id=[spell(ids[k - 1]) for k in data.id], price=data.price * 10.0**power)
    changed = changed.sample(frac=1, random_state=rng)
    found, expected = (LOGIT.build(d).fit(cov_type="cluster") for d in (changed, data))
    assert found.llf == pytest.approx(expected.llf)
    assert_allclose(found.tvalues, expected.tvalues, atol=1e-6)
    assert_allclose(found.predict(changed)[data.index], expected.predict(), atol=1e-7)
