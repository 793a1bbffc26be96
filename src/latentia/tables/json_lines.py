"""JSON Lines: an object on each line."""

import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from latentia.core.errors import InputError

_LONGEST_LINE = 2**26
_REMARKS = r"(?:\s*(?:#|//|```).*\n)*+\s*"
_STRING_OR_NAN = re.compile(r'("(?:[^"\\]|\\.)*+")|\bNaN\b')


def is_json(text: str) -> bool:
    return bool(re.match(_REMARKS + r'(?:\[\s*[\[{]|\{\s*["}])', text[:10_000]))


def read(text: str, name: str) -> pa.Table:
    from pyarrow import json

    text = re.sub(f"^{_REMARKS}", "", text, count=1).rstrip("` \r\n")
    if re.match(r"\[|\{\s*[\r\n]", text):
        raise InputError(f"{name} is one JSON value. Save it as JSON Lines, with an object on each line")
    if "NaN" in text:  # Python writes a blank so, though it is not JSON.
        text = _STRING_OR_NAN.sub(lambda found: found[1] or "null", text)
    data = pa.py_buffer(text.encode())

    def parsed(schema: pa.Schema | None) -> pa.Table:
        options = json.ReadOptions(block_size=_LONGEST_LINE), json.ParseOptions(explicit_schema=schema)
        try:
            return json.read_json(pa.BufferReader(data), *options)
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{name} is not JSON Lines, with one object on each line and one type for each key "
                f"({str(error).splitlines()[0][:200]})"
            ) from None

    table = parsed(None)
    exact = pa.schema(field.with_type(_without_dates(field.type)) for field in table.schema)
    table = table if exact == table.schema else parsed(exact)
    for field, cells in zip(table.schema, table.columns, strict=True):
        if field.type == pa.float64() and (pc.max(pc.abs(cells)).as_py() or 0) >= 2**53:
            with suppress(InputError):  # Whole numbers past 64 bits, unless some have fractions.
                whole = parsed(pa.schema([(field.name, pa.decimal128(38))]))[field.name]
                table = table.set_column(table.schema.get_field_index(field.name), field.name, whole)
    return table


def _without_dates(kind: pa.DataType) -> pa.DataType:
    """Arrow takes strings that look like dates for dates, which loses their spelling."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_dates(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_dates(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind
