"""Each modelled column's conditional mean, given a row's predictors and its other cells."""

import numpy as np
from scipy.special import softmax

from latentia.backends.numba import backend as host
from latentia.core.block import Block
from latentia.core.trees import take
from latentia.families.columns import Role
from latentia.inputs.fields import RETURNS, Field
from latentia.inputs.schema import Schema
from latentia.models.emissions import ByFamily, Emissions


def outputs(schema: Schema, emissions: Emissions) -> dict[int, list[str]]:
    """By slot, the names of a column's means: its own, or one for each level of unordered words."""
    found = {}
    for family in emissions.families:
        for slot in family.columns.index.tolist():
            if (own := schema.fields[slot]).role == Role.MODELLED:
                by_level = family.coded and not _are_numbers(own)
                found[slot] = (
                    [f"{own.name} = {level}" for level in own.levels or ()] if by_level else [own.name]
                )
    return dict(sorted(found.items()))


def expected(
    schema: Schema, emissions: Emissions, parameters: ByFamily, block: Block, log_priors: np.ndarray
) -> np.ndarray:
    """(rows, outputs). `log_priors` (K, rows) are the components', before a row is seen."""
    found = []
    for slot in outputs(schema, emissions):
        field, means = (
            schema.fields[slot],
            column_mean(schema, emissions, parameters, block, log_priors, slot),
        )
        if _are_numbers(field):
            is_binary = len(means) < len(field.levels or ())
            means = np.array([field.levels], float) @ (np.vstack([1 - means, means]) if is_binary else means)
        if field.change:
            earlier = block.columns([schema.slot_of(field.place, Role.LEVEL, 1)])
            means = earlier * means if field.change == RETURNS else earlier + means
        found.append(means)
    return np.vstack(found).T


def column_mean(
    schema: Schema,
    emissions: Emissions,
    parameters: ByFamily,
    block: Block,
    log_priors: np.ndarray,
    slot: int,
) -> np.ndarray:
    """As `Family.expected`, with the column's own cells hidden, and with its hurdles."""
    field = schema.fields[slot]
    markers = [own for own in schema.slots(Role.POINT).tolist() if schema.fields[own].place == field.place]
    others = block.blanked(np.array([slot, *markers]))

    def mean(wanted: int, weights: np.ndarray) -> np.ndarray:
        pairs = zip(emissions.families, take(parameters, 0), strict=True)
        family, own = next(pair for pair in pairs if wanted in pair[0].columns.index)
        return family.expected(own, others, family.columns.index.tolist().index(wanted), weights)

    densities = emissions.densities(parameters, others.missing_columns(), np.zeros((1, len(log_priors))))
    weights, at_points = softmax(log_priors + host.evaluate(others, densities)[0][0], axis=0), np.zeros(1)
    for marker in markers:  # Each point takes its part of every component's weight.
        taken = np.vstack([mean(marker, weights * alone) for alone in np.eye(len(weights))[..., None]])
        point = float(schema.fields[marker].point or 0)
        at_points = at_points + taken.sum(axis=0) * (np.exp(point) if field.change == RETURNS else point)
        weights = weights - taken
    return at_points + mean(slot, weights)


def _are_numbers(field: Field) -> bool:
    return field.levels is not None and not any(isinstance(level, str) for level in field.levels)
