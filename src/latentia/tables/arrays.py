"""Arrow arrays without `pa.array`, `pa.scalar` or `to_numpy`, each of which imports pandas if it can."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray


def to_arrow(values: np.ndarray) -> pa.Array:
    """A vector of numbers or booleans."""
    if values.dtype == bool:
        return to_arrow(values.view(np.uint8)).cast(pa.bool_())
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def _joined(cells: Cells) -> pa.Array:
    if isinstance(cells, pa.Array):
        return cells
    return pa.concat_arrays([pa.nulls(0, cells.type), *cells.chunks])


def encode(cells: Cells) -> tuple[pa.Array, np.ndarray]:
    """The distinct cells, null among them, and the index of each cell there."""
    encoded = pc.dictionary_encode(_joined(cells), null_encoding="encode")
    return encoded.dictionary, np.from_dlpack(encoded.indices)


def to_mask(flags: Cells) -> np.ndarray:
    """Where `flags` is true and not null."""
    numbers = pc.and_kleene(flags, flags.is_valid()).cast(pa.uint8())
    return np.from_dlpack(_joined(numbers)) > 0


def matches(text: Cells, pattern: str) -> np.ndarray:
    """Which cells match the whole pattern, in any letter case."""
    return to_mask(pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True))


def blank_out(cells: Cells, mask: np.ndarray) -> Cells:
    return pc.if_else(to_arrow(mask), pa.nulls(1, cells.type)[0], cells) if mask.any() else cells


def try_cast(cells: Cells, kind: pa.DataType) -> Cells | None:
    """The cells as `kind`, or None if any is not one."""
    try:
        cells[:20].cast(kind)  # Failing is slow for each cell, so fail on a few.
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def as_numpy(cells: Cells) -> np.ndarray:
    """A vector of numbers, with NaN for nulls."""
    if cells.null_count:
        cells = pc.coalesce(cells.cast(pa.float64(), safe=False), to_arrow(np.array([np.nan]))[0])
    whole = cells.chunk(0) if isinstance(cells, pa.ChunkedArray) and cells.num_chunks == 1 else _joined(cells)
    return np.from_dlpack(whole) if len(whole) else np.empty(0)
