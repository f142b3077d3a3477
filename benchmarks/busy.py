"""Each model's fit alone, and beside as many busy processes as there are cores."""

import subprocess
import sys
import warnings

import joblib
from common import LAPTOPS, PANEL, RANDOM, seconds, simulate

import smchoice as smc


def fits():
    data, (formula, large) = smc.datasets.laptops(), simulate(40_000, 1, 5, 10)
    options = {
        smc.ConditionalLogit: {},
        smc.NestedLogit: {"nests": {"pair": [1, 2]}},
        smc.MultinomialProbit: {},
        smc.MixedLogit: {"random": RANDOM},
        smc.LatentClassLogit: {"n_classes": 2},
        smc.IndividualLogit: {},
    }
    for model, own in options.items():
        yield model.title, model.from_formula(LAPTOPS, data, **PANEL, alt="alt", **own).fit
    yield "A large logit", smc.ConditionalLogit.from_formula(formula, large, **PANEL).fit
    bayes = smc.HierarchicalLogit.from_formula(LAPTOPS, data, **PANEL, random=RANDOM)
    yield bayes.title, lambda: bayes.fit(10, 10, disp=False)


def main():
    alone = {name: seconds(fit, 7) for name, fit in fits()}
    spin = [sys.executable, "-c", "while True: pass"]
    busy = [subprocess.Popen(spin) for _ in range(joblib.cpu_count())]
    try:
        for name, fit in fits():
            print(f"{name}: {alone[name]:.3f} s alone, {seconds(fit, 7) / alone[name]:.1f} times")
    finally:
        for process in busy:
            process.kill()


if __name__ == "__main__":
    warnings.simplefilter("ignore", smc.EstimationWarning)
    main()
