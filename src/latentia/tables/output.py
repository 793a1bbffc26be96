"""The input's cells for an output: as they were read, in a type only where that loses nothing."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from latentia.tables import durations, numbers, periods
from latentia.tables.arrays import (
    Cells,
    blank_out,
    decoded,
    from_values,
    is_text,
    matches,
    to_arrow,
    to_mask,
    try_cast,
)
from latentia.tables.reader import Table

_TYPES = (pa.int64(), pa.float64(), pa.date32(), pa.timestamp("s"))


def lossless_type(text: Cells) -> Cells:
    """Numbers or dates, if one way of writing them gives back every cell: not 007, or 1.10 beside 1.2."""
    bare = pc.utf8_trim_whitespace(text)
    if try_cast(bare, pa.float64()) is None:
        bare = blank_out(bare, matches(bare, f"|{numbers.BLANK}"))
    if bare.null_count == len(bare):
        return text
    for kind in _TYPES:
        values = try_cast(bare, kind)
        if values is not None and _spells_back(values, bare):
            return values
    return text


def for_format(table: Table, suffix: str) -> pa.Table:
    """The input's own names and cells, as a file of this suffix can hold them."""
    original, names = table.original, table.values.column_names
    columns = [_column_for(table, place, suffix) for place in range(len(names))]
    if suffix != ".parquet":
        return pa.table(columns, names=original.column_names if any(original.column_names) else names)
    # Parquet needs distinct names, and keeps the marks of an index.
    if len(set(original.column_names) - {""}) == len(names):
        names = original.column_names
    fields = [
        pa.field(name, cells.type, metadata=own.metadata or read.metadata)
        for name, cells, own, read in zip(names, columns, original.schema, table.values.schema, strict=True)
    ]
    return pa.table(columns, schema=pa.schema(fields, original.schema.metadata))


def _column_for(table: Table, place: int, suffix: str) -> Cells:
    cells, read = table.original[place], table.values[place]
    if suffix != ".parquet":
        cells = periods.spelled(table.original.field(place), cells)
    if suffix not in (".parquet", ".xlsx"):
        return as_text(cells) if pa.types.is_union(cells.type) else cells
    if table.is_untyped:
        values = _typed(cells, read, table.is_plain)
        if suffix == ".xlsx" and values.null_count > cells.null_count:  # A sheet can keep NA among numbers.
            pairs = zip(values.to_pylist(), cells.to_pylist(), strict=True)
            return from_values([cell if value is None else value for value, cell in pairs])
        return values
    if suffix == ".parquet" and pa.types.is_union(cells.type):
        # A word that stands for a blank is null, as NA is.
        pairs = zip(cells.to_pylist(), read.is_null().to_pylist(), strict=True)
        values = from_values(
            [None if is_blank and isinstance(cell, str) else cell for cell, is_blank in pairs]
        )
        return as_text(cells) if pa.types.is_union(values.type) else values
    return as_text(cells) if "struct<>" in str(cells.type) else cells  # Parquet has no empty records.


def _typed(text: Cells, read: Cells, is_plain: bool) -> Cells:
    """`lossless_type`, with the decimal mark that the column was `read` by."""
    is_numeric = read.type in (pa.int64(), pa.float64())
    values = lossless_type(text)
    if is_numeric and not is_plain and is_text(values):
        values = lossless_type(pc.replace_substring(text, ",", "."))
    if values.type == pa.float64() and is_numeric:
        is_as_read = not to_mask(pc.not_equal(values, read.cast(pa.float64(), safe=False))).any()
        return values if is_as_read else text
    return text if is_text(values) or (values.type == pa.float64() and not is_plain) else values


def as_text(cells: Cells) -> Cells:
    """A column of any type, as a text file holds it."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return as_text(decoded(cells))
    if pa.types.is_duration(kind):
        return durations.spell(durations.in_seconds(cells))
    if pa.types.is_floating(kind):
        cells = numbers.without_nan(cells.cast(pa.float32()) if kind == pa.float16() else cells)
    try:
        text = None if isinstance(kind, pa.BaseExtensionType) else cells.cast(pa.string())
    except pa.ArrowException:
        text = None
    if text is None:
        return pa.array([value_as_text(value) for value in cells.to_pylist()], pa.string())
    if pa.types.is_temporal(kind):
        text = pc.replace_substring_regex(text, r"\.0+($|[-+Z])", r"\1")
    is_midnight = pa.types.is_timestamp(kind) and matches(text.drop_null(), ".* 00:00:00").all()
    return pc.utf8_slice_codeunits(text, 0, 10) if is_midnight else text


def value_as_text(value: object) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=value_as_text)
    if isinstance(value, bytes):
        return value.hex()
    return None if value is None else str(value)


def _spells_back(values: Cells, text: Cells) -> bool:
    differs = to_mask(pc.not_equal(values.cast(pa.string()), text))
    if not differs.any():
        return True
    if values.type != pa.float64():
        return False
    # Programs write 5.0, 1e-05 and 0.10000000000000001, or give every number the same decimals.
    whole = r"-?(?:0|[1-9]\d{0,14})"
    others = text.filter(to_arrow(differs))
    is_printed = matches(others, rf"{whole}\.0|-?\d(?:\.\d+)?e[-+]\d+|{whole}\.\d{{12,19}}[1-9]|-?inf|nan")
    decimals = len(others[0].as_py().partition(".")[2])
    return bool(
        is_printed.all()
        or (0 < decimals < 20 and matches(text.drop_null(), rf"{whole}(?:\.\d{{{decimals}}})?|nan").all())
    )
