"""Forward-backward at the speed of the scaled recursion, with a proof for each sequence that it was exact.

Both recursions raise every probability to `FLOOR`, so they give upper bounds and meet no denormal. The
mass that this adds at a step is at most `FLOOR` over the overlap of the two. A sequence whose overlap
gets too small, which takes a forbidden transition or a known label, is done again in logs.
"""

from typing import NamedTuple

import numpy as np

from latentia.backends.numba.chain_step import FLOOR, LANES, propagate
from latentia.backends.numba.elementary import exp, log
from latentia.backends.numba.jit import helper, kernel
from latentia.backends.numba.log_chains import smooth_in_logs
from latentia.backends.numba.products import add_column_products
from latentia.backends.numba.tiles import new_tile

_LEAST_OVERLAP = 1e-100
_SHARED_CACHE_CELLS = 1600  # Larger matrices would push each other out of the first cache.


class Smoothed(NamedTuple):
    posteriors: np.ndarray  # (R, K, rows), times the row weights
    log_likelihood: np.ndarray  # (R,)
    transitions: np.ndarray  # (R, K, K) expected counts


def smooth(
    log_densities: np.ndarray,
    initial: np.ndarray,
    transitions: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
) -> Smoothed:
    """For `log_densities` (R, K, rows) and sequences between `bounds`. A sequence's rows share one weight."""
    n_runs, n_states, n_rows = log_densities.shape
    width = -(-n_states // LANES) * LANES
    matrices = new_tile(n_runs * 2 * n_states, width).reshape(n_runs, 2, n_states, width)
    matrices[..., n_states:] = 0
    matrices[:, 0, :, :n_states], matrices[:, 1, :, :n_states] = transitions, transitions.swapaxes(1, 2)
    posteriors, pairs = np.empty_like(log_densities), np.zeros((n_runs, width, width))
    totals, unsafe = np.zeros(n_runs), np.zeros((n_runs, len(bounds) - 1), bool)
    by_step = new_tile(3 * n_rows, width).reshape(3, n_rows, width)
    initial = np.ascontiguousarray(initial)
    _smooth(
        log_densities,
        initial,
        matrices,
        bounds,
        weights,
        posteriors,
        totals,
        pairs,
        unsafe,
        by_step,
        np.empty((3, n_rows)),
    )
    counts = pairs[:, :n_states, :n_states] * transitions
    for run, sequence in zip(*unsafe.nonzero(), strict=True):
        rows = slice(bounds[sequence], bounds[sequence + 1])
        total, exact, moves = smooth_in_logs(log_densities[run, :, rows], initial[run], transitions[run])
        weight = weights[rows.start]
        posteriors[run, :, rows] = weight * exact
        totals[run] += weight * total
        counts[run] += weight * moves
    return Smoothed(posteriors, totals, counts)


@kernel
def _smooth(
    log_densities: np.ndarray,
    initial: np.ndarray,
    matrices: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    posteriors: np.ndarray,
    totals: np.ndarray,
    pairs: np.ndarray,
    unsafe: np.ndarray,
    by_step: np.ndarray,
    by_row: np.ndarray,
) -> None:
    emitted, forward, backward = by_step[0], by_step[1], by_step[2]
    peaks, evidence, overlap = by_row[0], by_row[1], by_row[2]
    n_rows = len(peaks)
    for run in range(len(totals)):
        _emit(log_densities[run], peaks, posteriors[run], emitted)
        for s in range(len(bounds) - 1):
            _recurse(
                initial[run],
                matrices[run, 0],
                matrices[run, 1],
                emitted,
                bounds[s],
                bounds[s + 1],
                forward,
                backward,
                evidence,
            )
        _combine(forward, backward, posteriors[run], overlap)
        n_unsafe = 0
        for t in range(n_rows):
            n_unsafe += not overlap[t] > _LEAST_OVERLAP
            overlap[t] = weights[t] / overlap[t] if overlap[t] > _LEAST_OVERLAP else np.nan
            peaks[t] = weights[t] * (peaks[t] + log(evidence[t]))
        if n_unsafe:
            _withhold(bounds, overlap, peaks, unsafe[run])
        for t in range(n_rows):
            totals[run] += peaks[t]
        for k in range(posteriors.shape[1]):
            for t in range(n_rows):
                share = posteriors[run, k, t] * overlap[t]
                posteriors[run, k, t] = share if share > 1e-20 * weights[t] else 0.0
        # With this scaling, forward[t - 1] (x) backward[t] times the matrix is the pair's posterior.
        for t in range(1, n_rows):
            overlap[np.uintp(t)] /= evidence[np.uintp(t - 1)]
        for s in range(len(bounds) - 1):
            overlap[bounds[s]] = 0.0
        for t in range(n_rows):
            for group in range(backward.shape[1] // LANES):
                for lane in range(LANES):
                    backward[t, np.uintp(group * LANES + lane)] *= overlap[t]
        add_column_products(forward[:-1], backward[1:], pairs[run])


@helper
def _emit(log_densities: np.ndarray, peaks: np.ndarray, scratch: np.ndarray, emitted: np.ndarray) -> None:
    """emitted[t, k] = exp(log_densities[k, t] - peaks[t]), at least `FLOOR`."""
    n_states, n_rows = log_densities.shape
    for t in range(n_rows):
        peaks[t] = -1e300
    for k in range(n_states):
        for t in range(n_rows):
            peaks[t] = log_densities[k, t] if log_densities[k, t] > peaks[t] else peaks[t]
    for k in range(n_states):
        for t in range(n_rows):
            density = exp(log_densities[k, t] - peaks[t])
            scratch[k, t] = FLOOR if density < FLOOR else density
    for t in range(n_rows):
        for group in range(emitted.shape[1] // LANES):
            for lane in range(LANES):
                k = group * LANES + lane
                emitted[t, np.uintp(k)] = scratch[np.uintp(min(k, n_states - 1)), t]


@helper
def _recurse(
    initial: np.ndarray,
    matrix: np.ndarray,
    transposed: np.ndarray,
    emitted: np.ndarray,
    start: int,
    stop: int,
    forward: np.ndarray,
    backward: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """Both directions in one loop, so that each runs while the other waits. Both include the emission."""
    ahead, behind = 0.0, 0.0
    for k in range(emitted.shape[1]):
        forward[start, k] = max(initial[k] * emitted[start, k], FLOOR) if k < len(initial) else FLOOR
        backward[stop - 1, k] = emitted[stop - 1, k] if k < len(initial) else FLOOR
        ahead += forward[start, k]
        behind += backward[stop - 1, k]
    evidence[start] = ahead
    together = matrix.size <= _SHARED_CACHE_CELLS
    for step in range(1, stop - start):
        ahead = propagate(matrix, emitted, forward, start + step - 1, start + step, 1 / ahead)
        evidence[np.uintp(start + step)] = ahead
        if together:
            behind = propagate(transposed, emitted, backward, stop - step, stop - step - 1, 1 / behind)
    for step in range(1, 0 if together else stop - start):
        behind = propagate(transposed, emitted, backward, stop - step, stop - step - 1, 1 / behind)


@helper
def _combine(forward: np.ndarray, backward: np.ndarray, joint: np.ndarray, overlap: np.ndarray) -> None:
    """On entry `joint` holds the emissions by state. It leaves with forward * backward / emission."""
    n_states, n_rows = joint.shape
    for group in range(forward.shape[1] // LANES):
        for t in range(n_rows):
            for lane in range(LANES):
                k = np.uintp(group * LANES + lane)
                if k < n_states:
                    joint[k, t] = forward[t, k] * backward[t, k] / joint[k, t]
    for t in range(n_rows):
        overlap[t] = 0.0
    for state in range(n_states):
        for t in range(n_rows):
            overlap[t] += joint[state, t]


@helper
def _withhold(bounds: np.ndarray, scales: np.ndarray, scores: np.ndarray, unsafe: np.ndarray) -> None:
    """Mark the sequences that have a NaN among their `scales`, and leave them out of every sum."""
    for s in range(len(unsafe)):
        for t in range(bounds[s], bounds[s + 1]):
            unsafe[s] |= np.isnan(scales[t])
        for t in range(bounds[s], bounds[s + 1] if unsafe[s] else 0):
            scales[t], scores[t] = 0.0, 0.0
