"""Tables and notes on random coefficients, for the mixed and the hierarchical logit."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from smchoice.analysis.uncertainty import delta_method, depends_on
from smchoice.arrays import Array
from smchoice.data.interactions import Persons
from smchoice.estimation.conclusion import Fit
from smchoice.tastes.continuous.description import STATISTICS, describe
from smchoice.tastes.continuous.parameters import Mixing


def with_errors(mixing: Mixing, values: Array, se: Array) -> pd.DataFrame:
    """The columns of `description.describe` that apply, each followed by its standard error."""
    np.fill_diagonal(se[:, len(STATISTICS) :], 0)
    labels = STATISTICS + [f"corr.{name}" for name in mixing.random_names]
    is_shown = [True] * len(STATISTICS) + [k in mixing.correlated for k in mixing.random]
    table: dict[str, Array] = {}
    for c in np.flatnonzero(is_shown):
        table |= {labels[c]: values[:, c], f"{labels[c]}_se": se[:, c]}
    return pd.DataFrame(table, mixing.random_names)


def summary(mixing: Mixing, fit: Fit, persons: Persons | None, first: int = 0) -> pd.DataFrame:
    """``random_summary`` by the delta method. The mixing's parameters start at ``first``."""

    def statistics(params: Array) -> Array:
        return describe(mixing, params[first : first + len(mixing.entries)], persons)

    values, se = delta_method(statistics, fit.params, fit.cov)
    values, se = np.where(depends_on(statistics, fit, np.nan_to_num(se)), np.nan, [values, se])
    for j, (k, position) in enumerate(zip(mixing.random, mixing.diagonal, strict=True)):
        is_own_sd = k not in mixing.correlated[1:]
        if first + position in fit.untrusted and is_own_sd:
            se[j, 2:] = se[:, len(STATISTICS) + j] = np.nan
    return with_errors(mixing, values, se)


def for_summary(
    mixing: Mixing, random_summary: Callable[[], pd.DataFrame], persons: Persons | None = None
) -> list[pd.DataFrame]:
    """What the table of parameters does not show already."""
    if not (mixing.correlated or persons) and set(mixing.random.values()) <= {
        "normal",
        "zero_mean_normal",
    }:
        return []
    summary = random_summary()
    own = summary[["mean", "mean_se", "median", "sd", "sd_se", "share_positive"]]
    header = ["mean", "mean s.e.", "median", "sd", "sd s.e.", "share > 0"]
    tables = [own.set_axis(header, axis=1).rename_axis("Own scale")]
    if mixing.correlated:
        # Columns go by number, since names would make the table too wide.
        names = [mixing.names[k] for k in mixing.correlated]
        values = summary.loc[names, [f"corr.{name}" for name in names]].map("{:.2f}".format)
        rows = pd.Index([f"{n} {name}" for n, name in enumerate(names, 1)], name="Correlation")
        tables.append(values.set_axis(rows).set_axis(range(1, len(names) + 1), axis=1))
    return tables


def meanings(mixing: Mixing, persons: Persons | None = None) -> list[str]:
    """A note for each coefficient whose parameters are not its mean and standard deviation."""
    families = {mixing.names[k]: mixing.distribution_of(k) for k in mixing.random}
    notes = [f"{name} is {f.name}: {f.meaning}." for name, f in families.items() if f and f.meaning]
    if mixing.unit_mean is not None:
        notes[-1] = (
            "Each person's utility has a lognormal scale of mean 1; sd.scale is that of its log."
        )
    if persons:
        notes.append(
            "'Own scale' describes each whole coefficient over the sample's persons, with what "
            "their variables add to it."
        )
    if any(mixing.random[k] != "normal" for k in mixing.correlated):
        notes.append(
            "The correlations are those of the coefficients on their own scale. cov_re and the "
            "chol. rows describe the underlying normals."
        )
    return notes


def log_signs(mixing: Mixing) -> dict[str, int]:
    """The sign of each lognormal coefficient."""
    return {
        mixing.names[k]: int(sign)
        for k, sign in enumerate(mixing.log_signs)
        if sign and k != mixing.unit_mean
    }
