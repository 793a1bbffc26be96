"""What one Gaussian's covariance is shrunk towards, where the columns are many for the rows.

It is the correlations' leading factors, plus the pairs that stand out from the rest (Fan, Liao and Mincheva's
POET). Shrinking towards no relation at all would weaken those that an analysis is after.
"""

import numpy as np

_LEAST_VARIANCE = 0.02  # Along any axis. Correlations from different rows for each pair may leave less.
_STANDS_OUT = 4.0  # Standard errors.


def ridge_target(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(D, D), for standardised points (D, rows)."""
    roots = np.sqrt(weights / weights.max())
    filled, is_seen = np.nan_to_num(points) * roots, ~np.isnan(points) * roots
    n_pairs = is_seen @ is_seen.T + 1
    correlations = filled @ filled.T / n_pairs
    np.fill_diagonal(correlations, 1)
    variances, axes = np.linalg.eigh(correlations)
    # Noise alone gives no eigenvalue beyond Marchenko and Pastur's edge.
    is_factor = variances > (1 + np.sqrt((1 / n_pairs).mean() * len(points))) ** 2
    noise = max(variances[~is_factor].mean(), _LEAST_VARIANCE)
    common = (axes[:, is_factor] * (variances[is_factor] - noise)) @ axes[:, is_factor].T
    rest = correlations - common
    kept = np.abs(rest) > _STANDS_OUT / np.sqrt(n_pairs)
    np.fill_diagonal(kept, True)
    variances, axes = np.linalg.eigh(rest * kept)
    target = common + (axes * np.maximum(variances, _LEAST_VARIANCE)) @ axes.T
    return (target + target.T) / 2
