"""Background subtraction for a fixed camera."""

from __future__ import annotations  # help() then shows the types' short names.

from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from latentia.backends.numba.background import (
    MEAN,
    TILE,
    WORK_SIZE,
    Mixtures,
    Rules,
    subtract,
)
from latentia.backends.numba.lighting import fit_light
from latentia.backends.numba.speckles import despeckle
from latentia.core.archive import Document
from latentia.core.arguments import stored
from latentia.core.documentation import documented
from latentia.core.errors import InputError
from latentia.core.saving import Saveable
from latentia.core.section import Section
from latentia.core.threads import map_threads, thread_count
from latentia.vision.frames import checked_frames, describe_shape, grey_levels, guess_white
from latentia.vision.scene import N_PROBES, Scene, plain_light

_ARGUMENTS = """
learning_rate : float
    0 leaves the model as it is, and 1 forgets all earlier frames. By default it is 1 / `history`.
"""

_SETUP = """
>>> import numpy as np
>>> from latentia import vision
>>> frames = np.full((30, 48, 64), 100, np.uint8)
>>> frames[-1, 10:20, 10:20] = 220
>>> model = vision.BackgroundModel()
"""

_MIN_PIXELS_FOR_LIGHT = 256  # In a smaller frame, an object and a change of light look alike.
_CUT_SHARE, _CUT_FRAMES = 0.7, 10  # So much foreground, for so long, is a new scene.
_MIN_TILES_PER_TASK = 512  # Less is not worth waking a thread for.


