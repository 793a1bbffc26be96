"""What pLSA and LDA share: a pass over the documents, starts, and large moves."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, TypeVar

import numpy as np

from latentia.backends.numba.lanes import blank_rows
from latentia.backends.numba.topics import infer
from latentia.core.block import Block
from latentia.core.domains import Domain
from latentia.core.protocols import Searchable
from latentia.core.statistics import all_non_negative, merge
from latentia.core.threads import map_threads, serial_blas
from latentia.core.trees import ArrayTree, concatenate, take
from latentia.inputs.corpus import Corpus, entries, lengths
from latentia.models.topics.starts import Sketch, resketch, sketch
from latentia.models.weights import Proportions

Answer = TypeVar("Answer")
#: The documents' total expected log mix (K,) and their weight, where a model needs them.
MixSums = tuple[np.ndarray, float] | None
_BlockSums = tuple[np.ndarray, float, int, MixSums]  # Word counts, objective, inner steps and those.


@dataclass(frozen=True)
class Topics:
    words: np.ndarray  # (R, K, V) probabilities, or a posterior's concentrations
    prior: np.ndarray  # (R, K) of a document's mix
    tallies: np.ndarray | None = None  # (R, D, K) where documents' mixes are carried from pass to pass


@dataclass(frozen=True)
class TopicCounts:
    words: np.ndarray  # (R, K, V)
    tallies: np.ndarray | None = None  # (R, D, K)
    log_mixes: np.ndarray | None = None  # (R, K) where the prior is learnt: mean E[log mix], times the words


@dataclass(frozen=True)
class Lookup:
    """One run's parameters, laid out for the kernel."""

    table: np.ndarray  # (V, padded K)
    prior: np.ndarray  # (K,)
    log_prior: float  # The topics' own part of the objective.
    word_offsets: np.ndarray | None = None  # (V,) the logs of factors that were taken out of `table`
    document_offset: float = 0.0


@dataclass(frozen=True)
class Inference:
    tallies: np.ndarray  # (D, K) the prior, plus each document's words in each topic
    objectives: np.ndarray  # (D,)
    n_steps: int

    @property
    def mixes(self) -> np.ndarray:
        return self.tallies / self.tallies.sum(axis=1, keepdims=True)


@dataclass
class Work:
    sweeps: int = 0  # Documents read in making starts, beyond the one pass that the search counts.
    inner_steps: int = 0  # Updates of one document's mix.


