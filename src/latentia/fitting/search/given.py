"""Starting values that the user gave, which may be only some of the parameters."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.core.domains import check_all, probabilities
from latentia.families.capabilities import Structured
from latentia.fitting.search import many_components
from latentia.fitting.search.many_components import has_many_components
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.partitioned import TableModel, starting_title
from latentia.models.starts.partitions import one_hot

_NOT_PLACES = {
    "weights",
    "startprob",
    "transmat",
    "weight_coefficients",
    "transition_coefficients",
    "mixing",
    "covariances",
    "degrees_of_freedom",
    "sizes",
    "shapes",
}


def place_components(names: Iterable[str]) -> bool:
    """Whether values for these parameters say where components are. If not, that is left to the search."""
    return any(name.rpartition(".")[2] not in _NOT_PLACES for name in names)


def given_start(model: TableModel, sample: Dataset, rng: np.random.Generator) -> LatentParameters:
    """The given values, completed from the rows that they suggest for each component."""
    if has_many_components(model):
        return _start_of_many(model, sample, rng)
    start = _checked(model, model.impose(model.initialize(sample, rng, 1), model.given))
    if set(model.given) == set(model.named(start)) or not place_components(model.given):
        return start
    even = np.full((model.n_components, sample.n_rows), 1 / model.n_components)
    neutral = model.impose(model.start(sample, [even], rng), model.given)
    parts = _nearest_rows(
        model.log_densities(neutral, sample.block), 2 * model.emissions.rows_needed.reliable
    )
    return _around_given(model, model.start(sample, [parts + 1e-9 * even], rng))


def _checked(model: TableModel, start: LatentParameters) -> LatentParameters:
    domains = model.domains(start) | {"weights": probabilities((model.n_components,))}
    values = {name: own[0] for name, own in model.named(start).items() if name in model.given}
    check_all(domains, values, starting_title)
    return start


def _nearest_rows(log_densities: np.ndarray, wanted: float) -> np.ndarray:
    """Each row goes to its nearest component. One that gets too few for a covariance shares the next nearest.

    In many dimensions a few centres are the nearest to most rows, and others to almost none.
    """
    n_components, n_rows = log_densities.shape
    parts = one_hot(log_densities.argmax(axis=0), n_components)
    least = int(min(wanted, n_rows / n_components / 2))
    behind = log_densities.max(axis=0) - log_densities
    for k in np.flatnonzero(parts.sum(axis=1) < least):
        parts[k, np.argpartition(behind[k], least - 1)[:least]] = 1
    return parts


def _around_given(model: TableModel, start: LatentParameters) -> LatentParameters:
    """`start` with the given values, and each covariance measured around the given mean.

    Around the rows' own mean, it would leave those very rows improbable and the component empty.
    """
    imposed = model.impose(start, model.given)
    emissions = [
        family.widened(own, given) if isinstance(family, Structured) else own
        for family, own, given in zip(
            model.emissions.families, start.emissions, imposed.emissions, strict=True
        )
    ]
    return model.impose(replace(start, emissions=tuple(emissions)), model.given)


def _start_of_many(model: TableModel, sample: Dataset, rng: np.random.Generator) -> LatentParameters:
    neutral = _checked(model, model.impose(many_components.neutral_start(model, sample.block), model.given))
    if not place_components(model.given):
        return model.impose(many_components.k_means_start(model, sample.block, rng), model.given)
    nearest = sample.blocks.collect(lambda block: model.log_densities(neutral, block).argmax(axis=0))
    return _around_given(model, many_components.start_from(model, sample.block, np.concatenate(nearest)))
