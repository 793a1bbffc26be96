"""Distances and scatter around each component's own mean.

This is the route for what fixed features cannot do: tight clusters far from the centre, hundreds of
columns, missing cells under correlation, and Student's t.
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.kernels.blas import add_gram_triangle, multiply_by_triangle
from latentia.kernels.jit import helper, kernel
from latentia.kernels.tiles import new_tile, tile_width

_NEGLIGIBLE_SHARE = 1e-18  # Of a component's weight in the block: a lighter row changes no mean.


class Patterns(NamedTuple):
    """Rows grouped by which of their cells are missing."""

    order: np.ndarray  # The rows, group by group. Empty if all are complete.
    row_bounds: np.ndarray  # (P + 1,) each group's span of `order`
    gaps: np.ndarray  # The missing columns, group by group.
    gap_bounds: np.ndarray  # (P + 1,) each group's span of `gaps`
    cell_bounds: np.ndarray  # (P + 1,) each group's span of the missing cells, stored gap by gap

    @classmethod
    def of(cls, values: np.ndarray) -> "Patterns":
        missing = np.isnan(values)
        if not missing.any():
            none, ends = np.empty(0, np.int64), np.zeros(2, np.int64)
            return cls(none, np.array([0, values.shape[1]]), none, ends, ends)
        keys = np.packbits(missing, axis=0)
        order = np.lexsort(keys)
        changes = np.flatnonzero((keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)) + 1
        row_bounds = np.r_[0, changes, len(order)]
        groups = missing[:, order[row_bounds[:-1]]].T
        n_gaps = groups.sum(axis=1)
        cell_bounds = np.r_[0, np.cumsum(n_gaps * np.diff(row_bounds))]
        return cls(order, row_bounds, groups.nonzero()[1].copy(), np.r_[0, n_gaps.cumsum()], cell_bounds)

    def arrange(self, by_row: np.ndarray) -> np.ndarray:
        return by_row.take(self.order, axis=-1) if len(self.order) else by_row

    def restore(self, arranged: np.ndarray) -> np.ndarray:
        if not len(self.order):
            return arranged
        inverse = np.empty_like(self.order)
        inverse[self.order] = np.arange(len(inverse))
        return arranged.take(inverse, axis=-1)

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The column and the row of each missing cell, in the order of `Gaps.fills`."""
        group = np.repeat(np.arange(len(self.row_bounds) - 1), np.diff(self.cell_bounds))
        gap, row = np.divmod(np.arange(len(group)) - self.cell_bounds[group], np.diff(self.row_bounds)[group])
        return self.gaps[self.gap_bounds[group] + gap], self.order[self.row_bounds[group] + row]


class Gaps(NamedTuple):
    """What each of M components makes of the missing cells."""

    fills: np.ndarray  # (M, cells): conditional means, as deviations from the component's mean
    log_determinants: np.ndarray  # (M, P): of the missing cells' conditional precision


def condition(values: np.ndarray, patterns: Patterns, means: np.ndarray, precisions: np.ndarray) -> Gaps:
    """Regress missing cells on observed ones. `values` (D, rows) are arranged by pattern."""
    gaps = Gaps(
        np.zeros((len(means), patterns.cell_bounds[-1])), np.zeros((len(means), len(patterns.gap_bounds) - 1))
    )
    _condition(values, *patterns[1:], np.ascontiguousarray(means.T), _by_lane(precisions), *gaps)
    return gaps


def distances(
    values: np.ndarray, patterns: Patterns, means: np.ndarray, factors: np.ndarray, gaps: Gaps
) -> np.ndarray:
    """Squared Mahalanobis distances (M, rows) of the observed cells.

    `factors` are whitening triangles (M, D, D), or inverse standard deviations (M, 1, D).
    """
    out = np.zeros((len(means), values.shape[1]))
    _distances(values, *patterns[1:], means, factors, gaps.fills, out, _tile(len(values)))
    return out


