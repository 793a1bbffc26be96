"""Gaussian components with a normal-Wishart posterior in place of point estimates.

Each precision is made of Wishart blocks: one of size D for full and tied covariances, and D of size 1
for diagonal and spherical ones. Where components or columns share a block, its degrees of freedom
are those stated here times the number of sharers, which is scikit-learn's convention.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np
from scipy.special import digamma, gammaln

from latentia.core.arguments import learnt, stored
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.core.section import Section
from latentia.core.statistics import Moments, per_matrix, square
from latentia.families.gaussian import algebra
from latentia.families.gaussian.algebra import Precision
from latentia.families.gaussian.elliptical import MeansAndCovariances
from latentia.families.gaussian.family import Normal
from latentia.families.gaussian.prior import GaussianPrior
from latentia.families.gaussian.student import Student, StudentParameters


@dataclass(frozen=True)
class NormalWishart(MeansAndCovariances):
    """The `covariances` are the inverses of the expected precisions."""

    mean_precision: np.ndarray  # (R, K)
    degrees_of_freedom: np.ndarray  # (R, K)


@stored
@dataclass(frozen=True, eq=False)
class VariationalGaussian(Normal[NormalWishart]):
    """The density is the expected log density, and the log prior is minus the KL divergence."""

    name = "gaussian"
    parameter_type = NormalWishart

    _: KW_ONLY
    prior: GaussianPrior = learnt()

    def calibrated(self, calibration: Section) -> Self:
        if not calibration.has("prior"):
            raise calibration.refusal("prior", "be given for a variational mixture")
        return super().calibrated(calibration)

    def maximize(self, statistics: Moments, previous: NormalWishart | None) -> NormalWishart:
        covariance = algebra.plus_diagonal(statistics.covariance * self.units, self.ridge or 0.0)
        data = Moments(statistics.weight, self.centre + statistics.mean * self.spread, covariance)
        posterior = self.prior.update(data, None)
        freedom = posterior.weight
        if self.structure.is_tied:
            freedom = np.repeat(freedom.mean(axis=1, keepdims=True), freedom.shape[1], axis=1)
        covariances = self.structure.constrain(posterior.covariance, posterior.weight, None)
        return NormalWishart(posterior.mean, covariances, data.weight + self.prior.mean_precision, freedom)

    def start(self, block: Block, weights: np.ndarray) -> NormalWishart:
        return self.maximize(self.partition_moments(block, weights), None)

    def domains(self, parameters: NormalWishart, n_components: int) -> dict[str, Domain]:
        return super().domains(parameters, n_components) | {
            "mean_precision": above(0, (n_components,)),
            "degrees_of_freedom": above(self._block_size - 1, (n_components,)),
        }

    def log_prior(self, parameters: NormalWishart) -> np.ndarray:
        prior, size, precision = self.prior, len(self.centre), Precision.of(parameters.covariances)
        ratio = prior.mean_precision / parameters.mean_precision
        offset = square(parameters.means - prior.mean, parameters.covariances)
        of_means = size * (ratio - 1 - np.log(ratio)) + prior.mean_precision * precision.trace_with(offset)

        sharers, freedom = self._sharers(parameters), parameters.degrees_of_freedom
        prior_log_determinant = Precision.of(prior.scatter[None, None]).log_determinant
        log_ratio = prior_log_determinant - precision.log_determinant - size * np.log(freedom)
        gammas = self._over_blocks(gammaln, sharers * prior.count + 0 * freedom) - self._over_blocks(
            gammaln, sharers * freedom
        )
        of_precisions = (
            precision.trace_with(prior.scatter) - size * freedom - prior.count * log_ratio
            + (freedom - prior.count) * self._over_blocks(digamma, sharers * freedom) + 2 * gammas / sharers
        )  # fmt: skip
        return -(of_means + of_precisions).sum(axis=1) / 2

    def predictive(self, parameters: NormalWishart) -> tuple[list[Student], list[StudentParameters]]:
        """The posterior predictive density: one Student's t, or one for each independent column."""
        freedom = self._sharers(parameters) * parameters.degrees_of_freedom
        student_freedom = freedom - self._block_size + 1
        widening = freedom / student_freedom * (1 + 1 / parameters.mean_precision)
        scales = parameters.covariances * per_matrix(widening, parameters.covariances)
        student = Student(self.covariance_type, columns=self.columns, centre=self.centre, spread=self.spread)
        if self.structure.code != "VVI":
            return [student], [StudentParameters(parameters.means, scales, student_freedom)]
        singles = np.arange(len(self.centre))[:, None]
        return (
            [
                replace(student, columns=self.columns.only(j), centre=self.centre[j], spread=self.spread[j])
                for j in singles
            ],
            [StudentParameters(parameters.means[..., j], scales[..., j], student_freedom) for j in singles],
        )

    def _offsets(self, parameters: NormalWishart) -> np.ndarray:
        size, freedom = len(self.centre), self._sharers(parameters) * parameters.degrees_of_freedom
        return (
            self._over_blocks(digamma, freedom)
            + size * np.log(2 / freedom)
            - size / parameters.mean_precision
        ) / 2

    def _over_blocks(self, function: Callable[[np.ndarray], np.ndarray], freedom: np.ndarray) -> np.ndarray:
        """The multivariate gamma or digamma function of freedom / 2, summed over a precision's blocks."""
        terms = function((freedom[..., None] - np.arange(self._block_size)) / 2)
        return terms.sum(axis=-1) * (len(self.centre) // self._block_size)

    def _sharers(self, parameters: NormalWishart) -> int:
        if self.structure.is_tied:
            return int(parameters.means.shape[1])
        return len(self.centre) if self.structure.shape == "I" else 1

    @property
    def _block_size(self) -> int:
        return 1 if self.structure.is_diagonal else len(self.centre)
