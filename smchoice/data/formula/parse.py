"""From a formula to a design, with the normalisations that choice data need."""

import ast
import itertools
import math
from collections import ChainMap, Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import patsy
from patsy.parse_formula import parse_formula

from smchoice.arrays import Array, varies_within
from smchoice.data.formula.curves import Curve, check_all_used, read_parameters
from smchoice.data.formula.design import Design, Term, Values
from smchoice.data.formula.expression import Variables
from smchoice.data.formula.factors import Factor, Levels
from smchoice.data.formula.names import is_call, parse, resolve
from smchoice.data.limits import MAX_COLUMNS, check_size
from smchoice.data.text import NOT_SHOWN
from smchoice.errors import ChoiceDataError, IdentificationError, a_few

Codes = tuple[str, ...]  # A term, as the codes of its factors; the intercept has none.


def capture_environment(eval_env: Any) -> Any:
    """The names visible to whoever called the function that calls this one."""
    if isinstance(eval_env, dict):
        return eval_env
    if eval_env == -1:
        return {}
    return patsy.EvalEnvironment.capture(eval_env or 0, reference=2).namespace


@dataclass
class Formula:
    """A parsed formula whose names are resolved, but which has seen no values yet.

    In a formula a True/False column is a categorical. Among arrays it is the numbers 1 and 0.
    ``offsets`` are the codes of the factors within ``offset()``.
    """

    response: Factor | None
    factors: dict[str, Factor]
    terms: list[Codes]
    flags_are_numbers: bool = False
    offsets: list[str] = field(default_factory=list)
    scale: list[Codes] = field(default_factory=list)
    parameters: dict[str, float] = field(default_factory=dict)

    @classmethod
    def parse(
        cls, text: str, frame: pd.DataFrame, namespace: Any, parameters: Any = None
    ) -> "Formula":
        """Read a patsy formula over the frame's columns."""
        parameters = read_parameters(parameters, frame.columns)
        try:
            _check_terms(parse_formula(text))
            parsed = patsy.ModelDesc.from_formula(text)
        except ChoiceDataError:
            raise
        except RecursionError:
            raise ChoiceDataError(
                "The formula is past patsy's limit of some hundreds of written terms. Use C() for "
                "dummies, or pass arrays: ConditionalLogit(endog, exog, task=...)."
            ) from None
        except Exception as error:  # patsy lets the tokenizer's own errors through.
            raise ChoiceDataError(
                f"Cannot read the formula {text!r}: {getattr(error, 'message', error)}. Write it "
                "like 'choice ~ brand + price', and odd column names like Q('screen size')."
            ) from None
        left = [factor.code for term in parsed.lhs_termlist for factor in term.factors]
        if len(left) > 1:
            raise ChoiceDataError(f"The formula must have one response, not {a_few(left)}.")
        response = Factor.find(left[0], frame, namespace) if left else None
        terms = [tuple(factor.code for factor in term.factors) for term in parsed.rhs_termlist]
        # A function of the user's own that is named offset stays an ordinary one.
        offsets = {} if callable(namespace.get("offset")) else _offsets(terms, frame)
        terms = [term for term in terms if term not in offsets]
        codes = dict.fromkeys(itertools.chain(*terms, offsets.values()))
        factors = {code: _find(code, frame, namespace, parameters) for code in codes}
        check_all_used(parameters, factors)
        return cls(response, factors, terms, False, list(offsets.values()), [], parameters)

    @classmethod
    def of_columns(cls, response: str, names: list[str]) -> "Formula":
        """The formula that takes these columns as they are."""
        factors = {name: Factor(name, [name]) for name in names}
        return cls(Factor(response, [response]), factors, [(name,) for name in names], True)

    @property
    def variables(self) -> list[Any]:
        """The columns of the data that the right-hand side reads."""
        return Design(self.factors, []).variables

    def include(self, code: str, frame: pd.DataFrame) -> None:
        """Add a column, or an expression of columns, as a term unless it is one already."""
        if (code,) not in self.terms:
            self.factors[code] = Factor.find(code, frame, {})
            self.terms.append((code,))

    def scale_by(self, other: "Formula") -> None:
        """Take another formula's terms for the logarithm of the scale."""
        self.factors, self.scale = other.factors | self.factors, [t for t in other.terms if t]
        if not self.scale:
            raise ChoiceDataError("scale= needs a variable, as in '~ source'.")

    def learn(
        self, variables: Variables, n_rows: int, task_starts: Array | None
    ) -> tuple[Design, Array]:
        """The design for this sample, and its columns.

        ``task_starts`` says where only differences within tasks matter. Pass None where levels
        matter too, as they do against an outside option.
        """
        if self.flags_are_numbers:
            variables = {name: x * 1 if x.dtype == bool else x for name, x in variables.items()}
        factors = {code: replace(factor) for code, factor in self.factors.items()}
        values = {code: f.evaluate(variables, n_rows, learn=True) for code, f in factors.items()}
        cancelled = [] if task_starts is None else _cancelled(self.terms, values, task_starts)
        # Whatever data a curve meets, it makes one column.
        shapes = values | {
            c: np.asarray(values[c])[:1] for c, f in factors.items() if isinstance(f, Curve)
        }
        check_size(
            {":".join(t): _least_width(t, shapes) for t in self.terms + self.scale}, n_rows, 0
        )
        _check_crossings(self.terms + self.scale, shapes)
        # With the cancelled terms present, patsy leaves out a base level in the others.
        terms = _code(cancelled[:1] + self.terms + cancelled[1:], shapes)
        left_out = [set(term) for term in cancelled]
        kept = [term for codes, term in terms.items() if set(codes) not in left_out]
        written = [":".join(term) for term in self.terms if term and set(term) in left_out]
        offsets = [_offset_term(code, shapes[code]) for code in self.offsets]
        design = Design(
            factors, kept, written, offsets, _scale(self.scale, shapes), self.parameters
        )
        for term in kept + design.scale:
            if not term.columns:
                raise IdentificationError(
                    f"{term.name!r} has a single level, so it cannot explain choices. Leave it out."
                )
        if not kept and not self.parameters:
            raise IdentificationError(
                "The formula has no variable that varies within tasks, and the intercept cancels. "
                "For a constant for each alternative write 'choice ~ C(alt)'."
            )
        repeated = [name for name, count in Counter(design.names).items() if count > 1]
        if repeated:
            raise ChoiceDataError(f"Several columns of the model are named {a_few(repeated)}.")
        return design, design.multiply(values, n_rows)


