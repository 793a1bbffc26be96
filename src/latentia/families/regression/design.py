"""The design matrix: an intercept, numbers, and an indicator for each level but the first.

Users' coefficients are in the predictors' own units. All arithmetic is on standardised predictors, and
leaves out those that add nothing to the earlier ones. The matrix itself exists only a tile at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from latentia.backends.features import CONSTANT, Feature, Program, equals, logarithm, value
from latentia.backends.numba import linear
from latentia.backends.numba.grams import weighted_grams
from latentia.core.archive import Document
from latentia.core.block import Block
from latentia.core.domains import Domain, Shape, above
from latentia.core.section import Section
from latentia.core.sources import Source
from latentia.core.statistics import merge
from latentia.families.base import mean_and_deviation
from latentia.families.regression.newton import NormalEquations

MOST_TERMS = 500
_WILD = 20  # Times the middle four fifths of the values, for their standard deviation.
_ALIASED = 1e-10  # A term with less than this share of its variance to itself is the earlier ones'.


class Term(NamedTuple):
    name: str
    slot: int  # In a block.
    level: int | None = None  # The code that it indicates.
    is_log: bool = False


@dataclass(frozen=True, eq=False)
class Design:
    terms: tuple[Term, ...]
    centre: np.ndarray
    spread: np.ndarray  # 1 for an indicator.
    kept: np.ndarray

    @classmethod
    def of(cls, terms: Sequence[Term], blocks: Source[Block], pool: Block) -> "Design":
        """Measured on all the rows, since the `pool` may lack a rare level."""
        raw = cls(tuple(terms), np.zeros(len(terms)), np.ones(len(terms)), np.ones(len(terms), bool))
        values = raw.matrix(pool)[1:]
        centre, spread = mean_and_deviation(values, pool.row_weights * raw.is_complete(pool))
        rough = replace(raw, centre=centre, spread=np.where(raw._is_number & (spread > 0), spread, 1))
        gram = blocks.fold(
            lambda block: rough.grams(block, block.row_weights * rough.is_complete(block)), merge
        )

        gram = gram / max(gram[0, 0], 1e-300)
        means, covariance = gram[0, 1:], gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:])
        centre = rough._shifts + means * rough.spread
        spread = np.sqrt(np.maximum(covariance.diagonal(), 0)) * rough.spread
        varies = (covariance.diagonal() > _ALIASED * gram.diagonal()[1:]) & (spread > 1e-14 * np.abs(centre))
        kept = _independent(covariance, varies)
        # One wild value would leave the other rows of a predictor all but equal.
        low, middle, high = np.quantile(values[:, :: max(pool.n_rows // 1000, 1)], [0.1, 0.5, 0.9], axis=1)
        is_wild = raw._is_number & (high > low) & (spread > _WILD * (high - low))
        centre, spread = np.where(is_wild, middle, centre), np.where(is_wild, high - low, spread)
        return cls(raw.terms, centre, np.where(raw._is_number & kept, spread, 1), kept)

    def saved(self) -> Document:
        return {"centre": self.centre, "spread": self.spread, "kept": self.kept}

    @classmethod
    def restored(cls, terms: Sequence[Term], saved: Section) -> Self:
        shape = (len(terms),)
        centre, spread = saved.array("centre", Domain(shape)), saved.array("spread", above(0, shape))
        return cls(tuple(terms), centre, spread, saved.flags("kept", shape))

    # Coefficients

    @property
    def names(self) -> list[str]:
        """Of the users' coefficients."""
        return ["intercept", *(term.name for term in self.terms)]

    @cached_property
    def used(self) -> np.ndarray:
        """The places of the standardised coefficients among the users'."""
        return np.flatnonzero(np.r_[True, self.kept])

    @property
    def size(self) -> int:
        return len(self.used)

    def standardized(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients @ self._to_standard

    def natural(self, standardized: np.ndarray) -> np.ndarray:
        return standardized @ self._to_natural

    def domain(self, leading: Shape) -> Domain:
        requirement = "be 0 for a predictor that is left out"
        return Domain(
            (*leading, len(self.names)), requirement, lambda own: not own[..., 1:][..., ~self.kept].any()
        )

    @cached_property
    def average_row(self) -> np.ndarray:
        """Of the standardised matrix."""
        return np.r_[1, (self.centre - self._shifts)[self.kept]]

    def typical_cells(self) -> dict[int, float]:
        """By slot: a number's mean, or the commonest level."""
        found, most = {}, dict[int, list[float]]()
        for term, centre in zip(self.terms, self.centre, strict=True):
            if term.level is None:
                found[term.slot] = np.exp(centre) if term.is_log else centre
            else:
                most.setdefault(term.slot, []).append(centre)
        return found | {slot: float(np.argmax([1 - sum(shares), *shares])) for slot, shares in most.items()}

    @cached_property
    def slopes(self) -> np.ndarray:
        """The precision of a standard normal prior on all but the intercept."""
        return np.diag(np.arange(self.size) > 0).astype(float)

    # Rows

    def is_complete(self, block: Block) -> np.ndarray:
        """Which rows have every predictor."""
        return block.remember((self, "complete"), lambda: ~block.has_blank(self.slots))

    def matrix(self, block: Block) -> np.ndarray:
        """(size, rows), standardised. A blank cell is 0."""
        return linear.features(block.values, self.program)

    def predictions(self, standardized: np.ndarray, block: Block) -> np.ndarray:
        """(..., rows), for coefficients (..., size)."""
        found = linear.log_densities(block.values, self.program, _stacked(standardized))
        return found.reshape(*standardized.shape[:-1], -1)

    def sums(self, block: Block, weights: np.ndarray) -> np.ndarray:
        """(..., size), for weights (..., rows)."""
        return linear.weighted_sums(block.values, self.program, _stacked(weights)).reshape(
            *weights.shape[:-1], -1
        )

    def grams(self, block: Block, weights: np.ndarray) -> np.ndarray:
        """(..., size, size), for weights (..., rows)."""
        grams = weighted_grams(block.values, self.program, _stacked(weights))
        return grams.reshape(*weights.shape[:-1], self.size, self.size)

    def equations(
        self, standardized: np.ndarray, block: Block, slopes: np.ndarray, curvatures: np.ndarray
    ) -> NormalEquations:
        """From each row's weighted derivatives in its prediction."""
        return NormalEquations.at(standardized, self.sums(block, slopes), self.grams(block, curvatures))

    @cached_property
    def program(self) -> Program:
        return Program.compile([CONSTANT, *self.features], np.empty(0))

    @cached_property
    def features(self) -> list[Feature]:
        """The standardised terms."""
        features = []
        for place in np.flatnonzero(self.kept):
            term, shift, scale = self.terms[place], self.centre[place], 1 / self.spread[place]
            number = logarithm if term.is_log else value
            features.append(
                number(term.slot, shift, scale) if term.level is None else equals(term.slot, term.level)
            )
        return features

    @cached_property
    def slots(self) -> np.ndarray:
        return np.unique([term.slot for term in self.terms]).astype(int)

    @cached_property
    def _is_number(self) -> np.ndarray:
        return np.array([term.level is None for term in self.terms], bool)

    @cached_property
    def _shifts(self) -> np.ndarray:
        return self.centre * self._is_number

    @cached_property
    def _to_standard(self) -> np.ndarray:
        change = np.diag(np.r_[1, self.spread])
        change[1:, 0] = self._shifts
        return change[:, self.used]

    @cached_property
    def _to_natural(self) -> np.ndarray:
        change = np.diag(np.r_[1, 1 / self.spread])
        change[1:, 0] = -self._shifts / self.spread
        return change[self.used]


def _stacked(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, float).reshape(-1, array.shape[-1])


def _independent(covariance: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """Gaussian elimination in the user's order, so that of two aliases the first stays."""
    left, kept = covariance.copy(), varies.copy()
    for term in np.flatnonzero(varies):
        kept[term] = left[term, term] > _ALIASED * covariance[term, term]
        if kept[term]:
            left -= np.outer(left[term], left[term]) / left[term, term]
    return kept
