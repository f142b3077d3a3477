"""Part-worths that mean the same under any coding, on which the default prior is put.

Dummies that are independent of each other make the base level vary less than the rest. So the
prior is put on orthonormal contrasts of an attribute's levels instead: the centred part-worths
are then exchangeable. As in an analysis of variance, each term is also measured from the terms
that it contains, so that a constant belongs to the average product and not to the base product.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from smchoice.arrays import Array
from smchoice.data.formula import Design


class Attribute(NamedTuple):
    """Directions in the space of coefficients, as columns, that share one scale."""

    factors: frozenset[str]
    directions: Array
    is_exchangeable: bool = False


def _attributes(design: Design, names: list[str], pooled: list[str]) -> Iterator[Attribute]:
    """One for each term, over those of its columns that are ``pooled``."""
    axes = dict(zip(names, np.eye(len(names)), strict=True))
    for term in design.terms:
        if not (own := [name for name in term.columns if name in pooled]):
            continue
        columns = np.column_stack([axes[name] for name in own])
        factors = frozenset(term.recipes[0])
        levels = design.factors[term.name].levels if term.name in design.factors else None
        if levels is None or own != term.columns or len(own) < len(levels) - 1:
            yield Attribute(factors, columns)
            continue
        coding = design.coding(term.name)[1]
        if len(own) == len(levels):  # A dummy for every level holds the constant too.
            yield Attribute(frozenset(), columns @ np.linalg.solve(coding, np.ones((len(own), 1))))
        else:
            coding = coding - coding.mean(axis=0)
        yield Attribute(factors, columns @ np.linalg.pinv(coding) @ helmert(len(levels)).T, True)


def attribute_basis(
    design: Design, names: list[str], pooled: list[str], second: Array
) -> tuple[Array, Array]:
    """A basis for the coefficients ``names``, and for each of its columns the attribute's number.

    Independent standard normals on an attribute's columns give the difference in utility between
    two alternatives a variance of 1.

    Parameters
    ----------
    pooled : list of str
        The coefficients that may be combined with each other. The rest each stand alone.
    second : ndarray
        The second moments of the coefficients' columns, as differences between alternatives.
    """
    attributes = list(_attributes(design, names, pooled))
    basis, numbers = np.diag(np.diag(second) ** -0.5), np.arange(len(names))
    places = (k for k, name in enumerate(names) if name in pooled and name in design.names)
    for factors, directions, is_exchangeable in attributes:
        if contained := [other.directions for other in attributes if other.factors < factors]:
            lower = np.hstack(contained)
            directions = directions - lower @ np.linalg.solve(
                lower.T @ second @ lower, lower.T @ second @ directions
            )
        if not is_exchangeable:
            whitener = np.linalg.inv(np.linalg.cholesky(directions.T @ second @ directions))
            directions = directions @ whitener.T
        own = [next(places) for _ in directions.T]
        basis[:, own] = directions / np.sqrt(np.trace(directions.T @ second @ directions))
        numbers[own] = own[0]
    return basis, np.unique(numbers, return_inverse=True)[1]
