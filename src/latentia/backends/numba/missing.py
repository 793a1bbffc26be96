"""Missing cells under correlation: their conditional means and covariances, pattern by pattern.

With precision P and missing columns m, the conditional covariance is inv(P[m, m]), and the conditional
mean's deviation is -inv(P[m, m]) @ P[m, observed] @ (the observed deviations). Only the small block is
inverted, for eight components at once, so a row with a pattern of its own costs little.
"""

from typing import NamedTuple

import numpy as np

from latentia.backends.numba.conditioning import add_covariances, condition_one
from latentia.backends.numba.elementary import log
from latentia.backends.numba.jit import helper, kernel
from latentia.backends.numba.lanes import WIDTH, load, spread, store

_LONG_RUN = 48
_CELLS_FOR_EACH = 8  # Missing cells in a pattern, for each component, from which lanes do not pay.


class Patterns(NamedTuple):
    """Rows grouped by which of their cells are missing."""

    order: np.ndarray  # The rows, group by group. Empty if they are so already.
    row_bounds: np.ndarray  # (P + 1,) each group's span of the rows
    columns: np.ndarray  # The missing ones, group by group.
    column_bounds: np.ndarray  # (P + 1,) each group's span of `columns`
    cell_bounds: np.ndarray  # (P + 1,) each group's span of the missing cells, stored column by column

    @classmethod
    def of(cls, values: np.ndarray) -> "Patterns":
        missing = np.isnan(values)
        if not missing.any():
            none = np.empty(0, np.int64)
            return cls(
                none, np.array([0, values.shape[1]]), none, np.zeros(2, np.int64), np.zeros(2, np.int64)
            )
        keys = np.packbits(missing, axis=0)
        return cls._grouped(missing, keys, np.lexsort(keys))

    @classmethod
    def in_order(cls, values: np.ndarray) -> "Patterns":
        """For rows that must stay where they are. Only neighbours share a group."""
        missing = np.isnan(values)
        return cls._grouped(missing, missing, np.arange(values.shape[1]))

    @classmethod
    def _grouped(cls, missing: np.ndarray, keys: np.ndarray, order: np.ndarray) -> "Patterns":
        order_is_own = (order[1:] > order[:-1]).all()
        keys = keys if order_is_own else keys[:, order]
        row_bounds = np.r_[0, np.flatnonzero((keys[:, 1:] != keys[:, :-1]).any(axis=0)) + 1, len(order)]
        groups = missing[:, order[row_bounds[:-1]]].T
        n_missing = groups.sum(axis=1)
        cell_bounds = np.r_[0, np.cumsum(n_missing * np.diff(row_bounds))]
        order = order[:0] if order_is_own else order
        return cls(order, row_bounds, groups.nonzero()[1].copy(), np.r_[0, n_missing.cumsum()], cell_bounds)

    def arrange(self, by_row: np.ndarray) -> np.ndarray:
        return by_row.take(self.order, axis=-1) if len(self.order) else by_row

    def restore(self, arranged: np.ndarray) -> np.ndarray:
        if not len(self.order):
            return arranged
        inverse = np.empty_like(self.order)
        inverse[self.order] = np.arange(len(inverse))
        return arranged.take(inverse, axis=-1)

    def totals(self, by_row: np.ndarray) -> np.ndarray:
        """Sums over each pattern's rows, which are arranged."""
        return np.add.reduceat(by_row, self.row_bounds[:-1], axis=-1)

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The column and the row of each missing cell, in the order of `Conditionals.fills`."""
        group = np.repeat(np.arange(len(self.row_bounds) - 1), np.diff(self.cell_bounds))
        column, row = np.divmod(
            np.arange(len(group)) - self.cell_bounds[group], np.diff(self.row_bounds)[group]
        )
        row += self.row_bounds[group]
        return self.columns[self.column_bounds[group] + column], self.order[row] if len(self.order) else row


class Conditionals(NamedTuple):
    """What each of M components makes of the missing cells."""

    fills: np.ndarray  # (M, cells): conditional means, as deviations from the component's mean
    log_determinants: np.ndarray  # (M, P): of the missing cells' conditional precision


def condition(
    values: np.ndarray, patterns: Patterns, means: np.ndarray, precisions: np.ndarray
) -> Conditionals:
    """Regress missing cells on observed ones. `values` (D, rows) are arranged by pattern."""
    if _suits_one_by_one(patterns, len(means)):
        found = Conditionals(
            np.empty((len(means), patterns.cell_bounds[-1])),
            np.empty((len(means), len(patterns.row_bounds) - 1)),
        )
        for own in zip(means, precisions, *found, strict=True):
            condition_one(values, *patterns[1:], *own)
        return found
    lane_means, size = _in_lanes(means), len(values)
    fills = np.empty((len(lane_means), WIDTH, patterns.cell_bounds[-1]))
    log_determinants = np.zeros((len(lane_means), len(patterns.column_bounds) - 1, WIDTH))
    scratch = np.empty((size * size + 3 * size, WIDTH))
    for group, (mean, precision) in enumerate(zip(lane_means, _in_lanes(precisions), strict=True)):
        _condition(values, *patterns[1:], mean, precision, fills[group], log_determinants[group], scratch)
    return Conditionals(
        fills.reshape(len(fills) * WIDTH, -1)[: len(means)], _out_of_lanes(log_determinants, len(means))
    )


def conditional_covariance(patterns: Patterns, precisions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The missing cells' conditional covariances (M, D, D), summed with the patterns' `weights` (M, P)."""
    if _suits_one_by_one(patterns, len(precisions)):
        totals = np.zeros(precisions.shape)
        for own in zip(precisions, np.ascontiguousarray(weights), totals, strict=True):
            add_covariances(patterns.columns, patterns.column_bounds, *own)
        return totals
    by_pattern, lanes = _in_lanes(weights), _in_lanes(precisions)
    size = precisions.shape[-1]
    out, scratch = np.zeros(lanes.shape), np.empty((size * size + size, WIDTH))
    for group in range(len(lanes)):
        _conditional_covariance(
            patterns.columns,
            patterns.column_bounds,
            size,
            lanes[group],
            by_pattern[group],
            out[group],
            scratch,
        )
    return _out_of_lanes(out, len(precisions)).reshape(precisions.shape)


