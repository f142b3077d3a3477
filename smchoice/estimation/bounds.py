"""Maximising within linear bounds, by the active-set method (Nocedal and Wright 2006, 16.5)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.errors import ChoiceDataError
from smchoice.estimation.constraints import Space
from smchoice.estimation.likelihood import SCORE, Evaluation, Likelihood
from smchoice.estimation.optimiser import Optimum, Search, maximise

NEAR = 0.03  # A search that presses on a bound from this close is put on it.
INSIDE = 1e-4  # How far within a bound the likelihood's slope is judged: on it, it may have none.
MOST_RELEASES = 2  # Of each bound, so that a search cannot cycle.


class Bounds(NamedTuple):
    """``matrix @ params >= lowest``, in units of order one; ``meanings`` complete "must keep"."""

    matrix: Array
    lowest: Array
    meanings: list[str]

    def slack(self, params: Array) -> Array:
        """How far within each bound the parameters are."""
        return self.matrix @ params - self.lowest

    def can_move(self, space: Space) -> Array:
        """Which bounds the space does not settle."""
        return np.abs(self.matrix @ space.basis).max(axis=1, initial=0) > 1e-10

    def reached(self, params: Array, space: Space) -> Array:
        """The bounds that the parameters are on, but for those that the constraints settle."""
        return np.flatnonzero((np.abs(self.slack(params)) < 1e-9) & self.can_move(space))

    def holding(self, held: list[int] | Array, space: Space) -> Space:
        """The space with these bounds as equalities."""
        return space.where(self.matrix[held], self.lowest[held]) if len(held) else space

    def enter(self, start: Array, space: Space) -> tuple[Array, list[int]]:
        """A point of the space within the bounds, near the start, and the bounds that it is on."""
        held: list[int] = []
        while True:
            face = self.holding(held, space)
            start = face.nearest(start)
            slack = self.slack(start)
            slack[~self.can_move(face) & (slack > -1e-9)] = np.inf
            if slack.min(initial=np.inf) > 1e-9:
                return start, held
            worst = int(slack.argmin())
            if not self.can_move(face)[worst]:
                raise ChoiceDataError(f"The constraints must keep {self.meanings[worst]}.")
            held.append(worst)


class _Pressed(Exception):
    """Stops a search at these parameters, to hold this bound."""


def maximise_within(
    likelihood: Likelihood, start: Array, search: Search, bounds: Bounds, tolerance: float = 1e-7
) -> Optimum:
    """Like `maximise`. Hold each bound that the search presses on, and release it if that gains."""
    if not len(bounds.lowest):
        return maximise(likelihood, start, search, tolerance)
    start, held = bounds.enter(start, search.space)
    releases, is_crossed, n_steps = np.zeros(len(bounds.lowest)), np.zeros(len(bounds.lowest)), 0

    def within(params: Array, order: int) -> Evaluation:
        is_outside = bounds.slack(params) < -1e-9
        is_crossed[is_outside] = True
        return nowhere(len(params)) if is_outside.any() else likelihood(params, order)

    def after_step(params: Array) -> None:
        nonlocal n_steps
        n_steps += 1
        if search.callback is not None:
            search.callback(params)
        # After a release the maximum is known to lie inside, though it may be close.
        closeness = np.where(is_crossed, bounds.slack(params) / (NEAR * 0.03**releases), np.inf)
        is_crossed[:] = False
        if closeness.min() < 1:
            raise _Pressed(params, int(closeness.argmin()))

    while True:
        left = None if search.maxiter is None else max(search.maxiter - n_steps, 0)
        on_face = replace(
            search, space=bounds.holding(held, search.space), maxiter=left, callback=after_step
        )
        try:
            optimum = maximise(within, start, on_face, tolerance)
        except _Pressed as pressed:
            params, bound = pressed.args
            moved = bounds.holding([*held, bound], search.space).nearest(params)
            if np.isfinite(within(moved, SCORE).loglike):
                start, held = moved, [*held, bound]
            else:
                start, releases[bound] = params, releases[bound] + 1
            continue
        for bound in [k for k in held if releases[k] < MOST_RELEASES]:
            others = [k for k in held if k != bound]
            basis = bounds.holding(others, search.space).basis
            inwards = basis @ (bounds.matrix[bound] @ basis)
            inwards /= bounds.matrix[bound] @ inwards
            start = optimum.params + INSIDE * inwards
            at = within(start, SCORE)
            noise = np.sqrt(np.sum(at.weights * (at.score_obs @ inwards) ** 2))
            if at.score @ inwards > max(tolerance * noise, 1e-6):  # A score test.
                held, releases[bound] = others, releases[bound] + 1
                break
        else:
            return optimum._replace(iterations=n_steps)


def nowhere(size: int) -> Evaluation:
    """The likelihood outside its range."""
    return Evaluation(np.ones(1), np.full(1, -np.inf), np.zeros((1, size)), np.zeros((size, size)))


def refit_within(likelihood: Likelihood, start: Array, search: Search, bounds: Bounds) -> Optimum:
    """A nearby maximum, as a profile needs, which may well ask for a space past the bounds."""
    try:
        return maximise_within(likelihood, start, search, bounds, tolerance=1e-3)
    except ChoiceDataError:
        return Optimum(start, nowhere(len(start)), False, 0)
