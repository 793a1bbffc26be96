"""Markov recursions in logs: filtering, Viterbi, and the exact fallback for smoothing. And simulation.

`transitions` are one matrix (K, K), or those (rows, K, K) into each row.
"""

import math

import numpy as np

from latentia.backends.numba.jit import helper, kernel


def filter_in_logs(
    log_densities: np.ndarray, initial: np.ndarray, transitions: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The states' logs (rows, K) given the rows so far, and each row's log density given the earlier."""
    filtered = np.array(log_densities.T, order="C")
    scores = np.empty(len(filtered))
    _filter(
        filtered,
        _logs(initial),
        _stacked(transitions),
        bounds,
        scores,
        np.empty((2, len(initial))),
    )
    return filtered, scores


def smooth_in_logs(
    log_densities: np.ndarray, initial: np.ndarray, transitions: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """One sequence's log-likelihood, posteriors (K, rows) and expected transition counts."""
    ends = np.array([0, log_densities.shape[1]])
    filtered, scores = filter_in_logs(log_densities, initial, transitions, ends)
    counts = np.zeros(transitions.shape)
    _smooth_back(filtered, _logs(transitions), counts, np.empty(len(initial)))
    return scores.sum(), filtered.T, counts


def viterbi(
    log_densities: np.ndarray, initial: np.ndarray, transitions: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The most probable path of each sequence, and its log joint probability."""
    best = np.array(log_densities.T, order="C")
    path = np.empty(len(best), np.int64)
    _viterbi(best, _logs(initial), _logs(_stacked(transitions)), bounds, path)
    return path, best[bounds[1:] - 1].max(axis=1)


def walk(
    initial: np.ndarray, transitions: np.ndarray, bounds: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Simulate a path through each sequence, from its own `initial` probabilities (sequences, K)."""
    path = np.empty(bounds[-1], np.int64)
    firsts, steps = np.ascontiguousarray(initial.cumsum(axis=-1)), _stacked(transitions.cumsum(axis=-1))
    _walk(firsts, steps, bounds, rng.random(len(path)), path)
    return path


def _stacked(transitions: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(transitions).reshape(-1, *transitions.shape[-2:])


def _logs(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probabilities, order="C")


@helper
def _log_sum(terms: np.ndarray) -> float:
    peak, total = -1e300, 0.0
    for term in terms:
        peak = max(peak, term)
    for term in terms:
        total += math.exp(term - peak)
    return peak + math.log(total)


@kernel
def _filter(
    logs: np.ndarray,
    log_initial: np.ndarray,
    transitions: np.ndarray,
    bounds: np.ndarray,
    scores: np.ndarray,
    scratch: np.ndarray,
) -> None:
    n_states, previous, terms = len(log_initial), scratch[0], scratch[1]
    for s in range(len(bounds) - 1):
        for t in range(bounds[s], bounds[s + 1]):
            matrix = np.uintp(t if len(transitions) > 1 else 0)
            for j in range(n_states):
                if t == bounds[s]:
                    logs[t, j] += log_initial[j]
                    continue
                predicted = 0.0
                for i in range(n_states):
                    predicted += previous[i] * transitions[matrix, i, j]
                if predicted > 1e-250:
                    logs[t, j] += math.log(predicted)
                else:
                    for i in range(n_states):
                        terms[i] = logs[t - 1, i] + np.log(transitions[matrix, i, j])
                    logs[t, j] += _log_sum(terms)
            scores[t] = _log_sum(logs[t])
            for j in range(n_states):
                logs[t, j] -= scores[t]
                previous[j] = math.exp(logs[t, j])


@kernel
def _smooth_back(
    logs: np.ndarray, log_transitions: np.ndarray, counts: np.ndarray, terms: np.ndarray
) -> None:
    """Turn filtered logs into smoothed probabilities, by sharing each state's among its predecessors."""
    n_states = len(terms)
    for j in range(n_states):
        logs[-1, j] = math.exp(logs[-1, j])
    smoothed = np.empty(n_states)
    for t in range(len(logs) - 2, -1, -1):
        smoothed[:] = 0.0
        for j in range(n_states):
            if logs[t + 1, j] > 0:
                for i in range(n_states):
                    terms[i] = logs[t, i] + log_transitions[i, j]
                total = _log_sum(terms)
                for i in range(n_states):
                    pair = logs[t + 1, j] * math.exp(terms[i] - total)
                    counts[i, j] += pair
                    smoothed[i] += pair
        for i in range(n_states):
            logs[t, i] = smoothed[i]


@kernel
def _viterbi(
    best: np.ndarray, log_initial: np.ndarray, moves: np.ndarray, bounds: np.ndarray, path: np.ndarray
) -> None:
    """`moves` are the transitions' logs. The way back is found again, not stored."""
    n_states = len(log_initial)
    arriving, varies = np.empty(n_states), np.uintp(len(moves) > 1)
    for s in range(len(bounds) - 1):
        start, stop = np.uintp(bounds[s]), np.uintp(bounds[s + 1])
        for j in range(n_states):
            best[start, j] += log_initial[j]
        for t in range(start, stop - np.uintp(1)):
            for j in range(n_states):
                arriving[j] = -np.inf
            matrix = (t + np.uintp(1)) * varies
            for i in range(n_states):
                here = best[t, i]
                for j in range(n_states):
                    score = here + moves[matrix, i, j]
                    arriving[j] = score if score > arriving[j] else arriving[j]
            for j in range(n_states):
                best[t + np.uintp(1), j] += arriving[j]
        state = -1
        for t in range(bounds[s + 1] - 1, bounds[s] - 1, -1):
            chosen, highest = 0, -np.inf
            for i in range(n_states):
                score = best[t, i] + (moves[np.uintp(t + 1) * varies, i, state] if state >= 0 else 0.0)
                if score > highest:
                    chosen, highest = i, score
            path[t] = state = chosen


@kernel
def _walk(
    firsts: np.ndarray, steps: np.ndarray, bounds: np.ndarray, uniforms: np.ndarray, path: np.ndarray
) -> None:
    """From cumulative probabilities."""
    for s in range(len(bounds) - 1):
        for t in range(bounds[s], bounds[s + 1]):
            own = firsts[s] if t == bounds[s] else steps[t if len(steps) > 1 else 0, path[t - 1]]
            state = 0
            while own[state] <= uniforms[t] * own[-1]:
                state += 1
            path[t] = state
