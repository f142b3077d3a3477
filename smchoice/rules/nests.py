"""The tree of nests: reading ``nests=``, and what its parameters are called and stand for."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array, starts_of
from smchoice.data.choice_data import ChoiceData
from smchoice.data.text import locate, spelling
from smchoice.errors import ChoiceDataError, a_few, as_list, check_option, did_you_mean
from smchoice.rules.labels import locate_rows, outside_label

MAX_NESTS = 200
# In place of a nest's position, or of its lambda's. Tables by nest end with an entry for it.
ROOT = -1


def read_nests(
    data: ChoiceData, nests: Any, shared_lambda: Any = False, may_cross: bool = False
) -> dict[str, Any]:
    """The keywords of `Nests`, checked against the data and in the data's own labels."""
    check_option("shared_lambda", shared_lambda, [True, False])
    if data.alts is None or data.alt_labels is None:
        raise ChoiceDataError("Nests are made of labels: name the labels' column with alt=.")
    if not isinstance(nests, Mapping) or not nests:
        raise ChoiceDataError(
            "nests= must give each nest's name and its alternatives, as in "
            "{'ground': ['train', 'bus', 'car']}."
        )
    unavailable = data.frame[data.roles.alt].iloc[data.unavailable].unique()
    known = list(dict.fromkeys([*data.alt_labels, *unavailable]))
    options = {
        "nests": _checked(nests, known, set()),
        "shared_lambda": bool(shared_lambda),
        "outside": outside_label(data),
    }
    for label, holders in Nests(**options).holders.items():
        if len(holders) > 1 and not may_cross:
            raise ChoiceDataError(
                f"{label!r} is listed in the nest {holders[0]!r} and again in {holders[1]!r}. "
                "An alternative belongs to one nest at most, except in a CrossNestedLogit."
            )
    return options


def _checked(nests: Mapping[Any, Any], known: list[Any], names: set[str]) -> dict[str, list[Any]]:
    """Each nest as a list of labels, and last a dict of its own nests; ``names`` are taken."""
    checked = {}
    for nest, given in nests.items():
        is_of_nests = isinstance(given, Mapping) and all(
            isinstance(value, str) or np.iterable(value) for value in given.values()
        )
        members = [given] if is_of_nests else as_list(f"the nest {nest!r}", given)
        if all(isinstance(x, Mapping) and not x for x in members) or str(nest) in names:
            raise ChoiceDataError(f"The nest {nest!r} is empty, or has the name of another.")
        names.add(str(nest))
        if len(names) > MAX_NESTS:
            raise ChoiceDataError(f"There are more nests than the limit of {MAX_NESTS}.")
        labels = _known_labels([x for x in members if not isinstance(x, Mapping)], nest, known)
        labels = sorted(labels, key=str) if isinstance(given, set) else labels
        inner: dict[str, list[Any]] = {}
        for member in members:
            inner |= _checked(member, known, names) if isinstance(member, Mapping) else {}
        checked[str(nest)] = labels + [inner] * bool(inner)
    return checked


def _known_labels(labels: list[Any], nest: Any, known: list[Any]) -> list[Any]:
    found = locate([x if pd.api.types.is_hashable(x) else str(x) for x in labels], known)
    if (found < 0).any():
        label = labels[found.argmin()]
        advice = did_you_mean(label, known)
        if isinstance(label, list | set):
            advice = f"A nest within a nest needs a name, as in {{'inner': {label!r}}}."
        raise ChoiceDataError(
            f"{label!r}, in the nest {nest!r}, is not an alternative in the data. {advice}"
        )
    if len(set(found)) < len(found):
        twice = known[np.bincount(found).argmax()]
        raise ChoiceDataError(f"{twice!r} is listed twice in the nest {nest!r}. List it once.")
    return [known[k] for k in found]


def _walk(nests: dict[str, list[Any]], above: list[str]) -> Iterator[tuple[list[str], list[Any]]]:
    """Each nest's path from the root and its own labels, followed by the nests within it."""
    for name, members in nests.items():
        yield [*above, name], [x for x in members if not isinstance(x, dict)]
        if isinstance(members[-1], dict):
            yield from _walk(members[-1], [*above, name])


