"""What all results share: saving, copying and the two summaries."""

import copy
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import pandas as pd
from statsmodels.iolib.smpickle import load_pickle, save_pickle

from smchoice import storage
from smchoice.analysis.derived import Functions
from smchoice.analysis.parameters import draw_coefficients
from smchoice.errors import ChoiceDataError, EstimationWarning, check_count, check_option
from smchoice.report.summary import Summary, Summary2


class Results:
    """Results that pickle as plain, versioned data."""

    model: Any

    def _state(self) -> dict[str, Any]:
        """What the model's ``restore`` needs, beside its own state, to rebuild these results."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.reduce(type(self.model), self.model.state() | {"results": self._state()})

    def __copy__(self) -> Self:
        """Results never change, so a copy shares all that they hold, the user's functions too."""
        other = type(self).__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = copy.copy(self)
        other.model = copy.copy(self.model)
        return other

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Save the results, so that this release and every later one can open them.

        Parameters
        ----------
        fname : str, Path or file
        remove_data : bool
            Call `remove_data` first.
        """
        if remove_data:
            self.remove_data()
        if hasattr(fname, "write"):
            return save_pickle(self, fname)
        # Written aside and then renamed, so that a failure leaves an earlier file whole.
        path = Path(fname).resolve()
        with TemporaryDirectory(dir=path.parent, prefix=".saving") as folder:
            save_pickle(self, draft := Path(folder, path.name))
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)

    @classmethod
    def load(cls, fname: Any) -> Self:
        """Open saved results. They are a pickle, so open only files that you trust."""
        try:
            return load_pickle(fname)
        except (ChoiceDataError, FileNotFoundError, PermissionError, IsADirectoryError):
            raise
        except Exception as error:  # A damaged pickle can raise anything.
            raise ChoiceDataError(
                f"{str(fname)!r} is damaged, or does not hold saved results ({error!r}). Restore "
                "a copy of it, or fit again."
            ) from error

    def remove_data(self) -> None:
        """Drop the estimation sample. The summary, the tests and predictions on new data remain."""
        self.model = self.model.with_data(None)


class ParameterResults(Results):
    """Results with one table of parameters. They give their facts and notes, and get a summary."""

    params: Any
    bse: Any
    conf_int: Any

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
        with warnings.catch_warnings():  # The notes say the same.
            warnings.simplefilter("ignore", EstimationWarning)
            table, further = self._parameter_table(alpha), self._further_tables(alpha)
        return (
            title or f"{self.model.title} Results",
            [("Dep. Variable", yname or self.model.endog_names), *self._facts()],
            [table if xname is None else table.set_axis(list(xname)), *further],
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

    def derived(
        self,
        functions: Any,
        method: str = "delta",
        *,
        alpha: float = 0.05,
        n_draws: int = 1000,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Any functions of the parameters, with their errors, as from Stata's ``nlcom``.

        Parameters
        ----------
        functions : dict, or one function
            Each is text over the names in ``params``, such as ``"60 * time / cost"``, or a callable
            that takes ``params``. A lognormal's parameters are those of its logarithm.
        method : {"delta", "krinsky-robb"}
            As in `wtp`. A hierarchical model uses its posterior for both.
        alpha : float
            0.05 gives 95% intervals.
        n_draws, seed : int
            For "krinsky-robb".

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper`` for each function.
        """
        check_option("method", method, ["delta", "krinsky-robb"])
        n_draws, read = (
            check_count("n_draws", n_draws, 10, 100_000),
            Functions(functions, self.params),
        )
        return self._derived(read, alpha, n_draws * (method != "delta"), seed).set_axis(read.labels)

    def _derived(self, function: Functions, alpha: float, n_draws: int, seed: int) -> pd.DataFrame:
        """By the delta method if ``n_draws`` is zero."""
        raise NotImplementedError

    def _log_signs(self) -> Mapping[str, int]:
        """The sign of each lognormal coefficient."""
        return {}

    def plot_coefficients(self, names: Any = None, *, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw the parameters, or those named, with their intervals, and return the figure.

        A lognormal is shown by its median, which has the coefficient's own sign and units.
        """
        table = (
            self.conf_int(alpha).set_axis(["lower", "upper"], axis=1).assign(estimate=self.params)
        )
        return draw_coefficients(table, self._log_signs(), names, alpha, ax)
