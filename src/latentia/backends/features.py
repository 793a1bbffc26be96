"""Feature programs: what a kernel computes from each row before its matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentia.backends.numba.tiles import COSINE, EQUALS, LOG, LOG_COMPLEMENT, OBSERVED, ONE, PRODUCT, VALUE


class Feature(NamedTuple):
    """A function of one row. A missing cell makes it zero."""

    operation: int
    column: int = 0
    shift: float = 0.0
    scale: float = 1.0
    factors: tuple["Feature", ...] = ()


CONSTANT = Feature(ONE)


def value(column: int, shift: float = 0.0, scale: float = 1.0) -> Feature:
    """(x - shift) * scale"""
    return Feature(VALUE, column, shift, scale)


def logarithm(column: int, shift: float = 0.0, scale: float = 1.0) -> Feature:
    """(log x - shift) * scale"""
    return Feature(LOG, column, shift, scale)


def log_complement(column: int, scale: float = 1.0) -> Feature:
    """log(1 - x) * scale"""
    return Feature(LOG_COMPLEMENT, column, 0.0, scale)


def cosine(column: int, shift: float, scale: float) -> Feature:
    """cos((x - shift) * scale)"""
    return Feature(COSINE, column, shift, scale)


def equals(column: int, level: float) -> Feature:
    return Feature(EQUALS, column, level)


def observed(column: int) -> Feature:
    return Feature(OBSERVED, column)


def product(first: Feature, second: Feature) -> Feature:
    return Feature(PRODUCT, factors=(first, second))


@dataclass(frozen=True, eq=False)
class Program:
    """The distinct features of a list, in the form that `tiles.expand` runs. The constant comes first."""

    lines: np.ndarray  # (F, 3) integers
    constants: np.ndarray  # (F, 2)
    slots: np.ndarray  # For each listed feature, its line.
    _firsts: np.ndarray  # For each line, the first listed feature that it stands for, or -1.
    _repeats: tuple[tuple[int, np.ndarray], ...]  # Lines that stand for several, and those others.

    @classmethod
    def compile(cls, features: Sequence[Feature], missing: np.ndarray) -> "Program":
        """Equal features share a line, and `observed` is the constant in columns with no missing cell."""
        lines = {CONSTANT: 0}

        def place(feature: Feature) -> int:
            if feature.operation == OBSERVED and not missing[feature.column]:
                return 0
            if feature.operation == PRODUCT:
                first, second = map(place, feature.factors)
                if not first or not second:
                    return first + second
                feature = Feature(PRODUCT, first, second)
            return lines.setdefault(feature, len(lines))

        slots = np.array([place(feature) for feature in features], dtype=int)
        firsts = np.full(len(lines), -1)
        firsts[slots[::-1]] = np.arange(len(slots))[::-1]
        repeats = [
            (line, np.flatnonzero(slots == line)[1:])
            for line in np.flatnonzero(np.bincount(slots) > 1).tolist()
        ]
        return cls(
            np.array(
                [(f.operation, f.column, f.shift if f.operation == PRODUCT else 0) for f in lines], np.int64
            ),
            np.array([(f.shift, f.scale) for f in lines], float),
            slots,
            firsts,
            tuple(repeats),
        )

    def pack(self, coefficients: np.ndarray) -> np.ndarray:
        """Turn a coefficient for each listed feature into one for each line."""
        packed = coefficients.take(self._firsts, axis=-1)
        if len(self.lines) > len(self.slots) - sum(len(others) for _, others in self._repeats):
            packed[..., self._firsts < 0] = 0
        for line, others in self._repeats:
            packed[..., line] += coefficients.take(others, axis=-1).sum(axis=-1)
        return packed

    def as_products(self) -> list[tuple[np.ndarray, ...]]:
        """Every line as the product of two plain terms: for each, operations, columns, shifts and scales."""
        is_product = self.lines[:, 0] == PRODUCT
        factors = (
            np.where(is_product, self.lines[:, 1], np.arange(len(self.lines))),
            is_product * self.lines[:, 2],
        )
        return [(*self.lines[factor, :2].T, *self.constants[factor].T) for factor in factors]

    @property
    def keeps_zeros(self) -> bool:
        """Whether every feature but the constant is a multiple of a cell, so that sparse rows stay sparse."""
        return bool((self.lines[1:, 0] == VALUE).all() and not self.constants[:, 0].any())
