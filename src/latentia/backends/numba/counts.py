"""The negative binomial's inner loops, for one column and M components.

`table[m, codes[t]]` holds the gamma-function term of row t, which depends only on its count.
"""

import math

import numpy as np

from latentia.backends.numba.elementary import log
from latentia.backends.numba.jit import kernel


@kernel
def negative_binomial_density(
    counts: np.ndarray,
    codes: np.ndarray,
    exposure: np.ndarray,
    rates: np.ndarray,
    sizes: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the log density, without the terms in count! and exposure^count."""
    for m in range(len(rates)):
        size, odds = sizes[m], rates[m] / sizes[m]
        log_odds = math.log(odds)
        for t in range(len(counts)):
            x = counts[t]
            out[m, t] += x * log_odds - (size + x) * log(1 + odds * exposure[t]) if x == x else 0.0
        for t in range(len(counts)):
            out[m, t] += table[m, codes[t]]


@kernel
def negative_binomial_sums(
    counts: np.ndarray,
    codes: np.ndarray,
    exposure: np.ndarray,
    rates: np.ndarray,
    sizes: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Weighted sums of 1, x, exposure * u, u and u - log u - 1, expected over the hidden factor u."""
    for m in range(len(rates)):
        size, rate = sizes[m], rates[m]
        total, events, exposed, factors, spread = 0.0, 0.0, 0.0, 0.0, 0.0
        for t in range(len(counts)):
            seen = counts[t] == counts[t]
            weight, x = weights[m, t] if seen else 0.0, counts[t] if seen else 0.0
            inverse_scale = size + rate * exposure[t]
            factor = (size + x) / inverse_scale
            total += weight
            events += weight * x
            exposed += weight * factor * exposure[t]
            factors += weight * factor
            spread += weight * (factor - 1 + log(inverse_scale) - table[m, codes[t]])
        out[m, 0], out[m, 1], out[m, 2], out[m, 3], out[m, 4] = total, events, exposed, factors, spread


@kernel
def add_by_code(table: np.ndarray, codes: np.ndarray, log_density: np.ndarray) -> None:
    """Add to each row's log densities (M, rows) those (M, levels) of its level."""
    for m in range(len(table)):
        for row in range(len(codes)):
            log_density[m, row] += table[m, codes[row]]


@kernel
def sum_by_code(weights: np.ndarray, codes: np.ndarray, table: np.ndarray) -> None:
    """Add each row's weights (M, rows) to those (M, levels) of its level."""
    for m in range(len(table)):
        for row in range(len(codes)):
            table[m, codes[row]] += weights[m, row]
