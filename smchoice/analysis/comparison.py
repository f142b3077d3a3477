"""Comparing fits on the same data: the likelihood-ratio test, and a table of fit statistics."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from smchoice.arrays import Array, segment_sum
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import ChoiceDataError, a_few

SLACK = 0.5  # How far below zero simulation noise may push a likelihood ratio.


def chi2_test(statistic: float, df: int, n_on_boundary: int = 0) -> pd.Series:
    """A test's result. With parameters on their boundary, the distribution is a mixture.

    Each such estimate stays on the boundary half of the time, and then adds nothing to the
    statistic (Self and Liang 1987; Stram and Lee 1994).
    """
    stuck = np.arange(min(n_on_boundary, df - 1) + 1)
    tails = stats.binom.pmf(stuck, n_on_boundary, 0.5) * stats.chi2.sf(statistic, df - stuck)
    found = {
        "statistic": float(statistic),
        "df": int(df),
        "pvalue": float(tails.sum()) if statistic > 0 else 1.0,
        "distribution": "chi-bar-squared" if n_on_boundary else "chi-squared",
    }
    return pd.Series(found, dtype=object)


def _fingerprints(data: ChoiceData, names: list[Any]) -> Array:
    """A number for each task, from its rows' values and its choice, in no particular order."""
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
    return np.sort(tasks + pd.util.hash_array(weights))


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
        elif first._choices is not None and model._choices is not None:
            # Arrays' columns are named by position, so their names cannot be matched.
            names = [] if None in (first.formula, model.formula) else _shared_columns(first, model)
            one, other = (_fingerprints(m.choices, names) for m in (first, model))
            if not np.array_equal(one, other):
                reason = "their choices, weights or variables differ"
        if reason:
            raise ChoiceDataError(
                f"{first_name!r} and {name!r} were fitted on different data: {reason}. Likelihoods "
                "can be compared only on the same tasks, so drop incomplete ones beforehand."
            )


def _shared_columns(one: Any, other: Any) -> list[Any]:
    names = dict.fromkeys(one.design.variables + other.design.variables)
    return [n for n in names if n in one.choices.frame.columns and n in other.choices.frame.columns]


def _varying(model: Any) -> list[str]:
    """The coefficients that have a bounded parameter, such as ``sd.price``, named after them."""
    bounded = np.array(model.exog_names)[np.isfinite(model._floors)]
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
    if len(restricted._fit.constraints[1]):
        return  # Constraints may remove whatever the full model lacks.
    extra = [name for name in small.exog_names if name not in small.coefficient_names]
    if isinstance(large, type(small)):
        extra = [f"a spread in {name}" for name in _varying(small) if name not in _varying(large)]
    both = small._choices, large._choices
    if None not in both and np.array_equal(both[0].source, both[1].source):
        wanted, offered = (data.relative.T / data.scales for data in both)
        left = wanted - offered @ np.linalg.lstsq(offered, wanted, rcond=None)[0]
        extra += list(np.array(small.design.names)[np.abs(left).max(axis=0) > 1e-5])
    if extra:
        raise ChoiceDataError(
            f"The models are not nested: the full one has nothing that gives {a_few(extra)}. "
            "Compare them by AIC or BIC: see smc.compare."
        )


def _n_held_on_boundary(restricted: Any, full: Any) -> int:
    """How many parameters that are free in the full model the restricted one holds at a floor."""

    def off_floor(results: Any) -> Array:
        floors, is_fixed = results.model._floors, results.bse.to_numpy() == 0
        return np.isfinite(floors) & ~(is_fixed & np.isclose(results.params, floors, atol=1e-12))

    return max(int(off_floor(full).sum() - off_floor(restricted).sum()), 0)


def lr_test(restricted: Any, full: Any) -> pd.Series:
    """The likelihood-ratio test of a model against a larger one, fitted on the same data.

    The statistic is ``2 * (full.llf - restricted.llf)``. Where the restriction sets standard
    deviations to zero, which is the edge of their range, the usual chi-squared would give too
    large a p-value, and a mixture of chi-squareds with binomial weights takes its place. That is
    exact for one standard deviation, and an approximation for several.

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
    return chi2_test(max(statistic, 0), df, min(_n_held_on_boundary(restricted, full), df))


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
