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
from smchoice.results.saving import Saved

if TYPE_CHECKING:
    from smchoice.models.mixed import MixedLogit

__version__ = "0.1.0"

__all__ = [
    "ChoiceDataError",
    "ConditionalLogit",
    "EstimationWarning",
    "IdentificationError",
    "MixedLogit",
    "SeparationError",
    "datasets",
    "load",
    "maximize_likelihood",
]

load = Saved.load

# These wait until they are used, since numba in particular takes a while to import.
_LAZY = {
    "HierarchicalLogit": "models.hierarchical",
    "IndividualLogit": "models.individual",
    "InverseWishart": "estimation.priors",
    "LatentClassLogit": "models.latent_class",
    "MixedLogit": "models.mixed",
    "NestedLogit": "models.nested",
    "compare": "analysis.comparison",
    "explode_ranks": "data.reshape",
    "lr_test": "analysis.comparison",
    "wide_to_long": "data.reshape",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'smchoice' has no attribute {name!r}")
    return getattr(importlib.import_module(f"smchoice.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
