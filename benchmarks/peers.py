"""The same models in other packages. Each is timed on arrays or a table that is ready for it."""

import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class PeerFit(NamedTuple):
    seconds: float
    llf: float
    params: np.ndarray  # The means, then the sds or the Cholesky factor.


def prepared(model):
    """A model's design as a plain long table, with columns x0, x1, ..."""
    data = model.choices
    table = pd.DataFrame(data.x.T).add_prefix("x")
    table["task"] = np.repeat(np.arange(data.n_tasks), data.set_sizes) + 1
    table["id"] = np.repeat(np.arange(data.n_persons), np.diff(data.person_rows)) + 1
    table["alt"] = table.groupby("task").cumcount()
    table["choice"] = np.bincount(data.chosen_rows, minlength=data.n_rows)
    return table


def xlogit(model, **options):
    """xlogit's multinomial or mixed logit, whichever ``model`` is."""
    import xlogit

    table = prepared(model)
    names = list(table.filter(regex="^x"))
    peer = xlogit.MultinomialLogit()
    if hasattr(model, "mixing"):
        peer = xlogit.MixedLogit()
        options |= {"panels": table.id, "randvars": {f"x{k}": "n" for k in model.mixing.random}}
    start = time.perf_counter()
    peer.fit(table[names], table.choice, names, table.alt, table.task, verbose=0, **options)
    return PeerFit(time.perf_counter() - start, peer.loglikelihood, peer.coeff_)


@cache
def has_r_package(name):
    command = ["Rscript", "-e", f"library({name})"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def logitr(model, n_draws=0, repeats=1):
    """logitr's mixed logit on two threads, with its default draws unless given."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "choices.csv")
        prepared(model).to_csv(file, index=False)
        random = ",".join(f"x{k}" for k in model.mixing.random)
        arguments = [file, random, str(bool(model.mixing.correlated)).upper(), n_draws, repeats]
        command = ["Rscript", Path(__file__).parent / "programs/logitr.R", *map(str, arguments)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds, llf, *params = map(float, output.splitlines()[-1].split())
    return PeerFit(seconds, llf, np.array(params))


def choicer(model):
    """choicer's logit, or its mixed logit at 100 draws, with a constant for each alternative."""
    with tempfile.TemporaryDirectory() as folder:
        model.choices.frame.drop(columns="task" if model.roles.person else []).rename(
            columns={"id": "task"}
        ).to_csv(file := Path(folder, "choices.csv"), index=False)
        random = [",".join(model.mixing.random_names)] if hasattr(model, "mixing") else []
        command = ["Rscript", Path(__file__).parent / "programs/choicer.R", file, *random]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return PeerFit(*map(float, output.splitlines()[-1].split()), np.empty(0))


def bayesm(model):
    """The seconds of bayesm's hierarchical logit, and its draws of the means and the sds."""
    with tempfile.TemporaryDirectory() as folder:
        prepared(model).to_csv(file := Path(folder, "choices.csv"), index=False)
        subprocess.run(["Rscript", Path(__file__).parent / "programs/bayesm.R", file], check=True)
        table = pd.read_csv(file).to_numpy()
    return table[0, 0], table[:, 1:]
