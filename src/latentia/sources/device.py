"""Blocks on a torch device. They stay there if they fit, and are streamed through it if they do not."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from latentia.core.block import Block, join
from latentia.kernels.linear import dense
from latentia.sources.base import Dataset, MemorySource, StreamSource

_BLOCK_CELLS = 2**26
_MEMORY_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class DeviceBlock:
    values: torch.Tensor  # (columns, rows)
    weights: torch.Tensor | None
    labels: torch.Tensor | None


def on_device(data: Dataset, device: torch.device, single: bool) -> Dataset:
    """With `single`, values are held in float32."""
    blocks = data.blocks
    assert isinstance(blocks, MemorySource | StreamSource)

    def upload(array: np.ndarray | None, dtype: torch.dtype) -> Any:
        return None if array is None else torch.from_numpy(np.ascontiguousarray(array)).to(device).to(dtype)

    def uploaded() -> Iterator[DeviceBlock]:
        kind = torch.float32 if single else torch.float64
        for block in _large(blocks):
            yield DeviceBlock(
                upload(dense(block.values), kind),
                upload(block.weights, torch.float64),
                upload(block.labels, torch.int64),
            )

    fits = data.n_rows * (len(data.missing) * (4 if single else 8) + 16) < free_bytes(device) * _MEMORY_SHARE
    placed = replace(data, blocks=MemorySource(list(uploaded()), 1) if fits else StreamSource([uploaded], 1))
    placed.memory.update(data.memory)
    return placed


def free_bytes(device: torch.device) -> float:
    if device.type != "cuda":
        return np.inf
    return (
        torch.cuda.mem_get_info(device)[0]
        + torch.cuda.memory_reserved(device)
        - torch.cuda.memory_allocated(device)
    )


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
