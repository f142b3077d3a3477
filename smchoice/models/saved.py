"""Finding a saved model's class, and migrating the states of earlier formats."""

import importlib
from dataclasses import replace
from typing import Any

import numpy as np

from smchoice.arrays import segment_of, spread
from smchoice.data.census import Census
from smchoice.storage import build

# A model is saved under its name, which never changes; here is where it now lives.
MODULES = {
    "ConditionalLogit": "conditional",
    "NestedLogit": "nested",
    "CrossNestedLogit": "cross_nested",
    "MultinomialProbit": "probit",
    "MixedLogit": "mixed",
    "LatentClassLogit": "latent_class",
    "MixtureLogit": "mixture",
    "HierarchicalLogit": "hierarchical",
    "IndividualLogit": "individual",
    "CustomLikelihood": "custom",
}


def find(name: str) -> Any:
    """The class of a saved model."""
    name = "CustomLikelihood" if name == "maximize_likelihood" else name  # As format 1 has it.
    return getattr(importlib.import_module(f"smchoice.models.{MODULES[name]}"), name)


def _design_from_1(state: dict[str, Any]) -> Any:
    factors = {factor["code"]: build("factor", factor) for factor in state["factors"]}
    return build(
        "design", state | {"factors": factors, "terms": [build("term", t) for t in state["terms"]]}
    )


def _fit_from_1(fit: dict[str, Any], model: str) -> Any:
    """Format 1 has NaN in the covariance, or a list of the untrusted, where now are directions."""
    params, is_flat = fit["params"], np.isnan(np.diag(fit["cov"])) & fit["converged"]
    is_lost = is_flat | np.isin(np.arange(len(params)), fit["untrusted"])
    if model == "MixedLogit" and not any("running away" in note for note in fit["notes"]):
        is_lost = is_flat  # The rest are standard deviations at zero.
    rows, reason = np.eye(len(params))[is_lost], "The summary says why."
    return build(
        "fit",
        fit
        | {
            "cov": np.nan_to_num(fit["cov"]) * np.outer(~is_lost, ~is_lost)
            if fit["converged"]
            else fit["cov"],
            "clusters": None,
            "held": rows,
            "unestimated": [
                build("unestimated", {"direction": d, "reason": reason}) for d in rows * params
            ],
            "untrusted": sorted({*fit["untrusted"], *np.flatnonzero(is_flat).tolist()}),
            "problems": [],
            "extras": fit["extras"] | {"format": 1},
        },
    )


def from_format_1(model: str, state: dict[str, Any]) -> dict[str, Any]:
    """The state in format 2."""
    fit = state.pop("fit", None)
    if model == "maximize_likelihood":
        return state | {"results": {"fit": _fit_from_1(fit, model)}}
    options, data, traits, needed = state["options"], state["data"], None, state["also_needed"]
    if membership := options.pop("membership", None):
        traits = build(
            "traits", {"keyword": "membership", "designs": [_design_from_1(membership["design"])]}
        )
        if data and needed:
            data["traits"] = spread(membership["values"].T, data["person_starts"])
    if "nests" in options:
        # Format 1 has the position of the outside option's nest. Any label there leads to it.
        options["outside"] = [*options["nests"].values(), [None]][options["outside"]][0]
    if "settled" in options:
        options["final"] = build("final draws", options.pop("settled"))
    if options.get("prior"):
        options["prior"] = build("inverse Wishart", options["prior"])
    study = {
        "formula": state["formula"],
        "response": build("factor", state["response"]),
        "design": _design_from_1(state["design"]),
        "traits": traits,
        "roles": build("roles", state["roles"]),
        "by_person": model in ("MixedLogit", "LatentClassLogit", "HierarchicalLogit"),
        "sample": build("sample", state["sample"]),
        "data": data and build("choices", data | {"roles": build("roles", data["roles"])}),
        "kept_census": None if data else Census(needed, needed, {}, []),
    }
    utility = {"wtp_space": options.pop("wtp_space", None)}
    migrated = {
        "study": build("study", study),
        "utility": utility,
        "options": options,
        "attributes": {},
    }
    if fit is None:
        return migrated
    if model == "HierarchicalLogit":
        return migrated | {"results": {"posterior": build("posterior", fit)}}
    if model == "IndividualLogit":
        return migrated | {"results": fit | {"fits": build("person fits", fit["fits"])}}
    results = _fit_from_1(fit, model)
    if (
        data
        and results.cov_type == "cluster"
        and state["roles"]["person"] is not None
        and not study["by_person"]
    ):
        # The clusters were not saved. They are persons, unless cov_kwds named others.
        results = replace(results, clusters=segment_of(data["person_starts"]))
    return migrated | {"results": {"fit": results}}