def _offsets(terms: list[Codes], frame: pd.DataFrame) -> dict[Codes, str]:
    """The terms that are offsets, and the code within each."""
    trees: dict[Codes, Any] = {t: parse(t[0], frame.columns) for t in terms if _calls_offset(t)}
    return {
        term: ast.unparse(tree.args[0])
        for term, tree in trees.items()
        if is_call(tree, "offset") and len(tree.args) + len(tree.keywords) == 1
    }


def _calls_offset(term: Codes) -> bool:
    return len(term) == 1 and term[0].startswith("offset(")


def _find(code: str, frame: pd.DataFrame, namespace: Any, parameters: dict[str, float]) -> Factor:
    """A factor, which is a curve if it holds parameters."""
    nodes = list(ast.walk(parse(code, frame.columns))) if parameters and code not in frame else []
    words = {node.id for node in nodes if isinstance(node, ast.Name)}
    starts = {name: start for name, start in parameters.items() if name in words}
    if not starts:
        return Factor.find(code, frame, namespace)
    known = ChainMap(dict.fromkeys(starts, 0.0), namespace)
    variables, names = ([], {}) if code in starts else resolve(code, frame, known)
    if not variables:
        raise ChoiceDataError(
            f"{code!r} in the formula holds parameters but no column. Write both in one "
            f"expression, as in offset({code} * x)."
        )
    names = {name: value for name, value in names.items() if name not in starts}
    return Curve(code, variables, False, names, starts=starts)


def _offset_term(code: str, value: Array | Levels) -> Term:
    if isinstance(value, Levels) or len(value) > 1:
        raise ChoiceDataError(f"offset({code}) must give one number a row.")
    return Term(f"offset({code})", [f"offset({code})"], [{code: 0}])


def _scale(terms: list[Codes], values: Values) -> list[Term]:
    """The scale's terms. Coded beside an intercept, each categorical has a base of scale 1."""
    coded = list(_code([(), *terms], values).values())[1:] if terms else []
    return [
        Term(f"log_scale.{t.name}", [f"log_scale.{name}" for name in t.columns], t.recipes)
        for t in coded
    ]


