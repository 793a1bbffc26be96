"""Choosing the ridge, the number of components and the terms, by how well held-out cells are filled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latentia.fitting.imputation.candidates import LEAST_RIDGE, Candidate, Fitter
from latentia.fitting.imputation.held_out import Fold, folds_of, losses
from latentia.fitting.imputation.terms import Screen
from latentia.models.latents.partitioned import information

HELD_OUT = "held_out"
FEWEST_ROWS = 20  # To hold some out, and for each component.

_COUNTS = (2, 3, 5, 8, 12, 20, 32)
_WIDE = 40  # Coordinates. Past these, one larger mixture that does not help ends the search, and not two.
_RIDGES = (1024.0, 256.0, 64.0, 16.0, 4.0, 1.0)
_AMPLE = 20  # Observed cells of every column for each coordinate, past which no ridge is tried.
_SCREENED_ROWS = 25_000
_SHAPE = 0.25  # The deviance's part in choosing the size. Draws need it, and best guesses do not.
_LEAST_GAIN = 0.02  # In the log of the squared error, for a larger model.
_RIDGE_GAIN = 0.005  # Likewise, for a larger ridge.
_TOLERANCE = 0.02  # Likewise, for terms. They stay unless they hurt, since analyses gain more than fills.


class Trial(NamedTuple):
    """One model, fitted to each fold."""

    candidates: list[Candidate]
    error: float  # The mean over columns of the log of the squared error, or else the information criterion.
    loss: float  # With the deviance, where that is known.

    @property
    def n_components(self) -> int:
        return self.candidates[0].run.parameters.n_components

    @property
    def terms(self) -> np.ndarray:
        return self.candidates[0].model.coordinates.terms


@dataclass(frozen=True, eq=False)
class Selection:
    fitter: Fitter  # Of a sample.
    weights: np.ndarray
    whole: Fitter  # Of all the rows, in which weaker terms stand out.
    is_measured: np.ndarray  # (C,) whether a column has a density, given the others
    criterion: str  # HELD_OUT, or an information criterion.
    n_starts: int
    rng: np.random.Generator

    def trials(self, counts: Sequence[int] | None) -> list[Trial]:
        """The chosen one first. Without `counts`, the number grows while that helps."""
        single = self.single
        tried = self._by_count(single, counts)
        best = _smallest_good(tried)
        if curved := self._curved(single, best, may_be_single=counts is None or 1 in counts):
            tried += curved
            if _smallest_good(curved).loss < best.loss + _TOLERANCE:
                best = _smallest_good(curved)
        return [best, *(trial for trial in tried if trial is not best)]

    @cached_property
    def single(self) -> Trial:
        """One Gaussian, with the best ridge."""
        n_seen, size = (~np.isnan(self.fitter.points)).sum(axis=1).min(), len(self.fitter.points)
        if len(self.weights) < FEWEST_ROWS or self.criterion != HELD_OUT:
            return self._single(LEAST_RIDGE if n_seen > size else float(size))
        if n_seen >= _AMPLE * size:
            return self._single(LEAST_RIDGE)
        # From the largest down, since a small one converges slowly where it is wrong.
        ridges = [ridge for ridge in _RIDGES if ridge <= max(max(8, size / 2) * size**2 / n_seen, 1)]
        best = self._single(ridges[0])
        for ridge in (*ridges[1:], LEAST_RIDGE):
            if (trial := self._single(ridge, best)).loss > best.loss + _RIDGE_GAIN:
                break
            best = trial
        return best

    def _by_count(self, single: Trial, counts: Sequence[int] | None) -> list[Trial]:
        if counts is not None:
            return [single if count == 1 else self._mixture(single, count) for count in counts]
        trials, size, n_failures = [single], len(self.fitter.points), 0
        for count in _COUNTS:
            if n_failures >= (2 if size <= _WIDE else 1) or count * max(FEWEST_ROWS, size) > len(
                self.weights
            ):
                break
            trials.append(self._mixture(single, count))
            n_failures = 0 if _smallest_good(trials) is trials[-1] else n_failures + 1
        return trials

    def _curved(self, single: Trial, best: Trial, may_be_single: bool) -> list[Trial]:
        stride = -(-self.whole.points.shape[1] // _SCREENED_ROWS)
        fitter, first = replace(self.whole, points=self.whole.points[:, ::stride]), single.candidates[0]
        covariance = first.run.parameters.covariances[0, 0]
        screen = Screen(
            fitter.coordinates, ~np.isnan(fitter.points), fitter.drawn(first, self.rng), covariance
        )
        if not len(terms := screen.terms()):
            return []
        trials = [self._with_terms(single, terms)] if may_be_single else []
        # Terms add little to components that they come nowhere near, as where there are clusters.
        if best is not single and (
            not trials or trials[0].error < (single.error + best.error) / 2 + _TOLERANCE
        ):
            trials.append(self._with_terms(best, terms))
        return trials

    def _single(self, ridge: float, last: Trial | None = None) -> Trial:
        return self._trial(
            lambda fold, weights: self.fitter.single(ridge, weights, last.candidates[fold] if last else None)
        )

    def _mixture(self, single: Trial, count: int) -> Trial:
        return self._trial(
            lambda fold, weights: self.fitter.mixture(
                single.candidates[fold], count, weights, self.rng, self.n_starts
            )
        )

    def _with_terms(self, straight: Trial, terms: np.ndarray) -> Trial:
        """A few copies give a poor density, so the shape is taken to be as good as without the terms."""
        trial = self._trial(
            lambda fold, weights: self.fitter.with_terms(straight.candidates[fold], terms, weights, self.rng)
        )
        return trial._replace(loss=straight.loss + trial.error - straight.error)

    def _trial(self, fit: Callable[[int, np.ndarray], Candidate]) -> Trial:
        if self.criterion != HELD_OUT:
            return self._informed(fit(0, self.weights))
        candidates = [fit(number, fold.weights) for number, fold in enumerate(self._folds)]
        is_measured = self.is_measured & (not len(candidates[0].model.coordinates.terms))
        error, deviance = losses(
            self._folds, [own.completion(self.fitter.n_jobs) for own in candidates], is_measured
        )
        return Trial(candidates, error, (1 - _SHAPE) * error + _SHAPE * deviance)

    def _informed(self, candidate: Candidate) -> Trial:
        completion = candidate.completion(self.fitter.n_jobs)
        blocks = self.fitter.blocks(completion.coordinates, completion.gaussians, None)
        total = completion.log_densities(blocks, is_joint=self.criterion == "icl") @ self.weights
        score = information(self.criterion, total, completion.gaussians.n_parameters, self.weights.sum())
        return Trial([candidate], score, score)

    @cached_property
    def _folds(self) -> list[Fold]:
        return folds_of(self.fitter.coordinates, self.fitter.points, self.weights, self.rng)


def _smallest_good(trials: Sequence[Trial]) -> Trial:
    """Each must beat the best before it by a margin."""
    best = trials[0]
    for trial in trials[1:]:
        if trial.loss < best.loss - _LEAST_GAIN:
            best = trial
    return best
