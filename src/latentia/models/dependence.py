"""Columns that are constant, or linear functions of others. They would make every covariance singular."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from latentia.backends.numba.matrices import whiteners
from latentia.core.archive import Document
from latentia.core.block import Block
from latentia.core.domains import Domain, shaped
from latentia.core.section import Section
from latentia.families.resolution import Resolution

MAX_CORRELATED_COLUMNS = 2_000  # Beyond this, no columns x columns matrix is made.


@dataclass(frozen=True)
class Dependence:
    """All of a family's columns, as `intercepts + loadings @ (the free columns)`."""

    index: np.ndarray  # (D,) in the block
    free: np.ndarray  # (D,) booleans
    # (D, free), or (D, 0) past MAX_CORRELATED_COLUMNS, where only constants are looked for
    loadings: np.ndarray
    intercepts: np.ndarray
    tolerances: np.ndarray  # (D,) how far from its relation rounding can put a cell

    def saved(self) -> Document:
        return {
            "columns": self.index.tolist(),
            "free": self.free,
            "loadings": self.loadings,
            "intercepts": self.intercepts,
            "tolerances": self.tolerances,
        }

    @classmethod
    def restored(cls, saved: Section, n_columns: int) -> "Dependence":
        index = saved.indices("columns", n_columns)
        free = saved.flags("free", index.shape)
        width = int(free.sum()) if saved.numbers("loadings").size else 0
        return cls(
            index,
            free,
            saved.array("loadings", Domain((len(index), width))),
            shaped(saved.numbers("intercepts"), index.shape, saved.place + "intercepts"),  # NaN if empty.
            saved.array("tolerances", Domain(index.shape)),
        )

    @property
    def has_relations(self) -> bool:
        """Whether any column depends on others, as opposed to being constant."""
        return bool(self.loadings[~self.free].any())

    def widened(self, by_free: np.ndarray, power: int = 1) -> np.ndarray:
        """`by_free @ loadings.T`, with each loading raised to `power`."""
        widened = np.zeros((*by_free.shape[:-1], len(self.free)))
        widened[..., self.free] = by_free
        if self.has_relations:
            widened[..., ~self.free] = by_free @ self.loadings[~self.free].T ** power
        return widened

    def solved(self, block: Block) -> Block:
        """Fill the blank cells that a dependent column determines, so that its information is not lost."""
        if not block.missing_columns()[self.index[self.free]].any() or not self.has_relations:
            return block
        values, free = block.all_columns().copy(), self.index[self.free]
        for column in np.flatnonzero(~self.free):
            slopes = self.loadings[column]
            unseen = np.isnan(values[free]) & (slopes != 0)[:, None]
            rows = np.flatnonzero(unseen.sum(axis=0) == 1)
            rest = self.intercepts[column] + slopes @ np.nan_to_num(values[np.ix_(free, rows)])
            source = unseen[:, rows].argmax(axis=0)
            values[free[source], rows] = (values[self.index[column], rows] - rest) / slopes[source]
        return replace(block, values=values)

    def broken(self, block: Block) -> np.ndarray:
        """The block's dependent columns in which some row does not keep to the relation."""
        values, bound = block.columns(self.index), ~self.free
        excess = np.abs(values[bound] - self._implied(values[self.free])) - self.tolerances[bound, None]
        return self.index[bound][(excess > 1e-6 * np.abs(values[bound])).any(axis=1)]

    def _implied(self, free_values: np.ndarray) -> np.ndarray:
        if not self.has_relations:
            return self.intercepts[~self.free, None]
        loadings = self.loadings[~self.free]
        unknown = (loadings != 0) @ np.isnan(free_values)
        return np.where(
            unknown, np.nan, self.intercepts[~self.free, None] + loadings @ np.nan_to_num(free_values)
        )

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Fill the missing cells of the dependent columns in a block's values, in place."""
        bound = self.index[~self.free]
        implied = self._implied(values[self.index[self.free]])
        values[bound] = np.where(np.isnan(values[bound]), implied, values[bound])
        return values

    def reasons(self, names: tuple[str, ...]) -> dict[str, str]:
        free_names = np.array(names)[self.free]
        found = {}
        for column in np.flatnonzero(~self.free):
            sources = ", ".join(map(repr, free_names[np.flatnonzero(self.loadings[column])[:6]].tolist()))
            constant = "it is empty" if np.isnan(self.intercepts[column]) else "it is constant"
            found[names[column]] = f"it is a linear function of {sources}" if sources else constant
        return found


def solved(dependences: Sequence[Dependence], block: Block) -> Block:
    for dependence in dependences:
        block = dependence.solved(block)
    return block


def find_dependence(values: np.ndarray, index: np.ndarray, resolution: Resolution) -> Dependence | None:
    """For columns (D, rows). The test is against rounding, not spread: far clusters are no dependence."""
    intercepts = np.fmin.reduce(values, axis=1)
    free = resolution.step > 0
    relations, tolerances = {}, np.zeros(len(values))
    if len(values) > MAX_CORRELATED_COLUMNS:
        constants = Dependence(
            index, free, np.empty((len(values), 0)), np.where(free, 0, intercepts), tolerances
        )
        return None if free.all() else constants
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
            if slopes is None:
                continue
            intercept, used = means[column] - slopes @ means[earlier], slopes != 0
            tolerance = (
                5 * np.abs(centred[column] - slopes @ centred[earlier]).max() + 1e-6 * centred[column].std()
            )
            # The complete rows may be special, as where a hurdle leaves gaps. It must hold in the others too.
            if not (
                np.abs(values[column] - intercept - slopes[used] @ values[earlier[used]]) > 2 * tolerance
            ).any():
                free[column], relations[column] = False, (earlier, slopes)
                tolerances[column], intercepts[column] = tolerance, intercept
    if free.all():
        return None
    loadings = np.diag(free.astype(float))
    for column, (earlier, slopes) in relations.items():
        loadings[column, earlier] = slopes
    return Dependence(index, free, loadings[:, free], np.where(free, 0, intercepts), tolerances)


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
