"""From the `family` and `bounds` arguments and the cells, to a schema and each column's link."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from latentia.core.block import Block
from latentia.core.errors import InputError, plural
from latentia.families import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Exponential,
    FamilyChoice,
    Gamma,
    Gaussian,
    Lognormal,
    NegativeBinomial,
    Ordinal,
    Poisson,
)
from latentia.families.columns import Role
from latentia.families.wrappers.counts import Truncated, ZeroInflated
from latentia.families.wrappers.recoded import Recoding
from latentia.fitting.imputation.bounds import Bounds, stated_bounds
from latentia.fitting.imputation.categories import MOST_INDICATED, indicator_link
from latentia.fitting.imputation.numbers import Given, is_beyond, numbers_link
from latentia.fitting.imputation.scales import with_needed_scales
from latentia.fitting.imputation.training import scored_links, training_cells
from latentia.inputs.cells import Words
from latentia.inputs.chunk import Chunk
from latentia.inputs.fields import Field
from latentia.inputs.inference import plain
from latentia.inputs.layout import Choice, Plan, as_recoding, plan_for
from latentia.inputs.opening import Input
from latentia.inputs.schema import LARGEST_VALUE, Schema
from latentia.models.imputation.links import Categories, Link

_CELLS_FOR_EACH_LEVEL = 50
_POSITIVE, _COUNTS = (Lognormal, Gamma, Exponential), (Poisson, NegativeBinomial, Binomial)
_LINKED = (Gaussian, Beta, Bernoulli, Categorical, Ordinal, *_POSITIVE, *_COUNTS)


class Linked(NamedTuple):
    schema: Schema
    links: tuple[Link, ...]
    training: Block
    notes: tuple[str, ...]


def has_links(family: FamilyChoice) -> bool:
    """Whether the argument only says what kind of values some columns hold."""
    if not isinstance(family, Mapping):
        return as_recoding(family) is None
    named = [recoding.family for own in family.values() if own is not None and (recoding := as_recoding(own))]
    plain_families = [own.inner if isinstance(own, Truncated | ZeroInflated) else own for own in named]
    return all(type(own) in _LINKED and not own.inputs for own in plain_families)


def linked(source: Input, family: FamilyChoice, bounds: Bounds) -> Linked:
    _check_named(source, plan := plan_for(source, family))
    choices = list(plan.choices.values())
    fields = tuple(_field(source.head, place, choice) for place, choice in plan.choices.items())
    schema = Schema(plan.names, plan.library, fields, dict(plan.left_out), dict(plan.constants))
    stated, training = (
        stated_bounds(schema, source.head, bounds),
        _with_weight(training_cells(schema, source)),
    )
    by_slot, notes = dict[int, Link](), list[str]()
    for slot, (field, cells) in enumerate(zip(fields, training.values, strict=True)):
        if link := _link(field, choices[slot], cells, stated.get(slot)):
            by_slot[slot] = link
            notes += _notes_on(field, link, cells, training.row_numbers, slot in stated)
        elif np.isnan(cells).all():
            schema.left_out[field.name] = "it is empty"
        else:
            value = float(np.nanmin(cells))
            schema.left_out[field.name] = "it is constant"
            schema.constants[field.name] = field.levels[int(value)] if field.levels else plain(value)
    if not by_slot:
        raise InputError("No column is left to model, as none has two different values")
    if len(by_slot) < len(fields):
        training = replace(training, values=training.values[list(by_slot)])
    is_automatic = [choices[slot].is_automatic for slot in by_slot]
    links = with_needed_scales(list(by_slot.values()), training.values, is_automatic)
    for column, (scored, _) in scored_links(links, training.values).items():
        links[column] = scored
    described = tuple(map(_described, (fields[slot] for slot in by_slot), links, is_automatic))
    return Linked(replace(schema, fields=described), tuple(links), training, tuple(notes))


def _with_weight(block: Block) -> Block:
    if block.weights is None:
        return block
    if not block.weights.any():
        raise InputError("Every weight is zero, so there is nothing to fit")
    return block.take(block.weights > 0)


def _link(field: Field, choice: Choice, cells: np.ndarray, bounds: tuple[float, float] | None) -> Link | None:
    """None for a column without two different values."""
    low, high = bounds or (-np.inf, np.inf)
    seen = cells[(cells >= low) & (cells <= high)]
    if not len(seen) or np.ptp(seen) < 1 / LARGEST_VALUE:
        if len(seen) < (~np.isnan(cells)).sum():
            raise InputError(
                f"Column {field.name!r} has no two values within its bounds, {low:g} to {high:g}"
            )
        return None
    if field.levels and not _needs_order(choice, len(field.levels), len(seen)):
        return indicator_link(cells, len(field.levels))
    return numbers_link(seen, _given(choice, field, bounds))


def _notes_on(
    field: Field, link: Link, cells: np.ndarray, row_numbers: np.ndarray, has_bounds: bool
) -> list[str]:
    if isinstance(link, Categories) or not len(rows := row_numbers[is_beyond(link, cells)]):
        return []
    why = "outside its bounds" if has_bounds else "far from all the rest"
    return [
        f"Column {field.name!r} has {plural(len(rows), 'value')} {why}, first in row {rows[0]}. "
        "Such values stay in the table, but the model does not learn from them."
    ]


def _field(head: Chunk, place: int, choice: Choice) -> Field:
    """Ordered numbers stay numbers, so that their distances count and a new one is no unknown level."""
    family, levels = choice.recoding.family, choice.levels
    if levels and not isinstance(cells := head.cells(place), Words) and cells.dtype != bool:
        levels = None if isinstance(family, Ordinal | Bernoulli) and family.levels is None else levels
    return Field(head.title(place), place, Role.MODELLED, "auto", choice.reason, levels)


def _needs_order(choice: Choice, n_levels: int, n_cells: int) -> bool:
    """With enough cells, ordered words are better off with an indicator each."""
    is_scarce = n_levels > MOST_INDICATED or n_cells < _CELLS_FOR_EACH_LEVEL * n_levels
    return isinstance(choice.recoding.family, Ordinal) and is_scarce


def _check_named(source: Input, plan: Plan) -> None:
    """Refuse cells that a named family does not take."""
    named = {place: own for place, own in plan.choices.items() if not own.is_automatic and not own.levels}
    if named:
        layout = replace(plan, choices=named).layout()
        source.chunks.transient(partial(layout.schema.cut, groups=layout.groups, n_components=1)).collect(
            lambda _: None
        )


def _given(choice: Choice, field: Field, bounds: tuple[float, float] | None) -> Given:
    if field.levels:
        return Given((0, len(field.levels) - 1), is_discrete=True, has_scale=False)
    return Given(bounds) if choice.is_automatic else _as_named(choice.recoding, bounds)


def _as_named(recoding: Recoding, bounds: tuple[float, float] | None) -> Given:
    family, points = recoding.family, recoding.points
    if isinstance(family, Truncated | ZeroInflated):
        return Given(bounds, spikes=points or (0.0,))
    if isinstance(family, Ordinal | Bernoulli):
        return Given(bounds, is_discrete=True)
    if isinstance(family, _COUNTS):
        return Given(bounds)
    return Given(bounds, False, isinstance(family, _POSITIVE), recoding.scale, points)


def _described(field: Field, link: Link, is_automatic: bool) -> Field:
    if isinstance(link, Categories):
        family, reason = (
            ("bernoulli", "two values") if len(link.values) == 2 else ("categorical", "unordered levels")
        )
    elif link.has_range:
        family, reason = ("log_like", "a long tail") if link.scale else ("gaussian", "measurements")
        if len(link.spikes):
            family = f"hurdle {family}"
            reason += f", and a spike at {' and '.join(f'{spike:g}' for spike in link.spikes)}"
    else:
        is_binary = link.values.tolist() == [0, 1]
        family, reason = (
            ("bernoulli", "two values") if is_binary else ("ordinal", "ordered values that repeat")
        )
    return replace(field, family=family, reason=reason if is_automatic else field.reason)
