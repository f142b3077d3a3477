"""Getting near the maximum of a likelihood that is far from concave."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from smchoice.arrays import Array
from smchoice.estimation.likelihood import Evaluation
from smchoice.estimation.optimiser import Optimum, Search, check_start, is_finite, newton_step


def _best_move(slope: Array, curvature: Array, radius: float) -> Array:
    """The maximum of the quadratic model within the radius, along its principal axes."""
    if curvature[0] > 0 and np.linalg.norm(slope / curvature) <= radius:
        return slope / curvature
    lifted = curvature - min(curvature[0], 0)
    dampings = (np.linalg.norm(slope) / radius + 1e-12) * np.geomspace(1e-6, 1, 120)
    moves = slope / (lifted + dampings[:, None])
    move = moves[np.argmax(np.linalg.norm(moves, axis=1) <= 1.0001 * radius)]
    if curvature[0] < 0:  # At a saddle the slope is no guide, so use up the radius.
        move[0] = np.copysign(np.sqrt(max(radius**2 - move[1:] @ move[1:], 0)), slope[0])
    return move


def trust_region(
    evaluate: Callable[[Array], Evaluation],
    start: Array,
    search: Search,
    metric: Callable[[Array], Array],
    tolerance: float,
) -> Optimum:
    """Climb by steps no longer than the quadratic model has lately been good for.

    ``metric(params)`` measures a step's squared length. ``evaluate`` may be a little noisy. The
    search ends ``tolerance`` standard errors from the maximum, after one more step that it does
    not evaluate.
    """
    basis, params, at, radius = search.space.basis, start, evaluate(start), 1.5
    check_start(at)
    for iteration in range(search.maxiter or 0):
        step, lengths = newton_step(at, search.space), metric(params)
        if (
            step.is_concave
            and step.distance < tolerance
            and step.change @ lengths @ step.change < 0.25
        ):
            return Optimum(params + step.change, at, True, iteration + 1)
        curvature, axes = linalg.eigh(-basis.T @ at.hessian @ basis, basis.T @ lengths @ basis)
        slope = at.score @ basis @ axes
        move = _best_move(slope, curvature, radius)
        promised, length = slope @ move - curvature @ move**2 / 2, np.linalg.norm(move)
        if promised < 0.01 * tolerance**2:
            return Optimum(params, at, False, iteration)
        moved = params + basis @ axes @ move
        trial = evaluate(moved)
        delivered = (trial.loglike - at.loglike) / promised if is_finite(trial) else -np.inf
        if delivered < 0.25:
            radius = length / 2.5
        elif delivered > 0.7:
            radius = max(radius, 1.6 * length)
        if delivered > 0:
            params, at = moved, trial
            if search.callback is not None:
                search.callback(params)
    return Optimum(params, at, False, search.maxiter or 0)
