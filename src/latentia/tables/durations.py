"""Durations such as 12:05, as numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.tables.arrays import Cells, as_numpy, blank_out, to_arrow, to_mask

DURATION = (
    r"(?P<sign>-?)(?:(?P<days>\d{1,6}) days?,? [+]?)?(?:(?P<hours>\d{1,9}):)?"
    r"(?P<minutes>\d{1,9}):(?P<seconds>[0-5]\d(?:\.\d+)?)"
)
_UNITS = ("days", "hours", "minutes", "seconds")


def parse(text: pa.Array) -> pa.Array | None:
    """Counted in the last unit shown. None if 9:30 stands beside 10:00:05, and so may be a time of day."""
    parts = pc.extract_regex(text, f"(?i)^{DURATION}$")
    field = {name: pc.struct_field(parts, name) for name in ("sign", *_UNITS)}
    shown = {name: to_mask(pc.binary_length(cells).cast(pa.bool_())) for name, cells in field.items()}
    amount = {
        name: np.nan_to_num(as_numpy(blank_out(field[name], ~shown[name]).cast(pa.float64())))
        for name in _UNITS
    }
    short = shown["seconds"] & ~shown["hours"]
    if shown["hours"].any() and short.any() and amount["minutes"][short].max() < 24:
        return None
    sign = np.where(shown["sign"], -1, 1)
    clock = 3600 * amount["hours"] + 60 * amount["minutes"] + amount["seconds"]
    # In -1 days +23:00:00, as Python and pandas write, the sign is the days' alone.
    total = np.where(shown["days"], sign * 86_400 * amount["days"] + clock, sign * clock)
    values = total.astype(np.int64) if (total % 1 == 0).all() else total
    return blank_out(to_arrow(values), ~shown["seconds"])


def in_seconds(cells: Cells) -> Cells:
    """A column of Arrow's durations as numbers."""
    return pc.divide(cells, pa.scalar(1, pa.duration("s")))


def spell(values: pa.Array, with_hours: bool = True) -> pa.Array:
    def spelled(value: float) -> str:
        minutes, seconds = divmod(round(abs(value), 9), 60)
        start = f"{minutes // 60:.0f}:{minutes % 60:02.0f}" if with_hours else f"{minutes:.0f}"
        return f"{'-' if value < 0 else ''}{start}:{seconds:012.9f}".rstrip("0").rstrip(".")

    return pa.array([None if value is None else spelled(value) for value in values.to_pylist()], pa.string())
