"""A model file of format version 1, as the document of version 2.

Version 1 held each object as {"class": NAME, "state": ITS ATTRIBUTES}. Those classes are gone, so this
reads only JSON and arrays. It checks nothing: the result goes through the same constructors as any file.
"""

import re
from typing import Any, TypeAlias

import numpy as np

from latentia.core.archive import Document
from latentia.core.domains import SUM_TOLERANCE

Node: TypeAlias = Any  # Of the old document.
State: TypeAlias = dict[str, Node]

# The attributes that version 2 holds in "fit", or derives from it. Any other was the user's own.
_RUN = (
    "history_ n_iter_ converged_ stop_reason_ notes_ log_likelihood_ n_passes_ n_components_ "
    "n_features_in_ feature_names_in_ "
)
_FITTED = {
    "_schema": _RUN
    + "_schema _dependences _model _statistics _counts _total_weight _rng _template _parameter_names "
    "selection_ lower_bound_ lower_bounds_ covariance_type_ n_parameters_ outliers_ families_ levels_ "
    "left_out_ precisions_ precisions_cholesky_ weights_ weight_concentration_ weight_concentration_prior_ "
    "mean_precision_prior_ mean_prior_ degrees_of_freedom_prior_ covariance_prior_",
    "_replicates": _RUN + "_replicates mixture_ n_parameters_ families_ left_out_",
    "_n_documents": _RUN
    + "_n_documents _model _statistics _total_weight _columns _n_features_out selection_ components_ "
    "vocabulary_ empty_documents_ n_inner_iter_ doc_topic_prior_ topic_word_prior_",
    "_seed": _RUN
    + "_seed _centre _scale _n_features_out n_parameters_ likelihood_ reconstruction_history_ kl_history_ "
    "validation_history_ weights_ best_iter_ noise_variance_ active_components_",
    "_scene": "_scene",
}
_REPAIRS = {
    "shrunk": r"The covariances are shrunk toward the pooled",
    "reseeded": r"A component collapsed or lost all its rows",
    "dropped": r"Of (\d+) components,",
}
_WEIGHTINGS = {
    "Proportions": "proportions",
    "DirichletPosterior": "dirichlet_distribution",
    "StickBreaking": "dirichlet_process",
}
# The statistics that were tuples.
_STUDENT = ("moments", "counts", "spread")
_NEGATIVE_BINOMIAL = ("weight", "events", "exposure", "factor", "spread")
_CHANCES = ("weights", "startprob", "transmat", "mixing")
_TILE = 64


def converted(model: Node) -> Document:
    state, fit = model["state"], None
    marks = {
        "_schema": _table,
        "_replicates": _imputer,
        "_n_documents": _topics,
        "_seed": _vae,
        "_scene": _scene,
    }
    own = {_attribute(name) for name in state.get("_parameter_names", ())}
    if mark := next((mark for mark in marks if mark in state), None):
        fit, own = marks[mark](state), own.union(_FITTED[mark].split())
    others = {name: _value(node) for name, node in state.items() if name not in own}
    return {"kind": model["class"], "arguments": others, "fit": fit, "attributes": {}}


def _value(node: Node) -> Node:
    """An argument. Only objects are written in another way."""
    if isinstance(node, list):
        return [_value(item) for item in node]
    if isinstance(node, dict) and "class" in node:
        return {"class": node["class"]} | _value(node["state"])
    return {key: _value(item) for key, item in node.items()} if isinstance(node, dict) else node


def _plain(node: Node) -> Node:
    """With lists for all sequences, and dicts for objects too."""
    match node:
        case {"class": _, "state": state}:
            return {name: _plain(item) for name, item in state.items()}
        case {"dict": pairs}:
            return {key: _plain(item) for key, item in pairs}
        case {"tuple": items} | {"set": items} | {"objects": items} | (list() as items):
            return [_plain(item) for item in items]
    return node


def _attribute(parameter: str) -> str:
    return parameter.replace(".", "_") + "_"


def _diagnostics(state: State) -> Document:
    notes = state.get("notes_", [])
    repairs = [
        {
            "kind": kind,
            "n_components": int(found[1]) if found.groups() else state["n_components_"],
            "note": note,
        }
        for note in notes
        for kind, opening in _REPAIRS.items()
        if (found := re.match(opening, note))
    ]
    names = ("converged", "stop_reason", "n_iter", "n_passes", "log_likelihood", "history")
    return {name: state.get(f"{name}_") for name in names} | {"notes": notes, "repairs": repairs}


def _candidates(state: State) -> list[Document] | None:
    if "selection_" not in state:
        return None
    rows = [dict(row["dict"]) for row in state["selection_"]]
    return [row | {"model": row["model"] and converted(row["model"])} for row in rows]


