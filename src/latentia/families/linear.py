"""Families whose log density is linear in fixed features of a row. They run on the fused kernels."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latentia.backends.base import Density, Linear
from latentia.backends.features import Feature, Program
from latentia.backends.numba.linear import weighted_sums
from latentia.core.archive import Document
from latentia.core.arguments import learnt
from latentia.core.block import Block
from latentia.core.domains import Domain
from latentia.core.protocols import P, S
from latentia.core.section import Section
from latentia.core.trees import map_leaves
from latentia.families.base import Family
from latentia.families.capabilities import TakesPrior, unsuited
from latentia.families.columns import Columns

PROBABILITY_FLOOR = 1e-10
FAINTEST_TAIL = 1e-290  # With a smaller chance, a censored value is taken to be at its limit.


@dataclass(frozen=True, eq=False)
class FeatureFamily(Family[P, S]):
    """A family that starts from the weighted sums of some features of a row."""

    _: KW_ONLY
    mean_features: np.ndarray = learnt()  # (F,) over all the rows

    @abstractmethod
    def features(self) -> list[Feature]: ...

    def bind(self, columns: Columns, pool: Block) -> Self:
        bound = super().bind(columns, pool)
        weights = pool.row_weights / pool.row_weights.sum()
        return replace(bound, mean_features=bound._sums(pool, weights[None, None])[0, 0])

    def calibration(self) -> Document:
        return {"mean_features": self.mean_features}

    def calibrated(self, calibration: Section) -> Self:
        return replace(self, mean_features=calibration.array("mean_features", Domain((len(self._features),))))

    @cached_property
    def _features(self) -> list[Feature]:
        return self.features()

    def _sums(self, block: Block, weights: np.ndarray) -> np.ndarray:
        program = block.remember(
            (self.columns, Program), lambda: Program.compile(self._features, block.missing_columns())
        )
        sums = weighted_sums(block.values, program, weights.reshape(-1, block.n_rows))
        return sums[:, program.slots].reshape(*weights.shape[:2], -1)


@dataclass(frozen=True, eq=False)
class LinearFamily(FeatureFamily[P, np.ndarray], TakesPrior[P, np.ndarray]):
    """The statistics are the features' weighted sums, and a conjugate prior is the sums of pseudo-rows."""

    _: KW_ONLY
    prior_sums: np.ndarray | None = learnt()

    @abstractmethod
    def coefficients(self, parameters: P) -> np.ndarray:
        """What multiplies each feature in the log density, (R, K, F)."""

    @abstractmethod
    def estimate(self, sums: np.ndarray, previous: P | None) -> P:
        """The parameters that maximize `coefficients @ sums`. `previous` is None at a start."""

    def sums_of_prior(self, prior: object) -> np.ndarray:
        """The sums (F,) that a prior of the user's is worth."""
        raise unsuited(self, prior)

    def reduce(self, sums: np.ndarray) -> np.ndarray:
        """A linear map of the sums, such that any non-negative result is valid for `estimate`."""
        return sums

    def with_prior(self, prior: object, n_components: int) -> Self:
        return replace(self, prior_sums=self.mean_features if prior is True else self.sums_of_prior(prior))

    def density(self, parameters: P, missing: bool) -> Density:
        return Linear(self._features, self.coefficients(parameters), self.reduce)

    def maximize(self, statistics: np.ndarray, previous: P | None) -> P:
        if self.prior_sums is not None:
            statistics = statistics + self.reduce(self.prior_sums)
        return self.estimate(statistics, previous)

    def start(self, block: Block, weights: np.ndarray) -> P:
        # An average row keeps the start off the boundary, which EM would take long to leave.
        row = self.mean_features * min(1.0, block.row_weights.mean())
        return map_leaves(np.nan_to_num, self.maximize(self.reduce(self._sums(block, weights) + row), None))

    def log_prior(self, parameters: P) -> np.ndarray | float:
        if self.prior_sums is None:
            return 0.0
        return (self.coefficients(parameters) @ self.prior_sums).sum(axis=-1)

    def calibration(self) -> Document:
        return super().calibration() | {"prior": self.prior_sums}

    def calibrated(self, calibration: Section) -> Self:
        family = super().calibrated(calibration)
        if not calibration.has("prior"):
            return family
        return replace(family, prior_sums=calibration.array("prior", Domain(family.mean_features.shape)))


def halves(array: np.ndarray, n_parts: int = 2) -> list[np.ndarray]:
    """Undo a concatenation of equal parts along the last axis."""
    width = array.shape[-1] // n_parts
    return [array[..., part * width : (part + 1) * width] for part in range(n_parts)]
