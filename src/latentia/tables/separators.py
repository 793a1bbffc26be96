"""What separates a text file's cells."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import dropwhile, islice

from latentia.tables import numbers
from latentia.tables.grid import MAX_COLUMNS
from latentia.tables.header import first_rows
from latentia.tables.layout import Row, kind_of

LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_LINES = 400
_MOST = 0.8  # Of the lines. The rest may be footnotes or faults.


@dataclass(frozen=True)
class Dialect:
    separator: str
    is_padded: bool  # Spaces after a separator belong to it.


def find_dialect(head: str, declared: str | None) -> Dialect:
    separator = declared or _find_separator([line[0] for line in islice(LINE.finditer(head), _LINES)])
    # Spaces before an opening quote would be taken into the cell, with the quote.
    has_padded_quote = ' "' in head and re.search(f'(?<!"){re.escape(separator)} +"[^"]', head)
    return Dialect(separator, separator == " " or bool(has_padded_quote))


def _find_separator(lines: list[str]) -> str:
    """The one that splits the most rows alike. A tab stands for none."""
    filled = [line.strip() for line in lines if line.strip()]
    if _is_spaced(filled):
        return " "
    below = list(dropwhile(lambda line: not re.search("[,;\t|]|\\d \\d", line), filled[:50]))
    number = f"{numbers.spelling(',')}|{numbers.spelling('.')}|{numbers.BLANK}"
    if 0 < len(below) < len(filled[:50]) and all(re.fullmatch(number, line, re.IGNORECASE) for line in below):
        return "\t"  # One name, above numbers with decimal commas or grouped thousands.
    scores = {}
    for separator in "\t;|,":
        widths = [len(row) for row in _split(lines, separator)]
        split = Counter(width for width in widths if width > 1)
        scores[separator] = max(split.values(), default=0) * (3 * split.total() > len(widths))
    return max(scores, key=scores.__getitem__)


def _is_spaced(lines: list[str]) -> bool:
    """Whether spaces split the lines into columns, and are not just those of phrases, dates or thousands."""
    body = lines[len(lines) // 2 :]
    bare = re.sub('"[^"]*"', '""', "\n".join(lines)).splitlines()
    unquoted = "\n".join(bare := bare[len(bare) // 2 :])
    n_split = sum(bool(re.search(r"[;\t|]|(?<!\d),|,(?!\d)", line)) for line in bare)
    if n_split >= _MOST * len(bare):
        return False
    rows = _split([line.removeprefix("# ") for line in lines], " ")
    widths = Counter(map(len, rows[len(rows) // 2 :]))
    width, count = max(widths.items(), key=lambda item: item[1], default=(0, 0))
    if _has_gaps(rows, body):
        return True
    if width < 2 or count < _MOST * widths.total() or all(kind_of(line) == "date" for line in body):
        return False
    if all(re.search('(^| )"" | ""$', line) for line in bare) and all(line[0] == '"' for line in lines[:1]):
        return True  # As R quotes its names and words.
    if width > MAX_COLUMNS:
        return True  # To be refused.
    first = next(place for place, row in enumerate(rows) if len(row) == width)
    columns = list(zip(*(row for row in rows[first:] if len(row) == width), strict=True))
    is_named = "," not in "".join(rows[first]) and any(
        kind_of(column[0]) == "word" and (_holds_numbers(column[1:]) or _are_levels(column))
        for column in columns
    )
    if (
        width == 2
        and len(columns[0]) > 3
        and len(set(columns[0][1:])) == 1
        and not _holds_numbers(columns[0])
    ):
        return False  # Room 1, Room 2.
    if is_named:
        return any(_holds_numbers(column[1:]) for column in columns) or all(map(_are_levels, columns))
    if sum(map(_holds_numbers, columns)) < (2 if "," in unquoted else 1):
        return False
    if first and len(rows[first - 1]) == width - 1:  # R's row names, unless one name heads a column.
        return width > 2 or list(columns[0]) == [str(row + 1) for row in range(len(columns[0]))]
    return not first or (all(map(_holds_numbers, columns)) and not _is_one_number(body))


def _has_gaps(rows: list[Row], body: list[str]) -> bool:
    """Whether several names head numbers of which some rows have too few."""
    return (
        len(rows) > 2
        and len(rows[0]) == max(map(len, rows[1:])) > min(map(len, rows[1:]))
        and set(map(kind_of, rows[0])) == {"word"}
        and {kind_of(cell) for row in rows[1:] for cell in row} == {"number"}
        and not _is_one_number(body)
    )


def _is_one_number(lines: list[str]) -> bool:
    """Whether each line is one, with its thousands grouped by spaces."""
    return any(all(re.fullmatch(numbers.spelling(mark), line) for line in lines) for mark in ".,")


def _holds_numbers(cells: Row) -> bool:
    kinds = [kind_of(cell) for cell in cells]
    return kinds.count("number") > kinds.count("word")


def _are_levels(column: Row) -> bool:
    """Whether a few words recur below a name that is not one of them."""
    return column[0] not in column[1:] and 1 < len(set(column[1:])) <= len(column) // 5


def _split(lines: list[str], separator: str) -> list[Row]:
    return first_rows(filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