def _by_path(tree: Node, path: str = "") -> dict[str, np.ndarray]:
    """One run's statistics."""
    if isinstance(tree, np.ndarray):
        return {path.removesuffix("."): tree[0]}
    children = enumerate(tree) if isinstance(tree, list) else (tree or {}).items()
    return {name: sums for key, child in children for name, sums in _by_path(child, f"{path}{key}.").items()}


# Mixtures and hidden Markov models


def _table(state: State) -> Document:
    model, dependences = state["_model"]["state"], _plain(state["_dependences"])
    parameters = _parameters(state, dependences)
    families = zip(model["emissions"]["state"]["families"]["tuple"], parameters.pop("emissions"), strict=True)
    structure = _chain(state) if "n_mix" in model else _mixture(model)
    return {
        "columns": _columns(_plain(state["_schema"])),
        "dependences": [own | {"columns": own["index"].tolist()} for own in dependences],
        "structure": structure
        | {
            "n_components": model["n_components"],
            "fixed": _plain(model["fixed"]),
            "row_weight": model["row_weight"],
            "parameters": parameters,
        },
        "families": [_family(family, own) for family, own in families],
        "covariance_type": state["covariance_type_"],
        "outliers": state["outliers_"].tolist(),
        "lower_bounds": np.array(state["lower_bounds_"], float) if "lower_bounds_" in state else None,
        "profiles": [],
        "diagnostics": _diagnostics(state),
        "total_weight": state.get("_total_weight", 0),
        "statistics": _statistics(state),
        "candidates": _candidates(state),
        "generator": state["_rng"],
    }


def _columns(schema: State) -> Document:
    constants = schema["constants"]
    return {
        "names": schema["names"],
        "library": schema["backend"],
        "used": [
            field
            | {
                "position": field["place"],
                "role": "modelled" if field["family"] else "exposure",
                "scale": None,
            }
            for field in schema["fields"]
        ],
        "left_out": [
            {"name": name, "reason": reason, "constant": constants.get(name)}
            for name, reason in schema["left_out"].items()
        ],
    }


def _mixture(model: State) -> Document:
    weighting = model["weighting"]
    return {"weighting": _WEIGHTINGS[weighting["class"]], "prior_counts": weighting["state"]["imagined"]}


def _chain(state: State) -> Document:
    model = _plain(state["_model"])
    size, given = model["n_components"], model["given"]
    priors = {
        "startprob": np.broadcast_to(model["imagined_firsts"], size),
        "transmat": np.broadcast_to(model["imagined_transitions"], (size, size)),
    }
    return {
        "n_mix": model["n_mix"],
        "prior_counts": {name: counts for name, counts in priors.items() if counts.any()},
        "allowed": {name: np.asarray(given[name]) > 0 for name in (*priors, "mixing") if name in given},
        "occupancy": state["_counts"],
    }


def _family(node: Node, parameters: State) -> Document:
    family = _plain(node)
    calibration, exposure = dict(family), family["columns"]["companion"]
    if _is_gaussian(family):
        calibration |= {"inherits_structure": family["follows"], "reg_covar": family["ridge"]}
    if "average_row" in family:
        calibration |= {"mean_features": family["average_row"], "prior": family["prior_sums"]}
    return {
        "family": _value(node),
        "columns": family["columns"]["index"].tolist(),
        "inputs": [] if exposure is None else [{"column": exposure, "typical": family["typical_companion"]}],
        "calibration": calibration,
        "parameters": parameters,
    }


def _is_gaussian(family: State) -> bool:
    return family.keys() >= {"follows", "ridge"}


def _parameters(state: State, dependences: list[State]) -> State:
    """The estimator's attributes were the parameters. A template told whose each one was."""
    values = {name: _plain(state[_attribute(name)]) for name in state["_parameter_names"]}
    if "precisions_cholesky_" in state:
        values |= _from_scikit_learns_shapes(state, dependences[0]["free"] if dependences else slice(None))
    values = {name: _as_it_was_used(name, own, state) for name, own in values.items()}
    in_order, template = iter(values.values()), _plain(state["_template"])
    parameters = {name: next(in_order) for name in template if name != "emissions"}
    return parameters | {
        "emissions": [{name: next(in_order) for name in own} for own in template["emissions"]]
    }


