"""The covariance of a probit's errors: its three forms, their parameters and their normalisation.

Choices depend on it only through each pair's *gap*, the variance of the difference of their two
errors. The gaps do not depend on which alternative is the base.
"""

from typing import Any

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import ChoiceDataError, a_few
from smchoice.estimation.bounds import Bounds
from smchoice.rules.labels import locate_rows
from smchoice.rules.probit.orthant import root_curvature

# The range of a standard deviation in a search, beside the first difference's of 1.
LEAST_SD, MOST_SD = 0.01, 30.0
# Nearer to a singular covariance than this share of a standard deviation, GHK's likelihood has
# bumps of its own, which stop a search and shrink the standard errors.
SMOOTH_SHARE = 0.15
SCATTERED_STARTS = 3


def _gaps_of(cov: Array) -> Array:
    """From covariances of errors, on the first two axes."""
    variances = cov[range(len(cov)), range(len(cov))]
    return variances[:, None] + variances - 2 * cov


class EqualVariances:
    """Independent errors of variance 1/2, whatever their labels.

    Parameters
    ----------
    labels : list
        The alternatives, the base first.
    outside : label or None
        That of the outside option.
    """

    def __init__(self, labels: list[Any], outside: Any):
        self.labels, self.outside = labels, outside
        self.parameters: dict[str, float] = {}

    def codes(self, data: ChoiceData) -> Array:
        """Each row's position in the tables of gaps."""
        return np.zeros(data.n_rows, int)

    def gaps(self, params: Array) -> Array:
        """Each pair's gap. On the diagonal is that of two products of one alternative."""
        return np.ones((1, 1))

    def slopes(self, params: Array) -> Array:
        """The gaps' derivatives, with the parameters last."""
        return np.zeros((1, 1, 0))

    def curvature(self, by_gap: Array) -> Array | float:
        """The Hessian of ``sum(by_gap * gaps)``."""
        return 0.0

    def differences(self, params: Array) -> Array:
        """The covariance of the errors' differences from that of the base."""
        size = max(len(self.labels), 2)
        gaps = self.gaps(params) * (1 - np.eye(size))
        return (gaps[0, 1:, None] + gaps[0, 1:] - gaps[1:, 1:]) / 2

    def floors(self, near: Array | None = None) -> Bounds:
        """What keeps the covariance from being singular; for GHK, ``near`` these parameters."""
        return Bounds(np.empty((0, 0)), np.empty(0), [])

    def ceilings(self) -> Bounds:
        """What keeps the first difference from being nothing beside the others."""
        return EqualVariances.floors(self)

    def scattered_starts(self) -> list[Array]:
        """Further values from which to search."""
        return []

    def features(self) -> dict[str, str]:
        """What each parameter stands for."""
        return {}

    def note(self) -> str:
        """The normalisation, for a summary."""
        return "The errors are independent, and the difference of any two has variance 1."


class OwnVariances(EqualVariances):
    """Independent errors, each alternative with its variance. The first two sum to 1."""

    def __init__(self, labels: list[Any], outside: Any):
        super().__init__(labels, outside)
        self.parameters = {f"var.{label}": 0.5 for label in labels[:1] + labels[2:]}
        self._by_params = np.delete(np.eye(len(labels)), 1, axis=1)
        self._by_params[1, 0], self._constant = -1, np.eye(len(labels))[1]

    def codes(self, data: ChoiceData) -> Array:
        codes = locate_rows(data, self.labels, self.outside, "A probit finds each row's error")
        if (codes < 0).any():
            assert data.alts is not None and data.alt_labels is not None
            new = data.alt_labels[np.unique(data.alts[codes < 0])]
            raise ChoiceDataError(
                f"The probit has no variance for {a_few(new)}, which the fit never saw. Use its "
                f"alternatives, {a_few(self.labels, 20)}, or fit with covariance='equal'."
            )
        return codes

    def gaps(self, params: Array) -> Array:
        variances = self._by_params @ params + self._constant
        return variances[:, None] + variances

    def slopes(self, params: Array) -> Array:
        return self._by_params[:, None] + self._by_params

    def floors(self, near: Array | None = None) -> Bounds:
        least = np.full(len(self.labels), LEAST_SD**2)
        if near is not None:
            gaps = self.gaps(near) + np.diag(np.inf * least)
            least = np.maximum(least, SMOOTH_SHARE**2 * gaps.min(axis=1) / 2)
        meanings = [
            f"the variance of {x!r} at {v:.2g} or more"
            for x, v in zip(self.labels, least, strict=True)
        ]
        return Bounds(self._by_params, least - self._constant, meanings)

    def ceilings(self) -> Bounds:
        meanings = [f"{name} at {MOST_SD**2:g} or less" for name in self.parameters]
        return Bounds(-np.eye(len(meanings)) / MOST_SD**2, -np.ones(len(meanings)), meanings)

    def features(self) -> dict[str, str]:
        return dict.fromkeys(self.parameters, "unequal variances")

    def note(self) -> str:
        return (
            f"The errors are independent. The variances of {self.labels[0]!r}, the base, and of "
            f"{self.labels[1]!r} sum to 1, which sets the scale."
        )