def _suits_one_by_one(patterns: Patterns, n_components: int) -> bool:
    """Few components leave most lanes idle, where many missing cells would fill them."""
    return n_components < WIDTH and len(patterns.columns) > _CELLS_FOR_EACH * n_components * len(
        patterns.row_bounds
    )


def _in_lanes(by_component: np.ndarray) -> np.ndarray:
    """(groups, cells, WIDTH). The last group is filled up with repeats."""
    repeated = by_component.take(np.arange(-(-len(by_component) // WIDTH) * WIDTH), axis=0, mode="clip")
    return np.ascontiguousarray(repeated.reshape(len(repeated) // WIDTH, WIDTH, -1).swapaxes(1, 2))


def _out_of_lanes(lanes: np.ndarray, n_components: int) -> np.ndarray:
    return lanes.swapaxes(1, 2).reshape(len(lanes) * WIDTH, -1)[:n_components]


@helper
def _invert(
    precisions: np.ndarray, n_columns: int, missing: np.ndarray, inverse: np.ndarray, pivots: np.ndarray
) -> None:
    """inverse = inv(precisions[missing][:, missing]), flattened, by Gauss-Jordan elimination."""
    size = len(missing)
    for i in range(size):
        for j in range(size):
            store(inverse, i * size + j, 0, load(precisions, missing[i] * n_columns + missing[j], 0))
    for p in range(size):
        pivot = load(inverse, p * size + p, 0)
        store(pivots, p, 0, pivot)
        store(inverse, p * size + p, 0, spread(1.0))
        scale = spread(1.0) / pivot
        for j in range(size):
            store(inverse, p * size + j, 0, load(inverse, p * size + j, 0) * scale)
        for i in range(size):
            if i != p:
                factor = load(inverse, i * size + p, 0)
                store(inverse, i * size + p, 0, spread(0.0))
                for j in range(size):
                    store(
                        inverse,
                        i * size + j,
                        0,
                        load(inverse, i * size + j, 0) - factor * load(inverse, p * size + j, 0),
                    )


@kernel
def _condition(
    values: np.ndarray,
    row_bounds: np.ndarray,
    all_missing: np.ndarray,
    column_bounds: np.ndarray,
    cell_bounds: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    fills: np.ndarray,
    log_determinants: np.ndarray,
    scratch: np.ndarray,
) -> None:
    n_columns = len(means)
    pivots, deviations, pulls, inverse = (
        scratch,
        scratch[n_columns:],
        scratch[2 * n_columns :],
        scratch[3 * n_columns :],
    )
    for pattern in range(len(row_bounds) - 1):
        missing = all_missing[column_bounds[pattern] : column_bounds[pattern + 1]]
        size, n_rows = len(missing), row_bounds[pattern + 1] - row_bounds[pattern]
        _invert(precisions, n_columns, missing, inverse, pivots)
        for i in range(size):
            for lane in range(log_determinants.shape[1]):
                log_determinants[pattern, lane] += log(pivots[i, lane])
        rows, cells = row_bounds[pattern : pattern + 2], np.uintp(cell_bounds[pattern])
        if n_rows < _LONG_RUN:
            _fill_row_by_row(
                values, rows, missing, means, precisions, inverse, deviations, pulls, fills, cells
            )
        else:
            _fill_by_slopes(values, rows, missing, means, precisions, inverse, pulls, fills, cells)


@helper
def _fill_row_by_row(
    values: np.ndarray,
    rows: np.ndarray,
    missing: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    inverse: np.ndarray,
    deviations: np.ndarray,
    pulls: np.ndarray,
    fills: np.ndarray,
    cells: int,
) -> None:
    n_columns, size, n_rows, zero = len(means), len(missing), rows[1] - rows[0], spread(0.0)
    for t in range(n_rows):
        for j in range(n_columns):
            x = values[j, np.uintp(rows[0] + t)]
            store(deviations, j, 0, spread(x) - load(means, j, 0))
        for column in missing:
            store(deviations, column, 0, zero)
        for i in range(size):
            pull = zero
            for j in range(n_columns):
                pull = pull + load(precisions, missing[i] * n_columns + j, 0) * load(deviations, j, 0)
            store(pulls, i, 0, pull)
        for i in range(size):
            fill = zero
            for j in range(size):
                fill = fill - load(inverse, i * size + j, 0) * load(pulls, j, 0)
            store(deviations, i, 0, fill)
            for lane in range(WIDTH):
                fills[lane, cells + np.uintp(i * n_rows + t)] = deviations[i, lane]


@helper
def _fill_by_slopes(
    values: np.ndarray,
    rows: np.ndarray,
    missing: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    inverse: np.ndarray,
    slopes: np.ndarray,
    fills: np.ndarray,
    cells: int,
) -> None:
    """Where many rows share a pattern, working out the regression first lets the loop run along them."""
    n_columns, size, n_rows = len(means), len(missing), rows[1] - rows[0]
    for i in range(size):
        for j in range(n_columns):
            slope = spread(0.0)
            for other in range(size):
                slope = slope - load(inverse, i * size + other, 0) * load(
                    precisions, missing[other] * n_columns + j, 0
                )
            store(slopes, j, 0, slope)
        for lane in range(WIDTH):
            target = fills[lane, cells + np.uintp(i * n_rows) :]
            for t in range(n_rows):
                target[t] = 0.0
            for j in range(n_columns):
                column, factor, mean = values[j, rows[0] :], slopes[j, lane], means[j, lane]
                for t in range(n_rows if column[0] == column[0] else 0):
                    target[t] += factor * (column[t] - mean)


@kernel
def _conditional_covariance(
    all_missing: np.ndarray,
    column_bounds: np.ndarray,
    n_columns: int,
    precisions: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    inverse = scratch[n_columns:]
    for pattern in range(len(weights)):
        missing, weight = (
            all_missing[column_bounds[pattern] : column_bounds[pattern + 1]],
            load(weights, pattern, 0),
        )
        _invert(precisions, n_columns, missing, inverse, scratch)
        for i in range(len(missing)):
            for j in range(len(missing)):
                cell = missing[i] * n_columns + missing[j]
                store(out, cell, 0, load(out, cell, 0) + weight * load(inverse, i * len(missing) + j, 0))
