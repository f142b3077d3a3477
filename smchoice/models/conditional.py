"""The conditional logit."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from smchoice.analysis.iia import hausman_mcfadden
from smchoice.analysis.tastes import CommonTastes
from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError, as_list
from smchoice.estimation import wtp_space
from smchoice.estimation.likelihood import Evaluation
from smchoice.estimation.logit import fit_logit, logit_likelihood
from smchoice.estimation.optimiser import Search, maximise
from smchoice.models.likelihood import LikelihoodModel, Solution
from smchoice.results.likelihood import LikelihoodResults


class ConditionalLogitResults(LikelihoodResults):
    """The results of a conditional logit: those of every likelihood model, and a test of IIA."""

    def hausman_mcfadden(self, drop: Any) -> pd.Series:
        """Test the independence of irrelevant alternatives.

        If it holds, leaving out some alternatives, and the tasks in which they were chosen,
        changes the estimates only by chance. Both covariances are inverse Hessians, whatever
        ``cov_type`` is. The statistic can be negative, which is no evidence against the model.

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
        return hausman_mcfadden(self.model.choices, self.model.design.names, drop)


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

    @cached_property
    def _beta(self) -> Array:
        return fit_logit(self.choices, self.design.names).params

    @property
    def _scales(self) -> Array:
        if self._price is None:
            return self.choices.scales
        return wtp_space.wtp_scales(self.choices.scales, self._price, self._beta)

    def _solve(self, search: Search) -> Solution:
        if self._price is None:
            return Solution(self, fit_logit(self.choices, self.design.names, self._weights, search))
        if search.start is None:
            search = replace(search, start=wtp_space.to_wtp_space(self._beta, self._price))
        assert search.start is not None
        return Solution(self, maximise(self._evaluate, search.start, search))

    def _at(self, params: Array) -> CommonTastes:
        return CommonTastes(params, price=self._price)
