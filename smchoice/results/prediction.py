"""The methods of prediction that every population model's results have."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis import prediction
from smchoice.results.population import PopulationResults


@dataclass
class Prediction:
    """Probabilities with their uncertainty, from ``get_prediction``."""

    _table: Callable[[float], pd.DataFrame]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """``estimate``, ``se``, ``lower`` and ``upper`` for each row."""
        return self._default.copy() if alpha == 0.05 else self._table(alpha)

    @cached_property
    def _default(self) -> pd.DataFrame:
        return self._table(0.05)

    @property
    def predicted(self) -> pd.Series:
        """The probabilities."""
        return self._default["estimate"]

    @property
    def se(self) -> pd.Series:
        """Their standard errors."""
        return self._default["se"]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Their intervals."""
        return self.summary_frame(alpha)[["lower", "upper"]]


class PredictionResults(PopulationResults):
    """Probabilities for the estimation sample or for new data."""

    def predict(self, data: Any = None, conditional: bool = False, **arrays: Any) -> pd.Series:
        """The probability that each row is chosen.

        Parameters
        ----------
        data : DataFrame, optional
            Long data with the model's columns; no response is needed. The default is the
            estimation sample.
        conditional : bool
            Use each person's own tastes, given that person's choices in the estimation sample,
            in place of the population's.
        **arrays
            For a model built from arrays: ``task``, ``person``, ``alt``, ``available`` and
            ``outside_option`` for the new ``exog``.

        Returns
        -------
        Series
            In the order of the data's rows: 0 if unavailable, NaN if blank or dropped. With
            ``outside_option=True``, what a task's rows leave goes to the outside option.
        """
        choices = self.model._read(data, **arrays)
        past = self.model.choices if conditional else None
        values = prediction.probabilities(self._population(), choices, past)
        return choices.to_rows(values, "probability")

    def get_prediction(
        self, data: Any = None, conditional: bool = False, **arrays: Any
    ) -> Prediction:
        """Like `predict`, with standard errors and intervals in its ``summary_frame()``."""
        choices = self.model._read(data, **arrays)
        past = self.model.choices if conditional else None

        def table(alpha: float) -> pd.DataFrame:
            found = self._estimate(
                lambda population: prediction.probabilities(population, choices, past),
                alpha,
                is_share=True,
            )
            columns = {name: choices.to_rows(found[name].to_numpy()).to_numpy() for name in found}
            return pd.DataFrame(columns, choices.frame.index)

        return Prediction(table)

    @property
    def fittedvalues(self) -> pd.Series:
        """The probabilities in the estimation sample, as from `predict`."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The response, as 0 or 1, less the fitted probability."""
        choices = self.model.choices
        is_chosen = np.bincount(choices.choices, minlength=choices.n_rows)
        return (choices.to_rows(is_chosen) - self.predict().to_numpy()).rename("resid")
