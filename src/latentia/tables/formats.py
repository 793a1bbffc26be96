"""Opening a file by what it holds, whatever its name."""

import gzip
import io
import os
import sys
import unicodedata
import zipfile
import zlib
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from latentia.core.errors import InputError
from latentia.tables.arrays import to_arrow
from latentia.tables.delimited import read_delimited
from latentia.tables.encoding import decode
from latentia.tables.grid import Grid, check_size, check_width, from_rows, split_head
from latentia.tables.layout import first_rows
from latentia.tables.parquet import open_dataset


def read_grid(path: str, name: str, encoding: str | None, sheet: str | None, decimal: str | None) -> Grid:
    try:
        if os.path.isdir(path):
            cells = open_dataset([Path(path)]).to_table()
            check_width(cells.num_columns, name)
            return Grid(cells, np.arange(1, len(cells) + 1), stored=True)
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            stream = file if file.seekable() else _in_memory(file, name)
            if _starts(stream, b"\x1f\x8b"):
                stream = _in_memory(gzip.GzipFile(fileobj=stream), name)
            if _starts(stream, b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                return _read_workbook(stream, name, sheet, decimal)
            if sheet is not None:
                raise InputError(f"{name} is not a workbook, so --sheet does not apply")
            if _starts(stream, b"PAR1\x15", b"\x93NUMPY"):
                cells = _read_parquet(stream, name) if _starts(stream, b"PAR1") else _read_numpy(stream, name)
                return Grid(cells, np.arange(1, len(cells) + 1), stored=True)
            check_size(stream.seek(0, os.SEEK_END), name)
            stream.seek(0)
            return read_delimited(decode(stream.read(), name, encoding), name)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {name}: {reason}") from None


def _starts(stream: BinaryIO, *signatures: bytes) -> bool:
    start = stream.read(8)
    stream.seek(0)
    return start.startswith(signatures)


def _in_memory(stream: io.BufferedIOBase, name: str) -> BinaryIO:
    copy = io.BytesIO()
    while block := stream.read(1 << 24):
        check_size(copy.tell() + len(block), name)
        copy.write(block)
    copy.seek(0)
    return copy


def _read_parquet(stream: BinaryIO, name: str) -> pa.Table:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream)
    check_width(len(file.schema_arrow), name)
    table = file.read()
    # pandas stores an unnamed index as a column.
    return table.drop_columns([column for column in table.column_names if column == "__index_level_0__"])


def _read_numpy(stream: BinaryIO, name: str) -> pa.Table:
    try:
        array = np.load(stream, allow_pickle=False)
    except (ValueError, MemoryError):
        raise InputError(f"Cannot read {name}: it is damaged, too large, or holds Python objects") from None
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise InputError(
            f"{name} holds {array.dtype} of shape {array.shape}, not rows and columns of numbers"
        )
    columns = np.atleast_2d(array.T)
    check_width(len(columns), name)
    return pa.table([to_arrow(column) for column in columns], names=[""] * len(columns))


def _read_workbook(stream: BinaryIO, name: str, sheet: str | None, decimal: str | None) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    if _starts(stream, b"PK"):
        check_size(sum(member.file_size for member in zipfile.ZipFile(stream).infolist()), name)
        stream.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(stream)
        titles = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{name} has no sheet {sheet!r}. Its sheets are {', '.join(book.sheet_names)}")
        wanted = titles if sheet is None else [sheet]
        sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in wanted)
        if (chosen := next((each for each in sheets if each.height), None)) is None:
            raise InputError(f"{name} is empty")
        values = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise InputError(f"Cannot read {name} as a workbook: {error}") from None
    margin = chosen.start[1] if chosen.start else 0
    rows = [[_as_text(value, decimal) for value in row[margin:]] for row in values]
    lines = range(1, len(rows) + 1)
    names, start, notes = split_head(first_rows(rows), lines, name, "row")
    grid = from_rows(zip(lines[start:], rows[start:], strict=True), names, name, "row")
    if sheet is None and len(titles) > 1:
        notes.insert(0, f"Read the sheet {chosen.name!r}, of {', '.join(titles)}. --sheet picks another.")
    grid.notes += notes
    return grid


def _as_text(value: object, decimal: str | None) -> str:
    """A sheet mixes numbers with numbers typed as text, so all are read as if from a CSV file."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal or ".")
    # An error cell's value is its text, such as #DIV/0!.
    return unicodedata.normalize("NFC", str(getattr(value, "value", value)))
