"""Fitting one candidate: a single Gaussian, or a mixture that starts from it, with or without products."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latentia.backends.numba import kmeans
from latentia.core.sources import MemorySource
from latentia.core.statistics import Moments
from latentia.engine.loop import Engine
from latentia.engine.state import Run, best_of
from latentia.models.imputation.completion import Completion
from latentia.models.imputation.coordinates import Coordinates
from latentia.models.imputation.latent import Copies, Gaussians, LatentMixture, LatentRows

_PRIOR_ROWS, _PRIOR_ROWS_FOR_EACH = 10.0, 1.0  # Of the pooled covariance in a component, and by coordinate.
_DISCRETE_FLOOR, _FLOOR = (
    0.05,
    1e-7,
)  # Added to the prior's variances, as a component may hold one level only.
_FIRST_STEPS = 4  # After which the prior is set again. A start's hard partition understates the covariance.
_LLOYD_STEPS, _SEEDS_TRIED = 5, 3
_GAP, _GAP_FOR_EACH = 10.0, 0.5  # For each parameter of a mixture, whose noise is worth about as much.


class Candidate(NamedTuple):
    model: LatentMixture
    run: Run[Gaussians, Moments]

    def completion(self, n_jobs: int | None) -> Completion:
        return Completion(self.model.coordinates, self.run.parameters, n_jobs)


@dataclass(frozen=True, eq=False)
class Fitter:
    """Fits to one table's points (D, rows), under any weights of the rows."""

    coordinates: Coordinates  # Without products.
    points: np.ndarray
    engine: Engine
    n_jobs: int | None

    def single(self, ridge: float, weights: np.ndarray) -> Candidate:
        """One Gaussian, with `ridge` imagined rows in which the coordinates are unrelated."""
        model = LatentMixture(self.coordinates, np.eye(len(self.points)), ridge)
        return self.climbed(model, self._standard, weights)

    def mixture(
        self, single: Candidate, count: int, weights: np.ndarray, rng: np.random.Generator, n_starts: int = 1
    ) -> Candidate:
        filled, rows = self.filled(single), np.flatnonzero(weights)
        filled, own_weights = filled[:, rows], weights[rows]
        # A rare level's indicator is an outlier, which would take a component.
        places, uniforms = (
            np.ascontiguousarray(filled.clip(-3, 3)),
            rng.random((n_starts, count, _SEEDS_TRIED)),
        )
        prior_rows = _PRIOR_ROWS + _PRIOR_ROWS_FOR_EACH * len(filled) + single.model.prior_rows
        found = []
        for labels in kmeans.partition(places, own_weights, uniforms, _LLOYD_STEPS):
            start = _from_partition(filled, labels, own_weights, count, single.run.parameters)
            first = self.climbed(
                self._pooling(start, prior_rows), start, weights, _FIRST_STEPS
            ).run.parameters
            found.append(self.climbed(self._pooling(first, prior_rows), first, weights))
        best = best_of(own.run for own in found)
        return next(own for own in found if own.run is best)

    def with_terms(
        self, straight: Candidate, terms: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> Candidate:
        own, coordinates = straight.run.parameters, replace(self.coordinates, terms=terms)
        size = coordinates.size
        start = Gaussians(
            own.weights,
            np.pad(own.means, [(0, 0), (0, 0), (0, size - len(self.points))]),
            _widened(own.covariances, size),
        )
        model = LatentMixture(
            coordinates, _widened(straight.model.prior_covariance, size), straight.model.prior_rows
        )
        if own.n_components > 1:
            first = self.climbed(replace(model, prior_rows=1.0), start, weights, 1, rng).run.parameters
            model = replace(self._pooling(first, model.prior_rows), coordinates=coordinates)
        return self.climbed(model, start, weights, rng=rng)

    def climbed(
        self,
        model: LatentMixture,
        start: Gaussians,
        weights: np.ndarray,
        most_steps: int | None = None,
        rng: np.random.Generator | None = None,
    ) -> Candidate:
        """`rng` draws the copies of rows that lack a parent."""
        return self.climbed_on(self.blocks(model.coordinates, start, rng), model, start, weights, most_steps)

    def climbed_on(
        self,
        blocks: MemorySource[Copies],
        model: LatentMixture,
        start: Gaussians,
        weights: np.ndarray,
        most_steps: int | None = None,
    ) -> Candidate:
        stopping = replace(self.engine.stopping, gap=gap_for(start))
        if most_steps:
            stopping = replace(stopping, max_iter=min(most_steps, stopping.max_iter))
        rows = LatentRows(blocks, weights)
        return Candidate(
            model, replace(self.engine, stopping=stopping).climb(replace(model, anchor=start), rows, start)[0]
        )

    def blocks(
        self, coordinates: Coordinates, start: Gaussians, rng: np.random.Generator | None
    ) -> MemorySource[Copies]:
        if not len(coordinates.products):
            return self._plain_blocks
        return Completion(coordinates, start, self.n_jobs).blocks(coordinates.padded(self.points), rng)

    def filled(self, straight: Candidate) -> np.ndarray:
        return straight.completion(self.n_jobs).expected(self._plain_blocks)

    def drawn(self, straight: Candidate, rng: np.random.Generator) -> np.ndarray:
        return straight.completion(self.n_jobs).drawn_points(self._plain_blocks, rng)

    @cached_property
    def _plain_blocks(self) -> MemorySource[Copies]:
        return Completion(self.coordinates, self._standard, self.n_jobs).blocks(self.points, None)

    @property
    def _standard(self) -> Gaussians:
        size = len(self.points)
        return Gaussians(np.ones((1, 1)), np.zeros((1, 1, size)), np.eye(size)[None, None])

    def _pooling(self, gaussians: Gaussians, prior_rows: float) -> LatentMixture:
        """The model that shrinks each component's covariance to the mean of these."""
        pooled = np.tensordot(gaussians.weights[0], gaussians.covariances[0], 1)
        floors = np.full(len(pooled), _DISCRETE_FLOOR)
        floors[self.coordinates.bounds[:-1][self.coordinates.supports.has_range]] = _FLOOR
        return LatentMixture(self.coordinates, pooled + np.diag(floors), prior_rows)


def gap_for(gaussians: Gaussians) -> float:
    """How near to its optimum a run must come. Predictions need far less than a reported likelihood does."""
    return _GAP + _GAP_FOR_EACH * gaussians.n_parameters * (gaussians.n_components > 1)


def _from_partition(
    filled: np.ndarray, labels: np.ndarray, weights: np.ndarray, count: int, single: Gaussians
) -> Gaussians:
    members = (labels == np.arange(count)[:, None]) * weights
    totals = members.sum(axis=1)
    means = members @ filled.T / np.maximum(totals, 1e-300)[:, None]
    within = filled - means[labels].T
    pooled = ((within * weights) @ within.T + count * single.covariances[0, 0]) / (totals.sum() + count)
    return Gaussians((totals[None] + 1) / (totals + 1).sum(), means[None], np.tile(pooled, (1, count, 1, 1)))


def _widened(covariances: np.ndarray, size: int) -> np.ndarray:
    """With further coordinates that are unrelated, and of variance 1."""
    widened = np.tile(np.eye(size), (*covariances.shape[:-2], 1, 1))
    widened[..., : covariances.shape[-1], : covariances.shape[-1]] = covariances
    return widened
