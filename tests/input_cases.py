"""The laptop study in the forms that users bring it: harmless ones, and faulty ones."""

from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest

import smchoice as smc

PLAIN_FORMULA = "choice ~ brand + C(ram) + C(screen) + price"


@cache
def _whole_study():
    return smc.datasets.laptops().astype({"brand": str, "ram": int, "screen": int})


def study(n_persons=60):
    """The first persons, in the types that ``read_csv`` gives."""
    return _whole_study()[: 24 * n_persons].copy()


def edit(data, row, **values):
    """A copy with new values in some rows."""
    changed = {name: data[name].astype(object) for name in values}
    for name, value in values.items():
        changed[name].iloc[row] = value
    return data.assign(**{name: x.infer_objects() for name, x in changed.items()})


def chosen_label(data):
    return (data.alt * data.choice).groupby([data.id, data.task]).transform("sum")


def with_blank_rows(data):
    return data.reindex([-1, *data.index[:7], -2, -3, *data.index[7:], -4])


def with_unavailable_rows(data):
    extra = data.loc[data.alt == 1, ["id", "task"]].assign(alt=4, av="no")
    return pd.concat([data.assign(av="Yes"), extra.set_axis(extra.index + 10**6)])


def arrow(data, **types):
    pa = pytest.importorskip("pyarrow")
    table = pa.Table.from_pandas(data, preserve_index=False)
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    made = {name: pd.arrays.ArrowExtensionArray(make(pa)) for name, make in types.items()}
    return frame.assign(**made)


def polars(data):
    pl = pytest.importorskip("polars")
    return pl.from_pandas(data).with_columns(pl.col("brand").cast(pl.Categorical))


def decimals(data):
    return [Decimal(str(price)) for price in data.price]


# Each keeps the index labels of the real rows, and comes with its keywords.
HARMLESS = {
    "shuffled": (lambda d: d.sample(frac=1, random_state=0), {}),
    "sorted by alternative": (lambda d: d.sort_values(["alt", "task"]), {}),
    "text ids": (lambda d: d.assign(id=d.id.map("p{:03}".format), task=d.task.astype(str)), {}),
    "float ids": (lambda d: d.assign(id=d.id / 7, task=d.task - 0.5), {}),
    "large float ids": (lambda d: d.assign(id=d.id * 1e17), {}),
    "dates": (lambda d: d.assign(task=pd.to_datetime(d.task, unit="D", utc=True)), {}),
    "huge ids": (lambda d: d.assign(id=d.id + 2**62, task=d.task.astype("uint64") + 2**63), {}),
    "ids past int64": (lambda d: d.assign(id=d.id.astype(object) + 10**30), {}),
    "tasks that do not restart": (lambda d: d.assign(task=d.id * 1000 + d.task), {}),
    "float response": (lambda d: d.astype({"choice": float}), {}),
    "bool response": (lambda d: d.astype({"choice": bool}), {}),
    "nullable bool response": (lambda d: d.astype({"choice": "boolean"}), {}),
    "yes and no": (lambda d: d.assign(choice=np.where(d.choice, "YES", " No")), {}),
    "true and false": (lambda d: d.assign(choice=np.where(d.choice, "True", "false")), {}),
    "categorical response": (
        lambda d: d.assign(choice=pd.Categorical(np.where(d.choice, "yes", "no"), ["yes", "no"])),
        {},
    ),
    "label": (lambda d: d.assign(choice=chosen_label(d)), {"alt": "alt"}),
    "label as text": (lambda d: d.assign(choice=chosen_label(d).astype(str)), {"alt": "alt"}),
    "label as float": (lambda d: d.assign(choice=chosen_label(d) * 1.0), {"alt": "alt"}),
    "nullable types": (lambda d: d.convert_dtypes(), {}),
    "narrow types": (lambda d: d.astype({"id": "uint8", "task": "int8", "ram": "uint8"}), {}),
    "objects": (lambda d: d.astype(object), {}),
    "decimals": (lambda d: d.assign(price=decimals(d)), {}),
    "sparse": (lambda d: d.astype({"choice": pd.SparseDtype(int, 0)}), {}),
    "arrow": (arrow, {}),
    "arrow decimals and dictionaries": (
        lambda d: arrow(
            d,
            price=lambda pa: pa.array(decimals(d)),
            brand=lambda pa: pa.array(list(d.brand)).dictionary_encode(),
        ),
        {},
    ),
    "polars": (polars, {}),
    "dict": (lambda d: d.to_dict("list"), {}),
    "unused categories": (
        lambda d: d.assign(
            brand=pd.Categorical(d.brand, ["Aa", "Acer", "Apple", "Asus", "Dell"]),
            id=pd.Categorical(d.id, range(999)),
        ),
        {},
    ),
    "blank rows": (with_blank_rows, {}),
    "blank rows in a named index": (lambda d: with_blank_rows(d).rename_axis("line"), {}),
    "blank rows in nullable types": (lambda d: with_blank_rows(d).convert_dtypes(), {}),
    "blank rows of empty text": (
        lambda d: with_blank_rows(d.astype(object)).where(pd.notna, ""),
        {},
    ),
    "junk in unused columns": (lambda d: d.assign(note=np.nan, tags=[[1]] * len(d)), {}),
    "unavailable rows": (with_unavailable_rows, {"available": "av"}),
    "columns named C, I and Q": (lambda d: d.assign(C=1, I=2.0, Q="x"), {}),
}