@dataclass(frozen=True, kw_only=True)
class TopicModel(Searchable[Topics, TopicCounts, Corpus]):
    variational: ClassVar[bool]

    n_components: int
    rule: Proportions  # From a topic's word counts to its parameters.
    prior: np.ndarray | float  # Of a document's mix: a number, or one for each topic.
    max_steps: int  # For settling one document's mix.
    tolerance: float
    stops_on_fall: bool = True
    n_jobs: int | None = None
    work: Work = field(default_factory=Work)

    @abstractmethod
    def domain(self, n_words: int) -> Domain:
        """Of one run's topics."""

    @abstractmethod
    def lookup(self, parameters: Topics) -> Lookup:
        """For the first run of `parameters`."""

    def starting_at(self, counts: np.ndarray, data: Corpus) -> Topics:
        """One run's parameters, from the counts (K, V) of a start."""
        return self.starting_from(self.rule.maximize(counts), data)

    def starting_from(self, words: np.ndarray, data: Corpus) -> Topics:
        """One run's parameters, with the given topics."""
        return Topics(words[None], np.full((1, self.n_components), self.prior, float))

    def observe(self, inference: Inference, block: Block) -> MixSums:
        """Further sums over a block's documents, which `statistics` receives."""
        return None

    def statistics(self, counts: np.ndarray, tallies: np.ndarray | None, observed: MixSums) -> TopicCounts:
        return TopicCounts(counts, tallies)

    def non_negative(self, statistics: TopicCounts) -> ArrayTree:
        flags = all_non_negative(statistics)
        return flags if statistics.log_mixes is None else replace(flags, log_mixes=np.array(False))

    @property
    def ascends(self) -> bool:
        return self.stops_on_fall

    def standardize(self, parameters: Topics) -> np.ndarray:
        return self.rule.proportions(parameters.words)

    def infer(
        self, lookup: Lookup, block: Block, carried: np.ndarray | None = None, sums: np.ndarray | None = None
    ) -> Inference:
        """Settle the mixes from an even start, or take one step, in place, from `carried` tallies."""
        tallies = np.ones((block.n_rows, self.n_components)) if carried is None else carried
        objectives, n_steps = infer(
            *entries(block),
            block.row_weights,
            lookup.table,
            lookup.prior,
            self.variational,
            self.max_steps if carried is None else 0,
            self.tolerance,
            tallies,
            np.empty((0, 0)) if sums is None else sums,
            blank_rows(2, self.n_components),
        )
        if lookup.word_offsets is not None:
            objectives += block.values.T @ lookup.word_offsets + lookup.document_offset
        return Inference(tallies, np.where(lengths(block) > 0, objectives, 0), n_steps)

    def read(
        self, parameters: Topics, corpus: Corpus, answer: Callable[[Inference, Block], Answer]
    ) -> list[Answer]:
        """An answer for each block, from its documents' settled mixes."""
        lookup = self.lookup(parameters)
        with serial_blas():
            return corpus.blocks.collect(lambda block: answer(self.infer(lookup, block), block))

    def log_likelihood(self, parameters: Topics, corpus: Corpus) -> float:
        """A variational bound has the topics' own term, but smoothing is no likelihood."""
        total = sum(self.read(parameters, corpus, lambda found, block: found.objectives @ block.row_weights))
        return float(total + self.lookup(parameters).log_prior if self.variational else total)

    def expect(self, parameters: Topics, data: Corpus) -> tuple[np.ndarray, TopicCounts]:
        runs = range(len(parameters.words))
        results = [self._expect(take(parameters, slice(run, run + 1)), data) for run in runs]
        return results[0] if len(results) == 1 else concatenate(results)

    def _expect(self, parameters: Topics, data: Corpus) -> tuple[np.ndarray, TopicCounts]:
        lookup = self.lookup(parameters)
        tallies = None if parameters.tallies is None else parameters.tallies.copy()

        def read(block: Block) -> _BlockSums:
            sums = blank_rows(data.n_words, self.n_components)
            rows = block.positions
            found = self.infer(
                lookup, block, None if tallies is None else tallies[0, rows.start : rows.stop], sums
            )
            return sums, found.objectives @ block.row_weights, found.n_steps, self.observe(found, block)

        def add(total: _BlockSums, more: _BlockSums) -> _BlockSums:
            return np.add(total[0], more[0], out=total[0]), *merge(total[1:], more[1:])

        sums, objective, n_steps, observed = data.blocks.fold(read, add)
        self.work.inner_steps += n_steps
        counts = np.ascontiguousarray((sums * lookup.table)[:, : self.n_components].T)
        return np.array([objective + lookup.log_prior]), self.statistics(counts[None], tallies, observed)

    def initialize(self, data: Corpus, rng: np.random.Generator, n_runs: int) -> Topics:
        return self._starts(partial(sketch, data.whole, self.n_components), data, rng, n_runs)

    def rearrange(self, parameters: Topics, data: Corpus, rng: np.random.Generator, n_runs: int) -> Topics:
        counts = self.expect(parameters, data)[1].words[0]
        self.work.sweeps += data.n_rows
        return self._starts(partial(resketch, data.whole, counts), data, rng, n_runs)

    def _starts(
        self,
        make: Callable[[np.random.Generator], Sketch],
        data: Corpus,
        rng: np.random.Generator,
        n_runs: int,
    ) -> Topics:
        sketches = list(map_threads(make, rng.spawn(n_runs), self.n_jobs))
        self.work.sweeps += sum(made.n_sweeps for made in sketches) * data.n_rows
        return concatenate([self.starting_at(made.counts, data) for made in sketches])
