"""Times of the latent class and nested logits, and the reliability of the classes' search.

    python benchmarks/classes_and_nests.py           # warm fits, and ten times the data
    python benchmarks/classes_and_nests.py process   # one fit in a new process
    python benchmarks/classes_and_nests.py lcl       # lcl-choice, in a new process and warm
    python benchmarks/classes_and_nests.py seeds     # the best maximum, over 20 seeds
    python benchmarks/classes_and_nests.py coverage  # intervals, over simulated studies

Times include building the model and the standard errors. ``lcl`` needs lcl-choice and pandas but
not smchoice, so it can be run by the interpreter of another environment.
"""

import contextlib
import importlib.util
import io
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from common import PANEL, reference, seconds

ELECTRICITY = "choice ~ pf + cl + loc + wk + tod + seas"
SWISSMETRO = "choice ~ C(alt, Treatment('sm')) + time + cost"


def read(name, copies=1):
    data = pd.read_csv(reference(f"data/{name}.csv"))
    shift = data["id"].max() + 1
    parts = [data.assign(id=data["id"] + k * shift) for k in range(copies)]
    return pd.concat(parts, ignore_index=True)


def fit_classes(data, n_classes=3, formula=ELECTRICITY, seed=0, **keywords):
    import smchoice as smc

    model = smc.LatentClassLogit.from_formula(
        formula, data, **PANEL, n_classes=n_classes, **keywords
    )
    return model.fit(seed=seed)


def fit_nests(data):
    import smchoice as smc

    nests = {"existing": ["train", "car"]}
    return smc.NestedLogit.from_formula(
        SWISSMETRO, data, **PANEL, alt="alt", available="av", nests=nests
    ).fit()


def fit_lcl(data):
    import lcl
    import polars

    data = data.assign(case=data.groupby(["id", "task"]).ngroup(), choice=data["choice"] == 1)
    ids = lcl.ChoiceIds(alt="alt", case="case", panel="id", choice="choice")
    with contextlib.redirect_stdout(io.StringIO()):
        table = polars.DataFrame({name: values.to_numpy() for name, values in data.items()})
        return lcl.fit(table, lcl.LCLSpec(ids=ids, utility_formula=ELECTRICITY, classes=3)), table


def in_new_process(library, **environment):
    start = time.perf_counter()
    command = [sys.executable, __file__, "once", library]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start


def once(library):
    {"smchoice": fit_classes, "lcl": fit_lcl}[library](read("electricity"))


def warm():
    for fit, name in [(fit_classes, "electricity"), (fit_nests, "swissmetro")]:
        for copies, repeats in [(1, 5), (10, 1)]:
            data = read(name, copies)
            results = fit(data)
            taken = seconds(lambda fit=fit, data=data: fit(data), repeats, warm_up=False)
            print(f"{results.model.title}, {name} x {copies}: {taken:.3f} s, llf {results.llf:.2f}")


def process():
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (in_new_process("smchoice", NUMBA_CACHE_DIR=cache) for _ in range(4))
    print(f"New process: {np.median(later):.2f} s; the first ever, which compiles: {first:.2f} s")


def lcl():
    if importlib.util.find_spec("lcl") is None:
        raise SystemExit("lcl-choice is not installed for this interpreter.")
    first, data = in_new_process("lcl"), read("electricity")
    results, table = fit_lcl(data)
    llf, taken = results.loglik(table), seconds(lambda: fit_lcl(data), 3, warm_up=False)
    print(f"lcl-choice: new process {first:.1f} s, warm {taken:.3f} s, llf {llf:.2f}")


def seeds():
    for persons, n_classes in [(100, 2), (100, 3), (361, 3)]:
        data = read("electricity").query(f"id <= {persons}")
        fits = [fit_classes(data, n_classes, seed=seed) for seed in range(20)]
        llf, rate = [fit.llf for fit in fits], np.mean([f.n_best / f.n_starts for f in fits])
        print(
            f"{persons} persons, {n_classes} classes: llf from {min(llf):.4f} to {max(llf):.4f}; "
            f"{rate:.0%} of starts reach it"
        )


def coverage(n_studies=200, n_persons=300):
    beta, gamma, shape = np.array([[1.0, -1.0], [-0.5, 0.3]]), [-0.8, 1.0], (n_persons, 6, 3)
    covered = []
    for seed in range(n_studies):
        rng = np.random.default_rng(seed)
        z, x = rng.normal(size=n_persons), rng.normal(size=(*shape, 2))
        prior = 1 / (1 + np.exp(-gamma[0] - gamma[1] * z))
        tastes = beta[(rng.random(n_persons) < prior).astype(int)]
        utility = np.einsum("ntjk,nk->ntj", x, tastes) + rng.gumbel(size=shape)
        data = pd.DataFrame(np.indices(shape).reshape(3, -1).T, columns=["id", "task", "alt"])
        data[["x", "y"]], data["z"] = x.reshape(-1, 2), z[data["id"]]
        data["choice"] = (utility == utility.max(axis=2, keepdims=True)).ravel()
        results = fit_classes(data, 2, "choice ~ x + y", membership="~ z")
        limits = results.conf_int()
        limits.loc["share of class2"] = results.class_summary().iloc[1, 2:].to_numpy()
        truth = [*beta.ravel(), *gamma, prior.mean()]
        covered.append((limits[0] < truth) & (limits[1] > truth))
    print(f"Coverage of 95% intervals in {n_studies} studies:\n{pd.DataFrame(covered).mean()}")


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or ["warm"]
    {f.__name__: f for f in (warm, process, lcl, seeds, coverage, once)}[name](*arguments)
