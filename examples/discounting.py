# %% [markdown]
# # A parameter inside the utility: how patient are people?
#
# 200 persons each choose 12 times between two payments, of different sizes and delays. A payment
# is worth `amount * exp(-rate * delay)`. The rate is no coefficient of a column: it sits inside
# the exponential. We simulate the study, so that we know the answer. Rates are lognormal, with a
# median of 5% a month at the age of 45, and fall by about a quarter with every ten years of age.

# %%
from pathlib import Path

import numpy as np
import pandas as pd

import smchoice as smc

rng = np.random.default_rng(1)
decades = rng.uniform(-2.5, 2.5, 200)  # Each person's age less 45, in tens of years.
true_rate = pd.Series(rng.lognormal(np.log(0.05) - 0.3 * decades, 0.6))

data = pd.DataFrame(list(np.ndindex(200, 12, 2)), columns=["id", "task", "alt"])
data["decades"] = decades[data["id"]]
data["amount"] = rng.uniform(10, 50, len(data))
data["delay"] = rng.uniform(0, 24, len(data))
value = data["amount"] * np.exp(-data["id"].map(true_rate) * data["delay"])
utility = 0.2 * value + rng.gumbel(size=len(data))
data["choice"] = utility == utility.groupby([data["id"], data["task"]]).transform("max")

# %% [markdown]
# ## One rate for everyone
#
# `parameters` says that `rate` is to be estimated, and where to start. The term keeps its own
# coefficient, which turns money into utility.

# %%
formula = "choice ~ I(amount * np.exp(-rate * delay))"
keywords = {"task": "task", "person": "id", "parameters": {"rate": 0.1}}
common = smc.ConditionalLogit.from_formula(formula, data, **keywords).fit()
print(common.derived({"rate": "rate", "months to lose half": "log(2) / rate"}).round(3))

# %% [markdown]
# ## A rate for each person
#
# A parameter can be random, like any coefficient. A lognormal keeps every rate positive, and
# `means` lets age shift its logarithm. So the row `rate` is the log of the median at 45 (truly
# -3), `mean.rate.decades` the effect of ten years (-0.3), and `sd.rate` what age leaves (0.6).

# %%
mixed = smc.MixedLogit.from_formula(
    formula, data, **keywords, random={"rate": "lognormal"}, means="~ decades"
).fit()
print(mixed.summary())

# %% [markdown]
# ## Who is patient?
#
# Each person's age and twelve choices give a best guess of that person's rate.

# %%
print(f"Correlation with the truth: {mixed.conditional_means()['rate'].corr(true_rate):.2f}")
Path("figures").mkdir(exist_ok=True)
mixed.plot_recovery("rate", true_rate).savefig("figures/discounting.png", dpi=150)
