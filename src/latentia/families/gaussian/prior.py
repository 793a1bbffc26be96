"""The normal-inverse-Wishart prior, in the form that a covariance structure needs."""

from dataclasses import dataclass

import numpy as np

from latentia.core.archive import Document
from latentia.core.domains import Domain
from latentia.core.errors import InputError
from latentia.core.section import Section
from latentia.core.statistics import Moments, per_matrix, square
from latentia.families.gaussian.algebra import Precision, positive_definite
from latentia.families.gaussian.structures import Structure
from latentia.families.priors import NormalInverseWishart, fitted_to


@dataclass(frozen=True)
class GaussianPrior:
    """Each component's log prior is -(count * log det + trace(precision @ scatter)) / 2, plus its mean's."""

    mean: np.ndarray
    mean_precision: float
    scatter: np.ndarray
    count: float

    @classmethod
    def resolve(
        cls,
        prior: NormalInverseWishart,
        structure: Structure,
        n_components: int,
        centre: np.ndarray,
        spread: np.ndarray,
    ) -> "GaussianPrior":
        """The defaults follow Fraley and Raftery (2007), with the data's variances for its covariance."""
        size = len(centre)
        mean = centre if prior.mean is None else fitted_to(prior.mean, (size,), "The prior mean")
        given = spread**2 / n_components ** (2 / size) if prior.scale is None else prior.scale
        shape = (size, size) if np.ndim(given) == 2 else (size,)
        scatter = fitted_to(given, shape, "The prior scale")
        freedom = size + 2 if prior.degrees_of_freedom is None else prior.degrees_of_freedom
        if not (prior.mean_precision >= 0 and freedom > 0 and np.allclose(scatter, scatter.T)):
            raise InputError(
                "The prior needs mean_precision >= 0, degrees_of_freedom > 0 and a symmetric scale"
            )
        positive_definite((1, *shape)).check(scatter[None], "The prior scale")
        count = freedom + 2 if structure.is_diagonal else freedom + size + 1
        # A variance that columns or components share has one prior, not one for each.
        sharers = (size if structure.shape == "I" else 1) * (n_components if structure.is_tied else 1)
        if (scatter.ndim == 1) != structure.is_diagonal:
            scatter = np.diag(scatter)
        return cls(mean, prior.mean_precision, scatter / sharers, count / sharers + 1)

    def saved(self) -> Document:
        return {
            "mean": self.mean,
            "mean_precision": self.mean_precision,
            "scatter": self.scatter,
            "count": self.count,
        }

    @classmethod
    def restored(cls, saved: Section, size: int, is_diagonal: bool) -> "GaussianPrior":
        mean = saved.array("mean", Domain((size,)))
        scatter = saved.array("scatter", Domain((size,) if is_diagonal else (size, size)))
        return cls(mean, saved.number("mean_precision", 0), scatter, saved.number("count", 0))

    def update(self, data: Moments, fixed_mean: np.ndarray | None) -> Moments:
        """The posterior mode, with the weight that it carries into a structure's M-step."""
        total = data.weight + self.mean_precision
        pull = (self.mean_precision / np.maximum(total, 1e-300))[..., None]
        mean = data.mean + pull * (self.mean - data.mean) if fixed_mean is None else fixed_mean
        like = data.covariance
        scatter = per_matrix(data.weight, like) * (like + square(data.mean - mean, like))
        scatter += self.scatter + self.mean_precision * square(mean - self.mean, like)
        weight = data.weight + self.count
        return Moments(weight, mean, scatter / per_matrix(weight, like))

    def log_density(self, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        precision = Precision.of(covariances)
        scatter = self.scatter + self.mean_precision * square(means - self.mean, covariances)
        return -(self.count * precision.log_determinant + precision.trace_with(scatter)).sum(axis=-1) / 2
