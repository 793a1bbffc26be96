"""What a column is to a model, whatever its library and type: numbers, dates or words."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from latentia.core.errors import InputError
from latentia.core.levels import Level

Series: TypeAlias = "nw.Series[Any]"


@dataclass(frozen=True)
class Words:
    """A column of anything but numbers and dates."""

    codes: np.ndarray  # -1 where blank.
    levels: list[Level]  # Each occurs in the column.
    declared: bool  # Whether its type says that these are levels, as a categorical type does.
    ordered: bool = False  # Whether its type gives the levels an order, which the codes then follow.
    is_text: bool = True  # Times of day and UUIDs are not, and spell no numbers or dates.

    @classmethod
    def of(
        cls,
        codes: np.ndarray,
        values: Sequence[object],
        declared: bool = False,
        ordered: bool = False,
        is_text: bool = True,
    ) -> "Words":
        """From each row's index among the values, or -1. Values that are blank or unused are dropped."""
        used = np.flatnonzero(np.bincount(codes.astype(np.intp) + 1)[1:])
        levels = [as_level(values[place]) for place in used.tolist()]
        kept = used[[level is not None for level in levels]]
        renumbered = np.full(len(values) + 1, -1)
        renumbered[kept] = np.arange(len(kept))
        return cls(
            renumbered[codes], [level for level in levels if level is not None], declared, ordered, is_text
        )


Cells = np.ndarray | Words


class UnusableColumn(InputError):
    """No family can take the column. An automatic choice of families leaves it out."""

    def __init__(self, name: object, contents: str) -> None:
        super().__init__(name, contents)
        self.name, self.contents = name, contents

    def __str__(self) -> str:
        return f"Column {self.name!r} holds {self.contents}. Leave it out"


class UnclearDates(InputError):
    """A column holds dates that cannot be put in order. That matters only if it is to order the rows."""


def as_level(value: object) -> Level | None:
    """Any value as a number or a word, or None if it is blank."""
    if isinstance(value, str):
        if not value.strip():
            return None
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()  # Surrogates.
    if isinstance(value, bytes):
        return as_level(value.decode(errors="backslashreplace"))
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    elif isinstance(value, np.bool_ | np.integer | np.floating):
        value = value.item()
    if isinstance(value, int | float):
        return value if value == value else None
    return None if value is None else as_level(str(value))
