"""Foreground and background, each a mixture of colours, from a box or scribbles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.core.trees import take
from latentia.estimators.gaussian_mixture import GaussianMixture
from latentia.families.gaussian.elliptical import MeansAndCovariances
from latentia.models.latents.potts import PottsParameters, pinned
from latentia.vision.grid import ColourDensity, PixelGrid, Window, settle

_UNKNOWN, _BACKGROUND, _FOREGROUND = -1, 0, 1
_SIDES = ("background", "foreground")
_SAMPLE, _PIXELS_PER_COLOUR = 4000, 50
_MAX_STEPS = 100
_TRUST = 3.0  # In nats: how far the sketch's outline guides the whole image's.


def known_sides(shape: tuple[int, ...], box: Sequence[int] | None, scribbles: ArrayLike | None) -> np.ndarray:
    """1 for foreground, 0 for background and -1 for unknown. Scribbles overrule the box."""
    known = np.full(shape, _UNKNOWN if box is None else _BACKGROUND, np.int8)
    if box is not None:
        if np.shape(box) != (4,) or np.asarray(box).dtype.kind not in "iu":
            raise InputError(f"box must be four whole numbers, (left, top, width, height), not {box!r}")
        left, top, width, height = map(int, box)
        inside = known[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
        if not inside.size:
            raise InputError(f"The box {box!r} holds no pixel of the {shape[1]} x {shape[0]} image")
        inside[:] = _UNKNOWN
    if scribbles is not None:
        strokes = np.asarray(scribbles)
        if strokes.shape != shape:
            raise InputError(f"scribbles must have the image's shape, {shape}, not {strokes.shape}")
        if not (np.isin(strokes, (_UNKNOWN, _BACKGROUND, _FOREGROUND)).all() and (strokes < 0).any()):
            raise InputError("scribbles must be 1 on the foreground, 0 on the background and -1 elsewhere")
        known[strokes >= 0] = strokes[strokes >= 0]
    return known


def cut_out(
    grid: PixelGrid,
    known: np.ndarray,
    boxed: bool,
    n_colours: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[np.ndarray, list[GaussianMixture], bool]:
    """The mask, the mixtures of the background and the foreground, and whether they converged."""
    window = grid.sketch_window()
    sketch = grid[window]
    # Samples come from the whole image, since thin strokes may fall between the sketch's pixels.
    seeds = [known == _BACKGROUND, known != _BACKGROUND if boxed else known == _FOREGROUND]
    mixtures = [
        _first_mixture(name, _sample(grid, seed, rng), sketch, n_colours, rng)
        for name, seed in zip(_SIDES, seeds, strict=True)
    ]
    marked = [_sample(grid, known == side, rng) for side in (_BACKGROUND, _FOREGROUND)]
    if boxed:
        strange = _strangest(sketch, known[window] < 0, mixtures)[sketch.present]
        colours = np.vstack([sketch.colours.T[strange], marked[_FOREGROUND]])
        if len(colours) > 2 * mixtures[_FOREGROUND].n_components_:
            mixtures[_FOREGROUND].fit(sketch.dithered(colours, rng))

    labels = [known[window][sketch.present], *(np.full(len(own), side) for side, own in enumerate(marked))]
    block = Block(np.hstack([sketch.colours, *(own.T for own in marked)]), labels=np.concatenate(labels))
    start = _together(mixtures)
    run = settle(*sketch.problem(len(_SIDES), block, n_mix=start.mixing.shape[-1]), start, _MAX_STEPS)
    mixtures = _apart(run.parameters, [mixture.n_components_ for mixture in mixtures])
    foreground = sketch.spread_out(run.statistics.beliefs[0, :, : sketch.n_sites])[_FOREGROUND]

    def evidence_in(tile: Window) -> np.ndarray:
        if (known[tile] >= 0).all():
            return pinned(np.zeros((2, *known[tile].shape), np.float32), known[tile])
        evidence = grid[tile].evidence_of(_density(mixtures))
        if (stride := window[0].step) > 1:
            corner = [(own.start - first.start) / stride for own, first in zip(tile, window, strict=True)]
            guide = ndimage.affine_transform(
                foreground, [1 / stride] * 2, corner, evidence.shape[1:], order=1, mode="nearest"
            )
            evidence[1] += _TRUST * (2 * guide - 1)
        return pinned(evidence, known[tile])

    return grid.labels(evidence_in, n_jobs), mixtures, run.converged


def _first_mixture(
    side: str, colours: np.ndarray, sketch: PixelGrid, n_colours: int, rng: np.random.Generator
) -> GaussianMixture:
    if not len(colours):
        raise InputError(f"Nothing marks the {side}: scribble on it, or draw a box that has both sides")
    count = int(np.clip(len(colours) // _PIXELS_PER_COLOUR, 1, n_colours))
    options: dict[str, Any] = {"n_init": 1, "max_iter": 5, "tol": 0, "reg_covar": sketch.ridge, "n_jobs": 1}
    mixture = GaussianMixture(count, random_state=rng, warm_start=True, **options)
    return mixture.fit(sketch.dithered(np.tile(colours, (2, 1)), rng))  # A fit needs two rows.


def _together(mixtures: list[GaussianMixture]) -> PottsParameters:
    """The side with fewer colours is filled up with copies that have no weight."""
    n_mix = max(mixture.n_components_ for mixture in mixtures)
    mixing = [np.pad(own.weights_, (0, n_mix - own.n_components_)) for own in mixtures]
    means = np.concatenate([own.means_[np.arange(n_mix) % own.n_components_] for own in mixtures])
    covariances = np.concatenate([own.covariances_[np.arange(n_mix) % own.n_components_] for own in mixtures])
    return PottsParameters(np.array([mixing]), (MeansAndCovariances(means[None], covariances[None]),))


def _apart(parameters: PottsParameters, counts: list[int]) -> list[GaussianMixture]:
    own, mixtures = take(parameters.emissions[0], 0), []
    for side, (weights, count) in enumerate(zip(parameters.mixing[0], counts, strict=True)):
        kept, shares = side * len(weights) + np.arange(count), weights[:count] / weights[:count].sum()
        mixtures.append(GaussianMixture.from_parameters(shares, own.means[kept], own.covariances[kept]))
    return mixtures


def _sample(grid: PixelGrid, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    places = np.flatnonzero(chosen & grid.present)
    places = rng.choice(places, min(len(places), _SAMPLE), replace=False)
    return grid.pixels[np.unravel_index(places, chosen.shape)].astype(float)


def _strangest(sketch: PixelGrid, unknown: np.ndarray, mixtures: list[GaussianMixture]) -> np.ndarray:
    """The part of the box that is least like its surroundings, for the foreground to grow from.

    Started from the whole box, it would learn the ground that the object stands on, and keep it.
    """
    outside, inside = _density(mixtures)(sketch.colours)
    strangeness = np.zeros(unknown.shape)
    strangeness[sketch.present] = inside - 2 * outside + outside.mean()  # Likelier inside, and rare outside.
    strangeness, unknown = ndimage.uniform_filter(strangeness, 5), unknown & sketch.present
    return unknown & (strangeness >= np.quantile(strangeness[unknown], 0.75)) if unknown.any() else unknown


def _density(mixtures: list[GaussianMixture]) -> ColourDensity:
    return lambda colours: np.array([mixture.score_samples(colours.T) for mixture in mixtures])
