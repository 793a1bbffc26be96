"""Columns that are constant, or linear functions of others. They would make every covariance singular."""

from dataclasses import dataclass

import numpy as np

from latentia.core.storage import stored
from latentia.families.resolution import Resolution
from latentia.kernels.matrices import whiteners


@stored
@dataclass(frozen=True)
class Dependence:
    """All of a family's columns, as `intercepts + loadings @ (the free columns)`."""

    index: np.ndarray  # (D,) in the block
    free: np.ndarray  # (D,) booleans
    loadings: np.ndarray  # (D, free)
    intercepts: np.ndarray

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Fill the missing cells of the dependent columns in a block's values, in place."""
        bound = self.index[~self.free]
        implied = (
            self.intercepts[~self.free, None] + self.loadings[~self.free] @ values[self.index[self.free]]
        )
        values[bound] = np.where(np.isnan(values[bound]), implied, values[bound])
        return values

    def reasons(self, names: tuple[str, ...]) -> dict[str, str]:
        free_names = np.array(names)[self.free]
        found = {}
        for column in np.flatnonzero(~self.free):
            sources = ", ".join(map(repr, free_names[self.loadings[column] != 0][:6].tolist()))
            constant = "it is empty" if np.isnan(self.intercepts[column]) else "it is constant"
            found[names[column]] = f"it is a linear function of {sources}" if sources else constant
        return found


def find_dependence(values: np.ndarray, index: np.ndarray, resolution: Resolution) -> Dependence | None:
    """For columns (D, rows). The test is against rounding, not spread: far-apart clusters are no dependence."""
    intercepts = np.fmin.reduce(values, axis=1)
    free = resolution.step > 0
    relations = {}
    complete = values[:, ~np.isnan(values[free]).any(axis=0)]
    if complete.shape[1] > free.sum() + 1 > 2:
        error = 4 * resolution.noise
        if complete.shape[1] > 2 * free.sum() + 10:
            error = error + np.where(resolution.coarse, 0, 0.4 * resolution.step)
        means = complete.mean(axis=1)
        centred = complete - means[:, None]
        for column in _suspects(centred, free, error):
            earlier = np.flatnonzero(free[:column])
            slopes = _exact_slopes(centred[earlier], centred[column], error[earlier], error[column])
            if slopes is not None:
                free[column], relations[column] = False, (earlier, slopes)
                intercepts[column] = means[column] - slopes @ means[earlier]
    if free.all():
        return None
    loadings = np.diag(free.astype(float))
    for column, (earlier, slopes) in relations.items():
        loadings[column, earlier] = slopes
    return Dependence(index, free, loadings[:, free], np.where(free, 0, intercepts))


def _suspects(centred: np.ndarray, free: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Columns that the earlier ones nearly explain, by a cheap test that cannot tell how nearly."""
    places = np.flatnonzero(free)
    covariance = centred[places] @ centred[places].T / centred.shape[1]
    variances = np.maximum(covariance.diagonal(), 1e-300)
    factor = whiteners(covariance + np.diag(1e-11 * variances))[0]
    # Row j of the factor is column j's residual on the earlier ones, scaled to variance 1.
    return places[factor**2 @ (error[places] ** 2 + 1e-8 * variances) > 0.5]


def _exact_slopes(
    sources: np.ndarray, target: np.ndarray, source_errors: np.ndarray, error: float
) -> np.ndarray | None:
    sizes, size = sources.std(axis=1), target.std()
    if not len(sources) or not size or not sizes.all():
        return None
    slopes = np.linalg.lstsq((sources / sizes[:, None]).T, target, rcond=None)[0] / sizes
    allowed = np.sqrt(error**2 + slopes**2 @ source_errors**2)
    if (target - slopes @ sources).std() > min(allowed + 1e-14 * size, 0.05 * size):
        return None
    return np.where(np.abs(slopes) * sizes > allowed, slopes, 0)
