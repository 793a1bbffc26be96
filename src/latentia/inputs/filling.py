"""Put numbers or levels into some rows of one column, in the column's own type."""

from datetime import time
from decimal import Decimal
from typing import Any
from uuid import UUID

import narwhals as nw
import numpy as np
import pyarrow as pa

from latentia.core.errors import InputError
from latentia.core.levels import Level
from latentia.inputs import arrow
from latentia.inputs.cells import Series, as_level
from latentia.inputs.columns import TICKS_PER_SECOND
from latentia.tables.arrays import Cells as Column


def filled(series: Series, rows: np.ndarray, values: np.ndarray) -> Series:
    """A column of nothing but blanks has its type by accident, and takes the values' if it must."""
    try:
        if series.implementation.is_pandas_like():
            native = _in_pandas(series.to_native(), rows, values)
        elif series.implementation.is_polars():
            native = _in_polars(series, rows, values)
        else:
            native = arrow.joined([_in_arrow(series.to_native(), rows, values)], series.to_native().type)
    except (ValueError, TypeError, ArithmeticError, pa.ArrowException) as error:
        if len(rows) < len(series):
            raise InputError(
                f"Column {series.name!r} cannot hold the values that would fill it ({error}). "
                "Give it the type that it had in training"
            ) from error
        return nw.new_series(series.name, values.tolist(), backend=series.implementation)
    return nw.from_native(native, series_only=True).alias(series.name)


def _in_pandas(native: Any, rows: np.ndarray, values: np.ndarray) -> Any:
    import pandas as pd

    kind = native.dtype
    if isinstance(kind, pd.SparseDtype):
        return _in_pandas(native.sparse.to_dense(), rows, values).astype(kind)
    if isinstance(kind, pd.ArrowDtype):
        return pd.Series(type(native.array)(_in_arrow(pa.array(native.array), rows, values)), native.index)
    if isinstance(kind, pd.CategoricalDtype):
        codes, added = _codes_among(kind.categories.tolist(), values, bool(kind.ordered))
        native = native.cat.add_categories(added) if added else native.copy()
        native.iloc[rows] = native.cat.categories.take(codes)
        return native
    array = native.array.copy()
    if kind.kind == "f":
        array[rows] = _within_floats(values, kind.type)
    elif pd.api.types.is_object_dtype(kind):
        array[rows] = _like_objects(native.to_numpy(), rows, values)
    else:
        array[rows] = nearest_of_type(values, pa.array(native.array[:0]).type).to_numpy(zero_copy_only=False)
    return pd.Series(array, native.index, kind)


def _in_polars(series: Series, rows: np.ndarray, values: np.ndarray) -> Any:
    polars, native = nw.get_native_namespace(series), series.to_native()
    kind = native.dtype
    if str(kind) not in arrow.POLARS_ONLY:
        return polars.from_arrow(arrow.plain(_in_arrow(arrow.to_arrow(series), rows, values))).cast(kind)
    objects = np.fromiter(native.to_list(), object, len(native))
    if kind.is_integer():
        least = 0 if kind.is_unsigned_integer() else -np.inf
        objects[rows] = [max(_whole(value), least) for value in values.tolist()]
    else:
        objects[rows] = _like_objects(objects, rows, values)
    return polars.Series(objects.tolist(), dtype=kind)


def _in_arrow(column: Column, rows: np.ndarray, values: np.ndarray) -> Column:
    kind = column.type
    if pa.types.is_dictionary(kind):
        distinct, codes, _ = arrow.categories(column)
        codes[rows], added = _codes_among(arrow.values_of(distinct), values, kind.ordered)
        if added:
            distinct = pa.concat_arrays([distinct, nearest_of_type(np.array(added, object), distinct.type)])
        indices = pa.array(codes, mask=codes < 0).cast(kind.index_type)
        return pa.DictionaryArray.from_arrays(indices, distinct.cast(kind.value_type), ordered=kind.ordered)
    column = arrow.plain(column)
    if arrow.extension_name(kind) == "arrow.uuid":
        values = np.array([UUID(value).bytes for value in values], object)
    elif column.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(column.type):
        values = _as_found(column.unique().to_pylist(), values)
    sources = np.arange(len(column))
    sources[rows] = len(column) + np.arange(len(rows))
    return arrow.wrapped(
        arrow.joined([column, nearest_of_type(values, column.type)], column.type).take(sources), kind
    )


def _like_objects(objects: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Values of the same classes as a column's other cells."""
    others = np.delete(objects, rows)
    kind = arrow.from_objects(others, None).type
    if pa.types.is_decimal(kind):
        kind = pa.decimal256(76, kind.scale)  # Python's decimals have no limit.
    if pa.types.is_null(kind):
        return values
    if arrow.extension_name(kind) == "arrow.uuid":
        return np.array([UUID(value) for value in values], object)
    return _as_found(others.tolist(), np.array(nearest_of_type(values, kind).to_pylist(), object))


def _as_found(cells: list[object], values: np.ndarray) -> np.ndarray:
    """A level is only a cell's name. Where a cell has that name, it stands for the level."""
    found = {str(as_level(cell)): cell for cell in set(cells)}
    meanings = {value: found.get(str(as_level(value)), value) for value in set(values)}
    return np.fromiter((meanings[value] for value in values), object, len(values))


def _codes_among(
    categories: list[object], values: np.ndarray, is_ordered: bool
) -> tuple[np.ndarray, list[Level]]:
    """Each value's place among the categories, and the categories that must be added."""
    places = {as_level(category): place for place, category in enumerate(categories)}
    added = [value for value in dict.fromkeys(values.tolist()) if value not in places]
    if added and is_ordered:
        raise ValueError(f"{added[0]!r} is not among its ordered categories")
    places |= {value: len(categories) + place for place, value in enumerate(added)}
    return np.array([places[value] for value in values.tolist()]), added


def nearest_of_type(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    """The nearest values that a plain Arrow type holds."""
    if pa.types.is_floating(kind):
        return pa.array(_within_floats(values, np.dtype(f"f{kind.byte_width}").type))
    if pa.types.is_duration(kind):
        return nearest_of_type(values.astype(float) * TICKS_PER_SECOND[kind.unit], pa.int64()).cast(kind)
    if pa.types.is_integer(kind):
        limits = np.iinfo(str(kind))  # `to_pandas_dtype` may need pandas.
        if values.dtype == object:  # Levels, which floats might not hold exactly.
            return pa.array([_whole(value) for value in values], kind)
        most = np.nextafter(float(limits.max), 0)  # As a float, the greatest 64-bit integer rounds up.
        return pa.array(np.rint(values.astype(float).clip(limits.min, most)).astype(limits.dtype))
    if pa.types.is_decimal(kind):
        most = 10**kind.precision - 1
        units = [min(max(round(Decimal(value).scaleb(kind.scale)), -most), most) for value in values.tolist()]
        return pa.array([Decimal(f"{count}e{-kind.scale}") for count in units], kind)
    if pa.types.is_time(kind):
        return pa.array([time.fromisoformat(value) for value in values], kind)
    if pa.types.is_boolean(kind):
        return pa.array(values.astype(float) >= 0.5)
    if pa.types.is_temporal(kind) or pa.types.is_null(kind):
        raise TypeError(f"its type is {kind}")
    return pa.array([value if isinstance(value, bytes) else str(value) for value in values.tolist()], kind)


def _whole(value: Level) -> int:
    return value if isinstance(value, int) else round(float(value))


def _within_floats(values: np.ndarray, kind: type[np.floating]) -> np.ndarray:
    most = np.finfo(kind).max
    return values.astype(float).clip(-most, most).astype(kind)
