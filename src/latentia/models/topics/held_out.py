"""Hiding some of each document's words, to judge topics by."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from latentia.core.block import Block, uniforms


def hold_out(block: Block, share: float) -> tuple[Block, sparse.coo_array]:
    """Hide each word with the chance `share`. The draws depend on nothing but the document's own content."""
    from scipy.stats import binom

    counts = block.values.T
    fingerprints = (counts @ uniforms(np.arange(counts.shape[1]))).view(np.uint64)
    cells = counts.tocoo()
    keys = (uniforms(fingerprints) * 2**52).astype(np.int64)[cells.row] + cells.col
    whole, draws = np.floor(cells.data), uniforms(keys)
    taken = whole * (draws > 1 - share)
    several = whole > 1
    taken[several] = binom.ppf(draws[several], whole[several], share).clip(0)
    taken += (cells.data - whole) * (uniforms(keys, salt=2**60) < share)
    hidden = sparse.coo_array((taken, cells.coords), counts.shape)
    return replace(block, values=(counts - hidden.tocsr()).T), hidden


def log_chances(hidden: sparse.coo_array, mixes: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """Each document's log-probability of its hidden words, under `mixes` (D, K) and `topics` (K, V)."""
    chances = sum(mix[hidden.row] * topic[hidden.col] for mix, topic in zip(mixes.T, topics, strict=True))
    return np.bincount(hidden.row, hidden.data * np.log(chances), len(mixes))
