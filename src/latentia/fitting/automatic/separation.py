"""Whether a fit's components are groups: each stands apart from every other."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from latentia.models.starts.partitions import Geometry

# Separations, in standard deviations. Between them a valley decides. The halves of a flat cloud have 3.46.
_FAR, _NEAR = 3.6, 2.5
# Times the root of columns over rows: what the best cut of one cloud adds to its separation.
_LUCK, _MOST_LUCK = 3.5, 2.0
_DEEPEST_SLOPE = 0.85  # A valley's density is at most this share of the lower peak's.
_SURE = 1.5  # And below it by this many standard errors.
_WINDOWS = 7  # The kernel's width is this part of the way from one mean to the other.
_MOST_CONFUSED = 0.2  # Of the rarer state's rows.
_PERSISTENT = 0.3  # Of the way from a state's share of the rows to 1, for its chance of staying.
_MINOR = 0.1  # A component this much smaller than another may be its tail.
# Its excess scatter against its squared distance, and the rows before it against its own.
_HALO, _STEEP = 1.0, 2.0
# Between two cells' centres, in their two radii. Neighbours in a cloud have under 1.8.
_GAP, _FEWEST_IN_CLUMP = 2.2, 4


class Pair(NamedTuple):
    distance: float  # Between two components' means, in their standard deviations along `direction`.
    larger: int
    smaller: int
    direction: np.ndarray  # Fisher's, which parts them best.


@dataclass(frozen=True, eq=False)
class Separation:
    points: np.ndarray  # (D, rows), without units
    shares: np.ndarray  # (K, rows): the responsibilities
    weights: np.ndarray  # In rows.

    @cached_property
    def least(self) -> float:
        """The smallest distance between two components."""
        return min((pair.distance for pair in self._pairs), default=np.inf)

    @cached_property
    def is_distinct(self) -> bool:
        return all(map(self._are_apart, self._pairs))

    def are_apart(self, one: int, other: int) -> bool:
        return self._are_apart(next(own for own in self._pairs if {own.larger, own.smaller} == {one, other}))

    def merged(self) -> np.ndarray:
        """The responsibilities of the groups that the components form, where those not apart are one."""
        links = np.zeros((len(self.shares),) * 2, bool)
        for pair in self._pairs:
            links[pair.larger, pair.smaller] = not self._are_apart(pair)
        return _joined(self.shares, links)

    @cached_property
    def is_unconfused(self) -> bool:
        """For states, which may differ only in spread: whether few rows are shared between any two."""
        return bool((np.triu(self.confusion, 1) <= 1).all())

    @cached_property
    def confusion(self) -> np.ndarray:
        """(K, K): the rows that two components share, over the most that two distinct ones may."""
        return self._weighted @ self.shares.T / (_MOST_CONFUSED * np.minimum.outer(self.sizes, self.sizes))

    @cached_property
    def _weighted(self) -> np.ndarray:
        return self.shares * self.weights

    @cached_property
    def sizes(self) -> np.ndarray:
        return self._weighted.sum(axis=1) + 1e-300

    @cached_property
    def _means(self) -> np.ndarray:
        return self._weighted @ self.points.T / self.sizes[:, None]

    @cached_property
    def _covariances(self) -> np.ndarray:
        centred = (self.points - mean[:, None] for mean in self._means)
        scatters = [(own * weights) @ own.T for own, weights in zip(centred, self._weighted, strict=True)]
        return scatters / self.sizes[:, None, None] + 1e-12 * np.eye(len(self.points))

    @cached_property
    def _pairs(self) -> list[Pair]:
        """The nearest first."""
        n_columns, order, covariances = len(self.points), np.argsort(-self.sizes), self._covariances
        pairs: list[Pair] = []
        for place, smaller in enumerate(order[1:], 1):
            larger = order[:place]
            # With few rows some direction parts them by luck, so the correlations are shrunk.
            doubt = n_columns / (n_columns + self.sizes[smaller]) * (1 - np.eye(n_columns))
            gaps = self._means[smaller] - self._means[larger]
            directions = np.linalg.solve(
                (covariances[smaller] + covariances[larger]) * (1 - doubt), gaps[..., None]
            )
            spreads = sum(
                np.sqrt(np.abs(directions.mT @ own @ directions)).ravel()
                for own in (covariances[smaller], covariances[larger])
            )
            distances = 2 * np.vecdot(directions[..., 0], gaps) / (spreads + 1e-300)
            pairs += map(Pair, distances.tolist(), larger, [smaller] * place, directions[..., 0])
        return sorted(pairs, key=lambda pair: pair.distance)

    def _are_apart(self, pair: Pair) -> bool:
        larger, smaller = self.sizes[[pair.larger, pair.smaller]]
        distance = pair.distance - min(_LUCK * np.sqrt(len(self.points) / (larger + smaller)), _MOST_LUCK)
        if distance < _NEAR or (smaller < _MINOR * larger and self._is_tail(pair)):
            return False
        return distance >= _FAR or self._has_valley(pair)

    def _is_tail(self, pair: Pair) -> bool:
        """Whether the smaller is scattered around the larger, or only where the larger thins out."""
        excess = np.trace(self._covariances[pair.smaller] - self._covariances[pair.larger])
        if np.sum((self._means[pair.smaller] - self._means[pair.larger]) ** 2) < _HALO * excess:
            return True
        places, weights = self._along(pair)
        before, at = (weights[np.abs(places - place) < 0.15].sum() for place in (0.65, 1.0))
        return bool(before > _STEEP * at)

    def _has_valley(self, pair: Pair) -> bool:
        places, weights = self._along(pair)
        heights = (
            np.exp(-(((np.linspace(0, 1, 2 * _WINDOWS + 1)[:, None] - places) * _WINDOWS) ** 2) / 2) @ weights
        )
        peaks = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
        errors = np.sqrt((peaks + heights) / np.sqrt(2))
        return bool(((heights <= _DEEPEST_SLOPE * peaks) & (peaks - heights > _SURE * errors)).any())

    def _along(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        """The two's rows and their weights, from 0 at the larger's mean to 1 at the smaller's."""
        both = [pair.larger, pair.smaller]
        rows = np.flatnonzero(self.shares[both].sum(axis=0) > 0.02)
        start, end = self._means[both] @ pair.direction
        return (pair.direction @ self.points[:, rows] - start) / (end - start), self._weighted[both].sum(
            axis=0
        )[rows]


def is_persistent(transitions: np.ndarray) -> bool:
    """From the counts (K, K) of moves: whether each state follows itself far more often than by chance."""
    visits = transitions.sum(axis=1) + 1e-300
    by_chance = visits / visits.sum()
    return bool(np.all(transitions.diagonal() / visits - by_chance >= _PERSISTENT * (1 - by_chance)))


def clumps(geometry: Geometry, cells: np.ndarray) -> np.ndarray:
    """A partition (K, rows) into small `cells`, joined wherever no wide gap lies between them."""
    cells = cells[cells.sum(axis=1) > 0]
    centres = cells @ geometry.points.T / cells.sum(axis=1, keepdims=True)
    squares = np.vecdot(cells, cdist(centres, geometry.points.T, "sqeuclidean")) / cells.sum(axis=1)
    radii = np.sqrt(np.maximum(squares, np.median(squares)))
    joined = _joined(cells, cdist(centres, centres) < _GAP * np.add.outer(radii, radii))
    return joined[joined.sum(axis=1) >= _FEWEST_IN_CLUMP]


def _joined(shares: np.ndarray, links: np.ndarray) -> np.ndarray:
    n_groups, labels = connected_components(links, directed=False)
    return (labels == np.arange(n_groups)[:, None]) @ shares
