"""The base of the topic estimators: from counts or texts to a fit, and from a fit to answers."""

from __future__ import annotations  # help() then shows the types' short names.

import warnings
from abc import abstractmethod
from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from latentia.core.documentation import documented
from latentia.core.domains import as_numbers
from latentia.core.errors import FitWarning, plural
from latentia.core.section import Section
from latentia.core.types import PerRow, Rows
from latentia.engine import settings
from latentia.estimators import findings, glossary
from latentia.estimators.base import Estimator
from latentia.estimators.em_base import EMEstimator
from latentia.estimators.summary import Findings
from latentia.fitting.topics.specification import TopicSpecification
from latentia.inputs import text
from latentia.inputs.corpus import Corpus
from latentia.inputs.opening import Input
from latentia.inputs.text import StopWords
from latentia.inputs.vocabulary import Vocabulary, Wording
from latentia.models.fitted.topics import FittedTopics, empty_notes
from latentia.models.topics.base import TopicModel, Topics


@documented(glossary.TOPIC_ARGUMENTS, setup=glossary.TOPIC_SETUP)
class TopicEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, EMEstimator[FittedTopics]):
    """Every method reads `components_` afresh, so it may be edited."""

    _title: ClassVar[str]
    _objective: ClassVar[str]
    _default_tol: ClassVar[float]

    init: ArrayLike | None
    max_doc_update_iter: int
    mean_change_tol: float
    tokenizer: text.Tokenizer | str | None  # A loaded model has only its name.
    stop_words: StopWords
    min_df: float | Literal["auto"]
    max_df: float
    max_features: int | None
    vocabulary: Collection[str] | None

    components_: np.ndarray
    vocabulary_: list[str] | None

    @abstractmethod
    def _new_model(self, **shared: Any) -> TopicModel: ...

    @property
    def model_(self) -> FittedTopics:
        """The immutable fitted model that the attributes and the arguments now give."""
        self._require_fit()
        fitted, components = self._fitted, as_numbers(self.components_, "components_")
        n_topics = fitted.n_components
        if components.ndim == 2 and 0 < len(components) < n_topics:
            n_topics = len(components)
        model = self._model(n_topics)
        words = model.domain(fitted.vocabulary.size).check(components, "components_")
        if n_topics < fitted.n_components:
            fitted = fitted.pruned_to(words)
        prior = np.resize(np.asarray(self._mix_prior(model), float), (1, n_topics))
        names = (
            self.vocabulary_
            if isinstance(self.vocabulary_, list | None)
            else list(map(str, self.vocabulary_))
        )
        return replace(
            fitted,
            model=model,
            parameters=Topics(np.array(words[None], order="C"), prior),
            vocabulary=replace(fitted.vocabulary, words=names),
        )

    def _model(self, n_components: int) -> TopicModel:
        return self._new_model(
            n_components=n_components,
            max_steps=settings.whole_number("max_doc_update_iter", self.max_doc_update_iter, 1),
            tolerance=settings.number("mean_change_tol", self.mean_change_tol),
            stops_on_fall=self.tol != 0,
            n_jobs=self.n_jobs,
        )

    def _mix_prior(self, model: TopicModel) -> np.ndarray | float:
        return model.prior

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
        counts, options = settings.component_counts(self.n_components), self._options()
        if self.tol is None:
            options = replace(options, stopping=replace(options.stopping, tol=self._default_tol))
        vocabulary, source = Vocabulary.learn(X, sample_weight, self._wording())
        specification = TopicSpecification(
            counts=counts, build=self._model, vocabulary=vocabulary, init=self.init
        )
        return self._fit(source, specification, options)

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
        return self._update(self._counts(self.model_, X, sample_weight))

    # Applying the model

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
        fitted, corpus = self._read(X)
        for note in empty_notes(corpus):
            warnings.warn(note, FitWarning, stacklevel=3)
        return fitted.mixes(corpus)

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
        _, corpus = self._read(X)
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
        fitted, corpus = self._read(X)
        return fitted.score_samples(corpus)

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
        fitted, corpus = self._read(X, sample_weight)
        return fitted.log_likelihood_of(fitted.parameters, corpus)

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
        fitted, corpus = self._read(X)
        return fitted.perplexity(corpus)

    # Describing

    @property
    def topic_word_(self) -> np.ndarray:
        """Each topic's word probabilities (K, V)."""
        return self.model_.topic_word

    @property
    def weights_(self) -> np.ndarray:
        """Each topic's share of the corpus's words."""
        return self.model_.shares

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
        fitted = self.model_
        tops = fitted.top_words(settings.whole_number("n", n, 1))
        return [
            [(fitted.vocabulary.word(word), float(topic[word])) for word in words]
            for topic, words in zip(fitted.topic_word, tops, strict=True)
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
        fitted, corpus = self._read(X)
        return fitted.typical_documents(corpus, settings.whole_number("n", n, 1)).tolist()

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
        fitted, corpus = self._read(X)
        return fitted.coherence(corpus, settings.whole_number("n", n, 2))

    def _findings(self) -> Findings:
        fitted = self.model_
        facts = [
            f"{plural(fitted.n_documents, 'document')}, {plural(fitted.total_weight, 'word')}, "
            f"a vocabulary of {fitted.vocabulary.size:,}, {self._objective} {self.log_likelihood_:.1f}.",
            findings.ending(fitted.diagnostics),
        ]
        tables = [findings.topic_table(fitted)]
        if len(getattr(self, "selection_", [])) > 1:
            tables.append(findings.perplexity_table(fitted.n_components, self.selection_))
        return Findings(f"{self._title}: {plural(fitted.n_components, 'topic')}", facts, tables, self.notes_)

    # Reading documents

    def _wording(self) -> Wording:
        return Wording(**{option.name: getattr(self, option.name) for option in fields(Wording)})

    def _counts(self, fitted: FittedTopics, X: Rows, weights: PerRow) -> Input:
        return fitted.vocabulary.count(X, weights, self._wording(), type(self).__name__)

    def _read(self, X: Rows, weights: PerRow = None) -> tuple[FittedTopics, Corpus]:
        fitted = self.model_
        return fitted, fitted.dataset(self._counts(fitted, X, weights))

    # Attributes, and the model file

    def _description(self, fitted: FittedTopics) -> dict[str, object]:
        vocabulary, columns = fitted.vocabulary, fitted.vocabulary.columns
        attributes: dict[str, object] = {
            "vocabulary_": vocabulary.words and list(vocabulary.words),
            "n_features_in_": vocabulary.size,
            "n_inner_iter_": fitted.n_inner_iter,
            "_n_features_out": fitted.n_components,
        }
        if columns and all(isinstance(name, str) for name in columns):
            attributes["feature_names_in_"] = np.array(columns, dtype=object)
        return attributes

    def _parameter_attributes(self, fitted: FittedTopics) -> dict[str, object]:
        return {"components_": fitted.parameters.words[0].copy(), "empty_documents_": fitted.empty_documents}

    def _saved_arguments(self) -> dict[str, object]:
        """With only the name of the user's tokenizer."""
        arguments = super()._saved_arguments()
        if callable(self.tokenizer):
            arguments["tokenizer"] = getattr(self.tokenizer, "__qualname__", type(self.tokenizer).__name__)
        for name in ("vocabulary", "stop_words"):  # These may be any collection, such as a frame's column.
            if not isinstance(words := getattr(self, name), str | list | None):
                arguments[name] = list(words)
        return arguments

    def _saved_candidate(self, candidate: Estimator | None) -> None:
        """Each would cost as much as the model, and is only a sketch."""

    def _restored_model(self, saved: Section) -> FittedTopics:
        return FittedTopics.restored(saved, self._model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
