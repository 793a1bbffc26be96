"""Starting values that the user gave, which may be only some of the parameters."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from latentia.core.domains import check_all, probabilities
from latentia.models.latent import LatentModel
from latentia.models.partitions import one_hot
from latentia.sources.base import Dataset

_NOT_PLACES = {
    "weights",
    "startprob",
    "transmat",
    "mixing",
    "covariances",
    "degrees_of_freedom",
    "sizes",
    "shapes",
}


def place_components(names: Iterable[str]) -> bool:
    """Whether values for these parameters say where components are. If not, that is left to the search."""
    return any(name.rpartition(".")[2] not in _NOT_PLACES for name in names)


def starting_title(name: str) -> str:
    return f"The starting {name}"


def given_start(model: LatentModel, sample: Dataset, rng: np.random.Generator) -> Any:
    """The given values, completed from the rows that they suggest for each component."""
    start = model.impose(model.initialize(sample, rng, 1), model.given)
    domains = model.domains(start) | {"weights": probabilities((model.n_components,))}
    values = {name: own[0] for name, own in model.named(start).items() if name in model.given}
    check_all(domains, values, starting_title)
    if set(model.given) == set(model.named(start)) or not place_components(model.given):
        return start
    even = np.full((model.n_components, sample.n_rows), 1 / model.n_components)
    neutral = model.impose(model.start(sample, [even], rng), model.given)
    nearest = model.log_densities(neutral, sample.block).argmax(axis=0)
    parts = one_hot(nearest, model.n_components) + 1e-9 * even
    return model.impose(model.start(sample, [parts], rng), model.given)
