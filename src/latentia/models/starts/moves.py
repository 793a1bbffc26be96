"""Large moves away from a local optimum: merge two components and split a third, or reseed one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latentia.backends.numba.backend import evaluate
from latentia.core.block import Block
from latentia.models.emissions import Emissions
from latentia.models.starts.partitions import Geometry


@dataclass(frozen=True, eq=False)
class Optimum:
    """A fit, as the rows of a sample see it. Moves are new partitions (K, rows) of those rows."""

    emissions: Emissions
    block: Block
    geometry: Geometry
    shares: np.ndarray  # (K, rows) responsibilities
    log_densities: np.ndarray  # (K, rows)
    flawed: np.ndarray  # (K,) degenerate components, which are the first to be moved

    def occupied(self) -> "Optimum":
        """Without the components that hold next to no rows."""
        kept = self.shares.sum(axis=1) > 0.5
        return replace(
            self, shares=self.shares[kept], log_densities=self.log_densities[kept], flawed=self.flawed[kept]
        )

    def rearrangements(self, n_moves: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        n_components = len(self.shares)
        n_ranked = min(n_moves // 2, (n_components - 2) * 2)
        yield from self._ranked_exchanges(n_ranked, rng)
        for move in range(n_moves - n_ranked):
            k = self._expendable(rng)
            if move % 4 == 3:
                yield self._shaken(rng)
            else:
                rest = self._without(k)
                yield self._seeded(rest, k, rng) if move % 4 == 0 else self._split_at_random(rest, k, rng)

    def growths(self, n_moves: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Partitions with one more component."""
        n_components = len(self.shares)
        roomy = np.concatenate([self.shares, np.zeros_like(self.shares[:1])])
        best = np.argsort(-self._splits[1])[: (n_moves + 1) // 2]
        for k in best:
            yield divided(roomy, n_components, self._splits[0][k], k)
        for move in range(n_moves - len(best)):
            yield (self._split_at_random if move % 2 else self._seeded)(roomy, n_components, rng)

    def reductions(self, n_moves: int) -> Iterator[np.ndarray]:
        """Partitions with one component fewer."""
        for k in np.argsort(self._merges[1])[:n_moves]:
            yield np.delete(self._without(k), k, axis=0)

    def _ranked_exchanges(self, n_moves: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Pair the cheapest merges with the most promising splits. Those that both pay are made at once."""
        if not n_moves:
            return
        partners, costs = self._merges
        net = self._splits[1] - costs[:, None]
        net[np.arange(len(net)), np.arange(len(net))] = net[np.arange(len(net)), partners] = -np.inf
        net[(partners[partners] == np.arange(len(net))) & (partners < np.arange(len(net)))] = -np.inf
        ranked = np.column_stack(
            np.unravel_index(np.argsort(-net, axis=None)[: 20 * len(net)], net.shape)
        ).tolist()
        together: list[list[int]] = []
        touched: set[int] = set()
        for freed, split in ranked:
            if net[freed, split] > 0 and touched.isdisjoint([freed, split, partners[freed]]):
                together.append([freed, split])
                touched |= {freed, split, partners[freed]}
        # The ranking is rough, so a second call should not try all the same ones.
        sure = n_moves // 2
        ranked[sure : 4 * n_moves] = rng.permutation(ranked[sure : 4 * n_moves]).tolist()
        ranked = [pair for pair in ranked if net[pair[0], pair[1]] > -np.inf] or ranked
        moves = [[pair] for pair in ranked]
        if len(together) > 1:
            moves.insert(0, together)
        for exchanges in moves[:n_moves]:
            shares = self.shares.copy()
            for freed, split in exchanges:
                shares[partners[freed]] += shares[freed]
                shares = divided(shares, freed, self._splits[0][split], split)
            yield shares

    def _expendable(self, rng: np.random.Generator) -> int:
        if self.flawed.any():
            return int(rng.choice(np.flatnonzero(self.flawed)))
        cheapest = np.argsort(self._merges[1])
        return int(cheapest[int(len(cheapest) * rng.random() ** 1.5)])

    def _without(self, k: int) -> np.ndarray:
        """Component k's rows go to the next best."""
        others = self._log_joint.copy()
        others[k] = -np.inf
        shares = self.shares.copy()
        shares[others.argmax(axis=0), np.arange(shares.shape[1])] += shares[k]
        shares[k] = 0
        return shares

    def _seeded(self, shares: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
        """Give the empty component k a small cluster, as often as not among the worst fitted rows."""
        n_rows = shares.shape[1]
        row = self._worst_first[int(n_rows * rng.random() ** rng.choice([1, 6]))]
        rows = self.geometry.neighbourhood(row, rng, max(n_rows // len(shares), 1))
        return seeded(shares, k, rows)

    def _parent(self, shares: np.ndarray, rng: np.random.Generator) -> int:
        """A component to split, with a chance that is its size."""
        sizes = shares @ self.geometry.weights
        return int(np.searchsorted(sizes.cumsum(), rng.random() * sizes.sum()))

    def _split_at_random(self, shares: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
        """Give the empty component k one side of another."""
        parent, sizes = self._parent(shares, rng), shares @ self.geometry.weights
        points = self.geometry.white if rng.random() < 0.5 else self.geometry.points
        along = rng.standard_normal(len(points)) @ points
        weights = shares[parent] * self.geometry.weights / sizes[parent]
        along -= along @ weights
        return divided(shares, k, along > np.sqrt(along**2 @ weights) * rng.normal(0, 0.5), parent)

    def _shaken(self, rng: np.random.Generator) -> np.ndarray:
        """Deal some of the rows out at random."""
        rows = np.flatnonzero(rng.random(self.block.n_rows) < rng.uniform(0.1, 0.6))
        shares = self.shares.copy()
        shares[:, rows] = shares[:, rng.permutation(rows)]
        return shares

    def _cuts(self) -> list[np.ndarray]:
        """Each component's rows (K, rows) beyond the middle of its longest axis, and near one end of it."""
        points, weights = self.geometry.points, self.shares * self.geometry.weights
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        centres = weights @ points.T
        axes = np.cos(np.arange(centres.size)).reshape(centres.shape)
        for _ in range(5):  # Power iteration, for all components at once.
            along = axes @ points - np.vecdot(axes, centres)[:, None]
            axes = (weights * along) @ points.T
            axes /= np.maximum(np.abs(axes).max(axis=1, keepdims=True), 1e-300)
        # A small cluster that a large one has swallowed lies at one end.
        members = along * (self.shares > 0.5)
        end = np.take_along_axis(members, np.abs(members).argmax(axis=1)[:, None], axis=1)
        return [along > 0, along * end > 0.55 * end**2]

    @cached_property
    def _splits(self) -> tuple[np.ndarray, np.ndarray]:
        """Each component's better cut (K, rows), and the log-likelihood gained by it."""
        cuts = np.array(self._cuts())
        # A stretched component holds a little of its neighbours' rows, which would blur both sides.
        own = self.shares * (self.shares > 0.3)

        def gain(cut: np.ndarray) -> np.ndarray:
            apart = self._refitted(own * cut)
            np.logaddexp(apart, self._refitted(own * ~cut), out=apart)
            apart -= self._as_they_are
            return np.nan_to_num(self._change(self.shares, apart), nan=-1e300)

        gains = np.array([gain(cut) for cut in cuts])
        return cuts[gains.argmax(axis=0), np.arange(len(self.shares))], gains.max(axis=0)

    @cached_property
    def _as_they_are(self) -> np.ndarray:
        return self._refitted(self.shares)

    @cached_property
    def _merges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each component's closest partner, and the log-likelihood lost in merging with it."""
        closeness = (self.shares * self.geometry.weights) @ self._log_joint.clip(-1e100).T
        np.fill_diagonal(closeness, -np.inf)
        partners = closeness.argmax(axis=1)
        both, apart = self.shares + self.shares[partners], self._as_they_are
        costs = -self._change(both, self._refitted(both) - np.logaddexp(apart, apart[partners]))
        return partners, np.where(self.flawed, -1e300, np.nan_to_num(costs, nan=1e300))

    @cached_property
    def _log_joint(self) -> np.ndarray:
        return self.log_densities + np.log(self.shares @ self.geometry.weights + 1e-300)[:, None]

    @cached_property
    def _worst_first(self) -> np.ndarray:
        return np.argsort(self._log_joint.max(axis=0), kind="stable")

    def _refitted(self, shares: np.ndarray) -> np.ndarray:
        """The log of weight times density (K, rows), for components fitted to `shares`."""
        weights = (shares * self.block.row_weights)[None]
        with np.errstate(all="ignore"):
            parameters = self.emissions.start(self.block, weights)
            offsets = np.log(weights.sum(axis=-1) + 1e-300)
            densities = self.emissions.densities(parameters, self.block.missing_columns(), offsets)
            return np.nan_to_num(evaluate(self.block, densities)[0][0], copy=False, nan=-1e100)

    def _change(self, shares: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
        """In the log-likelihood, if the `shares` of each row's density were multiplied by these ratios."""
        terms = zip(shares, log_ratios, strict=True)  # A component at a time keeps the temporaries small.
        with np.errstate(all="ignore"):
            changes = (
                np.logaddexp(np.log(np.maximum(1 - own, 1e-300)), np.log(own) + ratio) for own, ratio in terms
            )
            return np.array([change @ self.geometry.weights for change in changes])


def divided(shares: np.ndarray, child: int, side: np.ndarray, parent: int) -> np.ndarray:
    found = shares.copy()
    found[child], found[parent] = shares[parent] * side, shares[parent] * ~side
    return found


def seeded(shares: np.ndarray, child: int, rows: np.ndarray) -> np.ndarray:
    found = shares.copy()
    found[:, rows] = 0
    found[child, rows] = 1
    return found
