"""Blocks on a torch device. They stay there if they fit, and are streamed through it if they do not."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import torch

from latentia.backends.base import Backend, Densities, Quadratic, Totals
from latentia.backends.features import Program
from latentia.backends.numba.linear import dense
from latentia.backends.numba.tiles import COSINE, LOG_COMPLEMENT
from latentia.backends.torch.torch_pass import torch_pass
from latentia.core.block import Block, join
from latentia.core.errors import InputError
from latentia.core.sources import MemorySource, Source, StreamSource

_BLOCK_CELLS = 2**26
_MEMORY_SHARE = 0.7
_LARGEST_IN_SINGLE = 2e3  # Larger coefficients cancel by more than float32 can bear.


@dataclass(frozen=True, eq=False)
class DeviceBlock:
    values: torch.Tensor  # (columns, rows)
    weights: torch.Tensor | None
    labels: torch.Tensor | None


@dataclass(frozen=True)
class TorchBackend(Backend[DeviceBlock]):
    device: torch.device
    is_single: bool  # Whether values are held in float32.

    @property
    def rounding(self) -> float:
        return 1e-10 if self.is_single else 1e-15

    def place(self, blocks: Source[Block], n_rows: int, n_columns: int) -> Source[DeviceBlock]:
        assert isinstance(blocks, MemorySource | StreamSource)
        kind = torch.float32 if self.is_single else torch.float64

        def uploaded() -> Iterator[DeviceBlock]:
            for block in _large(blocks):
                yield DeviceBlock(
                    self._upload(dense(block.values), kind),
                    None if block.weights is None else self._upload(block.weights, torch.float64),
                    None if block.labels is None else self._upload(block.labels, torch.int64),
                )

        if n_rows * (n_columns * kind.itemsize + 16) < free_bytes(self.device) * _MEMORY_SHARE:
            return MemorySource(list(uploaded()), 1)
        return StreamSource([uploaded], 1)

    def mixture_pass(self, block: DeviceBlock, densities: Densities) -> Totals:
        program, coefficients, general = densities.program, densities.coefficients, densities.general
        if not general and block.labels is None and self._suits_triton(program, coefficients):
            from latentia.backends.torch.triton_pass import triton_pass

            with torch.cuda.device_of(block.values):
                return triton_pass(block.values, program, coefficients, block.weights)
        ellipsoids = [found for own in general if isinstance(own, Quadratic) and (found := own.ellipsoids())]
        if len(ellipsoids) < len(general):
            raise InputError(
                "A GPU runs Gaussian columns and the families that are linear in a row's features. "
                "Student's t, the negative binomial, your own families and blanks among correlated columns "
                "need the CPU"
            )
        return torch_pass(block.values, program, coefficients, block.weights, block.labels, ellipsoids)

    def _upload(self, array: np.ndarray, kind: torch.dtype) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device).to(kind)

    def _suits_triton(self, program: Program, coefficients: np.ndarray) -> bool:
        can_run = self.device.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"
        is_exact = self.is_single and np.abs(coefficients).max() < _LARGEST_IN_SINGLE
        is_known = not np.isin(program.lines[:, 0], [COSINE, LOG_COMPLEMENT]).any()
        return bool(can_run and is_known and is_exact and find_spec("triton") is not None)


def free_bytes(device: torch.device) -> float:
    if device.type != "cuda":
        return np.inf
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def _large(blocks: Iterable[Block]) -> Iterator[Block]:
    """A device wants far more rows at once than a CPU's cache does."""
    waiting: list[Block] = []
    for block in blocks:
        waiting.append(block)
        if len(waiting) * block.n_rows * block.values.shape[0] >= _BLOCK_CELLS:
            yield join(waiting)
            waiting = []
    if waiting:
        yield join(waiting)
