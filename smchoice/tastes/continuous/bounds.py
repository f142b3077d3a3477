"""Keeping standard deviations positive where constraints make their signs matter.

The likelihood is the same if a column of the covariance's root changes sign, so a free search may
end anywhere and be mirrored. Under ``chol.b.a = 0.8`` the mirror image breaks the constraint.
The bound at zero is then real, and is met by the active-set method.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError
from smchoice.estimation.constraints import Space
from smchoice.estimation.optimiser import Optimum
from smchoice.tastes.continuous.parameters import Mixing

Result = TypeVar("Result")


def with_positive_sds(
    search: Callable[[Array, Space], tuple[Array, float, Result]],
    start: Array,
    space: Space,
    mixing: Mixing,
) -> tuple[Result, list[int]]:
    """The best result whose mirror image meets the constraints, and the sds held at zero for it.

    ``search(start, space)`` gives the parameters before mirroring, their log-likelihood, and
    its result.
    """
    held: list[int] = []
    candidates = []
    while True:
        params, loglike, result = search(start, space)
        start = params * mixing.signs(params)
        if space.allows(start):
            candidates.append((loglike, result, held))
            return max(candidates, key=lambda candidate: candidate[0])[1:]
        # There may be a second maximum on the right side of the bound.
        other, loglike, result = search(space.nearest(start), space)
        if space.allows(other * mixing.signs(other)):
            candidates.append((loglike, result, held))
        columns = mixing.entries[:, 1]
        culprits = [
            k
            for k in mixing.diagonal.tolist()
            if params[k] < 0 and not space.allows(np.where(columns == columns[k], -params, params))
        ]
        worst = min(culprits, key=lambda k: params[k] * space.scales[k])
        if space.is_fixed[worst]:
            raise ChoiceDataError(
                f"The constraints make {mixing.param_names[worst]!r} negative, which a standard "
                "deviation cannot be."
            )
        held, space = [*held, worst], space.fixing([worst], [0.0])


def refit_positive(
    refit: Callable[[Array, Space, str], Optimum],
    start: Array,
    space: Space,
    method: str,
    mixing: Mixing,
) -> Optimum:
    """The nearby maximum that ``refit`` finds, with no negative sd."""

    def run(start: Array, space: Space) -> tuple[Array, float, Optimum]:
        optimum = refit(start, space, method)
        return optimum.params, optimum.evaluation.loglike, optimum

    return with_positive_sds(run, start, space, mixing)[0]
