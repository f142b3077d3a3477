import pytest

import smchoice as smc
from helpers import FORMULA, PANEL, RANDOM


@pytest.fixture
def laptops():
    return smc.datasets.laptops()


@pytest.fixture
def small():
    """The first 80 persons of the laptop study."""
    return smc.datasets.laptops().query("id <= 80").copy()


@pytest.fixture(scope="session")
def logit():
    return smc.ConditionalLogit.from_formula(FORMULA, smc.datasets.laptops(), **PANEL).fit()


@pytest.fixture(scope="session")
def mixed():
    data = smc.datasets.laptops()
    return smc.MixedLogit.from_formula(FORMULA, data, **PANEL, random=RANDOM).fit()
