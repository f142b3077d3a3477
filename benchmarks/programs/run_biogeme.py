"""Fit one Swissmetro case in Biogeme: python run_biogeme.py CASE.

The settings are Biogeme's defaults, but for the number of draws and the seed. The last line
printed holds the wall seconds, the CPU seconds and the log-likelihood.
"""

import argparse
import contextlib
import os
import tempfile
import time
from pathlib import Path

import pandas as pd
from biogeme import models
from biogeme.biogeme import BIOGEME
from biogeme.database import Database
from biogeme.expressions import (
    Beta,
    Draws,
    MonteCarlo,
    PanelLikelihoodTrajectory,
    Variable,
    exp,
    log,
)
from biogeme.nests import NestsForCrossNestedLogit, OneNestForCrossNestedLogit
from biogeme.parameters import Parameters

TRAIN, SM, CAR = 1, 2, 3
ALTS = {TRAIN: "train", SM: "sm", CAR: "car"}
AVAILABLE = {code: Variable(f"av_{alt}") for code, alt in ALTS.items()}
CHOSEN = Variable("chosen")


def swissmetro():
    """The reference file with one row a task."""
    long = pd.read_csv(Path(os.environ["SMCHOICE_REFERENCE"], "data", "swissmetro.csv"))
    wide = long.pivot(index=["id", "task"], columns="alt", values=["av", "time", "cost"])
    wide.columns = ["_".join(pair) for pair in wide.columns]
    chosen = long[long["choice"] == 1].set_index(["id", "task"])
    codes = chosen["alt"].map({alt: code for code, alt in ALTS.items()})
    return wide.assign(chosen=codes, male=chosen["male"]).reset_index().astype(float)


def beta(name, start=0, lower=None, upper=None):
    return Beta(name, start, lower, upper, 0)


def utilities(cost, existing=0):
    """Constants, time and cost; ``existing`` is added for the train and the car.

    ``cost`` is a function, since a panel in Biogeme cannot use one ``Variable`` object twice.
    """
    own = {TRAIN: beta("asc_train") + existing, SM: 0, CAR: beta("asc_car") + existing}
    b_time = beta("b_time")
    return {
        code: own[code] + b_time * Variable(f"time_{alt}") + cost() * Variable(f"cost_{alt}")
        for code, alt in ALTS.items()
    }


def panel_loglike(v):
    return log(MonteCarlo(PanelLikelihoodTrajectory(models.logit(v, AVAILABLE, CHOSEN))))


def lognormal_covariate():
    mean, male, spread = beta("b_cost"), beta("b_cost_male"), beta("sd_cost", 1)
    z = Draws("z", "NORMAL")
    return panel_loglike(utilities(lambda: -exp(mean + male * Variable("male") + spread * z)))


def error_component():
    cost, component = beta("b_cost"), beta("sd_existing", 1) * Draws("z", "NORMAL")
    return panel_loglike(utilities(lambda: cost, component))


def cross_nested():
    cost, alpha = beta("b_cost"), beta("alpha", 0.5, 0, 1)
    allocations = {"existing": {TRAIN: alpha, CAR: 1}, "public": {TRAIN: 1 - alpha, SM: 1}}
    nests = tuple(
        OneNestForCrossNestedLogit(beta(f"mu_{name}", 1, 1), members, name)
        for name, members in allocations.items()
    )
    nests = NestsForCrossNestedLogit(list(ALTS), nests)
    return models.logcnl(utilities(lambda: cost), AVAILABLE, nests, CHOSEN)


# Each case's log-likelihood, and its draws a person if it is simulated.
CASES = {
    "swissmetro_lognormal_covariate": (lognormal_covariate, 200),
    "swissmetro_error_component": (error_component, 1000),
    "swissmetro_cross_nested": (cross_nested, None),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    name = parser.parse_args().case
    loglike, draws = CASES[name]
    wide = swissmetro()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        wall, cpu = time.perf_counter(), time.process_time()
        database, settings = Database("swissmetro", wide), {}
        if draws:
            database.panel("id")
            settings = {"number_of_draws": draws, "seed": 1}
        model = BIOGEME(database, loglike(), parameters=Parameters(), **settings)
        model.model_name = name
        results = model.estimate()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(results.get_beta_values())
    print(f"{wall:.3f} {cpu:.3f} {results.final_log_likelihood:.6f}")


if __name__ == "__main__":
    main()
