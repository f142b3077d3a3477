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
    """Directions in the space of coefficients, as columns, that share one scale.

    They take the ``places`` in the basis.
    """

    factors: frozenset[str]
    places: list[int]
    directions: Array
    is_exchangeable: bool = False


def _attributes(design: Design, names: list[str], pooled: list[str]) -> Iterator[Attribute]:
    """One for each term, over those of its columns that are ``pooled``."""
    for term in design.terms:
        if not (own := [name for name in term.columns if name in pooled]):
            continue
        places, factors = list(map(names.index, own)), frozenset(term.recipes[0])
        columns = np.eye(len(names))[:, places]
        levels = design.factors[term.name].levels if term.name in design.factors else None
        if levels is None or own != term.columns or len(own) < len(levels) - 1:
            yield Attribute(factors, places, columns)
            continue
        coding = design.coding(term.name)[1]
        if len(own) == len(levels):  # A dummy for every level holds the constant too.
            constant = columns @ np.linalg.solve(coding, np.ones((len(own), 1)))
            yield Attribute(frozenset(), [places.pop()], constant)
        else:
            coding = coding - coding.mean(axis=0)
        contrasts = columns @ np.linalg.pinv(coding) @ helmert(len(levels)).T
        yield Attribute(factors, places, contrasts, True)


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
    basis = np.diag(np.where(np.diag(second) > 0, np.diag(second), 1) ** -0.5)
    numbers = np.arange(len(names))
    for factors, own, directions, is_exchangeable in attributes:
        if contained := [other.directions for other in attributes if other.factors < factors]:
            lower = np.hstack(contained)
            directions = directions - lower @ np.linalg.solve(
                lower.T @ second @ lower, lower.T @ second @ directions
            )
        if not is_exchangeable:
            whitener = np.linalg.inv(np.linalg.cholesky(directions.T @ second @ directions))
            directions = directions @ whitener.T
        basis[:, own] = directions / np.sqrt(np.trace(directions.T @ second @ directions))
        numbers[own] = own[0]
    return basis, np.unique(numbers, return_inverse=True)[1]
