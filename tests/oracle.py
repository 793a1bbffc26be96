"""Naive, obviously right versions of what the kernels do."""

from itertools import product as all_paths

import numpy as np
from scipy.special import logsumexp

from latentia.backends.features import CONSTANT, Program, equals, logarithm, observed, product, value


def problem(n_rows, n_columns, n_components, n_runs=2):
    """Values with blanks, a program with every operation, its plain features, coefficients, weights."""
    rng = np.random.default_rng(0)
    values = rng.integers(1, 5, (n_columns, n_rows)) + np.where(np.arange(n_columns) > 0, 0.25, 0)[:, None]
    values[rng.random(values.shape) < 0.1] = np.nan
    terms, z = [value(c, 2.5, 0.5) for c in range(n_columns)], np.nan_to_num((values - 2.5) * 0.5)
    pairs = [(i, j) for i in range(n_columns) for j in range(i + 1)]
    listed = [
        CONSTANT,
        equals(0, 2),
        observed(0),
        logarithm(0, 1, 2),
        *terms,
        *(product(terms[i], terms[j]) for i, j in pairs),
    ]
    first = values[0]
    features = [
        np.ones(n_rows),
        first == 2,
        ~np.isnan(first),
        np.nan_to_num(2 * (np.log(first) - 1)),
        *z,
        *(z[i] * z[j] for i, j in pairs),
    ]
    coefficients = rng.normal(size=(n_runs, n_components, len(listed)))
    return (
        values,
        Program.compile(listed, np.ones(n_columns, bool)),
        np.array(features),
        coefficients,
        rng.random(n_rows),
    )


def softmax_pass(features, coefficients, weights):
    weights = np.ones(features.shape[1]) if weights is None else weights
    logits = coefficients @ features
    scores = logsumexp(logits, axis=1, keepdims=True)
    shares = np.exp(logits - scores) * weights
    return scores[:, 0] @ weights, shares @ features.T, shares @ weights


def enumerate_paths(log_densities, initial, transitions):
    """For (K, steps): the log-likelihood, posteriors (K, steps), expected transitions and the best path."""
    n_states, n_steps = log_densities.shape
    paths = np.array(list(all_paths(range(n_states), repeat=n_steps)))
    with np.errstate(divide="ignore"):
        joint = np.log(initial[paths[:, 0]]) + np.log(transitions[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    joint += log_densities[paths, np.arange(n_steps)].sum(axis=1)
    chances, at = np.exp(joint - logsumexp(joint)), paths[:, None] == np.arange(n_states)[:, None]
    pairs = np.einsum("p,pit,pjt->ij", chances, at[..., :-1], at[..., 1:])
    return logsumexp(joint), np.einsum("p,pkt->kt", chances, at), pairs, paths[joint.argmax()]
