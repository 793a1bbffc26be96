"""Gross outliers: a few rows, cut off from the rest by a gap that the data's own tail cannot explain.

They are too few to hold a healthy component, and far enough to wreck any that took them in. Heavy
tails have long gaps all the way down, so they set nothing aside.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from latentia.backends.dataset import Dataset
from latentia.core.block import Block
from latentia.families.base import AnyFamily
from latentia.families.capabilities import Measurements, Screenable
from latentia.families.gaussian.algebra import Precision
from latentia.families.gaussian.centred import Ellipses
from latentia.families.regression.design import Design
from latentia.fitting.screening.survey import Survey
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.partitioned import TableModel

_LARGEST_SHARE = 0.05
_TAIL = 40  # Rows below the gap, whose spacing says how heavy the tail is.
_SURPRISE = 9.0  # Under a power-law tail, a gap this many times the usual has probability e^-9.
_SHORTEST_TAIL = 8
_LEAST_RATIO = 2.0
_TRIMMINGS = 3
_INFLUENCE = 0.05  # A row's squared distance over the number of rows: its share of the variance.

# In a component's standard deviations. Rounded values lie whole numbers of floors apart, so a tie with
# exactly 20 would be left to rounding error.
_STRAY_DISTANCE = 20.001

Distances = Callable[[Block], np.ndarray]
RowMask = Callable[[Block], np.ndarray]  # Masks the rows to set aside.


def far_rows(family: AnyFamily, survey: Survey, design: Design | None = None) -> RowMask | None:
    """Outliers beyond all the data. They are found before any fit, so all candidates see the same rows."""
    if not isinstance(family, Screenable) or (columns := family.measurements(survey.pool)) is None:
        return None
    if design:
        columns = _as_residuals(columns, design, survey.pool)
    distances, data = _distance_from_bulk(columns, survey.pool), survey.data
    keep = 4 * (_most_rows(columns, data) + _TAIL)

    def farthest(block: Block) -> tuple[np.ndarray, ...]:
        squared = distances(block)
        rows = np.argpartition(squared, -keep)[-keep:] if block.n_rows > keep else np.arange(block.n_rows)
        return squared[rows], columns.values(block.take(rows)), block.row_weights[rows]

    def farthest_of_both(
        first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...]
    ) -> tuple[np.ndarray, ...]:
        both = [np.concatenate(pair, axis=-1) for pair in zip(first, second, strict=True)]
        rows = np.argsort(both[0])[-4 * keep :]
        return tuple(array[..., rows] for array in both)

    limit = _cutoff(columns, data, data.blocks.fold(farthest, farthest_of_both), _INFLUENCE * data.n_rows)
    return None if limit is None else lambda block: distances(block) > limit


def _as_residuals(columns: Measurements, design: Design, pool: Block) -> Measurements:
    """From least squares without the worst rows. A response that its predictors explain is no outlier."""
    step = max(pool.n_rows // max(2000, 20 * design.size), 1)
    rows = pool.take(np.flatnonzero(design.is_complete(pool))[::step])
    matrix, lines = design.matrix(rows), np.zeros((len(columns.spread), design.size))
    for line, values in zip(lines, columns.values(rows), strict=True):
        misses = np.abs(values - np.nanmedian(np.r_[values, np.nan_to_num(values[:1])]))
        for _ in range(_TRIMMINGS if np.isfinite(misses).any() else 0):
            near = misses <= np.nanquantile(misses, 1 - _LARGEST_SHARE)
            line[:] = np.linalg.lstsq(matrix[:, near].T, values[near])[0]
            misses = np.abs(values - line @ matrix)

    def residuals(block: Block) -> np.ndarray:
        return np.where(
            design.is_complete(block), columns.values(block) - design.predictions(lines, block), np.nan
        )

    return replace(columns, values=residuals)


def stray_rows(
    model: TableModel, parameters: LatentParameters, counts: np.ndarray, sample: Dataset
) -> RowMask | None:
    """Outliers between clusters, which only a fit shows: but for their own pull, far from all components."""
    if not 1 < model.n_components == model.n_emitting:
        return None
    block = sample.block
    for family, own in model.emissions.paired(Screenable, parameters.emissions):
        if not ((ellipses := family.ellipses(own)) and (columns := family.measurements(block))):
            continue
        values, home = columns.values(block), model.responsibilities(parameters, block).argmax(axis=0)
        pull = (model.row_weight if sample.is_sample else block.row_weights) / counts[home]
        is_thin = counts < 2 * model.emissions.rows_needed.reliable * model.row_weight
        nearest = _nearest_distances(values, *ellipses, home, pull, is_thin, int(counts.argmax()))
        if nearest.max() > _STRAY_DISTANCE**2:
            limit = _cutoff(columns, sample, (nearest, values, block.row_weights), _STRAY_DISTANCE**2)
            if limit is not None:
                return partial(_equal_to_any, columns, values[:, nearest > limit])
    return None


def _nearest_distances(
    values: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    home: np.ndarray,
    pull: np.ndarray,
    is_thin: np.ndarray,
    largest: int,
) -> np.ndarray:
    """Each row's squared distance from the nearest component, as if its `home` had been fitted without it."""
    squared, every = Ellipses(means, Precision.of(covariances)).distances_of(values), np.arange(len(home))
    at_home = squared[home, every] / np.maximum(1 - pull * (1 + squared[home, every]), 1e-12)
    if (thin := is_thin[home]).any():
        # A small component's own shape is too uncertain to judge by, so borrow the largest one's.
        borrowed = Ellipses(0 * means[:, :1], Precision.of(covariances[:, [largest]]))
        at_home[thin] = borrowed.distances_of(np.ascontiguousarray((values - means[0, home].T)[:, thin]))[0]
    squared[home, every] = at_home
    return np.minimum(squared.min(axis=0), np.where(at_home * pull > _INFLUENCE, np.inf, _STRAY_DISTANCE**2))


