"""Online EM for one small Gaussian mixture per pixel.

Pixels come in tiles of `TILE`, and a tile's component is one flat float32 array of rows: weights,
variances, then means channel by channel. The rows' offsets are constants, so the compiler sees that
they cannot overlap and vectorises every loop across pixels.

Component 0, the leader, is each pixel's heaviest. Where the leaders explain a whole tile, as they
mostly do, the other components are not even read: the tile only notes the decay that they owe.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from latentia.backends.numba.jit import helper, kernel

TILE = 64
WEIGHT, VARIANCE, MEAN = 0, TILE, 2 * TILE
WHITE = float32(255)

# The rows of the work array: what the E-step found for each pixel of one tile.
_OWNER = 0  # The component that takes the pixel.
_ERROR = TILE  # Its mean squared error. If nothing matches: minus the variance for a new component.
_SUPPORT = 2 * TILE  # Its weight.
_PIXEL = 3 * TILE
WORK_SIZE = 6 * TILE

_ZERO, _ONE = float32(0), float32(1)
_FIRST_VARIANCE = float32(8**2)
_MAX_VARIANCE = float32(20**2)
_MAX_VARIANCE_RATE = float32(1 / 8)  # A variance from fewer frames than this is too often too small.
_FORGOTTEN = float32(1e-12)  # A weight below this is 0, so that none decays into slow denormals.
_TILES_IN_CACHE = 64


class Light(NamedTuple):
    """In tuples, which no store can change, so that loops keep the values in registers."""

    gains: tuple[float32, ...]
    inverse_gains: tuple[float32, ...]
    offsets: tuple[float32, ...]
    channels: tuple[int, ...]


class Mixtures(NamedTuple):
    components: np.ndarray  # (n_components, n_tiles, (2 + n_channels) * TILE)
    absence: np.ndarray  # (n_tiles, TILE): the weight of the frames since a pixel last matched its leader.
    owed_decay: np.ndarray  # (n_tiles,): not yet applied to the weights of components 1 and up.


class Rules(NamedTuple):
    squared_threshold: float32
    min_variance: float32
    recurring_weight: float32  # What a colour that comes and goes needs to count as background.
    absence_discount: float32  # The part of an unbroken stay that does not count towards that.
    darkest_shadow: float32


def mixture_shapes(n_components: int, n_pixels: int, n_channels: int) -> list[tuple[int, ...]]:
    n_tiles = -(-n_pixels // TILE)
    return [(n_components, n_tiles, MEAN + n_channels * TILE), (n_tiles, TILE), (n_tiles,)]


def empty_mixtures(n_components: int, n_pixels: int, n_channels: int) -> Mixtures:
    return Mixtures(
        *(np.zeros(shape, float32) for shape in mixture_shapes(n_components, n_pixels, n_channels))
    )


@kernel
def subtract(
    frames: np.ndarray,
    channels: tuple[int, ...],
    lights: np.ndarray,
    rates: np.ndarray,
    rules: Rules,
    mixtures: Mixtures,
    first: int,
    last: int,
    work: np.ndarray,
    masks: np.ndarray,
) -> None:
    """Classify and learn tiles `first:last` of each frame in turn, setting foreground in `masks` to 255.

    `frames` is (n_frames, n_pixels * n_channels) and `lights` is (n_frames, 2, n_channels): gains and
    offsets. `channels` is a tuple because its length is then known to the compiler.
    """
    for start in range(first, last, _TILES_IN_CACHE):
        for f in range(len(frames)):
            frame, mask, light = frames[f], masks[f], _light(lights[f], channels)
            for tile in range(start, min(start + _TILES_IN_CACHE, last)):
                _step(frame, light, rates[f], rules, mixtures, tile, work, mask)


@helper
def _light(values: np.ndarray, channels: tuple[int, ...]) -> Light:
    red, green, blue = 0, len(channels) // 2, len(channels) - 1  # All the same for grey.
    gains = values[0, red], values[0, green], values[0, blue]
    offsets = values[1, red], values[1, green], values[1, blue]
    return Light(gains, (_ONE / gains[0], _ONE / gains[1], _ONE / gains[2]), offsets, channels)


@helper
def _step(
    frame: np.ndarray,
    light: Light,
    rate: float32,
    rules: Rules,
    mixtures: Mixtures,
    tile: int,
    work: np.ndarray,
    mask: np.ndarray,
) -> None:
    components, absence, owed_decay = mixtures
    leader, n_channels = components[0, tile], len(light.channels)
    _load(frame[tile * TILE * n_channels :], light.channels, work)
    if _match_leader(leader, light, rules, work) == TILE:
        if rate > 0:
            _learn(leader, 0, light, _ONE - rate, rate, rules, work)
            owed_decay[tile] = _decayed(owed_decay[tile], _ONE - rate)
        return

    owed = owed_decay[tile]
    for k in range(1, len(components)):
        _match_other(components[k, tile], k, light, owed, rules, work)
    still_absent = _ONE if owed == 1 else _ZERO  # Decay is owed only after the leaders explained all.
    _classify(leader, absence[tile], still_absent, light, rules, work, mask[tile * TILE :])
    if rate > 0:
        for k in range(len(components)):
            _learn(components[k, tile], k, light, (_ONE - rate) * (owed if k else _ONE), rate, rules, work)
            if k:
                _promote(components[k, tile], leader)
        for t in range(TILE):
            longer = absence[tile, t] * still_absent * (_ONE - rate) + rate
            absence[tile, t] = longer if work[_OWNER + t] > 0 else _ZERO
        owed_decay[tile] = _ONE


@helper
def _load(pixels: np.ndarray, channels: tuple[int, ...], work: np.ndarray) -> None:
    n_channels = len(channels)
    if len(pixels) >= TILE * n_channels:
        for t in range(TILE):
            for c in range(n_channels):
                work[_PIXEL + c * TILE + t] = pixels[t * n_channels + c]
    else:  # The frame's last tile is padded with its last pixel.
        for t in range(TILE):
            for c in range(n_channels):
                work[_PIXEL + c * TILE + t] = pixels[min(t * n_channels, len(pixels) - n_channels) + c]


@helper
def _expected(component: np.ndarray, light: Light, c: int, t: int) -> float32:
    return light.gains[c] * component[MEAN + c * TILE + t] + light.offsets[c]


@helper
def _error(component: np.ndarray, light: Light, shade: float32, work: np.ndarray, t: int) -> float32:
    """The mean squared difference between a pixel and a component's colour, dimmed by `shade`."""
    total = _ZERO
    for c in range(len(light.channels)):
        value = work[_PIXEL + c * TILE + t]
        difference = value - min(shade * _expected(component, light, c, t), max(value, WHITE))
        total += difference * difference
    return total * float32(1 / len(light.channels))


