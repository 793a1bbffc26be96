"""Turn any input into a source of chunks, without reading more of it than its size."""

import os
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from latentia.core.block import bounds_between
from latentia.core.errors import InputError
from latentia.core.sources import MemorySource, Source, StreamSource
from latentia.core.types import OwnRows, PerRow
from latentia.inputs.chunk import Chunk

if TYPE_CHECKING:
    import pyarrow as pa
    from torch import Tensor

_CHUNK_CELLS = 2**20


@dataclass(frozen=True)
class Input:
    chunks: Source[Chunk]
    n_rows: int
    head: Chunk  # Has the columns, and perhaps no rows.
    reserved: tuple[Hashable, ...] = ()  # Columns of weights, labels, ids or times, which are not modelled.
    is_weighted: bool = False
    # Gives per-row results in the input's own kind of array, where that is not NumPy's.
    deliver: Callable[["Input", Callable[["Input"], np.ndarray], tuple[int, ...], type], OwnRows] | None = (
        None
    )
    device: str | None = None  # Of a CUDA tensor.
    notes: tuple[str, ...] = ()  # On how it was read.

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

    def with_rows(self, weights: PerRow, labels: PerRow) -> "Input":
        if weights is None and labels is None:
            return self
        weights, labels = self._per_row(weights, "sample_weight"), self._per_row(labels, "labels")
        reserved = (*self.reserved, *(given for given in (weights, labels) if isinstance(given, str)))
        attached = self.map(lambda chunk: chunk.with_rows(weights, labels))
        return replace(attached, reserved=reserved, is_weighted=weights is not None)

    def _per_row(self, given: PerRow, name: str) -> np.ndarray | str | None:
        if given is None or isinstance(given, str):
            return given
        given = np.asanyarray(given)
        if given.shape not in ((), (self.n_rows,)):
            raise InputError(f"{name} has the shape {given.shape}, but there are {self.n_rows} rows")
        return np.broadcast_to(given, self.n_rows)


def open_input(X: Any, n_jobs: int | None, bounds: np.ndarray | None = None) -> Input:
    """`bounds` are those of sequences, which a memory map's chunks then keep whole."""
    if isinstance(X, Input):
        return X
    if isinstance(X, str | os.PathLike) and Path(X).suffix.lower() == ".npy":
        try:
            X = np.lib.format.open_memmap(X, "r")
        except ValueError as error:
            raise InputError(f"Cannot read {X} as a .npy file of numbers: {error}") from None
        X = X[:, None] if X.ndim == 1 else X
    if type(X).__module__.startswith("xarray."):
        X = _array_of_xarray(X)
    if is_dask(X):
        from latentia.inputs.dask import open_dask

        opened = open_dask(X)
    elif _are_paths(X):
        opened = open_parquet(_as_paths(X), n_jobs)
    elif isinstance(X, np.memmap) and X.ndim == 2 and X.size > _CHUNK_CELLS:
        opened = _open_in_slices(X, np.asarray, n_jobs, bounds)
    elif type(X).__module__ == "torch":
        opened = _open_tensor(X, n_jobs, bounds)
    else:
        opened = Input.of(Chunk.of(X), n_jobs)
    if not opened.n_rows:
        raise InputError("The table is empty: it has 0 sample(s), and a minimum of 1 is required")
    return opened


def input_files(X: object) -> list[Path]:
    """The files and folders that an input reads."""
    if isinstance(X, np.memmap) and X.filename:
        return [Path(X.filename)]
    return _as_paths(X) if _are_paths(X) else []


def is_dask(X: object) -> bool:
    """An array, frame or series of Dask's own. Other libraries' objects have a graph too."""
    return hasattr(type(X), "__dask_graph__") and hasattr(X, "_meta") and hasattr(X, "to_delayed")


def _array_of_xarray(X: Any) -> Any:
    """NumPy's array or Dask's."""
    if hasattr(type(X), "data_vars"):
        raise InputError("An xarray Dataset is not a table. Give X.to_dataframe(), or one of its variables")
    return X.data if is_dask(X.data) else X.to_numpy()


def _are_paths(X: object) -> bool:
    return isinstance(X[0] if isinstance(X, list | tuple) and X else X, str | os.PathLike)


def _open_tensor(X: "Tensor", n_jobs: int | None, bounds: np.ndarray | None) -> Input:
    import torch

    def to_host(part: "Tensor") -> np.ndarray:
        return (part.float() if part.dtype == torch.bfloat16 else part).numpy(force=True)

    def deliver(source: Input, compute: Callable[[Input], np.ndarray], *_: object) -> "Tensor":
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


def open_parquet(paths: list[Path], n_jobs: int | None, as_stored: bool = False) -> Input:
    """Unless `as_stored`, periods are dates, and an unnamed index that pandas or Dask stored is dropped."""
    from latentia.tables.index import STORED_NAME
    from latentia.tables.parquet import ParquetTable, Part
    from latentia.tables.periods import as_dates

    table = ParquetTable(paths, str(paths[0]))
    names = [name for name in table.schema.names if as_stored or not STORED_NAME.fullmatch(name)]

    def chunk_of(rows: "pa.Table", first_row: int) -> Chunk:
        return Chunk.of(rows.select(names) if as_stored else as_dates(rows.select(names)), first_row)

    def chunks(part: Part, group: int, start: int, first_row: int) -> Iterator[Chunk]:
        for rows in table.batches(part, group, start, max(_CHUNK_CELLS // len(names), 1024)):
            yield chunk_of(rows, first_row)
            first_row += len(rows)

    groups, n_rows = [], 0
    for part in table.parts:
        rows_before = n_rows
        for group in range(part.metadata.num_row_groups):
            groups.append(partial(chunks, part, group, n_rows - rows_before, n_rows))
            n_rows += part.metadata.row_group(group).num_rows
    return Input(StreamSource(groups, n_jobs), n_rows, chunk_of(table.schema.empty_table(), 0))


def _as_paths(X: Any) -> list[Path]:
    return [Path(path) for path in (X if isinstance(X, list | tuple) else [X])]
