"""The prior of the hierarchical logit's population."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.specification import Specification
from smchoice.tastes.bayes.attributes import attribute_basis
from smchoice.tastes.bayes.inverse_wishart import InverseWishart
from smchoice.tastes.bayes.parameters import PopulationParameters

# Scales, in units of utility for a typical difference between alternatives: of a normal prior on a
# mean, of the Cauchy prior on the means, and of an attribute's spread over persons.
MEAN_SD, CAUCHY_SCALE, SPREAD = 10.0, 1.0, 1.25
# The same for the logarithm of a lognormal coefficient.
LOG_MEAN_SD, LOG_SPREAD = 3.0, 1.0
# A variance is SPREAD^2 times an F variate with these degrees of freedom. A first of 1 gives the
# half-t of Huang and Wand, whose mode at zero makes persons' intervals too short in small studies.
# A correlation r has density (1 - r^2)^(df / 2 - 1) in the second, and a uniform one does the same.
SCALE_DF, WISHART_DF = 2.0, 5.0
# In a large block the second grows. Were it fixed, the prior would favour ever more nearly singular
# covariances, under which persons' intervals are too short. Weakly correlated tastes call for about
# 1 a coefficient, and strongly correlated ones for about 0.5.
DF_PER_COEFFICIENT = 0.75


class Locations(NamedTuple):
    """The prior of the locations: normal, with precision ``normal + weight * cauchy``.

    The weight is chi-squared with one degree of freedom, so the ``n_cauchy`` locations that it
    touches are jointly Cauchy, as in Zellner and Siow's prior. A wide normal on many means would
    favour large ones by sheer volume, and so inflate the scale of utility where data are sparse.
    """

    centre: Array
    normal: Array
    cauchy: Array
    n_cauchy: int

    def _distance(self, locations: Array) -> Array:
        return 1 + ((locations - self.centre) @ self.cauchy * (locations - self.centre)).sum(axis=1)

    def precision(self, locations: Array, rng: np.random.Generator | None = None) -> Array:
        """For each row of locations, at a draw of the weight given them, or else at its mean."""
        df = self.n_cauchy + 1
        weight = (rng.chisquare(df, len(locations)) if rng else df) / self._distance(locations)
        return self.normal + weight[:, None, None] * self.cauchy

    def log_density(self, locations: Array) -> tuple[Array, Array]:
        """With the weight integrated out, and its gradient."""
        gap, distance, df = self.centre - locations, self._distance(locations), self.n_cauchy + 1
        pull = gap @ self.normal
        value = -0.5 * ((pull * gap).sum(axis=1) + df * np.log(distance))
        return value, pull + df / distance[:, None] * (gap @ self.cauchy)


@dataclass(frozen=True)
class Prior:
    """Either prior in one form.

    The covariance of the random coefficients is ``W = U D V D U'``. Here ``U`` is ``basis``, and
    each block of ``V`` is inverse Wishart with ``df`` and the identity for its scale. ``D`` is
    diagonal, with one entry for all the columns of an attribute, whose square is gamma.

    To the prior of the ``locations``, the means of the random
    coefficients, at the ``average`` traits, add the precision ``mean_precision * inv(W)``.

    Attributes
    ----------
    membership : ndarray, shape (random coefficients, attributes)
        Which attribute each column of the basis belongs to. With no attributes, ``D`` is 1.
    """

    layout: PopulationParameters
    locations: Locations
    mean_precision: float
    average: Array
    df: Array
    basis: Array
    membership: Array

    @classmethod
    def of(
        cls,
        given: InverseWishart | None,
        layout: PopulationParameters,
        specification: Specification,
        data: ChoiceData,
        typical: Array,
    ) -> "Prior":
        """The prior that the keyword asks for, in the units at some ``typical`` coefficients."""
        random, utility, is_log = layout.random, specification.utility, layout.signs != 0
        slopes = specification.linearised(data, typical)
        second = slopes.gram / (slopes.n_rows - slopes.n_tasks)
        average = layout.with_constant(data.person_traits).mean(axis=0)
        # A parameter inside the utility has no natural zero, and may be far from it.
        is_inner = np.isin(layout.mixing.names, list(utility.parameters))
        locations = _of_locations(layout, slopes, second, is_inner, typical, given is None)
        if given is not None:
            df, scale = given.resolve(layout.mixing.random_names)
            # A block of an inverse Wishart is one too, with fewer degrees of freedom.
            dfs, basis = df - len(random) + layout.block_size, scale * layout.blocks
            covariance = dfs, np.linalg.cholesky(basis), np.zeros((len(random), 0))
            return cls(layout, locations, given.mean_precision, average, *covariance)
        names = layout.mixing.random_names
        mixing = layout.mixing
        pooled = [mixing.names[k] for k in mixing.correlated if mixing.random[k] == "normal"]
        basis, numbers = attribute_basis(utility.design, names, pooled, second[random][:, random])
        basis = np.where(is_log[random], LOG_SPREAD * np.eye(len(random)), SPREAD * basis)
        spare = np.maximum(WISHART_DF, DF_PER_COEFFICIENT * layout.block_size)
        dfs, membership = spare + layout.block_size - 1, np.eye(numbers.max() + 1)[numbers]
        return cls(layout, locations, 0.0, average, dfs, basis, membership)

    @property
    def spare_df(self) -> Array:
        """The degrees of freedom of each variance in ``V``, taken alone."""
        return self.df - self.layout.block_size + 1

    @cached_property
    def gamma(self) -> tuple[float, Array]:
        """The shape and the rate of each square in ``D``."""
        spare = self.spare_df @ self.membership
        return SCALE_DF / 2, SCALE_DF / 2 * self.membership.sum(axis=0) / spare

    @property
    def bartlett_df(self) -> Array:
        """If ``inv(V) = S'S``, with ``S`` lower-triangular, those of the chi on its diagonal."""
        return self.spare_df + self.layout.rank

    def diagonal(self, scales: Array) -> Array:
        """The diagonal of ``D`` for each row of the attributes' scales, as a column."""
        return (1 + (scales - 1) @ self.membership.T)[..., None]


