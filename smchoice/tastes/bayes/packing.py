"""Four persons side by side in the kernel's lanes, with eight chains each.

R-hat asks each chain for a certain length, so 32 chains do far more work than the estimates need.
Persons can share the lanes if their tasks have the same sizes.
"""

from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array, members, spread
from smchoice.kernels.lanes import LANES, QUARTERS
from smchoice.kernels.person import Panel

ABREAST = QUARTERS.itemsize // 8
MOST_FILLERS = 0.25  # As a share of the persons.


class Packing(NamedTuple):
    """A panel each of whose persons is a row of ``persons``.

    -1 fills up a row: it is someone whose choices tell nothing, and so change no posterior.
    """

    panel: Panel
    persons: Array

    @property
    def n_chains(self) -> int:
        return LANES // self.persons.shape[1]

    @property
    def places(self) -> Array:
        """Where each person stands in the flattened ``persons``."""
        return np.argsort(self.persons.ravel())[np.count_nonzero(self.persons < 0) :]

    @classmethod
    def alone(cls, panel: Panel) -> "Packing":
        """Each person in all the lanes."""
        return cls(panel, np.arange(len(panel.person_starts) - 1)[:, None])

    @classmethod
    def abreast(cls, panel: Panel) -> "Packing":
        """Four at a time, if the model is a linear logit and enough persons are alike."""
        alike: dict[bytes, list[int]] = {}
        for who, sizes in enumerate(
            np.split(np.diff(panel.task_starts), panel.person_starts[1:-1])
        ):
            alike.setdefault(sizes.tobytes(), []).append(who)
        persons = np.concatenate([own + [-1] * (-len(own) % ABREAST) for own in alike.values()])
        if panel.program is not None or np.mean(persons < 0) > MOST_FILLERS:
            return cls.alone(panel)
        persons = persons.reshape(-1, ABREAST)
        tasks, person_starts = members(panel.person_starts, persons[:, 0])
        _, task_starts = members(panel.task_starts, tasks)
        relative = np.empty((len(panel.relative), task_starts[-1]), QUARTERS)
        for name, own in zip(relative.dtype.names or (), persons.T, strict=True):
            tasks = members(panel.person_starts, np.where(own < 0, persons[:, 0], own))[0]
            # Each task's base goes first, so that all four have it in the same place.
            rows = members(panel.task_starts, tasks)[0]
            rows -= rows <= spread(panel.base[tasks], task_starts)
            rows[task_starts[:-1]] = panel.base[tasks]
            relative[name] = panel.relative[:, rows] * spread(own >= 0, task_starts[person_starts])
        traits = np.empty((len(persons), 0))
        return cls(Panel(relative, task_starts, person_starts, task_starts[:-1], traits), persons)
