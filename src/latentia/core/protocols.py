"""What the engine asks of a model."""

import sys
from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np

from latentia.core.trees import ArrayTree

COLLAPSE_PENALTY = 1e12  # No likelihood makes up for a collapsed component.


class Data(Protocol):
    """All that the engine knows of the data. Only the model reads it."""

    @property
    def n_rows(self) -> int: ...

    @property
    def total_weight(self) -> float: ...

    @property
    def is_sample(self) -> bool:
        """Whether each row stands for many, so that small differences of the objective are noise."""


class Model(ABC):
    """An EM problem. Parameters and statistics are trees whose leaves have a leading axis of runs."""

    #: True if `maximize` turns any non-negative sums into valid parameters, as it does when it
    #: normalises them. Acceleration may then clip single sums, where it must otherwise shorten the step.
    normalizes = True

    #: True if part of the model is the user's code, which may collapse or raise with no `penalty` to show.
    is_opaque = False

    @abstractmethod
    def initialize(self, data: Any, rng: np.random.Generator, n_runs: int) -> ArrayTree:
        """Starting parameters for `n_runs` runs."""

    @abstractmethod
    def expect(self, parameters: Any, data: Any) -> tuple[np.ndarray, ArrayTree]:
        """One pass: each run's objective at `parameters`, and the expected statistics."""

    @abstractmethod
    def maximize(self, statistics: Any, previous: Any) -> Any:
        """Parameters that raise Q above its value at `previous`."""

    def rearrange(self, parameters: Any, data: Any, rng: np.random.Generator, n_runs: int) -> ArrayTree:
        """Up to `n_runs` starts a large move away from one optimum, or None if there are no moves."""
        return None

    def runs_at_once(self, starts: Any, data: Data) -> int:
        """How many runs of a race may climb together within bounded memory."""
        return sys.maxsize

    def penalty(self, parameters: Any, statistics: Any) -> np.ndarray | float:
        """What each run forfeits in the ranking for being degenerate. Zero if it is healthy."""
        return 0.0

    def lifted(self, previous: Any, parameters: Any, statistics: Any) -> ArrayTree:
        """The parameters, moved on where the EM step from `previous` was leaving a boundary unseen.

        The result serves one E-step only, so its probabilities need not sum to 1.
        """
        return parameters

    def standardize(self, parameters: Any) -> ArrayTree:
        """The parameters without their units, for `param_tol`."""
        return parameters

    @property
    def ascends(self) -> bool:
        """False if an EM step may rightly lower the objective."""
        return True
