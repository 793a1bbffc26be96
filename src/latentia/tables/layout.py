"""Where the table ends, among blank rows, footnotes and totals."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.tables import dates, durations, numbers
from latentia.tables.arrays import to_arrow, to_mask

Row = Sequence[str]
TAIL = 30  # Rows searched for footnotes and totals.
_LONGEST_VALUE = 100  # Characters.
_KINDS = {
    kind: re.compile(pattern, re.IGNORECASE)
    for kind, pattern in [
        ("blank", f"|{numbers.BLANK}"),
        ("number", numbers.LOOSE),
        ("date", f"{dates.DATE}|{durations.DURATION}"),
    ]
}
FOOTNOTE = re.compile(r"[*†©]|# |```|(sources?|notes?|quelle|注|备注|.{0,2}来源)[:\uff1a]", re.IGNORECASE)
TOTAL = re.compile(
    r"((grand |sub)?totals?(?: .*)?|totale|overall|sum|summe|gesamt|average|mean"
    r"|合计|总计|总和|平均值?)[:\uff1a]?",
    re.IGNORECASE,
)


def kind_of(cell: str) -> str:
    """One of "blank", "number", "date" or "word"."""
    if len(cell) > _LONGEST_VALUE:
        return "word"
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(cell)), "word")


def holds_values(kinds: list[str | None]) -> bool:
    return kinds.count("number") + kinds.count("date") >= max(1, kinds.count("word"))


def count_footnotes(tail: Sequence[Row], lines: Sequence[int]) -> int:
    """How many of the last rows cannot be data: remarks, and totals labelled in a column of numbers."""
    tables = [row for row in tail if sum(map(bool, row)) > 1] or tail
    numeric = holds_values([kind_of(row[0]) for row in tables if row[0]])
    end = len(tail)
    for index in range(len(tail) - 1, 0, -1):
        first, *rest = tail[index]
        if numeric and TOTAL.fullmatch(first):
            end = index
        elif any(rest) or kind_of(first) != "word" or not (rest or numeric or first == "```"):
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
        # A label of more words, such as Total Energies, must add up.
        is_bare = all(" " not in label for label in labels[-count:] if label)
        return count if sums or (is_bare and 2 * means > len(numeric)) else 0
    # With no label, every cell must be a sum, of enough different values to rule out chance.
    bare = len(frame) > 8 and len(numeric) == sum(map(bool, tail[-1])) > 0
    return int(bare and all(_states(pc.sum, cells, 1, 1e-9) and len(cells.unique()) > 4 for cells in numeric))


def total_label(row: Row) -> str | None:
    label = next(filter(None, row), "")
    return label if TOTAL.fullmatch(label) else None


def find_blank_rows(table: pa.Table) -> np.ndarray:
    """Rows with no cells, except those among the data where missing values would explain them."""
    blank = np.ones(len(table), bool)
    for whole in table.columns:
        cells = whole if blank.all() else whole.filter(to_arrow(blank))
        blank[blank.copy()] = to_mask(pc.or_kleene(cells.is_null(), pc.utf8_is_space(cells)))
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
