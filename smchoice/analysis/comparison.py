"""Comparing fits on the same data: the likelihood-ratio test, and a table of fit statistics."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from smchoice.arrays import Array, segment_sum, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.data.text import spelling
from smchoice.errors import ChoiceDataError, a_few
from smchoice.estimation.covariance import SANDWICHES

SLACK = 0.5  # How far below zero simulation noise may push a likelihood ratio.


def chi2_test(
    statistic: float, df: int, n_on_boundary: int = 0, design_effects: Array | None = None
) -> pd.Series:
    """A test's result. With parameters on their boundary, the distribution is a mixture.

    Each such estimate stays on the boundary half of the time, and then adds nothing to the
    statistic (Self and Liang 1987; Stram and Lee 1994).

    Under a sandwich, a likelihood ratio is a sum of chi-squareds weighted by ``design_effects``.
    Rao and Scott's correction matches that sum's mean and variance.
    """
    name, unevenness = "chi-bar-squared" if n_on_boundary else "chi-squared", 1.0
    if design_effects is not None:
        name, statistic = f"Rao-Scott {name}", statistic / design_effects.mean()
        unevenness = np.mean(design_effects**2) / design_effects.mean() ** 2
    stuck = np.arange(min(n_on_boundary, df - 1) + 1)
    tails = stats.chi2.sf(statistic / unevenness, (df - stuck) / unevenness)
    tails *= stats.binom.pmf(stuck, n_on_boundary, 0.5)
    found = {
        "statistic": float(statistic),
        "df": int(df),
        "pvalue": float(tails.sum()) if statistic > 0 else 1.0,
        "distribution": name,
    }
    return pd.Series(found, dtype=object)


def _fingerprints(data: ChoiceData, names: list[Any]) -> Array:
    """A number for each task, from its rows' values and its choice."""
    goods = np.flatnonzero(~data.is_outside)
    table = {}
    for position, name in enumerate(names):
        values = pd.Series(np.asarray(data.frame[name].array[data.source[goods]])).infer_objects()
        # Ranks, so that a change of units or of type is not a change of data.
        table[position] = values.rank() if values.dtype.kind in "biuf" else values.astype(str)
    rows = np.ones(data.n_rows, np.uint64)
    hashed = pd.DataFrame(table or {0: data.source[goods]})
    rows[goods] = pd.util.hash_pandas_object(hashed, index=False)
    weights = (data.task_weights / data.task_weights.mean()).astype(np.float32)
    tasks = segment_sum(rows, data.task_starts) + rows[data.choices] * np.uint64(2**32 + 1)
    return tasks + pd.util.hash_array(weights)


def _check_same_data(models: Mapping[Any, Any]) -> None:
    """Refuse fits whose tasks, choice sets, choices or weights differ."""
    (first_name, first), *others = models.items()
    for name, model in others:
        reason = ""
        if abs(first.nobs - model.nobs) > 0:
            reason = f"they have {first.nobs:,} and {model.nobs:,} tasks"
        elif not (hasattr(first, "sample") and hasattr(model, "sample")):
            continue  # Of a user's own likelihood nothing more is known.
        elif not np.isclose(first.sample.llnull, model.sample.llnull, rtol=1e-9):
            reason = "their choice sets differ"
        elif None not in (first._choices, model._choices):
            is_same = np.array_equal(*np.sort(_both_fingerprints(first, model)))
            if not is_same:
                reason = "their choices, weights or variables differ"
        if reason:
            raise ChoiceDataError(
                f"{first_name!r} and {name!r} were fitted on different data: {reason}. Likelihoods "
                "can be compared only on the same tasks, so drop incomplete ones beforehand."
            )


def _both_fingerprints(one: Any, other: Any) -> list[Array]:
    # Arrays' columns are named by position, so their names cannot be matched.
    names = (
        []
        if None in (one.formula, other.formula)
        else one.design.variables + other.design.variables
    )
    shared = [
        n for n in dict.fromkeys(names) if n in one.choices.frame and n in other.choices.frame
    ]
    return [_fingerprints(model.choices, shared) for model in (one, other)]


