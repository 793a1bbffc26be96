"""Starting topics, by collapsed variational sweeps (CVB0).

Under EM a rare word votes for whichever topic it began in, and stays there. A collapsed sweep leaves a
word's own vote out, so words keep moving until their company agrees.
"""

from dataclasses import dataclass

import numpy as np

from latentia.backends.numba.lanes import blank_rows, padded
from latentia.backends.numba.topics import reshare, share_out
from latentia.core.block import Block
from latentia.inputs.corpus import entries, lengths

SWEEPS = 20  # Before the merge, and again after it.
PRIOR = 0.1  # Pseudo-counts, in each cell of both tables.
_SURPLUS = 1.5
_OWNERSHIP = 5


@dataclass(frozen=True)
class Sketch:
    """The number of words in each topic, with the priors added."""

    words: np.ndarray  # (K, V)
    documents: np.ndarray  # (D, K)
    n_sweeps: int  # What it cost.

    @property
    def counts(self) -> np.ndarray:
        return np.maximum(self.words - PRIOR, 0)


def sketch(block: Block, n_topics: int, rng: np.random.Generator) -> Sketch:
    """Find too many topics, then merge. Two topics caught in one never part, but halves are easily joined."""
    n_words = block.values.shape[0]
    if n_topics == 1:
        return _settle(block, np.ones((1, n_words)), 0)
    n_seeds, filled = int(_SURPLUS * n_topics) + 1, np.flatnonzero(lengths(block) * block.row_weights)
    # Each topic begins as the owner of one document's words. The other words are dealt at random.
    owned = block.values[:, np.resize(rng.permutation(filled), n_seeds)].T.toarray()
    seeds = rng.exponential(size=(n_seeds, n_words)) + _OWNERSHIP * n_seeds * owned
    return _settle(block, _merged(_settle(block, seeds, SWEEPS).counts, n_topics), SWEEPS, spent=SWEEPS)


def resketch(block: Block, counts: np.ndarray, rng: np.random.Generator) -> Sketch:
    """A large move from the topics `counts` (K, V): split the more diffuse half at random, then merge."""
    surprise = -np.vecdot(counts, np.log(_proportions(counts) + 1e-100))
    split = np.argsort(-surprise, kind="stable")[: -(-len(counts) // 2)]
    taken = counts[split] * rng.random((len(split), counts.shape[1]))
    seeds = np.vstack([counts, taken])
    seeds[split] -= taken
    return _settle(block, _merged(_settle(block, seeds, SWEEPS).counts, len(counts)), SWEEPS, spent=SWEEPS)


def _settle(block: Block, seeds: np.ndarray, n_sweeps: int, spent: int = 0) -> Sketch:
    """Begin with each word shared among the topics in proportion to `seeds` (K, V)."""
    (n_topics, n_words), (bounds, words, counts) = seeds.shape, entries(block)
    counts = counts * np.repeat(block.row_weights, np.diff(bounds))
    shares = blank_rows(len(counts), n_topics, np.float32)
    table, tallies = (padded(np.full((n_rows, n_topics), PRIOR)) for n_rows in (n_words, block.n_rows))
    seeds = seeds + PRIOR / n_topics
    share_out(bounds, words, counts, padded((seeds / seeds.sum(axis=0)).T), shares, table, tallies)
    sizes, scratch = table.sum(axis=0), blank_rows(3, n_topics)
    for _ in range(n_sweeps):
        reshare(bounds, words, counts, shares, table, tallies, sizes, scratch)
    return Sketch(np.ascontiguousarray(table[:, :n_topics].T), tallies[:, :n_topics], spent + n_sweeps)


def _merged(counts: np.ndarray, n_topics: int) -> np.ndarray:
    """Join the closest topics, by Ward's rule in Hellinger's distance, until `n_topics` are left."""
    counts, alive = counts.copy(), np.ones(len(counts), bool)
    roots = np.sqrt(_proportions(counts))
    likeness, sizes = roots @ roots.T, counts.sum(axis=1) + 1e-100
    for _ in range(len(counts) - n_topics):
        loss = (1 - likeness) / (1 / sizes + 1 / sizes[:, None])
        kept, freed = divmod(np.where(np.triu(np.outer(alive, alive), 1), loss, np.inf).argmin(), len(loss))
        counts[kept] += counts[freed]
        sizes[kept] += sizes[freed]
        roots[kept], alive[freed] = np.sqrt(counts[kept] / sizes[kept]), False
        likeness[kept] = likeness[:, kept] = roots @ roots[kept]
    return counts[alive]


def _proportions(counts: np.ndarray) -> np.ndarray:
    return counts / (counts.sum(axis=1, keepdims=True) + 1e-100)
