"""Running the kernels over persons: the simulated likelihood, and conditional distributions."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation.likelihood import Evaluation
from smchoice.kernels.person import (
    GAUSS_NEWTON,
    Panel,
    blocks_of,
    person_workspace,
)
from smchoice.parallel import in_threads
from smchoice.tastes.continuous.kernels import integrate as kernels
from smchoice.tastes.continuous.kernels.integrate import Integrals, Nodes
from smchoice.tastes.continuous.kernels.transform import Mixture, coefficients_at, draws_workspace

_NO_PARAMETERS = np.empty((0, 2), np.int64)


class Draws(Protocol):
    """A source of nodes and log weights."""

    @property
    def n_draws(self) -> int: ...

    @property
    def width(self) -> int:
        """The number of nodes a person, padding included."""

    def nodes(self, persons: Array, mixture: Mixture) -> Nodes: ...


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
    room = (
        person_workspace(panel, persons),
        draws_workspace(mixture),
        kernels.sums_workspace(mixture),
    )
    kernels.integrate(panel, persons, weights, mixture, entries, nodes, order, *room, out)
    return out


def posterior_weights(integrals: Integrals) -> Array:
    """Each node's share of its person's likelihood."""
    weights = np.exp(integrals.posterior - integrals.posterior.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def coefficients(mixture: Mixture, z: Array, traits: Array | None = None) -> Array:
    """The coefficients, (persons, coefficients, draws), at nodes in whole groups of lanes.

    ``traits`` has a row for each person; without it they are zero.
    """
    if traits is None or not mixture.shifts.size:
        traits = np.zeros((len(z), mixture.shifts.shape[1]))
    values = np.empty((len(traits), len(mixture.mean), z.shape[2]))
    coefficients_at(
        mixture, draws_workspace(mixture), z, np.require(traits, float, ["C", "W"]), values
    )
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

    def by(self, jacobian: Array, hessian: Array) -> "Simulated":
        """The scores by other parameters, whose Hessian this is."""
        scores = {
            n: np.einsum("ip,pq->iq", getattr(self, n), jacobian)
            for n in ("score_obs", "half_score_obs")
        }
        return replace(self, hessian=hessian, se_noise=self.se_noise[: len(hessian)], **scores)


def simulate_likelihood(
    panel: Panel, weights: Array, mixture: Mixture, entries: Array, draws: Draws, order: int
) -> Simulated:
    """One pass over all persons."""

    def work(persons: Array) -> Integrals:
        nodes = draws.nodes(persons, mixture)
        return integrate(panel, persons, mixture, nodes, order, entries, weights[persons])

    loglikes, scores = np.empty((2, len(weights))), np.empty((2, len(weights), len(entries)))
    hessian, blocks = np.zeros((len(entries), len(entries))), blocks_of(panel, draws.width)
    variance = np.zeros(len(entries))
    for persons, part in zip(blocks, in_threads(work, blocks), strict=True):
        loglikes[:, persons], scores[:, persons] = part.loglikes, part.scores
        hessian += part.hessian
        variance += weights[persons] ** 2 @ (part.diagonals[1] - part.diagonals[0]) ** 2
    hessian += np.tril(hessian, -1).T
    information = np.maximum(np.abs(np.diag(hessian)), weights @ scores[0] ** 2).clip(1e-300)
    se_noise = np.sqrt(variance) / information / 2
    return Simulated(weights, loglikes[0], scores[0], hessian, loglikes[1], scores[1], se_noise)
