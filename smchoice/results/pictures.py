"""Pictures of the estimates and of the log-likelihood."""

from itertools import product
from typing import Any

import numpy as np
from scipy import stats

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError, as_list, check_count, check_option
from smchoice.report import decisions as pictures


class CoefficientPictures:
    """For any results with ``params`` and ``conf_int``."""

    model: Any
    params: Any
    conf_int: Any

    def plot_coefficients(self, names: Any = None, *, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw the parameters, or those named, with their intervals, and return the figure.

        A lognormal is shown by its median, which has the coefficient's own sign and units.
        """
        table = self.conf_int(alpha).set_axis(["lower", "upper"], axis=1)
        table["estimate"] = self.params
        if names is not None:
            table = table.loc[self._known(names)]
        if hasattr(self.model, "mixing"):
            from smchoice.report.random_tables import on_own_scale  # It imports numba.

            table = on_own_scale(self.model.mixing, table)
        return pictures.intervals(table, "Estimate", alpha, ax)

    def _known(self, names: Any) -> list[str]:
        names = as_list("the parameters", names)
        for name in names:
            check_option("parameter", name, self.params.index)
        return names


class LikelihoodPictures(CoefficientPictures):
    """For any results whose model has a ``loglike``."""

    model: Any
    bse: Any
    llf: Any
    _space: Any
    _design_effects: Any
    _evaluation: Any

    def plot_loglike(
        self,
        first: Any,
        second: Any = None,
        *,
        limits: Any = None,
        profile: bool = False,
        n_points: int | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the log-likelihood along one parameter or over two, and return the figure.

        Parameters
        ----------
        first, second : str
            The parameters' names; or a list of both.
        limits : (low, high), or a pair of those, optional
            The default is four standard errors each way.
        profile : bool
            Maximise over the other parameters at each point, rather than hold them at their
            estimates. The dashed line then cuts the curve at the 95% profile interval.
        n_points : int, optional
            Along each axis: 41 for one parameter, and 21 for two.
        ax : Axes, optional
        """
        names = self._known(first) + ([] if second is None else self._known(second))
        if not 1 <= len(set(names)) == len(names) <= 2:
            raise ChoiceDataError("Name one parameter, or two different ones.")
        n_points = check_count("n_points", n_points or (41 if len(names) == 1 else 21), 3, 500)
        positions = self.params.index.get_indexer(names)
        grids = [np.linspace(low, high, n_points) for low, high in self._limits(positions, limits)]
        best = self.params.to_numpy()

        def loglike(point: tuple[float, ...]) -> float:
            params = best.copy()
            params[positions] = point
            if profile:
                space = self._space.fixing(positions, list(point))
                return self.model._refit(params, space).evaluation.loglike
            return self.model.loglike(params)

        values = np.reshape([loglike(point) for point in product(*grids)], [n_points] * len(names))
        drop = stats.chi2.isf(0.05, 1) / 2 * self._design_effects(self._evaluation())[positions[0]]
        return pictures.loglike(values, grids, self.params[names], self.llf, drop, ax)

    def _limits(self, positions: Array, limits: Any) -> Array:
        if limits is not None:
            ends = np.atleast_2d(np.asarray(limits, dtype=float))
            if ends.shape != (len(positions), 2) or not (ends[:, 0] < ends[:, 1]).all():
                raise ChoiceDataError("limits needs (low, high) for each parameter.")
            return ends
        best, se = self.params.to_numpy()[positions], self.bse.to_numpy()[positions]
        reach = np.where(se > 0, 4 * se, np.abs(best) + 1 / self.model._scales[positions])
        lowest = np.maximum(best - reach, self.model._floors[positions])
        return np.column_stack([lowest, best + reach])
