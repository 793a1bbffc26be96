"""Probabilities and rates that rest near zero although the likelihood wants them larger.

EM multiplies such a parameter by a factor in each step. From 1e-10, a factor of 1.01 takes thousands of
steps to show in the objective, so a run looks converged where it is only on a plateau.
"""

import numpy as np

_LEAST_GROWTH = 1e-3  # Less would catch slower escapes, but also the last drift of runs that have converged.
_UNSEEN_ROWS = 10  # A parameter that accounts for more rows shows its growth in the objective.
_STRIDE = 0.3  # A share of Newton's step. More escapes sooner, but is rejected more often.


def lifted(before: np.ndarray, after: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`after`, raised where it is tiny and grew in the EM step from `before`. It is a share of `rows`."""
    growth = after / before - 1
    escaping = (growth > _LEAST_GROWTH) & (after * rows < _UNSEEN_ROWS) & (rows >= 1)
    # Against the rows that it accounts for, the objective has slope `growth` and a curvature of at most 1.
    growth = np.minimum(growth, 1)
    return np.where(escaping, np.maximum(after * (1 + growth), _STRIDE * growth / rows), after)
