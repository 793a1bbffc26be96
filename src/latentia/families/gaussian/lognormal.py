"""Positive measurements whose logarithms are Gaussian."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.core.storage import stored
from latentia.families.base import Family, Trait
from latentia.families.gaussian.family import Gaussian
from latentia.kernels.features import Feature, logarithm


@stored
@dataclass(frozen=True, eq=False)
class Lognormal(Gaussian):
    """Independent lognormal columns. `means` and `covariances` (variances) are those of the logarithms."""

    name = "lognormal"
    support = "numbers above 0"

    covariance_type: str | None = "diag"

    def __post_init__(self) -> None:
        if not self.structure.is_diagonal:
            raise InputError("Lognormal columns are independent: covariance_type must be a diagonal one")

    def outside_support(self, values: np.ndarray, companion: np.ndarray | None) -> np.ndarray:
        return values <= 0

    def values(self, block: Block) -> np.ndarray:
        return np.log(super().values(block))

    def feature(self, column: int, shift: float, scale: float) -> Feature:
        return logarithm(column, shift, scale)

    def log_base(self, block: Block) -> np.ndarray:
        return -np.nansum(self.values(block), axis=0)

    def traits(self, parameters: Any, n_components: int) -> list[Trait]:
        means = np.exp(parameters.means + parameters.covariances / 2)
        deviations = means * np.sqrt(np.expm1(parameters.covariances))
        return [Trait(*line) for line in zip(self.columns.names, means.T, deviations.T, strict=True)]

    def draw(
        self, parameters: Any, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return np.exp(super().draw(parameters, block, components, rng))

    def guess(self, parameters: Any, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return Family.guess(self, parameters, block, responsibilities)
