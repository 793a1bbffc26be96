"""Where a family's columns are in a block, and the part that each plays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from latentia.core.levels import Level
from latentia.core.section import Section


class Role(StrEnum):
    MODELLED = "modelled"
    EXPOSURE = "exposure"  # What a row's counts are out of: a time, an area or a number of trials.
    POINT = "point"  # Whether a hurdle's column is at its point. It is derived as a block is made.
    LEFT_CENSORED = "left_censored"  # Whether the row's real value is at most the given one.
    RIGHT_CENSORED = "right_censored"
    PREDICTOR = "predictor"  # Of every modelled column. It may be one's own earlier value.
    COVARIATE = "covariate"  # Of the shares or the transitions.
    LEVEL = "level"  # Of a column whose changes are modelled.


class Scale(NamedTuple):
    """A log-like scale, on which x is asinh((x - origin) / unit)."""

    origin: float
    unit: float

    @classmethod
    def restored(cls, saved: Section) -> "Scale":
        return cls(saved.number("origin"), saved.number("unit", 1e-300))

    def onto(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((values - self.origin) / self.unit)

    def back(self, scaled: np.ndarray) -> np.ndarray:
        return self.origin + self.unit * np.sinh(scaled)

    def log_slopes(self, scaled: np.ndarray) -> np.ndarray:
        """Of `onto`, where it gives these."""
        size = np.abs(scaled)
        return np.log(2 / self.unit) - size - np.log1p(np.exp(-2 * size))

    def mean_and_deviation(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of x, where it is normal on this scale."""
        spreads = np.sqrt(np.expm1(variances) * (np.exp(variances) * np.cosh(2 * means) + 1) / 2)
        return self.origin + self.unit * np.exp(variances / 2) * np.sinh(means), self.unit * spreads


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
    scales: Mapping[int, Scale] = field(default_factory=dict)  # Of those that a block holds on one, by slot.
    # For those that are log returns, the level's slot.
    returns: Mapping[int, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def exposure(self) -> InputColumn | None:
        return next((column for column in self.inputs if column.role == Role.EXPOSURE), None)

    @property
    def scaled(self) -> list[tuple[int, Scale]]:
        """The modelled columns that have a scale, each by its number among them."""
        slots = self.index.tolist() if self.scales else []
        return [(column, self.scales[slot]) for column, slot in enumerate(slots) if slot in self.scales]

    def only(self, keep: np.ndarray) -> "Columns":
        """The modelled columns that a mask or an index picks."""
        chosen = np.flatnonzero(keep) if keep.dtype == bool else keep
        names, levels = tuple(self.names[c] for c in chosen), tuple(self.levels[c] for c in chosen)
        returns = {slot: level for slot, level in self.returns.items() if slot in self.index[chosen]}
        return replace(self, index=self.index[chosen], names=names, levels=levels, returns=returns)
