"""One Gaussian for each region, fitted by EM with a mean-field E-step.

Where regions overlap in colour, the histogram does not tell them apart, and only their places do. So the
search starts from too many clusters of the blurred image, and merges them one pair at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from latentia.backends.dataset import Dataset
from latentia.backends.numba.backend import evaluate
from latentia.core.block import Block
from latentia.core.statistics import merge
from latentia.core.trees import take
from latentia.engine.state import State
from latentia.estimators.gaussian_mixture import GaussianMixture
from latentia.models.emissions import ByFamily
from latentia.models.latents.potts import PottsModel, PottsParameters, PottsStatistics
from latentia.vision.grid import ColourDensity, PixelGrid, settle

_SPARE = 5  # Clusters beyond those asked for, so that small regions get one too.
_BLUR = 3
_STEPS_PER_MERGE, _MAX_STEPS = 3, 100
_BORDER_PRICE = 0.15  # In nats, for each pair of unlike neighbours.
_CHANCE_PER_PIXEL, _CHANCE_PER_CHANNEL = 0.004, 30  # In nats: what a region can gain by fitting noise.
_WORTHWHILE = 0.04  # In a photo, a region must add this share of what all regions explain.
_NONE_MISSING = np.zeros(3, bool)


def density_of(mixture: GaussianMixture, smoothness: float) -> ColourDensity:
    """With neighbours, as in `PottsModel`, the mixing weights play no part."""
    model, parameters = mixture.model_.model, mixture.model_.parameters
    offsets = np.zeros(parameters.weights.shape) if smoothness else model.log_weights(parameters)
    densities = model.emissions.densities(parameters.emissions, _NONE_MISSING, offsets)
    return lambda colours: evaluate(Block(colours), densities)[0][0]


def fit_palette(grid: PixelGrid, counts: list[int], rng: np.random.Generator) -> tuple[GaussianMixture, bool]:
    """The regions' mixture, from dark to light, and whether it converged.

    It has one of `counts` components, or fewer if some are empty.
    """
    if not grid.smoothness:
        plain = GaussianMixture(counts, reg_covar=grid.ridge, tol=1e-4, n_init=1, random_state=rng, n_jobs=1)
        return plain.fit(grid.dithered(grid.colours.T, rng)), plain.converged_
    found = {own.count: own for own in _descent(grid, max(counts) + _SPARE, min(counts), rng)}
    scores = {count: found[count].score() for count in counts if count in found}
    chance = _CHANCE_PER_PIXEL + _CHANCE_PER_CHANNEL * len(grid.colours) / grid.colours.shape[1]
    regions = found[_choose(scores, chance) if scores else max(found)].improved(_MAX_STEPS)

    own, masses = take(regions.parameters.emissions[0], 0), regions.statistics.counts[0]
    kept = np.unique(regions.statistics.beliefs[0].argmax(axis=0))
    kept = kept[np.argsort(own.means[kept].sum(axis=1), kind="stable")]
    shares = masses[kept] / masses[kept].sum()
    return GaussianMixture.from_parameters(shares, own.means[kept], own.covariances[kept]), regions.converged


def _choose(scores: dict[int, float], chance: float) -> int:
    """Where the score levels off. A photo's never does, so there it is where the returns have diminished."""

    def best(price: float) -> int:
        return max(scores, key=lambda count: scores[count] - price * count)

    count = best(chance)
    if count < max(scores) - 1:
        return count
    return best(max(chance, _WORTHWHILE * (max(scores.values()) - min(scores.values()))))


