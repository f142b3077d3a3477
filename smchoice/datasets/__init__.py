"""Small data sets for teaching and for the examples."""

from collections.abc import Mapping
from importlib.resources import files

import numpy as np
import pandas as pd

from smchoice.datasets.survey import headphones_survey
from smchoice.errors import check_count, check_option

__all__ = [
    "big_mac",
    "headphones_survey",
    "laptops",
    "laptops_true_coefficients",
    "simulate_laptops",
    "travel_mode",
]

_LEVELS: dict[str, list] = {
    "brand": ["Acer", "Dell", "Apple"],
    "ram": [8, 16, 32],
    "screen": [13, 15],
}
_MEANS = {
    "brand[T.Dell]": 0.5,
    "brand[T.Apple]": 1.0,
    "ram[T.16]": 0.6,
    "ram[T.32]": 0.9,
    "screen[T.15]": 0.3,
    "price": -1.2,
}
_SDS = {"brand[T.Apple]": 0.8, "ram[T.32]": 0.6, "price": 0.7}


def _read(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(file)


def laptops() -> pd.DataFrame:
    """A simulated conjoint study: 500 persons choose 8 times among 3 laptops.

    The design and the parameters are those of the laptop study in Dan Yavorsky's *Discrete
    Choice Model Estimation with R*; `simulate_laptops` lists them.

    Returns
    -------
    DataFrame
        ``id``, ``task``, ``alt``, ``brand``, ``ram`` (GB), ``screen`` (inches), ``price``
        (thousands of dollars) and ``choice``. Acer, 8 and 13 are the base levels.
    """
    data = _read("laptops.csv")
    return data.assign(**{k: pd.Categorical(data[k], levels) for k, levels in _LEVELS.items()})


def laptops_true_coefficients() -> pd.DataFrame:
    """The coefficients behind `laptops`, labelled like ``conditional_means()``."""
    return _read("laptops_true.csv").set_index("id").set_axis(list(_MEANS), axis=1)


def simulate_laptops(
    n_persons: int = 500,
    n_tasks: int = 8,
    n_alts: int = 3,
    *,
    means: Mapping[str, float] | None = None,
    sds: Mapping[str, float] | None = None,
    seed: int = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate a new laptop study.

    Levels are equally likely, and prices uniform from 0.8 to 2.4. Coefficients are independent
    normals. Their means are Dell 0.5, Apple 1.0, ram 16 0.6, ram 32 0.9, screen 15 0.3 and price
    -1.2; their standard deviations are Apple 0.8, ram 32 0.6, price 0.7, and otherwise 0.

    Parameters
    ----------
    n_persons, n_tasks, n_alts : int
    means, sds : dict, optional
        Changes to those values, by name, such as ``sds={"price": 0}``.
    seed : int

    Returns
    -------
    data : DataFrame
        Like `laptops`.
    coefficients : DataFrame
        Like `laptops_true_coefficients`.
    """
    check_count("n_persons * n_tasks * n_alts", n_persons * n_tasks * n_alts, 1, 50_000_000)
    for name in [*(means or {}), *(sds or {})]:
        check_option("coefficient", name, _MEANS)
    rng, shape = np.random.default_rng(seed), (n_persons, n_tasks, n_alts)
    mean = pd.Series(_MEANS | dict(means or {}))
    sd = pd.Series(_SDS | dict(sds or {})).reindex(mean.index, fill_value=0)
    beta = rng.normal(mean, sd, (n_persons, len(mean)))
    true = pd.DataFrame(beta, pd.RangeIndex(1, n_persons + 1, name="id"), mean.index)

    data = pd.DataFrame(np.indices(shape).reshape(3, -1).T + 1, columns=["id", "task", "alt"])
    person, utility = data["id"].to_numpy() - 1, rng.gumbel(size=len(data))
    for name, levels in _LEVELS.items():
        codes = rng.integers(len(levels), size=len(data))
        data[name] = pd.Categorical.from_codes(codes, levels)
        worths = true.reindex(columns=[f"{name}[T.{level}]" for level in levels], fill_value=0.0)
        utility += worths.to_numpy()[person, codes]
    data["price"] = rng.uniform(0.8, 2.4, len(data)).round(2)
    utility = (utility + true["price"].to_numpy()[person] * data["price"].to_numpy()).reshape(shape)
    data["choice"] = (utility == utility.max(axis=2, keepdims=True)).ravel().astype(int)
    return data, true


def big_mac() -> pd.DataFrame:
    """Six offers of a discount on a burger: ``discount`` in cents, and ``purchase``."""
    return pd.DataFrame({"discount": [0, 20, 40, 60, 80, 100], "purchase": [0, 0, 1, 1, 0, 1]})


def travel_mode() -> pd.DataFrame:
    """210 travellers' choice of mode between Sydney and Melbourne (Greene and Hensher 1997).

    The data are statsmodels' public-domain copy. The sample is choice-based, so its shares are
    not the population's.

    Returns
    -------
    DataFrame
        ``id``, ``task`` (the same as ``id``), ``alt`` (car, the base; air, train, bus), ``choice``,
        ``ttme`` (terminal time), ``invc`` and ``invt`` (cost and time in the vehicle), ``gc``
        (generalised cost), ``hinc`` (household income) and ``psize`` (party size).
    """
    from statsmodels.datasets import modechoice

    data = modechoice.load_pandas().data.astype(int)
    modes = data.pop("mode").map({1: "air", 2: "train", 3: "bus", 4: "car"})
    data = data.rename(columns={"individual": "id"})
    data.insert(1, "task", data["id"])
    data.insert(2, "alt", pd.Categorical(modes, ["car", "air", "train", "bus"]))
    return data