class FullCovariance(OwnVariances):
    """Any covariance ``L L'`` of the differences from the base, with ``L[0, 0] = 1``."""

    def __init__(self, labels: list[Any], outside: Any):
        self.labels, self.outside = labels, outside
        # Positions among all alternatives: the base has a row and a column of zeros.
        self.rows, self.columns = (k[1:] + 1 for k in np.tril_indices(len(labels) - 1))
        self._names = [
            f"chol.{labels[i]}.{labels[j]}" for i, j in zip(self.rows, self.columns, strict=True)
        ]
        start = self._params_for(np.eye(len(labels)))
        self.parameters = dict(zip(self._names, start.tolist(), strict=True))

    def _params_for(self, loadings: Array) -> Array:
        """The parameters of errors that are these sums of standard normals, once rescaled."""
        differences = loadings[1:] - loadings[0]
        root = np.linalg.cholesky(differences @ differences.T)
        return root[self.rows - 1, self.columns - 1] / root[0, 0]

    def scattered_starts(self) -> list[Array]:
        shape = SCATTERED_STARTS, len(self.labels), len(self.labels) + 2
        return list(map(self._params_for, np.random.default_rng(0).normal(size=shape)))

    def _root(self, params: Array) -> Array:
        root = np.zeros((len(self.labels), len(self.labels)))
        root[1, 1], root[self.rows, self.columns] = 1, params
        return root

    def codes(self, data: ChoiceData) -> Array:
        codes = super().codes(data)
        keys = np.sort(
            np.repeat(np.arange(data.n_tasks), data.set_sizes) * len(self.labels) + codes
        )
        if len(twice := keys[1:][np.diff(keys) == 0]):
            raise ChoiceDataError(
                f"Two products are both {self.labels[twice[0] % len(self.labels)]!r}, and a full "
                "covariance does not say how their errors are related. Give each alternative one "
                "product, or fit with covariance='diagonal' or 'equal', where they are independent."
            )
        return codes

    def gaps(self, params: Array) -> Array:
        root = self._root(params)
        return _gaps_of(root @ root.T)

    def slopes(self, params: Array) -> Array:
        half = np.eye(len(self.labels))[:, None, self.rows] * self._root(params)[:, self.columns]
        return _gaps_of(half + half.swapaxes(0, 1))

    def curvature(self, by_gap: Array) -> Array:
        both = by_gap + by_gap.T
        return root_curvature(np.diag(both.sum(axis=1)) - both, self.rows, self.columns)

    def floors(self, near: Array | None = None) -> Bounds:
        diagonal = np.flatnonzero(self.rows == self.columns)
        least = np.full(len(diagonal), LEAST_SD)
        if near is not None:
            gaps = self.gaps(near)
            nearest = [gaps[row, :row].min() for row in self.rows[diagonal]]
            least = np.maximum(least, SMOOTH_SHARE * np.sqrt(nearest))
        meanings = [
            f"{self._names[k]} at {v:.2g} or more" for k, v in zip(diagonal, least, strict=True)
        ]
        return Bounds(np.eye(len(self.rows))[diagonal], least, meanings)

    def ceilings(self) -> Bounds:
        unit = np.eye(len(self.rows)) / MOST_SD
        meanings = 2 * [f"{name} within {MOST_SD:g} of zero" for name in self._names]
        return Bounds(np.vstack([unit, -unit]), -np.ones(len(meanings)), meanings)

    def features(self) -> dict[str, str]:
        return dict.fromkeys(self.parameters, "unequal variances; correlated errors")

    def note(self) -> str:
        return (
            f"chol is the Cholesky factor of the covariance of the errors' differences from "
            f"{self.labels[0]!r}, the base. That of {self.labels[1]!r} has variance 1, which sets "
            "the scale."
        )


FORMS = {"full": FullCovariance, "diagonal": OwnVariances, "equal": EqualVariances}
