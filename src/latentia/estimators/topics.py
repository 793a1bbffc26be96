"""pLSA and LDA."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.core.domains import Domain, above, as_numbers
from latentia.core.errors import InputError
from latentia.core.storage import stored
from latentia.engine import settings
from latentia.estimators.topic_base import TopicEstimator
from latentia.inputs.text import Tokenizer
from latentia.models.lda import LDAModel
from latentia.models.plsa import FLOOR, PLSAModel
from latentia.models.topics import TopicModel, Topics
from latentia.models.weights import DirichletPosterior, Proportions


@stored
class PLSA(TopicEstimator):
    """Probabilistic latent semantic analysis of word counts or texts, by EM.

    `components_` (topics x words) holds probabilities. `smoothing` adds that many imagined occurrences of
    every word to every topic. The other arguments are `LDA`'s, and `tol` defaults to 1e-6 a word.
    """

    _title, _objective, _default_tol = "pLSA", "log-likelihood", 1e-6

    smoothing: float

    def __init__(
        self,
        n_components: Any = 10,
        *,
        smoothing: float = 0.0,
        n_init: int | str = "auto",
        init: Any = None,
        tol: float | None = None,
        param_tol: float | None = None,
        max_iter: int = 10_000,
        accelerate: bool = True,
        max_doc_update_iter: int = 1000,
        mean_change_tol: float = 1e-4,
        forgetting: float = 0.0,
        tokenizer: Tokenizer | None = None,
        stop_words: Any = "auto",
        min_df: float | str = "auto",
        max_df: float = 1.0,
        max_features: int | None = 50_000,
        vocabulary: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def _new_model(self, **shared: Any) -> TopicModel:
        return PLSAModel(
            rule=Proportions(settings.number("smoothing", self.smoothing)), prior=FLOOR, **shared
        )

    def _domain(self, shape: tuple[int, int]) -> Domain:
        return Domain(
            shape,
            "not be negative, nor 0 for a whole topic",
            lambda p: (p >= 0).all() and p.any(axis=1).all(),
        )


@stored
class LDA(TopicEstimator):
    """Latent Dirichlet allocation of word counts or texts, by variational EM.

    n_components: a number, or a range or "auto" to choose by held-out perplexity.
    doc_topic_prior: a number, one for each topic, or "auto" to learn them. None is 1 / n_components.
    topic_word_prior: a number. None is 1 / n_components.
    n_init, init: "auto" searches, a number tries that many starts, and `init` is a starting `components_`.
    tol: stop when a step gains less than this for each word. None is 1e-3, and 0 runs all of `max_iter`.
    max_doc_update_iter, mean_change_tol: when one document's mix has settled, as in scikit-learn.
    forgetting: the least weight that `partial_fit` gives to a new batch.
    tokenizer, stop_words: a function from a text to its words, and words to drop. The defaults read
        English and Chinese.
    min_df, max_df, max_features: as in `CountVectorizer`. "auto" is 2 from 50 texts on, and 1 below.
    vocabulary: the words to count in texts, or the names of a count matrix's columns.

    `components_` (topics x words) holds the posterior's concentrations, as in scikit-learn.
    """

    _title, _objective, _default_tol = "LDA", "variational bound", 1e-3

    doc_topic_prior: Any
    topic_word_prior: float | None

    def __init__(
        self,
        n_components: Any = 10,
        doc_topic_prior: Any = None,
        topic_word_prior: float | None = None,
        *,
        n_init: int | str = "auto",
        init: Any = None,
        tol: float | None = None,
        param_tol: float | None = None,
        max_iter: int = 10_000,
        accelerate: bool = True,
        max_doc_update_iter: int = 100,
        mean_change_tol: float = 1e-3,
        forgetting: float = 0.0,
        tokenizer: Tokenizer | None = None,
        stop_words: Any = "auto",
        min_df: float | str = "auto",
        max_df: float = 1.0,
        max_features: int | None = 50_000,
        vocabulary: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def _new_model(self, **shared: Any) -> TopicModel:
        n_topics, given = shared["n_components"], self.doc_topic_prior
        learns = isinstance(given, str) and given == "auto"
        if np.shape(given) not in ((), (n_topics,)):
            raise InputError(f"doc_topic_prior has {np.size(given)} numbers, but there are {n_topics} topics")
        prior = [
            _prior("doc_topic_prior", value, n_topics)
            for value in ([None] if learns else np.ravel(given).tolist())
        ]
        rule = DirichletPosterior(_prior("topic_word_prior", self.topic_word_prior, n_topics))
        return LDAModel(rule=rule, prior=np.array(prior), learns_prior=learns, **shared)

    def _publish(self, parameters: Topics) -> None:
        super()._publish(parameters)
        prior = parameters.prior[0]
        self.doc_topic_prior_ = float(prior[0]) if np.ptp(prior) == 0 else prior.copy()
        self.topic_word_prior_ = self._model(self.n_components_).rule.imagined

    def _parameters(self) -> Topics:
        parameters = super()._parameters()
        return replace(parameters, prior=np.full_like(parameters.prior, self._mix_prior()))

    def _mix_prior(self) -> np.ndarray:
        prior = as_numbers(self.doc_topic_prior_, "doc_topic_prior_")
        return above(0, (self.n_components_,) if prior.ndim else ()).check(prior, "doc_topic_prior_")

    def _domain(self, shape: tuple[int, int]) -> Domain:
        return above(0, shape)

    def _check_state(self) -> None:
        super()._check_state()
        self._mix_prior()


def _prior(name: str, value: Any, n_topics: int) -> float:
    prior = 1 / n_topics if value is None else settings.number(name, value, above_zero=True)
    if not 1e-12 <= prior <= 1e12:
        raise InputError(f"{name} must be between 1e-12 and 1e12, not {value!r}")
    return prior
