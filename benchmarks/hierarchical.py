"""The hierarchical logit's speed and calibration.

    python benchmarks/hierarchical.py laptops | camera | cruise | sparse | large
    python benchmarks/hierarchical.py coverage | part_worths | calibration [first last]

bayesm is timed beside camera, cruise and sparse if Rscript has it.
The simulations take the seeds from first up to, not including, last.
"""

import resource
import sys
import time
import warnings

import common
import numpy as np
import pandas as pd
import peers
from common import LAPTOPS, PANEL, RANDOM, reference, seconds, simulate_conjoint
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


def timed_fit(label, model):
    with warnings.catch_warnings(action="ignore"):
        for chains in (8, 32):  # Loads the compiled code.
            laptop_model(smc.datasets.laptops()[:240]).fit(8, 2, chains)
    start = time.perf_counter()
    fit = model.fit(disp=False)
    elapsed = time.perf_counter() - start
    print(
        f"{label}: {elapsed:.2f} s, {fit.chains} x ({fit.n_warmup} + {fit.n_samples}) draws, R-hat "
        f"{fit.rhat.max():.3f}, smallest ESS {fit.ess.min():.0f}, "
        f"{fit.ess.min() / elapsed:.0f} a second"
    )
    return fit, elapsed


def laptop_model(data, **keywords):
    return smc.HierarchicalLogit.from_formula(LAPTOPS, data, **PANEL, random=RANDOM, **keywords)


def laptops():
    timed_fit("laptops, independent", laptop_model(smc.datasets.laptops(), correlated=False))
    fit, _ = timed_fit("laptops, correlated", laptop_model(smc.datasets.laptops()))
    for method in (fit.conditional_means, fit.conditional_intervals):
        print(f"{method.__name__}: {1000 * seconds(method, 3):.0f} ms")


def beside_bayesm(label, model):
    """Ours, and bayesm's 20,000 iterations, with its effective sample size computed as ours is."""
    _, ours = timed_fit(label, model)
    if peers.has_r_package("bayesm"):
        elapsed, draws = peers.bayesm(model)
        ess = diagnose(draws[None])[1].min()
        print(
            f"bayesm: {elapsed:.1f} s, smallest ESS {ess:.0f}; ours is {ours / elapsed:.2f} of it"
        )


def camera():
    data, formula = pd.read_csv(reference("data/camera.csv")), "choice ~ " + " + ".join(CAMERA)
    prior = smc.InverseWishart(13, 13, 0.01)
    beside_bayesm("camera", smc.HierarchicalLogit.from_formula(formula, data, **PANEL, prior=prior))


def cruise():
    beside_bayesm("cruise", smc.HierarchicalLogit.from_formula(*common.cruise(), **PANEL))


def sparse():
    formula, data, _ = simulate_conjoint(450, 8, 2, [4] * 9)
    beside_bayesm("sparse", smc.HierarchicalLogit.from_formula(formula, data, **PANEL))


def large():
    formula, data, _ = simulate_conjoint(3000, 12, 4, [6] * 10)
    timed_fit("large", smc.HierarchicalLogit.from_formula(formula, data, **PANEL))
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


def part_worths(first=0, last=12):
    """Coverage and held-out hit rates with 20 part-worths: 200 persons, 12 tasks and 8 held out.

    The chains are short, which leaves an effective sample size of a few hundred.
    """
    rows = []
    for seed in range(first, last):
        formula, data, true = simulate_conjoint(200, 20, 4, [5] * 5, seed)
        past, held_out, row = data.query("task < 12"), data.query("task >= 12"), {}
        for name, prior in {"default": None, "bayesm's": smc.InverseWishart()}.items():
            model = smc.HierarchicalLogit.from_formula(formula, past, **PANEL, prior=prior)
            with warnings.catch_warnings(action="ignore"):
                fit = model.fit(200, 60, disp=False)
            limits = fit.conditional_intervals().loc[true.stack().index]
            row[name, "coverage"] = true.stack().between(limits["lower"], limits["upper"]).mean()
            row[name, "hit rate"] = fit.evaluate(held_out, conditional=True)["hit_rate"]
        rows.append(
            row | {("gain", "hit rate"): row["default", "hit rate"] - row["bayesm's", "hit rate"]}
        )
    print(pd.DataFrame(rows).agg(["count", "mean", "sem"]).T.round(4))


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
    parts = (laptops, camera, cruise, sparse, large, coverage, part_worths, calibration)
    parts = {part.__name__: part for part in parts}
    for name in sys.argv[1:2] or ["laptops", "camera"]:
        parts[name](*map(int, sys.argv[2:]))
