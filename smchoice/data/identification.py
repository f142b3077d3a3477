"""Whether the data could, in principle, tell the coefficients apart."""

import numpy as np

from smchoice.arrays import Array, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.data.limits import MAX_VALUE
from smchoice.data.text import in_formula
from smchoice.errors import ChoiceDataError, IdentificationError, a_few

# Below this eigenvalue of the columns' correlations, rounding decides the estimates.
SINGULAR = 1e-12
ROUNDING = 4 * np.finfo(float).eps


def informative_rows(data: ChoiceData) -> Array:
    """The differences from the chosen row, without the tasks of weight zero."""
    has_weight = data.task_weights > 0
    if has_weight.all():
        return data.relative
    return data.relative[:, spread(has_weight, data.task_starts)]


def dependent_columns(gram: Array, noise: Array | float = 0.0) -> Array:
    """Which columns, none of them zero, take part in a linear dependence.

    ``noise`` is the share of each column that is rounding error.
    """
    size = np.sqrt(np.diag(gram))
    values, vectors = np.linalg.eigh(gram / np.outer(size, size))
    is_null = values < SINGULAR + np.sum((vectors.T * noise) ** 2, axis=1)
    return np.linalg.norm(vectors[:, is_null], axis=1) > 1e-4


def _peaks(x: Array) -> Array:
    return np.maximum(x.max(axis=1, initial=0), -x.min(axis=1, initial=0))


def check_identified(data: ChoiceData, names: list[str]) -> None:
    """Refuse columns that are constant within tasks, or collinear within tasks."""
    labels, level = np.array(names, dtype=object), _peaks(data.x)
    is_extreme = (level > MAX_VALUE) | ((level > 0) & (level < 1 / MAX_VALUE))
    if is_extreme.any():
        raise ChoiceDataError(
            f"{a_few(labels[is_extreme])}: values of about {level[is_extreme][0]:.0e} are past the "
            f"limits of {1 / MAX_VALUE:.0e} and {MAX_VALUE:.0e}. Change the units."
        )
    if (level == 0).any():
        raise IdentificationError(
            f"{a_few(labels[level == 0])}: zero in every row in use, so there is nothing to "
            "estimate from. Typically a level, or a combination of levels, is never offered. "
            "Merge it with another, or write the columns that you want one by one, as in "
            "I((alt == 'bus') * time). ('None' rows count as zeros: the intercept stands for them.)"
        )
    differences = informative_rows(data)
    # Arithmetic in a formula can leave differences in the last digits alone.
    noise = ROUNDING * level / np.maximum(_peaks(differences), ROUNDING * level)
    if (noise >= 1).any():
        raise IdentificationError(_explain_constant(data, list(labels[noise >= 1])))
    dependent = dependent_columns(differences @ differences.T, noise)
    if dependent.any():
        culprits = list(labels[dependent])
        advice = " (write 0 + in the formula for the intercept)" if "Intercept" in culprits else ""
        raise IdentificationError(
            f"{a_few(culprits, 20)} are collinear within tasks: one is a combination of the "
            f"others, so their effects cannot be told apart. Leave one out{advice}. A full set of "
            "dummies needs a base level; a variable far from zero may need center()."
        )


def _explain_constant(data: ChoiceData, culprits: list[str]) -> str:
    roles = data.roles
    if (data.set_sizes == 1).all():
        return "Every task has one available alternative, so there is nothing to choose from."
    if roles.outside_option is not False and not data.is_outside.any():
        return (
            f"{roles.outside_option!r}, for outside_option=, flags no available row, so "
            f"{a_few(culprits)} cannot be estimated. Without 'none' rows use outside_option=True."
        )
    variable = culprits[0].split("[")[0]
    advice = (
        "Leave it out, or let it act through an interaction, as in "
        f"C({in_formula(roles.alt or 'alt')}):{variable} or price:{variable}."
    )
    if variable in ("const", "Intercept"):
        advice = "Leave it out: an intercept is identified only against an outside option."
    weighted = " of positive weight" if (data.task_weights == 0).any() else ""
    return (
        f"{a_few(culprits)}: constant within every task{weighted}, so it cannot explain which "
        f"alternative is chosen. {advice}"
    )
