"""Fitting a topic model: search on a sample, finish on the whole corpus, and choose how many topics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from latentia.core.block import Block, join
from latentia.core.errors import InputError
from latentia.core.threads import map_threads
from latentia.engine.loop import Engine
from latentia.engine.search import Effort, search
from latentia.engine.state import Run, Stop
from latentia.engine.stopping import Stopping
from latentia.fitting.survey import uniforms
from latentia.inputs.corpus import Corpus, lengths
from latentia.models import topic_starts
from latentia.models.plsa import PLSAModel
from latentia.models.topics import TopicModel, Topics
from latentia.models.weights import Proportions

AUTOMATIC = (*range(1, 11), 12, 15, 20, 25, 30, 40, 50)
_PATIENCE = 3  # "auto" stops this many candidates past its choice.
_HELD_OUT = 0.2
_SKETCHES = 2

_SAMPLE_CELLS = 2**23  # A start holds one single for each entry and topic.
_DOCUMENTS_PER_TOPIC = 20
_EXTENDING_STEPS = 8
_WIDTH = 2  # Starts in one race.
_FEW_TOPICS = 16  # Up to here a start seldom misses a topic, so large moves are not worth their cost.
_RACE_TOL = 3e-2  # Per word. Racers stop early, and the winner goes on.
_RACE_TOLERANCE = 1e-2  # For each document's mix.


def fit_topics(
    engine: Engine,
    model: TopicModel,
    corpus: Corpus,
    rng: np.random.Generator,
    n_init: int | str,
    lead: np.ndarray | None = None,
) -> Run:
    """`lead` holds the counts (K, V) of a start that is worth trying."""
    sample = _sample(corpus, model.n_components, rng)
    data = Corpus.of_counts(sample.values.T, sample.weights, model.n_jobs)
    if n_init == 1 and data.n_rows == corpus.n_rows and corpus.in_memory:
        model.work.sweeps += data.n_rows
        return finish(engine, model, corpus, model.initialize(data, rng, 1))
    rough = replace(engine, stopping=replace(engine.stopping, tol=max(engine.stopping.tol or 0, _RACE_TOL)))
    racer = replace(model, stops_on_fall=True, tolerance=max(model.tolerance, _RACE_TOLERANCE))
    if isinstance(n_init, int):
        model.work.sweeps += data.n_rows * n_init
        widths = np.diff([*range(0, n_init, _WIDTH), n_init])  # A few at a time, to bound memory.
        runs = (rough.climb(racer, data, model.initialize(data, rng, width))[0] for width in widths)
        best = max(runs, key=lambda run: run.rank)
    else:
        effort = Effort(_WIDTH, patience=1, max_races=int(model.n_components > _FEW_TOPICS))
        leads = None if lead is None else model.starting_at(lead, data)
        best = search(rough, racer, data, rng, effort, leads)[0]
    if data.n_rows == corpus.n_rows and corpus.in_memory:
        return finish(engine, model, corpus, best.parameters)
    counts = _extended(engine, model, corpus, best.statistics.words[0])
    start = replace(model.starting_at(counts, corpus), prior=best.parameters.prior)
    return finish(engine, model, corpus, start)


def _extended(engine: Engine, model: TopicModel, corpus: Corpus, counts: np.ndarray) -> np.ndarray:
    """A sample's topics, on all the documents. Smoothing frees rare words from where the sample put them."""
    prior = topic_starts.PRIOR
    smooth = PLSAModel(
        n_components=model.n_components,
        rule=Proportions(prior),
        prior=prior,
        max_steps=_EXTENDING_STEPS,
        tolerance=_RACE_TOLERANCE,
        stops_on_fall=False,
        work=model.work,
    )
    brief = Engine(Stopping(tol=0, max_iter=_EXTENDING_STEPS), False, engine.progress)
    return brief.climb(smooth, corpus, smooth.starting_at(counts, corpus))[0].statistics.words[0]


def finish(engine: Engine, model: TopicModel, corpus: Corpus, start: Topics) -> Run:
    run = engine.climb(model, corpus, start)[0]
    # Mixes that are settled anew in each pass are inexact, so a fall means that the gains have run out.
    inexact = run.stop == Stop.OBJECTIVE_FELL and run.parameters.tallies is None
    return replace(run, stop=int(Stop.TOL)) if inexact else run


def _sample(corpus: Corpus, n_topics: int, rng: np.random.Generator) -> Block:
    """All the documents of a small corpus, or enough of a large one to tell its topics apart."""
    n_filled = corpus.n_rows - len(corpus.empty)
    share = max(
        _SAMPLE_CELLS / (max(n_topics, 8) * corpus.n_entries), _DOCUMENTS_PER_TOPIC * n_topics / n_filled
    )
    salt = int(rng.integers(2**32))

    def pick(block: Block) -> Block:
        # A document that carries much of the weight is never left out.
        heavy = lengths(block) * block.row_weights * _DOCUMENTS_PER_TOPIC * n_topics >= corpus.total_weight
        return block if share >= 1 else block.take(heavy | (uniforms(block.row_numbers, salt) < share))

    return join(corpus.blocks.collect(pick))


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


@dataclass(frozen=True)
class Trial:
    counts: np.ndarray  # (K, V), scaled to the whole corpus.
    scores: np.ndarray  # Each document's weighted log-probability of its hidden words.
    perplexity: float


def try_counts(
    corpus: Corpus,
    candidates: Sequence[int] | None,
    rng: np.random.Generator,
    n_jobs: int | None,
    engine: Engine,
) -> Iterator[Trial]:
    """Sketch each number of topics on the same words, and judge it on the hidden rest. None is "auto"."""
    seen, hidden = hold_out(_sample(corpus, max(candidates or AUTOMATIC), rng), _HELD_OUT)
    n_seen, n_hidden = (seen.row_weights @ part.sum(axis=1) for part in (seen.values.T, hidden))
    if not (n_seen and n_hidden):
        raise InputError(
            "There are too few words to choose the number of topics by. Give n_components a number"
        )
    trials: list[Trial] = []
    for n_topics in candidates or AUTOMATIC:
        engine.progress.announce(f"Trying {n_topics} topics")
        judged = []
        for sketch in map_threads(partial(topic_starts.sketch, seen, n_topics), rng.spawn(_SKETCHES), n_jobs):
            engine.progress.record((sketch.n_sweeps + 1) * seen.n_rows)
            mixes, topics = (
                rows / rows.sum(axis=1, keepdims=True) for rows in (sketch.documents, sketch.words)
            )
            scores = log_chances(hidden, mixes, topics) * seen.row_weights
            counts = sketch.counts * (corpus.total_weight / n_seen)
            judged.append(Trial(counts, scores, float(np.exp(-scores.sum() / n_hidden))))
        trials.append(min(judged, key=lambda trial: trial.perplexity))
        yield trials[-1]
        if candidates is None and len(trials) > choose(trials) + _PATIENCE:
            return


def choose(trials: Sequence[Trial]) -> int:
    """The first trial that is within one standard error, over documents, of the best."""
    best = min(trials, key=lambda trial: trial.perplexity)
    shortfalls = [best.scores - trial.scores for trial in trials]
    return next(i for i, short in enumerate(shortfalls) if short.sum() <= short.std() * np.sqrt(len(short)))
