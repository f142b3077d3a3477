"""Timing, and data for the benchmarks."""

import os
import statistics
import time
from pathlib import Path

import numpy as np
import pandas as pd

PANEL = {"task": "task", "person": "id"}
LAPTOPS = "choice ~ brand + ram + screen + price"
RANDOM = ["brand[T.Apple]", "ram[T.32]", "price"]


def seconds(call, repeats=5, warm_up=True):
    """The median wall time of a call. The warm-up loads compiled code."""
    if warm_up:
        call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def reference(name):
    """The path of a file in the folder of public data sets and other programs' results."""
    if "SMCHOICE_REFERENCE" not in os.environ:
        raise SystemExit("Set SMCHOICE_REFERENCE to the folder of reference data.")
    return Path(os.environ["SMCHOICE_REFERENCE"], name)


def simulate(n_persons, n_tasks, n_alts, n_variables, n_random=0, seed=0):
    """A formula and a panel for it, with columns x0, x1, ..., the first few of random effect."""
    rng, shape = np.random.default_rng(seed), (n_persons, n_tasks, n_alts)
    data = pd.DataFrame(np.indices(shape).reshape(3, -1).T, columns=["id", "task", "alt"])
    utility = rng.gumbel(size=shape)
    for k, mean in enumerate(np.linspace(-1, 1, n_variables)):
        x = rng.normal(size=shape)
        utility += x * rng.normal(mean, 0.7 * (k < n_random), (n_persons, 1, 1))
        data[f"x{k}"] = x.ravel()
    data["choice"] = (utility == utility.max(axis=2, keepdims=True)).ravel().astype(int)
    return "choice ~ " + " + ".join(f"x{k}" for k in range(n_variables)), data
