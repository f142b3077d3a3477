"""Saving results, and dropping their data."""

import copy
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from statsmodels.iolib.smpickle import load_pickle, save_pickle

from smchoice import storage
from smchoice.errors import ChoiceDataError


class Saved:
    """Results that pickle as plain, versioned data."""

    model: Any

    def _state(self) -> dict[str, Any]:
        """What the model's ``_restore_results`` needs to rebuild these results."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.reduce(self.model._public_name, self.model._state() | {"fit": self._state()})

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
        self.model = self.model._with_data(None)
