"""Components that rest on too few rows, or have shrunk onto tied ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latentia.core.protocols import Penalty
from latentia.families.capabilities import Continuous
from latentia.models.emissions import ByFamily, Emissions

_SMALL = 4  # Up to this many times the reliable number, a component's rows may still line up by luck.
_VANISHED = 1e-2  # Of one row's weight.


class Flaws(NamedTuple):
    """For each component, (R, K)."""

    too_few_rows: np.ndarray  # For its parameters to exist.
    at_floor: np.ndarray
    thin: np.ndarray  # It has enough rows, but not for its parameters to be reliable.

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> "Flaws":
        return cls(*np.zeros((3, *shape), bool))

    @property
    def collapsed(self) -> np.ndarray:
        return self.too_few_rows | self.at_floor


@dataclass(frozen=True, eq=False)
class Degeneracy:
    emissions: Emissions
    row_weight: float  # How much weight counts as one row.
    on_sample: bool  # Whether each row stands for many.

    def flaws(self, parameters: ByFamily, counts: np.ndarray, squares: np.ndarray) -> Flaws:
        """From the components' sums of weights, and of squared weights."""
        continuous, flaws = self.emissions.paired(Continuous, parameters), Flaws.none(counts.shape)
        at_floor, is_alone = flaws.at_floor, counts.shape[1] == 1
        for family, own in continuous:
            if family.collapses_alone or not is_alone:
                at_floor |= _per_component(family.at_floor(own), counts)
        if is_alone:
            return flaws
        (least, reliable), rows = self.emissions.rows_needed, counts / self.row_weight
        thin = rows < reliable
        if not self._ties_are_rounding:
            # Tied rows are merged and weighted, so the weights' sizes tell how many distinct rows there are.
            thin |= counts**2 < (least + 0.5 if self.on_sample else reliable) * squares
        if (small := rows < _SMALL * reliable).any():
            for family, own in continuous:
                thin |= small & family.nearly_singular(own, counts)
        return Flaws(rows < max(least, _VANISHED), at_floor, thin)

    def penalty(self, flaws: Flaws, counts: np.ndarray, squares: np.ndarray, n_flattering: int) -> Penalty:
        """As in AIC, each of `n_flattering` parameters gains one row's weight by chance."""
        per_row = np.fmax(squares / np.maximum(counts, 1e-300), self.row_weight)
        # A few rows that happen to lie near a plane gain about this much. A real cluster gains more.
        of_thin = self.emissions.rows_needed.reliable * np.log(
            np.e + counts.sum(axis=1, keepdims=True) / per_row
        )
        chance_gains = flaws.thin * of_thin + n_flattering / counts.shape[1]
        return Penalty(flaws.collapsed.sum(axis=1), np.fmax(np.vecdot(chance_gains, per_row), 0))

    @cached_property
    def _ties_are_rounding(self) -> bool:
        return all(family.is_coarse for family in self.emissions.having(Continuous))


def _per_component(flags: np.ndarray | bool, like: np.ndarray) -> np.ndarray:
    """With mixtures as emissions, a state has several components of a family."""
    return np.asarray(np.reshape(flags, (*like.shape, -1)).any(axis=-1) if np.ndim(flags) else flags)
