"""From the `family` and `bounds` arguments and the cells, to a schema and each column's link."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np

from latentia.core.block import Block, join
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
from latentia.fitting.imputation.categories import MOST_INDICATED, indicator_link, scored_link
from latentia.fitting.imputation.numbers import Given, is_beyond, numbers_link, standardized
from latentia.fitting.screening.survey import thinned
from latentia.inputs.cells import Words
from latentia.inputs.chunk import Chunk
from latentia.inputs.inference import plain
from latentia.inputs.layout import Choice, Plan, as_recoding, plan_for
from latentia.inputs.opening import Input
from latentia.inputs.schema import LARGEST_VALUE, Field, Schema
from latentia.models.fitted.imputation import cell_blocks
from latentia.models.imputation.coordinates import Coordinates
from latentia.models.imputation.links import Categories, Link, Numbers

Pair: TypeAlias = tuple[float | None, float | None]
Bounds: TypeAlias = Mapping[Hashable, Pair] | Pair | None

_MOST_CELLS, _FEWEST_KEPT = 2**24, 50_000  # A larger table is fitted on a sample, of at least these rows.
_SCALE_ROWS = 2000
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


def training_cells(schema: Schema, source: Input) -> Block:
    """The same table always gives the same rows."""
    share = max(_MOST_CELLS / len(schema.fields), _FEWEST_KEPT) / source.n_rows
    block = join(cell_blocks(schema, source).collect(lambda block: thinned(block, share)))
    return replace(block, values=block.all_columns())


def digest_of(training: Block) -> str | None:
    """The same for any order of the rows. Unequal weights give none, as `draw` is not given them."""
    if training.weights is not None and (training.weights != 1).any():
        return None
    return Block(np.nan_to_num(np.sort(training.values), nan=np.inf) + 0.0).digest().hex()


def linked(source: Input, family: FamilyChoice, bounds: Bounds) -> Linked:
    _check_named(source, plan := plan_for(source, family))
    fields = tuple(_field(source.head, place, choice) for place, choice in plan.choices.items())
    schema = Schema(plan.names, plan.library, fields, dict(plan.left_out), dict(plan.constants))
    stated, training = stated_bounds(schema, source.head, bounds), training_cells(schema, source)
    if training.weights is not None:
        if not training.weights.any():
            raise InputError("Every weight is zero, so there is nothing to fit")
        training = training.take(training.weights > 0)
    links, notes = dict[int, Link](), []
    for slot, (field, cells) in enumerate(zip(fields, training.values, strict=True)):
        choice, (low, high) = plan.choices[field.place], stated.get(slot, (-np.inf, np.inf))
        seen = cells[(cells >= low) & (cells <= high)]
        if not len(seen) or np.ptp(seen) < 1 / LARGEST_VALUE:
            if slot in stated and len(seen) < (~np.isnan(cells)).sum():
                raise InputError(
                    f"Column {field.name!r} has no two values within its bounds, {low:g} to {high:g}"
                )
            schema.left_out[field.name] = "it is constant" if len(seen) else "it is empty"
            if len(seen):
                schema.constants[field.name] = (
                    field.levels[int(seen[0])] if field.levels else plain(float(seen[0]))
                )
        elif field.levels and not _needs_order(choice, len(field.levels), len(seen)):
            links[slot] = indicator_link(cells, len(field.levels))
        else:
            links[slot] = link = numbers_link(seen, _given(choice, field, stated.get(slot)))
            if count := is_beyond(link, cells).sum():
                why = "outside its bounds" if slot in stated else "far from all the rest"
                row = training.row_numbers[is_beyond(link, cells).argmax()]
                notes.append(
                    f"Column {field.name!r} has {plural(count, 'value')} {why}, first in row {row}. "
                    "Such values stay in the table, but the model does not learn from them."
                )
    if not links:
        raise InputError("No column is left to model, as none has two different values")
    training = (
        replace(training, values=training.values[list(links)]) if len(links) < len(fields) else training
    )
    is_free = [plan.choices[fields[slot].place].is_automatic for slot in links]
    found = _with_scores(_with_needed_scales(list(links.values()), training.values, is_free), training.values)
    described = (
        _described(fields[slot], link, own) for slot, link, own in zip(links, found, is_free, strict=True)
    )
    return Linked(replace(schema, fields=tuple(described)), tuple(found), training, tuple(notes))


def training_points(coordinates: Coordinates, cells: np.ndarray) -> np.ndarray:
    """The links' coordinates (D, rows) of the training cells, without outliers."""
    links = coordinates.links
    points, others = _plain_points(links, cells)
    for column, link in enumerate(links):
        if _has_many_levels(link):
            own = scored_link(cells[column], len(link.values), others)[1]
            # An exact relation may have filled cells that change which scores stand out.
            points[column] = own if len(own) == link.atoms.shape[1] else link.coordinates(cells[column])
    return np.vstack(points)


