"""Documents as blocks of word counts, from any input that the other models read."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from latentia.core.block import Block, join
from latentia.core.errors import InputError
from latentia.core.sources import MemorySource, Source
from latentia.core.statistics import merge
from latentia.inputs.chunk import Chunk
from latentia.inputs.opening import Input, open_input

_LEAST_ENTRIES = 2**14
_ENTRIES_PER_WORD = 12  # Each block's statistics are a topics x words array, which must be worth merging.
_LARGEST_COUNT = 1e15


@dataclass(frozen=True, eq=False)
class Corpus:
    blocks: Source[Block]  # Each holds a words x documents CSC array.
    n_rows: int
    n_words: int
    n_entries: int  # Nonzero counts.
    total_weight: float  # Words read, so that the engine's `tol` is per word.
    empty: np.ndarray  # The documents that have no words.
    is_sample: bool = False

    @classmethod
    def of(cls, source: Input, columns: Sequence[Hashable] | None = None) -> "Corpus":
        """`columns` names the words of a frame, in the model's order."""
        blocks = source.chunks.transform(partial(_cut, columns=columns))
        n_entries, total, empty = blocks.fold(_census, lambda a, b: (*merge(a[:2], b[:2]), a[2] + b[2]))
        n_words = len(source.head.names if columns is None else columns)
        return cls(blocks, source.n_rows, n_words, n_entries, total, np.concatenate(empty))

    @classmethod
    def of_counts(cls, counts: sparse.csc_array, weights: np.ndarray | None, n_jobs: int | None) -> "Corpus":
        return cls.of(open_input(counts, n_jobs).with_rows(weights, None))

    def digest(self) -> bytes:
        return b"".join(self.blocks.collect(Block.digest))

    @cached_property
    def whole(self) -> Block:
        """All the documents as one block. For a sample only."""
        return join(self.blocks.collect(lambda block: block))

    @property
    def in_memory(self) -> bool:
        return isinstance(self.blocks, MemorySource)


def open_counts(X: Any, n_jobs: int | None) -> Input:
    # A vocabulary may be wider than a dense table is allowed to be.
    is_dense = type(X) is np.ndarray and X.ndim == 2 and (X.dtype.kind in "iub" or X.dtype == float)
    return open_input(sparse.csr_array(X) if is_dense and X.size else X, n_jobs)


def entries(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each document's entries begin, their words, and their counts."""
    # SciPy picks either index type, and each would compile the kernels again.
    bounds, words = (
        index.astype(np.int32, copy=False) for index in (block.values.indptr, block.values.indices)
    )
    return bounds, words, block.values.data


def lengths(block: Block) -> np.ndarray:
    return block.remember("lengths", lambda: block.values.sum(axis=0))


def _census(block: Block) -> tuple[int, float, list[np.ndarray]]:
    return (
        block.values.nnz,
        float(lengths(block) @ block.row_weights),
        [block.row_numbers[lengths(block) == 0]],
    )


def _cut(chunk: Chunk, columns: Sequence[Hashable] | None) -> list[Callable[[], Block]]:
    places: Sequence[int] = range(len(chunk.names))
    data = chunk.data
    if chunk.is_frame:
        places = [chunk.place(name, "of word counts") for name in columns or chunk.names]
        data = np.array([chunk.numbers(place) for place in places], float).T
    counts = data if sparse.issparse(data) else sparse.csr_array(data.astype(float, copy=False))
    n_blocks = counts.nnz // max(_LEAST_ENTRIES, _ENTRIES_PER_WORD * counts.shape[1])
    n_blocks = max(n_blocks + n_blocks % 2, 1 + (counts.nnz > _LEAST_ENTRIES))
    cuts = np.searchsorted(counts.indptr, np.arange(n_blocks) * counts.nnz // n_blocks)

    def make(start: int, stop: int) -> Block:
        own = counts[start:stop].astype(float)
        own.sum_duplicates()  # This sorts too, so a document's sums have one order however it came.
        own.eliminate_zeros()
        if (bad := ~((own.data >= 0) & (own.data <= _LARGEST_COUNT))).any():
            entry = bad.argmax()
            row = start + int(np.searchsorted(own.indptr, entry, side="right")) - 1
            cause = "Negative values in data" if own.data[entry] < 0 else "NaN, inf or too large a value"
            raise InputError(
                f"{chunk.at(places[own.indices[entry]], row)}: {own.data[entry]:g} is not a word count. "
                f"{cause} cannot be modelled: give counts from 0 to {_LARGEST_COUNT:g}"
            )
        own.indptr, own.indices = own.indptr.astype(np.int32), own.indices.astype(np.int32)
        block = Block(own.T, positions=range(chunk.first_row + start, chunk.first_row + stop))
        return block if chunk.weights is None else replace(block, weights=chunk.weights[start:stop])

    return [partial(make, *span) for span in pairwise(np.unique([*cuts, chunk.n_rows]).tolist())]
