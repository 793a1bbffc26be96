"""What the Gaussian shares with its relatives: a location and a scatter matrix in each component."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from latentia.backends.features import Feature, value
from latentia.core.archive import Document
from latentia.core.arguments import learnt
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.core.protocols import S
from latentia.core.section import Section
from latentia.core.statistics import Moments, per_matrix, square
from latentia.core.trees import ArrayTree, choose
from latentia.families.base import EMPTY, AnyFamily, Marginal, mean_and_deviation
from latentia.families.capabilities import RowsNeeded, Shrinkable, TakesPrior, unsuited
from latentia.families.columns import Columns
from latentia.families.gaussian import algebra
from latentia.families.gaussian.algebra import Precision
from latentia.families.gaussian.centred import Ellipses
from latentia.families.gaussian.expanded import Expansion
from latentia.families.gaussian.prior import GaussianPrior
from latentia.families.gaussian.structures import Structure
from latentia.families.priors import NormalInverseWishart
from latentia.families.resolution import Resolution

_ROUNDING = 1e-14  # This share of each variance keeps a singular covariance factorable.
_SINGULAR = 1e-12
_THINNEST = 1e-3  # Of the pooled covariance. A small component that is narrower lines up by luck.
# A given mean this many of the data's deviations from its rows is left to empty, and is reseeded.
_ASTRAY = 3


@dataclass(frozen=True)
class MeansAndCovariances:
    means: np.ndarray  # (R, K, D)
    covariances: np.ndarray  # (R, K, D, D), or (R, K, D) for a diagonal structure


Located = TypeVar("Located", bound=MeansAndCovariances)


@dataclass(frozen=True, eq=False)
class Elliptical(Shrinkable[Located, S], TakesPrior[Located, S]):
    """Parameters are in the data's units, and statistics are standardised by `centre` and `spread`."""

    covariance_type: str | None = None  # None takes the estimator's.
    _: KW_ONLY
    inherits_structure: bool = learnt(False)
    ridge: float | None = learnt()
    prior: GaussianPrior | None = learnt()
    centre: np.ndarray = learnt()
    spread: np.ndarray = learnt()
    resolution: Resolution = learnt()

    @cached_property
    def structure(self) -> Structure:
        return Structure.named(self.covariance_type or "full")

    @property
    def is_diagonal(self) -> bool:
        return self.structure.is_diagonal

    def configured(self, covariance_type: str, ridge: float | None) -> Self:
        if self.covariance_type is not None and not self.inherits_structure:
            return replace(self, ridge=ridge)
        return replace(self, covariance_type=covariance_type, inherits_structure=True, ridge=ridge)

    def bind(self, columns: Columns, pool: Block) -> Self:
        bound = replace(self, columns=columns)
        values = bound.values(pool)
        centre, spread = mean_and_deviation(values, pool.row_weights)
        resolution = Resolution.of_scaled(values, pool.row_weights, columns.scaled)
        return replace(bound, centre=centre, spread=np.where(spread > 0, spread, 1), resolution=resolution)

    def calibration(self) -> Document:
        return {
            "inherits_structure": self.inherits_structure,
            "reg_covar": self.ridge,
            "centre": self.centre,
            "spread": self.spread,
            "resolution": self.resolution.saved(),
            "prior": None if self.prior is None else self.prior.saved(),
        }

    def calibrated(self, calibration: Section) -> Self:
        size, prior = len(self.columns), None
        if calibration.has("prior"):
            prior = GaussianPrior.restored(calibration.section("prior"), size, self.is_diagonal)
        return replace(
            self,
            inherits_structure=calibration.get("inherits_structure", bool),
            ridge=calibration.number("reg_covar", 0) if calibration.has("reg_covar") else None,
            centre=calibration.array("centre", Domain((size,))),
            spread=calibration.array("spread", above(0, (size,))),
            resolution=Resolution.restored(calibration.section("resolution"), size),
            prior=prior,
        )

    def with_prior(self, prior: object, n_components: int) -> Self:
        prior = NormalInverseWishart() if prior is True else prior
        if not isinstance(prior, NormalInverseWishart):
            raise unsuited(self, prior)
        resolved = GaussianPrior.resolve(prior, self.structure, n_components, self.centre, self.spread)
        return replace(self, prior=resolved)

    @property
    def is_shrinkable(self) -> bool:
        return self.prior is None and "covariances" not in self.fixed

    def pilot(self) -> Self:
        return replace(self, covariance_type="EEI", fixed=frozenset())

    def shrunk_toward(self, pilot_parameters: Located) -> Self:
        """As hard as D + 2 rows would draw it."""
        pooled = algebra.diagonal(pilot_parameters.covariances)[0, 0]
        variances, strength = np.maximum(pooled, (self.resolution.step / 2) ** 2), len(pooled) + 2.0
        scatter = strength * (variances if self.is_diagonal else np.diag(variances))
        return replace(self, prior=GaussianPrior(self.centre, 0.0, scatter, strength))

    def shrunk_like(self, earlier: AnyFamily) -> Self:
        assert isinstance(earlier, Elliptical)
        return replace(self, prior=earlier.prior)

    def widened(self, start: Located, given: Located) -> Located:
        offsets = given.means - start.means
        offsets *= ((offsets / self.spread) ** 2).mean(axis=-1, keepdims=True) < _ASTRAY**2
        own = start.covariances + square(offsets, start.covariances)
        with np.errstate(all="ignore"):
            return replace(start, covariances=self.structure.constrain(own, np.ones(offsets.shape[:2]), None))

    def values(self, block: Block) -> np.ndarray:
        return block.columns(self.columns.index)

    def feature(self, column: int, shift: float, scale: float) -> Feature:
        return value(column, shift, scale)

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

    def log_prior(self, parameters: Located) -> np.ndarray | float:
        return 0.0 if self.prior is None else self.prior.log_density(parameters.means, parameters.covariances)

    def count_parameters(self, parameters: Located, n_components: int) -> dict[str, int]:
        size = len(self.centre)
        return {"means": n_components * size, "covariances": self.structure.n_parameters(n_components, size)}

    def rows_needed(self) -> RowsNeeded:
        size, structure = len(self.columns), self.structure
        if not self.is_shrinkable or structure.is_tied:
            return RowsNeeded()
        if structure.orientation != "V" or size == 1:
            return RowsNeeded(1.5, 2.95)
        return RowsNeeded(size + 0.5 if structure.shape == "V" else 1.5, 2 * (size + 1) + 1e-6)

    def at_floor(self, parameters: Located) -> np.ndarray | bool:
        if not self.is_shrinkable:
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

    def nearly_singular(self, parameters: Located, counts: np.ndarray) -> np.ndarray | bool:
        covariances = parameters.covariances
        if self.prior is not None or self.structure.is_tied or covariances.shape[:2] != counts.shape:
            return False
        shares = per_matrix(counts / counts.sum(axis=1, keepdims=True), covariances)
        return algebra.below(
            covariances - _THINNEST * (shares * covariances).sum(axis=1, keepdims=True), np.zeros(1)
        )

    def domains(self, parameters: Located, n_components: int) -> dict[str, Domain]:
        shape = (n_components, len(self.columns))
        return {
            "means": Domain(shape),
            "covariances": algebra.positive_definite(shape if self.is_diagonal else (*shape, shape[1])),
        }

    def marginals(self, parameters: Located, n_components: int) -> list[Marginal]:
        means, deviations = (
            parameters.means.T.copy(),
            np.sqrt(algebra.diagonal(parameters.covariances[None])[0]).T,
        )
        for column, scale in self.columns.scaled:
            means[column], deviations[column] = scale.mean_and_deviation(
                means[column], deviations[column] ** 2
            )
        return [Marginal(*line) for line in zip(self.columns.names, means, deviations, strict=True)]

    def log_base(self, block: Block) -> np.ndarray | float:
        """The Jacobian of the scales and of returns."""
        slopes = (
            scale.log_slopes(block.columns(self.columns.index[[c]])[0]) for c, scale in self.columns.scaled
        )
        returns = (block.columns(list(pair)) for pair in self.columns.returns.items())
        of_returns = (-np.log(np.where(np.isnan(own), 1, levels)) for own, levels in returns)
        return sum([*map(np.nan_to_num, slopes), *of_returns], 0.0)

    @property
    def has_log_base(self) -> bool:
        return bool(self.columns.scaled or self.columns.returns)

    def impute(self, parameters: Located, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return self._ellipses(parameters).complete(self.values(block), responsibilities)

    def expected(
        self, parameters: Located, block: Block, column: int, responsibilities: np.ndarray
    ) -> np.ndarray:
        means, variances = self.conditional(parameters, self.values(block), column)
        return (self.mean_of(means, variances, column) * responsibilities).sum(axis=0, keepdims=True)

    def conditional(
        self, parameters: Located, values: np.ndarray, column: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `Ellipses.conditional`, for one run."""
        return self._ellipses(parameters).conditional(values, column)

    def mean_of(self, means: np.ndarray, variances: np.ndarray, column: int) -> np.ndarray:
        """Of a column in the data's units, from the moments of its `values`. For returns, of their ratio."""
        if scale := dict(self.columns.scaled).get(column):
            means, deviations = scale.mean_and_deviation(means, variances)
            variances = deviations**2
        is_log = self.is_transformed or self.columns.index[column] in self.columns.returns
        return np.exp(means + variances / 2) if is_log else means

    def draw(
        self, parameters: Located, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        drawn = self.drawn_values(parameters, self.values(block), components, rng)
        return np.exp(drawn) if self.is_transformed else drawn

    def drawn_values(
        self, parameters: Located, values: np.ndarray, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """On the scale of `values`, and conditional on those that are there."""
        return self._draw(parameters, values, components, rng, 1.0)

    def embed(self, block: Block) -> np.ndarray:
        return np.nan_to_num(self._standardized(block))

    def standardize(self, parameters: Located) -> ArrayTree:
        return parameters.means / self.spread, parameters.covariances / self.units

    @property
    def n_features(self) -> float:
        size = len(self.centre)
        return 2 * size if self.is_diagonal else size * size / 2 + size

    def _estimate(
        self, statistics: Moments, counts: np.ndarray, previous: Located | None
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
        return choose(np.asarray(narrow.any(axis=1)), raised, covariances)

    def _floor(self, n_components: int) -> np.ndarray:
        """Half a step of the data's resolution, squared. One that cannot spike needs none."""
        return self._half_steps if n_components > 1 or self.collapses_alone else 0 * self._half_steps

    @cached_property
    def _half_steps(self) -> np.ndarray:
        floor = (self.resolution.step / 2) ** 2
        return np.full_like(floor, floor.mean()) if self.structure.shape == "I" else floor

    def _draw(
        self,
        parameters: Located,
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

    def _standardized(self, block: Block) -> np.ndarray:
        return (self.values(block) - self.centre[:, None]) / self.spread[:, None]

    @staticmethod
    def _ellipses(parameters: Located) -> Ellipses:
        return Ellipses(parameters.means[None], Precision.of(parameters.covariances[None]))

    @cached_property
    def units(self) -> np.ndarray:
        return self.spread**2 if self.is_diagonal else np.outer(self.spread, self.spread)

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
