"""Statistics are trees of sums and `Moments`, so `merge` and `scale` are written once, here."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from latentia.core.trees import ArrayTree, map_children, map_leaves

Statistics = TypeVar("Statistics")
TINY = 1e-300


@dataclass(frozen=True)
class Moments:
    """Weighted means and covariances, which merge without the cancellation of raw squares."""

    weight: np.ndarray  # (..., K)
    mean: np.ndarray  # (..., K, D)
    covariance: np.ndarray  # (..., K, D, D), or (..., K, D) for variances alone

    @classmethod
    def from_sums(
        cls, weight: np.ndarray, first: np.ndarray, second: np.ndarray, origin: np.ndarray | float = 0.0
    ) -> "Moments":
        """From weighted sums of deviations from `origin`, and of their squares or outer products."""
        inverse = 1 / np.maximum(weight, TINY)
        shift = first * inverse[..., None]
        return cls(weight, origin + shift, second * per_matrix(inverse, second) - square(shift, second))

    def merge(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        theirs = other.weight / np.maximum(weight, TINY)
        ours = self.weight / np.maximum(weight, TINY)
        mean = ours[..., None] * self.mean + theirs[..., None] * other.mean
        between = square(other.mean - self.mean, self.covariance)
        ours, theirs = per_matrix(ours, between), per_matrix(theirs, between)
        return Moments(weight, mean, ours * self.covariance + theirs * (other.covariance + ours * between))

    def scale(self, factor: float) -> "Moments":
        return Moments(self.weight * factor, self.mean, self.covariance)

    def non_negative(self) -> "Moments":
        """As `Model.non_negative`: the weights and the variances."""
        is_diagonal, size = self.covariance.ndim == self.mean.ndim, self.mean.shape[-1]
        variances = np.array(True) if is_diagonal else np.eye(size, dtype=bool)
        return Moments(np.array(True), np.array(False), variances)


@dataclass(frozen=True)
class WeightedRows:
    """The rows themselves, for an M-step that no sums can serve."""

    x: np.ndarray  # (..., rows, columns)
    weights: np.ndarray  # (..., rows, K)

    def merge(self, other: "WeightedRows") -> "WeightedRows":
        return WeightedRows(
            *(np.concatenate(pair, axis=-2) for pair in [(self.x, other.x), (self.weights, other.weights)])
        )

    def scale(self, factor: float) -> "WeightedRows":
        return WeightedRows(self.x, self.weights * factor)


def square(vectors: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Outer products where `like` holds matrices, and squares where it holds diagonals."""
    return vectors * vectors if like.ndim == vectors.ndim else vectors[..., :, None] * vectors[..., None, :]


def per_matrix(numbers: np.ndarray, like: np.ndarray) -> np.ndarray:
    """One number for each component, shaped to multiply its matrix or diagonal."""
    return numbers.reshape(numbers.shape + (1,) * (like.ndim - numbers.ndim))


def merge(first: Statistics, second: Statistics) -> Statistics:
    """The statistics of two sets of rows taken together."""
    if isinstance(first, np.ndarray | float | int | np.generic):
        return first + second  # type: ignore[operator,return-value]
    if hasattr(first, "merge"):
        return first.merge(second)
    return map_children(merge, first, second)


def all_non_negative(statistics: Statistics) -> Statistics:
    """`Model.non_negative`, for sums of what cannot be negative."""
    return map_leaves(lambda _: True, statistics)


def non_negative_so_far(statistics: ArrayTree) -> ArrayTree:
    """`Model.non_negative`, for users' statistics: in each run, the arrays without a negative number."""
    return map_leaves(
        lambda leaf: (leaf >= 0).all(axis=tuple(range(1, leaf.ndim)), keepdims=True), statistics
    )


def scale(statistics: Any, factor: float) -> Any:
    """The statistics of the same rows with every weight multiplied by `factor`."""
    if isinstance(statistics, np.ndarray | float | int | np.number):
        return statistics * factor
    if hasattr(statistics, "scale"):
        return statistics.scale(factor)
    return map_children(lambda child: scale(child, factor), statistics)
