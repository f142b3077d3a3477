"""Whether the data could, in principle, tell the coefficients apart."""

import numpy as np

from smchoice.arrays import Array, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import IdentificationError, a_few

# Below this eigenvalue of the columns' correlations, rounding decides the estimates.
SINGULAR = 1e-12


def informative_rows(data: ChoiceData) -> Array:
    """The differences from the chosen row, without the tasks of weight zero."""
    has_weight = data.task_weights > 0
    if has_weight.all():
        return data.relative
    return data.relative[:, spread(has_weight, data.task_starts)]


def dependent_columns(gram: Array) -> Array:
    """Which columns, none of them zero, take part in a linear dependence."""
    size = np.sqrt(np.diag(gram))
    values, vectors = np.linalg.eigh(gram / np.outer(size, size))
    return np.linalg.norm(vectors[:, values < SINGULAR], axis=1) > 1e-4


def check_identified(data: ChoiceData, names: list[str]) -> None:
    """Refuse columns that are constant within tasks, or collinear within tasks."""
    differences = informative_rows(data)
    gram = differences @ differences.T
    # Arithmetic in a formula can leave differences in the last digits alone.
    level = np.sqrt(np.einsum("kr,kr->k", data.x, data.x))
    constant = np.sqrt(np.diag(gram)) <= 4 * np.finfo(float).eps * level
    if constant.any():
        culprits = [names[k] for k in np.flatnonzero(constant)]
        variable = culprits[0].split("[")[0]
        raise IdentificationError(
            f"{a_few(culprits)}: constant within every task, so it cannot explain which "
            "alternative is chosen. Leave it out, or let it act through an interaction, as in "
            f"C({data.roles.alt or 'alt'}):{variable} or price:{variable}."
        )
    dependent = dependent_columns(gram)
    if dependent.any():
        culprits = [names[k] for k in np.flatnonzero(dependent)]
        advice = " (write 0 + in the formula for the intercept)" if "Intercept" in culprits else ""
        raise IdentificationError(
            f"{a_few(culprits, 20)} are collinear within tasks: one is a combination of the "
            f"others, so their effects cannot be told apart. Leave one out{advice}."
        )
