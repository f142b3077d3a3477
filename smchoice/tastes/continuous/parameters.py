"""The mixed logit's parameter vector: which entry means what."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array
from smchoice.data.formula import Design
from smchoice.errors import ChoiceDataError, a_few, as_list, check_option
from smchoice.estimation.constraints import Space
from smchoice.tastes.continuous.distributions import DISTRIBUTIONS, Distribution
from smchoice.tastes.continuous.kernels.transform import (
    IDENTITY,
    LARGEST_EXPONENT,
    Mixture,
)
from smchoice.utility.base import Utility
from smchoice.utility.terms import PersonScale

MAX_RANDOM = 50
MAX_COEFFICIENTS = 300


@dataclass(frozen=True)
class Mixing:
    """Which coefficients vary over persons, and how.

    The underlying values are ``v = mean + shifts @ traits + loadings @ t``, with a column of
    loadings for each random coefficient. The parameters are the means, in design order; then
    ``mean.<name>.<trait>`` for the shifts; then ``sd.<name>`` for each independent coefficient;
    then ``chol.<row>.<column>`` for the correlated ones, by rows. An error component has no mean
    among them, nor has a scale of mean 1.

    Attributes
    ----------
    names : list of str
        All the coefficients.
    random : dict
        The distribution's name for each random coefficient, by position.
    correlated : list of int
        The positions of those that are correlated, in the order of the Cholesky factor.
    shifts : list of tuple
        For each shift: its coefficient's position, its trait's position and that trait's name.
    unit_mean : int or None
        The position of a lognormal whose mean is 1.
    """

    names: list[str]
    random: dict[int, str]
    correlated: list[int]
    shifts: Sequence[tuple[int, int, str]] = ()
    unit_mean: int | None = None

    @classmethod
    def parse(
        cls,
        names: list[str],
        positions: Callable[[str, str], list[int]],
        random: Any,
        correlated: Any,
        unit_mean: int | None = None,
    ) -> "Mixing":
        """From the keywords. ``positions(name, keyword)`` finds a column or a whole term."""
        if isinstance(random, pd.Series) and random.index.dtype.kind != "i":
            random = random.to_dict()
        if not isinstance(random, Mapping):
            random = dict.fromkeys(as_list("random=", random), "normal")
            random |= {} if unit_mean is None else {names[unit_mean]: "lognormal"}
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
        if unit_mean is not None and chosen[unit_mean] != "lognormal":
            raise ChoiceDataError("A random scale must be 'lognormal', unless wtp_space= is given.")
        if isinstance(correlated, bool | np.bool_ | None):
            joint = set(chosen) - {unit_mean} if correlated else set()
        else:
            listed = as_list("correlated=", correlated)
            joint = {k for name in listed for k in positions(name, "correlated=")}
        if unit_mean in joint:
            raise ChoiceDataError(
                "A random scale cannot be correlated, unless wtp_space= is given."
            )
        unfit = [k for k in joint if k not in chosen or DISTRIBUTIONS[chosen[k]].is_bounded]
        if unfit:
            raise ChoiceDataError(
                f"{a_few(names[k] for k in sorted(unfit))} cannot be correlated: only random "
                "coefficients that are normal, lognormal or censored normal can. List those in "
                "correlated=."
            )
        return cls(
            names, dict(sorted(chosen.items())), sorted(joint) * (len(joint) > 1), (), unit_mean
        )

    @classmethod
    def of(cls, utility: Utility, names: list[str], random: Any, correlated: Any) -> "Mixing":
        """From the keywords, for a utility; ``names`` may go on with the rule's parameters."""
        unit_mean = len(utility.names) - 1 if isinstance(utility, PersonScale) else None
        return cls.parse(names, utility.positions, random, correlated, unit_mean)

    def shifted_by(
        self,
        positions: Callable[[str, str], list[int]],
        keys: Sequence[str | None],
        designs: Sequence[Design],
    ) -> "Mixing":
        """With ``means=``: a design of traits for each of its keys; None stands for all random."""
        chosen: dict[int, list[tuple[int, str]]] = {}
        everyone = [k for k in self.random if k not in self.without_mean]
        starts = np.cumsum([0, *(len(design.names) for design in designs)]).tolist()
        found = [everyone if key is None else positions(key, "means=") for key in keys]
        # A column's own entry overrides that of its term.
        for n in sorted(range(len(keys)), key=lambda n: -len(found[n])):
            chosen |= {k: list(enumerate(designs[n].names, starts[n])) for k in found[n]}
        if unfit := [self.names[k] for k in chosen if self.random.get(k) == "zero_mean_normal"]:
            raise ChoiceDataError(f"{a_few(unfit)} has a mean of zero, which means= cannot shift.")
        if keys and not chosen:
            raise ChoiceDataError("No random coefficient has a mean for means= to shift.")
        return replace(self, shifts=[(k, *trait) for k in sorted(chosen) for trait in chosen[k]])

    @cached_property
    def without_mean(self) -> list[int]:
        """The coefficients whose means are not parameters."""
        return [k for k, f in self.random.items() if f == "zero_mean_normal" or k == self.unit_mean]

    @property
    def fixed(self) -> list[int]:
        """The coefficients that are the same in all of a person's draws."""
        return [k for k in range(len(self.names)) if k not in self.random]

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
        families = {k: family.removeprefix("zero_mean_") for k, family in self.random.items()}
        spreads = (f"a {family} spread in {self.names[k]}" for k, family in families.items())
        return dict(zip(np.array(self.param_names)[self.diagonal].tolist(), spreads, strict=True))

    def distribution_of(self, position: int) -> Distribution | None:
        """A coefficient's distribution; None if it is fixed."""
        return DISTRIBUTIONS[self.random[position]] if position in self.random else None

    @property
    def random_names(self) -> list[str]:
        return [self.names[k] for k in self.random]

    @cached_property
    def entries(self) -> Array:
        """For each parameter, its row and column in ``[loadings, mean, shifts]``."""
        column = {k: j for j, k in enumerate(self.random)}
        means = [(k, len(column)) for k in range(len(self.names)) if k not in self.without_mean]
        means += [(k, len(column) + 1 + m) for k, m, _ in self.shifts]
        sds = [(k, j) for k, j in column.items() if k not in self.correlated]
        joint = self.correlated
        roots = [(k, column[m]) for row, k in enumerate(joint) for m in joint[: row + 1]]
        return np.array(means + sds + roots, dtype=np.int64)

    @cached_property
    def is_location(self) -> Array:
        """Which parameters are means and their shifts. They come first."""
        return self.entries[:, 1] >= len(self.random)

    @property
    def param_names(self) -> list[str]:
        means = [name for k, name in enumerate(self.names) if k not in self.without_mean]
        return (
            means
            + [f"mean.{self.names[k]}.{trait}" for k, _, trait in self.shifts]
            + [
                f"chol.{self.names[k]}.{self.random_names[j]}"
                if k in self.correlated
                else f"sd.{self.names[k]}"
                for k, j in self.entries[~self.is_location]
            ]
        )

    @cached_property
    def diagonal(self) -> Array:
        """For each random coefficient, the position of its sd or of its diagonal Cholesky entry."""
        pairs = self.entries.tolist()
        return np.array([pairs.index([k, j]) for j, k in enumerate(self.random)])

    @property
    def floors(self) -> Array:
        """The lowest value that each parameter can take."""
        return np.where(np.isin(np.arange(len(self.entries)), self.diagonal), 0, -np.inf)

    def _table(self, params: Array) -> Array:
        width = max(self.entries[:, 1].max(), len(self.random)) + 1
        table = np.zeros((len(self.names), width))
        table[tuple(self.entries.T)] = params
        if self.unit_mean is not None:
            table[self.unit_mean, len(self.random)] = (
                -np.sum(table[self.unit_mean, : len(self.random)] ** 2) / 2
            )
        return table

    def unpack(self, params: Array) -> tuple[Array, Array]:
        """The means and the loadings."""
        table = self._table(params)
        return table[:, len(self.random)].copy(), table[:, : len(self.random)].copy()

    def pack(self, mean: Array, loadings: Array) -> Array:
        """Undo `unpack`, with shifts of zero."""
        rows, columns = self.entries.T
        table = np.column_stack([loadings, mean, 0 * mean])
        return table[rows, columns.clip(None, len(self.random) + 1)]

    @cached_property
    def _kinds(self) -> tuple[Array, Array]:
        families = {k: DISTRIBUTIONS[name] for k, name in self.random.items()}
        links = [families[k].link if k in families else IDENTITY for k in range(len(self.names))]
        return np.array([family.shape for family in families.values()]), np.array(links)

    def mixture(self, params: Array) -> Mixture:
        """The distribution at these parameters, for the kernels."""
        return Mixture(
            *self.unpack(params),
            *self._kinds,
            self._table(params)[:, len(self.random) + 1 :].copy(),
        )

    def covariance(self, params: Array) -> Array:
        """The covariance of the random coefficients' underlying normals."""
        loadings = self.unpack(params)[1][list(self.random)]
        return loadings @ loadings.T

    def signs(self, params: Array) -> Array:
        """For each parameter, -1 if its column of loadings has a negative diagonal, else 1.

        Multiplying by these leaves the distribution as it is, with no negative sd.
        """
        return np.append(np.where(params[self.diagonal] < 0, -1.0, 1.0), 1)[
            self.entries[:, 1].clip(None, len(self.random))
        ]

    def scales(self, coefficient_scales: Array, trait_moments: Array | None = None) -> Array:
        """The parameters' natural units, from the coefficients' and the traits' cross-products."""
        sizes = np.ones(1) if trait_moments is None else np.sqrt(np.diag(trait_moments))
        sizes = np.where(sizes > 0, sizes, 1)[self._trait_of]
        return np.where(self.log_signs, 1.0, coefficient_scales)[self.entries[:, 0]] * sizes

    @cached_property
    def _trait_of(self) -> Array:
        """For each parameter, 0 or the number of its trait."""
        return (self.entries[:, 1] - len(self.random)).clip(0)

    def units(self, scales: Array) -> Array:
        """The underlying values' natural units, from the parameters'."""
        units = np.empty(len(self.names))
        units[self.entries[self._trait_of == 0, 0]] = scales[self._trait_of == 0]
        return units

    def own_scales(self, scales: Array, other: "Mixing") -> Array:
        """The natural units, from those of the same model in another order."""
        return np.where(self.is_location, scales, other.units(scales)[self.entries[:, 0]])

    def trait_products(self, trait_moments: Array) -> Array:
        """Their cross-products among each coefficient's mean and shifts; elsewhere the identity."""
        rows, products = self.entries[:, 0], trait_moments[np.ix_(self._trait_of, self._trait_of)]
        is_pair = (rows[:, None] == rows) & np.outer(self.is_location, self.is_location)
        return np.where(is_pair, products, np.eye(len(rows)))

    def inflation(self, trait_moments: Array) -> Array:
        """How much larger each standard error is because the traits are not centred."""
        products = self.trait_products(trait_moments)
        size = np.sqrt(np.diag(products)).clip(1e-150)
        return np.sqrt(
            np.diag(np.linalg.pinv(products / np.outer(size, size), hermitian=True))
        ).clip(1)

    def within_reach(self, params: Array) -> Array:
        """A start with no lognormal so far out that the likelihood has no slope there."""
        is_logarithm = self.log_signs[self.entries[:, 0]] * (self._trait_of == 0)
        limit = np.where(is_logarithm, LARGEST_EXPONENT / 2, np.inf)
        return np.where(np.abs(params) > limit, np.sign(params), params)

    def implied(self, space: Space) -> tuple[Array, Array]:
        """What constraints on the parameters imply for the coefficients of a typical person."""
        signs, rows, own = self.log_signs, np.eye(len(self.names)), self.entries[:, 0]
        is_mean = self.entries[:, 1] == len(self.random)
        linear = np.flatnonzero(is_mean & (signs[own] == 0))
        fixed = np.flatnonzero(is_mean & (signs[own] != 0) & space.is_fixed)
        matrix, values = space.implied(linear)
        values = np.append(values, signs[own[fixed]] * np.exp(space.origin[fixed]))
        pinned = [*own[fixed], *self.without_mean]
        return np.vstack([matrix @ rows[own[linear]], rows[pinned]]), np.append(
            values, signs[self.without_mean]
        )

    def natural_covariance(self, gram: Array, units: Array) -> Array:
        """A covariance of the underlying values that moves utility by about one in any direction.

        ``gram`` holds the design's cross-products within tasks. Coefficients of columns that
        nearly cancel each other can vary a great deal together, and little apart.
        """
        size = np.sqrt(np.diag(gram)).clip(1e-150)
        is_linear = self._kinds[1] == IDENTITY
        is_linear[self.without_mean] = False  # An error component may repeat the constants.
        correlation = gram / np.outer(size, size) * np.outer(is_linear, is_linear)
        np.fill_diagonal(correlation, 1 + 1e-6)
        return np.linalg.inv(correlation) / np.outer(units, units)

    def metric(self, params: Array, natural: Array, trait_moments: Array) -> Array:
        """A step's squared length: how much it changes the distribution, relative to its spread.

        Steps that are short in these terms cannot collapse the covariance on the way, where the
        Cholesky factor has false summits. They are the steps that the EM algorithm would take.
        """
        rows, columns = self.entries.T
        loadings = self.unpack(params)[1]
        of_means, of_loadings = (
            np.linalg.inv(loadings @ loadings.T + floor * natural) for floor in (1, 0.01)
        )
        pairs, traits = np.ix_(rows, rows), np.ix_(self._trait_of, self._trait_of)
        return np.where(
            np.outer(self.is_location, self.is_location),
            of_means[pairs] * trait_moments[traits],
            of_loadings[pairs] * (columns[:, None] == columns),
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
                self.natural_covariance(gram, np.where(self.log_signs, 1.0, coefficient_scales))
            )
            columns = [list(self.random).index(k) for k in self.correlated]
            root = np.linalg.cholesky(np.linalg.inv(precision[block]))
            loadings[np.ix_(self.correlated, columns)] = 0.6 * root
        return self.pack(mean, loadings)