# Each comes with its keywords and with what the message must hold, and spoils new data too.
FAULTY_ROWS = {
    "missing attribute": (lambda d: edit(d, 4, price=np.nan), {}, "'price'.*id 1 task 2.*\"drop\""),
    "infinite attribute": (lambda d: edit(d, 4, price=np.inf), {}, "'price'.*infinite.*\"drop\""),
    "missing level": (lambda d: edit(d, 4, brand=None), {}, "'brand'.*keep_default_na"),
    "blank level": (lambda d: edit(d, 4, brand=" "), {}, "'brand' is missing"),
    "blank category": (
        lambda d: edit(d, 4, brand="").astype({"brand": "category"}),
        {},
        "'brand' is missing",
    ),
    "spreadsheet error": (lambda d: edit(d, 4, brand="#REF!"), {}, "'brand' is missing"),
    "missing task": (lambda d: edit(d, 4, task=np.nan), {}, "task id 'task' is missing.* 4,"),
    "missing person": (lambda d: edit(d, 4, id=None), {"missing": "drop"}, "person id 'id'"),
    "merged float ids": (lambda d: d.assign(id=d.id + 1e18), {}, "'id'.*dtype="),
    "decimal commas": (
        lambda d: d.assign(price=d.price.astype(str).str.replace(".", ",")),
        {},
        "'price'.*'\\d,\\d+'.*decimal=','.*to_numeric.*C\\(price\\)",
    ),
    "dollars": (lambda d: d.assign(price=d.price.map("${}".format)), {}, "'price' holds text"),
    "units": (lambda d: d.assign(price=d.price.map("{} EUR".format)), {}, "'price' holds text"),
    "clock times": (
        lambda d: d.assign(price=d.price.map("{:.2f}".format).str.replace(".", ":")),
        {},
        "'price' holds text",
    ),
    "a stray word": (lambda d: edit(d, 4, price="n/a"), {}, "'price' holds text.*'n/a'"),
    "mostly free": (
        lambda d: d.assign(price=d.price.astype(str).where(d.price > 2, "free")),
        {},
        "'price' holds text.*'free'",
    ),
    "case and spaces": (lambda d: edit(d, 4, brand="apple "), {}, "'apple '"),
    "invisible character": (lambda d: edit(d, 4, brand="\ufeffApple"), {}, "'brand'.*'Apple'"),
    "ids in two spellings": (
        lambda d: edit(d.assign(id="p" + d.id.astype(str)), 4, id="P1"),
        {},
        "'id'.*'P1' and 'p1'.*Categorical",
    ),
    "row twice": (
        lambda d: pd.concat([d, d.query("choice == 0").iloc[:1]]),
        {"alt": "alt"},
        "twice in 'alt'.*id 1 task 1",
    ),
    "misspelt column": (lambda d: d.rename(columns={"price": "Prices"}), {}, "mean 'Prices'"),
    "column twice": (lambda d: pd.concat([d, d.price], axis=1), {}, "2 columns are named 'price'"),
    "lists in cells": (lambda d: d.assign(price=[[1]] * len(d)), {}, "'price' holds lists"),
    "no rows": (lambda d: d[:0], {}, "no rows"),
    "not a table": (lambda d: "laptops.csv", {}, "read_csv"),
}

