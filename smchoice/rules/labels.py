"""Finding rows by their alternative, for the rules whose errors depend on it."""

from typing import Any

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.data.text import locate
from smchoice.errors import ChoiceDataError


def outside_label(data: ChoiceData) -> Any:
    """The outside option's label; None unless there is exactly one."""
    if data.alts is None or data.alt_labels is None:
        return None
    codes = np.unique(data.alts[data.is_outside])
    return data.alt_labels.tolist()[codes[0]] if len(codes) == 1 else None


def locate_rows(data: ChoiceData, labels: list[Any], outside: Any, purpose: str) -> Array:
    """Each row's position among the labels, or -1. Any outside option goes by ``outside``."""
    if data.alts is None or data.alt_labels is None:
        raise ChoiceDataError(
            f"{purpose} from its label, and these data have no labels. Add the column that was "
            "given as alt=."
        )
    found = locate(data.alt_labels.tolist(), labels)[data.alts]
    found[data.is_outside] = labels.index(outside) if outside in labels else -1
    return found
