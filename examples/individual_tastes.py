# %% [markdown]
# # Three ways to each buyer's tastes
#
# The laptop study is simulated, so we know every buyer's true coefficients. How close can we get
# from 8 choices a buyer?

# %%
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import smchoice as smc

Path("figures").mkdir(exist_ok=True)
data, truth = smc.datasets.laptops(), smc.datasets.laptops_true_coefficients()
formula, panel = "choice ~ brand + ram + screen + price", {"task": "task", "person": "id"}
varying = ["brand[T.Apple]", "ram[T.32]", "price"]

# %% [markdown]
# ## One logit for each buyer
#
# The obvious way fails. With 6 coefficients and 8 choices, some coefficients usually explain all
# of a buyer's choices, and larger ones explain them better still. The estimates run away, and the
# histogram piles up at its ends.

# %%
alone = smc.IndividualLogit.from_formula(formula, data, **panel).fit()
print(alone.status.value_counts())
alone.plot_estimates("price").savefig("figures/tastes_runaways.png", dpi=150)

# %% [markdown]
# ## Learn from the other buyers
#
# The mixed logit first estimates how tastes are distributed, and then asks where in that
# distribution a buyer with these choices is likely to be. Each guess is shrunk towards the
# average, so the guesses spread less than tastes do. `share_revealed` is the part of the variance
# that they account for.

# %%
mixed = smc.MixedLogit.from_formula(formula, data, **panel, random=varying).fit()
print(mixed.shrinkage().round(2).to_string())
mixed.plot_distribution("price").savefig("figures/tastes_distribution.png", dpi=150)

# %% [markdown]
# The rest is uncertainty about each buyer. The intervals overlap so much that we can tell apart
# hardly any two buyers.

# %%
mixed.plot_persons("price").savefig("figures/tastes_sorted.png", dpi=150)

# %% [markdown]
# ## Hierarchical Bayes
#
# This is the same model, but the population and all buyers are sampled together from their
# posterior. Its default correlates the coefficients; we turn that off to match the mixed logit.
# Before using the draws, see that the chains overlap, with no trend.

# %%
bayes = smc.HierarchicalLogit.from_formula(
    formula, data, **panel, random=varying, correlated=False
).fit()
print(bayes.summary())
bayes.plot_trace(["price", "sd.price"]).savefig("figures/tastes_traces.png", dpi=150)

# %% [markdown]
# ## Against the truth
#
# Here is the price coefficient by each method, and by the conditional logit, which gives everyone
# the same. `covered` is how often the 95% interval holds the buyer's true value.

# %%
logit = smc.ConditionalLogit.from_formula(formula, data, **panel).fit()
methods = {"IndividualLogit": alone, "MixedLogit": mixed, "HierarchicalLogit": bayes}


def score(results):
    found = results.conditional_intervals().xs("price", level="coefficient").dropna()
    true = truth["price"].loc[found.index]
    return {
        "buyers": len(found),
        "rms error": np.sqrt(np.mean((found["mean"] - true) ** 2)),
        "correlation": found["mean"].corr(true) if found["mean"].nunique() > 1 else np.nan,
        "covered": true.between(found["lower"], found["upper"]).mean(),
    }


scores = {name: score(fit) for name, fit in ({"ConditionalLogit": logit} | methods).items()}
print(pd.DataFrame.from_dict(scores, orient="index").round(2))

# %% [markdown]
# Fitting buyers alone is far worse than giving everyone the average. The two population models
# agree, and improve on the average a little. Their intervals cover somewhat too rarely here: this
# sample happens to put `sd.price` near 0.5, where the truth is 0.7. More choices a buyer would
# reveal more; try `smc.datasets.simulate_laptops(n_tasks=40)`.

# %%
figure, panels = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
for ax, (name, results) in zip(panels, methods.items(), strict=True):
    results.plot_recovery("price", truth, ax=ax)
    ax.set_title(name)
figure.savefig("figures/tastes_recovery.png", dpi=150)
