"""A fitted topic model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.spatial.distance import cdist

from latentia.core.archive import Document
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.core.errors import InputError, listing, plural
from latentia.core.section import Section
from latentia.core.statistics import merge
from latentia.core.types import MAX_COMPONENTS
from latentia.inputs.corpus import Corpus, lengths
from latentia.inputs.opening import Input
from latentia.inputs.vocabulary import Vocabulary
from latentia.models.fitted.base import FittedModel
from latentia.models.topics.base import TopicCounts, TopicModel, Topics
from latentia.models.topics.held_out import hold_out, log_chances

# Words of no topic that a document is taken to have besides, so that a tiny one is never typical.
_DOUBT = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedTopics(FittedModel[Topics, TopicCounts, Corpus]):
    noun: ClassVar[str] = "topic"

    model: TopicModel
    vocabulary: Vocabulary
    n_documents: int
    n_inner_iter: float  # Updates of one document's mix, over all passes.
    empty_documents: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # In the latest batch.

    @property
    def n_components(self) -> int:
        return self.model.n_components

    @cached_property
    def topic_word(self) -> np.ndarray:
        """Each topic's word probabilities, (K, V)."""
        words = self.parameters.words[0]
        return words / words.sum(axis=1, keepdims=True)

    @property
    def shares(self) -> np.ndarray:
        """Each topic's share of the corpus's words."""
        assert self.statistics is not None
        return self.statistics["words"].sum(axis=1) / self.statistics["words"].sum()

    def pruned_to(self, words: np.ndarray) -> Self:
        """With the statistics of the topics that are left, each found as the nearest to a row of `words`."""
        assert self.statistics is not None
        kept = cdist(words, self.parameters.words[0], "cosine").argmin(axis=1)
        return replace(self, statistics={name: sums[kept] for name, sums in self.statistics.items()})

    def top_words(self, n: int) -> np.ndarray:
        """Their numbers, (K, n)."""
        return _largest(self.topic_word, n)

    def dataset(self, source: Input) -> Corpus:
        return Corpus.of(source, self.vocabulary.columns_in(source))

    def mixes(self, corpus: Corpus) -> np.ndarray:
        return np.concatenate(self.model.read(self.parameters, corpus, lambda found, _: found.mixes))

    def score_samples(self, corpus: Corpus) -> np.ndarray:
        return np.concatenate(self.model.read(self.parameters, corpus, lambda found, _: found.objectives))

    def log_likelihood_of(self, parameters: Topics, data: Corpus) -> float:
        return self.model.log_likelihood(parameters, data)

    def perplexity(self, corpus: Corpus) -> float:
        """Of a hidden half of each document, given the mix of its other half."""
        lookup, topics = self.model.lookup(self.parameters), self.topic_word

        def complete(block: Block) -> tuple[float, float]:
            seen, hidden = hold_out(block, 0.5)
            return log_chances(hidden, self.model.infer(lookup, seen).mixes, topics).sum(), hidden.sum()

        total, n_words = corpus.blocks.fold(complete, merge)
        if not n_words:
            raise InputError("These documents have too few known words to hold any out")
        return float(np.exp(-total / n_words))

    def typical_documents(self, corpus: Corpus, n: int) -> np.ndarray:
        """Their numbers, (K, at most n). Empty ones never are."""
        clarities = self.model.read(
            self.parameters,
            corpus,
            lambda found, block: found.mixes.T * (1 - _DOUBT / (lengths(block) + _DOUBT)),
        )
        return _largest(np.hstack(clarities), min(n, corpus.n_rows - len(corpus.empty)))

    def coherence(self, corpus: Corpus, n: int) -> np.ndarray:
        """The mean NPMI of each topic's top `n` words."""
        if (tops := self.top_words(n)).shape[1] < 2:
            raise InputError("Coherence needs a vocabulary of at least two words")

        def together(block: Block) -> np.ndarray:
            present = (block.values > 0).astype(float).tocsr()
            return np.array([(present[words] @ present[words].T).toarray() for words in tops])

        joint = corpus.blocks.fold(together, merge) / max(corpus.n_rows - len(corpus.empty), 1)
        first, second = np.triu_indices(tops.shape[1], 1)
        both = joint[:, first, second]
        with np.errstate(all="ignore"):
            pairs = np.log(joint[:, first, first] * joint[:, second, second]) / np.log(both) - 1
        return np.select([both == 0, both == 1], [-1, 1], pairs).mean(axis=1)

    def updated(self, parameters: Topics, statistics: TopicCounts, batch: Corpus) -> Self:
        updated = super().updated(parameters, statistics, batch)
        return replace(updated, n_documents=self.n_documents + batch.n_rows, empty_documents=batch.empty)

    def saved(self) -> Document:
        return {
            "vocabulary": self.vocabulary.saved(),
            "n_components": self.n_components,
            "parameters": {
                "components": self.parameters.words[0],
                "doc_topic_prior": self.parameters.prior[0],
            },
            "n_documents": self.n_documents,
            "n_inner_iter": self.n_inner_iter,
            "empty_documents": self.empty_documents.tolist(),
            **super().saved(),
        }

    @classmethod
    def restored(cls, saved: Section, build: Callable[[int], TopicModel]) -> Self:
        """`build` gives the model for a number of topics, which the estimator's arguments settle."""
        vocabulary, parameters = Vocabulary.restored(saved.section("vocabulary")), saved.section("parameters")
        model = build(saved.whole("n_components", 1, below=MAX_COMPONENTS + 1))
        words = parameters.array("components", model.domain(vocabulary.size))
        saved.section("statistics").array("words", Domain(words.shape))
        return cls(
            model=model,
            parameters=Topics(
                words[None], parameters.array("doc_topic_prior", above(0, words.shape[:1]))[None]
            ),
            vocabulary=vocabulary,
            n_documents=saved.whole("n_documents"),
            n_inner_iter=saved.number("n_inner_iter"),
            empty_documents=saved.indices("empty_documents"),
        ).with_history(saved)


def empty_notes(corpus: Corpus) -> list[str]:
    if not len(corpus.empty):
        return []
    documents, rows = plural(len(corpus.empty), "document"), listing(corpus.empty, 10, str)
    return [f"The prior's mix goes to {documents} without a known word: row {rows}."]


def _largest(rows: np.ndarray, n: int) -> np.ndarray:
    return np.argsort(-rows, axis=1, kind="stable")[:, :n]
