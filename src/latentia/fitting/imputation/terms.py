"""Which squares and products of coordinates other columns depend on."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from latentia.models.imputation.coordinates import Coordinates, as_factors, products_of
from latentia.models.imputation.links import Numbers

_MOST_PARENTS = 4  # Blank parents are integrated over, by a fixed number of copies.
_MOST_TERMS, _ROWS_FOR_EACH = 8, 30
_MOST_OUTCOMES, _MOST_PREDICTORS = 24, 8  # The products of so many predictors are tested for each outcome.
_MOST_SPARSE = 20  # The kurtosis of an indicator that marks a twentieth of the rows.
_VARIANCE_ROWS = 4000
_CHEAP_ROWS = 2500  # Past these a needless term costs time, and the threshold rises.

# In standard errors. A needless term costs little, and a missed one biases analyses.
_LENIENCE, _LEAST_EVIDENCE = 0.3, 1.7
_MAIN_EFFECT, _WITHOUT_MAIN_EFFECTS = 3.5, 0.2


class _Term(NamedTuple):
    outcome: int
    factors: tuple[int, int]
    evidence: float  # In standard errors.
    worth: float  # Its gain in log-likelihood, times its columns' shares of blanks.
    has_main_effects: bool  # Whether both factors also predict the outcome alone, as real ones mostly do.


@dataclass(frozen=True, eq=False)
class Screen:
    """Score tests on the residuals of one Gaussian."""

    coordinates: Coordinates
    is_seen: np.ndarray  # (D, rows)
    drawn: np.ndarray  # (D, rows), with its draws in the blanks. Its means would have too small squares.
    covariance: np.ndarray

    def terms(self) -> np.ndarray:
        """`Coordinates.terms`. No outcome is a parent."""
        columns, most = self.coordinates.columns, min(_MOST_TERMS, self.drawn.shape[1] // _ROWS_FOR_EACH)
        parents, kept = set[int](), list[_Term]()
        for term in self._significant():
            widened = parents | set(columns[list(term.factors)].tolist())
            has_cycle = any(columns[own.outcome] in widened for own in (*kept, term))
            if (
                len(kept) < most
                and len(widened) <= _MOST_PARENTS
                and not has_cycle
                and self._adds_to(term, kept)
            ):
                parents, kept = widened, [*kept, term]
        return np.array([(term.outcome, *term.factors) for term in kept], np.int64).reshape(-1, 3)

    def _significant(self) -> list[_Term]:
        """The worthiest first."""
        tested = [term for outcome in self._outcomes() for term in self._tested(outcome) if term.worth > 0]
        thresholds = {
            True: self._threshold(sum(term.has_main_effects for term in tested)),
            False: self._threshold(len(tested)) + _WITHOUT_MAIN_EFFECTS,
        }
        found = [term for term in tested if term.evidence > thresholds[term.has_main_effects]]
        return sorted(found, key=lambda term: -term.worth)

    def _threshold(self, n_tests: int) -> float:
        """About the largest evidence that chance gives."""
        by_chance = max(np.sqrt(2 * np.log(max(n_tests, 1))) - _LENIENCE, _LEAST_EVIDENCE)
        return float(by_chance + max(np.log10(self.drawn.shape[1] / _CHEAP_ROWS), 0))

    def _outcomes(self) -> list[int]:
        """Columns that a Gaussian can stand for: those with blanks, and those most closely tied to such."""
        firsts = self.coordinates.bounds[:-1][[not link.has_indicators for link in self.coordinates.links]]
        roots = np.sqrt(self._precision.diagonal())
        interest = np.abs(self._precision[firsts] / np.outer(roots[firsts], roots)) @ self._blank_shares
        return firsts[np.argsort(-interest, kind="stable")[:_MOST_OUTCOMES]].tolist()

    def _tested(self, outcome: int) -> list[_Term]:
        """The products of the outcome's strongest predictors."""
        slopes, residuals = self._regression(outcome)
        factors = np.flatnonzero(self._is_factor & (slopes != 0))
        factors = np.sort(factors[np.argsort(-np.abs(slopes[factors]))[:_MOST_PREDICTORS]])
        pairs = [
            pair
            for pair in combinations_with_replacement(range(len(factors)), 2)
            if self._may_multiply(*factors[list(pair)])
        ]
        if not pairs or len(residuals) < _ROWS_FOR_EACH + 2 * len(factors):
            return []
        predictors = self.drawn[factors].compress(self.is_seen[outcome], axis=1)
        evidence, gains = _score_tests(
            residuals, predictors, np.array(pairs), self.coordinates.growths[factors]
        )
        is_strong = np.abs(slopes[factors]) * np.sqrt(len(residuals)) > _MAIN_EFFECT * residuals.std()
        blanks = self._blank_shares[outcome] + self._blank_shares[factors[np.array(pairs)]].sum(axis=1)
        return [
            _Term(
                outcome,
                (int(factors[a]), int(factors[b])),
                evidence[number],
                gains[number] * blanks[number],
                bool(is_strong[a] and is_strong[b]),
            )
            for number, (a, b) in enumerate(pairs)
        ]

    def _adds_to(self, term: _Term, kept: list[_Term]) -> bool:
        """Whether it still stands out beside its outcome's other terms. A square mimics a product."""
        if not (others := [own.factors for own in kept if own.outcome == term.outcome]):
            return True
        drawn, growths = self.drawn[:, self.is_seen[term.outcome]], self.coordinates.growths
        used = np.unique([*others, term.factors])
        predictors = np.vstack([drawn[used], products_of(drawn, np.array(others), growths)])
        pair = np.searchsorted(used, [term.factors])
        evidence, _ = _score_tests(self._regression(term.outcome)[1], predictors, pair, growths[used])
        return bool(evidence[0] > self._threshold(1))

    def _regression(self, outcome: int) -> tuple[np.ndarray, np.ndarray]:
        """The slopes (D,), and the residuals in the rows that have the outcome."""
        slopes = -self._precision[outcome] / self._precision[outcome, outcome]
        residuals = -(slopes @ self.drawn)[self.is_seen[outcome]]
        slopes[outcome] = 0
        return slopes, residuals

    def _may_multiply(self, first: int, second: int) -> bool:
        """Within one column only a number's square says anything new."""
        column = self.coordinates.columns[first]
        if column != self.coordinates.columns[second]:
            return True
        link = self.coordinates.links[column]
        return (
            isinstance(link, Numbers)
            and len(link.levels) != 2
            and first == second == self.coordinates.bounds[column]
        )

    @cached_property
    def _precision(self) -> np.ndarray:
        return np.linalg.inv(self.covariance)

    @cached_property
    def _is_factor(self) -> np.ndarray:
        return ((self.drawn**2) ** 2).mean(axis=1) < _MOST_SPARSE

    @cached_property
    def _blank_shares(self) -> np.ndarray:
        """In a table without blanks, any column may have some later."""
        return 1 - self.is_seen.mean(axis=1) + self.is_seen.all()


