"""The arithmetic of Anderson's extrapolation, for a batch of runs."""

import math

import numpy as np

from latentia.backends.numba.jit import helper, kernel

_LOWEST_SHARE = 0.2  # A leap leaves a non-negative statistic at least this share of its value.


@kernel
def extrapolate(
    image: np.ndarray,
    residual: np.ndarray,
    image_changes: np.ndarray,
    residual_changes: np.ndarray,
    inverse_size: np.ndarray,
    non_negative: np.ndarray,
    reach: np.ndarray,
    may_clip: bool,
    point: np.ndarray,
    wanted: np.ndarray,
    system: np.ndarray,
) -> None:
    """Write the next `point`, at most `reach` residuals beyond `image`, and how many the secants `wanted`."""
    depth, size = image_changes.shape[1:]
    for run in range(len(image)):
        _least_squares(residual_changes[run], residual[run], system)
        leap = point[run]
        for p in range(size):
            leap[p] = 0.0
        for i in range(depth):
            mix = system[i, depth]
            for p in range(size):
                leap[p] -= mix * image_changes[run, i, p]
        length, own_length, ahead = 0.0, 0.0, 0.0
        for p in range(size):
            unitless = leap[p] * inverse_size[run, p]
            length += unitless * unitless
            own_length += residual[run, p] * residual[run, p]
            ahead += (unitless + residual[run, p]) * residual[run, p]
        wanted[run] = math.sqrt(length / own_length)
        share = min(reach[run] / wanted[run], 1.0) if wanted[run] > 0 else 0.0
        if ahead < 0:  # Near a saddle the fixed point lies behind, and the way up is the opposite one.
            share = -share
        for p in range(0 if may_clip else size):
            room = (_LOWEST_SHARE - 1) * image[run, p]
            if non_negative[run, p] and share * leap[p] < room <= 0:
                share = room / leap[p]
        for p in range(size):
            moved = image[run, p] + share * leap[p] if share else image[run, p]
            lowest = _LOWEST_SHARE * image[run, p]
            leap[p] = lowest if non_negative[run, p] & (lowest >= 0) & (moved < lowest) else moved


@kernel
def remember(
    point: np.ndarray,
    found: np.ndarray,
    accepted: np.ndarray,
    slot: int,
    image: np.ndarray,
    residual: np.ndarray,
    image_changes: np.ndarray,
    residual_changes: np.ndarray,
    inverse_size: np.ndarray,
    slowness: np.ndarray,
) -> None:
    """Record that `point` led to `found`. A rejected run forgets its secants instead.

    `slowness` is raised to how much further the point moved than the residual changed.
    """
    for run in range(len(image)):
        if not accepted[run]:
            for i in range(image_changes.shape[1]):
                for p in range(image.shape[1]):
                    image_changes[run, i, p], residual_changes[run, i, p] = 0.0, 0.0
            continue
        moved, changed = 0.0, 0.0
        for p in range(image.shape[1]):
            new_residual = (found[run, p] - point[run, p]) * inverse_size[run, p]
            image_change, residual_change = found[run, p] - image[run, p], new_residual - residual[run, p]
            image_changes[run, slot, p], residual_changes[run, slot, p] = image_change, residual_change
            image[run, p], residual[run, p] = found[run, p], new_residual
            step = image_change * inverse_size[run, p] - residual_change
            moved += step * step
            changed += residual_change * residual_change
        stretch = math.sqrt(moved / changed)
        slowness[run] = max(0.8 * slowness[run], min(stretch, 1e6) if stretch > 1 else 1.0)


@helper
def _least_squares(changes: np.ndarray, target: np.ndarray, system: np.ndarray) -> None:
    """Leave in the last column of `system` the mix of `changes` that comes nearest to `target`."""
    depth = len(changes)
    for i in range(depth):
        for j in range(i, depth + 1):
            other, total = changes[j] if j < depth else target, 0.0
            for p in range(len(target)):
                total += changes[i, p] * other[p]
            system[i, j] = total
        system[i, i] += 1e-9 * system[i, i] + 1e-100
    for i in range(depth):
        for j in range(i + 1, depth):
            for k in range(j, depth + 1):
                system[j, k] -= system[i, j] / system[i, i] * system[i, k]
    for i in range(depth - 1, -1, -1):
        for j in range(i + 1, depth):
            system[i, depth] -= system[i, j] * system[j, depth]
        system[i, depth] /= system[i, i]
