"""Discrete choice models in the style of statsmodels."""

import importlib
from typing import TYPE_CHECKING, Any

from smchoice import datasets
from smchoice.errors import (
    ChoiceDataError,
    EstimationWarning,
    IdentificationError,
    SeparationError,
)
from smchoice.models.conditional import ConditionalLogit
from smchoice.models.custom import maximize_likelihood
from smchoice.results.base import Results
from smchoice.rules.base import ChoiceRule
from smchoice.utility.base import Utility

if TYPE_CHECKING:
    from smchoice.analysis.comparison import compare, lr_test
    from smchoice.data.reshape import explode_ranks, join_design, wide_to_long
    from smchoice.models.cross_nested import CrossNestedLogit
    from smchoice.models.hierarchical import HierarchicalLogit
    from smchoice.models.individual import IndividualLogit
    from smchoice.models.latent_class import LatentClassLogit
    from smchoice.models.mixed import MixedLogit
    from smchoice.models.nested import NestedLogit
    from smchoice.models.probit import MultinomialProbit
    from smchoice.report.table import table
    from smchoice.tastes.bayes.inverse_wishart import InverseWishart

__version__ = "0.1.0"

__all__ = [
    "ChoiceDataError",
    "ChoiceRule",
    "ConditionalLogit",
    "CrossNestedLogit",
    "EstimationWarning",
    "HierarchicalLogit",
    "IdentificationError",
    "IndividualLogit",
    "InverseWishart",
    "LatentClassLogit",
    "MixedLogit",
    "MultinomialProbit",
    "NestedLogit",
    "SeparationError",
    "Utility",
    "compare",
    "datasets",
    "explode_ranks",
    "join_design",
    "load",
    "lr_test",
    "maximize_likelihood",
    "table",
    "wide_to_long",
]

load = Results.load

# These wait until they are used, since numba in particular takes a while to import.
_LAZY = {
    "CrossNestedLogit": "models.cross_nested",
    "HierarchicalLogit": "models.hierarchical",
    "IndividualLogit": "models.individual",
    "InverseWishart": "tastes.bayes.inverse_wishart",
    "LatentClassLogit": "models.latent_class",
    "MixedLogit": "models.mixed",
    "MultinomialProbit": "models.probit",
    "NestedLogit": "models.nested",
    "compare": "analysis.comparison",
    "explode_ranks": "data.reshape",
    "join_design": "data.reshape",
    "lr_test": "analysis.comparison",
    "table": "report.table",
    "wide_to_long": "data.reshape",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'smchoice' has no attribute {name!r}")
    return getattr(importlib.import_module(f"smchoice.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
