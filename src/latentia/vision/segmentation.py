"""Image segmentation: a Gaussian mixture of the pixels, with a Potts prior that keeps regions coherent."""

from __future__ import annotations  # help() then shows the types' short names.

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.documentation import documented
from latentia.core.errors import FitWarning, InputError
from latentia.core.files import FilePath
from latentia.core.threads import map_threads, serial_blas
from latentia.core.types import Counts, Seed
from latentia.engine import settings
from latentia.estimators.gaussian_mixture import GaussianMixture
from latentia.vision.cutout import cut_out, known_sides
from latentia.vision.grid import PixelGrid
from latentia.vision.images import read_image, read_scribbles, split_alpha
from latentia.vision.palette import density_of, fit_palette

_ARGUMENTS = """
image : path, or array of shape (height, width) or (height, width, channels)
    In any units, with 1 to 4 channels: grey or colour, then alpha.
n_components : int, range, "auto" or GaussianMixture
    A number of regions up to 64, several to choose from, "auto" for 1 to 10, or a fitted mixture to
    apply as it is. With a box or scribbles, it is the number of colours on each side.
smoothness : float
    What each of a pixel's eight neighbours adds to the log odds of its own label. 0 gives a plain
    mixture.
box : (left, top, width, height)
    Around an object. The labels are then 1 on it and 0 elsewhere.
scribbles : path, or array of shape (height, width)
    The same from strokes: 1 for foreground, 0 for background and -1 for unknown, or a picture with
    strokes of pure green and pure red.
"""

_SETUP = """
>>> import numpy as np
>>> from latentia import vision
>>> image = np.random.default_rng(0).normal(50, 5, (40, 60))
>>> image[10:30, 20:50] += 100
"""

MAX_REGIONS = 64

_AUTO_COUNTS = range(1, 11)
_COLOURS_PER_SIDE = 5
_STRIP_PIXELS = 2**18


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What `segmentation_of` found.

    Attributes
    ----------
    labels : ndarray of int, of shape (height, width)
        Each pixel's region, or -1 where it is transparent or NaN.
    image : ndarray
        The pixels that were given or read.
    mixtures : tuple of GaussianMixture
        One for all regions, or the background's and the foreground's.
    converged : bool
        Whether the pixels had stopped changing regions.
    log_likelihood : float
        Of all present pixels under the mixture, without the spatial prior.
    shares : ndarray of shape (n_regions,)
        Of the present pixels.
    colours : ndarray of shape (n_regions, channels)
        Each region's mean, or NaN if it is empty.
    notes : tuple of str
        What `segment` would have warned of.

    Examples
    --------
    >>> import numpy as np
    >>> from latentia import vision
    >>> found = vision.segmentation_of(np.tile([10] * 30 + [200] * 10, (40, 1)), 2)
    >>> found.shares.tolist(), found.is_mask
    ([0.75, 0.25], False)
    """

    labels: np.ndarray
    image: np.ndarray
    mixtures: tuple[GaussianMixture, ...]
    converged: bool
    log_likelihood: float
    shares: np.ndarray
    colours: np.ndarray
    notes: tuple[str, ...]

    @property
    def is_mask(self) -> bool:
        """Whether a box or scribbles made the labels 1 for foreground and 0 for background."""
        return len(self.mixtures) == 2


@documented(_ARGUMENTS, setup=_SETUP)
def segment(
    image: ArrayLike | FilePath,
    n_components: Counts | GaussianMixture = "auto",
    *,
    smoothness: float = 1.0,
    box: Sequence[int] | None = None,
    scribbles: ArrayLike | FilePath | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Label each pixel with its region, from 0 for the darkest. Transparent and NaN pixels get -1.

    Returns
    -------
    ndarray of int, of shape (height, width)

    Examples
    --------
    >>> np.bincount(vision.segment(image).ravel()).tolist()
    [1800, 600]
    >>> int(vision.segment(image, box=(15, 5, 40, 30)).sum())
    600
    """
    grid = _grid(_loaded(image), smoothness)
    labels, _, _, notes = _label(grid, n_components, box, scribbles, random_state, n_jobs)
    for note in notes:
        warnings.warn(note, FitWarning, stacklevel=2)
    return labels


