"""Many small symmetric matrices at once, without an exception when one of them is singular."""

import math

import numpy as np

from latentia.backends.numba.blas import invert_cholesky
from latentia.backends.numba.jit import kernel


def whiteners(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lower triangles U with U.T @ U = inv(matrix), and log det(matrix). NaN if not positive definite."""
    factors = np.array(matrices, order="C")
    log_determinants = np.empty(matrices.shape[:-2])
    _whiten(factors.reshape(-1, *matrices.shape[-2:]), log_determinants.reshape(-1), np.zeros(1, np.int32))
    return factors, log_determinants


@kernel
def _whiten(matrices: np.ndarray, log_determinants: np.ndarray, status: np.ndarray) -> None:
    size = matrices.shape[1]
    for m in range(len(matrices)):
        log_determinants[m] = 0.0
        if not invert_cholesky(matrices[m], status):
            for i in range(size):
                matrices[m, i, i] = np.nan
        for i in range(size):
            log_determinants[m] -= 2 * math.log(matrices[m, i, i])
            for j in range(i + 1, size):
                matrices[m, i, j] = 0.0


@kernel
def rotate_jointly(matrices: np.ndarray, weights: np.ndarray, axes: np.ndarray) -> None:
    """One Jacobi sweep that lowers sum_k sum_i weights[r, k, i] * matrices[r, k, i, i], for each r.

    `matrices` (R, K, D, D) are given in the coordinates of `axes` (R, D, D). Both are turned in place.
    """
    n_runs, n_matrices, size = weights.shape
    for r in range(n_runs):
        for p in range(size):
            for q in range(p):
                along, across = 0.0, 0.0
                for k in range(n_matrices):
                    contrast = weights[r, k, q] - weights[r, k, p]
                    along += contrast * (matrices[r, k, p, p] - matrices[r, k, q, q]) / 2
                    across += contrast * matrices[r, k, p, q]
                angle = math.atan2(across, along) / 2
                c, s = math.cos(angle), math.sin(angle)
                for i in range(size):
                    a, b = axes[r, i, p], axes[r, i, q]
                    axes[r, i, p], axes[r, i, q] = c * a + s * b, c * b - s * a
                for k in range(n_matrices):
                    matrix = matrices[r, k]
                    for i in range(size):
                        a, b = matrix[i, p], matrix[i, q]
                        matrix[i, p], matrix[i, q] = c * a + s * b, c * b - s * a
                    for i in range(size):
                        a, b = matrix[p, i], matrix[q, i]
                        matrix[p, i], matrix[q, i] = c * a + s * b, c * b - s * a
