"""Interactions with persons' variables, as in ``cost + cost:income``: parts of a coefficient."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.data.formula import Design
from smchoice.data.formula.curves import Curve
from smchoice.data.formula.design import Recipe, products
from smchoice.data.study import Study
from smchoice.data.traits import person_values
from smchoice.storage import schema

Pairs = Sequence[Sequence[int]]  # Each is a column, and one that multiplies it by a person's value.


def _is_within(part: Recipe, whole: Recipe) -> bool:
    return all(code in whole and np.array_equal(how, whole[code]) for code, how in part.items())


def find_interactions(study: Study, coefficients: Collection[int]) -> list[list[int]]:
    """The pairs for those of these coefficients that have a column."""
    design = study.design
    recipes = design.recipes[: len(design.names)]

    def is_personal(code: str) -> bool:
        factor = design.factors[code]
        return not isinstance(factor, Curve) and set(factor.variables) <= set(
            study.census.of_persons
        )

    return [
        [k, m]
        for k in coefficients
        for m, other in enumerate(recipes)
        if k < len(recipes) and len(other) > len(recipes[k]) and _is_within(recipes[k], other)
        if all(is_personal(code) == (code not in recipes[k]) for code in other)
    ]


def multipliers(design: Design, data: ChoiceData, pairs: Pairs) -> Array:
    """Each person's value for each pair, of shape (persons, pairs)."""
    recipes = [
        {code: how for code, how in design.recipes[m].items() if code not in design.recipes[k]}
        for k, m in pairs
    ]
    factors = {code: design.factors[code] for recipe in recipes for code in recipe}
    values = {
        code: f.evaluate(person_values(data, f.variables, "the formula"), data.n_persons)
        for code, f in factors.items()
    }
    return products(recipes, values, data.n_persons).T


def add_interactions(coefficients: Array, pairs: Pairs, values: Array) -> Array:
    """The whole coefficients. Both arrays have persons on their first axis."""
    if not len(pairs):
        return coefficients
    whole = np.broadcast_to(coefficients, (len(values), *coefficients.shape[1:])).copy()
    for (k, m), value in zip(pairs, values.T, strict=True):
        whole[:, k] += (value * coefficients[:, m].T).T
    return whole


@schema("persons", "pairs weights traits multipliers")
class Persons(NamedTuple):
    """The kinds of person in a sample, as far as their coefficients differ, and their shares."""

    pairs: Pairs
    weights: Array
    traits: Array
    multipliers: Array

    @classmethod
    def of(cls, study: Study, random: Collection[int]) -> Any:
        """Those of the estimation sample; None if all are alike."""
        data, pairs = study.choices, find_interactions(study, random)
        if not pairs and data.traits is None:
            return None
        table = np.hstack([data.person_traits, multipliers(study.design, data, pairs)])
        table, kinds = np.unique(table, axis=0, return_inverse=True)
        weights = np.bincount(kinds.ravel(), data.person_weights)
        return cls(
            pairs, weights / weights.sum(), *np.split(table, [table.shape[1] - len(pairs)], 1)
        )