def _score_tests(
    outcome: np.ndarray, predictors: np.ndarray, pairs: np.ndarray, growths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair's product: its evidence, which allows for unequal variances, and its gain."""
    n_rows, design = len(outcome), np.vstack([predictors, np.ones(len(outcome))])
    residuals, factors = _residuals(outcome, design), as_factors(predictors)
    scores = ((factors * residuals) @ factors.T)[tuple(pairs.T)] / n_rows
    grows = (pairs[:, 0] == pairs[:, 1]) & (growths[pairs[:, 0]] != 0)
    scores[grows] = products_of(predictors, pairs[grows], growths) @ residuals / n_rows
    # The scores' variances need fewer rows than they do.
    some = slice(None, None, n_rows // _VARIANCE_ROWS + 1)
    squares = _residuals(products_of(predictors[:, some], pairs, growths), design[:, some]) ** 2
    plain = (squares.mean(axis=1) + 1e-3) * (residuals.var() + 1e-6)
    robust = np.maximum((squares * residuals[some] ** 2).mean(axis=1), plain)
    gains = -n_rows / 2 * np.log1p(-np.minimum(scores**2 / plain, 0.999))
    return np.abs(scores) * np.sqrt(n_rows / robust), gains


def _residuals(values: np.ndarray, design: np.ndarray) -> np.ndarray:
    slopes = np.linalg.solve(design @ design.T + 1e-6 * np.eye(len(design)), design @ values.T)
    return values - slopes.T @ design
