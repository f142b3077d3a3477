"""One logit for each person."""

from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.uncertainty import normal_table
from smchoice.data.identification import check_identified
from smchoice.errors import ChoiceDataError, KeywordError, check_option
from smchoice.models.base import ChoiceModel
from smchoice.parallel import threads
from smchoice.report import persons as plots
from smchoice.report.summary import Summary
from smchoice.results.base import Results
from smchoice.rules.logit import LogitRule
from smchoice.tastes.individual import CONVERGED, STATUSES, PersonFits, fit_persons
from smchoice.utility.linear import LinearUtility

MAX_COEFFICIENTS = 100


class IndividualResults(Results):
    """The results of `IndividualLogit`.

    Attributes
    ----------
    params, bse : DataFrame
        Persons by coefficients; NaN where no maximum exists.
    status : Series
        "converged"; "separated", if the likelihood rises for ever in some direction; or "not
        identified", if it does not, but is flat in one.
    params_at_stop : DataFrame
        Where the search stopped. For the separated these are not estimates: more steps would
        make them larger.
    llf : Series
        Each person's log-likelihood there.
    """

    def __init__(self, model: Any, fits: PersonFits, person_ids: pd.Index):
        self.model, self._fits, names = model, fits, model.coefficient_names
        self.nobs, self.n_persons = model.nobs, len(person_ids)
        self.status = pd.Series(np.array(STATUSES)[fits.status], person_ids, name="status")
        self.params_at_stop = pd.DataFrame(fits.params, person_ids, names, copy=True)
        self.params = self.params_at_stop.where(self.status == STATUSES[CONVERGED], axis=0)
        self.bse = pd.DataFrame(fits.se, person_ids, names, copy=True)
        self.llf = pd.Series(fits.loglike, person_ids, name="llf", copy=True)

    def _state(self) -> dict[str, Any]:
        return {"fits": self._fits, "person_ids": self.status.index}

    def conditional_means(self) -> pd.DataFrame:
        """``params``, under the name that the population models use."""
        return self.params.copy()

    def conditional_sds(self) -> pd.DataFrame:
        """``bse``, under the name that the population models use."""
        return self.bse.copy()

    def conditional_intervals(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals, in the table that the population models give."""
        table = normal_table(self.params.to_numpy(), self.bse.to_numpy(), alpha)
        levels = [self.params.index, self.params.columns.rename("coefficient")]
        table = table.rename(columns={"estimate": "mean", "se": "sd"})
        return table.set_index(pd.MultiIndex.from_product(levels))

    def summary(self) -> Summary:
        """How many persons have estimates, and how those estimates spread."""
        counts = self.status.value_counts().reindex(STATUSES, fill_value=0)
        facts = [("Dep. Variable", self.model.endog_names), *self.model.sample.facts()]
        facts += [(status.capitalize(), f"{count:,}") for status, count in counts.items()]
        table = self.params.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).T
        table.columns = pd.Index(["5%", "25%", "median", "75%", "95%"])
        table["median s.e."] = self.bse.quantile(0.5)
        notes = ["The table is over the persons who converged; its spread includes their errors."]
        if n_failed := self.n_persons - counts["converged"]:
            notes.append(
                f"{n_failed:,} of {self.n_persons:,} persons have no estimates: their own choices "
                "do not pin their coefficients down. The rest are no random sample, since they "
                "chose least consistently. MixedLogit gives every person's coefficients."
            )
        return Summary("Individual Logit Results", facts, [table], notes + self.model.notes())

    def plot_estimates(
        self, coefficient: str, *, limit: float | None = None, ax: Any = None
    ) -> Any:
        """Draw a histogram of where the searches stopped, clipped at plus and minus ``limit``.

        The default limit shows most of the converged estimates. Returns the figure.
        """
        check_option("coefficient", coefficient, self.params.columns)
        return plots.runaways(self.params_at_stop[coefficient], self.status, limit, ax)

    def plot_recovery(self, coefficient: str, truth: Any, *, ax: Any = None) -> Any:
        """Draw the converged estimates against the true coefficients of a simulation."""
        check_option("coefficient", coefficient, self.params.columns)
        return plots.recovery(self.params[coefficient], truth, ax)

    def __repr__(self) -> str:
        return f"<Individual Logit results for {self.n_persons:,} persons; see summary()>"


class IndividualLogit(ChoiceModel):
    """A conditional logit for each person alone.

    With a handful of tasks this fails for most persons: some combination of the variables
    predicts all their choices, and the likelihood has no maximum. The results say exactly for
    whom. `MixedLogit` and `HierarchicalLogit` avoid this by learning from the other persons.

    Parameters
    ----------
    endog, exog, task, person, alt, available, outside_option, weights, freq_weights, missing
        See `from_formula`, which is the usual way in. ``person`` is required. A person's
        sampling weight has no effect on that person's own fit.
    """

    title = "Individual Logit"
    results_class = IndividualResults

    def _read_keywords(self) -> dict[str, Any]:
        if type(self._utility) is not LinearUtility or self.rule_class is not LogitRule:
            raise ChoiceDataError("IndividualLogit takes only a linear utility and the logit rule.")
        if self.roles.person is None:
            raise KeywordError("IndividualLogit fits each person alone, so it needs person=.")
        if len(self.design.names) > MAX_COEFFICIENTS:
            raise ChoiceDataError(
                f"Each person would have {len(self.design.names)} coefficients; the limit is "
                f"{MAX_COEFFICIENTS}."
            )
        return {}

    def fit(self, *, disp: bool = True, n_jobs: int | None = None) -> IndividualResults:
        """Fit every person.

        Parameters
        ----------
        disp : bool
            Show a progress bar on long work.
        n_jobs : int, optional
            The number of threads; the default is one a core.
        """
        data = self.choices
        if data.weights is not None:
            data.per_unit(data.weights, data.person_starts, f"weights={self.roles.weights!r}")
        with threads(n_jobs):
            _, staged = self.specification.staged(data)
            check_identified(staged, self.design.names)
            return self.results_class(self, fit_persons(staged, bool(disp)), data.person_ids)
