"""The laptop specification, other programs' results, and finite differences."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FORMULA = "choice ~ brand + ram + screen + price"
PANEL = {"task": "task", "person": "id"}
RANDOM = ["brand[T.Apple]", "ram[T.32]", "price"]

REFERENCE = os.environ.get("SMCHOICE_REFERENCE")
NO_REFERENCE = "SMCHOICE_REFERENCE does not name the folder of reference data"


def reference_csv(name):
    if not REFERENCE:
        pytest.skip(NO_REFERENCE)
    return pd.read_csv(Path(REFERENCE, name))


def _cases(file):
    return json.loads(Path(REFERENCE, file).read_text())


def reference_case(name, file="cases.json"):
    if not REFERENCE:
        pytest.skip(NO_REFERENCE)
    return next(case for case in _cases(file) if case["name"] == name)


def reference_cases(keep, file="cases.json"):
    """Parameters for a test: each case that ``keep`` accepts."""
    if not REFERENCE:
        return [pytest.param(None, marks=pytest.mark.skip(reason=NO_REFERENCE))]
    return [pytest.param(case, id=case["name"]) for case in _cases(file) if keep(case)]


def case_model(model, case, **keywords):
    data = reference_csv(case["data"])
    if "subset" in case:
        data = data.query(case["subset"])
    keywords = PANEL | {"alt": "alt", "available": case.get("availability")} | keywords
    return model.from_formula(case["formula"], data, **keywords)


def assert_matches(found, expected, rtol=1e-6, atol=0):
    """Compare a Series with a dict, by name."""
    assert sorted(found.index) == sorted(expected)
    np.testing.assert_allclose(found[list(expected)], list(expected.values()), rtol, atol)


def derivative(function, params, step=1e-5):
    """Central differences, with the parameters on the last axis."""
    params = np.asarray(params, dtype=float)
    moves = step * np.eye(len(params))
    slopes = [(function(params + move) - function(params - move)) / (2 * step) for move in moves]
    return np.moveaxis(np.array(slopes), 0, -1)


def assert_exact_derivatives(model, params, tolerance=1e-6, step=1e-5):
    for exact, function in [(model.score_obs, model.loglikeobs), (model.hessian, model.score)]:
        expected = derivative(function, params, step)
        np.testing.assert_allclose(exact(params), expected, atol=tolerance * np.abs(expected).max())
    np.testing.assert_allclose(model.score_obs(params).sum(0), model.score(params), atol=1e-8)
    assert model.loglikeobs(params).sum() == pytest.approx(model.loglike(params))


def choose(data, utility, seed=0):
    """The data with the choices that these utilities and Gumbel errors give."""
    noisy = pd.Series(utility + np.random.default_rng(seed + 1).gumbel(size=len(data)), data.index)
    return data.assign(choice=1 * (noisy == noisy.groupby([data.id, data.task]).transform("max")))


def panel_with(tastes, n_tasks=10, n_alts=3, binary=(), seed=0):
    """Choices by persons whose coefficients on x0, x1, ... are the rows of ``tastes``."""
    tastes = np.asarray(tastes, float)
    cells = np.indices((len(tastes), n_tasks, n_alts)).reshape(3, -1).T
    data = pd.DataFrame(cells, columns=["id", "task", "alt"])
    x = np.random.default_rng(seed).normal(size=(len(data), tastes.shape[1]))
    x[:, binary] = x[:, binary] > 0
    data = data.join(pd.DataFrame(x).add_prefix("x"))
    return choose(data, (x * tastes[data.id]).sum(axis=1), seed)


def ragged_tasks(n_tasks, n_alts, seed=0, offered=0.75):
    """Tasks that each offer some of the alternatives, with columns x and y and logit choices."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(np.indices((n_tasks, n_alts)).reshape(2, -1).T, columns=["task", "alt"])
    data = data[rng.random(len(data)) < offered].assign(id=0)
    data[["x", "y"]] = rng.normal(size=(len(data), 2))
    return choose(data, data.x - 0.5 * data.y, seed)


def assert_matches_richer(results, case, tolerance=1e-5):
    """A fit has a case's log-likelihood, and its estimates and errors to a share of the latter."""

    def ours(name):
        kind, *parts = re.split("[:.]", name)
        if kind in ("lambda", "alpha", "chol"):
            return ".".join([kind, *(parts[::-1] if kind == "chol" else parts)])
        return name

    case = case | case.get("polished", {})
    params, se = (pd.Series(case[key]).rename(ours) for key in ("params", "se"))
    assert sorted(results.params.index) == sorted(params.index)
    assert results.llf == pytest.approx(case["loglike"], abs=1e-6)
    np.testing.assert_allclose((results.params - params) / se, 0, atol=tolerance)
    np.testing.assert_allclose(results.bse[se.index], se, rtol=tolerance)