def stated_bounds(schema: Schema, head: Chunk, bounds: Bounds) -> dict[int, tuple[float, float]]:
    """By slot."""
    numbers = {own.place: slot for slot, own in enumerate(schema.fields) if own.family and not own.levels}
    if bounds is None:
        return {}
    if not isinstance(bounds, Mapping):
        return dict.fromkeys(numbers.values(), _pair(bounds, "bounds"))
    found = {}
    for name, pair in bounds.items():
        place = head.place(name, "to give bounds")
        if place in numbers:
            found[numbers[place]] = _pair(pair, f"The bounds of column {name!r}")
        elif any(own.place == place for own in schema.fields):
            raise InputError(f"Column {name!r} has levels, and its fills are among them. It takes no bounds")
    return found


def _pair(pair: object, title: str) -> tuple[float, float]:
    if isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2:
        low, high = -np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1]
        if isinstance(low, Real) and isinstance(high, Real) and float(low) < float(high):
            return float(low), float(high)
    raise InputError(f"{title} must be (low, high), with low below high and None for no bound, not {pair!r}")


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


def _with_needed_scales(links: list[Link], cells: np.ndarray, is_free: Sequence[bool]) -> list[Link]:
    """A column keeps its own scale where the others predict that better: they may be what skews it."""
    scaled = {
        slot: link
        for slot, link in enumerate(links)
        if isinstance(link, Numbers) and link.scale and is_free[slot]
    }
    rows = np.flatnonzero(~np.isnan(cells).any(axis=0))
    if not scaled or len(rows) < 5 * (sum(link.atoms.shape[1] for link in links) + len(scaled)):
        return links
    sample = cells[:, rows[:: len(rows) // _SCALE_ROWS + 1]]
    points = [link.coordinates(column) for link, column in zip(links, sample, strict=True)]
    firsts = np.cumsum([0, *map(len, points)])
    covariance = np.cov(np.vstack([*points, sample[list(scaled)]]))
    spreads = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    precision = np.linalg.inv(covariance / np.outer(spreads, spreads) + 1e-4 * np.eye(len(spreads)))
    for number, (slot, link) in enumerate(scaled.items()):
        assert link.scale
        own = np.r_[firsts[slot] : firsts[slot + 1], firsts[-1] + number]
        variances = np.linalg.inv(precision[np.ix_(own, own)]).diagonal() * spreads[own] ** 2
        log_slope = link.scale.log_slopes(link.scale.onto(sample[slot])).mean() - np.log(link.spread[0])
        if not len(link.spikes) and variances[-1] < variances[0] * np.exp(-2 * log_slope):
            seen = cells[slot, ~np.isnan(cells[slot]) & ~is_beyond(link, cells[slot])]
            links[slot] = standardized(replace(link, scale=None), seen)
    return links


def _with_scores(links: list[Link], cells: np.ndarray) -> list[Link]:
    if not any(map(_has_many_levels, links)):
        return links
    others = _plain_points(links, cells)[1]
    return [
        scored_link(column, len(link.values), others)[0] if _has_many_levels(link) else link
        for link, column in zip(links, cells, strict=True)
    ]


def _plain_points(links: Sequence[Link], cells: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Each link's coordinates, and together those of the columns without many levels."""
    points = [
        link.coordinates(
            np.where(is_beyond(link, column), np.nan, column) if isinstance(link, Numbers) else column
        )
        for link, column in zip(links, cells, strict=True)
    ]
    few = [own for link, own in zip(links, points, strict=True) if not _has_many_levels(link)]
    return points, np.vstack([cells[:0], *(few if len(few) < len(links) else [])])


def _has_many_levels(link: Link) -> bool:
    return isinstance(link, Categories) and len(link.values) > MOST_INDICATED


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
