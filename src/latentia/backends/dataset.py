"""The rows of a fit, in the blocks of the back end that makes its passes."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from latentia.backends.base import Backend
from latentia.backends.numba.backend import HOST
from latentia.core.block import Block
from latentia.core.sources import MemorySource, Source


@dataclass(frozen=True, eq=False)
class Dataset:
    """Blocks, with the facts about them that every pass needs."""

    blocks: Source[Any]  # Of the back end's own kind.
    n_rows: int
    total_weight: float
    missing: np.ndarray  # For each column, whether any cell is missing.
    whole: Block | None = None  # All the rows as one block, where they are few enough to search on.
    is_sample: bool = False
    backend: Backend[Any] = HOST
    memory: dict[Hashable, float] = field(default_factory=dict, init=False, repr=False)

    @property
    def block(self) -> Block:
        assert self.whole is not None, "Only a sample is held as one block"
        return self.whole

    @classmethod
    def of(
        cls, block: Block, width: int = 1, n_jobs: int | None = None, is_sample: bool = False
    ) -> "Dataset":
        blocks, weight = MemorySource(block.split(width), n_jobs), float(block.row_weights.sum())
        return cls(blocks, block.n_rows, weight, block.missing_columns(), block, is_sample)

    def on(self, backend: Backend[Any]) -> "Dataset":
        """The host's rows, placed on `backend`, with what has been remembered of them."""
        placed = replace(
            self, blocks=backend.place(self.blocks, self.n_rows, len(self.missing)), backend=backend
        )
        placed.memory.update(self.memory)
        return placed
