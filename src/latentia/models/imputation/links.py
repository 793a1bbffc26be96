"""Links: how one column's cells become latent coordinates, and which values a blank may take.

A Gaussian over the coordinates says how the other columns depend on this one. Bayes' rule turns that round,
with the column's own distribution as the prior. So a value's log weight is its log probability, less the
Gaussian's log density there.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.special import logsumexp

from latentia.core.archive import Document
from latentia.core.domains import Domain, above, non_negative
from latentia.core.section import Section
from latentia.families.columns import Scale

_LEAST_CHANCE = 1e-6  # Of a level in a component. Linear fills can take its mean below zero.
_LITTLE_REST = 0.02
_GRID = np.linspace(0, 1, 129)[1::2]  # Midpoints on which a range's moments are matched.
_GRID_REACH = 7.0  # In the component's standard deviations.
_SLACK = 1e-4  # A ridge, which keeps the tilt finite where no distribution on the values has the moments.
_MOST_NEWTON_STEPS, _SETTLED = 30, 1e-5
_STEP_LENGTHS = 0.2 ** np.arange(6)


class LogWeights(NamedTuple):
    """One column's part of `backends.numba.completion.Weights`."""

    atoms: np.ndarray  # (K, atoms)
    range: np.ndarray | float = 0.0  # (K, 3)


