"""The mixed logit's parameter vector: which entry means what."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError, a_few, as_list, check_option
from smchoice.estimation.constraints import Space
from smchoice.tastes.continuous.distributions import DISTRIBUTIONS, Distribution
from smchoice.tastes.continuous.kernels.transform import (
    IDENTITY,
    LARGEST_EXPONENT,
    Mixture,
)

MAX_RANDOM = 50
MAX_COEFFICIENTS = 300


@dataclass(frozen=True)
class Mixing:
    """Which coefficients vary over persons, and how.

    The underlying values are ``v = mean + loadings @ t``, with a column of loadings for each
    random coefficient. The parameters are the means, in design order; then ``sd.<name>`` for
    each independent coefficient; then ``chol.<row>.<column>`` for the correlated ones, by rows.

    Attributes
    ----------
    names : list of str
        All the coefficients.
    random : dict
        The distribution's name for each random coefficient, by position.
    correlated : list of int
        The positions of those that are correlated, in the order of the Cholesky factor.
    """

    names: list[str]
    random: dict[int, str]
    correlated: list[int]

    @classmethod
    def parse(
        cls,
        names: list[str],
        positions: Callable[[str, str], list[int]],
        random: Any,
        correlated: Any,
    ) -> "Mixing":
        """From the keywords. ``positions(name, keyword)`` finds a column or a whole term."""
        if isinstance(random, pd.Series) and random.index.dtype.kind != "i":
            random = random.to_dict()
        if not isinstance(random, Mapping):
            random = dict.fromkeys(as_list("random=", random), "normal")
        chosen: dict[int, str] = {}
        # A column's own entry overrides that of its term.
        for name in sorted(random, key=lambda name: -len(positions(name, "random="))):
            check_option("distribution", random[name], DISTRIBUTIONS)
            chosen |= dict.fromkeys(positions(name, "random="), random[name])
        if not chosen:
            raise ChoiceDataError(
                "random= names no coefficient. Without one, use ConditionalLogit."
            )
        if len(chosen) > MAX_RANDOM or len(names) > MAX_COEFFICIENTS:
            raise ChoiceDataError(
                f"The model has {len(names)} coefficients, {len(chosen)} of them random; the "
                f"limits are {MAX_COEFFICIENTS} and {MAX_RANDOM}."
            )
        if isinstance(correlated, bool | np.bool_ | None):
            joint = set(chosen) if correlated else set()
        else:
            listed = as_list("correlated=", correlated)
            joint = {k for name in listed for k in positions(name, "correlated=")}
        unfit = [k for k in joint if k not in chosen or DISTRIBUTIONS[chosen[k]].is_bounded]
        if unfit:
            raise ChoiceDataError(
                f"{a_few(names[k] for k in sorted(unfit))} cannot be correlated: only random "
                "coefficients that are normal, lognormal or censored normal can. List those in "
                "correlated=."
            )
        return cls(names, dict(sorted(chosen.items())), sorted(joint) * (len(joint) > 1))

    def keywords(self) -> dict[str, Any]:
        """What `parse` needs to make it again."""
        random = {self.names[k]: family for k, family in self.random.items()}
        return {"random": random, "correlated": [self.names[k] for k in self.correlated]}

    @cached_property
    def log_signs(self) -> Array:
        """For each coefficient, its sign if it is lognormal, and otherwise 0."""
        families = map(self.distribution_of, range(len(self.names)))
        return np.array([f.sign if f and f.is_logarithmic else 0 for f in families])

    def features(self) -> dict[str, str]:
        """What each sd stands for, in words that are the same in any model that has it."""
        spreads = (f"a {family} spread in {self.names[k]}" for k, family in self.random.items())
        return dict(zip(np.array(self.param_names)[self.diagonal].tolist(), spreads, strict=True))

    def distribution_of(self, position: int) -> Distribution | None:
        """A coefficient's distribution; None if it is fixed."""
        return DISTRIBUTIONS[self.random[position]] if position in self.random else None

    @property
    def random_names(self) -> list[str]:
        return [self.names[k] for k in self.random]

    @cached_property
    def entries(self) -> Array:
        """For each parameter, its row and column in ``[loadings, mean]``."""
        column = {k: j for j, k in enumerate(self.random)}
        means = [(k, len(column)) for k in range(len(self.names))]
        sds = [(k, j) for k, j in column.items() if k not in self.correlated]
        joint = self.correlated
        roots = [(k, column[m]) for row, k in enumerate(joint) for m in joint[: row + 1]]
        return np.array(means + sds + roots, dtype=np.int64)

    @property
    def param_names(self) -> list[str]:
        return self.names + [
            f"chol.{self.names[k]}.{self.random_names[j]}"
            if k in self.correlated
            else f"sd.{self.names[k]}"
            for k, j in self.entries[len(self.names) :]
        ]

    @cached_property
    def diagonal(self) -> Array:
        """For each random coefficient, the position of its sd or of its diagonal Cholesky entry."""
        pairs = self.entries.tolist()
        return np.array([pairs.index([k, j]) for j, k in enumerate(self.random)])

    def unpack(self, params: Array) -> tuple[Array, Array]:
        """The means and the loadings."""
        table = np.zeros((len(self.names), len(self.random) + 1))
        table[tuple(self.entries.T)] = params
        return table[:, -1].copy(), table[:, :-1].copy()

    def pack(self, mean: Array, loadings: Array) -> Array:
        """Undo `unpack`."""
        return np.column_stack([loadings, mean])[tuple(self.entries.T)]

    @cached_property
    def _kinds(self) -> tuple[Array, Array]:
        families = {k: DISTRIBUTIONS[name] for k, name in self.random.items()}
        links = [families[k].link if k in families else IDENTITY for k in range(len(self.names))]
        return np.array([family.shape for family in families.values()]), np.array(links)

    def mixture(self, params: Array) -> Mixture:
        """The distribution at these parameters, for the kernels."""
        return Mixture(*self.unpack(params), *self._kinds)

    def covariance(self, params: Array) -> Array:
        """The covariance of the random coefficients' underlying normals."""
        loadings = self.unpack(params)[1][list(self.random)]
        return loadings @ loadings.T

    def signs(self, params: Array) -> Array:
        """For each parameter, -1 if its column of loadings has a negative diagonal, else 1.

        Multiplying by these leaves the distribution as it is, with no negative sd.
        """
        return np.append(np.where(params[self.diagonal] < 0, -1.0, 1.0), 1)[self.entries[:, 1]]

    def scales(self, coefficient_scales: Array) -> Array:
        """The parameters' natural units, from those of the coefficients."""
        return np.where(self.log_signs, 1.0, coefficient_scales)[self.entries[:, 0]]

    def within_reach(self, params: Array) -> Array:
        """A start with no lognormal so far out that the likelihood has no slope there."""
        limit = np.where(self.log_signs[self.entries[:, 0]], LARGEST_EXPONENT / 2, np.inf)
        return np.where(np.abs(params) > limit, np.sign(params), params)

    def implied(self, space: Space) -> tuple[Array, Array]:
        """What constraints on the parameters imply for the coefficients of a typical person."""
        signs = self.log_signs
        linear = np.flatnonzero(signs == 0)
        fixed = np.flatnonzero((signs != 0) & space.is_fixed[: len(signs)])
        matrix, values = space.implied(linear)
        rows = np.eye(len(signs))
        values = np.append(values, signs[fixed] * np.exp(space.origin[fixed]))
        return np.vstack([matrix @ rows[linear], rows[fixed]]), values

    def natural_covariance(self, gram: Array, scales: Array) -> Array:
        """A covariance of the underlying values that moves utility by about one in any direction.

        ``gram`` holds the design's cross-products within tasks. Coefficients of columns that
        nearly cancel each other can vary a great deal together, and little apart.
        """
        size = np.sqrt(np.diag(gram)).clip(1e-150)
        is_linear = self._kinds[1] == IDENTITY
        correlation = gram / np.outer(size, size) * np.outer(is_linear, is_linear)
        np.fill_diagonal(correlation, 1 + 1e-6)
        return np.linalg.inv(correlation) / np.outer(*[scales[: len(self.names)]] * 2)

    def metric(self, params: Array, natural: Array) -> Array:
        """A step's squared length: how much it changes the distribution, relative to its spread.

        Steps that are short in these terms cannot collapse the covariance on the way, where the
        Cholesky factor has false summits. They are the steps that the EM algorithm would take.
        """
        rows, columns = self.entries.T
        loadings = self.unpack(params)[1]
        of_means, of_loadings = (
            np.linalg.inv(loadings @ loadings.T + floor * natural) for floor in (1, 0.01)
        )
        is_mean, pairs = columns == len(self.random), np.ix_(rows, rows)
        return np.where(is_mean, of_means[pairs], of_loadings[pairs]) * (
            columns[:, None] == columns
        )

    def start(
        self, coefficients: Array, se: Array, coefficient_scales: Array, gram: Array | None = None
    ) -> Array:
        """Starting values from the conditional logit's estimates, with spreads well off zero.

        Refuses a distribution whose sign the estimates clearly contradict.
        """
        mean, loadings = coefficients.copy(), np.zeros((len(self.names), len(self.random)))
        for j, (k, name) in enumerate(self.random.items()):
            family, unit = DISTRIBUTIONS[name], 1 / coefficient_scales[k]
            if family.sign * mean[k] < -4 * se[k]:
                raise ChoiceDataError(
                    f"{self.names[k]!r} cannot be {name}, which rules out the sign that the data "
                    f"show: the conditional logit gives {mean[k]:.3g}, with standard error "
                    f"{se[k]:.2g}. Use {'lognormal' if family.sign < 0 else 'neg_lognormal'!r}, or "
                    "reverse the variable's sign."
                )
            loadings[k, j] = 0.6 * unit * (2 if family.is_bounded else 1)
            if family.is_logarithmic:
                mean[k], loadings[k, j] = np.log(max(family.sign * mean[k], 0.1 * unit)), 0.5
        if self.correlated and gram is not None:
            block = np.ix_(self.correlated, self.correlated)
            precision = np.linalg.inv(
                self.natural_covariance(gram, self.scales(coefficient_scales))
            )
            columns = [list(self.random).index(k) for k in self.correlated]
            root = np.linalg.cholesky(np.linalg.inv(precision[block]))
            loadings[np.ix_(self.correlated, columns)] = 0.6 * root
        return self.pack(mean, loadings)