@documented(_ARGUMENTS, setup=_SETUP)
def segmentation_of(
    image: ArrayLike | FilePath,
    n_components: Counts | GaussianMixture = "auto",
    *,
    smoothness: float = 1.0,
    box: Sequence[int] | None = None,
    scribbles: ArrayLike | FilePath | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Segmentation:
    """As `segment`, with the fitted mixture and a description of each region. Notes replace warnings.

    Returns
    -------
    Segmentation
        `labels`, `shares`, `colours`, `mixtures`, `log_likelihood`, `converged` and `notes`.

    Examples
    --------
    >>> vision.segmentation_of(image, 2).colours.round().tolist()
    [[50.0], [150.0]]
    """
    grid = _grid(pixels := _loaded(image), smoothness)
    labels, mixtures, converged, notes = _label(grid, n_components, box, scribbles, random_state, n_jobs)
    n_regions = mixtures[0].n_components_ if len(mixtures) == 1 else 2
    counts = np.array([np.count_nonzero(labels == k) for k in range(n_regions)])
    shares = counts / counts.sum()
    with np.errstate(divide="ignore"):
        log_priors = np.log([[1.0]] if len(mixtures) == 1 else shares[:, None])

    def totals(rows: slice) -> tuple[float, np.ndarray]:
        strip = grid[rows, :]
        scores = np.array([mixture.score_samples(strip.colours.T) for mixture in mixtures])
        sums = [np.bincount(labels[rows][strip.present], plane, n_regions) for plane in strip.colours]
        return float(np.logaddexp.reduce(scores + log_priors).sum()), np.transpose(sums)

    height = -(-_STRIP_PIXELS // labels.shape[1])
    strips = [slice(top, top + height) for top in range(0, len(labels), height)]
    strips = [rows for rows in strips if grid.present[rows].any()]
    scores, sums = zip(*map_threads(totals, strips, n_jobs), strict=True)
    colours = np.sum(sums, axis=0) / np.where(counts, counts, np.nan)[:, None]
    return Segmentation(
        labels, pixels, tuple(mixtures), converged, sum(scores), shares, colours, tuple(notes)
    )


def _loaded(image: ArrayLike | FilePath) -> np.ndarray:
    return read_image(image) if isinstance(image, str | os.PathLike) else np.asarray(image)


def _grid(image: np.ndarray, smoothness: float) -> PixelGrid:
    if not 0 <= settings.number("smoothness", smoothness) <= 100:
        raise InputError(f"smoothness must be from 0 to 100, not {smoothness}")
    pixels, present = split_alpha(image)
    if not present.any():
        raise InputError("Every pixel of the image is transparent or NaN")
    return PixelGrid(present, float(smoothness), pixels)


def _label(
    grid: PixelGrid,
    n_components: Counts | GaussianMixture,
    box: Sequence[int] | None,
    scribbles: ArrayLike | FilePath | None,
    random_state: Seed,
    n_jobs: int | None,
) -> tuple[np.ndarray, list[GaussianMixture], bool, list[str]]:
    guided, rng, notes = box is not None or scribbles is not None, settings.generator_from(random_state), []
    # The inner fits are cut short on purpose, and what they have to say is not about the result.
    with serial_blas(), warnings.catch_warnings(action="ignore", category=UserWarning):
        if hasattr(n_components, "fit"):
            mixture = _checked_mixture(n_components, grid, guided)
            return _apply(mixture, grid, n_jobs), [mixture], mixture.converged_, []
        counts = settings.component_counts(n_components)
        if counts and max(counts) > MAX_REGIONS:
            raise InputError(f"n_components can be at most {MAX_REGIONS} for an image, not {max(counts)}")
        if guided:
            strokes = read_scribbles(scribbles) if isinstance(scribbles, str | os.PathLike) else scribbles
            known = known_sides(grid.present.shape, box, strokes)
            n_colours = max(counts or [_COLOURS_PER_SIDE])
            labels, mixtures, converged = cut_out(grid, known, box is not None, n_colours, rng, n_jobs)
            if labels.max() < 1:
                notes.append("Nothing in the box differs from its surroundings: add foreground scribbles.")
        else:
            mixture, converged = fit_palette(grid.sample(), counts or list(_AUTO_COUNTS), rng)
            labels, mixtures = _apply(mixture, grid, n_jobs), [mixture]
            if counts and (found := mixtures[0].n_components_) < min(counts):
                notes.append(
                    f"The image holds only {found} of the {min(counts)} regions that were asked for."
                )
    if not converged:
        notes.append("Some pixels were still changing regions when the fit stopped.")
    return labels, mixtures, converged, notes


def _apply(mixture: GaussianMixture, grid: PixelGrid, n_jobs: int | None) -> np.ndarray:
    density = density_of(mixture, grid.smoothness)
    return grid.labels(lambda tile: grid[tile].evidence_of(density), n_jobs)


def _checked_mixture(mixture: object, grid: PixelGrid, guided: bool) -> GaussianMixture:
    if not isinstance(mixture, GaussianMixture) or guided:
        raise InputError("Only a latentia GaussianMixture can be applied, and without a box or scribbles")
    if len(mixture.model_.schema.names) != grid.pixels.shape[2]:
        raise InputError(
            f"The mixture was fitted to {mixture.n_features_in_} channel(s), "
            f"but the image has {grid.pixels.shape[2]}"
        )
    return mixture
