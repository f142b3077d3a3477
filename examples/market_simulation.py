# %% [markdown]
# # Pricing a new laptop against two rivals
#
# Dell plans a 15-inch laptop with 32 GB of memory. It costs 700 dollars to make, and will compete
# with a premium Apple and a budget Acer. What should it sell for, who are its closest rivals, and
# what is it worth to buyers? Prices are in thousands of dollars.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import smchoice as smc

figures = Path("figures")
figures.mkdir(exist_ok=True)

# %% [markdown]
# ## Fit the tastes
#
# A negative lognormal makes everyone dislike paying, so average amounts of money exist. The
# likelihood-ratio test asks whether tastes vary at all.

# %%
data = smc.datasets.laptops()
formula, panel = "choice ~ brand + ram + screen + price", {"task": "task", "person": "id"}
random = {"brand[T.Apple]": "normal", "ram[T.32]": "normal", "price": "neg_lognormal"}
logit = smc.ConditionalLogit.from_formula(formula, data, **panel).fit()
mixed = smc.MixedLogit.from_formula(formula, data, **panel, random=random).fit()
print(smc.lr_test(logit, mixed))

# %% [markdown]
# ## What are the features worth?
#
# The interval says how well we know the median buyer. The grey bar says how much buyers differ.

# %%
print(mixed.wtp("price").round(2).to_string())
mixed.plot_wtp("price").savefig(figures / "market_wtp.png")

# %% [markdown]
# ## Build the market

# %%
market = pd.DataFrame(
    [["Dell", 32, 15, 1.6], ["Apple", 32, 13, 2.1], ["Acer", 16, 15, 0.9]],
    index=["new Dell", "premium Apple", "budget Acer"],
    columns=["brand", "ram", "screen", "price"],
)
print(mixed.shares(market).round(3))

# %% [markdown]
# ## Choose the price
#
# Profit for each buyer in the market is the margin times the share. We stay within the prices that
# the study showed, 0.8 to 2.4: beyond them the curve is the model's assumption, not evidence.

# %%
cost, prices = 0.7, np.linspace(0.8, 2.4, 33).round(2)
curve = mixed.demand_curve(market, "new Dell", "price", prices)
profit = curve.mul(prices - cost, axis=0)
best = profit["estimate"].idxmax()
print(f"The best price is {best:.2f}, with a share of {curve['estimate'][best]:.0%}.")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
mixed.plot_demand_curve(market, "new Dell", "price", prices, all_products=True, ax=left)
right.plot(prices, profit["estimate"])
right.fill_between(prices, profit["lower"], profit["upper"], alpha=0.2)
right.axvline(best, color="0.6", linestyle="--")
right.set(xlabel="price of new Dell", ylabel="Profit for each buyer in the market")
figure.savefig(figures / "market_demand.png")

# %% [markdown]
# The peak is flat, so a wide range of prices does nearly as well. Two things are held fixed: the
# rivals' prices, and the number of buyers, since the study offered no "none of these".
#
# ## Where do its buyers go if the price rises?
#
# A conditional logit sends them to the rivals in proportion to shares. The mixed logit lets the
# split depend on who leaves: those most put off by a higher price lean to the Acer.

# %%
market.loc["new Dell", "price"] = best
diversion = {
    name: results.diversion_ratios("price", market)["new Dell"]
    for name, results in {"logit": logit, "mixed": mixed}.items()
}
print(pd.DataFrame(diversion).round(3))
print(mixed.elasticities("price", market).round(2))

# %% [markdown]
# Each person's past choices say something about that person's tastes. Here are the shares among
# those who chose an Apple in at least half of their tasks, and among the rest.

# %%
chose_apple = ((data.choice == 1) & (data.brand == "Apple")).groupby(data.id).sum()
segment = (chose_apple >= 4).map({True: "Apple fans", False: "others"})
mixed.plot_shares(market, conditional=True, by=segment).savefig(figures / "market_shares.png")

# %% [markdown]
# ## What do buyers gain?
#
# The change in consumer surplus, for each buyer, from having the new laptop to choose from.

# %%
print(mixed.surplus_change(market.drop("new Dell"), market, "price").round(3))
