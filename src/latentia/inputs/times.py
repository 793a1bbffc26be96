"""Dates that a spreadsheet has turned into numbers, which no longer sort as the dates did."""

from collections.abc import Iterator

import numpy as np

_FEWEST_MONTHS = 4  # Fewer could be tight clusters of times.
_JUMP = 4  # In typical steps. A weekend is less.


def month_numbers(times: np.ndarray) -> np.ndarray | None:
    """Months counted from year 0, if these are what becomes of 01.2015, 02.2015 and so on."""
    if times.dtype.kind != "f" or not ((times > 1) & (times < 13)).all():
        return None
    months, years = times // 1, times % 1 * 1e4
    are_years = ((np.abs(years - years.round()) < 0.01) & (years > 1899.5) & (years < 2099.5)).all()
    return 12 * years.round() + months if are_years and len(np.unique(months)) >= _FEWEST_MONTHS else None


def may_be_dates(times: np.ndarray) -> bool:
    """Whether the numbers jump about, but would be an even series if 1.65 or 310120 were a date."""
    if times.dtype.kind not in "fiu" or not 1 <= times.min() <= times.max() < 32e6:
        return False
    distinct = np.unique(times).astype(float)
    if len(distinct) < _FEWEST_MONTHS or _count_jumps(distinct) < _FEWEST_MONTHS - 1:
        return False
    return any(
        ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all()
        and _count_jumps(np.sort(372 * year + 31 * month + day)) <= 1  # At the turn of a century.
        for year, month, day in _readings(distinct)
    )


def _readings(numbers: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """As years, months and days."""
    ones = np.ones(len(numbers))
    if (numbers % 1 == 0).all():
        start, year = divmod(numbers, 10_000)
        yield year, start, ones
        for first, second, own_year in ((start, *divmod(year, 100)), (*divmod(start, 100), year)):
            yield own_year, second, first
            yield own_year, first, second
    elif np.allclose(100 * numbers, np.rint(100 * numbers), rtol=0, atol=1e-3):
        first, second = divmod(np.rint(100 * numbers), 100)
        yield second, first, ones
        yield ones, second, first


def _count_jumps(series: np.ndarray) -> int:
    steps = np.diff(series)
    return int((steps > _JUMP * np.median(steps)).sum())
