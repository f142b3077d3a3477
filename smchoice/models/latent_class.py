"""The latent class logit."""

import importlib
from functools import cached_property
from operator import methodcaller
from typing import Any, Self

import numpy as np
import pandas as pd

from smchoice.analysis.uncertainty import depends_on, normal_table
from smchoice.arrays import Array
from smchoice.data.formula import Formula
from smchoice.data.traits import parse_traits
from smchoice.errors import ChoiceDataError, IdentificationError, check_count
from smchoice.estimation.likelihood import Evaluation
from smchoice.estimation.optimiser import Search
from smchoice.models.likelihood import LikelihoodModel, Solution
from smchoice.report.classes import draw_profiles
from smchoice.results.likelihood import LikelihoodResults
from smchoice.tastes.classes import checks
from smchoice.tastes.classes.checks import n_best
from smchoice.tastes.classes.likelihood import ClassLikelihood, ClassParameters
from smchoice.tastes.classes.population import ClassPopulation
from smchoice.tastes.population import Population

MAX_CLASSES = 30
MAX_PARAMETERS = 400


class LatentClassResults(LikelihoodResults):
    """The results of a `LatentClassLogit`: those of every likelihood model, and the classes."""

    @property
    def _classes(self) -> pd.Index:
        return pd.Index(self.model.class_names, name="class")

    @property
    def class_shares(self) -> pd.Series:
        """Each class's share: the mean over persons of its probability, before their choices."""
        return pd.Series(self.estimation.extras["shares"], self._classes, name="share", copy=True)

    def class_summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """The class shares, with ``se``, ``lower`` and ``upper`` by the delta method.

        With membership variables, the sample's values of them are taken as given.
        """
        slopes, cov = self.estimation.extras["share_slopes"], self.estimation.cov
        is_used = slopes.any(axis=0)
        slopes, cov = slopes[:, is_used], cov[np.ix_(is_used, is_used)]
        se = np.sqrt(np.einsum("cp,pq,cq->c", slopes, cov, slopes).clip(0))
        shares, fit = self.estimation.extras["shares"], self.estimation
        is_unknown = depends_on(
            lambda p: shares + fit.extras["share_slopes"] @ (p - fit.params),
            fit,
            0.1,
        )
        table = normal_table(shares, np.where(is_unknown, np.nan, se), alpha, True, self._reference)
        return table.set_axis(self._classes)

    def _by_class(self, values: pd.Series) -> pd.DataFrame:
        beta, _ = self.model.layout.split(values.to_numpy())
        return pd.DataFrame(beta.T, self.model.class_param_names, self._classes, copy=True)

    @property
    def class_params(self) -> pd.DataFrame:
        """The coefficients, with a column for each class."""
        return self._by_class(self.params)

    def class_probabilities(self, data: Any = None, conditional: bool = True) -> pd.DataFrame:
        """Each person's probability of belonging to each class.

        Parameters
        ----------
        data : DataFrame, optional
            Other persons' data, to use without refitting.
        conditional : bool
            Take the person's choices into account. False uses the membership variables alone,
            and needs no response column.

        Returns
        -------
        DataFrame
            A row for each person and a column for each class.
        """
        choices = self.model.study.read(data, conditional)

        found = self._inference().value(
            methodcaller("class_probabilities", choices, conditional), 1.0
        )
        weights = np.broadcast_to(found, (choices.n_persons, len(self._classes)))
        return pd.DataFrame(weights, choices.person_ids, self._classes, copy=True)

    @property
    def start_loglikes(self) -> pd.Series:
        """The log-likelihood at which each start ended."""
        return pd.Series(
            self.estimation.extras["start_loglikes"], name="llf", copy=True
        ).rename_axis("start")

    @property
    def n_starts(self) -> int:
        """The number of starts."""
        return len(self.start_loglikes)

    @property
    def n_best(self) -> int:
        """How many starts reached this maximum."""
        return n_best(self.estimation.extras["start_loglikes"])

    def plot_classes(self, *, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw each class's coefficients with their intervals, and return the figure.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.
        ax : Axes, optional
        """
        margins = self._by_class(self.conf_int(alpha)[1] - self.params)
        return draw_profiles(self.class_params, margins, self.class_shares, alpha, ax)

    def _facts(self) -> list[tuple[str, str]]:
        facts = super()._facts()
        starts = ("Starts at Maximum", f"{self.n_best:,} of {self.n_starts:,}")
        return [*facts[:3], ("No. Classes", str(self.model.n_classes)), starts, *facts[3:]]

    def _further_tables(self, alpha: float) -> list[pd.DataFrame]:
        header = ["share", "std err", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        return [self.class_summary(alpha).set_axis(header, axis=1), *super()._further_tables(alpha)]


def _with_spreads(model: type) -> Any:
    """Classes with random coefficients are another kind of tastes, which builds on this one."""
    return importlib.import_module("smchoice.models.mixture").with_spreads(model)


class LatentClassLogit(LikelihoodModel):
    r"""A logit in which each person belongs to one of a few classes, with its own coefficients.

    .. math::

        P_n = \sum_c s_{nc} \prod_t \frac{\exp(x_{nit}'\beta_c)}{\sum_j \exp(x_{njt}'\beta_c)},
        \qquad s_{nc} = \frac{\exp(z_n'\gamma_c)}{\sum_d \exp(z_n'\gamma_d)}

    where ``i`` is the alternative chosen in task ``t``. The parameters are ``class<c>.<column>``,
    with the classes in order of falling share, and ``membership.class<c>.<column>``, with the
    first class as the base.

    The likelihood has local maxima. `fit` climbs from up to 128 random starts. Unless three of them
    reach the best maximum, it breeds better ones by a genetic search. ``fit(n_starts=...)`` asks
    for so many random starts alone, and ``fit(seed=...)`` draws others. ``start_params`` replaces
    them, unless ``n_starts`` is given.

    Parameters
    ----------
    endog, exog, task, person, alt, available, outside_option, weights, freq_weights, missing
        See `from_formula`, which is the usual way in.
    n_classes : int
        At most 30, and at most 400 parameters in all.
    membership : str or array_like, optional
        A formula such as ``"~ income"`` for the variables ``z``, each constant within a person;
        or their values, with a row for each row of the data. New data need them too.
    random, correlated, ordered : optional
        As in `MixedLogit`: coefficients that vary within each class, which makes a mixture of
        normals. `fit` then climbs from 8 to 32 starts, and its ``seed`` is that of the draws too.

    Examples
    --------
    >>> model = smc.LatentClassLogit.from_formula(
    ...     "choice ~ brand + price", smc.datasets.laptops(), task="task", person="id", n_classes=2
    ... )
    >>> model.fit().class_shares
    """

    title = "Latent Class Logit"
    _by_person = True
    results_class = LatentClassResults

    def _build(self, *arguments: Any) -> None:
        options = arguments[-1]
        if options.get("random") is not None or options.get("ordered") is not None:
            self.__class__ = _with_spreads(type(self))
        else:
            options.pop("random", None)
        super()._build(*arguments)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Any:
        own = _with_spreads(cls) if "random" in state["options"] else cls
        return super().restore(state) if own is cls else own.restore(state)

    def _trait_formulas(
        self, frame: pd.DataFrame, namespace: Any, options: dict[str, Any]
    ) -> tuple[str, list[Formula]]:
        return "membership", [
            parse_traits(options.get("membership"), "membership", frame, namespace)
        ]

    def _read_keywords(self, *, n_classes: int, membership: Any = None) -> dict[str, Any]:
        return {"n_classes": check_count("n_classes", n_classes, 1, MAX_CLASSES)}

    def _assemble(self, options: dict[str, Any], rule: Any = None) -> None:
        super()._assemble(options)
        self.n_classes = n_classes = options["n_classes"]
        if self.n_classes > self.sample.n_persons:
            raise IdentificationError(
                f"n_classes={n_classes} is more than the number of persons, "
                f"{self.sample.n_persons}. Check person=, or use fewer classes."
            )
        assert self.study.traits is not None
        (self._membership,), coefficients = self.study.traits.designs, self.class_param_names
        traits = self._membership.names
        self.layout = ClassParameters(self.n_classes, len(coefficients), len(traits))
        if len(self.layout.owner) > MAX_PARAMETERS:
            raise ChoiceDataError(
                f"The model would have {len(self.layout.owner):,} parameters; the limit is "
                f"{MAX_PARAMETERS}. Use fewer classes or fewer variables."
            )
        self.class_names = classes = [f"class{c + 1}" for c in range(self.n_classes)]
        self._name_parameters(
            [f"{c}.{name}" for c in classes for name in coefficients]
            + [f"membership.{c}.{name}" for c in classes[1:] for name in traits]
        )

    @property
    def class_param_names(self) -> list[str]:
        """The parameters that each class has."""
        return self.specification.names

    def terms(self) -> dict[str, list[int]]:
        terms = {
            f"{c}.{term}": [f"{c}.{name}" for name in names]
            for c in self.class_names
            for term, names in self._by_term(self.class_param_names).items()
        }
        # A trait matters if it shifts the odds of any class, so it gets one test.
        for term in self._membership.terms if self.n_classes > 1 else []:
            terms[f"membership.{term.name}"] = [
                f"membership.{c}.{column}" for c in self.class_names[1:] for column in term.columns
            ]
        return {term: list(map(self.exog_names.index, names)) for term, names in terms.items()}

    def term_of(self, group: str) -> str:
        return group if group.startswith("membership.") else group.split(".", 1)[1]

    @cached_property
    def _likelihood(self) -> ClassLikelihood:
        return ClassLikelihood(self.layout, self.specification, self.choices, self._weights)

    def _evaluate(self, params: Array, order: int) -> Evaluation:
        return self._likelihood(params, order)

    @property
    def _scales(self) -> Array:
        return self._likelihood.scales(self._common.scales)

    def _solve(self, search: Search, n_starts: int | None = None, seed: int = 0) -> Solution:
        n_starts = None if n_starts is None else check_count("n_starts", n_starts, 1, 100_000)
        seed = check_count("seed", seed, 0, 2**64 - 1)
        likelihood, space, scales = self._likelihood, search.space, self._common.scales
        common = checks.check_classes(likelihood, self._common, space, self._membership.names)
        metric = checks.utility_metric(likelihood, common.evaluation, scales)
        start, loglikes = search.start, np.empty(0)
        if self.n_classes > 1 and space.n_free and (start is None or n_starts):
            # Imported here, so that saved results are opened and used without numba.
            from smchoice.tastes.classes.search import best_of
            from smchoice.tastes.classes.starts import Starts

            start, loglikes = best_of(
                Starts.around(likelihood, scales, common, search, seed), n_starts
            )
        elif start is None:
            start = np.resize(common.params, self.nparams)

        optimum, runaways, ridges = checks.finish(likelihood, start, search, metric)
        params, names = optimum.params, self.exog_names
        findings = checks.class_faults(likelihood, params, runaways, space, metric, names)
        findings.has_no_peak(ridges, space.scales, names)
        checks.report_starts(findings, loglikes, optimum)
        return self._with_shares(Solution(self, optimum, findings))

    def _with_shares(self, solution: Solution) -> Solution:
        likelihood, params, findings = self._likelihood, solution.optimum.params, solution.findings
        findings.extras |= {
            "shares": likelihood.shares(params),
            "share_slopes": likelihood.share_slopes(params),
        }
        if (np.diff(findings.extras["shares"]) > 1e-8).any():
            findings.notes.append("The classes are numbered as in the constraints, not by share.")
        return solution

    def population(self, params: Array) -> Population:
        return ClassPopulation(self.specification, *self.layout.split(params))

    def with_classes(self, n_classes: int) -> Self:
        """The same model, on the same data, with another number of classes."""
        model = self.with_data(self.choices)
        model._assemble(
            self._options
            | {"final": None}
            | LatentClassLogit._read_keywords(self, n_classes=n_classes)
        )
        return model

    def compare_classes(self, max_classes: int | None = None, **fit_kwds: Any) -> pd.DataFrame:
        """Fit the model with 1, 2, ... classes, to choose their number by BIC.

        Parameters
        ----------
        max_classes : int, optional
            The default is this model's ``n_classes``.
        **fit_kwds
            As in `fit`, such as ``n_starts`` and ``seed``.

        Returns
        -------
        DataFrame
            A row for each number of classes: ``llf``, ``n_params``, ``aic``, ``bic``, the
            ``smallest_share``, how many starts reached the maximum (``n_best`` of ``n_starts``),
            whether the fit is ``sound`` (it converged, and every parameter has a standard error),
            and whether it is the ``best``, that is, has the lowest BIC.
        """
        largest = self.with_classes(self.n_classes if max_classes is None else max_classes)
        index = pd.RangeIndex(1, largest.n_classes + 1, name="n_classes")
        rows = [
            {
                "llf": fit.llf,
                "n_params": fit.df_model,
                "aic": fit.aic,
                "bic": fit.bic,
                "smallest_share": fit.class_shares.min(),
                "n_best": fit.n_best,
                "n_starts": fit.n_starts,
                "sound": bool(fit.bse.notna().all()),
            }
            for fit in (self.with_classes(n_classes).fit(**fit_kwds) for n_classes in index)
        ]
        table = pd.DataFrame(rows, index)
        return table.assign(best=table.index == table["bic"].idxmin())
