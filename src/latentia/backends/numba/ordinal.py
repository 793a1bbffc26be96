"""The M-step of the adjacent-category logit: log p[k, l] = a[l] + b[k] * score[l] - log Z[k]."""

import math

import numpy as np

from latentia.backends.numba.jit import helper, kernel

_MOST_STEPS = 50
_PSEUDO_COUNT = 1e-13  # In each cell, as a share of the table. It keeps the slopes finite.
_SETTLED = 1e-13  # Of Q, for each row.


@kernel
def fit_tilted(counts: np.ndarray, bounds: np.ndarray, chances: np.ndarray) -> None:
    """Fit each run's and column's table of `counts` (R, K, levels), by Newton's method from `chances`."""
    n_components, most = counts.shape[1], np.max(np.diff(bounds))
    table, fitted = np.empty((n_components, most)), np.empty((n_components, most))
    points, system = np.empty((3, most + n_components)), np.empty((most, most + 1))
    slopes = np.empty((3, n_components))
    for run in range(len(counts)):
        for column in range(len(bounds) - 1):
            first, last = bounds[column], bounds[column + 1]
            _fit(
                counts[run, :, first:last], chances[run, :, first:last], table, fitted, points, system, slopes
            )


@helper
def _fit(
    counts: np.ndarray,
    chances: np.ndarray,
    table: np.ndarray,
    fitted: np.ndarray,
    points: np.ndarray,
    system: np.ndarray,
    slopes: np.ndarray,
) -> None:
    n_components, size = counts.shape
    point, step, trial = points[0], points[1], points[2]  # Each is a, and then b.
    total = 0.0
    for k in range(n_components):
        for level in range(size):
            total += counts[k, level]
    for i in range(size + n_components):
        point[i] = 0.0
    for k in range(n_components):
        point[size + k] = math.log(chances[k, size - 1] / chances[k, 0]) / 2
        for level in range(size):
            table[k, level] = counts[k, level] / total + _PSEUDO_COUNT
            point[level] += (
                math.log(chances[k, level]) - point[size + k] * _score(level, size)
            ) / n_components
    height = _height(point, table, fitted, size)
    for _ in range(_MOST_STEPS):
        if not _newton_step(table, fitted, size, system, slopes, step) > _SETTLED:
            break
        length, reached = 1.0, -np.inf
        while not reached >= height and length > 1e-12:
            for i in range(size + n_components):
                trial[i] = point[i] + length * step[i]
            reached, length = _height(trial, table, fitted, size), length / 4
        for i in range(size + n_components):
            point[i] = trial[i]
        height = reached
    for k in range(n_components):
        for level in range(size):
            chances[k, level] = fitted[k, level] if total > 0 else np.nan


@helper
def _score(level: int, size: int) -> float:
    return 2 * level / max(size - 1, 1) - 1


@helper
def _height(point: np.ndarray, table: np.ndarray, fitted: np.ndarray, size: int) -> float:
    """Q at `point`, whose probabilities are left in `fitted`."""
    height = 0.0
    for k in range(len(table)):
        peak, normaliser, weight = -np.inf, 0.0, 0.0
        for level in range(size):
            fitted[k, level] = point[level] + point[size + k] * _score(level, size)
            peak = max(peak, fitted[k, level])
        for level in range(size):
            height += table[k, level] * (fitted[k, level] - peak)
            weight += table[k, level]
            fitted[k, level] = math.exp(fitted[k, level] - peak)
            normaliser += fitted[k, level]
        for level in range(size):
            fitted[k, level] /= normaliser
        height -= weight * math.log(normaliser)
    return height


@helper
def _newton_step(
    table: np.ndarray, fitted: np.ndarray, size: int, system: np.ndarray, slopes: np.ndarray, step: np.ndarray
) -> float:
    """Write the `step`, and return twice its expected gain. The slopes' diagonal block goes first."""
    means, variances, pulls, gain = slopes[0], slopes[1], slopes[2], 0.0
    for i in range(size):
        for j in range(size + 1):
            system[i, j] = 1e-11 if i == j else 0.0  # Neither a shift nor a tilt of `a` is identified.
    for k in range(len(table)):
        weight, mean, variance, pull = 0.0, 0.0, 1e-9, 0.0
        for level in range(size):
            weight += table[k, level]
            mean += fitted[k, level] * _score(level, size)
        for level in range(size):
            variance += fitted[k, level] * (_score(level, size) - mean) ** 2
            pull += table[k, level] * (_score(level, size) - mean)
        means[k], variances[k], pulls[k] = mean, variance, pull / (weight * variance)
        gain += pull * pulls[k]
        for i in range(size):
            tilt = weight * fitted[k, i] * (_score(i, size) - mean)
            system[i, size] += table[k, i] - weight * fitted[k, i] - tilt * pulls[k]
            system[i, i] += weight * fitted[k, i]
            for j in range(i, size):
                system[i, j] -= fitted[k, j] * (
                    weight * fitted[k, i] + tilt * (_score(j, size) - mean) / variance
                )
    for i in range(size):
        system[i, i] = max(system[i, i], 1e-11)
        gain += system[i, size] ** 2 / system[i, i]
        for j in range(i + 1, size):
            for other in range(j, size + 1):
                system[j, other] -= system[i, j] / system[i, i] * system[i, other]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            system[i, size] -= system[i, j] * step[j]
        step[i] = system[i, size] / system[i, i]
    for k in range(len(table)):
        step[size + k] = pulls[k]
        for level in range(size):
            step[size + k] -= fitted[k, level] * (_score(level, size) - means[k]) * step[level] / variances[k]
    return gain
