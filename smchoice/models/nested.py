"""The nested logit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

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
from smchoice.estimation.optimiser import Optimum, Search, maximise
from smchoice.models.likelihood import LikelihoodModel, Solution
from smchoice.results.likelihood import LikelihoodResults
from smchoice.rules.nested import ALONE, NestedRule

MAX_NESTS = 200
# A lambda beyond these is on its way to zero or to infinity.
TINY, HUGE = 1e-3, 1e3


class NestedResults(LikelihoodResults):
    """The results of a `NestedLogit`: those of every likelihood model, and tests of the lambdas."""

    def lambda_tests(self) -> pd.DataFrame:
        """Test each lambda against 1, the value at which its nest makes no difference.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``z`` and the two-sided ``pvalue``; and ``consistent``, which
            says whether the estimate lies in (0, 1], as utility maximisation asks.
        """
        names = self.model.lambda_names
        estimate, se = self.params[names], self.bse[names]
        z = (estimate - 1) / se.where(se > 0)
        table = pd.DataFrame({"estimate": estimate, "se": se, "z": z})
        return table.assign(
            pvalue=2 * stats.norm.sf(z.abs()), consistent=estimate.between(0, 1, "right")
        )

    def _further_tables(self, alpha: float) -> list[pd.DataFrame]:
        table = self.lambda_tests().set_axis(["coef", "std err", "z", "P>|z|", "in (0, 1]"], axis=1)
        return [table.rename(index="H0: {} = 1".format)] if len(table) else []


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

    title = "Nested Logit"
    results_class = NestedResults

    def _read_keywords(
        self, *, nests: Mapping[Any, Any], shared_lambda: bool = False
    ) -> dict[str, Any]:
        check_option("shared_lambda", shared_lambda, [True, False])
        data = self.choices
        if data.alts is None or data.alt_labels is None:
            raise ChoiceDataError("Nests are made of labels: name the labels' column with alt=.")
        known = [*data.alt_labels, *data.frame[self.roles.alt].iloc[data.unavailable].unique()]
        nests = _checked(nests, list(dict.fromkeys(known)))
        # New data may label the outside option differently, so its nest is settled here.
        outside = set(data.alt_labels[np.unique(data.alts[data.is_outside])])
        holders = [k for k, labels in enumerate(nests.values()) if outside <= set(labels)]
        holder = holders[0] if outside and holders else ALONE
        return {"nests": nests, "shared_lambda": bool(shared_lambda), "outside": holder}

    def _assemble(self, options: dict[str, Any], rule: Any = None) -> None:
        self._rule = NestedRule(**options)
        self.nests, self.lambda_names = self._rule.nests, list(self._rule.parameters)
        super()._assemble(options, self._rule)

    def _check_lambdas_identified(self, space: Space) -> None:
        branches, size = self._rule.branches(self.choices), self.specification.n_utility
        has_rivals = np.diff(branches.starts) > 1
        for position, name in enumerate(self.lambda_names):
            is_alone = space.allows(space.origin + np.eye(self.nparams)[size + position])
            if is_alone and position not in branches.lambda_of[has_rivals]:
                raise IdentificationError(
                    f"{name!r} cannot be estimated: no task offers two alternatives of its nest. "
                    "Leave the nest out."
                )
        is_one_nest = len(branches.lambda_of) == self.choices.n_tasks
        can_rescale = not space.values.any()
        if is_one_nest and can_rescale and (branches.lambda_of[has_rivals] != ALONE).all():
            raise IdentificationError(
                f"{a_few(self.lambda_names)} cannot be told from the scale of the coefficients: in "
                "every task one nest holds all the alternatives. Leave some alternative out of it."
            )

    def _solve(self, search: Search) -> Solution:
        self._check_lambdas_identified(search.space)
        best = self._common.fit(search)
        for start in self._further_starts(search.space, best) if search.start is None else []:
            other = maximise(self._evaluate, start, search)
            if other.evaluation.loglike > best.evaluation.loglike + 1e-6:
                best = other
        return Solution(self, best, self._findings(best, search))

    def _further_starts(self, space: Space, first: Optimum) -> list[Array]:
        """The likelihood is not concave, and a climb cannot pass through a lambda of zero."""
        is_lambda = np.arange(self.nparams) >= self.specification.n_utility
        lambdas = first.params[is_lambda]
        is_usual = first.converged and ((lambdas > TINY) & (lambdas <= 1)).all()
        factors = [0.5] * (not is_usual) + [-0.5] * bool((np.abs(lambdas) < TINY).any())
        starts = [
            np.where(is_lambda, factor, self._common.logit_start(space)) for factor in factors
        ]
        for start, factor in zip(starts, factors, strict=True):
            start[~is_lambda] *= factor if self.specification.is_linear else 1
        for k in np.flatnonzero(is_lambda):
            mirrored = first.params.copy()
            mirrored[k] *= -1
            if self.loglike(mirrored) > first.evaluation.loglike:
                starts.append(mirrored)
        return starts

    def _findings(self, optimum: Optimum, search: Search) -> Findings:
        findings, params = Findings(), optimum.params
        for k, name in enumerate(self.lambda_names, self.specification.n_utility):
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
        for k, name in enumerate(self.lambda_names, self.specification.n_utility):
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
