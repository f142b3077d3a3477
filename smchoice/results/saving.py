"""Saving results, and dropping their data."""

from typing import Any, Self

from statsmodels.iolib.smpickle import load_pickle, save_pickle

from smchoice import storage


class Saved:
    """Results that pickle as plain, versioned data."""

    model: Any

    def _state(self) -> dict[str, Any]:
        """What the model's ``_restore_results`` needs to rebuild these results."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.reduce(self.model._public_name, self.model._state() | {"fit": self._state()})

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
        save_pickle(self, fname)

    @classmethod
    def load(cls, fname: Any) -> Self:
        """Open saved results. They are a pickle, so open only files that you trust."""
        return load_pickle(fname)

    def remove_data(self) -> None:
        """Drop the estimation sample. The summary, the tests and predictions on new data remain."""
        self.model = self.model._with_data(None)