@dataclass(frozen=True)
class _Regions:
    """Beliefs with their statistics, and the parameters that those give."""

    model: PottsModel
    data: Dataset
    statistics: PottsStatistics
    parameters: PottsParameters
    converged: bool = False

    @classmethod
    def of(cls, model: PottsModel, data: Dataset, beliefs: np.ndarray, near: ByFamily) -> "_Regions":
        """For `beliefs` (K, pixels). Sums are taken around the `near` parameters."""
        model, previous = (
            replace(model, n_components=len(beliefs)),
            PottsParameters(np.ones((1, len(beliefs), 1)), near),
        )
        densities = model.densities(previous, data.missing)
        statistics = model.statistics_of(
            densities, evaluate(data.block, densities)[1](beliefs[None]), beliefs[None]
        )
        return cls(model, data, statistics, model.maximize(statistics, previous))

    @property
    def count(self) -> int:
        return self.model.n_components

    def improved(self, max_steps: int) -> "_Regions":
        start = State.begin(self.parameters, np.zeros(1), self.statistics)
        run = settle(self.model, self.data, start, max_steps)
        statistics = run.statistics
        parameters = self.model.maximize(statistics, run.parameters)
        return _Regions(self.model, self.data, statistics, parameters, run.converged)

    def score(self) -> float:
        """Q less the price of the borders, for each pixel."""
        misfit = _misfits(self.statistics.emissions, self.parameters.emissions).sum()
        return float(-(misfit + np.triu(self._border_prices(), 1).sum()) / self.data.n_rows)

    def merged(self) -> "_Regions":
        """With the two regions that it costs least to join as one."""
        emissions, statistics, parameters = (
            self.model.emissions,
            self.statistics.emissions,
            self.parameters.emissions,
        )
        first, second = np.triu_indices(self.count, 1)
        pooled = merge(*(emissions.of_components(statistics, side, self.count) for side in (first, second)))
        together = _misfits(
            pooled, emissions.maximize(pooled, emissions.of_components(parameters, first, self.count))
        )
        apart = _misfits(statistics, parameters)
        pair = np.argmin(together - apart[first] - apart[second] - self._border_prices()[first, second])
        beliefs, kept = self.statistics.beliefs[0].copy(), np.delete(np.arange(self.count), second[pair])
        beliefs[first[pair]] += beliefs[second[pair]]
        return self.of(
            self.model, self.data, beliefs[kept], emissions.of_components(parameters, kept, self.count)
        )

    def _border_prices(self) -> np.ndarray:
        """(K, K): for the border between each two regions."""
        size, lattice = self.count + 1, self.model.lattice
        labels = np.full(lattice.present.shape, size - 1)
        labels[lattice.present] = self.statistics.beliefs[0].argmax(axis=0)
        pairs = np.append(size * labels[1:] + labels[:-1], size * labels[:, 1:] + labels[:, :-1])
        lengths = np.bincount(pairs, minlength=size * size).reshape(size, size)[:-1, :-1]
        return _BORDER_PRICE * min(lattice.smoothness, 1) * (lengths + lengths.T)


def _descent(grid: PixelGrid, most: int, fewest: int, rng: np.random.Generator) -> Iterator[_Regions]:
    beliefs = _clusters(grid, most, rng)
    model, data = grid.problem(len(beliefs), Block(grid.colours))
    regions = _Regions.of(model, data, beliefs, model.emissions.start(data.block, beliefs[None]))
    while True:
        yield (regions := regions.improved(_STEPS_PER_MERGE))
        if regions.count <= fewest:
            return
        regions = regions.merged()


def _clusters(grid: PixelGrid, count: int, rng: np.random.Generator) -> np.ndarray:
    """A partition (K, pixels) of the blurred image's colours."""
    n_pixels = grid.colours.shape[1]
    planes = grid.spread_out(np.vstack([grid.colours, np.ones(n_pixels)]))
    sums = ndimage.uniform_filter(planes, _BLUR, axes=(1, 2))[:, grid.present]
    blurred = grid.dithered((sums[:-1] / sums[-1]).T, rng)
    if not np.ptp(grid.colours, axis=1).any():
        return np.ones((1, n_pixels))
    options: dict[str, Any] = {"covariance_type": "EII", "reg_covar": grid.ridge, "n_jobs": 1}
    clusters = GaussianMixture(min(count, n_pixels), n_init=1, max_iter=5, tol=0, random_state=rng, **options)
    labels = clusters.fit_predict(blurred)
    return (labels == np.unique(labels)[:, None]).astype(float)


def _misfits(statistics: ByFamily, parameters: ByFamily) -> np.ndarray:
    """Each region's -Q after an M-step, up to a constant for each pixel."""
    return statistics[0].weight[0] * np.linalg.slogdet(parameters[0].covariances[0])[1] / 2
