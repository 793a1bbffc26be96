"""Positive measurements whose logarithms are Gaussian."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from latentia.backends.features import Feature, logarithm
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.core.statistics import Moments
from latentia.families.base import Family, Marginal
from latentia.families.capabilities import POSITIVE, Bounded
from latentia.families.columns import Role
from latentia.families.gaussian.elliptical import MeansAndCovariances
from latentia.families.gaussian.family import Gaussian


@stored
@dataclass(frozen=True, eq=False)
class Lognormal(Gaussian, Bounded[MeansAndCovariances, Moments]):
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
    support = POSITIVE
    is_transformed = True

    covariance_type: str | None = "diag"

    def __post_init__(self) -> None:
        if not self.structure.is_diagonal:
            raise InputError("Lognormal columns are independent: covariance_type must be a diagonal one")

    def outside_support(self, values: np.ndarray, inputs: Mapping[Role, np.ndarray]) -> np.ndarray:
        return values <= 0

    def values(self, block: Block) -> np.ndarray:
        return np.log(super().values(block))

    def feature(self, column: int, shift: float, scale: float) -> Feature:
        return logarithm(column, shift, scale)

    def log_base(self, block: Block) -> np.ndarray:
        return -np.nansum(self.values(block), axis=0)

    @property
    def has_log_base(self) -> bool:
        return True

    def marginals(self, parameters: MeansAndCovariances, n_components: int) -> list[Marginal]:
        means = np.exp(parameters.means + parameters.covariances / 2)
        deviations = means * np.sqrt(np.expm1(parameters.covariances))
        return [Marginal(*line) for line in zip(self.columns.names, means.T, deviations.T, strict=True)]

    def impute(
        self, parameters: MeansAndCovariances, block: Block, responsibilities: np.ndarray
    ) -> np.ndarray:
        return Family.impute(self, parameters, block, responsibilities)
