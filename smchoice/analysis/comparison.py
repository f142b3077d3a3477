"""Comparing fits on the same data: the likelihood-ratio test, and a table of fit statistics."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import stats

from smchoice.arrays import Array, segment_of, segment_sum
from smchoice.data.choice_data import ChoiceData
from smchoice.data.study import Study
from smchoice.errors import ChoiceDataError, a_few
from smchoice.estimation.conclusion import Fit
from smchoice.estimation.covariance import SANDWICHES
from smchoice.estimation.maximised import Maximised

SLACK = 0.5  # How far below zero simulation noise may push a likelihood ratio.


class Comparable(Protocol):
    """The results of any likelihood fit. A model's ``study`` is None if it has no data."""

    model: Any
    nobs: float
    params: pd.Series
    bse: pd.Series
    estimation: Fit
    maximised: Maximised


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
    if data.second is not None:
        rows[data.second] *= np.uint64(3)
    weights = (data.task_weights / data.task_weights.mean()).astype(np.float32)
    tasks = segment_sum(rows * pd.util.hash_array(data.responses), data.task_starts)
    return tasks + pd.util.hash_array(weights)


def _both_fingerprints(one: Study, other: Study) -> list[Array]:
    # Arrays' columns are named by position, so their names cannot be matched.
    names = (
        []
        if None in (one.formula, other.formula)
        else one.design.variables + other.design.variables
    )
    shared = [
        n for n in dict.fromkeys(names) if n in one.choices.frame and n in other.choices.frame
    ]
    return [_fingerprints(study.choices, shared) for study in (one, other)]


def _how_data_differ(one: Comparable, other: Comparable) -> str:
    a, b = one.model.study, other.model.study
    if abs(one.nobs - other.nobs) > 0:
        return f"they have {one.nobs:,} and {other.nobs:,} tasks"
    if a is None or b is None:
        return ""  # Of a user's own likelihood nothing more is known.
    if not np.isclose(a.sample.llnull, b.sample.llnull, rtol=1e-9):
        return "their choice sets differ"
    if a.data is None or b.data is None or np.array_equal(*np.sort(_both_fingerprints(a, b))):
        return ""
    return "their choices, weights or variables differ"


def _check_same_data(fits: Mapping[Any, Comparable]) -> None:
    (first_name, first), *others = fits.items()
    for name, results in others:
        if reason := _how_data_differ(first, results):
            raise ChoiceDataError(
                f"{first_name!r} and {name!r} were fitted on different data: {reason}. Likelihoods "
                "can be compared only on the same tasks, so drop incomplete ones beforehand."
            )


def _features(results: Comparable) -> set[str]:
    """What a model has beyond a linear logit, less what its constraints switch off."""
    is_off = (results.bse == 0) & results.params.isin([0, 1])
    features = results.model.features()
    return {
        part for name, text in features.items() if not is_off[name] for part in text.split("; ")
    }


def _check_nested(restricted: Comparable, full: Comparable) -> None:
    """Refuse what is plainly not a special case of the full model."""
    if getattr(restricted.model, "n_classes", 1) != getattr(full.model, "n_classes", 1):
        raise ChoiceDataError(
            "The likelihood ratio between different numbers of latent classes is not chi-squared, "
            "since a spare class is not identified. Choose the number by BIC: see smc.compare."
        )
    small, large = restricted.model.study, full.model.study
    if small is None or large is None:
        return
    extra = sorted(_features(restricted) - _features(full))
    family, other = (fit.model.specification.rule.family for fit in (restricted, full))
    extra += [f"a {family}"] * (family != other)
    is_linear = all(
        fit.model.specification.utility.is_linear_in_columns for fit in (restricted, full)
    )
    if len(restricted.estimation.constraints[1]) or not is_linear:
        pass  # Constraints may remove what the full model lacks, and curves may supply it.
    elif small.data is None or large.data is None:
        extra += [name for name in small.design.names if name not in large.design.names]
    elif np.array_equal(small.data.source, large.data.source):
        own, others = (data.relative.T / data.scales for data in (small.data, large.data))
        left = own - others @ np.linalg.lstsq(others, own, rcond=None)[0]
        extra += list(np.array(small.design.inputs)[np.abs(left).max(axis=0) > 1e-5])
    if extra:
        raise ChoiceDataError(
            f"The models are not nested: the full one has nothing that gives {a_few(extra)}. "
            "Compare them by AIC or BIC: see smc.compare."
        )


