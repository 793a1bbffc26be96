"""Blank cells of a latent Gaussian, as values that their columns can take.

Given the row's other coordinates, a column's coordinates are N(m, V). Each possible value has a log weight
of its own, to which -(f - m)' inv(V) (f - m) / 2 is added for its coordinates f. A range of values is
weighed at nodes, which are placed where its mass is. A number's chances are then tilted so that its mean
comes nearer to m: with long tails, Bayes' rule alone overshoots.
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.backends.numba.conditioning import conditional_means, invert, invert_block
from latentia.backends.numba.elementary import exp
from latentia.backends.numba.jit import helper, kernel

_NODES = 32
_REACH = 4.8  # Standard deviations that the nodes cover, on each side.
_FARTHEST = 10.0  # In conditional standard deviations: how far from m a range is followed.
_SLACK = 0.5  # The mean is held to m as if that had this share of V as its variance.
_NEAR_ENOUGH, _MOST_TILTS = 0.02, 20  # In conditional standard deviations; and steps to come so near.
_LEAST_SHARE = 1e-5  # A component with less of a row does not move its mean.


class Supports(NamedTuple):
    """The values that C columns can take. An atom is a single value, and a range is the rest of a column."""

    coordinate_bounds: np.ndarray  # (C + 1,) each column's span of the coordinates
    atom_bounds: np.ndarray  # (C + 1,) likewise of the atoms. A range is its column's last.
    atoms: np.ndarray  # (A, widest): their coordinates. A range runs along the first.
    values: np.ndarray  # (A,)
    is_nominal: np.ndarray  # (C,) whether the best guess is the likeliest atom, and not the mean
    has_range: np.ndarray  # (C,)
    limits: np.ndarray  # (C, 4) of a range's coordinate t: the usual two, and the two for a row beyond them
    scales: np.ndarray  # (C, 4): with s = [0] + [1] t, its value is [2] + [3] sinh(s), or s if [3] is 0


class Weights(NamedTuple):
    """Log weights in each of K components."""

    atoms: np.ndarray  # (K, A)
    ranges: np.ndarray  # (K, C, 3): a range adds [1] (t - [0]) - [2] (t - [0])^2 / 2 to its log density
    widenings: np.ndarray  # (C,) factors on V


def drawn(
    rows: np.ndarray,
    wanted: np.ndarray,
    components: np.ndarray,
    uniforms: np.ndarray,
    gaussians: tuple[np.ndarray, np.ndarray],
    supports: Supports,
    weights: Weights,
) -> np.ndarray:
    """Random values (n, C) of the `wanted` columns' blanks, each given the ones before it, and NaN elsewhere.

    `rows` (n, D) are coordinates, in which those of the draws are put. `uniforms` are (n, C), and
    `gaussians` are the means (K, D) and precisions (K, D, D).
    """
    values = np.full(uniforms.shape, np.nan)
    _draw(rows, wanted, components, uniforms, *gaussians, supports, weights, _room(rows, supports), values)
    return values


def best_guesses(
    rows: np.ndarray,
    wanted: np.ndarray,
    shares: np.ndarray,
    copies: int,
    gaussians: tuple[np.ndarray, np.ndarray],
    supports: Supports,
    weights: Weights,
) -> np.ndarray:
    """As `drawn`, but means or likeliest atoms, over the `shares` (n, K) of each run of `copies` rows."""
    values = np.full((len(rows) // copies, len(wanted)), np.nan)
    chances = np.empty(len(supports.values))
    _guess(
        rows, wanted, shares, copies, *gaussians, supports, weights, _room(rows, supports), chances, values
    )
    return values


class _Room(NamedTuple):
    blanks: np.ndarray  # The row's blank coordinates.
    means: np.ndarray  # Their conditional means,
    covariance: np.ndarray  # and covariance, flattened.
    deviations: np.ndarray
    precision: np.ndarray  # Of one column's coordinates, flattened.
    logs: np.ndarray  # The log masses of its atoms, and then its nodes,
    places: np.ndarray  # their first coordinates,
    masses: np.ndarray  # and their chances.
    nodes: np.ndarray  # Where they begin, and their spacing.


def _room(rows: np.ndarray, supports: Supports) -> _Room:
    size = rows.shape[1]
    n_masses = np.diff(supports.atom_bounds).max() + _NODES
    return _Room(
        np.empty(size, np.int64),
        np.empty(size),
        np.empty(size * size),
        np.empty(size),
        np.empty(supports.atoms.shape[1] ** 2),
        np.empty(n_masses),
        np.empty(n_masses),
        np.empty(n_masses),
        np.empty(2),
    )


@helper
def _condition(row: np.ndarray, mean: np.ndarray, precision: np.ndarray, room: _Room) -> int:
    """Find the row's blanks and their Gaussian. Returns their number."""
    blanks, covariance, deviations, size = room.blanks, room.covariance, room.deviations, 0
    for j in range(len(row)):
        is_blank = row[j] != row[j]
        deviations[j] = 0.0 if is_blank else row[j] - mean[j]
        blanks[size] = j
        size += is_blank
    invert_block(precision, blanks[:size], covariance)
    conditional_means(precision, blanks[:size], covariance, deviations, room.means)
    for i in range(size):
        room.means[i] += mean[blanks[i]]
    return size


