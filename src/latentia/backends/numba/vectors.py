"""Explicit vector instructions, for the few loops that Numba will not keep in registers by itself.

LLVM turns a vector of any width into whatever the processor has.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

HAS_WIDE_REGISTERS = "+avx512f" in (
    get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
_FAST = ("contract", "reassoc", "nsz")

#: An array while its kernel is compiled: `data` and `shape` are LLVM values.
Matrix: TypeAlias = cgutils.ValueStructProxy
#: Writes an intrinsic's instructions.
Generate: TypeAlias = Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value | None]


class Vectors:
    """Writes instructions on vectors of `width` float64, for matrices in C order."""

    def __init__(self, builder: ir.IRBuilder, width: int) -> None:
        self.builder, self.width, self.kind = builder, width, ir.VectorType(ir.DoubleType(), width)

    def plus(self, index: ir.Value, offset: int) -> ir.Value:
        return self.builder.add(index, index.type(offset))

    def cell(self, matrix: Matrix, row: ir.Value, column: ir.Value) -> ir.Value:
        builder = self.builder
        pitch = builder.extract_value(matrix.shape, 1)
        return builder.gep(matrix.data, [builder.add(builder.mul(row, pitch), column)])

    def load(self, matrix: Matrix, row: ir.Value, column: ir.Value) -> ir.Value:
        cells = self.builder.load(self._span(matrix, row, column), align=4)
        return cells if cells.type == self.kind else self.builder.fpext(cells, self.kind)

    def store(self, vector: ir.Value, matrix: Matrix, row: ir.Value, column: ir.Value) -> None:
        span = self._span(matrix, row, column)
        cells = vector if span.type.pointee == self.kind else self.builder.fptrunc(vector, span.type.pointee)
        self.builder.store(cells, span, align=4)

    def spread(self, number: ir.Value) -> ir.Value:
        first = self.builder.insert_element(self.kind(ir.Undefined), number, ir.IntType(32)(0))
        return self.builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), self.width)([0] * self.width)
        )

    def spread_cell(self, matrix: Matrix, row: ir.Value, column: ir.Value) -> ir.Value:
        return self.spread(self.builder.load(self.cell(matrix, row, column)))

    def total(self, vector: ir.Value) -> ir.Value:
        prototype = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), self.kind])
        add_up = cgutils.get_or_insert_function(
            self.builder.module, prototype, f"llvm.vector.reduce.fadd.v{self.width}f64"
        )
        return self.builder.call(add_up, [ir.DoubleType()(0.0), vector], fastmath=_FAST)

    def outer_sums(
        self,
        count: ir.Value,
        shape: tuple[int, int],
        factors: Callable[[ir.Value], tuple[Sequence[ir.Value], Sequence[ir.Value]]],
    ) -> list[list[ir.Value]]:
        """sums[i][j] of left[i] * right[j], where (left, right) = factors(step), over `count` steps."""
        builder = self.builder
        sums = [
            [cgutils.alloca_once_value(builder, self.kind([0.0] * self.width)) for _ in range(shape[1])]
            for _ in range(shape[0])
        ]
        with cgutils.for_range(builder, count) as loop:
            lefts, rights = factors(loop.index)
            for left, row in zip(lefts, sums, strict=True):
                for right, total in zip(rights, row, strict=True):
                    builder.store(
                        builder.fadd(
                            builder.load(total), builder.fmul(left, right, flags=_FAST), flags=_FAST
                        ),
                        total,
                    )
        return [[builder.load(total) for total in row] for row in sums]

    def _span(self, matrix: Matrix, row: ir.Value, column: ir.Value) -> ir.Value:
        return self.builder.bitcast(
            self.cell(matrix, row, column), ir.VectorType(matrix.data.type.pointee, self.width).as_pointer()
        )


def vectorized(
    width: int, write: Callable[..., ir.Value | None], result: types.Type = types.void
) -> Callable[..., Any]:
    """A function for kernels, of one tuple of arguments, whose code is `write(Vectors, *arguments)`."""

    @intrinsic
    def call(_: Context, arguments: types.BaseTuple) -> tuple[Signature, Generate]:
        assert all(kind.layout == "C" for kind in arguments if isinstance(kind, types.Array))

        def generate(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
        ) -> ir.Value | None:
            pairs = zip(arguments, cgutils.unpack_tuple(builder, values[0]), strict=True)
            own = [
                context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
                for kind, value in pairs
            ]
            return write(Vectors(builder, width), *own)

        return result(arguments), generate

    return call
