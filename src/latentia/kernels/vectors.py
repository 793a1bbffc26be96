"""Eight doubles as one value in a kernel, with `+`, `-` and `*`.

A row of topics is short, and the loops that Numba would vectorise cost more to enter than to run.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)


class _VectorType(types.Type):
    pass


_vector = _VectorType("EightDoubles")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def blank_rows(n_rows: int, n_columns: int, dtype: type = np.float64) -> np.ndarray:
    """Zeros, padded to whole vectors, none of which straddles two cache lines."""
    pitch = -(-n_columns // WIDTH) * WIDTH
    room: np.ndarray = np.zeros(n_rows * pitch + 16, dtype)
    skip = -room.ctypes.data % 64 // room.itemsize
    return room[skip : skip + n_rows * pitch].reshape(n_rows, pitch)


def padded(rows: np.ndarray) -> np.ndarray:
    out = blank_rows(*rows.shape)
    out[:, : rows.shape[1]] = rows
    return out


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    array = context.make_array(kind)(context, builder, array)
    offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    cells = ir.VectorType(context.get_data_type(kind.dtype), WIDTH)
    return builder.bitcast(builder.gep(array.data, [offset]), cells.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + WIDTH] of a C-ordered array of doubles or singles."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells = builder.load(_address(context, builder, array, *values), align=4)
        return builder.fpext(cells, _DOUBLES) if array.dtype == types.float32 else cells

    return _vector(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells = values[3]
        if array.dtype == types.float32:
            cells = builder.fptrunc(cells, ir.VectorType(ir.FloatType(), WIDTH))
        builder.store(cells, _address(context, builder, array, *values[:3]), align=4)

    return types.none(array, types.intp, types.intp, _vector), generate


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_DOUBLES(ir.Undefined), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)([0] * WIDTH))

    return _vector(types.float64), generate


@intrinsic
def add_up(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _DOUBLES])
        function = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f64"
        )
        return builder.call(function, [ir.DoubleType()(-0.0), values[0]], fastmath=("reassoc",))

    return types.float64(_vector), generate


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=("contract",))

        return _vector(_vector, _vector), generate

    overload(operation, jit_options={"forceinline": True})(
        lambda left, right: (lambda left, right: apply(left, right)) if left == right == _vector else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
