"""Where a batch of runs stands, and how a run ended."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Generic, NamedTuple

import numpy as np

from latentia.core.protocols import P, S
from latentia.core.trees import take


@dataclass(frozen=True)
class State(Generic[P, S]):
    parameters: P
    statistics: S  # Expected under `parameters`.
    objective: np.ndarray  # (R,)
    trace: np.ndarray  # (R, passes): the objective at the start and after each step, NaN for a rejected one
    n_steps: np.ndarray  # (R,) accepted steps
    gains: np.ndarray  # (R, 3) of the latest accepted steps, newest first
    plain: np.ndarray  # (R,) whether the latest step was textbook EM
    slowness: np.ndarray  # (R,) about 1 / (1 - EM's rate of convergence)

    @classmethod
    def begin(cls, parameters: P, objective: np.ndarray, statistics: S) -> "State[P, S]":
        n_runs = len(objective)
        gains = np.full((n_runs, 3), np.inf)
        steps, plain = np.zeros(n_runs, int), np.ones(n_runs, bool)
        return cls(
            parameters, statistics, objective, objective[:, None], steps, gains, plain, np.ones(n_runs)
        )


class Stop(IntEnum):
    NOT_YET = 0
    TOL = 1
    PARAM_TOL = 2
    MAX_ITER = 3
    OBJECTIVE_FELL = 4
    NOT_FINITE = 5
    OUTRUN = 6


class Rank(NamedTuple):
    """Higher is better: first the fewest collapsed components, then the score."""

    soundness: float  # Minus their number.
    score: float  # The objective, less its handicap.


LOWEST = Rank(-np.inf, -np.inf)


@dataclass(frozen=True)
class Run(Generic[P, S]):
    """One run of a batch, at its end."""

    batch: State[P, S]
    index: int
    stop: int
    n_collapsed: int
    handicap: float

    def alone(self) -> "Run[P, S]":
        """The same run, without the rest of its batch to keep in memory."""
        return replace(self, batch=take(self.batch, [self.index]), index=0)

    @cached_property
    def parameters(self) -> P:
        return take(self.batch.parameters, [self.index])

    @property
    def statistics(self) -> S:
        return take(self.batch.statistics, [self.index])

    @property
    def objective(self) -> float:
        return float(self.batch.objective[self.index])

    @property
    def n_steps(self) -> int:
        return int(self.batch.n_steps[self.index])

    @property
    def trace(self) -> np.ndarray:
        """The objective at the start, then after each accepted step."""
        trace = self.batch.trace[self.index]
        return trace[~np.isnan(trace)]

    @property
    def converged(self) -> bool:
        return self.stop in (Stop.TOL, Stop.PARAM_TOL)

    @property
    def stop_reason(self) -> str:
        return Stop(self.stop).name.lower()

    @property
    def collapsed(self) -> bool:
        return self.n_collapsed > 0

    @property
    def is_degenerate(self) -> bool:
        return self.collapsed or self.handicap > 0

    @property
    def score(self) -> float:
        return self.objective - self.handicap

    @cached_property
    def rank(self) -> Rank:
        return LOWEST if self.stop == Stop.NOT_FINITE else Rank(-self.n_collapsed, self.score)


def best_of(runs: Iterable[Run[P, S]]) -> Run[P, S]:
    return max(runs, key=lambda run: run.rank)


def ranked(runs: Iterable[Run[P, S]]) -> list[Run[P, S]]:
    """The best first."""
    return sorted(runs, key=lambda run: run.rank, reverse=True)