class Nests:
    """A tree of nests, in which an alternative may hang from several.

    A *link* ties an alternative to a nest, with an allocation. The last link ties every
    alternative that is not listed to the root. The parameters are the lambdas, then the alphas.

    Parameters
    ----------
    nests, shared_lambda
        From `read_nests`.
    outside : label or None
        The outside option's label in ``nests``, since new data may label it otherwise.

    Attributes
    ----------
    paths, members : dict
        For each nest, the nests from the root down to it, and the labels directly in it. A nest
        comes just before those within it, and this order gives its position.
    holders : dict
        For each label, its nests.
    lambdas : dict
        The parameter of each nest that has two members or more.
    ancestors : ndarray, shape (depth + 1, nests + 1)
        Each nest's ancestor at each depth, from the root's; below its own depth, itself.
    lambda_of : ndarray
        The position of each nest's lambda. A nest without one takes its parent's.
    link_starts, nest_of : ndarray
        Where each label's links start, and each link's nest.
    by_params, constant : ndarray
        The links' allocations are ``by_params @ params + constant``.
    """

    def __init__(self, nests: dict[str, list[Any]], shared_lambda: bool, outside: Any):
        self.given, self.outside = nests, outside
        self.paths = {path[-1]: path for path, _ in _walk(nests, [])}
        self.members = {path[-1]: labels for path, labels in _walk(nests, [])}
        self.holders: dict[Any, list[str]] = {}
        for nest, labels in self.members.items():
            for label in labels:
                self.holders.setdefault(label, []).append(nest)
        parents = [path[-2] for path in self.paths.values() if len(path) > 1]
        self.lambdas = {
            nest: "lambda" if shared_lambda else f"lambda.{nest}"
            for nest, labels in self.members.items()
            if len(labels) + parents.count(nest) > 1
        }
        self.lambda_names = list(dict.fromkeys(self.lambdas.values()))

        position = {nest: k for k, nest in enumerate(self.paths)}
        depth = max(map(len, self.paths.values()))
        self.ancestors = np.full((depth + 1, len(position) + 1), ROOT)
        self.lambda_of = np.full(len(position) + 1, ROOT)
        for k, path in enumerate(self.paths.values()):
            self.ancestors[1:, k] = [position[nest] for nest in path] + [k] * (depth - len(path))
            self.lambda_of[k] = locate([self.lambda_over(path)], self.lambda_names)[0]

        self.links = [(label, nest) for label, nests in self.holders.items() for nest in nests]
        self.link_starts = starts_of(np.array([*map(len, self.holders.values()), 1]))
        self.nest_of = np.array([*(position[nest] for _, nest in self.links), ROOT])
        self._allocate()

    def _allocate(self) -> None:
        """An alternative's last link gets what its other links leave."""
        sizes = np.diff(self.link_starts)
        last = np.repeat(self.link_starts[1:] - 1, sizes)
        self.constant = 1.0 * (last == np.arange(len(last)))
        free = np.flatnonzero(self.constant == 0)
        self.alpha_names = ["alpha.{}.{}".format(*self.links[k]) for k in free]
        self.equal_alphas = 1 / np.repeat(sizes, sizes)[free]
        columns = len(self.lambda_names) + np.arange(len(free))
        self.by_params = np.zeros((len(last), len(self.lambda_names) + len(free)))
        self.by_params[free, columns], self.by_params[last[free], columns] = 1, -1

    def lambda_over(self, path: list[str]) -> str | None:
        """The lambda that holds at the end of a path; None for the root's, which is 1."""
        return next((self.lambdas[nest] for nest in path[::-1] if nest in self.lambdas), None)

    def allocations(self, params: Array) -> Array:
        """Each link's share of its alternative."""
        shares = self.by_params @ params + self.constant
        return np.where(np.abs(shares) < 1e-12, 0.0, shares)  # 1 - 0.7 - 0.3 is not quite 0.

    def label_positions(self, data: ChoiceData) -> Array:
        """Each row's position in ``holders``, or one past the end if it is not listed."""
        purpose = "A nested logit finds each row's nest"
        found = locate_rows(data, list(self.holders), self.outside, purpose)
        return np.where(found < 0, len(self.holders), found)

    def features(self) -> dict[str, str]:
        """What each parameter stands for, whatever the nests are called."""

        def described(nest: str) -> str:
            below = {x for n, path in self.paths.items() if nest in path for x in self.members[n]}
            return f"a nest of {sorted(map(spelling, below))}"

        features = {
            name: "; ".join(described(nest) for nest, own in self.lambdas.items() if own == name)
            for name in self.lambda_names
        }
        crossed = [label for label, nests in self.holders.items() for _ in nests[1:]]
        texts = [f"{spelling(label)} in several nests" for label in crossed]
        return features | dict(zip(self.alpha_names, texts, strict=True))

    def drawn(self) -> list[str]:
        """The tree, as lines of a summary."""
        lines = ["Nests. Any other alternative stands alone."]
        for nest, path in self.paths.items():
            labels = f": {a_few(self.members[nest], 12)}" if self.members[nest] else ""
            lines.append(f"{'|  ' * (len(path) - 1)}+- {nest}{labels}")
        if len(self.ancestors) > 2:
            lines.append("Every lambda is relative to the root, not to its parent.")
        if self.alpha_names:
            lines.append("An alternative's last nest has the allocation that its alphas leave.")
        return lines
