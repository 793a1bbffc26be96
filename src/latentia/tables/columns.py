"""What a column holds: numbers, dates or words."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.core import levels
from latentia.tables import dates, durations, numbers
from latentia.tables.arrays import (
    Cells,
    blank_out,
    encode,
    from_strings,
    matches,
    to_arrow,
    to_mask,
    try_cast,
)

_MOST_MERGED = 50_000  # More distinct words than this are names or free text, whose spelling is left alone.
_MOST_RANGES = 200


@dataclass(frozen=True)
class Column:
    values: Cells
    convention: str | None = None  # The decimal mark or date order that the column proves.
    problem: tuple[int, str] | None = None  # A row, and what is wrong with its cell.
    readings: dict[str, "Column"] = field(default_factory=dict)  # By convention, if two fit and they differ.
    notes: tuple[str, ...] = ()  # What was done to it, with {} for its name.
    is_suspect: bool = False  # Whether the problem is only a cell that may be a code for a blank.
    holds_durations: bool = False  # As text, whose unit is the last one shown.
    holds_dates: bool = False  # Even if they have a problem.
    spell: Callable[[pa.Array], pa.Array] = numbers.plainly  # Writes new numbers as the column does.


def read_stored(cells: Cells) -> Column:
    """A column whose type the file states."""
    kind = cells.type
    if pa.types.is_integer(kind) and (whole := try_cast(cells, pa.int64())) is not None:
        return Column(whole)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return Column(numbers.without_nan(cells.cast(pa.float64(), safe=False)))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Column(cells.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False), holds_dates=True)
    if pa.types.is_duration(kind):
        return Column(durations.in_seconds(cells), spell=durations.spell)
    return Column(cells)


def read_text(text: Cells, decimal: str | None, order: str | None, plain: bool) -> Column:
    """A column of text. If `plain`, a column of cells like 1.234 is taken at face value."""
    text = dates.with_slashes(text)
    first = text[:100]
    values = numbers.parse_plain(text)
    if values is None and numbers.parse_plain(numbers.without_blanks(first)) is not None:
        values = numbers.parse_plain(numbers.without_blanks(text))
    proves = values is not None and matches(first, numbers.PROVES_POINT).any()
    if values is not None and (plain or (proves and not decimal)):
        return Column(values, convention="." if proves else None)
    if text.null_count < len(text) and (moments := dates.parse_iso(text)) is not None:
        return Column(moments, holds_dates=True)
    spellings = _Spellings(text)
    if spellings.filled.any() and not matches(spellings.text, r"(?s).*(?:\d|inf).*").any():
        return spellings.as_words()  # The patterns below take longer to compile than a short column to read.
    column = (
        spellings.as_durations()
        or spellings.as_dates(order)
        or spellings.as_codes()
        or spellings.as_numbers(decimal)
        or spellings.as_words()
    )
    if plain and "." in column.readings and not matches(spellings.text, ".*,.*").any():
        return column.readings["."]
    return column


def tidy(text: Cells) -> Cells:
    """Trimmed, and null where nothing is left."""
    text = pc.utf8_trim_whitespace(text)
    return blank_out(text, ~to_mask(pc.binary_length(text).cast(pa.bool_())))


class _Spellings:
    """A column's distinct cells, so that each is judged once. Each reading is None if it does not apply."""

    def __init__(self, text: Cells) -> None:
        distinct, self.rows = encode(text)
        self.counts = np.bincount(self.rows)
        self.words = tidy(pc.replace_substring_regex(distinct, r"[\p{Zs}\x00]+", " "))
        self.text = pc.utf8_normalize(numbers.without_blanks(self.words), "NFKD")
        self.filled = to_mask(self.text.is_valid())

    def as_durations(self) -> Column | None:
        fits = matches(self.text, durations.DURATION)
        if not self._mostly(fits) or matches(self.text, dates.DATE)[~fits].any():
            return None
        if (wrong := self.filled & ~fits).any():
            return self._refuse(
                wrong, "is not a duration like the others. Correct it, or leave the column out"
            )
        if (values := durations.parse(self.text)) is None:
            return None
        example = int(fits.argmax())
        note = f"Read column {{}} as numbers, taking '{self.text[example]}' for {values[example].as_py():g}."
        spell = partial(durations.spell, with_hours=bool(matches(self.text, ".*:.*:.*").any()))
        return Column(self._spread(values), notes=(note,), holds_durations=True, spell=spell)

    def as_dates(self, order: str | None) -> Column | None:
        if not self._mostly(matches(self.text, dates.DATE)):
            return None
        cells = dates.Dates(self.text)
        moments = {name: cells.moments(name) for name in dates.ORDERS}
        fits = {name: to_mask(values.is_valid()) for name, values in moments.items()}
        if not order and any(fits[name][self.filled].all() for name in ("dmy", "mdy")):
            del fits["ymd"]  # It is rare, so it needs evidence: see `doubt`.

        def read(name: str) -> Column:
            if doubt := cells.doubt(name, is_given=bool(order)):
                return self._refuse(self.filled, doubt)
            return Column(self._spread(moments[name]), holds_dates=True)

        fix = "could have the day or the month first. Say which with --dates dmy or --dates mdy"
        return replace(self._choose(fits, order, moments.__getitem__, read, "date", fix), holds_dates=True)

    def as_codes(self) -> Column | None:
        """Words made of digits: versions, addresses, and levels such as 1, 2 and 3+."""
        dotted = matches(self.text, numbers.DOTTED)
        if dotted.any() and (
            matches(self.text, numbers.IP_ADDRESS)[self.filled].all()
            or self._mostly(dotted & ~matches(self.text, numbers.spelling(",")))
        ):
            return self.as_words()
        may_be_scale = len(self.text) <= _MOST_RANGES and matches(self.text, levels.RANGE).any()
        return (
            self.as_words()
            if may_be_scale and levels.form_a_scale(self.text.drop_null().to_pylist())
            else None
        )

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
        parse = cache(partial(numbers.parse, bare))
        example = self.words[int(self.filled.argmax())].as_py() or ""

        def read(mark: str) -> Column:
            return Column(self._spread(parse(mark)), spell=numbers.speller(example, mark))

        fix = "could have a decimal mark or a thousands separator. Say which with --decimal . or --decimal ,"
        return self._choose(fits, decimal, parse, read, "number", fix)

    def as_words(self) -> Column:
        """Spellings of one level all become the commonest."""
        if len(self.words) > _MOST_MERGED:
            return Column(self._spread(self.words))
        words = [word and unicodedata.normalize("NFC", word) for word in self.words.to_pylist()]
        # In a doubled letter, as in the genotypes AA, Aa and aa, the case is the meaning.
        keys = [
            word and (word if re.fullmatch(r"(?i)([a-z])\1", word) else levels.folded(word)) for word in words
        ]
        commonest = {keys[place]: place for place in np.argsort(-self.counts, kind="stable")[::-1]}
        chosen = [commonest[key] for key in keys]
        changed = (
            f"'{word}' as '{words[place]}'"
            for word, place in zip(words, chosen, strict=True)
            if word != words[place]
        )
        example = next(changed, None)
        notes = (f"Merged like spellings in column {{}}, reading {example}.",) if example else ()
        return Column(self._spread(from_strings([words[place] for place in chosen])), notes=notes)

    def _choose(
        self,
        fits: dict[str, np.ndarray],
        given: str | None,
        parse: Callable[[str], pa.Array],
        read: Callable[[str], Column],
        noun: str,
        fix: str,
    ) -> Column:
        """Read by the one convention that fits every cell, or say why there is not one."""
        allowed = [given] if given else list(fits)
        fitting = [name for name in allowed if fits[name][self.filled].all()]
        if not fitting:
            best = max(allowed, key=lambda name: self.counts[fits[name]].sum())
            reason = (
                f"is not a {noun}, or not written like the others. "
                "Correct it, leave the column out, or give it the categorical family"
            )
            return self._refuse(self.filled & ~fits[best], reason)
        if len(fitting) == 1:
            return replace(read(fitting[0]), convention=fitting[0])
        first, second = map(parse, fitting)
        if first.equals(second):
            return read(fitting[0])
        differs = np.array(first.to_pylist()) != np.array(second.to_pylist())
        return replace(self._refuse(differs, fix), readings={name: read(name) for name in fitting})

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
