"""Writing results, whole or not at all, in a form that is safe to open in a spreadsheet."""

import codecs
import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.core.errors import InputError
from latentia.core.files import replacing
from latentia.core.threads import map_threads
from latentia.tables.arrays import from_strings, matches, to_arrow
from latentia.tables.excel import write_workbook
from latentia.tables.formulas import guarded
from latentia.tables.output import as_text

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
_BLOCK_CELLS = 2**17
_NEEDS_QUOTES = '",;|\t\r\n'


def table_suffix(path: str) -> str:
    """Which format a table at this path gets. "-" is CSV on standard output.

    Parameters
    ----------
    path : str
        A name in any case. An ending that `write_table` does not know raises `InputError`.

    Returns
    -------
    {".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx"}

    Examples
    --------
    >>> from latentia.tables import table_suffix
    >>> table_suffix("Results.CSV.gz")
    '.csv.gz'
    """
    name = ".csv" if path == "-" else os.fspath(path).lower()
    if (suffix := next(filter(name.endswith, SUFFIXES), None)) is None:
        raise InputError(f"Cannot write a table to {path}: end its name with one of {', '.join(SUFFIXES)}")
    return suffix


def write_table(parts: Iterable[pa.Table], path: str) -> None:
    """Write a table, part by part. The file appears whole or not at all.

    Parameters
    ----------
    parts : iterable of pyarrow.Table
        At least one, all with the same columns.
    path : str
        It ends in .csv, .tsv, .csv.gz, .tsv.gz, .parquet or .xlsx. "-" is CSV on standard output.

    Examples
    --------
    >>> import pyarrow as pa
    >>> from latentia.tables import read_table, write_table
    >>> write_table([pa.table({"visits": [3, 1]}), pa.table({"visits": [4]})], "visits.parquet")
    >>> read_table("visits.parquet").frame.num_rows
    3
    """
    suffix, remaining = table_suffix(path), iter(parts)
    if (first := next(remaining, None)) is None:
        raise InputError(f"There is nothing to write to {path}")
    parts = chain([first], remaining)
    if path == "-":
        with tempfile.TemporaryFile() as body:
            _write_delimited(parts, body, ",")
            sys.stdout.flush()
            shutil.copyfileobj(body, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        return
    with replacing(path) as draft:
        if suffix == ".parquet":
            _write_parquet(parts, draft, first.schema)
        elif suffix == ".xlsx":
            write_workbook(parts, draft, first.column_names, path)
        else:
            # Excel needs a byte-order mark to see UTF-8, and only the last part settles whether to add it.
            with tempfile.TemporaryFile(dir=draft.parent) as body, draft.open("wb") as file:
                is_ascii = _write_delimited(parts, body, "\t" if suffix.startswith(".tsv") else ",")
                with (
                    gzip.GzipFile("", "wb", 6, file, 0)
                    if suffix.endswith(".gz")
                    else nullcontext(file) as target
                ):
                    target.write(b"" if is_ascii else codecs.BOM_UTF8)
                    shutil.copyfileobj(body, target)


def _write_delimited(parts: Iterable[pa.Table], file: IO[bytes], separator: str) -> bool:
    """Write, rewind, and return whether all was ASCII."""
    is_ascii = True
    for block in _blocks(parts, separator):
        is_ascii &= block.isascii()
        file.write(block)
    file.seek(0)
    return is_ascii


def _blocks(parts: Iterable[pa.Table], separator: str) -> Iterator[bytes]:
    for index, part in enumerate(parts):
        if index == 0:
            names = _as_cells(from_strings(part.column_names)).to_pylist()
            yield separator.join(name or "" for name in names).encode() + b"\n"
        # A column of dates and times must be spelled alike in every block.
        columns = [as_text(cells) if pa.types.is_timestamp(cells.type) else cells for cells in part.columns]
        batches = pa.table(columns, names=part.column_names).to_batches(
            max(_BLOCK_CELLS // len(columns), 1000)
        )
        yield from map_threads(lambda batch: _lines(batch, separator), batches)


def _lines(batch: pa.RecordBatch, separator: str) -> bytes:
    """Arrow's own writer would put quotes around every cell, or around none."""
    between, end = from_strings([separator, "\n"])
    rows = pc.binary_join_element_wise(*map(_as_cells, batch.columns), between, null_handling="replace")
    lines = pc.binary_join_element_wise(rows, pa.nulls(1, pa.string())[0], end, null_handling="replace")
    return _characters(lines)


def _as_cells(values: pa.Array) -> pa.Array:
    text = as_text(values)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return text
    text = guarded(text)
    characters = _characters(text)
    if len(characters.translate(None, _NEEDS_QUOTES.encode())) == len(characters):
        return text
    quoted = pc.replace_substring_regex(pc.replace_substring(text, '"', '""'), "(?s)^(.+)$", r'"\1"')
    return pc.if_else(to_arrow(matches(text, f"(?s).*[{_NEEDS_QUOTES}].*")), quoted, text)


def _characters(text: pa.StringArray) -> bytes:
    """All the strings, end to end."""
    _, offsets, data = text.buffers()
    if data is None or not len(text):
        return b""
    start, stop = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]]
    return bytes(data[start:stop].to_pybytes())


def _write_parquet(parts: Iterable[pa.Table], draft: Path, schema: pa.Schema) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(draft, schema) as writer:
        for part in parts:
            writer.write_table(part.cast(schema))
