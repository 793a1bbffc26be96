"""Elliptical densities evaluated around each component's own mean, with missing cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from latentia.backends.base import Ellipsoids
from latentia.backends.numba import centred
from latentia.backends.numba.missing import Conditionals, Patterns, condition, conditional_covariance
from latentia.core.block import Block
from latentia.core.statistics import Moments
from latentia.families.columns import Columns
from latentia.families.gaussian.algebra import Precision, are_diagonal


@dataclass(frozen=True)
class Arranged:
    """A family's columns, with the rows grouped by their pattern of missing cells."""

    patterns: Patterns
    values: np.ndarray  # (D, rows)

    @classmethod
    def of(cls, values: np.ndarray) -> "Arranged":
        patterns = Patterns.of(values)
        return cls(patterns, patterns.arrange(values))

    @cached_property
    def n_observed(self) -> np.ndarray:
        """For each pattern."""
        return len(self.values) - np.diff(self.patterns.column_bounds)

    @property
    def is_missing(self) -> np.ndarray:
        """(D, patterns)"""
        return np.isnan(self.values[:, self.patterns.row_bounds[:-1]])

    def by_row(self, by_pattern: np.ndarray) -> np.ndarray:
        if by_pattern.shape[-1] == 1:
            return by_pattern
        return np.repeat(by_pattern, np.diff(self.patterns.row_bounds), axis=-1)


