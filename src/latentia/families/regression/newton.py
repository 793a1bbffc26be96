"""Newton's method as an M-step. Its equations are sums, so they merge, blend and extrapolate as any do."""

from dataclasses import dataclass

import numpy as np

from latentia.backends.numba.matrices import whiteners

# Of a coefficient's own curvature and the intercept's. An unused level's then stays where it is.
_DAMPING = 1e-11
_UNDETERMINED = 50.0  # A standard error on the link's scale, for each standard deviation of a predictor.


@dataclass(frozen=True)
class NormalEquations:
    """Q as a parabola in the coefficients, whose top solves `matrix @ coefficients = vector`."""

    matrix: np.ndarray  # (..., P, P)
    vector: np.ndarray  # (..., P)

    @classmethod
    def at(cls, coefficients: np.ndarray, gradient: np.ndarray, curvature: np.ndarray) -> "NormalEquations":
        return cls(curvature, gradient + _times(curvature, coefficients))

    @classmethod
    def non_negative(cls) -> "NormalEquations":
        """As `Model.non_negative`. Clipping one cell would spoil the matrix, so none is kept from zero."""
        return cls(np.array(False), np.array(False))

    def with_ridge(self, precision: np.ndarray, means: np.ndarray | float = 0.0) -> "NormalEquations":
        """With a normal prior, whose `precision` is (P, P)."""
        pull = _times(precision, np.broadcast_to(means, self.vector.shape))
        return NormalEquations(self.matrix + precision, self.vector + pull)

    def step(self, previous: np.ndarray, reach: float = np.inf) -> np.ndarray:
        """The coefficients at the top, or on the way there. None moves further than its size plus `reach`."""
        factor = self._whitener()
        change = _times(factor.mT, _times(factor, self.vector - _times(self.matrix, previous)))
        excess = (np.abs(change) / (reach + np.abs(previous))).max(axis=-1, keepdims=True)
        return previous + change / np.maximum(excess, 1)

    def undetermined(self, row_weight: float) -> np.ndarray:
        """Which coefficients the rows say next to nothing about."""
        return ~((self._whitener() ** 2).sum(axis=-2) * row_weight < _UNDETERMINED**2)

    def _whitener(self) -> np.ndarray:
        own = self.matrix.diagonal(axis1=-2, axis2=-1)
        damping = _DAMPING * (own + own[..., :1]) + 1e-100
        return whiteners(self.matrix + damping[..., None] * np.eye(own.shape[-1]))[0]


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]
