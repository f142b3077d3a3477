"""Moving the alternatives' constants until the model gives known shares (Train 2009, ch. 2)."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from smchoice.analysis.derived import jacobian
from smchoice.analysis.scenario import Scenario
from smchoice.arrays import Array
from smchoice.data.study import Study
from smchoice.data.text import locate
from smchoice.errors import ChoiceDataError, a_few
from smchoice.parallel import in_threads

NOTE = (
    "The constants are calibrated to known shares. Their errors take those shares as exact, and "
    "the parameters are no longer where the likelihood or the posterior put them."
)


class Calibration(NamedTuple):
    """A change in the parameters, and how an error in them carries over with the shares held.

    ``correction`` gives the further change that would bring nearby shares to the known ones.
    """

    shift: Array
    transform: Array
    correction: Callable[[Array], Array]


def read_targets(shares: Any, scenario: Scenario) -> Array:
    """The known share of each product. That of an outside option may be left to follow."""
    labels = scenario.product_labels
    if not isinstance(shares, pd.Series | dict):
        raise ChoiceDataError(f"Give the shares as a Series or a dict, labelled {a_few(labels)}.")
    shares = pd.Series(shares, dtype=float)
    found = locate(shares.index, labels)
    if (found < 0).any() or len(set(found)) < len(found):
        raise ChoiceDataError(
            f"The shares are labelled {a_few(shares.index)}, but the alternatives {a_few(labels)}."
        )
    targets = np.full(len(labels), np.nan)
    targets[found] = shares
    for outside in np.setdiff1d(scenario.products[scenario.data.is_outside], found):
        targets[outside] = 1 - shares.sum()
    is_offered = np.bincount(scenario.products, scenario.row_shares, len(labels)) > 0
    if (is_wrong := is_offered & ~(targets > 0)).any():
        raise ChoiceDataError(
            f"{a_few(labels[is_wrong])} needs a share above zero: no finite constant gives less. "
            "To rule an alternative out, remove its rows."
        )
    if abs(np.nansum(targets) - 1) > 1e-6:
        raise ChoiceDataError(
            f"The shares sum to {np.nansum(targets):.7g}, not to 1. Divide them by their sum."
        )
    return np.nan_to_num(targets) / np.nansum(targets)


def constants(study: Study, names: list[str], variables: list[Any], barred: Any) -> Array:
    """For each constant, a column that says which parameters move with it: one in each class."""
    design = study.design
    own = [
        name
        for name, recipe in zip(design.names, design.recipes, strict=False)
        if name not in barred
        and all(v in variables for code in recipe for v in design.factors[code].variables)
    ]
    plain = np.array([re.sub(r"^class\d+\.", "", name) for name in names])
    return (
        np.array([plain == name for name in own if name in plain], float).reshape(-1, len(names)).T
    )


def calibrate(
    shares_at: Callable[[Array], Array], targets: Array, moves: Array, se: Array, constraints: Array
) -> Calibration:
    """Newton's method on the log-shares. ``shares_at`` takes a change in the parameters."""
    if len(constraints) and moves.size:
        moves = moves @ linalg.null_space(constraints @ moves)
    is_used, amounts = targets > 0, np.zeros(moves.shape[1])

    def misses(shares: Array) -> Array:
        return np.log(shares[is_used].clip(1e-300) / targets[is_used])

    def gaps(shift: Array) -> Array:
        return misses(shares_at(shift))

    def slopes() -> Array:
        return jacobian(lambda a: gaps(moves @ a), amounts, np.full(len(amounts), 0.1))

    by_constants = slopes() if len(amounts) else np.zeros((is_used.sum(), 1))
    if (rank := np.linalg.matrix_rank(by_constants, 1e-6)) < is_used.sum() - 1:
        raise ChoiceDataError(
            f"To meet {is_used.sum()} shares the model needs {is_used.sum() - 1} constants that "
            f"are free to move, and here it has {rank}. Fit it with alt= and the term C(alt). If "
            "the alternatives are another variable's levels, give the shares' index its name."
        )
    gap = gaps(moves @ amounts)
    for _ in range(100):
        if np.abs(gap).max() < 1e-10:
            break
        step = np.linalg.lstsq(by_constants, -gap, rcond=1e-7)[0]
        for _ in range(30):
            if np.linalg.norm(trial := gaps(moves @ (amounts + step))) < np.linalg.norm(gap):
                break
            step /= 2
        else:
            break
        amounts, gap = amounts + step, trial
        by_constants = slopes()
    if not np.abs(gap).max() < 1e-10:
        raise ChoiceDataError(
            "No constants give these shares. Is an alternative offered too seldom to reach its own?"
        )
    # An error in the other parameters is met by the constants, so that the shares stay.
    shift, response = moves @ amounts, -moves @ np.linalg.pinv(by_constants, 1e-7)
    transform = np.eye(len(se)) + response @ jacobian(gaps, shift, se)
    return Calibration(shift, transform, lambda shares: response @ misses(shares))


def corrections_of_draws(draws: Array, correction_at: Callable[[Array], Array]) -> Array:
    """What each posterior draw still needs once it is calibrated to first order.

    Shares at every draw would take too long, so a regression on some of them gives the rest. Its
    curved terms are straight far out, lest they overshoot in a heavy tail.
    """
    z = (draws - draws.mean(axis=0)) / draws.std(axis=0).clip(1e-300)
    terms = np.column_stack([np.ones(len(z)), z, np.hypot(1, z)])
    some = np.random.default_rng(0).permutation(len(z))[: max(8 * terms.shape[1], 200)]
    needed = np.array(list(in_threads(correction_at, draws[some])))
    fitted = terms @ np.linalg.lstsq(terms[some], needed, rcond=1e-6)[0]
    return fitted - fitted.mean(axis=0)
