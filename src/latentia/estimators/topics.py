"""pLSA and LDA."""

from __future__ import annotations  # help() then shows the types' short names.

from collections.abc import Collection
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.arguments import stored
from latentia.core.documentation import documented
from latentia.core.domains import above, as_numbers
from latentia.core.errors import InputError
from latentia.core.types import Counts, Seed, Starts
from latentia.engine import settings
from latentia.estimators import glossary
from latentia.estimators.topic_base import TopicEstimator
from latentia.inputs.text import StopWords, Tokenizer
from latentia.models.fitted.topics import FittedTopics
from latentia.models.topics.base import TopicModel
from latentia.models.topics.lda import LDAModel
from latentia.models.topics.plsa import FLOOR, PLSAModel
from latentia.models.weights import DirichletPosterior, Proportions


@stored
@documented(glossary.TOPIC_ARGUMENTS, attributes=glossary.TOPIC_ATTRIBUTES)
class PLSA(TopicEstimator):
    """Probabilistic latent semantic analysis of word counts or texts, by EM.

    It finds the topics of maximum likelihood. `LDA` does better on short and on new documents.

    Parameters
    ----------
    smoothing : float
        A count to add to every word in every topic. About 0.1 helps to predict new documents.
    tol : float
        Stop when a step gains less than this for each word. None is 1e-6, and 0 runs all of `max_iter`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_words)
        Each topic's word probabilities. Edits change the model.

    Examples
    --------
    >>> import latentia
    >>> texts = ["goal team goal match", "team match goal", "bank rates bank", "rates bank inflation"]
    >>> model = latentia.PLSA(2, random_state=0).fit(texts)
    >>> sorted(words[0][0] for words in model.top_words())
    ['bank', 'goal']
    """

    _title, _objective, _default_tol = "pLSA", "log-likelihood", 1e-6

    smoothing: float

    def __init__(
        self,
        n_components: Counts = 10,
        *,
        smoothing: float = 0.0,
        n_init: Starts = "auto",
        init: ArrayLike | None = None,
        tol: float | None = None,
        param_tol: float | None = None,
        max_iter: int = 10_000,
        accelerate: bool = True,
        max_doc_update_iter: int = 1000,
        mean_change_tol: float = 1e-4,
        forgetting: float = 0.0,
        tokenizer: Tokenizer | None = None,
        stop_words: StopWords = "auto",
        min_df: float | Literal["auto"] = "auto",
        max_df: float = 1.0,
        max_features: int | None = 50_000,
        vocabulary: Collection[str] | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def _new_model(self, **shared: Any) -> TopicModel:
        return PLSAModel(
            rule=Proportions(settings.number("smoothing", self.smoothing)), prior=FLOOR, **shared
        )


@stored
@documented(glossary.TOPIC_ARGUMENTS, attributes=glossary.TOPIC_ATTRIBUTES)
class LDA(TopicEstimator):
    """Latent Dirichlet allocation of word counts or texts, by variational EM.

    Each document is a mix of topics, and each topic a distribution over words. `log_likelihood_` is the
    variational lower bound.

    Parameters
    ----------
    doc_topic_prior : float, array of shape (n_components,) or "auto"
        The Dirichlet concentration of a document's mix. "auto" learns one for each topic.
        None is 1 / n_components.
    topic_word_prior : float
        The Dirichlet concentration of a topic's words. None is 1 / n_components.
    tol : float
        Stop when a step gains less than this for each word. None is 1e-3, and 0 runs all of `max_iter`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_words)
        The concentrations of each topic's posterior. Edits change the model.
    doc_topic_prior_, topic_word_prior_ : float or ndarray, float
        The priors in use.

    Examples
    --------
    >>> import latentia
    >>> texts = ["goal team goal match", "team match goal", "bank rates bank", "rates bank inflation"]
    >>> model = latentia.LDA(2, random_state=0).fit(texts)
    >>> sorted(words[0][0] for words in model.top_words())
    ['bank', 'goal']
    """

    _title, _objective, _default_tol = "LDA", "variational bound", 1e-3

    doc_topic_prior: ArrayLike | Literal["auto"] | None
    topic_word_prior: float | None

    def __init__(
        self,
        n_components: Counts = 10,
        doc_topic_prior: ArrayLike | Literal["auto"] | None = None,
        topic_word_prior: float | None = None,
        *,
        n_init: Starts = "auto",
        init: ArrayLike | None = None,
        tol: float | None = None,
        param_tol: float | None = None,
        max_iter: int = 10_000,
        accelerate: bool = True,
        max_doc_update_iter: int = 100,
        mean_change_tol: float = 1e-3,
        forgetting: float = 0.0,
        tokenizer: Tokenizer | None = None,
        stop_words: StopWords = "auto",
        min_df: float | Literal["auto"] = "auto",
        max_df: float = 1.0,
        max_features: int | None = 50_000,
        vocabulary: Collection[str] | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def _new_model(self, **shared: Any) -> TopicModel:
        n_topics, given = shared["n_components"], self.doc_topic_prior
        learns = isinstance(given, str) and given == "auto"
        if np.asarray(given).shape not in ((), (n_topics,)):
            raise InputError(
                f"doc_topic_prior has {np.asarray(given).size} numbers, but there are {n_topics} topics"
            )
        prior = [
            _prior("doc_topic_prior", value, n_topics)
            for value in ([None] if learns else np.asarray(given).ravel().tolist())
        ]
        rule = DirichletPosterior(_prior("topic_word_prior", self.topic_word_prior, n_topics))
        return LDAModel(rule=rule, prior=np.array(prior), learns_prior=learns, **shared)

    def _parameter_attributes(self, fitted: FittedTopics) -> dict[str, object]:
        prior = fitted.parameters.prior[0]
        return super()._parameter_attributes(fitted) | {
            "doc_topic_prior_": float(prior[0]) if np.ptp(prior) == 0 else prior.copy(),
            "topic_word_prior_": fitted.model.rule.prior_counts,
        }

    def _mix_prior(self, model: TopicModel) -> np.ndarray:
        prior = as_numbers(self.doc_topic_prior_, "doc_topic_prior_")
        return above(0, (model.n_components,) if prior.ndim else ()).check(prior, "doc_topic_prior_")


def _prior(name: str, value: float | None, n_topics: int) -> float:
    prior = 1 / n_topics if value is None else settings.number(name, value, above_zero=True)
    if not 1e-12 <= prior <= 1e12:
        raise InputError(f"{name} must be between 1e-12 and 1e12, not {value!r}")
    return prior