def _check_terms(node: Any) -> int:
    """At most how many terms a part of the formula expands to. Refuse it if far too many."""
    count = 0
    while node.type in ("+", "-", "~") and len(node.args) == 2:  # Sums nest deeply, to the left.
        node, count = node.args[0], count + _check_terms(node.args[1])
    sizes = [_check_terms(part) for part in node.args]
    if node.type == "**" and node.args[0].type == "PYTHON_EXPR":
        code = node.origin.relevant_code()
        raise ChoiceDataError(f"In a formula ** crosses terms. For a power write I({code}).")
    if node.type == "**" and node.args[1].type == "NUMBER":
        power = min(int(node.args[1].token.extra), sizes[0])
        count += sum(math.comb(sizes[0], k + 1) for k in range(power))
    else:
        count += max(sum(sizes) * (node.type != ":"), 1)
        count += math.prod(sizes) * (node.type in ("*", ":"))
    if count > 2 * MAX_COLUMNS:
        raise ChoiceDataError(
            f"The formula expands to thousands of terms; the limit is {MAX_COLUMNS:,} columns."
        )
    return count


def _least_width(term: Codes, values: Values) -> int:
    """How many columns a term has if each categorical loses its base level."""
    used = [values[code] for code in term]
    widths = [max(len(v.levels) - 1, 1) if isinstance(v, Levels) else len(v) for v in used]
    return math.prod(widths) if term else 0


def _check_crossings(terms: list[Codes], values: Values) -> None:
    """Refuse a term that crosses so many levels that patsy could not even name its columns."""
    for term in terms:
        used = [values[code] for code in term]
        n_cells = math.prod(len(value.levels) for value in used if isinstance(value, Levels))
        check_size({":".join(term): n_cells - 1}, 1)


def _cancelled(terms: list[Codes], values: Values, task_starts: Array) -> list[Codes]:
    """The intercept, and the parts of interactions that are the same for all alternatives."""

    def is_constant(code: str) -> bool:
        value = values[code]
        return not varies_within(
            value.codes if isinstance(value, Levels) else value, task_starts
        ).any()

    interactions = [term for term in terms if len(term) > 1]
    constant = {code for code in set(itertools.chain(*interactions)) if is_constant(code)}
    cancelled: list[Codes] = [()]
    for term in interactions:
        part = [code for code in term if code in constant]
        if len(part) < len(term):
            for size in range(1, len(part) + 1):
                cancelled += itertools.combinations(part, size)
    return cancelled


def _code(terms: list[Codes], values: Values) -> dict[Codes, Term]:
    """Let patsy choose each term's contrasts, order and names. It needs no rows for that."""
    samples: dict[str, Any] = {}
    for code, value in values.items():
        if isinstance(value, Levels):
            shown = [level for level in value.levels if level != NOT_SHOWN]
            samples[code] = patsy.builtins.C([], value.contrast, shown)
        else:
            samples[code] = np.zeros((1, len(value)))
    lookups = [patsy.Term([patsy.LookupFactor(code) for code in term]) for term in terms]
    try:
        (info,) = patsy.design_matrix_builders(
            [list(dict.fromkeys(lookups))], lambda: iter([samples]), patsy.EvalEnvironment([])
        )
    except (patsy.PatsyError, ValueError, TypeError, IndexError, AssertionError) as error:
        levels = {c: v.levels for c, v in values.items() if isinstance(v, Levels)}
        found = "; ".join(f"{code} has the levels {a_few(v)}" for code, v in levels.items())
        reason = getattr(error, "message", error) or "two columns have one name"
        raise ChoiceDataError(f"Cannot code the formula's terms: {reason}. {found}") from None

    coded = {}
    for term, subterms in info.term_codings.items():
        recipes: list[Any] = []
        for subterm in subterms:
            options = [
                _at_every_level(subterm.contrast_matrices[factor].matrix, values[factor.name()])
                if factor in subterm.contrast_matrices
                else range(info.factor_infos[factor].num_columns)
                for factor in subterm.factors
            ]
            codes = [factor.name() for factor in subterm.factors]
            # In patsy's names the first factor changes fastest.
            for combination in itertools.product(*reversed(options)):
                recipes.append(dict(zip(codes, reversed(combination), strict=True)))
        names = info.column_names[info.term_slices[term]]
        coded[tuple(f.name() for f in term.factors)] = Term(term.name(), names, recipes)
    return coded


def _at_every_level(contrasts: Array, value: Any) -> list[Any]:
    """The contrasts' columns. A level that is not shown is the others' average, in any coding."""
    if NOT_SHOWN in value.levels:
        contrasts = np.insert(contrasts, value.levels.index(NOT_SHOWN), contrasts.mean(axis=0), 0)
    return list(contrasts.T)
