"""All that a background model has learnt."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latentia.backends.numba.background import MEAN, TILE, Mixtures, empty_mixtures, mixture_shapes
from latentia.core.archive import Document
from latentia.core.domains import Domain
from latentia.core.section import Section

N_PROBES = 8 * TILE


@dataclass
class Scene:
    """The probes are a few pixels whose mixtures are kept a second time.

    Running them ahead gives each frame's light, so that the tiles can go through a stack of frames without
    waiting for each other.
    """

    shape: tuple[int, int, int]
    mixtures: Mixtures
    probes: np.ndarray
    probe_mixtures: Mixtures
    light: np.ndarray  # (2, channels): gains and offsets
    white: float | None = None
    total_weight: float = 0.0  # Of the frames so far. Dividing by it makes early frames a plain average.
    strange_frames: int = 0

    @classmethod
    def empty(cls, shape: tuple[int, int, int], n_components: int) -> Self:
        height, width, n_channels = shape
        return cls(
            shape,
            mixtures=empty_mixtures(n_components, height * width, n_channels),
            probes=np.sort(np.random.default_rng(0).integers(height * width, size=N_PROBES)),
            probe_mixtures=empty_mixtures(n_components, N_PROBES, n_channels),
            light=plain_light(n_channels),
        )

    def saved(self) -> Document:
        return {
            "shape": self.shape,
            "mixtures": _saved_mixtures(self.mixtures),
            "probes": self.probes.tolist(),
            "probe_mixtures": _saved_mixtures(self.probe_mixtures),
            "light": self.light,
            "white": self.white,
            "total_weight": self.total_weight,
            "strange_frames": self.strange_frames,
        }

    @classmethod
    def restored(cls, saved: Section) -> Self:
        height, width, n_channels = saved.indices("shape").tolist()
        if n_channels not in (1, 3):
            raise saved.refusal("shape", "end in 1 or 3 channels")
        if len(probes := saved.indices("probes", height * width)) != N_PROBES:
            raise saved.refusal("probes", f"be {N_PROBES} pixels")
        lights = Domain((2, n_channels), "have gains above 0", lambda light: (light[0] > 0).all())
        return cls(
            (height, width, n_channels),
            _restored_mixtures(saved.section("mixtures"), height * width, n_channels),
            probes,
            _restored_mixtures(saved.section("probe_mixtures"), N_PROBES, n_channels),
            saved.array("light", lights).astype(np.float32),
            saved.number("white", 0) if saved.has("white") else None,
            saved.number("total_weight", 0),
            saved.whole("strange_frames"),
        )


def plain_light(n_channels: int) -> np.ndarray:
    return np.array([[1] * n_channels, [0] * n_channels], np.float32)


def _saved_mixtures(mixtures: Mixtures) -> Document:
    rows = mixtures.components.reshape(*mixtures.components.shape[:2], -1, TILE)
    return {"components": rows, "absence": mixtures.absence, "owed_decay": mixtures.owed_decay}


def _restored_mixtures(saved: Section, n_pixels: int, n_channels: int) -> Mixtures:
    n_components = max(len(saved.get("components", np.ndarray)), 2)
    of_components, of_pixels, of_tiles = mixture_shapes(n_components, n_pixels, n_channels)
    rows = Domain(
        (*of_components[:2], 2 + n_channels, TILE),
        "have no negative weight or variance",
        lambda rows: (rows[:, :, : MEAN // TILE] >= 0).all(),
    )
    components = saved.array("components", rows).reshape(of_components)
    arrays = (
        components,
        saved.array("absence", Domain(of_pixels)),
        saved.array("owed_decay", Domain(of_tiles)),
    )
    return Mixtures(*(array.astype(np.float32) for array in arrays))
