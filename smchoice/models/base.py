"""What every model shares: its two constructors, its data, and its saved form."""

import inspect
from dataclasses import asdict, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from smchoice import storage
from smchoice.arrays import Array
from smchoice.data import arrays as array_data
from smchoice.data.census import Census
from smchoice.data.choice_data import ChoiceData, Roles
from smchoice.data.describe import describe
from smchoice.data.formula import Design, Factor, Formula, capture_environment
from smchoice.data.identification import check_magnitudes
from smchoice.data.limits import within_memory
from smchoice.data.membership import add_traits
from smchoice.data.new_data import read_new
from smchoice.data.read import read_choices
from smchoice.data.sample import Sample, unit_weights
from smchoice.data.subset import check_choices_kept, subset_rows
from smchoice.data.table import as_frame, column
from smchoice.errors import ChoiceDataError, KeywordError, a_few, check_keywords, check_option
from smchoice.parallel import threads


class ChoiceModel:
    """A model of long choice data: one row for each alternative in each task.

    The constructor takes arrays, and `from_formula` the names of columns, for the same keywords.

    Parameters
    ----------
    endog : array_like
        Which rows were chosen, or the chosen label repeated on each task's rows.
    exog : array_like or DataFrame
        The variables. No intercept is added.
    task, person, alt, available, outside_option, weights, freq_weights, missing
        As in `from_formula`, with an array of one value a row in place of a column's name.
    **options
        The model's own keywords.
    """

    _title: ClassVar[str]
    # Whether tastes are shared over a person's tasks, which makes persons the likelihood's units.
    _by_person: ClassVar[bool] = False

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        task: Any = None,
        person: Any = None,
        alt: Any = None,
        available: Any = None,
        outside_option: Any = False,
        weights: Any = None,
        freq_weights: Any = None,
        missing: str = "raise",
        **options: Any,
    ):
        given = Roles(task, person, alt, available, outside_option, weights, freq_weights, missing)
        frame, roles, response, names = array_data.from_arrays(endog, exog, given)
        if np.ndim(options.get("wtp_space", "")) == 1:
            options["wtp_space"] = array_data.add_column(frame, options["wtp_space"], "price")
        self._build(None, Formula.of_columns(response, names), frame, roles, {}, options)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        task: Any = None,
        person: Any = None,
        alt: Any = None,
        available: Any = None,
        outside_option: Any = False,
        weights: Any = None,
        freq_weights: Any = None,
        missing: str = "raise",
        subset: Any = None,
        eval_env: Any = None,
        **options: Any,
    ) -> Self:
        """Create the model from a patsy formula and long data.

        Parameters
        ----------
        formula : str
            Such as ``"choice ~ brand + price"``. Without an outside option the intercept
            cancels and is left out, and so does the main effect in ``alt * income``.
        data : DataFrame
            One row for each alternative in each task, in any order.
        task : str
            The choice situation. With ``person``, its numbers may restart for each person.
        person : str, optional
            Who chose. Tastes stay the same over a person's tasks.
        alt : str, optional
            The alternative's label.
        available : str, optional
            False rows leave the choice set; their attributes may be missing.
        outside_option : bool or str
            True adds "none of these", of utility 0, to every task; ``task`` may then be left
            out, which gives the binary logit. A column's name flags explicit "none" rows.
        weights : str, optional
            Sampling weights. They make the sandwich the default covariance.
        freq_weights : str, optional
            Counts: the same as repeating the task, or the person where tastes are shared.
        missing : {"raise", "drop"}
            "drop" leaves out whole tasks that have a missing value.
        subset : array_like, optional
            The rows to use, as a mask or as index labels.
        eval_env : int or dict, optional
            Where the formula's functions are found: how many calls up, or by name.
        **options
            The model's own keywords.
        """
        namespace = capture_environment(eval_env)
        whole = as_frame(data)
        rows = None if subset is None else subset_rows(whole, subset)
        frame = whole if rows is None else whole.take(rows)
        parsed = Formula.parse(formula, frame, namespace)
        if parsed.response is None:
            raise ChoiceDataError(
                f"The formula needs a response: 'choice ~ {formula.strip('~ ')}'."
            )
        roles = Roles(task, person, alt, available, outside_option, weights, freq_weights, missing)
        model = cls.__new__(cls)
        model._build(formula, parsed, frame, roles, namespace, options)
        if rows is not None:
            check_choices_kept(model.choices, parsed.response, whole, rows)
        return model

    def _build(
        self,
        text: str | None,
        formula: Formula,
        frame: pd.DataFrame,
        roles: Roles,
        namespace: Any,
        options: dict[str, Any],
    ) -> None:
        frame = frame.copy()  # Later edits to the caller's arrays must change nothing.
        frame.index = frame.index.copy(deep=True)
        own = inspect.signature(self._specify).parameters
        check_keywords(options, [*own, *vars(roles), "subset", "eval_env"])
        for name, keyword in own.items():
            if keyword.default is keyword.empty and name not in options:
                raise KeywordError(f"{type(self).__name__} needs the keyword {name}=.")
        if options.get("wtp_space") is not None:
            formula.include(options["wtp_space"], frame)
        self._also_needed = self._prepare(frame, namespace, options)
        with within_memory(), threads():
            data, design = read_choices(frame, roles, formula, formula.response, self._also_needed)
            check_magnitudes(data, design.names)
        assert formula.response is not None
        self._adopt(text, formula.response, design, roles, data, Sample.of(data, self._by_person))
        self._specify(**options)

    def _adopt(
        self,
        formula: str | None,
        response: Factor,
        design: Design,
        roles: Roles,
        data: ChoiceData | None,
        sample: Sample,
    ) -> None:
        self.formula, self.response, self.design, self.roles = formula, response, design, roles
        self._choices, self.sample, self.nobs = data, sample, sample.n_tasks
        self.coefficient_names = design.names
        self._census: Census | None = None
        self._price: int | None = None
        self._name_parameters(design.names)

    def _prepare(self, frame: pd.DataFrame, namespace: Any, options: dict[str, Any]) -> list[Any]:
        """Before the data are read: which further columns the model's options need."""
        return []

    def _specify(self) -> None:
        """Take the model's own keywords. The signature says which there are."""

    def _options(self) -> dict[str, Any]:
        """The model's own state as plain data, for `_respecify`."""
        return {}

    def _respecify(self, options: dict[str, Any]) -> None:
        """Take back the saved `_options`. The data may have been removed."""
        self._specify(**options)

    def _use_wtp_space(self, price: str | None) -> None:
        """Put ``scale`` in the place of the price coefficient."""
        self.wtp_space = price
        if price is not None:
            positions = self.design.positions(price, "wtp_space=")
            if len(positions) > 1 or self.design.names[positions[0]] != price.strip():
                raise ChoiceDataError(f"wtp_space={price!r} must be a single numeric column.")
            self._price = positions[0]
            self.coefficient_names[self._price] = "scale"
            self._name_parameters(self.coefficient_names)

    def _name_parameters(self, names: list[str]) -> None:
        repeated = pd.Index(names)[pd.Index(names).duplicated()]
        if len(repeated):
            raise ChoiceDataError(f"Two parameters are named {a_few(repeated)}. Rename the column.")
        # statsmodels' tools look for the names here.
        self.data = SimpleNamespace(
            xnames=list(names), param_names=list(names), ynames=self.response.code
        )

    @property
    def exog_names(self) -> list[str]:
        """The names of all parameters."""
        return self.data.xnames

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self.data.ynames

    @property
    def choices(self) -> ChoiceData:
        """The validated estimation sample."""
        if self._choices is None:
            raise ChoiceDataError("This needs the estimation sample, which remove_data() dropped.")
        return self._choices

    @property
    def census(self) -> Census:
        """What the sample showed of the variables. It takes a pass, so it waits until asked."""
        if self._census is None:
            self._census = Census.of(self.choices, self.design, self._also_needed)
        return self._census

    def describe(self) -> pd.DataFrame:
        """Count the estimation sample, to check before a fit that it was read as you meant.

        Returns
        -------
        DataFrame
            Indexed by (variable, level). ``count`` is the number of persons, of tasks, of tasks
            of each set size, and of times that each alternative and each level of a categorical
            or 0/1 variable was offered. For those, ``chosen`` is how often it was chosen, and
            ``share`` is ``chosen / count``. Frequency weights count; sampling weights do not.
        """
        return describe(self.choices, self.design, self.sample)

    def _in_callers_order(self, values: Array) -> Array:
        source = self.choices.source
        return values[np.argsort(source)[np.count_nonzero(source < 0) :]]

    @property
    def endog(self) -> Array:
        """Whether each row in use was chosen, in the caller's order."""
        data = self.choices
        return self._in_callers_order(np.bincount(data.choices, minlength=data.n_rows) * 1.0)

    @property
    def exog(self) -> Array:
        """The design's rows in use, in the caller's order."""
        return self._in_callers_order(self.choices.x.T)

    @cached_property
    def _weights(self) -> Array:
        return unit_weights(self.choices, self._by_person)[0]

    @cached_property
    def _counts(self) -> Array:
        return unit_weights(self.choices, self._by_person)[1]

    def _read(self, data: Any, with_response: bool = False, **arrays: Any) -> ChoiceData:
        """New data, read as the estimation sample was; None is that sample."""
        check_keywords(arrays, [*array_data.ARRAY_ROLES, *["membership"] * bool(self._also_needed)])
        if data is None:
            if arrays:
                raise ChoiceDataError(f"{next(iter(arrays))}= describes new data. Pass them too.")
            return self.choices
        if self.formula is None and isinstance(data, np.ndarray | list):
            data = array_data.exog_frame(data, self.design.variables)
        frame = as_frame(data)
        frame = frame.rename(columns=str) if self.formula is None else frame
        if "membership" in arrays:
            add_traits(frame, arrays.pop("membership"), self._also_needed)
        named = {role: name for role, name in arrays.items() if isinstance(name, str)}
        for role, name in named.items():
            column(frame, name, f"{role}=")
        unnamed = {role: values for role, values in arrays.items() if role not in named}
        roles = array_data.add_roles(frame, replace(self.roles, **named), unnamed)
        with within_memory(), threads():
            return read_new(
                frame,
                roles,
                self.design,
                self.response if with_response else None,
                self.sample.largest_set,
                self._also_needed,
                self.sample.tasks_restart,
            )

    def _notes(self) -> list[str]:
        """What a summary should say about the data and the formula."""
        notes = self.sample.notes()
        for label in self.response.outside_labels or []:
            notes.append(f"The response {label!r} is read as 'none of these', not as unanswered.")
        if self.design.cancelled:
            notes.append(
                f"Left out, as it cancels within tasks: {', '.join(self.design.cancelled)}."
            )
        return notes

    def _copy(self, **changes: Any) -> Self:
        """A copy that shares the data, with some attributes changed."""
        model = type(self).__new__(type(self))
        vars(model).update(vars(self) | changes)
        return model

    def __copy__(self) -> Self:
        return self._copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._copy()

    def _with_data(self, data: ChoiceData | None) -> Self:
        """The same specification on other rows of the same design, or on none."""
        sample = self.sample if data is None else Sample.of(data, self._by_person)
        census = self.census if data is None else self._census
        model = self._copy(_choices=data, sample=sample, nobs=sample.n_tasks, _census=census)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(model, name)
        return model

    @property
    def _public_name(self) -> str:
        return next(c.__name__ for c in type(self).__mro__ if c.__module__.startswith("smchoice."))

    def _state(self) -> dict[str, Any]:
        return {
            "formula": self.formula,
            "response": self.response.state(),
            "design": self.design.state(),
            "roles": asdict(self.roles),
            "data": None if self._choices is None else self._choices.state(),
            "sample": asdict(self.sample),
            "also_needed": self._also_needed,
            "census": asdict(self.census) if self._choices is None else None,
            "options": self._options(),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.reduce(self._public_name, self._state())

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Any:
        """The model, or its results, from the saved state. No formula is evaluated."""
        model = cls.__new__(cls)
        model._also_needed = state["also_needed"]
        model._adopt(
            state["formula"],
            Factor(**state["response"]),
            Design.from_state(state["design"]),
            Roles(**state["roles"]),
            state["data"] and ChoiceData.from_state(state["data"]),
            Sample(**state["sample"]),
        )
        if not state["data"]:
            traits = state["also_needed"]
            model._census = Census(**state.get("census") or asdict(Census(traits, traits, {}, [])))
        model._respecify(state["options"])
        return model._restore_results(state["fit"]) if "fit" in state else model

    def _restore_results(self, state: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _vector(self, params: Any, keyword: str = "params") -> Array:
        """Parameters as an array. A Series or a dict is matched by name."""
        names = self.exog_names
        if isinstance(params, dict) or (
            isinstance(params, pd.Series) and params.index.dtype.kind != "i"
        ):
            for name in dict(params):
                check_option(keyword, name, names)
            absent = [name for name in names if name not in params]
            if absent:
                raise ChoiceDataError(f"{keyword} has no value for {a_few(absent)}.")
            params = [params[name] for name in names]
        vector = np.array(params, dtype=float, ndmin=1)
        if vector.shape != (len(names),):
            raise ChoiceDataError(
                f"{keyword} has {vector.size} values for {len(names)} parameters: "
                f"{a_few(names, 20)}."
            )
        return vector
