"""The multivariate Gaussian family."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.core.statistics import Moments, per_matrix, square
from latentia.core.storage import stored
from latentia.core.trees import ArrayTree, Record, choose
from latentia.families.base import EMPTY, Columns, Family, General, Linear, Trait, mean_and_deviation, state
from latentia.families.gaussian import algebra
from latentia.families.gaussian.algebra import Precision
from latentia.families.gaussian.centred import AroundMeans, Ellipses
from latentia.families.gaussian.expanded import Expansion
from latentia.families.gaussian.prior import GaussianPrior
from latentia.families.gaussian.structures import Structure
from latentia.families.priors import NormalInverseWishart
from latentia.families.resolution import Resolution
from latentia.kernels.features import Feature, value

_ROUNDING = 1e-14  # This share of each variance keeps a singular covariance factorable.
_SINGULAR = 1e-12
_NEEDLE = 1e-3


class GaussianParameters(Record, Protocol):
    """What the parameters of the Gaussian family and of those built on it all have."""

    @property
    def means(self) -> np.ndarray: ...

    @property
    def covariances(self) -> np.ndarray: ...


@stored
@dataclass(frozen=True)
class MeansAndCovariances:
    means: np.ndarray  # (R, K, D)
    covariances: np.ndarray  # (R, K, D, D), or (R, K, D) for a diagonal structure


# Parameters are in the data's units, and statistics are standardised.
@stored
@dataclass(frozen=True, eq=False)
class Gaussian(Family):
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

    covariance_type: str | None = None  # None takes the estimator's.
    _: KW_ONLY
    follows: bool = state(False)  # Whether it did, and so takes part in a choice of structures.
    ridge: float | None = state()  # scikit-learn's reg_covar, in place of the floor.
    prior: GaussianPrior | None = state()
    centre: np.ndarray = state()
    spread: np.ndarray = state()
    resolution: Resolution = state()

    @cached_property
    def structure(self) -> Structure:
        return Structure.named(self.covariance_type or "full")

    def bind(self, columns: Columns, pool: Block) -> Self:
        bound = replace(self, columns=columns)
        values = bound.values(pool)
        centre, spread = mean_and_deviation(values, pool.row_weights)
        resolution = Resolution.of(values, pool.row_weights)
        return replace(bound, centre=centre, spread=np.where(spread > 0, spread, 1), resolution=resolution)

    def with_prior(self, prior: object, n_components: int) -> Self:
        prior = NormalInverseWishart() if prior is True else prior
        if not isinstance(prior, NormalInverseWishart):
            return super().with_prior(prior, n_components)
        return replace(
            self, prior=GaussianPrior.resolve(prior, self.structure, n_components, self.centre, self.spread)
        )

    def values(self, block: Block) -> np.ndarray:
        return block.columns(self.columns.index)

    def feature(self, column: int, shift: float, scale: float) -> Feature:
        return value(column, shift, scale)

    def density(self, parameters: Any, missing: bool) -> Linear | General:
        precision = Precision.of(parameters.covariances)
        offsets = self._offsets(parameters)
        expanded = self._expansion.density(parameters.means, precision, offsets, missing)
        return expanded or AroundMeans(
            self, parameters.means, Ellipses(parameters.means, precision), offsets, missing
        )

    def maximize(self, statistics: Any, previous: Any) -> GaussianParameters:
        return MeansAndCovariances(*self._estimate(statistics, statistics.weight, previous))

    def start(self, block: Block, weights: np.ndarray) -> GaussianParameters:
        return MeansAndCovariances(
            *self._estimate(own := self.partition_moments(block, weights), own.weight, None)
        )

    def partition_moments(self, block: Block, weights: np.ndarray) -> Moments:
        """Each part's moments, eased toward the pooled variances so that a small part is not singular."""
        own = self._expansion.partition_moments(self._standardized(block), weights)
        row = block.row_weights.mean()
        shares = own.weight / own.weight.sum(axis=1, keepdims=True)
        pooled = (shares[..., None] * algebra.diagonal(own.covariance)).sum(axis=1, keepdims=True)
        ease = 0.3 * row / (own.weight + 0.3 * row)
        eased = algebra.plus_diagonal(
            own.covariance * per_matrix(1 - ease, own.covariance), ease[..., None] * pooled
        )
        return Moments(np.maximum(own.weight, 1e-3 * row), own.mean, eased)

    def total_covariance(self, block: Block) -> np.ndarray:
        return (
            self._expansion.partition_moments(
                self._standardized(block), block.row_weights[None, None]
            ).covariance[0, 0]
            * self.units
        )

    def log_prior(self, parameters: Any) -> np.ndarray | float:
        return 0.0 if self.prior is None else self.prior.log_density(parameters.means, parameters.covariances)

    def count_parameters(self, parameters: GaussianParameters, n_components: int) -> dict[str, int]:
        size = len(self.centre)
        return {"means": n_components * size, "covariances": self.structure.n_parameters(n_components, size)}

    def rows_needed(self) -> tuple[float, float]:
        if self.prior is not None or "covariances" in self.fixed:
            return 0.0, 0.0
        size = len(self.centre)
        if self.structure.is_tied:
            return 0.0, 0.0
        if self.structure.orientation != "V" or size == 1:
            return 1.5, 2.95
        return (size + 0.5 if self.structure.shape == "V" else 1.5), 2 * (size + 1) + 1e-6

    def collapsed(self, parameters: GaussianParameters) -> np.ndarray | bool:
        if self.prior is not None or "covariances" in self.fixed:
            return False
        covariances = parameters.covariances
        floor = np.where(self.resolution.coarse, 0, 1.001 * self._floor(covariances.shape[1]))
        if self.is_coarse and self.ridge is None:
            return False
        # A coarse column may rest on its floor. Adding to its variance takes it out of the test.
        variances = algebra.diagonal(covariances)
        floor = (
            floor
            + _SINGULAR * variances
            + 100 * self._noise
            - np.where(self.resolution.coarse, 1e3 * variances, 0)
        )
        return algebra.below(covariances, floor + (1.001 * (self.ridge or 0)) * ~self.resolution.coarse)

    def needles(self, parameters: GaussianParameters, counts: np.ndarray) -> np.ndarray | bool:
        covariances = parameters.covariances
        if self.prior is not None or self.structure.is_tied or covariances.shape[:2] != counts.shape:
            return False
        shares = per_matrix(counts / counts.sum(axis=1, keepdims=True), covariances)
        return algebra.below(
            covariances - _NEEDLE * (shares * covariances).sum(axis=1, keepdims=True), np.zeros(1)
        )

    def domains(self, parameters: Any, n_components: int) -> dict[str, Domain]:
        shape = (n_components, len(self.columns.index))
        return {
            "means": Domain(shape),
            "covariances": algebra.positive_definite(
                shape if self.structure.is_diagonal else (*shape, shape[1])
            ),
        }

    def check_state(self, n_columns: int) -> None:
        super().check_state(n_columns)
        Domain(self.columns.index.shape).check(self.centre, f"The {self.name} family's centre")
        above(0, self.columns.index.shape).check(self.spread, f"The {self.name} family's spread")

    def traits(self, parameters: GaussianParameters, n_components: int) -> list[Trait]:
        deviations = np.sqrt(algebra.diagonal(parameters.covariances[None])[0])
        return [
            Trait(*line) for line in zip(self.columns.names, parameters.means.T, deviations.T, strict=True)
        ]

    def draw(
        self, parameters: Any, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self._draw(parameters, self.values(block), components, rng, 1.0)

    def guess(self, parameters: GaussianParameters, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return self._ellipses(parameters).complete(self.values(block), responsibilities)

    def embed(self, block: Block) -> np.ndarray:
        return np.nan_to_num(self._standardized(block))

    def standardize(self, parameters: Any) -> ArrayTree:
        return parameters.means / self.spread, parameters.covariances / self.units

    @property
    def n_features(self) -> float:
        size = len(self.centre)
        return 2 * size if self.structure.is_diagonal else size * size / 2 + size

    @property
    def is_coarse(self) -> bool:
        return bool(self.resolution.coarse.all())

    @property
    def ascends(self) -> bool:
        return not self.ridge

    def _estimate(
        self, statistics: Moments, counts: np.ndarray, previous: GaussianParameters | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Means and covariances. `counts` differ from the moments' weights only for Student's t."""
        data = Moments(
            statistics.weight,
            self.centre + statistics.mean * self.spread,
            statistics.covariance * self.units,
        )
        fixed_means = previous.means if previous is not None and "means" in self.fixed else None
        if self.prior is not None:
            own = self.prior.update(data, fixed_means)
        elif fixed_means is not None:
            own = Moments(
                data.weight, fixed_means, data.covariance + square(data.mean - fixed_means, data.covariance)
            )
        else:
            own = data
        if counts is not statistics.weight:
            counts = counts + (own.weight - data.weight)
            own = Moments(counts, own.mean, own.covariance * per_matrix(own.weight / counts, own.covariance))
        if previous is None:
            return own.mean, self._covariances(own, None)
        if own.weight.min() < EMPTY:
            own = choose(own.weight < EMPTY, Moments(own.weight, previous.means, previous.covariances), own)
        if "covariances" in self.fixed:
            return own.mean, previous.covariances
        return own.mean, self._covariances(own, previous.covariances)

    def _covariances(self, own: Moments, previous: np.ndarray | None) -> np.ndarray:
        structure = self.structure
        if self.ridge is not None:
            return structure.constrain(
                algebra.plus_diagonal(own.covariance, self.ridge), own.weight, previous
            )
        sample = algebra.plus_diagonal(
            own.covariance, _ROUNDING * algebra.diagonal(own.covariance) + self._noise
        )
        covariances = structure.constrain(sample, own.weight, previous)
        floor = self._floor(own.weight.shape[1])
        narrow = algebra.below(covariances, floor)
        if not narrow.any():
            return covariances
        if structure.is_free or structure.is_tied:
            return algebra.raise_to(covariances, floor, narrow)
        # The other structures have no closed form under a floor. Raise their input instead, and keep
        # the previous covariances where that would not improve on them.
        raised = structure.constrain(
            algebra.raise_to(sample, floor, algebra.below(sample, floor)), own.weight, previous
        )
        if previous is not None:
            raised = choose(_misfit(previous, own) < _misfit(raised, own), previous, raised)
        return choose(narrow.any(axis=1), raised, covariances)

    def _floor(self, n_components: int) -> np.ndarray:
        """Half a step of the data's resolution, squared. One that cannot spike needs none."""
        return self._half_steps if n_components > 1 or self.collapses_alone else 0 * self._half_steps

    @cached_property
    def _half_steps(self) -> np.ndarray:
        floor = (self.resolution.step / 2) ** 2
        return np.full_like(floor, floor.mean()) if self.structure.shape == "I" else floor

    def _draw(
        self,
        parameters: GaussianParameters,
        values: np.ndarray,
        components: np.ndarray,
        rng: np.random.Generator,
        stretch: np.ndarray | float,
    ) -> np.ndarray:
        """Draw whole rows, then move each so that it agrees with the observed cells."""
        draws = rng.standard_normal(values.shape) * stretch
        for k in np.unique(components):
            rows, covariance = components == k, parameters.covariances[k]
            if covariance.ndim == 1:
                noise = np.sqrt(covariance)[:, None] * draws[:, rows]
            else:
                noise = np.linalg.cholesky(covariance) @ draws[:, rows]
            component = Ellipses(parameters.means[None, [k]], Precision.of(covariance[None, None]))
            draws[:, rows] = noise + component.complete(values[:, rows] - noise, np.ones((1, rows.sum())))
        return draws

    def _offsets(self, parameters: Any) -> np.ndarray | float:
        """What to add to each component's log density."""
        return 0.0

    def _standardized(self, block: Block) -> np.ndarray:
        return (self.values(block) - self.centre[:, None]) / self.spread[:, None]

    @staticmethod
    def _ellipses(parameters: GaussianParameters) -> Ellipses:
        return Ellipses(parameters.means[None], Precision.of(parameters.covariances[None]))

    @cached_property
    def units(self) -> np.ndarray:
        return self.spread**2 if self.structure.is_diagonal else np.outer(self.spread, self.spread)

    @cached_property
    def _noise(self) -> np.ndarray:
        """The least variance that float64 can tell from zero."""
        return (4e-16 * (np.abs(self.centre) + self.spread)) ** 2

    @cached_property
    def _expansion(self) -> Expansion:
        columns = zip(self.columns.index, self.centre, 1 / self.spread, strict=True)
        return Expansion(
            [self.feature(*column) for column in columns],
            self.centre,
            self.spread,
            self.structure.is_diagonal,
        )


def _misfit(covariances: np.ndarray, own: Moments) -> np.ndarray:
    """-2 Q for each run, up to a constant."""
    precision = Precision.of(covariances)
    return (own.weight * (precision.log_determinant + precision.trace_with(own.covariance))).sum(axis=1)
