"""Weighted sums of the outer products of a row's features: the matrices of a regression's equations."""

import numpy as np

from latentia.backends.features import Program
from latentia.backends.numba.jit import helper, kernel
from latentia.backends.numba.products import add_inner_products
from latentia.backends.numba.tiles import SPARE, expand, new_tile, tile_width


def weighted_grams(values: np.ndarray, program: Program, weights: np.ndarray) -> np.ndarray:
    """(features * weights[m]) @ features.T for each of the `weights` (M, rows), as (M, F, F)."""
    size = len(program.lines)
    grams = np.zeros((len(weights), size, size))
    _grams(values, program.lines, program.constants, weights, grams, new_tile(2 * size, tile_width(2 * size)))
    return grams


def logit_sums(
    values: np.ndarray, program: Program, chances: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For M multinomial logits, with each outcome's `chances` and weighted `counts` (M, L, rows).

    They are the gradient (M, L, F), and for each pair of outcomes the Gram matrix under the product of their
    chances, (M, L, L, F, F), with the later outcome first.
    """
    (count, n_outcomes, _), size = chances.shape, len(program.lines)
    gradient, pairs = (
        np.zeros((count, n_outcomes, size)),
        np.zeros((count, n_outcomes, n_outcomes, size, size)),
    )
    height = 2 * size + n_outcomes + 2
    _logit_sums(
        values,
        program.lines,
        program.constants,
        chances,
        counts,
        gradient,
        pairs,
        new_tile(height, tile_width(height)),
    )
    return gradient, pairs


@helper
def _add_gram(
    features: np.ndarray, weights: np.ndarray, scaled: np.ndarray, gram: np.ndarray, n: int
) -> None:
    """Only its lower triangle comes out right."""
    for f in range(len(features)):
        for t in range(n):
            scaled[f, t] = features[f, t] * weights[t]
    add_inner_products(scaled, features, gram, n, True)


@helper
def _mirror(gram: np.ndarray) -> None:
    for i in range(len(gram)):
        for j in range(i):
            gram[j, i] = gram[i, j]


@kernel
def _logit_sums(
    values: np.ndarray,
    program: np.ndarray,
    constants: np.ndarray,
    chances: np.ndarray,
    counts: np.ndarray,
    gradient: np.ndarray,
    pairs: np.ndarray,
    tile: np.ndarray,
) -> None:
    size, width, n_outcomes = len(program), tile.shape[1] - SPARE, chances.shape[1]
    features, scaled, surprises = tile[:size], tile[size : 2 * size], tile[2 * size : -2]
    totals, products = tile[-2], tile[-1]
    for start in range(0, values.shape[1], width):
        n = min(width, values.shape[1] - start)
        expand(values, start, n, program, constants, features)
        for m in range(len(chances)):
            for t in range(n):
                totals[t] = 0.0
            for outcome in range(n_outcomes):
                seen = counts[m, outcome, start:]
                for t in range(n):
                    totals[t] += seen[t]
            for outcome in range(n_outcomes):
                seen, own = counts[m, outcome, start:], chances[m, outcome, start:]
                for t in range(n):
                    surprises[outcome, t] = seen[t] - totals[t] * own[t]
                for other in range(outcome):
                    theirs = chances[m, other, start:]
                    for t in range(n):
                        products[t] = totals[t] * own[t] * theirs[t]
                    _add_gram(features, products, scaled, pairs[m, outcome, other], n)
            add_inner_products(surprises, features, gradient[m], n, False)
    for gram in pairs.reshape(-1, size, size):
        _mirror(gram)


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
            _add_gram(features, weights[m, start:], scaled, grams[m], n)
    for gram in grams:
        _mirror(gram)
