"""Between the Gaussian family's covariances and scikit-learn's shapes, over all of the input's columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.domains import Domain, shaped
from latentia.core.errors import InputError
from latentia.families.gaussian.algebra import Precision, positive_definite
from latentia.families.gaussian.structures import Structure
from latentia.models.dependence import Dependence


@dataclass(frozen=True)
class Shapes:
    """scikit-learn's four names have its shapes. mclust's codes have one full matrix for each component."""

    covariance_type: str
    n_components: int
    n_columns: int
    dependence: Dependence | None

    def public_means(self, means: np.ndarray) -> np.ndarray:
        bound = self.dependence
        return means if bound is None else bound.intercepts + bound.widened(means)

    def own_means(self, means: ArrayLike, name: str) -> np.ndarray:
        free = shaped(means, (self.n_components, self.n_columns), name)[:, self._free]
        return Domain(free.shape).check(free, name)

    def public(self, own: np.ndarray) -> dict[str, np.ndarray]:
        """A dependent column has the covariances that its relation implies, and no precision."""
        factor = Precision.of(own[None])
        found = {
            "covariances_": own,
            "precisions_": factor.inverse[0],
            "precisions_cholesky_": factor.factor[0],
        }
        if own.ndim == 3:
            found["precisions_cholesky_"] = factor.factor[0].swapaxes(1, 2)
        if self.covariance_type == "spherical":
            return {name: values[:, 0].copy() for name, values in found.items()}
        for name, values in found.items():
            if self.dependence is not None:
                values = self._widened(self.dependence, values, name == "covariances_")
            if own.ndim == 2 and self.covariance_type != "diag":
                values = values[:, :, None] * np.eye(self.n_columns)
            found[name] = np.array(values[0] if self.covariance_type == "tied" else values, order="C")
        return found

    def own(self, public: ArrayLike, name: str) -> np.ndarray:
        n_components, size = self.n_components, self.n_columns
        shape = {"tied": (size, size), "diag": (n_components, size), "spherical": (n_components,)}
        values = shaped(public, shape.get(self.covariance_type, (n_components, size, size)), name)
        if self.covariance_type == "tied":
            values = np.repeat(values[None], n_components, axis=0)
        elif self.covariance_type == "spherical":
            values = np.repeat(values[:, None], size, axis=1)
        elif values.ndim == 3 and Structure.named(self.covariance_type).is_diagonal:
            values = values.diagonal(axis1=1, axis2=2)
        return self._of_free_columns(values)

    def own_covariances(self, public: ArrayLike, name: str) -> np.ndarray:
        own = self.own(public, name)
        return positive_definite(own.shape).check(own, name)

    def from_precisions(self, precisions: ArrayLike, name: str) -> np.ndarray:
        return _inverse(self.own_covariances(precisions, name))

    def from_cholesky(self, factors: ArrayLike, name: str) -> np.ndarray:
        own = self.own(factors, name)
        if (own if own.ndim == 2 else own.diagonal(axis1=1, axis2=2)).min() <= 0:
            raise InputError(f"{name} must have a diagonal above 0")
        precisions = own**2 if own.ndim == 2 else own @ own.swapaxes(1, 2)
        return _inverse(positive_definite(own.shape).check(precisions, name))

    def from_starting_precisions(self, precisions: ArrayLike) -> np.ndarray:
        """A start describes all the columns, as it cannot know which will turn out to be dependent."""
        covariances = replace(self, dependence=None).from_precisions(precisions, "precisions_init")
        return self._of_free_columns(covariances)

    def _of_free_columns(self, values: np.ndarray) -> np.ndarray:
        free = self._free
        return values[:, free][:, :, free] if values.ndim == 3 else values[:, free]

    @staticmethod
    def _widened(dependence: Dependence, values: np.ndarray, is_covariance: bool) -> np.ndarray:
        if not is_covariance:
            dependence = replace(dependence, loadings=dependence.loadings[:, :0])
        if values.ndim == 2:
            return dependence.widened(values, power=2)
        return dependence.widened(dependence.widened(values).swapaxes(1, 2)).swapaxes(1, 2)

    @property
    def _free(self) -> Any:
        return slice(None) if self.dependence is None else self.dependence.free


def _inverse(matrices: np.ndarray) -> np.ndarray:
    return Precision.of(matrices[None]).inverse[0]
