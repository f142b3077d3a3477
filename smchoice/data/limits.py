"""The limits on size, checked before anything large is built."""

from collections.abc import Iterator
from contextlib import contextmanager

from smchoice.errors import ChoiceDataError

MAX_COLUMNS = 5_000
MAX_CELLS = 400_000_000
MAX_COUNT = 1e12
# Past this size, or its inverse, a coefficient's variance nears the range of floating point.
MAX_VALUE = 1e100


def check_size(widths: dict[str, int], n_rows: int, n_held: float | None = None) -> None:
    """Refuse a design too large for memory.

    ``widths`` gives each term's number of columns. A sparse one takes ``n_held`` cells a row.
    """
    n_columns = sum(widths.values())
    if n_columns > MAX_COLUMNS or (n_columns if n_held is None else n_held) * n_rows > MAX_CELLS:
        widest = max(widths, key=widths.__getitem__)
        advice = "Use fewer variables, or a sample of the persons."
        if widths[widest] > n_columns / 4:
            advice = (
                f"The term {widest!r} gives {widths[widest]:,} of the columns: is it an id, or a "
                "number taken for a category?"
            )
        raise ChoiceDataError(
            f"The model would have {n_columns:,} columns and {n_rows:,} rows; the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. {advice}"
        )


def check_table_size(n_rows: int, n_columns: int, advice: str) -> None:
    """Refuse to build a table too large for memory."""
    if n_rows * n_columns > MAX_CELLS:
        raise ChoiceDataError(
            f"The result would have {n_rows:,} rows and {n_columns:,} columns; the limit is "
            f"{MAX_CELLS:,} cells. {advice}"
        )


@contextmanager
def within_memory() -> Iterator[None]:
    """Explain it when data within our limits are past the machine's."""
    try:
        yield
    except MemoryError as error:
        raise ChoiceDataError(
            f"These data are past the limit of the memory available ({error}). Use fewer "
            "variables or levels, or a sample of the persons."
        ) from None
