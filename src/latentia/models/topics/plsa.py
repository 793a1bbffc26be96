"""Probabilistic latent semantic analysis: each document's mix is a parameter."""

from dataclasses import dataclass, replace

import numpy as np

from latentia.backends.numba.lanes import padded
from latentia.core.domains import Domain
from latentia.inputs.corpus import Corpus
from latentia.models.topics.base import Lookup, TopicCounts, TopicModel, Topics

FLOOR = 1e-10
_OPENING_STEPS = 5
_OPENING_COUNT = 0.01  # EM multiplies, so a start must leave no word out of any topic.
_SPARE_CELLS = 2**20


@dataclass(frozen=True, kw_only=True)
class PLSAModel(TopicModel):
    """Textbook EM carries the mixes along. Where they would not fit, each pass folds documents in anew."""

    variational = False

    def domain(self, n_words: int) -> Domain:
        requirement = "not be negative, nor 0 for a whole topic"
        return Domain(
            (self.n_components, n_words), requirement, lambda p: (p >= 0).all() and p.any(axis=1).all()
        )

    def lookup(self, parameters: Topics) -> Lookup:
        words = parameters.words[0]
        return Lookup(padded(words.T), parameters.prior[0], np.sum(self.rule.log_prior(words)))

    def starting_at(self, counts: np.ndarray, data: Corpus) -> Topics:
        return super().starting_at(counts + _OPENING_COUNT * min(counts.max() + FLOOR, 1), data)

    def starting_from(self, words: np.ndarray, data: Corpus) -> Topics:
        start = super().starting_from(words / words.sum(axis=1, keepdims=True), data)
        if not data.in_memory or data.n_rows * self.n_components > 2 * data.n_entries + _SPARE_CELLS:
            return start
        brief, lookup = replace(self, max_steps=_OPENING_STEPS), self.lookup(start)
        self.work.sweeps += data.n_rows
        found = data.blocks.collect(lambda block: brief.infer(lookup, block))
        self.work.inner_steps += sum(part.n_steps for part in found)
        return replace(start, tallies=np.concatenate([part.tallies for part in found])[None])

    def maximize(self, statistics: TopicCounts, previous: Topics) -> Topics:
        # The tiny count leaves a topic that has lost every word uniform.
        words = np.maximum(self.rule.maximize(statistics.words + 1e-200), FLOOR)
        words /= words.sum(axis=-1, keepdims=True)
        return Topics(words, previous.prior, statistics.tallies)
