"""Columns that only name the rows, as a pandas index does. They are kept, and not modelled."""

import json
import re

import pyarrow as pa

_MARK = {b"latentia": b"index"}
# What pandas and Dask store an index without a name as.
STORED_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__")
# What pandas and readr call it on reading a CSV file, and so write the next time.
_READ_NAME = re.compile(r"Unnamed: 0(\.\d+)*|\.\.\.1")


def index_names(schema: pa.Schema) -> set[str]:
    listed = (schema.pandas_metadata or {}).get("index_columns", [])
    return {
        field.name
        for field in schema
        if field.metadata == _MARK
        or field.name in listed
        or STORED_NAME.fullmatch(field.name)
        or _READ_NAME.fullmatch(field.name)
    }


def marked(table: pa.Table, is_index: list[bool]) -> pa.Table:
    fields = [
        field.with_metadata(_MARK) if mark else field
        for field, mark in zip(table.schema, is_index, strict=True)
    ]
    return pa.table(table.columns, schema=pa.schema(fields))


def with_word_labels(table: pa.Table) -> pa.Table:
    """For a table with new columns, whose names pandas would take for numbers or tuples like the rest."""
    about = table.schema.pandas_metadata
    if not about:
        return table
    return table.replace_schema_metadata(
        table.schema.metadata | {b"pandas": json.dumps(about | {"column_indexes": []})}
    )


def range_index(schema: pa.Schema, n_rows: int) -> tuple[str | None, range] | None:
    """The name and the values of an evenly spaced index, which pandas keeps in the metadata alone."""
    match (schema.pandas_metadata or {}).get("index_columns"):
        case [{"name": name, "start": int(start), "stop": int(stop), "step": int(step)}] if step:
            values = range(start, stop, step)
            return (name, values) if len(values) == n_rows else None
    return None


def with_index_field(schema: pa.Schema, name: str | None) -> pa.Schema:
    """The schema with a last column for a range index, which pandas then reads as its index."""
    own = "__index_level_0__" if name is None or str(name) in schema.names else str(name)
    about = schema.pandas_metadata or {"columns": []}
    column = {
        "name": name,
        "field_name": own,
        "pandas_type": "int64",
        "numpy_type": "int64",
        "metadata": None,
    }
    about |= {"index_columns": [own], "columns": [*about["columns"], column]}
    return schema.append(pa.field(own, pa.int64())).with_metadata({"pandas": json.dumps(about)})
