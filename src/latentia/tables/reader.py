"""From a file to a typed table, with an account of what was skipped or unclear."""

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from latentia.core.errors import InputError
from latentia.tables import dates, layout, numbers
from latentia.tables.arrays import Cells, to_arrow
from latentia.tables.columns import Column, read_stored, read_text, tidy
from latentia.tables.formats import read_grid
from latentia.tables.grid import Grid, skipped


@dataclass(frozen=True)
class Table:
    """`frame` and `original` have the same rows and column names."""

    frame: pa.Table  # int64, float64, timestamps and trimmed strings. Blanks are null.
    original: pa.Table  # For writing back: text wherever a type would lose something, as of 007.
    verbatim: pa.Table  # For writing back as text: plain numbers keep their digits too, as in 1.10.
    lines: np.ndarray  # Each row's line or row number in the file.
    notes: tuple[str, ...]  # What was skipped or assumed.
    problems: dict[str, str]  # Why a column of mostly numbers or dates was left as strings.


def read_table(
    path: str,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    text_columns: Collection[str] = (),
) -> Table:
    """Read CSV, TSV, gzip, Excel, Parquet or .npy, from a file or from standard input as "-"."""
    _check_conventions(decimal, dates)
    name = "standard input" if path == "-" else os.fspath(path)
    grid = read_grid(path, name, encoding, sheet, decimal)
    if not grid.stored:
        _trim(grid)
    if not grid.cells.num_rows or not grid.cells.num_columns:
        raise InputError(f"{name} has no rows of data")
    names = _distinct_names(grid)
    columns = _read_columns(grid, [column in text_columns for column in names], decimal, dates)
    problems = {}
    for column, read, cells in zip(names, columns, grid.cells.columns, strict=True):
        if read.problem:
            row, reason = read.problem
            cell = str(cells[row]).strip()[:60]
            problems[column] = f"{name}, {grid.unit} {grid.lines[row]}, column {column!r}: {cell!r} {reason}"
        if read.merged:
            grid.notes.append(f"Merged like spellings in column {column!r}, reading {read.merged}.")
    frame = pa.table([read.values for read in columns], names=names)
    kept = [
        read.values if read.faithful and not grid.stored else cells
        for read, cells in zip(columns, grid.cells.columns, strict=True)
    ]
    as_read = [
        cells if read.is_plain else own
        for read, cells, own in zip(columns, grid.cells.columns, kept, strict=True)
    ]
    if not grid.stored:
        _drop_totals(grid, frame)
    count = len(grid.lines)
    return Table(
        frame[:count],
        pa.table(kept, names=names)[:count],
        pa.table(as_read, names=names)[:count],
        grid.lines,
        tuple(grid.notes),
        problems,
    )


def _check_conventions(decimal: str | None, order: str | None) -> None:
    if decimal not in (None, *numbers.THOUSANDS):
        raise InputError(f"--decimal is . or , and not {decimal!r}")
    if order not in (None, *dates.ORDERS):
        raise InputError(f"--dates is dmy or mdy, and not {order!r}")


def _trim(grid: Grid) -> None:
    """Drop blank rows, footnotes, and columns with neither a name nor a value."""
    blank = layout.find_blank_rows(grid.cells)
    if blank.any():
        grid.notes += skipped([], grid.lines[blank].tolist(), grid.unit, "blank")
        grid.cells, grid.lines = grid.cells.filter(to_arrow(~blank)), grid.lines[~blank]
    if len(grid.lines):
        _drop_last(
            grid, layout.count_footnotes(_tail(grid), grid.lines[-layout.TAIL :].tolist()), "below the data"
        )
    columns = zip(grid.cells.column_names, grid.cells.columns, strict=True)
    used = [
        place for place, (name, cells) in enumerate(columns) if name or tidy(cells).null_count < len(cells)
    ]
    grid.cells = grid.cells.select(used)


def _drop_totals(grid: Grid, frame: pa.Table) -> None:
    tail = _tail(grid)
    count = layout.count_totals(frame, tail)
    _drop_last(grid, count, "totals")
    if not count and (label := layout.total_label(tail[-1])):
        grid.notes.append(f"Kept {grid.unit} {grid.lines[-1]} ({label!r}): it does not total the rows above.")


def _tail(grid: Grid) -> list[layout.Row]:
    columns = (cells[-layout.TAIL :].to_pylist() for cells in grid.cells.columns)
    return [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]


def _drop_last(grid: Grid, count: int, why: str) -> None:
    if count:
        grid.notes += skipped(_tail(grid)[-count:], grid.lines[-count:].tolist(), grid.unit, why)
        grid.cells, grid.lines = grid.cells[:-count], grid.lines[:-count]


def _distinct_names(grid: Grid) -> list[str]:
    given = [" ".join(name.split()) for name in grid.cells.column_names]
    taken, names = set(given), {}
    for place, name in enumerate(given):
        unique, copy = name or f"x{place}", 1
        while unique in names or (unique != name and unique in taken):
            copy += 1
            unique = f"{name or f'x{place}'}_{copy}"
        names[unique] = name
    if renamed := [unique for unique, name in names.items() if name and unique != name]:
        grid.notes.append(f"Numbered the columns whose names repeat, as {renamed[0]!r}.")
    return list(names)


def _read_columns(grid: Grid, as_text: list[bool], decimal: str | None, order: str | None) -> list[Column]:
    """Type each column. One that reads in two ways follows the others, if they agree."""

    def read(cells: Cells, textual: bool, plain: bool) -> Column:
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if (text := _text_of(cells, textual)) is None:
            return read_stored(cells)
        if textual:
            return Column(tidy(text))
        return read_text(text, decimal, order, plain)

    def read_all(plain: bool) -> list[Column]:
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return list(pool.map(read, grid.cells.columns, as_text, [plain] * len(as_text)))

    columns = read_all(plain=decimal == "." or (grid.plain and not decimal))
    proven = {column.convention for column in columns}
    if grid.plain and not decimal and "," in proven:
        # The separator suggests decimal points and a column has commas, so 1.234 could be either.
        columns, proven = read_all(plain=False), proven | {"."}
    return [_settle(column, proven) for column in columns]


def _settle(column: Column, proven: set[str | None]) -> Column:
    agreed = [reading for convention, reading in column.readings.items() if convention in proven]
    return agreed[0] if len(agreed) == 1 else column


def _text_of(cells: Cells, wanted: bool) -> Cells | None:
    """The cells as strings, unless they are of a type with a meaning of its own."""
    kind = cells.type
    measures = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal)
    if not wanted and any(is_measure(kind) for is_measure in measures) and not pa.types.is_time(kind):
        return None
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        return None
