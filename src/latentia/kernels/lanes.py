"""One step of a Markov recursion in explicit vector instructions.

With a handful of states, the loops that Numba would vectorise cost more to enter than to run.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from latentia.kernels.jit import helper

LANES = 4  # Rows of states are padded to a multiple of this.
FLOOR = 1e-125


def _panel(width: int) -> Any:
    """For `width` columns from j: out[to] = max((out[source] @ matrix) * emitted[to] * scale, FLOOR). Returns the sum."""
    vector = ir.VectorType(ir.DoubleType(), width)
    fast = ("contract", "reassoc", "nsz")

    @intrinsic
    def panel(_: Any, matrix: Any, emitted: Any, out: Any, source: Any, to: Any, j: Any, scale: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            matrix, emitted, out = (
                context.make_array(t)(context, builder, v)
                for t, v in zip(signature.args[:3], values, strict=False)
            )
            source, to, j, scale = values[3:]
            n_states, pitch = cgutils.unpack_tuple(builder, matrix.shape)

            def cell(array: Any, row: Any, column: Any) -> Any:
                return builder.gep(array.data, [builder.add(builder.mul(row, pitch), column)])

            def span(array: Any, row: Any) -> Any:
                return builder.bitcast(cell(array, row, j), vector.as_pointer())

            def spread(number: Any) -> Any:
                first = builder.insert_element(vector(ir.Undefined), number, ir.IntType(32)(0))
                return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)([0] * width))

            total = cgutils.alloca_once_value(builder, vector([0.0] * width))
            with cgutils.for_range(builder, n_states) as loop:
                weight = spread(builder.load(cell(out, source, loop.index)))
                term = builder.fmul(weight, builder.load(span(matrix, loop.index), align=8), flags=fast)
                builder.store(builder.fadd(builder.load(total), term, flags=fast), total)
            result = builder.fmul(
                builder.load(total), builder.fmul(builder.load(span(emitted, to), align=8), spread(scale))
            )
            floor = vector([FLOOR] * width)
            result = builder.select(builder.fcmp_ordered("<", result, floor), floor, result)
            builder.store(result, span(out, to), align=8)
            kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), vector])
            add_up = cgutils.get_or_insert_function(
                builder.module, kind, f"llvm.vector.reduce.fadd.v{width}f64"
            )
            return builder.call(add_up, [ir.DoubleType()(0.0), result], fastmath=fast)

        return types.float64(
            matrix, emitted, out, types.intp, types.intp, types.intp, types.float64
        ), generate

    return panel


_widest, _wide, _narrow = _panel(8 * LANES), _panel(4 * LANES), _panel(LANES)


@helper
def propagate(
    matrix: np.ndarray, emitted: np.ndarray, out: np.ndarray, source: int, to: int, scale: float
) -> float:
    """One step from row `source` of `out` to row `to`. All three arrays have the same padded width."""
    width = matrix.shape[1]
    if width == LANES:
        return _narrow(matrix, emitted, out, source, to, 0, scale)
    total, j = 0.0, 0
    while j + 8 * LANES <= width:
        total += _widest(matrix, emitted, out, source, to, j, scale)
        j += 8 * LANES
    if j + 4 * LANES <= width:
        total += _wide(matrix, emitted, out, source, to, j, scale)
        j += 4 * LANES
    while j < width:
        total += _narrow(matrix, emitted, out, source, to, j, scale)
        j += LANES
    return total