def _n_off_floor(results: Comparable) -> int:
    """How many parameters drop out of the model at a floor of zero, and are not held there."""
    is_held = (results.bse == 0) & (results.params.abs() < 1e-12)
    return int(np.sum((results.model.floors == 0) & ~is_held))


def _as_units_of(values: Array, source: Study | None, target: Study | None) -> Array:
    """Sum rows that go with one model's units of likelihood into the other's, on the same data."""
    if source is None or target is None:
        return values
    units = [
        segment_of(s.choices.person_starts) if s.by_person else np.arange(s.choices.n_tasks)
        for s in (source, target)
    ]
    own, other = (np.argsort(x, kind="stable") for x in _both_fingerprints(source, target))
    matched = np.empty(len(values), int)
    matched[units[0][own]] = units[1][other]
    total = np.zeros((units[1][-1] + 1, values.shape[1]))
    np.add.at(total, matched, values)
    return total


def _design_effects(restricted: Comparable, full: Comparable) -> Array | None:
    """The eigenvalues of the restrictions' sandwich over their inverse Hessian, if one is asked."""
    robust = next(
        (r.estimation for r in (full, restricted) if r.estimation.cov_type in SANDWICHES), None
    )
    if robust is None:
        return None
    small, large, clusters = restricted.maximised, full.maximised, robust.clusters
    studies = restricted.model.study, full.model.study
    if clusters is not None and robust is small.fit:
        sums = _as_units_of(np.column_stack([clusters, np.ones(len(clusters))]), *studies)
        clusters = (sums[:, 0] // sums[:, 1]).astype(int)
    # The restricted model's scores are combinations of the full one's, however either is
    # parametrised. The directions that those combinations leave out are the restrictions.
    spaces = [m.space.holding(m.fit.held, m.fit.params) for m in (small, large)]
    if spaces[1].n_free - spaces[0].n_free != large.space.n_free - small.space.n_free:
        spaces = [small.space, large.space]  # Only what neither fit estimates is left out.
    basis, own = spaces[1].basis, _as_units_of(small.at.score_obs @ spaces[0].basis, *studies)
    embedding = np.linalg.lstsq(large.at.score_obs @ basis, own, rcond=None)[0]
    rows = np.linalg.svd(embedding)[0][:, embedding.shape[1] :].T @ basis.T * large.scales**2
    plain, sandwich = large.covariance("nonrobust"), large.covariance(robust.cov_type, clusters)
    # On a boundary the scores vanish, and so tell nothing of a design effect.
    edge = large.fit.untrusted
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
        if results.estimation.extras.get("calibrated"):
            raise ChoiceDataError(f"The {name} results are calibrated, so not at their maximum.")
        results.model.check_true_likelihood("This test")
    _check_same_data(fits)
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
    n_on_boundary = np.clip(_n_off_floor(full) - _n_off_floor(restricted), 0, df)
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
    _check_same_data(fits)
    rows = [
        {
            "model": results.model.title,
            "nobs": results.model.nobs,
            "n_params": getattr(results, "df_modelwc", len(results.params)),
            **{key: getattr(results, key, np.nan) for key in ("llf", "prsquared", "aic", "bic")},
            "converged": results.converged,
        }
        for results in fits.values()
    ]
    return pd.DataFrame(rows, pd.Index(list(fits), tupleize_cols=False))
