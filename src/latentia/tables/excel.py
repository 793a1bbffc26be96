"""Writing a table as an Excel sheet, with each cell whole and all text as text."""

import io
import math
import tempfile
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from latentia.core.errors import InputError
from latentia.tables.arrays import is_text
from latentia.tables.output import value_as_text

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_576, 16_384, 32_767
_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


def check_room(path: str, n_rows: int, n_columns: int, cells: pa.Table | None = None) -> None:
    """Refuse a table that a sheet cannot hold."""
    texts = filter(is_text, cells.columns if cells else [])
    longest = max((pc.max(pc.utf8_length(text)).as_py() or 0 for text in texts), default=0)
    if n_rows >= MAX_ROWS or n_columns > MAX_COLUMNS or longest > MAX_CHARACTERS:
        raise _too_large(path)


def write_workbook(parts: Iterable[pa.Table], draft: Path, names: list[str], path: str) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    batches, n_rows = [], 0
    for part in parts:  # Gathered first, since writing a sheet is slow and refusing should not be.
        batches += part.to_batches(10_000)
        check_room(path, n_rows := n_rows + len(part), len(names), part)
    rows = (row for batch in batches for row in zip(*(own.to_pylist() for own in batch.columns), strict=True))
    # Packed in memory: an archive that a full disk interrupts would print a traceback when it is collected.
    packed, failure = io.BytesIO(), None
    with tempfile.TemporaryDirectory() as scratch:
        book = Workbook(packed, {"constant_memory": True, "use_zip64": True, "tmpdir": scratch})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        formats = {kind: book.add_format({"num_format": code}) for kind, code in _FORMATS.items()}
        # By default, text that looks like a formula or a link would be written as one.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for row, values in enumerate(chain([[name or None for name in names]], rows)):
            for column, value in enumerate(map(_for_sheet, values)):
                if value is not None and sheet.write(row, column, value, formats.get(type(value))):
                    raise _too_large(path)
        try:
            book.close()
        except FileCreateError as error:
            # Raised below, so that the broken archive is let go while its buffer is still open.
            failure = OSError(*error.args[0].args)
    if failure:
        raise failure
    draft.write_bytes(packed.getbuffer())


class _Exact(float):
    """XlsxWriter would keep 16 digits, and a float needs up to 17."""

    def __format__(self, spec: str) -> str:
        return repr(float(self))


def _for_sheet(value: object) -> object:
    """The value, as text if a sheet has no type that keeps it whole."""
    match value:
        case None | str() | bool():
            return value
        case float() if math.isfinite(value):
            return _Exact(value)
        case float() if math.isnan(value):
            return None
        case int() if abs(value) < 10**15:
            return value
        case Decimal() if Decimal(repr(float(value))) == value:
            return _Exact(value)
        case datetime() if value.year > 1900 and not value.tzinfo and not _has_fraction(value):
            return datetime.combine(value.date(), value.time())  # It may be of pandas' subclass.
        case date() if type(value) is date and value.year > 1900:
            return value
        case time() if not _has_fraction(value):
            return value
        case timedelta() if value >= timedelta() and not value % timedelta(milliseconds=1):
            return timedelta(seconds=value.total_seconds())
    return value_as_text(value)


def _has_fraction(value: datetime | time) -> bool:
    """Of a millisecond, which is all that a sheet keeps."""
    return bool(value.microsecond % 1000 or getattr(value, "nanosecond", 0))


def _too_large(path: str) -> InputError:
    return InputError(
        f"Cannot write {path}: a sheet holds at most {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns "
        f"and {MAX_CHARACTERS:,} characters in a cell. Write .csv or .parquet instead"
    )
