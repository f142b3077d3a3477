"""The methods for decisions that every population model's results have."""

from smchoice.results.prediction import PredictionResults


class DecisionResults(PredictionResults):
    """From coefficients to decisions."""
