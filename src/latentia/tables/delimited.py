"""CSV and its relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.csv

from latentia.core.errors import InputError
from latentia.tables.grid import MAX_BYTES, Grid, count_index, gather, split_head
from latentia.tables.header import first_rows
from latentia.tables.layout import Row, kind_of
from latentia.tables.separators import LINE, Dialect, find_dialect

HEAD = 4_000_000  # Characters searched for the separator.
# Characters read at a time. Arrow reads a regular block on all cores; only an irregular one is slow.
BLOCK = 4_000_000


@dataclass
class _Cursor:
    """A place in the text, which reading moves on."""

    text: str
    name: str
    dialect: Dialect
    start: int
    end: int
    line: int = 1

    def rows(self, stop: int, strict: bool = True) -> Iterator[tuple[int, Row]]:
        """Each row that starts before `stop`, with its line."""
        separator, is_padded = self.dialect.separator, self.dialect.is_padded
        reader = csv.reader(self._lines(), delimiter=separator, skipinitialspace=is_padded, strict=strict)
        while self.start < stop:
            line = self.line
            try:
                row = next(reader)
            except csv.Error:
                raise InputError(
                    f"{self.name}, line {line}: a quote is not closed where its cell ends"
                ) from None
            yield line, row[:-1] if separator == " " and row[-1:] == [""] else row

    def regular_block(self, stop: int, names: list[str]) -> tuple[pa.Table, np.ndarray] | None:
        """The rows before `stop` and their lines, if each line is one whole row or is empty."""
        data, is_spaced = self.text[self.start : stop].encode(), self.dialect.separator == " "
        if (self.dialect.is_padded and not is_spaced) or data.startswith(b"\xef\xbb\xbf"):
            return None
        places = [str(place) for place in range(len(names))]
        try:
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=places, block_size=max(1 << 20, 4000 * len(names))),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.separator,
                    newlines_in_values=b'"' in data,
                    ignore_empty_lines=len(names) > 1,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(places, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lengths = _line_lengths(data)
        filled = np.flatnonzero(lengths) if len(names) > 1 else np.arange(len(lengths))
        is_open = data.count(b'"', -lengths[-1] - data.endswith(b"\n")) % 2
        if (
            len(filled) != len(cells)
            or is_open
            or (is_spaced and any(own.null_count for own in cells.columns))
        ):
            return None
        numbers = self.line + filled
        self.start, self.line = stop, self.line + len(lengths)
        return cells.rename_columns(names), numbers

    def pass_comments(self) -> None:
        """NumPy writes its header as comments. The last one names the columns, if it has a word for each."""
        if found := re.match(r"((?:#.*\n)*)(# ?)(.*\n)(?!#)(.*)", self.text[:HEAD]):
            below = found[4].split()
            has_names = len(found[3].split()) == len(below) and set(map(kind_of, below)) != {"word"}
            self.start = found.start(3 if has_names else 4)
            self.line += self.text.count("\n", 0, self.start)

    def block_end(self) -> int:
        line = LINE.match(self.text, self.start + BLOCK, self.end)
        return line.end() if line else self.end

    def _lines(self) -> Iterator[str]:
        for line in LINE.finditer(self.text, self.start, self.end):
            self.start, self.line = line.end(), self.line + 1
            yield line[0]


def read_delimited(text: str, name: str, header_lines: range | None) -> Grid:
    csv.field_size_limit(MAX_BYTES)
    declared = re.match(r'"?sep=([\t -!#-~])"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE)
    start = declared.end() if declared else 0
    dialect = find_dialect(text[start:HEAD], declared[1] if declared else None)
    end = len(text) - len(text[-HEAD:]) + len(text[-HEAD:].rstrip("\r\n\x1a"))
    cursor = _Cursor(text, name, dialect, start, end)
    is_spaced = dialect.separator == " "
    if is_spaced:
        cursor.pass_comments()

    head = first_rows(row for _, row in replace(cursor).rows(end, strict=False))
    lines = [line for line, _ in islice(replace(cursor).rows(end, strict=False), len(head))]
    if is_spaced and header_lines is None:
        head = _with_whole_titles(head, lines, name)
    head, has_row_names = _with_row_names(head, dialect, text.startswith('"'))
    header, notes = split_head(head, lines, name, "line", header_lines)
    for _ in islice(cursor.rows(end, strict=False), header.start):
        pass
    if len(header.names) > 1 and {len(row) for row in head[header.start :] if row} == {1}:
        raise InputError(f"{name}, line {cursor.line}: the rows are not separated as the header's names are")
    if is_spaced and len(header.names) == 2 and not text.startswith(('"', "#")):
        notes.append(
            "Split each line in two at its space. If it is one cell, add a first line sep=; to the file."
        )
    if has_row_names:
        notes.append("Took the first cell of each row for its name, since the header has one name too few.")
    first_lines = text[cursor.start : cursor.start + HEAD]

    tables: list[pa.Table] = []
    numbers, short = [], []
    while cursor.start < end or not tables:
        stop = cursor.block_end()
        block = cursor.regular_block(stop, header.names) if cursor.start < end else None
        rows = _unshifted(cursor.rows(stop), len(header.names), name) if is_spaced else cursor.rows(stop)
        cells, own_lines, own_short = (*block, []) if block else gather(rows, header.names, name, "line")
        tables.append(cells)
        numbers.append(own_lines)
        short += own_short
    if short:
        notes.append(f"Took the cells that line {short[0]} lacks as blank (short lines: {len(short):,}).")
    return Grid(
        pa.concat_tables(tables),
        np.concatenate(numbers),
        notes,
        "line",
        n_index=count_index(header),
        plain=dialect.separator != ";",  # Semicolons are the separator where the comma is the decimal mark.
        na_is_blank=_quotes_words(head[header.start :], first_lines) and '"NA"' not in text,
    )


def _line_lengths(data: bytes) -> np.ndarray:
    """Of lines that end in a line feed."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return np.diff(ends if data.endswith(b"\n") else np.r_[ends, len(data)], prepend=-1) - 1


