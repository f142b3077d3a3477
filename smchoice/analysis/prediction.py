"""Choice probabilities, for the population or given each person's past choices."""

import numpy as np

from smchoice.analysis.tastes import Population, person_blocks
from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.errors import ChoiceDataError, a_few
from smchoice.parallel import in_threads


def match_persons(data: ChoiceData, past: ChoiceData) -> Array:
    """For each person in ``data``, that person's position in ``past``."""
    if data is past:
        return np.arange(data.n_persons)
    if data.roles.person is None:
        raise ChoiceDataError(
            "conditional=True needs to know who chooses: fit with person=, and keep that column."
        )
    positions = past.person_ids.get_indexer(data.person_ids)
    if (positions < 0).any():
        raise ChoiceDataError(
            f"conditional=True needs past choices, and the fit has none for {data.roles.person} "
            f"{a_few(data.person_ids[positions < 0])}. Use conditional=False for new persons."
        )
    return positions


def probabilities(
    population: Population, data: ChoiceData, past: ChoiceData | None = None
) -> Array:
    """Each row's probability; conditional on its person's choices in ``past``, if given."""
    if past is None:
        return population.tastes(data).probabilities(data)
    positions = match_persons(data, past)

    def work(persons: Array) -> Array:
        tastes = population.conditional(past, positions[persons])
        return tastes.probabilities(data.take_persons(persons))

    return np.concatenate(list(in_threads(work, person_blocks(data, population.size))))
