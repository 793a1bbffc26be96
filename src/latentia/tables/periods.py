"""pandas' periods, which a file holds as their numbers since 1970."""

import json
import re

import numpy as np
import pyarrow as pa

from latentia.tables.arrays import Cells, as_numpy, from_strings

_UNITS = {
    "A-DEC": "Y",
    "Y-DEC": "Y",
    "Q-DEC": "3M",
    "M": "M",
    "D": "D",
    "H": "h",
    "h": "h",
    "min": "m",
    "s": "s",
}


def spelled(field: pa.Field, cells: Cells) -> Cells:
    """A column of calendar periods as text, such as 2000Q1 or 2000-01. Any other column as it is."""
    about = field.metadata or {}
    if getattr(field.type, "extension_name", None) == "pandas.period":  # pandas has told Arrow of the type.
        frequency, numbers = field.type.freq, cells.cast(pa.int64())
    elif about.get(b"ARROW:extension:name") == b"pandas.period":
        frequency, numbers = json.loads(about[b"ARROW:extension:metadata"])["freq"], cells
    else:
        return cells
    if frequency not in _UNITS:
        return numbers
    counts = as_numpy(numbers).astype(float)
    texts = np.nan_to_num(counts).astype(np.int64).view(f"M8[{_UNITS[frequency]}]").astype(str).tolist()
    if frequency == "Q-DEC":
        texts = [re.sub(r"-(\d\d)$", lambda month: f"Q{int(month[1]) // 3 + 1}", text) for text in texts]
    elif _UNITS[frequency] == "h":
        texts = [f"{text}:00" for text in texts]
    return from_strings(
        [None if np.isnan(count) else text for count, text in zip(counts, texts, strict=True)]
    )
