"""Every model, with what it needs to fit the laptop study quickly. To add one, add a line."""

import warnings
from dataclasses import dataclass, field

import pytest

import smchoice as smc
from helpers import FORMULA, PANEL


@dataclass
class Case:
    name: str
    keywords: dict = field(default_factory=dict)
    fit_keywords: dict = field(default_factory=dict)
    # How many standard errors the estimates may move when persons get other draws.
    simulation_error: float = 0.0

    @property
    def label(self):
        extra = {"MixedLogit": "nests", "LatentClassLogit": "random"}.get(self.name)
        return self.name + f" with {extra}" * (extra in self.keywords)

    def build(self, data, formula=FORMULA, **keywords):
        keywords = PANEL | self.keywords | keywords
        return getattr(smc, self.name).from_formula(formula, data, **keywords)

    def fit(self, data, formula=FORMULA, fit_keywords=(), **keywords):
        with warnings.catch_warnings():
            # On a small sample a fit may have doubts, which are not what these tests are about.
            warnings.simplefilter("ignore", smc.EstimationWarning)
            return self.build(data, formula, **keywords).fit(
                **self.fit_keywords | dict(fit_keywords)
            )


NESTED = {"alt": "alt", "nests": {"pair": [1, 2]}}
CROSSED = {"pair": [1, 2], "apart": [2]}
CASES = [
    Case("ConditionalLogit"),
    Case("NestedLogit", NESTED),
    Case("CrossNestedLogit", {"alt": "alt", "nests": CROSSED}),
    Case("MultinomialProbit", {"alt": "alt"}),
    Case("MixedLogit", {"random": ["price"]}, simulation_error=0.1),
    Case("MixedLogit", {"random": ["price"]} | NESTED, simulation_error=0.1),
    Case("LatentClassLogit", {"n_classes": 2}, {"n_starts": 32}),
    Case("LatentClassLogit", {"n_classes": 2, "random": ["price"]}, {"n_starts": 2}, 0.1),
    Case("IndividualLogit"),
    Case("HierarchicalLogit", {"random": ["price"]}, {"n_samples": 30, "n_warmup": 20}, 0.3),
]
LOGIT = CASES[0]


BY_TASK = ["ConditionalLogit", "NestedLogit", "CrossNestedLogit", "MultinomialProbit"]
NO_LIKELIHOOD = ["IndividualLogit", "HierarchicalLogit"]


def every_model(*, but=()):
    """Run a test once for each model, as ``case``."""
    cases = [case for case in CASES if case.name not in but]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.label)
