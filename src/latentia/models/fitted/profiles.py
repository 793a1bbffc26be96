"""What the training rows show of each component, where the parameters alone would mislead.

The mean and spread that a log-like scale implies rest on its far tail, and a column that is mostly blank in
a component says little of it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.core.archive import Document
from latentia.core.block import Block
from latentia.core.domains import Domain, chances, non_negative
from latentia.core.section import Section
from latentia.core.statistics import merge
from latentia.families.base import Marginal
from latentia.inputs.schema import Schema


class Profile(NamedTuple):
    """Of one column. Each array is (K,)."""

    column: str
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


def profiles_of(
    schema: Schema, data: Dataset, pool: Block, shares_of: Callable[[Block], np.ndarray]
) -> tuple[Profile, ...]:
    """For columns that are recoded, regressed or have blanks. `shares_of` gives the responsibilities."""
    observed = {
        own.name
        for own in schema.fields
        if own.point is not None or own.scale or (schema.predictors and own.family and own.levels is None)
    }
    slots = [
        slot
        for slot, own in enumerate(schema.fields)
        if own.family and (own.name in observed or data.missing[slot])
    ]
    if not slots:
        return ()
    fields = [schema.fields[slot] for slot in slots]
    origins = np.nan_to_num(np.fmin.reduce(schema.decoded(pool.all_columns())[slots], axis=1, keepdims=True))

    def sums(block: Block) -> np.ndarray:
        weights, values = shares_of(block) * block.row_weights, schema.decoded(block.all_columns())[slots]
        offsets = np.nan_to_num(values - origins)
        return np.array(
            [own @ weights.T for own in (np.ones_like(values), ~np.isnan(values), offsets, offsets**2)]
        )

    rows, seen, first, second = data.blocks.fold(sums, merge)
    means = first / (seen + 1e-300)
    deviations = np.sqrt(np.maximum(second / (seen + 1e-300) - means**2, 0))
    return tuple(
        Profile(own.name, share, mean, deviation)
        if own.name in observed
        else Profile(own.name, share, None, None)
        for own, share, mean, deviation in zip(
            fields, np.minimum(seen / (rows + 1e-300), 1), origins + means, deviations, strict=True
        )
    )


def as_observed(marginals: list[Marginal], profiles: Sequence[Profile]) -> list[Marginal]:
    by_name, found = {profile.column: profile for profile in profiles}, []
    for marginal in marginals:
        if profile := by_name.get(marginal.column):
            marginal = marginal._replace(seen=profile.seen)
            if marginal.level is None and profile.means is not None and profile.deviations is not None:
                marginal = marginal._replace(means=profile.means, deviations=profile.deviations)
        found.append(marginal)
    return found
