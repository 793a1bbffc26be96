"""Held-out rows, in which one column at a time is hidden, and how well a model fills it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latentia.fitting.imputation.candidates import TRIAL_COPIES
from latentia.models.imputation.completion import Completion
from latentia.models.imputation.coordinates import Coordinates
from latentia.models.imputation.links import Numbers

_N_FOLDS = 4
_ENOUGH_ROWS, _ENOUGH_CELLS = 1000, 4000  # Folds are used until either many have been held out.
_MOST_TARGETS, _MOST_CELLS = 24, 6000
_MOST_ASKED = 2**19  # Coordinates, over all the questions.
_EXACT = 1e-3  # Of a column's variance. Squared errors below this are all as good.
_WORST = 25.0  # What one cell can add to a deviance, so that an outlier does not choose the model.


class Fold(NamedTuple):
    weights: np.ndarray  # Zero in the rows that are held out.
    answers: np.ndarray  # (D, cells): those rows, again for each column that is hidden
    targets: np.ndarray  # (cells,) that column


class Losses(NamedTuple):
    """Means over the columns, on the scale of a log variance."""

    error: float  # The log of the squared error.
    deviance: float  # For measurements, minus twice the log density, which also sees a wrong shape.


def folds_of(
    coordinates: Coordinates, points: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> list[Fold]:
    """The hidden columns are those with the most blanks, or any if there are none."""
    is_seen, n_rows = ~np.isnan(points[coordinates.bounds[:-1]]), len(weights)
    n_blank = (~is_seen).sum(axis=1)
    targets = np.argsort(rng.random(len(n_blank)) - n_blank)[
        : min(np.count_nonzero(n_blank) or len(n_blank), _MOST_TARGETS)
    ]
    n_held = min(_ENOUGH_ROWS, _ENOUGH_CELLS // len(targets))
    parts = np.array_split(rng.permutation(n_rows), _N_FOLDS)[: -(-n_held * _N_FOLDS // n_rows)]
    n_asked, folds = max(min(_MOST_CELLS, _MOST_ASKED // len(points)) // len(targets) // len(parts), 1), []
    for held in parts:
        asked = [rng.permutation(held[is_seen[column, held]])[:n_asked] for column in targets]
        kept = weights.copy()
        kept[held] = 0
        if len(rows := np.concatenate(asked)):
            folds.append(Fold(kept, points[:, rows], np.repeat(targets, [len(own) for own in asked])))
    return folds


def losses(folds: Sequence[Fold], completions: Sequence[Completion], is_measured: np.ndarray) -> Losses:
    """Of a model for each fold. `is_measured` (C,) marks the columns whose density counts."""
    by_fold = [_by_cell(*pair, bool(is_measured.any())) for pair in zip(folds, completions, strict=True)]
    targets, inverse, counts = np.unique(
        np.concatenate([fold.targets for fold in folds]), return_inverse=True, return_counts=True
    )
    scaled, plain, deviances = (np.bincount(inverse, own) / counts for own in np.hstack(by_fold))
    errors = np.log(scaled + _EXACT)
    # A skewed column is analysed both on its scale and as it was given.
    error = (errors + np.log(plain + _EXACT)).mean() / 2
    return Losses(error, error + np.where(is_measured[targets], deviances - errors, 0).mean())


def _by_cell(fold: Fold, completion: Completion, with_density: bool) -> np.ndarray:
    """(3, cells): squared errors in the coordinates and in the values, and deviances."""
    coordinates = completion.coordinates
    is_hidden = coordinates.columns[:, None] == fold.targets
    questions = coordinates.padded(np.where(is_hidden, np.nan, fold.answers))
    guesses, log_densities = completion.expected(completion.blocks(questions, None, TRIAL_COPIES))
    squares = (np.where(is_hidden, guesses[: len(is_hidden)] - fold.answers, 0) ** 2).sum(
        axis=0
    ) / is_hidden.sum(axis=0)
    plain = squares.copy()
    for first in np.flatnonzero(coordinates.growths):
        if (
            isinstance(link := coordinates.links[coordinates.columns[first]], Numbers)
            and is_hidden[first].any()
        ):
            own, right = (
                link.value_at(points[first, is_hidden[first]]) for points in (guesses, fold.answers)
            )
            plain[is_hidden[first]] = ((own - right) / np.ptp(link.value_at(np.array([-1, 1]))) * 2) ** 2
    if with_density:
        log_densities -= completion.log_densities(completion.blocks(fold.answers, None))
        # A spike has a chance, and its density would grow without end.
        is_spike = np.r_[False, np.diff(coordinates.columns) == 0][:, None] & is_hidden & (fold.answers > 0)
        log_densities[is_spike.any(axis=0)] = 0
    return np.array([squares, plain, np.minimum(2 * log_densities - np.log(2 * np.pi * np.e), _WORST)])
