"""The link of a column of numbers, from its cells: its grid, levels or range, spikes and scale."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latentia.families.columns import Scale
from latentia.fitting.automatic import scales
from latentia.models.imputation.links import Numbers, on_grid

_MOST_LEVELS = 64
_MOST_UNSEEN = 0.02  # The share of cells whose value occurs once estimates that of values never seen.
_MOST_DECIMALS = 6
_FEWEST_FOR_GRID = 30  # Cells, before a common factor such as 5 is believed.
_FEWEST_ABOVE_FLOOR, _FLOOR_SHARE = 4, 0.25  # For the lowest level to be a spike, as zero is among counts.
_MOST_STRAYS = 0.002  # Of the cells. More are a group.
_SCALE_ROWS = 1000
_LOG_RATIO = 4  # Positive values that span this ratio have zero as their origin.
_CAPS = (1.0, 100.0)  # Shares and percentages.
_OPEN_REACH = 100  # How many ranges past the cells a blank may go, where the user has set no bound.


class Given(NamedTuple):
    """What the user has said of a column."""

    bounds: tuple[float, float] | None = None
    is_discrete: bool | None = None
    has_scale: bool | None = None
    scale: Scale | None = None
    spikes: tuple[float, ...] | None = None


def numbers_link(cells: np.ndarray, given: Given) -> Numbers:
    """`cells` are the observed ones within any bounds, of which at least two differ."""
    distinct, counts = np.unique(cells, return_counts=True)
    step = _step(distinct, len(cells))
    has_levels = given.is_discrete
    if has_levels is None or len(distinct) > _MOST_LEVELS:
        has_levels = len(distinct) <= 2 < len(cells) or (
            len(distinct) <= _MOST_LEVELS and (counts == 1).sum() <= _MOST_UNSEEN * len(cells)
        )
    spikes = np.array(_spikes(distinct, counts, has_levels) if given.spikes is None else given.spikes, float)
    is_at = distinct == spikes[:, None]
    spikes, is_rest = spikes[is_at.any(axis=1)], ~is_at.any(axis=0)
    if is_rest.sum() < 2:
        spikes, is_rest = spikes[:0], np.ones(len(distinct), bool)
    rest, rest_counts = distinct[is_rest], counts[is_rest]
    quantiles = rest[np.searchsorted(rest_counts.cumsum(), _evenly(rest_counts.sum()), side="right")]
    scale = given.scale or _scale(quantiles, given.has_scale)
    if not has_levels and given.bounds is None:
        rest = _without_strays(rest, rest_counts, scale)
    limits = _limits(rest[0], rest[-1], spikes, step, given.bounds)
    levels, level_counts = (
        _levels(rest, rest_counts, spikes, step, given.bounds) if has_levels else np.empty((2, 0))
    )
    ones = np.ones(1 + len(spikes))
    link = Numbers(scale, spikes, 0 * ones, ones, levels, level_counts, limits, step)
    return standardized(link, cells[~is_beyond(link, cells)])


def standardized(link: Numbers, cells: np.ndarray) -> Numbers:
    plain = replace(link, centre=0 * link.centre, spread=np.ones_like(link.spread)).coordinates(cells)
    return replace(link, centre=plain.mean(axis=1), spread=plain.std(axis=1))


def is_beyond(link: Numbers, cells: np.ndarray) -> np.ndarray:
    """Cells that are outliers or out of bounds, and that the model does not learn from."""
    return ((cells < link.limits[2]) | (cells > link.limits[3])) & (cells != link.spikes[:, None]).all(axis=0)


def _evenly(n_cells: int) -> np.ndarray:
    return np.linspace(0, n_cells - 1, min(n_cells, _SCALE_ROWS))


def _step(distinct: np.ndarray, n_cells: int) -> float:
    """Of the decimal grid that holds every value, or 0."""
    is_single = (np.abs(distinct) < 1e30).all() and (distinct.astype(np.float32) == distinct).all()
    for decimals in range(_MOST_DECIMALS + 1):
        error = (1e-7 if is_single else 1e-15) * (decimals > 0)
        if np.abs(distinct).max() * 10**decimals * max(error, 1e-16) > 0.05:
            break
        if all(_are_whole(own * 10**decimals, error) for own in (distinct[:50], distinct)):
            factor = int(np.gcd.reduce(np.rint(distinct * 10**decimals).astype(np.int64)))
            is_simple = factor % 10**decimals == 0 or 10**decimals % factor == 0
            return (factor if is_simple and n_cells >= _FEWEST_FOR_GRID else 1) / 10**decimals
    return 0.0


def _are_whole(values: np.ndarray, error: float) -> bool:
    return bool((np.abs(values - np.rint(values)) <= error * np.abs(values)).all())


def _spikes(distinct: np.ndarray, counts: np.ndarray, has_levels: bool) -> tuple[float, ...]:
    if not has_levels:
        return scales.spikes(distinct, counts) if counts.max() > 1 else ()
    is_floor = len(distinct) > _FEWEST_ABOVE_FLOOR and counts[0] >= max(
        counts.max(), _FLOOR_SHARE * counts.sum()
    )
    return (float(distinct[0]),) if is_floor else ()


def _scale(quantiles: np.ndarray, has_scale: bool | None) -> Scale | None:
    """A log-like one for a long tail on one side. Two long tails are left to the components."""
    low, high = float(quantiles[0]), float(quantiles[-1])
    logarithm = Scale(0.0, float(quantiles[quantiles > 0].min(initial=np.inf).clip(max=1e300)) / 4)
    if has_scale is not None:
        return logarithm if has_scale else None
    scale = scales.best_scale(quantiles, np.ones((1, len(quantiles))))
    if scale is None or low < scale.origin < high:
        return None
    return logarithm if 0 < scale.origin < low and high > _LOG_RATIO * low else scale


def _without_strays(distinct: np.ndarray, counts: np.ndarray, scale: Scale | None) -> np.ndarray:
    """A few values further from the rest than all of those span would weaken every relation."""
    if counts.sum() < _FEWEST_FOR_GRID:
        return distinct
    most, scaled = max(_MOST_STRAYS * counts.sum(), 2), scale.onto(distinct) if scale else distinct
    first, last = (np.searchsorted(own.cumsum(), most, side="right") for own in (counts, counts[::-1]))
    low, high = scaled[first], scaled[-1 - last]
    is_near = (scaled >= low - 2 * (high - low)) & (scaled <= high + 2 * (high - low))
    return distinct[is_near] if low < high else distinct


def _limits(
    low: float, high: float, spikes: np.ndarray, step: float, bounds: tuple[float, float] | None
) -> np.ndarray:
    """The observed range, and the room beyond it. That stops at a spike, short of zero, and at a cap."""
    span = high - low
    if bounds is not None:
        ends = _inwards(
            max(bounds[0], low - _OPEN_REACH * span), min(bounds[1], high + _OPEN_REACH * span), step
        )
        inner = [
            low if (spikes < low).any() else min(ends[0], low),
            high if (spikes > high).any() else max(ends[1], high),
        ]
        return np.array(inner * 2)
    lowest = low if (spikes < low).any() else max(low - span, low / 10 if low >= 0 else -np.inf)
    highest = high if (spikes > high).any() else min(high + span, high / 10 if high <= 0 else np.inf)
    highest = min([highest, *(cap for cap in _CAPS if low >= 0 and high <= cap)])
    lowest, highest = _inwards(lowest, highest, step)
    return np.array([low, high, min(lowest, low), max(highest, high)])


def _inwards(low: float, high: float, step: float) -> tuple[float, float]:
    ends = on_grid(np.array([low + 0.499 * step, high - 0.499 * step]), step)
    return float(ends[0]), float(ends[1])


def _levels(
    seen: np.ndarray, counts: np.ndarray, spikes: np.ndarray, step: float, bounds: tuple[float, float] | None
) -> np.ndarray:
    """(2, levels): the values and their counts. Within given bounds, a value never seen counts a half."""
    if bounds is None or not step or bounds[1] - bounds[0] > _MOST_LEVELS * step:
        return np.array([seen, counts], float)
    low, high = _inwards(*bounds, step)
    grid = on_grid(np.arange(low, high + step / 2, step), step)
    unseen = grid[np.abs(grid[:, None] - np.r_[seen, spikes]).min(axis=1) > step / 2]
    both = np.array([np.r_[seen, unseen], np.r_[counts, np.full(len(unseen), 0.5)]])
    return both[:, np.argsort(both[0])]
