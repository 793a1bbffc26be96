"""Weighted sums of the outer products of a row's features: the matrices of a regression's equations."""

import numpy as np

from latentia.backends.features import Program
from latentia.backends.numba.jit import kernel
from latentia.backends.numba.products import add_inner_products
from latentia.backends.numba.tiles import SPARE, expand, new_tile, tile_width


def weighted_grams(values: np.ndarray, program: Program, weights: np.ndarray) -> np.ndarray:
    """(features * weights[m]) @ features.T for each of the `weights` (M, rows), as (M, F, F)."""
    size = len(program.lines)
    grams = np.zeros((len(weights), size, size))
    _grams(values, program.lines, program.constants, weights, grams, new_tile(2 * size, tile_width(2 * size)))
    return grams


@kernel
def _grams(
    values: np.ndarray,
    program: np.ndarray,
    constants: np.ndarray,
    weights: np.ndarray,
    grams: np.ndarray,
    tile: np.ndarray,
) -> None:
    size, width = len(program), tile.shape[1] - SPARE
    features, scaled = tile[:size], tile[size:]
    for start in range(0, values.shape[1], width):
        n = min(width, values.shape[1] - start)
        expand(values, start, n, program, constants, features)
        for m in range(len(weights)):
            own = weights[m, start:]
            for f in range(size):
                for t in range(n):
                    scaled[f, t] = features[f, t] * own[t]
            add_inner_products(scaled, features, grams[m], n, True)
    for m in range(len(grams)):
        for i in range(size):
            for j in range(i):
                grams[m, j, i] = grams[m, i, j]
