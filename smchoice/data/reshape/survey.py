"""From a survey's two tables, its design and its answers, to long data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from smchoice.arrays import Array, members, segment_of, segment_sum, spread
from smchoice.data import columns
from smchoice.data.choice_data import name_tasks
from smchoice.data.limits import check_table_size, within_memory
from smchoice.data.reshape.survey_design import FIXED_VERSION, SurveyDesign, filled, read_codes
from smchoice.errors import ChoiceDataError, KeywordError, a_few, as_list, check_option, warn

SKIPPED, WOULD_BUY, WOULD_NOT_BUY = 0, 1, 2


@within_memory()
def join_design(
    design: Any,
    answers: Any,
    choice: Any,
    *,
    worst: Any = None,
    would_buy: Any = None,
    coded_as: str | None = None,
    fixed: bool = False,
    person: Any = None,
    version: Any = None,
    keys: Any = None,
    attributes: Any = None,
    labels: Any = None,
) -> pd.DataFrame:
    """Join a conjoint or MaxDiff survey's answers to the concepts that each person saw.

    Parameters
    ----------
    design : DataFrame
        A row for each concept: its version, task and number, then a level's code for each
        attribute. Version 0 holds the fixed tasks. Level 0 means that the attribute was not shown.
    answers : DataFrame
        A row for each person, with an id, the version, and a column for each task.
    choice : str, list or dict
        The columns that hold the chosen concept's number: a pattern with ``{}`` for the task's
        number, like ``"Q1_Random{}"``; the columns in the order of the tasks; or a dict from the
        tasks' numbers, which may leave some out. With J concepts, J + 1 is "none of these", and a
        blank or 0 is a skipped task.
    worst : str, list or dict, optional
        Likewise, the worst concept in best-worst data.
    would_buy : str, list or dict, optional
        Likewise, the answer to a dual response: 1 for would buy and 2 for would not.
    coded_as : {"position", "item"}
        Whether answers are positions in the task, or the codes of the design's one attribute.
        Nothing in the data tells, so with a single attribute or ``worst`` it must be given.
    fixed : bool
        Join the fixed (holdout) tasks in place of the others. They are numbered on from the
        others, so that the two results can be concatenated.
    person : str, optional
        The persons' ids. The default is the first column of ``answers``.
    version : str, optional
        The persons' versions. The default is the one column with "version" in its name.
    keys : list of str, optional
        The design's columns for version, task and concept; by default its first three. With two,
        everyone saw the same version.
    attributes : list or dict, optional
        Names in place of the design's headers: a list of all, or a dict from some headers.
    labels : dict, optional
        For an attribute's new name, its levels' labels: a list from code 1, or a dict from codes.

    Returns
    -------
    DataFrame
        The person's id, ``task``, ``alt`` (the concept's number), a 0/1 ``choice``, ``worst`` and
        ``would_buy`` if asked, the attributes as categoricals, and the other columns of
        ``answers``. After "none of these" no row is chosen: fit with ``outside_option=True``.
        ``attrs["n_skipped"]`` counts the tasks left out because an answer to them is missing.

    Warns
    -----
    UserWarning
        If tasks were skipped.

    Examples
    --------
    >>> data = smc.join_design(design, answers, "Q1_Random{}", would_buy="Q1_Random{}_none")
    >>> holdout = smc.join_design(design, answers, "Q1_Fixed{}", fixed=True)
    """
    plan, frame = SurveyDesign.read(design, keys, attributes), filled(answers)
    items = _items(plan, coded_as, worst is not None)
    asked = {"choice": choice, "worst": worst, "would_buy": would_buy}
    tasks = _task_numbers(plan, frame, choice, bool(fixed))
    sources = {k: _sources(frame, x, tasks, k) for k, x in asked.items() if x is not None}
    ids = _person_ids(frame, frame.columns[0] if person is None else person)
    versions = np.full(len(frame), FIXED_VERSION) if fixed else _versions(plan, frame, version, ids)

    given = {
        keyword: np.column_stack([read_codes(frame, x, f"{keyword}=", SKIPPED) for x in names])
        for keyword, names in sources.items()
    }
    if would_buy is not None:
        _check_dual_response(given["would_buy"], given["choice"], sources["would_buy"])
    is_answered = np.all([codes != SKIPPED for codes in given.values()], axis=0)
    who, which = np.nonzero(is_answered)
    if not len(who):
        raise ChoiceDataError(f"No task has all its answers, in {a_few(sources['choice'])}.")
    shown = _Shown(plan, ids[who], versions[who], np.array(tasks)[which])
    sets, used = shown.sets(), {ids.name}.union(*sources.values())
    rest = frame.loc[:, [name not in used for name in frame.columns]]
    n_columns = 3 + len(sources) + len(plan.codes) + rest.shape[1]
    n_rows = int(np.diff(plan.starts)[sets].sum())
    check_table_size(n_rows, n_columns, "Drop the answers' columns that you do not need.")

    rows, starts = members(plan.starts, sets)
    task, position = segment_of(starts), rows - spread(plan.starts[sets], starts) + 1
    first_task = max(plan.tasks(fixed=False), default=0) if fixed else 0
    long = {"task": first_task + shown.tasks[task], "alt": position}
    for keyword, codes in given.items():
        answer = codes[is_answered]
        if keyword == "would_buy":
            long[keyword] = (answer[task] == WOULD_BUY).astype(np.int64)
            continue
        marks = ((position if items is None else items[rows]) == answer[task]).astype(np.int64)
        may_be_none = items is None and len(given) == 1
        is_none = may_be_none & (answer == np.diff(starts) + 1)
        is_faulty = (segment_sum(marks, starts) != 1) & ~is_none
        shown.check_answers(is_faulty, answer, np.array(sources[keyword], object)[which], coded_as)
        long[keyword] = marks
    if worst is not None and (is_both := long["choice"] & long["worst"]).any():
        raise ChoiceDataError(
            f"The best is the worst too in {shown.name(task[is_both > 0])}. Blank those answers."
        )
    levels = {name: values.take(rows) for name, values in plan.levels(labels).items()}
    parts = [
        ids[who[task]].to_frame(),
        pd.DataFrame(long),
        pd.DataFrame(levels),
        rest.take(who[task]),
    ]
    result = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    if result.columns.has_duplicates:
        raise ChoiceDataError(
            f"The result would have two columns named "
            f"{a_few(result.columns[result.columns.duplicated()])}. Rename or drop the one in the "
            "answers, or rename the attribute with attributes=."
        )
    result.attrs["n_skipped"] = int((~is_answered).sum())
    if not is_answered.all():
        who, which = np.nonzero(~is_answered)
        skipped = name_tasks(pd.Index(np.array(tasks)[which], name="task"), ids[who])
        warn(f"Left out as skipped, with a blank or 0 for an answer: {skipped}.", UserWarning)
    return result


@dataclass(frozen=True)
class _Shown:
    """The tasks that were answered: whose each is, and its version and number in the design."""

    plan: SurveyDesign
    ids: pd.Index
    versions: Array
    tasks: Array

    def name(self, which: Array) -> str:
        return name_tasks(pd.Index(self.tasks[which], name="task"), self.ids[which])

    def sets(self) -> Array:
        """Their positions among the design's choice sets."""
        found = self.plan.sets.get_indexer(pd.MultiIndex.from_arrays([self.versions, self.tasks]))
        if (found < 0).any():
            raise ChoiceDataError(
                f"The design lacks {self.name(found < 0)} that were answered, in version "
                f"{a_few(np.unique(self.versions[found < 0]))}. Export the whole design, or blank "
                "those answers."
            )
        return found

    def check_answers(self, faulty: Array, answers: Array, names: Array, coded_as: Any) -> None:
        if faulty.any():
            advice = "Correct them, or blank them to skip those tasks."
            if coded_as is not None:
                advice += f" Is coded_as={coded_as!r} right?"
            raise ChoiceDataError(
                f"{a_few(pd.unique(names[faulty]), 3)} holds {a_few(np.unique(answers[faulty]))}, "
                f"which is not one concept that the design shows, in {self.name(faulty)}. {advice}"
            )


