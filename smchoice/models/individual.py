"""One logit for each person."""

from typing import Any

from smchoice.data.identification import check_identified
from smchoice.errors import ChoiceDataError, KeywordError
from smchoice.estimation.individual import PersonFits, fit_persons
from smchoice.models.base import ChoiceModel
from smchoice.parallel import threads
from smchoice.results.individual import IndividualResults

MAX_COEFFICIENTS = 100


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

    _title = "Individual Logit"

    def _specify(self) -> None:
        if self.roles.person is None:
            raise KeywordError("IndividualLogit fits each person alone, so it needs person=.")
        if len(self.design.names) > MAX_COEFFICIENTS:
            raise ChoiceDataError(
                f"Each person would have {len(self.design.names)} coefficients; the limit is "
                f"{MAX_COEFFICIENTS}."
            )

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
            check_identified(data, self.design.names)
            return IndividualResults(self, fit_persons(data, bool(disp)), data.person_ids)

    def _restore_results(self, state: dict[str, Any]) -> IndividualResults:
        return IndividualResults(self, PersonFits(**state["fits"]), state["person_ids"])
