"""Turn any input into a source of chunks, without reading more of it than its size."""

import os
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from latentia.core.block import bounds_between
from latentia.core.errors import InputError
from latentia.inputs.chunk import Chunk
from latentia.sources.base import MemorySource, Source, StreamSource

_CHUNK_CELLS = 2**20


@dataclass(frozen=True)
class Input:
    chunks: Source
    n_rows: int
    head: Chunk  # Has the columns, and perhaps no rows.
    reserved: tuple[Hashable, ...] = ()  # Columns of weights, labels, ids or times, which are not modelled.
    is_weighted: bool = False
    # Gives per-row results in the input's own kind of array, where that is not NumPy's.
    deliver: Callable[["Input", Callable[["Input"], np.ndarray], tuple[int, ...], type], Any] | None = None
    device: str | None = None  # Of a CUDA tensor.

    @classmethod
    def of(cls, chunk: Chunk, n_jobs: int | None) -> "Input":
        return cls(MemorySource([chunk], n_jobs), chunk.n_rows, chunk)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.chunks, MemorySource)

    def map(self, function: Callable[[Chunk], Chunk]) -> "Input":
        if isinstance(self.chunks, MemorySource):
            head = function(self.head)
            return replace(self, chunks=MemorySource([head], self.chunks.n_jobs), head=head)
        return replace(self, chunks=self.chunks.map(function))

    def with_rows(self, weights: Any, labels: Any) -> "Input":
        if weights is None and labels is None:
            return self
        weights, labels = self._per_row(weights, "sample_weight"), self._per_row(labels, "labels")
        reserved = (*self.reserved, *(given for given in (weights, labels) if isinstance(given, str)))
        attached = self.map(lambda chunk: chunk.with_rows(weights, labels))
        return replace(attached, reserved=reserved, is_weighted=weights is not None)

    def _per_row(self, given: Any, name: str) -> Any:
        if given is None or isinstance(given, str):
            return given
        given = np.asanyarray(given)
        if given.shape not in ((), (self.n_rows,)):
            raise InputError(f"{name} has the shape {given.shape}, but there are {self.n_rows} rows")
        return np.broadcast_to(given, self.n_rows)


def open_input(X: Any, n_jobs: int | None, bounds: np.ndarray | None = None) -> Input:
    """`bounds` are those of sequences, which a memory map's chunks then keep whole."""
    if isinstance(X, str | os.PathLike) and Path(X).suffix.lower() == ".npy":
        X = np.load(X, mmap_mode="r", allow_pickle=False)
        X = X[:, None] if X.ndim == 1 else X
    if is_dask(X):
        from latentia.inputs.dask import open_dask

        opened = open_dask(X)
    elif _are_paths(X):
        opened = _open_parquet(X, n_jobs)
    elif isinstance(X, np.memmap) and X.ndim == 2 and X.size > _CHUNK_CELLS:
        opened = _open_in_slices(X, np.asarray, n_jobs, bounds)
    elif type(X).__module__ == "torch":
        opened = _open_tensor(X, n_jobs, bounds)
    else:
        opened = Input.of(Chunk.of(X), n_jobs)
    if not opened.n_rows:
        raise InputError("The table is empty: it has 0 sample(s), and a minimum of 1 is required")
    return opened


def input_files(X: Any) -> list[Path]:
    """The files that an input reads."""
    return (
        _parquet_files(X)
        if _are_paths(X)
        else [Path(X.filename)]
        if isinstance(X, np.memmap) and X.filename
        else []
    )


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def _are_paths(X: Any) -> bool:
    return isinstance(X[0] if isinstance(X, list | tuple) and X else X, str | os.PathLike)


def _open_tensor(X: Any, n_jobs: int | None, bounds: np.ndarray | None) -> Input:
    import torch

    def to_host(part: Any) -> np.ndarray:
        return (part.float() if part.dtype == torch.bfloat16 else part).numpy(force=True)

    def deliver(source: Input, compute: Callable[[Input], np.ndarray], *_: Any) -> Any:
        return torch.from_numpy(compute(replace(source, deliver=None))).to(X.device)

    if X.is_cuda and X.ndim == 2:
        return replace(_open_in_slices(X, to_host, n_jobs, bounds), deliver=deliver, device=str(X.device))
    return replace(Input.of(Chunk.of(to_host(X)), n_jobs), deliver=deliver)


def _open_in_slices(
    X: Any, read: Callable[[Any], np.ndarray], n_jobs: int | None, bounds: np.ndarray | None
) -> Input:
    cuts = np.r_[0 : len(X) : max(_CHUNK_CELLS // X.shape[1], 1), len(X)]
    if bounds is not None:
        cuts = np.unique(bounds[np.searchsorted(bounds, cuts).clip(max=len(bounds) - 1)].clip(max=len(X)))

    def part(start: int, stop: int) -> list[Chunk]:
        return [replace(Chunk.of(read(X[start:stop]), start), bounds=bounds_between(bounds, start, stop))]

    parts = [partial(part, start, stop) for start, stop in pairwise(cuts.tolist())]
    return Input(StreamSource(parts, n_jobs), len(X), Chunk.of(read(X[:0])))


def _open_parquet(X: Any, n_jobs: int | None) -> Input:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def part(path: Path, metadata: Any, group: int, first_row: int) -> Iterator[Chunk]:
        # A buffer, and no reading ahead, keep memory flat however large a row group is.
        with pq.ParquetFile(path, metadata=metadata, buffer_size=2**20, pre_buffer=False) as file:
            size = max(_CHUNK_CELLS // len(names), 1024)
            for batch in file.iter_batches(size, row_groups=[group], columns=names, use_threads=False):
                yield Chunk.of(pa.table(batch).select(names), first_row)
                first_row += batch.num_rows

    parts, n_rows, head = [], 0, None
    for path in _parquet_files(X):
        try:
            metadata = pq.read_metadata(path)
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{path} is not a whole Parquet file. Fits read Parquet and .npy files; read others into a frame"
            ) from error
        schema = metadata.schema.to_arrow_schema()
        if head is None:
            names = [name for name in schema.names if not name.startswith("__index_level_")]
            head = Chunk.of(schema.empty_table().select(names))
        if absent := [name for name in names if name not in schema.names]:
            raise InputError(f"{path} lacks the column {absent[0]!r}, which the first file has")
        for group in range(metadata.num_row_groups):
            parts.append(partial(part, path, metadata, group, n_rows))
            n_rows += metadata.row_group(group).num_rows
    if head is None:
        raise InputError(f"There are no .parquet files in {X}")
    return Input(StreamSource(parts, n_jobs), n_rows, head)


def _parquet_files(X: Any) -> list[Path]:
    paths = [Path(path) for path in (X if isinstance(X, list | tuple) else [X])]
    # Padding the numbers puts part.2 before part.10.
    return [
        file
        for path in paths
        for file in (sorted(path.rglob("*.parquet"), key=_natural) if path.is_dir() else [path])
    ]


def _natural(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))
