"""Gross outliers: a few rows, cut off from the rest by a gap that the data's own tail cannot explain.

They are too few to hold a healthy component, and far enough to wreck any that took them in. Heavy
tails have long gaps all the way down, so they set nothing aside.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeGuard

import numpy as np

from latentia.core.block import Block
from latentia.families import Family, Gaussian, Student
from latentia.families.gaussian.algebra import Precision
from latentia.families.gaussian.centred import Arranged, Ellipses
from latentia.fitting.survey import Survey
from latentia.models.latent import LatentModel
from latentia.sources.base import Dataset

_LARGEST_SHARE = 0.05
_TAIL = 40  # Rows below the gap, whose spacing says how heavy the tail is.
_SURPRISE = 9.0  # Under a power-law tail, a gap this many times the usual has probability e^-9.
_LEAST_RATIO = 2.0
_INFLUENCE = 0.05  # A row's squared distance over the number of rows: its share of the variance.

_STRAY_DISTANCE = 20.0  # In a component's standard deviations.

Distances = Callable[[Block], np.ndarray]
Selector = Callable[[Block], np.ndarray]  # Masks the rows to set aside.


def is_at_risk(family: Family) -> TypeGuard[Gaussian]:
    return isinstance(family, Gaussian) and not isinstance(family, Student)


def far_rows(family: Gaussian, survey: Survey) -> Selector | None:
    """Outliers beyond all the data. They are found before any fit, so all candidates see the same rows."""
    distances, data = _distance_from_bulk(family, survey.pool), survey.data
    keep = 4 * (_most_rows(family, data) + _TAIL)

    def farthest(block: Block) -> tuple[np.ndarray, ...]:
        squared = distances(block)
        rows = np.argpartition(squared, -keep)[-keep:] if block.n_rows > keep else np.arange(block.n_rows)
        return squared[rows], family.values(block.take(rows)), block.row_weights[rows]

    def farthest_of_both(
        first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...]
    ) -> tuple[np.ndarray, ...]:
        both = [np.concatenate(pair, axis=-1) for pair in zip(first, second, strict=True)]
        rows = np.argsort(both[0])[-4 * keep :]
        return tuple(array[..., rows] for array in both)

    limit = _cutoff(family, data, data.blocks.fold(farthest, farthest_of_both), _INFLUENCE * data.n_rows)
    return None if limit is None else lambda block: distances(block) > limit


def stray_rows(model: LatentModel, parameters: Any, counts: np.ndarray, sample: Dataset) -> Selector | None:
    """Outliers between clusters, which only a fit can show: far from every component but for their own pull."""
    block = sample.whole
    assert block is not None
    for family, own in zip(model.emissions.families, parameters.emissions, strict=True):
        if not is_at_risk(family) or family.prior is not None or not 1 < len(counts) == model.n_components:
            continue
        values = family.values(block)
        squared = _squared_distances(Ellipses(own.means, Precision.of(own.covariances)), values)
        home, every = model.responsibilities(parameters, block).argmax(axis=0), np.arange(block.n_rows)
        pull = (model.row_weight if sample.is_sample else block.row_weights) / counts[home]
        at_home = squared[home, every] / np.maximum(1 - pull * (1 + squared[home, every]), 1e-12)
        if (thin := counts[home] < 2 * model.comfortable_rows * model.row_weight).any():
            # A small component's own shape is too uncertain to judge by, so borrow the largest one's.
            largest = Ellipses(0 * own.means[:, :1], Precision.of(own.covariances[:, [counts.argmax()]]))
            at_home[thin] = _squared_distances(
                largest, np.ascontiguousarray((values - own.means[0, home].T)[:, thin])
            )[0]
        squared[home, every] = at_home
        nearest = np.minimum(
            squared.min(axis=0), np.where(at_home * pull > _INFLUENCE, np.inf, _STRAY_DISTANCE**2)
        )
        if nearest.max() > _STRAY_DISTANCE**2:
            limit = _cutoff(family, sample, (nearest, values, block.row_weights), _STRAY_DISTANCE**2)
            if limit is not None:
                return partial(_equal_to_any, family, values[:, nearest > limit])
    return None


def _equal_to_any(family: Gaussian, strays: np.ndarray, block: Block) -> np.ndarray:
    values, strays = family.values(block)[:, None], strays[:, :, None]
    return ((values == strays) | (np.isnan(values) & np.isnan(strays))).all(axis=0).any(axis=0)


def _squared_distances(ellipses: Ellipses, values: np.ndarray) -> np.ndarray:
    rows = Arranged.of(values)
    return rows.patterns.restore(ellipses.distances(rows, ellipses.condition(rows))[0])


def _distance_from_bulk(family: Gaussian, pool: Block) -> Distances:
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

    return lambda block: _squared_distances(ellipses, family.values(block))[0]


def _most_rows(family: Gaussian, data: Dataset) -> int:
    """More rows than this could hold a healthy component of their own."""
    n_columns = len(family.centre)
    return int(min(2 * (n_columns + 1) if n_columns > 1 else 2, _LARGEST_SHARE * data.n_rows))


def _cutoff(family: Gaussian, data: Dataset, farthest: tuple[np.ndarray, ...], least: float) -> float | None:
    """The squared distance beyond which rows are set aside, from the farthest ones' distances, values and weights."""
    (squared, values, weights), most = farthest, _most_rows(family, data)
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
        if isolated and few and nearest > least and not _is_cluster(values[:, :count], family):
            return float(np.sqrt(nearest) * np.sqrt(squared[count]))
    return None


def _is_cluster(values: np.ndarray, family: Gaussian) -> bool:
    """Whether the far rows are close together, and enough for a component of their own."""
    if values.shape[1] <= max(family.rows_needed()[0] + 1, 3):
        return False
    z = np.nan_to_num((values - family.centre[:, None]) / family.spread[:, None])
    return bool(z.var(axis=1).sum() < 0.04 * (z.mean(axis=1) ** 2).sum())
