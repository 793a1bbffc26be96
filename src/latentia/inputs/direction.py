"""Sequences that were saved with the newest row first, as their dates show."""

from collections.abc import Iterator
from dataclasses import replace

import narwhals as nw
import numpy as np

from latentia.core.block import steps_within
from latentia.core.errors import InputError
from latentia.inputs.cells import Words
from latentia.inputs.chunk import Chunk
from latentia.inputs.opening import Input


def forward_in_time(source: Input) -> Input:
    """Each chunk's sequences are turned round if they all run backwards."""
    head = source.head
    if not head.is_frame or not (
        source.in_memory or any(own.is_temporal() for own in head.data.schema.values())
    ):
        return source
    if not (names := [name for name in source.chunks.collect(_backward_by) if name]):
        return source
    note = f"By {names[0]} the newest rows come first, so they were put in time order."
    return replace(source.map(_turned), notes=(note,))


def _turned(chunk: Chunk) -> Chunk:
    if not _backward_by(chunk):
        return chunk
    bounds = np.asarray(chunk.bounds)
    mirrored = np.repeat(bounds[1:], np.diff(bounds)) - 1 - steps_within(bounds)
    return replace(chunk, order=mirrored if chunk.order is None else chunk.order[mirrored])


def _backward_by(chunk: Chunk) -> str | None:
    """What shows it, in words. The first dates that run either way decide."""
    bounds = np.asarray(chunk.bounds)
    for name, dates in _all_dates(chunk, int(np.diff(bounds).max())):
        ticks = np.where(np.isnat(dates), np.nan, dates.astype(np.int64))
        gaps = np.diff(ticks if chunk.order is None else ticks[chunk.order])[steps_within(bounds)[1:] > 0]
        if (gaps > 0).all():
            return None
        if not (gaps > 0).any() and (gaps < 0).mean() > 0.5:
            return name
    return None


def _all_dates(chunk: Chunk, n_steps: int) -> Iterator[tuple[str, np.ndarray]]:
    index = nw.maybe_get_index(chunk.data)
    for level in range(0 if index is None else index.nlevels):
        if (own := index.get_level_values(level)).inferred_type in ("datetime64", "period"):  # type: ignore[union-attr]
            yield "the index", own.asi8.view("datetime64[ns]")  # Only their order counts, not their unit.
    for place in range(len(chunk.names)):
        try:
            cells = chunk.cells(place)
            if isinstance(cells, Words) and 2 * len(cells.levels) > n_steps:
                cells = chunk.parsed(place)
        except InputError:  # What cannot be read as dates gives no order.
            continue
        if not isinstance(cells, Words) and cells.dtype.kind == "M":
            yield repr(chunk.title(place)), cells
