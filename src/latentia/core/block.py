"""The unit of work: some rows, stored column by column."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

Value = TypeVar("Value")
#: Numbers of shape (columns, rows), dense or sparse.
Values: TypeAlias = np.ndarray | sparse.csc_array

SMALLEST_BLOCK = 512
_CACHE_CELLS = 2**17


def block_bounds(n_rows: int, width: int) -> np.ndarray:
    """Where blocks begin and end, for `width` numbers a row. Threads play no part, so results repeat."""
    # Each block costs a trip through Python, so long tables have larger ones, though still enough to share.
    size = max(
        min(_CACHE_CELLS // width, 16_384),
        SMALLEST_BLOCK,
        min(n_rows // 16, 4 * _CACHE_CELLS // width, 65_536),
    )
    n_blocks = -(-n_rows // size)
    if n_blocks > 1:
        n_blocks += n_blocks % 2  # An odd block would leave all threads but one idle.
    return np.arange(n_blocks + 1) * n_rows // max(n_blocks, 1)


@dataclass(frozen=True, eq=False)
class Block:
    values: Any  # (columns, rows): a C-ordered array with NaN for missing cells, or a SciPy CSC array
    weights: np.ndarray | None = None
    labels: np.ndarray | None = None  # Known components, -1 where unknown.
    bounds: np.ndarray | None = None  # For sequences: where each begins, and the last one's end.
    positions: Any = None  # Each row's number in the whole input: a range or an array.
    _memory: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.values, sparse.sparray)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @property
    def row_numbers(self) -> np.ndarray:
        numbers = self.positions
        return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute once what does not change from pass to pass."""
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def columns(self, index: Sequence[int] | np.ndarray) -> np.ndarray:
        """Some columns as dense float64, (len(index), rows). Do not write to the result."""
        whole = len(index) == self.values.shape[0] and not self.is_sparse and (np.diff(index) == 1).all()
        chosen = self.values if whole else self.values[index]
        return np.ascontiguousarray(chosen.toarray() if self.is_sparse else chosen, dtype=float)

    def blank_rows(self, index: np.ndarray) -> np.ndarray:
        """Which rows have none of these columns."""
        if not self.missing_columns()[index].all():
            return np.zeros(self.n_rows, bool)
        return np.isnan(self.columns(index)).all(axis=0)

    def has_blank(self, index: np.ndarray) -> np.ndarray:
        """Which rows lack any of these columns."""
        return np.isnan(self.values[index[self.missing_columns()[index]]]).any(axis=0)

    def all_columns(self) -> np.ndarray:
        return self.columns(np.arange(self.values.shape[0]))

    def squares(self) -> np.ndarray:
        """Each column's sum of squares: one cheap look that is finite only if every cell is."""

        def compute() -> np.ndarray:
            if self.values.dtype.kind != "f":
                return np.zeros(self.values.shape[0])
            with np.errstate(over="ignore"):
                return (
                    (self.values * self.values).sum(axis=1)
                    if self.is_sparse
                    else np.vecdot(self.values, self.values)
                )

        return self.remember("squares", compute)

    def missing_columns(self) -> np.ndarray:
        return np.isnan(self.squares())

    def digest(self) -> bytes:
        cells = (
            [self.values.data, self.values.indices, self.values.indptr] if self.is_sparse else [self.values]
        )
        digest = hashlib.sha256()
        for part in [*cells, self.weights, self.labels, self.bounds]:
            digest.update(b"none" if part is None else np.ascontiguousarray(part).data)
        return digest.digest()

    def take(self, rows: np.ndarray | slice | list[int]) -> "Block":
        """The rows that an index, mask or slice picks, no longer as sequences."""
        values = self.values[:, rows]
        return Block(
            values if self.is_sparse else np.ascontiguousarray(values),
            None if self.weights is None else self.weights[rows],
            None if self.labels is None else self.labels[rows],
            positions=self.row_numbers[rows],
        )

    def incomplete(self) -> "Block":
        """The rows that have a missing cell, as dense float64."""
        values = self.all_columns()
        return replace(self, values=values).take(np.isnan(values).any(axis=0))

    def without(self, rows: np.ndarray) -> "Block | None":
        """Drop the masked rows. Sequences close up, and those that are left empty go."""
        if not rows.any():
            return self
        bounds = None if self.bounds is None else np.unique(np.r_[0, np.cumsum(~rows)][self.bounds])
        return None if rows.all() else replace(self.take(~rows), bounds=bounds)

    def blanked(self, index: np.ndarray, rows: np.ndarray | None = None) -> "Block":
        """With these columns missing in the masked rows, or in all."""
        values = self.all_columns().copy()
        values[index] = np.nan if rows is None else np.where(rows, np.nan, values[index])
        return replace(self, values=values)

    def split(self, width: int) -> list["Block"]:
        cuts = cut_points(self.n_rows, width, self.bounds)
        if len(cuts) <= 2:
            return [self]
        return [
            replace(self.take(slice(start, stop)), bounds=bounds_between(self.bounds, start, stop))
            for start, stop in pairwise(cuts)
        ]


def cut_points(n_rows: int, width: int, bounds: np.ndarray | None) -> list[int]:
    """`block_bounds`, moved so that no sequence is cut."""
    if 0 < n_rows <= SMALLEST_BLOCK:
        return [0, n_rows]
    if bounds is None:
        return block_bounds(n_rows, width).tolist()
    return np.unique(bounds[np.searchsorted(bounds, block_bounds(n_rows, 2 * width))]).tolist()


def bounds_between(bounds: np.ndarray | None, start: int, stop: int) -> np.ndarray | None:
    if bounds is None:
        return None
    return bounds[np.searchsorted(bounds, start) : np.searchsorted(bounds, stop) + 1] - start


def steps_within(bounds: np.ndarray) -> np.ndarray:
    """Each row's place in its sequence."""
    return np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))


def cumulative_within(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Running sums along the last axis, which begin again with each sequence."""
    sums = values.cumsum(axis=-1)
    return sums - np.repeat((sums - values)[..., bounds[:-1]], np.diff(bounds), axis=-1)


def join(blocks: Sequence[Block]) -> Block:
    first = blocks[0]
    if len(blocks) == 1:
        return first

    def joined(name: str) -> np.ndarray | None:
        return None if getattr(first, name) is None else np.concatenate([getattr(b, name) for b in blocks])

    values = [block.values for block in blocks]
    lengths = [np.diff(block.bounds) for block in blocks if block.bounds is not None]
    return Block(
        sparse.hstack(values, format="csc") if first.is_sparse else np.concatenate(values, axis=1),
        joined("weights"),
        joined("labels"),
        np.concatenate([[0], *lengths]).cumsum() if lengths else None,
        joined("row_numbers"),
    )


def uniforms(positions: np.ndarray, salt: int = 0) -> np.ndarray:
    """A fixed random number for each row, so that samples do not depend on where blocks begin."""
    mixed = (positions.astype(np.uint64) + np.uint64(salt + 1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(32)
    mixed *= np.uint64(0xD6E8FEB86659FD93)
    return (mixed >> np.uint64(11)).view(np.int64) * 2.0**-53
