"""Positive measurements whose logarithms are Gaussian."""

from dataclasses import dataclass

import numpy as np

from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.core.storage import stored
from latentia.families.base import Family, Trait
from latentia.families.gaussian.family import Gaussian, GaussianParameters
from latentia.kernels.features import Feature, logarithm


@stored
@dataclass(frozen=True, eq=False)
class Lognormal(Gaussian):
    """Independent columns above 0, whose logarithms are normal.

    The parameters are the `means` and `covariances` (variances) of the logarithms, of shape
    (n_components, n_columns). The prior is `NormalInverseWishart`.

    Parameters
    ----------
    covariance_type : str, default='diag'
        A diagonal structure, such as "diag" or "spherical".

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Lognormal
    >>> model = latentia.Mixture(1, Lognormal()).fit([[1.0], [10.0], [100.0]])
    >>> model.means_.round(2).tolist()
    [[2.3]]
    """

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

    def traits(self, parameters: GaussianParameters, n_components: int) -> list[Trait]:
        means = np.exp(parameters.means + parameters.covariances / 2)
        deviations = means * np.sqrt(np.expm1(parameters.covariances))
        return [Trait(*line) for line in zip(self.columns.names, means.T, deviations.T, strict=True)]

    def draw(
        self, parameters: GaussianParameters, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return np.exp(super().draw(parameters, block, components, rng))

    def guess(self, parameters: GaussianParameters, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return Family.guess(self, parameters, block, responsibilities)
