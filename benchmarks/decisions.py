"""The speed of the methods for decisions, and the coverage of their intervals.

python benchmarks/decisions.py market | effects | conditional | predict | memory | bootstrap
python benchmarks/decisions.py segments [first study] [number of studies]
python benchmarks/decisions.py coverage {logit,mixed} [first study] [number of studies]
"""

import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from common import LAPTOPS, PANEL, RANDOM, cruise, seconds, simulate
from scipy import special

import smchoice as smc

MARKET = pd.DataFrame(
    [["Dell", 32, 15, 1.6], ["Apple", 16, 13, 2.0], ["Acer", 8, 15, 0.9]],
    index=["ours", "premium", "budget"],
    columns=["brand", "ram", "screen", "price"],
)


def mixed_logit(data=None):
    data = smc.datasets.laptops() if data is None else data
    return smc.MixedLogit.from_formula(LAPTOPS, data, **PANEL, random=RANDOM).fit(disp=False)


def market():
    results, prices = mixed_logit(), np.linspace(0.8, 2.4, 20)
    calls = {
        "shares": lambda: results.shares(MARKET),
        "demand curve, 20 points": lambda: results.demand_curve(MARKET, "ours", "price", prices),
        "conditional shares": lambda: results.shares(MARKET, conditional=True),
        "elasticities": lambda: results.elasticities("price", MARKET, uncertainty=True),
        "wtp": lambda: results.wtp("price"),
        "wtp, Krinsky-Robb": lambda: results.wtp("price", "krinsky-robb"),
        "surplus": lambda: results.surplus_change(MARKET[1:], MARKET, "price"),
        "marginal effects": results.get_margeff,
    }
    for name, call in calls.items():
        print(f"{name}: {seconds(call, repeats=1 if 'marginal' in name else 3):.3f} s")


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return peak


def effects():
    formula, data = simulate(200_000, 1, 5, 10)

    def fit():
        return smc.ConditionalLogit.from_formula(formula, data, **PANEL, alt="alt").fit()

    for name, call in {"fit": fit, "get_margeff": fit().get_margeff}.items():
        print(
            f"Logit, 1M rows x 10, {name}: {seconds(call, 1):.2f} s, {peak_megabytes(call):.0f} MB"
        )
    model = smc.HierarchicalLogit.from_formula(
        LAPTOPS, smc.datasets.laptops(), **PANEL, random=RANDOM
    )
    for results in (mixed_logit(), model.fit(disp=False)):
        print(
            f"Laptops, {results.model.title}, get_margeff: {seconds(results.get_margeff, 3):.2f} s"
        )
    _, data = simulate(2_000, 1, 200, 2)
    data["income"] = np.random.default_rng(1).normal(size=2_000)[data["id"]]
    results = smc.ConditionalLogit.from_formula("choice ~ x0 + x0:income + x1", data, **PANEL).fit()
    products = data.loc[:199, ["x0", "x1"]]
    time = seconds(lambda: results.elasticities("x0", products), 1)
    print(f"Elasticities of 200 products, for 2,000 incomes: {time:.2f} s")


def conditional():
    """The chains are short, but keep as many draws of each person as the default's."""
    formula, data = cruise()
    with warnings.catch_warnings(action="ignore"):
        results = smc.HierarchicalLogit.from_formula(formula, data, **PANEL).fit(64, 10, disp=False)
    products = data.iloc[:3].drop(columns=["id", "task", "choice"])
    levels = np.resize(data["a6"].unique(), 20)
    calls = {
        "conditional shares": lambda: results.shares(products, conditional=True),
        "20-point curve": lambda: results.demand_curve(products, 0, "a6", levels, conditional=True),
    }
    for name, call in calls.items():
        print(f"Cruise, hierarchical, {name}: {seconds(call, 3):.2f} s")


def segments(first=0, n_studies=500):
    """Mixed logits of 300 persons, whose price coefficient is -1.2 or -0.8 by segment."""
    before = pd.DataFrame({"x0": [1.0, 0, 0], "x1": [0.0, 1, 0], "price": [1.0, 1, 0]})
    after = before.assign(price=[0.5, 1, 0])
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)

    def true_share(market, slope):
        utility = (
            np.outer(1 + 0.8 * nodes, market.x0) + (0.5 * market.x1 + slope * market.price).values
        )
        return weights @ special.softmax(utility, axis=1)[:, 0] / weights.sum()

    change = np.mean([true_share(after, b) - true_share(before, b) for b in (-1.2, -0.8)])
    data = pd.DataFrame(np.indices((300, 8, 3)).reshape(3, -1).T, columns=["id", "task", "alt"])
    data["rich"], rows = data["id"] % 2, []
    for seed in range(int(first), int(first) + int(n_studies)):
        rng = np.random.default_rng(seed)
        data[["x0", "x1", "price"]] = rng.uniform(0, 2, (len(data), 3))
        utility = rng.normal(1, 0.8, 300)[data["id"]] * data["x0"] + rng.gumbel(size=len(data))
        utility = (utility + data.eval("0.5 * x1 + (0.4 * rich - 1.2) * price")).values.reshape(
            -1, 3
        )
        data["choice"] = (utility == utility.max(axis=1, keepdims=True)).ravel()
        formula = "choice ~ x0 + x1 + price + price:rich"
        results = smc.MixedLogit.from_formula(formula, data, **PANEL, random=["x0"]).fit()
        wtp = results.wtp("price", by="rich")
        intervals = {
            "share change": (results.share_change(before, after).iloc[0], change),
            "poorer segment's wtp": (wtp.loc[(0, "x0")], 1 / 1.2),
            "richer segment's wtp": (wtp.loc[(1, "x0")], 1 / 0.8),
        }
        rows.append({k: x["lower"] < true < x["upper"] for k, (x, true) in intervals.items()})
    print(f"Coverage over {len(rows)} studies:", pd.DataFrame(rows).mean().round(4).to_dict())


