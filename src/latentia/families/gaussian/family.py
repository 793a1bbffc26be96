"""The multivariate Gaussian family."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from latentia.backends.base import Collector, Density
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.statistics import Moments
from latentia.families.capabilities import Censorable, Measurements, Screenable
from latentia.families.gaussian.algebra import Precision
from latentia.families.gaussian.centred import AroundMeans, Ellipses
from latentia.families.gaussian.elliptical import Elliptical, Located, MeansAndCovariances


class Normal(Elliptical[Located, Moments], Screenable[Located, Moments]):
    """A family whose density is Gaussian in its `values`, but for a constant in each component."""

    def density(self, parameters: Located, missing: bool) -> Density:
        precision, offsets = Precision.of(parameters.covariances), self._offsets(parameters)
        expanded = self._expansion.density(parameters.means, precision, offsets, missing)
        return expanded or AroundMeans(
            self, parameters.means, Ellipses(parameters.means, precision), offsets, missing
        )

    def non_negative(self, statistics: Moments) -> Moments:
        return statistics.non_negative()

    def measurements(self, pool: Block) -> Measurements:
        return Measurements(
            self.values, self.spread, self.resolution, self.is_diagonal, self.rows_needed().least
        )

    def ellipses(self, parameters: Located) -> tuple[np.ndarray, np.ndarray] | None:
        return (parameters.means, parameters.covariances) if self.prior is None else None

    def _offsets(self, parameters: Located) -> np.ndarray | float:
        """What to add to each component's log density."""
        return 0.0


@stored
@dataclass(frozen=True, eq=False)
class Gaussian(Normal[MeansAndCovariances], Censorable[MeansAndCovariances, Moments]):
    """Jointly normal columns.

    The parameters are `means`, of shape (n_components, n_columns), and `covariances`, in the data's
    units. The prior is `NormalInverseWishart`.

    Parameters
    ----------
    covariance_type : str, optional
        "full", "tied", "diag", "spherical" or one of mclust's codes. None takes the estimator's.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Gaussian
    >>> model = latentia.Mixture(1, Gaussian("diag")).fit([[1.0], [2.0], [6.0]])
    >>> model.means_.round(2).tolist()
    [[3.0]]
    """

    name = "gaussian"
    parameter_type = MeansAndCovariances

    def maximize(self, statistics: Moments, previous: MeansAndCovariances | None) -> MeansAndCovariances:
        return MeansAndCovariances(*self._estimate(statistics, statistics.weight, previous))

    def start(self, block: Block, weights: np.ndarray) -> MeansAndCovariances:
        return self.maximize(self.partition_moments(block, weights), None)

    def beyond(
        self, parameters: MeansAndCovariances, block: Block, is_upper: np.ndarray
    ) -> tuple[np.ndarray, Collector]:
        deviations, signs = np.sqrt(parameters.covariances), np.where(is_upper, 1, -1)
        z = signs * (self.values(block) - parameters.means) / deviations
        log_chance = log_ndtr(-z)
        hazard = np.exp(-z * z / 2 - log_chance) / np.sqrt(2 * np.pi)
        means = (parameters.means + signs * deviations * hazard - self.centre) / self.spread
        variances = parameters.covariances / self.units * np.clip(1 + hazard * (z - hazard), 0, 1)

        def statistics(weights: np.ndarray) -> Moments:
            totals = weights.sum(axis=-1)
            shares = weights / np.maximum(totals, 1e-300)[..., None]
            mean = np.vecdot(shares, means)[..., None]
            return Moments(totals, mean, np.vecdot(shares, variances + (means - mean) ** 2)[..., None])

        return log_chance, statistics
