"""Distances and scatter around each component's own mean.

This is the route for what fixed features cannot do: tight clusters far from the centre, hundreds of
columns, missing cells under correlation, and Student's t.
"""

import math

import numpy as np

from latentia.backends.numba.jit import helper, kernel
from latentia.backends.numba.missing import Conditionals, Patterns
from latentia.backends.numba.products import add_inner_products, multiply
from latentia.backends.numba.tiles import SPARE, new_tile, tile_width

_NEGLIGIBLE_SHARE = 1e-18  # Of a component's weight in the block: a lighter row changes no mean.


def distances(
    values: np.ndarray, patterns: Patterns, means: np.ndarray, factors: np.ndarray, conditionals: Conditionals
) -> np.ndarray:
    """Squared Mahalanobis distances (M, rows) of the observed cells.

    `factors` are whitening triangles (M, D, D), or inverse standard deviations (M, 1, D).
    """
    out = np.zeros((len(means), values.shape[1]))
    _distances(values, *patterns[1:], means, factors, conditionals.fills, out, _tile(2 * len(values)))
    return out


def scatter(
    values: np.ndarray,
    patterns: Patterns,
    means: np.ndarray,
    conditionals: Conditionals,
    weights: np.ndarray,
    totals: np.ndarray,
    diagonal: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted sums of the filled deviations (M, D), and of their outer products or squares."""
    first = np.zeros(means.shape)
    second = np.zeros((len(means), 1 if diagonal else len(values), len(values)))
    thresholds = totals * _NEGLIGIBLE_SHARE
    _scatter(
        values,
        *patterns[1:],
        means,
        conditionals.fills,
        weights,
        thresholds,
        first,
        second,
        _tile(len(values) + 1),
    )
    return first, second[:, 0] if diagonal else np.where(
        np.tri(len(values), dtype=bool), second, second.swapaxes(1, 2)
    )


def _tile(height: int) -> np.ndarray:
    return new_tile(height, tile_width(height // 2 + 1))


@helper
def _deviations(
    values: np.ndarray,
    row_bounds: np.ndarray,
    missing: np.ndarray,
    column_bounds: np.ndarray,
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
        for i in range(column_bounds[pattern + 1] - column_bounds[pattern]):
            source = fills[cell_bounds[pattern] + i * (bottom - top) + first - top :]
            target = tile[missing[column_bounds[pattern] + i], first - start :]
            for t in range(last - first):
                target[t] = source[t]
        pattern += 1


@kernel
def _distances(
    values: np.ndarray,
    row_bounds: np.ndarray,
    missing: np.ndarray,
    column_bounds: np.ndarray,
    cell_bounds: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    fills: np.ndarray,
    out: np.ndarray,
    tile: np.ndarray,
) -> None:
    diagonal, pattern = factors.shape[1] == 1, 0
    white = tile[0 if diagonal else len(values) :]
    for start in range(0, values.shape[1], tile.shape[1] - SPARE):
        n = min(tile.shape[1] - SPARE, values.shape[1] - start)
        while row_bounds[pattern + 1] <= start:
            pattern += 1
        for m in range(len(means)):
            _deviations(
                values,
                row_bounds,
                missing,
                column_bounds,
                cell_bounds,
                means[m],
                fills[m],
                start,
                n,
                pattern,
                tile,
            )
            if not diagonal:
                multiply(factors[m], tile, white, n, True)
            distance = out[m, start:]
            for j in range(len(values)):
                weight = factors[m, 0, j] * factors[m, 0, j] if diagonal else 1.0
                for t in range(n):
                    distance[t] += weight * white[j, t] * white[j, t]


@kernel
def _scatter(
    values: np.ndarray,
    row_bounds: np.ndarray,
    missing: np.ndarray,
    column_bounds: np.ndarray,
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
    for start in range(0, values.shape[1], tile.shape[1] - SPARE):
        n = min(tile.shape[1] - SPARE, values.shape[1] - start)
        while row_bounds[pattern + 1] <= start:
            pattern += 1
        for m in range(len(means)):
            _deviations(
                values,
                row_bounds,
                missing,
                column_bounds,
                cell_bounds,
                means[m],
                fills[m],
                start,
                n,
                pattern,
                tile,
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
                add_inner_products(tile, tile, second[m], kept, True)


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
