"""Any column as Arrow, and any Arrow column in a plain type that every computation takes."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from numbers import Complex, Real

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.inputs.cells import Series, UnusableColumn
from latentia.tables.arrays import Cells as Column
from latentia.tables.arrays import as_numpy, encode

POLARS_ONLY = ("Object", "Int128", "UInt128")  # Arrow has no such types.
_NOT_CONVERTED = (pa.ArrowException, OverflowError, TypeError, ValueError)


def to_arrow(series: Series) -> Column:
    """A Polars Enum becomes an ordered dictionary."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        return native
    if series.implementation.is_polars():
        return _from_polars(series)
    if not series.implementation.is_pandas():
        return series.to_arrow()
    if hasattr(native.array, "__arrow_array__"):
        return pa.array(native.array)
    return from_objects(native.to_numpy(object, na_value=None), series.name)


def from_objects(objects: np.ndarray | list[object], name: object) -> Column:
    """In their common type, or else as text."""
    try:
        return pa.array(objects, from_pandas=True)
    except _NOT_CONVERTED:
        cells = [None if _is_blank(cell) else cell for cell in objects]
    filled = [cell for cell in cells if cell is not None]
    if any(isinstance(cell, Collection | Mapping) and not isinstance(cell, str | bytes) for cell in filled):
        raise UnusableColumn(name, "lists or records")
    if any(isinstance(cell, Complex) and not isinstance(cell, Real) for cell in filled):
        raise UnusableColumn(name, "complex numbers")
    # Whole numbers beyond 64 bits stay text, which keeps identifiers apart.
    are_numbers = all(isinstance(cell, Real | Decimal) for cell in filled)
    if are_numbers and not all(isinstance(cell, int) for cell in filled):
        return pa.array(np.array(cells, float), from_pandas=True)
    # A file name from another system may hold a lone surrogate, which UTF-8 cannot.
    text = [None if cell is None else str(cell).encode(errors="backslashreplace") for cell in cells]
    return pa.array(text, pa.string())


def plain(column: Column) -> Column:
    """Without a dictionary, runs, views, half floats or an extension's wrapping."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return plain(pa.chunked_array([part.storage for part in parts(column)], kind.storage_type))
    if pa.types.is_dictionary(kind):
        in_users_terms = [plain(part.dictionary).take(part.indices) for part in parts(column)]
        return joined(in_users_terms, plain(pa.nulls(0, kind.value_type)).type)
    if pa.types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(column))
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_binary_view(kind):
        return column.cast(pa.large_binary())
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column


def wrapped(column: pa.ChunkedArray, kind: pa.DataType) -> Column:
    """The reverse of `plain`, but for dictionaries."""
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(wrapped(column, kind.storage_type))
    if pa.types.is_run_end_encoded(kind):
        return pc.run_end_encode(wrapped(column, kind.value_type), run_end_type=kind.run_end_type)
    if pa.types.is_float16(kind):
        most = np.finfo(np.float16).max
        return pa.array(column.to_numpy().clip(-most, most).astype(np.float16), from_pandas=True)
    return column.cast(kind)


def values_of(column: Column) -> list[object]:
    """Times come as text, since Python's have no nanoseconds."""
    return (column.cast(pa.string()) if pa.types.is_time(column.type) else column).to_pylist()


def categories(column: Column) -> tuple[pa.Array, np.ndarray, bool]:
    """A dictionary column's distinct values, each row's index there or -1, and whether they are in order."""
    pieces = parts(column) or [pa.nulls(0, column.type)]
    dictionaries = [piece.dictionary for piece in pieces]
    longest = max(dictionaries, key=len)
    distinct, places = encode(plain(joined([longest, *dictionaries], longest.type)))
    own_places = np.split(places, np.cumsum([len(longest), *map(len, dictionaries[:-1])]))[1:]
    # Parts with dictionaries of their own have one order only if the longest includes the others.
    agree = len(distinct) <= len(longest) and all((np.diff(own) > 0).all() for own in own_places)
    codes = [
        np.append(own, -1)[np.nan_to_num(as_numpy(piece.indices), nan=-1).astype(int)]
        for own, piece in zip(own_places, pieces, strict=True)
    ]
    return distinct, np.concatenate(codes), column.type.ordered and agree


def extension_name(kind: pa.DataType) -> str:
    return kind.extension_name if isinstance(kind, pa.BaseExtensionType) else ""


def parts(column: Column) -> list[pa.Array]:
    return column.chunks if isinstance(column, pa.ChunkedArray) else [column]


def joined(columns: list[Column], kind: pa.DataType) -> pa.ChunkedArray:
    return pa.chunked_array([part for column in columns for part in parts(column)], kind)


def _from_polars(series: Series) -> Column:
    native = series.to_native()
    kind = native.dtype
    if kind.is_nested():
        raise UnusableColumn(series.name, "lists or records")
    match type(kind).__name__:  # By name, since older releases lack some.
        case name if name in POLARS_ONLY:
            return from_objects(native.to_list(), series.name)
        case "Enum":
            codes = native.to_physical().to_arrow().cast(pa.int32())
            return pa.DictionaryArray.from_arrays(codes, kind.categories.to_arrow(), ordered=True)
        case "Categorical":  # Its own dictionary is shared with other columns.
            return native.cast(str).to_arrow().dictionary_encode()
    return native.to_arrow()


def _is_blank(cell: object) -> bool:
    """None, NaN, NaT and pandas' NA."""
    try:
        return cell is None or bool(cell != cell)
    except TypeError:  # NA is neither true nor false.
        return True
    except ValueError:  # An array.
        return False
