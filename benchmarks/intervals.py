"""How often the mixed logit's 95% intervals hold the truth, over simulated laptop studies.

Usage: python benchmarks/intervals.py [means] [persons]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import LAPTOPS, PANEL, RANDOM

import smchoice as smc

TRUE_MEANS = np.array([0.5, 1.0, 0.6, 0.9, 0.3, -1.2])


def studies(n_studies, n_persons):
    for seed in range(n_studies):
        data, truth = smc.datasets.simulate_laptops(n_persons, seed=seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", smc.EstimationWarning)  # An sd at zero still counts.
            results = smc.MixedLogit.from_formula(LAPTOPS, data, **PANEL, random=RANDOM).fit()
        yield results, truth[RANDOM]


def means():
    limits = [results.conf_int()[:6] for results, _ in studies(200, 500)]
    covered = [(limit[0] <= TRUE_MEANS) & (limit[1] >= TRUE_MEANS) for limit in limits]
    print(f"Means, 200 studies of 500 persons: {np.mean(covered):.1%}")


def persons():
    rows = []
    for results, truth in studies(100, 100):
        rows.append({})
        for label, uncertain in [("default", True), ("plug-in", False)]:
            table = results.conditional_intervals(parameter_uncertainty=uncertain)
            lower, upper = (table[side].unstack()[RANDOM] for side in ("lower", "upper"))
            rows[-1][label] = ((lower <= truth) & (truth <= upper)).mean(axis=None)
    for label, shares in pd.DataFrame(rows).items():
        print(
            f"Persons, 100 studies of 100, {label}: {shares.mean():.1%} (s.e. {shares.sem():.1%})"
        )


if __name__ == "__main__":
    for part in (means, persons):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
