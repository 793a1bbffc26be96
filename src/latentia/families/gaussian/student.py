"""Student's t: a Gaussian whose precision each row multiplies by a hidden gamma factor."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from latentia.backends.base import Collector, General
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.core.statistics import Moments
from latentia.core.trees import ArrayTree
from latentia.families.gamma import solve_shape
from latentia.families.gaussian.algebra import Precision
from latentia.families.gaussian.centred import AroundMeans, Ellipses
from latentia.families.gaussian.elliptical import Elliptical, MeansAndCovariances

_FIRST_FREEDOM, _LEAST_FREEDOM, _MOST_FREEDOM = 6.0, 0.5, 200.0


@dataclass(frozen=True)
class StudentParameters(MeansAndCovariances):
    """The `covariances` are the scale matrices. The variance is larger by df / (df - 2)."""

    degrees_of_freedom: np.ndarray  # (R, K)


@dataclass(frozen=True)
class StudentStatistics:
    """Where u is a row's hidden factor."""

    moments: Moments  # Weighted by responsibility times E[u].
    counts: np.ndarray  # (R, K)
    spread: np.ndarray  # (R, K): the weighted sum of E[u - log u - 1]


@stored
@dataclass(frozen=True, eq=False)
class Student(Elliptical[StudentParameters, StudentStatistics]):
    """Jointly t-distributed columns, for heavy tails. Each component learns its degrees of freedom.

    The parameters are `means`, of shape (n_components, n_columns); `covariances`, which are the scale
    matrices; and `degrees_of_freedom`, of shape (n_components,), from 0.5 to 200. The prior is
    `NormalInverseWishart`.

    Parameters
    ----------
    covariance_type : str, optional
        "full", "tied", "diag", "spherical" or one of mclust's codes. None takes the estimator's.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Student
    >>> import numpy as np
    >>> X = 10 + np.random.default_rng(0).standard_t(2, (500, 1))
    >>> model = latentia.Mixture(1, Student()).fit(X)
    >>> model.means_.round().tolist()
    [[10.0]]
    """

    name = "student"
    parameter_type = StudentParameters
    collapses_alone = True  # Its tails can take all other rows, once a share df / (df + D) are tied.

    def density(self, parameters: StudentParameters, missing: bool) -> General:
        ellipses = Ellipses(parameters.means, Precision.of(parameters.covariances))
        around = AroundMeans(self, parameters.means, ellipses, 0.0, missing)
        return student_density(around, parameters.degrees_of_freedom)

    def maximize(self, statistics: StudentStatistics, previous: StudentParameters) -> StudentParameters:
        means, scales = self._estimate(statistics.moments, statistics.counts, previous)
        freedom = 2 * solve_shape(statistics.spread / statistics.counts, _MOST_FREEDOM / 2)
        freedom = self._held("degrees_of_freedom", np.maximum(freedom, _LEAST_FREEDOM), previous)
        return StudentParameters(means, scales, freedom)

    def start(self, block: Block, weights: np.ndarray) -> StudentParameters:
        moments = self.partition_moments(block, weights)
        means, scales = self._estimate(moments, moments.weight, None)
        return StudentParameters(means, scales, np.full(weights.shape[:2], _FIRST_FREEDOM))

    def non_negative(self, statistics: StudentStatistics) -> StudentStatistics:
        return StudentStatistics(statistics.moments.non_negative(), np.array(True), np.array(True))

    def domains(self, parameters: StudentParameters, n_components: int) -> dict[str, Domain]:
        return super().domains(parameters, n_components) | {"degrees_of_freedom": above(0, (n_components,))}

    def count_parameters(self, parameters: StudentParameters, n_components: int) -> dict[str, int]:
        return super().count_parameters(parameters, n_components) | {"degrees_of_freedom": n_components}

    def drawn_values(
        self,
        parameters: StudentParameters,
        values: np.ndarray,
        components: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        squared = self._ellipses(parameters).distances_of(values)
        freedom = parameters.degrees_of_freedom[components]
        shape = (freedom + (~np.isnan(values)).sum(axis=0)) / 2
        factors = rng.gamma(shape, 2 / (freedom + squared[components, np.arange(len(components))]))
        return self._draw(parameters, values, components, rng, 1 / np.sqrt(factors))

    def embed(self, block: Block) -> np.ndarray:
        """Robustly scaled, with the tails drawn in, so that no seed goes to a far row."""
        values = self.values(block)
        low, middle, high = np.nanpercentile(values, [5, 50, 95], axis=1, keepdims=True)
        return np.nan_to_num(
            np.clip(3 * (values - middle) / np.where(high > low, high - low, self.spread[:, None]), -4, 4)
        )

    def standardize(self, parameters: StudentParameters) -> ArrayTree:
        return super().standardize(parameters), 1 / parameters.degrees_of_freedom


def student_density(around: AroundMeans, freedom: np.ndarray, n_given: int = 0) -> General:
    """The first `n_given` columns are predictors, which have no density."""
    ellipses, freedom = around.ellipses, freedom.reshape(-1, 1)

    def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
        rows, conditionals, stretch, log_determinants = around.measure(block)
        n_observed = rows.n_observed - n_given
        stretch /= freedom
        log_density = np.log1p(stretch)
        stretch += 1
        shape = (freedom + n_observed) / 2
        constant = (
            gammaln(shape)
            - gammaln(freedom / 2)
            - (log_determinants + n_observed * np.log(np.pi * freedom)) / 2
        )

        def statistics(weights: np.ndarray) -> StudentStatistics:
            weights = rows.patterns.arrange(weights.reshape(stretch.shape))
            scaled = weights * rows.by_row(2 * shape / freedom) / stretch  # Times E[u].
            by_pattern = rows.patterns.totals(weights)
            log_factors = np.vecdot(by_pattern, digamma(shape) - np.log(freedom / 2)) - np.vecdot(
                weights, log_density
            )
            moments = around.moments(
                scaled.sum(axis=1), *ellipses.scatter(rows, conditionals, scaled, by_pattern)
            )
            counts = by_pattern.sum(axis=1).reshape(ellipses.shape)
            spread = np.maximum(moments.weight - log_factors.reshape(ellipses.shape) - counts, 0)
            return StudentStatistics(moments, counts, spread)

        total = rows.by_row(constant) - rows.by_row(shape) * log_density
        return rows.patterns.restore(total).reshape(*ellipses.shape, -1), statistics

    return evaluate
