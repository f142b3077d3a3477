"""The results of a nested logit."""

import pandas as pd
from scipy import stats

from smchoice.results.likelihood import LikelihoodResults


class NestedResults(LikelihoodResults):
    """The results of a `NestedLogit`: those of every likelihood model, and tests of the lambdas."""

    def lambda_tests(self) -> pd.DataFrame:
        """Test each lambda against 1, the value at which its nest makes no difference.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``z`` and the two-sided ``pvalue``; and ``consistent``, which
            says whether the estimate lies in (0, 1], as utility maximisation asks.
        """
        names = self.model.lambda_names
        estimate, se = self.params[names], self.bse[names]
        z = (estimate - 1) / se.where(se > 0)
        table = pd.DataFrame({"estimate": estimate, "se": se, "z": z})
        return table.assign(
            pvalue=2 * stats.norm.sf(z.abs()), consistent=estimate.between(0, 1, "right")
        )

    def _further_tables(self, alpha: float) -> list[pd.DataFrame]:
        table = self.lambda_tests().set_axis(["coef", "std err", "z", "P>|z|", "in (0, 1]"], axis=1)
        return [table.rename(index="H0: {} = 1".format)] if len(table) else []
