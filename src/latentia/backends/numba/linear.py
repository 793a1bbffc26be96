"""The two halves of the fused pass on their own, for models that put more than a softmax between them."""

import numpy as np
from scipy import sparse

from latentia.backends.features import Program
from latentia.backends.numba.jit import kernel
from latentia.backends.numba.products import add_inner_products, multiply
from latentia.backends.numba.tiles import SPARE, copy, expand, new_tile, tile_width
from latentia.core.block import Values


def log_densities(values: Values, program: Program, coefficients: np.ndarray) -> np.ndarray:
    """coefficients (M, F) @ features(values), as (M, rows)."""
    if _stays_sparse(values, program):
        by_column = np.zeros((values.shape[0], len(coefficients)))
        np.add.at(by_column, program.lines[1:, 1], (coefficients * program.constants[:, 1]).T[1:])
        return np.add((values.T @ by_column).T, coefficients[:, :1], order="C")
    out = np.empty((len(coefficients), values.shape[1]))
    _products(dense(values), program.lines, program.constants, coefficients, out, _tile(program, out), False)
    return out


def weighted_sums(values: Values, program: Program, weights: np.ndarray) -> np.ndarray:
    """weights (M, rows) @ features(values).T, as (M, F)."""
    sums = np.zeros((len(weights), len(program.lines)))
    if _stays_sparse(values, program):
        sums[:, 0] = weights.sum(axis=1)
        sums[:, 1:] = (values @ weights.T)[program.lines[1:, 1]].T * program.constants[1:, 1]
    else:
        _products(dense(values), program.lines, program.constants, sums, weights, _tile(program, sums), True)
    return sums


def features(values: np.ndarray, program: Program) -> np.ndarray:
    """(F, rows)"""
    out = np.empty((len(program.lines), values.shape[1]))
    _expand(values, program.lines, program.constants, out)
    return out


def dense(values: Values) -> np.ndarray:
    return values.toarray(order="C").astype(float) if isinstance(values, sparse.sparray) else values


def _stays_sparse(values: Values, program: Program) -> bool:
    return isinstance(values, sparse.sparray) and program.keeps_zeros


def _tile(program: Program, by_component: np.ndarray) -> np.ndarray:
    height = len(program.lines) + len(by_component)
    return new_tile(height, tile_width(height))


@kernel
def _products(
    values: np.ndarray,
    program: np.ndarray,
    constants: np.ndarray,
    by_feature: np.ndarray,
    by_row: np.ndarray,
    tile: np.ndarray,
    summing: bool,
) -> None:
    width, features, staged = tile.shape[1] - SPARE, tile[: len(program)], tile[len(program) :]
    for start in range(0, values.shape[1], width):
        n = min(width, values.shape[1] - start)
        expand(values, start, n, program, constants, features)
        if summing:
            for k in range(len(staged)):
                copy(by_row[k, start:], staged[k], n)
            add_inner_products(staged, features, by_feature, n, False)
        else:
            multiply(by_feature, features, staged, n, False)
            for k in range(len(staged)):
                copy(staged[k], by_row[k, start:], n)


@kernel
def _expand(values: np.ndarray, program: np.ndarray, constants: np.ndarray, out: np.ndarray) -> None:
    expand(values, 0, values.shape[1], program, constants, out)
