"""The conditional logit."""

from typing import Any

import pandas as pd

from smchoice.analysis.iia import hausman_mcfadden
from smchoice.errors import ChoiceDataError, as_list
from smchoice.models.likelihood import LikelihoodModel
from smchoice.results.likelihood import LikelihoodResults
from smchoice.rules.logit import LogitRule


class ConditionalLogitResults(LikelihoodResults):
    """The results of a conditional logit: those of every likelihood model, and a test of IIA."""

    def hausman_mcfadden(self, drop: Any) -> pd.Series:
        """Test the independence of irrelevant alternatives.

        If it holds, leaving out some alternatives, and the tasks in which they were chosen,
        changes the estimates only by chance. With inverse Hessians the statistic can be negative,
        which is no evidence against the model. A fit with a sandwich gets one here too.

        Parameters
        ----------
        drop : label or list of labels
            The alternatives to leave out.

        Returns
        -------
        Series
            ``statistic``, ``df``, ``pvalue`` and ``distribution``.
        """
        is_logit = type(self.model.specification.rule) is LogitRule
        if (
            not is_logit
            or self.model.roles.weights is not None
            or self.model.roles.response != "choice"
            or self.model.choices.second is not None
            or len(self.estimation.constraints[1])
        ):
            raise ChoiceDataError(
                "The Hausman-McFadden test needs the efficient estimates, so a logit of single "
                "choices, without sampling weights or constraints."
            )
        drop = as_list("drop=", drop)
        specification, names = self.model.specification, self.model.exog_names
        data = specification.linearised(self.model.choices, self.estimation.params)
        return hausman_mcfadden(data, names, drop, self.cov_type, self.estimation.clusters)


class ConditionalLogit(LikelihoodModel):
    r"""McFadden's conditional logit, in which everyone has the same coefficients.

    .. math:: P_j = \exp(x_j'\beta) / \sum_k \exp(x_k'\beta)

    With ``alt:income`` terms it is the multinomial logit, and with ``outside_option=True`` and
    one row a task the binary logit.

    Parameters
    ----------
    endog, exog, task, person, alt, available, outside_option, weights, freq_weights, missing
        See `from_formula`, which is the usual way in.
    wtp_space : str, optional
        The price column. Utility is then ``scale * (x'w - price)``, and the parameters are
        ``scale`` and the willingness to pay ``w``.

    Examples
    --------
    >>> data = smc.datasets.laptops()
    >>> model = smc.ConditionalLogit.from_formula(
    ...     "choice ~ brand + price", data, task="task", person="id"
    ... )
    >>> print(model.fit().summary())
    """

    title = "Conditional Logit"
    results_class = ConditionalLogitResults
