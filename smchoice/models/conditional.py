"""The conditional logit."""

from typing import Any

import pandas as pd

from smchoice.analysis.iia import hausman_mcfadden
from smchoice.analysis.tastes import CommonTastes
from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError, as_list
from smchoice.estimation import wtp_space
from smchoice.estimation.likelihood import Evaluation
from smchoice.estimation.logit import fit_logit, logit_likelihood, starting_logit
from smchoice.estimation.optimiser import Search, maximise
from smchoice.models.likelihood import LikelihoodModel, Solution
from smchoice.results.likelihood import LikelihoodResults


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
        if self.model.roles.weights is not None or len(self._fit.constraints[1]):
            raise ChoiceDataError(
                "The Hausman-McFadden test needs the efficient estimates, so a fit without "
                "sampling weights or constraints."
            )
        drop = as_list("drop=", drop)
        data, names = self.model.choices, self.model.design.names
        return hausman_mcfadden(data, names, drop, self.cov_type, self._fit.clusters)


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

    _title = "Conditional Logit"
    results_class = ConditionalLogitResults

    def _specify(self, *, wtp_space: str | None = None) -> None:
        self._use_wtp_space(wtp_space)

    def _options(self) -> dict[str, Any]:
        return {"wtp_space": self.wtp_space}

    def _evaluate(self, params: Array, order: int) -> Evaluation:
        beta = wtp_space.to_preference_space(params, self._price)
        at = logit_likelihood(self.choices, self._weights, beta, order)
        return at if self._price is None else wtp_space.chain_rule(at, params, self._price, order)

    @property
    def _scales(self) -> Array:
        return self._coefficient_scales

    def _solve(self, search: Search) -> Solution:
        if self._price is None:
            return Solution(self, fit_logit(self.choices, self.design.names, self._weights, search))
        implied = wtp_space.in_preference_space(search.space, self._price)
        beta = starting_logit(self.choices, self.design.names, implied).params
        start = wtp_space.to_wtp_space(beta, self._price) if search.start is None else search.start
        return Solution(self, maximise(self._evaluate, start, search))

    def _at(self, params: Array) -> CommonTastes:
        return CommonTastes(params, price=self._price)
