"""Formulas. This package is the only one that imports patsy."""

from smchoice.data.formula.design import Design, Term, linear_constraints
from smchoice.data.formula.factors import Factor, Levels, NotFinite
from smchoice.data.formula.parse import Formula, capture_environment

__all__ = [
    "Design",
    "Factor",
    "Formula",
    "Levels",
    "NotFinite",
    "Term",
    "capture_environment",
    "linear_constraints",
]