def _items(plan: SurveyDesign, coded_as: str | None, has_worst: bool) -> Array | None:
    """Each concept's item, if answers name items; None if they name positions."""
    if coded_as is None and (has_worst or len(plan.codes) == 1):
        raise KeywordError(
            "Say whether the answers are positions in the task, with coded_as='position', or "
            "items' numbers, with coded_as='item'. Nothing in the data tells."
        )
    check_option("coded_as", coded_as or "position", ["position", "item"])
    if coded_as == "item" and len(plan.codes) > 1:
        raise ChoiceDataError(
            f"coded_as='item' needs a design with one attribute, the item, not {a_few(plan.codes)}."
        )
    return next(iter(plan.codes.values())) if coded_as == "item" else None


def _task_numbers(plan: SurveyDesign, frame: pd.DataFrame, choice: Any, fixed: bool) -> list[int]:
    """The tasks to join. They must be all the design's, unless a dict picks some."""
    known = plan.tasks(fixed)
    if isinstance(choice, Mapping):
        for task in choice or [None]:
            check_option("task", task, known)
        return sorted(choice)
    if isinstance(choice, str):
        tasks = sorted(_matches(frame, choice, "choice"))
    else:
        tasks = list(range(1, len(as_list("choice=", choice)) + 1))
    if tasks != known:
        advice = "To join only some, give a dict from the tasks' numbers to the columns."
        if tasks == plan.tasks(not fixed):
            advice = f"If these are {'not ' * fixed}the fixed tasks, pass fixed={not fixed}."
        raise ChoiceDataError(
            f"choice= gives the tasks {a_few(tasks, 30)}, but the design's {'fixed ' * fixed}tasks "
            f"are {a_few(known, 30) or 'none'}. {advice}"
        )
    return tasks


