"""Choosing the ridge, the number of components and the products, by how well held-out cells are filled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latentia.fitting.imputation.candidates import Candidate, Fitter
from latentia.fitting.imputation.products import find_terms
from latentia.models.latents.partitioned import information

HELD_OUT = "held_out"
COUNTS = (2, 3, 5, 8, 12, 20, 32)
LEAST_RIDGE = 0.01  # In rows. It keeps exact relations nearly so.
_RIDGES = (1.0, 4.0, 16.0, 64.0, 256.0, 1024.0)
_AMPLE = 20  # Observed cells of every column for each coordinate, past which no ridge is tried.
FEWEST_ROWS = 20  # To hold some out, and for each component.
_N_FOLDS, _ENOUGH_HELD = 4, 1000  # Folds are used until this many rows have been held out.
_MOST_TARGETS, _MOST_CELLS = 12, 6000
_SCREENED_ROWS = 25_000
_EXACT = 1e-3  # Of a column's variance. Errors below this are all as good.
_LEAST_GAIN = 0.005  # In the log of the squared error, for a larger model.
_TOLERANCE = 0.02  # Likewise, for products. They stay unless they hurt, since analyses gain more than fills.


class Trial(NamedTuple):
    """One model, fitted to each fold."""

    candidates: list[Candidate]
    loss: float  # The mean over columns of the log of the squared error.

    @property
    def n_components(self) -> int:
        return self.candidates[0].run.parameters.n_components

    @property
    def terms(self) -> np.ndarray:
        return self.candidates[0].model.coordinates.terms


class _Fold(NamedTuple):
    weights: np.ndarray  # Zero in the rows that are held out.
    questions: np.ndarray  # (D, cells): those rows again and again, each time with one column hidden
    answers: np.ndarray  # (D, cells): the hidden coordinates, and NaN for the others


@dataclass(frozen=True, eq=False)
class Selection:
    fitter: Fitter  # Of a sample.
    whole: Fitter  # Of all the rows, in which weaker products stand out.
    weights: np.ndarray
    rng: np.random.Generator
    n_starts: int
    criterion: str  # HELD_OUT, or an information criterion.

    def trials(self, counts: Sequence[int] | None) -> list[Trial]:
        """The chosen one first. Without `counts`, the number grows while that helps."""
        single = self._best_single()
        straight = self._by_count(single, counts)
        best, tried = _smallest_good(straight), straight
        if len(terms := self._terms(single)):
            curved = [self._with_terms(single, terms)] if counts is None or 1 in counts else []
            # Products add little to components that they come nowhere near, as where there are clusters.
            if best is not single and (
                not curved or curved[0].loss < (single.loss + best.loss) / 2 + _TOLERANCE
            ):
                curved.append(self._with_terms(best, terms))
            if _smallest_good(curved).loss < best.loss + _TOLERANCE:
                best = _smallest_good(curved)
            tried = straight + curved
        return [best, *(trial for trial in tried if trial is not best)]

    def _best_single(self) -> Trial:
        n_seen, size = (~np.isnan(self.fitter.points)).sum(axis=1).min(), len(self.fitter.points)
        if len(self.weights) < FEWEST_ROWS:
            return self._single(LEAST_RIDGE if n_seen > size else _RIDGES[0])
        if n_seen >= _AMPLE * size:
            return self._single(LEAST_RIDGE)
        # From the largest down, since the small ones converge slowly where they are wrong.
        ridges = [
            ridge
            for ridge in (*_RIDGES[::-1], LEAST_RIDGE)
            if ridge <= 8 * size**2 / n_seen or ridge <= _RIDGES[0]
        ]
        best = self._single(ridges[0])
        for ridge in ridges[1:]:
            if (trial := self._single(ridge)).loss > best.loss + _LEAST_GAIN:
                break
            best = trial
        return best

    def _by_count(self, single: Trial, counts: Sequence[int] | None) -> list[Trial]:
        if counts is not None:
            return [single if count == 1 else self._mixture(single, count) for count in counts]
        trials, size = [single], len(self.fitter.points)
        for count in COUNTS:
            n_failures = len(trials) - 1 - [trial is _smallest_good(trials) for trial in trials].index(True)
            if n_failures >= (2 if size <= 40 else 1) or count * max(FEWEST_ROWS, size) > len(self.weights):
                break
            trials.append(self._mixture(single, count))
        return trials

    def _terms(self, single: Trial) -> np.ndarray:
        stride = -(-self.whole.points.shape[1] // _SCREENED_ROWS)
        fitter, first = replace(self.whole, points=self.whole.points[:, ::stride]), single.candidates[0]
        covariance = first.run.parameters.covariances[0, 0]
        return find_terms(fitter.coordinates, fitter.points, fitter.drawn(first, self.rng), covariance)

    def _single(self, ridge: float) -> Trial:
        return self._trial(lambda _, weights: self.fitter.single(ridge, weights))

    def _mixture(self, single: Trial, count: int) -> Trial:
        return self._trial(
            lambda fold, weights: self.fitter.mixture(
                single.candidates[fold], count, weights, self.rng, self.n_starts
            )
        )

    def _with_terms(self, straight: Trial, terms: np.ndarray) -> Trial:
        return self._trial(
            lambda fold, weights: self.fitter.with_terms(straight.candidates[fold], terms, weights, self.rng)
        )

    def _trial(self, fit: Callable[[int, np.ndarray], Candidate]) -> Trial:
        if self.criterion != HELD_OUT:
            return self._informed(fit(0, self.weights))
        coordinates, candidates = self.fitter.coordinates, []
        squares, counts = np.zeros((2, len(self.fitter.points)))
        for number, fold in enumerate(self._folds):
            candidates.append(fit(number, fold.weights))
            completion = candidates[-1].completion(self.fitter.n_jobs)
            guesses = completion.expected(
                completion.blocks(completion.coordinates.padded(fold.questions), None)
            )
            squares += np.nansum((guesses[: len(squares)] - fold.answers) ** 2, axis=1)
            counts += (~np.isnan(fold.answers)).sum(axis=1)
        errors, cells = (np.bincount(coordinates.columns, own) for own in (squares, counts))
        return Trial(candidates, float(np.log(errors[cells > 0] / cells[cells > 0] + _EXACT).mean()))

    def _informed(self, candidate: Candidate) -> Trial:
        completion, criterion = candidate.completion(self.fitter.n_jobs), self.criterion
        blocks = self.fitter.blocks(completion.coordinates, completion.gaussians, None)
        total = completion.log_likelihood(blocks, self.weights, criterion == "icl")
        return Trial(
            [candidate], information(criterion, total, completion.gaussians.n_parameters, self.weights.sum())
        )

    @cached_property
    def _folds(self) -> list[_Fold]:
        points, coordinates, n_rows = self.fitter.points, self.fitter.coordinates, len(self.weights)
        if self.criterion != HELD_OUT:
            return []
        is_seen = ~np.isnan(points[coordinates.bounds[:-1]])
        # The columns with the most blanks, or any if there are none.
        n_blank = (~is_seen).sum(axis=1)
        targets = np.argsort(self.rng.random(len(n_blank)) - n_blank)[
            : min(np.count_nonzero(n_blank) or len(n_blank), _MOST_TARGETS)
        ]
        parts = np.array_split(self.rng.permutation(n_rows), _N_FOLDS)[
            : -(-_ENOUGH_HELD * _N_FOLDS // n_rows)
        ]
        folds = []
        for held in parts:
            asked = [
                held[is_seen[column, held]][: _MOST_CELLS // len(targets) // len(parts)] for column in targets
            ]
            own = points[:, np.concatenate(asked)]
            is_hidden = coordinates.columns[:, None] == np.repeat(targets, [len(rows) for rows in asked])
            weights = self.weights.copy()
            weights[held] = 0
            if own.size and weights.any():
                folds.append(
                    _Fold(weights, np.where(is_hidden, np.nan, own), np.where(is_hidden, own, np.nan))
                )
        return folds


def _smallest_good(trials: Sequence[Trial]) -> Trial:
    """Each must beat the best before it by a margin."""
    best = trials[0]
    for trial in trials[1:]:
        if trial.loss < best.loss - _LEAST_GAIN:
            best = trial
    return best
