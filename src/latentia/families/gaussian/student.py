"""Student's t: a Gaussian whose precision each row multiplies by a hidden gamma factor."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.core.statistics import Moments
from latentia.core.storage import stored
from latentia.core.trees import ArrayTree
from latentia.families.base import Collector, General
from latentia.families.gamma import solve_shape
from latentia.families.gaussian.algebra import Precision
from latentia.families.gaussian.centred import AroundMeans, Ellipses
from latentia.families.gaussian.family import Gaussian, GaussianParameters

_FIRST_FREEDOM, _LEAST_FREEDOM, _MOST_FREEDOM = 6.0, 0.5, 200.0


@stored
@dataclass(frozen=True)
class StudentParameters:
    means: np.ndarray
    covariances: np.ndarray  # The scale matrices. The variance is larger by df / (df - 2).
    degrees_of_freedom: np.ndarray  # (R, K)


@stored
@dataclass(frozen=True, eq=False)
class Student(Gaussian):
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

    def density(self, parameters: StudentParameters, missing: bool) -> General:
        ellipses = Ellipses(parameters.means, Precision.of(parameters.covariances))
        around = AroundMeans(self, parameters.means, ellipses, 0.0, missing)
        freedom = parameters.degrees_of_freedom.reshape(-1, 1)

        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            rows, gaps, stretch, log_determinants = around.measure(block)
            stretch /= freedom
            log_density = np.log1p(stretch)
            stretch += 1
            shape = (freedom + rows.n_observed) / 2
            constant = (
                gammaln(shape)
                - gammaln(freedom / 2)
                - (log_determinants + rows.n_observed * np.log(np.pi * freedom)) / 2
            )

            def statistics(weights: np.ndarray) -> tuple[Moments, np.ndarray, np.ndarray]:
                weights = rows.patterns.arrange(weights.reshape(stretch.shape))
                trusted = (
                    weights * rows.by_row(2 * shape / freedom) / stretch
                )  # Times the expected factor, u.
                by_pattern = rows.patterns.totals(weights)
                log_factors = np.vecdot(by_pattern, digamma(shape) - np.log(freedom / 2)) - np.vecdot(
                    weights, log_density
                )
                moments = around.moments(
                    trusted.sum(axis=1), *ellipses.scatter(rows, gaps, trusted, by_pattern)
                )
                counts = by_pattern.sum(axis=1).reshape(ellipses.shape)
                return (
                    moments,
                    counts,
                    np.maximum(moments.weight - log_factors.reshape(ellipses.shape) - counts, 0),
                )

            total = rows.by_row(constant) - rows.by_row(shape) * log_density
            return rows.patterns.restore(total).reshape(*ellipses.shape, -1), statistics

        return evaluate

    def maximize(
        self, statistics: tuple[Moments, np.ndarray, np.ndarray], previous: StudentParameters
    ) -> StudentParameters:
        moments, counts, spread = statistics
        freedom = np.maximum(2 * solve_shape(spread / counts, _MOST_FREEDOM / 2), _LEAST_FREEDOM)
        return StudentParameters(
            *self._estimate(moments, counts, previous), self._held("degrees_of_freedom", freedom, previous)
        )

    def start(self, block: Block, weights: np.ndarray) -> StudentParameters:
        normal = super().start(block, weights)
        return StudentParameters(normal.means, normal.covariances, np.full(weights.shape[:2], _FIRST_FREEDOM))

    def domains(self, parameters: StudentParameters, n_components: int) -> dict[str, Domain]:
        return super().domains(parameters, n_components) | {"degrees_of_freedom": above(0, (n_components,))}

    def count_parameters(self, parameters: GaussianParameters, n_components: int) -> dict[str, int]:
        return super().count_parameters(parameters, n_components) | {"degrees_of_freedom": n_components}

    def draw(
        self, parameters: StudentParameters, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        values = self.values(block)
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

    @property
    def collapses_alone(self) -> bool:
        """Its tails can take all other rows, once a share df / (df + D) of the rows are tied."""
        return True

    def standardize(self, parameters: StudentParameters) -> ArrayTree:
        return super().standardize(parameters), 1 / parameters.degrees_of_freedom
