"""Separation: a direction in which the logit likelihood rises for ever.

Write ``d`` for a rejected alternative's attributes less the chosen one's. The data are
separated if some ``b`` has ``d @ b <= 0`` for every ``d``, and ``< 0`` for at least one
(Albert and Anderson 1984). Finding ``b`` is a linear programme.
"""

import numpy as np
from scipy.optimize import linprog

from smchoice.arrays import Array, segment_max
from smchoice.data.choice_data import ChoiceData
from smchoice.data.identification import informative_rows
from smchoice.errors import SeparationError

TOLERANCE = 1e-9
ROWS_A_ROUND = 500


def separating_direction(differences: Array) -> Array | None:
    """A direction that separates, with few variables in it, or None if there is none.

    ``differences`` has the shape (columns, rows), and no column is all zeros.
    """
    size = np.abs(differences).max(axis=1)
    scaled = differences / size[:, None]
    total = scaled.sum(axis=1)
    # Few rows bind, so start from a handful and add those that the solution violates.
    rows = np.unique(np.linspace(0, scaled.shape[1] - 1, ROWS_A_ROUND).astype(int))
    while True:
        bounds = np.vstack([scaled[:, rows].T, total])
        solution = linprog(
            np.ones(2 * len(scaled)),  # The sum of |b|, with b split by sign.
            A_ub=np.hstack([bounds, -bounds]),
            b_ub=np.append(np.zeros(len(rows)), -max(np.abs(total).max(), 1)),
            options={"primal_feasibility_tolerance": TOLERANCE / 10},
        )
        if solution.x is None:
            return None
        direction = np.subtract(*solution.x.reshape(2, -1))
        direction[np.abs(direction) < TOLERANCE * np.abs(direction).max()] = 0
        excess = direction @ scaled
        violated = np.setdiff1d(np.flatnonzero(excess > TOLERANCE), rows)
        if not len(violated):
            return direction / size
        rows = np.append(rows, violated[np.argsort(-excess[violated])[:ROWS_A_ROUND]])


def check_not_separated(data: ChoiceData, names: list[str], basis: Array | None = None) -> None:
    """Refuse separated data, naming the variables. ``basis`` spans the directions allowed."""
    differences = informative_rows(data)
    direction = separating_direction(differences if basis is None else basis.T @ differences)
    if direction is None:
        return
    direction = direction if basis is None else basis @ direction
    effect = direction * data.scales
    runaways = [
        f"{names[k]!r} to {'+' if effect[k] > 0 else '-'}infinity"
        for k in np.flatnonzero(np.abs(effect) > 1e-6 * np.abs(effect).max())
    ]
    gain = segment_max(-direction @ data.relative, data.task_starts)
    raise SeparationError(
        "The data are separated, so no estimates exist: the fit improves for ever as it sends "
        f"{', '.join(runaways)}, which rules alternatives out for certain in "
        f"{data.name_tasks(np.flatnonzero(gain > 1e-6 * gain.max()))}. Typically a level is never "
        "or always chosen. Merge it with another, remove its rows, or leave the variable out."
    )
