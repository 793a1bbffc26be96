"""From a file to a typed table, with an account of what was skipped or unclear."""

import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa

from latentia.core.documentation import documented
from latentia.core.errors import InputError
from latentia.core.threads import map_threads
from latentia.tables import dates, formulas, index, layout, missing, numbers, periods
from latentia.tables.arrays import Cells, decoded, from_strings, from_values, is_text
from latentia.tables.columns import Column, read_stored, read_text, tidy
from latentia.tables.formats import read_grid
from latentia.tables.grid import Grid, skipped
from latentia.tables.labelled import apply_labels
from latentia.tables.missing import Codes, SuspectWarning


@dataclass(frozen=True)
class Table:
    """What `read_table` found. Give its `frame` to a model.

    Attributes
    ----------
    values : pyarrow.Table
        Numbers, timestamps and trimmed words, under distinct names. Blanks are null.
    original : pyarrow.Table
        The same rows and columns, with the names and the cells as the file holds them.
    is_untyped : bool
        Whether `original` is the text of a text file.
    is_plain : bool
        Whether 1.234 is a fraction there, unless a column shows otherwise.
    lines, unit : ndarray of shape (n_rows,), str
        Each row's number in the file, and what those count: "line" or "row".
    notes : tuple of str
        What was skipped or assumed.
    problems : dict
        By column: a cell that is unclear, and what to do about it.
    dates, durations : frozenset of str
        The columns of dates, with or without a problem, and those of cells such as 12:05.
    spellers : dict
        By column: a function that writes new numbers as the column would.

    Examples
    --------
    >>> from pathlib import Path
    >>> from latentia.tables import read_table
    >>> _ = Path("sales.csv").write_text("shop,price\\nA,$12\\nB,$7\\n")
    >>> table = read_table("sales.csv")
    >>> table.original["price"].to_pylist(), table.lines.tolist()
    (['$12', '$7'], [2, 3])
    """

    values: pa.Table
    original: pa.Table
    is_untyped: bool
    is_plain: bool
    lines: np.ndarray
    unit: str
    notes: tuple[str, ...]
    problems: dict[str, str]
    dates: frozenset[str]
    durations: frozenset[str]
    spellers: dict[str, Callable[[pa.Array], pa.Array]]

    @property
    def frame(self) -> pa.Table:
        """The values, without the column in which pandas or Dask stored an unnamed index."""
        return self.values.select(
            [name for name in self.values.column_names if not index.STORED_NAME.fullmatch(name)]
        )


