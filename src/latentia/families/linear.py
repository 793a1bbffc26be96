"""Families whose log density is linear in fixed features of a row. They run on the fused kernels."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.core.trees import ArrayTree, map_leaves
from latentia.families.base import Columns, Family, Linear, state
from latentia.kernels.features import Feature, Program
from latentia.kernels.linear import weighted_sums

PROBABILITY_FLOOR = 1e-10


@dataclass(frozen=True, eq=False)
class LinearFamily(Family):
    """The statistics are the features' weighted sums, and a conjugate prior is sums of imagined rows."""

    _: KW_ONLY
    average_row: np.ndarray = state()
    prior_sums: np.ndarray | None = state()

    @abstractmethod
    def features(self) -> list[Feature]: ...

    @abstractmethod
    def coefficients(self, parameters: Any) -> np.ndarray:
        """What multiplies each feature in the log density, (R, K, F)."""

    @abstractmethod
    def estimate(self, sums: np.ndarray, previous: Any) -> ArrayTree:
        """The parameters that maximize `coefficients @ sums`. `previous` is None at a start."""

    def imagined_sums(self, prior: object) -> np.ndarray:
        """The sums (F,) that a prior of the user's is worth."""
        raise InputError(f"The {self.name} family takes no {type(prior).__name__} prior")

    def reduce(self, sums: np.ndarray) -> np.ndarray:
        """A linear map of the sums, such that any non-negative result is valid for `estimate`."""
        return sums

    def bind(self, columns: Columns, pool: Block) -> Self:
        bound = super().bind(columns, pool)
        weights = pool.row_weights / pool.row_weights.sum()
        return replace(bound, average_row=bound._sums(pool, weights[None, None])[0, 0])

    def with_prior(self, prior: object, n_components: int) -> Self:
        return replace(self, prior_sums=self.average_row if prior is True else self.imagined_sums(prior))

    def density(self, parameters: ArrayTree, missing: bool) -> Linear:
        return Linear(self._features, self.coefficients(parameters), self.reduce)

    def maximize(self, statistics: np.ndarray, previous: Any) -> ArrayTree:
        if self.prior_sums is not None:
            statistics = statistics + self.reduce(self.prior_sums)
        return self.estimate(statistics, previous)

    def start(self, block: Block, weights: np.ndarray) -> ArrayTree:
        # An average row keeps the start off the boundary, which EM would take long to leave.
        row = self.average_row * min(1.0, block.row_weights.mean())
        return map_leaves(np.nan_to_num, self.maximize(self.reduce(self._sums(block, weights) + row), None))

    def log_prior(self, parameters: ArrayTree) -> np.ndarray | float:
        return (
            0.0 if self.prior_sums is None else (self.coefficients(parameters) @ self.prior_sums).sum(axis=-1)
        )

    @cached_property
    def _features(self) -> list[Feature]:
        return self.features()

    def _sums(self, block: Block, weights: np.ndarray) -> np.ndarray:
        program = block.remember(
            (self.columns, Program), lambda: Program.compile(self._features, block.missing_columns())
        )
        sums = weighted_sums(block.values, program, weights.reshape(-1, block.n_rows))
        return sums[:, program.slots].reshape(*weights.shape[:2], -1)


def halves(array: np.ndarray, n_parts: int = 2) -> list[np.ndarray]:
    """Undo a concatenation of equal parts along the last axis."""
    width = array.shape[-1] // n_parts
    return [array[..., part * width : (part + 1) * width] for part in range(n_parts)]
