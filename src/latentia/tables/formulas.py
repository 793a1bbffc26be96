"""Text that a spreadsheet would run as a formula. In a text file, a leading apostrophe keeps it text."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from latentia.tables import durations, numbers
from latentia.tables.arrays import Cells, matches, to_arrow, try_cast

_START = r"\s*[-=+@]"
_HARMLESS = rf"\s*(?:{numbers.LOOSE}|{durations.DURATION}|[-+]+)\s*"
_GUARDED = f"^'({_START})"


def guarded(text: Cells) -> Cells:
    if try_cast(text, pa.float64()) is not None:
        return text
    risky = matches(text, f"(?s){_START}.*")
    if not risky.any():
        return text
    return pc.if_else(
        to_arrow(risky & ~matches(text, _HARMLESS)), pc.utf8_replace_slice(text, 0, 0, "'"), text
    )


def unguarded(text: Cells) -> Cells:
    is_guarded = pc.any(pc.starts_with(text, "'")).as_py()
    return pc.replace_substring_regex(text, _GUARDED, r"\1") if is_guarded else text


def unguarded_name(name: str) -> str:
    return re.sub(_GUARDED, r"\1", name)
