"""Topic models to be fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.domains import above, as_numbers
from latentia.core.errors import InputError
from latentia.engine.loop import Engine
from latentia.engine.state import Stop
from latentia.fitting.fit import Specification, Trial
from latentia.fitting.options import Options
from latentia.fitting.topics.search import TopicRun, TopicSearcher
from latentia.fitting.topics.selection import judged_sketches
from latentia.inputs.corpus import Corpus
from latentia.inputs.opening import Input
from latentia.inputs.vocabulary import Vocabulary
from latentia.models.fitted.diagnostics import Diagnostics
from latentia.models.fitted.topics import FittedTopics, empty_notes
from latentia.models.topics.base import TopicModel


@dataclass(frozen=True, kw_only=True)
class TopicSpecification(Specification[Corpus, TopicSearcher, TopicModel, FittedTopics]):
    counts: list[int] | None  # None goes on while the perplexity improves.
    build: Callable[[int], TopicModel]  # For a number of topics.
    vocabulary: Vocabulary
    init: ArrayLike | None

    def screen(self, source: Input) -> Corpus:
        corpus = Corpus.of(source, self.vocabulary.columns)
        if not corpus.total_weight:
            raise InputError("There are no words to model: every count, or its document's weight, is zero")
        return corpus

    def searcher(
        self, rows: Corpus, engine: Engine, rng: np.random.Generator, options: Options
    ) -> TopicSearcher:
        return TopicSearcher(rows, engine, rng, options.n_init, options.n_jobs)

    def choose(self, rows: Corpus, searcher: TopicSearcher) -> list[Trial[TopicModel]]:
        if self.init is not None:
            model = self.build(
                self.counts[0] if self.counts else len(np.atleast_2d(as_numbers(self.init, "init")))
            )
            words = above(0, (model.n_components, rows.n_words)).check(self.init, "init")
            return [
                _trial(searcher, model, searcher.climb(model, model.starting_from(words.copy(), rows)), {})
            ]
        if self.counts is not None and len(self.counts) == 1:
            model = self.build(self.counts[0])
            return [_trial(searcher, model, searcher.best_run(model), {})]
        trials: list[Trial[TopicModel]] = []
        for sketch in judged_sketches(searcher, self.counts):
            model = self.build(len(sketch.counts))
            run = (
                searcher.as_sketched(model, sketch.counts)
                if trials
                else searcher.best_run(model, sketch.counts)
            )
            trials.append(_trial(searcher, model, run, {"perplexity": sketch.perplexity}))
        return trials

    def fitted(self, rows: Corpus, trial: Trial[TopicModel], diagnostics: Diagnostics) -> FittedTopics:
        return FittedTopics(
            model=trial.model,
            parameters=replace(trial.run.parameters, tallies=None),
            diagnostics=replace(diagnostics, notes=tuple(empty_notes(rows))),
            total_weight=rows.total_weight,
            vocabulary=self.vocabulary,
            n_documents=rows.n_rows,
            n_inner_iter=trial.model.work.inner_steps / rows.n_rows,
            empty_documents=rows.empty,
        ).with_statistics(replace(trial.run.statistics, tallies=None))


def _trial(
    searcher: TopicSearcher, model: TopicModel, run: TopicRun, criterion: dict[str, float]
) -> Trial[TopicModel]:
    if run.stop == Stop.NOT_FINITE:
        raise InputError("The counts have no finite likelihood. Scale them, or the priors, nearer to 1")
    progress, log_likelihood = searcher.engine.progress, run.objective
    if not model.variational:  # Carried mixes lag behind the topics, and smoothing is no likelihood.
        log_likelihood = model.log_likelihood(run.parameters, searcher.data)
        progress.record(searcher.data.n_rows)
    progress.record(model.work.sweeps)
    scores: dict[str, float | str | bool] = {
        "n_components": model.n_components,
        **criterion,
        "log_likelihood": log_likelihood,
        "converged": run.converged,
    }
    return Trial(model, run, log_likelihood, scores)
