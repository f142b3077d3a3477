"""A design of many dummies gives what the full array gives, without ever being one."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import smchoice as smc
from helpers import ragged_tasks
from smchoice import matrices
from smchoice.data.formula import design
from smchoice.data.sparse import SparseDesign

pytestmark = pytest.mark.filterwarnings("ignore::smchoice.EstimationWarning")


def study(n_alts=12, offered=0.6):
    data = ragged_tasks(900, n_alts, offered=offered)
    return data.assign(id=data.task // 3, income=np.cos(data.task // 3), region=data.task % 2)


def build(formula, data, model=smc.ConditionalLogit, **keywords):
    return model.from_formula(formula, data, task="task", person="id", alt="alt", **keywords)


def answers(fit, data):
    tables = [
        fit.params,
        fit.bse,
        fit.predict(data),
        fit.shares(),
        fit.elasticities("x"),
        fit.wtp("x"),
    ]
    return np.concatenate([np.ravel(table) for table in tables])


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("C(alt) + x", {}),
        ("x + C(alt, Sum) * income + offset(y)", {"weights": "region"}),
        ("C(alt):C(region) + x", {"outside_option": True}),
        ("C(alt) + x", {"response": "counts"}),
        ("C(alt) + x", {"wtp_space": "y", "scale": "~ region"}),
        ("C(alt) + x", {"model": smc.NestedLogit, "nests": {"pair": [0, 1]}}),
        ("C(alt) + x", {"model": smc.MixedLogit, "random": ["x"], "n_draws": 64}),
    ],
)
def test_the_same_as_the_full_array(formula, keywords, monkeypatch):
    data = study()
    data = data[data.alt != data.task % 12] if "outside_option" in keywords else data
    data = data.assign(choice=data.choice + (data.y > 1.5)) if "response" in keywords else data
    full = build(f"choice ~ {formula}", data, **keywords).fit(cov_type="cluster")
    monkeypatch.setattr(design, "MANY_DUMMIES", 1)
    monkeypatch.setattr(matrices, "LARGE", 1)
    model = build(f"choice ~ {formula}", data, **keywords)
    assert isinstance(model.choices.x, SparseDesign)
    assert_allclose(model.exog, full.exog)
    fit = pickle.loads(pickle.dumps(model.fit(cov_type="cluster")))
    assert_allclose(answers(fit, data), answers(full, data), rtol=1e-4, atol=1e-7)


def test_the_logit_never_fills_in_the_zeros(monkeypatch):
    data = study(n_alts=60, offered=0.05)
    monkeypatch.delattr(SparseDesign, "full")
    fit = build("choice ~ C(alt) + x", data).fit()
    assert fit.predict(data).sum() == pytest.approx(fit.nobs)
    assert (fit.shares().se > 0).all() and "clustered" in str(fit.summary())
    never = data.task[(data.alt == 0) & (data.choice == 1)]
    with pytest.raises(smc.SeparationError, match="0 is never chosen"):
        build("choice ~ C(alt) + x", data[~data.task.isin(never)]).fit()
    with pytest.raises(smc.IdentificationError, match="collinear"):
        build("choice ~ C(alt) + I(alt % 2)", data).fit()