@helper
def _match_leader(leader: np.ndarray, light: Light, rules: Rules, work: np.ndarray) -> int:
    """Begin the E-step, and count the pixels that need no other component."""
    n_matched = np.int32(0)
    for t in range(TILE):
        error, variance = _error(leader, light, _ONE, work, t), leader[VARIANCE + t]
        matched = error < rules.squared_threshold * variance
        work[_OWNER + t] = _ZERO
        work[_ERROR + t] = error if matched else -(variance if variance > 0 else _FIRST_VARIANCE)
        work[_SUPPORT + t] = float32(2)  # More than any weight: the leader is background, and never replaced.
        n_matched = np.int32(n_matched + matched)
    return int(n_matched)


@helper
def _match_other(
    component: np.ndarray, k: int, light: Light, owed: float32, rules: Rules, work: np.ndarray
) -> None:
    """Give a pixel to the heaviest component that matches it, or else to the lightest, to replace."""
    for t in range(TILE):
        weight, error = component[WEIGHT + t] * owed, _error(component, light, _ONE, work, t)
        owner, owner_error, support = work[_OWNER + t], work[_ERROR + t], work[_SUPPORT + t]
        matched = (error < rules.squared_threshold * component[VARIANCE + t]) & (weight > 0)
        unclaimed = owner_error < 0
        takes = (matched & (unclaimed | (weight > support))) | (unclaimed & (weight < support))
        work[_OWNER + t] = float32(k) if takes else owner
        work[_ERROR + t] = error if takes & matched else owner_error
        work[_SUPPORT + t] = weight if takes else support


@helper
def _classify(
    leader: np.ndarray,
    absence: np.ndarray,
    still_absent: float32,
    light: Light,
    rules: Rules,
    work: np.ndarray,
    mask: np.ndarray,
) -> None:
    for t in range(min(TILE, len(mask))):
        credit = work[_SUPPORT + t] - rules.absence_discount * still_absent * absence[t]
        familiar = (work[_ERROR + t] >= 0) & (credit > rules.recurring_weight)
        mask[t] = 0 if familiar | _in_shadow(leader, light, rules, work, t) else 255


@helper
def _in_shadow(leader: np.ndarray, light: Light, rules: Rules, work: np.ndarray, t: int) -> bool:
    """Whether the pixel is the leader's colour, only darker."""
    along, length = _ZERO, float32(1e-6)
    for c in range(len(light.channels)):
        expected = _expected(leader, light, c, t)
        along += expected * work[_PIXEL + c * TILE + t]
        length += expected * expected
    shade = along / length
    same_hue = _error(leader, light, shade, work, t) < shade * rules.squared_threshold * leader[VARIANCE + t]
    return bool(same_hue & (shade >= rules.darkest_shadow) & (shade < _ONE))


@helper
def _decayed(weight: float32, decay: float32) -> float32:
    return weight * decay if weight * decay > _FORGOTTEN else _ZERO


@helper
def _learn(
    component: np.ndarray, k: int, light: Light, decay: float32, rate: float32, rules: Rules, work: np.ndarray
) -> None:
    """The M-step. A replaced component loses its weight first, so its mean moves all the way."""
    for t in range(TILE):
        error, variance = work[_ERROR + t], component[VARIANCE + t]
        owns = work[_OWNER + t] == float32(k)
        replaced = owns & (error < 0)
        weight = _decayed(component[WEIGHT + t], _ZERO if replaced else decay) + (rate if owns else _ZERO)
        step = rate / weight if owns else _ZERO
        variance = min(variance + min(step, _MAX_VARIANCE_RATE) * (error - variance), _MAX_VARIANCE)
        component[WEIGHT + t] = weight
        component[VARIANCE + t] = max(-error if replaced else variance, rules.min_variance)
        for c in range(len(light.channels)):
            difference = work[_PIXEL + c * TILE + t] - _expected(component, light, c, t)
            component[MEAN + c * TILE + t] += step * difference * light.inverse_gains[c]


@helper
def _promote(component: np.ndarray, leader: np.ndarray) -> None:
    """Swap the two wherever the component has outgrown the leader, which is rare."""
    outgrown = False
    for t in range(TILE):
        outgrown |= component[WEIGHT + t] > leader[WEIGHT + t]
    if outgrown:
        for t in range(TILE):
            if component[WEIGHT + t] > leader[WEIGHT + t]:
                for cell in range(t, len(leader), TILE):
                    component[cell], leader[cell] = leader[cell], component[cell]
