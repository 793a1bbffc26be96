"""What a column holds: numbers, dates or words."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from string import ascii_lowercase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.tables import dates, numbers
from latentia.tables.arrays import Cells, blank_out, encode, matches, to_arrow, to_mask, try_cast


@dataclass(frozen=True)
class Column:
    values: Cells
    faithful: bool = False  # Whether `values` can be written back in place of the file's text.
    convention: str | None = None  # The decimal mark or date order that the column proves.
    problem: tuple[int, str] | None = None  # A row, and what is wrong with its cell.
    readings: dict[str, "Column"] = field(default_factory=dict)  # By convention, if two fit and they differ.
    merged: str | None = None  # An example of spellings that were made one.
    is_plain: bool = False  # Whether the text is numbers that any program reads as we do.


def read_stored(cells: Cells) -> Column:
    """A column whose type the file states."""
    kind = cells.type
    if pa.types.is_integer(kind) and (whole := try_cast(cells, pa.int64())) is not None:
        return Column(whole)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return Column(numbers.without_nan(cells.cast(pa.float64(), safe=False)))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Column(cells.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False))
    if pa.types.is_duration(kind):
        return Column(pc.divide(cells, pa.scalar(1, pa.duration("s"))))
    problem = (0, f"is of type {kind}, not a number, date or word. Leave the column out")
    return Column(pa.nulls(len(cells), pa.string()), problem=problem)


def read_text(text: Cells, decimal: str | None, order: str | None, plain: bool) -> Column:
    """A column of text. If `plain`, a column of cells like 1.234 is taken at face value."""
    first = text[:100]
    values = numbers.parse_plain(text)
    if values is None and numbers.parse_plain(numbers.without_blanks(first)) is not None:
        values = numbers.parse_plain(numbers.without_blanks(text))
    proves = values is not None and matches(first, numbers.PROVES_POINT).any()
    if values is not None and (plain or (proves and not decimal)):
        # Searching every cell for codes such as 007 is slow, so only the likely ones are searched.
        faithful = not matches(text.filter(_might_be_spelled(text)), numbers.SPELLED).any()
        return Column(values, faithful, convention="." if proves else None, is_plain=True)
    if text.null_count < len(text) and (moments := dates.parse_iso(text)) is not None:
        return Column(moments, faithful=moments.type.tz is None)
    spellings = _Spellings(text)
    column = spellings.as_dates(order) or spellings.as_numbers(decimal) or spellings.as_words()
    if plain and "." in column.readings and not matches(spellings.text, ".*,.*").any():
        return column.readings["."]
    return column


def _might_be_spelled(text: Cells) -> Cells:
    padded = pc.and_not(pc.starts_with(text, "0"), pc.starts_with(text, "0."))
    long = pc.and_(
        pc.greater(pc.binary_length(text), to_arrow(np.array([15], np.int32))[0]),
        pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")),
    )
    return pc.or_(pc.or_(padded, pc.starts_with(text, "+")), long)


def tidy(text: Cells) -> Cells:
    """Trimmed, and null where nothing is left."""
    text = pc.utf8_trim_whitespace(text)
    return blank_out(text, ~to_mask(pc.binary_length(text).cast(pa.bool_())))


class _Spellings:
    """A column's distinct cells, so that each is judged once."""

    def __init__(self, text: Cells) -> None:
        distinct, self.rows = encode(text)
        self.counts = np.bincount(self.rows)
        self.words = tidy(pc.replace_substring_regex(distinct, r"[\p{Zs}\x00]+", " "))
        self.text = pc.utf8_normalize(numbers.without_blanks(self.words), "NFKD")
        self.filled = to_mask(self.text.is_valid())

    def as_numbers(self, decimal: str | None) -> Column | None:
        if self.filled.any() and not self._mostly(matches(self.text, f"{numbers.LOOSE}|{numbers.MEASURED}")):
            return None  # Spares a column of words the work below.
        bare = numbers.undecorated(self.text)
        fits = {mark: matches(bare, numbers.spelling(mark)) for mark in numbers.THOUSANDS}
        either = fits["."] | fits[","]
        if self.filled.any() and not self._mostly(either | matches(bare, numbers.MEASURED), either):
            return None
        if (odd := self._odd_signs() & either).any():
            return self._refuse(odd, "has another unit than the numbers around it. Give them all one unit")
        faithful = not matches(self.text, numbers.SPELLED).any()
        fix = "could have a decimal mark or a thousands separator. Say which with --decimal . or --decimal ,"
        return self._choose(fits, decimal, lambda mark: numbers.parse(bare, mark), faithful, "number", fix)

    def as_dates(self, order: str | None) -> Column | None:
        if not self._mostly(matches(self.text, dates.DATE)):
            return None
        cells = self.text.to_pylist()
        moments = {order: [dates.parse(cell, order) for cell in cells] for order in dates.ORDERS}
        fits = {order: np.array([bool(moment) for moment in moments[order]]) for order in dates.ORDERS}
        faithful = bool(matches(self.text, dates.DAY).any())
        fix = "could have the day or the month first. Say which with --dates dmy or --dates mdy"
        return self._choose(fits, order, lambda order: pa.array(moments[order]), faithful, "date", fix)

    def as_words(self) -> Column:
        """Spellings that differ only in case, width or a final period all become the commonest."""
        folded = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(self.words, "NFKD")), ".")
        # In a doubled letter, as in the genotypes AA, Aa and aa, the case is the meaning.
        is_code = matches(self.words, "|".join(letter * 2 for letter in ascii_lowercase))
        _, groups = encode(pc.if_else(to_arrow(is_code), self.words, folded))
        by_count = np.argsort(-self.counts, kind="stable")
        commonest = by_count[np.unique(groups[by_count], return_index=True)[1]]
        words = self.words.take(to_arrow(commonest[groups]))
        changed = np.flatnonzero(to_mask(pc.not_equal(words, self.words)))
        merged = next((f"'{self.words[index]}' as '{words[index]}'" for index in changed), None)
        return Column(self._spread(words), merged=merged)

    def _choose(
        self,
        fits: dict[str, np.ndarray],
        given: str | None,
        parse: Callable[[str], pa.Array],
        faithful: bool,
        noun: str,
        fix: str,
    ) -> Column:
        """Read by the one convention that fits every cell, or say why there is not one."""
        allowed = [given] if given else list(fits)
        values = {name: parse(name) for name in allowed if fits[name][self.filled].all()}
        if not values:
            best = max(allowed, key=lambda name: self.counts[fits[name]].sum())
            reason = f"is not a {noun}, or not written like the others. Correct it, or leave the column out"
            return self._refuse(self.filled & ~fits[best], reason)
        (name, first), *others = values.items()
        if not others:
            return Column(self._spread(first), faithful, convention=name)
        second = others[0][1]
        if first.equals(second):
            return Column(self._spread(first), faithful)
        differs = np.array(first.to_pylist()) != np.array(second.to_pylist())
        readings = {name: Column(self._spread(values[name]), faithful) for name in values}
        return replace(self._refuse(differs, fix), readings=readings)

    def _mostly(self, alike: np.ndarray, certain: np.ndarray | None = None) -> bool:
        """Whether half of the cells are `certain`, or most of many spellings are `alike`."""
        cells = self.counts[alike if certain is None else certain].sum()
        return bool(
            2 * cells >= self.counts[self.filled].sum() > 0 or 2 * alike.sum() > max(self.filled.sum(), 16)
        )

    def _odd_signs(self) -> np.ndarray:
        """Cells whose currency or percent sign is not the usual one. A currency sign may be left off."""
        signs = pc.replace_substring_regex(self.text, f"({numbers.SIGN})|.", r"\1")
        if not pc.any(pc.binary_length(signs).cast(pa.bool_())).as_py():
            return np.zeros_like(self.filled)
        found = np.array([sign or "" for sign in signs.to_pylist()])
        compared = self.filled & ((found != "") | ("%" in found))
        usual = max(
            np.unique(found[compared]), key=lambda sign: self.counts[compared & (found == sign)].sum()
        )
        return compared & (found != usual)

    def _refuse(self, wrong: np.ndarray, reason: str) -> Column:
        return Column(self._spread(self.words), problem=(int(wrong[self.rows].argmax()), reason))

    def _spread(self, values: pa.Array) -> pa.Array:
        return values.take(to_arrow(self.rows))