@documented()
def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    header: int | str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    missing: Collection[str | float] | float = (),
    not_missing: Collection[str | float] | float = (),
    text_columns: Collection[str] = (),
    labelled: Collection[str] | None = None,
) -> Table:
    """Read a table in any of the command's formats, with the command's options.

    Titles, footnotes and totals are skipped, and noted. A cell that may be a code for a missing value
    gives a `FitWarning`.

    Parameters
    ----------
    path : path
        Delimited text, a workbook, Parquet, Feather, JSON Lines, Stata, SPSS or `.npy`, perhaps gzipped.
        The content decides, not the name. "-" is standard input.
    encoding : str
        A text file's. By default it is recognised or guessed.
    sheet : str
        A workbook's sheet. By default it is the first visible one with a table.
    header : int or str
        The line of names, counted from 1; several, such as "1-2"; or "none". By default it is looked for.
    decimal : {".", ","}
        The decimal mark, where the cells leave it open.
    dates : {"dmy", "mdy", "ymd"}
        The order of a date's parts, where the cells leave it open.
    missing : collection of str or float
        Cells to read as blanks, such as -999. "age=99" applies to one column.
    not_missing : collection of str or float
        Cells that look like such codes, but are values.
    text_columns : collection of str
        Columns that are never read as numbers or dates.
    labelled : collection of str
        The Stata or SPSS columns to read as their labels. By default, those where every value has one.

    Returns
    -------
    Table
        Its `frame` is the Arrow table. `notes` and `problems` say what was skipped or is unclear.

    Examples
    --------
    >>> from pathlib import Path
    >>> from latentia.tables import read_table
    >>> _ = Path("sales.csv").write_text("shop;price\\nA;1.203,5\\nB;-999\\nC;7,25\\n")
    >>> read_table("sales.csv", missing=[-999]).frame.to_pydict()
    {'shop': ['A', 'B', 'C'], 'price': [1203.5, None, 7.25]}
    """
    _check_conventions(decimal, dates)
    name = "standard input" if path == "-" else os.fspath(path)
    grid = read_grid(os.fspath(path), name, encoding, sheet, _header_lines(header))
    if grid.original is None:
        _trim(grid)
    if not grid.cells.num_rows or not grid.cells.num_columns:
        raise InputError(f"{name} has no rows of data")
    names = _distinct_names(grid)
    blank, accepted = Codes(missing, names, "--missing"), Codes(not_missing, names, "--not-missing")
    apply_labels(grid, names, blank, labelled)
    columns = _read_columns(grid, names, text_columns, blank, decimal, dates)
    if grid.original is None:
        _drop_totals(grid, pa.table([column.values for column in columns], names=names))
    columns = _settle_missing(grid, names, [_cut(column, len(grid.lines)) for column in columns], accepted)
    problems = {}
    for title, column, cells in zip(names, columns, grid.cells.columns, strict=True):
        if column.problem:
            row, reason = column.problem
            cell = str(cells[row]).strip()[:60]
            problems[title] = f"{name}, {grid.unit} {grid.lines[row]}, column {title!r}: {cell!r} {reason}"
            if (
                row == 0
                and grid.original is None
                and layout.kind_of(cell) == "word"
                and not column.is_suspect
            ):
                problems[title] += f". If the {grid.unit} belongs to the header, say so with --header"
        if column.is_suspect:
            warnings.warn(problems[title], SuspectWarning, stacklevel=2)
        grid.notes += [note.replace("{}", repr(title), 1) for note in column.notes]
    listed = index.index_names(grid.cells.schema)
    is_index = [place < grid.n_index or own in listed for place, own in enumerate(grid.cells.column_names)]
    return Table(
        index.marked(pa.table([column.values for column in columns], names=names), is_index),
        _original(grid),
        grid.is_untyped,
        grid.plain,
        grid.lines,
        grid.unit,
        tuple(grid.notes),
        problems,
        frozenset(title for title, column in zip(names, columns, strict=True) if column.holds_dates),
        frozenset(title for title, column in zip(names, columns, strict=True) if column.holds_durations),
        {title: column.spell for title, column in zip(names, columns, strict=True)},
    )


def _check_conventions(decimal: str | None, order: str | None) -> None:
    if decimal not in (None, *numbers.THOUSANDS):
        raise InputError(f"--decimal is . or , and not {decimal!r}")
    if order not in (None, *dates.ORDERS):
        raise InputError(f"--dates is dmy, mdy or ymd, and not {order!r}")


def _header_lines(header: int | str | None) -> range | None:
    if header is None or str(header).lower() == "none":
        return None if header is None else range(0)
    found = re.fullmatch(r"([1-9][0-9]{0,8})(?:-([0-9]{1,9}))?", str(header))
    if not found or int(found[2] or found[1]) < int(found[1]):
        raise InputError(f"--header is a line such as 1, lines such as 1-2, or none, and not {header!r}")
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def _original(grid: Grid) -> pa.Table:
    if grid.sheet_values is None:
        return grid.cells if grid.original is None else grid.original
    return pa.table(
        [from_values(values.tolist()) for values in grid.sheet_values.T], names=grid.cells.column_names
    )


def _trim(grid: Grid) -> None:
    """Drop blank rows, footnotes, and columns with neither a name nor a value."""
    blank = layout.find_blank_rows(grid.cells)
    if blank.any():
        grid.notes += skipped([], grid.lines[blank].tolist(), grid.unit, "blank")
        grid.keep_rows(~blank)
    if len(grid.lines):
        _drop_last(
            grid, layout.count_footnotes(_tail(grid), grid.lines[-layout.TAIL :].tolist()), "below the data"
        )
    columns = zip(grid.cells.column_names, grid.cells.columns, strict=True)
    grid.keep_columns(
        [
            place
            for place, (name, cells) in enumerate(columns)
            if name.strip() or tidy(cells).null_count < len(cells)
        ]
    )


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
        grid.keep_rows(slice(len(grid.lines) - count))


def _cut(column: Column, n_rows: int) -> Column:
    is_gone = column.problem is not None and column.problem[0] >= n_rows
    return replace(column, values=column.values[:n_rows], problem=None if is_gone else column.problem)


