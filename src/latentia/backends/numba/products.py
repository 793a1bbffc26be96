"""Matrix products on tiles, a few rows by a few vectors at a time, held in registers.

Tiles are small and already in cache. A BLAS would copy them into its own layout first, and for a
handful of components that takes as long as the product.
"""

from functools import partial

import numpy as np
from llvmlite import ir

from latentia.backends.numba.blas import add_transposed_product
from latentia.backends.numba.jit import helper
from latentia.backends.numba.vectors import HAS_WIDE_REGISTERS, Matrix, Vectors, vectorized

LANES, _ACROSS = (8, 4) if HAS_WIDE_REGISTERS else (4, 3)
STEP = LANES * _ACROSS  # Products run over whole steps, so a tile needs room for the last one.
_CACHED_ROWS = 40


def _product_block(
    height: int,
    v: Vectors,
    left: Matrix,
    tile: Matrix,
    out: Matrix,
    row: ir.Value,
    start: ir.Value,
    inner: ir.Value,
) -> None:
    rows, columns = (
        [v.plus(row, i) for i in range(height)],
        [v.plus(start, j * LANES) for j in range(_ACROSS)],
    )
    sums = v.outer_sums(
        inner,
        (height, _ACROSS),
        lambda f: ([v.spread_cell(left, r, f) for r in rows], [v.load(tile, f, c) for c in columns]),
    )
    for i, j in np.ndindex(height, _ACROSS):
        v.store(sums[i][j], out, rows[i], columns[j])


def _column_block(
    v: Vectors, left: Matrix, right: Matrix, out: Matrix, row: ir.Value, start: ir.Value
) -> None:
    rows, columns = [v.plus(row, i) for i in range(4)], [v.plus(start, j * LANES) for j in range(_ACROSS)]

    def factors(t: ir.Value) -> tuple[list[ir.Value], list[ir.Value]]:
        return [v.spread_cell(left, t, r) for r in rows], [v.load(right, t, c) for c in columns]

    sums = v.outer_sums(v.builder.extract_value(left.shape, 0), (4, _ACROSS), factors)
    for i, j in np.ndindex(4, _ACROSS):
        v.store(v.builder.fadd(v.load(out, rows[i], columns[j]), sums[i][j]), out, rows[i], columns[j])


def _inner_block(
    shape: tuple[int, int],
    v: Vectors,
    left: Matrix,
    right: Matrix,
    out: Matrix,
    row: ir.Value,
    column: ir.Value,
    n_vectors: ir.Value,
) -> None:
    rows, columns = [v.plus(row, i) for i in range(shape[0])], [v.plus(column, j) for j in range(shape[1])]

    def factors(step: ir.Value) -> tuple[list[ir.Value], list[ir.Value]]:
        start = v.builder.mul(step, step.type(LANES))
        return [v.load(left, r, start) for r in rows], [v.load(right, c, start) for c in columns]

    sums = v.outer_sums(n_vectors, shape, factors)
    for i, j in np.ndindex(shape):
        cell = v.cell(out, rows[i], columns[j])
        v.builder.store(v.builder.fadd(v.builder.load(cell), v.total(sums[i][j])), cell)


_four_rows, _two_rows, _one_row = (vectorized(LANES, partial(_product_block, height)) for height in (4, 2, 1))
_four_by_some, _two_by_some, _one_by_some, _four_by_one, _one_by_one = (
    vectorized(LANES, partial(_inner_block, shape))
    for shape in ((4, _ACROSS), (2, _ACROSS), (1, _ACROSS), (4, 1), (1, 1))
)


_four_columns = vectorized(LANES, _column_block)


@helper
def add_column_products(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out += left.T @ right, for arrays of one width, a multiple of 4."""
    if len(out) % STEP:
        add_transposed_product(left, right, out)
        return
    for first in range(0, len(left), _CACHED_ROWS):
        for row in range(0, len(out), 4):
            for start in range(0, len(out), STEP):
                _four_columns((left[first : first + _CACHED_ROWS], right[first:], out, row, start))


@helper
def multiply(left: np.ndarray, tile: np.ndarray, out: np.ndarray, n: int, lower: bool) -> None:
    """out[:, :n] = left @ tile[:, :n]. If `left` is a `lower` triangle, its zeros are skipped."""
    height, inner = left.shape
    for start in range(0, n, STEP):
        row = 0
        while row + 4 <= height:
            _four_rows((left, tile, out, row, start, row + 4 if lower else inner))
            row += 4
        if row + 2 <= height:
            _two_rows((left, tile, out, row, start, inner))
            row += 2
        if row < height:
            _one_row((left, tile, out, row, start, inner))


@helper
def add_inner_products(left: np.ndarray, right: np.ndarray, out: np.ndarray, n: int, lower: bool) -> None:
    """out += left[:, :n] @ right[:, :n].T. With `lower`, only the lower triangle comes out right."""
    height, width = out.shape
    n_vectors = (n + LANES - 1) // LANES
    for t in range(n, n_vectors * LANES):
        for row in range(height):
            left[row, t] = 0.0
        for column in range(width):
            right[column, t] = 0.0
    column = 0
    while column < width:
        row, several = column if lower else 0, column + _ACROSS <= width
        while row < height:
            arguments = (left, right, out, row, column, n_vectors)
            if row + 4 <= height:
                _four_by_some(arguments) if several else _four_by_one(arguments)
                row += 4
            elif several and row + 2 <= height:
                _two_by_some(arguments)
                row += 2
            else:
                _one_by_some(arguments) if several else _one_by_one(arguments)
                row += 1
        column += _ACROSS if several else 1
