"""The models on which every method for decisions is tested, and a market to test them in."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest

import smchoice as smc
from helpers import FORMULA, PANEL, RANDOM

LOGNORMAL = {"brand[T.Apple]": "normal", "price": "neg_lognormal"}

# A name, then the class, its keywords and those of fit.
MODELS = {
    "logit": ("ConditionalLogit", {}, {}),
    "logit in WTP space": ("ConditionalLogit", {"wtp_space": "price"}, {}),
    "logit with an outside option": ("ConditionalLogit", {"outside_option": True}, {}),
    "nested": ("NestedLogit", {"nests": {"first two": [1, 2]}}, {}),
    "cross-nested": (
        "CrossNestedLogit",
        {"nests": {"first": [1, 2], "last": [2, 3]}},
        {"constraints": "lambda.first = 0.7, alpha.2.first = 0.4"},
    ),
    "probit": ("MultinomialProbit", {}, {}),
    "mixed": ("MixedLogit", {"random": RANDOM}, {}),
    "mixed with a lognormal price": ("MixedLogit", {"random": LOGNORMAL}, {}),
    "mixed and nested": (
        "MixedLogit",
        {"random": ["brand[T.Apple]"], "nests": {"first two": [1, 2]}},
        {},
    ),
    "mixture": ("LatentClassLogit", {"n_classes": 2, "random": ["brand[T.Apple]"]}, {}),
    "classes": ("LatentClassLogit", {"n_classes": 2, "membership": "~ income + region"}, {}),
    "hierarchical": ("HierarchicalLogit", {"random": LOGNORMAL}, {"n_samples": 70, "n_warmup": 30}),
}

every_model = pytest.mark.parametrize("name", MODELS)


def market():
    products = {"brand": ["Dell", "Apple", "Acer"], "ram": [16, 32, 8], "screen": [15, 13, 13]}
    return pd.DataFrame(products | {"price": [1.4, 2.1, 0.9], "alt": [1, 2, 3]}, ["ours", "b", "a"])


def study(n_persons=150):
    """Part of the laptop study, with variables that describe the person."""
    data = smc.datasets.laptops().query(f"id <= {n_persons}")
    return data.assign(income=1.0 + data.id % 4, region=np.where(data.id % 3, "south", "north"))


def fit_logit(formula=FORMULA, data=None, **keywords):
    data = study() if data is None else data
    keywords = PANEL | {"alt": "alt"} | keywords
    return smc.ConditionalLogit.from_formula(formula, data, **keywords).fit()


@cache
def fitted(name):
    model, keywords, fit_keywords = MODELS[name]
    data = study()
    if keywords.get("outside_option"):
        data = data[data.alt != (data.id + data.task) % 3 + 1]
    model = getattr(smc, model).from_formula(FORMULA, data, **PANEL, alt="alt", **keywords)
    with warnings.catch_warnings():
        # The study has no nests and no classes, and the chains are short.
        warnings.filterwarnings("ignore", ".*(lambda|class.*at zero|have not mixed)")
        return model.fit(**fit_keywords)


def offered(products, persons):
    """A market as long data: one task for each of these persons."""
    return persons.merge(products.rename_axis("product").reset_index(), how="cross").assign(task=1)


def predicted_shares(results, products, conditional=False):
    """A market's shares from `predict` alone."""
    data = offered(products, study()[["id", "income", "region"]].drop_duplicates())
    return results.predict(data, conditional).groupby(data["product"]).mean()[products.index]
