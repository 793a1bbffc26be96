"""One column of each type that pandas, Polars and Arrow have, for the tests of inputs.

Each maker takes whole numbers, with None for blanks, and gives a column that stands for them.
"""

import enum
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

Size = enum.Enum("Size", [f"size{number}" for number in range(400)], start=0)


def each(function, build):
    return lambda numbers: build([None if number is None else function(number) for number in numbers])


def in_pandas(function, dtype):
    return each(function, lambda cells: pd.Series(cells, dtype=dtype))


def in_polars(function, dtype):
    return each(function, lambda cells: pl.Series(cells, dtype=dtype))


def in_arrow(function, kind):
    return each(function, lambda cells: pa.array(cells, kind))


def then(maker, function):
    return lambda numbers: function(maker(numbers))


def word(number):
    return "level " + "".join("zyxwvutsrq"[int(digit)] for digit in str(number))  # Against the alphabet.


def encoded(number):
    return word(number).encode()


def raw_bytes(number):
    return b"\xff\xfe" + number.to_bytes(2)


def tenths(number):
    return Decimal(number) + Decimal("0.0")


def seconds(number):
    return timedelta(seconds=number)


def day(number):
    return date(2020, 1, 1) + timedelta(number)


def moment(number):
    return datetime(2020, 3, 29, tzinfo=UTC) + timedelta(hours=number)


def clock(number):
    return time(number // 60, number % 60)


def key(number):
    return uuid.UUID(int=(number + 1) * 3**70)


def period(number):
    return pd.Period("1500-01", "M") + number


def halves(numbers):
    return np.array(numbers, float).astype(np.float16)


def arrow_halves(numbers):
    return pa.array(halves(numbers), from_pandas=True)


def ordered_words(numbers):
    indices = pa.array(numbers, pa.int16())
    return pa.DictionaryArray.from_arrays(indices, [word(number) for number in range(400)], ordered=True)


def in_two_dictionaries(numbers):
    cells = in_arrow(word, pa.string())(numbers)
    return pa.chunked_array([cells[:7].dictionary_encode(), cells[7:].dictionary_encode()])


def binned(numbers):
    return pd.cut(pd.Series(numbers, dtype=float), np.arange(-1, 400))


class Metres(pa.ExtensionType):
    def __init__(self):
        super().__init__(pa.float64(), "tests.metres")

    def __hash__(self):
        return hash(self.extension_name)

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, serialized):
        return cls()


