"""Opening a file by what it holds, whatever its name."""

import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from latentia.core.errors import InputError
from latentia.tables import json_lines
from latentia.tables.arrays import to_arrow, without_polars_types
from latentia.tables.delimited import read_delimited
from latentia.tables.encoding import decode
from latentia.tables.grid import Grid, check_size, check_width
from latentia.tables.index import range_index, with_index_field
from latentia.tables.labelled import read_labelled

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1\x15",
    "feather": rb"ARROW1\0\0|\xff\xff\xff\xff",
    "numpy": rb"\x93NUMPY",
    "spss": rb"\$FL[23]",
    "stata": rb"<stata_dta>|[h-s][\x01\x02]\x01",
}


def read_grid(path: str, name: str, encoding: str | None, sheet: str | None, header: range | None) -> Grid:
    try:
        if os.path.isdir(path):
            return _read_parquet(Path(path), name)
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            # Only an ordinary file can be read twice. A pipe may claim to be seekable, as on Windows.
            stream = file if path != "-" and os.path.isfile(path) else _in_memory(file, name)
            if _format_of(stream) == "gzip":
                stream = _in_memory(gzip.GzipFile(fileobj=stream), name)
            kind = _format_of(stream)
            if sheet is not None and kind != "workbook":
                raise InputError(f"{name} is not a workbook, so --sheet does not apply")
            if header is not None and kind not in ("workbook", "text"):
                raise InputError(f"{name} records its columns' names, so --header does not apply")
            match kind:
                case "workbook":
                    from latentia.tables.workbook import read_workbook

                    return read_workbook(stream, name, sheet, header)
                case "spss" | "stata":
                    return read_labelled(stream, name, kind == "spss", encoding)
                case "parquet":
                    return _read_parquet(Path(path) if stream is file else pa.py_buffer(stream.read()), name)
                case "feather":
                    return Grid.stored(_read_feather(stream), name)
                case "numpy":
                    return Grid.stored(_read_numpy(stream, name), name)
            return _read_text(stream, name, encoding, header)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {name}: {reason}") from None


def _format_of(stream: BinaryIO) -> str:
    start = stream.read(16)
    stream.seek(0)
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start)), "text")


def _in_memory(stream: io.BufferedIOBase, name: str) -> BinaryIO:
    copy = io.BytesIO()
    while block := stream.read(1 << 24):
        check_size(copy.tell() + len(block), name)
        copy.write(block)
    copy.seek(0)
    return copy


def _read_text(stream: BinaryIO, name: str, encoding: str | None, header: range | None) -> Grid:
    check_size(stream.seek(0, os.SEEK_END), name)
    stream.seek(0)
    text = decode(stream.read(), name, encoding)
    if json_lines.is_json(text):
        return Grid.stored(json_lines.read(text, name), name)
    return read_delimited(text, name, header)


def _read_parquet(source: Path | pa.Buffer, name: str) -> Grid:
    from latentia.tables.parquet import ParquetTable

    table = ParquetTable([source], name)
    check_width(len(table.schema), name)
    return Grid.stored(table.read(), name)


def _read_feather(stream: BinaryIO) -> pa.Table:
    data = pa.py_buffer(stream.read())
    table = (pa.ipc.open_file if data[:1].to_pybytes() == b"A" else pa.ipc.open_stream)(data).read_all()
    table.validate(full=True)  # Its offsets are used as they stand.
    table = table.cast(without_polars_types(table.schema))
    if index := range_index(table.schema, len(table)):
        name, values = index
        if index != (None, range(len(table))):
            columns = [*table.columns, to_arrow(np.arange(values.start, values.stop, values.step))]
            return pa.table(columns, schema=with_index_field(table.schema, name))
    return table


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
