"""Dates and times as people write them."""

import re
from datetime import date, time, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.tables.arrays import Cells, encode, from_moments, matches, try_cast

ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = (
    r"(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_YEAR, _ANY_YEAR = r"(?P<year>[12]\d{3})", r"(?P<year>\d{4}|\d\d)"
_MONTH, _DAY = r"(?P<month>0?[1-9]|1[0-2])", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
# What `first`, `second` and `last` mean depends on the order.
_FORMS = (
    r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)/\d{4}-\d\d-\d\d",
    r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    r"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4})",
    r"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<last>\d\d)",
    r"(?P<first>\d\d)\.(?P<second>\d\d)\.(?P<last>\d\d)",
    rf"{_DAY}\.?[- /]?{_NAME},?[- /]?{_ANY_YEAR}",
    rf"{_NAME}[- ]{_DAY},?[- ]{_ANY_YEAR}",
    rf"{_YEAR}[- /]{_NAME}(?:[- /]{_DAY})?",
    rf"{_NAME},?[- /]?{_YEAR}",
    rf"{_NAME}[- /']'?(?P<last>\d\d)",
    rf"{_YEAR}(?:[-/年]|-?m){_MONTH}月?",
    rf"{_MONTH}[-/]{_YEAR}",
    rf"{_YEAR}[- /:]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[- /]{_ANY_YEAR}",
    rf"(?P<quarter>[1-4])q[- ]?{_ANY_YEAR}",
    rf"{_YEAR}[- ]?w(?P<week>\d\d?)",
)
DAY = _WEEKDAY + "(?:" + re.sub(r"\?P<\w+>", "?:", "|".join(_FORMS)) + ")"
_TIME = r"(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)? ?([ap]m)? ?(z|utc|gmt|[-+]\d\d:?(?:\d\d)?)?"
_CLOCK = re.sub(r"\((?!\?)", "(?:", _TIME)
DATE = rf"{DAY}(?:,?[ t:]{_CLOCK})?|{_CLOCK}"
_FIRST_YEAR = 69  # Of the 1900s, as in POSIX.
_MICROSECOND = timedelta(microseconds=1)


def parse_iso(text: Cells) -> Cells | None:
    """ISO 8601 cells, all with a zone or all without, or None if any is spelled otherwise."""
    local = try_cast(text, pa.timestamp("us"))
    return try_cast(text, pa.timestamp("us", "UTC")) if local is None else local


def with_slashes(text: Cells) -> Cells:
    """Dates that would pass for numbers, as 01.2015 and 01022015 do, spelled so that they cannot."""
    pattern = (
        r"(?:(0[1-9]|[12]\d|3[01])(0[1-9]|[12]\d|3[01])|(0[1-9]|1[0-2])\.|(0[1-9]|1[0-2]))((?:19|20)\d\d)"
    )
    first = (cell for cell in text[:20].to_pylist() if cell)
    if not all(re.fullmatch(pattern, cell) for cell in first) or not matches(text.drop_null(), pattern).all():
        return text
    if not matches(text, "0.*").any():  # No number starts so.
        return text
    return pc.utf8_ltrim(pc.replace_substring_regex(text, f"^{pattern}$", r"\1/\2\3\4/\5"), "/")


class Dates:
    """Cells split into their day and their time, since each has few distinct values."""

    def __init__(self, text: pa.Array) -> None:
        split = pc.extract_regex(pc.utf8_lower(text), rf"^(?P<day>{DAY})?(?:^|$|,?[ t:])(?P<time>{_CLOCK})?$")
        days, self.day_codes = encode(pc.struct_field(split, "day"))
        times, time_codes = encode(pc.struct_field(split, "time"))
        self.days = [_parts(day) for day in days.to_pylist()]
        clocks = [_since_midnight(cell) for cell in times.to_pylist()]
        self.times = np.array([offset for offset, _ in clocks], "timedelta64[us]")[time_codes]
        self.type = pa.timestamp("us", "UTC" if any(has_zone for _, has_zone in clocks) else None)

    def moments(self, order: str) -> pa.Array:
        """Null where a cell is no date in this order. A time alone falls on 1 January 1970."""
        return from_moments(self._days(order)[self.day_codes] + self.times, self.type)

    def doubt(self, order: str, is_given: bool) -> str | None:
        """Why the days may not be in the sequence that this reading gives them."""
        if _first_year(self._short_years(order)) is None:
            return "could be in either of two centuries. Write the years with four digits"
        rivals = {"md": "could be a month and its year, or a month and its day. Add the year in four digits"}
        if not is_given:
            rivals["ymd"] = "could have the year first or last. Say which with --dates ymd, dmy or mdy"
        usual = self._days(order)
        known = ~np.isnat(usual)
        return next(
            (why for rival, why in rivals.items() if _rivals(self._days(rival)[known], usual[known])), None
        )

    def _days(self, order: str) -> np.ndarray:
        first_year = _first_year(self._short_years(order))
        first_year = _FIRST_YEAR if first_year is None else first_year
        return np.array([parts and _day(_ordered(parts, order), first_year) for parts in self.days], "M8[D]")

    def _short_years(self, order: str) -> list[int]:
        years = (_ordered(parts, order)["year"] for parts in self.days if parts)
        return sorted({int(year) for year in years if len(year) == 2})