@helper
def _weigh(column: int, k: int, at: int, size: int, supports: Supports, weights: Weights, room: _Room) -> int:
    """The chances of a column's atoms and nodes, as `room.masses`. Returns their number.

    Its coordinates begin at `at` among the `size` blanks.
    """
    width = supports.coordinate_bounds[column + 1] - supports.coordinate_bounds[column]
    first, logs, precision = supports.atom_bounds[column], room.logs, room.precision
    count, widening = supports.atom_bounds[column + 1] - first, weights.widenings[column]
    for i in range(width):
        for j in range(width):
            precision[i * width + j] = room.covariance[(at + i) * size + at + j] * widening
    invert(precision, width)
    slope = 0.0
    for atom in range(count):
        total = 0.0
        for i in range(width):
            room.deviations[i] = supports.atoms[first + atom, i] - room.means[at + i]
        for i in range(width - 1, -1, -1):
            slope = 0.0
            for j in range(width):
                slope -= precision[i * width + j] * room.deviations[j]
            total += slope * room.deviations[i]
        logs[atom], room.places[atom] = (
            weights.atoms[k, first + atom] + total / 2,
            supports.atoms[first + atom, 0],
        )
    if supports.has_range[column]:  # Its atom is where its coordinate is 0, and `slope` is along it there.
        count -= 1
        own = weights.ranges[k, column]
        _weigh_nodes(
            logs[count:], room.places[count:], slope, precision[0], own, supports.limits[column], room.nodes
        )
        count += _NODES
    mean, variance = _tilt(0.0, count, room)
    if count > 2 and not supports.is_nominal[column]:
        _hold_mean(room.means[at], room.covariance[at * size + at] * widening, mean, variance, count, room)
    return count


@helper
def _tilt(tilt: float, count: int, room: _Room) -> tuple[float, float]:
    """Set the masses in proportion to exp(log + tilt x place). Returns the places' mean and variance."""
    logs, places, masses = room.logs, room.places, room.masses
    peak, total, mean, variance = -np.inf, 0.0, 0.0, 0.0
    for atom in range(count):
        masses[atom] = logs[atom] + tilt * places[atom]
        peak = max(peak, masses[atom])
    for atom in range(count):
        masses[atom] = exp(masses[atom] - peak)
        total += masses[atom]
    scale = 1 / total
    for atom in range(count):
        masses[atom] *= scale
        mean += masses[atom] * places[atom]
    for atom in range(count):
        variance += masses[atom] * (places[atom] - mean) ** 2
    return mean, variance


@helper
def _hold_mean(target: float, spread: float, mean: float, variance: float, count: int, room: _Room) -> None:
    """Solve mean + slack x tilt = target, by Newton's steps within a bracket. `spread` is V."""
    slack, tilt = _SLACK * spread, 0.0
    low, high = min((target - mean) / slack, 0.0), max((target - mean) / slack, 0.0)
    for _ in range(_MOST_TILTS):
        excess = mean + slack * tilt - target
        if excess * excess < _NEAR_ENOUGH**2 * spread:
            return
        low, high = (low, tilt) if excess > 0 else (tilt, high)
        step = excess / (variance + slack)
        tilt = tilt - step if abs(step) < 0.9 * (high - low) else (low + high) / 2
        mean, variance = _tilt(tilt, count, room)


