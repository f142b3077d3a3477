"""Mixed logits in xlogit, with Halton draws and standard errors from its numerical Hessian."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from xlogit import MixedLogit


def estimate(name, columns, random):
    data, model = pd.read_csv(f"{name}.csv"), MixedLogit()
    model.fit(
        data[columns],
        data["choice"],
        columns,
        alts=data["alt"],
        ids=data["task"],
        panels=data["id"],
        randvars=random,
        n_draws=100,
        num_hess=True,
        optim_method="L-BFGS-B",  # Its own BFGS stops far short with the lognormal.
        tol_opts={"ftol": 1e-15, "gtol": 1e-9},
        verbose=0,
    )
    gradient, names = model.grad_n.sum(axis=0), model.coeff_names.tolist()
    return {
        "program": f"xlogit {version('xlogit')}",
        "data": name,
        "n_draws": 100,
        "loglike": model.loglikelihood,
        "shortfall": np.sqrt(gradient @ model.covariance @ gradient),
        "params": dict(zip(names, model.coeff_, strict=True)),
        "cov_type": "nonrobust",
        "se": dict(zip(names, model.stderr, strict=True)),
    }


if __name__ == "__main__":
    laptop = ["dell", "apple", "ram16", "ram32", "screen15", "rebate"]
    yogurt = ["price", "feat", "hiland", "weight", "yoplait"]
    cases = {
        "xlogit_laptops_lognormal": estimate("laptops", laptop, {"apple": "n", "rebate": "ln"}),
        "xlogit_yogurt_normal": estimate("yogurt", yogurt, {"price": "n", "feat": "n"}),
    }
    Path("output.json").write_text(json.dumps(cases))