def _varying(results: Any) -> list[str]:
    """The coefficients that have a bounded parameter, such as ``sd.price``, named after them."""
    model = results.model
    bounded = np.array(model.exog_names)[_off_floor(results)]
    return [c for c in model.coefficient_names if any(name.endswith(f".{c}") for name in bounded)]


def _check_nested(restricted: Any, full: Any) -> None:
    """Refuse what is plainly not a special case of the full model."""
    small, large = restricted.model, full.model
    if getattr(small, "n_classes", 1) != getattr(large, "n_classes", 1):
        raise ChoiceDataError(
            "The likelihood ratio between different numbers of latent classes is not chi-squared, "
            "since a spare class is not identified. Choose the number by BIC: see smc.compare."
        )
    if not (hasattr(small, "design") and hasattr(large, "design")):
        return
    is_used = ~((restricted.bse == 0) & restricted.params.isin([0, 1]))
    extra = [
        name for name in small.exog_names if name not in small.coefficient_names and is_used[name]
    ]
    if small._title == large._title:
        extra = [
            f"a spread in {name}" for name in _varying(restricted) if name not in _varying(full)
        ]
        wanted, offered = (
            [{spelling(x) for x in labels} for labels in getattr(m, "nests", {}).values()]
            for m in (small, large)
        )
        for (nest, members), labels in zip(
            getattr(small, "nests", {}).items(), wanted, strict=True
        ):
            if len(labels) > 1 and labels not in offered and is_used.get(f"lambda.{nest}", True):
                extra.append(f"a nest of {members}")
        extra += [
            f"{name} {small.mixing.random[k]}"
            for k, name in enumerate(small.coefficient_names)
            if name in _varying(restricted)
            and name in _varying(full)
            and small.mixing.random[k] != large.mixing.random[large.coefficient_names.index(name)]
        ]
    both = small._choices, large._choices
    if len(restricted._fit.constraints[1]):
        pass  # Constraints may remove whatever the full model lacks.
    elif None in both:
        extra += [name for name in small.design.names if name not in large.design.names]
    elif np.array_equal(both[0].source, both[1].source):
        own, others = (data.relative.T / data.scales for data in both)
        left = own - others @ np.linalg.lstsq(others, own, rcond=None)[0]
        extra += list(np.array(small.design.names)[np.abs(left).max(axis=0) > 1e-5])
    if extra:
        raise ChoiceDataError(
            f"The models are not nested: the full one has nothing that gives {a_few(extra)}. "
            "Compare them by AIC or BIC: see smc.compare."
        )


def _off_floor(results: Any) -> Array:
    """Which parameters have a floor, and are not held on it."""
    floors, is_fixed = results.model._floors, results.bse.to_numpy() == 0
    return np.isfinite(floors) & ~(is_fixed & np.isclose(results.params, floors, atol=1e-12))


def _as_units_of(values: Array, source: Any, target: Any) -> Array:
    """Sum rows that go with one model's units of likelihood into the other's, on the same data."""
    if not hasattr(source, "choices") and not hasattr(target, "choices"):
        return values
    units = [
        spread(np.arange(m.choices.n_persons), m.choices.person_starts)
        if m._by_person
        else np.arange(m.choices.n_tasks)
        for m in (source, target)
    ]
    own, other = (np.argsort(x, kind="stable") for x in _both_fingerprints(source, target))
    matched = np.empty(len(values), int)
    matched[units[0][own]] = units[1][other]
    total = np.zeros((units[1][-1] + 1, values.shape[1]))
    np.add.at(total, matched, values)
    return total


