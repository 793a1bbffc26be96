"""Tiles: a few hundred rows, stored feature by feature, that stay in cache."""

import numpy as np

from latentia.backends.numba.elementary import exp, log
from latentia.backends.numba.jit import helper
from latentia.backends.numba.products import STEP

# A feature program has one (operation, first, second) line and one (shift, scale) pair per feature.
# Every operation on a column gives 0 for a missing cell.
ONE = 0
VALUE = 1  # (x[first] - shift) * scale
LOG = 2  # (log x[first] - shift) * scale
EQUALS = 3  # x[first] == shift
OBSERVED = 4  # x[first] is not missing
PRODUCT = 5  # The product of the features on lines `first` and `second`.
LOG_COMPLEMENT = 6  # log(1 - x[first]) * scale
COSINE = 7  # cos((x[first] - shift) * scale)

SPARE = 8
_TILE_CELLS = 64_000


def tile_width(height: int) -> int:
    """Whole steps, and a cache line more so that a tile's rows do not compete for the same cache sets."""
    return min(max(_TILE_CELLS // height, 96), 256) // STEP * STEP + SPARE


def new_tile(height: int, width: int) -> np.ndarray:
    """Uninitialised and aligned to a cache line."""
    memory = np.empty(height * width + 8)
    start = -memory.__array_interface__["data"][0] % 64 // 8
    return memory[start : start + height * width].reshape(height, width)


@helper
def expand(
    values: np.ndarray, start: int, n: int, program: np.ndarray, constants: np.ndarray, features: np.ndarray
) -> None:
    """Run the feature program on `values[:, start : start + n]`."""
    offset = np.uintp(start)  # Unsigned indices cannot wrap around, which lets the loops vectorise.
    for f in range(len(program)):
        operation, first, second = program[f, 0], program[f, 1], program[f, 2]
        shift, scale = constants[f, 0], constants[f, 1]
        if operation == PRODUCT:
            for t in range(n):
                features[f, t] = features[np.uintp(first), t] * features[np.uintp(second), t]
        elif operation == VALUE:
            for t in range(n):
                x = values[first, offset + np.uintp(t)]
                features[f, t] = (x - shift) * scale if x == x else 0.0
        elif operation == LOG:
            for t in range(n):
                x = values[first, offset + np.uintp(t)]
                features[f, t] = (log(x) - shift) * scale if x > 0 else 0.0
        elif operation == LOG_COMPLEMENT:
            for t in range(n):
                x = values[first, offset + np.uintp(t)]
                features[f, t] = log(1.0 - x) * scale if x < 1 else 0.0
        elif operation == COSINE:
            for t in range(n):
                x = values[first, offset + np.uintp(t)]
                features[f, t] = np.cos((x - shift) * scale) if x == x else 0.0
        elif operation == ONE:
            for t in range(n):
                features[f, t] = 1.0
        else:
            for t in range(n):
                x = values[first, offset + np.uintp(t)]
                features[f, t] = 1.0 if x == (shift if operation == EQUALS else x) else 0.0


@helper
def copy(source: np.ndarray, target: np.ndarray, n: int) -> None:
    for t in range(n):
        target[t] = source[t]


@helper
def exponentiate(
    logits: np.ndarray, first: int, last: int, n: int, peak: np.ndarray, total: np.ndarray
) -> None:
    """Turn rows `first:last` into exp(logits - peak), with each column's `peak` and `total`."""
    for t in range(n):
        peak[t] = -1e300
        total[t] = 0.0
    for k in range(first, last):
        for t in range(n):
            peak[t] = logits[k, t] if logits[k, t] > peak[t] else peak[t]
    for k in range(first, last):
        for t in range(n):
            logits[k, t] = exp(logits[k, t] - peak[t])
            total[t] += logits[k, t]
