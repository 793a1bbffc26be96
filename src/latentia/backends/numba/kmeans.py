"""Seeding in the manner of k-means++, and Lloyd's steps, on points stored coordinate by coordinate."""

import numpy as np

from latentia.backends.numba.jit import helper, kernel


def partition(points: np.ndarray, weights: np.ndarray, uniforms: np.ndarray, n_steps: int) -> np.ndarray:
    """Labels (R, rows) for points (D, rows). With `uniforms` (R, K, T), a seed is the best of T draws."""
    n_runs, n_centres, _ = uniforms.shape
    labels = np.zeros((n_runs, points.shape[1]), np.int64)
    centres = np.empty((n_centres, len(points) + 1))
    _partition(points, weights, uniforms, n_steps, labels, centres, np.empty((2, points.shape[1])))
    return labels


@kernel
def _partition(
    points: np.ndarray,
    weights: np.ndarray,
    uniforms: np.ndarray,
    n_steps: int,
    labels: np.ndarray,
    centres: np.ndarray,
    scratch: np.ndarray,
) -> None:
    n_coordinates, n = points.shape
    nearest, distance = scratch[0], scratch[1]
    for run in range(len(uniforms)):
        for t in range(n):
            nearest[t] = 1e100
        for k in range(len(centres)):
            seed = _best_seed(points, weights, uniforms[run, k], nearest, distance, centres[k])
            for j in range(n_coordinates):
                centres[k, j] = points[j, seed]
            _claim(points, centres[k], k, nearest, distance, labels[run])
        for _ in range(n_steps):
            _average(points, weights, labels[run], centres)
            for t in range(n):
                nearest[t] = 1e100
            for k in range(len(centres)):
                _claim(points, centres[k], k, nearest, distance, labels[run])


@helper
def _measure(points: np.ndarray, centre: np.ndarray, distance: np.ndarray) -> None:
    for t in range(len(distance)):
        distance[t] = 0.0
    for j in range(len(points)):
        coordinate = centre[j]
        for t in range(len(distance)):
            distance[t] += (points[j, t] - coordinate) * (points[j, t] - coordinate)


@helper
def _best_seed(
    points: np.ndarray,
    weights: np.ndarray,
    uniforms: np.ndarray,
    nearest: np.ndarray,
    distance: np.ndarray,
    centre: np.ndarray,
) -> int:
    """Draw rows in proportion to their squared distance, and keep the one that leaves the least."""
    total = 0.0
    for t in range(len(nearest)):
        total += weights[t] * nearest[t]
    best, least = 0, np.inf
    for uniform in uniforms:
        row, remaining = 0, uniform * total - weights[0] * nearest[0]
        while remaining > 0 and row < len(nearest) - 1:
            row += 1
            remaining -= weights[row] * nearest[row]
        for j in range(len(points)):
            centre[j] = points[j, row]
        _measure(points, centre, distance)
        left = 0.0
        for t in range(len(nearest)):
            left += weights[t] * (distance[t] if distance[t] < nearest[t] else nearest[t])
        if left < least:
            best, least = row, left
    return best


@helper
def _claim(
    points: np.ndarray,
    centre: np.ndarray,
    k: int,
    nearest: np.ndarray,
    distance: np.ndarray,
    labels: np.ndarray,
) -> None:
    _measure(points, centre, distance)
    for t in range(len(nearest)):
        closer = distance[t] < nearest[t]
        labels[t] = k if closer else labels[t]
        nearest[t] = distance[t] if closer else nearest[t]


@helper
def _average(points: np.ndarray, weights: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> None:
    """The last column of `centres` is each one's weight. An empty centre is NaN, and claims nothing."""
    for k in range(len(centres)):
        for j in range(centres.shape[1]):
            centres[k, j] = 0.0
    for t in range(len(labels)):
        centre = centres[labels[t]]
        centre[-1] += weights[t]
        for j in range(len(points)):
            centre[j] += weights[t] * points[j, t]
    for k in range(len(centres)):
        for j in range(len(points)):
            centres[k, j] /= centres[k, -1]
