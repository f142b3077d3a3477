# %% [markdown]
# # The mixed logit: a laptop study
#
# 500 buyers each chose 8 times among 3 laptops. The data are simulated, so we know the answer:
# the tastes for Apple, for 32 GB of memory and for price differ from buyer to buyer.

# %%
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

import smchoice as smc

data = smc.datasets.laptops()
print(data.head(6))

# %% [markdown]
# ## Let tastes vary
#
# A mixed logit gives each buyer coefficients of their own, drawn from normal distributions. It
# estimates each distribution's mean, and its standard deviation in a row named `sd.`. With
# `person="id"`, a buyer keeps the same coefficients in all 8 tasks.

# %%
formula = "choice ~ brand + ram + screen + price"
varying = ["brand[T.Apple]", "ram[T.32]", "price"]
mixed = smc.MixedLogit.from_formula(formula, data, task="task", person="id", random=varying).fit()
print(mixed.summary())

# %% [markdown]
# ## Was that needed?
#
# The conditional logit is the special case in which every standard deviation is 0. The
# likelihood-ratio test rejects it. Its coefficients are also a little nearer to zero, because it
# counts the differences between buyers as noise.

# %%
logit = smc.ConditionalLogit.from_formula(formula, data, task="task", person="id").fit()
print(f"\nDo tastes vary? p = {smc.lr_test(logit, mixed)['pvalue']:.1g}")

true = smc.datasets.laptops_true_coefficients()
truth = pd.concat([true.mean(), true[varying].std().add_prefix("sd.")])
table = pd.DataFrame({"truth": truth, "logit": logit.params, "mixed": mixed.params}, truth.index)
print(table.round(2))

# %% [markdown]
# ## Each buyer's tastes
#
# Bayes' rule combines the population's distribution with a buyer's own choices. The result's mean
# is the best guess of that buyer's coefficients. Those that do not vary are the same for all.

# %%
print("\nConditional means of the first five buyers")
print(mixed.conditional_means().head().round(2).to_string())

# %% [markdown]
# Eight choices say little about a buyer, so the guesses spread much less than tastes do.
# `individual_tastes.py` goes on from here.

# %%
if find_spec("matplotlib"):
    Path("figures").mkdir(exist_ok=True)
    mixed.plot_distribution("price").savefig("figures/laptop_study.png", dpi=150)