def _as_it_was_used(name: str, values: Node, state: State) -> Node:
    """Edits were not checked: chances counted in proportion, and a covariance by its lower triangle."""
    kind, array = name.rpartition(".")[2], np.asarray(values)
    if kind in _CHANCES and "weight_concentration_" not in state:
        totals = array.sum(axis=-1, keepdims=True)
        is_off = totals > 1 + SUM_TOLERANCE if kind == "weights" else np.abs(totals - 1) > SUM_TOLERANCE
        return array / np.where(is_off, totals, 1)
    if kind.endswith("covariances") and array.ndim == 3 and not np.allclose(array, array.mT, atol=0):
        return np.tril(array) + np.tril(array, -1).mT
    return values


def _from_scikit_learns_shapes(state: State, free: np.ndarray | slice) -> dict[str, np.ndarray]:
    """These also covered the dependent columns."""
    means, covariances = (np.asarray(_plain(state[name])) for name in ("means_", "covariances_"))
    structure = state["covariance_type_"]
    if structure == "tied":
        covariances = np.array([covariances] * len(means))
    elif structure == "spherical":
        covariances = np.outer(covariances, np.ones(means.shape[1]))
    elif structure.endswith("I"):
        covariances = covariances.diagonal(axis1=1, axis2=2)
    covariances = covariances[:, free]
    found = {
        "means": means[:, free],
        "covariances": covariances[..., free] if covariances.ndim == 3 else covariances,
    }
    if "weight_concentration_" in state:
        found["weights"] = np.transpose(_plain(state["weight_concentration_"]))
        found["degrees_of_freedom"] = np.broadcast_to(state["degrees_of_freedom_"], len(means))
    return found


def _statistics(state: State) -> Document | None:
    if (statistics := _plain(state["_statistics"])) is None:
        return None
    for place, family in enumerate(_plain(state["_model"])["emissions"]["families"]):
        own = statistics["emissions"][place]
        # Not a user's own tuple.
        if isinstance(own, list) and (_is_gaussian(family) or "average_row" in family):
            names = _STUDENT if _is_gaussian(family) else _NEGATIVE_BINOMIAL
            statistics["emissions"][place] = dict(zip(names, own, strict=True))
    return dict(_by_path(statistics))


# The other kinds


def _imputer(state: State) -> Document:
    replicates = None
    if state["_replicates"] is not None:
        refits = _plain(state["_replicates"])
        arrays = [refits["weights"], *(values for own in refits["emissions"] for values in own.values())]
        replicates = dict(zip(state["mixture_"]["state"]["_parameter_names"], arrays, strict=True))
    return {"mixture": converted(state["mixture_"]), "replicates": replicates, "digest": None, "blanks": None}


def _topics(state: State) -> Document:
    statistics, n_topics = _by_path(_plain(state["_statistics"])), len(state["components_"])
    if n_topics != state["n_components_"]:  # Topics were removed by hand.
        statistics = {name: sums[:n_topics] if sums.ndim else sums for name, sums in statistics.items()}
        statistics["words"] = state["components_"]
    if "log_mixes" in statistics:  # It was a mean.
        statistics["log_mixes"] = statistics["log_mixes"] * state["_total_weight"]
    words = _plain(state["vocabulary_"])
    prior = np.resize(_plain(state.get("doc_topic_prior_", 1e-10)), n_topics)  # pLSA's is a floor.
    return {
        "vocabulary": {
            "size": state["n_features_in_"],
            "words": None if words is None else list(map(str, words)),
            "columns": state["_columns"],
        },
        "n_components": n_topics,
        "parameters": {"components": state["components_"], "doc_topic_prior": prior},
        "n_documents": state["_n_documents"],
        "n_inner_iter": state["n_inner_iter_"],
        "empty_documents": state["empty_documents_"].tolist(),
        "diagnostics": _diagnostics(state),
        "total_weight": state["_total_weight"],
        "statistics": statistics,
        "candidates": _candidates(state),
    }


def _vae(state: State) -> Document:
    public = (
        "n_components",
        "reconstruction_history",
        "kl_history",
        "validation_history",
        "best_iter",
        "active_components",
    )
    return {
        "names": _plain(state.get("feature_names_in_")),
        "parameters": _plain(state["weights_"]),
        "diagnostics": _diagnostics(state),
        **{name: state[f"_{name}"] for name in ("centre", "scale", "seed")},
        **{name: state[f"{name}_"] for name in public},
    }


def _scene(state: State) -> Document | None:
    if (scene := _plain(state["_scene"])) is None:
        return None

    def tiles(components: np.ndarray, absence: np.ndarray, owed_decay: np.ndarray) -> Document:
        rows = components.reshape(*components.shape[:2], -1, _TILE)
        return {"components": rows, "absence": absence, "owed_decay": owed_decay}

    return scene | {
        "mixtures": tiles(*scene["mixtures"]),
        "probes": scene["probes"].tolist(),
        "probe_mixtures": tiles(*scene["probe_mixtures"]),
    }
