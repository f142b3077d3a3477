"""The nested logit."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.tastes import CommonTastes
from smchoice.arrays import Array
from smchoice.data.text import locate
from smchoice.errors import (
    ChoiceDataError,
    IdentificationError,
    a_few,
    as_list,
    check_option,
    did_you_mean,
)
from smchoice.estimation.conclusion import Findings, Fit
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert
from smchoice.estimation.likelihood import Evaluation
from smchoice.estimation.logit import starting_logit
from smchoice.estimation.nested import ALONE, Branches, NestedRule, Nesting, nested_likelihood
from smchoice.estimation.optimiser import Optimum, Search, maximise
from smchoice.models.likelihood import LikelihoodModel, Solution
from smchoice.results.nested import NestedResults

MAX_NESTS = 200
# A lambda beyond these is on its way to zero or to infinity.
TINY, HUGE = 1e-3, 1e3


class NestedLogit(LikelihoodModel):
    r"""The two-level nested logit, in the form that is consistent with utility maximisation.

    .. math::

        P_j = \frac{e^{V_j/\lambda_k}}{e^{I_k}} \frac{e^{\lambda_k I_k}}{\sum_l e^{\lambda_l I_l}},
        \qquad I_k = \log \sum_{i \in B_k} e^{V_i/\lambda_k}

    for an alternative ``j`` in nest ``k``, with :math:`V_j = x_j'\beta`. A lambda of 1 gives the
    conditional logit; the smaller it is, the closer substitutes the nest's members are.

    Parameters
    ----------
    endog, exog, task, person, alt, available, outside_option, weights, freq_weights, missing
        See `from_formula`, which is the usual way in. ``alt`` is required.
    nests : dict
        Each nest's name, and the labels of its alternatives. An alternative in no nest stands
        alone, and a nest of one alternative has no lambda.
    shared_lambda : bool
        Estimate one ``lambda`` in place of a ``lambda.<nest>`` for each nest.

    Examples
    --------
    >>> model = smc.NestedLogit.from_formula(
    ...     "choice ~ alt + gc + ttme", smc.datasets.travel_mode(), task="task", alt="alt",
    ...     nests={"ground": ["train", "bus", "car"]},
    ... )
    >>> print(model.fit().summary())
    """

    _title = "Nested Logit"
    results_class = NestedResults

    def _specify(self, *, nests: Mapping[Any, Any], shared_lambda: bool = False) -> None:  # type: ignore[override]
        check_option("shared_lambda", shared_lambda, [True, False])
        data = self.choices
        if data.alts is None or data.alt_labels is None:
            raise ChoiceDataError("Nests are made of labels: name the labels' column with alt=.")
        known = [*data.alt_labels, *data.frame[self.roles.alt].iloc[data.unavailable].unique()]
        nests = _checked(nests, list(dict.fromkeys(known)))
        # New data may label the outside option differently, so its nest is settled here.
        outside = set(data.alt_labels[np.unique(data.alts[data.is_outside])])
        holders = [k for k, labels in enumerate(nests.values()) if outside <= set(labels)]
        self._use_nests(nests, bool(shared_lambda), holders[0] if outside and holders else ALONE)

    def _use_nests(self, nests: dict[str, list[Any]], shared_lambda: bool, outside: int) -> None:
        self.nests, self.shared_lambda = nests, shared_lambda
        named = {
            nest: "lambda" if shared_lambda else f"lambda.{nest}"
            for nest, labels in nests.items()
            if len(labels) > 1
        }
        self.lambda_names = list(dict.fromkeys(named.values()))
        self._nesting = Nesting(
            {label: k for k, labels in enumerate(nests.values()) for label in labels},
            [self.lambda_names.index(named[nest]) if nest in named else ALONE for nest in nests],
            outside,
        )
        self._name_parameters(self.design.names + self.lambda_names)

    def _options(self) -> dict[str, Any]:
        outside = self._nesting.outside
        return {"nests": self.nests, "shared_lambda": self.shared_lambda, "outside": outside}

    def _respecify(self, options: dict[str, Any]) -> None:
        self._use_nests(**options)

    def _check_lambdas_identified(self, space: Space) -> None:
        branches, size = self._branches, len(self.design.names)
        has_rivals = np.diff(branches.starts) > 1
        for position, name in enumerate(self.lambda_names):
            is_alone = space.allows(space.origin + np.eye(self.nparams)[size + position])
            if is_alone and position not in branches.lambda_of[has_rivals]:
                raise IdentificationError(
                    f"{name!r} cannot be estimated: no task offers two alternatives of its nest. "
                    "Leave the nest out."
                )
        is_one_nest = len(branches.nest) == self.choices.n_tasks
        can_rescale = not space.values.any()
        if is_one_nest and can_rescale and (branches.lambda_of[has_rivals] != ALONE).all():
            raise IdentificationError(
                f"{a_few(self.lambda_names)} cannot be told from the scale of the coefficients: in "
                "every task one nest holds all the alternatives. Leave some alternative out of it."
            )

    @cached_property
    def _branches(self) -> Branches:
        return self._nesting.branches(self.choices)

    def _evaluate(self, params: Array, order: int) -> Evaluation:
        return nested_likelihood(self.choices, self._branches, self._weights, params, order)

    @property
    def _scales(self) -> Array:
        return np.append(self.choices.scales, np.ones(len(self.lambda_names)))

    def _solve(self, search: Search) -> Solution:
        self._check_lambdas_identified(search.space)
        implied = search.space.implied(np.arange(len(self.design.names)))
        beta = starting_logit(self.choices, self.design.names, implied).params
        logit = np.append(beta, np.ones(len(self.lambda_names)))
        best = maximise(self._evaluate, logit if search.start is None else search.start, search)
        for start in self._further_starts(logit, best) if search.start is None else []:
            other = maximise(self._evaluate, start, search)
            if other.evaluation.loglike > best.evaluation.loglike + 1e-6:
                best = other
        return Solution(self, best, self._findings(best, search))

    def _further_starts(self, logit: Array, first: Optimum) -> list[Array]:
        """The likelihood is not concave, and a climb cannot pass through a lambda of zero."""
        is_lambda = np.arange(self.nparams) >= len(self.design.names)
        lambdas = first.params[is_lambda]
        is_usual = first.converged and ((lambdas > TINY) & (lambdas <= 1)).all()
        starts = [] if is_usual else [logit / 2]
        if (np.abs(lambdas) < TINY).any():
            starts.append(-logit / 2)
        for k in np.flatnonzero(is_lambda):
            mirrored = first.params.copy()
            mirrored[k] *= -1
            if self.loglike(mirrored) > first.evaluation.loglike:
                starts.append(mirrored)
        return starts

    def _findings(self, optimum: Optimum, search: Search) -> Findings:
        findings, params = Findings(), optimum.params
        for k, name in enumerate(self.lambda_names, len(self.design.names)):
            if not search.space.is_fixed[k] and not TINY < abs(params[k]) < HUGE:
                # Coefficients may shrink or grow in step with it, and then mean as little.
                cov = invert(-optimum.evaluation.hessian, search.space.basis).matrix
                follows = (
                    np.abs(cov[k] * params[k] - cov[k, k] * params) < np.abs(cov[k, k] * params) / 2
                )
                follows[k] = True
                findings.cannot_estimate(
                    (params * follows)[:, None],
                    f"{name} runs to {'zero' if abs(params[k]) < 1 else 'infinity'}, so it has no "
                    "estimate and no standard error. Try other nests, or shared_lambda=True.",
                )
        return findings

    def _review(self, fit: Fit) -> None:
        super()._review(fit)
        for k, name in enumerate(self.lambda_names, len(self.design.names)):
            value, se = fit.params[k], fit.se[k]
            if 0 < value <= 1 or np.isnan(se):
                continue
            found = f"{name} = {value:.4g} is outside (0, 1]"
            if se == 0:
                fit.notes.append(f"{name} is fixed at {value:.4g}, outside (0, 1].")
            elif 1 < value < 1 + 1.96 * se:
                fit.problems.append(
                    f"{found}, but does not differ from 1 by more than chance. These data show no "
                    f"effect of the nest, and fit_constrained({{{name!r}: 1}}) leaves it out."
                )
            else:
                extent = "for all values of the variables" if value > 0 else "at all"
                fit.problems.append(
                    f"{found}, so the model is not consistent with utility maximisation {extent}. "
                    "Try other nests, or none."
                )

    def _at(self, params: Array) -> CommonTastes:
        beta, lambdas = np.split(params, [len(self.design.names)])
        return CommonTastes(beta, NestedRule(self._nesting, lambdas))

    def _notes(self) -> list[str]:
        nests = "; ".join(f"{nest}: {a_few(labels, 12)}" for nest, labels in self.nests.items())
        return [f"Nests. {nests}. Any other alternative stands alone.", *super()._notes()]


def _checked(nests: Any, known: list[Any]) -> dict[str, list[Any]]:
    """The nests as lists of the data's labels, each label in one nest at most."""
    if not isinstance(nests, Mapping) or not nests:
        raise ChoiceDataError(
            "nests= must give each nest's name and its alternatives, as in "
            "{'ground': ['train', 'bus', 'car']}."
        )
    if len(nests) > MAX_NESTS:
        raise ChoiceDataError(f"There are {len(nests):,} nests; the limit is {MAX_NESTS}.")
    nest_of: dict[Any, Any] = {}
    checked: dict[str, list[Any]] = {}
    for nest, members in nests.items():
        labels = as_list(f"the nest {nest!r}", members)
        if not labels or str(nest) in checked:
            raise ChoiceDataError(f"The nest {nest!r} is empty, or has the name of another.")
        found = locate([x if pd.api.types.is_hashable(x) else str(x) for x in labels], known)
        if (found < 0).any():
            raise ChoiceDataError(
                f"{labels[found.argmin()]!r}, in the nest {nest!r}, is not an alternative in the "
                f"data. {did_you_mean(labels[found.argmin()], known)}"
            )
        labels = [known[k] for k in found]
        for label in labels:
            if label in nest_of:
                raise ChoiceDataError(
                    f"{label!r} is listed in the nest {nest_of[label]!r} and again in {nest!r}. "
                    "An alternative belongs to one nest at most."
                )
            nest_of[label] = nest
        checked[str(nest)] = sorted(labels, key=str) if isinstance(members, set) else labels
    return checked
