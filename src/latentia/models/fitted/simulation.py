"""Sequences drawn from a fitted hidden Markov model, for samples, forecasts and the bootstrap."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from latentia.backends.numba.log_chains import walk
from latentia.core.block import Block, cumulative_within
from latentia.families.columns import Role
from latentia.inputs.fields import RETURNS
from latentia.inputs.schema import Schema
from latentia.models.latents.markov import sequence_bounds

if TYPE_CHECKING:
    from latentia.models.fitted.markov import FittedChain


def simulated(
    fitted: "FittedChain", given: Block, firsts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Decoded values (columns, rows), and each row's state.

    `given` holds decoded values too: the inputs of every row, and in a sequence's first row its lags and
    earlier levels. `firsts` (sequences, K) are that row's chances of each state.
    """
    schema, model, bounds = fitted.schema, fitted.model, sequence_bounds(given)
    values = given.blanked(schema.slots(Role.MODELLED, Role.POINT)).values
    states = walk(firsts, model.transitions(fitted.parameters, given), bounds, rng)
    within = (rng.random((len(states), 1)) > fitted.parameters.mixing[0].cumsum(axis=1)[states, :-1]).sum(
        axis=1
    )
    components = states * model.n_mix + within

    if not schema.lags:
        values = fitted.drawn(values, components, rng)
    lagged, sources = lag_sources(schema)
    lengths = np.diff(bounds)
    for step in range(lengths.max() if schema.lags else 0):
        rows = bounds[:-1][lengths > step] + step
        if step:
            values[np.ix_(lagged, rows)] = values[np.ix_(sources, rows - 1)]
        values[:, rows] = fitted.drawn(values[:, rows], components[rows], rng)
    return _with_levels(schema, values, bounds), states


def lag_sources(schema: Schema) -> tuple[list[int], list[int]]:
    """The slots that hold earlier cells, and those whose cells they take from the row before."""
    lagged = [slot for slot, own in enumerate(schema.fields) if own.lag]
    sources = []
    for own in (schema.fields[slot] for slot in lagged):
        is_first = own.role == Role.PREDICTOR and own.lag == 1
        sources.append(schema.slot_of(own.place, Role.MODELLED if is_first else own.role, own.lag - 1))
    return lagged, sources


def repeated(block: Block, count: int) -> Block:
    """The block's sequences, and then the same again."""
    bounds = np.r_[0, np.tile(np.diff(sequence_bounds(block)), count).cumsum()]
    return replace(block.take(np.tile(np.arange(block.n_rows), count)), bounds=bounds)


def _with_levels(schema: Schema, values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    for changes, own in zip(values, schema.fields, strict=True):
        if own.change and own.role == Role.MODELLED:
            level, earlier = (values[schema.slot_of(own.place, Role.LEVEL, lag)] for lag in (0, 1))
            starts, total = earlier[bounds[:-1]], cumulative_within(changes, bounds)
            origin = np.repeat(starts, np.diff(bounds))
            level[:] = origin * np.exp(total) if own.change == RETURNS else origin + total
            earlier[1:], earlier[bounds[:-1]] = level[:-1], starts
    return values
