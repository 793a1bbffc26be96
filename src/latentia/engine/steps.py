"""One step of a batch of runs: textbook EM, or Anderson's extrapolation of the statistics.

Extrapolating statistics, not parameters, means that every point is the output of an M-step. Ties,
floors, fixed values and structural zeros therefore always hold.
"""

from dataclasses import dataclass

import numpy as np

from latentia.backends.numba import anderson
from latentia.core.protocols import D, Model, P, S
from latentia.core.trees import choose, flatten, leaves, map_leaves, take, unflatten, with_runs
from latentia.engine.state import State

_DEPTH = 5  # Secant pairs that a run remembers.
_FIRST_REACH = 10.0  # How many EM steps long the first leap may be.
_GROW, _SHRINK = 4.0, 1.25
_MOST_HALVINGS, _ROUNDING = 12, 1e-13


def plain_step(model: Model[P, S, D], data: D, state: State[P, S]) -> State[P, S]:
    parameters = model.maximize(state.statistics, state.parameters)
    parameters, objective, statistics = _without_overshoot(model, data, state, parameters, True)
    rate = np.abs((objective - state.objective) / state.gains[:, 0])
    slowness = 1 / (1 - np.fmin(rate, 1 - 1e-6))  # Aitken's estimate.
    return _advance(state, parameters, statistics, objective, np.ones(len(objective), bool), slowness)


def leap_from(model: Model[P, S, D], data: D, state: State[P, S], start: P) -> State[P, S]:
    """An EM step from other parameters than the state's, which stands only if it gains."""
    parameters = model.maximize(model.expect(start, data)[1], state.parameters)
    objective, statistics = model.expect(parameters, data)
    return _advance(state, parameters, statistics, objective, np.zeros(len(objective), bool), state.slowness)


def _without_overshoot(
    model: Model[P, S, D], data: D, state: State[P, S], parameters: P, plain: np.ndarray | bool
) -> tuple[P, np.ndarray, S]:
    """The E-step. Where a `plain` step that is partly Newton's has lost ground, that part is halved."""
    objective, statistics = model.expect(parameters, data)
    least = state.objective - _ROUNDING * np.abs(state.objective)
    for _ in range(_MOST_HALVINGS):
        if not len(fell := np.flatnonzero(plain & ~(objective >= least))):
            break
        if (shorter := model.shortened(take(state.parameters, fell), take(parameters, fell))) is None:
            break
        old, new = (parameters, objective, statistics), (shorter, *model.expect(shorter, data))
        parameters, objective, statistics = with_runs(old, fell, new)
    return parameters, objective, statistics


def _advance(
    state: State[P, S],
    parameters: P,
    statistics: S,
    objective: np.ndarray,
    plain: np.ndarray,
    slowness: np.ndarray,
) -> State[P, S]:
    """Move to the new point, except in runs where it is a leap that lost ground."""
    gain = objective - state.objective
    accepted = plain | ((gain >= 0) & (gain < np.inf))
    gains = np.concatenate([gain[:, None], state.gains[:, :-1]], axis=1)
    traced = objective
    if not accepted.all():
        traced = np.where(accepted, objective, np.nan)
        new, old = (
            (parameters, statistics, objective, gains),
            (state.parameters, state.statistics, state.objective, state.gains),
        )
        parameters, statistics, objective, gains = choose(accepted, new, old) if accepted.any() else old
    trace = np.concatenate([state.trace, traced[:, None]], axis=1)
    return State(parameters, statistics, objective, trace, state.n_steps + accepted, gains, plain, slowness)


@dataclass
class Secants:
    """What each run has seen of the map from statistics to the statistics one EM step later."""

    image: np.ndarray  # (R, N) the current statistics
    residual: np.ndarray  # (R, N) those, less the statistics that they came from, without units
    image_changes: np.ndarray  # (R, _DEPTH, N)
    residual_changes: np.ndarray  # (R, _DEPTH, N)
    inverse_size: np.ndarray  # (R, N) removes the units
    non_negative: np.ndarray  # (R, N)
    reach: np.ndarray  # (R,) the longest leap allowed, in EM steps
    resting: np.ndarray  # (R,) after a rejected leap, the next step is plain

    @classmethod
    def begin(cls, model: Model[P, S, D], before: State[P, S], after: State[P, S]) -> "Secants":
        parts = [leaf.reshape(len(leaf), -1) for leaf in leaves(after.statistics) if leaf.size]
        widths = [part.shape[1] for part in parts]
        sizes = np.stack([np.abs(part).mean(axis=1) for part in parts], axis=1)
        inverse_size = np.repeat(1 / np.where(sizes > 1e-12, sizes, np.inf), widths, axis=1)
        image = np.concatenate(parts, axis=1)
        n_runs, width = image.shape
        return cls(
            image,
            (image - flatten(before.statistics)) * inverse_size,
            np.zeros((n_runs, _DEPTH, width)),
            np.zeros((n_runs, _DEPTH, width)),
            inverse_size,
            flatten(map_leaves(_spread, after.statistics, model.non_negative(after.statistics))),
            np.full(n_runs, _FIRST_REACH),
            np.ones(n_runs, bool),
        )

    def step(self, model: Model[P, S, D], data: D, state: State[P, S]) -> State[P, S]:
        """Take one safeguarded step, and remember what it showed."""
        memory = (self.image, self.residual, self.image_changes, self.residual_changes, self.inverse_size)
        point, wanted = np.empty_like(self.image), np.empty_like(self.reach)
        reach = self.reach * ~self.resting
        may_clip, scratch = not model.has_user_code, np.empty((_DEPTH, _DEPTH + 1))
        anderson.extrapolate(*memory, self.non_negative, reach, may_clip, point, wanted, scratch)
        try:
            parameters = model.maximize(unflatten(point, state.statistics), state.parameters)
            parameters, objective, statistics = _without_overshoot(
                model, data, state, parameters, self.resting
            )
        except (ValueError, ArithmeticError):
            # A user's model may refuse where a leap lands. If the fault is its own, the plain step raises it.
            if self.resting.all():
                raise
            parameters, objective, statistics = state.parameters, state.objective * np.nan, state.statistics
        advanced = _advance(state, parameters, statistics, objective, self.resting, state.slowness.copy())
        accepted = advanced.n_steps > state.n_steps
        anderson.remember(
            point, flatten(statistics), accepted, state.trace.shape[1] % _DEPTH, *memory, advanced.slowness
        )
        grown = np.where(self.resting | (wanted < self.reach), self.reach, self.reach * _GROW)
        self.reach = np.where(accepted, grown, np.fmax(np.fmin(wanted, self.reach) / _SHRINK, 1))
        self.resting = ~accepted
        return advanced


def _spread(leaf: np.ndarray, flags: np.ndarray | bool) -> np.ndarray:
    return np.full(leaf.shape, flags, bool)