# These concern the response or the estimation alone. Row 2 is the first task's chosen one.
FAULTY_SAMPLES = {
    "alternative twice": (
        lambda d: edit(d, 1, alt=1),
        {"alt": "alt"},
        "twice in 'alt'.*id 1 task 1",
    ),
    "none chosen": (lambda d: edit(d, 2, choice=0), {}, "id 1 task 1.*outside_option=True.*drop"),
    "nothing ever chosen": (lambda d: d.assign(choice=0, alt=d.alt - 1), {"alt": "alt"}, "No row"),
    "everything chosen": (lambda d: d.assign(choice=1), {"alt": "alt"}, "Several rows"),
    "several chosen": (lambda d: edit(d, 0, choice=1), {}, "Several.*'choice'.*id 1 task 1"),
    "tasks restart": (lambda d: d, {"person": None}, "Several.*person="),
    "labels and tasks that restart": (
        lambda d: d.assign(choice=chosen_label(d)),
        {"person": None, "alt": "alt"},
        "person=",
    ),
    "one row a task": (lambda d: d[d.choice == 1], {}, "wide_to_long.*outside_option=True"),
    "chosen but unavailable": (
        lambda d: edit(d.assign(av=1), 2, av=0),
        {"available": "av"},
        "unavailable by 'av'.*id 1 task 1",
    ),
    "named but unavailable": (
        lambda d: edit(d.assign(av=1, choice=chosen_label(d)), 2, av=0),
        {"available": "av", "alt": "alt"},
        "unavailable.*id 1 task 1",
    ),
    "nothing available": (lambda d: d.assign(av=d.id > 1), {"available": "av"}, "'av' leaves no"),
    "availability 1/2": (lambda d: d.assign(av=d.choice + 1), {"available": "av"}, "'av'.*0/1"),
    "coded 1/2": (
        lambda d: d.assign(choice=2 - d.choice),
        {},
        "0/1, True/False or yes/no.*holds 2",
    ),
    "coded 1/2, with labels": (lambda d: d.assign(choice=d.choice + 1), {"alt": "alt"}, "0/1"),
    "shares": (lambda d: d.assign(choice=d.price / 5), {}, "response='shares'"),
    "unknown label": (
        lambda d: edit(d.assign(choice=chosen_label(d)), slice(3), choice=9),
        {"alt": "alt"},
        "holds 9.*id 1 task 1",
    ),
    "two labels in a task": (
        lambda d: edit(d.assign(choice=chosen_label(d)), 0, choice=1),
        {"alt": "alt"},
        "differs within 1 task \\(id 1 task 1",
    ),
    "missing response": (lambda d: edit(d, 0, choice=None), {}, "'choice' is missing"),
    "negative weights": (lambda d: d.assign(w=d.id - 2), {"weights": "w"}, "'w'.*negative.*id 1"),
    "weights by row": (lambda d: d.assign(w=d.alt), {"weights": "w"}, "'w'.*varies.*repeat it"),
    "zero weights": (lambda d: d.assign(w=0), {"weights": "w"}, "'w'.*zero in every"),
    "text weights": (lambda d: d.assign(w="1,5"), {"weights": "w"}, "'w' holds text"),
    "fractional counts": (lambda d: d.assign(n=1.5), {"freq_weights": "n"}, "whole.*use weights="),
    "absurd counts": (lambda d: d.assign(n=1e30), {"freq_weights": "n"}, "'n'.*limit"),
    "a label for outside_option": (lambda d: d, {"outside_option": 3}, "flags the 'none' rows"),
    "misspelt role": (lambda d: d, {"task": "tasks"}, "'tasks' for task=. Did you mean 'task'"),
    "two columns for a role": (lambda d: d, {"task": ["id", "task"]}, "one column, not a list"),
    "misspelt keyword": (lambda d: d, {"persons": "id"}, "Did you mean 'person'"),
    "misspelt option": (lambda d: d, {"missing": "dropp"}, "Did you mean 'drop'"),
    "no task": (lambda d: d, {"task": None}, "task='task'"),
    "constant within tasks": (lambda d: d.assign(price=d.id), {}, "'price': constant.*interaction"),
    "collinear": (
        lambda d: d.assign(price=d.screen / 3),
        {},
        "^'C\\(screen\\)\\[T.15\\]', 'price' are collinear",
    ),
    "dates as a variable": (lambda d: d.assign(price=pd.to_datetime(d.ram)), {}, "dates"),
}


def each(forms):
    """Run a test for each form, as ``form``."""
    return pytest.mark.parametrize("form", forms.values(), ids=forms)
