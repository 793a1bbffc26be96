"""Background subtraction against OpenCV's MOG2: accuracy on scenes with known truth, and work to time.

Run this file to print the accuracy table.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
from scipy.ndimage import gaussian_filter

from latentia.vision.background import BackgroundModel

WARM_UP = 60  # Frames that are not scored.
STACK = 16


@dataclass(frozen=True)
class Scene:
    """Three textured objects that bounce around in front of a textured background."""

    noise: float = 3.0  # In grey levels.
    flicker: float = 0.0  # The standard deviation of each frame's gain.
    dusk: float = 0.0  # The share of the light that fades over the scene.
    switch: float = 1.0  # The gain after a lamp is switched, halfway.
    waving: float = 0.0  # How many pixels the top half sways.
    stop: int = 0  # The frames for which the objects stand still, from halfway.
    shadow: float = 1.0  # The light left in each object's shadow.
    contrast: float | None = None  # Objects differ from the background by only so many levels.
    grey: bool = False

    def film(self, seed=0, n_frames=240, height=120, width=160) -> tuple[np.ndarray, np.ndarray]:
        """The uint8 frames and their true masks."""
        random = np.random.default_rng(seed)
        background = 120 + _texture(random, height, width, 8, 25) + _texture(random, height, width, 1.5, 10)
        side = height // 7
        room = np.array([height, width]) - side * 3 // 2
        starts = random.uniform(0, room, (3, 2))
        velocities = random.uniform(1, 3, (3, 2)) * random.choice([-1, 1], (3, 2)) * height / 120
        coats = [random.uniform(20, 235, 3) + _texture(random, side, side, 2, 10) for _ in starts]
        tints = random.choice([-1, 1], (3, 3))
        frames = np.empty((n_frames, height, width, 3), np.uint8)
        truth = np.zeros((n_frames, height, width), bool)
        for f in range(n_frames):
            picture = self._swayed(background, f)
            clock = f - np.clip(f - n_frames // 2, 0, self.stop)
            corners = np.abs((starts + velocities * clock + room) % (2 * room) - room).astype(int)
            for y, x in corners + side // 2:
                picture[y : y + side, x : x + side] *= self.shadow
            for (y, x), coat, tint in zip(corners, coats, tints, strict=True):
                box = np.s_[y : y + side, x : x + side]
                picture[box] = coat if self.contrast is None else background[box] + self.contrast * tint
                truth[f][box] = True
            gain = (1 + self.flicker * random.normal()) * (1 - self.dusk * f / n_frames)
            picture *= gain * (self.switch if f >= n_frames // 2 else 1)
            frames[f] = np.rint(picture + self.noise * random.standard_normal(picture.shape)).clip(0, 255)
        return (np.ascontiguousarray(frames[..., 1]) if self.grey else frames), truth

    def _swayed(self, background: np.ndarray, f: int) -> np.ndarray:
        picture = background.copy()
        for y in range(len(picture) // 2 if self.waving else 0):
            picture[y] = np.roll(picture[y], round(self.waving * np.sin(0.5 * f + 0.1 * y)), axis=0)
        return picture


SCENES = {
    "clean": Scene(noise=1),
    "noise": Scene(noise=6),
    "heavy noise": Scene(noise=14),
    "low contrast": Scene(contrast=15),
    "flicker": Scene(flicker=0.06),
    "dusk": Scene(dusk=0.6),
    "lamp on": Scene(switch=1.5),
    "lamp off": Scene(switch=0.4),
    "waving": Scene(waving=2),
    "strong waving": Scene(waving=6),
    "object stops": Scene(stop=40),
    "shadows": Scene(shadow=0.65),
    "all at once": Scene(noise=5, flicker=0.03, waving=3, stop=25, shadow=0.7),
}
SCENES |= {f"{name}, grey": replace(SCENES[name], grey=True) for name in ("noise", "waving", "all at once")}


def _texture(random: np.random.Generator, height: int, width: int, grain: float, spread: float) -> np.ndarray:
    field = gaussian_filter(random.standard_normal((height, width, 3)), (grain, grain, 0.7))
    return field * spread / field.std()


def f_measure(masks: np.ndarray, truth: np.ndarray) -> float:
    found, truth = masks[WARM_UP:] == 255, truth[WARM_UP:]  # MOG2 marks shadows with 127.
    return 2 * np.count_nonzero(found & truth) / (np.count_nonzero(found) + np.count_nonzero(truth))


def _mog2():
    import cv2

    return cv2.createBackgroundSubtractorMOG2()


def f_measures(seeds=range(3), **settings) -> dict[str, tuple[float, float]]:
    """Our mean F-measure and MOG2's for each scene. `settings` go to `BackgroundModel`."""

    def both(frames, truth):
        models = BackgroundModel(**settings), _mog2()
        return [f_measure(np.array([model.apply(frame) for frame in frames]), truth) for model in models]

    return {
        name: tuple(np.mean([both(*scene.film(seed)) for seed in seeds], axis=0).tolist())
        for name, scene in SCENES.items()
    }


def speed_frames() -> np.ndarray:
    """Four stacks of 768 x 576 colour frames with noise, moving objects and shadows."""
    return Scene(shadow=0.7).film(n_frames=4 * STACK, height=576, width=768)[0]


def ours_by_frame(frames: np.ndarray) -> Callable[[], object]:
    return _next_stack(frames, _by_frame(BackgroundModel()))


def ours_by_stack(frames: np.ndarray) -> Callable[[], object]:
    return _next_stack(frames, BackgroundModel().apply_stack)


def mog2_by_frame(frames: np.ndarray) -> Callable[[], object]:
    return _next_stack(frames, _by_frame(_mog2()))


def _by_frame(model) -> Callable[[np.ndarray], object]:
    return lambda stack: [model.apply(frame) for frame in stack]


def _next_stack(frames: np.ndarray, apply: Callable[[np.ndarray], object]) -> Callable[[], object]:
    """Warm the model up. Each call of the result then returns the masks of the next 16 frames."""
    stacks = np.split(frames, len(frames) // STACK)
    for stack in stacks:
        apply(stack)
    upcoming = cycle(stacks)
    return lambda: apply(next(upcoming))


def video():
    from harness import Row, best

    frames = speed_frames()
    calls = ours_by_frame(frames), ours_by_stack(frames), mog2_by_frame(frames)
    by_frame, by_stack, theirs = (best(call, 12) / STACK for call in calls)
    agrees = all(ours >= peer for ours, peer in f_measures(seeds=[0]).values())
    yield Row("Video, 768 x 576 colour, frame by frame", by_frame, "OpenCV MOG2", theirs, 2, agrees)
    yield Row("The same, 16 frames at a time", by_stack, "OpenCV MOG2", theirs, 4, agrees)


GROUPS = [video]

if __name__ == "__main__":
    print("| Scene | latentia | Without despeckling | MOG2 |\n|---|---|---|---|")
    raw = f_measures(despeckle=False)
    for name, (ours, theirs) in f_measures().items():
        print(f"| {name} | {ours:.3f} | {raw[name][0]:.3f} | {theirs:.3f} |")
