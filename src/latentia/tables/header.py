"""Which of a file's first rows name the columns, among titles, groups, questions and units."""

import operator
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

import numpy as np

from latentia.tables import dates
from latentia.tables.layout import Row, holds_values, kind_of

_MOST_ROWS = 5  # Of one header.
_STRAY = re.compile(
    "missing|unknown|error|invalid|pending|tbd|blank|empty|absent|refused|n\\.?d\\.?|bdl|<?lo[dq]|缺失|未知",
    re.IGNORECASE,
)
_UNIT = re.compile(r"[(\[].*[)\]]")
_FEW_SINGLES = 0.1  # The share of words seen once, below which a column's words are all known (Good-Turing).


@dataclass(frozen=True)
class Header:
    rows: list[int]  # Those that the names come from. Empty if there are none.
    start: int  # The first row of data.
    names: list[str]
    n_index: int = 0  # Leading columns that pandas marks as an index.
    doubtful: int | None = None  # A row above `start` that could as well be data.


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """Enough rows to show the table's shape."""
    head: list[Row] = []
    for row in rows:
        head.append(row)
        if len(head) >= min(400, max(12, 20_000 // (len(row) + 1))):
            break
    return head


def find_header(raw: Sequence[Row]) -> Header:
    head = _Head(raw)
    if header := head.levels_above_an_index():
        return header
    if head.has_corner and _rise(head.rows[0]) and head.kinds[0] == {"value"}:  # pandas' numbered columns.
        return Header([0], 1, list(raw[0]))
    main, start = head.fullest_row_of_names()
    if main is None and head.may_be_labels(start):
        return Header([start], start + 1, list(raw[start]), doubtful=start)
    likeness = 0.0 if main is None else head.likeness_to_data(main)
    if main is None or likeness > 2 / 3:
        return given_header(raw, [], start if main is None else main)
    doubtful = main if likeness > 1 / 3 else None
    start = next(
        (row + 1 for row in range(start, min(start + 2, len(raw))) if _is_qualtrics(raw[row])), start
    )
    while (
        start < min(main + _MOST_ROWS, len(raw) - 1) and (verdict := head.continues(main, start)) is not False
    ):
        doubtful = start if verdict is None and doubtful is None else doubtful
        start += 1
    # Other rows lend their words only if the main one leaves columns without a name of their own.
    above = takewhile(lambda row: any(head.rows[row][1:]), range(main - 1, max(main - _MOST_ROWS, -1), -1))
    block, width = [*sorted(above), *range(main, start)], max(map(len, raw[main:start]))
    joined = _joined([head.rows[row][:width] for row in block])
    if _count_distinct(joined) > _count_distinct(head.rows[main]):
        return Header(block, start, joined, doubtful=doubtful)
    return Header([main], start, list(raw[main]), doubtful=doubtful)


def given_header(raw: Sequence[Row], rows: list[int], start: int) -> Header:
    if not rows:
        return Header([], start, [""] * max(map(len, raw[start:]), default=0))
    lines = [[cell.strip() for cell in raw[row]] for row in rows]
    return Header(rows, start, list(raw[rows[0]]) if len(rows) == 1 else _joined(lines))


class _Head:
    def __init__(self, raw: Sequence[Row]) -> None:
        self.rows = [[cell.strip() for cell in row] for row in raw]
        self.shapes = [{place: kind_of(cell) for place, cell in enumerate(row) if cell} for row in self.rows]
        copies = Counter(map(tuple, self.rows))
        self.n_copies = [copies[tuple(row)] for row in self.rows]
        filled = [shape for shape in self.shapes if len(shape) > 1] or [
            shape for shape in self.shapes if shape
        ]
        body = filled[len(filled) // 2 :]
        self.used: set[int] = set().union(*body)
        below = {place: [shape.get(place) for shape in body] for place in self.used}
        self.numeric = {place for place, kinds in below.items() if holds_values(kinds)}
        # An index has no name, and a different label for every row.
        labels = [row[0] for row in self.rows[1:] if any(row)]
        self.has_corner = bool(labels) and self.rows[0][:1] == [""] and _count_distinct(labels) == len(labels)
        if self.has_corner and self.numeric == {0}:
            self.numeric = set()
        for place in self.numeric:
            if "date" not in below[place]:  # A date above plain numbers is their name.
                for shape in self.shapes:
                    if shape.get(place) == "date":
                        shape[place] = "word"
        # What each row has in the columns of numbers and dates.
        self.kinds = [
            {
                "value" if shape[place] in ("number", "date") else shape[place]
                for place in self.numeric & shape.keys()
            }
            for shape in self.shapes
        ]

    def levels_above_an_index(self) -> Header | None:
        """pandas writes a row for each level of the columns, and then perhaps one that names the index."""
        rows = self.rows
        for end in range(2, min(_MOST_ROWS, len(rows) - 1)):
            index_names = list(takewhile(bool, rows[end]))
            is_named = 0 < len(index_names) == len(self.shapes[end]) < len(rows[end])
            n_index = len(index_names) if is_named else len(list(takewhile(operator.not_, rows[0])))
            top, last = rows[0][n_index:], rows[end - 1][n_index:]
            names = _joined([row[n_index:] for row in rows[:end]])
            if not (
                n_index and top and top[0] and all(last) and _count_distinct(names) == len(last) == len(top)
            ):
                continue
            has_corner = not rows[end - 1][0] and all(row[0] for row in rows[end:] if any(row))
            is_grouped = _count_distinct(top) < len(top)
            are_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in last)
            are_words = all(self._belongs(end - 1, place) is False for place in range(n_index, len(rows[0])))
            are_whole = all(cell.isdecimal() for cell in last)
            is_level = (are_words and (is_named or has_corner)) or (
                is_grouped and (are_years or (has_corner and are_whole))
            )
            if is_level and (is_named or (is_grouped and self.continues(0, end) is False)):
                own = index_names if is_named else [""] * n_index
                return Header(list(range(end + is_named)), end + is_named, own + names, n_index)
        return None

    def fullest_row_of_names(self) -> tuple[int | None, int]:
        """That row, if there is one, and the row after it, or else the first row of data."""
        shapes, kinds, rows = self.shapes, self.kinds, self.rows
        # An index column has no name.
        sizes = [len(shape) + (0 not in shape and 1 in shape and 0 in self.used) for shape in shapes]
        full = [row for row, size in enumerate(sizes) if 2 * size > len(self.used) and shapes[row]]
        if not self.numeric:
            header = next(iter(full), 0)
            return header, header + 1
        if shapes[0] and shapes[0].keys() == set(range(min(shapes[0]), len(self.used))) and 0 not in full:
            full.insert(0, 0)  # Above an index of several columns.

        # Details such as "Year,2024" look like data, but a wider row of names follows them.
        wordy = [row for row in full if kinds[row] == {"word"} and self.numeric - {0} <= shapes[row].keys()]
        widest = max(wordy, key=sizes.__getitem__, default=0)
        fitting = [row for row in full if "value" in kinds[row] and "word" not in kinds[row]]
        if fitting[:1] == [widest - 1] and self._tells_apart(widest - 1, widest):
            del fitting[0]  # Years above their measures.
        data = next((row for row in fitting if row >= widest or sizes[row] >= sizes[widest]), len(rows))
        named = [row for row in full if row < data and "word" in kinds[row]]
        labels = data < len(rows) and _are_labels(rows[data]) and not any(map(_are_labels, rows[data + 1 :]))
        if labels and all(sizes[row] < sizes[data] for row in named):
            return data, data + 1
        if not named:
            return None, next(row for row, kind in enumerate(kinds) if row in full or "value" in kind)
        # The fullest row wins; of equals, the first one after the last gap.
        gaps = np.cumsum([not shape for shape in shapes])
        header = max(named, key=lambda row: (sizes[row], "value" not in kinds[row], gaps[row], -row))
        return header, header + 1

    def likeness_to_data(self, row: int) -> float:
        """Of the row's cells that tell, the share that belong among the cells below them."""
        verdicts = Counter(self._belongs(row, place) for place in self.shapes[row])
        if "value" in self.kinds[row] and _rise(self.rows[row]):
            return 0.0
        # A name above identifiers or sentences is surer than one above levels, which may be a rare level.
        n_unlike = sum(self._is_unlike(row, place) for place in self.shapes[row].keys() - self.numeric)
        share = verdicts[True] / max(verdicts[True] + verdicts[False] + 2 * n_unlike, 1)
        return min(share, 2 / 3) if "word" in self.kinds[row] else share

    def may_be_labels(self, row: int) -> bool:
        """Whether this row alone has a word and then evenly rising numbers, such as doses."""
        words = [place for place, kind in self.shapes[row].items() if kind == "word"]
        is_new = bool(words) and not any(self._belongs(row, place) for place in words)
        return is_new and _rise_evenly(self.rows[row]) and not any(map(_rise_evenly, self.rows[row + 1 :]))

    def continues(self, main: int, row: int) -> bool | None:
        """Whether a row under the main row of names is more of the header: units, questions or choices.

        None if it could as well be a row of rare levels.
        """
        cells, shape = self.rows[row], self.shapes[row]
        if not set(cells) - {"", "-"}:
            return False
        verdicts = {place: self._belongs(row, place) for place in shape if not _UNIT.fullmatch(cells[place])}
        if any(verdicts.values()) or any(_STRAY.fullmatch(cell) or cell.startswith("#") for cell in cells):
            return False
        foreign = {cells[place]: place for place, verdict in verdicts.items() if verdict is False}
        if verdicts.keys() <= self.numeric:
            return all(cells[place] == "-" or _may_be_name(cells[place], shape[place]) for place in verdicts)
        over_numbers = [cell for cell, place in foreign.items() if place in self.numeric]
        if not all(_may_be_name(cell, kind_of(cell)) for cell in over_numbers):
            return False
        is_needed = self._tells_apart(main, row) or any(cell.endswith("?") for cell in foreign)
        # Beside a name, "absent" and "sick" may be faulty data. Phrases are questions.
        is_sure = None not in verdicts.values() or all(" " in cell for cell in over_numbers)
        if len(foreign) < 3 - (bool(over_numbers) and is_sure) - is_needed:
            return False
        return True if over_numbers or is_needed else None

    def _belongs(self, row: int, place: int) -> bool | None:
        """Whether a cell is of a kind with those below it, or None if they cannot tell."""
        cell, kind = self.rows[row][place], self.shapes[row][place]
        if place in self.numeric and kind != "word":
            return None if kind == "blank" else True
        below = Counter(own[place] for own in self.rows[row + 1 :] if place < len(own) and own[place])
        if place in self.numeric:
            return below[cell] > 1
        if cell in below:
            # Ticks repeat their column's name, and so do files that were joined with their headers.
            repeats = self.n_copies[row] - 1
            is_joined = len(self.used) > 1 and below[cell] == repeats and 10 * repeats < below.total()
            return None if len(below) == 1 or is_joined else True
        n_singles = sum(count == 1 for count in below.values())
        return False if n_singles + 1 <= _FEW_SINGLES * below.total() else None

    def _is_unlike(self, row: int, place: int) -> bool:
        """Whether no cell below has the form of this one."""
        forms = {_form(own[place]) for own in self.rows[row + 1 :] if place < len(own) and own[place]}
        return bool(forms) and _form(self.rows[row][place]) not in forms

    def _tells_apart(self, upper: int, lower: int) -> bool:
        """Whether the two rows together name each column once, and the upper alone does not."""
        joined = [name for name in _joined([self.rows[upper], self.rows[lower]]) if name]
        return _count_distinct(self.rows[upper]) < _count_distinct(joined) == len(joined)


def _joined(rows: Sequence[Row]) -> list[str]:
    """Each column's cells, from the top. A group's name carries over the empty cells to its right."""
    names, groups = [], [""] * len(rows)
    for place in range(max(map(len, rows))):
        cells = [row[place] if place < len(row) else "" for row in rows]
        top = next((level for level, cell in enumerate(cells) if cell), None)
        groups = groups[:top] + cells[top:] if top is not None else cells
        names.append(" ".join(dict.fromkeys(filter(None, groups))))
    return names


def _form(cell: str) -> tuple[bool, bool, bool]:
    return cell[0].isupper(), " " in cell, any(map(str.isdigit, cell))


def _is_qualtrics(row: Row) -> bool:
    """Whether this is the last row of its header."""
    return bool(row) and all(cell.startswith("{") and "ImportId" in cell for cell in row)


def _count_distinct(names: Row) -> int:
    return len(set(names) - {""})


def _may_be_name(cell: str, kind: str) -> bool:
    """Not so "about 3" or "12 kg", which are faulty data."""
    return kind == "word" and (len(cell.split()) > 2 or not re.search(r"(?<![\w.])\d", cell))


def _rise(row: Row) -> bool:
    """Whether the row's numbers could count its columns: they are whole, and rise."""
    cells = [cell for cell in row if kind_of(cell) == "number"]
    values = [int(cell) for cell in cells if cell.isascii() and cell.isdecimal() and len(cell) < 10]
    return _are_labels(row) or (len(values) == len(cells) and all(a < b for a, b in pairwise(values)))


def _rise_evenly(row: Row) -> bool:
    steps = np.diff(_plain_numbers(row))
    return len(steps) > 1 and steps[0] > 0 and np.allclose(steps, steps[0])


def _plain_numbers(row: Row) -> list[float]:
    return [float(cell) for cell in row if re.fullmatch(r"[0-9]{1,20}(\.[0-9]+)?", cell)]


def _are_labels(row: Row) -> bool:
    """Whether the row's numbers could name columns: 0, 1, 2; years; or a long rising series."""
    values = _plain_numbers(row)
    if sum(bool(re.fullmatch(dates.DAY, cell, re.IGNORECASE)) for cell in row) > 1:
        return True
    if len(values) < 2 or any(left >= right for left, right in pairwise(values)):
        return False
    return values == list(range(len(values))) or 1900 <= values[0] < values[-1] <= 2100 or len(values) > 9
