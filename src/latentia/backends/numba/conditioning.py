"""One Gaussian's missing cells, given the rest. The loops run along the cells, which suits many of them."""

import math

import numpy as np

from latentia.backends.numba.jit import helper, kernel


@helper
def invert(matrix: np.ndarray, size: int) -> None:
    """A flattened, positive definite matrix, in place, by Gauss-Jordan elimination."""
    for p in range(size):
        _eliminate(matrix, size, p)


@helper
def _eliminate(matrix: np.ndarray, size: int, p: int) -> None:
    pivots = matrix[p * size :]
    scale = 1 / pivots[p]
    pivots[p] = 1.0
    for j in range(size):
        pivots[j] *= scale
    for i in range(size):
        if i != p:
            line = matrix[i * size :]
            factor = line[p]
            line[p] = 0.0
            for j in range(size):
                line[j] -= factor * pivots[j]


@helper
def invert_block(precision: np.ndarray, missing: np.ndarray, covariance: np.ndarray) -> float:
    """The `missing` cells' conditional covariance, flattened. Returns the log determinant of its inverse."""
    size, log_determinant = len(missing), 0.0
    for i in range(size):
        for j in range(size):
            covariance[i * size + j] = precision[missing[i], missing[j]]
    for p in range(size):
        log_determinant += math.log(covariance[p * size + p])
        _eliminate(covariance, size, p)
    return log_determinant


@helper
def conditional_means(
    precision: np.ndarray,
    missing: np.ndarray,
    covariance: np.ndarray,
    deviations: np.ndarray,
    out: np.ndarray,
) -> None:
    """As deviations from the mean. The row's `deviations` are zero where it is missing."""
    size = len(missing)
    for i in range(size):
        out[i] = 0.0
    for i in range(size):
        pull, line, slopes = 0.0, precision[missing[i]], covariance[i * size :]
        for j in range(len(deviations)):
            pull += line[j] * deviations[j]
        for j in range(size):
            out[j] -= slopes[j] * pull


@kernel
def condition_one(
    values: np.ndarray,
    row_bounds: np.ndarray,
    all_missing: np.ndarray,
    column_bounds: np.ndarray,
    cell_bounds: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    fills: np.ndarray,
    log_determinants: np.ndarray,
) -> None:
    """One component's part of `missing.condition`."""
    covariance, deviations, means = np.empty(precision.size), np.empty(len(mean)), np.empty(len(mean))
    for pattern in range(len(row_bounds) - 1):
        missing = all_missing[column_bounds[pattern] : column_bounds[pattern + 1]]
        first, n_rows = row_bounds[pattern], row_bounds[pattern + 1] - row_bounds[pattern]
        log_determinants[pattern] = invert_block(precision, missing, covariance)
        for t in range(n_rows):
            for j in range(len(mean)):
                deviations[j] = values[j, first + t] - mean[j]
            for column in missing:
                deviations[column] = 0.0
            conditional_means(precision, missing, covariance, deviations, means)
            for i in range(len(missing)):
                fills[cell_bounds[pattern] + i * n_rows + t] = means[i]


@kernel
def add_covariances(
    all_missing: np.ndarray,
    column_bounds: np.ndarray,
    precision: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """One component's part of `missing.conditional_covariance`."""
    covariance = np.empty(precision.size)
    for pattern in range(len(weights)):
        if weights[pattern] > 0:
            missing = all_missing[column_bounds[pattern] : column_bounds[pattern + 1]]
            invert_block(precision, missing, covariance)
            for i in range(len(missing)):
                for j in range(len(missing)):
                    out[missing[i], missing[j]] += weights[pattern] * covariance[i * len(missing) + j]
