"""Between the Gaussian family's covariances and scikit-learn's shapes, over all of the input's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.domains import Domain, shaped
from latentia.core.errors import InputError
from latentia.families.gaussian.algebra import Precision, positive_definite
from latentia.families.gaussian.structures import Structure
from latentia.inputs.schema import Schema
from latentia.models.dependence import Dependence


@dataclass(frozen=True)
class Shapes:
    """scikit-learn's four names have its shapes. mclust's codes have one full matrix for each component."""

    covariance_type: str
    n_components: int
    n_columns: int
    dependence: Dependence | None

    @classmethod
    def over(
        cls, schema: Schema, dependences: Sequence[Dependence], covariance_type: str, n_components: int
    ) -> Self:
        """For a model with one Gaussian family over all the columns."""
        return cls(covariance_type, n_components, len(schema.fields), dependences[0] if dependences else None)

    def public_means(self, means: np.ndarray) -> np.ndarray:
        bound = self.dependence
        return means if bound is None else bound.intercepts + bound.widened(means)

    def own_means(self, means: ArrayLike, name: str) -> np.ndarray:
        free = shaped(means, (self.n_components, self.n_columns), name)[:, self._free]
        return Domain(free.shape).check(free, name)

    def public_factors(self, loadings: np.ndarray, noise_variances: np.ndarray) -> dict[str, np.ndarray]:
        if (bound := self.dependence) is not None:
            loadings, noise_variances = bound.widened(loadings.mT).mT, bound.widened(noise_variances, power=2)
        return {"loadings_": loadings.copy(), "noise_variances_": noise_variances.copy()}

    def own_columns(self, public: np.ndarray, name: str) -> np.ndarray:
        return shaped(public, (self.n_components, self.n_columns, *public.shape[2:]), name)[:, self._free]

    def public_covariances(self, own: np.ndarray) -> np.ndarray:
        """A dependent column has the covariances that its relation implies."""
        return self._public(own, self.dependence)

    def public_precisions(self, own: np.ndarray) -> np.ndarray:
        return self._public(Precision.of(own[None]).inverse[0], self._without_relations)

    def public_cholesky(self, own: np.ndarray) -> np.ndarray:
        factors = Precision.of(own[None]).factor[0]
        return self._public(factors if self._is_diagonal else factors.swapaxes(1, 2), self._without_relations)

    def own(self, public: ArrayLike, name: str) -> np.ndarray:
        n_components, size = self.n_components, self.n_columns
        shape = {"tied": (size, size), "diag": (n_components, size), "spherical": (n_components,)}
        values = shaped(public, shape.get(self.covariance_type, (n_components, size, size)), name)
        if self.covariance_type == "tied":
            values = np.repeat(values[None], n_components, axis=0)
        elif self.covariance_type == "spherical":
            values = np.repeat(values[:, None], size, axis=1)
        elif self._is_diagonal and self.covariance_type != "diag":
            values = values.diagonal(axis1=1, axis2=2)
        return self._of_free_columns(values)

    def own_covariances(self, public: ArrayLike, name: str) -> np.ndarray:
        own = self.own(public, name)
        return positive_definite(own.shape).check(own, name)

    def from_precisions(self, precisions: ArrayLike, name: str) -> np.ndarray:
        return _inverse(self.own_covariances(precisions, name))

    def from_cholesky(self, factors: ArrayLike, name: str) -> np.ndarray:
        own = self.own(factors, name)
        if (own if self._is_diagonal else own.diagonal(axis1=1, axis2=2)).min() <= 0:
            raise InputError(f"{name} must have a diagonal above 0")
        precisions = own**2 if self._is_diagonal else own @ own.swapaxes(1, 2)
        return _inverse(positive_definite(own.shape).check(precisions, name))

    def from_starting_precisions(self, precisions: ArrayLike) -> np.ndarray:
        """A start describes all the columns, as it cannot know which will turn out to be dependent."""
        covariances = replace(self, dependence=None).from_precisions(precisions, "precisions_init")
        return self._of_free_columns(covariances)

    def _of_free_columns(self, values: np.ndarray) -> np.ndarray:
        free = self._free
        return values[:, free] if self._is_diagonal else values[:, free][:, :, free]

    def _public(self, own: np.ndarray, dependence: Dependence | None) -> np.ndarray:
        if self.covariance_type == "spherical":
            return own[:, 0].copy()
        if dependence is not None and self._is_diagonal:
            own = dependence.widened(own, power=2)
        elif dependence is not None:
            own = dependence.widened(dependence.widened(own).swapaxes(1, 2)).swapaxes(1, 2)
        if self._is_diagonal and self.covariance_type != "diag":
            own = own[:, :, None] * np.eye(self.n_columns)
        return np.array(own[0] if self.covariance_type == "tied" else own, order="C")

    @property
    def _without_relations(self) -> Dependence | None:
        """A dependent column has no precision."""
        bound = self.dependence
        return None if bound is None else replace(bound, loadings=bound.loadings[:, :0])

    @property
    def _is_diagonal(self) -> bool:
        return Structure.named(self.covariance_type).is_diagonal

    @property
    def _free(self) -> np.ndarray | slice:
        return slice(None) if self.dependence is None else self.dependence.free


def _inverse(matrices: np.ndarray) -> np.ndarray:
    return Precision.of(matrices[None]).inverse[0]