def _equal_to_any(columns: Measurements, strays: np.ndarray, block: Block) -> np.ndarray:
    values, strays = columns.values(block)[:, None], strays[:, :, None]
    return ((values == strays) | (np.isnan(values) & np.isnan(strays))).all(axis=0).any(axis=0)


def _distance_from_bulk(columns: Measurements, pool: Block) -> Distances:
    """Squared distances under the mean and covariance of the pool without its most extreme rows."""
    values, floor = columns.values(pool), np.maximum(columns.resolution.step / 2, columns.resolution.noise)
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
    variances = deviations**2 @ weights / weights.sum() + floor**2
    if columns.is_diagonal or values.shape[1] < 5 * len(values):
        precision = Precision.of(variances[None, None])
    else:
        covariance = (deviations * weights) @ deviations.T / weights.sum()
        precision = Precision.of((covariance + np.diag(floor**2 + 1e-6 * variances))[None, None])
    ellipses = Ellipses((middle + centre)[None, None], precision)

    return lambda block: ellipses.distances_of(columns.values(block))[0]


def _most_rows(columns: Measurements, data: Dataset) -> int:
    """More scattered rows than this can hold a broad, healthy component of their own."""
    return int(min(4 * (len(columns.spread) + 1), _LARGEST_SHARE * data.n_rows))


def _cutoff(
    columns: Measurements, data: Dataset, farthest: tuple[np.ndarray, ...], least: float
) -> float | None:
    """The squared distance beyond which rows go, from the farthest ones' distances, values and weights."""
    (squared, values, weights), most = farthest, _most_rows(columns, data)
    order = np.argsort(-squared, kind="stable")[: np.count_nonzero(squared)]
    logs, values, weights = np.log(squared[order]) / 2, values[:, order], weights[order]
    firsts = np.flatnonzero(np.diff(logs, prepend=np.inf))  # Of each distinct distance.
    for count in range(min(most, len(firsts) - 1), 0, -1):
        end = firsts[count]
        gap, tail = logs[end - 1] - logs[end], logs[end : end + _TAIL]
        # Hill's estimate. Under any power-law tail, a gap times its rank is exponential with this mean.
        usual = tail.mean() - tail[-1]
        isolated = len(tail) >= _SHORTEST_TAIL and gap > max(np.log(_LEAST_RATIO), _SURPRISE * usual)
        few = weights[:end].sum() <= _LARGEST_SHARE * data.total_weight
        if (
            isolated
            and few
            and logs[end - 1] > np.log(least) / 2
            and not _hold_a_cluster(values[:, firsts[:count]], values[:, end:], columns)
        ):
            return float(np.exp(logs[end - 1] + logs[end]))
    return None


def _hold_a_cluster(far: np.ndarray, near: np.ndarray, columns: Measurements) -> bool:
    """Whether enough of the far rows (D, rows) lie close together to be a component."""
    centre = np.median(near := np.nan_to_num(near), axis=1, keepdims=True)
    spread = np.abs(near - centre).mean(axis=1, keepdims=True) + 1e-9 * columns.spread[:, None]
    far = np.nan_to_num((far - centre) / spread).T
    neighbours = (
        cdist(far, far) < np.maximum(0.1 * np.linalg.norm(far, axis=1), 2 * np.sqrt(far.shape[1]))
    ).sum(axis=0)
    return bool(neighbours.max() >= max(columns.least_rows + 1, 3))
