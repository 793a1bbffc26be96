"""How finely each column was recorded, which sets the floor under its spread."""

from dataclasses import dataclass

import numpy as np

from latentia.core.archive import Document
from latentia.core.domains import non_negative
from latentia.core.section import Section
from latentia.families.columns import Scale

_EPSILON = np.finfo(float).eps
_ON_GRID = 0.93


@dataclass(frozen=True)
class Resolution:
    step: np.ndarray  # (C,) the grid that the values lie on, or else the smallest gap between two of them
    coarse: np.ndarray  # (C,) whether rounding ties most values, so that a tight component is no accident
    noise: np.ndarray  # (C,) the rounding error of floating point

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "Resolution":
        """For columns (C, rows). A weight of 3 counts as three tied rows."""
        with np.errstate(over="ignore"):
            single = ((values.astype(np.float32) == values) | np.isnan(values)).all(axis=1)
        lines = [_measure(column, weights, narrow) for column, narrow in zip(values, single, strict=True)]
        return cls(*map(np.array, zip(*lines, strict=True)))

    @classmethod
    def of_scaled(
        cls, values: np.ndarray, weights: np.ndarray, scaled: list[tuple[int, Scale]]
    ) -> "Resolution":
        """A scale stretches the grid unevenly. The step is that which a quarter of the rows exceed."""
        found = cls.of(values, weights)
        for column, scale in scaled:
            if (seen := ~np.isnan(values[column])).any():
                cells = values[column, seen]
                raw = scale.back(cells)
                step, found.coarse[column], noise = _measure(raw, weights[seen], False)
                slope = np.exp(np.quantile(scale.log_slopes(cells), 0.75))
                found.step[column], found.noise[column] = (
                    step * slope,
                    max(noise * slope, found.noise[column]),
                )
        return found

    def saved(self) -> Document:
        return {"step": self.step, "coarse": self.coarse, "noise": self.noise}

    @classmethod
    def restored(cls, saved: Section, n_columns: int) -> "Resolution":
        sizes = non_negative((n_columns,))
        return cls(
            saved.array("step", sizes), saved.flags("coarse", sizes.shape), saved.array("noise", sizes)
        )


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
    seen = ~np.isnan(column)
    repeats = weights[seen] if (weights == np.rint(weights)).all() else np.ones(seen.sum())
    if repeats.sum() < 2 * (len(gaps) + 1):
        return step, False, noise
    if (
        usual := _usual_step(distinct, np.bincount(np.searchsorted(distinct, column[seen]), repeats))
    ) > 1.01 * step:
        return usual, True, noise
    return step, bool(np.median(gaps) < 2.5 * step), noise


def _usual_step(distinct: np.ndarray, counts: np.ndarray) -> float:
    """The step of an even grid that holds nearly all rows, or 0. A few values off it do not refine it."""
    commonest = np.argsort(-counts, kind="stable")
    grid = commonest[: np.searchsorted(counts[commonest].cumsum(), _ON_GRID * counts.sum()) + 1]
    gaps = np.diff(distinct[np.sort(grid)])
    return float(np.median(gaps)) if len(gaps) >= 3 and gaps.max() < 1.7 * gaps.min() else 0.0


def _common_step(lengths: np.ndarray, noise: float) -> float | None:
    """The longest step, down to a 24th of the shortest length, of which all lengths are multiples."""
    lengths = lengths[lengths > 0]
    parts = np.arange(1, 25)[:, None]
    multiples = lengths / lengths.min() * parts
    slack = np.minimum(multiples * (1e-9 + 4 * noise / lengths.min()), 0.01)
    fits = (np.abs(multiples - np.rint(multiples)) <= slack).all(axis=1)
    return float(lengths.min() / (fits.argmax() + 1)) if fits.any() else None
