"""The same coefficients for everyone: their starts, search and checks. All tastes start here."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.data.identification import check_identified
from smchoice.data.sample import unit_weights
from smchoice.data.separation import check_not_separated
from smchoice.errors import ChoiceDataError
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert
from smchoice.estimation.likelihood import VALUE, Evaluation
from smchoice.estimation.optimiser import Optimum, Search, maximise
from smchoice.rules.logit import LogitRule
from smchoice.specification import Specification
from smchoice.utility.base import Utility
from smchoice.utility.linear import LinearUtility
from smchoice.utility.terms import Offset


@dataclass(frozen=True, eq=False)
class CommonLikelihood:
    """The likelihood of some tasks, as a function of one vector of coefficients."""

    specification: Specification
    data: ChoiceData

    @cached_property
    def weights(self) -> Array:
        return unit_weights(self.data, by_person=False)[0]

    def __call__(self, coefficients: Array, order: int) -> Evaluation:
        return self.specification.loglike(self.data, self.weights, coefficients, order)

    @property
    def _is_concave(self) -> bool:
        utility = self.specification.utility
        return type(utility.inner if isinstance(utility, Offset) else utility) is LinearUtility

    def _as_logit(self, utility: Utility) -> "CommonLikelihood":
        return CommonLikelihood(Specification(utility, LogitRule()), self.data)

    def _fit_columns(self, utility: Utility) -> Array:
        """Rough estimates of the columns' coefficients, with the utility's parameters held."""
        n_columns, logit = len(utility.names) - len(utility.parameters), self._as_logit(utility)
        start = np.append(np.zeros(n_columns), list(utility.parameters.values()))
        if type(utility) is LinearUtility and self._is_concave:
            return start  # The likelihood is concave, and its units do not depend on the start.
        if not n_columns:
            return start
        scales = logit.specification.linearised(self.data, start).scales
        space = Space.free(scales).fixing(np.arange(n_columns, len(start)), start[n_columns:])
        return maximise(logit, start, Search(space, maxiter=6), tolerance=0.5).params

    @cached_property
    def start(self) -> Array:
        """Starting values, which know nothing of any constraints."""
        own = self.specification.utility.start(self._fit_columns)
        return np.append(own, list(self.specification.rule.parameters.values()))

    @cached_property
    def linearised(self) -> ChoiceData:
        """The data with the utility's derivatives near the start for columns.

        At a round start, such as a power of 1 beside the linear term, they may be collinear.
        """
        specification, size = self.specification, self.specification.n_utility
        at_start = specification.linearised(self.data, self.start)
        if not specification.utility.parameters:
            return at_start
        nudge = np.random.default_rng(0).uniform(0.02, 0.05, size) / at_start.scales
        nearby = specification.linearised(self.data, self.start[:size] + nudge)
        if np.isfinite(nearby.x).all():
            return nearby
        if not np.isfinite(at_start.x).all():
            raise ChoiceDataError(
                "The utility has no finite derivative at the start "
                f"{specification.utility.parameters}. Start elsewhere."
            )
        return at_start

    @cached_property
    def scales(self) -> Array:
        """How much a unit of each coefficient typically moves utility."""
        return np.append(self.linearised.scales, np.ones(len(self.specification.rule.parameters)))

    @cached_property
    def gram(self) -> Array:
        """The cross-products of those movements within tasks; the rule's parameters stand apart."""
        gram, size = np.eye(len(self.scales)), self.specification.n_utility
        gram[:size, :size] = self.linearised.gram
        return gram

    def _start_from_few(self, space: Space) -> Array:
        """For many tasks, the estimates from a few of them, which saves half the passes."""
        data = self.data
        stride = data.n_tasks // (4_000 + 200 * len(self.scales))
        if stride < 5 or not space.n_free or not self._is_concave:
            return self.start
        few = CommonLikelihood(
            self.specification, data.take_tasks(np.arange(0, data.n_tasks, stride))
        )
        if not few.data.task_weights.any():
            return self.start
        rough = maximise(few, self.start, Search(space, maxiter=10), tolerance=0.01)
        is_finite = _is_surely_finite(few.linearised, rough.evaluation, space.basis)
        return rough.params if is_finite else self.start

    def logit_start(self, space: Space) -> Array:
        """A start for another rule: the logit's maximum, for which the checks are exact."""
        size = self.specification.n_utility
        logit = self._as_logit(self.specification.utility).under(space.implied(np.arange(size)))
        return np.append(logit.params, self.start[size:])

    def fit(self, search: Search) -> Optimum:
        """The maximum; refuses coefficients that are not identified, or that separate the data."""
        specification, space = self.specification, search.space
        if type(specification.rule) is not LogitRule:
            start = self.logit_start(space)
            return maximise(self, start if search.start is None else search.start, search)
        check_identified(
            self.linearised, specification.names, space.basis, specification.utility.parameters
        )
        optimum = maximise(
            self, self._start_from_few(space) if search.start is None else search.start, search
        )
        slopes = self.linearised
        if not self._is_concave:
            slopes = specification.linearised(self.data, optimum.params)
        if space.n_free and not _is_surely_finite(slopes, optimum.evaluation, space.basis):
            self._check_inside_domain(optimum.params, space)
            check_not_separated(slopes, specification.names, space.basis)
        return optimum

    def _check_inside_domain(self, params: Array, space: Space) -> None:
        for name in self.specification.utility.parameters:
            k = self.specification.names.index(name)
            nudge = 1e-6 / self.scales * (np.arange(len(params)) == k) * ~space.is_fixed
            if not np.isfinite([self(params + h, VALUE).loglike for h in (nudge, -nudge)]).all():
                raise ChoiceDataError(
                    f"The likelihood has no peak: it rises until {name!r} is {params[k]:.4g}, "
                    "beyond which a logarithm, root or power meets a negative number. Hold it "
                    "with fit_constrained, or choose another form."
                )

    def under(self, constraints: tuple[Array, Array]) -> Optimum:
        """The maximum under what a larger model's constraints imply for these coefficients."""
        return self.fit(Search(Space.free(self.scales).where(*constraints)))

    def rough(self, constraints: tuple[Array, Array]) -> tuple[Array, Array]:
        """The logit's estimates and errors under such constraints, with the rule at its start."""
        size, is_logit = self.specification.n_utility, type(self.specification.rule) is LogitRule
        logit = self if is_logit else self._as_logit(self.specification.utility)
        own = Space.free(self.scales).where(*constraints).implied(np.arange(size))
        optimum = logit.under(own)
        se = np.sqrt(np.diag(logit.covariance(optimum, own)))
        return np.append(optimum.params, self.start[size:]), np.append(se, 0 * self.start[size:])

    def covariance(self, optimum: Optimum, constraints: tuple[Array, Array]) -> Array:
        """The inverse Hessian at such a maximum."""
        return invert(
            -optimum.evaluation.hessian, Space.free(self.scales).where(*constraints).basis
        ).matrix


def _is_surely_finite(data: ChoiceData, at: Evaluation, basis: Array) -> bool:
    """Whether the fit itself proves that a maximum exists, which spares the exact check.

    With ``s`` Newton's next step, the weights ``p (1 + (d - mean d) @ s)`` make the rows ``d``
    sum to zero. If ``s`` changes no utility by much they are all positive, and then no direction
    can lower some utilities without raising others. Under separation the steps never shrink.
    """
    curvature, axes = np.linalg.eigh(-basis.T @ at.hessian @ basis)
    if curvature[0] <= 1e-9 * max(curvature[-1], at.weights.mean()):  # Rounding decides the step.
        return False
    step = basis @ axes @ (axes.T @ basis.T @ at.score / curvature)
    return bool(np.abs(np.einsum("k,kr->r", step, data.relative)).max() < 0.25)
