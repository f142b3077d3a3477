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


def cruise():
    """A conjoint study of 600 persons, 15 tasks and 21 part-worths: a formula and its data."""
    data = pd.read_csv(reference("data/cruise.csv"))
    attributes = data.columns.drop(["id", "task", "alt", "choice"])
    return "choice ~ " + " + ".join(f"C({name})" for name in attributes), data


def simulate_conjoint(n_persons, n_tasks, n_alts, levels, seed=0):
    """A formula, a study whose attributes have so many levels, and the persons' part-worths.

    Attributes differ in their importance and in how much persons disagree, and two common
    factors correlate the part-worths.
    """
    rng, shape = np.random.default_rng(seed), (n_persons, n_tasks, n_alts)
    data = pd.DataFrame(np.indices(shape).reshape(3, -1).T, columns=["id", "task", "alt"])
    utility, factors, truth = rng.gumbel(size=len(data)), rng.normal(size=(n_persons, 2)), {}
    for a, size in enumerate(levels):
        own = rng.normal(size=(n_persons, size)) + factors @ rng.normal(0, 0.4, (2, size))
        worths = rng.uniform(0.2, 1) * rng.normal(size=size) + rng.uniform(0.2, 0.9) * own
        data[f"a{a}"] = rng.integers(size, size=len(data))
        utility += worths[data["id"], data[f"a{a}"]]
        truth |= {f"C(a{a})[T.{k}]": worths[:, k] - worths[:, 0] for k in range(1, size)}
    utility = utility.reshape(shape)
    data["choice"] = (utility == utility.max(axis=2, keepdims=True)).ravel().astype(int)
    return (
        "choice ~ " + " + ".join(f"C(a{a})" for a in range(len(levels))),
        data,
        pd.DataFrame(truth),
    )
