"""How rows form sequences or groups: by `lengths`, or by id and time columns in any row order."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.errors import InputError
from latentia.core.types import PerRow, Rows
from latentia.inputs.cells import Words
from latentia.inputs.chunk import Chunk
from latentia.inputs.direction import forward_in_time
from latentia.inputs.opening import Input, open_input
from latentia.inputs.times import may_be_dates, month_numbers


def open_sequences(
    X: Rows,
    lengths: PerRow,
    id_column: Hashable | None,
    time_column: Hashable | None,
    weights: PerRow,
    labels: PerRow,
    n_jobs: int | None,
    noun: str = "sequence",
) -> Input:
    """`weights` are one for each sequence, in order of first appearance, or one for each row."""
    if lengths is not None and (id_column is not None or time_column is not None):
        raise InputError("Give either lengths or the id and time columns, not both")
    bounds = None if lengths is None else _bounds_of(lengths)
    source = open_input(X, n_jobs, np.array([0, 2**62]) if bounds is None else bounds)
    if bounds is not None and bounds[-1] != source.n_rows:
        raise InputError(f"lengths sum to {bounds[-1]}, but there are {source.n_rows} rows")
    if source.in_memory:
        source = source.map(
            lambda chunk: (
                replace(chunk, bounds=bounds)
                if bounds is not None
                else _arranged(chunk, id_column, time_column, noun)
            )
        )
        bounds = source.head.bounds
    else:
        source = _arranged_in_parts(source, id_column, time_column, noun)
    if noun == "sequence" and time_column is None:
        source = forward_in_time(source)
    if weights is not None and bounds is not None and np.asarray(weights).shape == (len(bounds) - 1,):
        weights = np.repeat(np.asarray(weights), np.diff(bounds))
        if source.head.order is not None:
            weights[source.head.order] = weights.copy()
    source = replace(source, reserved=tuple(name for name in (id_column, time_column) if name is not None))
    return source.with_rows(weights, labels).map(partial(_checked, noun))


def _bounds_of(lengths: ArrayLike) -> np.ndarray:
    lengths = np.asarray(lengths)
    if (
        lengths.ndim != 1
        or lengths.dtype.kind not in "iuf"
        or not ((lengths >= 1) & (lengths == np.rint(lengths))).all()
    ):
        raise InputError("lengths must be a list of whole numbers, each at least 1")
    return np.r_[0, np.cumsum(lengths, dtype=np.int64)]


def _arranged(
    chunk: Chunk, id_column: Hashable | None, time_column: Hashable | None, noun: str = "sequence"
) -> Chunk:
    if id_column is None and time_column is None:
        return replace(chunk, bounds=np.array([0, chunk.n_rows]))
    sequence = np.zeros(chunk.n_rows, int)
    if id_column is not None:
        _, firsts, codes = np.unique(
            sort_keys(chunk, id_column, "id" if noun == "sequence" else noun),
            return_index=True,
            return_inverse=True,
        )
        sequence = firsts[codes]
    times = np.arange(chunk.n_rows) if time_column is None else sort_keys(chunk, time_column, "time")
    order = np.lexsort([times, sequence])
    same = sequence[order[1:]] == sequence[order[:-1]]
    twice = same & (times[order[1:]] == times[order[:-1]])
    if twice.any():
        first, second = chunk.first_row + order[twice.argmax() : twice.argmax() + 2]
        within = "" if id_column is None else f" and the same {id_column!r}"
        raise InputError(
            f"Rows {first} and {second} have the same {time_column!r}{within}. "
            "Duplicate times have no order: merge or drop one"
        )
    return replace(chunk, order=order, bounds=np.r_[0, np.flatnonzero(~same) + 1, chunk.n_rows])


def sort_keys(chunk: Chunk, name: Hashable, role: str) -> np.ndarray:
    place = chunk.place(name, f"for the {role}")
    cells = chunk.cells(place)
    if isinstance(cells, Words) and role == "time" and not cells.ordered:
        cells = chunk.parsed(place)
        if isinstance(cells, Words):
            raise InputError(
                f"Column {chunk.title(place)!r} holds neither numbers nor dates, so it cannot order the rows"
            )
    if role == "time" and not isinstance(cells, Words):
        if (months := month_numbers(cells)) is not None:
            return months
        if cells.dtype.kind != "M" and (cells[1:] < cells[:-1]).any() and may_be_dates(cells):
            raise InputError(
                f"Column {chunk.title(place)!r} holds numbers such as {cells[0]:.10g} that look like dates. "
                "Write them as 2020-01-31, or sort the rows and leave out the time"
            )
    blank = cells.codes < 0 if isinstance(cells, Words) else np.isnan(cells)
    if blank.any():
        raise InputError(f"{chunk.at(place, int(blank.argmax()))} is blank. Every row needs its {role}")
    return cells.codes if isinstance(cells, Words) else cells


def _arranged_in_parts(
    source: Input, id_column: Hashable | None, time_column: Hashable | None, noun: str
) -> Input:
    """Out of memory, no sequence may span two files or partitions."""
    if id_column is None:
        if not all(source.chunks.collect(lambda chunk: chunk.bounds is not None)) or time_column is not None:
            raise InputError("Sequences in Parquet files or Dask frames need an id column")
        return source.map(
            lambda chunk: replace(chunk, bounds=np.minimum(np.asarray(chunk.bounds), chunk.n_rows))
        )

    def ids(chunk: Chunk) -> Sequence[Hashable]:
        cells = chunk.cells(chunk.place(id_column, "for the id"))
        return cells.levels if isinstance(cells, Words) else np.unique(cells).tolist()

    seen: set[Hashable] = set()
    for found in source.chunks.collect(ids):
        if split := seen.intersection(found):
            raise InputError(
                f"The rows of {id_column} {split.pop()!r} lie in several row groups or partitions. "
                f"Keep each {noun} within one"
            )
        seen.update(found)
    return source.map(lambda chunk: _arranged(chunk, id_column, time_column, noun))


def _checked(noun: str, chunk: Chunk) -> Chunk:
    if chunk.weights is not None and chunk.bounds is not None:
        weights = chunk.weights if chunk.order is None else chunk.weights[chunk.order]
        if (weights != np.repeat(weights[chunk.bounds[:-1]], np.diff(chunk.bounds))).any():
            raise InputError(f"The rows of a {noun} must share one weight")
    if noun == "group" and chunk.labels is not None and chunk.bounds is not None and chunk.order is not None:
        labels = chunk.labels[chunk.order]
        highest = np.repeat(np.maximum.reduceat(labels, chunk.bounds[:-1]), np.diff(chunk.bounds))
        if (differs := (labels >= 0) & (labels < highest)).any():
            row = chunk.first_row + chunk.order[differs.argmax()]
            raise InputError(
                f"Row {row} has another label than the rest of its group, which shares one component"
            )
    return chunk
