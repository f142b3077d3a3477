"""Profile-likelihood confidence intervals."""

from collections.abc import Callable

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert
from smchoice.estimation.optimiser import Optimum
from smchoice.parallel import in_threads

Refit = Callable[[Array, Space], Optimum]
# In standard errors or natural units. A limit that lies further out is taken to be infinite.
FAR = 1e4


def profile_limits(
    refit: Refit,
    optimum: Optimum,
    space: Space,
    ends: list[tuple[int, int]],
    critical: Array,
    floors: Array,
) -> list[float]:
    """Limits of the values that a likelihood-ratio test accepts.

    Each end is a parameter's position and a side, -1 or 1. ``critical`` is, for each parameter,
    the root of the likelihood ratio at its limits. ``refit(start, space)`` maximises within a
    space. No limit goes below ``floors``, and one that the likelihood never reaches is infinite.
    """
    params, at = optimum.params, optimum.evaluation
    cov = invert(-at.hessian, space.basis).matrix

    def limit(k: int, side: int, critical: float) -> float:
        if space.is_fixed[k]:
            return params[k]
        is_curved = cov[k, k] > 0
        se = min(np.sqrt(cov[k, k]), 10 / space.scales[k]) if is_curved else 1 / space.scales[k]
        follow = cov[k] / cov[k, k] if is_curved else np.eye(len(cov))[k]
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
            if root < critical and distance > FAR * max(se, 1 / space.scales[k]):
                return side * np.inf
            inside, outside = (distance, outside) if root < critical else (inside, distance)
            slope = -side * (best.evaluation.score @ follow) / max(root, 1e-8)
            proposal = distance + (critical - root) / slope if slope > 0 else np.inf
            if abs(root - critical) < 1e-3 and slope > 0:
                return params[k] + side * proposal
            if not inside < proposal < min(outside, 4 * distance):
                proposal = min((inside + outside) / 2, 4 * distance)
            distance, start = proposal, best.params
        return side * np.inf if np.isinf(outside) else params[k] + side * distance

    return list(in_threads(lambda end: limit(*end, critical[end[0]]), ends))
