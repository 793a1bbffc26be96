"""Gaussians whose covariance is loadings @ loadings.T + diag(noise). No step holds a D x D matrix."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from latentia.backends.base import Collector, General
from latentia.backends.numba.matrices import whiteners
from latentia.core.archive import Document
from latentia.core.arguments import learnt, stored
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.core.errors import InputError
from latentia.core.section import Section
from latentia.core.trees import ArrayTree, choose, stack, take
from latentia.families.base import EMPTY, Marginal
from latentia.families.capabilities import Continuous, RowsNeeded
from latentia.families.gaussian import algebra
from latentia.families.gaussian.elliptical import MeansAndCovariances
from latentia.families.gaussian.family import Gaussian
from latentia.families.resolution import Resolution

FACTOR = "factor"

_POWER_STEPS = 3
_LEAST_NOISE = 1e-12  # Of a column's variance. Products are expanded, so less would be rounding error.
_MOST_SUGGESTED = 10


@dataclass(frozen=True)
class Factors:
    means: np.ndarray  # (R, K, D)
    loadings: np.ndarray  # (R, K, D, Q)
    noise_variances: np.ndarray  # (R, K, D)

    def covariances(self) -> np.ndarray:
        return algebra.plus_diagonal(self.loadings @ self.loadings.mT, self.noise_variances)


@dataclass(frozen=True)
class FactorMoments:
    """Expected weighted sums, for standardised columns x and z = (the factors, 1)."""

    latent: np.ndarray  # (R, K, Q + 1, Q + 1): z z
    cross: np.ndarray  # (R, K, D, Q + 1): x z
    squares: np.ndarray  # (R, K, D): x x


class Posterior(NamedTuple):
    """Of each row's factors, under each component."""

    log_densities: np.ndarray  # (R, K, rows), of the row
    means: np.ndarray  # (R, K, rows, Q)
    covariances: np.ndarray  # (R, K, rows, Q, Q), or (R, K, 1, Q, Q) if no cell is missing


