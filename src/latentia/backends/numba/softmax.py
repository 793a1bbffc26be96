"""The fused pass of a mixture. For each tile: features, a product, a softmax, a product."""

from functools import singledispatch
from typing import Any

import numpy as np
from scipy import sparse

from latentia.backends.base import Totals
from latentia.backends.features import CONSTANT, Program
from latentia.backends.numba import linear
from latentia.backends.numba.elementary import log
from latentia.backends.numba.jit import helper, kernel
from latentia.backends.numba.products import add_inner_products, multiply
from latentia.backends.numba.tiles import SPARE, copy, expand, exponentiate, new_tile, tile_width
from latentia.core.block import Values

_NO_VECTOR, _NO_MATRIX, _NO_LABELS = np.empty(0), np.empty((0, 0)), np.empty(0, np.int64)
_CONSTANT_ONLY = Program.compile([CONSTANT], np.empty(0))


@singledispatch
def softmax_pass(
    values: Values,
    program: Program,
    coefficients: np.ndarray,
    row_weights: np.ndarray | None = None,
    *,
    shared: np.ndarray | None = None,
    summing: bool = False,
    log_density: np.ndarray | None = None,
    labels: np.ndarray | None = None,
) -> Totals:
    """Take the softmax over K of coefficients (R, K, F) @ features(values).

    `shared` (R, K, rows) comes in with more log densities to add, and leaves with the weighted
    responsibilities. `log_density` (R, rows) receives each row's log density. With `labels` (rows,),
    only the first run's most probable components are found.
    """
    n_runs, n_components, n_features = coefficients.shape
    height = n_runs * n_components
    totals = Totals(np.zeros(n_runs), np.zeros(coefficients.shape), np.zeros((n_runs, n_components)))
    _fused(
        values,
        program.lines,
        program.constants,
        coefficients.reshape(height, n_features),
        _NO_VECTOR if row_weights is None else row_weights,
        _NO_MATRIX if shared is None else shared.reshape(height, -1),
        totals.log_likelihood,
        totals.sums.reshape(height, n_features) if summing else _NO_MATRIX,
        totals.squares.reshape(height),
        _NO_MATRIX if log_density is None else log_density,
        _NO_LABELS if labels is None else labels,
        new_tile(n_features + height + 2, tile_width(n_features + height)),
    )
    return totals._replace(squares=totals.sums[..., 0]) if row_weights is None else totals


def softmax(logits: np.ndarray, row_weights: np.ndarray | None = None) -> np.ndarray:
    """Turn `logits` (R, K, rows) into weighted responsibilities. Gives each run's log-likelihood."""
    nothing, no_columns = np.zeros((*logits.shape[:2], 1)), np.empty((0, logits.shape[-1]))
    return softmax_pass(no_columns, _CONSTANT_ONLY, nothing, row_weights, shared=logits).log_likelihood


@softmax_pass.register(sparse.sparray)
def _sparse_pass(
    values: Values,
    program: Program,
    coefficients: np.ndarray,
    row_weights: np.ndarray | None = None,
    **outputs: Any,
) -> Totals:
    by_component = coefficients.reshape(-1, coefficients.shape[-1])
    logits = linear.log_densities(values, program, by_component).reshape(*coefficients.shape[:2], -1)
    shared = outputs.get("shared")
    outputs["shared"] = shared = logits if shared is None else np.add(shared, logits, out=shared)
    nothing = np.zeros((*coefficients.shape[:2], 1))
    totals = softmax_pass(np.empty((0, values.shape[1])), _CONSTANT_ONLY, nothing, row_weights, **outputs)
    if not outputs.get("summing"):
        return totals
    sums = linear.weighted_sums(values, program, shared.reshape(len(by_component), -1))
    sums = sums.reshape(coefficients.shape)
    return totals._replace(sums=sums, squares=sums[..., 0] if row_weights is None else totals.squares)


@kernel
def _fused(
    values: np.ndarray,
    program: np.ndarray,
    constants: np.ndarray,
    coefficients: np.ndarray,
    row_weights: np.ndarray,
    shared: np.ndarray,
    log_likelihood: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    log_density: np.ndarray,
    labels: np.ndarray,
    tile: np.ndarray,
) -> None:
    height, n_features = coefficients.shape
    n_components = height // len(log_likelihood)
    features, logits, peak, total = tile[:n_features], tile[n_features:-2], tile[-2], tile[-1]
    for start in range(0, values.shape[1], tile.shape[1] - SPARE):
        n = min(tile.shape[1] - SPARE, values.shape[1] - start)
        expand(values, start, n, program, constants, features)
        multiply(coefficients, features, logits, n, False)
        for k in range(len(shared)):
            more = shared[k, start:]
            for t in range(n):
                logits[k, t] += more[t]
        if len(labels):
            _argmax(logits, n, peak, labels[start:])
            continue
        for run in range(len(log_likelihood)):
            first, last = run * n_components, (run + 1) * n_components
            exponentiate(logits, first, last, n, peak, total)
            log_likelihood[run] += _score_rows(peak, total, row_weights[start:], n)
            if len(log_density):
                copy(peak, log_density[run, start:], n)
            for k in range(first, last):
                for t in range(n):
                    logits[k, t] *= total[t]
        own_weights = row_weights[start:]
        for k in range(height if len(row_weights) else 0):
            square = 0.0
            for t in range(n):
                square += logits[k, t] * own_weights[t]
            squares[k] += square
        for k in range(len(shared)):
            copy(logits[k], shared[k, start:], n)
        if len(sums):
            add_inner_products(logits, features, sums, n, False)


@helper
def _score_rows(peak: np.ndarray, total: np.ndarray, row_weights: np.ndarray, n: int) -> float:
    """Leave each row's log density in `peak` and its normaliser in `total`. Return the weighted sum."""
    score = 0.0
    for t in range(n):
        weight = row_weights[t] if len(row_weights) else 1.0
        peak[t] += log(total[t]) if total[t] > 0 else total[t] - np.inf  # NaN stays NaN.
        total[t] = weight / total[t]
        score += weight * peak[t]
    return score


@helper
def _argmax(logits: np.ndarray, n: int, peak: np.ndarray, labels: np.ndarray) -> None:
    for t in range(n):
        peak[t] = -np.inf
        labels[t] = 0
    for k in range(len(logits)):
        for t in range(n):
            higher = logits[k, t] > peak[t]
            labels[t] = k if higher else labels[t]
            peak[t] = logits[k, t] if higher else peak[t]
