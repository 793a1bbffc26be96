"""The base of the topic estimators: from counts or texts to a fit, and from a fit to answers."""

from __future__ import annotations  # help() then shows the types' short names.

import copy
import warnings
from abc import abstractmethod
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from latentia.core.block import Block
from latentia.core.documentation import documented
from latentia.core.domains import Domain, above, as_numbers
from latentia.core.errors import FitWarning, InputError, listing
from latentia.core.files import FilePath
from latentia.core.statistics import merge
from latentia.core.storage import write_model
from latentia.core.threads import serial_blas
from latentia.core.types import Counts, PerRow, Rows, Seed, SelectionRow, Starts
from latentia.engine import settings
from latentia.engine.loop import Engine
from latentia.engine.state import Run, Stop
from latentia.estimators import glossary
from latentia.estimators.base import Estimator
from latentia.estimators.summary import Findings, Grid, plural
from latentia.fitting import online
from latentia.fitting import topics as fitting
from latentia.fitting.selection import component_counts
from latentia.inputs import text
from latentia.inputs.corpus import Corpus, lengths, open_counts
from latentia.inputs.text import StopWords
from latentia.models.topics import Inference, TopicCounts, TopicModel, Topics

Answer = TypeVar("Answer")

_DOUBT = 10  # Words of no topic that a document is imagined to have, so that a tiny one is never typical.


