"""When a run ends, and why."""

from dataclasses import dataclass

import numpy as np

from latentia.core.protocols import D, Data, Model, P, S
from latentia.engine.state import State, Stop

DEFAULT_GAP = 1e-3
_CAUTION = 30  # A slow direction can hide behind a fast one, so the estimate must be this far inside the gap.
_REAL_FALL = 1e6  # Times `rounding`.


@dataclass(frozen=True)
class Stopping:
    tol: float | None = None  # A change of the objective per row, as in scikit-learn. None uses `gap`.
    param_tol: float | None = None
    max_iter: int = 10_000
    gap: float = DEFAULT_GAP  # How far below its optimum the total objective may be left.
    rounding: float = 1e-15  # The share of the objective below which a change means nothing.

    def reasons(
        self, model: Model[P, S, D], data: D, previous: State[P, S], state: State[P, S]
    ) -> np.ndarray:
        """A `Stop` for each run, after a step from `previous` to `state`."""
        weight = data.total_weight
        stops = np.where(state.n_steps >= self.max_iter, Stop.MAX_ITER.value, 0)
        gain, size = state.gains[:, 0], np.abs(state.objective) + weight
        if self.param_tol is not None:
            moves = model.movement(
                (previous.parameters, previous.statistics), (state.parameters, state.statistics)
            )
            stepped = state.n_steps > previous.n_steps
            stops[stepped & (moves < self.param_tol)] = Stop.PARAM_TOL
        # A start need not be a point that the M-step could return, so the first step may go down.
        must_rise = state.plain & (state.n_steps > 1) & model.ascends
        if self.tol is None:
            remaining = np.abs(state.gains[:, :2]).max(axis=1) * state.slowness
            at_rest = state.plain & (np.where(must_rise, gain, np.abs(gain)) <= self.rounding * size)
            stops[at_rest | (remaining * _CAUTION < self.gap * row_unit(data))] = Stop.TOL
        else:
            stops[np.abs(state.gains[:, 1]) < self.tol * weight] = Stop.TOL
        # Our own M-steps fall only by rounding, which a covariance on its floor magnifies.
        harmless = 0 if model.has_user_code else DEFAULT_GAP / _CAUTION * min(row_unit(data), 1)
        real_fall = np.maximum(_REAL_FALL * self.rounding * size, harmless)
        stops[must_rise & (gain < -real_fall)] = Stop.OBJECTIVE_FELL
        stops[~np.isfinite(state.objective)] = Stop.NOT_FINITE
        return stops

    def steps_back(self, stop: int, state: State[P, S], run: int) -> bool:
        """Whether the point before the last step is the better one to return."""
        fell_by_rounding = (
            self.tol is None and stop == Stop.TOL and state.gains[run, 0] < 0 and state.n_steps[run] > 1
        )
        return stop in (Stop.OBJECTIVE_FELL, Stop.NOT_FINITE) or fell_by_rounding


def row_unit(data: Data) -> float:
    """The scale of differences in the objective: small under small weights, and large on a sample."""
    weight = data.total_weight / data.n_rows
    return weight if data.is_sample else min(weight, 1.0)
