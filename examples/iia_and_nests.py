# %% [markdown]
# # Independence from irrelevant alternatives, and nests
#
# 210 travellers between Sydney and Melbourne chose air, train, bus or car. In a conditional logit
# the odds of two modes do not depend on the others (IIA). So if the train gets dearer, its
# passengers move to air, bus and car in proportion to those modes' probabilities. Is that so?

# %%
from pathlib import Path

import pandas as pd

import smchoice as smc

data = smc.datasets.travel_mode()
data["air_income"] = (data["alt"] == "air") * data["hinc"]
formula = "choice ~ alt + gc + ttme + air_income"
logit = smc.ConditionalLogit.from_formula(formula, data, task="task", alt="alt").fit()

# %% [markdown]
# ## The Hausman-McFadden test
#
# Under IIA, leaving out a mode and those who chose it changes the other coefficients only by
# chance. Without air they change by far more.

# %%
print(logit.hausman_mcfadden(drop=["air"]))

# %% [markdown]
# ## A nest for the ground modes
#
# Let train, bus and car share unobserved traits. Their lambda is 1 under IIA, and the lower it is,
# the closer substitutes they are. The summary's second table tests it against 1.

# %%
nested = smc.NestedLogit.from_formula(
    formula, data, task="task", alt="alt", nests={"ground": ["train", "bus", "car"]}
).fit()
print(nested.summary())
print(smc.lr_test(logit, nested))

# %% [markdown]
# ## Nests that overlap
#
# Perhaps the train is like the bus in being public, and like the car in being comfortable. A
# cross-nested logit puts it in both nests, and estimates how much of it belongs to each.

# %%
overlapping = {"comfortable": ["car", "train"], "public": ["train", "bus"]}
crossed = smc.CrossNestedLogit.from_formula(
    formula, data, task="task", alt="alt", nests=overlapping, shared_lambda=True
).fit()
print(crossed.allocations().round(2))

# %% [markdown]
# ## No nests at all
#
# A probit lets the data choose how the modes' errors are related. The table is the covariance of
# each mode's error less the car's. A small variance means a mode that is much like the car.

# %%
probit = smc.MultinomialProbit.from_formula(formula, data, task="task", alt="alt").fit()
print(probit.error_cov.round(2))

# %% [markdown]
# ## Where do the train's passengers go?
#
# Raise the train's generalised cost by a tenth, and see which modes gain what it loses. The sample
# over-represents the rarer modes, so these figures describe it and not the population.

# %%
dearer = data.assign(gc=data["gc"] * (1 + 0.1 * (data["alt"] == "train")))


def diversion(results):
    change = results.share_change(data, dearer, uncertainty=False)["estimate"]
    return change.drop("train") / -change["train"]


fits = {"logit": logit, "nested": nested, "cross-nested": crossed, "probit": probit}
table = pd.DataFrame({name: diversion(results) for name, results in fits.items()})
print(table.round(2))

ax = (100 * table).plot.bar(
    rot=0, xlabel="", ylabel="Percent of the passengers that the train loses"
)
Path("figures").mkdir(exist_ok=True)
ax.figure.savefig("figures/iia_and_nests.png", dpi=150)

# %% [markdown]
# The logit sends more of them to the air than any other model does. The nest keeps them on the
# ground, and the overlapping nests favour the bus, with which the train shares most. The probit
# was told nothing about ground and air, and also finds the plane a poor substitute.
#
# Which is right? The nested logit has the best AIC: 210 choices do not pay for the further
# parameters of the last two. But none was fitted to a rise in the train's cost that really
# happened, so a forecast should show more than one.

# %%
print(smc.compare(fits)[["n_params", "llf", "aic"]].round(1))