@documented(glossary.TOPIC_ARGUMENTS, setup=glossary.TOPIC_SETUP)
class TopicEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """`components_` holds the parameters: every method reads it afresh, so it may be edited."""

    _title: ClassVar[str]
    _objective: ClassVar[str]
    _default_tol: ClassVar[float]

    n_components: Counts
    n_init: Starts
    init: ArrayLike | None
    max_doc_update_iter: int
    mean_change_tol: float
    tokenizer: text.Tokenizer | str | None  # A loaded model has only its name.
    stop_words: StopWords
    min_df: float | Literal["auto"]
    max_df: float
    max_features: int | None
    vocabulary: Collection[str] | None
    random_state: Seed
    n_jobs: int | None

    _statistics: TopicCounts
    _total_weight: float
    _n_documents: int

    @abstractmethod
    def _new_model(self, **shared: Any) -> TopicModel: ...

    @abstractmethod
    def _domain(self, shape: tuple[int, int]) -> Domain:
        """Of `components_`."""

    def _model(self, n_components: int) -> TopicModel:
        return self._new_model(
            n_components=n_components,
            max_steps=settings.whole_number("max_doc_update_iter", self.max_doc_update_iter, 1),
            tolerance=settings.number("mean_change_tol", self.mean_change_tol),
            stops_on_fall=self.tol != 0,
            n_jobs=self.n_jobs,
        )

    # Fitting

    def fit(self, X: Rows, y: None = None, sample_weight: PerRow = None) -> Self:
        """Find the topics of a documents x words count matrix, or of a list or column of texts.

        Returns
        -------
        self

        Examples
        --------
        >>> model.fit(texts).vocabulary_
        ['bank', 'goal', 'inflation', 'match', 'rates', 'team']
        """
        candidates, n_init = component_counts(self.n_components), settings.starts_from(self.n_init)
        rng = settings.generator_from(self.random_state)
        blank = copy.copy(self)  # A fit that fails leaves this estimator as it was.
        blank.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        with self._engine() as engine:
            if self.tol is None:
                engine = replace(engine, stopping=replace(engine.stopping, tol=self._default_tol))
            corpus = blank._first_corpus(X, sample_weight)
            runs: list[tuple[TopicModel, Run, dict[str, float]]]
            if self.init is not None:
                model = self._model((candidates or [len(np.atleast_2d(as_numbers(self.init, "init")))])[0])
                runs = [(model, fitting.finish(engine, model, corpus, self._given(model, corpus)), {})]
            elif candidates is not None and len(candidates) == 1:
                model = self._model(candidates[0])
                runs = [(model, fitting.fit_topics(engine, model, corpus, rng, n_init), {})]
            else:
                runs = self._choose(engine, corpus, candidates, rng, n_init)
            rows = [blank._selection_row(engine, corpus, *entry) for entry in runs]
            self.__dict__ = dict(vars(rows[0]["model"]))
            self.selection_ = sorted(rows, key=lambda row: row["n_components"])
            self.n_passes_ = engine.progress.n_passes(corpus.n_rows)
        self._warn()
        return self

    def _given(self, model: TopicModel, corpus: Corpus) -> Topics:
        words = above(0, (model.n_components, corpus.n_words)).check(self.init, "init")
        return model.starting_from(words.copy(), corpus)

    def _choose(
        self,
        engine: Engine,
        corpus: Corpus,
        candidates: list[int] | None,
        rng: np.random.Generator,
        n_init: int | str,
    ) -> list[tuple[TopicModel, Run, dict[str, float]]]:
        """The winner, fully fitted, and then the others as they were sketched."""
        trials = list(fitting.try_counts(corpus, candidates, rng, self.n_jobs, engine))
        chosen = trials.pop(fitting.choose(trials))
        model = self._model(len(chosen.counts))
        run = fitting.fit_topics(engine, model, corpus, rng, n_init, chosen.counts)
        runs = [(model, run, {"perplexity": chosen.perplexity})]
        still = replace(engine, stopping=replace(engine.stopping, max_iter=0))
        for trial in trials:
            model = self._model(len(trial.counts))
            run = still.climb(model, corpus, model.starting_at(trial.counts, corpus))[0]
            runs.append((model, replace(run, stop=int(Stop.OUTRUN)), {"perplexity": trial.perplexity}))
        return runs

    def _selection_row(
        self, engine: Engine, corpus: Corpus, model: TopicModel, run: Run, criterion: dict[str, float]
    ) -> SelectionRow:
        if run.stop == Stop.NOT_FINITE:
            raise InputError("The counts have no finite likelihood. Scale them, or the priors, nearer to 1")
        fitted = copy.copy(self)
        fitted._publish(run.parameters)
        fitted._statistics, fitted._total_weight = replace(run.statistics, tallies=None), corpus.total_weight
        fitted._n_documents, fitted.empty_documents_ = corpus.n_rows, corpus.empty
        fitted._record(run, _empty_notes(corpus))
        fitted.log_likelihood_ = run.objective
        if not model.variational:  # Carried mixes lag behind the topics, and smoothing is no likelihood.
            fitted.log_likelihood_ = fitted._log_likelihood(corpus)
            engine.progress.record(corpus.n_rows)
        engine.progress.record(model.work.sweeps)
        fitted.n_passes_ = engine.progress.n_passes(corpus.n_rows)
        fitted.n_inner_iter_ = model.work.inner_steps / corpus.n_rows
        return {
            "n_components": model.n_components,
            **criterion,
            "log_likelihood": fitted.log_likelihood_,
            "converged": run.converged,
            "model": fitted,
        }

    def partial_fit(self, X: Rows, y: None = None, sample_weight: PerRow = None) -> Self:
        """One step of online EM. The first call is a whole `fit`, and fixes the vocabulary.

        Returns
        -------
        self

        Examples
        --------
        >>> model.partial_fit(["the bank cut rates"]).stop_reason_
        'online'
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        batch, model, parameters = (
            self._corpus(X, sample_weight),
            self._model(self.n_components_),
            self._parameters(),
        )
        if not batch.total_weight:
            return self
        weight = self._total_weight + batch.total_weight
        step = online.step_size(batch.total_weight, weight, self._forgetting)
        with serial_blas():
            found = model.expect(parameters, batch)[1]
        old, new = (
            replace(own, words=own.words * (weight / read))
            for own, read in ((self._statistics, self._total_weight), (found, batch.total_weight))
        )
        self._statistics, self._total_weight = online.blended(old, new, step), weight
        self._publish(model.maximize(self._statistics, parameters))
        self._n_documents, self.empty_documents_ = self._n_documents + batch.n_rows, batch.empty
        self._record_online_step(self._log_likelihood(batch))
        return self

    def _publish(self, parameters: Topics) -> None:
        self.components_ = np.array(parameters.words[0], order="C")
        self.n_components_ = self._n_features_out = len(self.components_)

    def _parameters(self) -> Topics:
        words = self._components()
        return Topics(words[None], np.full((1, len(words)), self._model(len(words)).prior, float))

    def _components(self) -> np.ndarray:
        self._require_fit()
        return self._domain((self.n_components_, self.n_features_in_)).check(self.components_, "components_")

    def _check_state(self) -> None:
        self._components()

    # Reading documents

    def _first_corpus(self, X: Rows, weights: PerRow) -> Corpus:
        """Learn what the words are, and count them."""
        words = None if self.vocabulary is None else [str(word) for word in self.vocabulary]
        if words is not None and (
            isinstance(self.vocabulary, str | dict | set) or not 0 < len(words) == len(set(words))
        ):
            raise InputError("vocabulary must be a list of distinct words, in the order of the columns")
        if (texts := text.as_texts(X)) is not None and words is not None:
            X = text.count_words(texts, self._tokenizer(), words)
        elif texts is not None:
            limits = {"max_df": self.max_df, "max_features": self.max_features}
            X, words = text.learn_words(texts, self._tokenizer(), self.stop_words, self.min_df, **limits)
        source = open_counts(X, self.n_jobs).with_rows(weights, None)
        names = [name for name in source.head.names if name not in {*source.reserved, *source.head.index}]
        if words is not None and len(words) != len(names):
            raise InputError(
                f"The vocabulary has {plural(len(words), 'word')}, but X has {len(names)} columns"
            )
        self._columns = names if source.head.is_frame else None
        if source.head.is_frame and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
            words = words or list(map(str, names))
        self.n_features_in_, self.vocabulary_ = len(names), words
        corpus = Corpus.of(source, self._columns)
        if not corpus.total_weight:
            raise InputError("There are no words to model: every count, or its document's weight, is zero")
        return corpus

    def _corpus(self, X: Rows, weights: PerRow = None) -> Corpus:
        self._require_fit()
        for name, words in (("vocabulary_", self.vocabulary_), ("The list of columns", self._columns)):
            if words is not None and len(words) != self.n_features_in_:
                raise InputError(
                    f"{name} has {len(words)} words, but n_features_in_ is {self.n_features_in_}"
                )
        if (texts := text.as_texts(X)) is not None:
            if self.vocabulary_ is None:
                raise InputError("A model of unnamed counts cannot read texts. Fit it with vocabulary=")
            X = text.count_words(texts, self._tokenizer(), self.vocabulary_)
        source = open_counts(X, self.n_jobs).with_rows(weights, None)
        columns = (self._columns or self.vocabulary_) if source.head.is_frame else None
        if columns is None and len(source.head.names) != self.n_features_in_:
            raise InputError(
                f"X has {len(source.head.names)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input: one count for each word"
            )
        return Corpus.of(source, columns)

    def _tokenizer(self) -> text.Tokenizer:
        if isinstance(self.tokenizer, str):
            raise InputError(
                f"This model's tokenizer is {self.tokenizer!r}, and a model file holds no code. "
                "Give it the function with set_params(tokenizer=...), or give it counts"
            )
        return self.tokenizer or text.tokenize

    def save(self, path: FilePath) -> None:
        """Write the model and its vocabulary, with only the name of your own tokenizer, and no runners-up.

        Examples
        --------
        >>> model.save("topics.latentia")
        >>> latentia.load("topics.latentia").top_words(2) == model.top_words(2)
        True
        """
        self._require_fit()
        plain = copy.copy(self)
        if callable(self.tokenizer):
            plain.tokenizer = getattr(self.tokenizer, "__qualname__", type(self.tokenizer).__name__)
        for name in ("vocabulary", "stop_words"):  # These may be any collection, such as a frame's column.
            if not isinstance(words := getattr(self, name), str | list | None):
                setattr(plain, name, list(words))
        if hasattr(self, "selection_"):
            plain.selection_ = [row | {"model": None} for row in self.selection_]
        write_model(plain, path)

    # Applying the model

    def _read(self, corpus: Corpus, answer: Callable[[Inference, Block], Answer]) -> list[Answer]:
        """An answer for each block, from its documents' settled mixes."""
        model = self._model(self.n_components_)
        plan = model.plan(self._parameters())
        with serial_blas():
            return corpus.blocks.collect(lambda block: answer(model.infer(plan, block), block))

    def transform(self, X: Rows) -> np.ndarray:
        """Each document's mix of topics. One without a known word gets the prior's, and a warning.

        Returns
        -------
        ndarray of shape (n_documents, n_components)
            Each row sums to 1.

        Examples
        --------
        >>> model.transform(["a late goal for the team"]).max(axis=1).round(1).tolist()
        [0.8]
        """
        corpus = self._corpus(X)
        for note in _empty_notes(corpus):
            warnings.warn(note, FitWarning, stacklevel=3)
        return np.concatenate(self._read(corpus, lambda found, _: found.mixes))

    def predict(self, X: Rows) -> np.ndarray:
        """Each document's largest topic.

        Returns
        -------
        ndarray of shape (n_documents,)

        Examples
        --------
        >>> sport, money = model.predict(["a late goal", "high rates"])
        >>> model.top_words(1)[sport][0][0], model.top_words(1)[money][0][0]
        ('goal', 'bank')
        """
        return np.asarray(self.transform(X)).argmax(axis=1)

    def is_empty(self, X: Rows) -> np.ndarray:
        """For each document, whether it has no word of the vocabulary.

        Returns
        -------
        ndarray of bool, of shape (n_documents,)

        Examples
        --------
        >>> model.is_empty(["a late goal", "zebra"]).tolist()
        [False, True]
        """
        corpus = self._corpus(X)
        return np.isin(np.arange(corpus.n_rows), corpus.empty)

    def score_samples(self, X: Rows) -> np.ndarray:
        """Each document's log-likelihood at its own best mix, or for LDA its lower bound.

        Returns
        -------
        ndarray of shape (n_documents,)

        Examples
        --------
        >>> usual, mixed = model.score_samples(["goal team", "goal bank"])
        >>> bool(usual > mixed)
        True
        """
        return np.concatenate(self._read(self._corpus(X), lambda found, _: found.objectives))

    def score(self, X: Rows, y: None = None) -> float:
        """The mean of `score_samples`. To compare numbers of topics, use `perplexity`.

        Returns
        -------
        float

        Examples
        --------
        >>> model.score(["goal team"]) > model.score(["goal bank"])
        True
        """
        return float(self.score_samples(X).mean())

    def log_likelihood(self, X: Rows, sample_weight: PerRow = None) -> float:
        """The documents' total. For LDA it is the bound with the topics' own term: scikit-learn's `score`.

        Returns
        -------
        float

        Examples
        --------
        >>> model.log_likelihood(texts) > model.log_likelihood(texts * 2)
        True
        """
        return self._log_likelihood(self._corpus(X, sample_weight))

    def _log_likelihood(self, corpus: Corpus) -> float:
        model = self._model(self.n_components_)
        total = sum(self._read(corpus, lambda found, block: found.objectives @ block.row_weights))
        return float(total + (model.plan(self._parameters()).log_prior if model.variational else 0))

    def perplexity(self, X: Rows) -> float:
        """Per word, of a hidden half of each document, given the mix of its other half. Lower is better.

        Returns
        -------
        float
            Use documents that the fit has not seen. It is not comparable with scikit-learn's `perplexity`.

        Examples
        --------
        >>> model.perplexity(["goal team match " * 10]) < model.perplexity(["goal bank team rates " * 10])
        True
        """
        corpus, model = self._corpus(X), self._model(self.n_components_)
        plan, topics = model.plan(self._parameters()), self.topic_word_

        def complete(block: Block) -> tuple[float, float]:
            seen, hidden = fitting.hold_out(block, 0.5)
            return fitting.log_chances(hidden, model.infer(plan, seen).mixes, topics).sum(), hidden.sum()

        total, n_words = corpus.blocks.fold(complete, merge)
        if not n_words:
            raise InputError("These documents have too few known words to hold any out")
        return float(np.exp(-total / n_words))

    # Describing

    @property
    def topic_word_(self) -> np.ndarray:
        """Each topic's word probabilities (K, V)."""
        words = self._components()
        return words / words.sum(axis=1, keepdims=True)

    @property
    def weights_(self) -> np.ndarray:
        """Each topic's share of the corpus's words."""
        self._require_fit()
        return self._statistics.words[0].sum(axis=1) / self._statistics.words.sum()

    def top_words(self, n: int = 10) -> list[list[tuple[str, float]]]:
        """Each topic's likeliest words and their probabilities. Unnamed columns are x0, x1 and so on.

        Parameters
        ----------
        n : int
            How many words for each topic.

        Returns
        -------
        list of lists of (str, float)
            The likeliest word comes first.

        Examples
        --------
        >>> sorted(words[0][0] for words in model.top_words(3))
        ['bank', 'goal']
        """
        return [
            [
                (self.vocabulary_[word] if self.vocabulary_ else f"x{word}", float(topic[word]))
                for word in words
            ]
            for topic, words in zip(self.topic_word_, _largest(self.topic_word_, n), strict=True)
        ]

    def typical_documents(self, X: Rows, n: int = 3) -> list[list[int]]:
        """For each topic, the rows of `X` that are most clearly about it. Empty ones never are.

        Parameters
        ----------
        n : int
            How many rows for each topic.

        Returns
        -------
        list of lists of int
            Row numbers, the most typical first.

        Examples
        --------
        >>> sorted(sorted(rows) for rows in model.typical_documents(texts, 2))
        [[0, 1], [2, 3]]
        """
        corpus = self._corpus(X)
        parts = self._read(
            corpus, lambda found, block: found.mixes.T * (1 - _DOUBT / (lengths(block) + _DOUBT))
        )
        n = min(settings.whole_number("n", n, 1), corpus.n_rows - len(corpus.empty))
        return _largest(np.hstack(parts), max(n, 1))[:, :n].tolist()

    def coherence(self, X: Rows, n: int = 10) -> np.ndarray:
        """How much each topic's top `n` words share documents: their mean NPMI, from -1 (never) to 1.

        Parameters
        ----------
        n : int
            How many of each topic's words to compare, from 2.

        Returns
        -------
        ndarray of shape (n_components,)

        Examples
        --------
        >>> model.coherence(texts, 2).round(2).tolist()
        [1.0, 1.0]
        """
        corpus, tops = self._corpus(X), _largest(self.topic_word_, settings.whole_number("n", n, 2))
        if tops.shape[1] < 2:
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

    def _findings(self) -> Findings:
        facts = [
            f"{plural(self._n_documents, 'document')}, {plural(self._total_weight, 'word')}, a vocabulary of "
            f"{self.n_features_in_:,}, {self._objective} {self.log_likelihood_:.1f}.",
            self._ending(),
        ]
        topics = [
            [str(k), f"{share:.1%}", " ".join(word for word, chance in words if chance > words[0][1] / 30)]
            for k, (share, words) in enumerate(zip(self.weights_, self.top_words(), strict=True))
        ]
        grids = [Grid("Each topic's likeliest words", ["topic", "share", "words"], topics)]
        if len(rows := getattr(self, "selection_", [])) > 1:
            lines = [
                [
                    str(row["n_components"]),
                    f"{row['perplexity']:.1f}" + " (chosen)" * (row["n_components"] == self.n_components_),
                ]
                for row in rows
            ]
            grids.append(
                Grid(
                    "Candidates (the fewest topics that come near the lowest)",
                    ["topics", "held-out perplexity"],
                    lines,
                )
            )
        return Findings(f"{self._title}: {plural(self.n_components_, 'topic')}", facts, grids, self.notes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


def _largest(rows: np.ndarray, n: int) -> np.ndarray:
    return np.argsort(-rows, axis=1, kind="stable")[:, : settings.whole_number("n", n, 1)]


def _empty_notes(corpus: Corpus) -> list[str]:
    rows = listing(corpus.empty, 10, str)
    note = (
        f"The prior's mix goes to {plural(len(corpus.empty), 'document')} without a known word: row {rows}."
    )
    return [note] if rows else []
