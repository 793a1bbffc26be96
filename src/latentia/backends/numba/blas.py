"""SciPy's BLAS and LAPACK, called from kernels in place, without Numba's copies and exceptions."""

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import get_cython_function_address, intrinsic

from latentia.backends.numba.jit import helper
from latentia.backends.numba.vectors import Generate

_PLAIN, _TRANSPOSED, _UPPER = (ord(letter) for letter in "NTU")


def _routine(name: str, library: str) -> Callable[[tuple[np.ndarray | float, ...]], None]:
    """A Fortran routine that takes a tuple of arrays, floats, and integers (sizes and letters)."""
    # Linking by name, not by address, keeps the kernels cacheable.
    symbol = f"latentia_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    @intrinsic
    def call(_: Context, arguments: types.BaseTuple) -> tuple[Signature, Generate]:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
        ) -> None:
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


_dgemm, _dpotrf, _dtrtri = (
    _routine("dgemm", "blas"),
    _routine("dpotrf", "lapack"),
    _routine("dtrtri", "lapack"),
)


@helper
def invert_cholesky(matrix: np.ndarray, status: np.ndarray) -> bool:
    """Replace the lower triangle by the inverse of its Cholesky factor. False if there is none."""
    size = len(matrix)
    _dpotrf((_UPPER, size, matrix, size, status))
    if status[0] == 0:
        _dtrtri((_UPPER, _PLAIN, size, matrix, size, status))
    return status[0] == 0


@helper
def add_transposed_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out += left.T @ right, for contiguous arrays of equal width."""
    size = len(out)
    _dgemm((_PLAIN, _TRANSPOSED, size, size, len(left), 1.0, right, size, left, size, 1.0, out, size))