def _matches(frame: pd.DataFrame, pattern: str, keyword: str) -> dict[int, Any]:
    """The columns that fit a pattern, by their tasks' numbers."""
    before, _, after = re.sub(r"\{\w*\}", "{}", pattern).partition("{}")
    shape = re.compile(rf"{re.escape(before)}(\d+){re.escape(after)}")
    found = [(int(m[1]), name) for name in frame if (m := shape.fullmatch(str(name).strip()))]
    if not found:
        columns.no_such_column(f"{before}1{after}", frame, f"{keyword}={pattern!r}")
    if len(dict(found)) < len(found):
        raise ChoiceDataError(f"{keyword}={pattern!r} fits two columns for one task. Drop one.")
    return dict(found)


def _sources(frame: pd.DataFrame, given: Any, tasks: list[int], keyword: str) -> list[Any]:
    """The column that holds the answer to each task."""
    if isinstance(given, str):
        given = _matches(frame, given, keyword)
    elif not isinstance(given, Mapping):
        given = dict(enumerate(as_list(f"{keyword}=", given), start=1))
    if absent := [task for task in tasks if task not in given]:
        raise ChoiceDataError(f"{keyword}= has no column for the task {a_few(absent)}.")
    return [given[task] for task in tasks]


def _person_ids(frame: pd.DataFrame, name: Any) -> pd.Index:
    ids = columns.column(frame, name, "person=")
    is_faulty = columns.is_missing(ids) | ids.duplicated().to_numpy()
    if is_faulty.any():
        raise ChoiceDataError(
            f"{name!r} must identify each person in the answers, but is missing or repeated in "
            f"the rows {a_few(frame.index[is_faulty])}. Correct them, or name the ids in person=."
        )
    ids = columns.plain(ids)
    is_whole = ids.dtype.kind == "f" and (ids % 1 == 0).all() and ids.abs().max() < 2**53
    return pd.Index(ids.astype(np.int64) if is_whole else ids)  # Blank rows had made them floats.


def _versions(plan: SurveyDesign, frame: pd.DataFrame, name: Any, ids: pd.Index) -> Array:
    """Each person's version; a blank is one that no design has."""
    known = plan.versions()
    if name is None:
        named = [x for x in frame.columns if "version" in str(x).casefold()]
        if len(known) == 1 and not named:
            return np.full(len(frame), known[0])
        if len(named) != 1:
            raise KeywordError(
                "Say which column of the answers holds the design's version, with version=. "
                f"They have {a_few(named or frame.columns, 10)}."
            )
        (name,) = named
    versions = read_codes(frame, name, "version=", blank=FIXED_VERSION)
    is_unknown = ~np.isin(versions, known)
    if is_unknown.any():
        raise ChoiceDataError(
            f"The design has no version {a_few(frame[name][is_unknown].unique())}, which {name!r} "
            f"holds for {ids.name} {a_few(ids[is_unknown])}. Its versions run from {min(known)} "
            f"to {max(known)}. Export the design that was fielded, or drop those persons."
        )
    return versions


def _check_dual_response(codes: Array, choices: Array, names: list[Any]) -> None:
    # In a file coded 1 and 0, every "no" would otherwise be left out as skipped.
    is_zero_one = ((codes == SKIPPED) & (choices != SKIPPED)).any() and codes.max() < WOULD_NOT_BUY
    if is_zero_one or codes.max() > WOULD_NOT_BUY:
        raise ChoiceDataError(
            f"The columns for would_buy=, {a_few(names, 2)}, must hold 1 for would buy and 2 for "
            f"would not, but hold {a_few(np.unique(codes))}, with 0 for a blank. Recode them."
        )
