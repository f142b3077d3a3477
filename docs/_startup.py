"""Runs before each page's code."""

import warnings

import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from smchoice import EstimationWarning

pd.set_option("display.float_format", "{:.3f}".format)
pd.set_option("display.width", 100, "display.max_columns", 20)
# A fit that starts to warn no longer shows what its page says.
warnings.simplefilter("error", EstimationWarning)
warnings.simplefilter("error", ConvergenceWarning)
