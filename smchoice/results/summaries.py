"""The two summaries of any results that have a table of parameters."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from smchoice.report.summary import Summary, Summary2


class Summarised:
    """Results that give their facts, tables and notes, and get ``summary`` and ``summary2``."""

    model: Any

    def _facts(self) -> list[tuple[str, str]]:
        """The header."""
        raise NotImplementedError

    def _parameter_table(self, alpha: float) -> pd.DataFrame:
        raise NotImplementedError

    def _further_tables(self, alpha: float) -> list[pd.DataFrame]:
        """Tables below that of the parameters."""
        return []

    def _notes(self) -> list[str]:
        raise NotImplementedError

    def _summary_parts(
        self, yname: str | None, xname: Sequence[str] | None, title: str | None, alpha: float
    ) -> tuple[str, list[tuple[str, str]], list[pd.DataFrame], list[str]]:
        table = self._parameter_table(alpha)
        return (
            title or f"{self.model._title} Results",
            [("Dep. Variable", yname or self.model.endog_names), *self._facts()],
            [table if xname is None else table.set_axis(list(xname)), *self._further_tables(alpha)],
            self._notes(),
        )

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """The usual table. Print it, or call its ``as_latex``, ``as_html`` or ``as_csv``.

        Parameters
        ----------
        yname, xname, title : optional
            Other labels for the response, the parameters and the table.
        alpha : float
            0.05 gives 95% intervals.
        """
        return Summary(*self._summary_parts(yname, xname, title, alpha))

    def summary2(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        float_format: str = "%.4f",
    ) -> Summary2:
        """Like `summary`, with ``tables`` that are DataFrames."""
        title, facts, tables, notes = self._summary_parts(yname, xname, title, alpha)
        tables[0] = tables[0].rename(columns={"coef": "Coef.", "std err": "Std.Err."})
        return Summary2(title, facts, tables, notes, float_format)
