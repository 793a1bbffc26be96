"""The multinomial logit: of a mixture's shares, a state's transitions, or a column's levels.

Coefficients are (..., L, 1 + P) for L outcomes. Those of the first possible outcome are 0.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from latentia.backends.numba.grams import logit_sums
from latentia.backends.numba.softmax import softmax_pass
from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.core.statistics import merge
from latentia.families.regression.design import Design
from latentia.families.regression.newton import NormalEquations

REACH = 3.0  # On a link's scale, Newton's parabola is trusted about this far.
_MOST_COEFFICIENTS = 2000
_IMPOSSIBLE = -1e6  # The logit of a structural zero.
_FIRST_STEPS = 2


@dataclass(frozen=True, eq=False)
class Logit:
    design: Design
    allowed: np.ndarray  # (..., L) the outcomes that can occur
    # Of a normal prior on the standardised slopes, around their mean over the outcomes.
    precision: float = 0.0
    prior_counts: np.ndarray | float = 0.0  # A Dirichlet prior's, as rows with average predictors.

    def __post_init__(self) -> None:
        if (count := self.allowed.shape[-1] * self.design.size) > _MOST_COEFFICIENTS:
            raise InputError(
                f"A logit of {self.allowed.shape[-1]} outcomes has {count:,} coefficients, and the limit "
                f"is {_MOST_COEFFICIENTS:,}. Use fewer levels, components, predictors or covariates"
            )

    @property
    def n_parameters(self) -> int:
        return int((self.allowed.sum(axis=-1) - 1).sum()) * self.design.size

    def chances(self, coefficients: np.ndarray, block: Block) -> np.ndarray:
        """(..., L, rows)"""
        logits = self._logits(coefficients)
        found = np.zeros((*logits.shape[:-1], block.n_rows))
        softmax_pass(block.values, self.design.program, logits.reshape(-1, *logits.shape[-2:]), shared=found)
        return found

    def average_log_chances(self, coefficients: np.ndarray) -> np.ndarray:
        """(..., L), at the average predictors."""
        return log_softmax(self._logits(coefficients) @ self.design.average_row, axis=-1)

    def equations(
        self, coefficients: np.ndarray, block: Block, chances: np.ndarray, counts: np.ndarray
    ) -> NormalEquations:
        """For the weight `counts` (..., L, rows) of each outcome in each row."""
        stacked = (np.ascontiguousarray(own).reshape(-1, *chances.shape[-2:]) for own in (chances, counts))
        sums = logit_sums(block.values, self.design.program, *stacked)
        gradient, pairs = (own.reshape(*chances.shape[:-2], *own.shape[1:]) for own in sums)
        return self._assembled(coefficients, gradient, pairs + pairs.swapaxes(-3, -4))

    def maximize(self, equations: NormalEquations, previous: np.ndarray) -> np.ndarray:
        if np.any(self.prior_counts):
            equations = merge(equations, self._prior_rows(previous))
        if self.precision:
            equations = equations.with_ridge(self._ridge)
        standardized = self.design.standardized(previous)
        moved = equations.step(_flat(standardized), REACH).reshape(standardized.shape)
        return self.referenced(self.design.natural(moved))

    def flat(self, chances: np.ndarray) -> np.ndarray:
        """The coefficients that give every row these chances (..., L)."""
        coefficients = np.zeros((*chances.shape, len(self.design.names)))
        coefficients[..., 0] = np.log(np.maximum(chances, 1e-10))
        return self.referenced(coefficients)

    def start(self, block: Block, counts: np.ndarray) -> np.ndarray:
        """A rough fit to weights (..., L, rows). A tenth of them is spread evenly, so that none separates."""
        counts = 0.9 * counts + 0.1 * counts.mean(axis=-2, keepdims=True) + 1e-9 * block.row_weights
        counts = counts * self.design.is_complete(block)
        totals = counts.sum(axis=-1)
        coefficients = self.flat(totals / totals.sum(axis=-1, keepdims=True))
        for _ in range(_FIRST_STEPS):
            equations = self.equations(coefficients, block, self.chances(coefficients, block), counts)
            coefficients = self.maximize(equations, coefficients)
        return coefficients

    def referenced(self, coefficients: np.ndarray) -> np.ndarray:
        """The same chances, with 0 for the first possible outcome and for the impossible ones."""
        first = np.broadcast_to(self.allowed.argmax(axis=-1), coefficients.shape[:-2])[..., None, None]
        return (coefficients - np.take_along_axis(coefficients, first, axis=-2)) * self.allowed[..., None]

    def reordered(self, equations: NormalEquations, order: np.ndarray) -> NormalEquations:
        places = (order[:, None] * self.design.size + np.arange(self.design.size)).ravel()
        return NormalEquations(equations.matrix[..., places, :][..., places], equations.vector[..., places])

    def log_prior(self, coefficients: np.ndarray) -> np.ndarray | float:
        """For each run."""
        if not (self.precision or np.any(self.prior_counts)):
            return 0.0
        flat = _flat(self.design.standardized(coefficients))
        terms = (self.prior_counts * self.allowed * self.average_log_chances(coefficients)).sum(axis=-1)
        terms -= np.vecdot(flat, (self._ridge @ flat[..., None])[..., 0]) / 2
        return terms.reshape(len(terms), -1).sum(axis=1)

    def undetermined(self, equations: NormalEquations, row_weight: float) -> np.ndarray:
        """Which terms (..., size) have a coefficient that the rows say next to nothing about."""
        is_free = self.allowed & (self.allowed.cumsum(axis=-1) > 1)
        pinned = np.repeat(~is_free, self.design.size, axis=-1)
        kept = ~(pinned[..., None] | pinned[..., None, :])
        matrix = (equations.matrix + self._ridge) * kept + row_weight * pinned[..., None] * np.eye(
            kept.shape[-1]
        )
        flags = NormalEquations(matrix, equations.vector).undetermined(row_weight)
        return (flags & ~pinned).reshape(*flags.shape[:-1], -1, self.design.size).any(axis=-2)

    def _logits(self, coefficients: np.ndarray) -> np.ndarray:
        logits = self.design.standardized(coefficients)
        logits[..., 0] += _IMPOSSIBLE * ~self.allowed
        return logits

    def _assembled(
        self, coefficients: np.ndarray, gradient: np.ndarray, pairs: np.ndarray
    ) -> NormalEquations:
        """`pairs` (..., L, L, size, size) sum two different outcomes' chances times a row's outer product."""
        every = np.arange(pairs.shape[-3])
        blocks = -pairs
        blocks[..., every, every, :, :] = pairs.sum(axis=-3)
        flat = _flat(self.design.standardized(coefficients))
        curvature = blocks.swapaxes(-2, -3).reshape(*flat.shape, -1)
        return NormalEquations.at(flat, _flat(gradient), curvature)

    def _prior_rows(self, coefficients: np.ndarray) -> NormalEquations:
        row, counts = self.design.average_row, self.prior_counts * self.allowed
        chances = np.exp(self.average_log_chances(coefficients))
        expected = chances * counts.sum(axis=-1, keepdims=True)
        products = expected[..., None] * chances[..., None, :] * (1 - np.eye(chances.shape[-1]))
        gradient = (counts - expected)[..., None] * row
        return self._assembled(coefficients, gradient, products[..., None, None] * np.outer(row, row))

    @cached_property
    def _ridge(self) -> np.ndarray:
        shares = self.allowed / self.allowed.sum(axis=-1, keepdims=True)
        centring = self.allowed[..., None] * (np.eye(shares.shape[-1]) - shares[..., None, :])
        return self.precision * np.kron(centring, self.design.slopes)


def _flat(by_outcome: np.ndarray) -> np.ndarray:
    return by_outcome.reshape(*by_outcome.shape[:-2], -1)
