"""A category's levels: which spellings are one level, and the order of levels such as 2 and 3+."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable

Level = str | int | float  # What a model file can hold.
MOST_NUMBERS = 20  # With more, a column that has a cell such as 90+ holds measurements, not levels.
_EN_DASH = "\N{EN DASH}"
_AMOUNT = r"[$€£]?(\d[\d,]*(?:\.\d+)?k?)"
_RANGES = {
    "between": rf"{_AMOUNT} ?(?:[-{_EN_DASH}]|to) ?{_AMOUNT}",
    "from": rf"{_AMOUNT} ?(?:\+|以上|(?:or|and|&) (?:more|over|above|older|up))",
    "up to": rf"{_AMOUNT} ?(?:以下|(?:or|and|&) (?:less|fewer|under|below|younger))",
    "at least": rf"(?:>=|≥|at least) ?{_AMOUNT}",
    "at most": rf"(?:<=|≤|at most|up to) ?{_AMOUNT}",
    "above": rf"(?:>|over|above|more than) ?{_AMOUNT}",
    "below": rf"(?:<|under|below|less than|fewer than) ?{_AMOUNT}",
    "exactly": r"(\d{1,15})",
}
RANGE = "|".join(pattern for name, pattern in _RANGES.items() if name != "exactly")


def folded(level: str) -> str:
    """The same for spellings that differ only in case, width, spacing or a final period."""
    text = " ".join(unicodedata.normalize("NFKC", level).split())
    return text.casefold().rstrip(".") or text


def interval(level: str) -> tuple[float, float] | None:
    """The least and the greatest amount that a level such as 2, 3+, <18 or 18-24 covers."""
    for name, pattern in _RANGES.items():
        if found := re.fullmatch(pattern, folded(level), re.ASCII):
            ends = [float(end.replace(",", "").replace("k", "e3")) for end in found.groups()]
            low = -math.inf if name in ("up to", "at most", "below") else ends[0]
            high = math.inf if name in ("from", "at least", "above") else ends[-1]
            if name == "above":
                low = math.nextafter(low, math.inf)
            if name == "below":
                high = math.nextafter(high, -math.inf)
            return low, high
    return None


def in_order(levels: Collection[Level]) -> tuple[Level, ...]:
    """Numbers and then words, each sorted. Words such as 2, 3-9 and 10+ go by their amounts."""
    words = [level for level in levels if isinstance(level, str)]
    is_scale = any(re.fullmatch(RANGE, folded(word)) for word in words) and all(map(interval, words))
    numbers = sorted(level for level in levels if not isinstance(level, str))
    return (*numbers, *sorted(words, key=lambda word: (interval(word) if is_scale else None, word)))


def form_a_scale(levels: Iterable[str]) -> bool:
    """Whether these are ranges, and a few whole numbers that lie in none of them."""
    intervals = [interval(level) for level in levels]
    points = [ends[0] for ends in intervals if ends and ends[0] == ends[1]]
    ranges = [ends for ends in intervals if ends and ends[0] < ends[1]]
    return (
        len(points) + len(ranges) == len(intervals)
        and len(points) <= MOST_NUMBERS
        and not any(low <= point <= high for point in points for low, high in ranges)
    )
