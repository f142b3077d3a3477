"""Random coefficients within classes: a mixture of normals.

Each class is a mixed logit with its own adaptive draws. All classes' parameters side by side are
also one large `Mixing`, so the mixed logit's search and its control of the draws serve unchanged.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, special

from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.estimation.likelihood import VALUE
from smchoice.specification import Specification
from smchoice.tastes.classes.likelihood import ClassLikelihood, ClassParameters, log_priors
from smchoice.tastes.continuous.likelihood import Problem, SimulatedLikelihood
from smchoice.tastes.continuous.parameters import Mixing
from smchoice.tastes.continuous.population import ContinuousPopulation
from smchoice.tastes.continuous.simulation import Simulated
from smchoice.tastes.population import Population, Tastes, Variation


@dataclass(frozen=True)
class StackedMixing(Mixing):
    """Each class's coefficients, and then those of membership as fixed ones."""

    pairs: tuple[tuple[int, int], ...] = ()
    labels: tuple[str, ...] = ()

    @classmethod
    def stack(cls, within: Mixing, layout: ClassParameters, labels: list[str]) -> "StackedMixing":
        size, n_random, classes = len(within.names), len(within.random), range(layout.n_classes)
        n_membership, for_means = len(labels) - layout.n_tastes, n_random * layout.n_classes
        pairs = [
            (c * size + k, c * n_random + j if j < n_random else for_means)
            for c in classes
            for k, j in within.entries.tolist()
        ]
        pairs += [(layout.n_classes * size + m, for_means) for m in range(n_membership)]
        names = [f"class{c + 1}.{name}" for c in classes for name in within.names]
        random = {c * size + k: family for c in classes for k, family in within.random.items()}
        return cls(
            names + labels[layout.n_tastes :], random, [], (), None, tuple(pairs), tuple(labels)
        )

    @cached_property
    def entries(self) -> Array:
        return np.array(self.pairs)

    @property
    def param_names(self) -> list[str]:
        return list(self.labels)


@dataclass(frozen=True)
class MixtureLikelihood(ClassLikelihood):
    """The likelihood under one set of draws for each class."""

    classes: tuple[SimulatedLikelihood, ...] = ()

    def _within(self, beta: Array) -> Array:
        pairs = zip(self.classes, beta, strict=True)
        return np.column_stack([likelihood(own, VALUE).loglikeobs for likelihood, own in pairs])

    def _by_class(self, params: Array, posterior: Array, order: int) -> list[Any]:
        parts = zip(
            self.classes, posterior.T * self.weights, self.layout.split(params)[0], strict=True
        )
        return [replace(each, weights=weights)(own, order) for each, weights, own in parts]

    def __call__(self, params: Array, order: int) -> Simulated:
        loglikeobs, posterior = self.classify(params)
        parts = self._by_class(params, posterior, order)
        at = self._combine(params, loglikeobs, posterior, parts, order)
        halves = np.column_stack([part.half_loglikeobs for part in parts])
        half, posterior = self._classified(params, halves)
        scores = self._scores(params, posterior, [part.half_score_obs for part in parts])[1]
        noise = np.zeros(len(params))
        noise[: self.layout.n_tastes] = np.concatenate([part.se_noise for part in parts])
        return Simulated(
            self.weights,
            loglikeobs,
            at.score_obs if order else scores,
            at.hessian,
            half,
            scores,
            noise,
        )


@dataclass(frozen=True, eq=False)
class MixtureProblem(Problem):
    """A mixture to be fitted: ``within`` is the problem of one class."""

    within: Problem
    classes: ClassLikelihood

    @classmethod
    def of(cls, within: Problem, classes: ClassLikelihood, labels: list[str]) -> "MixtureProblem":
        layout, traits = classes.layout, classes.traits
        gram = linalg.block_diag(
            *[within.gram] * layout.n_classes, *[traits.T @ traits] * (layout.n_classes - 1)
        )
        mixing = StackedMixing.stack(within.mixing, layout, labels)
        return cls(
            within.panel, within.weights, gram, mixing, within.kind, within.seed, within, classes
        )

    def _joined(self, parts: list[SimulatedLikelihood]) -> MixtureLikelihood:
        classes = self.classes
        return MixtureLikelihood(
            classes.layout, classes.specification, classes.data, classes.weights, tuple(parts)
        )

    def likelihood(self, anchor: Array, n_draws: int) -> Any:
        anchors = self.classes.layout.split(anchor)[0]
        return self._joined([self.within.likelihood(own, n_draws) for own in anchors])

    def recentring(self, n_draws: int) -> Callable[[Array], Any]:
        layout = self.classes.layout
        each = [self.within.recentring(n_draws) for _ in range(layout.n_classes)]
        return lambda params: self._joined(
            [f(own) for f, own in zip(each, layout.split(params)[0], strict=True)]
        )


