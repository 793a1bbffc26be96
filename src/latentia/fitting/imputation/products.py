"""Which squares and products of coordinates other columns depend on."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from latentia.models.imputation.coordinates import Coordinates, as_factors, products_of
from latentia.models.imputation.links import Categories

_MOST_PARENTS = 4  # Blank parents are integrated over, by a fixed number of copies.
_MOST_TERMS, _ROWS_FOR_EACH = 8, 30
_MOST_PREDICTORS = 8  # Of each outcome, whose products are tested.
_MOST_OUTCOMES = 24
_VARIANCE_ROWS = 4000
_LENIENCE = 0.3  # Taken off the threshold. A needless product costs little, and a missed one biases analyses.
_LEAST_EVIDENCE, _MAIN_EFFECT, _WITHOUT_MAIN_EFFECTS = 1.7, 3.5, 0.2  # In standard errors.
_CHEAP_ROWS = 2500  # Past these a needless product costs time, and the threshold rises.
_MOST_SPARSE = 20  # The kurtosis of an indicator that marks a twentieth of the rows.


class _Term(NamedTuple):
    evidence: float  # In standard errors.
    gain: float  # In log-likelihood.
    outcome: int
    factors: tuple[int, int]
    has_main_effects: bool  # Whether both factors also predict the outcome alone, as real ones mostly do.


def find_terms(
    coordinates: Coordinates, points: np.ndarray, filled: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """`Coordinates.terms`, by score tests on one Gaussian's residuals.

    `filled` has its draws for the blanks of `points` (D, rows). Its means would have too small squares.
    """
    is_seen, is_factor = ~np.isnan(points), (filled**4).mean(axis=1) < _MOST_SPARSE
    tested = [
        term
        for outcome in _outcomes(coordinates, is_seen, covariance).tolist()
        for term in _tested(coordinates, outcome, filled, is_seen[outcome], is_factor, covariance)
    ]
    # A term matters as far as its columns have blanks.
    blanks = 1 - is_seen.mean(axis=1) + is_seen.all()
    worth = {term: term.gain * blanks[[term.outcome, *term.factors]].sum() for term in tested}
    relevant = [term for term in tested if worth[term] > 0]
    thresholds = {
        True: _threshold(sum(term.has_main_effects for term in relevant), points.shape[1]),
        False: _threshold(len(relevant), points.shape[1]) + _WITHOUT_MAIN_EFFECTS,
    }
    found = [term for term in relevant if term.evidence > thresholds[term.has_main_effects]]
    found.sort(key=lambda term: -worth[term])
    return _without_cycles(found, coordinates.columns, min(_MOST_TERMS, points.shape[1] // _ROWS_FOR_EACH))


def _threshold(n_tests: int, n_rows: int) -> float:
    """About the largest evidence that chance gives."""
    by_chance = max(np.sqrt(2 * np.log(max(n_tests, 1))) - _LENIENCE, _LEAST_EVIDENCE)
    return float(by_chance + max(np.log10(n_rows / _CHEAP_ROWS), 0))


def _tested(
    coordinates: Coordinates,
    outcome: int,
    filled: np.ndarray,
    is_seen: np.ndarray,
    is_factor: np.ndarray,
    covariance: np.ndarray,
) -> list[_Term]:
    """The products of the outcome's strongest predictors, on the rows in which it `is_seen`."""
    others = np.flatnonzero(coordinates.columns != coordinates.columns[outcome])
    slopes = np.zeros(len(filled))
    slopes[others] = np.linalg.solve(covariance[np.ix_(others, others)], covariance[others, outcome])
    factors = others[is_factor[others]]
    factors = np.sort(factors[np.argsort(-np.abs(slopes[factors]))[:_MOST_PREDICTORS]])
    pairs = [
        (a, b)
        for a, b in combinations_with_replacement(range(len(factors)), 2)
        if _may_multiply(coordinates, factors[a], factors[b])
    ]
    if not pairs or is_seen.sum() < _ROWS_FOR_EACH + 2 * len(factors):
        return []
    predictors = filled[factors].compress(is_seen, axis=1)
    residuals = (filled[outcome] - slopes @ filled)[is_seen]
    evidence, gains = _score_tests(residuals, predictors, np.array(pairs))
    is_strong = (np.abs(slopes[factors]) * np.sqrt(len(residuals)) > _MAIN_EFFECT * residuals.std()).tolist()
    return [
        _Term(
            evidence[number],
            gains[number],
            outcome,
            (int(factors[a]), int(factors[b])),
            is_strong[a] and is_strong[b],
        )
        for number, (a, b) in enumerate(pairs)
    ]


def _outcomes(coordinates: Coordinates, is_seen: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Columns that a Gaussian can stand for: those with blanks, and those most closely tied to such."""
    first = coordinates.bounds[:-1]
    precision = np.linalg.inv(covariance)
    partial = np.abs(precision) / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    interest = (partial @ (1 - is_seen.mean(axis=1)))[first]
    is_number = np.array([not link.has_indicators for link in coordinates.links])
    return first[is_number][np.argsort(-interest[is_number], kind="stable")[:_MOST_OUTCOMES]]


def _may_multiply(coordinates: Coordinates, first: int, second: int) -> bool:
    """Within one column only a number's square says anything new."""
    column = coordinates.columns[first]
    if column != coordinates.columns[second]:
        return True
    link = coordinates.links[column]
    is_number = not isinstance(link, Categories) and (link.has_range or len(link.levels) > 2)
    return is_number and first == second == coordinates.bounds[column]


def _score_tests(
    outcome: np.ndarray, predictors: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair's product: its evidence, which allows for unequal variances, and its gain."""
    n_rows, design = len(outcome), np.vstack([predictors, np.ones(len(outcome))])
    residuals, factors = _residuals(outcome, design), as_factors(predictors)
    scores = ((factors * residuals) @ factors.T)[tuple(pairs.T)] / n_rows
    # The scores' variances need fewer rows than they do.
    some = slice(None, None, n_rows // _VARIANCE_ROWS + 1)
    squares, variance = (
        _residuals(products_of(predictors[:, some], pairs), design[:, some]) ** 2,
        residuals.var() + 1e-6,
    )
    plain = (squares.mean(axis=1) + 1e-3) * variance
    robust = np.maximum((squares * residuals[some] ** 2).mean(axis=1), plain)
    return np.abs(scores) * np.sqrt(n_rows / robust), -n_rows / 2 * np.log1p(
        -np.minimum(scores**2 / plain, 0.999)
    )


def _residuals(values: np.ndarray, design: np.ndarray) -> np.ndarray:
    slopes = np.linalg.solve(design @ design.T + 1e-6 * np.eye(len(design)), design @ values.T)
    return values - slopes.T @ design


def _without_cycles(terms: list[_Term], columns: np.ndarray, most: int) -> np.ndarray:
    """The first terms, as long as no outcome is a parent."""
    parents, outcomes, kept = set[int](), set[int](), list[tuple[int, int, int]]()
    for term in terms:
        widened = parents | set(columns[list(term.factors)].tolist())
        if len(widened) <= _MOST_PARENTS and widened.isdisjoint({*outcomes, columns[term.outcome]}):
            parents = widened
            outcomes.add(columns[term.outcome])
            kept.append((term.outcome, *term.factors))
    return np.array(kept[:most], np.int64).reshape(-1, 3)
