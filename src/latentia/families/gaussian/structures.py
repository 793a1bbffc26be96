"""Covariance structures: from each component's own covariance to the constrained maximum.

A covariance is volume * orientation @ diag(shape) @ orientation.T. mclust's three letters say whether
each of volume, shape and orientation is Equal across components, Variable, or the Identity. The
formulas are those of Celeux and Govaert (1995). Where they iterate, each call goes on from the
previous covariances, so that Q never falls.
"""

from dataclasses import dataclass

import numpy as np

from latentia.backends.numba.matrices import rotate_jointly, whiteners
from latentia.core.errors import InputError
from latentia.core.statistics import TINY, per_matrix
from latentia.families.gaussian.algebra import are_diagonal

CODES = ("EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
ALIASES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
_INNER_STEPS = 2
_WIDEST_RANGE, _JACOBI_SWEEPS = 1e8, 10


@dataclass(frozen=True)
class Structure:
    volume: str
    shape: str
    orientation: str

    @classmethod
    def named(cls, name: str) -> "Structure":
        code = ALIASES.get(name, name) if isinstance(name, str) else None
        if code not in CODES:
            raise InputError(
                f"covariance_type {name!r} is not one of {', '.join([*ALIASES, *CODES])} or auto"
            )
        return cls(*code)

    @property
    def code(self) -> str:
        return self.volume + self.shape + self.orientation

    @property
    def is_diagonal(self) -> bool:
        return self.orientation == "I"

    @property
    def is_tied(self) -> bool:
        return "V" not in self.code

    @property
    def is_free(self) -> bool:
        return "E" not in self.code

    def n_parameters(self, n_components: int, size: int) -> int:
        copies = {"I": 0, "E": 1, "V": n_components}
        return (
            copies[self.volume]
            + copies[self.shape] * (size - 1)
            + copies[self.orientation] * size * (size - 1) // 2
        )

    def constrain(self, own: np.ndarray, counts: np.ndarray, previous: np.ndarray | None) -> np.ndarray:
        """`own` and `previous` are (R, K, D, D), or (R, K, D) for diagonals. `counts` is (R, K)."""
        if self.shape == "I":
            own = np.repeat(own.mean(axis=-1, keepdims=True), own.shape[-1], axis=-1)
        if self.is_free:
            return own
        shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), TINY)
        if self.is_tied:
            return np.repeat(_pool(own, shares), own.shape[1], axis=1)
        previous = own if previous is None else previous
        if self.is_diagonal or self.code in ("VEE", "EVV"):
            return self._share(own, shares, _volumes(previous))
        if self.orientation == "V":
            spectra, axes = _eigh(own)
            spectra = self._share(spectra, shares, _volumes(previous))
        else:
            spectra, axes = self._common_axes(own, shares, previous)
        return (axes * spectra[..., None, :]) @ axes.swapaxes(-1, -2)

    def _share(self, own: np.ndarray, shares: np.ndarray, volumes: np.ndarray) -> np.ndarray:
        """Make volumes or shapes equal, as asked, among matrices or diagonals whose axes are settled."""
        if self.shape == "V":
            if self.volume == "V":
                return own
            volumes = _volumes(own)
            return own * per_matrix(_pool(volumes, shares) / volumes, own)
        if self.volume == "E":
            return np.repeat(_pool(own, shares), own.shape[1], axis=1)
        for _ in range(_INNER_STEPS):
            shape = _pool(own, shares / volumes)
            if are_diagonal(own):
                volumes = (own / shape).mean(axis=-1)
            else:
                whitener = whiteners(shape)[0]
                volumes = ((whitener @ own) * whitener).sum(axis=(-1, -2)) / own.shape[-1]
        return shape * per_matrix(volumes, own)

    def _common_axes(
        self, own: np.ndarray, shares: np.ndarray, previous: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # The previous covariances share their axes with any blend. An uneven one has no tied eigenvalues.
        axes = _eigh(_pool(previous, shares * np.linspace(1, 1.1, own.shape[1])))[1]
        turned = axes.swapaxes(-1, -2) @ own @ axes
        diagonals = turned.diagonal(axis1=-2, axis2=-1)
        for _ in range(_INNER_STEPS):
            rotate_jointly(turned, shares[..., None] / self._share(diagonals, shares, shares), axes[:, 0])
        return self._share(diagonals, shares, shares), axes


def _pool(by_component: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return (per_matrix(shares, by_component) * by_component).sum(axis=1, keepdims=True)


def _volumes(covariances: np.ndarray) -> np.ndarray:
    """The D-th root of each determinant."""
    logs = np.log(covariances).sum(axis=-1) if are_diagonal(covariances) else whiteners(covariances)[1]
    return np.exp(logs / covariances.shape[-1])


def _eigh(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As NumPy's, but exact for columns in far different units, and one run's NaN does not raise."""
    matrices = np.ascontiguousarray(np.where(np.isfinite(matrices), matrices, 0))
    variances, size = matrices.diagonal(axis1=-2, axis2=-1), matrices.shape[-1]
    if (variances.max(axis=-1) < _WIDEST_RANGE * variances.min(axis=-1)).any():
        values, vectors = np.linalg.eigh(matrices)
    else:  # Jacobi's method keeps the small eigenvalues' digits.
        turned, vectors = matrices.reshape(-1, 1, size, size), np.zeros(matrices.shape) + np.eye(size)
        order = np.tile(np.arange(size, 0.0, -1), (len(turned), 1, 1))
        for _ in range(_JACOBI_SWEEPS):
            rotate_jointly(turned, order, vectors.reshape(-1, size, size))
        values = turned.diagonal(axis1=-2, axis2=-1).reshape(matrices.shape[:-1])
    return np.where(values > 0, values, np.nan), np.ascontiguousarray(vectors)
