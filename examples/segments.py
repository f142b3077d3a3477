# %% [markdown]
# # Segments in the laptop study
#
# A latent class logit sorts buyers into a few segments, each with its own tastes. The laptop data
# are simulated with tastes that vary smoothly, so there are no true segments: the classes
# summarise that variation. Since we know each buyer's coefficients, we can see how well they do.

# %%
from pathlib import Path

import pandas as pd

import smchoice as smc

data = smc.datasets.laptops()
model = smc.LatentClassLogit.from_formula(
    "choice ~ brand + ram + screen + price", data, task="task", person="id", n_classes=3
)

# %% [markdown]
# ## How many segments?
#
# Each further class raises the likelihood, and BIC charges for its seven parameters. `n_best`
# counts the random starts that reached the best maximum: the more, the less likely that a better
# one was missed.

# %%
table = model.compare_classes()
print(table.round(2).to_string())
print("BIC prefers", table["bic"].idxmin(), "and AIC", table["aic"].idxmin())

# %% [markdown]
# ## Who are they?
#
# BIC is strict, and eight choices say little about a buyer, so the two criteria disagree. We look
# at two classes: the larger wants an Apple, and the smaller wants memory.

# %%
results = model.with_classes(2).fit()
print(results.summary())

Path("figures").mkdir(exist_ok=True)
results.plot_classes().savefig("figures/segments.png", dpi=150)

# %% [markdown]
# ## Which segment is a buyer in?
#
# Choices give each buyer a probability of each class. Assigning buyers to their likeliest class
# hides how unsure that is.

# %%
probabilities = results.class_probabilities()
print(probabilities.head().round(2))
print(f"Placed with more than 90% certainty: {(probabilities.max(axis=1) > 0.9).mean():.0%}")

# %% [markdown]
# A buyer's conditional mean weights the classes' coefficients by those probabilities. Two classes
# can rank buyers along one line only, here from Apple to memory, so they miss most of the
# variation in the taste for price. A mixed logit has no such limit.

# %%
varying = ["brand[T.Apple]", "ram[T.32]", "price"]
truth = smc.datasets.laptops_true_coefficients()[varying]
print(results.conditional_means()[varying].corrwith(truth).round(2))

# %% [markdown]
# ## What would they buy?

# %%
market = pd.DataFrame(
    {
        "brand": ["Acer", "Dell", "Apple"],
        "ram": [8, 16, 32],
        "screen": 15,
        "price": [0.8, 1.4, 2.4],
    },
    index=["budget", "middle", "premium"],
)
print(results.shares(market).round(3))
