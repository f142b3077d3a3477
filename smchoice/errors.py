"""Errors and warnings, and the pieces of wording that they share."""

import difflib
import inspect
import numbers
import os
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any


class ChoiceDataError(ValueError):
    """The data or the specification cannot be used as given."""


class IdentificationError(ChoiceDataError):
    """No amount of such data could tell some coefficients apart."""


class SeparationError(ChoiceDataError):
    """Some variables predict choices perfectly, so the likelihood has no maximum."""


class KeywordError(ChoiceDataError, TypeError):
    """A keyword is unknown, or a required one is missing."""


class EstimationWarning(UserWarning):
    """The fit ended, but part of it should not be taken at face value."""


def warn(message: str, category: type[Warning] = EstimationWarning) -> None:
    """Warn, pointing at the user's line rather than at ours."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def a_few(items: Iterable[Any], limit: int = 5) -> str:
    """The first few items as a user would type them, and how many more there are."""
    items = list(items)
    shown = ", ".join(repr(x.item() if hasattr(x, "item") else x) for x in items[:limit])
    return shown + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def did_you_mean(name: Any, valid: Iterable[Any]) -> str:
    """A sentence that offers the nearest valid name, or failing that the valid names."""
    folded = {str(option).strip().casefold(): option for option in valid}
    nearest = difflib.get_close_matches(str(name).strip().casefold(), folded, n=1)
    if nearest:
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Choose from {a_few(folded.values(), 15)}."


def check_option(keyword: str, value: Any, valid: Collection[Any]) -> None:
    """Refuse a value that is not one of the valid ones."""
    if value not in list(valid):
        raise ChoiceDataError(f"{keyword}={value!r} is not known. {did_you_mean(value, valid)}")


def check_keywords(given: Iterable[str], valid: Collection[str]) -> None:
    """Refuse a keyword that is not one of the valid ones."""
    for keyword in given:
        if keyword not in valid:
            raise KeywordError(f"There is no keyword {keyword!r}. {did_you_mean(keyword, valid)}")


def check_count(keyword: str, value: Any, lowest: int, highest: int) -> int:
    """The value as an integer, if it is a whole number within the limits."""
    is_number = hasattr(value, "__float__") and not isinstance(value, bool)
    if not (is_number and lowest <= value <= highest and value == int(value)):
        raise ChoiceDataError(
            f"{keyword}={value!r} must be a whole number from {lowest} to the limit of {highest:,}."
        )
    return int(value)


def check_alpha(alpha: float) -> None:
    """Refuse a significance level outside (0, 1)."""
    if not isinstance(alpha, numbers.Real):
        raise ChoiceDataError(f"alpha must be a number. Pass a {type(alpha).__name__} by keyword.")
    if not 0 < alpha < 1:
        raise ChoiceDataError(f"alpha={alpha!r} must lie between 0 and 1: 0.05 gives 95%.")


def as_list(keyword: str, values: Any) -> list[Any]:
    """One value or several, as a list. A dict is refused, since its values would be lost."""
    if isinstance(values, Mapping):
        raise ChoiceDataError(f"For {keyword} give a list, not a dict: its values have no meaning.")
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
