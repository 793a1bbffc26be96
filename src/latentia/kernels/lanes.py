"""Eight numbers that kernels add, multiply and divide as one, so that eight small problems go at once."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from latentia.kernels.vectors import Vectors, vectorized

WIDTH = 8


class _LanesType(types.Type):
    pass


_LANES = _LanesType("latentia.lanes")
register_model(_LanesType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.DoubleType(), WIDTH))
)

for _operator, _instruction in {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}.items():
    type_callable(_operator)(lambda _: lambda first, second: _LANES if first == second == _LANES else None)
    lower_builtin(_operator, _LANES, _LANES)(
        lambda context, builder, signature, values, name=_instruction: getattr(builder, name)(
            *values, flags=("contract",)
        )
    )


def _load(v: Vectors, matrix: Any, row: Any) -> Any:
    return v.load(matrix, row, row.type(0))


def _store(v: Vectors, matrix: Any, row: Any, lanes: Any) -> None:
    v.store(lanes, matrix, row, row.type(0))


#: Each takes one tuple: load((matrix, row)), store((matrix, row, lanes)) and spread((number,)).
load, store, spread = (
    vectorized(WIDTH, _load, _LANES),
    vectorized(WIDTH, _store),
    vectorized(WIDTH, Vectors.spread, _LANES),
)