def predict():
    """Against xlogit, whose default of 1,000 draws takes gigabytes unless it works in batches."""
    import xlogit

    results, (new, _) = mixed_logit(), smc.datasets.simulate_laptops(5_000, seed=1)

    def arguments(data):
        x = pd.get_dummies(data[["brand", "ram", "screen", "price"]], drop_first=True, dtype=float)
        ids = {"ids": 10 * data.id + data.task, "panels": data.id}
        return {"X": x, "varnames": list(x), "alts": data.alt, "verbose": 0} | ids

    rival, data = xlogit.MixedLogit(), smc.datasets.laptops()
    random = dict.fromkeys(["brand_Apple", "ram_32", "price"], "n")
    rival.fit(y=data.choice, randvars=random, n_draws=100, skip_std_errs=True, **arguments(data))
    given, found = arguments(new) | {"return_proba": True, "batch_size": 100}, []
    theirs = seconds(lambda: found.append(rival.predict(**given)[1]), 1, warm_up=False)
    ours = seconds(lambda: results.predict(new))
    gap = np.abs(found[0].ravel() - results.predict(new)).max()
    print(f"{len(new):,} rows: {ours:.3f} s, xlogit {theirs:.2f} s, {theirs / ours:.0f} times")
    print(f"Largest difference in a probability, from separate fits: {gap:.4f}")


def memory():
    results, (new, _) = mixed_logit(), smc.datasets.simulate_laptops(42_000, seed=1)
    # So that the same persons also serve for conditional prediction.
    new = new.assign(id=1 + new.id % 500, task=new.task + 8 * (new.id // 500))
    for conditional in (False, True):
        time = seconds(lambda c=conditional: results.predict(new, c), 1, warm_up=False)
        peak = peak_megabytes(lambda c=conditional: results.predict(new, c))
        print(f"{len(new):,} rows, conditional={conditional}: {time:.2f} s, peak {peak:.0f} MB")


def bootstrap():
    results = mixed_logit()
    time = seconds(lambda: results.bootstrap(200, disp=False), 1, warm_up=False)
    print(f"200 bootstrap fits: {time:.1f} s")
    ratio = results.bootstrap_results.std() / results.bse
    print(f"Bootstrap over Hessian standard errors: {ratio.min():.2f} to {ratio.max():.2f}")


def coverage(kind="logit", first=0, n_studies=500):
    """Studies of 300 persons and 8 tasks, with 4 more held out. Price's coefficient is fixed."""
    means = np.array([0.5, 1.0, 0.6, 0.9, 0.3, -1.2])
    sds = {"brand[T.Apple]": 0.8, "ram[T.32]": 0.6, "price": 0}
    sds = sds if kind == "mixed" else dict.fromkeys(sds, 0)
    # The true share, by quadrature: Apple moves the second product, and 32 GB the first.
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    utility = np.array([[1, 0, 0, 1, 1, 1.6], [0, 1, 1, 0, 0, 2.0], [0, 0, 0, 0, 1, 0.9]]) @ means
    utility = utility + np.multiply.outer(nodes[:, None], [sds["ram[T.32]"], 0, 0])
    utility = utility + np.multiply.outer(nodes[None, :], [0, sds["brand[T.Apple]"], 0])
    share = weights @ special.softmax(utility, axis=2)[..., 0] @ weights / weights.sum() ** 2
    wtp, rows = -means[1] / means[5], []
    warnings.simplefilter("ignore", smc.EstimationWarning)
    for seed in range(int(first), int(first) + int(n_studies)):
        data, _ = smc.datasets.simulate_laptops(300, 12, sds=sds, seed=seed)
        past, held_out = data[data.task <= 8], data[data.task > 8]
        if kind == "mixed":
            model = smc.MixedLogit.from_formula(LAPTOPS, past, **PANEL, random=RANDOM[:2])
        else:
            model = smc.ConditionalLogit.from_formula(LAPTOPS, past, **PANEL)
        results = model.fit(disp=False)
        intervals = {
            "share": (results.shares(MARKET).loc["ours"], share),
            "wtp": (results.wtp("price").loc[RANDOM[0]], wtp),
        }
        if kind == "logit":
            drawn = results.wtp("price", "krinsky-robb", seed=seed)
            intervals["wtp, Krinsky-Robb"] = (drawn.loc[RANDOM[0]], wtp)
        row = {k: found.lower < true < found.upper for k, (found, true) in intervals.items()}
        if kind == "mixed":
            gain = results.evaluate(held_out, True) - results.evaluate(held_out)
            row |= {"conditional wins": gain.loglike > 0, "gain in loglike": gain.loglike}
        rows.append(row)
    print(f"Means over {len(rows)} studies:", pd.DataFrame(rows).mean().round(4).to_dict())


if __name__ == "__main__":
    parts = (market, effects, conditional, segments, predict, memory, bootstrap, coverage)
    parts = {part.__name__: part for part in parts}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        raise SystemExit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