def _of_locations(
    layout: PopulationParameters,
    slopes: ChoiceData,
    second: Array,
    is_inner: Array,
    typical: Array,
    is_default: bool,
) -> Locations:
    """Zellner's g-prior, which follows any recoding of the columns or of the persons' traits."""
    scales, is_log = slopes.scales, layout.signs != 0
    traits = layout.with_constant(slopes.person_traits)
    # The user's prior covers the random coefficients' means, which leaves only their shifts.
    is_covered = np.isin(np.arange(layout.size), layout.random) & (not is_default)
    is_plain = ~is_log & ~is_inner & np.isin(np.arange(layout.size), layout.rows)
    joint = second * np.outer(is_plain, is_plain) * (is_covered[:, None] == is_covered)
    apart = np.diag(np.where(is_log, LOG_MEAN_SD**-2, is_inner * (scales / MEAN_SD) ** 2))
    centre = typical * is_inner
    size = np.where(layout.signs * centre > 0, abs(centre), 1 / scales)
    centre = np.where(is_log, np.log(size), centre)[layout.rows] * (layout.columns == 0)

    average = traits.mean(axis=0)[layout.columns] * is_covered[layout.rows]
    moments = (traits.T @ traits / len(traits))[np.ix_(layout.columns, layout.columns)]
    moments -= np.outer(average, average)
    apart, joint = (x[np.ix_(layout.rows, layout.rows)] * moments for x in (apart, joint))
    if is_default:
        return Locations(centre, apart, joint / CAUCHY_SCALE**2, is_plain[layout.rows].sum())
    return Locations(centre, apart + joint / MEAN_SD**2, 0 * joint, 0)
