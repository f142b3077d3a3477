"""Reading a market, or long data, as a scenario."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from smchoice.analysis.scenario import Scenario
from smchoice.arrays import Array, segment_sum, spread
from smchoice.data import columns
from smchoice.data.alternatives import Alternatives
from smchoice.data.choice_data import OUTSIDE, ChoiceData, Roles
from smchoice.data.read import read_choices
from smchoice.data.study import Study
from smchoice.data.text import locate
from smchoice.errors import (
    ChoiceDataError,
    a_few,
)

MAX_ROWS = 20_000_000
# Columns of our own, named so that no formula can mean them.
_TASK, _PERSON = "(respondent)", "(person)"


def read_scenario(
    study: Study, data: Any, conditional: bool = False, by: Any = None, product: Any = None
) -> Scenario:
    """A market or long data; None is the estimation sample. ``product`` labels long data's rows."""
    past = study.choices if conditional else None
    if data is not None:
        data = study.as_table(data)
        if not _is_long(study, data):
            if product is not None:
                raise ChoiceDataError(
                    "product= is for long data. A market's index labels its products."
                )
            return _offer(study, data, past, by)
    choices = study.read(data)
    products, segments = products_of(choices, product), read_segments(choices, by)
    return Scenario(choices, choices.task_weights, *products, *segments, past)


def products_of(data: ChoiceData, column: Any = None) -> tuple[Array, pd.Index | None]:
    """Each row's product and the labels: from a column, from ``alt``, or else by position."""
    if column is not None:
        alts = Alternatives(*data.row_labels(column, "product=", np.flatnonzero(~data.is_outside)))
        codes = np.full(data.n_rows, len(alts.labels))
        codes[~data.is_outside] = alts.codes
        return codes, alts.labels_and_outside() if data.is_outside.any() else alts.labels
    if data.alts is not None:
        return data.alts, data.alt_labels
    if (data.set_sizes == 2).all() and data.is_outside.sum() == data.n_tasks:
        return data.is_outside.astype(int), pd.Index(["offer", OUTSIDE])
    return np.arange(data.n_rows) - spread(data.task_starts[:-1], data.task_starts), None


def _is_long(study: Study, frame: pd.DataFrame) -> bool:
    """Whether the table holds several tasks."""
    roles = study.roles
    has_response = all(name in frame.columns for name in study.response.variables)
    if roles.task not in frame.columns:
        return roles.task is None and has_response
    ids = [name for name in (roles.person, roles.task) if name in frame.columns]
    n_tasks = len(frame[ids].drop_duplicates())
    # Ids that differ in every row name products, unless each row is a yes/no offer.
    return n_tasks > 1 and (n_tasks < len(frame) or (roles.outside_option is True and has_response))


def read_segments(data: ChoiceData, by: Any) -> tuple[Array, pd.Index | None]:
    """Each task's segment, from columns or from a Series indexed by person."""
    if by is None:
        return np.zeros(data.n_tasks, int), None
    if isinstance(by, pd.Series):
        found = locate(data.person_ids, by.index)
        values = by.iloc[found] if by.index.is_unique and (found >= 0).all() else None
        if values is None or values.isna().any():
            raise ChoiceDataError(
                f"A Series for by= needs one value for each {data.person_ids.name!r}, with those "
                "ids as its index. Or give the name of a column."
            )
        codes, labels = columns.as_labels(values)
        return spread(codes, data.person_starts), labels
    return combined(
        [data.task_labels(name, "by=") for name in (by if isinstance(by, list) else [by])]
    )


def combined(parts: list[tuple[Array, pd.Index]]) -> tuple[Array, pd.Index]:
    """The codes and labels of the combinations of several columns' codes and labels."""
    if len(parts) == 1:
        return parts[0]
    cells, codes = np.unique([codes for codes, _ in parts], axis=1, return_inverse=True)
    levels = [labels[cell] for (_, labels), cell in zip(parts, cells, strict=True)]
    return codes.ravel(), pd.MultiIndex.from_arrays(levels)


def person_weights(data: ChoiceData) -> Array:
    """Each person's weight, divided among that person's tasks, so that many do not count more."""
    return data.task_weights / spread(np.diff(data.person_starts), data.person_starts)


