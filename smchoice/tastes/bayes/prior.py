"""The prior of the hierarchical logit's population, with its conjugate update."""

from dataclasses import dataclass

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.tastes.bayes.inverse_wishart import InverseWishart
from smchoice.tastes.bayes.parameters import PopulationParameters

# The default prior, in units of utility for a typical difference between alternatives.
MEAN_SD, HALF_T_SCALE = 10.0, 4.0
# The same for the logarithm of a lognormal coefficient.
LOG_MEAN_SD, LOG_HALF_T_SCALE = 3.0, 1.0
# A correlation r has density (1 - r^2)^(df / 2 - 1). With 2, which is uniform, weak data lend too
# much weight to extreme correlations, and persons' intervals come out short.
HALF_T_DF = 5.0


@dataclass(frozen=True)
class Prior:
    """Either prior in one form, computed for many chains at once.

    The means are normal, with ``centre`` and ``precision``, to which the random coefficients add
    ``mean_precision * inv(W)``. Each block of the covariance ``W`` is inverse Wishart with ``df``
    and ``scale``. Given ``half_t``, the scale is instead diagonal and itself random, so that the
    standard deviations are half-t with those scales (Huang and Wand's construction).
    """

    layout: PopulationParameters
    centre: Array
    precision: Array
    mean_precision: float
    df: Array
    scale: Array
    half_t: Array | None

    @classmethod
    def of(
        cls, given: InverseWishart | None, layout: PopulationParameters, data: ChoiceData
    ) -> "Prior":
        """The prior that the keyword asks for; ``data`` has the utility's derivatives."""
        mixing, random = layout.mixing, layout.random
        scales = data.scales
        second = data.gram / (data.n_rows - data.n_tasks)
        units = np.outer(scales, scales)
        # With the design's own correlations, collinear columns may have large, opposite effects.
        cov = MEAN_SD**2 * np.linalg.inv(second / units)
        is_log = layout.signs != 0
        is_apart = is_log.copy()
        is_apart[random] |= given is not None
        linear = np.ix_(~is_apart, ~is_apart)
        precision = np.zeros_like(cov)
        precision[linear] = np.linalg.inv(cov[linear]) * units[linear]
        if given is not None:
            df, scale = given.resolve(mixing.random_names)
            # A block of an inverse Wishart is one too, with fewer degrees of freedom.
            dfs = df - len(random) + layout.block_size
            kappa = given.mean_precision
            return cls(layout, 0 * scales, precision, kappa, dfs, scale * layout.blocks, None)
        precision[is_log, is_log] = LOG_MEAN_SD**-2
        centre = np.where(is_log, -np.log(scales), 0.0)
        half_t = np.where(is_log, LOG_HALF_T_SCALE, HALF_T_SCALE / scales)[random]
        dfs = HALF_T_DF + layout.block_size - 1
        return cls(layout, centre, precision, 0.0, dfs, 0.0 * layout.blocks, half_t)

    def _rates(self, inverse: Array) -> Array:
        """Given ``W``, the half-t prior's scales are gammas with these rates."""
        assert self.half_t is not None
        return 0.5 * ((inverse * inverse).sum(axis=1) + 1 / (HALF_T_DF * self.half_t**2))

    def log_density(self, params: Array) -> tuple[Array, Array]:
        """The log density of the means and the Cholesky entries, and its gradient."""
        layout = self.layout
        mean, root = layout.split(params)
        inverse, diagonal = np.linalg.inv(root), params[:, layout.diagonal]
        by_mean = (self.centre - mean) @ self.precision
        powers = self.df + 1 + layout.rank + (self.mean_precision > 0)
        value = 0.5 * (by_mean * (mean - self.centre)).sum(axis=1) - np.log(abs(diagonal)) @ powers
        if self.half_t is None:
            standard = inverse @ mean[:, layout.random, None]
            spread = inverse @ self.scale @ inverse.mT
            spread += self.mean_precision * standard * standard.mT
            value -= 0.5 * np.trace(spread, axis1=1, axis2=2)
            by_mean[:, layout.random] -= self.mean_precision * (inverse.mT @ standard)[..., 0]
        else:
            rates, shapes = self._rates(inverse), (self.df + 1) / 2
            value -= np.log(rates) @ shapes
            spread = (inverse * (shapes / rates)[:, None]) @ inverse.mT
        gradient = layout.join(by_mean, inverse.mT @ spread)
        gradient[:, layout.diagonal] -= powers / diagonal
        return value, gradient

    def update(
        self, params: Array, moments: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Gibbs draws of the covariance and then of the means, given the persons' coefficients.

        ``moments`` is the sum over persons of ``(z, 1) (z, 1)'``. Working with ``z`` keeps the
        matrices near the identity. Returns the new parameters and, laid out like them, the map
        from each ``z`` to the one that now gives the same coefficients.
        """
        layout, random, kappa = self.layout, self.layout.random, self.mean_precision
        mean, root = layout.split(params)
        inverse, n_persons = np.linalg.inv(root), moments[0, -1, -1]
        standard = inverse @ mean[:, random, None]
        if self.half_t is None:
            spread = inverse @ self.scale @ inverse.mT + kappa * standard * standard.mT
        else:
            gammas = rng.standard_gamma((self.df + 1) / 2, root.shape[:2])
            spread = (inverse * (gammas / self._rates(inverse))[:, None]) @ inverse.mT
        scatter = np.linalg.cholesky((moments[:, :-1, :-1] + spread) * layout.blocks)
        # Bartlett's decomposition, in the order that gives the inverse Wishart's lower root.
        df = self.df + n_persons + (kappa > 0) - layout.block_size + 1 + layout.rank
        bartlett = rng.standard_normal(root.shape) * layout.below
        np.einsum("cjj->cj", bartlett)[:] = np.sqrt(rng.chisquare(df, root.shape[:2]))
        shrink = bartlett @ np.linalg.inv(scatter)

        tightness = shrink.mT @ shrink
        precision = (n_persons + kappa) * tightness
        precision += root.mT @ self.precision[random][:, random] @ root
        slope = tightness @ (moments[:, -1, :-1, None] - kappa * standard)
        slope += root.mT @ ((self.centre - mean) @ self.precision)[:, random, None]
        slope += np.linalg.cholesky(precision) @ rng.standard_normal(slope.shape)
        shift = np.linalg.solve(precision, slope)

        new_mean, offset = mean.copy(), np.zeros_like(mean)
        new_mean[:, random] += (root @ shift)[..., 0]
        offset[:, random] = -(shrink @ shift)[..., 0]
        return layout.join(new_mean, root @ np.linalg.inv(shrink)), layout.join(offset, shrink)
