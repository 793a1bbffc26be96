"""A file's cells before they are interpreted, and the limits on their number."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np
import pyarrow as pa

from latentia.core.errors import InputError
from latentia.tables.layout import VALUE, Row, find_header

MAX_COLUMNS = 20_000
MAX_BYTES = 2_000_000_000  # Of text, or of what an archive unpacks to.


@dataclass
class Grid:
    """The rows below the header. Column names may still be empty or repeated."""

    cells: pa.Table
    lines: np.ndarray
    notes: list[str] = field(default_factory=list)
    unit: str = "row"
    stored: bool = False  # The format records names and types, so there is no layout to find.
    plain: bool = True  # 1.234 is a fraction, unless another column says otherwise.


def check_width(width: int, name: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds over {MAX_BYTES / 1e9:g} GB of text. Save it as Parquet instead")


def split_head(
    head: Sequence[Row], lines: Sequence[int], name: str, unit: str
) -> tuple[list[str], int, list[str]]:
    """The column names, the index of the first row of data, and notes on what is above it."""
    if not any(map(any, head)):
        raise InputError(f"{name} is empty")
    check_width(max(map(len, head)), name)
    header, start = find_header(head)
    above = [index for index in range(start) if index != header and any(head[index])]
    notes = skipped(
        [head[index] for index in above], [lines[index] for index in above], unit, "above the data"
    )
    if header is None:
        return (
            [""] * max(map(len, head[start:])),
            start,
            [*notes, "Found no header: the columns are x0, x1, ..."],
        )
    names = list(head[header])
    if any(map(VALUE.fullmatch, names)):
        notes.append(f"Took {unit} {lines[header]} as the header, though it holds numbers or dates.")
    return names, start, notes


def skipped(rows: Sequence[Row], lines: Sequence[int], unit: str, why: str) -> list[str]:
    """A note on rows that were left out, if there are any."""
    if not len(lines):
        return []
    which = f"{unit} {lines[0]}" if len(lines) == 1 else f"{len(lines):,} {unit}s from {unit} {lines[0]}"
    shown = ", ".join(filter(None, rows[0])) if rows else ""
    return [f"Skipped {which} ({why}){f': {shown[:60]!r}' if shown else ''}."]


def from_rows(rows: Iterable[tuple[int, Row]], names: list[str], name: str, unit: str) -> Grid:
    """Gather numbered rows of any length."""
    kept, lines, short = [], [], []
    for line, row in rows:
        if "".join(row[len(names) :]).strip():
            raise InputError(
                f"{name}, {unit} {line}: {len(row)} cells, but the header has {len(names)}. "
                "Name every column, and put quotes around cells that hold the separator"
            )
        if len(names) == 1 or len(row) > 1 or "".join(row).strip():
            kept.append(row)
            lines.append(line)
        if 1 < len(row) < len(names) and any(names[len(row) :]):
            short.append(line)
    columns = list(zip_longest(names, *kept))[: len(names)]
    cells = [pa.array([cell or None for cell in column[1:]], pa.string()) for column in columns]
    notes = (
        [f"Took the cells that {unit} {short[0]} lacks as blank (short {unit}s: {len(short):,})."]
        if short
        else []
    )
    return Grid(pa.table(cells, names=names), np.array(lines, int), notes, unit)
