"""Willingness to pay."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.tastes import Population
from smchoice.analysis.uncertainty import draws_table, recentred
from smchoice.analysis.wtp import FEW_TASTES, WillingnessToPay, check_money
from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError, check_alpha, check_count, check_option
from smchoice.parallel import in_threads
from smchoice.results.population import PopulationResults

QUANTILES = {"5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95}


class WtpResults(PopulationResults):
    """What the attributes are worth in money."""

    def wtp(
        self,
        price: Any,
        method: str = "delta",
        *,
        statistic: str | float = "median",
        alpha: float = 0.05,
        n_draws: int = 1000,
        seed: int = 0,
    ) -> pd.DataFrame:
        r"""Willingness to pay for a unit of each column, :math:`-\beta_k / \beta_{price}`.

        Parameters
        ----------
        price : str
            The variable that is money. It must enter utility linearly and alone.
        method : {"delta", "krinsky-robb"}
            The delta method's intervals are symmetric. Krinsky and Robb's are percentiles over
            draws of the parameters, and are better if the price coefficient is imprecise. A
            hierarchical model uses its posterior for both, and a quantile over latent classes
            always uses draws.
        statistic : "median", "mean" or float
            Where tastes vary, which feature of their distribution to estimate; a number is a
            quantile. The mean does not exist if the price coefficient can come near zero, as a
            normal one does.
        alpha : float
            0.05 gives 95% intervals.
        n_draws, seed : int
            For "krinsky-robb".

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper`` for each column but the price. Where
            tastes vary, further columns describe the spread over persons: ``5%``, ``25%``,
            ``median``, ``75%``, ``95%`` and ``mean``, which is NaN if it does not exist.
        """
        check_option("method", method, ["delta", "krinsky-robb"])
        check_alpha(alpha)
        n_draws = check_count("n_draws", n_draws, 10, 100_000)
        if isinstance(statistic, str):
            check_option("statistic", statistic, ["median", "mean"])
        elif not 0 < statistic < 1:
            raise ChoiceDataError(f"statistic={statistic!r}, a quantile, must lie between 0 and 1.")
        wtp, best = WillingnessToPay(self.model, price), self._point_population()
        has_mean = wtp.has_mean(best)
        if statistic == "mean" and not has_mean:
            raise ChoiceDataError(
                f"Willingness to pay has no mean, since the coefficient of {price!r} comes near "
                "zero for some persons. Use the median, or fit with a fixed or 'neg_lognormal' "
                "price coefficient, or with wtp_space=."
            )
        if best.money(wtp.column) != "near zero":
            check_money(wtp.money(best), price)

        def quantity(population: Population) -> Array:
            return wtp.statistics(population, [0.5 if statistic == "median" else statistic])

        n_tastes, detailed = len(wtp.distribution(best, wtp.others[0])[1]), best.in_detail()
        is_quantile = n_tastes > FEW_TASTES and statistic != "mean"
        table = self._estimate(quantity, alpha, is_quantile=is_quantile)
        value = quantity(best).ravel()
        is_unknown = table["estimate"].isna().to_numpy()
        # A quantile jumps from class to class as their shares move, which no derivative shows.
        jumps = 1 < n_tastes <= FEW_TASTES and statistic != "mean" and self.converged
        if method == "krinsky-robb" or jumps:
            table = draws_table(
                value, _over(quantity, self._plausible_populations(n_draws, seed)), alpha
            )
            # A draw may put the quantile in a class whose own value is not known.
            for populations in self._further_out(n_draws, seed):
                other = draws_table(value, _over(quantity, populations), alpha)
                table = table.mask(~np.isclose(other, table, rtol=1e-3))
        table = table.assign(estimate=value)
        if n_tastes > 1:
            which = [
                0.5 if statistic == "median" else statistic,
                *QUANTILES.values(),
                *["mean"] * has_mean,
            ]
            is_lost = self._unknown(lambda p: wtp.statistics(p, which))
            spread = np.where(is_lost, np.nan, wtp.statistics(detailed, which))
            table = recentred(table, spread[0])
            table[list(QUANTILES)] = spread[1:6].T
            table["mean"] = spread[6] if has_mean else np.nan
        table.loc[is_unknown, ["estimate", "se", "lower", "upper"]] = np.nan
        return table.set_axis(wtp.names)


def _over(quantity: Callable[[Population], Array], populations: list[Population]) -> list[Array]:
    values: list[Array] = []
    while populations:
        # A population keeps its tastes once asked, so let each go when it has served.
        values += in_threads(quantity, populations[-32:])
        del populations[-32:]
    return values
