"""Fitting one candidate: a single Gaussian, or a mixture that starts from it, with or without terms."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latentia.backends.numba import kmeans
from latentia.core.sources import MemorySource
from latentia.core.statistics import Moments
from latentia.engine.loop import Engine
from latentia.engine.state import Run
from latentia.fitting.imputation.ridge import ridge_target
from latentia.models.imputation.completion import N_COPIES, Completion
from latentia.models.imputation.coordinates import Coordinates
from latentia.models.imputation.latent import Copies, Gaussians, LatentMixture, LatentRows
from latentia.models.imputation.links import Numbers

LEAST_RIDGE = 0.01  # In rows. It keeps exact relations nearly so.
TRIAL_COPIES = 8  # Enough to tell whether terms help.

_PRIOR_ROWS, _PRIOR_ROWS_FOR_EACH = 10.0, 1.0  # Of the pooled covariance in a component; and by coordinate.
_DISCRETE_FLOOR, _FLOOR = 0.05, 1e-10
_KEPT_PRIOR = 0.01  # Of the prior without terms, which keeps that with them positive definite.
_FIRST_STEPS = 4  # After which the prior is set. A start's hard partition understates the covariance.
_FEWEST_ROWS, _DISCOUNT = 15, 5  # A smaller component keeps this power of its part of them as its weight.
_LLOYD_STEPS, _SEEDS_TRIED = 5, 3
_FARTHEST = 3.0  # For k-means. A rare level's indicator would otherwise take a component.
_GAP, _GAP_FOR_EACH = 10.0, 2.0  # And for each parameter of a mixture. The engine stops well inside this.


class Candidate(NamedTuple):
    model: LatentMixture
    run: Run[Gaussians, Moments]
    n_rows: int

    @property
    def parameters(self) -> Gaussians:
        """A component of a few rows holds outliers. It should fill only rows that no other will have."""
        own = self.run.parameters
        fewest = min(_FEWEST_ROWS / self.n_rows, own.weights.max())
        weights = own.weights * np.minimum(own.weights / fewest, 1) ** _DISCOUNT
        return replace(own, weights=weights / weights.sum())

    def completion(self, n_jobs: int | None) -> Completion:
        return Completion(self.model.coordinates, self.parameters, n_jobs)


@dataclass(frozen=True, eq=False)
class Fitter:
    """Fits to one table's points (D, rows), under any weights of the rows."""

    coordinates: Coordinates  # Without terms.
    points: np.ndarray
    engine: Engine
    n_jobs: int | None

    def single(self, ridge: float, weights: np.ndarray, last: Candidate | None = None) -> Candidate:
        """One Gaussian, with a prior of `ridge` rows. It goes on from the `last`, which had more."""
        if last:
            return self.climbed(
                self._blocks, replace(last.model, prior_rows=ridge), last.run.parameters, weights
            )
        target = np.eye(len(self.points)) if ridge == LEAST_RIDGE else ridge_target(self.points, weights)
        return self.climbed(
            self._blocks, LatentMixture(self.coordinates, target, ridge), _centred(target), weights
        )

    def mixture(
        self, single: Candidate, count: int, weights: np.ndarray, rng: np.random.Generator, n_starts: int
    ) -> Candidate:
        rows = np.flatnonzero(weights)
        filled = self.filled(single)[:, rows]
        places, uniforms = (
            np.ascontiguousarray(filled.clip(-_FARTHEST, _FARTHEST)),
            rng.random((n_starts, count, _SEEDS_TRIED)),
        )
        prior_rows = _PRIOR_ROWS + _PRIOR_ROWS_FOR_EACH * len(filled) + single.model.prior_rows
        found = []
        for labels in kmeans.partition(places, weights[rows], uniforms, _LLOYD_STEPS):
            start = _from_partition(filled, labels, weights[rows], count, single.run.parameters)
            model = LatentMixture(self.coordinates, start.covariances[0, 0], prior_rows)
            first = self.climbed(self._blocks, model, start, weights, _FIRST_STEPS).run
            model = replace(model, prior_covariance=self._prior_covariance(first.statistics, single.model))
            found.append(self.climbed(self._blocks, model, first.parameters, weights))
        return max(found, key=lambda own: own.run.rank)

    def with_terms(
        self, straight: Candidate, terms: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> Candidate:
        own, coordinates = straight.run.parameters, replace(self.coordinates, terms=terms)
        means = np.pad(own.means, [(0, 0), (0, 0), (0, len(coordinates.products))])
        start = Gaussians(own.weights, means, _widened(own.covariances, coordinates.size))
        prior = _widened(straight.model.prior_covariance, coordinates.size)
        model = LatentMixture(coordinates, prior, straight.model.prior_rows)
        blocks = self.blocks(coordinates, start, rng, TRIAL_COPIES)
        if own.n_components > 1:
            moments = model.expect(start, LatentRows(blocks, weights))[1]
            model = replace(
                model, prior_covariance=_pooled(moments) + _floors(coordinates) + _KEPT_PRIOR * prior
            )
        return self.climbed(blocks, model, start, weights)

    def blocks(
        self,
        coordinates: Coordinates,
        start: Gaussians,
        rng: np.random.Generator | None,
        n_copies: int = N_COPIES,
    ) -> MemorySource[Copies]:
        """The rows for a model that climbs from `start`."""
        if not len(coordinates.terms):
            return self._blocks
        return Completion(coordinates, start, self.n_jobs).blocks(
            coordinates.padded(self.points), rng, n_copies
        )

    def climbed(
        self,
        blocks: MemorySource[Copies],
        model: LatentMixture,
        start: Gaussians,
        weights: np.ndarray,
        most_steps: int | None = None,
    ) -> Candidate:
        """Fills need a run to come far less near to its optimum than a reported likelihood does."""
        stopping = replace(
            self.engine.stopping, gap=_GAP + _GAP_FOR_EACH * start.n_parameters * (start.n_components > 1)
        )
        if most_steps:
            stopping = replace(stopping, max_iter=min(most_steps, stopping.max_iter))
        engine = replace(self.engine, stopping=stopping)
        run = engine.climb(replace(model, anchor=start), LatentRows(blocks, weights), start)[0]
        return Candidate(model, run, int(np.count_nonzero(weights)))

    def filled(self, straight: Candidate) -> np.ndarray:
        """The points, with conditional means in their blanks."""
        return straight.completion(self.n_jobs).expected(self._blocks)[0]

    def drawn(self, straight: Candidate, rng: np.random.Generator) -> np.ndarray:
        """The points, with draws in their blanks."""
        return straight.completion(self.n_jobs).drawn_points(self._blocks, rng)

    @cached_property
    def _blocks(self) -> MemorySource[Copies]:
        return Completion(self.coordinates, _centred(np.eye(len(self.points))), self.n_jobs).blocks(
            self.points, None
        )

    def _prior_covariance(self, moments: Moments, single: LatentMixture) -> np.ndarray:
        """The mean of the components', with any ridge that one Gaussian needed."""
        ridge = single.prior_rows - LEAST_RIDGE
        share = ridge / (ridge + moments.weight.sum())
        return (1 - share) * _pooled(moments) + share * single.prior_covariance + _floors(self.coordinates)


def _centred(covariance: np.ndarray) -> Gaussians:
    return Gaussians(np.ones((1, 1)), np.zeros((1, 1, len(covariance))), covariance[None, None])


def _pooled(moments: Moments) -> np.ndarray:
    return np.tensordot(moments.weight[0] / moments.weight.sum(), moments.covariance[0], 1)


def _floors(coordinates: Coordinates) -> np.ndarray:
    """For the prior's covariance, as a component may hold only one level or one rounded value."""
    floors = np.full(coordinates.size, _DISCRETE_FLOOR)
    for first, link in zip(coordinates.bounds, coordinates.links, strict=False):
        if isinstance(link, Numbers) and link.has_range:
            floors[first] = _FLOOR + (0 if link.scale else (link.step / link.spread[0]) ** 2 / 12)
    return np.diag(floors)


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