def _distinct_names(grid: Grid) -> list[str]:
    given = [" ".join(unicodedata.normalize("NFC", name).split()) for name in grid.cells.column_names]
    given = [formulas.unguarded_name(name) for name in given]
    taken, names, copies = set(given), {}, Counter[str]()
    for place, name in enumerate(given):
        unique = stem = name or f"x{place}"
        while unique in names or (unique != name and unique in taken):
            copies[stem] += 1
            unique = f"{stem}_{copies[stem] + 1}"
        names[unique] = name
    if renamed := [unique for unique, name in names.items() if name and unique != name]:
        grid.notes.append(f"Numbered the columns whose names repeat, as {renamed[0]!r}.")
    return list(names)


def _read_columns(
    grid: Grid,
    names: list[str],
    text_columns: Collection[str],
    blank: Codes,
    decimal: str | None,
    order: str | None,
) -> list[Column]:
    """Type each column. One that reads in two ways follows the others, if they agree."""

    def read(place: int, plain: bool) -> Column:
        cells = periods.spelled(grid.cells.field(place), grid.cells[place])
        codes, textual = blank.of(names[place]), names[place] in text_columns
        if pa.types.is_dictionary(cells.type) and (textual or not _is_scale(cells.type)):
            cells = decoded(cells)
        if (text := _text_of(cells, textual)) is None:
            column = read_stored(cells)
        else:
            text = missing.without_codes(formulas.unguarded(text) if grid.is_untyped else text, codes)
            column = Column(tidy(text)) if textual else read_text(text, decimal, order, plain)
            may_be_numbers = not column.holds_dates and (column.problem or not is_text(column.values))
            if grid.sheet_values is not None and may_be_numbers:
                text = _with_unmistakable_numbers(text, grid.sheet_values[:, place])
                column = read_text(text, decimal, order, plain)
        return replace(column, values=missing.without_codes(column.values, codes))

    def read_all(plain: bool) -> list[Column]:
        return list(map_threads(partial(read, plain=plain), range(len(names))))

    columns = read_all(plain=decimal == "." or (grid.plain and not decimal))
    proven = {column.convention for column in columns}
    if grid.plain and not decimal and "," in proven:
        # The separator suggests decimal points and a column has commas, so 1.234 could be either.
        columns, proven = read_all(plain=False), proven | {"."}
    return [_settle(column, proven) for column in columns]


def _with_unmistakable_numbers(text: Cells, values: np.ndarray) -> Cells:
    """A sheet's own 1.125 as 1125e-3, which no choice of decimal mark changes."""

    def spelled(value: float) -> str:
        sign, digits, exponent = Decimal(repr(value)).as_tuple()
        return f"{'-' if sign else ''}{''.join(map(str, digits))}e{exponent}"

    pairs = zip(text.to_pylist(), values, strict=True)
    return from_strings(
        [spelled(value) if cell and isinstance(value, float) else cell for cell, value in pairs]
    )


def _settle(column: Column, proven: set[str | None]) -> Column:
    agreed = [reading for convention, reading in column.readings.items() if convention in proven]
    return agreed[0] if len(agreed) == 1 else column


def _settle_missing(grid: Grid, names: list[str], columns: list[Column], accepted: Codes) -> list[Column]:
    """Blank, keep or ask about each cell that looks like a code for a missing value."""
    pairs = zip(grid.cells.columns, columns, strict=True)
    blanks = {word for cells, column in pairs for word in missing.markers_in_use(cells, column.values)}
    return [
        missing.settled(column, blanks, accepted.of(name), grid.na_is_blank)
        for name, column in zip(names, columns, strict=True)
    ]


def _is_scale(kind: pa.DictionaryType) -> bool:
    """Whether the levels are words in an order that the file states."""
    return bool(kind.ordered and kind.value_type in (pa.string(), pa.large_string()))


def _text_of(cells: Cells, wanted: bool) -> Cells | None:
    """The cells as strings, unless they are of a type with a meaning of its own."""
    kind = cells.type
    measures = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal)
    if not wanted and any(is_measure(kind) for is_measure in measures):
        return None
    try:
        return None if pa.types.is_dictionary(kind) else cells.cast(pa.string())
    except pa.ArrowException:
        return None