@dataclass(frozen=True, eq=False)
class Categories:
    """Cells are codes of unordered levels."""

    atoms: np.ndarray  # (levels, width): indicators or, for many levels, scores
    shares: np.ndarray  # (levels,) of the observed cells
    has_indicators: ClassVar[bool] = True

    @property
    def values(self) -> np.ndarray:
        return np.arange(len(self.atoms), dtype=float)

    def coordinates(self, cells: np.ndarray) -> np.ndarray:
        """(width, rows)"""
        with_blank = np.vstack([self.atoms, np.full(self.atoms.shape[1], np.nan)])
        return with_blank[np.nan_to_num(cells, nan=-1).astype(int)].T

    def nearest(self, values: np.ndarray) -> np.ndarray:
        return values

    def log_weights(self, means: np.ndarray, covariances: np.ndarray) -> LogWeights:
        """From the coordinates' moments in each component: (K, width) and (K, width, width)."""
        if self.atoms.shape[1] == len(self.atoms) - 1:
            corners = np.c_[self.atoms, np.ones(len(self.atoms))]
            chances = np.maximum(np.c_[means, np.ones(len(means))] @ np.linalg.inv(corners), _LEAST_CHANCE)
            logs = np.log(chances / chances.sum(axis=1, keepdims=True))
            return LogWeights(logs + _half_distances(self.atoms, means, covariances))
        # Scores do not give each level's share of a component, so all have the whole table's.
        mean = self.shares @ self.atoms
        covariance = ((self.atoms - mean).T * self.shares) @ (self.atoms - mean) + 1e-6 * np.eye(len(mean))
        logs = np.log(self.shares) + _half_distances(self.atoms, mean[None], covariance[None])
        return LogWeights(np.repeat(logs, len(means), axis=0))

    def saved(self) -> Document:
        return {"kind": "categories", "coordinates": self.atoms, "shares": self.shares}

    @classmethod
    def restored(cls, saved: Section, n_levels: int) -> Self:
        width = max(saved.numbers("coordinates").size // n_levels, 1)
        atoms = saved.array("coordinates", Domain((n_levels, width)))
        if width == n_levels - 1 and np.linalg.matrix_rank(atoms[1:] - atoms[0]) < width:
            raise saved.refusal("coordinates", "tell the levels apart")
        return cls(atoms, saved.array("shares", above(0, (n_levels,))))


@dataclass(frozen=True, eq=False)
class Numbers:
    """Cells are numbers, or codes of ordered levels.

    The first coordinate is the value on its scale. Each spike, such as zero, has an indicator too. The other
    values are the `levels` or, if there are none, a range.
    """

    scale: Scale | None
    spikes: np.ndarray
    centre: np.ndarray  # (1 + spikes,) and `spread` standardise the coordinates.
    spread: np.ndarray
    levels: np.ndarray  # In order.
    counts: np.ndarray  # Of their cells.
    limits: np.ndarray  # The range's low and high ends, and then those for a row that lies beyond them.
    step: float  # Of the grid that the range's values lie on, or 0.

    @property
    def has_range(self) -> bool:
        return not len(self.levels)

    @property
    def has_indicators(self) -> bool:
        return len(self.spikes) > 0 or len(self.levels) == 2

    @cached_property
    def values(self) -> np.ndarray:
        return np.r_[self.spikes, [0.0] if self.has_range else self.levels]

    @cached_property
    def atoms(self) -> np.ndarray:
        atoms = self.coordinates(self.values).T
        if self.has_range:
            atoms[-1] = np.r_[0, -self.centre[1:] / self.spread[1:]]
        return atoms

    def coordinates(self, cells: np.ndarray) -> np.ndarray:
        """(1 + spikes, rows)"""
        coordinates = np.empty((len(self.centre), len(cells)))
        coordinates[0] = self.scale.onto(cells) if self.scale else cells
        for place, spike in enumerate(self.spikes, 1):
            # A table of float32 holds the nearest that it can.
            is_at = (cells == spike) | (cells == np.float32(spike))
            coordinates[place] = np.where(np.isnan(cells), np.nan, is_at)
        coordinates -= self.centre[:, None]
        return coordinates / self.spread[:, None]

    def value_at(self, first: np.ndarray) -> np.ndarray:
        """Of the first coordinate, within the observed range."""
        scaled = first.clip(*self.coordinate_limits[:2]) * self.spread[0] + self.centre[0]
        return self.scale.back(scaled) if self.scale else scaled

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The possible values that are nearest."""
        if self.has_range:
            found = on_grid(values, self.step).clip(*self.limits[2:])
        else:
            found = self.levels[np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, values)]
        for spike in self.spikes:
            found = np.where(np.abs(values - spike) <= np.abs(values - found), spike, found)
        return found

    @property
    def ends(self) -> np.ndarray:
        """The least and the greatest possible value."""
        return np.sort(np.r_[self.spikes, self.limits[2:] if self.has_range else self.levels])[[0, -1]]

    @cached_property
    def coordinate_limits(self) -> np.ndarray:
        """Half a step wider than the `limits`, so that rounding gives the end values their share."""
        return self.coordinates(self.limits + self.step * np.array([-0.5, 0.5, -0.5, 0.5]))[0]

    def log_weights(self, means: np.ndarray, covariances: np.ndarray) -> LogWeights:
        """The rest, beside the spikes, get the component's mean and variance, by tilting the distribution of
        the observed levels, or a flat one over the range."""
        atoms, n_spikes = self.atoms, len(self.spikes)
        chances = (means[:, 1:] * self.spread[1:] + self.centre[1:]).clip(_LEAST_CHANCE, 1)
        rest, mean, variance = self._rest(chances, means[:, 0], covariances[:, 0, 0])
        if n_spikes:
            # Where the spikes have nearly all of a component, its moments say little of the rest.
            _, overall_mean, overall_variance = self._rest(self.centre[None, 1:], np.zeros(1), np.ones(1))
            trust = rest**2 / (rest**2 + _LITTLE_REST**2)
            mean, variance = (
                trust * own + (1 - trust) * overall
                for own, overall in ((mean, overall_mean), (variance, overall_variance))
            )
        deviation = np.sqrt(variance)
        logs = _half_distances(atoms, means, covariances)
        logs[:, :n_spikes] += np.log(chances / rest[:, None])
        if not self.has_range:
            points = atoms[n_spikes:, 0]
            units = (points - mean.clip(points[0], points[-1])[:, None]) / deviation[:, None]
            log_base = np.log(self.counts)
            slope, curvature, level = _tilt(units, log_base)
            logs[:, n_spikes:] += log_base + (level + units.T * (slope - curvature * units.T / 2)).T
            return LogWeights(logs)

        low, high = self.coordinate_limits[:2]
        mean = mean.clip(low, high)
        start, stop = (((end - mean) / deviation).clip(-_GRID_REACH, _GRID_REACH) for end in (low, high))
        spacing = np.maximum(stop - start, 1e-9) / len(_GRID)
        units = start[:, None] + _GRID * (stop - start)[:, None]
        slope, curvature, level = _tilt(units, np.zeros(len(_GRID)))
        # The kernel takes the range's log weight as a parabola around `mean`.
        at_mean = np.tile(atoms[-1], (len(means), 1))
        at_mean[:, 0] = mean
        precisions = np.linalg.inv(covariances)
        pulls = np.einsum("kij,kj->ki", precisions, at_mean - means)
        logs[:, -1] = level - np.log(spacing * deviation) + np.vecdot(pulls, at_mean - means) / 2
        parabola = np.c_[
            mean, slope / deviation + pulls[:, 0], curvature / deviation**2 - precisions[:, 0, 0]
        ]
        return LogWeights(logs, parabola)

    def _rest(
        self, chances: np.ndarray, mean: np.ndarray, variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The share, mean and variance of the first coordinate without the spikes, which have `chances`."""
        share, offsets = (
            np.maximum(1 - chances.sum(axis=1), _LEAST_CHANCE),
            self.atoms[: len(self.spikes), 0] - mean[:, None],
        )
        shift = -(chances * offsets).sum(axis=1) / share
        left = (variance - (chances * offsets**2).sum(axis=1)) / share - shift**2
        return share, mean + shift, np.maximum(left, 1e-3 * variance)

    def saved(self) -> Document:
        arrays = ("spikes", "centre", "spread", "levels", "counts", "limits")
        scale = None if self.scale is None else self.scale._asdict()
        return {"kind": "numbers", "scale": scale, "step": self.step} | {
            name: getattr(self, name) for name in arrays
        }

    @classmethod
    def restored(cls, saved: Section, n_levels: int | None) -> Self:
        """`n_levels` is that of a coded column."""
        n_spikes, n_values = len(saved.vector("spikes")), len(saved.vector("levels"))
        link = cls(
            Scale.restored(saved.section("scale")) if saved.has("scale") else None,
            saved.array("spikes", Domain((n_spikes,))),
            saved.array("centre", Domain((1 + n_spikes,))),
            saved.array("spread", above(0, (1 + n_spikes,))),
            saved.array("levels", Domain((n_values,), "be in order", lambda own: (np.diff(own) > 0).all())),
            saved.array("counts", above(0, (n_values,))),
            saved.array(
                "limits", Domain((4,), "be in order", lambda own: (np.diff(own[[2, 0, 1, 3]]) >= 0).all())
            ),
            float(saved.array("step", non_negative(()))),
        )
        if n_levels and (link.has_range or not np.isin(link.values, np.arange(n_levels)).all()):
            raise saved.refusal("levels", "be codes of the column's levels")
        return link


Link: TypeAlias = Categories | Numbers


def on_grid(values: np.ndarray, step: float) -> np.ndarray:
    if not step:
        return values
    # Dividing by 100 gives the float that 0.07 is read as, and multiplying by 0.01 may not.
    return (
        np.rint(values / step) * step + 0.0 if step >= 1 else np.rint(values / step) / round(1 / step) + 0.0
    )


def _half_distances(atoms: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """(K, atoms): half of each squared Mahalanobis distance."""
    deviations = atoms - means[:, None]
    return np.vecdot(deviations @ np.linalg.inv(covariances), deviations) / 2


def _tilt(units: np.ndarray, log_base: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For points u (K, points): the a, b and c for which base x exp(c + a u - b u^2 / 2) is a distribution
    of mean 0 and variance 1. With b below 0 its tails would rise, so the variance may be less."""
    moments, every = np.stack([units, (1 - units**2) / 2], axis=1), np.arange(len(units))

    def best_of(tilts: np.ndarray) -> np.ndarray:
        """Of some for each (K, tried, 2), by the convex function whose gradient is the moments' error."""
        totals = np.logaddexp.reduce(log_base + tilts @ moments, axis=2)
        return tilts[every, (totals + _SLACK * (tilts**2).sum(axis=2) / 2).argmin(axis=1)]

    tilts = best_of(np.tile([[0.0, 0.0], [0.0, 1.0]], (len(units), 1, 1)))
    for _ in range(_MOST_NEWTON_STEPS):
        logs = log_base + (tilts[:, None] @ moments)[:, 0]
        chances = np.exp(logs - logs.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        errors = np.vecdot(moments, chances[:, None])
        hessians = (moments * chances[:, None]) @ moments.mT - errors[:, None] * errors[:, :, None]
        gradients = errors + _SLACK * tilts
        is_held = (tilts[:, 1] <= 0) & (gradients[:, 1] > 0)
        gradients[is_held, 1] = hessians[is_held, 0, 1] = hessians[is_held, 1, 0] = 0
        steps = np.linalg.solve(hessians + _SLACK * np.eye(2), gradients[..., None])[..., 0]
        if np.abs(np.vecdot(steps, gradients)).max() < _SETTLED:
            break
        tilts = best_of(np.maximum(tilts[:, None] - _STEP_LENGTHS[:, None] * steps[:, None], [-np.inf, 0]))
    slope, curvature = tilts.T
    return slope, curvature, -logsumexp(log_base + (units.T * (slope - curvature * units.T / 2)).T, axis=1)