def _parts(day: str | None) -> dict[str, str] | None:
    if not day:
        return None if day is None else {"year": "1970"}
    found = next(filter(None, (re.fullmatch(_WEEKDAY + form, day) for form in _FORMS)), None)
    return found and {name: part for name, part in found.groupdict().items() if part}


def _ordered(parts: dict[str, str], order: str) -> dict[str, str]:
    """The order "md" takes Jan-10 for a day, in some leap year."""
    if "first" in parts:
        roles = {"mdy": ("month", "day", "year"), "ymd": ("year", "month", "day")}.get(order)
        if roles is None or (order == "ymd" and "year" in parts):
            roles = ("day", "month", "year")
        return dict(zip(roles, parts.values(), strict=True))
    if "last" in parts:
        return parts | ({"day": parts["last"], "year": "2000"} if order == "md" else {"year": parts["last"]})
    return parts


def _day(parts: dict[str, str], first_year: int) -> date | None:
    year = int(parts["year"])
    if len(parts["year"]) < 4:
        year += 1900 if year >= first_year else 2000
    month = _MONTHS.index(parts["name"][:3]) + 1 if "name" in parts else int(parts.get("month", 1))
    try:
        if "week" in parts:
            return date.fromisocalendar(year, int(parts["week"]), 1)
        return date(year, month + 3 * (int(parts.get("quarter", 1)) - 1), int(parts.get("day", 1)))
    except ValueError:
        return None


def _first_year(years: list[int]) -> int | None:
    """Where the 1900s begin, so that two-digit years make one run. None if no gap in them stands out."""
    if len(years) < 2:
        return _FIRST_YEAR
    gaps = np.diff(years, prepend=years[-1] - 100)
    runner_up, widest = np.sort(gaps)[-2:]
    if widest < 1.5 * runner_up:
        return None
    start = years[gaps.argmax()]
    would_break_run = (_FIRST_YEAR - 1 - start) % 100 < 100 - widest
    return start if would_break_run else _FIRST_YEAR


def _rivals(other: np.ndarray, usual: np.ndarray) -> bool:
    """Whether a rarer reading of the distinct days, which are in the file's order, suits them better."""
    if np.isnat(other).any() or np.array_equal(other.argsort(), usual.argsort()) or _is_sorted(usual):
        return False
    return _is_sorted(other) or _sparseness(other) < _sparseness(usual)


def _is_sorted(days: np.ndarray) -> bool:
    return bool((days[1:] >= days[:-1]).all() or (days[1:] <= days[:-1]).all())


def _sparseness(days: np.ndarray) -> float:
    """The mean step over the shortest: 1 for a series without holes."""
    steps = np.diff(np.unique(days)).astype(float)
    return float(steps.mean() / steps.min()) if len(steps) else np.inf


def _since_midnight(cell: str | None) -> tuple[int | None, bool]:
    """In microseconds, in UTC if there is a zone; and whether there is one."""
    if not (found := re.fullmatch(_TIME, cell or "")):
        return (0 if cell == "" else None), False
    hour, minute, second, half, zone = found.groups("")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    try:
        clock = time.fromisoformat(f"{hours:02}:{minute}{second}{'Z' if zone.isalpha() else zone}")
    except ValueError:
        return None, False
    local = timedelta(0, clock.second, clock.microsecond, minutes=clock.minute, hours=clock.hour)
    return (local - (clock.utcoffset() or timedelta())) // _MICROSECOND, bool(zone)
