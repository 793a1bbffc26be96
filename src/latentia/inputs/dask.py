"""Dask arrays and frames as inputs."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array
import numpy as np

from latentia.core.errors import InputError
from latentia.core.types import Rows
from latentia.inputs.chunk import Chunk
from latentia.inputs.dask_source import DaskSource
from latentia.inputs.opening import Input


def open_dask(X: Any) -> Input:
    if isinstance(X, dask.array.Array):
        if X.ndim != 2:
            raise InputError(f"Expected a 2-D table, got a {X.ndim}-D array. Reshape your data")
        X = X.rechunk({1: -1})
        pieces, sizes, head = list(X.to_delayed().ravel()), X.chunks[0], np.empty((0, X.shape[1]), X.dtype)
    else:
        pieces, sizes, head = X.to_delayed(), [np.nan], X._meta
    if np.isnan(sizes).any():
        sizes = dask.compute(*map(dask.delayed(len), pieces))
    starts = np.cumsum([0, *sizes]).tolist()
    partitions = [
        dask.delayed(_chunks)(piece, start)
        for piece, start, size in zip(pieces, starts, sizes, strict=False)
        if size
    ]

    def deliver(
        source: Input, compute: Callable[[Input], np.ndarray], shape: tuple[int, ...], dtype: type
    ) -> dask.array.Array:
        assert isinstance(source.chunks, DaskSource)
        results = source.chunks.each(lambda chunks: compute(Input.of(chunks[0], 1)))
        pairs = zip(results, filter(None, sizes), strict=True)
        return dask.array.concatenate(
            [dask.array.from_delayed(result, (size, *shape), dtype) for result, size in pairs]
        )

    return Input(DaskSource(partitions), starts[-1], Chunk.of(head), deliver=deliver)


def _chunks(piece: Rows, first_row: int) -> list[Chunk]:
    return [Chunk.of(piece, first_row)]
