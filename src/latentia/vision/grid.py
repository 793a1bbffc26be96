"""An image as a hidden Markov random field: from its pixels' log densities to coherent labels."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import ceil, sqrt

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.backends.numba.potts import most_believed
from latentia.core.block import Block
from latentia.core.sources import MemorySource
from latentia.core.threads import map_threads
from latentia.engine.loop import Engine
from latentia.engine.state import Run, State
from latentia.engine.stopping import Stopping
from latentia.families.columns import Columns
from latentia.families.gaussian.family import Gaussian
from latentia.families.resolution import Resolution
from latentia.models.emissions import Emissions
from latentia.models.latents.potts import Lattice, PottsModel, PottsParameters, PottsStatistics

ColourDensity = Callable[[np.ndarray], np.ndarray]  # From colours (channels, n) to log densities (K, n).
Window = tuple[slice, slice]

_TILE, _HALO = 512, 32  # Multiples of 2 ** (LEVELS + 1), so that all tiles' blocks and sweeps line up.
_CHUNK = 8192
_SKETCH_PIXELS = 2**16
_FINEST = 0.001  # No region is narrower than this share of the whole image's spread,
_QUIETEST = 0.25  # or than this share of the usual difference between neighbours.
_TOLERANCE = 1e-3  # The share of the pixels that may still change regions in a step.
_RUNS = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True, eq=False)
class PixelGrid(Lattice):
    pixels: np.ndarray  # (height, width, channels)

    def __getitem__(self, window: tuple[slice | np.ndarray, ...]) -> "PixelGrid":
        return PixelGrid(self.present[window], self.smoothness, self.pixels[window])

    @cached_property
    def colours(self) -> np.ndarray:
        """The present pixels, as float64 (channels, n)."""
        return np.ascontiguousarray(self.pixels[self.present].T, float)

    @cached_property
    def ridge(self) -> float:
        """A variance to add to every region's, since flat and saturated areas have none."""
        step = Resolution.of(self.colours, np.ones(self.colours.shape[1]))
        spread = sqrt(self.colours.var(axis=1).mean())
        # The gap between a drawing's few colours is no rounding.
        rounding = min(step.step.max() / 2, spread / 10)
        # Without a floor that follows the noise, the pixels that it clips would form regions of their own.
        noise = np.median(np.abs(np.diff(self.colours))) if spread else 0.0
        return float(max(rounding, _FINEST * spread, _QUIETEST * noise)) ** 2 or 1.0

    def dithered(self, colours: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """With a trace of noise, since a mixture cannot have more components than distinct rows."""
        return rng.normal(colours, sqrt(self.ridge) / 10)

    def problem(self, n_regions: int, block: Block, n_mix: int = 1) -> tuple[PottsModel, Dataset]:
        """Gaussian colours on this lattice. `block` holds `colours`, then any labelled ones."""
        size = len(self.colours)
        columns = Columns(np.arange(size), ("",) * size, (None,) * size)
        emissions = Emissions((Gaussian("full", ridge=self.ridge).bind(columns, block),))
        data = Dataset(MemorySource([block]), block.n_rows, block.n_rows, block.missing_columns(), block)
        return PottsModel(emissions, n_regions, lattice=self, n_mix=n_mix), data

    def sketch_window(self) -> Window:
        """Every so many rows and columns. Unlike averages, these pixels have the image's own distribution."""
        stride = ceil(sqrt(np.count_nonzero(self.present) / _SKETCH_PIXELS))
        top, left = divmod(int(self.present.argmax()), self.present.shape[1])
        return slice(top % stride, None, stride), slice(left % stride, None, stride)

    def sample(self) -> "PixelGrid":
        """As many pixels as the sketch, in the smallest patches that keep neighbours alike."""
        window = self.sketch_window()
        samples, stride = [self[window]], window[0].step
        for run in _RUNS[1:] if stride > 1 else ():
            rows, columns = (
                np.flatnonzero(np.arange(size) // run % stride == 0) for size in self.present.shape
            )
            if (patches := self[np.ix_(rows, columns)]).present.sum() > _SKETCH_PIXELS / 8:
                samples.append(patches)
        coherences = np.array([sample._coherence() for sample in samples])
        return samples[np.argmax(coherences >= 0.9 * coherences.max())]

    def evidence_of(self, density: ColourDensity) -> np.ndarray:
        """Bounded log densities, (K, height, width)."""
        planes = np.moveaxis(self.pixels, 2, 0).reshape(self.pixels.shape[2], -1)
        present, pieces = self.present.flatten(), []
        for start in range(0, len(present), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            values = np.array(planes[:, chunk], float, order="C")
            values[:, ~present[chunk]] = 0
            pieces.append(self.evidence(density(values), present[chunk]))
        return np.concatenate(pieces, axis=1).reshape(-1, *self.present.shape)

    def labels(self, evidence_in: Callable[[Window], np.ndarray], n_jobs: int | None) -> np.ndarray:
        """Each pixel's most probable label, or -1 if it is absent. Tiles bound the memory that this takes."""
        labels = np.empty(self.present.shape, np.int16)

        def label(corner: tuple[int, int]) -> None:
            y, x = corner
            top, left = max(y - _HALO, 0), max(x - _HALO, 0)
            beliefs = self.beliefs(evidence_in(np.s_[top : y + _TILE + _HALO, left : x + _TILE + _HALO]))
            found = np.empty(beliefs.shape[1:], np.int16)
            most_believed(beliefs, found)
            labels[y : y + _TILE, x : x + _TILE] = found[y - top :, x - left :][:_TILE, :_TILE]

        height, width = self.present.shape
        corners = list(product(range(0, height, _TILE), range(0, width, _TILE)))
        deque(map_threads(label, corners, n_jobs), maxlen=0)
        labels[~self.present] = -1
        return labels

    def _coherence(self) -> float:
        """The correlation between neighbours."""
        centred = np.zeros(self.pixels.shape)
        centred[self.present] = self.colours.T - self.colours.mean(axis=1)
        products = np.sum(centred[1:] * centred[:-1]) + np.sum(centred[:, 1:] * centred[:, :-1])
        return float(products / (2 * np.sum(centred**2) or 1))


def settle(
    model: PottsModel,
    data: Dataset,
    start: PottsParameters | State[PottsParameters, PottsStatistics],
    max_steps: int,
) -> Run[PottsParameters, PottsStatistics]:
    """Textbook EM, until next to no pixel changes regions."""
    return Engine(Stopping(tol=0, param_tol=_TOLERANCE, max_iter=max_steps), accelerate=False).climb(
        model, data, start
    )[0]
