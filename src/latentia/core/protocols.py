"""What the engine asks of a model."""

import sys
from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from latentia.core.trees import ArrayTree, flatten


class Data(Protocol):
    """All that the engine knows of the data. Only the model reads it."""

    @property
    def n_rows(self) -> int: ...

    @property
    def total_weight(self) -> float: ...

    @property
    def is_sample(self) -> bool:
        """Whether each row stands for many, so that small differences of the objective are noise."""


P = TypeVar("P", bound=ArrayTree)  # Parameters
S = TypeVar("S", bound=ArrayTree)  # Statistics
D = TypeVar("D", bound=Data)


class Penalty(NamedTuple):
    """What counts against each run (R,) in the ranking."""

    n_collapsed: np.ndarray  # Components. No likelihood makes up for one.
    handicap: np.ndarray  # What the objective may owe to luck, and so forfeits.

    @classmethod
    def none(cls, n_runs: int) -> "Penalty":
        return cls(np.zeros(n_runs, int), np.zeros(n_runs))


class Model(ABC, Generic[P, S, D]):
    """An EM problem. Parameters and statistics are trees whose leaves have a leading axis of runs."""

    @abstractmethod
    def expect(self, parameters: P, data: D) -> tuple[np.ndarray, S]:
        """One pass: each run's objective at `parameters`, and the expected statistics."""

    @abstractmethod
    def maximize(self, statistics: S, previous: P) -> P:
        """Parameters that raise Q above its value at `previous`."""

    @abstractmethod
    def non_negative(self, statistics: S) -> ArrayTree:
        """Where acceleration must keep above zero: booleans that broadcast to the statistics' leaves."""

    def penalty(self, parameters: P, statistics: S) -> Penalty | None:
        """None for a model that cannot be degenerate."""
        return None

    def lifted(self, previous: P, parameters: P, statistics: S) -> P:
        """The parameters, moved on where the EM step from `previous` was leaving a boundary unseen.

        The result serves one E-step only, so its probabilities need not sum to 1.
        """
        return parameters

    def shortened(self, previous: P, parameters: P) -> P | None:
        """The parameters, with any Newton step from `previous` halved. None if the M-step takes none."""
        return None

    def standardize(self, parameters: P) -> ArrayTree:
        """The parameters without their units."""
        return parameters

    def movement(self, before: tuple[P, S], after: tuple[P, S]) -> np.ndarray:
        """How far each run has moved, for `param_tol`."""
        moves = flatten(self.standardize(after[0])) - flatten(self.standardize(before[0]))
        return np.abs(moves).max(axis=1)

    @property
    def ascends(self) -> bool:
        """False if an EM step may rightly lower the objective."""
        return True

    @property
    def has_user_code(self) -> bool:
        """Such code may raise or collapse with no `penalty` to show, and may not take clipped statistics."""
        return False


class Searchable(Model[P, S, D]):
    """A model that makes its own starts, so that `search` can look for its best optimum."""

    @abstractmethod
    def initialize(self, data: D, rng: np.random.Generator, n_runs: int) -> P:
        """Starting parameters for `n_runs` runs."""

    def rearrange(self, parameters: P, data: D, rng: np.random.Generator, n_runs: int) -> P | None:
        """Up to `n_runs` starts a large move away from one optimum, or None if there are no moves."""
        return None

    def runs_at_once(self, starts: P) -> int:
        """How many runs of a race may climb together within bounded memory."""
        return sys.maxsize