@helper
def _weigh_nodes(
    logs: np.ndarray,
    places: np.ndarray,
    slope: float,
    precision: float,
    own: np.ndarray,
    limits: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """From the log mass at t = 0 in `logs[0]`, and the Gaussian's slope and precision there."""
    likeliest, deviation = slope / precision, 1 / math.sqrt(precision)
    low = limits[2] if likeliest < limits[0] - deviation else limits[0]
    high = limits[3] if likeliest > limits[1] + deviation else limits[1]
    within = min(max(likeliest, low), high)
    low, high = max(low, within - _FARTHEST * deviation), min(high, within + _FARTHEST * deviation)
    curvature = max(precision + own[2], 1e-9 * precision)
    mode = (slope + own[1] + own[2] * own[0]) / curvature
    # Far from its mode, a density that is cut off falls off sooner.
    reach = math.sqrt(max(low - mode, mode - high, 0.0) ** 2 + _REACH**2 / curvature)
    nodes[0] = min(max(low, mode - reach), high)
    nodes[1] = max(min(high, mode + reach) - nodes[0], 1e-300) / _NODES
    level = logs[0] + math.log(nodes[1])
    for node in range(_NODES):
        places[node] = t = nodes[0] + (node + 0.5) * nodes[1]
        logs[node] = (
            level + t * (slope - precision * t / 2) + (t - own[0]) * (own[1] - own[2] * (t - own[0]) / 2)
        )


@helper
def _value(t: float, scale: np.ndarray) -> float:
    scaled = scale[0] + scale[1] * t
    if scale[3] == 0:
        return scaled
    grown = exp(min(abs(scaled), 700.0))
    return scale[2] + scale[3] * math.copysign(grown - 1 / grown, scaled) / 2


@helper
def _observe(at: int, size: int, coordinate: float, room: _Room) -> None:
    """Condition the later blanks on one that has been drawn."""
    line, surprise = room.covariance[at * size :], coordinate - room.means[at]
    for i in range(at + 1, size):
        slope, target = line[i] / line[at], room.covariance[i * size :]
        room.means[i] += slope * surprise
        for j in range(at + 1, size):
            target[j] -= slope * line[j]


@kernel
def _draw(
    rows: np.ndarray,
    wanted: np.ndarray,
    components: np.ndarray,
    uniforms: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    supports: Supports,
    weights: Weights,
    room: _Room,
    values: np.ndarray,
) -> None:
    bounds = supports.coordinate_bounds
    for r in range(len(rows)):
        row, k, at = rows[r], components[r], 0
        size = _condition(row, means[k], precisions[k], room)
        for column in range(len(wanted)):
            if row[bounds[column]] == row[bounds[column]]:
                continue
            width, first = bounds[column + 1] - bounds[column], supports.atom_bounds[column]
            if wanted[column]:
                count = _weigh(column, k, at, size, supports, weights, room)
                chosen, left = 0, uniforms[r, column]
                while chosen < count - 1 and left >= room.masses[chosen]:
                    left -= room.masses[chosen]
                    chosen += 1
                node = chosen - (count - _NODES) if supports.has_range[column] else -1
                atom = first + chosen - max(node, 0)
                values[r, column] = supports.values[atom]
                for i in range(width):
                    row[bounds[column] + i] = supports.atoms[atom, i]
                if node >= 0:
                    within = min(left / max(room.masses[chosen], 1e-300), 1.0)
                    row[bounds[column]] = room.nodes[0] + (node + within) * room.nodes[1]
                    values[r, column] = _value(row[bounds[column]], supports.scales[column])
                for i in range(width):
                    _observe(at + i, size, row[bounds[column] + i], room)
            at += width


@kernel
def _guess(
    rows: np.ndarray,
    wanted: np.ndarray,
    shares: np.ndarray,
    copies: int,
    means: np.ndarray,
    precisions: np.ndarray,
    supports: Supports,
    weights: Weights,
    room: _Room,
    chances: np.ndarray,
    values: np.ndarray,
) -> None:
    bounds, atom_bounds = supports.coordinate_bounds, supports.atom_bounds
    for r in range(len(values)):
        total, is_blank = 0.0, np.isnan(rows[r * copies])
        for column in range(len(wanted)):
            if wanted[column] and is_blank[bounds[column]]:
                values[r, column] = 0.0
                chances[atom_bounds[column] : atom_bounds[column + 1]] = 0.0
        for copy in range(r * copies, (r + 1) * copies):
            for k in range(len(means)):
                if shares[copy, k] * copies > _LEAST_SHARE:
                    total += shares[copy, k]
                    size, at = _condition(rows[copy], means[k], precisions[k], room), 0
                    for column in range(len(wanted)):
                        if is_blank[bounds[column]]:
                            if wanted[column]:
                                count = _weigh(column, k, at, size, supports, weights, room)
                                values[r, column] += _add_up(
                                    column, count, shares[copy, k], supports, room, chances
                                )
                            at += bounds[column + 1] - bounds[column]
        for column in range(len(wanted)):
            first = atom_bounds[column]
            if supports.is_nominal[column] and wanted[column] and is_blank[bounds[column]]:
                values[r, column] = supports.values[first + chances[first : atom_bounds[column + 1]].argmax()]
            else:
                values[r, column] /= total


@helper
def _add_up(
    column: int, count: int, share: float, supports: Supports, room: _Room, chances: np.ndarray
) -> float:
    """Add a `share` of the atoms' masses to their `chances`. Returns that share of the mean value."""
    first, n_atoms, mean = supports.atom_bounds[column], count - _NODES * supports.has_range[column], 0.0
    for atom in range(n_atoms):
        chances[first + atom] += share * room.masses[atom]
        mean += room.masses[atom] * supports.values[first + atom]
    scale, masses, places = supports.scales[column], room.masses[n_atoms:], room.places[n_atoms:]
    for node in range(count - n_atoms):
        mean += masses[node] * _value(places[node], scale)
    return share * mean
