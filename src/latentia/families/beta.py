"""Shares and proportions."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np
from scipy.special import betaln, digamma, logit, zeta

from latentia.backends.features import Feature, log_complement, logarithm, observed
from latentia.core.archive import Document
from latentia.core.arguments import learnt, stored
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.core.section import Section
from latentia.core.trees import ArrayTree, choose
from latentia.families.base import Marginal, standardized
from latentia.families.capabilities import Bounded, Continuous, RowsNeeded
from latentia.families.columns import Columns, Role
from latentia.families.linear import LinearFamily, halves
from latentia.families.resolution import Resolution

_LARGEST_SIZE = 1e8  # Of alpha + beta. Beyond this, rounding swamps the gap between log(mean) and mean(log).
_NEWTON_STEPS = 40


@dataclass(frozen=True)
class AlphasAndBetas:
    alphas: np.ndarray  # (R, K, C)
    betas: np.ndarray


@stored
@dataclass(frozen=True, eq=False)
class Beta(
    LinearFamily[AlphasAndBetas], Continuous[AlphasAndBetas, np.ndarray], Bounded[AlphasAndBetas, np.ndarray]
):
    """Independent shares, strictly between 0 and 1.

    The parameters are `alphas` and `betas`, of shape (n_components, n_columns). The only prior is "auto".

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Beta
    >>> model = latentia.Mixture(1, Beta()).fit([[0.2], [0.45], [0.55], [0.8]])
    >>> (model.alphas_ / (model.alphas_ + model.betas_)).round(2).tolist()
    [[0.5]]
    """

    name = "beta"
    parameter_type = AlphasAndBetas
    support = 'numbers strictly between 0 and 1. For exact zeros use Hurdle("beta"), and for ones add at=1'

    _: KW_ONLY
    resolution: Resolution = learnt()

    def outside_support(self, values: np.ndarray, inputs: Mapping[Role, np.ndarray]) -> np.ndarray:
        return (values <= 0) | (values >= 1)

    def bind(self, columns: Columns, pool: Block) -> Self:
        resolution = Resolution.of(pool.columns(columns.index), pool.row_weights)
        return replace(super().bind(columns, pool), resolution=resolution)

    def calibration(self) -> Document:
        return super().calibration() | {"resolution": self.resolution.saved()}

    def calibrated(self, calibration: Section) -> Self:
        resolution = Resolution.restored(calibration.section("resolution"), len(self.columns))
        return replace(super().calibrated(calibration), resolution=resolution)

    def features(self) -> list[Feature]:
        """Each is positive."""
        index = self.columns.index
        return [
            *map(observed, index),
            *(logarithm(c, 0, -1) for c in index),
            *(log_complement(c, -1) for c in index),
        ]

    def coefficients(self, parameters: AlphasAndBetas) -> np.ndarray:
        alphas, betas = parameters.alphas, parameters.betas
        return np.concatenate([-betaln(alphas, betas), 1 - alphas, 1 - betas], axis=-1)

    def estimate(self, sums: np.ndarray, previous: AlphasAndBetas | None) -> AlphasAndBetas:
        count, *negative_logs = halves(sums, 3)
        mean_logs = -np.array(negative_logs) / count
        # Minka's guess, from the geometric means of x and of 1 - x.
        geometric = np.exp(mean_logs)
        shapes = 0.5 + geometric / (2 * np.maximum(1 - geometric.sum(axis=0), 0.25 / _LARGEST_SIZE))
        is_free = np.array([previous is None or name not in self.fixed for name in ("alphas", "betas")])
        if previous is not None:
            shapes[~is_free] = np.array([previous.alphas, previous.betas])[~is_free]
        shapes = _solved(shapes, mean_logs, is_free[:, None, None, None])
        found = AlphasAndBetas(*self._within_resolution(shapes) if is_free.all() else shapes)
        if previous is None:
            return found
        # The floor is no constrained maximum, so it may not improve on the previous parameters.
        gains = sum(halves((self.coefficients(found) - self.coefficients(previous)) * sums, 3))
        return choose(np.asarray(gains >= 0), found, previous)

    def domains(self, parameters: AlphasAndBetas, n_components: int) -> dict[str, Domain]:
        return dict.fromkeys(vars(parameters), above(0, (n_components, len(self.columns))))

    def marginals(self, parameters: AlphasAndBetas, n_components: int) -> list[Marginal]:
        means, deviations = _moments(parameters)
        return [Marginal(*line) for line in zip(self.columns.names, means.T, deviations.T, strict=True)]

    def draw(
        self, parameters: AlphasAndBetas, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.beta(parameters.alphas[components], parameters.betas[components]).T.clip(1e-300, 1 - 1e-16)

    def embed(self, block: Block) -> np.ndarray:
        return standardized(logit(block.columns(self.columns.index)))

    def standardize(self, parameters: AlphasAndBetas) -> ArrayTree:
        return np.log(parameters.alphas), np.log(parameters.betas)

    def at_floor(self, parameters: AlphasAndBetas) -> np.ndarray:
        is_narrowest = (_moments(parameters)[1] <= 1.001 * self.resolution.step / 2) & ~self.resolution.coarse
        return (is_narrowest | (parameters.alphas + parameters.betas >= 0.999 * _LARGEST_SIZE)).any(axis=-1)

    def rows_needed(self) -> RowsNeeded:
        return RowsNeeded(1.5, 2.95)

    def _within_resolution(self, shapes: np.ndarray) -> np.ndarray:
        """With a standard deviation of at least half a step."""
        sizes = shapes.sum(axis=0)
        largest = shapes.prod(axis=0) / sizes**2 / np.maximum(self.resolution.step / 2, 1e-150) ** 2 - 1
        return shapes * np.minimum(np.clip(largest, 2, _LARGEST_SIZE) / sizes, 1)


def _solved(shapes: np.ndarray, mean_logs: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """Newton's method for digamma(shapes) - digamma(their sum) = mean_logs, along the first axis."""
    for _ in range(_NEWTON_STEPS):
        size = shapes.sum(axis=0)
        slope, variance = mean_logs - digamma(shapes) + digamma(size), is_free / zeta(2, shapes)
        shared = (slope * variance).sum(axis=0) / (1 / zeta(2, size) - variance.sum(axis=0))
        # The guess is exact to rounding for large shapes, where these differences are not.
        step = np.where(
            shapes.min(axis=0) < 1e4, np.clip((slope + shared) * variance, -0.8 * shapes, shapes), 0
        )
        shapes = shapes + step
        if not (np.abs(step) > 1e-7 * shapes).any():
            break
    return shapes


def _moments(parameters: AlphasAndBetas) -> tuple[np.ndarray, np.ndarray]:
    sizes = parameters.alphas + parameters.betas
    means = parameters.alphas / sizes
    return means, np.sqrt(means * (1 - means) / (sizes + 1))
