"""Forward-backward for a chain whose transitions differ from step to step."""

import math

import numpy as np

from latentia.backends.numba.chains import Smoothed
from latentia.backends.numba.elementary import exp
from latentia.backends.numba.jit import helper, kernel


def smooth_varying(
    log_densities: np.ndarray,
    initial: np.ndarray,
    transitions: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
) -> Smoothed:
    """As `smooth`, for the `transitions` (R, K, K, rows) into each row. Their counts have that shape too."""
    posteriors, moves = np.empty_like(log_densities), np.zeros_like(transitions)
    totals, by_step = np.zeros(len(initial)), np.empty((2, *log_densities.shape[:0:-1]))
    initial = np.ascontiguousarray(initial)
    _smooth(log_densities, initial, transitions, bounds, weights, posteriors, totals, moves, by_step)
    return Smoothed(posteriors, totals, moves)


@kernel
def _smooth(
    log_densities: np.ndarray,
    initial: np.ndarray,
    transitions: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    posteriors: np.ndarray,
    totals: np.ndarray,
    moves: np.ndarray,
    by_step: np.ndarray,
) -> None:
    predicted, filtered = by_step[0], by_step[1]
    for run in range(len(totals)):
        for s in range(len(bounds) - 1):
            start, stop = bounds[s], bounds[s + 1]
            totals[run] += weights[start] * _forward(
                log_densities[run], initial[run], transitions[run], start, stop, predicted, filtered
            )
            for k in range(initial.shape[1]):
                posteriors[run, k, stop - 1] = weights[start] * filtered[stop - 1, k]
            _backward(transitions[run], start, stop, predicted, filtered, posteriors[run], moves[run])


@helper
def _forward(
    log_densities: np.ndarray,
    initial: np.ndarray,
    transitions: np.ndarray,
    start: int,
    stop: int,
    predicted: np.ndarray,
    filtered: np.ndarray,
) -> float:
    n_states, total = len(initial), 0.0
    for t in range(np.uintp(start), np.uintp(stop)):
        peak = -1e300  # Among the states that can be reached, so that the evidence does not vanish.
        for j in range(n_states):
            chance = initial[j] if t == start else 0.0
            for i in range(0 if t == start else n_states):
                chance += filtered[t - np.uintp(1), i] * transitions[i, j, t]
            predicted[t, j] = chance if chance > 1e-250 else 0.0
            peak = max(peak, log_densities[j, t]) if predicted[t, j] else peak
        evidence = 0.0
        for j in range(n_states):
            filtered[t, j] = predicted[t, j] * exp(min(log_densities[j, t] - peak, 0.0))
            evidence += filtered[t, j]
        for j in range(n_states):
            filtered[t, j] /= evidence
        total += peak + math.log(evidence)
    return total


@helper
def _backward(
    transitions: np.ndarray,
    start: int,
    stop: int,
    predicted: np.ndarray,
    filtered: np.ndarray,
    posteriors: np.ndarray,
    moves: np.ndarray,
) -> None:
    """Each state's posterior is shared among its predecessors."""
    n_states = len(posteriors)
    for step in range(1, stop - start):
        t, before = np.uintp(stop - step), np.uintp(stop - step - 1)
        for j in range(n_states):
            predicted[t, j] = posteriors[j, t] / predicted[t, j] if predicted[t, j] else 0.0
        for i in range(n_states):
            posterior = 0.0
            for j in range(n_states):
                moves[i, j, t] = filtered[before, i] * transitions[i, j, t] * predicted[t, j]
                posterior += moves[i, j, t]
            posteriors[i, before] = posterior
