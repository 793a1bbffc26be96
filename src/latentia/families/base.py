"""What a family is: the distribution of some columns, for all components of all runs at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from latentia.core.block import Block, Values
from latentia.core.domains import Domain, non_negative
from latentia.core.errors import InputError
from latentia.core.levels import Level
from latentia.core.storage import stored
from latentia.core.trees import ArrayTree
from latentia.kernels.features import Feature

EMPTY = 1e-200  # A component with less weight than this keeps its previous parameters.


def state(default: object = None) -> Any:
    """A field that latentia fills in, as opposed to an option of the user's."""
    return field(default=default, repr=False)


@stored
@dataclass(frozen=True, eq=False)
class Columns:
    """Where a family's columns are in a block, and what they are called."""

    index: np.ndarray
    names: tuple[str, ...]
    levels: tuple[tuple[Level, ...] | None, ...]  # For a coded column, what 0, 1, 2... stand for.
    companion: int | None = None  # The column of exposures or trials.

    def only(self, keep: np.ndarray) -> "Columns":
        """Those that a mask or an index picks."""
        chosen = np.flatnonzero(keep) if keep.dtype == bool else keep
        return Columns(
            self.index[chosen],
            tuple(self.names[c] for c in chosen),
            tuple(self.levels[c] for c in chosen),
            self.companion,
        )


#: From weights or weighted sums to a family's statistics.
Collector = Callable[[np.ndarray], ArrayTree]


class Linear(NamedTuple):
    """A log density that is `coefficients @ features(row)`, which the fused kernels evaluate."""

    features: Sequence[Feature]
    coefficients: np.ndarray  # (R, K, F)
    statistics: Collector  # From the weighted sums of the features, (R, K, F).


#: Any other log density. For a block it returns log densities (R, K, rows), and a function from
#: weights of that shape to statistics, which can reuse what the density computed.
General = Callable[[Block], tuple[np.ndarray, Collector]]


