"""The cross-nested logit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array, segment_sum, spread
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert
from smchoice.estimation.optimiser import Optimum
from smchoice.models.nested import NestedLogit, NestedResults
from smchoice.quasi_random import sobol
from smchoice.rules.nests import read_nests

FIRST_LAMBDA = 0.7  # At lambdas of 1 the allocations have no effect, so no search can start there.
SCATTERED_STARTS = 8
VAGUE_ALPHA = 0.1  # An allocation with a larger standard error may well have a second maximum.


class CrossNestedResults(NestedResults):
    """The results of a `CrossNestedLogit`: those of a nested logit, and the allocations."""

    def allocations(self) -> pd.DataFrame:
        """The share of each listed alternative in each of its nests, the last included.

        Returns
        -------
        DataFrame
            ``estimate`` and ``se``, indexed by (alternative, nest). An allocation that ends at 0
            or 1 has no standard error.
        """
        nests, size = self.model.specification.rule.nests, self.model.specification.n_utility
        fit, weights = self.estimation, nests.by_params[:-1]
        se = np.sqrt(np.einsum("lp,pq,lq->l", weights, fit.cov[size:, size:], weights).clip(0))
        estimate = nests.allocations(fit.params[size:])[:-1]
        is_held = weights.any(axis=1) & (estimate * (1 - estimate) < 1e-12)
        is_unknown = (weights != 0) @ np.isnan(fit.se[size:]) & (se == 0)
        is_lost = (weights != 0) @ (np.abs(fit.unestimated_directions[size:]) > 1e-3).any(axis=1)
        se[is_held | is_unknown | is_lost] = np.nan
        index = pd.MultiIndex.from_tuples(nests.links, names=["alternative", "nest"])
        return pd.DataFrame({"estimate": estimate, "se": se}, index)


class CrossNestedLogit(NestedLogit):
    r"""The cross-nested logit, in which an alternative may belong to several nests.

    .. math::

        P_j = \sum_k \frac{(\alpha_{jk} e^{V_j})^{1/\lambda_k}}{S_k}
              \frac{S_k^{\lambda_k}}{\sum_l S_l^{\lambda_l}},
        \qquad S_k = \sum_i (\alpha_{ik} e^{V_i})^{1/\lambda_k}

    An alternative's allocations :math:`\alpha_{jk}` to its nests are estimated, and sum to 1.
    The parameters are ``alpha.<alternative>.<nest>``, for all its nests but the last.

    Parameters
    ----------
    endog, exog, task, person, alt, available, outside_option, weights, freq_weights, missing
        See `from_formula`, which is the usual way in. ``alt`` is required.
    nests, shared_lambda
        As in `NestedLogit`, but a label may be listed in several nests.

    Examples
    --------
    >>> model = smc.CrossNestedLogit.from_formula(
    ...     "choice ~ alt + gc + ttme", smc.datasets.travel_mode(), task="task", alt="alt",
    ...     nests={"far": ["car", "train"], "public": ["train", "bus"]}, shared_lambda=True,
    ... )
    >>> print(model.fit().allocations())
    """

    title = "Cross-Nested Logit"
    results_class = CrossNestedResults

    def _read_keywords(
        self, *, nests: Mapping[Any, Any], shared_lambda: bool = False
    ) -> dict[str, Any]:
        return read_nests(self.choices, nests, shared_lambda, may_cross=True)

    @property
    def _is_alpha(self) -> Array:
        return np.isin(self.exog_names, self._rule.nests.alpha_names)

    @property
    def floors(self) -> Array:
        return np.where(self._is_alpha, 0, -np.inf)

    def _first_start(self, logit: Array) -> Array:
        return self._rescaled(logit, FIRST_LAMBDA)

    def _further_starts(self, logit: Array, first: Optimum, space: Space) -> list[Array]:
        """Scattered lambdas and allocations too, unless the data settle the allocations well."""
        starts, nests = super()._further_starts(logit, first, space), self._rule.nests
        variances = np.diag(invert(-first.evaluation.hessian, space.basis).matrix)
        is_settled = (variances[self._is_alpha] < VAGUE_ALPHA**2).all()
        is_inside = not len(self._bounds.reached(first.params, space))
        if self._is_usual(first) and is_settled and is_inside:
            return starts
        n_lambdas = len(nests.lambda_names)
        for point in sobol(n_lambdas + len(nests.nest_of), SCATTERED_STARTS, seed=0):
            lambdas, shares = 0.2 + 0.8 * point[:n_lambdas], 0.02 + point[n_lambdas:] ** 2
            shares /= spread(segment_sum(shares, nests.link_starts), nests.link_starts)
            start = self._rescaled(logit, FIRST_LAMBDA)
            start[self._is_lambda], start[self._is_alpha] = lambdas, shares[nests.constant == 0]
            starts.append(start)
        return starts
