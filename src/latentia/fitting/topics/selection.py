"""Choosing the number of topics by held-out perplexity."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from latentia.core.errors import InputError
from latentia.core.threads import map_threads
from latentia.fitting.topics.search import TopicSearcher
from latentia.models.topics import starts
from latentia.models.topics.held_out import hold_out, log_chances

AUTOMATIC = (*range(1, 11), 12, 15, 20, 25, 30, 40, 50)
_PATIENCE = 3  # "auto" stops this many candidates past its choice.
_HELD_OUT = 0.2
_SKETCHES = 2


@dataclass(frozen=True)
class Judged:
    """A sketch of the topics, and how well it predicts."""

    counts: np.ndarray  # (K, V), scaled to the whole corpus.
    scores: np.ndarray  # Each document's weighted log-probability of its hidden words.
    perplexity: float


def judged_sketches(searcher: TopicSearcher, counts: Sequence[int] | None) -> list[Judged]:
    """Each number of topics, sketched on some words and judged on the rest. The choice is first."""
    seen, hidden = hold_out(searcher.sample(max(counts or AUTOMATIC)), _HELD_OUT)
    n_seen, n_hidden = (seen.row_weights @ part.sum(axis=1) for part in (seen.values.T, hidden))
    if not (n_seen and n_hidden):
        raise InputError(
            "There are too few words to choose the number of topics by. Give n_components a number"
        )

    def judged(sketch: starts.Sketch) -> Judged:
        searcher.engine.progress.record((sketch.n_sweeps + 1) * seen.n_rows)
        mixes, topics = (rows / rows.sum(axis=1, keepdims=True) for rows in (sketch.documents, sketch.words))
        scores = log_chances(hidden, mixes, topics) * seen.row_weights
        scaled = sketch.counts * (searcher.data.total_weight / n_seen)
        return Judged(scaled, scores, float(np.exp(-scores.sum() / n_hidden)))

    found: list[Judged] = []
    for n_topics in counts or AUTOMATIC:
        searcher.engine.progress.announce(f"Trying {n_topics} topics")
        sketches = map_threads(
            partial(starts.sketch, seen, n_topics), searcher.rng.spawn(_SKETCHES), searcher.n_jobs
        )
        found.append(min(map(judged, sketches), key=lambda own: own.perplexity))
        if counts is None and len(found) > _choice(found) + _PATIENCE:
            break
    return [found.pop(_choice(found)), *found]


def _choice(found: Sequence[Judged]) -> int:
    """The first that is within one standard error, over documents, of the best."""
    best = min(found, key=lambda own: own.perplexity)
    shortfalls = [best.scores - own.scores for own in found]
    return next(i for i, short in enumerate(shortfalls) if short.sum() <= short.std() * np.sqrt(len(short)))