@stored
@dataclass(frozen=True, eq=False)
class FactorGaussian(Continuous[Factors, FactorMoments]):
    """What `covariance_type="factor"` makes of the Gaussian columns."""

    name = "gaussian"
    parameter_type = Factors

    n_factors: int = 1
    _: KW_ONLY
    base: Gaussian = learnt()  # Diagonal. It knows the columns' scales, and makes the starts' first half.

    @classmethod
    def of(cls, family: Gaussian, n_factors: int) -> Self:
        if n_factors >= len(family.columns):
            raise InputError(f"n_factors must be below the number of Gaussian columns, {len(family.columns)}")
        return cls(n_factors, columns=family.columns, base=replace(family, covariance_type="diag"))

    def calibration(self) -> Document:
        return self.base.calibration()

    def calibrated(self, calibration: Section) -> Self:
        return self.of(Gaussian("diag", columns=self.columns).calibrated(calibration), self.n_factors)

    @property
    def resolution(self) -> Resolution:  # type: ignore[override]
        return self.base.resolution

    def density(self, parameters: Factors, missing: bool) -> General:
        own = self._standardized(parameters)

        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            x, unseen = self._cells(block)
            posterior = self._posterior(own, x, unseen)
            return posterior.log_densities, lambda weights: _moments(own, x, unseen, posterior, weights)

        return evaluate

    def maximize(self, statistics: FactorMoments, previous: Factors) -> Factors:
        old, counts = self._standardized(previous), statistics.latent[..., -1:, -1]
        latent, cross = statistics.latent / counts[..., None], statistics.cross / counts[..., None]
        slopes = _with_means(old)
        is_free = np.r_[np.full(self.n_factors, "loadings" not in self.fixed), "means" not in self.fixed]
        if is_free.any():
            rest = cross[..., is_free] - slopes[..., ~is_free] @ latent[..., ~is_free, :][..., is_free]
            whitener = whiteners(np.ascontiguousarray(latent[..., is_free, :][..., is_free]))[0]
            slopes[..., is_free] = rest @ whitener.swapaxes(-1, -2) @ whitener
        noise = statistics.squares / counts - np.vecdot(slopes, 2 * cross - slopes @ latent)
        means, loadings = slopes[..., -1], slopes[..., :-1]
        if is_free.all():  # Letting the factors' mean and covariance move too takes far longer steps.
            shift = latent[..., :-1, -1:]
            spread = latent[..., :-1, :-1] - shift @ shift.swapaxes(-1, -2)
            means = means + (loadings @ shift)[..., 0]
            loadings = loadings @ spread @ whiteners(spread)[0].swapaxes(-1, -2)
        found = self._in_units(Factors(means, loadings, noise))
        found = replace(found, **{name: getattr(previous, name) for name in self.fixed & set(vars(found))})
        return choose(counts[..., 0] < EMPTY, previous, found)

    def start(self, block: Block, weights: np.ndarray) -> Factors:
        """The leading principal components of each part's correlations."""
        moments, (x, unseen) = self.base.partition_moments(block, weights), self._cells(block)
        means, variances = moments.mean, np.maximum(moments.covariance, self._floor / self.base.spread**2)
        shares, scales = weights / moments.weight[..., None], np.sqrt(variances)[..., None]
        seen = np.ones_like(x) if unseen is None else ~unseen

        def correlated(axes: np.ndarray) -> np.ndarray:
            raw = axes / scales
            scores = (x.T @ raw - seen.T @ (means[..., None] * raw)) * shares[..., None]
            return (x @ scores - means[..., None] * (seen @ scores)) / scales

        axes = np.random.default_rng(0).standard_normal((len(x), self.n_factors))
        for _ in range(_POWER_STEPS):
            axes = np.linalg.qr(np.nan_to_num(correlated(axes)))[0]
        strengths = (axes * correlated(axes)).sum(axis=-2, keepdims=True)
        loadings = axes * np.sqrt(np.fmax(strengths - 0.5, 0.01))
        noise = np.maximum(1 - (loadings**2).sum(axis=-1), 0.2)
        return self._in_units(Factors(means, loadings * scales, noise * variances))

    def non_negative(self, statistics: FactorMoments) -> FactorMoments:
        return FactorMoments(np.eye(self.n_factors + 1, dtype=bool), np.array(False), np.array(True))

    def domains(self, parameters: Factors, n_components: int) -> dict[str, Domain]:
        shape = (n_components, len(self.columns))
        return {
            "means": Domain(shape),
            "loadings": Domain((*shape, self.n_factors)),
            "noise_variances": above(0, shape),
        }

    def count_parameters(self, parameters: Factors, n_components: int) -> dict[str, int]:
        """A rotation of the factors changes nothing, and no covariance has more than a full one's."""
        size, rank = len(self.columns), self.n_factors
        loadings = min(size * rank - rank * (rank - 1) // 2, size * (size - 1) // 2)
        return {
            "means": n_components * size,
            "loadings": n_components * loadings,
            "noise_variances": n_components * size,
        }

    def marginals(self, parameters: Factors, n_components: int) -> list[Marginal]:
        return self.base.marginals(_diagonal(parameters), n_components)

    def draw(
        self, parameters: Factors, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        draws = np.empty((len(self.columns), block.n_rows))
        for k in np.unique(components):
            rows, own = components == k, take(parameters, k)
            posterior = self._posterior(
                self._standardized(stack([stack([own])])), *self._cells(Block(block.values[:, rows]))
            )
            shocks = np.linalg.cholesky(posterior.covariances[0, 0]) @ rng.standard_normal(
                (rows.sum(), self.n_factors, 1)
            )
            expected = own.means + (posterior.means[0, 0] + shocks[..., 0]) @ own.loadings.T
            draws[:, rows] = rng.normal(expected, np.sqrt(own.noise_variances)).T
        return draws

    def impute(self, parameters: Factors, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        factors = self._posterior(self._standardized(stack([parameters])), *self._cells(block)).means[0]
        weighted = factors * responsibilities[..., None]
        return parameters.means.T @ responsibilities + np.tensordot(
            parameters.loadings, weighted, ([0, 2], [0, 2])
        )

    def expected(
        self, parameters: Factors, block: Block, column: int, responsibilities: np.ndarray
    ) -> np.ndarray:
        whole = MeansAndCovariances(parameters.means, stack([parameters]).covariances()[0])
        return self.base.expected(whole, block, column, responsibilities)

    def log_base(self, block: Block) -> np.ndarray | float:
        return self.base.log_base(block)

    @property
    def has_log_base(self) -> bool:
        return self.base.has_log_base

    def embed(self, block: Block) -> np.ndarray:
        return self.base.embed(block)

    def standardize(self, parameters: Factors) -> ArrayTree:
        return self.base.standardize(_diagonal(parameters))

    def at_floor(self, parameters: Factors) -> np.ndarray:
        """A factor may explain all of one column, but not of more columns than there are factors."""
        is_explained = (parameters.noise_variances <= 1.001 * self._floor) & ~self.resolution.coarse
        is_tied = is_explained & (_diagonal(parameters).covariances <= 2 * self._floor)
        return is_tied.any(axis=-1) | (is_explained.sum(axis=-1) > self.n_factors)

    def rows_needed(self) -> RowsNeeded:
        return RowsNeeded(self.n_factors + 1.5, 2 * (self.n_factors + 2))

    @property
    def n_features(self) -> float:
        return len(self.columns) * (2 + 2 * self.n_factors)

    def _cells(self, block: Block) -> tuple[np.ndarray, np.ndarray | None]:
        """The standardised columns with 0 in missing cells, and which those are if there are any."""
        x = (self.base.values(block) - self.base.centre[:, None]) / self.base.spread[:, None]
        unseen = np.isnan(x)
        return (np.where(unseen, 0, x), unseen) if unseen.any() else (x, None)

    def _posterior(self, own: Factors, x: np.ndarray, unseen: np.ndarray | None) -> Posterior:
        seen = np.ones((len(x), 1)) if unseen is None else 1.0 - unseen
        precisions, rank = 1 / own.noise_variances, self.n_factors
        pulls = own.loadings * precisions[..., None]
        if unseen is None:
            information = (pulls.swapaxes(-1, -2) @ own.loadings)[:, :, None]
        else:
            products = (pulls[..., None] * own.loadings[..., None, :]).reshape(*precisions.shape, -1)
            information = (seen.T @ products).reshape(*precisions.shape[:2], -1, rank, rank)
        whitener, log_determinants = whiteners(information + np.eye(rank))
        covariances = whitener.swapaxes(-1, -2) @ whitener
        evidence = x.T @ pulls - seen.T @ (pulls * own.means[..., None])
        means = (
            evidence @ covariances[:, :, 0]
            if unseen is None
            else np.vecdot(covariances, evidence[..., None, :])
        )
        constants = own.means**2 * precisions + np.log(2 * np.pi * own.noise_variances * self.base.spread**2)
        squared = precisions @ (x * x) - 2 * (own.means * precisions) @ x + constants @ seen
        return Posterior((np.vecdot(means, evidence) - squared - log_determinants) / 2, means, covariances)

    def _standardized(self, parameters: Factors) -> Factors:
        centre, spread = self.base.centre, self.base.spread
        means, loadings = (parameters.means - centre) / spread, parameters.loadings / spread[:, None]
        return Factors(means, loadings, parameters.noise_variances / spread**2)

    def _in_units(self, own: Factors) -> Factors:
        centre, spread = self.base.centre, self.base.spread
        noise = np.maximum(own.noise_variances * spread**2, self._floor)
        return Factors(centre + own.means * spread, own.loadings * spread[:, None], noise)

    @property
    def _floor(self) -> np.ndarray:
        least = (self.resolution.step / 2) ** 2 if self.base.ridge is None else self.base.ridge
        return np.maximum(least, _LEAST_NOISE * self.base.spread**2)


def suggested_factors(family: Gaussian, pool: Block) -> int:
    """The correlations' eigenvalues beyond those of noise, by Marchenko and Pastur, from 1 to 10."""
    x = family.embed(pool)
    size, n_rows = x.shape
    eigenvalues = np.linalg.eigvalsh(x @ x.T if size < n_rows else x.T @ x) / n_rows
    identified = (2 * size + 1 - np.sqrt(8 * size + 1)) // 2  # Ledermann's bound.
    found = np.count_nonzero(eigenvalues > (1 + np.sqrt(size / n_rows)) ** 2)
    return int(max(min(found, identified, _MOST_SUGGESTED), 1))


def _moments(
    own: Factors, x: np.ndarray, unseen: np.ndarray | None, posterior: Posterior, weights: np.ndarray
) -> FactorMoments:
    z = np.concatenate([posterior.means, np.ones((*weights.shape, 1))], axis=-1)
    weighted = z * weights[..., None]
    cross, squares = x @ weighted, weights @ (x * x).T
    if unseen is None:
        latent = weighted.swapaxes(-1, -2) @ z
        latent[..., :-1, :-1] += posterior.covariances[:, :, 0] * latent[..., -1:, -1:]
        return FactorMoments(latent, cross, squares)
    by_row = weighted[..., None] * z[..., None, :]
    by_row[..., :-1, :-1] += posterior.covariances * weights[..., None, None]
    # A missing cell is its slopes times z, plus noise.
    hidden = (unseen @ by_row.reshape(*weights.shape, -1)).reshape(*cross.shape, -1)
    implied = np.vecdot(hidden, (slopes := _with_means(own))[..., None, :])
    squares += np.vecdot(implied, slopes) + own.noise_variances * hidden[..., -1, -1]
    return FactorMoments(by_row.sum(axis=2), cross + implied, squares)


def _with_means(own: Factors) -> np.ndarray:
    return np.concatenate([own.loadings, own.means[..., None]], axis=-1)


def _diagonal(parameters: Factors) -> MeansAndCovariances:
    return MeansAndCovariances(
        parameters.means, parameters.noise_variances + (parameters.loadings**2).sum(axis=-1)
    )
