"""The results of a latent class logit."""

from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.uncertainty import depends_on, normal_table
from smchoice.estimation.class_faults import n_best
from smchoice.report.classes import plot_profiles
from smchoice.results.likelihood import LikelihoodResults


class LatentClassResults(LikelihoodResults):
    """The results of a `LatentClassLogit`: those of every likelihood model, and the classes."""

    @property
    def _classes(self) -> pd.Index:
        return pd.Index(self.model.class_names, name="class")

    @property
    def class_shares(self) -> pd.Series:
        """Each class's share: the mean over persons of its probability, before their choices."""
        return pd.Series(self._fit.extras["shares"], self._classes, name="share", copy=True)

    def class_summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """The class shares, with ``se``, ``lower`` and ``upper`` by the delta method.

        With membership variables, the sample's values of them are taken as given.
        """
        slopes, cov = self._fit.extras["share_slopes"], self._fit.cov
        is_used = slopes.any(axis=0)
        slopes, cov = slopes[:, is_used], cov[np.ix_(is_used, is_used)]
        se = np.sqrt(np.einsum("cp,pq,cq->c", slopes, cov, slopes).clip(0))
        shares, fit = self._fit.extras["shares"], self._fit
        is_unknown = depends_on(
            lambda p: shares + fit.extras["share_slopes"] @ (p - fit.params),
            fit.params,
            fit.unestimated,
            lambda _: 0.1,
        )
        table = normal_table(shares, np.where(is_unknown, np.nan, se), alpha, True, self._reference)
        return table.set_axis(self._classes)

    def _by_class(self, values: pd.Series) -> pd.DataFrame:
        beta, _ = self.model._layout.split(values.to_numpy())
        return pd.DataFrame(beta.T, self.model.coefficient_names, self._classes, copy=True)

    @property
    def class_params(self) -> pd.DataFrame:
        """The coefficients, with a column for each class."""
        return self._by_class(self.params)

    def class_probabilities(self, data: Any = None, conditional: bool = True) -> pd.DataFrame:
        """Each person's probability of belonging to each class.

        Parameters
        ----------
        data : DataFrame, optional
            Other persons' data, to use without refitting.
        conditional : bool
            Take the person's choices into account. False uses the membership variables alone,
            and needs no response column.

        Returns
        -------
        DataFrame
            A row for each person and a column for each class.
        """
        choices = self.model._read(data, conditional)

        def probabilities(population: Any) -> Any:
            if conditional:
                return population.conditional(choices, np.arange(choices.n_persons)).weights
            return population.tastes(choices).weights

        weights = np.broadcast_to(
            self._value(probabilities, 1.0), (choices.n_persons, len(self._classes))
        )
        return pd.DataFrame(weights, choices.person_ids, self._classes, copy=True)

    @property
    def start_loglikes(self) -> pd.Series:
        """The log-likelihood at which each start ended."""
        return pd.Series(self._fit.extras["start_loglikes"], name="llf", copy=True).rename_axis(
            "start"
        )

    @property
    def n_starts(self) -> int:
        """The number of starts."""
        return len(self.start_loglikes)

    @property
    def n_best(self) -> int:
        """How many starts reached this maximum."""
        return n_best(self._fit.extras["start_loglikes"])

    def plot_classes(self, *, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw each class's coefficients with their intervals, and return the figure.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.
        ax : Axes, optional
        """
        margins = self._by_class(self.conf_int(alpha)[1] - self.params)
        return plot_profiles(self.class_params, margins, self.class_shares, alpha, ax)

    def _facts(self) -> list[tuple[str, str]]:
        facts = super()._facts()
        starts = ("Starts at Maximum", f"{self.n_best:,} of {self.n_starts:,}")
        return [*facts[:3], ("No. Classes", str(self.model.n_classes)), starts, *facts[3:]]

    def _further_tables(self, alpha: float) -> list[pd.DataFrame]:
        header = ["share", "std err", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        return [self.class_summary(alpha).set_axis(header, axis=1)]
