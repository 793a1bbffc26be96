"""A topic model's best run: race rough starts on a sample, and finish on the whole corpus."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from latentia.core.block import Block, join, uniforms
from latentia.core.types import Starts
from latentia.engine import effort as efforts
from latentia.engine.loop import Engine
from latentia.engine.search import search
from latentia.engine.state import Run, Stop, best_of
from latentia.engine.stopping import Stopping
from latentia.inputs.corpus import Corpus, lengths
from latentia.models.topics import starts
from latentia.models.topics.base import TopicCounts, TopicModel, Topics
from latentia.models.topics.plsa import PLSAModel
from latentia.models.weights import Proportions

_SAMPLE_CELLS = 2**23  # A start holds one single for each entry and topic.
_DOCUMENTS_PER_TOPIC = 20
_EXTENDING_STEPS = 8
_RACE_TOL = 3e-2  # Per word. Racers stop early, and the winner goes on.
_RACE_TOLERANCE = 1e-2  # For each document's mix.

TopicRun: TypeAlias = Run[Topics, TopicCounts]


@dataclass(frozen=True)
class TopicSearcher:
    data: Corpus
    engine: Engine
    rng: np.random.Generator
    n_init: Starts
    n_jobs: int | None

    def best_run(self, model: TopicModel, suggested: np.ndarray | None = None) -> TopicRun:
        """`suggested` holds the counts (K, V) of a start that is worth trying."""
        corpus, block = self.data, self.sample(model.n_components)
        sample = Corpus.of_counts(block.values.T, block.weights, self.n_jobs)
        is_whole = sample.n_rows == corpus.n_rows and corpus.in_memory
        if self.n_init == 1 and is_whole:
            model.work.sweeps += sample.n_rows
            return self.climb(model, model.initialize(sample, self.rng, 1))
        best = self._raced(model, sample, suggested)
        if is_whole:
            return self.climb(model, best.parameters)
        counts = self._extended(model, best.statistics.words[0])
        return self.climb(model, replace(model.starting_at(counts, corpus), prior=best.parameters.prior))

    def climb(self, model: TopicModel, start: Topics) -> TopicRun:
        run = self.engine.climb(model, self.data, start)[0]
        # Mixes that are settled anew in each pass are inexact, so a fall means that the gains have run out.
        is_inexact = run.stop == Stop.OBJECTIVE_FELL and run.parameters.tallies is None
        return replace(run, stop=int(Stop.TOL)) if is_inexact else run

    def as_sketched(self, model: TopicModel, counts: np.ndarray) -> TopicRun:
        """A run that takes no step, for a candidate that has lost."""
        still = replace(self.engine, stopping=replace(self.engine.stopping, max_iter=0))
        run = still.climb(model, self.data, model.starting_at(counts, self.data))[0]
        return replace(run, stop=int(Stop.OUTRUN))

    def sample(self, n_topics: int) -> Block:
        """All the documents of a small corpus, or enough of a large one to tell its topics apart."""
        corpus, n_wanted, salt = self.data, _DOCUMENTS_PER_TOPIC * n_topics, int(self.rng.integers(2**32))
        share = max(
            _SAMPLE_CELLS / (max(n_topics, 8) * corpus.n_entries),
            n_wanted / (corpus.n_rows - len(corpus.empty)),
        )

        def pick(block: Block) -> Block:
            # A document that carries much of the weight is never left out.
            heavy = lengths(block) * block.row_weights * n_wanted >= corpus.total_weight
            return block if share >= 1 else block.take(heavy | (uniforms(block.row_numbers, salt) < share))

        return join(corpus.blocks.collect(pick))

    def _raced(self, model: TopicModel, sample: Corpus, suggested: np.ndarray | None) -> TopicRun:
        stopping, effort = self.engine.stopping, efforts.for_topics(model.n_components)
        rough = replace(self.engine, stopping=replace(stopping, tol=max(stopping.tol or 0, _RACE_TOL)))
        racer = replace(model, stops_on_fall=True, tolerance=max(model.tolerance, _RACE_TOLERANCE))
        if self.n_init == "auto":
            start = None if suggested is None else model.starting_at(suggested, sample)
            return search(rough, racer, sample, self.rng, effort, start)[0]
        model.work.sweeps += sample.n_rows * self.n_init
        # A few at a time, to bound memory.
        widths = np.diff([*range(0, self.n_init, effort.width), self.n_init])
        return best_of(
            rough.climb(racer, sample, model.initialize(sample, self.rng, width))[0] for width in widths
        )

    def _extended(self, model: TopicModel, counts: np.ndarray) -> np.ndarray:
        """A sample's topics, on all the documents. Smoothing lets rare words move."""
        smooth = PLSAModel(
            n_components=model.n_components,
            rule=Proportions(starts.PRIOR),
            prior=starts.PRIOR,
            max_steps=_EXTENDING_STEPS,
            tolerance=_RACE_TOLERANCE,
            stops_on_fall=False,
            work=model.work,
        )
        brief = Engine(Stopping(tol=0, max_iter=_EXTENDING_STEPS), False, self.engine.progress)
        return brief.climb(smooth, self.data, smooth.starting_at(counts, self.data))[0].statistics.words[0]
