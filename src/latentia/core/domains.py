"""The shape and the values that a parameter may have.

Kernels check no bounds. So every array from outside, whether an edited attribute, a starting value or
part of a model file, is held to its domain first.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from latentia.core.errors import InputError

Shape = tuple[int, ...]

SUM_TOLERANCE = 0.01  # Lets probabilities that were rounded to a few digits through.


class Domain(NamedTuple):
    shape: Shape
    requirement: str = "be finite"
    holds: Callable[[np.ndarray], bool | np.bool_] = lambda values: True  # Is asked of finite values only.

    def check(self, values: object, title: str) -> np.ndarray:
        """The values as float64, or an error that calls them `title`."""
        array = shaped(values, self.shape, title)
        if not np.isfinite(array).all():
            raise InputError(f"{title} must be finite, without NaN")
        with np.errstate(all="ignore"):
            if not self.holds(array):
                raise InputError(f"{title} must {self.requirement}")
        return array


def non_negative(shape: Shape) -> Domain:
    return Domain(shape, "not be negative", lambda values: (values >= 0).all())


def above(least: float, shape: Shape) -> Domain:
    return Domain(shape, f"be above {least:g}", lambda values: (values > least).all())


def chances(shape: Shape) -> Domain:
    return Domain(shape, "lie between 0 and 1", lambda values: ((values >= 0) & (values <= 1)).all())


def probabilities(shape: Shape) -> Domain:
    """Each row along the last axis is a distribution."""
    return Domain(
        shape,
        "not be negative, and must sum to 1" + (" in each row" if len(shape) > 1 else ""),
        lambda values: (values >= 0).all() and (np.abs(values.sum(axis=-1) - 1) <= SUM_TOLERANCE).all(),
    )


def check_all(
    domains: Mapping[str, Domain], named: Mapping[str, np.ndarray], title: Callable[[str], str]
) -> None:
    """Check each of the `named` arrays that has a domain. `title` gives a name as the user knows it."""
    for name, domain in domains.items():
        if name in named:
            domain.check(named[name], title(name))


def as_numbers(values: object, title: str) -> np.ndarray:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{title} must be an array of numbers ({error})") from None


def shaped(values: object, shape: Shape, title: str) -> np.ndarray:
    array = as_numbers(values, title)
    if array.shape != shape:
        raise InputError(f"{title} should have the shape {shape}, not {array.shape}")
    return array
