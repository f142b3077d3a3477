"""From a table to a validated model, reshaping, and refusals.

python benchmarks/data_layer.py [millions of rows, default 1]
"""

import sys

import numpy as np
from common import LAPTOPS, PANEL, seconds

import smchoice as smc


def forms(data):
    """The same study as users bring it: each form's formula, table and keywords."""
    text = data.astype({"brand": str, "ram": int, "screen": int})
    formula = "choice ~ brand + C(ram) + C(screen) + price"
    yield "categoricals", LAPTOPS, data, {}
    yield "as from read_csv", formula, text, {}
    yield "as from read_csv, with alt=", formula, text, {"alt": "alt"}
    yield "as from read_csv, shuffled", formula, text.sample(frac=1, random_state=0), {}
    yield "text ids", formula, text.assign(id=text["id"].astype(str)), {}
    yield "outside option", LAPTOPS, data[data["alt"] < 4], {"outside_option": True}


def widen(data):
    wide = data.loc[data["alt"] == 1, ["id"]].reset_index(drop=True)
    wide["picked"] = data.loc[data["choice"] == 1, "alt"].to_numpy()
    for name in ("brand", "ram", "screen", "price"):
        for alt in range(1, 5):
            wide[f"{name}.{alt}"] = np.asarray(data[name].iloc[alt - 1 :: 4])
    return wide


def refuse(data):
    try:
        smc.ConditionalLogit.from_formula("choice ~ C(id)", data, **PANEL)
    except smc.ChoiceDataError:
        return
    raise AssertionError("C(id) was not refused.")


def main(millions):
    data = smc.datasets.simulate_laptops(int(25_000 * millions), 10, 4)[0]

    def report(label, call, *args, **keywords):
        is_small = millions <= 2
        time = seconds(lambda: call(*args, **keywords), 3 if is_small else 1, warm_up=is_small)
        print(f"{label:30} {time:6.2f} s {time / millions:6.2f} s a million rows", flush=True)

    for label, formula, table, keywords in forms(data):
        report(label, smc.ConditionalLogit.from_formula, formula, table, **PANEL, **keywords)
    report("wide_to_long", smc.wide_to_long, widen(data), "picked", [1, 2, 3, 4])
    report("explode_ranks", smc.explode_ranks, data, "alt", **PANEL)
    report("refusing C(id)", refuse, data)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 1)
