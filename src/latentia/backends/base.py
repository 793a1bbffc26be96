"""What a back end is asked to evaluate, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from latentia.backends.features import Feature, Program
from latentia.core.block import Block
from latentia.core.sources import Source
from latentia.core.trees import ArrayTree

#: From weights or weighted sums to a family's statistics.
Collector: TypeAlias = Callable[[np.ndarray], ArrayTree]


class Linear(NamedTuple):
    """A log density that is `coefficients @ features(row)`, which the fused kernels evaluate."""

    features: Sequence[Feature]
    coefficients: np.ndarray  # (R, K, F)
    statistics: Collector  # From the weighted sums of the features, (R, K, F).


#: Any other log density. For a block on the host it returns log densities (R, K, rows), and a function
#: from weights of that shape to statistics, which can reuse what the density computed.
General: TypeAlias = Callable[[Block], tuple[np.ndarray, Collector]]
Density: TypeAlias = Linear | General


class Ellipsoids(NamedTuple):
    """Log densities around each of M = R * K means: constants - |factors @ (x - mean)|^2 / 2."""

    columns: np.ndarray
    means: np.ndarray  # (M, D)
    factors: np.ndarray  # (M, D, D), or (M, 1, D) for diagonals
    constants: np.ndarray  # (M, 1)
    #: From the weights, and the weighted sums of the deviations and of their products.
    statistics: Callable[[np.ndarray, np.ndarray, np.ndarray], ArrayTree]


@runtime_checkable
class Quadratic(Protocol):
    """A general density that any back end can evaluate, if it can state itself as arrays."""

    def ellipsoids(self) -> Ellipsoids | None: ...


class Totals(NamedTuple):
    """A pass's sums over some rows."""

    log_likelihood: np.ndarray  # (R,)
    sums: np.ndarray  # (R, K, F): each line of the program, weighted by responsibility
    squares: np.ndarray  # (R, K): likewise each row's weight, to tell how many rows a component rests on
    general: tuple[ArrayTree, ...] = ()  # The statistics of each general density.


@dataclass(frozen=True)
class Densities:
    """The log densities of one pass: the linear families' as one program, and the others beside it."""

    program: Program
    coefficients: np.ndarray  # (R, K, F)
    by_family: list[Density]

    @property
    def general(self) -> list[General]:
        return [density for density in self.by_family if not isinstance(density, Linear)]

    def statistics(self, totals: Totals) -> tuple[ArrayTree, ...]:
        """Each family's."""
        listed, general, end = totals.sums.take(self.program.slots, axis=-1), iter(totals.general), 1
        found = []
        for density in self.by_family:
            if isinstance(density, Linear):
                start, end = end, end + len(density.features)
                found.append(density.statistics(listed[..., start:end]))
            else:
                found.append(next(general))
        return tuple(found)


OwnBlock = TypeVar("OwnBlock")


class Backend(ABC, Generic[OwnBlock]):
    """Holds rows in blocks of its own kind, and makes passes over them. Only totals come back."""

    @property
    @abstractmethod
    def rounding(self) -> float:
        """The share of a pass's log-likelihood below which a change means nothing."""

    @abstractmethod
    def place(self, blocks: Source[Block], n_rows: int, n_columns: int) -> Source[OwnBlock]: ...

    @abstractmethod
    def mixture_pass(self, block: OwnBlock, densities: Densities) -> Totals:
        """The E-step for independent rows."""
