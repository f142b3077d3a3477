"""The latent class logit."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from smchoice.analysis.classes import ClassTastes
from smchoice.arrays import Array
from smchoice.data.choice_data import ChoiceData
from smchoice.data.formula import Formula
from smchoice.data.membership import Membership, parse_membership
from smchoice.errors import ChoiceDataError, IdentificationError, check_count
from smchoice.estimation import class_faults
from smchoice.estimation.constraints import Space
from smchoice.estimation.latent_class import ClassLikelihood, Layout
from smchoice.estimation.likelihood import Evaluation
from smchoice.estimation.logit import starting_logit
from smchoice.estimation.optimiser import Optimum, Search
from smchoice.models.likelihood import LikelihoodModel, Solution
from smchoice.results.latent_class import LatentClassResults

MAX_CLASSES = 30
MAX_PARAMETERS = 400


class LatentClassLogit(LikelihoodModel):
    r"""A logit in which each person belongs to one of a few classes, with its own coefficients.

    .. math::

        P_n = \sum_c s_{nc} \prod_t \frac{\exp(x_{nit}'\beta_c)}{\sum_j \exp(x_{njt}'\beta_c)},
        \qquad s_{nc} = \frac{\exp(z_n'\gamma_c)}{\sum_d \exp(z_n'\gamma_d)}

    where ``i`` is the alternative chosen in task ``t``. The parameters are ``class<c>.<column>``,
    with the classes in order of falling share, and ``membership.class<c>.<column>``, with the
    first class as the base.

    The likelihood has local maxima. `fit` climbs from 128 random starts, and from more until the
    best maximum has been reached three times. ``fit(n_starts=...)`` sets their number, and
    ``fit(seed=...)`` draws others. ``start_params`` replaces them, unless ``n_starts`` is given.

    Parameters
    ----------
    endog, exog, task, person, alt, available, outside_option, weights, freq_weights, missing
        See `from_formula`, which is the usual way in.
    n_classes : int
        At most 30, and at most 400 parameters in all.
    membership : str or array_like, optional
        A formula such as ``"~ income"`` for the variables ``z``, each constant within a person;
        or their values, with a row for each row of the data. New data need them too.

    Examples
    --------
    >>> model = smc.LatentClassLogit.from_formula(
    ...     "choice ~ brand + price", smc.datasets.laptops(), task="task", person="id", n_classes=2
    ... )
    >>> model.fit().class_shares
    """

    _title = "Latent Class Logit"
    _by_person = True
    results_class = LatentClassResults

    def _prepare(self, frame: pd.DataFrame, namespace: Any, options: dict[str, Any]) -> list[Any]:
        options["membership"] = parse_membership(options.get("membership"), frame, namespace)
        return options["membership"].variables

    def _specify(self, *, n_classes: int, membership: Formula | None = None) -> None:  # type: ignore[override]
        assert membership is not None
        self._use_classes(n_classes, Membership.learn(membership, self.choices))

    def _use_classes(self, n_classes: int, membership: Membership) -> None:
        self.n_classes = check_count("n_classes", n_classes, 1, MAX_CLASSES)
        if self.n_classes > self.sample.n_persons:
            raise IdentificationError(
                f"n_classes={n_classes} is more than the number of persons, "
                f"{self.sample.n_persons}. Check person=, or use fewer classes."
            )
        self._membership, traits = membership, membership.design.names
        self._layout = Layout(self.n_classes, len(self.design.names), len(traits))
        if len(self._layout.owner) > MAX_PARAMETERS:
            raise ChoiceDataError(
                f"The model would have {len(self._layout.owner):,} parameters; the limit is "
                f"{MAX_PARAMETERS}. Use fewer classes or fewer variables."
            )
        self.class_names = classes = [f"class{c + 1}" for c in range(self.n_classes)]
        self._name_parameters(
            [f"{c}.{name}" for c in classes for name in self.design.names]
            + [f"membership.{c}.{name}" for c in classes[1:] for name in traits]
        )

    def _options(self) -> dict[str, Any]:
        return {"n_classes": self.n_classes, "membership": self._membership.state()}

    def _respecify(self, options: dict[str, Any]) -> None:
        self._use_classes(options["n_classes"], Membership.from_state(options["membership"]))

    def _with_data(self, data: ChoiceData | None) -> Self:
        model = super()._with_data(data)
        if data is None:
            model._membership = Membership(self._membership.design, self._membership.scales)
        return model

    def _terms(self) -> dict[str, list[int]]:
        terms = {
            f"{c}.{term.name}": [f"{c}.{column}" for column in term.columns]
            for c in self.class_names
            for term in self.design.terms
        }
        # A trait matters if it shifts the odds of any class, so it gets one test.
        for term in self._membership.design.terms if self.n_classes > 1 else []:
            terms[f"membership.{term.name}"] = [
                f"membership.{c}.{column}" for c in self.class_names[1:] for column in term.columns
            ]
        return {term: list(map(self.exog_names.index, names)) for term, names in terms.items()}

    def _term_of(self, group: str) -> str:
        return group if group.startswith("membership.") else group.split(".", 1)[1]

    @cached_property
    def _traits_seen(self) -> WeakKeyDictionary[ChoiceData, Array]:
        return WeakKeyDictionary()

    def _traits(self, data: ChoiceData) -> Array:
        """The membership variables. An interval asks for the same data's many times over."""
        if not self._membership.design.variables:
            return np.ones((1, 1))
        if data not in self._traits_seen:
            is_sample = self._choices is not None and data.frame is self._choices.frame
            self._traits_seen[data] = self._membership.traits(data, is_sample)
        return self._traits_seen[data]

    @cached_property
    def _likelihood(self) -> ClassLikelihood:
        traits = self._membership.traits(self.choices, is_sample=True)
        return ClassLikelihood(self._layout, self.choices, traits, self._weights)

    def _evaluate(self, params: Array, order: int) -> Evaluation:
        return self._likelihood(params, order)

    @property
    def _scales(self) -> Array:
        tastes = np.tile(self.choices.scales, self.n_classes)
        return np.append(tastes, np.tile(self._membership.scales, self.n_classes - 1))

    def _check_classes(self, space: Space) -> Optimum:
        """Refuse a class that its constraints leave without a maximum. Returns a common logit."""
        layout, traits = self._layout, self._likelihood.traits[self._weights > 0]
        is_taste = np.arange(self.nparams) < layout.n_tastes
        logits = []
        for c in range(self.n_classes if len(space.values) else min(self.n_classes, 2)):
            if c == 0 or len(space.values):
                own = space.implied(np.flatnonzero(is_taste & (layout.owner == c)))
                logits.append(starting_logit(self.choices, self.design.names, own))
            if c > 0:
                own = space.implied(np.flatnonzero(~is_taste & (layout.owner == c)))
                allowed = Space.free(self._membership.scales).where(*own)
                self._membership.check_identified(traits, allowed.basis)
        return max(logits, key=lambda logit: logit.evaluation.loglike)

    def _solve(self, search: Search, n_starts: int | None = None, seed: int = 0) -> Solution:
        n_starts = None if n_starts is None else check_count("n_starts", n_starts, 1, 100_000)
        seed = check_count("seed", seed, 0, 2**64 - 1)
        likelihood, logit = self._likelihood, self._check_classes(search.space)
        metric = class_faults.utility_metric(likelihood, logit.evaluation)
        start, loglikes = search.start, np.empty(0)
        if self.n_classes > 1 and search.space.n_free and (start is None or n_starts):
            # Imported here, so that saved results are opened and used without numba.
            from smchoice.mixing.class_starts import Starts

            basis = class_faults.unit_basis(search.space, metric)
            # These may be sent to a cluster, so leave out what might not pickle.
            bare = replace(likelihood, data=replace(self.choices, frame=pd.DataFrame()))
            starts = Starts(bare, logit, replace(search, callback=None), basis, seed)
            start, loglikes = starts.run(n_starts)
        elif start is None:
            start = np.resize(logit.params, self.nparams)

        optimum, runaways, ridges = class_faults.finish(likelihood, start, search, metric)
        params, space, names = optimum.params, search.space, self.exog_names
        findings = class_faults.class_faults(likelihood, params, runaways, space, metric, names)
        findings.has_no_peak(ridges, space.scales, names)
        class_faults.report_starts(findings, loglikes, optimum)
        findings.extras |= {
            "shares": likelihood.shares(params),
            "share_slopes": likelihood.share_slopes(params),
        }
        if (np.diff(findings.extras["shares"]) > 1e-8).any():
            findings.notes.append("The classes are numbered as in the constraints, not by share.")
        return Solution(self, optimum, findings)

    def _at(self, params: Array) -> ClassTastes:
        return ClassTastes(*self._layout.split(params), self._traits)

    def with_classes(self, n_classes: int) -> Self:
        """The same model, on the same data, with another number of classes."""
        model = self._with_data(self.choices)
        model._use_classes(n_classes, self._membership)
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