@dataclass(frozen=True, eq=False)
class MixturePopulation(Population):
    """Classes of persons, each with a distribution of coefficients."""

    classes: list[ContinuousPopulation]
    gamma: Array
    has_classes = True

    @property
    def n_tastes(self) -> int:  # type: ignore[override]
        return sum(each.n_tastes for each in self.classes)

    @property
    def n_conditional(self) -> int:  # type: ignore[override]
        return sum(each.n_conditional for each in self.classes)

    def _log_priors(self, data: ChoiceData) -> Array:
        return log_priors(
            self.gamma, np.ones((1, 1)) if data.traits is None else data.person_traits
        )

    def tastes(self, data: ChoiceData) -> Tastes:
        return _mixed([each.tastes(data) for each in self.classes], np.exp(self._log_priors(data)))

    def _posterior(
        self, data: ChoiceData, persons: Array, traits: Array | None = None
    ) -> tuple[Any, Array]:
        tastes, loglikes = zip(
            *(each.integrated(data, persons) for each in self.classes), strict=True
        )
        prior = log_priors(self.gamma, data.person_traits[persons] if traits is None else traits)
        return tastes, prior + np.column_stack(loglikes)

    def conditional(self, data: ChoiceData, persons: Array, traits: Array | None = None) -> Tastes:
        tastes, joint = self._posterior(data, persons, traits)
        return _mixed(tastes, special.softmax(joint, axis=1))

    def evidence(self, specification: Specification, data: ChoiceData) -> Array:
        return special.logsumexp(self._posterior(data, np.arange(data.n_persons))[1], axis=1)

    def class_probabilities(self, data: ChoiceData, conditional: bool) -> Array:
        """Each person's probability of each class."""
        if not conditional:
            return np.exp(self._log_priors(data))
        blocks = np.array_split(np.arange(data.n_persons), data.n_persons // 200 + 1)
        return special.softmax(np.vstack([self._posterior(data, b)[1] for b in blocks]), axis=1)

    def variation(self, k: int) -> Variation:
        within = max(each.variation(k) for each in self.classes)
        values = [each.mixing.unpack(each.params)[0][k] for each in self.classes]
        return max(within, Variation(int(np.ptp(values) > 1e-10 * np.abs(values).max())))

    def moments(self, data: ChoiceData) -> tuple[Array, Array]:
        means, sds = np.array([each.moments(data) for each in self.classes])[:, :, 0].swapaxes(0, 1)
        shares = np.exp(self._log_priors(data))
        between = np.einsum("pc,pck->pk", shares, (means - (shares @ means)[:, None]) ** 2)
        return shares @ means, np.sqrt(between + shares @ sds**2)

    def redrawn(
        self,
        n_draws: int | None = None,
        only: Collection[int] | None = None,
        divisors: Collection[int] | None = None,
    ) -> "MixturePopulation":
        return replace(
            self, classes=[each.redrawn(n_draws, only, divisors) for each in self.classes]
        )

    def anchored(self, params: Array) -> "MixturePopulation":
        anchors = params[: len(self.classes) * len(self.classes[0].params)].reshape(
            len(self.classes), -1
        )
        return replace(
            self, classes=[c.anchored(a) for c, a in zip(self.classes, anchors, strict=True)]
        )

    def rough(self, seed: int) -> "MixturePopulation":
        return replace(self, classes=[each.rough(seed) for each in self.classes])


def _mixed(tastes: Collection[Tastes], shares: Array) -> Tastes:
    """The classes' draws, taken in turn, so that any run of them has every class."""
    sizes = [each.weights.shape[1] for each in tastes]
    order = np.argsort(np.concatenate([np.arange(n) / n for n in sizes]), kind="stable")
    weights = np.hstack(
        [each.weights * share[:, None] for each, share in zip(tastes, shares.T, strict=True)]
    )
    return Tastes(np.dstack([each.coefficients for each in tastes])[..., order], weights[:, order])
