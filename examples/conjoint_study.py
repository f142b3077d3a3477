# %% [markdown]
# # A conjoint study, from the survey's export to the client's workbook
#
# Boom is about to launch new headphones. 150 persons each chose among three concepts in 12 tasks,
# and in two more that were the same for everyone. What matters to them, and what should Boom sell?
# The workbook at the end needs openpyxl.

# %%
from pathlib import Path

import pandas as pd

import smchoice as smc

figures = Path("figures")
figures.mkdir(exist_ok=True)

# %% [markdown]
# ## Join the two tables
#
# The design says what each version of the questionnaire showed, in level codes. The answers have a
# row for each person. Ours are simulated; yours come from `pd.read_csv`.

# %%
design, answers = smc.datasets.headphones_survey(150)
labels = {
    "Brand": ["Aria", "Boom", "Clef"],
    "Battery": ["10 hours", "20 hours", "40 hours"],
    "Cancelling": ["No", "Yes"],
    "Price": [50, 100, 150, 200],
}
names = {"attributes": list(labels), "labels": labels}
data = smc.join_design(design, answers, "CBC_Random{}", **names)
holdout = smc.join_design(design, answers, "CBC_Fixed{}", fixed=True, **names)
formula, panel = "choice ~ Brand + Battery + Cancelling + Price", {"task": "task", "person": "id"}

# %% [markdown]
# ## Screen for random responders
#
# A quick mixed logit will do for this. A person looks random if their own tastes explain their
# choices no better than a dice-thrower's would. Twelve tasks cannot clear everyone who tried, so
# we drop only those who also rushed.

# %%
varying = ["Brand", "Cancelling"]
first_pass = smc.MixedLogit.from_formula(formula, data, **panel, random=varying).fit()
fit = first_pass.person_fit()
fit["rushed"] = answers.set_index("id")["minutes"] < 3
print(pd.crosstab(fit["looks_random"], fit["rushed"]))
kept = fit.index[~(fit["looks_random"] & fit["rushed"])]
data, holdout = data[data["id"].isin(kept)], holdout[holdout["id"].isin(kept)]

# %% [markdown]
# ## What matters?
#
# The brands' average part-worths are all near zero, yet brand is important: persons disagree.

# %%
results = smc.HierarchicalLogit.from_formula(formula, data, **panel).fit()
partworths, importances = results.partworths(), results.importances()
print(partworths.round(2), importances.round(3), sep="\n")
results.plot_partworths().savefig(figures / "conjoint_partworths.png")
results.plot_importances().savefig(figures / "conjoint_importances.png")

commutes = answers.set_index("id")["commuter"]
print(results.importances(by_person=True).groupby(commutes).mean().round(2))

# %% [markdown]
# ## Check it on the holdout tasks
#
# The fit never saw them. Guessing would hit one in three.

# %%
print(results.evaluate(holdout, conditional=True).round(3))
holdout = holdout.assign(predicted=results.predict(holdout, conditional=True))
check = holdout.groupby(["task", "alt"])[["choice", "predicted"]].mean()
print(check.round(2))

# %% [markdown]
# ## Simulate the market, and design the product
#
# The best product for share is simply the best and cheapest. Costs make it a real question.

# %%
market = pd.DataFrame(
    [
        ["Boom", "20 hours", "No", 100],
        ["Aria", "40 hours", "Yes", 150],
        ["Clef", "10 hours", "No", 50],
    ],
    index=["new Boom", "premium Aria", "budget Clef"],
    columns=list(labels),
)
shares = results.shares(market)
print(shares.round(3))


def profit(products):
    battery = products["Battery"].map({"10 hours": 0, "20 hours": 10, "40 hours": 35})
    cost = 30 + battery + 25 * (products["Cancelling"] == "Yes")
    return products["share"] * (products["Price"] - cost)


options = {name: labels[name] for name in ["Battery", "Cancelling", "Price"]}
best = results.best_product(market, "new Boom", options, profit, n_best=5)
print(best.round(2).to_string())

# %% [markdown]
# ## The workbook

# %%
sheets = {
    "Importances": importances,
    "Part-worths": partworths,
    "Persons": results.partworths(by_person=True),
    "Screen": fit,
    "Holdout": check,
    "Shares": shares,
    "Best products": best,
}
with pd.ExcelWriter("conjoint.xlsx") as workbook:
    for name, table in sheets.items():
        table.to_excel(workbook, sheet_name=name)
