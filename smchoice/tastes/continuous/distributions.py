"""The distributions that a coefficient can have.

Each is ``link(location + spread * shape(z))`` for a standard normal ``z``. The compiled formulas
for links and shapes are in `smchoice.tastes.continuous.kernels.transform`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from smchoice.tastes.continuous.kernels import transform

# The mean, median, standard deviation and share above zero, from the location and the spread.
Description = tuple[Any, Any, Any, Any]


def _normal(location: Any, spread: float) -> Description:
    return location, location, spread, ndtr(location / spread)


def _lognormal(location: Any, spread: float) -> Description:
    mean = np.exp(location + spread**2 / 2)
    return mean, np.exp(location), mean * np.sqrt(np.expm1(spread**2)), 1.0


def _neg_lognormal(location: Any, spread: float) -> Description:
    mean, median, sd, _ = _lognormal(location, spread)
    return -mean, -median, sd, 0.0


def _censored_normal(location: Any, spread: float) -> Description:
    ratio = np.clip(location / spread, -1e3, 1e3)
    above, below, density = ndtr(ratio), ndtr(-ratio), np.exp(-(ratio**2) / 2) / np.sqrt(2 * np.pi)
    variance = above + ratio**2 * above * below + ratio * density * (below - above) - density**2
    mean = location * above + spread * density
    return mean, np.maximum(location, 0), spread * np.sqrt(np.maximum(variance, 0)), above


def _uniform(location: Any, spread: float) -> Description:
    return location, location, spread / np.sqrt(3), np.clip((1 + location / spread) / 2, 0, 1)


def _triangular(location: Any, spread: float) -> Description:
    tail = np.maximum(1 - abs(location) / spread, 0) ** 2 / 2
    return location, location, spread / np.sqrt(6), np.where(location > 0, 1 - tail, tail)


@dataclass(frozen=True)
class Distribution:
    """A family of distributions.

    Attributes
    ----------
    describe : callable
        The mean, median, standard deviation and share above zero.
    meaning : str
        What the parameters are, where that is not a mean and a standard deviation.
    sign : int
        The only sign that the coefficient can have; 0 if either.
    """

    name: str
    describe: Callable[[Any, float], Description]
    meaning: str = ""
    shape: int = transform.NORMAL
    link: int = transform.IDENTITY
    sign: int = 0

    @property
    def is_logarithmic(self) -> bool:
        """Whether the parameters are those of a logarithm, and so free of units."""
        return self.link in (transform.EXPONENTIAL, transform.NEGATIVE_EXPONENTIAL)

    @property
    def is_bounded(self) -> bool:
        """Whether the spread is the half-width of the range."""
        return self.shape != transform.NORMAL

    def share_above(self, level: Any, location: Any, spread: float) -> Any:
        """The share of coefficients that exceed a level."""
        if self.is_logarithmic:
            gap = location - np.log(np.maximum(self.sign * level, 1e-300))
            return ndtr(self.sign * gap / spread)
        above = self.describe(location - level, spread)[3]
        return np.where(level < 0, 1.0, above) if self.link == transform.CENSORED else above


_OF_LOGARITHM = "and its rows describe the normal v, whose zero means a size of one, not no effect"
_HALF_WIDTH = "its sd. row is the half-width of the range"

DISTRIBUTIONS = {
    distribution.name: distribution
    for distribution in [
        Distribution("normal", _normal),
        Distribution(
            "lognormal",
            _lognormal,
            f"it is exp(v), {_OF_LOGARITHM}",
            link=transform.EXPONENTIAL,
            sign=1,
        ),
        Distribution(
            "neg_lognormal",
            _neg_lognormal,
            f"it is -exp(v), {_OF_LOGARITHM}",
            link=transform.NEGATIVE_EXPONENTIAL,
            sign=-1,
        ),
        Distribution(
            "censored_normal",
            _censored_normal,
            "its rows describe the normal v, and the coefficient is max(v, 0)",
            link=transform.CENSORED,
            sign=1,
        ),
        Distribution("zero_mean_normal", _normal, "an error component, whose mean is 0"),
        Distribution("uniform", _uniform, _HALF_WIDTH, shape=transform.UNIFORM),
        Distribution("triangular", _triangular, _HALF_WIDTH, shape=transform.TRIANGULAR),
    ]
}
