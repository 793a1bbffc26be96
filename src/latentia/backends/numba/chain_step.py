"""One step of a Markov recursion in explicit vector instructions.

With a handful of states, the loops that Numba would vectorise cost more to enter than to run.
"""

import numpy as np
from llvmlite import ir
from numba import types

from latentia.backends.numba.jit import helper
from latentia.backends.numba.vectors import Matrix, Vectors, vectorized

LANES = 4  # Rows of states are padded to a multiple of this.
FLOOR = 1e-125


def _panel(
    v: Vectors,
    matrix: Matrix,
    emitted: Matrix,
    out: Matrix,
    source: ir.Value,
    to: ir.Value,
    j: ir.Value,
    scale: ir.Value,
) -> ir.Value:
    """From column j: out[to] = max((out[source] @ matrix) * emitted[to] * scale, FLOOR). Gives the sum."""
    builder, floor = v.builder, v.kind([FLOOR] * v.width)
    n_states = builder.extract_value(matrix.shape, 0)
    moved = v.outer_sums(
        n_states, (1, 1), lambda i: ([v.spread_cell(out, source, i)], [v.load(matrix, i, j)])
    )
    result = builder.fmul(moved[0][0], builder.fmul(v.load(emitted, to, j), v.spread(scale)))
    result = builder.select(builder.fcmp_ordered("<", result, floor), floor, result)
    v.store(result, out, to, j)
    return v.total(result)


_widest, _wide, _narrow = (vectorized(count * LANES, _panel, types.float64) for count in (8, 4, 1))


@helper
def propagate(
    matrix: np.ndarray, emitted: np.ndarray, out: np.ndarray, source: int, to: int, scale: float
) -> float:
    """One step from row `source` of `out` to row `to`. All three arrays have the same padded width."""
    width = matrix.shape[1]
    if width == LANES:
        return _narrow((matrix, emitted, out, source, to, 0, scale))
    total, j = 0.0, 0
    while j + 8 * LANES <= width:
        total += _widest((matrix, emitted, out, source, to, j, scale))
        j += 8 * LANES
    if j + 4 * LANES <= width:
        total += _wide((matrix, emitted, out, source, to, j, scale))
        j += 4 * LANES
    while j < width:
        total += _narrow((matrix, emitted, out, source, to, j, scale))
        j += LANES
    return total
