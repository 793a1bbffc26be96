"""The scene's light: a gain and an offset per channel that take the background to the present frame."""

import numpy as np

from latentia.backends.numba.background import MEAN, TILE, VARIANCE, WHITE
from latentia.backends.numba.jit import helper, kernel

# Tolerances in grey levels. The wide ones find the majority, and the narrow ones shed what moves.
_TOLERANCES = (128.0, 64.0, 32.0, 16.0, 8.0, 4.0, 2.0, 0.0)
_MAX_JUMP = 8.0  # Any frame is "explained" by a gain of 0, so gains are bounded.
_MAX_GAIN = 256.0


@kernel
def fit_light(pixels: np.ndarray, leaders: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """The light (2, n_channels) on `pixels` (n, n_channels), by robust regression on their leaders' means.

    It is `previous` where no plausible light explains most of the pixels.
    """
    light, weights = previous.copy(), np.empty(len(pixels))
    for tolerance in _TOLERANCES:
        _weigh(pixels, leaders, light, tolerance, weights)
        for c in range(pixels.shape[1]):
            _regress(pixels, leaders, weights, c, light)
    for c in range(pixels.shape[1]):
        gain, before = light[0, c], previous[0, c]
        if not max(before / _MAX_JUMP, 1 / _MAX_GAIN) < gain < min(before * _MAX_JUMP, _MAX_GAIN):
            return previous
    return light if _weigh(pixels, leaders, light, 0.0, weights) > len(pixels) / 2 else previous


@helper
def _weigh(
    pixels: np.ndarray, leaders: np.ndarray, light: np.ndarray, tolerance: float, weights: np.ndarray
) -> int:
    """Set Geman-McClure weights, and count the pixels that the light explains."""
    n_channels, n_explained = pixels.shape[1], 0
    for i in range(len(pixels)):
        leader, t = leaders[i // TILE], i % TILE
        error = 0.0
        for c in range(n_channels):
            expected = min(light[0, c] * leader[MEAN + c * TILE + t] + light[1, c], max(pixels[i, c], WHITE))
            error += (pixels[i, c] - expected) ** 2
        allowed = n_channels * (tolerance**2 + 6 * leader[VARIANCE + t])
        weights[i] = (allowed / (allowed + error)) ** 2
        n_explained += error < allowed
    return n_explained


@helper
def _regress(pixels: np.ndarray, leaders: np.ndarray, weights: np.ndarray, c: int, light: np.ndarray) -> None:
    total = sum_x = sum_y = sum_xx = sum_xy = noise = 0.0
    for i in range(len(pixels)):
        leader, t = leaders[i // TILE], i % TILE
        x, y = leader[MEAN + c * TILE + t], pixels[i, c]
        weight = weights[i] if y != WHITE else 0.0  # A saturated pixel says nothing of the light.
        total += weight
        sum_x += weight * x
        sum_y += weight * y
        sum_xx += weight * x * x
        sum_xy += weight * x * y
        noise += weight * leader[VARIANCE + t]
    if total > 0:
        mean_x, mean_y = sum_x / total, sum_y / total
        # A scene with no more contrast than noise cannot tell gain from offset. There, prefer gain.
        plain_gain, pull = (mean_y + light[0, c]) / (mean_x + 1), 2 * noise
        gain = (sum_xy - sum_x * mean_y + pull * plain_gain) / (sum_xx - sum_x * mean_x + pull)
        light[0, c], light[1, c] = gain, mean_y - gain * mean_x
