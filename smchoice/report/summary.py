"""Summary tables in statsmodels' layout, in which the user's labels stay text."""

import html
import re
import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib import summary, summary2
from statsmodels.iolib.table import Cell, SimpleTable

Facts = Sequence[tuple[str, str]]

_LATEX = {symbol: f"\\{symbol}" for symbol in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def escape_latex(text: str) -> str:
    """The text as LaTeX prints it."""
    escaped = " ".join(text.translate(str.maketrans(_LATEX)).split())
    # After the \\ that ends a row, these would be read as its options.
    return re.sub(r"^([\[*])", r"{\1}", escaped)


def number(value: Any, decimals: int = 4) -> str:
    """A cell, with enough digits whatever the units."""
    if not isinstance(value, float | np.floating):
        return str(value)
    if value != 0 and not 1e-3 <= abs(float(value)) < 1e6:
        return f"{value:.{decimals}g}"
    return f"{value:.{decimals}f}"


def _cells(table: pd.DataFrame) -> list[list[str]]:
    def cell(value: Any, column: str) -> str:
        return f"{value:.3f}" if column in ("z", "P>|z|", "t", "P>|t|", "r_hat") else number(value)

    body = [
        [str(label), *map(cell, row, table.columns)]
        for label, *row in table.astype(object).itertuples()
    ]
    return [[str(table.index.name or ""), *map(str, table.columns)], *body]


class _Escaped:
    """HTML and LaTeX from the cells. statsmodels' own would let a label act as markup."""

    _title: str

    def _parts(self) -> tuple[list[list[list[str]]], list[str]]:
        """The tables' cells, the header's first, and the notes."""
        raise NotImplementedError

    def as_html(self) -> str:
        """The summary as HTML."""
        tables, notes = self._parts()
        lines = []
        for position, rows in enumerate(tables):
            lines.append('<table class="simpletable">')
            if position == 0:
                lines.append(f"<caption>{html.escape(self._title)}</caption>")
            for r, row in enumerate(rows):
                is_label = [c % 2 == 0 if position == 0 else r * c == 0 for c in range(len(row))]
                tags = ["th" if label else "td" for label in is_label]
                cells = [f"<{t}>{html.escape(x)}</{t}>" for t, x in zip(tags, row, strict=True)]
                lines.append(f"<tr>{''.join(cells)}</tr>")
            lines.append("</table>")
        # In a notebook two dollar signs would otherwise start a formula.
        body = "\n".join(lines + [f"<p>{html.escape(note)}</p>" for note in notes])
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'

    def as_latex(self, label: str = "") -> str:
        """The summary as LaTeX; it needs the package booktabs."""
        tables, notes = self._parts()
        lines = [r"\begin{center}", rf"\textbf{{{escape_latex(self._title)}}}"]
        lines += [rf"\label{{{label}}}"] if label else []
        for position, rows in enumerate(tables):
            columns = "lrlr" if position == 0 else "l" + "r" * (len(rows[0]) - 1)
            body = [" & ".join(map(escape_latex, row)) + r" \\" for row in rows]
            if position > 0:
                body.insert(1, r"\midrule")
            lines += ["", rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *body]
            lines += [r"\bottomrule", r"\end{tabular}"]
        return "\n\n".join(["\n".join([*lines, r"\end{center}"]), *map(escape_latex, notes)])

    def as_csv(self) -> str:
        """The summary as CSV: the title, the tables and the notes, in rows of one length."""
        tables, notes = self._parts()
        rows = [[self._title], *(row for table in tables for row in table), *zip(notes)]
        return pd.DataFrame(zip_longest(*rows)).T.to_csv(
            header=False, index=False, lineterminator="\n"
        )

    def _repr_html_(self) -> str:
        return self.as_html()

    def _repr_latex_(self) -> str:
        return self.as_latex()


def _header(facts: Facts) -> list[list[str]]:
    half = (len(facts) + 1) // 2
    labelled = [(f"{label}:", value) for label, value in facts]
    pairs = zip_longest(labelled[:half], labelled[half:], fillvalue=("", ""))
    return [[*left, *right] for left, right in pairs]


class Summary(_Escaped, summary.Summary):
    """A header of facts, tables of estimates, and notes."""

    def __init__(self, title: str, facts: Facts, tables: Sequence[pd.DataFrame], notes: list[str]):
        super().__init__()
        self._title = title
        cells = [_header(facts), *map(_cells, tables)]
        widths = [[max(map(len, column)) + 1 for column in zip(*t, strict=True)] for t in cells]
        widths[0][1] += 2
        total = max(78, *(sum(w) + len(w) - 1 for w in widths))
        for position, (rows, width) in enumerate(zip(cells, widths, strict=True)):
            growing = [1, 3] if position == 0 else range(1, len(width))
            for k in range(total - sum(width) - len(width) + 1):
                width[growing[k % len(growing)]] += 1
            layout = {"colwidths": width, "colsep": " ", "data_fmts": ["%s"], "data_aligns": "r"}
            if position == 0:
                rows = [[a, f"{b}  ", c, d] for a, b, c, d in rows]
                table = SimpleTable(rows, title=title, txt_fmt=layout | {"data_aligns": "lrlr"})
            else:
                data, stubs = [row[1:] for row in rows[1:]], [row[0] for row in rows[1:]]
                layout |= {"table_dec_below": "=", "header_align": "r"}
                table = SimpleTable(data, rows[0][1:], stubs, txt_fmt=layout)
                table[0][0] = Cell(rows[0][0], "stub", table[0])
            self.tables.append(table)
        self._width = total
        self.extra_txt = "\n".join(notes) or None

    def as_text(self) -> str:
        """The summary as plain text."""
        notes = [textwrap.fill(note, self._width) for note in self._parts()[1]]
        return "\n".join([summary.summary_return(self.tables, return_fmt="text"), *notes])

    def _parts(self) -> tuple[list[list[list[str]]], list[str]]:
        tables = [[[str(cell.data).strip() for cell in row] for row in t] for t in self.tables]
        return tables, (self.extra_txt or "").splitlines()


class Summary2(_Escaped, summary2.Summary):
    """The same as `Summary`, with DataFrames for its ``tables``."""

    def __init__(
        self,
        title: str,
        facts: Facts,
        tables: Sequence[pd.DataFrame],
        notes: list[str],
        float_format: str,
    ):
        super().__init__()
        self._title, self._float_format = title, float_format
        self.add_title(title)
        self.add_df(pd.DataFrame(_header(facts)), index=False, header=False, align="l")
        for table in tables:
            self.add_df(table, float_format=float_format)
        for note in notes:
            self.add_text(note)

    def _parts(self) -> tuple[list[list[list[str]]], list[str]]:
        def written(value: Any) -> Any:
            return self._float_format % value if isinstance(value, float) else value

        header, *tables = (table.map(written) for table in self.tables)
        rest = [
            [["", *t.columns], *([str(c) for c in row] for row in t.itertuples())] for t in tables
        ]
        return [header.to_numpy().tolist(), *rest], self.extra_txt