def _design_effects(restricted: Any, full: Any) -> Array | None:
    """The eigenvalues of the restrictions' sandwich over their inverse Hessian, if one is asked."""
    robust = next((fit for fit in (full, restricted) if fit.cov_type in SANDWICHES), None)
    if robust is None:
        return None
    small, large, clusters = restricted._evaluation(), full._evaluation(), robust._fit.clusters
    if clusters is not None and robust is restricted:
        sums = _as_units_of(
            np.column_stack([clusters, np.ones(len(clusters))]), restricted.model, full.model
        )
        clusters = (sums[:, 0] // sums[:, 1]).astype(int)
    # The restricted model's scores are combinations of the full one's, however either is
    # parametrised. The directions that those combinations leave out are the restrictions.
    basis, own = full._space.basis, small.score_obs @ restricted._space.basis
    own = _as_units_of(own, restricted.model, full.model)
    embedding = np.linalg.lstsq(large.score_obs @ basis, own, rcond=None)[0]
    rows = np.linalg.svd(embedding)[0][:, embedding.shape[1] :].T @ np.linalg.pinv(basis)
    plain, sandwich = (
        full._cov_of("nonrobust", large),
        full._cov_of(robust.cov_type, large, clusters),
    )
    # On a boundary the scores vanish, and so tell nothing of a design effect.
    edge = full._fit.untrusted
    sandwich[edge], sandwich[:, edge] = plain[edge], plain[:, edge]
    effects = np.linalg.eigvals(
        np.linalg.pinv(rows @ plain @ rows.T) @ rows @ sandwich @ rows.T
    ).real
    return np.where(effects > 1e-8, effects, 1)


def lr_test(restricted: Any, full: Any) -> pd.Series:
    """The likelihood-ratio test of a model against a larger one, fitted on the same data.

    The statistic is ``2 * (full.llf - restricted.llf)``. Where the restriction sets standard
    deviations to zero, which is the edge of their range, the usual chi-squared would give too
    large a p-value, and a mixture of chi-squareds with binomial weights takes its place. That is
    exact for one standard deviation, and an approximation for several.

    If either fit has a clustered or robust covariance, the statistic is divided by the mean
    design effect of the restrictions (the Rao-Scott correction).

    Parameters
    ----------
    restricted, full : results
        Of likelihood models, without sampling weights.

    Returns
    -------
    Series
        ``statistic``, ``df``, ``pvalue`` and ``distribution``.
    """
    fits = {"restricted": restricted, "full": full}
    for name, results in fits.items():
        if not hasattr(results, "df_modelwc"):
            raise ChoiceDataError(
                f"{name} must be the results of a maximum likelihood fit, not "
                f"{type(results).__name__}."
            )
        if not results.converged:
            raise ChoiceDataError(f"The {name} fit did not converge, so it has no maximum to test.")
        results.model._check_true_likelihood("This test")
    _check_same_data({name: results.model for name, results in fits.items()})
    df = full.df_modelwc - restricted.df_modelwc
    if df <= 0:
        raise ChoiceDataError(
            "The restricted model must have fewer free parameters, but has "
            f"{restricted.df_modelwc} against {full.df_modelwc}. The order is (restricted, full)."
        )
    _check_nested(restricted, full)
    statistic = 2 * (full.llf - restricted.llf)
    if statistic < -SLACK:
        raise ChoiceDataError(
            f"The full model fits worse ({full.llf:.3f} against {restricted.llf:.3f}). Either the "
            "models are not nested, or it stopped at a local maximum: try more starts."
        )
    n_on_boundary = np.clip(_off_floor(full).sum() - _off_floor(restricted).sum(), 0, df)
    return chi2_test(max(statistic, 0), df, int(n_on_boundary), _design_effects(restricted, full))


def compare(fits: Mapping[Any, Any] | Sequence[Any]) -> pd.DataFrame:
    """One table of fit statistics for models fitted on the same data.

    Parameters
    ----------
    fits : dict or list
        Results, by the names that their rows should have.

    Returns
    -------
    DataFrame
        ``model``, ``nobs``, ``n_params`` (the free ones), ``llf``, ``prsquared``, ``aic``,
        ``bic`` and ``converged``. A statistic that a model does not have is NaN.
    """
    fits = dict(fits if isinstance(fits, Mapping) else enumerate(fits))
    if not fits or not all(hasattr(results, "converged") for results in fits.values()):
        raise ChoiceDataError("Give fitted results, as in compare({'logit': model.fit(), ...}).")
    _check_same_data({name: results.model for name, results in fits.items()})
    rows = [
        {
            "model": results.model._title,
            "nobs": results.model.nobs,
            "n_params": getattr(results, "df_modelwc", len(results.params)),
            **{key: getattr(results, key, np.nan) for key in ("llf", "prsquared", "aic", "bic")},
            "converged": results.converged,
        }
        for results in fits.values()
    ]
    return pd.DataFrame(rows, pd.Index(list(fits), tupleize_cols=False))