@stored
@documented(_ARGUMENTS, setup=_SETUP)
@dataclass(eq=False)
class BackgroundModel(Saveable):
    """Finds what moves in front of a fixed camera, with an online Gaussian mixture for each pixel.

    Parameters
    ----------
    n_components : int
        The colours that a pixel remembers, 2 to 16.
    history : float
        The frames that it remembers. The default learning rate is 1 / history.
    threshold : float
        The standard deviations within which a pixel matches a colour, as a root mean square over the
        channels. By default 3 for grey and 2.5 for colour, whose noise averages out.
    min_noise : float
        The floor on a standard deviation, in grey levels out of 255.
    recurring_weight : float
        The share of the history at which a colour that comes and goes is background.
    stopped_weight : float
        The same for a colour that came and stayed, such as a parked car's.
    shadow : float or None
        The darkest shadow, as a share of the background's brightness. None reports shadows too.
    adapt_to_light : bool
        Follow changes of the whole scene's light at once, and start afresh after a cut.
    despeckle : bool
        Clear stray pixels and fill pinholes in the mask.
    white : float
        The value of white in frames that are not uint8. By default the first frame decides.

    Examples
    --------
    >>> import numpy as np
    >>> from latentia import vision
    >>> model, frame = vision.BackgroundModel(), np.full((48, 64), 100, np.uint8)
    >>> masks = [model.apply(frame) for _ in range(30)]
    >>> frame[10:20, 10:20] = 220
    >>> int(np.count_nonzero(model.apply(frame)))
    100
    """

    n_components: int = 4
    history: float = 500
    threshold: float | None = None
    min_noise: float = 3.5
    recurring_weight: float = 0.1
    stopped_weight: float = 0.3
    shadow: float | None = 0.5
    adapt_to_light: bool = True
    despeckle: bool = True
    white: float | None = None
    n_jobs: int | None = None
    _scene: Scene | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        self._check_settings()

    def apply(self, frame: ArrayLike, learning_rate: float | None = None) -> np.ndarray:
        """Learn from one frame, and find its foreground.

        Parameters
        ----------
        frame : array of shape (height, width) or (height, width, 3)
            Of the same size as the earlier ones. uint8 is fastest.

        Returns
        -------
        uint8 ndarray of shape (height, width)
            255 for foreground, and 0 for background and shadows. The first frame's mask is empty.

        Examples
        --------
        >>> masks = [model.apply(frame) for frame in frames]
        >>> int(masks[-1][15, 15]), int(masks[-1][40, 40])
        (255, 0)
        """
        return self.apply_stack(np.asarray(frame)[None], learning_rate)[0]

    def apply_stack(self, frames: ArrayLike, learning_rate: float | None = None) -> np.ndarray:
        """The masks that `apply` would give for each of `frames` in turn, in less time.

        Parameters
        ----------
        frames : array of shape (n_frames, height, width) or (n_frames, height, width, 3)
            In time order.

        Returns
        -------
        uint8 ndarray of shape (n_frames, height, width)

        Examples
        --------
        >>> np.count_nonzero(model.apply_stack(frames), axis=(1, 2))[-2:].tolist()
        [0, 100]
        """
        self._check_settings()
        if learning_rate is None:
            learning_rate = 1 / self.history
        if not 0 <= learning_rate <= 1:
            raise InputError(
                f"learning_rate must be from 0 to 1, or None for 1 / history: got {learning_rate}"
            )
        stack = checked_frames(_stacked(frames))
        if len(stack) == 0 or (self._scene is None and learning_rate == 0):
            return np.zeros(stack.shape[:3], np.uint8)

        scene = self._scene_for(stack.shape[1:])
        white = self.white or scene.white or guess_white(stack)
        if learning_rate > 0:
            scene.white = white
        stack = grey_levels(stack, white or 255)
        rules = self._rules(grey=stack.shape[3] == 1)
        lights, rates = self._run_probes(scene, stack, learning_rate, rules)
        masks = _subtract(stack, lights, rates, rules, scene.mixtures, self.n_jobs).reshape(stack.shape[:3])
        masks[rates == 1] = 0  # Such a frame is the background.
        return _despeckled(masks, self.n_jobs) if self.despeckle else masks

    def background_image(self) -> np.ndarray:
        """Each pixel's most usual colour in the latest light, as a uint8 frame.

        Returns
        -------
        uint8 ndarray of shape (height, width) or (height, width, 3)

        Examples
        --------
        >>> masks = model.apply_stack(frames)
        >>> int(model.background_image()[15, 15])
        100
        """
        if self._scene is None:
            raise InputError("The model has no background yet: call apply on a frame first")
        height, width, n_channels = self._scene.shape
        gains, offsets = self._scene.light
        tiles = self._scene.mixtures.components[0, :, MEAN:].reshape(-1, n_channels, TILE)
        means = tiles.transpose(0, 2, 1).reshape(-1, n_channels)[: height * width]
        image = np.rint(means * gains + offsets).clip(0, 255).astype(np.uint8)
        return image.reshape((height, width) if n_channels == 1 else self._scene.shape)

    def _saved_fit(self) -> Document | None:
        return None if self._scene is None else self._scene.saved()

    def _restore_fit(self, fit: Section) -> None:
        self._scene = Scene.restored(fit)

    def _fitted_names(self) -> list[str]:
        return ["_scene"]

    def _check_settings(self) -> None:
        requirements = {
            "n_components": (
                isinstance(self.n_components, Integral) and 2 <= self.n_components <= 16,
                "a whole number from 2 to 16",
            ),
            "history": (1 <= self.history < np.inf, "at least 1"),
            "threshold": (
                self.threshold is None or 0 < self.threshold <= 255,
                "above 0 and at most 255, or None",
            ),
            "min_noise": (0.01 <= self.min_noise <= 255, "from 0.01 to 255"),
            "recurring_weight": (0 < self.recurring_weight <= 0.5, "above 0 and at most 0.5"),
            "stopped_weight": (
                self.recurring_weight <= self.stopped_weight <= 0.5,
                "from recurring_weight to 0.5",
            ),
            "shadow": (self.shadow is None or 0 < self.shadow < 1, "between 0 and 1, or None"),
            "white": (self.white is None or 0 < self.white < np.inf, "positive, or None"),
        }
        for name, (met, requirement) in requirements.items():
            if not met:
                raise InputError(f"{name} must be {requirement}: got {getattr(self, name)!r}")
        thread_count(self.n_jobs)

    def _rules(self, grey: bool) -> Rules:
        return Rules(
            squared_threshold=np.float32((self.threshold or (3.0 if grey else 2.5)) ** 2),
            min_variance=np.float32(self.min_noise**2),
            recurring_weight=np.float32(self.recurring_weight),
            absence_discount=np.float32(1 - self.recurring_weight / self.stopped_weight),
            darkest_shadow=np.float32(self.shadow or 1),
        )

    def _scene_for(self, shape: tuple[int, int, int]) -> Scene:
        if self._scene is None:
            self._scene = Scene.empty(shape, self.n_components)
        if shape != self._scene.shape:
            raise InputError(
                f"The frame size changed: the model has learnt {describe_shape(self._scene.shape)} frames, "
                f"and this one is {describe_shape(shape)}. Resize it, or start a new BackgroundModel"
            )
        return self._scene

    def _run_probes(
        self, scene: Scene, stack: np.ndarray, learning_rate: float, rules: Rules
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's light, and the weight that it gets against all earlier frames."""
        n_frames, height, width, n_channels = stack.shape
        adapts = self.adapt_to_light and height * width >= _MIN_PIXELS_FOR_LIGHT
        samples = stack.reshape(n_frames, -1, n_channels).take(scene.probes, axis=1)
        leaders = scene.probe_mixtures.components[0]
        lights, rates = np.empty((n_frames, 2, n_channels), np.float32), np.zeros(n_frames, np.float32)
        for f, sample in enumerate(samples):
            if scene.strange_frames == _CUT_FRAMES and learning_rate > 0:
                scene.light, scene.total_weight, scene.strange_frames = plain_light(n_channels), 0.0, 0
            lights[f] = (
                fit_light(sample, leaders, scene.light) if adapts and scene.total_weight else scene.light
            )
            if learning_rate > 0:
                scene.light = lights[f].copy()
                scene.total_weight += learning_rate * (1 - scene.total_weight)
                rates[f] = learning_rate / scene.total_weight
                now = slice(f, f + 1)
                mask = _subtract(samples[now], lights[now], rates[now], rules, scene.probe_mixtures, n_jobs=1)
                strange = adapts and np.count_nonzero(mask) > _CUT_SHARE * N_PROBES
                scene.strange_frames = scene.strange_frames + 1 if strange else 0
        return lights, rates


def _stacked(frames: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(frames)
    except ValueError as error:
        raise InputError("The frames of a stack must all have the same size") from error


def _subtract(
    frames: np.ndarray,
    lights: np.ndarray,
    rates: np.ndarray,
    rules: Rules,
    mixtures: Mixtures,
    n_jobs: int | None,
) -> np.ndarray:
    """Run the kernel over (n_frames, ..., n_channels) frames, and return (n_frames, n_pixels) masks."""
    channels = tuple(range(frames.shape[-1]))
    flat = frames.reshape(len(frames), -1)
    flat.flags.writeable = False  # One compiled version then serves writable and read-only frames.
    masks = np.zeros((len(frames), flat.shape[1] // len(channels)), np.uint8)

    def run(tiles: tuple[int, int]) -> None:
        subtract(
            flat, channels, lights, rates, rules, mixtures, *tiles, np.empty(WORK_SIZE, np.float32), masks
        )

    n_tiles = len(mixtures.owed_decay)
    n_tasks = max(1, min(4 * thread_count(n_jobs), n_tiles * len(frames) // _MIN_TILES_PER_TASK))
    list(map_threads(run, list(pairwise(n_tiles * task // n_tasks for task in range(n_tasks + 1))), n_jobs))
    return masks


def _despeckled(masks: np.ndarray, n_jobs: int | None) -> np.ndarray:
    cleaned = np.empty_like(masks)

    def run(f: int) -> None:
        despeckle(masks[f], np.empty(masks.shape[2] + 2, np.uint8), cleaned[f])

    list(map_threads(run, range(len(masks)), n_jobs))
    return cleaned
