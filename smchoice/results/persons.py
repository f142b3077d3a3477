"""The methods on persons that every population model's results have."""

from typing import Any

import pandas as pd

from smchoice.analysis import persons
from smchoice.results.population import PopulationResults


class PersonResults(PopulationResults):
    """Each person's coefficients, given that person's choices."""

    def _conditional_moment(self, data: Any, which: int) -> pd.DataFrame:
        choices = self.model._read(data, with_response=True)
        values = persons.conditional_moments(self._population(), choices)[which]
        return pd.DataFrame(values, choices.person_ids, self.model.coefficient_names)

    def conditional_means(self, data: Any = None) -> pd.DataFrame:
        """Each person's expected coefficients, given that person's choices.

        This is the mean of the population's tastes, each weighted by the probability that it
        gives to the person's whole sequence of choices. The means are shrunk towards the
        population's, so they spread less than tastes do.

        Parameters
        ----------
        data : DataFrame, optional
            Other persons' choices, to use without refitting.

        Returns
        -------
        DataFrame
            A row for each person and a column for each coefficient, fixed ones included.
        """
        return self._conditional_moment(data, 0)

    def conditional_sds(self, data: Any = None) -> pd.DataFrame:
        """The standard deviations that go with `conditional_means`.

        They take the population's parameters as known; `conditional_intervals` does not.
        """
        return self._conditional_moment(data, 1)
