"""What only some families can do. A fit asks whether a family has a capability, never which family it is."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from latentia.backends.base import Collector
from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.core.protocols import P, S
from latentia.core.trees import ArrayTree, map_leaves
from latentia.families.base import AnyFamily, Family, mean_and_deviation
from latentia.families.columns import Columns, Role
from latentia.families.resolution import Resolution

POSITIVE = "numbers above 0. For exact zeros, put it in latentia.families.Hurdle"
_WIDEST_SCREENED = 100  # So many counts are a bag of words, whose long rows are no outliers.


class Bounded(Family[P, S]):
    """Not every number can occur."""

    support: ClassVar[str]  # Those that can, in words.

    @abstractmethod
    def outside_support(self, values: np.ndarray, inputs: Mapping[Role, np.ndarray]) -> np.ndarray | None:
        """Which cells cannot occur. A missing cell can."""


class TakesPrior(Family[P, S]):
    """It has a conjugate prior, for MAP-EM."""

    @abstractmethod
    def with_prior(self, prior: object, n_components: int) -> Self:
        """True asks for a weak default, scaled to the data."""

    @abstractmethod
    def log_prior(self, parameters: P) -> np.ndarray | float: ...


def unsuited(family: AnyFamily, prior: object, advice: str = "") -> InputError:
    return InputError(f"The {family.name} family takes no {type(prior).__name__} prior{advice}")


class Newtonian(Family[P, S]):
    """Its M-step is a step of Newton's method, which may go too far."""

    def halfway(self, previous: P, parameters: P) -> P:
        return map_leaves(lambda old, new: (old + new) / 2, previous, parameters)


class Discrete(Family[P, S]):
    """Its probabilities or rates can rest at zero, and it may have few outcomes."""

    @abstractmethod
    def lifted(self, previous: P, parameters: P, rows: np.ndarray) -> P:
        """The parameters after `boundary.lifted`, for components that hold `rows` (R, K, 1)."""

    def n_outcomes(self) -> float:
        """How many different rows are possible, which bounds what the data can identify."""
        return np.inf


class Counting(Family[P, S]):
    """Each cell is a count, out of the row's exposure or trials."""

    @abstractmethod
    def amounts(self, block: Block) -> np.ndarray:
        """Each row's."""

    def expected(self, parameters: P, block: Block, column: int, responsibilities: np.ndarray) -> np.ndarray:
        return super().expected(parameters, block, column, responsibilities) * self.amounts(block)


class Censorable(Family[P, S]):
    """Over one column, it knows its tails."""

    @abstractmethod
    def beyond(self, parameters: P, block: Block, is_upper: np.ndarray) -> tuple[np.ndarray, Collector]:
        """The log chance (R, K, rows) of at least each cell, or at most, and the statistics expected then."""


class RowsNeeded(NamedTuple):
    """Distinct rows in a component."""

    least: float = 0.0  # With fewer it has collapsed.
    reliable: float = 0.0  # With fewer it is thin.


class Continuous(Family[P, S]):
    """Its parameters have units, and its density grows without bound as a component collapses."""

    resolution: Resolution
    collapses_alone: ClassVar[bool] = False  # Whether even a single component can shrink onto some rows.

    @abstractmethod
    def standardize(self, parameters: P) -> ArrayTree:
        """The parameters without their units."""

    @abstractmethod
    def at_floor(self, parameters: P) -> np.ndarray | bool:
        """Which components (R, K) have shrunk to the floor of a column that is not coarsely rounded."""

    def rows_needed(self) -> RowsNeeded:
        return RowsNeeded()

    def nearly_singular(self, parameters: P, counts: np.ndarray) -> np.ndarray | bool:
        """Which components (R, K) are far narrower than the typical one in some direction."""
        return False

    @property
    def is_coarse(self) -> bool:
        """Whether rounding is so rough that tied rows are to be expected."""
        return bool(self.resolution.coarse.all())


class Structured(Continuous[P, S]):
    """Its columns share a covariance, which has a structure, and which dependent columns would wreck."""

    inherits_structure: bool  # Whether it takes the estimator's, and so takes part in a choice among them.
    ridge: float | None  # scikit-learn's reg_covar, in place of the floor. It may lower the objective.
    is_transformed: ClassVar[bool] = False  # Whether `values` are other than the block's own.

    @property
    @abstractmethod
    def is_diagonal(self) -> bool: ...

    @abstractmethod
    def values(self, block: Block) -> np.ndarray:
        """The columns (D, rows) on the scale of the covariance."""

    @abstractmethod
    def configured(self, covariance_type: str, ridge: float | None) -> Self:
        """With the estimator's arguments. A structure of the family's own stays."""

    @abstractmethod
    def widened(self, start: P, given: P) -> P:
        """`start`, with each covariance measured around the location in `given`."""


class Shrinkable(Structured[P, S]):
    """A prior can hold its covariances up where the rows are too few for them."""

    @property
    @abstractmethod
    def is_shrinkable(self) -> bool:
        """False once it has a prior, or if its covariances are fixed."""

    @abstractmethod
    def pilot(self) -> Self:
        """The family with one diagonal covariance for all components, which any data supports."""

    @abstractmethod
    def shrunk_toward(self, pilot_parameters: P) -> Self: ...

    @abstractmethod
    def shrunk_like(self, earlier: AnyFamily) -> Self:
        """With the prior that `shrunk_toward` gave to an earlier fit's family on the same columns."""


@dataclass(frozen=True)
class Measurements:
    """Columns on a scale where a component's tails are as light as a Gaussian's."""

    values: Callable[[Block], np.ndarray]  # (D, rows)
    spread: np.ndarray
    resolution: Resolution
    is_diagonal: bool
    least_rows: float  # In a component.

    @classmethod
    def in_logs(cls, columns: Columns, pool: Block) -> "Measurements | None":
        """For counts and waiting times."""
        if columns.inputs or len(columns) > _WIDEST_SCREENED or pool.is_sparse:
            return None
        typical = np.nanmedian(np.c_[pool.columns(columns.index), np.ones(len(columns))], axis=1)
        offset = np.where(typical > 0, typical, 1)[:, None]

        def logs(block: Block) -> np.ndarray:
            return np.log(block.columns(columns.index) + offset)

        spread = mean_and_deviation(values := logs(pool), pool.row_weights)[1]
        return cls(logs, np.where(spread > 0, spread, 1), Resolution.of(values, pool.row_weights), True, 1.5)


class Screenable(Family[P, S]):
    """A gross outlier would wreck its components, so rows are screened for them."""

    @abstractmethod
    def measurements(self, pool: Block) -> Measurements | None:
        """None if these columns cannot be screened."""

    def ellipses(self, parameters: P) -> tuple[np.ndarray, np.ndarray] | None:
        """The components' means and covariances on that scale, if outliers between them are to be sought."""
        return None
