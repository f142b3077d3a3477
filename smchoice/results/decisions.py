"""The methods for decisions that every population model's results have, and their pictures."""

from collections.abc import Iterable
from typing import Any

from smchoice.report import decisions as pictures
from smchoice.results.effects import EffectResults
from smchoice.results.market import MarketResults
from smchoice.results.pictures import CoefficientPictures
from smchoice.results.prediction import PredictionResults
from smchoice.results.wtp import WtpResults


class DecisionResults(
    PredictionResults, MarketResults, EffectResults, WtpResults, CoefficientPictures
):
    """From coefficients to decisions."""

    def plot_wtp(
        self,
        price: Any,
        method: str = "delta",
        *,
        alpha: float = 0.05,
        ax: Any = None,
        **options: Any,
    ) -> Any:
        """Draw `wtp`, whose arguments these are, and return the figure."""
        table = self.wtp(price, method, alpha=alpha, **options)
        return pictures.intervals(table, f"Willingness to pay in units of {price}", alpha, ax)

    def plot_shares(
        self,
        market: Any = None,
        conditional: bool = False,
        by: Any = None,
        *,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Draw `shares`, whose arguments these are, and return the figure."""
        return pictures.shares(self.shares(market, conditional, by, alpha=alpha), alpha, ax)

    def plot_demand_curve(
        self,
        market: Any,
        product: Any,
        variable: Any,
        values: Iterable[Any],
        *,
        all_products: bool = False,
        alpha: float = 0.05,
        ax: Any = None,
        **options: Any,
    ) -> Any:
        """Draw `demand_curve`, whose arguments these are, and return the figure."""
        table = self.demand_curve(
            market, product, variable, values, all_products=all_products, alpha=alpha, **options
        )
        return pictures.curves(table, table.index.nlevels - 1 - all_products, product, alpha, ax)
