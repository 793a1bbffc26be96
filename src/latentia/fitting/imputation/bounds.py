"""The `bounds` argument."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import TypeAlias

import numpy as np

from latentia.core.errors import InputError
from latentia.inputs.chunk import Chunk
from latentia.inputs.schema import Schema

Pair: TypeAlias = tuple[float | None, float | None]
Bounds: TypeAlias = Mapping[Hashable, Pair] | Pair | None


def stated_bounds(schema: Schema, head: Chunk, bounds: Bounds) -> dict[int, tuple[float, float]]:
    """By slot."""
    numbers = {own.place: slot for slot, own in enumerate(schema.fields) if own.family and not own.levels}
    if bounds is None:
        return {}
    if not isinstance(bounds, Mapping):
        return dict.fromkeys(numbers.values(), _pair(bounds, "bounds"))
    found = {}
    for name, pair in bounds.items():
        place = head.place(name, "to give bounds")
        if place in numbers:
            found[numbers[place]] = _pair(pair, f"The bounds of column {name!r}")
        elif any(own.place == place for own in schema.fields):
            raise InputError(f"Column {name!r} has levels, and its fills are among them. It takes no bounds")
    return found


def _pair(pair: object, title: str) -> tuple[float, float]:
    if isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2:
        low, high = -np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1]
        if isinstance(low, Real) and isinstance(high, Real) and float(low) < float(high):
            return float(low), float(high)
    raise InputError(f"{title} must be (low, high), with low below high and None for no bound, not {pair!r}")