def scatter(
    values: np.ndarray, patterns: Patterns, means: np.ndarray, gaps: Gaps, weights: np.ndarray, diagonal: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted sums of the filled deviations (M, D), and of their outer products or squares."""
    first = np.zeros(means.shape)
    second = np.zeros((len(means), 1 if diagonal else len(values), len(values)))
    thresholds = weights.sum(axis=1) * _NEGLIGIBLE_SHARE
    _scatter(values, *patterns[1:], means, gaps.fills, weights, thresholds, first, second, _tile(len(values)))
    return first, second[:, 0] if diagonal else second + np.tril(second, -1).swapaxes(1, 2)


def gap_covariance(patterns: Patterns, precisions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The missing cells' conditional covariances (M, D, D), summed over rows with `weights` (M, rows)."""
    by_pattern = np.add.reduceat(weights, patterns.row_bounds[:-1], axis=1)
    lanes = _by_lane(precisions)
    out = np.zeros(lanes.shape)
    _gap_covariance(patterns.gaps, patterns.gap_bounds, lanes, np.ascontiguousarray(by_pattern.T), out)
    return out.transpose(2, 0, 1)


def _by_lane(matrices: np.ndarray) -> np.ndarray:
    """Components last, so that the small factorisations vectorise across them."""
    return np.ascontiguousarray(matrices.transpose(1, 2, 0))


def _tile(n_columns: int) -> np.ndarray:
    return new_tile(n_columns + 1, max(tile_width(n_columns), 264))


@helper
def _invert_gaps(precisions: np.ndarray, gaps: np.ndarray, inverse: np.ndarray, pivots: np.ndarray) -> None:
    """inverse[:m, :m] = inv(precisions[gaps][:, gaps]) in every lane, by Gauss-Jordan elimination."""
    size, lanes = len(gaps), precisions.shape[2]
    for i in range(size):
        for j in range(size):
            source = precisions[gaps[i], gaps[j]]
            for m in range(lanes):
                inverse[i, j, m] = source[m]
    for p in range(size):
        for m in range(lanes):
            pivots[p, m] = inverse[p, p, m]
            inverse[p, p, m] = 1.0
        for j in range(size):
            for m in range(lanes):
                inverse[p, j, m] /= pivots[p, m]
        for i in range(size):
            if i != p:
                for m in range(lanes):
                    pivots[size, m] = inverse[i, p, m]
                    inverse[i, p, m] = 0.0
                for j in range(size):
                    for m in range(lanes):
                        inverse[i, j, m] -= pivots[size, m] * inverse[p, j, m]


@kernel
def _condition(
    values: np.ndarray,
    row_bounds: np.ndarray,
    all_gaps: np.ndarray,
    gap_bounds: np.ndarray,
    cell_bounds: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    fills: np.ndarray,
    log_determinants: np.ndarray,
) -> None:
    n_columns, lanes = means.shape
    inverse, pivots = np.empty(precisions.shape), np.empty((n_columns + 1, lanes))
    pull, fill = np.empty((n_columns, lanes)), np.empty((n_columns, lanes))
    for pattern in range(len(row_bounds) - 1):
        gaps = all_gaps[gap_bounds[pattern] : gap_bounds[pattern + 1]]
        size, n_rows = len(gaps), row_bounds[pattern + 1] - row_bounds[pattern]
        _invert_gaps(precisions, gaps, inverse, pivots)
        for i in range(size):
            for m in range(lanes):
                log_determinants[m, pattern] += math.log(pivots[i, m])
        for t in range(n_rows if size else 0):
            for i in range(size):
                for m in range(lanes):
                    pull[i, m], fill[i, m] = 0.0, 0.0
            for j in range(n_columns):
                x = values[j, row_bounds[pattern] + t]
                for i in range(size if x == x else 0):
                    precision = precisions[gaps[i], j]
                    for m in range(lanes):
                        pull[i, m] += precision[m] * (x - means[j, m])
            for i in range(size):
                for j in range(size):
                    for m in range(lanes):
                        fill[i, m] -= inverse[i, j, m] * pull[j, m]
                cell = np.uintp(cell_bounds[pattern] + i * n_rows + t)
                for m in range(lanes):
                    fills[m, cell] = fill[i, m]


@kernel
def _gap_covariance(
    all_gaps: np.ndarray, gap_bounds: np.ndarray, precisions: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    inverse, pivots = np.empty(precisions.shape), np.empty((len(precisions) + 1, precisions.shape[2]))
    for pattern in range(len(weights)):
        gaps = all_gaps[gap_bounds[pattern] : gap_bounds[pattern + 1]]
        _invert_gaps(precisions, gaps, inverse, pivots)
        for i in range(len(gaps)):
            for j in range(len(gaps)):
                target = out[gaps[i], gaps[j]]
                for m in range(len(target)):
                    target[m] += weights[pattern, m] * inverse[i, j, m]


@helper
def _deviations(
    values: np.ndarray,
    row_bounds: np.ndarray,
    gaps: np.ndarray,
    gap_bounds: np.ndarray,
    cell_bounds: np.ndarray,
    mean: np.ndarray,
    fills: np.ndarray,
    start: int,
    n: int,
    pattern: int,
    tile: np.ndarray,
) -> None:
    """tile[:, :n] = values[:, start : start + n] - mean, filled in. `pattern` is that of the first row."""
    for j in range(len(mean)):
        column, centre = values[j, start:], mean[j]
        for t in range(n):
            tile[j, t] = column[t] - centre
    while pattern < len(row_bounds) - 1 and row_bounds[pattern] < start + n:
        top, bottom = row_bounds[pattern], row_bounds[pattern + 1]
        first, last = max(top, start), min(bottom, start + n)
        for i in range(gap_bounds[pattern + 1] - gap_bounds[pattern]):
            source = fills[cell_bounds[pattern] + i * (bottom - top) + first - top :]
            target = tile[gaps[gap_bounds[pattern] + i], first - start :]
            for t in range(last - first):
                target[t] = source[t]
        pattern += 1


@kernel
def _distances(
    values: np.ndarray,
    row_bounds: np.ndarray,
    gaps: np.ndarray,
    gap_bounds: np.ndarray,
    cell_bounds: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    fills: np.ndarray,
    out: np.ndarray,
    tile: np.ndarray,
) -> None:
    diagonal, pattern = factors.shape[1] == 1, 0
    for start in range(0, values.shape[1], tile.shape[1]):
        n = min(tile.shape[1], values.shape[1] - start)
        while row_bounds[pattern + 1] <= start:
            pattern += 1
        for m in range(len(means)):
            _deviations(
                values, row_bounds, gaps, gap_bounds, cell_bounds, means[m], fills[m], start, n, pattern, tile
            )
            if not diagonal:
                multiply_by_triangle(factors[m], tile, n)
            distance = out[m, start:]
            for j in range(len(values)):
                weight = factors[m, 0, j] * factors[m, 0, j] if diagonal else 1.0
                for t in range(n):
                    distance[t] += weight * tile[j, t] * tile[j, t]


@kernel
def _scatter(
    values: np.ndarray,
    row_bounds: np.ndarray,
    gaps: np.ndarray,
    gap_bounds: np.ndarray,
    cell_bounds: np.ndarray,
    means: np.ndarray,
    fills: np.ndarray,
    weights: np.ndarray,
    thresholds: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    tile: np.ndarray,
) -> None:
    diagonal, pattern, roots = second.shape[1] == 1, 0, tile[-1]
    rows = np.empty(tile.shape[1], np.uintp)
    for start in range(0, values.shape[1], tile.shape[1]):
        n = min(tile.shape[1], values.shape[1] - start)
        while row_bounds[pattern + 1] <= start:
            pattern += 1
        for m in range(len(means)):
            _deviations(
                values, row_bounds, gaps, gap_bounds, cell_bounds, means[m], fills[m], start, n, pattern, tile
            )
            weight = weights[m, start:]
            kept = _drop_light_rows(tile, weight, thresholds[m], n, rows)
            for t in range(kept):
                roots[t] = math.sqrt(roots[t])
            for j in range(len(values)):
                total, squares = 0.0, 0.0
                for t in range(kept):
                    tile[j, t] *= roots[t]
                    total += tile[j, t] * roots[t]
                    squares += tile[j, t] * tile[j, t]
                first[m, j] += total
                if diagonal:
                    second[m, 0, j] += squares
            if not diagonal:
                add_gram_triangle(tile, second[m], kept)


@helper
def _drop_light_rows(tile: np.ndarray, weight: np.ndarray, threshold: float, n: int, rows: np.ndarray) -> int:
    """Put the weights in the tile's last row and, where most are negligible, move the rest to the front."""
    kept = 0
    for t in range(n):
        tile[-1, t] = weight[t]
        kept += weight[t] > threshold
    if 2 * kept > n:
        return n
    kept = 0
    for t in range(n):
        rows[kept] = t
        kept += weight[t] > threshold
    for j in range(len(tile)):
        for t in range(kept):
            tile[j, t] = tile[j, rows[t]]
    return kept
