"""When to drop runs that will not win."""

from dataclasses import dataclass

import numpy as np

from latentia.core.protocols import P, Penalty, S
from latentia.engine.state import LOWEST, Rank, State

_CULL_EVERY = 3
_HALVING = 12
_LONGEST_RACE = 150


@dataclass(frozen=True)
class Race:
    to_beat: Rank = LOWEST  # Below this, the caller has no use for an optimum.
    first_cull: int = 4
    optimism: float = 30  # A run stays if this many steps at its recent pace would catch the leader.
    last_cull: float = np.inf  # From this pass on, only the leader stays.

    def is_cull(self, n_passes: int) -> bool:
        return n_passes >= self.first_cull and (n_passes - self.first_cull) % _CULL_EVERY == 0

    def outrun(self, state: State[P, S], penalty: Penalty, finished: Rank) -> np.ndarray:
        """`finished` is the best rank of a run that has converged."""
        n_passes = state.trace.shape[1] - 1
        if n_passes >= _LONGEST_RACE:  # The winner can go on afterwards.
            return np.ones(len(state.objective), bool)
        soundness = np.where(np.isfinite(state.objective), -penalty.n_collapsed, -np.inf)
        scores = np.where(soundness == soundness.max(), state.objective - penalty.handicap, -np.inf)
        best = max(Rank(soundness.max(), scores.max()), finished, self.to_beat)

        # A thin component may yet grow, so only collapse counts against a run's hopes.
        pace = np.abs(state.gains[:, : self.first_cull - 1]).max(axis=1)
        hopes = state.objective - penalty.handicap.min() + self.optimism * pace
        dropped = np.where(soundness < best.soundness, pace < np.inf, hopes < best.score)
        is_halving = n_passes > self.first_cull and (n_passes - self.first_cull) % _HALVING == 0
        if is_halving and (~dropped).sum() > 2:
            dropped |= scores < np.median(scores[~dropped])
        return dropped | ((scores < scores.max()) & (n_passes >= self.last_cull))
