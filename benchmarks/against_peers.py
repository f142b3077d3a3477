"""Whole fits, from the DataFrame to standard errors, beside the other packages.

Usage: python benchmarks/against_peers.py [logit] [halton] [default] [curves] [case's name ...]

"curves" redraws docs/error-against-time.png. logitr is timed where R has it.
"""

import sys
from pathlib import Path

import converged
import numpy as np
import peers
from common import seconds, simulate
from statsmodels.discrete import conditional_models

import smchoice as smc

CASES = ["laptops_normal", "electricity_normal", "electricity_correlated", "camera_correlated"]


def peer_error(case, model, fit):
    size, n_random = len(model.mixing.names), len(model.mixing.random)
    sds = fit.params[size:]
    if case["correlated"]:
        # logitr's coefficients are mean + root @ z, with an upper triangle listed by rows.
        root = np.zeros((n_random, n_random))
        root[np.triu_indices(n_random)] = sds
        sds = np.linalg.norm(root, axis=1)
    return converged.largest_error(case, model.mixing, fit.params[:size], sds)


def logit(_):
    for n_tasks in (4_000, 200_000):
        formula, data = simulate(n_tasks, 1, 5, 10)

        def build(formula=formula, data=data):
            return smc.ConditionalLogit.from_formula(formula, data, task="id")

        ours, model = seconds(lambda build=build: build().fit().bse), build()
        theirs = {"xlogit": np.median([peers.xlogit(model).seconds for _ in range(3)])}
        if n_tasks == 4_000:
            peer = conditional_models.ConditionalLogit(model.endog, model.exog, groups=data.id)
            theirs["statsmodels"] = seconds(lambda peer=peer: peer.fit(disp=0).bse, 1, False)
        beside = "; ".join(f"{name} {t:.3f} s, {t / ours:.1f} times" for name, t in theirs.items())
        print(f"conditional logit, {n_tasks:,} tasks: {ours:.3f} s; {beside}")


def halton(cases):
    for name, case in cases.items():
        if not case["correlated"]:
            options = {"draws": "halton", "n_draws": 1000}
            ours = seconds(lambda case=case, o=options: converged.build(case, **o).fit().bse)
            model = converged.build(case, **options)
            peer = peers.xlogit(model, n_draws=1000)
            print(
                f"{name}, 1,000 Halton draws: {ours:.3f} s, llf {model.fit().llf:.3f}; xlogit "
                f"{peer.seconds:.2f} s, llf {peer.llf:.3f}; {peer.seconds / ours:.1f} times"
            )


def default(cases):
    """xlogit's default is 1,000 Halton draws."""
    for name, case in cases.items():
        ours = seconds(lambda case=case: converged.build(case).fit(disp=False).bse, 3)
        model = converged.build(case)
        results = model.fit(disp=False)
        print(
            f"{name}: {ours:.3f} s, {results.n_draws} draws, llf "
            f"{results.llf - case['loglike']:+.1f}, error {converged.error_of(case, results):.2f}"
        )
        fits = {"logitr": peers.logitr(model)} if peers.has_r_package("logitr") else {}
        fits |= {} if case["correlated"] else {"xlogit": peers.xlogit(model)}
        for package, fit in fits.items():
            print(
                f"    {package}: {fit.seconds:.2f} s, llf {fit.llf - case['loglike']:+.1f}, "
                f"error {peer_error(case, model, fit):.2f}; {fit.seconds / ours:.1f} times"
            )


def curves(cases):
    from matplotlib import pyplot

    case = cases["electricity_normal"]
    model, lines = converged.build(case), {"smchoice": {}}
    for n in (64, 256, 1024, 4096):
        results = converged.build(case, n_draws=n).fit()
        time = seconds(lambda n=n: converged.build(case, n_draws=n).fit().bse, 3, False)
        lines["smchoice"][n] = time, converged.error_of(case, results)
    runs = {"xlogit": (peers.xlogit, (100, 300, 1000))}
    runs |= {"logitr": (peers.logitr, (100, 500, 2000))} if peers.has_r_package("logitr") else {}
    for package, (run, counts) in runs.items():
        fits = {n: run(model, n_draws=n) for n in counts}
        lines[package] = {n: (f.seconds, peer_error(case, model, f)) for n, f in fits.items()}
    figure, ax = pyplot.subplots(figsize=(6.4, 3.8), layout="constrained")
    for package, points in lines.items():
        ax.loglog(*zip(*points.values(), strict=True), "o-", label=package)
        for n, point in points.items():
            ax.annotate(f"{n:,}", point, (5, 4), textcoords="offset points", fontsize=8)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:g}")
    ax.set(xlabel="Seconds", ylabel="Largest error, in standard errors", xmargin=0.1, ymargin=0.1)
    ax.set_title("Electricity, six normal coefficients, by number of draws")
    ax.legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "error-against-time.png", dpi=110)
    print(lines)


if __name__ == "__main__":
    asked, everything = sys.argv[1:], converged.cases()
    chosen = {name: everything[name] for name in [n for n in CASES if n in asked] or CASES}
    parts = [part for part in (logit, halton, default, curves) if part.__name__ in asked]
    for part in parts or (logit, halton, default):
        part(chosen)
