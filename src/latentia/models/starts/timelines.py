"""Starts and moves that follow time, above all for a chain that only goes forward."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from latentia.core.block import Block, cumulative_within
from latentia.models.starts.moves import Optimum, divided
from latentia.models.starts.partitions import one_hot


def slices(block: Block, n_states: int, n_runs: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Every sequence cut at the same shares of its length: first equal ones, and then random ones."""
    progress = _progress(np.ones(block.n_rows), block)
    for run in range(n_runs):
        lengths = (
            rng.dirichlet(np.full(n_states, rng.choice([2, 10]))) if run else np.full(n_states, 1 / n_states)
        )
        yield one_hot(np.searchsorted(lengths.cumsum()[:-1], progress), n_states)


def spells(
    block: Block, n_states: int, size: int, n_runs: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Each state gets one short stretch, of a few times `size` rows, which is likely to lie in one regime."""
    for _ in range(n_runs):
        length = min(int(size * rng.uniform(3, 8)), max(block.n_rows // n_states, 1))
        starts = rng.choice(block.n_rows // length, n_states, replace=block.n_rows < n_states) * length
        labels = np.full(block.n_rows, -1)
        labels[starts[:, None] + np.arange(length)] = np.arange(n_states)[:, None]
        yield one_hot(labels, n_states)


def in_time_order(weights: np.ndarray, block: Block) -> np.ndarray:
    """Partitions (R, K, rows), with their parts numbered by when they occur."""
    times = weights @ _progress(np.ones(block.n_rows), block) / (weights.sum(axis=-1) + 1e-300)
    return np.take_along_axis(weights, times.argsort(axis=1)[..., None], axis=1)


@dataclass(frozen=True, eq=False)
class TimedOptimum(Optimum):
    def _cuts(self) -> list[np.ndarray]:
        """Each stay after a quarter, a half and three quarters of its length."""
        progress = _progress(self.shares, self.block)
        return [progress > share for share in (0.25, 0.5, 0.75)]

    def _split_at_random(self, shares: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
        parent = self._parent(shares, rng)
        return divided(shares, k, _progress(shares[parent], self.block) > rng.uniform(0.2, 0.8), parent)

    def _seeded(self, shares: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
        return self._split_at_random(shares, k, rng)


def _progress(shares: np.ndarray, block: Block) -> np.ndarray:
    """How much of its sequence's total each row comes after, from 0 to 1."""
    bounds = np.asarray(block.bounds)
    totals = np.repeat(np.add.reduceat(shares, bounds[:-1], axis=-1), np.diff(bounds), axis=-1)
    return (cumulative_within(shares, bounds) - shares / 2) / (totals + 1e-9)
