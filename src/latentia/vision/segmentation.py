"""Image segmentation: a Gaussian mixture of the pixels, with a Potts prior that keeps regions coherent."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.errors import FitWarning, InputError
from latentia.core.files import FilePath
from latentia.core.threads import map_threads, serial_blas
from latentia.engine import settings
from latentia.estimators.gaussian_mixture import GaussianMixture
from latentia.fitting.selection import component_counts
from latentia.vision.cutout import cut_out, known_sides
from latentia.vision.field import Field
from latentia.vision.images import read_image, read_scribbles, split_alpha
from latentia.vision.palette import density_of, fit_palette

MAX_REGIONS = 64

_AUTO_COUNTS = range(1, 11)
_COLOURS_PER_SIDE = 5
_STRIP_PIXELS = 2**18


@dataclass(frozen=True, eq=False)
class Segmentation:
    labels: np.ndarray  # (height, width), -1 where a pixel is transparent or NaN
    image: np.ndarray
    mixtures: tuple[GaussianMixture, ...]  # One for all regions, or the background's and the foreground's.
    converged: bool
    log_likelihood: float  # Of all present pixels under the mixture, without the spatial prior.
    shares: np.ndarray  # (K,) of the present pixels
    colours: np.ndarray  # (K, channels): each region's mean, NaN if it is empty
    notes: tuple[str, ...]

    @property
    def is_mask(self) -> bool:
        return len(self.mixtures) == 2


def segment(
    image: ArrayLike | FilePath,
    n_components: Any = "auto",
    *,
    smoothness: float = 1.0,
    box: Sequence[int] | None = None,
    scribbles: ArrayLike | FilePath | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Label each pixel with its region, from 0 for the darkest. Transparent and NaN pixels get -1.

    Parameters
    ----------
    image : A path, or an array in any units: (height, width), or with 1 to 4 channels, alpha last.
    n_components : A number of regions, a range to choose from, "auto", or a fitted `GaussianMixture`
        to apply as it is. With a box or scribbles, it is the number of colours on each side.
    smoothness : What each of a pixel's eight neighbours adds to the log odds of its own label.
        0 gives a plain mixture.
    box : (left, top, width, height) around an object. The labels are then 1 on it and 0 elsewhere.
    scribbles : The same from strokes: an array of 1 (foreground), 0 (background) and -1 (unknown),
        or the path of a picture with strokes of pure green and pure red.
    n_jobs : Threads; all cores by default. The results do not depend on it.
    """
    field = _field(_loaded(image), smoothness)
    labels, _, notes = _label(field, n_components, box, scribbles, random_state, n_jobs)
    for note in notes:
        warnings.warn(note, FitWarning, stacklevel=2)
    return labels


def segmentation_of(
    image: ArrayLike | FilePath,
    n_components: Any = "auto",
    *,
    smoothness: float = 1.0,
    box: Sequence[int] | None = None,
    scribbles: ArrayLike | FilePath | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Segmentation:
    """As `segment`, with the fitted mixture and a description of each region. Notes replace warnings."""
    field = _field(pixels := _loaded(image), smoothness)
    labels, mixtures, notes = _label(field, n_components, box, scribbles, random_state, n_jobs)
    n_regions = mixtures[0].n_components_ if len(mixtures) == 1 else 2
    counts = np.array([np.count_nonzero(labels == k) for k in range(n_regions)])
    shares = counts / counts.sum()
    with np.errstate(divide="ignore"):
        log_priors = np.log([[1.0]] if len(mixtures) == 1 else shares[:, None])

    def totals(rows: slice) -> tuple[float, np.ndarray]:
        strip = field[rows, :]
        scores = np.array([mixture.score_samples(strip.colours.T) for mixture in mixtures])
        sums = [np.bincount(labels[rows][strip.present], plane, n_regions) for plane in strip.colours]
        return float(np.logaddexp.reduce(scores + log_priors).sum()), np.transpose(sums)

    height = -(-_STRIP_PIXELS // labels.shape[1])
    strips = [slice(top, top + height) for top in range(0, len(labels), height)]
    strips = [rows for rows in strips if field.present[rows].any()]
    scores, sums = zip(*map_threads(totals, strips, n_jobs), strict=True)
    colours = np.sum(sums, axis=0) / np.where(counts, counts, np.nan)[:, None]
    converged = all(mixture.converged_ for mixture in mixtures)
    return Segmentation(
        labels, pixels, tuple(mixtures), converged, sum(scores), shares, colours, tuple(notes)
    )


def _loaded(image: ArrayLike | FilePath) -> np.ndarray:
    return read_image(image) if isinstance(image, str | os.PathLike) else np.asarray(image)


def _field(image: np.ndarray, smoothness: float) -> Field:
    if not 0 <= settings.number("smoothness", smoothness) <= 100:
        raise InputError(f"smoothness must be from 0 to 100, not {smoothness}")
    pixels, present = split_alpha(image)
    if not present.any():
        raise InputError("Every pixel of the image is transparent or NaN")
    return Field(pixels, present, float(smoothness))


def _label(
    field: Field, n_components: Any, box: Any, scribbles: Any, random_state: Any, n_jobs: int | None
) -> tuple[np.ndarray, list[GaussianMixture], list[str]]:
    guided, rng, notes = box is not None or scribbles is not None, settings.generator_from(random_state), []
    # The inner fits are cut short on purpose, and what they have to say is not about the result.
    with serial_blas(), warnings.catch_warnings(action="ignore", category=UserWarning):
        if hasattr(n_components, "fit"):
            _check_mixture(n_components, field, guided)
            return _apply(n_components, field, n_jobs), [n_components], []
        counts = component_counts(n_components)
        if counts and max(counts) > MAX_REGIONS:
            raise InputError(f"n_components can be at most {MAX_REGIONS} for an image, not {max(counts)}")
        if guided:
            strokes = read_scribbles(scribbles) if isinstance(scribbles, str | os.PathLike) else scribbles
            known = known_sides(field.present.shape, box, strokes)
            n_colours = max(counts or [_COLOURS_PER_SIDE])
            labels, mixtures = cut_out(field, known, box is not None, n_colours, rng, n_jobs)
            if labels.max() < 1:
                notes.append("Nothing in the box differs from its surroundings: add foreground scribbles.")
        else:
            mixtures = [fit_palette(field.sample(), counts or list(_AUTO_COUNTS), rng)]
            labels = _apply(mixtures[0], field, n_jobs)
            if counts and (found := mixtures[0].n_components_) < min(counts):
                notes.append(
                    f"The image holds only {found} of the {min(counts)} regions that were asked for."
                )
    if not mixtures[0].converged_:
        notes.append("Some pixels were still changing regions when the fit stopped.")
    return labels, mixtures, notes


def _apply(mixture: GaussianMixture, field: Field, n_jobs: int | None) -> np.ndarray:
    density = density_of(mixture, field.smoothness)
    return field.labels(lambda tile: field[tile].evidence(density), n_jobs)


def _check_mixture(mixture: Any, field: Field, guided: bool) -> None:
    if not isinstance(mixture, GaussianMixture) or guided:
        raise InputError("Only a latentia GaussianMixture can be applied, and without a box or scribbles")
    if len(mixture.model_.schema.names) != field.pixels.shape[2]:
        raise InputError(
            f"The mixture was fitted to {mixture.n_features_in_} channel(s), "
            f"but the image has {field.pixels.shape[2]}"
        )
