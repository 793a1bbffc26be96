"""Dates and times as people write them."""

import re
from datetime import UTC, datetime

import pyarrow as pa

from latentia.tables.arrays import Cells, try_cast

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
DAY = (
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d{4}[-/年](?:0[1-9]|1[0-2]|\d月)月?"
    r"|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?\.?[- ]{MONTH},?[- ](?:\d\d){{1,2}}|{MONTH}[- ](?:\d\d?,? )?\d{{4}}"
)
TIME = r"(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?(?:\d\d)?)?"
DATE = rf"({DAY})(?:,?[ t]{TIME})?|{TIME}"
ORDERS = ("dmy", "mdy")


def parse_iso(text: Cells) -> Cells | None:
    """ISO 8601 cells, all with a zone or all without, or None if any is spelled otherwise."""
    local = try_cast(text, pa.timestamp("us"))
    return try_cast(text, pa.timestamp("us", "UTC")) if local is None else local


def parse(cell: str | None, order: str) -> datetime | None:
    """The moment meant if 01/02/2024 has this order, or None. A time alone falls on 1 January 1970."""
    if not (found := re.fullmatch(DATE, (cell or "").lower())):
        return None
    hour, minute, second, half, zone = found.groups()[1:6] if found[1] else found.groups()[6:]
    hour = int(hour or 0) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    clock = f"{hour:02}:{minute or '00'}{second or ''}{'Z' if zone in ('z', 'utc') else zone or ''}"
    try:
        moment = datetime.fromisoformat(f"{_iso_day(found[1] or '1970-1-1', order)}T{clock}")
        return moment.astimezone(UTC) if zone else moment
    except (ValueError, OverflowError):
        return None


def _iso_day(text: str, order: str) -> str:
    parts = re.findall(r"\d+", text)
    if name := re.search("[a-z]{3}", text):
        day, year = ["1", *parts][-2:]
        month = str(MONTHS.index(name[0]) + 1)
    elif len(parts[0]) == 4:
        year, month, day = [*parts, "1"][:3]
    else:
        day, month, year = parts if order == "dmy" else (parts[1], parts[0], parts[2])
    century = "" if len(year) == 4 else "20" if int(year) < 69 else "19"
    return f"{century}{year}-{month:0>2}-{day:0>2}"
