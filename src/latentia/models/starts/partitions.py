"""Starting partitions of the rows. They are drawn in coordinates without units, so units change nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from latentia.backends.numba import kmeans
from latentia.core.block import Block
from latentia.families.regression.base import unregressed
from latentia.models.emissions import Emissions

_WIDEST = 48  # Wider data is reduced to its leading principal components.
_LLOYD_STEPS = 4

#: scikit-learn's `init_params`, as kinds of start.
NAMED_KINDS = {"kmeans": "means", "k-means++": "seeds", "random": "shuffled", "random_from_data": "rows"}
_ROTATION = ("means", "white means", "projected", "seeds", "small", "white rows", "shuffled", "projected")
_FOR_LINES = ("means", "levels", "few", "projected", "few", "shuffled", "white means", "few")


@dataclass(frozen=True, eq=False)
class Geometry:
    points: np.ndarray  # (D, rows), centred
    weights: np.ndarray
    line_size: int = 0  # The coefficients in each regression, if the components are those.
    levels: "Geometry | None" = None  # With regressions, that of the responses themselves.

    @classmethod
    def of(cls, emissions: Emissions, block: Block) -> "Geometry":
        parts = [family.embed(block) for family in emissions.families]
        points: Any = (
            sparse.vstack(parts, format="csr") if any(map(sparse.issparse, parts)) else np.concatenate(parts)
        )
        if points.shape[0] > _WIDEST:
            points = _principal_scores(points)
        points = np.asarray(points.toarray() if sparse.issparse(points) else points, float)
        weights = block.row_weights / block.row_weights.mean()
        centred = np.ascontiguousarray(points - (points @ weights / len(weights))[:, None])
        if not emissions.line_size:
            return cls(centred, weights)
        plain = Emissions(tuple(map(unregressed, emissions.families)))
        return cls(centred, weights, emissions.line_size, cls.of(plain, block))

    @cached_property
    def white(self) -> np.ndarray:
        """Uncorrelated coordinates, in which groups that differ only in minor directions stand out."""
        variances, axes = np.linalg.eigh((self.points * self.weights) @ self.points.T / len(self.weights))
        # Tight clusters far apart leave minor directions that are rounding error.
        return (
            (axes / np.sqrt(np.maximum(variances, 1e-10 * variances.max() + 1e-300))) @ axes.T @ self.points
        )

    def neighbourhood(self, row: int, rng: np.random.Generator, most: int) -> np.ndarray:
        """A small cluster of random size around a row."""
        points = self.white if rng.random() < 0.5 else self.points
        least = min(len(points) + 2, most)
        size = int(least * (most / least) ** rng.random())
        return np.argpartition(((points - points[:, row, None]) ** 2).sum(axis=0), size - 1)[:size]


def varied(
    geometry: Geometry, n_components: int, n_runs: int, rng: np.random.Generator, kind: str
) -> Iterator[np.ndarray]:
    """Partitions (K, rows) of every kind in turn, or of the one kind that scikit-learn's name asks for."""
    rotation = _FOR_LINES if geometry.line_size else _ROTATION
    kinds = rotation if kind == "auto" else (NAMED_KINDS[kind],)
    for run in range(n_runs):
        yield one_hot(_labels(geometry, n_components, rng, kinds[run % len(kinds)]), n_components)


def _labels(geometry: Geometry, n_components: int, rng: np.random.Generator, kind: str) -> np.ndarray:
    n_rows = len(geometry.weights)
    if kind == "shuffled" or n_components == 1:
        return rng.permutation(n_rows) % n_components
    if kind == "levels" and geometry.levels:
        return _labels(geometry.levels, n_components, rng, "means")
    if kind == "few":
        rows = rng.permutation(n_rows)[: n_components * few_rows(geometry.line_size, rng)]
        labels = np.full(n_rows, -1)
        labels[rows] = np.arange(len(rows)) % n_components
        return labels
    if kind == "small":
        labels = np.full(n_rows, -1)
        for k, row in enumerate(rng.choice(n_rows, n_components, replace=False)):
            labels[geometry.neighbourhood(row, rng, max(n_rows // (2 * n_components), 1))] = k
        return labels
    points = geometry.white if kind.startswith("white") else geometry.points
    if kind == "projected":
        size = min(int(rng.integers(1, 2 + np.log2(n_components))), len(points))
        directions = rng.standard_normal((size, len(points)))
        points = (
            directions @ geometry.white
            if rng.random() < 0.5
            else points[rng.choice(len(points), size, replace=False)]
        )
    n_trials = 1 if kind.endswith("rows") else 2 + int(np.log(n_components))
    n_steps = _LLOYD_STEPS if kind.endswith(("means", "projected")) else 0
    return kmeans.partition(points, geometry.weights, rng.random((1, n_components, n_trials)), n_steps)[0]


def few_rows(line_size: int, rng: np.random.Generator) -> int:
    """Enough for a line and its spread, and so few that they may all come from one component."""
    return int(line_size * rng.uniform(1, 2)) + 1


def one_hot(labels: np.ndarray, n_components: int) -> np.ndarray:
    return (labels == np.arange(n_components)[:, None]).astype(float)


def agree_with_labels(partition: np.ndarray, block: Block) -> np.ndarray:
    """Number the parts as the known labels do, and put the labelled rows in their own."""
    if block.labels is None:
        return partition
    from scipy.optimize import linear_sum_assignment

    known = one_hot(block.labels, len(partition))
    order = linear_sum_assignment(known @ partition.T, maximize=True)[1]
    return np.where(block.labels < 0, partition[order], known)


def _principal_scores(points: np.ndarray) -> np.ndarray:
    """Randomised subspace iteration, which keeps sparse points sparse."""
    mean = np.asarray(points.mean(axis=1)).reshape(-1, 1)
    basis = np.random.default_rng(0).standard_normal((points.shape[0], _WIDEST)).astype(points.dtype)
    for _ in range(2):
        scores = points.T @ basis - mean.T @ basis
        basis = np.linalg.qr(points @ scores - mean * scores.sum(axis=0))[0]
    return (points.T @ basis).T
