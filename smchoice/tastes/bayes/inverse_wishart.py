"""The priors that a user can ask for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError
from smchoice.storage import schema


@schema("inverse Wishart", "df scale mean_precision")
@dataclass(frozen=True, eq=False)
class InverseWishart:
    """The conjugate prior of bayesm, for ``HierarchicalLogit(prior=...)``.

    The covariance ``W`` of the random coefficients is inverse Wishart, and their means are
    normal around zero with covariance ``W / mean_precision``. Unlike the default prior, it depends
    on the variables' units and keeps variances away from zero.

    Parameters
    ----------
    df : float, optional
        The degrees of freedom, bayesm's ``nu``. The default is 3 more than the number of random
        coefficients.
    scale : float or array_like, optional
        bayesm's ``V``: a matrix over the random coefficients in design order, its diagonal, or a
        number that multiplies the identity. The default is ``df``.
    mean_precision : float
        bayesm's ``Amu``.
    """

    df: float | None = None
    scale: Any = None
    mean_precision: float = 0.01

    def __post_init__(self) -> None:
        for keyword in ("df", "mean_precision"):
            value = getattr(self, keyword)
            is_number = isinstance(value, int | float | np.number) and 0 < value < np.inf
            if not is_number and (keyword, value) != ("df", None):
                raise ChoiceDataError(f"{keyword}={value!r} must be a positive number.")

    def resolve(self, names: list[str]) -> tuple[float, Array]:
        """The degrees of freedom and the scale matrix, for these random coefficients."""
        size = len(names)
        df = size + 3.0 if self.df is None else float(self.df)
        if df <= size - 1:
            raise ChoiceDataError(
                f"With {size} random coefficients, df={self.df!r} must be above {size - 1}."
            )
        given: Any = df if self.scale is None else self.scale
        if hasattr(given, "reindex") and set(given.index) == set(names):
            given = given.loc[names] if given.ndim == 1 else given.loc[names, names]
        try:
            scale = np.array(given, dtype=float)
            scale = np.diag(np.broadcast_to(scale, size)) if scale.ndim < 2 else scale
            is_valid = scale.shape == (size, size) and np.allclose(scale, scale.T, atol=0)
            is_valid = is_valid and bool(np.isfinite(np.linalg.cholesky(scale)).all())
        except (ValueError, TypeError):
            is_valid = False
        if not is_valid:
            raise ChoiceDataError(
                f"scale must be a positive number, {size} of them, or a symmetric, positive "
                f"definite {size} x {size} matrix: a row for each random coefficient."
            )
        return df, scale
