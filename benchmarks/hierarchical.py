"""The hierarchical logit's speed and calibration.

    python benchmarks/hierarchical.py laptops
    python benchmarks/hierarchical.py camera
    python benchmarks/hierarchical.py bayesm              # needs Rscript with bayesm on PATH
    python benchmarks/hierarchical.py coverage [first last]
    python benchmarks/hierarchical.py calibration [first last]

The simulations take the seeds from first up to, not including, last.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import LAPTOPS, PANEL, RANDOM, reference, seconds
from scipy import stats

import smchoice as smc
from smchoice.tastes.bayes.chains import diagnose

CAMERA = [
    "canon",
    "sony",
    "nikon",
    "panasonic",
    "pixels",
    "zoom",
    "video",
    "swivel",
    "wifi",
    "price",
]

BAYESM = """
library(bayesm); data(camera); set.seed(1)
seconds <- system.time(capture.output(fit <- rhierMnlRwMixture(
  Data = list(p = 5, lgtdata = camera), Prior = list(ncomp = 1),
  Mcmc = list(R = 20000, keep = 10, nprint = 0))))[["elapsed"]]
draws <- sapply(fit$nmix$compdraw[1001:2000], function(draw)
  c(draw[[1]]$mu, sqrt(diag(crossprod(solve(draw[[1]]$rooti))))))
write.csv(cbind(seconds, t(draws)), commandArgs(TRUE)[1], row.names = FALSE)
"""


def timed_fit(label, model):
    with warnings.catch_warnings(action="ignore"):
        model.fit(8, 2)  # Loads the compiled code.
    start = time.perf_counter()
    fit = model.fit(disp=False)
    elapsed = time.perf_counter() - start
    print(
        f"{label}: {elapsed:.2f} s, {fit.n_warmup} + {fit.n_samples} draws a chain, R-hat "
        f"{fit.rhat.max():.3f}, smallest ESS {fit.ess.min():.0f}, "
        f"{fit.ess.min() / elapsed:.0f} a second"
    )
    return fit


def laptop_model(data, **keywords):
    return smc.HierarchicalLogit.from_formula(LAPTOPS, data, **PANEL, random=RANDOM, **keywords)


def laptops():
    timed_fit("laptops, independent", laptop_model(smc.datasets.laptops(), correlated=False))
    fit = timed_fit("laptops, correlated", laptop_model(smc.datasets.laptops()))
    for method in (fit.conditional_means, fit.conditional_intervals):
        print(f"{method.__name__}: {1000 * seconds(method, 3):.0f} ms")


def camera():
    data, formula = pd.read_csv(reference("data/camera.csv")), "choice ~ " + " + ".join(CAMERA)
    prior = smc.InverseWishart(13, 13, 0.01)
    timed_fit("camera", smc.HierarchicalLogit.from_formula(formula, data, **PANEL, prior=prior))


def bayesm():
    """bayesm on camera, with the effective sample size computed as ours is."""
    rscript = shutil.which("Rscript")
    if not rscript or subprocess.run([rscript, "-e", "library(bayesm)"], check=False).returncode:
        print("bayesm is not installed, so it is not timed.")
        return
    with tempfile.TemporaryDirectory() as folder:
        script, output = Path(folder, "camera.R"), Path(folder, "draws.csv")
        script.write_text(BAYESM)
        subprocess.run([rscript, script, output], check=True)
        table = pd.read_csv(output).to_numpy()
    elapsed, ess = table[0, 0], diagnose(table[None, :, 1:])[1].min()
    print(f"bayesm: {elapsed:.1f} s, smallest ESS {ess:.0f}, {ess / elapsed:.2f} a second")


def coverage(first=0, last=100):
    """How often the default 95% intervals hold the true coefficients, in studies of 100 persons."""
    rows = []
    for seed in range(first, last):
        data, true = smc.datasets.simulate_laptops(100, seed=seed)
        fit, truth = laptop_model(data).fit(disp=False), true.stack()
        limits = fit.conditional_intervals().loc[truth.index]
        covered = truth.between(limits["lower"], limits["upper"]).groupby(level=1).mean()
        rows.append(
            {"random": covered[RANDOM].mean(), "all": covered.mean(), "mixed": fit.converged}
        )
    print(pd.DataFrame(rows).astype(float).agg(["count", "mean", "sem"]).round(4))


def calibration(first=0, last=200):
    """Simulation-based calibration: where truths drawn from the prior rank in their posteriors."""
    df, scale, ranks = 7, np.array([[5.0, 2.0], [2.0, 4.0]]), []
    prior, shape = smc.InverseWishart(df, scale, 2), (20, 6, 3)
    data = pd.DataFrame(np.indices(shape).reshape(3, -1).T, columns=["id", "task", "alt"])
    for seed in range(first, last):
        rng = np.random.default_rng(seed)
        cov = stats.invwishart(df, scale).rvs(random_state=rng)
        mean = rng.multivariate_normal([0, 0], cov / 2)
        beta, x = rng.multivariate_normal(mean, cov, shape[0]), rng.normal(size=(*shape, 2))
        utility = np.einsum("ptjk,pk->ptj", x, beta) + rng.gumbel(size=shape)
        data[["a", "b"]] = x.reshape(-1, 2)
        data["choice"] = (utility == utility.max(axis=2, keepdims=True)).ravel()
        model = smc.HierarchicalLogit.from_formula("choice ~ a + b", data, **PANEL, prior=prior)
        with warnings.catch_warnings(action="ignore"):
            fit = model.fit(30, 40, seed=seed)
        rank = (fit.draws < np.append(mean, np.sqrt(np.diag(cov)))).mean()
        rank["a of one person"] = (fit._posterior.person_draws[0, 0] < beta[0, 0]).mean()
        ranks.append(rank)
    print("p-values for uniform ranks:")
    print(pd.DataFrame(ranks).apply(lambda rank: stats.kstest(rank, "uniform").pvalue).round(3))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (laptops, camera, bayesm, coverage, calibration)}
    for name in sys.argv[1:2] or ["laptops", "camera", "bayesm"]:
        parts[name](*map(int, sys.argv[2:]))