class Trait(NamedTuple):
    """One line of a summary: a column's or a level's mean and spread in each component."""

    column: str
    means: np.ndarray
    deviations: np.ndarray
    level: Level | None = None  # If set, `means` are the probabilities of this level, or of the column if "".

    @property
    def label(self) -> str:
        return self.column if self.level in (None, "") else f"{self.column} = {self.level}"


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """The base of all families. For one of your own, extend `CustomFamily` or `NumericalFamily`.

    A family is made without data, and a fit ties a copy of it to columns with `bind`. Its keyword-only
    fields are filled in then, and are not options. The methods here serve the engine: their arrays are
    (R, K, ...), for R runs of K components.

    Examples
    --------
    >>> from latentia import families
    >>> isinstance(families.Poisson(), families.Family), families.Poisson.name
    (True, 'poisson')
    """

    name: ClassVar[str]
    support: ClassVar[str] = "numbers"
    coded: ClassVar[bool] = False  # Whether cells are levels, stored as 0, 1, 2...

    _: KW_ONLY
    columns: Columns = state()
    fixed: frozenset[str] = state(frozenset())
    typical_companion: float = state(1.0)  # What sampled rows are given.

    @property
    def companion(self) -> Hashable | None:
        """The name of a column that the density depends on but does not model."""
        return None

    def outside_support(self, values: np.ndarray, companion: np.ndarray | None) -> np.ndarray | None:
        """Which cells cannot occur. A missing cell can."""
        return None

    def bind(self, columns: Columns, pool: Block) -> Self:
        """Take what is needed from `pool`, a sample of the rows."""
        if columns.companion is None:
            return replace(self, columns=columns)
        typical = float(np.quantile(pool.columns([columns.companion]), 0.5, method="higher"))
        return replace(self, columns=columns, typical_companion=typical)

    def with_prior(self, prior: object, n_components: int) -> Self:
        """A copy for MAP-EM. True asks for a weak default, scaled to the data."""
        if prior is not True:
            raise InputError(f"The {self.name} family takes no {type(prior).__name__} prior")
        return self

    @abstractmethod
    def density(self, parameters: Any, missing: bool) -> Linear | General:
        """Prepare for a pass over rows of which some have `missing` cells in these columns."""

    @abstractmethod
    def maximize(self, statistics: Any, previous: Any) -> ArrayTree: ...

    @abstractmethod
    def start(self, block: Block, weights: np.ndarray) -> ArrayTree:
        """Parameters for a soft partition (R, K, rows) of a block."""

    @abstractmethod
    def count_parameters(self, parameters: Any, n_components: int) -> dict[str, int]:
        """How many free numbers each parameter has."""

    @abstractmethod
    def traits(self, parameters: Any, n_components: int) -> list[Trait]:
        """Describe one run's components, whose arrays are (K, ...)."""

    @abstractmethod
    def draw(
        self, parameters: Any, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Values (columns, rows) from one run's given components, conditional on the observed cells."""

    def guess(self, parameters: Any, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        """The best value (columns, rows) for each missing cell, under one run's parameters."""
        return (
            np.array([trait.means for trait in self.traits(parameters, len(responsibilities))])
            @ responsibilities
        )

    def log_base(self, block: Block) -> np.ndarray | float:
        """The part of each row's log density that no parameter touches."""
        return 0.0

    def log_prior(self, parameters: Any) -> np.ndarray | float:
        return 0.0

    def embed(self, block: Block) -> Values:
        """Coordinates (D, rows) without units, in which to draw starting partitions."""
        return standardized(block.columns(self.columns.index))

    def standardize(self, parameters: Any) -> ArrayTree:
        return parameters

    def lifted(self, previous: Any, parameters: Any, rows: np.ndarray) -> ArrayTree:
        """The parameters after `boundary.lifted`, for components that hold `rows` (R, K, 1)."""
        return parameters

    def n_outcomes(self) -> float:
        """How many different rows are possible, which bounds what the data can identify."""
        return np.inf

    def rows_needed(self) -> tuple[float, float]:
        """A component on fewer distinct rows than the first is collapsed, and than the second, thin."""
        return 0.0, 0.0

    def collapsed(self, parameters: Any) -> np.ndarray | bool:
        """Which components (R, K) have shrunk to the floor of a column that is not coarsely rounded."""
        return False

    def needles(self, parameters: Any, counts: np.ndarray) -> np.ndarray | bool:
        """Which components (R, K) are far narrower than the typical one in some direction."""
        return False

    def domains(self, parameters: Any, n_components: int) -> dict[str, Domain]:
        """What each of one run's arrays may hold."""
        return dict.fromkeys(vars(parameters), non_negative((n_components, len(self.columns.index))))

    def check_state(self, n_columns: int) -> None:
        """Refuse a family, read from a file, that does not fit blocks of `n_columns` columns."""
        columns = self.columns
        slots = np.append(columns.index, columns.companion or 0)
        if slots.dtype.kind not in "iu" or not ((slots >= 0) & (slots < n_columns)).all():
            raise InputError(f"The {self.name} family's columns must be numbered from 0 to {n_columns - 1}")
        if not columns.index.shape == (len(columns.names),) == (len(columns.levels),):
            raise InputError(f"The {self.name} family's columns must each have an index, a name and levels")

    @property
    def is_coarse(self) -> bool:
        """Whether tied rows are to be expected, as among counts or roughly rounded measurements."""
        return True

    @property
    def collapses_alone(self) -> bool:
        """Whether even a single component can shrink onto some of the rows."""
        return False

    @property
    def n_features(self) -> float:
        """About how many multiply-adds a row costs for each component."""
        return 2 * len(self.columns.index)

    @property
    def can_draw(self) -> bool:
        return True

    @property
    def ascends(self) -> bool:
        return True

    @property
    def is_builtin(self) -> bool:
        """Whether every parameter is (R, K, ...) and the M-step accepts any non-negative sums."""
        return True

    def _held(self, name: str, estimate: np.ndarray, previous: ArrayTree) -> np.ndarray:
        """The estimate, unless the parameter is fixed or the estimate had no rows to rest on."""
        if previous is None:
            return estimate
        old = getattr(previous, name)
        return old if name in self.fixed else np.where(np.isfinite(estimate), estimate, old)


def standardized(values: np.ndarray) -> np.ndarray:
    """Each row of `values` with mean 0 and variance 1, and 0 in missing cells."""
    mean, deviation = mean_and_deviation(values, np.ones(values.shape[1]))
    return np.nan_to_num((values - mean[:, None]) / np.where(deviation > 0, deviation, 1)[:, None])


def mean_and_deviation(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    seen = ~np.isnan(values)
    total = np.maximum(seen @ weights, EMPTY)
    mean = np.where(seen, values, 0) @ weights / total
    return mean, np.sqrt(np.where(seen, values - mean[:, None], 0) ** 2 @ weights / total)
