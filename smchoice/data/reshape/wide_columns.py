"""Which columns of a wide table hold which attribute of which alternative."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from smchoice.data import text
from smchoice.data.table import column
from smchoice.errors import ChoiceDataError, a_few, did_you_mean

Sources = dict[Any, Any]  # For each alternative that has the attribute, its column.


class WideColumns:
    """Reads names such as ``ic.gc``, ``TRAIN_TT`` and ``price2`` as attribute and alternative.

    Attributes
    ----------
    labels : list
        The alternatives, as the columns' names and the result have them.
    codes : list
        The alternatives, as the choice column may have them.
    """

    def __init__(self, frame: pd.DataFrame, alts: Any, sep: str | None):
        self.frame = frame
        self.sep = r"[\W_]*" if sep is None else re.escape(sep)
        if not pd.api.types.is_list_like(alts):
            raise ChoiceDataError(
                f"alts={alts!r} must list the alternatives, as in ['car', 'bus'], or map the "
                "choice column's codes to them, as in {1: 'car', 2: 'bus'}."
            )
        self.codes = self.labels = sorted(alts, key=str) if isinstance(alts, set) else list(alts)
        if isinstance(alts, Mapping):
            self.labels = list(alts.values())
            if all(isinstance(x, str) for x in self.codes) and not any(
                isinstance(x, str) for x in self.labels
            ):
                self.codes, self.labels = self.labels, self.codes
        if not self.labels or len(set(map(text.spelling, self.labels))) < len(self.labels):
            raise ChoiceDataError(f"alts= must name each alternative once, not {self.labels}.")

    def attributes(self, varying: Any, taken: list[Any]) -> dict[Any, Sources]:
        """Each attribute's columns, from any form of ``varying``. ``taken`` have other uses."""
        if varying is None:
            found = self._split([name for name in self.frame.columns if name not in taken])
            return {stub: sources for stub, sources in found.items() if len(sources) > 1}
        if isinstance(varying, Mapping):
            return {name: self.sources(given, "varying=") for name, given in varying.items()}
        names = [varying] if isinstance(varying, str) else list(varying)
        whole = self._split([x for x in names if x in self.frame.columns and not self._match(x)])
        used = [name for sources in whole.values() for name in sources.values()]
        return {x: self.sources(x, "varying=") for x in names if x not in used} | whole

    def sources(self, given: Any, purpose: str) -> Sources:
        """One attribute's columns, from its stub, a list in the order of alts, or a mapping."""
        if isinstance(given, str):
            found = self._match(given)
            if not found:
                stubs = self._split(list(self.frame.columns))
                raise ChoiceDataError(
                    f"No column joins {given!r}, in {purpose}, to one of the alternatives "
                    f"{a_few(self.labels)}. {did_you_mean(given, stubs or self.frame.columns)} "
                    "Columns that are the same for all alternatives need no mention. For other "
                    f"names give a mapping, as in {{{self.labels[0]!r}: 'its column', ...}}."
                )
            return found
        if not isinstance(given, Mapping):
            if not pd.api.types.is_list_like(given) or len(given) != len(self.labels):
                raise ChoiceDataError(
                    f"{given!r}, in {purpose}, must list a column (or None) for each of "
                    f"{a_few(self.labels)}, or map alternatives to their columns."
                )
            # If the names say whose they are, they need not be in order.
            by_name, *_ = [*self._split([x for x in given if x is not None]).values(), {}]
            is_clear = len(by_name) == len(given)
            given = by_name if is_clear else dict(zip(self.labels, given, strict=True))
        label_of = dict(zip(self.codes, self.labels, strict=True)) | {x: x for x in self.labels}
        for alt, name in given.items():
            if alt not in label_of:
                advice = did_you_mean(alt, self.labels)
                raise ChoiceDataError(f"{alt!r}, in {purpose}, is not one of alts=. {advice}")
            if name is not None:
                column(self.frame, name, purpose)
        return {label_of[alt]: name for alt, name in given.items() if name is not None}

    def _spellings(self, label: Any) -> list[str]:
        """How an alternative may appear in a column's name: by its label, or else by its code."""
        code = self.codes[self.labels.index(label)]
        return [re.escape(text.spelling(x)) for x in dict.fromkeys([label, code])]

    def _match(self, stub: Any) -> Sources:
        """The columns whose names join the stub to an alternative, in either order."""
        part = re.escape(str(stub))
        # Only the names that hold the stub are worth matching against every alternative.
        near = {x: str(x).strip() for x in self.frame.columns if re.search(part, str(x), re.I)}
        found = {}
        for label in self.labels:
            patterns = [
                re.compile(rf"{part}{self.sep}{alt}[\])]?|{alt}{self.sep}{part}[\])]?", flags)
                for alt in self._spellings(label)
                for flags in (re.NOFLAG, re.IGNORECASE)
            ]
            matches = ([x for x, name in near.items() if each.fullmatch(name)] for each in patterns)
            names = next(filter(None, matches), [])
            if len(names) > 1:
                raise ChoiceDataError(
                    f"The columns {a_few(names)} could each be {stub!r} for {label!r}. Drop one, "
                    "pass sep=, or map each alternative to its column."
                )
            if names:
                found[label] = names[0]
        return found

    def _split(self, names: list[Any]) -> dict[Any, Sources]:
        """Sort whole column names by the stub that is left without their alternative."""
        patterns = []
        spellings = [(label, alt) for label in self.labels for alt in self._spellings(label)]
        for label, alt in sorted(spellings, key=lambda pair: -len(pair[1])):
            # Without a separator, "car" would be found in "career", and 1 in "x11".
            edge = r"(?<!\d)" if alt.isdigit() else r"(?<![^\W_])"
            shapes = [rf"(.*?[^\W_]){self.sep}{edge}{alt}[\])]?", rf"{alt}[\W_]+(.*[^\W_])[\])]?"]
            patterns += [(label, re.compile(shape, re.IGNORECASE)) for shape in shapes]
        found: dict[Any, Sources] = {}
        for name in names:
            for label, pattern in patterns:
                if match := pattern.fullmatch(str(name).strip()):
                    if found.setdefault(match[1], {}).setdefault(label, name) != name:
                        self._match(match[1])  # It explains the ambiguity.
                    break
        return found
