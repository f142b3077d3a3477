"""Running the kernels over persons: the simulated likelihood, and conditional distributions."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.estimation.likelihood import Evaluation
from smchoice.kernels import integrate as kernels
from smchoice.kernels.integrate import Integrals, Nodes
from smchoice.kernels.lanes import LANES
from smchoice.kernels.logit import Panel, average_probabilities, room_for
from smchoice.kernels.tastes import GAUSS_NEWTON, Mixture, coefficients_at, room_for_draws
from smchoice.parallel import in_threads, split

_NO_PARAMETERS = np.empty((0, 2), np.int64)


class Draws(Protocol):
    """A source of nodes and log weights."""

    @property
    def n_draws(self) -> int: ...

    @property
    def width(self) -> int:
        """The number of nodes a person, padding included."""

    def nodes(self, persons: Array, mixture: Mixture) -> Nodes: ...


def panel_of(data: ChoiceData) -> Panel:
    """The data as the kernels take them."""
    base = data.task_starts[:-1] if data.chosen is None else data.chosen
    arrays = data.relative, data.task_starts, data.person_starts, base
    # Another memory layout would make numba compile the kernels anew.
    return Panel(*(np.require(array, requirements=["C", "W"]) for array in arrays))


def blocks_of(data: ChoiceData, n_nodes: int) -> list[Array]:
    """The persons, in blocks that take a few milliseconds and a few megabytes.

    That is long enough to keep the threads out of Python, and short enough for Ctrl-C.
    """
    size = len(data.x)
    cost = (np.diff(data.person_rows) + 2 * size + 10) * (n_nodes + 2 * LANES) * float(size)
    n_blocks = 2 * np.ceil(cost.sum() / 3e7) if cost.sum() > 1e6 else 1
    return [np.arange(b.start, b.stop) for b in split(cost, cost.sum() / n_blocks + 1)]


def integrate(
    panel: Panel,
    persons: Array,
    mixture: Mixture,
    nodes: Nodes,
    order: int,
    entries: Array = _NO_PARAMETERS,
    weights: Array | None = None,
) -> Integrals:
    """One call of the kernel. Without ``entries`` it gives the posterior, not the scores."""
    n_persons, n_params, size = len(persons), len(entries), len(mixture.mean)
    out = Integrals(
        loglikes=np.empty((2, n_persons)),
        scores=np.zeros((2, n_persons, n_params)),
        diagonals=np.zeros((2, n_persons, n_params)),
        hessian=np.zeros((n_params, n_params)),
        posterior=np.empty((0 if n_params else n_persons, nodes.z.shape[2])),
        curvature=np.empty((n_persons * (order == GAUSS_NEWTON), size, size)),
    )
    weights = np.ones(n_persons) if weights is None else weights
    room = room_for(panel, persons), room_for_draws(mixture), kernels.room_for_sums(mixture)
    kernels.integrate(panel, persons, weights, mixture, entries, nodes, order, *room, out)
    return out


def posterior_weights(integrals: Integrals) -> Array:
    """Each node's share of its person's likelihood."""
    weights = np.exp(integrals.posterior - integrals.posterior.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def coefficients(mixture: Mixture, z: Array) -> Array:
    """The coefficients, (persons, coefficients, draws), at nodes in whole groups of lanes."""
    values = np.empty((len(z), len(mixture.mean), z.shape[2]))
    coefficients_at(mixture, room_for_draws(mixture), z, values)
    return values


@dataclass(frozen=True)
class Simulated(Evaluation):
    """An evaluation, and what the first half of each person's draws gives alone.

    ``se_noise`` is about the share by which other draws would change each standard error.
    """

    half_loglikeobs: Array
    half_score_obs: Array
    se_noise: Array

    def mirrored(self, signs: Array) -> "Simulated":
        """The derivatives by the parameters times these signs."""
        scores = {name: getattr(self, name) * signs for name in ("score_obs", "half_score_obs")}
        return replace(self, hessian=self.hessian * np.outer(signs, signs), **scores)


def simulate_likelihood(
    data: ChoiceData, weights: Array, mixture: Mixture, entries: Array, draws: Draws, order: int
) -> Simulated:
    """One pass over all persons."""
    panel = panel_of(data)

    def work(persons: Array) -> Integrals:
        nodes = draws.nodes(persons, mixture)
        return integrate(panel, persons, mixture, nodes, order, entries, weights[persons])

    loglikes, scores = np.empty((2, data.n_persons)), np.empty((2, data.n_persons, len(entries)))
    hessian, blocks = np.zeros((len(entries), len(entries))), blocks_of(data, draws.width)
    variance = np.zeros(len(entries))
    for persons, part in zip(blocks, in_threads(work, blocks), strict=True):
        loglikes[:, persons], scores[:, persons] = part.loglikes, part.scores
        hessian += part.hessian
        variance += weights[persons] ** 2 @ (part.diagonals[1] - part.diagonals[0]) ** 2
    hessian += np.tril(hessian, -1).T
    information = np.maximum(np.abs(np.diag(hessian)), weights @ scores[0] ** 2).clip(1e-300)
    se_noise = np.sqrt(variance) / information / 2
    return Simulated(weights, loglikes[0], scores[0], hessian, loglikes[1], scores[1], se_noise)


def compiled_rule(
    data: ChoiceData, beta: Array, weights: Array, logsums: bool
) -> tuple[Array, Array]:
    """The logit formula summed over many tastes, without ever holding rows x tastes."""
    extra = -weights.shape[1] % LANES
    if extra:
        beta = np.pad(beta, [(0, 0), (0, 0), (0, extra)])
        weights = np.pad(weights, [(0, 0), (0, extra)])
    beta, weights = (np.require(array, float, ["C", "W"]) for array in (beta, weights))
    panel, probability, logsum = (
        panel_of(data),
        np.zeros(data.n_rows),
        np.zeros(data.n_tasks * logsums),
    )

    def work(persons: Array) -> None:
        room = room_for(panel, persons)
        average_probabilities(panel, persons, room, beta, weights, probability, logsum)

    list(in_threads(work, blocks_of(data, weights.shape[1] // 4)))
    return probability, logsum
