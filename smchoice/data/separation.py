"""Separation: a direction in which the logit likelihood rises for ever.

Write ``d`` for a rejected alternative's attributes less the chosen one's. The data are
separated if some ``b`` has ``d @ b <= 0`` for every ``d``, and ``< 0`` for at least one
(Albert and Anderson 1984). Finding ``b`` is a linear programme.
"""

import re
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from smchoice.arrays import Array, combine, segment_max, spread
from smchoice.data import columns
from smchoice.data.choice_data import ChoiceData
from smchoice.data.identification import informative_rows
from smchoice.data.sparse import compressed
from smchoice.errors import SeparationError, a_few

TOLERANCE = 1e-9
ROUNDING = 1e-14  # A difference this much smaller than its column's largest is a tie.
ROWS_A_ROUND = 500
MOST_TO_PRUNE = 30


def separating_direction(differences: Any) -> Array | None:
    """A direction that separates, with few variables in it, or None if there is none.

    ``differences`` has the shape (columns, rows).
    """
    scaled, units = _in_typical_units(compressed(differences))
    # A column of one sign separates by itself, as a level that is never chosen does.
    direction = _has(scaled < 0) * 1.0 - _has(scaled > 0)
    found = direction if direction.any() else _solve(scaled.tocsc())
    return None if found is None else found / units


def _has(flags: Any) -> Array:
    return flags.sum(axis=1) > 0


def _in_typical_units(differences: Any) -> tuple[Any, Array]:
    """The same problem with entries of order one, so that one tolerance suits them all."""
    entries, (n_columns, n_rows) = differences.tocoo(), differences.shape
    size, peak = np.abs(entries.data), abs(differences).max(axis=1).toarray().ravel()
    differs = size > ROUNDING * peak[entries.row]
    column, row, values = entries.row[differs], entries.col[differs], entries.data[differs]
    # Not the largest value: beside one outlier, every other row would pass for a tie.
    logs, counts = (np.bincount(column, x, n_columns) for x in (np.log(size[differs]), None))
    units, largest = np.exp(logs / counts.clip(1)), np.ones(n_rows)
    values = values / units[column]
    np.maximum.at(largest, row, np.abs(values))
    return sparse.csr_array((values / largest[row], (column, row)), differences.shape), units


def _solve(scaled: Any) -> Array | None:
    total, n_more = scaled.sum(axis=1), max(ROWS_A_ROUND, 10 * scaled.shape[0])
    # Few rows bind, so start from a handful and add those that the solution violates.
    rows = np.unique(np.linspace(0, scaled.shape[1] - 1, n_more).astype(int))
    while True:
        bounds = sparse.vstack([scaled[:, rows].T, sparse.csr_array(total[None])])
        solution = linprog(
            np.ones(2 * len(total)),  # The sum of |b|, with b split by sign.
            A_ub=sparse.hstack([bounds, -bounds]),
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
            return direction
        rows = np.append(rows, violated[np.argsort(-excess[violated])[:n_more]])


def _prune(differences: Any, direction: Array) -> Array:
    """The direction without the variables that merely ride along."""
    is_joint = _has(differences > 0) & _has(differences < 0)
    suspects = np.flatnonzero(is_joint & (direction != 0))
    for k in suspects if len(suspects) <= MOST_TO_PRUNE else []:
        others = np.setdiff1d(np.flatnonzero(direction), [k])
        if direction[k] and len(others):
            fewer = separating_direction(differences[others])
            if fewer is not None:
                direction = np.zeros(len(direction))
                direction[others] = fewer
    return direction


def check_not_separated(data: ChoiceData, names: list[str], basis: Array | None = None) -> None:
    """Refuse separated data, naming the variables. ``basis`` spans the directions allowed."""
    differences = compressed(informative_rows(data))
    if data.amounts is not None:  # No direction may lower any of the chosen rows.
        differences = sparse.hstack(
            [differences, -compressed(informative_rows(data, data.amounts > 0))], "csr"
        )
    if basis is None or basis.shape[0] == basis.shape[1]:
        basis = np.eye(len(names))
    else:
        basis = np.where(np.abs(basis) * data.scales[:, None] > 100 * ROUNDING, basis, 0)
        differences = compressed(basis.T) @ differences
    direction = separating_direction(differences)
    if direction is None:
        return
    direction = basis @ _prune(differences, direction)
    culprits = np.flatnonzero(direction)
    runaways = [f"{names[k]!r} to {'+' if direction[k] > 0 else '-'}infinity" for k in culprits]
    runaways[10:] = [f"{len(runaways) - 10:,} more"] if len(runaways) > 10 else []
    loss = np.where(
        spread(data.task_weights > 0, data.task_starts), -combine(data.relative, direction), 0
    )
    is_ruled_out = loss > 1000 * TOLERANCE * np.median(loss[loss > ROUNDING * loss.max()])
    raise SeparationError(
        "The data are separated, so no estimates exist: the fit improves for ever as it sends "
        f"{', '.join(runaways)}, which rules alternatives out for certain in "
        f"{data.name_tasks(np.flatnonzero(segment_max(is_ruled_out, data.task_starts)))}. "
        f"{_explain(data, [names[k] for k in culprits], is_ruled_out)}"
    )


def _explain(data: ChoiceData, culprits: list[str], is_ruled_out: Array) -> str:
    """The cause in the data's terms: a base level has no coefficient to be named by."""
    if data.is_outside[is_ruled_out].all() and not data.responses[data.is_outside].any():
        return "The outside option is never chosen. Fit the model without it."
    chosen = data.source[data.responses * spread(data.task_weights, data.task_starts) > 0]
    ruled_out = data.source[is_ruled_out & ~data.is_outside]
    for name, values in data.frame.items():
        as_levels = rf"(?<!\w){re.escape(str(name))}(?!\w)[^:]*\["
        if any(re.search(as_levels, culprit) for culprit in culprits):
            levels = set(columns.plain(values, ruled_out).unique().tolist())
            if levels and not levels & set(values.iloc[chosen[chosen >= 0]].unique().tolist()):
                return (
                    f"In {name!r}, {a_few(sorted(levels, key=str))} is never chosen. Merge it "
                    "with another level, remove its rows, or leave the variable out."
                )
    return (
        "Typically a level is never or always chosen, or a variable gives the answer away. Merge "
        "the level with another, remove its rows, or leave the variable out."
    )
