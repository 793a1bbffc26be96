"""Foreground and background, each a mixture of colours, from a box or scribbles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from latentia.core.errors import InputError
from latentia.estimators.gaussian_mixture import GaussianMixture
from latentia.vision.field import Density, Field, Window

_UNKNOWN, _BACKGROUND, _FOREGROUND = -1, 0, 1
_SIDES = ("background", "foreground")
_SAMPLE, _PIXELS_PER_COLOUR = 4000, 50
_MAX_STEPS, _TOLERANCE = 30, 1e-3
_CERTAIN = 1e4  # A log density that no neighbours outvote.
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
    field: Field, known: np.ndarray, boxed: bool, n_colours: int, rng: np.random.Generator, n_jobs: int | None
) -> tuple[np.ndarray, list[GaussianMixture]]:
    """The mask, and the mixtures of the background and the foreground."""
    window = field.sketch_window()
    sketch = field[window]
    options: dict[str, Any] = {"n_init": 1, "max_iter": 5, "tol": 0, "reg_covar": sketch.ridge, "n_jobs": 1}
    # Samples come from the whole image, since thin strokes may fall between the sketch's pixels.
    seeds = [known == _BACKGROUND, known != _BACKGROUND if boxed else known == _FOREGROUND]
    mixtures = []
    for name, seed in zip(_SIDES, seeds, strict=True):
        if not len(colours := _sample(field, seed, rng)):
            raise InputError(f"Nothing marks the {name}: scribble on it, or draw a box that has both sides")
        count = int(np.clip(len(colours) // _PIXELS_PER_COLOUR, 1, n_colours))
        mixture = GaussianMixture(count, random_state=rng, warm_start=True, **options)
        mixtures.append(mixture.fit(sketch.dithered(np.tile(colours, (2, 1)), rng)))  # A fit needs two rows.
    marked = [_sample(field, known == side, rng) for side in (_BACKGROUND, _FOREGROUND)]
    pools = [sketch.dithered(np.vstack([sketch.colours.T, sure]), rng) for sure in marked]

    def refit(side: int, belief: np.ndarray) -> None:
        weights = np.append(belief[sketch.present], np.ones(len(marked[side])))
        if (rows := weights > 0.01).sum() > 2 * mixtures[side].n_components_:
            mixtures[side].fit(pools[side][rows], sample_weight=weights[rows])

    if boxed:
        refit(_FOREGROUND, _strangest(sketch, known[window] < 0, mixtures))
    foreground = np.full(sketch.present.shape, np.inf)
    for _ in range(_MAX_STEPS):
        beliefs = sketch.beliefs(_pinned(sketch.evidence(_density(mixtures)), known[window]))
        moved, foreground = np.abs(beliefs[1] - foreground)[sketch.present].mean(), beliefs[1]
        if moved < _TOLERANCE:
            break
        for side, belief in enumerate(beliefs):
            refit(side, belief)

    def evidence_in(tile: Window) -> np.ndarray:
        if (known[tile] >= 0).all():
            return _pinned(np.zeros((2, *known[tile].shape), np.float32), known[tile])
        evidence = field[tile].evidence(_density(mixtures))
        if (stride := window[0].step) > 1:
            corner = [(own.start - first.start) / stride for own, first in zip(tile, window, strict=True)]
            guide = ndimage.affine_transform(
                foreground, [1 / stride] * 2, corner, evidence.shape[1:], order=1, mode="nearest"
            )
            evidence[1] += _TRUST * (2 * guide - 1)
        return _pinned(evidence, known[tile])

    for mixture in mixtures:
        mixture.converged_ = bool(moved < _TOLERANCE)
    return field.labels(evidence_in, n_jobs), mixtures


def _sample(field: Field, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    places = np.flatnonzero(chosen & field.present)
    places = rng.choice(places, min(len(places), _SAMPLE), replace=False)
    return field.pixels[np.unravel_index(places, chosen.shape)].astype(float)


def _strangest(sketch: Field, unknown: np.ndarray, mixtures: list[GaussianMixture]) -> np.ndarray:
    """The part of the box that is least like its surroundings, for the foreground to grow from.

    Started from the whole box, it would learn the ground that the object stands on, and keep it.
    """
    outside, inside = _density(mixtures)(sketch.colours)
    strangeness = np.zeros(unknown.shape)
    strangeness[sketch.present] = inside - 2 * outside + outside.mean()  # Likelier inside, and rare outside.
    strangeness, unknown = ndimage.uniform_filter(strangeness, 5), unknown & sketch.present
    return unknown & (strangeness >= np.quantile(strangeness[unknown], 0.75)) if unknown.any() else unknown


def _density(mixtures: list[GaussianMixture]) -> Density:
    return lambda colours: np.array([mixture.score_samples(colours.T) for mixture in mixtures])


def _pinned(evidence: np.ndarray, known: np.ndarray) -> np.ndarray:
    for side in _BACKGROUND, _FOREGROUND:
        evidence[side, known == side] = _CERTAIN
    return evidence
