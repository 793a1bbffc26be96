"""Arithmetic on covariances that are either matrices (R, K, D, D) or diagonals (R, K, D)."""

from typing import NamedTuple

import numpy as np

from latentia.backends.numba.matrices import whiteners
from latentia.core.domains import Domain, Shape, above
from latentia.core.statistics import square


def are_diagonal(covariances: np.ndarray) -> bool:
    """Whether these are diagonals (R, K, D), as opposed to matrices (R, K, D, D)."""
    return covariances.ndim == 3


class Precision(NamedTuple):
    factor: np.ndarray  # U with U.T @ U the inverse: lower triangles, or inverse standard deviations
    log_determinant: np.ndarray  # (R, K) of the covariance; NaN if it is not positive definite

    @classmethod
    def of(cls, covariances: np.ndarray) -> "Precision":
        if are_diagonal(covariances):
            return cls(1 / np.sqrt(covariances), np.log(covariances).sum(axis=-1))
        return cls(*whiteners(covariances))

    @property
    def inverse(self) -> np.ndarray:
        return self.factor**2 if are_diagonal(self.factor) else self.factor.swapaxes(-1, -2) @ self.factor

    def trace_with(self, matrices: np.ndarray) -> np.ndarray:
        """trace(inverse @ matrices)"""
        product = self.inverse * matrices
        return product.reshape(*product.shape[:2], -1).sum(axis=-1)


def positive_definite(shape: Shape) -> Domain:
    """Of one run's matrices (K, D, D) or diagonals (K, D)."""

    def holds(matrices: np.ndarray) -> bool:
        sizes = square(np.sqrt(diagonal(matrices[None])[0]), matrices)
        is_symmetric = (np.abs(matrices - matrices.swapaxes(1, 2)) <= 1e-6 * sizes).all()
        return bool(is_symmetric and np.isfinite(whiteners(matrices)[1]).all())

    if len(shape) == 2:
        return above(0, shape)._replace(requirement="be positive definite: every variance above 0")
    return Domain(shape, "be symmetric and positive definite", holds)


def diagonal(covariances: np.ndarray) -> np.ndarray:
    return covariances if are_diagonal(covariances) else covariances.diagonal(axis1=-2, axis2=-1)


def plus_diagonal(covariances: np.ndarray, amounts: np.ndarray | float) -> np.ndarray:
    if are_diagonal(covariances):
        return covariances + amounts
    total = np.array(covariances, order="C")
    total.reshape(*total.shape[:2], -1)[..., :: total.shape[-1] + 1] += amounts
    return total


def below(covariances: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Which covariances (R, K) are narrower than diag(floor) in some direction."""
    if are_diagonal(covariances):
        return np.asarray((covariances < floor).any(axis=-1))
    return np.isnan(whiteners(plus_diagonal(covariances, -floor))[1])


def raise_to(covariances: np.ndarray, floor: np.ndarray, which: np.ndarray) -> np.ndarray:
    """The most likely covariances that are nowhere narrower than diag(floor)."""
    if are_diagonal(covariances):
        return np.maximum(covariances, floor)
    if not which.any():
        return covariances
    # Whitened by their sum, covariance and floor have eigenvalues a and 1 - a on the same axes. That
    # stays well conditioned when the columns' floors differ by many orders of magnitude.
    chosen = covariances[which][None]
    total = plus_diagonal(chosen, floor)
    whitener = whiteners(total)[0]  # NaN after a leap to an indefinite matrix, which is then rejected.
    shares, axes = np.linalg.eigh(np.nan_to_num(whitener @ chosen @ whitener.swapaxes(-1, -2)))
    axes = total @ whitener.swapaxes(-1, -2) @ axes
    lift = (axes * np.maximum(1 - 2 * shares, 0)[..., None, :]) @ axes.swapaxes(-1, -2)
    raised = covariances.copy()
    raised[which] += (lift + lift.swapaxes(-1, -2))[0] / 2
    return raised
