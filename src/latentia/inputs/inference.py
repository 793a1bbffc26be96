"""The family that a column's own cells suggest, which is where `family="auto"` begins."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentia.core.levels import Level, in_order, interval
from latentia.families.ordinal import MOST_ORDERED
from latentia.inputs.cells import UnclearDates, UnusableColumn, Words
from latentia.inputs.chunk import Chunk

MAX_LEVELS = 1000  # That are counted, unless a column may be an alphabet.
MAX_SYMBOLS = 100_000
_FEWEST_SYMBOLS = 100
_IN_USE, _ALL_IN_USE = 0.2, 0.9  # Shares of the codes up to the highest.
_ROUGH, _EVEN = 0.08, 1.5
_FEW_LEVELS = 7
_SHORT_SCALE, _LONGEST_SCALE = 4, 11  # From the lowest code to the highest.
_THIN_END = 0.01  # Of the rows, at a column's highest value.
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|zip|zipcode|postcode|phone)$|^id[\W_]|^unnamed: 0$)|[a-z]I[dD]$|编号$"
)


@dataclass(frozen=True)
class Profile:
    """What a column holds, in a form that merges across chunks."""

    kind: str  # "numbers", "words", "categories", or what no family takes, such as "dates"
    n_filled: int
    counts: Counter[Level] | None  # None past `most`.
    whole: bool = False
    low: float = np.inf
    high: float = -np.inf
    total: float = 0.0
    order: tuple[Level, ...] | None = None  # Of the levels, if the column's type gives one.
    most: int = MAX_LEVELS

    @classmethod
    def of(cls, chunk: Chunk, place: int, as_given: bool, most: int = MAX_LEVELS) -> "Profile":
        """Unless `as_given`, words that spell numbers or dates count as such."""
        try:
            cells = chunk.cells(place)
            if isinstance(cells, Words) and not (as_given or cells.declared):
                cells = chunk.parsed(place)
        except UnusableColumn as error:
            return cls(error.contents, chunk.n_rows, None)
        except UnclearDates:
            return cls("dates", chunk.n_rows, None)
        if isinstance(cells, Words):
            tally = np.bincount(cells.codes[cells.codes >= 0], minlength=len(cells.levels))
            kind = "categories" if cells.declared else "words"
            order = tuple(cells.levels) if cells.ordered else None
            return cls(kind, int(tally.sum()), _counter(cells.levels, tally, most), order=order, most=most)
        filled = cells[~np.isnan(cells)] if cells.dtype.kind in "fM" else cells
        if cells.dtype.kind == "M":
            return cls("dates", len(filled), None)
        if not len(filled):
            return cls("numbers", 0, Counter(), True)
        whole = cells.dtype.kind != "f" or bool(
            (filled[:100] == np.rint(filled[:100])).all() and (filled == np.rint(filled)).all()
        )
        most = most if whole else MAX_LEVELS
        many = len(filled) > 4 * most and len(np.unique(filled[: 2 * most])) > most
        levels, tally = ([], np.empty(0, int)) if many else np.unique(filled, return_counts=True)
        counts = (
            None
            if many
            else _counter([plain(level) for level in np.asarray(levels)[: most + 1].tolist()], tally, most)
        )
        with np.errstate(invalid="ignore"):
            return cls(
                "numbers",
                len(filled),
                counts,
                whole,
                float(filled.min()),
                float(filled.max()),
                float(filled.sum(dtype=float)),
                most=most,
            )

    def merge(self, other: "Profile") -> "Profile":
        if not self.n_filled or not other.n_filled:
            return self if self.n_filled else other
        if not (self.is_usable and other.is_usable):
            return other if self.is_usable else self
        counts = None if self.counts is None or other.counts is None else self.counts + other.counts
        most = min(self.most, other.most)
        return Profile(
            self.kind if self.kind == other.kind else "words",
            self.n_filled + other.n_filled,
            counts if counts is not None and len(counts) <= most else None,
            self.whole and other.whole,
            min(self.low, other.low),
            max(self.high, other.high),
            self.total + other.total,
            max(self.order, other.order, key=len) if self.order and other.order else None,
            most,
        )

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        return in_order(self.counts or ())

    @property
    def ranking(self) -> tuple[Level, ...] | None:
        """The levels from the lowest to the highest, if they have an order."""
        levels = self.levels
        if self.order and len(self.order) == len(levels):
            return self.order
        words = [level for level in levels if isinstance(level, str)]
        if not words:
            return levels
        intervals = {word: ends for word in words if (ends := interval(word))}
        return tuple(sorted(intervals, key=intervals.__getitem__)) if len(intervals) == len(levels) else None

    @property
    def is_usable(self) -> bool:
        return self.kind in ("numbers", "words", "categories")

    @property
    def is_binary(self) -> bool:
        return self.kind == "numbers" and self.counts is not None and set(self.counts) <= {0, 1}

    def quantile(self, share: float) -> float:
        assert self.counts is not None
        running = np.cumsum([self.counts[level] for level in self.levels])
        return float(self.levels[np.searchsorted(running, share * self.n_filled)])


def infer(name: str, profile: Profile, named: bool, weighted: bool) -> tuple[str | None, str]:
    """A family's name, or None to leave the column out, and the reason.

    Numbers that the user `named` are not identifiers, nor are a `weighted` frequency table's values.
    """
    wanted = named or weighted
    n_levels = MAX_LEVELS + 1 if profile.counts is None else len(profile.counts)
    mostly_distinct = n_levels > min(max(profile.n_filled // 2, 12), MAX_LEVELS)
    if not profile.n_filled:
        return None, "it is empty"
    if not profile.is_usable:
        return None, f"it holds {profile.kind}"
    if n_levels == 1:
        return None, "it is constant"
    if n_levels == 2:
        return "bernoulli", "two values"
    if profile.kind != "numbers":
        unique = n_levels == profile.n_filled > 5 and not wanted
        if n_levels > MAX_LEVELS or ((mostly_distinct or unique) and profile.kind == "words"):
            return None, "it is an identifier or free text"
        is_ordered = n_levels <= MOST_ORDERED and profile.ranking is not None
        return ("ordinal", "ordered levels") if is_ordered else ("categorical", "unordered levels")
    repeats = n_levels <= profile.n_filled // 4 or weighted
    if not profile.whole:
        return (
            ("ordinal", "a few ordered values")
            if n_levels <= _FEW_LEVELS and repeats
            else ("gaussian", "measurements")
        )
    if not named and _IDENTIFIER_NAME.search(name):
        return None, "it is an identifier, by its name"
    if not wanted and _numbers_the_rows(profile, n_levels):
        return None, "it numbers the rows"
    is_count, span = _look_like_counts(profile), profile.high - profile.low
    # A scale's codes may start anywhere. Only counts start at 0 and then trail off.
    is_small_count = is_count and span > _SHORT_SCALE and profile.low == 0 and _trails_off(profile)
    if repeats and (span <= _LONGEST_SCALE or n_levels <= _FEW_LEVELS) and not is_small_count:
        return "ordinal", "a few ordered values"
    if is_count:
        return "poisson", "whole numbers that start near zero and trail off"
    return "gaussian", "measurements in whole numbers"


def is_alphabet(profile: Profile) -> bool:
    """Whether the one column of a sequence holds many symbols that recur: words, or numbers that are codes.

    Codes begin near 0. Either next to all of them occur, or they spread evenly over their range, and
    one's count is nothing like its neighbours'.
    """
    if profile.counts is None or not _FEWEST_SYMBOLS < len(profile.counts) <= profile.n_filled / 2:
        return False
    if profile.kind != "numbers":
        return True
    in_use = len(profile.counts) / (abs(profile.high) + 1)
    if not (profile.whole and 0 <= profile.low <= 0.02 * profile.high and in_use >= _IN_USE):
        return False
    roots = np.sqrt([profile.counts[code] + 3 / 8 for code in range(int(profile.high) + 1)])
    thirds = [part.mean() for part in np.array_split(roots, 3)]
    is_rough = np.mean(np.abs(np.diff(roots)) > 2) > _ROUGH  # Poisson noise alone does that once in 200.
    is_full = in_use >= _ALL_IN_USE and len(profile.counts) > MAX_LEVELS
    return bool(is_full or (is_rough and max(thirds) < _EVEN * min(thirds)))


def plain(level: Level) -> Level:
    """3.0 and 3 are one level."""
    return int(level) if isinstance(level, float) and level.is_integer() else level


def _look_like_counts(profile: Profile) -> bool:
    """Counts start near zero, are small or crowd there, and have a tail, unlike ages or days of the month."""
    if profile.low < 0 or profile.counts is None or len(profile.counts) > MAX_LEVELS:
        return False
    low, median, high = (profile.quantile(share) for share in (0.05, 0.5, 0.9))
    is_small = profile.low <= 2 and median <= 14 and high <= 60
    is_crowded = profile.low == 0 and low <= 3 and high <= 100
    has_tail = profile.high - high > 0.35 * (high - median) or profile.n_filled < 50
    return (is_small or is_crowded) and has_tail


def _trails_off(profile: Profile) -> bool:
    assert profile.counts is not None
    return profile.counts[profile.levels[-1]] <= max(_THIN_END * profile.n_filled, 2)


def _numbers_the_rows(profile: Profile, n_levels: int) -> bool:
    n = profile.n_filled
    consecutive = profile.high - profile.low + 1 == n and np.isclose(
        profile.total, n * (profile.high + profile.low) / 2, rtol=1e-12
    )
    return bool(n > 20 and consecutive and n_levels >= min(n, MAX_LEVELS))


def _counter(levels: list[Level], tally: np.ndarray, most: int) -> Counter[Level] | None:
    if np.count_nonzero(tally) > most:
        return None
    return Counter({level: count for level, count in zip(levels, tally.tolist(), strict=True) if count})
