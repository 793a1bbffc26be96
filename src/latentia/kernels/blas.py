"""SciPy's BLAS and LAPACK, called from kernels on the first columns of row-major tiles.

Numba's `np.dot` cannot add to its output, skip a triangle or take part of an array.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from latentia.kernels.jit import helper

_PLAIN, _TRANSPOSED, _RIGHT, _UPPER = (ord(letter) for letter in "NTRU")


def _routine(name: str, library: str = "blas") -> Any:
    """A Fortran routine that takes a tuple of arrays, floats, and integers (sizes and letters)."""
    # Linking by name, not by address, keeps the kernels cacheable.
    symbol = f"latentia_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    @intrinsic
    def call(_: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            pointers = []
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[0]), strict=True):
                if isinstance(kind, types.Array):
                    pointer = context.make_array(kind)(context, builder, value).data
                else:
                    fortran = types.int32 if isinstance(kind, types.Integer) else types.float64
                    pointer = cgutils.alloca_once_value(builder, context.cast(builder, value, kind, fortran))
                pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
            prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
            builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), pointers)

        return types.void(arguments), generate

    return call


_dgemm, _dtrmm, _dsyrk = _routine("dgemm"), _routine("dtrmm"), _routine("dsyrk")
_dpotrf, _dtrtri = _routine("dpotrf", "lapack"), _routine("dtrtri", "lapack")


@helper
def _pitch(tile: np.ndarray) -> int:
    return tile.strides[0] // 8 if len(tile) > 1 else tile.shape[1]


@helper
def multiply(left: np.ndarray, tile: np.ndarray, out: np.ndarray, n: int) -> None:
    """out[:, :n] = left @ tile[:, :n]"""
    rows, inner = left.shape
    _dgemm((_PLAIN, _PLAIN, n, rows, inner, 1.0, tile, _pitch(tile), left, inner, 0.0, out, _pitch(out)))


@helper
def add_inner_products(left: np.ndarray, right: np.ndarray, out: np.ndarray, n: int) -> None:
    """out += left[:, :n] @ right[:, :n].T"""
    rows, columns = out.shape
    _dgemm(
        (
            _TRANSPOSED,
            _PLAIN,
            columns,
            rows,
            n,
            1.0,
            right,
            _pitch(right),
            left,
            _pitch(left),
            1.0,
            out,
            columns,
        )
    )


@helper
def multiply_by_triangle(lower: np.ndarray, tile: np.ndarray, n: int) -> None:
    """tile[:, :n] = lower @ tile[:, :n]"""
    size = len(lower)
    _dtrmm((_RIGHT, _UPPER, _PLAIN, _PLAIN, n, size, 1.0, lower, size, tile, _pitch(tile)))


@helper
def add_gram_triangle(tile: np.ndarray, out: np.ndarray, n: int) -> None:
    """The lower triangle of out += tile[:, :n] @ tile[:, :n].T"""
    size = len(out)
    _dsyrk((_UPPER, _TRANSPOSED, size, n, 1.0, tile, _pitch(tile), 1.0, out, size))


@helper
def invert_cholesky(matrix: np.ndarray, status: np.ndarray) -> bool:
    """Replace the lower triangle by the inverse of its Cholesky factor. False if there is none."""
    size = len(matrix)
    _dpotrf((_UPPER, size, matrix, size, status))
    if status[0] == 0:
        _dtrtri((_UPPER, _PLAIN, size, matrix, size, status))
    return status[0] == 0


@helper
def add_column_products(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out += left.T @ right, for contiguous arrays of equal width."""
    size = len(out)
    _dgemm((_PLAIN, _TRANSPOSED, size, size, len(left), 1.0, right, size, left, size, 1.0, out, size))
