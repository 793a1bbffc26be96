"""Writing results, whole or not at all, in a form that is safe to open in a spreadsheet."""

import codecs
import csv
import gzip
import io
import math
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from datetime import date
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from latentia.core.errors import InputError
from latentia.core.files import replacing
from latentia.tables import numbers
from latentia.tables.arrays import Cells, matches, to_arrow
from latentia.tables.delimited import FORMULA

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
UNSAFE = f"(?i)^(?!{NUMBER}$)(?={FORMULA})"


def check_table_suffix(path: str) -> None:
    if path != "-" and not os.fspath(path).lower().endswith(SUFFIXES):
        raise InputError(f"Cannot write a table to {path}: end its name with one of {', '.join(SUFFIXES)}")


def check_outputs(outputs: Iterable[str], inputs: Iterable[str]) -> None:
    """Refuse, before any work is done, outputs that would destroy something or cannot be made."""
    inputs = list(inputs)
    taken = {_identity("/dev/stdin" if path == "-" else path): f"the input {path}" for path in inputs}
    folders = [Path(path).resolve() for path in inputs if os.path.isdir(path)]
    for path in outputs:
        identity, place = _identity(path), Path(path).resolve()
        if identity in taken:
            raise InputError(f"Cannot write {path}: it is also {taken[identity]}. Choose another name")
        if any(place.is_relative_to(folder) for folder in folders):
            raise InputError(
                f"Cannot write {path} inside the input folder: the next run would read it as data"
            )
        if not place.parent.is_dir():
            raise InputError(f"Cannot write {path}: its folder does not exist")
        if os.path.isdir(path):
            raise InputError(f"Cannot write {path}: it is a folder")
        taken[identity] = "another output"


def write_table(parts: Iterable[pa.Table], path: str) -> None:
    """Write the parts, which share their columns, in order. "-" is CSV on standard output."""
    check_table_suffix(path)
    remaining = iter(parts)
    if (first := next(remaining, None)) is None:
        raise InputError(f"There is nothing to write to {path}")
    parts = chain([first], remaining)
    name = os.fspath(path).lower()
    if path == "-":
        with tempfile.TemporaryFile() as body:
            _write_delimited(parts, body, ",")
            sys.stdout.flush()
            shutil.copyfileobj(body, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        return
    with replacing(path) as draft:
        if name.endswith(".parquet"):
            _write_parquet(parts, draft, first.schema)
        elif name.endswith(".xlsx"):
            _write_workbook(parts, draft, first.column_names, path)
        else:
            # Excel needs a byte-order mark to see UTF-8, and only the last part settles whether to add it.
            with tempfile.TemporaryFile(dir=draft.parent) as body, draft.open("wb") as file:
                is_ascii = _write_delimited(parts, body, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")
                with (
                    gzip.GzipFile("", "wb", 6, file, 0)
                    if name.endswith(".gz")
                    else nullcontext(file) as target
                ):
                    target.write(b"" if is_ascii else codecs.BOM_UTF8)
                    shutil.copyfileobj(body, target)


def _identity(path: str) -> tuple[int, int] | str:
    try:
        status = os.stat(path)
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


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
            header = io.StringIO()
            csv.writer(header, delimiter=separator).writerow(
                re.sub(UNSAFE, "'", name) for name in part.column_names
            )
            yield header.getvalue().removesuffix("\r\n").encode() + b"\n"
        columns = [_for_text(cells) for cells in part.columns]
        # Arrow quotes every string or none.
        special = any(
            cells.type == pa.string() and matches(cells, '(?s).*[",;|\t\r\n].*').any() for cells in columns
        )
        quoting = "needed" if special else "none"
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        for batch in pa.table(columns, names=part.column_names).to_batches(100_000):
            block = io.BytesIO()
            pyarrow.csv.write_csv(batch, block, options)
            yield block.getvalue()


def _for_text(cells: Cells) -> Cells:
    if pa.types.is_integer(cells.type) or pa.types.is_decimal(cells.type):
        return cells
    if pa.types.is_floating(cells.type):
        return numbers.without_nan(cells.cast(pa.float64()) if cells.type == pa.float16() else cells)
    text = _as_strings(cells)
    if pa.types.is_timestamp(cells.type):
        text = pc.replace_substring_regex(text, r"\.0+($|[-+Z])", r"\1")
        return (
            pc.utf8_slice_codeunits(text, 0, 10) if matches(text.drop_null(), ".* 00:00:00").all() else text
        )
    risky = matches(text, f"(?s){FORMULA}.*")
    if risky.any():
        guarded = pc.utf8_replace_slice(text, 0, 0, "'")
        return pc.if_else(to_arrow(risky & ~matches(text, NUMBER)), guarded, text)
    return text


def _as_strings(cells: Cells) -> Cells:
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:  # Lists and raw bytes, carried over from Parquet.
        return pa.array([None if value is None else str(value) for value in cells.to_pylist()], pa.string())


def _write_parquet(parts: Iterable[pa.Table], draft: Path, schema: pa.Schema) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(draft, schema) as writer:
        for part in parts:
            writer.write_table(part.cast(schema))


def _write_workbook(parts: Iterable[pa.Table], draft: Path, names: list[str], path: str) -> None:
    from xlsxwriter import Workbook

    too_large = InputError(
        f"Cannot write {path}: a sheet holds at most {EXCEL_ROWS:,} rows, {EXCEL_COLUMNS:,} columns "
        f"and {EXCEL_CHARACTERS:,} characters in a cell. Write .csv or .parquet instead"
    )
    batches, count = [], 1
    for part in parts:  # Gathered first, since writing a sheet is slow and refusing should not be.
        batches += part.to_batches(10_000)
        if (count := count + len(part)) > EXCEL_ROWS:
            raise too_large
    rows = (
        row for batch in batches for row in zip(*(cells.to_pylist() for cells in batch.columns), strict=True)
    )
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss", "use_zip64": True}
    with Workbook(draft, options) as book:
        sheet = book.add_worksheet()
        # By default, text that looks like a formula or a link would be written as one.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.freeze_panes(1, 0)
        for index, row in enumerate(chain([names], rows)):
            if sheet.write_row(index, 0, map(_for_workbook, row)):
                raise too_large


def _for_workbook(value: object) -> object:
    """The value, as text if a sheet has no type that keeps it whole."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, int):
        return value if abs(value) < 10**15 else str(value)
    if isinstance(value, date):
        return value if value.year > 1900 and not getattr(value, "tzinfo", None) else value.isoformat()
    return value if value is None or isinstance(value, float) else str(value)
