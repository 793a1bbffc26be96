"""What a family is: the distribution of some columns, for all components of all runs at once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias

import numpy as np

from latentia.backends.base import Density
from latentia.core.archive import Document
from latentia.core.arguments import learnt
from latentia.core.block import Block, Values
from latentia.core.domains import Domain
from latentia.core.errors import InputError
from latentia.core.levels import Level
from latentia.core.protocols import P, S
from latentia.core.section import Section
from latentia.core.statistics import all_non_negative
from latentia.core.trees import ArrayTree
from latentia.families.columns import Columns, Role

EMPTY = 1e-200  # A component with less weight than this keeps its previous parameters.


class Marginal(NamedTuple):
    """A column's or a level's mean and standard deviation in each component."""

    column: str
    means: np.ndarray
    deviations: np.ndarray
    level: Level | None = None  # If set, `means` are the probabilities of this level, or of the column if "".
    seen: np.ndarray | float = 1.0  # The share of each component's rows in which the column is not blank.

    @property
    def label(self) -> str:
        return self.column if self.level in (None, "") else f"{self.column} = {self.level}"


@dataclass(frozen=True, eq=False)
class Family(ABC, Generic[P, S]):
    """The base of all families. For one of your own, extend `CustomFamily` or `NumericalFamily`.

    A family is made without data, and a fit ties a copy of it to columns with `bind`. Its keyword-only
    fields are filled in then, and are not options. The methods here serve the engine: every array of its
    parameters and statistics is (R, K, ...), for R runs of K components. Six are required. What only some
    families can do is in `capabilities`.

    Examples
    --------
    >>> from latentia import families
    >>> isinstance(families.Poisson(), families.Family), families.Poisson.name
    (True, 'poisson')
    """

    name: ClassVar[str]
    parameter_type: ClassVar[type]  # Makes the parameters from their arrays, by name.
    coded: ClassVar[bool] = False  # Whether cells are levels, stored as 0, 1, 2...

    _: KW_ONLY
    columns: Columns = learnt()
    fixed: frozenset[str] = learnt(frozenset())

    @abstractmethod
    def density(self, parameters: P, missing: bool) -> Density:
        """Prepare for a pass over rows of which some have `missing` cells in these columns."""

    @abstractmethod
    def maximize(self, statistics: S, previous: P) -> P: ...

    @abstractmethod
    def start(self, block: Block, weights: np.ndarray) -> P:
        """Parameters for a soft partition (R, K, rows) of a block."""

    @abstractmethod
    def domains(self, parameters: P, n_components: int) -> dict[str, Domain]:
        """What each of one run's arrays may hold."""

    @abstractmethod
    def marginals(self, parameters: P, n_components: int) -> list[Marginal]:
        """Describe one run's components, whose arrays are (K, ...)."""

    @abstractmethod
    def draw(
        self, parameters: P, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Values (columns, rows) from one run's given components, conditional on the observed cells."""

    @property
    def inputs(self) -> Mapping[Role, Sequence[Hashable]]:
        """The names of the columns that the density depends on, but does not model."""
        return {}

    @property
    def blank_slots(self) -> np.ndarray:
        """The slots whose missing cells the density must allow for."""
        return self.columns.index

    @property
    def title(self) -> str:
        """What `families_` calls it."""
        return self.name

    def bind(self, columns: Columns, pool: Block) -> Self:
        """Take what is needed from `pool`, a sample of the rows."""
        inputs = tuple(
            column._replace(typical=float(np.quantile(pool.columns([column.slot]), 0.5, method="higher")))
            for column in columns.inputs
        )
        return replace(self, columns=replace(columns, inputs=inputs) if inputs else columns)

    def calibration(self) -> Document:
        """For the model file: what a fit has added to the family, beyond its columns."""
        return {}

    def calibrated(self, calibration: Section) -> Self:
        """The family, which has its columns, with a checked `calibration`."""
        return self

    def count_parameters(self, parameters: P, n_components: int) -> dict[str, int]:
        """How many free numbers each parameter has."""
        return {name: math.prod(own.shape) for name, own in self.domains(parameters, n_components).items()}

    def non_negative(self, statistics: S) -> ArrayTree:
        """As `Model.non_negative`. A family with signed sums must say which they are."""
        return all_non_negative(statistics)

    def impute(self, parameters: P, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        """The best value (columns, rows) for each missing cell, under one run's parameters."""
        marginals = self.marginals(parameters, len(responsibilities))
        return np.array([marginal.means for marginal in marginals]) @ responsibilities

    def expected(self, parameters: P, block: Block, column: int, responsibilities: np.ndarray) -> np.ndarray:
        """One column's mean (1, rows) given the block's cells, or its levels' chances (levels, rows).

        It is in the data's units, and the block has none of that column's own cells.
        """
        if not (marginals := self.marginals(parameters, len(responsibilities))):
            raise InputError(f"The {self.name} family has no known mean. Give it a `sample` method")
        return marginals[column].means[None] @ responsibilities

    def log_base(self, block: Block) -> np.ndarray | float:
        """The part of each row's log density that no parameter touches."""
        return 0.0

    @property
    def has_log_base(self) -> bool:
        """If not, a fit saves a pass."""
        return type(self).log_base is not Family.log_base

    def embed(self, block: Block) -> Values:
        """Coordinates (D, rows) without units, in which to draw starting partitions."""
        return standardized(block.columns(self.columns.index))

    @property
    def n_features(self) -> float:
        """About how many multiply-adds a row costs for each component."""
        return 2 * len(self.columns)

    def _held(self, name: str, estimate: np.ndarray, previous: P | None) -> np.ndarray:
        """The estimate, unless the parameter is fixed or the estimate had no rows to rest on."""
        if previous is None:
            return estimate
        old = getattr(previous, name)
        return old if name in self.fixed else np.where(np.isfinite(estimate), estimate, old)


#: A family whose parameters and statistics only it knows.
AnyFamily: TypeAlias = Family[Any, Any]


def standardized(values: np.ndarray) -> np.ndarray:
    """Each row of `values` with mean 0 and variance 1, and 0 in missing cells."""
    mean, deviation = mean_and_deviation(values, np.ones(values.shape[1]))
    return np.nan_to_num((values - mean[:, None]) / np.where(deviation > 0, deviation, 1)[:, None])


def mean_and_deviation(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    seen = ~np.isnan(values)
    total = np.maximum(seen @ weights, EMPTY)
    mean = np.where(seen, values, 0) @ weights / total
    return mean, np.sqrt(np.where(seen, values - mean[:, None], 0) ** 2 @ weights / total)
