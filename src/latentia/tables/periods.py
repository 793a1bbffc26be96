"""pandas' periods, which a file holds as their numbers since 1970."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.tables.arrays import Cells, as_numpy, from_moments, from_strings, to_arrow, to_mask

# NumPy's unit for each frequency, in the spellings of every release of pandas.
_UNITS = {"A": "Y", "Q": "3M", "H": "h", "T": "m", "min": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_WEEK_ENDS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def spelled(field: pa.Field, cells: Cells) -> Cells:
    """A column of periods as text, such as 2000Q1 or 2000-01. Any other column as it is."""
    if not (frequency := _frequency(field)):
        return cells
    starts = _starts(cells, frequency)
    texts = starts.astype(str).tolist()
    if frequency.startswith("Q"):
        texts = [re.sub(r"-(\d\d)$", lambda month: f"Q{int(month[1]) // 3 + 1}", text) for text in texts]
    elif frequency.startswith("W"):
        texts = [f"{text}/{end}" for text, end in zip(texts, starts + np.timedelta64(6, "D"), strict=True)]
    elif frequency.lower() == "h":
        texts = [f"{text}:00" for text in texts]
    return from_strings([None if gap else text for gap, text in zip(np.isnat(starts), texts, strict=True)])


def as_text(rows: pa.Table) -> pa.Table:
    """The table with its periods spelled."""
    return pa.table(list(map(spelled, rows.schema, rows.columns)), names=rows.column_names)


def as_dates(rows: pa.Table) -> pa.Table:
    """The table with each period's first moment in its place."""
    for place, field in enumerate(rows.schema):
        if frequency := _frequency(field):
            starts = _starts(rows[place], frequency).astype("M8[us]")
            rows = rows.set_column(place, field.name, from_moments(starts, pa.timestamp("us")))
    return rows


def _frequency(field: pa.Field) -> str | None:
    """Without its multiple: 2M counts in months."""
    about = field.metadata or {}
    if getattr(field.type, "extension_name", None) == "pandas.period":  # pandas has told Arrow of the type.
        frequency = field.type.freq
    elif about.get(b"ARROW:extension:name") == b"pandas.period":
        frequency = json.loads(about[b"ARROW:extension:metadata"])["freq"]
    else:
        return None
    return re.sub(r"^\d+", "", frequency)


def _starts(cells: Cells, frequency: str) -> np.ndarray:
    """Fiscal quarters and years count as the calendar's of the same name."""
    numbers, zero = cells.cast(pa.int64()), to_arrow(np.zeros(1, np.int64))[0]
    counts = as_numpy(pc.coalesce(numbers, zero)).astype(np.int64)
    kind, _, anchor = frequency.partition("-")
    if kind == "W":
        starts = (7 * counts - 10 + _WEEK_ENDS.index(anchor)).view("M8[D]")
    elif kind == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), counts)
    else:
        starts = counts.view(f"M8[{_UNITS.get(kind, kind)}]")
    starts[to_mask(numbers.is_null())] = np.datetime64("NaT", "D")
    return starts
