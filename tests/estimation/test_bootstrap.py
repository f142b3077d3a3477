import joblib
import numpy as np
import pandas as pd
import pytest
from decision_models import MODELS, fit_logit, fitted, study
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import smchoice as smc
from helpers import FORMULA
from smchoice.estimation.bootstrap import resample

may_fail = pytest.mark.filterwarnings("ignore:.*resamples have no maximum")


def test_persons_are_drawn_whole():
    data = fitted("logit").model.choices
    drawn = resample(data, False, None, np.random.default_rng(0))
    copies = drawn.counts.reshape(-1, 8)
    assert (copies == copies[:, :1]).all()
    assert copies[:, 0].sum() == data.n_persons > drawn.n_persons
    assert_array_equal(drawn.x, data.take_persons(data.person_ids.get_indexer(drawn.person_ids)).x)


def test_repeating_a_persons_tasks_adds_no_precision():
    """It would, if tasks or rows were drawn."""
    data = study(60)
    twice = pd.concat([data, data.assign(task=data.task + 8)])
    assert_frame_equal(*(fit_logit(data=d).bootstrap(10)[2] for d in (data, twice)), rtol=1e-3)


@pytest.mark.parametrize("person", ["id", None])
def test_spread_is_that_of_the_sandwich(person):
    data = study().assign(task=lambda d: 10 * d.id + d.task)
    results = fit_logit(FORMULA, data, person=person)
    mean, std, estimates = results.bootstrap(300)
    assert estimates.shape == (300, 6)
    assert_allclose(std, results.model.fit(cov_type="cluster").bse, rtol=0.15)
    assert (abs(mean - results.params) < 0.3 * std).all()


def test_constraints_hold_in_every_resample():
    results = fitted("logit").model.fit_constrained("price = -1")
    assert (results.bootstrap(4)[2]["price"] == -1).all()


def test_resamples_without_a_maximum_are_reported():
    data = smc.datasets.big_mac()
    model = smc.ConditionalLogit.from_formula("purchase ~ discount", data, outside_option=True)
    with pytest.warns(smc.EstimationWarning, match="no maximum"):
        estimates = model.fit().bootstrap(30)[2]
    assert 0 < len(estimates.dropna()) < 30
    assert estimates.dropna().abs().max().max() < 15


@may_fail
@pytest.mark.parametrize("name", [n for n in MODELS if MODELS[n][0] != "HierarchicalLogit"])
def test_every_likelihood_model_on_any_number_of_threads(name):
    one, two = (fitted(name).bootstrap(3, n_jobs=n)[2] for n in (1, 2))
    assert_frame_equal(one, two, check_exact=True)
    assert (one.std() > 0).all()


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as local,
        distributed.Client(local) as client,
    ):
        yield client


def on_cluster(client, call):
    """The call's result, having seen that the cluster did the work."""

    def n_done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = n_done()
    with joblib.parallel_config(backend="dask"):
        result = call()
    assert n_done() > before
    return result


@may_fail
@pytest.mark.parametrize("name", ["logit", "mixed", "classes"])
def test_a_dask_cluster_gives_the_same_resamples(cluster, name):
    results = fitted(name)
    expected = results.bootstrap(4)[2]
    found = on_cluster(cluster, lambda: results.bootstrap(4)[2])
    assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.parametrize(("name", "n_starts"), [("mixed", 3), ("classes", 64)])
def test_a_dask_cluster_gives_the_same_starts(cluster, name, n_starts):
    model = fitted(name).model
    expected = model.fit(n_starts=n_starts)
    found = on_cluster(cluster, lambda: model.fit(n_starts=n_starts))
    assert_array_equal(found.params, expected.params)
