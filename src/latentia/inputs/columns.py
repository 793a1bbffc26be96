"""Read a column of any type, from pandas, Polars or Arrow, as cells."""

from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.inputs import arrow
from latentia.inputs.cells import Cells, Series, UnusableColumn, Words
from latentia.tables.arrays import Cells as Column
from latentia.tables.arrays import as_numpy, encode, try_cast

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def read_column(series: Series) -> Cells:
    """Numbers have NaN for blanks, and durations are numbers of seconds."""
    if not series.implementation.is_pandas():
        return _from_arrow(arrow.to_arrow(series), series.name)
    import pandas as pd

    values = series.to_native().array
    if isinstance(values, pd.arrays.SparseArray):
        return _from_numpy(np.asarray(values), series.name)
    if isinstance(values, pd.Categorical):
        return Words.of(values.codes, values.categories.tolist(), True, bool(values.ordered))
    if isinstance(values, pd.arrays.PeriodArray):
        return values.asfreq("us", "start").asi8.view("datetime64[us]")
    if isinstance(values, pd.arrays.DatetimeArray):
        return values.asi8.view(f"datetime64[{values.unit}]")  # In UTC, if it has a time zone.
    if isinstance(series.to_native().dtype, np.dtype):
        return _from_numpy(np.asarray(values), series.name)
    return _from_arrow(arrow.to_arrow(series), series.name)


def _from_numpy(values: np.ndarray, name: object) -> Cells:
    match values.dtype.kind:
        case "f" | "i" | "u" | "b" | "M":
            return values
        case "m":
            return values / np.timedelta64(1, "s")
        case "c":
            raise UnusableColumn(name, "complex numbers")
    return _from_arrow(arrow.from_objects(values.astype(object, copy=False), name), name)


def _from_arrow(column: Column, name: object) -> Cells:
    extension = arrow.extension_name(column.type)
    if extension == "pandas.period":  # Only pandas defines this type, so it is loaded.
        periods = column.type.to_pandas_dtype().__from_arrow__(column)
        return periods.asfreq("us", "start").asi8.view("datetime64[us]")
    if pa.types.is_dictionary(column.type):
        _refuse_compound(pa.nulls(0, column.type.value_type), name)
        distinct, codes, ordered = arrow.categories(column)
        return Words.of(codes, arrow.values_of(distinct), True, ordered)
    _refuse_compound(column, name)
    column = arrow.plain(column)
    if pa.types.is_decimal(column.type) and column.type.scale == 0:
        whole = try_cast(column, pa.int64())  # As floats, two long identifiers could become one.
        column = column.cast(pa.string()) if whole is None else whole
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return as_numpy(column)
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return as_numpy(column.cast(pa.float64()))
    if pa.types.is_duration(kind):
        return as_numpy(column.cast(pa.int64())) / TICKS_PER_SECOND[kind.unit]
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return column.to_numpy(zero_copy_only=False)
    distinct, codes = encode(column)
    if pa.types.is_time(kind):
        order = np.from_dlpack(pc.sort_indices(distinct))
        return Words.of(
            np.argsort(order)[codes], arrow.values_of(distinct.take(order)), ordered=True, is_text=False
        )
    if extension == "arrow.uuid":
        return Words.of(codes, [own and UUID(bytes=own) for own in distinct.to_pylist()], is_text=False)
    return Words.of(codes, distinct.to_pylist())


def _refuse_compound(column: Column, name: object) -> None:
    if arrow.extension_name(column.type) == "pandas.interval":
        raise UnusableColumn(name, "intervals")
    kind = arrow.plain(column[:0]).type
    if pa.types.is_nested(kind):
        raise UnusableColumn(name, "lists or records")
    if pa.types.is_interval(kind):
        raise UnusableColumn(name, "spans of the calendar, which have no fixed length")
