"""Where the table is among titles, units, footnotes and totals."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.tables import dates, numbers
from latentia.tables.arrays import to_mask

Row = Sequence[str]
TAIL = 30  # Rows searched for footnotes and totals.
VALUE = re.compile(f"{numbers.LOOSE}|{dates.DATE}", re.IGNORECASE)
BLANK = re.compile(numbers.BLANK, re.IGNORECASE)
STRAY = re.compile("missing|unknown|error|invalid|pending|tbd|blank|empty|缺失|未知", re.IGNORECASE)
UNIT = re.compile(r"[(\[].*[)\]]")
FOOTNOTE = re.compile(r"[*†©]|# |```|(sources?|notes?|quelle|注|备注|.{0,2}来源)[:\uff1a]", re.IGNORECASE)
TOTAL = re.compile(
    r"((grand |sub)?totals?(?: .*)?|totale|overall|sum|summe|gesamt|average|mean"
    r"|合计|总计|总和|平均值?)[:\uff1a]?",
    re.IGNORECASE,
)


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """Enough trimmed rows to show the table's shape."""
    head: list[Row] = []
    for row in rows:
        head.append([cell.strip() for cell in row])
        if len(head) >= min(400, max(12, 20_000 // (len(row) + 1))):
            break
    return head


def find_header(head: Sequence[Row]) -> tuple[int | None, int]:
    """The index of the header row, if there is one, and of the first row of data."""
    shapes = [{place: _kind(cell) for place, cell in enumerate(row) if cell} for row in head]
    filled = [shape for shape in shapes if len(shape) > 1] or [shape for shape in shapes if shape]
    body = filled[len(filled) // 2 :]
    used = set().union(*body)
    numeric = {place for place in used if _holds_values([shape.get(place) for shape in body])}
    # An index column has no name.
    sizes = [len(shape) + (0 not in shape and 1 in shape and 0 in used) for shape in shapes]
    full = [index for index, size in enumerate(sizes) if 2 * size > len(used) and shapes[index]]
    kinds = [{shape.get(place) for place in numeric} - {None} for shape in shapes]
    if not numeric:
        header = next(iter(full), 0)
        return header, header + 1

    # Details such as "Year,2024" look like data, but a wider row of names follows them.
    wordy = [index for index in full if kinds[index] == {"word"} and numeric <= shapes[index].keys()]
    widest = max(wordy, key=sizes.__getitem__, default=0)
    fitting = [index for index in full if "value" in kinds[index] and "word" not in kinds[index]]
    data = next((index for index in fitting if index >= widest or sizes[index] >= sizes[widest]), len(head))
    named = [index for index in full if index < data and "word" in kinds[index]]
    labels = data < len(head) and _are_labels(head[data]) and not any(map(_are_labels, head[data + 1 :]))
    if labels and all(sizes[index] < sizes[data] for index in named):
        return data, data + 1
    if not named:
        return None, next(index for index, kind in enumerate(kinds) if index in full or "value" in kind)
    # The fullest row wins; of equals, the first one after the last gap.
    gaps = np.cumsum([not shape for shape in shapes])
    header = max(named, key=lambda index: (sizes[index], "value" not in kinds[index], gaps[index], -index))
    return header, header + 1 + any(_are_units(row, numeric) for row in head[header + 1 : header + 2])


def count_footnotes(tail: Sequence[Row], lines: Sequence[int]) -> int:
    """How many of the last rows cannot be data: remarks, and totals labelled in a column of numbers."""
    tables = [row for row in tail if sum(map(bool, row)) > 1] or tail
    numeric = _holds_values([_kind(row[0]) for row in tables if row[0]])
    end = len(tail)
    for index in range(len(tail) - 1, 0, -1):
        first, *rest = tail[index]
        if numeric and TOTAL.fullmatch(first):
            end = index
        elif any(rest) or _kind(first) != "word" or not (rest or numeric or first == "```"):
            break
        elif FOOTNOTE.match(first) or (
            rest
            and (
                (numeric and len(first.split()) + len(first) // 12 > 1) or lines[index] > lines[index - 1] + 1
            )
        ):
            end = index
    return len(tail) - end


def count_totals(frame: pa.Table, tail: Sequence[Row]) -> int:
    """How many of the last rows hold the sums or means of the rows above."""
    labels = [total_label(row) for row in tail]
    # A label that recurs is a category, such as a grade of "average".
    count = next(
        (count for count, label in enumerate(labels[::-1]) if not label or labels.count(label) > 1), 0
    )
    numeric = [
        cells for cells in frame.columns if cells.type in (pa.int64(), pa.float64()) and cells[-1].is_valid
    ]
    if count:
        sums = any(_states(pc.sum, cells, count, 0.005) for cells in numeric)
        means = sum(_states(pc.mean, cells, count, 0.02) for cells in numeric)
        return count if sums or 2 * means > len(numeric) else 0
    # With no label, every cell must be a sum, of enough different values to rule out chance.
    bare = len(frame) > 8 and len(numeric) == sum(map(bool, tail[-1])) > 0
    return int(bare and all(_states(pc.sum, cells, 1, 1e-9) and len(cells.unique()) > 4 for cells in numeric))


def total_label(row: Row) -> str | None:
    label = next(filter(None, row), "")
    return label if TOTAL.fullmatch(label) else None


def find_blank_rows(table: pa.Table) -> np.ndarray:
    """Rows with no cells, except those among the data where missing values would explain them."""
    blank = np.ones(len(table), bool)
    for cells in table.columns:
        blank &= to_mask(pc.or_kleene(cells.is_null(), pc.utf8_is_space(cells)))
        if not blank.any():
            return blank
    used = [cells for cells in table.columns if cells.null_count < len(table)]
    if len(used) == 1 or all(cells.null_count > blank.sum() for cells in used):
        return np.logical_and.accumulate(blank[::-1])[::-1]
    return blank


def _states(summary: Callable, cells: pa.ChunkedArray, count: int, tolerance: float) -> bool:
    """Whether one of the last `count` cells is the summary of those above."""
    expected = summary(cells[:-count].cast(pa.float64(), safe=False)).as_py()
    stated = filter(None, cells[-count:].to_pylist())
    return bool(expected) and any(math.isclose(value, expected, rel_tol=tolerance) for value in stated)


def _kind(cell: str) -> str:
    return "value" if VALUE.fullmatch(cell) else "blank" if not cell or BLANK.fullmatch(cell) else "word"


def _holds_values(kinds: list[str | None]) -> bool:
    return kinds.count("value") >= max(1, kinds.count("word"))


def _are_labels(row: Row) -> bool:
    """Whether the row's numbers could name columns: 0, 1, 2; years; or a long rising series."""
    values = [float(cell) for cell in row if re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell)]
    if sum(bool(re.fullmatch(dates.DAY, cell, re.IGNORECASE)) for cell in row) > 1:
        return True
    if len(values) < 2 or any(left >= right for left, right in pairwise(values)):
        return False
    return values == list(range(len(values))) or 1900 <= values[0] < values[-1] <= 2100 or len(values) > 9


def _are_units(row: Row, numeric: set[int]) -> bool:
    """Whether the row has words such as kg or m2 under the numeric columns, and nothing else."""
    cells = {place: cell for place, cell in enumerate(row) if cell and not UNIT.fullmatch(cell)}
    words = (
        cell == "-"
        or (_kind(cell) == "word" and re.fullmatch(r"[^\d#]+\d?", cell) and not STRAY.fullmatch(cell))
        for cell in cells.values()
    )
    return any(row) and cells.keys() <= numeric and all(words)
