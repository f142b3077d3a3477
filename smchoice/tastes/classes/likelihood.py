"""The latent class logit's likelihood, in plain NumPy."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, special

from smchoice.arrays import Array, segment_sum, spread
from smchoice.data.choice_data import ChoiceData
from smchoice.estimation.covariance import outer_products
from smchoice.estimation.likelihood import HESSIAN, SCORE, VALUE, Evaluation
from smchoice.specification import Specification


@dataclass(frozen=True)
class ClassParameters:
    """The parameter vector: each class's coefficients, then each later class's membership."""

    n_classes: int
    n_columns: int
    n_traits: int

    @property
    def n_tastes(self) -> int:
        """The number of parameters before those of membership."""
        return self.n_classes * self.n_columns

    @cached_property
    def owner(self) -> Array:
        """The class that each parameter belongs to."""
        classes = np.arange(self.n_classes)
        return np.append(classes.repeat(self.n_columns), classes[1:].repeat(self.n_traits))

    def split(self, params: Array) -> tuple[Array, Array]:
        """The coefficients and the membership coefficients, each with a row a class."""
        gamma = np.append(np.zeros(self.n_traits), params[self.n_tastes :])
        return params[: self.n_tastes].reshape(self.n_classes, -1), gamma.reshape(
            self.n_classes, -1
        )

    def join(self, beta: Array, gamma: Array) -> Array:
        """Undo `split`, with the first class as the base."""
        return np.append(beta, gamma[1:] - gamma[0])

    def reorder(self, params: Array, order: Array) -> Array:
        """The same model with its classes in this order."""
        beta, gamma = self.split(params)
        return self.join(beta[order], gamma[order])


def log_priors(gamma: Array, traits: Array) -> Array:
    """Each person's log-probability of each class: a logit in the person's traits."""
    return special.log_softmax(np.einsum("nm,cm->nc", traits, gamma), axis=1)


def sequence_loglikes(specification: Specification, data: ChoiceData, beta: Array) -> Array:
    """The log-probability of each person's choices in each class."""
    by_task = [specification.loglike(data, data.task_weights, b, VALUE).loglikeobs for b in beta]
    return segment_sum(np.array(by_task), data.person_starts).T


@dataclass(frozen=True)
class ClassLikelihood:
    """The likelihood of some persons, who have these weights.

    A person's likelihood is ``sum_c s_c L_c``, with ``s_c`` the prior probability of class ``c``
    and ``L_c`` the logit probability of the person's choices in it. The posterior ``h_c`` is the
    class's part of that sum. With ``g_c`` the gradient of ``log(s_c L_c)``, the score is the
    posterior mean of ``g_c``, and the Hessian is the posterior covariance of ``g_c`` (the missing
    information) less the complete information.
    """

    layout: ClassParameters
    specification: Specification
    data: ChoiceData
    weights: Array

    @cached_property
    def traits(self) -> Array:
        return self.data.person_traits

    def priors(self, params: Array) -> Array:
        """Each person's probability of each class, whatever that person chose."""
        return np.exp(log_priors(self.layout.split(params)[1], self.traits))

    def shares(self, params: Array) -> Array:
        """The mean of the priors."""
        return np.average(self.priors(params), axis=0, weights=self.weights)

    def share_slopes(self, params: Array) -> Array:
        """The derivatives of `shares`: a row a class and a column a parameter."""
        priors, n_classes = self.priors(params), self.layout.n_classes
        weighted = priors * (self.weights / self.weights.sum())[:, None]
        slopes = -np.einsum("nc,nd,nm->cdm", weighted, priors, self.traits)
        slopes[np.diag_indices(n_classes)] += np.einsum("nc,nm->cm", weighted, self.traits)
        zeros = np.zeros((n_classes, self.layout.n_tastes))
        return np.hstack([zeros, slopes[:, 1:].reshape(n_classes, -1)])

    def scales(self, within: Array) -> Array:
        """The parameters' natural units, from those of one class."""
        traits = np.sqrt(np.mean(self.traits[self.weights > 0] ** 2, axis=0))
        n_classes = self.layout.n_classes
        return np.append(
            np.tile(within, n_classes), np.tile(np.where(traits, traits, 1), n_classes - 1)
        )

    def _within(self, beta: Array) -> Array:
        return sequence_loglikes(self.specification, self.data, beta)

    def classify(self, params: Array) -> tuple[Array, Array]:
        """Each person's log-likelihood, and posterior probability of each class."""
        return self._classified(params, self._within(self.layout.split(params)[0]))

    def _classified(self, params: Array, within: Array) -> tuple[Array, Array]:
        joint = log_priors(self.layout.split(params)[1], self.traits) + within
        return special.logsumexp(joint, axis=1), special.softmax(joint, axis=1)

    @cached_property
    def _trait_slopes(self) -> Array:
        return np.tile(self.traits, self.layout.n_classes - 1)

    def _covariance(self, slopes: Array, probabilities: Array, owner: Array) -> Array:
        """Over persons, the sum of the covariances of ``slopes`` times their classes' dummies."""
        own = outer_products(slopes * np.sqrt(probabilities), self.weights)
        return own * (owner[:, None] == owner) - outer_products(
            slopes * probabilities, self.weights
        )

    def _by_class(self, params: Array, posterior: Array, order: int) -> list[Evaluation]:
        """Each class's conditional logit, with persons weighted by their probability of it."""
        weights = spread(posterior.T * self.weights, self.data.person_starts)
        pairs = zip(weights, self.layout.split(params)[0], strict=True)
        logits = [self.specification.loglike(self.data, w, beta, order) for w, beta in pairs]
        starts = self.data.person_starts
        return [replace(at, score_obs=segment_sum(at.score_obs.T, starts).T) for at in logits]

    def _complete(self, logits: list[Evaluation], priors: Array) -> Array:
        owner = self.layout.owner[self.layout.n_tastes :]
        membership = self._covariance(self._trait_slopes, priors[:, owner], owner)
        return linalg.block_diag(*(-logit.hessian for logit in logits), membership)

    def complete_information(self, params: Array) -> Array:
        """The expected information if the persons' classes were known."""
        logits = self._by_class(params, self.classify(params)[1], HESSIAN)
        return self._complete(logits, self.priors(params))

    def _scores(self, params: Array, posterior: Array, slopes: list[Array]) -> tuple[Array, Array]:
        """The gradients ``g_c`` side by side, and the persons' scores."""
        owner, n_tastes = self.layout.owner, self.layout.n_tastes
        stacked = np.hstack([*slopes, self._trait_slopes])
        scores = stacked * posterior[:, owner]
        scores[:, n_tastes:] -= self._trait_slopes * self.priors(params)[:, owner[n_tastes:]]
        return stacked, scores

    def __call__(self, params: Array, order: int) -> Evaluation:
        loglikeobs, posterior = self.classify(params)
        parts = self._by_class(params, posterior, order) if order >= SCORE else []
        return self._combine(params, loglikeobs, posterior, parts, order)

    def _combine(
        self,
        params: Array,
        loglikeobs: Array,
        posterior: Array,
        parts: list[Evaluation],
        order: int,
    ) -> Evaluation:
        owner = self.layout.owner
        scores, hessian = np.empty((0, len(owner))), np.zeros((len(owner), len(owner)))
        if order >= SCORE:
            stacked, scores = self._scores(params, posterior, [at.score_obs for at in parts])
        if order >= HESSIAN:
            missing = self._covariance(stacked, posterior[:, owner], owner)
            hessian = missing - self._complete(parts, self.priors(params))
        return Evaluation(self.weights, loglikeobs, scores, hessian)
