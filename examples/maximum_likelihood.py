# %% [markdown]
# # Maximum likelihood by hand
#
# Most models in this course are fitted the same way: write down how probable the data are, given
# the parameters, and find the parameters that make them most probable.

# %%
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from scipy import special

import smchoice as smc

Path("figures").mkdir(exist_ok=True)

# %% [markdown]
# ## One parameter
#
# Six customers were offered a burger, each with another discount, and three bought it. Forget the
# discount for now. If each buys with probability $p$, a purchase adds $\ln p$ to the
# log-likelihood and a refusal adds $\ln(1 - p)$. We can find the peak by trying many values.

# %%
data = smc.datasets.big_mac()
print(data)


def loglike(p):
    """One value for each customer."""
    return np.where(data["purchase"], np.log(p), np.log(1 - p))


grid = np.linspace(0.01, 0.99, 99)
print("Best p on the grid:", max(grid, key=lambda p: loglike(p).sum()).round(2))

# %% [markdown]
# `maximize_likelihood` climbs to the peak instead. The sharper the peak, the more the data say:
# the standard error is one over the root of the curvature there. For a share that is the familiar
# $\sqrt{p(1 - p)/n}$.

# %%
share = smc.maximize_likelihood(lambda params: loglike(params["p"]), {"p": 0.2})
print(f"p = {share.params['p']:.3f}, with standard error {share.bse['p']:.3f}")
print(f"The formula gives {np.sqrt(0.5 * 0.5 / 6):.3f}")
share.plot_loglike("p", limits=(0.05, 0.95)).savefig("figures/likelihood_curve.png", dpi=150)

# %% [markdown]
# ## Two parameters: the logit
#
# Now let the discount matter. Buying has the utility $a + b \cdot \text{discount}$, and refusing
# has 0. Each also has an unseen error. If the errors are Gumbel, the probability of buying is the
# logistic function of that utility.


# %%
def probability(params, discount):
    return special.expit(params["a"] + params["b"] * discount)


by_hand = smc.maximize_likelihood(
    lambda params: loglike(probability(params, data["discount"])), {"a": 0, "b": 0}
)
print(by_hand.summary())

# %% [markdown]
# The log-likelihood is now a hill over two parameters. It is a long ridge: a lower intercept with
# a steeper slope fits almost as well, so the two estimates are negatively correlated.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
by_hand.plot_loglike("a", "b", limits=[(-9, 3), (-0.05, 0.17)], n_points=41, ax=left)
discounts = np.linspace(0, 100)
right.plot(discounts, probability(by_hand.params, discounts), label="Fitted probability")
right.plot(data["discount"], data["purchase"], "o", color="black", label="Customers")
right.set(xlabel="Discount, in cents", ylabel="Purchase")
right.legend(loc="center left")
figure.savefig("figures/binary_logit.png", dpi=150)

# %% [markdown]
# ## The same, as a choice model
#
# Each row is an offer, and the outside option is to walk away. This is the binary logit, and it
# gives the numbers that we found by hand.

# %%
logit = smc.ConditionalLogit.from_formula("purchase ~ discount", data, outside_option=True).fit()
print(logit.summary())

# %% [markdown]
# With six customers the hill is lopsided, and an interval of two standard errors each way misleads.
# The profile interval holds the values that a likelihood-ratio test accepts.

# %%
for method in ["wald", "profile"]:
    lower, upper = logit.conf_int(method=method).loc["discount"]
    print(f"{method:>7} interval for the slope: {lower:.3f} to {upper:.3f}")
