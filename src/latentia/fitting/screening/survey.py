"""One look at all the blocks: totals, and a pool of rows spread evenly over them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.core.block import Block, join, steps_within, uniforms
from latentia.core.errors import InputError
from latentia.core.sources import Source

ROWS_FOR_LEVEL = 40  # In a sample, for a large alphabet. With fewer, most levels say nothing of their state.
WINDOW = 400  # Sequences enter the pool in pieces of at most this many rows.


@dataclass(frozen=True)
class Survey:
    data: Dataset
    pool: Block  # Weighted to stand for all the rows.
    is_complete: bool  # Whether the pool has every row.
    largest_label: int
    are_frequencies: bool  # Whether the weights are whole numbers, which count rows.
    n_blank: int = 0  # Rows without any cell.
    window: int | None = WINDOW  # None keeps sequences and groups whole.

    @classmethod
    def of(
        cls, blocks: Source[Block], n_rows: int, n_columns: int, least_size: int, window: int | None = WINDOW
    ) -> "Survey":
        size = max(min(2**21 // n_columns, 20_000), 4_000, 4 * min(n_columns, 2_000), least_size)
        share = 1.0 if n_rows <= 1.5 * size else size / n_rows
        looks = blocks.collect(lambda block: _look(block, share, window))
        if not looks:
            raise InputError("Every sample weight is zero")
        counts, weights, missing, labels, are_whole, blanks, picked = zip(*looks, strict=True)
        if sum(weights) <= 0:
            raise InputError("Every sample weight is zero")
        pool = join([block for block in picked if block.n_rows])
        if share < 1:
            pool = replace(pool, weights=pool.row_weights * (sum(weights) / pool.row_weights.sum()))
        data = Dataset(blocks, sum(counts), float(sum(weights)), np.any(missing, axis=0))
        return cls(data, pool, share == 1, max(labels), all(are_whole), sum(blanks), window)

    @property
    def row_weight(self) -> float:
        """One row's weight: their mean where they are not frequencies, as their scale means nothing."""
        return 1.0 if self.are_frequencies else self.data.total_weight / self.data.n_rows

    @cached_property
    def distinct_rows(self) -> Block:
        """The pool with equal rows merged, where that pays: if it is small, or if many rows repeat."""
        pool = self.pool
        return merged(pool) if pool.n_rows <= 4000 or self._n_distinct_among(1000) < 900 else pool

    @cached_property
    def n_distinct(self) -> float:
        """The number of distinct rows if it is small enough to matter, or else infinity."""
        if self.pool.n_rows > 4000 and self._n_distinct_among(1000) > 500:
            return np.inf
        found = (
            self.distinct_rows.n_rows
            if self.pool.bounds is None
            else self._n_distinct_among(self.pool.n_rows)
        )
        return found if self.is_complete else np.inf

    def _n_distinct_among(self, n_rows: int) -> int:
        return merged(self.pool.take(slice(None, None, max(self.pool.n_rows // n_rows, 1)))).n_rows

    def with_rare_values(self, index: np.ndarray) -> "Survey":
        """Add rows to the pool, so that these columns are constant there only if they are everywhere."""
        values = self.pool.columns(index)
        low = np.fmin.reduce(values, axis=1)
        flat = ~(np.fmax.reduce(values, axis=1) > low)
        if self.is_complete or not flat.any():
            return self

        def exceptions(block: Block) -> Block:
            cells = block.columns(index[flat])
            differs = (cells != low[flat, None]) & ~np.isnan(cells)
            found = block.take(np.unique(differs.argmax(axis=1)[differs.any(axis=1)]))
            bounds = None if block.bounds is None else np.arange(found.n_rows + 1)
            return replace(found, weights=found.row_weights, bounds=bounds)

        return replace(self, pool=join([self.pool, *self.data.blocks.collect(exceptions)]))


def thinned(block: Block, share: float, salt: int = 0, window: int | None = WINDOW) -> Block:
    """About `share` of the rows, in whole pieces of sequences if it has any. Weights are left as they are."""
    if share >= 1:
        return block
    if block.bounds is None:
        return block.take(np.flatnonzero(uniforms(block.row_numbers, salt) < share))
    starts = np.flatnonzero(steps_within(block.bounds) % window == 0) if window else block.bounds[:-1]
    sizes = np.diff(starts, append=block.n_rows)
    draws = uniforms(block.row_numbers[starts], salt)
    chosen = draws < share if window else draws <= max(share, draws.min())  # A few long ones must not all go.
    return replace(block.take(np.repeat(chosen, sizes)), bounds=np.r_[0, sizes[chosen].cumsum()])


def merged(block: Block) -> Block:
    """Equal rows as one weighted row, sorted, so that neither repeats nor their order change a fit."""
    if block.bounds is not None or block.is_sparse:
        return block
    keys = block.values if block.labels is None else np.vstack([block.values, block.labels])
    order = np.argsort(keys[0], kind="stable")
    if not (keys[0, order[1:]] > keys[0, order[:-1]]).all():
        order = np.lexsort(keys[::-1])
    ordered = keys.take(order, axis=1)
    before, after = ordered[:, :-1], ordered[:, 1:]
    firsts = np.flatnonzero(
        np.r_[True, ((before != after) & ((before == before) | (after == after))).any(axis=0)]
    )
    weights = np.add.reduceat(block.row_weights[order], firsts)
    return replace(block.take(order[firsts]), weights=None if (weights == 1).all() else weights)


def _look(
    block: Block, share: float, window: int | None
) -> tuple[int, float, np.ndarray, int, bool, int, Block]:
    weight = block.n_rows if block.weights is None else float(block.weights.sum())
    are_whole = block.weights is None or bool((block.weights == np.rint(block.weights)).all())
    label = -1 if block.labels is None else int(block.labels.max())
    n_blank = int(block.blank_rows(np.arange(block.values.shape[0])).sum())
    return (
        block.n_rows,
        weight,
        block.missing_columns(),
        label,
        are_whole,
        n_blank,
        thinned(block, share, 0, window),
    )
