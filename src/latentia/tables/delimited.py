"""CSV and its relatives."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from latentia.core.errors import InputError
from latentia.tables import numbers
from latentia.tables.grid import MAX_BYTES, Grid, from_rows, split_head
from latentia.tables.layout import Row, first_rows

HEAD = 4_000_000  # Characters searched for the separator and the header.
FORMULA = r"'*\s*[-=+@]"  # How text starts that the writer guards with an apostrophe.
GUARDED = f"^'({FORMULA})"


def read_delimited(text: str, name: str) -> Grid:
    csv.field_size_limit(MAX_BYTES)
    text = unicodedata.normalize("NFC", text).rstrip("\r\n\x1a")
    declared = re.match(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE)
    text = text[declared.end() :] if declared else text
    separator = declared[1] if declared else _find_separator(text[:HEAD])
    text = text.removeprefix("# ") if separator == " " else text  # NumPy marks its header so.
    head = first_rows(row for _, row in _rows(text[:HEAD], separator))
    lines = [line for line, _ in islice(_rows(text[:HEAD], separator), len(head) + 1)]
    names, start, notes = split_head(head, lines, name, "line")
    names = [re.sub(GUARDED, r"\1", cell) for cell in names]
    grid = _read_regular(text, separator, names, lines[start]) if start < len(lines) else None
    grid = grid or from_rows(islice(_rows(text, separator, name), start, None), names, name, "line")
    cells = pa.table([_unguarded(cells) for cells in grid.cells.columns], names=names)
    # Semicolons are the separator where the comma is the decimal mark.
    return Grid(cells, grid.lines, notes + grid.notes, "line", plain=separator != ";")


def _find_separator(text: str) -> str:
    """The one that splits the most rows alike. A tab stands for none."""
    lines = [line.strip() for line in islice(io.StringIO(text, newline=None), 50) if line.strip()]
    below = list(dropwhile(lambda line: not re.search("[,;\t|]|\\d \\d", line), lines))
    number = f"{numbers.spelling(',')}|{numbers.spelling('.')}|{numbers.BLANK}"
    if 0 < len(below) < len(lines) and all(re.fullmatch(number, line, re.IGNORECASE) for line in below):
        return "\t"  # One name, above numbers with decimal commas or grouped thousands.
    spaced = bool(lines) and re.fullmatch(r"([-+\d.eE]+ +)+[-+\d.eE]+", lines[-1])
    scores = {}
    for separator in "\t;,|" + " " * bool(spaced):
        widths = [len(row) for row in first_rows(row for _, row in _rows(text, separator)) if row]
        split = Counter(width for width in widths if width > 1)
        scores[separator] = max(split.values(), default=0) * (3 * split.total() > len(widths))
    return max(scores, key=scores.__getitem__)


def _rows(text: str, separator: str, name: str | None = None) -> Iterator[tuple[int, Row]]:
    """Each row with the line that it starts on. Given the file's name, broken quotes are an error."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=bool(name)
    )
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{name}, line {line}: a quote is not closed where its cell ends") from None


def _read_regular(text: str, separator: str, names: list[str], first: int) -> Grid | None:
    """The quick way, which needs each line from `first` on to be one full row."""
    above = re.match(rf"(?:[^\r\n]*(?:\r\n?|\n)){{{first - 1}}}", text)
    if not above or separator == " " or f'{separator} "' in text[:HEAD]:
        return None
    data = text[above.end() :].encode()
    places = [str(place) for place in range(len(names))]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=places, block_size=max(1 << 20, 4000 * len(names))),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in data),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return Grid(cells, np.arange(first, first + len(cells))) if len(cells) == data.count(b"\n") + 1 else None


def _unguarded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    guarded = pc.any(pc.starts_with(cells, "'")).as_py()
    return pc.replace_substring_regex(cells, GUARDED, r"\1") if guarded else cells
