# %% [markdown]
# # The conditional logit: choosing how to travel
#
# 210 travellers between Sydney and Melbourne each chose among car, air, train and bus. The data
# are long: one row for each mode on offer. `ttme` is the wait at the terminal and `invt` the time
# in the vehicle, in minutes; `invc` is the cost in dollars, and `hinc` the household's income.

# %%
from pathlib import Path

import numpy as np
import pandas as pd

import smchoice as smc

data = smc.datasets.travel_mode()
print(data.head(8))

# %% [markdown]
# ## Fit
#
# A traveller takes the mode of the highest utility, so only differences between modes matter.
# `alt` gives each mode but the car a constant. Check what was read before fitting.

# %%
keywords = {"task": "task", "alt": "alt"}
model = smc.ConditionalLogit.from_formula("choice ~ alt + invc + invt + ttme", data, **keywords)
print(model.describe())
results = model.fit()
print(results.summary())

# %% [markdown]
# The probabilities are $e^{V_j} / \sum_k e^{V_k}$. Here are the first traveller's, by hand and from
# `predict`.

# %%
utility = model.exog[:4] @ results.params
print((np.exp(utility) / np.exp(utility).sum()).round(3))
print(results.predict().head(4).to_numpy().round(3))

# %% [markdown]
# ## Does income matter?
#
# A traveller's income is the same in all four rows, so by itself it cancels. It can matter only
# by favouring some modes: `alt:hinc` gives it a coefficient for each mode but the car.

# %%
formula = "choice ~ alt + invc + invt + ttme + alt:hinc"
with_income = smc.ConditionalLogit.from_formula(formula, data, **keywords).fit()
print(with_income.params.filter(like="hinc").round(3))
print(smc.lr_test(results, with_income))

# %% [markdown]
# ## From coefficients to dollars
#
# Utility has no units, but ratios of coefficients do. These are dollars a minute, negative since
# travellers would pay to have less. Waiting is far worse than riding. The intervals are wide
# because the cost's coefficient, by which we divide, is uncertain.

# %%
print(results.wtp("invc", method="krinsky-robb").loc[["invt", "ttme"]].round(2))

# %% [markdown]
# ## What if the train were faster?
#
# Change the data and predict again. The survey oversampled the less popular modes, so these are
# the sample's shares, not the population's.

# %%
is_train, shares = data["alt"] == "train", {}
for cut in range(0, 51, 5):
    faster = data.assign(invt=data["invt"] * (1 - is_train * cut / 100))
    shares[cut] = results.predict(faster).groupby(data["alt"], observed=True).mean()
shares = pd.DataFrame(shares).T
print(shares.loc[[0, 50]].round(3))

ax = shares.plot(xlabel="Cut in the train's travel time, %", ylabel="Share", ylim=0)
ax.legend(frameon=False)
Path("figures").mkdir(exist_ok=True)
ax.figure.savefig("figures/travel_mode.png", dpi=150)

# %% [markdown]
# Each traveller's other modes all lose the same fraction of their probability. That is built into
# the logit, whatever the data say; `iia_and_nests.py` tests it, and relaxes it.
