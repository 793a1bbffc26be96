"""Where a family's columns are in a block, and the part that each plays."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from latentia.core.levels import Level


class Role(StrEnum):
    MODELLED = "modelled"
    EXPOSURE = "exposure"  # What a row's counts are out of: a time, an area or a number of trials.


class InputColumn(NamedTuple):
    """A column that a density depends on, but does not model."""

    role: Role
    slot: int  # In a block.
    typical: float = 1.0  # What sampled rows are given.


@dataclass(frozen=True, eq=False)
class Columns:
    index: np.ndarray  # Of the modelled ones, in a block.
    names: tuple[str, ...]
    levels: tuple[tuple[Level, ...] | None, ...]  # For a coded column, what 0, 1, 2... stand for.
    inputs: tuple[InputColumn, ...] = ()

    def __len__(self) -> int:
        return len(self.index)

    @property
    def exposure(self) -> InputColumn | None:
        return next((column for column in self.inputs if column.role == Role.EXPOSURE), None)

    def only(self, keep: np.ndarray) -> "Columns":
        """The modelled columns that a mask or an index picks."""
        chosen = np.flatnonzero(keep) if keep.dtype == bool else keep
        names, levels = tuple(self.names[c] for c in chosen), tuple(self.levels[c] for c in chosen)
        return replace(self, index=self.index[chosen], names=names, levels=levels)
