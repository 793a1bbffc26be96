"""Codes for a missing value, such as -999 and NA: those that the user names, and those to ask about."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.core import levels
from latentia.core.errors import FitWarning, InputError
from latentia.tables import numbers
from latentia.tables.arrays import Cells, as_numpy, blank_out, from_strings, is_text, to_mask
from latentia.tables.columns import Column, tidy

# Among words, None is an answer like any other.
_MARKER = re.compile(numbers.BLANK.replace("none|", "") + "|-9+|999+", re.IGNORECASE)
_WRITTEN_BY_PROGRAMS = {"#N/A", "<NA>", "\\N", "NaN", "NaT"}
_REGIONS = {"EU", "EMEA", "APAC", "LATAM"}  # Beside these, NA is North America.
_ANSWERS = {"YES", "NO", "TRUE", "FALSE", "MALE", "FEMALE", "LOW", "HIGH"}
_NUMERIC_CODE = re.compile(r"-[1-9]|-?(?:9+[6-9]|8{2,}|7{2,})(?:\.(?:9+|25))?|-9\.9+")
_MOST_LEVELS = 1000


class SuspectWarning(FitWarning):
    """A cell may be a code for a missing value."""


class Codes:
    """Each is CODE for every column, or COLUMN=CODE."""

    def __init__(self, given: Collection[str | float] | float, columns: Sequence[str], option: str) -> None:
        items = given if isinstance(given, Collection) and not isinstance(given, str) else [given]
        pairs = [str(item).rpartition("=") for item in items]
        self.pairs = [(levels.folded(name), code.strip()) for name, _, code in pairs if code.strip()]
        for name, code in self.pairs:
            if name and name not in map(levels.folded, columns):
                raise InputError(f"{option} {name}={code} names a column that the file does not have")

    def of(self, column: str) -> set[str]:
        return {code for name, code in self.pairs if name in ("", levels.folded(column))}


def without_codes(cells: Cells, codes: Collection[str]) -> Cells:
    """Words match in any letter case, and numbers by their value."""
    if not codes:
        return cells
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return blank_out(cells, is_code(as_numpy(cells), codes))
    if not (is_text(cells) or pa.types.is_dictionary(cells.type)):
        return cells
    return blank_out(cells, _is_among(tidy(cells.cast(pa.string())), codes))


def is_code(values: np.ndarray, codes: Collection[str]) -> np.ndarray:
    wanted = [float(code) for code in codes if re.fullmatch(r"[-+]?\d{1,30}(\.\d+)?", code)]
    # A file may hold -999.9 in single precision.
    fractions = [float(np.float32(code)) for code in wanted if code % 1]
    return np.isin(values, wanted + fractions)


def markers_among(words: Sequence[str]) -> list[str]:
    """NA and its like."""
    return list(filter(_MARKER.fullmatch, words))


def without_markers(cells: Cells, kept: Sequence[str]) -> Cells:
    """Blank for the markers that are not among the `kept` levels."""
    known = set(map(levels.folded, kept))
    markers = markers_among(pc.unique(cells).drop_null().to_pylist()) if is_text(cells) else []
    return without_codes(cells, [word for word in markers if levels.folded(word) not in known])


def markers_in_use(text: Cells, values: Cells) -> set[str]:
    """The words that stand for blanks in a column of numbers or dates."""
    if not is_text(text) or is_text(values) or values.null_count == text.null_count:
        return set()
    return {
        word.casefold() for word in tidy(pc.unique(text.filter(values.is_null()))).drop_null().to_pylist()
    }


def settled(column: Column, blanks: Collection[str], accepted: Collection[str], na_is_blank: bool) -> Column:
    """Blank, keep or ask about what may be a code. `blanks` are the words that other columns use so."""
    if column.problem:
        return column
    if is_text(column.values):
        return _with_markers_settled(column, blanks, accepted, na_is_blank)
    if found := suspect_number(column.values, accepted):
        return replace(column, problem=found, is_suspect=True)
    return column


def suspect_number(cells: Cells, accepted: Collection[str]) -> tuple[int, str] | None:
    """The first row with a number such as -999 that stands far from all others, and what to do."""
    ends = pc.min_max(cells).as_py().values() if cells.type in (pa.int64(), pa.float64()) else ()
    if not any(end is not None and _NUMERIC_CODE.fullmatch(_spelled(end)) for end in ends):
        return None
    values = as_numpy(cells)
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    # Codes come in runs, as 97, 98 and 99 do, so each end sheds all that it has.
    low = _count_codes(distinct[distinct < 0])
    high = _count_codes(distinct[distinct > 0][::-1])
    rest = distinct[low : len(distinct) - high]
    is_scale = distinct[0] == -distinct[-1] > -10 if len(rest) else False  # -3 to 3 may skip 0.
    if not len(rest) or is_scale:
        return None
    span, found = rest[-1] - rest[0], []
    for code, count in zip(distinct[:low], counts, strict=False):
        is_alone = count > 1 and len(rest) > 2 and rest[0] - distinct[low - 1] >= 2 * np.median(np.diff(rest))
        if (rest[0] >= 0 and (code <= -77 or is_alone)) or (code <= -77 and rest[0] - code > 2 * span > 0):
            found.append(code)
    are_prices = 2 * sum(_spelled(value).endswith("9") for value in rest[-10:]) > len(rest[-10:])
    if span and not are_prices:
        found += [code for code in distinct[len(distinct) - high :] if code - rest[-1] > 2 * span]
    found = [code for code in found if not is_code(np.array(code), accepted)]
    if not found:
        return None
    where = f"the other values run from {rest[0]:g} to {rest[-1]:g}"
    return int(np.isin(values, found).argmax()), _question(where, list(map(_spelled, found)))


def _with_markers_settled(
    column: Column, blanks: Collection[str], accepted: Collection[str], na_is_blank: bool
) -> Column:
    distinct = pc.unique(column.values).drop_null()
    is_free_text = len(distinct) > min(_MOST_LEVELS, max(len(column.values) // 2, 12))
    words = [] if is_free_text else distinct.to_pylist()
    if not (markers := markers_among(words)):
        return column
    others = [word for word in words if word not in markers]
    are_amounts = bool(others) and all(
        re.fullmatch(numbers.LOOSE, word) or levels.interval(word) for word in others
    )
    taken, kept = [], {code.casefold() for code in accepted}
    for word in (word for word in markers if word.casefold() not in kept):
        if word in _WRITTEN_BY_PROGRAMS or (word == "NA" and na_is_blank):
            taken.append(word)
        elif (word == "NA" and _REGIONS.intersection(others)) or (word == "-" and "+" in others):
            continue
        elif word.casefold() in blanks or (are_amounts and re.fullmatch(numbers.BLANK, word, re.IGNORECASE)):
            taken.append(word)
        elif not _is_like(word, others):
            row = int(_is_among(column.values, [word]).argmax())
            return replace(
                column, problem=(row, _question("it may also be a level", [word])), is_suspect=True
            )
    if not taken:
        return column
    note = f"Took {', '.join(map(repr, taken))} in column {{}} as blank."
    return replace(column, values=without_codes(column.values, taken), notes=(*column.notes, note))


def _is_among(words: Cells, codes: Collection[str]) -> np.ndarray:
    return to_mask(pc.is_in(pc.utf8_lower(words), pc.utf8_lower(from_strings(list(codes)))))


def _is_like(marker: str, others: list[str]) -> bool:
    """Whether it is a code among codes, as NA is among FR and ZA, or Na among Mg and Ca."""
    if not marker.isalpha() or len(marker) != 2 or _ANSWERS.intersection(map(str.upper, others)):
        return False
    case = str.upper if marker.isupper() else str.lower if marker.islower() else str.title
    is_short = all(word == case(word) and word.isalpha() and len(word) <= 4 for word in others)
    return is_short and 2 * sum(len(word) == 2 for word in others) >= len(others) > 0


def _count_codes(values: np.ndarray) -> int:
    """How many of the first values look like codes."""
    looks = (bool(_NUMERIC_CODE.fullmatch(_spelled(value))) for value in values)
    return next((place for place, is_alike in enumerate(looks) if not is_alike), len(values))


def _spelled(value: float) -> str:
    return f"{value:.0f}" if float(value).is_integer() else f"{value:.7g}"


def _question(why: str, codes: list[str]) -> str:
    listed = ",".join(codes)
    quoted = listed if re.fullmatch(r"[-\w.,/]+", listed) else f'"{listed}"'
    return (
        f"may stand for a missing value: {why}. Say which with --missing {quoted} or --not-missing {quoted}"
    )