class Ellipses:
    """The means and covariances of M = R * K components, prepared for a pass."""

    def __init__(self, means: np.ndarray, precision: Precision) -> None:
        self.shape = means.shape[:2]
        size = means.shape[-1]
        self.is_diagonal = are_diagonal(precision.factor) or size == 1
        self.means = np.ascontiguousarray(means).reshape(-1, size)
        self.factors = np.ascontiguousarray(precision.factor).reshape(len(self.means), -1, size)
        self.log_determinants = precision.log_determinant.reshape(-1, 1)

    @cached_property
    def inverses(self) -> np.ndarray:
        return self.factors.swapaxes(1, 2) @ self.factors

    def condition(self, rows: Arranged) -> Conditionals:
        patterns = rows.patterns
        if len(patterns.columns) and not self.is_diagonal:
            return condition(rows.values, patterns, self.means, self.inverses)
        log_precisions = 2 * np.log(self.factors[:, 0]) if self.is_diagonal else np.zeros(self.means.shape)
        return Conditionals(
            np.zeros((len(self.means), patterns.cell_bounds[-1])), log_precisions @ rows.is_missing
        )

    def distances(self, rows: Arranged, conditionals: Conditionals) -> tuple[np.ndarray, np.ndarray]:
        """Of the observed cells: squared distances (M, rows), and each pattern's log determinant (M, P)."""
        squared = centred.distances(rows.values, rows.patterns, self.means, self.factors, conditionals)
        return squared, self.log_determinants + conditionals.log_determinants

    def distances_of(self, values: np.ndarray) -> np.ndarray:
        """Squared distances (M, rows) of the observed cells of `values` (D, rows), in the rows' own order."""
        rows = Arranged.of(values)
        return rows.patterns.restore(self.distances(rows, self.condition(rows))[0])

    def scatter(
        self, rows: Arranged, conditionals: Conditionals, weights: np.ndarray, by_pattern: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sums of deviations and their products, with the missing cells' conditional covariance added.

        That has the weights `by_pattern` (M, P), which are the sums of `weights` but for Student's t.
        """
        first, second = centred.scatter(
            rows.values,
            rows.patterns,
            self.means,
            conditionals,
            weights,
            by_pattern.sum(axis=1),
            self.is_diagonal,
        )
        if len(rows.patterns.columns) and self.is_diagonal:
            second += by_pattern @ rows.is_missing.T / self.factors[:, 0] ** 2
        elif len(rows.patterns.columns):
            second += conditional_covariance(rows.patterns, self.inverses, by_pattern)
        return first, second

    def complete(self, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """`values` with each missing cell's conditional means averaged with `shares` (M, rows)."""
        rows = Arranged.of(values)
        filled = values.copy()
        if len(rows.patterns.columns):
            column, row = rows.patterns.cells()
            means = self.means[:, column] + self.condition(rows).fills
            filled[column, row] = (means * shares[:, row]).sum(axis=0)
        return filled

    def conditional(self, values: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance (M, rows) of a column that `values` lack, given their other cells."""
        with_column = values.copy()
        with_column[column] = 0
        rows, others = Arranged.of(values), Arranged.of(with_column)
        conditionals, (columns, places) = self.condition(rows), rows.patterns.cells()
        means = np.empty((len(self.means), values.shape[1]))
        means[:, places[columns == column]] = (
            self.means[:, [column]] + conditionals.fills[:, columns == column]
        )
        # The conditional variance is the ratio of the determinants with and without the column.
        lacking, having = (
            own.patterns.restore(np.broadcast_to(own.by_row(found.log_determinants), means.shape))
            for own, found in ((rows, conditionals), (others, self.condition(others)))
        )
        return means, np.exp(having - lacking)


class Standardized(Protocol):
    """What `AroundMeans` asks of its family."""

    is_transformed: ClassVar[bool]

    @property
    def columns(self) -> Columns: ...

    @property
    def centre(self) -> np.ndarray: ...

    @property
    def spread(self) -> np.ndarray: ...

    @property
    def units(self) -> np.ndarray: ...

    def values(self, block: Block) -> np.ndarray: ...


@dataclass(frozen=True)
class AroundMeans:
    """The Gaussian log density and statistics, by the general route."""

    family: Standardized
    means: np.ndarray  # (R, K, D)
    ellipses: Ellipses
    offsets: np.ndarray | float  # Added to each component's log density.
    missing: bool

    def __call__(self, block: Block) -> tuple[np.ndarray, Callable[[np.ndarray], Moments]]:
        rows, conditionals, log_density, log_determinants = self.measure(block)
        log_density *= -0.5
        log_density += rows.by_row(self.constants(log_determinants, rows.n_observed))

        def statistics(weights: np.ndarray) -> Moments:
            arranged = rows.patterns.arrange(weights.reshape(log_density.shape))
            totals = rows.patterns.totals(arranged)
            return self.moments(
                totals.sum(axis=1), *self.ellipses.scatter(rows, conditionals, arranged, totals)
            )

        return rows.patterns.restore(log_density).reshape(*self.ellipses.shape, -1), statistics

    def measure(self, block: Block) -> tuple[Arranged, Conditionals, np.ndarray, np.ndarray]:
        """The rows by pattern, their fills, and what `Ellipses.distances` gives."""
        values = self.family.values(block)
        # The grouping is kept between passes, but not a second copy of the values.
        patterns = block.remember(self.family.columns, lambda: Patterns.of(values))
        rows = Arranged(patterns, patterns.arrange(values))
        conditionals = self.ellipses.condition(rows)
        return rows, conditionals, *self.ellipses.distances(rows, conditionals)

    def constants(
        self, log_determinants: np.ndarray | None = None, n_observed: np.ndarray | None = None
    ) -> np.ndarray:
        """The log density at the mean, (M, patterns). By default that of a complete row."""
        if log_determinants is None:
            log_determinants, n_observed = self.ellipses.log_determinants, self.means.shape[-1]
        return np.reshape(self.offsets, (-1, 1)) - (log_determinants + n_observed * np.log(2 * np.pi)) / 2

    def moments(self, weight: np.ndarray, first: np.ndarray, second: np.ndarray) -> Moments:
        """Standardised moments, from sums around each mean in the data's units."""
        family, shape = self.family, self.ellipses.shape
        second = second.reshape(*shape, *family.units.shape) / family.units
        origin = (self.means - family.centre) / family.spread
        return Moments.from_sums(
            weight.reshape(shape), first.reshape(self.means.shape) / family.spread, second, origin
        )

    def ellipsoids(self) -> Ellipsoids | None:
        if self.missing or self.family.is_transformed:
            return None
        index, ellipses = self.family.columns.index, self.ellipses
        return Ellipsoids(index, ellipses.means, ellipses.factors, self.constants(), self.moments)
