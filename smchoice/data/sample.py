"""The counts that a summary reports, which outlive the data."""

from dataclasses import dataclass

import numpy as np

from smchoice.arrays import Array, segment_sum
from smchoice.data.choice_data import ChoiceData
from smchoice.data.second_answers import stages
from smchoice.errors import ChoiceDataError
from smchoice.storage import schema


def unit_weights(data: ChoiceData, by_person: bool) -> tuple[Array, Array]:
    """For each unit of the likelihood: its weight in it, and its frequency weight alone.

    Sampling weights are rescaled to mean 1 over the units, repeats included.
    """
    starts = data.person_starts if by_person else np.arange(data.n_tasks + 1)
    weights, counts = np.ones((2, len(starts) - 1))
    if data.counts is not None:
        counts = data.per_unit(data.counts, starts, f"freq_weights={data.roles.freq_weights!r}")
    if data.weights is not None:
        weights = data.per_unit(data.weights, starts, f"weights={data.roles.weights!r}")
        if not (weights * counts).any():
            raise ChoiceDataError("Every task has a weight or a frequency of zero.")
        weights = weights / np.average(
            weights, weights=counts * (1 if by_person else data.n_choices)
        )
    return weights * counts, counts


@schema("sample", "n_tasks n_persons n_single n_dropped largest_set llnull tasks_restart")
@dataclass(frozen=True)
class Sample:
    """The size of an estimation sample, frequency weights included."""

    n_tasks: int
    n_persons: int
    n_single: int
    n_dropped: int
    largest_set: int
    llnull: float
    tasks_restart: bool = True

    @classmethod
    def of(cls, data: ChoiceData, by_person: bool) -> "Sample":
        """Count a sample whose likelihood is by person, or by task."""
        weights, counts = unit_weights(data, by_person)
        n_persons = counts.sum() if by_person else counts @ data.n_choices
        if by_person:
            weights, counts = np.repeat([weights, counts], np.diff(data.person_starts), axis=1)
        elif data.roles.person is not None:
            n_persons = np.count_nonzero(np.add.reduceat(counts, data.person_starts[:-1]))
        sizes, weights, counts = data.set_sizes, weights * data.n_choices, counts * data.n_choices
        choices = np.log(sizes)
        if data.second is not None:
            staged, starts, *_ = data.remember("stages", stages)
            choices = segment_sum(np.log(staged.set_sizes), starts)
        return cls(
            n_tasks=round(counts.sum()),
            n_persons=round(float(n_persons)),
            n_single=round(counts[sizes == 1].sum()),
            n_dropped=data.n_dropped,
            largest_set=int(sizes.max()),
            llnull=-float(np.sum(weights * choices)),
            tasks_restart=data.roles.task is not None and not data.task_ids.is_unique,
        )

    def facts(self) -> list[tuple[str, str]]:
        """Lines for a summary's header."""
        return [("No. Tasks", f"{self.n_tasks:,}"), ("No. Persons", f"{self.n_persons:,}")]

    def notes(self) -> list[str]:
        """Lines for below a summary."""
        counted = {
            "Tasks dropped for missing values": self.n_dropped,
            "Tasks with a single alternative, which carry no information": self.n_single,
        }
        return [f"{what}: {count:,}." for what, count in counted.items() if count]
