"""How a mixture's weights are estimated: as a point, or as a variational posterior."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import digamma, gammaln

from latentia.core.domains import SUM_TOLERANCE, Domain, above


@dataclass(frozen=True)
class Proportions:
    """Maximum likelihood, or the mode under a Dirichlet prior worth `prior_counts` rows."""

    name: ClassVar[str] = "proportions"

    prior_counts: np.ndarray | float = 0.0

    def maximize(self, counts: np.ndarray) -> np.ndarray:
        counts = counts + self.prior_counts
        return counts / counts.sum(axis=-1, keepdims=True)

    def log_weights(self, weights: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(weights, 1e-300))

    def log_prior(self, weights: np.ndarray) -> np.ndarray | float:
        return (
            (self.prior_counts * self.log_weights(weights)).sum(axis=-1) if np.any(self.prior_counts) else 0.0
        )

    def proportions(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def domain(self, n_components: int) -> Domain:
        """As in scikit-learn, the weights that are left after pruning need not be scaled up to 1."""
        return Domain(
            (n_components,),
            "not be negative, and must sum to 1, or to less where a component was removed",
            lambda weights: (weights >= 0).all() and 0 < weights.sum() <= 1 + SUM_TOLERANCE,
        )


@dataclass(frozen=True)
class DirichletPosterior(Proportions):
    """The parameters are the posterior's concentrations, and `prior_counts` is the prior's."""

    name = "dirichlet_distribution"

    def maximize(self, counts: np.ndarray) -> np.ndarray:
        return counts + self.prior_counts

    def log_weights(self, weights: np.ndarray) -> np.ndarray:
        return expected_logs(weights)

    def log_prior(self, weights: np.ndarray) -> np.ndarray | float:
        return -dirichlet_divergence(weights, self.prior_counts)

    def proportions(self, weights: np.ndarray) -> np.ndarray:
        return weights / weights.sum(axis=-1, keepdims=True)

    def domain(self, n_components: int) -> Domain:
        return above(0, (n_components,))


@dataclass(frozen=True)
class StickBreaking(Proportions):
    """A Dirichlet process. The parameters (R, K, 2) are each stick's beta posterior."""

    name = "dirichlet_process"

    def maximize(self, counts: np.ndarray) -> np.ndarray:
        later = np.maximum(counts.sum(axis=-1, keepdims=True) - counts.cumsum(axis=-1), 0)
        return np.stack([1 + counts, self.prior_counts + later], axis=-1)

    def log_weights(self, weights: np.ndarray) -> np.ndarray:
        return _broken(expected_logs(weights))

    def log_prior(self, weights: np.ndarray) -> np.ndarray | float:
        return -dirichlet_divergence(weights, np.array([1, self.prior_counts])).sum(axis=-1)

    def proportions(self, weights: np.ndarray) -> np.ndarray:
        pieces = np.exp(_broken(np.log(weights / weights.sum(axis=-1, keepdims=True))))
        return pieces / pieces.sum(axis=-1, keepdims=True)

    def domain(self, n_components: int) -> Domain:
        return above(0, (n_components, 2))


#: By scikit-learn's names.
POSTERIORS = {kind.name: kind for kind in (StickBreaking, DirichletPosterior)}


def expected_logs(concentrations: np.ndarray) -> np.ndarray:
    """E[log p] under Dirichlet distributions along the last axis."""
    return digamma(concentrations) - digamma(concentrations.sum(axis=-1, keepdims=True))


def dirichlet_divergence(posterior: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    """KL(posterior || prior) along the last axis."""
    prior = np.broadcast_to(prior, posterior.shape[-1:])
    normalisers = (
        gammaln(posterior.sum(axis=-1))
        - gammaln(posterior).sum(axis=-1)
        - gammaln(prior.sum())
        + gammaln(prior).sum()
    )
    return normalisers + np.vecdot(posterior - prior, expected_logs(posterior))


def _broken(logs: np.ndarray) -> np.ndarray:
    """Log weights, from the logs of each stick's taken and left shares."""
    taken, left = logs[..., 0], logs[..., 1]
    return taken + np.concatenate([np.zeros_like(left[..., :1]), left[..., :-1].cumsum(axis=-1)], axis=-1)
