"""What every model shares: its two constructors, its data, and its saved form."""

import copy
import inspect
from functools import cached_property
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from smchoice import storage
from smchoice.arrays import Array
from smchoice.data import arrays as array_data
from smchoice.data.choice_data import ChoiceData, Roles
from smchoice.data.describe import describe
from smchoice.data.formula import Formula, capture_environment
from smchoice.data.interactions import Pairs
from smchoice.data.sample import unit_weights
from smchoice.data.study import Study
from smchoice.data.subset import check_choices_kept, subset_rows
from smchoice.data.table import as_frame
from smchoice.data.traits import parse_traits
from smchoice.errors import ChoiceDataError, KeywordError, a_few, check_keywords, check_option
from smchoice.parallel import threads
from smchoice.rules.base import ChoiceRule
from smchoice.rules.logit import LogitRule
from smchoice.specification import Specification
from smchoice.tastes.common import CommonLikelihood
from smchoice.utility.base import Utility
from smchoice.utility.compose import compose, names_the_scale
from smchoice.utility.linear import LinearUtility
from smchoice.utility.ordered import read_ordered, with_steps

# Parts that not every model can be combined with.
OFFERED_BY = {
    "random": "MixedLogit, HierarchicalLogit and LatentClassLogit",
    "ordered": "MixedLogit, HierarchicalLogit and LatentClassLogit",
    "correlated": "a model with random=",
    "means": "MixedLogit and HierarchicalLogit; latent classes take membership=",
    "nests": "NestedLogit, CrossNestedLogit and MixedLogit",
}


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
    response, worst, best_worst, would_buy
        Likewise.
    **options
        The model's own keywords.

    Attributes
    ----------
    utility_class, rule_class : type
        The first two of the model's three parts, which a subclass may replace with its own. The
        third, its tastes, is what the public models differ in.
    """

    title: ClassVar[str]
    results_class: ClassVar[type]
    utility_class: ClassVar[type[Utility]] = LinearUtility
    rule_class: ClassVar[type[ChoiceRule]] = LogitRule
    # Whether tastes are shared over a person's tasks, which makes persons the likelihood's units.
    _by_person: ClassVar[bool] = False
    interactions: Pairs = ()  # Those that are parts of a random coefficient.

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
        response: str = "choice",
        worst: Any = None,
        best_worst: str = "sequential",
        would_buy: Any = None,
        **options: Any,
    ):
        given = Roles(
            task,
            person,
            alt,
            available,
            outside_option,
            weights,
            freq_weights,
            missing,
            response,
            worst,
            best_worst,
            would_buy,
        )
        if options.pop("parameters", None):
            raise ChoiceDataError("parameters= are names in a formula. Use from_formula.")
        frame, roles, y, names = array_data.from_arrays(endog, exog, given)
        if np.ndim(options.get("wtp_space", "")) == 1:
            options["wtp_space"] = array_data.add_column(frame, options["wtp_space"], "price")
        self._build(None, Formula.of_columns(y, names), frame, roles, {}, options)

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
        response: str = "choice",
        worst: Any = None,
        best_worst: str = "sequential",
        would_buy: Any = None,
        parameters: Any = None,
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
        response : {"choice", "counts", "shares"}
            What the response holds: the chosen row; how many chose each row; or points or
            fractions, which are rescaled to sum to 1 and make the sandwich the default covariance.
        worst : str, optional
            For best-worst data (MaxDiff): marks the worst, as the response marks the best.
        best_worst : {"sequential", "paired"}
            The worst is chosen from what the best leaves, or both are chosen as a pair.
        would_buy : str, optional
            For dual-response None: whether the alternative chosen would really be bought. The
            model then has an outside option.
        parameters : dict, optional
            Names in the formula that are estimated, with their starts, as in
            ``"choice ~ boxcox(time, power)"`` with ``{"power": 1}``.
        subset : array_like, optional
            The rows to use, as a mask or as index labels.
        eval_env : int or dict, optional
            Where the formula's functions are found: how many calls up, or by name.
        **options
            The model's own keywords, and these two. ``scale="~ source"`` multiplies utility by the
            exponential of that formula, whose variables are constant within tasks. With
            ``wtp_space="price"`` utility is ``scale * (x'w - price)``.
        """
        namespace = capture_environment(eval_env)
        whole = as_frame(data)
        rows = None if subset is None else subset_rows(whole, subset)
        frame = whole if rows is None else whole.take(rows)
        parsed = Formula.parse(formula, frame, namespace, parameters)
        if parsed.response is None:
            raise ChoiceDataError(
                f"The formula needs a response: 'choice ~ {formula.strip('~ ')}'."
            )
        roles = Roles(
            task,
            person,
            alt,
            available,
            outside_option,
            weights,
            freq_weights,
            missing,
            response,
            worst,
            best_worst,
            would_buy,
        )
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
        keywords = inspect.signature(self._read_keywords).parameters
        own = {name: p for name, p in keywords.items() if p.kind == p.KEYWORD_ONLY}
        shared = ["wtp_space", "scale", "parameters", "subset", "eval_env"]
        shared += ["ordered"] * ("random" in own)
        for name in options.keys() & OFFERED_BY.keys() - {*own, *shared}:
            raise KeywordError(f"There is no keyword {name!r} here: it is for {OFFERED_BY[name]}.")
        check_keywords(options, [*own, *shared, *vars(roles)])
        for name, keyword in own.items():
            if keyword.default is keyword.empty and name not in options:
                raise KeywordError(f"{type(self).__name__} needs the keyword {name}=.")
        frame = frame.copy()  # Later edits to the caller's arrays must change nothing.
        frame.index = frame.index.copy(deep=True)
        self._utility_options = self._read_utility(formula, frame, namespace, options)
        traits = self._trait_formulas(frame, namespace, options)
        with threads():
            self.study = Study.learn(text, formula, traits, frame, roles, self._by_person)
        if (ordered := options.pop("ordered", None)) is not None:
            steps = read_ordered(ordered, self.design, frame)
            self._utility_options["ordered"] = list(steps)
        self._utility = compose(self.utility_class, self.design, **self._utility_options)
        if ordered is not None:
            random = self._default_random() if options.get("random") is None else options["random"]
            options["random"] = with_steps(random, steps, self.design)
        self._assemble(self._read_keywords(**options))

    def _default_random(self) -> list[str]:
        """The coefficients that vary where ``random=`` is left out."""
        return []

    def _read_utility(
        self, formula: Formula, frame: pd.DataFrame, namespace: Any, options: dict[str, Any]
    ) -> dict[str, Any]:
        """Take the utility's keywords. What the formula does not then hold goes to `compose`."""
        wtp_space, scale = options.pop("wtp_space", None), options.pop("scale", None)
        if wtp_space is not None:
            formula.include(wtp_space, frame)
        if scale is not None:
            formula.scale_by(parse_traits(scale, "scale", frame, namespace))
        return {"wtp_space": wtp_space, "random_scale": names_the_scale(options.get("random"))}

    def _trait_formulas(
        self, frame: pd.DataFrame, namespace: Any, options: dict[str, Any]
    ) -> tuple[str, list[Formula]] | None:
        """Before the data are read: the keyword for the persons' traits, and its formulas."""
        return None

    def _read_keywords(self, *_: Any, **__: Any) -> dict[str, Any]:
        """Check the model's own keywords, which the signature lists, against the data.

        The result is plain data. It is saved, so its keys never change.
        """
        return {}

    def _assemble(self, options: dict[str, Any], rule: ChoiceRule | None = None) -> None:
        """Put the parts together, from what `_read_keywords` gave. The data may be gone."""
        self._options, self.specification = (
            options,
            Specification(self._utility, rule or self.rule_class()),
        )
        self._name_parameters(self.specification.names)

    def _name_parameters(self, names: list[str]) -> None:
        repeated = pd.Index(names)[pd.Index(names).duplicated()]
        if len(repeated):
            raise ChoiceDataError(f"Two parameters are named {a_few(repeated)}. Rename the column.")
        # statsmodels' tools look for the names here.
        self.data = SimpleNamespace(
            xnames=list(names), param_names=list(names), ynames=self.study.response.code
        )

    @property
    def exog_names(self) -> list[str]:
        """The names of all parameters."""
        return self.data.xnames

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self.data.ynames

    formula = property(attrgetter("study.formula"), doc="The formula; None for arrays.")
    design = property(attrgetter("study.design"), doc="The columns that the formula makes.")
    roles = property(
        attrgetter("study.roles"), doc="The columns for the task, the person and so on."
    )
    sample = property(attrgetter("study.sample"), doc="The size of the estimation sample.")
    nobs = property(attrgetter("study.sample.n_tasks"), doc="The number of tasks.")
    choices = property(attrgetter("study.choices"), doc="The validated estimation sample.")
    coefficient_names = property(
        attrgetter("specification.utility.names"), doc="A person's coefficients."
    )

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
        source, first = np.unique(self.choices.source, return_index=True)
        return values[first[source >= 0]]

    @property
    def endog(self) -> Array:
        """Whether each row in use was chosen, in the caller's order."""
        choices = self.choices
        return self._in_callers_order(choices.responses_by_source()[0].to_numpy()[choices.source])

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

    @cached_property
    def _common(self) -> CommonLikelihood:
        """The model with the same coefficients for everyone, from which all tastes start."""
        return CommonLikelihood(self.specification, self.choices)

    def notes(self) -> list[str]:
        """What a summary should say about the rule, the data and the formula."""
        return self.specification.rule.notes() + self.study.notes()

    def __copy__(self) -> Self:
        """A model never changes, so a copy shares all that it holds, the user's functions too."""
        model = type(self).__new__(type(self))
        vars(model).update(vars(self))
        return model

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)

    def with_data(self, data: ChoiceData | None) -> Self:
        """The same model on other rows of the same design, or on none."""
        model = copy.copy(self)
        model.study = self.study.with_data(data)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(model, name)
        return model

    def state(self) -> dict[str, Any]:
        """The model as plain data and records, for saving."""
        is_ours = type(self).__module__.startswith("smchoice.")
        attributes = {
            k: v
            for k, v in vars(self).items()
            if not (is_ours or isinstance(getattr(type(self), k, None), cached_property))
            and storage.is_plain(v)
        }
        return {
            "study": self.study,
            "utility": self._utility_options,
            "options": self._options,
            "attributes": attributes,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.reduce(type(self), self.state())

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Any:
        """The model, or its results, from the saved state. No formula is evaluated."""
        model = cls.__new__(cls)
        vars(model).update(state["attributes"])  # Those of a user's subclass.
        model.study, model._utility_options = state["study"], state["utility"]
        model._utility = compose(cls.utility_class, model.design, **model._utility_options)
        model._assemble(state["options"])
        return cls.results_class(model, **state["results"]) if "results" in state else model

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
