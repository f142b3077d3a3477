"""A log-likelihood and its derivatives at one point."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smchoice.arrays import Array, combine

# How much to compute: each order includes those before it.
VALUE, SCORE, HESSIAN = 0, 1, 2


@dataclass(frozen=True)
class Evaluation:
    """The units' log-likelihoods and scores, unweighted, and the weighted total's Hessian.

    Derivatives above the order asked for hold nothing of use.
    """

    weights: Array
    loglikeobs: Array
    score_obs: Array
    hessian: Array

    @cached_property
    def loglike(self) -> float:
        # NumPy's own sum, unlike BLAS's dot product, does not depend on the number of threads.
        return float(np.sum(self.weights * self.loglikeobs))

    @cached_property
    def score(self) -> Array:
        return combine(self.score_obs, self.weights)


Likelihood = Callable[[Array, int], Evaluation]
