"""The fused pass of a mixture on a GPU, in float32. It has the shape of fused attention.

Rows are the queries, components the keys, and features the values, expanded in registers. When one tile
holds all components, a single kernel does the whole pass. Otherwise a first kernel finds each row's
log density, and the second computes the logits again. No rows x components array is ever stored.
"""

import numpy as np
import torch
import triton
import triton.language as tl

from latentia.backends.base import Totals
from latentia.backends.features import Program
from latentia.backends.numba import tiles

_VALUE, _LOG, _EQUALS, _OBSERVED = map(tl.constexpr, (tiles.VALUE, tiles.LOG, tiles.EQUALS, tiles.OBSERVED))
_PRECISION = tl.constexpr("tf32x3")  # Three tensor-core products are about as exact as float32. One is not.
LAUNCH = {"num_warps": 8, "num_stages": 1}  # The loads are gathers, which gain nothing from staging.
_ROWS, _FEATURES = 64, 32
_MOST_COMPONENTS, _MOST_SUMMED = 64, 128
_MOST_SPLITS, _PARTIAL_CELLS = 4096, 2**25


def tile_sizes(n_components: int, n_features: int) -> dict[str, int]:
    components = min(max(triton.next_power_of_2(n_components), 16), _MOST_COMPONENTS)
    summed = min(max(triton.next_power_of_2(n_features), 16), _MOST_SUMMED)
    return {"ROWS": _ROWS, "COMPONENTS": components, "FEATURES": min(summed, _FEATURES), "SUMMED": summed}