def _unshifted(rows: Iterator[tuple[int, Row]], width: int, name: str) -> Iterator[tuple[int, Row]]:
    """Spaces do not show which of a short row's cells is the blank one."""
    for line, row in rows:
        if 0 < len(row) < width:
            raise InputError(
                f"{name}, line {line} has {len(row)} of {width} cells, and spaces do not show which are "
                "blank. Write NA for each blank, or separate the cells with commas"
            )
        yield line, row


def _with_whole_titles(head: list[Row], lines: list[int], name: str) -> list[Row]:
    """Spaces split a title into words too. Only its length tells it from the row of names."""
    width = Counter(map(len, filter(None, head[len(head) // 2 :]))).most_common(1)
    full = [place for place, row in enumerate(head) if width and len(row) == width[0][0]]
    wordy = list(takewhile(lambda place: not {"number", "date"} & set(map(kind_of, head[place])), full))
    rivals = [place for place in wordy if all(map(_may_be_title_word, head[place]))]
    if not rivals or wordy == full:
        return head
    if len(rivals) > 1:
        upper, lower = (lines[place] for place in rivals[-2:])
        raise InputError(
            f"{name}, line {upper} could be a title or the header. "
            f"Say which with --header {lower} or --header {upper}-{lower}"
        )
    return [[" ".join(row)] if row else row for row in head[: wordy[0]]] + head[wordy[0] :]


def _may_be_title_word(cell: str) -> bool:
    """Not so a blank, a unit or a question."""
    return kind_of(cell) == "word" and not cell.startswith(("(", "[")) and not cell.endswith("?")


def _with_row_names(head: list[Row], dialect: Dialect, is_quoted: bool) -> tuple[list[Row], bool]:
    """R's write.table starts each row with its name, and leaves that column out of the header."""
    rows = list(filter(None, head[1:]))
    is_from_r = (
        len(rows) > 1
        and (is_quoted or (dialect.separator in " \t" and all(kind_of(cell) == "word" for cell in head[0])))
        and all(len(row) == len(head[0]) + 1 for row in rows)
        and any(kind_of(cell) != "word" for row in rows for cell in row)
        and not all(map(_may_be_title_word, rows[0]))  # Names, under a title.
        and any(row[-1] for row in rows)
        and all(kind_of(row[0]) == "word" or row[0].isdecimal() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )
    return ([["", *head[0]], *head[1:]], True) if head[:1] != [[]] and is_from_r else (head, False)


def _quotes_words(rows: list[Row], text: str) -> bool:
    """Whether every word is in quotes, as R writes them. A bare NA is then no word."""
    cells = (cell for row in rows[:20] for cell in row[:100] if cell.isalnum())
    words = {cell for cell in cells if kind_of(cell) in ("word", "date")}
    return bool(words := words - {"TRUE", "FALSE"}) and all(f'"{word}"' in text for word in words)
