"""Nonlinear utilities, nests, mixtures and probits, each beside the fastest other program.

Usage: python benchmarks/richer.py [alone] [CASE ...]

Times are CPU seconds, of all threads, from the table to the standard errors. A peer is timed if
it is installed: Rscript must have Apollo, gmnl and mlogit, and BIOGEME_PYTHON name a Python that
has Biogeme. "alone" leaves the peers out.
"""

import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from common import PANEL, reference

import smchoice as smc

MODES = "choice ~ C(alt, Treatment('sm')) + "
BOXCOX = {"formula": MODES + "boxcox(time, power) + cost", "parameters": {"power": 1}}
EXISTING, NEST = "I(1 * (alt != 'sm'))", {"existing": ["train", "car"]}
DISCOUNT = {"formula": "choice ~ I(amount * np.exp(-rate * delay))", "parameters": {"rate": 0.1}}
STORES = {"formula": "count ~ dist + price + parking", "response": "counts"}
LOGIT, MIXED, PROBIT = smc.ConditionalLogit, smc.MixedLogit, smc.MultinomialProbit

# The model, its keywords, and the peer: another program, or a simpler model of ours.
CASES = {
    "swissmetro_boxcox": (LOGIT, BOXCOX, "apollo"),
    "swissmetro_scale": (LOGIT, {"scale": "~ C(group)"}, "apollo"),
    "apollo_rp_sp": (LOGIT, {"scale": "~ sp"}, "apollo"),
    "swissmetro_mixed_boxcox": (MIXED, BOXCOX | {"random": ["boxcox(time, power)"]}, "apollo"),
    "discount_lognormal_rate": (MIXED, DISCOUNT | {"random": {"rate": "lognormal"}}, "apollo"),
    "swissmetro_lognormal_covariate": (
        MIXED,
        {"random": {"cost": "neg_lognormal"}, "means": {"cost": "~ male"}},
        "biogeme",
    ),
    "swissmetro_error_component": (
        MIXED,
        {"formula": f"{MODES}time + cost + {EXISTING}", "random": {EXISTING: "zero_mean_normal"}},
        "biogeme",
    ),
    "electricity_smnl": (MIXED, {"random": {"scale": "lognormal"}}, "gmnl"),
    "stores_counts_offset": (
        LOGIT,
        STORES | {"formula": STORES["formula"] + " + offset(np.log(size))"},
        (LOGIT, STORES | {"formula": STORES["formula"] + " + np.log(size)"}),
    ),
    "fishing_offset": (
        LOGIT,
        {"formula": "choice ~ C(alt) + price + offset(np.log(catch))"},
        (LOGIT, {"formula": "choice ~ C(alt) + price + np.log(catch)"}),
    ),
    "apollo_nested3": (
        smc.NestedLogit,
        {"nests": {"public": ["bus", {"fast": ["air", "rail"]}]}},
        "apollo",
    ),
    "swissmetro_cross_nested": (
        smc.CrossNestedLogit,
        {"nests": NEST | {"public": ["train", "sm"]}},
        (smc.NestedLogit, {"nests": NEST}),
    ),
    "swissmetro_mixed_nested": (MIXED, {"random": ["time"], "nests": NEST}, "apollo"),
    "electricity_mixture": (smc.LatentClassLogit, {"random": ["cl"], "n_classes": 2}, "gmnl"),
    "mode_probit": (PROBIT, {}, "mlogit"),
    "travelmode_probit": (PROBIT, {}, "mlogit"),
}


def ours(case, model, keywords):
    """The median CPU seconds, and the log-likelihood."""
    data = pd.read_csv(reference(case["data"]))
    data = data.query(case["subset"]) if "subset" in case else data
    given = {"formula": case.get("formula"), "data": data, "alt": "alt", **PANEL} | keywords
    given["eval_env"] = {"np": np}
    times = []
    for _ in range(6):  # The first loads the compiled code.
        start = time.process_time()
        fit = model.from_formula(available=case.get("availability"), **given).fit(disp=False)
        times.append(time.process_time() - start)
    return statistics.median(times[1:]), fit.llf


def theirs(name, program):
    """The CPU seconds and the log-likelihood, or None if the program is not installed."""
    folder = Path(__file__).with_name("programs")
    if program == "biogeme" and "BIOGEME_PYTHON" in os.environ:
        command = [os.environ["BIOGEME_PYTHON"], folder / "run_biogeme.py", name]
    elif program != "biogeme" and peers.has_r_package(program):
        command = ["Rscript", folder / f"{program}.R", name]
    else:
        return None
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return tuple(map(float, output.splitlines()[-1].split()[1:]))


def main(asked):
    cases = {case["name"]: case for case in json.loads(reference("richer.json").read_text())}
    for name in [name for name in asked if name != "alone"] or CASES:
        case, (model, keywords, peer) = cases[name], CASES[name]
        seconds, llf = ours(case, model, keywords)
        line = f"{name}: {seconds:.4f} s, log-likelihood {llf - case['loglike']:+.3f} off"
        if not isinstance(peer, str):
            line += f"; {seconds / ours(case, *peer)[0]:.2f} times the {peer[0].title}'s"
        elif found := "alone" not in asked and theirs(name, peer):
            off, ratio = found[1] - case["loglike"], found[0] / seconds
            line += f"; {peer} {found[0]:.2f} s, {off:+.3f} off: {ratio:.0f} times"
        print(line, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", smc.EstimationWarning)
    main(sys.argv[1:])
