"""Conjugate priors for MAP-EM."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.domains import as_numbers
from latentia.core.errors import InputError
from latentia.core.storage import stored


@stored
@dataclass(frozen=True)
class Dirichlet:
    """For weights, transitions and discrete probabilities. For yes/no columns it is Beta(no, yes)."""

    concentration: ArrayLike = 2.0

    def pseudo_counts(self, shape: tuple[int, ...]) -> np.ndarray:
        counts = fitted_to(self.concentration, shape, "The Dirichlet concentration") - 1
        if (counts < 0).any():
            raise InputError("A Dirichlet concentration below 1 has no mode for MAP-EM to find")
        return counts


@stored
@dataclass(frozen=True)
class GammaPrior:
    """For Poisson and exponential rates."""

    shape: float = 2.0
    rate: float = 1.0

    def __post_init__(self) -> None:
        if not (self.shape >= 1 and self.rate >= 0):
            raise InputError("A gamma prior needs shape >= 1 and rate >= 0, or it has no mode")


@stored
@dataclass(frozen=True)
class NormalInverseWishart:
    """For Gaussian means and covariances. What is left as None is scaled to the data."""

    mean: ArrayLike | None = None
    mean_precision: float = 0.01  # How many rows the prior mean is worth.
    scale: ArrayLike | None = None  # A matrix, its diagonal, or one number.
    degrees_of_freedom: float | None = None


def fitted_to(values: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """A user's numbers as a finite array of the given shape."""
    array = as_numbers(values, what)
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite")
    try:
        return np.broadcast_to(array, shape).copy()
    except ValueError:
        raise InputError(f"{what} should have the shape {shape}, not {array.shape}") from None
