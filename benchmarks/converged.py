"""Default mixed logits against the optimum of the exact likelihood, for five seeds.

Usage: python benchmarks/converged.py [part of a case's name ...]
"""

import json
import sys

import numpy as np
import pandas as pd
from common import PANEL, reference

import smchoice as smc


def cases():
    """The cases by name, each with its data."""
    listed = json.loads(reference("converged.json").read_text())
    return {case["name"]: case | {"data": pd.read_csv(reference(case["data"]))} for case in listed}


def build(case, **keywords):
    keywords |= {key: case[key] for key in ("random", "correlated")}
    return smc.MixedLogit.from_formula(
        case["formula"], case["data"], **PANEL, available=case.get("availability"), **keywords
    )


def largest_error(case, mixing, means, sds):
    """Of any mean or sd, in standard errors."""
    names = mixing.names + [f"sd.{name}" for name in mixing.random_names]
    found = pd.Series(np.concatenate([means, np.abs(sds)]), names)
    return ((found - pd.Series(case["params"])) / pd.Series(case["se"])).abs().max()


def error_of(case, results):
    mixing = results.model.mixing
    return largest_error(case, mixing, results.params[mixing.names], np.diag(results.cov_re) ** 0.5)


def errors(case, seed):
    results = build(case, seed=seed).fit(disp=False)
    se = results.bse
    if case["correlated"]:
        se = pd.concat([se, results.random_summary()["sd_se"].add_prefix("sd.")])
    row = {
        "draws": results.n_draws,
        "estimates (s.e.)": error_of(case, results),
        "log-likelihood": abs(results.llf - case["loglike"]),
        "standard errors (%)": 100 * (se / pd.Series(case["se"]) - 1).abs().max(),
    }
    if "person_means_file" in case:
        means = pd.read_csv(reference(case["person_means_file"]), index_col="id")
        error = ((results.conditional_means()[means.columns] - means) ** 2).mean() ** 0.5
        row["conditional means"] = max(error[name] / case["params"][f"sd.{name}"] for name in means)
    return row


if __name__ == "__main__":
    worst = {
        name: pd.DataFrame([errors(case, seed) for seed in range(5)]).max()
        for name, case in cases().items()
        if any(part in name for part in sys.argv[1:] or [""])
    }
    print("The largest over seeds 0 to 4")
    print(pd.DataFrame(worst).T.round(3).to_string())
