"""Latent Dirichlet allocation, by variational EM.

Every pass settles each document's mix from an even start. Mixes that were carried along would stay in
the corner that they first fell into, and the bound would not be the one that a new reading finds.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from latentia.backends.numba.lanes import padded
from latentia.backends.numba.topics import LEAST_LOG, dirichlet_terms
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.inputs.corpus import lengths
from latentia.models.topics.base import Inference, Lookup, MixSums, TopicCounts, TopicModel, Topics
from latentia.models.weights import expected_logs

PRIOR_LIMITS = (1e-6, 1e6)
_NEWTON_STEPS = 30


@dataclass(frozen=True, kw_only=True)
class LDAModel(TopicModel):
    variational = True

    learns_prior: bool = False

    def domain(self, n_words: int) -> Domain:
        return above(0, (self.n_components, n_words))

    def lookup(self, parameters: Topics) -> Lookup:
        n_topics, n_words = parameters.words[0].shape
        prior, prior_counts = parameters.prior[0], self.rule.prior_counts
        logs, divergence = dirichlet_terms(
            np.ascontiguousarray(parameters.words[0]), np.full(n_words, prior_counts)
        )
        log_prior = (
            n_topics * (gammaln(n_words * prior_counts) - n_words * gammaln(prior_counts)) - divergence
        )
        peaks = logs.max(axis=0)  # Under a small prior, a rare word would underflow in every topic.
        table = padded(np.exp(np.maximum(logs - peaks, LEAST_LOG)).T)
        return Lookup(table, prior, log_prior, peaks, gammaln(prior.sum()) - gammaln(prior).sum())

    def observe(self, inference: Inference, block: Block) -> MixSums:
        if not self.learns_prior:
            return None
        weights = block.row_weights * (lengths(block) > 0)
        return weights @ expected_logs(inference.tallies), weights.sum()

    def statistics(self, counts: np.ndarray, tallies: np.ndarray | None, observed: MixSums) -> TopicCounts:
        if observed is None:
            return TopicCounts(counts)
        return TopicCounts(counts, log_mixes=observed[0][None] * (counts.sum() / observed[1]))

    def maximize(self, statistics: TopicCounts, previous: Topics) -> Topics:
        prior = previous.prior
        if statistics.log_mixes is not None and self.n_components > 1:
            prior = fit_dirichlet(statistics.log_mixes / statistics.words.sum(axis=(1, 2))[:, None], prior)
        return Topics(self.rule.maximize(statistics.words), prior)


def fit_dirichlet(mean_logs: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The likeliest concentrations, by Newton's method. The Hessian is a diagonal plus a constant."""
    prior = start
    for _ in range(_NEWTON_STEPS):
        total = prior.sum(axis=-1, keepdims=True)
        slope, variance = mean_logs - digamma(prior) + digamma(total), 1 / polygamma(1, prior)
        shared = np.vecdot(slope, variance)[:, None] / (
            1 / polygamma(1, total) - variance.sum(axis=-1, keepdims=True)
        )
        step = np.clip((slope + shared) * variance, -prior / 2, prior)
        prior = np.clip(prior + step, *PRIOR_LIMITS)
        if (np.abs(step) < 1e-10 * prior).all():
            break
    return prior
