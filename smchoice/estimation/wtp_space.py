"""Willingness-to-pay space, where utility is ``scale * (x @ w - price)``.

A coefficient vector has ``scale`` in the place of the price column, and ``w`` in the others.
"""

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation.constraints import Space
from smchoice.estimation.likelihood import SCORE, Evaluation


def to_preference_space(coefficients: Array, price: int | None, axis: int = 0) -> Array:
    """The marginal utilities. With ``price`` None the coefficients are those already."""
    if price is None:
        return coefficients
    coefficients = np.moveaxis(coefficients, axis, 0)
    beta = coefficients * coefficients[price]
    beta[price] = -coefficients[price]
    return np.moveaxis(beta, 0, axis)


def to_wtp_space(beta: Array, price: int | None) -> Array:
    """Undo `to_preference_space`."""
    if price is None:
        return beta
    coefficients = beta / -beta[price]
    coefficients[price] = -beta[price]
    return coefficients


def wtp_scales(scales: Array, price: int | None, beta: Array) -> Array:
    """Natural units of the coefficients, from those of the columns."""
    if price is None:
        return scales
    return np.where(np.arange(len(scales)) == price, scales, scales * abs(beta[price]))


def chain_rule(at: Evaluation, coefficients: Array, price: int, order: int) -> Evaluation:
    """Derivatives by ``scale`` and ``w``, from those by the marginal utilities."""
    if order < SCORE:
        return at
    is_w = np.arange(len(coefficients)) != price
    jacobian = np.eye(len(coefficients)) * coefficients[price]
    jacobian[:, price] = np.where(is_w, coefficients, -1)
    cross = np.outer(at.score * is_w, ~is_w)
    hessian = jacobian.T @ at.hessian @ jacobian + cross + cross.T
    return Evaluation(at.weights, at.loglikeobs, at.score_obs @ jacobian, hessian)


def in_preference_space(space: Space, price: int | None) -> tuple[Array, Array]:
    """What the constraints on the coefficients imply for the marginal utilities."""
    if price is None:
        return space.matrix, space.values
    is_scale = np.arange(len(space.scales)) == price
    on_w, values = space.implied(np.flatnonzero(~is_scale))
    on_scale, scale = space.implied([price])
    # R w = q is R beta + q beta_price = 0.
    matrix = np.vstack([np.insert(on_w, price, values, axis=1), -on_scale * is_scale])
    return matrix, np.append(0 * values, scale)
