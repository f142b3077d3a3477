"""The search for the product that does best in a market."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.attributes import kinds_of, read_levels, repeated, values_in, with_values
from smchoice.analysis.blocks import Block, by_block, draws_a_task
from smchoice.analysis.fitted import FittedModel, Quantity
from smchoice.analysis.markets import read_scenario
from smchoice.analysis.scenario import Scenario
from smchoice.analysis.variables import Change, Variable
from smchoice.arrays import Array, segment_of
from smchoice.data import columns
from smchoice.data.choice_data import ChoiceData
from smchoice.data.limits import check_table_size
from smchoice.data.text import position_of
from smchoice.errors import ChoiceDataError, a_few, check_alpha, check_count
from smchoice.parallel import in_threads, split
from smchoice.specification import BLOCK_CELLS, by_row
from smchoice.tastes.population import Population, Tastes

MAX_COMBINATIONS = 1_000_000
# Each round of the search takes so many pairs of a task and a draw, and passes on so many more
# candidates than are asked for. The last round's get their exact shares.
ROUNDS = [(256, 2000), (8192, 20)]


@dataclass(frozen=True)
class Search:
    """A market in which one product, at ``position``, takes each of some candidates' values."""

    fitted: FittedModel
    scenario: Scenario
    position: int

    def _columns(self, data: ChoiceData, rows: Array, candidates: pd.DataFrame) -> Array:
        """The design of these rows as each candidate, of shape (columns, rows, candidates)."""
        study, size = self.fitted.study, len(candidates)
        distinct, kinds = kinds_of(
            data, [x for x in study.design.variables if x not in candidates], rows
        )
        turn = np.tile(np.arange(size), len(distinct))
        changed = {name: columns.plain(values, turn) for name, values in candidates.items()}
        x = with_values(study, data, np.repeat(distinct, size), changed).x
        return x.reshape(len(x), -1, size)[:, kinds]

    def exact(self, candidates: pd.DataFrame) -> Quantity:
        """The candidates' shares, as `shares` would give them."""
        data, rows = self.scenario.data, np.flatnonzero(self.scenario.products == self.position)
        advice = "Lower n_best, or give a market in place of long data."
        check_table_size(len(candidates) * data.n_rows, 4 * len(data.x), advice)
        shifts = np.zeros((len(candidates), *data.x.shape))
        shifts[..., rows] = np.moveaxis(self._columns(data, rows, candidates), 2, 0)
        shifts[..., rows] -= data.x[:, rows]
        copies = self.scenario.after([Change(np.arange(len(data.x)), shift) for shift in shifts])
        specification = self.fitted.specification
        return lambda population: copies.shares(specification, population)[:, self.position]

    def rough(self, candidates: pd.DataFrame, n_pairs: int) -> Array:
        """Their shares from a few draws, the same for all. Rivals' utilities are found once."""
        specification, population = self.fitted.specification, self.fitted.inference.population
        scenario = self.scenario.thinned(n_pairs // 2)[0]
        if scenario.past is None:
            population = population.redrawn(n_pairs)
        n_each = draws_a_task(population, scenario.data, n_pairs)
        found = by_block(lambda b: b, population, scenario.data, scenario.past, n_each)
        data, (coefficients, weights) = scenario.data, _joined(found)
        rows = np.flatnonzero(scenario.products == self.position)
        tasks = segment_of(data.task_starts)[rows]
        utility = specification.utility.values(data, coefficients, data.x)
        weights = (by_row(weights, data) * scenario.row_shares)[:, rows]
        own, params = coefficients[tasks], specification.rule_params(coefficients)

        def work(some: slice) -> Array:
            x, size = self._columns(data, rows, candidates.iloc[some]), some.stop - some.start
            values = specification.utility.values(
                repeated(data, rows, size), own, x.reshape(len(x), -1)
            )
            each = np.tile(utility.T[:, None], (1, size, 1))
            each[rows] = values.T.reshape(len(rows), size, -1)
            shares = specification.rule.probabilities(data, each.reshape(len(each), -1).T, params)
            return np.einsum("rct,tr->c", shares.T[rows].reshape(len(rows), size, -1), weights)

        cost = np.full(len(candidates), utility.size + len(data.x) * len(rows))
        return np.concatenate(list(in_threads(work, split(cost, 20 * BLOCK_CELLS))))


def _joined(blocks: list[Block]) -> Tastes:
    """The tastes of all tasks, each of which is a person."""
    parts = [
        [np.broadcast_to(x, (block.data.n_tasks, *x.shape[1:])) for x in block.tastes]
        for block in blocks
    ]
    return Tastes(*map(np.concatenate, zip(*parts, strict=True)))


def _candidates(fitted: FittedModel, scenario: Scenario, options: Any) -> pd.DataFrame:
    """Every combination of the options."""
    if not isinstance(options, Mapping) or not options:
        raise ChoiceDataError("options must be a dict of levels, like {'price': [1, 1.5, 2]}.")
    study, levels = fitted.study, [read_levels(name, values) for name, values in options.items()]
    for name in options:
        Variable(study, scenario.data, name)
        if scenario.is_shared(study, name):
            raise ChoiceDataError(
                f"{name!r} describes the person or the situation, so no product can choose it."
            )
        if name == study.roles.alt and fitted.specification.rule.parameters:
            raise ChoiceDataError(
                f"{name!r} decides a product's close rivals in this model, so it cannot be an "
                "option. Search once for each of its values."
            )
    if (count := math.prod(map(len, levels))) > MAX_COMBINATIONS:
        raise ChoiceDataError(
            f"The options have {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}. "
            "Settle some attributes first, or offer fewer levels."
        )
    places = np.indices([len(values) for values in levels]).reshape(len(levels), -1)
    taken = [pd.Index(values)[own] for values, own in zip(levels, places, strict=True)]
    return pd.DataFrame(dict(zip(options, taken, strict=True)))


def _kept_values(data: ChoiceData, rows: Array) -> dict[Any, Any]:
    """The market's columns in which the product has one value. Our own start with a bracket."""
    own = {name: values_in(data, name, rows) for name in data.frame if str(name)[:1] != "("}
    return {name: values.iloc[0] for name, values in own.items() if values.nunique() == 1}


def _the_share(candidates: pd.DataFrame, shares: Array) -> Array:
    return shares


def _scorer(objective: Any, fixed: dict[Any, Any]) -> Callable[[pd.DataFrame, Array], Array]:
    """The objective, as a function of candidates and their shares."""

    def score(candidates: pd.DataFrame, shares: Array) -> Array:
        table = pd.DataFrame({**fixed, **candidates, "share": shares})
        try:
            found = (
                objective(table) if callable(objective) else table.eval(objective, engine="python")
            )
            values = pd.Series(found).to_numpy(float, na_value=np.nan)
            return values.reshape(shares.shape)
        except (AttributeError, KeyError, NameError, SyntaxError, TypeError, ValueError) as error:
            raise ChoiceDataError(
                f"objective= failed with {error!r}. It takes one table, with a row a candidate and "
                f"the columns {a_few(table.columns, 15)}, and gives a number for each row, as does "
                "lambda x: x['share'] * (x['price'] - 0.7)."
            ) from error

    return _the_share if isinstance(objective, str) and objective == "share" else score


def _best(scores: Array, count: int) -> Array:
    """The positions of the highest scores, best first. One that is not finite is ruled out."""
    allowed = np.flatnonzero(np.isfinite(scores))
    if not len(allowed):
        raise ChoiceDataError("objective= is missing or infinite for every combination.")
    return allowed[np.argsort(-scores[allowed], kind="stable")[:count]]


def _with_leads(search: Search, objective: Quantity, is_share: bool, alpha: float) -> pd.DataFrame:
    """The objective with its intervals, and each gap to the first with its standard error."""

    def both(population: Population) -> Array:
        values = objective(population)
        return np.append(values, (1 + values[0] - values) / 2)  # Within (0, 1) if they are shares.

    kind = {
        "is_costly": search.scenario.is_costly,
        "is_conditional": search.scenario.past is not None,
    }
    found = search.fitted.inference.estimate(both, alpha, rough=None, is_share=is_share, **kind)
    table, gaps = found[: len(found) // 2], found[len(found) // 2 :]
    behind = table["estimate"].iloc[0] - table["estimate"]
    return table.assign(behind=behind, behind_se=2 * gaps["se"].to_numpy())


def best_product(
    fitted: FittedModel,
    market: Any,
    product: Any,
    options: Mapping[Any, Any],
    objective: Any = "share",
    *,
    n_best: int = 10,
    conditional: bool = False,
    uncertainty: bool = True,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """The combinations of levels with which a product does best, while its rivals stay.

    Every combination is tried: first with few draws of the tastes, and the leaders with all.

    Parameters
    ----------
    market, conditional, alpha
        As in `shares`.
    product : label
        The market's row to redesign. It keeps whatever ``options`` does not name.
    options : dict
        For some variables, the values to try; up to a million combinations.
    objective : str or callable
        What to maximise: "share", an expression such as ``"share * (price - 0.7)"``, or a
        function. That gets a DataFrame with a row a combination, which holds the product's
        columns and ``share``, and gives a number for each. NaN rules a combination out.
    n_best : int
        How many to return, up to 1,000.
    uncertainty : bool
        Whether to give intervals.

    Returns
    -------
    DataFrame
        Indexed by the options' levels, best first: the objective's ``estimate``, ``se``, ``lower``
        and ``upper``; the ``share``; and ``behind`` and ``behind_se``, how much less than the
        first it reaches. The estimates move together, so judge a lead by those two.
    """
    check_alpha(alpha)
    n_best = check_count("n_best", n_best, 1, 1000)
    scenario = read_scenario(fitted.study, market, conditional)
    position = position_of("product", product, scenario.product_labels)
    rows = scenario.goods[scenario.products[scenario.goods] == position]
    if not len(rows):
        raise ChoiceDataError(
            "That product is the outside option or unavailable: it has no levels."
        )
    search, candidates = Search(fitted, scenario, position), _candidates(fitted, scenario, options)
    score = _scorer(objective, _kept_values(scenario.data, rows))
    for n_pairs, n_spare in ROUNDS:
        if len(candidates) > 2 * n_best + n_spare:
            scores = score(candidates, search.rough(candidates, n_pairs))
            candidates = candidates.iloc[_best(scores, 2 * n_best + n_spare)].reset_index(drop=True)
    shares = search.exact(candidates)(fitted.inference.population)
    order = _best(score(candidates, shares), n_best)
    leaders = candidates.iloc[order].reset_index(drop=True)
    shares_at = search.exact(leaders)

    def objective_at(population: Population) -> Array:
        return score(leaders, shares_at(population))

    if uncertainty:
        table = _with_leads(search, objective_at, score is _the_share, alpha)
    else:
        estimates = fitted.inference.value(objective_at, 0.1)
        table = pd.DataFrame({"estimate": estimates, "behind": estimates[0] - estimates})
    share = np.where(table["estimate"].isna(), np.nan, shares[order])
    table.insert(table.columns.get_loc("behind"), "share", share)
    return table.set_axis(leaders.set_index(list(options)).index)
