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
# ## Where do the train's passengers go?
#
# Raise the train's generalised cost by a tenth, and see which modes gain what it loses. With the
# nest, fewer take to the air and more stay on the ground. The sample over-represents the rarer
# modes, so these figures describe it and not the population.

# %%
dearer = data.assign(gc=data["gc"] * (1 + 0.1 * (data["alt"] == "train")))


def diversion(results):
    change = (results.predict(dearer) - results.predict()).groupby(data["alt"], observed=True).sum()
    return change.drop("train") / -change["train"]


table = pd.DataFrame({"conditional logit": diversion(logit), "nested logit": diversion(nested)})
print(table.round(3))

ax = (100 * table).plot.bar(
    rot=0, xlabel="", ylabel="Percent of the passengers that the train loses"
)
Path("figures").mkdir(exist_ok=True)
ax.figure.savefig("figures/iia_and_nests.png", dpi=150)
