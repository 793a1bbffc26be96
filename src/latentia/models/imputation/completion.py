"""Blank cells under one set of parameters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp

from latentia.backends.numba import completion
from latentia.backends.numba.missing import Patterns
from latentia.core.block import block_bounds
from latentia.core.sources import MemorySource
from latentia.core.threads import map_threads
from latentia.engine.settings import generator_from
from latentia.families.gaussian.centred import Arranged
from latentia.models.imputation.coordinates import Calibration, Coordinates
from latentia.models.imputation.latent import Copies, Densities, Gaussians

#: Of a row with a blank parent. Fewer would leave its fills nearer to those of a model without products.
N_COPIES = 24
_MOST_EXTRAPOLATING = 2  # Components. With more, each holds only near its own rows.
_MOST_COPIED_CELLS = 2**18  # In one block.


@dataclass(frozen=True, eq=False)
class Completion:
    coordinates: Coordinates
    gaussians: Gaussians
    n_jobs: int | None = None
    calibration: Calibration | None = None
    _weighed: set[int] = field(default_factory=set, init=False, repr=False)

    def best_guesses(self, cells: np.ndarray) -> np.ndarray:
        """Cells (C, rows) with each blank's mean, or its likeliest level. No row's depends on another."""
        return self._filled(cells, None)

    def drawn(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._filled(cells, rng)

    def blocks(
        self, points: np.ndarray, rng: np.random.Generator | None, n_copies: int = N_COPIES
    ) -> MemorySource[Copies]:
        """For a pass over the `points` (D, rows). Without `rng`, all rows' copies use the same numbers."""
        makers = self._makers(points, rng, n_copies)
        return MemorySource(list(map_threads(lambda make: make()[0], makers, self.n_jobs)), self.n_jobs)

    def expected(self, blocks: MemorySource[Copies]) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates (D, rows), with conditional means in the blanks; and `log_densities`."""
        points, log_densities = np.empty((self.coordinates.size, _n_rows(blocks))), np.empty(_n_rows(blocks))

        def fill(block: Copies) -> None:
            shares, log_densities[block.numbers], conditionals = self.densities.posterior(block)
            weighted = block.points.values * shares.sum(axis=0)
            if len(block.points.patterns.columns):
                coordinate, point = block.points.patterns.cells()
                means = self.gaussians.means[0][:, coordinate] + conditionals.fills
                weighted[coordinate, point] = (means * shares[:, point]).sum(axis=0)
            points[:, block.numbers] = weighted.reshape(len(points), -1, block.n_copies).sum(axis=2)

        blocks.collect(fill)
        return points, log_densities

    def drawn_points(self, blocks: MemorySource[Copies], rng: np.random.Generator) -> np.ndarray:
        """The coordinates (D, rows), with those of drawn values in the blanks."""
        points = np.empty((self.coordinates.size, _n_rows(blocks)))
        wanted = np.ones(len(self.coordinates.links), bool)
        for block in blocks:
            points[:, block.numbers] = self._draw(block, wanted, rng)[1].T
        return points

    def log_densities(self, blocks: MemorySource[Copies], is_joint: bool = False) -> np.ndarray:
        """Of each row or, if `is_joint`, of it together with its most probable component."""
        found = np.empty(_n_rows(blocks))

        def store(block: Copies) -> None:
            shares, found[block.numbers], _ = self.densities.posterior(block)
            if is_joint:
                found[block.numbers] += np.log(
                    shares.reshape(len(shares), -1, block.n_copies).sum(axis=2).max(axis=0)
                )

        blocks.collect(store)
        return found

    @cached_property
    def densities(self) -> Densities:
        return Densities(self.gaussians, self.coordinates)

    def _filled(self, cells: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        filled, wanted = cells.copy(), np.isnan(cells).any(axis=1)
        self._weights_of(wanted)  # Before the threads need them.
        makers = self._makers(self.coordinates.of(cells), rng, N_COPIES)
        generators = [rng and generator_from(rng) for _ in makers]

        def fill(task: int) -> None:
            block, parents = makers[task]()
            if own := generators[task]:
                values = self._draws(block, parents, wanted, own)
            else:
                values = self._guesses(block, parents, wanted)
            known = cells[:, block.numbers]
            filled[:, block.numbers] = np.where(np.isnan(known), values.T, known)

        list(map_threads(fill, range(len(makers)), self.n_jobs))
        return filled

    def _draws(
        self, block: Copies, parents: np.ndarray, wanted: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """(rows, C)"""
        values, _, chosen = self._draw(block, wanted, rng)
        if block.n_copies > 1:
            values[:, self.coordinates.is_parent] = parents[chosen]
        return values

    def _draw(
        self, block: Copies, wanted: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values (rows, C), their coordinates (rows, D), and the copy that each row took."""
        n_rows, shares = len(block.numbers), self.densities.posterior(block).shares
        by_row = shares.reshape(len(shares), n_rows, -1).swapaxes(1, 2).reshape(-1, n_rows)
        components, copies = np.divmod(_chosen(by_row, rng.random(n_rows)), block.n_copies)
        chosen = np.arange(n_rows) * block.n_copies + copies
        rows = np.ascontiguousarray(block.points.values.T[chosen])
        uniforms = rng.random((n_rows, len(wanted)))
        return completion.drawn(rows, wanted, components, uniforms, *self._arguments(wanted)), rows, chosen

    def _guesses(self, block: Copies, parents: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """(rows, C)"""
        shares = np.ascontiguousarray(self.densities.posterior(block).shares.T)
        rows = np.ascontiguousarray(block.points.values.T)
        values = completion.best_guesses(rows, wanted, shares, block.n_copies, *self._arguments(wanted))
        if block.n_copies > 1:
            by_copy = shares.sum(axis=1).reshape(-1, block.n_copies)
            for column, drawn in zip(np.flatnonzero(self.coordinates.is_parent), parents.T, strict=True):
                drawn = drawn.reshape(by_copy.shape)
                if self.coordinates.supports.is_nominal[column]:
                    votes = np.einsum("rij,rj->ri", drawn[:, :, None] == drawn[:, None], by_copy)
                    values[:, column] = drawn[np.arange(len(drawn)), votes.argmax(axis=1)]
                else:
                    values[:, column] = np.vecdot(drawn, by_copy)
        return values

    def _makers(
        self, points: np.ndarray, rng: np.random.Generator | None, n_copies: int
    ) -> list[Callable[[], tuple[Copies, np.ndarray]]]:
        """Each makes a block, and the values (rows x copies, parents) that its blank parents were given."""
        coordinates, makers = self.coordinates, list[Callable[[], tuple[Copies, np.ndarray]]]()
        is_blank = np.isnan(points[coordinates.bounds[:-1]])
        order = np.lexsort(np.packbits(is_blank, axis=0))
        lacks_parent = is_blank[coordinates.is_parent].any(axis=0)[order]
        width = max(coordinates.size, self.gaussians.n_components)
        plain, copied = order[~lacks_parent], order[lacks_parent]
        for start, stop in pairwise(block_bounds(len(plain), width)):
            makers.append(partial(self._plain, points, plain[start:stop]))
        if len(copied):
            self._weights_of(coordinates.is_parent)
            n_blocks = min(-(-len(copied) * n_copies * width // _MOST_COPIED_CELLS), len(copied))
            for numbers in np.array_split(copied, n_blocks):
                makers.append(partial(self._copied, points, numbers, n_copies, rng and generator_from(rng)))
        return makers

    def _plain(self, points: np.ndarray, numbers: np.ndarray) -> tuple[Copies, np.ndarray]:
        own = self.coordinates.with_products(points.take(numbers, axis=1))
        return Copies(_in_order(own), numbers, np.zeros((len(numbers), 1))), np.empty(0)

    def _copied(
        self, points: np.ndarray, numbers: np.ndarray, n_copies: int, rng: np.random.Generator | None
    ) -> tuple[Copies, np.ndarray]:
        """The copies' parents are drawn as if there were no products."""
        is_parent, own = self.coordinates.is_parent, points.take(numbers, axis=1)
        lattice = _lattice(n_copies, 1 + is_parent.sum())
        shifts = rng.random((len(numbers), 1, lattice.shape[1])) if rng else np.zeros((len(numbers), 1, 1))
        spread = ((lattice + shifts) % 1).reshape(-1, lattice.shape[1])
        uniforms = np.zeros((len(spread), len(is_parent)))
        uniforms[:, is_parent] = spread[:, 1:]

        joint = self._straight.log_joint(_in_order(own))[0]
        log_densities = logsumexp(joint, axis=0)
        components = _chosen(np.exp(joint - log_densities).repeat(n_copies, axis=1), spread[:, 0])
        rows = own.T.repeat(n_copies, axis=0)
        values = completion.drawn(rows, is_parent, components, uniforms, *self._arguments(is_parent))
        own = np.ascontiguousarray(rows.T)
        joint = self._straight.log_joint(_in_order(own))[0]
        log_proposals = (
            logsumexp(joint, axis=0).reshape(-1, n_copies) - log_densities[:, None] + np.log(n_copies)
        )
        own = self.coordinates.with_products(own)
        return Copies(_in_order(own), numbers, log_proposals), values[:, is_parent]

    @cached_property
    def _straight(self) -> Densities:
        return Densities(self.gaussians, self.coordinates, have_products=False)

    def _arguments(
        self, wanted: np.ndarray
    ) -> tuple[tuple[np.ndarray, np.ndarray], completion.Supports, completion.Weights]:
        whole, supports = self.densities.whole, self.coordinates.supports
        if self.gaussians.n_components > _MOST_EXTRAPOLATING:
            supports = supports._replace(limits=np.ascontiguousarray(supports.limits[:, [0, 1, 0, 1]]))
        return (whole.means, whole.inverses), supports, self._weights_of(wanted)

    def _weights_of(self, wanted: np.ndarray) -> completion.Weights:
        """Each column's are worked out when it first has a blank."""
        coordinates, weights = self.coordinates, self._weights
        slopes, offsets, widenings = self.calibration or coordinates.uncalibrated
        for column in set(np.flatnonzero(wanted).tolist()) - self._weighed:
            span, atoms = coordinates.span(column), coordinates.atom_span(column)
            covariances = self.gaussians.covariances[0, :, span, span] * widenings[column]
            own = coordinates.links[column].log_weights(self.gaussians.means[0, :, span], covariances)
            weights.atoms[:, atoms] = slopes[column] * own.atoms + offsets[atoms]
            weights.ranges[:, column] = own.range
            self._weighed.add(column)
        return weights

    @cached_property
    def _weights(self) -> completion.Weights:
        slopes, offsets, widenings = self.calibration or self.coordinates.uncalibrated
        count = self.gaussians.n_components
        return completion.Weights(
            np.zeros((count, len(offsets))), np.zeros((count, len(slopes), 3)), widenings / slopes
        )


def _in_order(points: np.ndarray) -> Arranged:
    return Arranged(Patterns.in_order(points), points)


def _n_rows(blocks: MemorySource[Copies]) -> int:
    return sum(len(block.numbers) for block in blocks)


def _chosen(chances: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """One of the first axis for each of the second."""
    return (uniforms > chances.cumsum(axis=0)[:-1]).sum(axis=0)


def _lattice(n_points: int, n_axes: int) -> np.ndarray:
    """Points (n_points, n_axes) in the unit cube, with one in each of `n_points` slices along every axis."""
    rng = np.random.default_rng(0)
    return (np.array([rng.permutation(n_points) for _ in range(n_axes)]).T + 0.5) / n_points
