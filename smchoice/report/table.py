"""Several fits side by side, as a paper shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from smchoice.errors import ChoiceDataError, check_count
from smchoice.report.summary import escape_latex

FACTS = {
    "Model": "Model",
    "No. Tasks": "Tasks",
    "No. Observations": "Observations",
    "No. Persons": "Persons",
    "No. Parameters": "Parameters",
    "Log-Likelihood": "Log-likelihood",
    "Pseudo R-squ.": "Pseudo R-squared",
    "AIC": "AIC",
    "BIC": "BIC",
    "Covariance Type": "Standard errors",
}
STARS = (0.1, 0.05, 0.01)


class Table(pd.DataFrame):
    """A DataFrame of text, which stays text in LaTeX, in a notebook and in a spreadsheet."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def to_latex(self, buf: Any = None, **options: Any) -> Any:
        """As in pandas, with every label escaped unless ``escape=False``."""
        frame = pd.DataFrame(self).astype(str)
        if options.pop("escape", None) is not False:
            frame = frame.map(
                lambda text: escape_latex(text).replace("-", "$-$", text.startswith("-"))
            )
            frame = frame.rename(index=_escaped, columns=_escaped)
        options.setdefault("column_format", "l" + "c" * frame.shape[1])
        return frame.to_latex(buf, escape=False, **options)

    def _repr_html_(self) -> str:
        # In a notebook two dollar signs would otherwise start a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{self.to_html()}\n</div>'

    def to_excel(self, excel_writer: Any, sheet_name: str = "Sheet1", **options: Any) -> None:
        """As in pandas, except that a label that starts with = does not become a formula."""
        if not isinstance(excel_writer, pd.ExcelWriter):
            with pd.ExcelWriter(excel_writer, options.pop("engine", None)) as writer:
                return self.to_excel(writer, sheet_name, **options)
        excel_writer.book.strings_to_formulas = False  # XlsxWriter decides as it writes.
        pd.DataFrame(self).to_excel(excel_writer, sheet_name=sheet_name, **options)
        sheet = excel_writer.sheets[sheet_name]
        for row in sheet.iter_rows() if excel_writer.engine == "openpyxl" else []:
            for cell in row:
                if cell.data_type == "f" and cell.value in (*self.index, *self.columns):
                    cell.data_type = "s"


def _escaped(label: Any) -> str:
    return escape_latex(str(label))


def _estimates(results: Any, correlations: bool) -> pd.DataFrame:
    """The parameters, with random coefficients on their own scale and no Cholesky factor."""
    table = pd.DataFrame({"value": results.params, "se": results.bse})
    mixing = getattr(results.model, "mixing", None)
    if mixing is None:
        return table
    summary, correlated = results.random_summary(), [mixing.names[k] for k in mixing.correlated]
    table = table[~table.index.str.match(r"(class\d+\.)?(chol|corr)\.")].copy()
    families = dict(zip(mixing.random_names, mixing.random.values(), strict=True))
    for label, row in summary.iterrows():
        name = next(n for n in sorted(families, key=len, reverse=True) if label.endswith(n))
        prefix = label.removesuffix(name)
        is_normal = families[name] in ("normal", "zero_mean_normal")
        if not is_normal and label in table.index:
            table.loc[label] = row[["mean", "mean_se"]].to_numpy()
        if not is_normal or name in correlated:
            table.loc[f"{prefix}sd.{name}"] = row[["sd", "sd_se"]].to_numpy()
    for n, name in enumerate(correlated if correlations else []):
        for label in (x for x in summary.index if x == name or x.endswith(f".{name}")):
            for other in correlated[:n]:
                pair = summary.loc[label, [f"corr.{other}", f"corr.{other}_se"]].to_numpy()
                table.loc[f"{label.removesuffix(name)}corr.{name}.{other}"] = pair
    return table


def _cells(results: Any, estimates: pd.DataFrame, digits: int, stars: bool) -> pd.DataFrame:
    reference = (
        stats.t(results.df_resid_inference) if getattr(results, "use_t", False) else stats.norm
    )
    rows = []
    for value, se in estimates.to_numpy():
        # Small numbers get the digits that their errors need.
        size = se if se > 0 else abs(value)
        places = max(digits, 1 - int(np.floor(np.log10(size)))) if 0 < size < np.inf else digits
        pvalue = 2 * reference.sf(abs(value) / se) if se > 0 and stars else 1
        error = f"{se:.{places}f}" if se > 0 else "fixed" if se == 0 else "no s.e."
        rows.append([f"{value:.{places}f}" + "*" * sum(pvalue < p for p in STARS), f"({error})"])
    return pd.DataFrame(rows, estimates.index)


def _facts(results: Any) -> dict[str, str]:
    given = {"Model": results.model.title, **dict(results._facts())}
    facts = {label: given.get(key, "") for key, label in FACTS.items()}
    if not hasattr(results, "cov_type"):
        facts["Standard errors"] = "posterior"
    mixing = getattr(results.model, "mixing", None)
    families = (
        dict.fromkeys(f.removeprefix("neg_") for f in mixing.random.values()) if mixing else {}
    )
    facts["Distributions"] = ", ".join(family.replace("_", " ") for family in families)
    facts["Correlated"] = str(len(mixing.correlated) or "") if mixing else ""
    return facts | {"Converged": "" if results.converged else "no"}


def table(
    fits: Mapping[Any, Any] | Sequence[Any],
    *,
    digits: int = 3,
    stars: bool = True,
    correlations: bool = False,
) -> Table:
    """One table of several fits: estimates over their errors, then the sample and the fit.

    A random coefficient's row is its mean, and its ``sd.`` row its standard deviation, both on its
    own scale. So a lognormal can be read beside a fixed coefficient.

    Parameters
    ----------
    fits : dict or list
        Results, by the names that their columns should have.
    digits : int
        Decimals; more are shown where an error would have under two digits.
    stars : bool
        One, two and three stars mark p-values under 0.1, 0.05 and 0.01.
    correlations : bool
        Show the random coefficients' correlations too, which can take many rows.

    Returns
    -------
    DataFrame
        Of text. Print it, or call its ``to_latex``, ``to_html`` or ``to_excel``.
    """
    digits = check_count("digits", digits, 0, 12)
    if not isinstance(fits, Mapping):
        fits = {
            f"({k + 1})": fit
            for k, fit in enumerate(fits if isinstance(fits, Sequence) else [fits])
        }
    if not fits or not all(hasattr(results, "_facts") for results in fits.values()):
        raise ChoiceDataError("Give fitted results, as in table({'logit': model.fit(), ...}).")
    columns = [_cells(r, _estimates(r, correlations), digits, stars) for r in fits.values()]
    names = list(dict.fromkeys(name for column in columns for name in column.index))
    names.sort(key=lambda name: name.startswith(("sd.", "corr.")))
    body = [column.reindex(names, fill_value="").to_numpy().ravel() for column in columns]
    facts = pd.DataFrame([_facts(results) for results in fits.values()]).T
    facts = facts[(facts != "").any(axis=1)]
    index = [label for name in names for label in (name, "")] + list(facts.index)
    return Table(
        np.vstack([np.column_stack(body), facts]), index, pd.Index(list(fits), tupleize_cols=False)
    )
