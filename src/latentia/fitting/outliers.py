"""Gross outliers: a few rows, cut off from the rest by a gap that the data's own tail cannot explain.

They are too few to hold a healthy component, and far enough to wreck any that took them in. Heavy
tails have long gaps all the way down, so they set nothing aside.
"""

from collections.abc import Callable

import numpy as np

from latentia.core.block import Block
from latentia.families.gaussian.algebra import Precision
from latentia.families.gaussian.centred import Arranged, Ellipses
from latentia.families.gaussian.family import Gaussian
from latentia.sources.base import Dataset

_FEWEST_ROWS = 20
_LARGEST_SHARE = 0.05
_TAIL = 40  # Rows below the gap, whose spacing says how heavy the tail is.
_SURPRISE = 9.0  # Under a power-law tail, a gap this many times the usual has probability e^-9.
_LEAST_RATIO = 2.0
_INFLUENCE = 0.05  # A row's squared distance over the number of rows: its share of the variance.

Distances = Callable[[Block], np.ndarray]


def distance_from_bulk(family: Gaussian, pool: Block) -> Distances:
    """Squared distances under the mean and covariance of the pool without its most extreme rows."""
    values, floor = family.values(pool), np.maximum(family.resolution.step / 2, family.resolution.noise)
    weights, step = pool.row_weights, max(pool.n_rows // max(2000, 10 * len(values)), 1)
    values, weights = values[:, ::step], weights[::step]
    ordered, n_seen = np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1)
    low, middle, high = np.nan_to_num(
        np.take_along_axis(
            ordered, (np.outer(n_seen, [0.06, 0.5, 0.94])).astype(int).clip(max=values.shape[1] - 1), axis=1
        ).T
    )
    deviations = np.nan_to_num(values - middle[:, None])
    extremity = np.abs(deviations / (high - low + floor)[:, None]).max(axis=0)
    weights = weights * (extremity <= max(np.quantile(extremity, 1 - _LARGEST_SHARE), 1.5))
    centre = deviations @ weights / weights.sum()
    deviations -= centre[:, None]
    covariance = (deviations * weights) @ deviations.T / weights.sum()
    variances = covariance.diagonal() + floor**2
    if family.structure.is_diagonal or values.shape[1] < 5 * len(values):
        precision = Precision.of(variances[None, None])
    else:
        precision = Precision.of((covariance + np.diag(floor**2 + 1e-6 * variances))[None, None])
    ellipses = Ellipses((middle + centre)[None, None], precision)

    def distances(block: Block) -> np.ndarray:
        rows = Arranged.of(family.values(block))
        return rows.patterns.restore(ellipses.distances(rows, ellipses.condition(rows))[0][0])

    return distances


def cutoff(family: Gaussian, data: Dataset, distances: Distances) -> float | None:
    """The squared distance beyond which rows are set aside, if any are."""
    n_columns = len(family.centre)
    most = int(min(2 * (n_columns + 1) if n_columns > 1 else 2, _LARGEST_SHARE * data.n_rows))
    if data.n_rows < _FEWEST_ROWS:
        return None

    def farthest(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        squared = distances(block)
        keep = min(4 * (most + _TAIL), block.n_rows)
        rows = np.argpartition(squared, -keep)[-keep:]
        return squared[rows], family.values(block)[:, rows], block.row_weights[rows]

    squared, values, weights = (
        np.concatenate(parts, axis=-1) for parts in zip(*data.blocks.collect(farthest), strict=True)
    )
    every, (squared, firsts) = squared, np.unique(squared[squared > 0], return_index=True)
    values, squared = values[:, every > 0][:, firsts[::-1]], squared[::-1]
    gaps = -np.diff(np.log(squared[: most + _TAIL + 1])) / 2
    scaled = gaps * np.arange(1, len(gaps) + 1)  # Exponential with one mean, under any power-law tail.
    for count in range(min(most, len(gaps) - 8), 0, -1):
        nearest = squared[count - 1]
        isolated = (
            gaps[count - 1] > np.log(_LEAST_RATIO)
            and gaps[count - 1] > _SURPRISE * scaled[count:][:_TAIL].mean()
        )
        few = weights[every >= nearest].sum() <= _LARGEST_SHARE * data.total_weight
        if (
            isolated
            and few
            and nearest > _INFLUENCE * data.n_rows
            and not _is_cluster(values[:, :count], family)
        ):
            return float(np.sqrt(nearest) * np.sqrt(squared[count]))
    return None


def _is_cluster(values: np.ndarray, family: Gaussian) -> bool:
    """Whether the far rows are close together, and enough for a component of their own."""
    if values.shape[1] <= max(family.rows_needed()[0] + 1, 3):
        return False
    z = np.nan_to_num((values - family.centre[:, None]) / family.spread[:, None])
    return bool(z.var(axis=1).sum() < 0.04 * (z.mean(axis=1) ** 2).sum())
