"""Profile-likelihood confidence intervals."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from smchoice.arrays import Array
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert
from smchoice.estimation.likelihood import Evaluation
from smchoice.estimation.optimiser import Optimum
from smchoice.parallel import in_threads

Refit = Callable[[Array, Space], Optimum]


def profile_intervals(
    refit: Refit, params: Array, at: Evaluation, space: Space, alpha: float, floors: Array
) -> Array:
    """For each parameter, the values that a likelihood-ratio test at level ``alpha`` accepts.

    ``refit(start, space)`` maximises within a space. No limit goes below ``floors``, and one
    that the likelihood never reaches is infinite.
    """
    critical = stats.norm.isf(alpha / 2)
    cov = invert(-at.hessian, space.basis)

    def limit(k: int, side: int) -> float:
        if space.is_fixed[k] or cov.is_flat[k]:
            return np.nan if cov.is_flat[k] else params[k]
        se, follow = np.sqrt(cov.matrix[k, k]), cov.matrix[k] / cov.matrix[k, k]
        furthest = params[k] - floors[k] if side < 0 else np.inf
        inside, outside, distance, start = 0.0, np.inf, critical * se, params
        # The root of the deviance is nearly linear in the parameter, so Newton's method suits.
        for _ in range(40):
            distance = min(distance, furthest)
            value = params[k] + side * distance
            best = refit(start + follow * (value - start[k]), space.fixing([k], [value]))
            root = np.sqrt(max(2 * (at.loglike - best.evaluation.loglike), 0))
            if root < critical and distance == furthest:
                return floors[k]
            inside, outside = (distance, outside) if root < critical else (inside, distance)
            slope = -side * (best.evaluation.score @ follow) / max(root, 1e-8)
            proposal = distance + (critical - root) / slope if slope > 0 else np.inf
            if abs(root - critical) < 1e-3 and slope > 0:
                return params[k] + side * proposal
            if not inside < proposal < min(outside, 4 * distance):
                proposal = min((inside + outside) / 2, 4 * distance)
            distance, start = proposal, best.params
        return side * np.inf if np.isinf(outside) else params[k] + side * distance

    ends = [(k, side) for k in range(len(params)) for side in (-1, 1)]
    return np.reshape(list(in_threads(lambda end: limit(*end), ends)), (-1, 2))
