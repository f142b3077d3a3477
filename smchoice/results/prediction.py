"""The methods of prediction that every population model's results have."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis import prediction
from smchoice.data import arrays as array_data
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import ChoiceDataError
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

    def _past(self, conditional: bool) -> ChoiceData | None:
        return self.model.choices if conditional else None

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
        past = self._past(conditional)
        values = self._value(lambda p: prediction.probabilities(p, choices, past), size=0.1)
        return choices.to_rows(values, "probability")

    def get_prediction(
        self, data: Any = None, conditional: bool = False, **arrays: Any
    ) -> Prediction:
        """Like `predict`, with standard errors and intervals in its ``summary_frame()``."""
        choices = self.model._read(data, **arrays)
        past = self._past(conditional)

        def table(alpha: float) -> pd.DataFrame:
            found = self._estimate(
                lambda population: prediction.probabilities(population, choices, past),
                alpha,
                is_share=True,
                is_costly=prediction.is_costly(choices, past),
            )
            columns = {name: choices.to_rows(found[name].to_numpy()).to_numpy() for name in found}
            return pd.DataFrame(columns, choices.frame.index)

        return Prediction(table)

    def evaluate(
        self, data: Any, conditional: bool = False, *, endog: Any = None, **arrays: Any
    ) -> pd.Series:
        """How well `predict` foresees the choices in held-out tasks.

        Parameters
        ----------
        data : DataFrame
            Long data with the response. Weights count if their columns are there.
        conditional, **arrays
            As in `predict`.
        endog : array_like, optional
            For a model built from arrays, the response that goes with the new ``exog``.

        Returns
        -------
        Series
            ``loglike``, the sum over tasks of the log of the chosen row's probability;
            ``hit_rate``, the share of tasks in which that row was the likeliest;
            ``loglike_se`` and ``hit_rate_se``, how much they vary between samples of held-out
            persons; and ``n_tasks``.
        """
        if endog is not None:
            if self.model.formula is not None:
                raise ChoiceDataError("endog= is for arrays. Put the response column in the data.")
            data = array_data.exog_frame(data, self.model.design.variables)
            array_data.add_column(data, endog, "endog", self.model.response.code)
        choices = self.model._read(data, with_response=True, **arrays)
        past = self._past(conditional)
        table = pd.Series(
            prediction.accuracy(
                prediction.probabilities(self._population(), choices, past), choices
            )
        )
        is_unknown = self._unknown(
            lambda p: np.log(prediction.probabilities(p, choices, past)[choices.choices]), 1.0
        )
        return table.mask(table.index.str.startswith("loglike") & np.any(is_unknown))

    def simulate(
        self, data: Any = None, seed: Any = None, *, conditional: bool = False, **arrays: Any
    ) -> pd.Series:
        """New choices from the fitted model. Each person draws one taste for all tasks.

        Parameters
        ----------
        data, conditional, **arrays
            As in `predict`.
        seed : int or Generator, optional
            Without one, every call gives other choices.

        Returns
        -------
        Series
            1 for the chosen rows and 0 for the others, to assign as the response column.
        """
        choices = self.model._read(data, **arrays)
        # A stream of its own, in case the caller drew the attributes from the same seed.
        (rng,) = np.random.default_rng(seed).spawn(1)
        is_chosen = prediction.simulate(self._population(), choices, self._past(conditional), rng)
        flags = choices.to_rows(is_chosen, self.model.endog_names)
        return flags if flags.hasnans else flags.astype(int)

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