def triton_pass(
    values: torch.Tensor, program: Program, coefficients: np.ndarray, row_weights: torch.Tensor | None
) -> Totals:
    """As `softmax_pass`, for float32 `values` (columns, rows)."""
    (_, n_components, n_features), n_rows, device = coefficients.shape, values.shape[1], values.device
    sizes = tile_sizes(n_components, n_features)
    component_tiles, feature_tiles = (
        triton.cdiv(n_components, sizes["COMPONENTS"]),
        triton.cdiv(n_features, sizes["SUMMED"]),
    )
    height, width = component_tiles * sizes["COMPONENTS"], feature_tiles * sizes["SUMMED"]
    # Padding spares the kernels their masks: a padded component is impossible, a padded feature counts
    # for nothing.
    padded = np.zeros((len(coefficients), width, height), np.float32)
    padded[:, 0] = -1e30
    padded[:, :n_features, :n_components] = coefficients.swapaxes(1, 2)
    matrices, terms = (
        torch.tensor(padded, device=device),
        torch.tensor(_term_table(program, width), device=device),
    )
    # Each split adds up its own rows in float32. The splits are then added in float64, in a fixed order.
    most_splits = min(max(_PARTIAL_CELLS // (height * width), 1), _MOST_SPLITS)
    split_rows = max(triton.cdiv(n_rows, most_splits * _ROWS), 4) * _ROWS
    n_splits, whole = triton.cdiv(n_rows, split_rows), component_tiles == 1
    scores = torch.empty(1 if whole else n_rows, device=device)
    sums = torch.empty((n_splits, height, width), device=device)
    squares, totals = (
        torch.empty((n_splits, height), device=device),
        torch.empty(n_splits, dtype=torch.float64, device=device),
    )
    weights = scores if row_weights is None else row_weights
    found = []
    for matrix in matrices:
        shared = (values, terms, matrix, scores, n_rows, n_features, height, width)
        if not whole:
            score_rows[(triton.cdiv(n_rows, _ROWS),)](
                *shared, sizes["ROWS"], sizes["COMPONENTS"], sizes["FEATURES"], **LAUNCH
            )
        sum_features[n_splits, component_tiles, feature_tiles](
            *shared,
            weights,
            sums,
            squares,
            totals,
            split_rows,
            **sizes,
            **LAUNCH,
            WHOLE=whole,
            WEIGHTED=row_weights is not None,
        )
        found.append([part.sum(dim=0, dtype=torch.float64) for part in (totals, sums, squares)])
    total, summed, squared = (torch.stack(parts).cpu().numpy() for parts in zip(*found, strict=True))
    return Totals(total, summed[:, :n_components, :n_features], squared[:, :n_components])


def _term_table(program: Program, width: int) -> np.ndarray:
    """(2 factors, 5 fields, features). A shift is split in two, since float32 cannot hold it."""
    table = np.zeros((2, 5, width), np.float32)
    for factor, (operations, columns, shifts, scales) in zip(table, program.as_products(), strict=True):
        high = shifts.astype(np.float32)
        factor[:, : len(shifts)] = operations, columns, high, shifts - high, scales
    return table


@triton.jit
def _term(values, terms, rows, lines, n_rows, width):
    operation = tl.load(terms + lines)[None, :]
    column = tl.load(terms + width + lines).to(tl.int32)[None, :]
    high = tl.load(terms + 2 * width + lines)[None, :]
    low = tl.load(terms + 3 * width + lines)[None, :]
    scale = tl.load(terms + 4 * width + lines)[None, :]
    x = tl.load(values + column * n_rows + tl.minimum(rows, n_rows - 1)[:, None])
    scaled = (tl.where(operation == _LOG, tl.log(tl.maximum(x, 1e-37)), x) - high - low) * scale
    term = tl.where((operation == _VALUE) | (operation == _LOG), tl.where(x == x, scaled, 0.0), 1.0)
    absent = ((operation == _EQUALS) & ~(x == high)) | ((operation == _OBSERVED) & ~(x == x))
    return tl.where(absent, 0.0, term)


@triton.jit
def _features(values, terms, rows, lines, n_rows, width):
    return _term(values, terms, rows, lines, n_rows, width) * _term(
        values, terms + 5 * width, rows, lines, n_rows, width
    )


@triton.jit
def _logits(
    values, terms, matrix, rows, components, n_rows, n_features, height, width,
    ROWS: tl.constexpr, COMPONENTS: tl.constexpr, FEATURES: tl.constexpr,
):  # fmt: skip
    logits = tl.zeros((ROWS, COMPONENTS), tl.float32)
    for first in range(0, n_features, FEATURES):
        lines = first + tl.arange(0, FEATURES)
        coefficients = tl.load(matrix + lines[:, None] * height + components[None, :])
        logits = tl.dot(
            _features(values, terms, rows, lines, n_rows, width),
            coefficients,
            logits,
            input_precision=_PRECISION,
        )
    return logits


@triton.jit(do_not_specialize=["n_rows", "n_features"])
def score_rows(
    values, terms, matrix, scores, n_rows, n_features, height, width,
    ROWS: tl.constexpr, COMPONENTS: tl.constexpr, FEATURES: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    peak, total = tl.full((ROWS,), -3e38, tl.float32), tl.zeros((ROWS,), tl.float32)
    for first in range(0, height, COMPONENTS):
        components = first + tl.arange(0, COMPONENTS)
        logits = _logits(
            values,
            terms,
            matrix,
            rows,
            components,
            n_rows,
            n_features,
            height,
            width,
            ROWS,
            COMPONENTS,
            FEATURES,
        )
        higher = tl.maximum(peak, tl.max(logits, 1))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(logits - higher[:, None]), 1)
        peak = higher
    tl.store(scores + rows, peak + tl.log(total), mask=rows < n_rows)


@triton.jit(do_not_specialize=["n_rows", "n_features"])
def sum_features(
    values, terms, matrix, scores, n_rows, n_features, height, width,
    row_weights, sums, squares, totals, split_rows,
    ROWS: tl.constexpr, COMPONENTS: tl.constexpr, FEATURES: tl.constexpr, SUMMED: tl.constexpr,
    WHOLE: tl.constexpr, WEIGHTED: tl.constexpr,
):  # fmt: skip
    split = tl.program_id(0)
    components = tl.program_id(1) * COMPONENTS + tl.arange(0, COMPONENTS)
    lines = tl.program_id(2) * SUMMED + tl.arange(0, SUMMED)
    summed, squared = tl.zeros((COMPONENTS, SUMMED), tl.float32), tl.zeros((COMPONENTS,), tl.float32)
    total = tl.zeros((ROWS,), tl.float64)
    for first in range(0, split_rows, ROWS):
        rows = split * split_rows + first + tl.arange(0, ROWS)
        weights = (rows < n_rows).to(tl.float32)
        if WEIGHTED:
            weights = tl.load(row_weights + rows, mask=rows < n_rows, other=0.0).to(tl.float32)
        logits = _logits(
            values,
            terms,
            matrix,
            rows,
            components,
            n_rows,
            n_features,
            height,
            width,
            ROWS,
            COMPONENTS,
            FEATURES,
        )
        if WHOLE:
            peak = tl.max(logits, 1)
            score = peak + tl.log(tl.sum(tl.exp(logits - peak[:, None]), 1))
        else:
            score = tl.load(scores + tl.minimum(rows, n_rows - 1))
        shares = tl.exp(logits - score[:, None]) * weights[:, None]
        summed = tl.dot(
            tl.trans(shares),
            _features(values, terms, rows, lines, n_rows, width),
            summed,
            input_precision=_PRECISION,
        )
        squared += tl.sum(shares * weights[:, None], 0)
        total += (score * weights).to(tl.float64)
    tl.store(sums + (split * height + components[:, None]) * width + lines[None, :], summed)
    if tl.program_id(2) == 0:
        tl.store(squares + split * height + components, squared)
        if tl.program_id(1) == 0:
            tl.store(totals + split, tl.sum(total, 0))