ARROW = {
    "numbers": {
        "int16": in_arrow(int, pa.int16()),
        "uint64": in_arrow(int, pa.uint64()),
        "float16": arrow_halves,
        "float32": in_arrow(float, pa.float32()),
        "decimal": in_arrow(tenths, pa.decimal128(5, 1)),
        "whole decimal": in_arrow(Decimal, pa.decimal128(38, 0)),
        "decimal256": in_arrow(tenths, pa.decimal256(50, 1)),
        "duration in s": in_arrow(seconds, pa.duration("s")),
        "duration in ns": in_arrow(seconds, pa.duration("ns")),
        "extension": then(in_arrow(float, pa.float64()), Metres().wrap_array),
        "digits": in_arrow(str, pa.string()),
    },
    "levels": {
        "string": in_arrow(word, pa.string()),
        "large_string": in_arrow(word, pa.large_string()),
        "string_view": in_arrow(word, pa.string_view()),
        "binary": in_arrow(encoded, pa.binary()),
        "raw binary": in_arrow(raw_bytes, pa.large_binary()),
        "fixed binary": in_arrow(raw_bytes, pa.binary(4)),
        "binary_view": in_arrow(encoded, pa.binary_view()),
        "time32": in_arrow(clock, pa.time32("s")),
        "time64": in_arrow(clock, pa.time64("ns")),
        "uuid": in_arrow(lambda number: key(number).bytes, pa.uuid()),
        "dictionary": then(in_arrow(word, pa.string()), pa.Array.dictionary_encode),
        "two dictionaries": in_two_dictionaries,
        "ordered dictionary": ordered_words,
        "dictionary of numbers": then(in_arrow(int, pa.int32()), pa.Array.dictionary_encode),
        "dictionary of dates": then(in_arrow(day, pa.date32()), pa.Array.dictionary_encode),
        "dictionary of decimals": then(in_arrow(tenths, pa.decimal128(5, 1)), pa.Array.dictionary_encode),
        "runs": then(in_arrow(word, pa.string()), pc.run_end_encode),
    },
    "dates": {
        "date32": in_arrow(day, pa.date32()),
        "date64": in_arrow(day, pa.date64()),
        "zoned": in_arrow(moment, pa.timestamp("s", "Europe/Paris")),
    },
    "nothing": {
        "list": in_arrow(lambda number: [number], pa.list_(pa.int64())),
        "list_view": in_arrow(lambda number: [number], pa.list_view(pa.int64())),
        "struct": in_arrow(lambda number: {"a": number}, pa.struct({"a": pa.int64()})),
        "map": in_arrow(lambda number: [("a", number)], pa.map_(pa.string(), pa.int64())),
        "tensor": then(
            in_arrow(lambda number: [number], pa.list_(pa.int64(), 1)),
            pa.fixed_shape_tensor(pa.int64(), [1]).wrap_array,
        ),
        "months": in_arrow(lambda number: (number, 0, 0), pa.month_day_nano_interval()),
    },
}
PANDAS = {
    "numbers": {
        "float16": then(halves, pd.Series),
        "longdouble": in_pandas(float, np.longdouble),
        "Int16": in_pandas(int, "Int16"),
        "UInt64": in_pandas(int, "UInt64"),
        "Float32": in_pandas(float, "Float32"),
        "sparse": then(in_pandas(float, float), lambda cells: cells.astype("Sparse[float]")),
        "sparse zeros": then(in_pandas(float, float), lambda cells: cells.astype(pd.SparseDtype(float, 0))),
        "timedelta": in_pandas(seconds, "timedelta64[ns]"),
        "timedelta in s": in_pandas(seconds, "timedelta64[s]"),
        "object ints": in_pandas(int, object),
        "object floats": in_pandas(float, object),
        "object decimals": in_pandas(tenths, object),
        "object fractions": in_pandas(Fraction, object),
        "object timedeltas": in_pandas(seconds, object),
        "digits": in_pandas(str, "string"),
    },
    "levels": {
        "object": in_pandas(word, object),
        "string": in_pandas(word, "string[python]"),
        "string in Arrow": in_pandas(word, "string[pyarrow]"),
        "sparse words": then(in_pandas(word, object), lambda cells: cells.astype(pd.SparseDtype(object))),
        "bytes": in_pandas(encoded, object),
        "raw bytes": in_pandas(raw_bytes, object),
        "surrogates": in_pandas(lambda number: word(number) + "\udce9", object),
        "uuid": in_pandas(key, object),
        "time": in_pandas(clock, object),
        "enum": in_pandas(Size, object),
        "path": in_pandas(lambda number: PurePosixPath(word(number)), object),
        "category": in_pandas(word, "category"),
        "cut": binned,
        "category of numbers": in_pandas(int, "category"),
        "category of dates": in_pandas(moment, "category"),
        "category of timedeltas": in_pandas(seconds, "category"),
        "category of bytes": in_pandas(encoded, "category"),
        "category of tuples": then(
            in_pandas(lambda number: (number, 0), object), lambda c: c.astype("category")
        ),
    },
    "dates": {
        "datetime": in_pandas(day, "datetime64[s]"),
        "zoned": then(in_pandas(moment, None), lambda cells: cells.dt.tz_convert("Europe/Paris")),
        "period": in_pandas(period, "period[M]"),
        "object dates": in_pandas(day, object),
    },
    "nothing": {
        "complex": in_pandas(lambda number: number + 1j, complex),
        "object complex": in_pandas(lambda number: number + 1j, object),
        "interval": in_pandas(lambda number: pd.Interval(number, number + 1.0), "interval[float64]"),
        "lists": in_pandas(lambda number: [number], object),
        "mixed lists": in_pandas(lambda number: [number, "a"] if number % 2 else "a", object),
        "dicts": in_pandas(lambda number: {number: 1}, object),
        "sets": in_pandas(lambda number: {number}, object),
        "matrices": in_pandas(lambda number: np.full((2, 2), number), object),
    },
}
POLARS = {
    "numbers": {
        "Int16": in_polars(int, pl.Int16),
        "UInt64": in_polars(int, pl.UInt64),
        "Int128": then(in_polars(int, pl.Int64), lambda cells: cells.cast(pl.Int128)),
        "Float32": in_polars(float, pl.Float32),
        "Decimal": in_polars(tenths, pl.Decimal(5, 1)),
        "Duration": in_polars(seconds, pl.Duration("ms")),
        "Object numbers": in_polars(float, pl.Object),
        "digits": in_polars(str, pl.String),
    },
    "levels": {
        "String": in_polars(word, pl.String),
        "Binary": in_polars(raw_bytes, pl.Binary),
        "Time": in_polars(clock, pl.Time),
        "Categorical": in_polars(word, pl.Categorical),
        "Enum": in_polars(word, pl.Enum([word(number) for number in range(400)])),
        "Object": in_polars(key, pl.Object),
    },
    "dates": {
        "Date": in_polars(day, pl.Date),
        "zoned": then(in_polars(moment, None), lambda cells: cells.dt.convert_time_zone("Europe/Paris")),
    },
    "nothing": {
        "List": in_polars(lambda number: [number], pl.List(pl.Int64)),
        "Array": in_polars(lambda number: [number], pl.Array(pl.Int64, 1)),
        "Struct": in_polars(lambda number: {"a": number}, pl.Struct({"a": pl.Int64})),
    },
}
for newer in ("Float16", "UInt128"):
    if hasattr(pl, newer):
        POLARS["numbers"][newer] = then(
            in_polars(int, pl.Int64), lambda c, name=newer: c.cast(getattr(pl, name))
        )
ARROW["dates"]["period"] = then(PANDAS["dates"]["period"], pa.array)
ARROW["nothing"]["interval"] = then(PANDAS["nothing"]["interval"], pa.array)


def makers(*kinds):
    """By name, for the kinds "numbers", "levels", "dates" and "nothing"."""
    found = {}
    for kind in kinds:
        found |= {f"pandas {name}": maker for name, maker in PANDAS[kind].items()}
        found |= {f"polars {name}": maker for name, maker in POLARS[kind].items()}
        for name, maker in ARROW[kind].items():
            found[f"arrow {name}"] = maker
            found[f"pandas, arrow {name}"] = then(
                maker, lambda c: pd.Series(pd.arrays.ArrowExtensionArray(c))
            )
    return found


def frame_with(column, **others):
    """A frame of the column's library, in which it is "c"."""
    if isinstance(column, pd.Series):
        return pd.DataFrame({**others, "c": column}).set_axis(pd.Index(np.arange(len(column)) // 2 + 5))
    return (pl.DataFrame if isinstance(column, pl.Series) else pa.table)({**others, "c": column})


def cells_of(frame):
    """Column "c" as Python's objects, with its type."""
    column = frame["c"]
    if isinstance(column, pa.ChunkedArray):
        return column.to_pylist(), column.type
    if isinstance(column.dtype, pd.ArrowDtype):
        return pa.array(column.array).to_pylist(), column.dtype
    return column.to_list(), column.dtype
