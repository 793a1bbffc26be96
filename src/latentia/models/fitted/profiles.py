"""What the training rows show of each component, where the parameters alone would mislead.

The mean and spread that a log-like scale implies rest on its far tail, and a column that is mostly blank in
a component says little of it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.core.archive import Document
from latentia.core.block import Block
from latentia.core.domains import Domain, chances, non_negative
from latentia.core.section import Section
from latentia.core.statistics import merge
from latentia.families.base import Marginal
from latentia.families.binomial import Binomial
from latentia.families.columns import Role
from latentia.families.regression.base import Regression
from latentia.families.wrappers.columnwise import unwrapped
from latentia.inputs.schema import Schema
from latentia.models.emissions import Emissions


class Profile(NamedTuple):
    """Of one column. Each array is (K,)."""

    column: str  # Or a regressed column's level or rate, by its marginal's label.
    seen: np.ndarray  # The share of the rows in which it is not blank.
    means: np.ndarray | None  # None where the family's own are the rows'.
    deviations: np.ndarray | None

    def saved(self) -> Document:
        return self._asdict()

    @classmethod
    def restored(cls, saved: Section, n_components: int) -> "Profile":
        shape, means, deviations = (n_components,), None, None
        if saved.has("means"):
            means, deviations = (
                saved.array("means", Domain(shape)),
                saved.array("deviations", non_negative(shape)),
            )
        return cls(saved.get("column", str), saved.array("seen", chances(shape)), means, deviations)


class Line(NamedTuple):
    """What one profile averages."""

    label: str  # As its marginal's.
    slot: int
    is_described: bool = True  # If not, the family's own mean and spread serve.
    value: float | None = None  # Whose share is wanted.
    amount: int | None = None  # The slot of the exposure or the trials.
    trials: float = 1.0


def profiles_of(
    schema: Schema, emissions: Emissions, data: Dataset, pool: Block, shares_of: Callable[[Block], np.ndarray]
) -> tuple[Profile, ...]:
    """For columns that are recoded, regressed or have blanks. `shares_of` gives the responsibilities."""
    recoded = {own.name for own in schema.fields if own.point is not None or own.scale}
    found = {
        own.name: Line(own.name, slot, own.name in recoded)
        for slot, own in enumerate(schema.fields)
        if own.family and (own.name in recoded or data.missing[slot])
    }
    found |= {
        line.label: line for family in emissions.having(Regression) for line in _regressed(schema, family)
    }
    if not (lines := list(found.values())):
        return ()

    def cells_of(block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Each line's values for one unit of their amounts, and those."""
        cells = schema.decoded(block.all_columns())
        values = cells[[line.slot for line in lines]]
        amounts = np.ones_like(values)
        for own, amount, line in zip(values, amounts, lines, strict=True):
            if line.value is not None:
                own[:] = np.where(np.isnan(own), np.nan, own == line.value)
            amount *= line.trials if line.amount is None else cells[line.amount]
        return values / np.where(amounts > 0, amounts, np.inf), amounts

    origins = np.nan_to_num(np.fmin.reduce(cells_of(pool)[0], axis=1, keepdims=True))

    def sums(block: Block) -> np.ndarray:
        weights, (values, amounts) = shares_of(block) * block.row_weights, cells_of(block)
        offsets, seen = np.nan_to_num(values - origins), amounts * ~np.isnan(values)
        return np.array([own @ weights.T for own in (amounts, seen, seen * offsets, seen * offsets**2)])

    rows, seen, first, second = data.blocks.fold(sums, merge)
    means = first / (seen + 1e-300)
    deviations = np.sqrt(np.maximum(second / (seen + 1e-300) - means**2, 0))
    return tuple(
        Profile(line.label, share, *((mean, deviation) if line.is_described else (None, None)))
        for line, share, mean, deviation in zip(
            lines, np.minimum(seen / (rows + 1e-300), 1), origins + means, deviations, strict=True
        )
    )


def _regressed(schema: Schema, family: Regression[Any, Any]) -> Iterator[Line]:
    """Its marginals are at the average predictors, where no component's rows need be."""
    columns, exposure = family.columns, family.columns.exposure
    plain = unwrapped(family.family)
    for slot, name, levels in zip(columns.index.tolist(), columns.names, columns.levels, strict=True):
        if (point := (own := schema.fields[slot]).point) is not None:
            yield Line(
                f"{name} = {levels and levels[1]}", schema.slot_of(own.place, Role.MODELLED), value=point
            )
        elif levels:
            yield from (Line(f"{name} = {level}", slot, value=code) for code, level in enumerate(levels))
        elif isinstance(plain, Binomial):
            yield Line(
                name,
                slot,
                amount=exposure.slot if exposure else None,
                trials=1 if exposure else float(plain.trials or 1),
            )
        elif exposure:
            yield Line(f"{name} per {schema.fields[exposure.slot].name}", slot, amount=exposure.slot)
        else:
            yield Line(name, slot)


def as_observed(marginals: list[Marginal], profiles: Sequence[Profile]) -> list[Marginal]:
    by_label, found = {profile.column: profile for profile in profiles}, []
    for marginal in marginals:
        own = by_label.get(marginal.label)
        if profile := own or by_label.get(marginal.column):
            marginal = marginal._replace(seen=profile.seen)
        if own and own.means is not None and own.deviations is not None:
            marginal = marginal._replace(means=own.means, deviations=own.deviations)
        found.append(marginal)
    return found
