"""How finely each column was recorded, which sets the floor under its spread."""

from dataclasses import dataclass

import numpy as np

from latentia.core.storage import stored

_EPSILON = np.finfo(float).eps


@stored
@dataclass(frozen=True)
class Resolution:
    step: np.ndarray  # (C,) the grid that the values lie on, or else the smallest gap between two of them
    coarse: (
        np.ndarray
    )  # (C,) whether rounding makes most values tie, so that a tight component is no accident
    noise: np.ndarray  # (C,) the rounding error of floating point

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "Resolution":
        """For columns (C, rows). A weight of 3 counts as three tied rows."""
        with np.errstate(over="ignore"):
            single = ((values.astype(np.float32) == values) | np.isnan(values)).all(axis=1)
        lines = [_measure(column, weights, narrow) for column, narrow in zip(values, single, strict=True)]
        return cls(*map(np.array, zip(*lines, strict=True)))


def _measure(column: np.ndarray, weights: np.ndarray, single: bool) -> tuple[float, bool, float]:
    distinct = np.unique(column[~np.isnan(column)])
    size = np.abs(distinct).max(initial=0)
    noise = max(size * _EPSILON, 1e-150)
    if single and (distinct != np.rint(distinct)).any():
        noise = size * float(np.finfo(np.float32).eps)
    gaps = np.diff(distinct)
    gaps = gaps[gaps > (0 if single else 4 * noise)]
    if not len(gaps):
        return 0.0, False, noise
    step = gaps.min()
    if len(gaps) < 3:
        # So few values show no grid by their gaps alone: 1 and 10 are not neighbours.
        step = _common_step(np.abs(distinct), noise) or step
    elif len(gaps) < 200:
        step = _common_step(gaps, noise) or step
    # Weights of any size would make every value a tie, so only whole ones are taken as repeats.
    ties = (
        weights[~np.isnan(column)].sum() if (weights == np.rint(weights)).all() else (~np.isnan(column)).sum()
    )
    return step, bool(ties >= 2 * (len(gaps) + 1) and np.median(gaps) < 2.5 * step), noise


def _common_step(lengths: np.ndarray, noise: float) -> float | None:
    """The longest step, down to a 24th of the shortest length, of which all lengths are multiples."""
    lengths = lengths[lengths > 0]
    parts = np.arange(1, 25)[:, None]
    multiples = lengths / lengths.min() * parts
    slack = np.minimum(multiples * (1e-9 + 4 * noise / lengths.min()), 0.01)
    fits = (np.abs(multiples - np.rint(multiples)) <= slack).all(axis=1)
    return float(lengths.min() / (fits.argmax() + 1)) if fits.any() else None
