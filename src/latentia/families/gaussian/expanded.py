"""The Gaussian log density as a linear function of 1, z and the products z_i z_j, for standardised z."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from latentia.backends.base import Linear
from latentia.backends.features import CONSTANT, Feature, observed, product
from latentia.core.statistics import Moments
from latentia.families.gaussian import algebra
from latentia.families.gaussian.algebra import Precision

# Expanded products cancel. A log density's error is about 1e-16 times `_reach`, the squared distance
# of a mean from the centre in the component's own standard deviations.
_SAFE_REACH = 1e5
_RACING_REACH = 1e11
_CANCELLED = 4e-15  # Added to variances as a share of the raw squares, so that they never come out too small.
_WIDEST = 40  # With more columns, triangular products around each mean are faster.


@dataclass(frozen=True)
class Expansion:
    terms: list[Feature]  # Each column, standardised.
    centre: np.ndarray
    spread: np.ndarray
    is_diagonal: bool

    @cached_property
    def features(self) -> list[Feature]:
        if self.is_diagonal:
            seen = [observed(term.column) for term in self.terms]
            return [CONSTANT, *seen, *self.terms, *map(product, self.terms, self.terms)]
        rows, columns, *_ = _triangle(len(self.terms))
        return [
            CONSTANT,
            *self.terms,
            *(product(self.terms[i], self.terms[j]) for i, j in zip(rows, columns, strict=True)),
        ]

    def density(
        self, means: np.ndarray, precision: Precision, offsets: np.ndarray | float, missing: bool
    ) -> Linear | None:
        """None where this form would be inexact, slow, or unable to handle the missing cells."""
        size = len(self.terms)
        if not self.is_diagonal and (missing or size > _WIDEST):
            return None
        shift = (means - self.centre) / self.spread
        if self.is_diagonal:
            inverse = (precision.factor * self.spread) ** 2
            return self._independent(shift, inverse, offsets, missing) if _is_exact(shift, inverse) else None
        factor = precision.factor * self.spread
        inverse = factor.swapaxes(-1, -2) @ factor
        if not _is_exact(shift, algebra.diagonal(inverse)):
            return None
        _, _, cells, halves, _ = _triangle(size)
        pull = (inverse @ shift[..., None])[..., 0]
        constant = (
            offsets - (np.vecdot(pull, shift) + precision.log_determinant + size * np.log(2 * np.pi)) / 2
        )
        quadratic = inverse.reshape(*shift.shape[:2], -1).take(cells, axis=-1) * halves
        return Linear(
            self.features,
            np.concatenate([constant[..., None], pull, quadratic], axis=-1),
            self._correlated_moments,
        )

    def partition_moments(self, z: np.ndarray, weights: np.ndarray) -> Moments:
        """Moments of columns z (D, rows). A missing cell takes its part's mean and variance."""
        flat, seen = weights.reshape(-1, z.shape[1]), ~np.isnan(z)
        shape, total, complete = weights.shape[:2], weights.sum(axis=-1), seen.all()
        z = z if complete else np.where(seen, z, 0)
        first = (flat @ z.T).reshape(*shape, -1)
        if self.is_diagonal or not complete:
            # Starting from independent columns leaves it to EM to find the correlations.
            counts = (
                total[..., None]
                if complete
                else (flat @ seen.T).reshape(first.shape) + 1e-9 * total[..., None]
            )
            mean = first / np.maximum(counts, 1e-300)
            squares = (flat @ (z * z).T).reshape(first.shape) + (0 if complete else 1e-9 * total[..., None])
            variances = (1 + _CANCELLED) * squares / np.maximum(counts, 1e-300) - mean**2
            return Moments(
                total, mean, variances if self.is_diagonal else variances[..., None] * np.eye(len(z))
            )
        if len(z) <= 12:
            second = flat @ (z[:, None] * z).reshape(-1, z.shape[1]).T
        else:
            rooted = (z[:, part > 0] * np.sqrt(part[part > 0]) for part in flat)
            second = np.array([part @ part.T for part in rooted])
        second = second.reshape(*shape, len(z), len(z))
        return Moments.from_sums(
            total, first, algebra.plus_diagonal(second, _CANCELLED * algebra.diagonal(second))
        )

    def _correlated_moments(self, sums: np.ndarray) -> Moments:
        size = len(self.terms)
        second = sums.take(_triangle(size)[4] + size + 1, axis=-1)
        second[..., :: size + 1] *= 1 + _CANCELLED
        return Moments.from_sums(
            sums[..., 0], sums[..., 1 : size + 1], second.reshape(*sums.shape[:2], size, size)
        )

    def _independent(
        self, shift: np.ndarray, inverse: np.ndarray, offsets: np.ndarray | float, missing: bool
    ) -> Linear:
        size, pull = len(self.terms), inverse * shift
        per_cell = (np.log(inverse / (2 * np.pi * self.spread**2)) - pull * shift) / 2
        constant = offsets + np.zeros(shift.shape[:2])

        def moments(sums: np.ndarray) -> Moments:
            first, second = sums[..., size + 1 : -size], sums[..., -size:] * (1 + _CANCELLED)
            if missing:
                unseen = np.maximum(sums[..., :1] - sums[..., 1 : size + 1], 0)
                first, second = first + unseen * shift, second + unseen * (shift**2 + 1 / inverse)
            return Moments.from_sums(sums[..., 0], first, second)

        return Linear(
            self.features,
            np.concatenate([constant[..., None], per_cell, pull, inverse / -2], axis=-1),
            moments,
        )


def _is_exact(shift: np.ndarray, precisions: np.ndarray) -> bool:
    """In a race a few runs are always collapsing. They will be dropped, so they may be less exact."""
    reach = np.vecdot(shift * shift + 1e-2, precisions).max(axis=1)
    if not (reach > _SAFE_REACH).any():
        return True
    return 3 * (reach > _SAFE_REACH).sum() <= len(reach) and not (reach > _RACING_REACH).any()


@cache
def _triangle(size: int) -> tuple[np.ndarray, ...]:
    """The lower triangle's rows, columns, flat cells and factors in -z'Pz/2; and each cell's place in it."""
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows, columns, rows * size + columns, np.where(rows == columns, -0.5, -1.0), places.ravel()
