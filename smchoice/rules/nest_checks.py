"""What any model with nests checks before its fit, and says after it.

``names`` are the model's parameters, among which the nests' are found by name.
"""

import numpy as np
import pandas as pd
from scipy import stats

from smchoice.data.choice_data import ChoiceData
from smchoice.errors import IdentificationError, a_few
from smchoice.estimation.bounds import Bounds
from smchoice.estimation.conclusion import Findings, Fit
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert
from smchoice.estimation.optimiser import Optimum
from smchoice.rules.nested import NestedRule
from smchoice.rules.nests import ROOT, Nests

# A lambda beyond these is on its way to zero or to infinity.
TINY, HUGE = 1e-3, 1e3
CHANCE = 1.96  # Standard errors.


def check_lambdas_identified(
    rule: NestedRule, data: ChoiceData, names: list[str], space: Space
) -> None:
    """Refuse a lambda that never acts, and lambdas that only rescale the utilities."""
    lambdas, acts = rule.nests.lambda_names, np.zeros(len(rule.nests.lambda_names) + 1, bool)
    for level in rule.trees(data).levels:
        acts[level.lambda_of[np.diff(level.starts) > 1]] = True
    for name in np.array(lambdas)[~acts[:ROOT]].tolist():
        if space.allows(space.origin + np.eye(len(names))[names.index(name)]):
            raise IdentificationError(
                f"{name!r} cannot be estimated: no task offers two alternatives of its nest, or "
                "two of the nests within it. Leave the nest out."
            )
    if lambdas and not acts[ROOT] and not space.values.any():
        raise IdentificationError(
            f"{a_few(lambdas)} cannot be told from the scale of the coefficients: in every task "
            "one nest holds all the alternatives. Leave some alternative out of it."
        )


def allocation_bounds(nests: Nests, names: list[str]) -> Bounds:
    """No allocation is negative."""
    links = np.flatnonzero(nests.by_params.any(axis=1))
    matrix = np.zeros((len(links), len(names)))
    matrix[:, list(map(names.index, nests.lambda_names + nests.alpha_names))] = nests.by_params[
        links
    ]
    meanings = [
        "the allocation of {!r} to the nest {!r} between 0 and 1".format(*nests.links[k])
        for k in links
    ]
    return Bounds(matrix, -nests.constant[links], meanings)


def examine_nests(
    nests: Nests, optimum: Optimum, names: list[str], space: Space, findings: Findings
) -> None:
    """Add to the findings the lambdas that run away, and the allocations that end at zero."""
    params, bounds = optimum.params, allocation_bounds(nests, names)
    links, reached = np.flatnonzero(nests.by_params.any(axis=1)), bounds.reached(params, space)
    for bound in reached:
        label, nest = nests.links[links[bound]]
        findings.held_sums.append(bounds.matrix[bound])
        findings.problems.append(
            f"The allocation of {label!r} to the nest {nest!r} is at zero, the edge of its range, "
            "so it has no standard error. The fit is the same with it left out of that nest."
        )
    for name in nests.lambda_names:
        k = names.index(name)
        if not space.is_fixed[k] and not TINY < abs(params[k]) < HUGE:
            # Coefficients may shrink or grow in step with it, and then mean as little.
            cov = invert(-optimum.evaluation.hessian, bounds.holding(reached, space).basis).matrix
            in_step = cov[k, k] * params
            follows = np.abs(cov[k] * params[k] - in_step) < np.abs(in_step) / 2
            follows[k] = True
            findings.cannot_estimate(
                (params * follows)[:, None],
                f"{name} runs to {'zero' if abs(params[k]) < 1 else 'infinity'}, so it has no "
                "estimate and no standard error. Try other nests, or shared_lambda=True.",
            )


def _parent_lambdas(nests: Nests) -> dict[str, str]:
    """For each lambda of a nest within a nest, the lambda that it should not exceed."""
    above = {name: nests.lambda_over(nests.paths[n][:-1]) for n, name in nests.lambdas.items()}
    return {name: parent for name, parent in above.items() if parent and parent != name}


def review_lambdas(nests: Nests, fit: Fit, names: list[str]) -> None:
    """Add to the fit a remark on each lambda that utility maximisation rules out."""
    for name in nests.lambda_names:
        value, se = fit.params[names.index(name)], fit.se[names.index(name)]
        if 0 < value <= 1 or np.isnan(se):
            continue
        found = f"{name} = {value:.4g} is outside (0, 1]"
        if se == 0:
            fit.notes.append(f"{name} is fixed at {value:.4g}, outside (0, 1].")
        elif 1 < value < 1 + CHANCE * se:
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
    for name, parent in _parent_lambdas(nests).items():
        pair = [names.index(name), names.index(parent)]
        (value, limit), cov = fit.params[pair], fit.masked(fit.cov)[np.ix_(pair, pair)]
        se = np.sqrt(np.clip(cov[0, 0] + cov[1, 1] - 2 * cov[0, 1], 0, None))
        if value < limit + 1e-9 or np.isnan(se):
            continue
        found = f"{name} = {value:.4g} is above its parent's {parent} = {limit:.4g}"
        if se == 0:
            fit.notes.append(f"{found}, as the constraints ask.")
        elif value - limit < CHANCE * se:
            fit.notes.append(f"{found}, but by no more than chance. The inner nest adds nothing.")
        else:
            fit.problems.append(
                f"{found} by more than chance, so the model is not consistent with utility "
                "maximisation for all values of the variables. Try another tree."
            )


def lambda_tests(nests: Nests, params: pd.Series, cov: pd.DataFrame) -> pd.DataFrame:
    """Test each lambda against its parent's, or against 1 directly under the root."""
    parents, rows = _parent_lambdas(nests), []
    for name in nests.lambda_names:
        value, variance, limit = params[name], cov.loc[name, name], 1.0
        se = np.sqrt(max(variance, 0))
        if parent := parents.get(name):
            limit = params[parent]
            variance += cov.loc[parent, parent] - 2 * cov.loc[name, parent]
        z = (value - limit) / np.sqrt(variance) if variance > 1e-20 else np.nan
        is_consistent = 0 < value <= min(limit + 1e-9, 1)
        rows.append([value, se, z, 2 * stats.norm.sf(abs(z)), is_consistent, parent or "1"])
    columns = ["estimate", "se", "z", "pvalue", "consistent", "against"]
    return pd.DataFrame(rows, nests.lambda_names, columns)


def lambda_tables(tests: pd.DataFrame) -> list[pd.DataFrame]:
    """Those tests, as a summary shows them."""
    hypotheses = [f"H0: {name} = {against}" for name, against in tests["against"].items()]
    is_flat = (tests["against"] == "1").all()
    columns = ["coef", "std err", "z", "P>|z|", "in (0, 1]" if is_flat else "in (0, parent]"]
    table = tests.drop(columns="against").set_axis(columns, axis=1).set_axis(hypotheses)
    return [table] if len(table) else []
