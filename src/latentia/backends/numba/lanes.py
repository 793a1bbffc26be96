"""Eight doubles as one value in a kernel, with `+`, `-`, `*` and `/`.

Rows of topics or components are short, and the loops that Numba would vectorise cost more to enter
than to run.
"""

import operator
from collections.abc import Callable
from typing import Protocol, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from latentia.backends.numba.jit import helper
from latentia.backends.numba.vectors import Vectors, vectorized

WIDTH = 8
_INSTRUCTIONS = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}


class Lanes(Protocol):
    """What a kernel can do with the value that Numba types as `_LanesType`."""

    def __add__(self, other: Self) -> Self: ...

    def __sub__(self, other: Self) -> Self: ...

    def __mul__(self, other: Self) -> Self: ...

    def __truediv__(self, other: Self) -> Self: ...


class _LanesType(types.Type):
    pass


_LANES = _LanesType("latentia.lanes")
register_model(_LanesType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.DoubleType(), WIDTH))
)


def _define(operation: Callable[[Lanes, Lanes], Lanes], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda first, second: _LANES if first == second == _LANES else None)
    lower_builtin(operation, _LANES, _LANES)(
        lambda _, builder, signature, values: getattr(builder, instruction)(*values, flags=("contract",))
    )


for _pair in _INSTRUCTIONS.items():
    _define(*_pair)

_load, _store = vectorized(WIDTH, Vectors.load, _LANES), vectorized(WIDTH, Vectors.store)
_spread, _total = vectorized(WIDTH, Vectors.spread, _LANES), vectorized(WIDTH, Vectors.total, types.float64)


@helper
def load(matrix: np.ndarray, row: int, column: int) -> Lanes:
    """matrix[row, column : column + WIDTH], of doubles or singles."""
    return _load((matrix, np.intp(row), np.intp(column)))


@helper
def store(matrix: np.ndarray, row: int, column: int, lanes: Lanes) -> None:
    _store((lanes, matrix, np.intp(row), np.intp(column)))


@helper
def spread(number: float) -> Lanes:
    """The same number in every lane."""
    return _spread((np.float64(number),))


@helper
def add_up(lanes: Lanes) -> float:
    return _total((lanes,))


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
