"""Arrow arrays without `pa.array`, `pa.scalar` or `to_numpy`, each of which imports pandas if it can."""

from collections.abc import Sequence
from datetime import date, datetime, time
from typing import TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray
Value = TypeVar("Value")


def to_arrow(values: np.ndarray) -> pa.Array:
    """A vector of numbers or booleans."""
    if values.dtype == bool:
        return to_arrow(values.view(np.uint8)).cast(pa.bool_())
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def from_moments(moments: np.ndarray, kind: pa.TimestampType) -> pa.Array:
    """NumPy's times, which are in the unit of `kind`, with null for NaT."""
    return blank_out(to_arrow(moments.view(np.int64)).cast(kind), np.isnat(moments))


def joined(cells: Cells) -> pa.Array:
    if isinstance(cells, pa.Array):
        return cells
    return pa.concat_arrays([pa.nulls(0, cells.type), *cells.chunks])


def encode(cells: Cells) -> tuple[pa.Array, np.ndarray]:
    """The distinct cells, null among them, and the index of each cell there."""
    encoded = pc.dictionary_encode(joined(cells), null_encoding="encode")
    return encoded.dictionary, np.from_dlpack(encoded.indices)


def to_mask(flags: Cells) -> np.ndarray:
    """Where `flags` is true and not null."""
    numbers = pc.and_kleene(flags, flags.is_valid()).cast(pa.uint8())
    return np.from_dlpack(joined(numbers)) > 0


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
    whole = cells.chunk(0) if isinstance(cells, pa.ChunkedArray) and cells.num_chunks == 1 else joined(cells)
    return np.from_dlpack(whole) if len(whole) else np.empty(0)


def decoded(cells: Cells) -> Cells:
    """Without a dictionary. A cast would refuse one of records."""
    if not pa.types.is_dictionary(cells.type):
        return cells
    parts = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    values = [part.dictionary_decode() for part in parts]
    return (
        pa.chunked_array(values, cells.type.value_type) if isinstance(cells, pa.ChunkedArray) else values[0]
    )


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def from_values(values: Sequence[object]) -> pa.Array:
    """Python values, each keeping its type: a union, if they have several."""
    kinds = dict.fromkeys(type(value) for value in values if value is not None)
    if kinds.keys() == {date, datetime}:  # Midnight may come as a date.
        return pa.array([datetime.combine(own, time()) if type(own) is date else own for own in values])
    if len(kinds) < 2 or kinds.keys() == {int, float}:
        return pa.array(values)
    codes = {kind: code for code, kind in enumerate(kinds)}
    return pa.UnionArray.from_sparse(
        pa.array([codes.get(type(value), 0) for value in values], pa.int8()),
        [pa.array([value if type(value) is kind else None for value in values]) for kind in kinds],
    )


def from_strings(words: Sequence[str | None]) -> pa.Array:
    """Null for None and for empty strings."""
    encoded = [word.encode() if word else b"" for word in words]
    lengths = np.fromiter(map(len, encoded), np.int32, len(encoded))
    offsets = np.r_[np.int32(0), lengths.cumsum(dtype=np.int32)]
    buffers = [np.packbits(lengths > 0, bitorder="little"), offsets, b"".join(encoded)]
    return pa.Array.from_buffers(pa.string(), len(encoded), list(map(pa.py_buffer, buffers)))


def plain_value(value: Value) -> Value | int | None:
    """For formats that keep whole numbers as floats, and a blank as NaN or an empty word."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if value == "" or value != value else value


def without_polars_types(schema: pa.Schema) -> pa.Schema:
    """Few of Arrow's functions take Polars' views of strings, and its older Enums do not say ordered."""

    def plain(kind: pa.DataType, is_enum: bool = False) -> pa.DataType:
        if pa.types.is_dictionary(kind):
            return pa.dictionary(kind.index_type, plain(kind.value_type), kind.ordered or is_enum)
        if pa.types.is_string_view(kind):
            return pa.large_string()
        return pa.large_binary() if pa.types.is_binary_view(kind) else kind

    fields = [
        field.with_type(plain(field.type, b"_PL_ENUM_VALUES" in (field.metadata or {}))) for field in schema
    ]
    return pa.schema(fields, schema.metadata)
