"""A simulated conjoint survey, in the two tables that survey tools export."""

import numpy as np
import pandas as pd

from smchoice.errors import check_count

N_VERSIONS, N_TASKS, N_FIXED, N_CONCEPTS = 50, 12, 2, 3
# For each attribute: the means of its levels' part-worths, and their sd over persons.
_TASTES = {
    "Brand:": ([0.0, 0.2, -0.2], 1.3),
    "Battery life:": ([-1.0, 0.2, 0.8], 0.5),
    "Noise cancelling:": ([-0.5, 0.5], 0.6),
    "Price:": ([1.6, 0.6, -0.6, -1.6], 0.6),
}
_COMMUTER_GAIN, _SHARE_RANDOM, _NONE = 1.4, 0.1, 1.0


def headphones_survey(n_persons: int = 300, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate a conjoint study of headphones, for `smchoice.join_design`.

    Each person chooses among three concepts in 12 tasks and 2 fixed ones, and then says whether
    they would buy. Persons disagree on the brands, and commuters care more for noise cancelling.
    About a tenth answer at random, and finish in under three minutes.

    Returns
    -------
    design : DataFrame
        ``Version``, ``Task``, ``Concept``, and the codes of 3 brands, 3 battery lives, noise
        cancelling (no, yes) and 4 rising prices.
    answers : DataFrame
        ``id``, ``Version``, ``commuter``, ``minutes``, and for each task a column such as
        ``CBC_Random1`` or ``CBC_Fixed1``, with its dual response in ``CBC_Random1_none``.
    """
    n_persons, rng = check_count("n_persons", n_persons, 1, 1_000_000), np.random.default_rng(seed)
    sets = [(0, task + 1) for task in range(N_FIXED)]
    sets += [(version + 1, task + 1) for version, task in np.ndindex(N_VERSIONS, N_TASKS)]
    design = pd.DataFrame(np.repeat(sets, N_CONCEPTS, axis=0), columns=["Version", "Task"])
    design["Concept"] = np.tile(np.arange(N_CONCEPTS) + 1, len(sets))

    person = np.arange(n_persons)
    version, commutes = person % N_VERSIONS, rng.random(n_persons) < 0.4
    is_random = rng.random(n_persons) < _SHARE_RANDOM
    own = N_FIXED + N_TASKS * version[:, None] + np.arange(N_TASKS)
    seen = np.hstack([own, np.tile(np.arange(N_FIXED), (n_persons, 1))])
    utility = np.zeros((*seen.shape, N_CONCEPTS))
    for header, (means, sd) in _TASTES.items():
        codes = rng.integers(len(means), size=(len(sets), N_CONCEPTS))
        design[header] = codes.ravel() + 1
        worths = rng.normal(means, sd, (n_persons, len(means)))
        if header == "Noise cancelling:":
            worths[:, 1] += _COMMUTER_GAIN * commutes
        utility += worths[person[:, None, None], codes[seen]]
    utility[is_random] = 0
    best = (utility + rng.gumbel(size=utility.shape)).argmax(axis=2)
    buys = np.logaddexp.reduce(utility, axis=2) + rng.logistic(size=seen.shape) > _NONE

    minutes = np.where(is_random, rng.uniform(1, 2.9, n_persons), rng.uniform(4, 15, n_persons))
    answers = {
        "id": person + 1,
        "Version": version + 1,
        "commuter": commutes,
        "minutes": minutes.round(1),
    }
    names = [f"CBC_Random{task + 1}" for task in range(N_TASKS)]
    for k, name in enumerate(names + [f"CBC_Fixed{task + 1}" for task in range(N_FIXED)]):
        answers[name], answers[f"{name}_none"] = best[:, k] + 1, 2 - buys[:, k]
    return design, pd.DataFrame(answers)
