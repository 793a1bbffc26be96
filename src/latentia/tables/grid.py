"""A file's cells before they are interpreted, and the limits on their number."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest

import numpy as np
import pyarrow as pa

from latentia.core.errors import InputError
from latentia.tables.arrays import from_strings, to_arrow
from latentia.tables.header import Header, find_header, given_header
from latentia.tables.layout import Row, kind_of

MAX_COLUMNS = 20_000
MAX_BYTES = 2_000_000_000  # Of text, or of what an archive unpacks to.


@dataclass
class Grid:
    """The rows below the header. Column names may still be empty or repeated."""

    cells: pa.Table
    lines: np.ndarray
    notes: list[str] = field(default_factory=list)
    unit: str = "row"
    original: pa.Table | None = None  # The cells in their types, if the format records names and types.
    sheet_values: np.ndarray | None = None  # For a sheet, each cell's own value. `cells` has them as text.
    n_index: int = 0  # How many of the first columns are an index.
    plain: bool = True  # 1.234 is a fraction, unless another column says otherwise.
    na_is_blank: bool = False  # Its quotes show that NA is no word.
    labels: Mapping[str, Mapping[object, str]] = field(default_factory=dict)  # By column, and then by code.

    @classmethod
    def stored(cls, cells: pa.Table, name: str) -> "Grid":
        check_width(cells.num_columns, name)
        return cls(cells, np.arange(1, len(cells) + 1), original=cells)

    @property
    def is_untyped(self) -> bool:
        return self.original is None and self.sheet_values is None

    def keep_rows(self, rows: slice | np.ndarray) -> None:
        self.cells = self.cells[rows] if isinstance(rows, slice) else self.cells.filter(to_arrow(rows))
        self.lines = self.lines[rows]
        if self.sheet_values is not None:
            self.sheet_values = self.sheet_values[rows]

    def keep_columns(self, places: list[int]) -> None:
        self.cells = self.cells.select(places)
        self.n_index = sum(place < self.n_index for place in places)
        if self.sheet_values is not None:
            self.sheet_values = self.sheet_values[:, places]


def check_width(width: int, name: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds over {MAX_BYTES / 1e9:g} GB of text. Save it as Parquet instead")


def split_head(
    head: Sequence[Row], lines: Sequence[int], name: str, unit: str, given: range | None
) -> tuple[Header, list[str]]:
    """The header, which is on the `given` lines if there are any, and notes on what is above the data."""
    if not any(cell.strip() for row in head for cell in row):
        raise InputError(f"{name} is empty")
    check_width(max(map(len, head)), name)
    if given is None:
        header = find_header(head)
    else:
        rows = [row for row in range(len(head)) if lines[row] in given]
        if given and not any(any(head[row]) for row in rows):
            raise InputError(
                f"--header names {unit} {given[0]}, which is empty or not near the top of {name}"
            )
        header = given_header(head, rows, rows[-1] + 1 if rows else 0)
    if header.doubtful is not None:
        first, line = lines[header.rows[0]], lines[header.doubtful]
        choices = f"{line} or --header none" if line <= first else f"{first}-{line} or --header {first}"
        raise InputError(
            f"{name}, {unit} {line}: {_shown(head[header.doubtful])} could be the header or a row of data. "
            f"Say which with --header {choices}"
        )
    above = [row for row in range(header.start) if row not in header.rows and "".join(head[row]).strip()]
    notes = skipped([head[row] for row in above], [lines[row] for row in above], unit, "above the data")
    if given is not None:
        return header, notes
    if not header.rows:
        notes.append("Found no header: the columns are x0, x1, ...")
    elif len(header.rows) > 1:
        notes.append(
            f"Joined {unit}s {lines[header.rows[0]]} to {lines[header.rows[-1]]} into the columns' names."
        )
    elif any(kind_of(cell.strip()) in ("number", "date") for cell in header.names):
        notes.append(f"Took {unit} {lines[header.rows[0]]} as the header, though it holds numbers or dates.")
    return header, notes


def count_index(header: Header) -> int:
    """pandas and R write an index first, without a name."""
    unnamed = len(list(takewhile(lambda name: not name.strip(), header.names)))
    return max(header.n_index, unnamed if unnamed < len(header.names) else 0)


def skipped(rows: Sequence[Row], lines: Sequence[int], unit: str, why: str) -> list[str]:
    """A note on rows that were left out, if there are any."""
    if not len(lines):
        return []
    which = f"{unit} {lines[0]}" if len(lines) == 1 else f"{len(lines):,} {unit}s from {unit} {lines[0]}"
    return [f"Skipped {which} ({why}){f': {_shown(rows[0])}' if rows and any(rows[0]) else ''}."]


def gather(
    rows: Iterable[tuple[int, Row]], names: list[str], name: str, unit: str
) -> tuple[pa.Table, np.ndarray, list[int]]:
    """Numbered rows of any length as a table, with their lines, and the lines of those that are short."""
    kept, lines, short = [], [], []
    for line, row in rows:
        if len(row) > len(names) and "".join(row[len(names) :]).strip():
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
    return (
        pa.table([from_strings(column[1:]) for column in columns], names=names),
        np.array(lines, int),
        short,
    )


def _shown(row: Row) -> str:
    return repr(", ".join(cell.strip() for cell in row if cell.strip())[:60])