def _offer(study: Study, market: pd.DataFrame, past: ChoiceData | None, by: Any) -> Scenario:
    """The market as one task for each kind of person in the estimation sample."""
    has_alts = _has_alts(study, market)
    market, labels = _products(study, market)
    needed = study.variables
    absent = [name for name in needed if name not in market.columns]
    for name in absent:
        if name in study.census.of_tasks and name not in study.census.of_persons:
            raise ChoiceDataError(
                f"The market has no column {name!r}. It varies within persons, so it describes "
                "the situation and cannot be taken from the estimation sample. Add it."
            )
        if absent == needed or name not in study.census.of_persons:
            columns.no_such_column(name, market, "the market's products")
    _check_complete(market, labels, [name for name in needed if name not in absent], study.roles)

    frame, weights, segments, segment_labels = market, np.ones(1), np.zeros(1, int), None
    persons = np.zeros(1, int)
    if absent or by is not None or past is not None:
        sample = study.choices
        segments, segment_labels = read_segments(sample, by)
        weights = person_weights(sample)
        persons = spread(np.arange(sample.n_persons), sample.person_starts)
        if past is not None and study.roles.person in market.columns:
            weights = weights * _is_named(sample, market[study.roles.person])[persons]
        traits = {name: sample.task_labels(name, "the market") for name in absent}
        keys = [persons * (past is not None), segments, *(codes for codes, _ in traits.values())]
        tasks, weights = _distinct(keys, weights)
        if len(tasks) * len(market) > MAX_ROWS:
            raise ChoiceDataError(
                f"{len(market):,} products for {len(tasks):,} different persons are more than the "
                f"limit of {MAX_ROWS:,} rows. Give the persons' variables in the market."
            )
        frame = market.take(np.tile(np.arange(len(market)), len(tasks)))
        for name, (codes, values) in traits.items():
            frame[name] = values.take(np.repeat(codes[tasks], len(market)))
        kept, segments = np.unique(segments[tasks], return_inverse=True)
        segment_labels = None if segment_labels is None else segment_labels[kept]
        persons = persons[tasks]

    data = _read_offers(study, frame, len(market), None if past is None else persons)
    products = np.where(data.source < 0, len(market), data.source % len(market))
    if has_alts:
        # Unlike a task, a market may hold several products of one alternative.
        alts = [OUTSIDE if pd.isna(alt) is True else alt for alt in market[study.roles.alt]]
        alts += list(labels[len(market) :])
        codes, alt_labels = pd.Index(alts, name=study.roles.alt).factorize()
        data = replace(data, alts=codes[products], alt_labels=alt_labels)
    if past is not None:
        if not past.person_ids.is_unique:  # Yes/no offers are named by the caller's index.
            past = replace(past, person_ids=pd.RangeIndex(past.n_persons))
        data = replace(data, person_ids=past.person_ids[data.person_ids])
    return Scenario(data, weights, products, labels, segments, segment_labels, past)


def _has_alts(study: Study, market: pd.DataFrame) -> bool:
    """Whether the products' alternatives are known. A model that needs them will say so."""
    if study.roles.alt is None or study.roles.alt in market.columns:
        return study.roles.alt is not None
    return bool((locate(market.index.to_flat_index(), study.census.alt_labels) >= 0).any())


def _products(study: Study, market: pd.DataFrame) -> tuple[pd.DataFrame, pd.Index]:
    """The market with the columns for its roles, and its labels, the outside option's included."""
    roles, labels = study.roles, market.index.to_flat_index()
    if not labels.is_unique:
        raise ChoiceDataError(
            f"The market's index labels its products, but repeats "
            f"{a_few(labels[labels.duplicated()].unique())}. Give each product its own label. For "
            f"long data add the column {roles.task!r}."
        )
    market = market.reset_index(drop=True)
    if roles.alt is not None and roles.alt not in market.columns:
        market[roles.alt] = labels
    flag = None if isinstance(roles.outside_option, bool) else roles.outside_option
    if roles.outside_option is True or (flag is not None and flag not in market.columns):
        label = OUTSIDE if OUTSIDE not in labels else "outside option"
        labels = pd.Index([*labels, label], name=labels.name, tupleize_cols=False)
    return market, labels


def _check_complete(market: pd.DataFrame, labels: pd.Index, names: list[Any], roles: Roles) -> None:
    """Refuse a gap here, where the message can name the product."""
    is_needed = np.ones(len(market), bool)
    for role, wanted in [(roles.available, True), (roles.outside_option, False)]:
        if not isinstance(role, bool) and role in market.columns:
            is_needed &= columns.as_flags(market[role], "in the market") == wanted
    for name in names:
        gaps = columns.is_missing(columns.column(market, name, "the market")) & is_needed
        if gaps.any():
            raise ChoiceDataError(
                f"{name!r} is missing or infinite for the product "
                f"{a_few(labels[np.flatnonzero(gaps)])}. Fill it in."
            )


def _is_named(sample: ChoiceData, ids: pd.Series) -> Array:
    """Which persons a market is for: the one that it names, or else all."""
    if ids.nunique() != 1:
        return np.ones(sample.n_persons, bool)
    is_named = np.isin(np.arange(sample.n_persons), locate(ids.unique(), sample.person_ids))
    if not is_named.any():
        raise ChoiceDataError(
            f"The market is for {ids.name} {a_few(ids.unique())}, who has no past choices. Drop "
            "that column to average over all persons."
        )
    return is_named


def _distinct(keys: list[Array], weights: Array) -> tuple[Array, Array]:
    """One task for each combination of keys that has weight, in their order, and that weight."""
    counted = np.flatnonzero(weights > 0)
    order = counted[np.lexsort([key[counted] for key in reversed(keys)])]
    is_new = np.any([np.diff(key[order], prepend=-1) for key in keys], axis=0)
    starts = np.append(np.flatnonzero(is_new), len(order))
    return order[starts[:-1]], segment_sum(weights[order], starts)


def _read_offers(study: Study, frame: pd.DataFrame, size: int, persons: Array | None) -> ChoiceData:
    """Read copies of a market, end to end, as tasks; ``persons`` says whose they are."""
    frame, outside = frame.reset_index(drop=True), study.roles.outside_option
    frame[_TASK] = np.arange(len(frame)) // size
    if persons is not None:
        frame[_PERSON] = np.repeat(persons, size)
    roles = Roles(
        task=_TASK,
        person=None if persons is None else _PERSON,
        available=study.roles.available if study.roles.available in frame.columns else None,
        outside_option=outside if isinstance(outside, bool) or outside in frame.columns else True,
    )
    data, _ = read_choices(frame, roles, study.design, None, study.trait_variables)
    return study.with_traits(replace(data, roles=replace(roles, alt=study.roles.alt)))
