"""What all regressions share: a plain family whose columns are regressed on a design."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from latentia.backends.numba.linear import dense
from latentia.core.archive import Document
from latentia.core.arguments import learnt
from latentia.core.block import Block
from latentia.core.protocols import P, S
from latentia.core.section import Section
from latentia.core.trees import ArrayTree, named_leaves
from latentia.families.base import AnyFamily, standardized
from latentia.families.capabilities import Bounded, Continuous, TakesPrior, unsuited
from latentia.families.columns import Role
from latentia.families.priors import CoefficientPrior
from latentia.families.regression.design import Design

_MOST_CROSSED = 4  # Responses whose residuals are multiplied by each predictor, for the starts.


class Equation(NamedTuple):
    """One linear predictor, in every component."""

    column: str
    subject: str  # What it predicts, on its link's scale.
    coefficients: np.ndarray  # (K, 1 + P)
    spread: tuple[str, np.ndarray] | None = None  # The name and the values (K,) of what is left unexplained.

    @property
    def unit(self) -> float:
        """Of the coefficients: the residuals' typical spread, or 1 on a link's scale."""
        return (
            float(np.median(self.spread[1])) if self.spread and self.spread[0].startswith("residual") else 1.0
        )


@dataclass(frozen=True, eq=False)
class Regression(Continuous[P, S], TakesPrior[P, S], Bounded[P, S]):
    """Coefficients are (R, K, responses, 1 + P). A row with a blank predictor has a density of 1."""

    family: AnyFamily  # Bound to the same columns.
    _: KW_ONLY
    design: Design = learnt()
    precision: float = learnt(0.0)  # Of a normal prior on the standardised slopes.

    @abstractmethod
    def equations(self, parameters: P, labels: Mapping[str, str]) -> list[Equation]:
        """Of one run. `labels` say, by column, what the block holds of it."""

    @abstractmethod
    def conditional_means(self, parameters: P, block: Block, column: int) -> np.ndarray:
        """As `expected`, in each component: (1 or levels, K, rows)."""

    @abstractmethod
    def undetermined(self, statistics: S, row_weight: float) -> np.ndarray:
        """Which terms (R, K, size) have a coefficient that the rows say next to nothing about."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.family.name

    @property
    def title(self) -> str:
        return self.family.title

    @property
    def inputs(self) -> Mapping[Role, Sequence[Hashable]]:
        return self.family.inputs

    @property
    def blank_slots(self) -> np.ndarray:
        return np.r_[self.columns.index, self.design.slots]

    @property
    def support(self) -> str:  # type: ignore[override]
        return self.family.support if isinstance(self.family, Bounded) else "numbers"

    def outside_support(self, values: np.ndarray, inputs: Mapping[Role, np.ndarray]) -> np.ndarray | None:
        return self.family.outside_support(values, inputs) if isinstance(self.family, Bounded) else None

    def expected(self, parameters: P, block: Block, column: int, responsibilities: np.ndarray) -> np.ndarray:
        means = (self.conditional_means(parameters, block, column) * responsibilities).sum(axis=1)
        return np.where(self.design.is_complete(block), means, np.nan)

    def log_base(self, block: Block) -> np.ndarray | float:
        return self.family.log_base(block) * self.design.is_complete(block)

    @property
    def has_log_base(self) -> bool:
        return self.family.has_log_base

    def scaled_to_residuals(self, pool: Block) -> Self:
        """For default priors, which are to suit what one line leaves of a response."""
        return self

    def with_prior(self, prior: object, n_components: int) -> Self:
        prior = CoefficientPrior() if prior is True else prior
        if not isinstance(prior, CoefficientPrior):
            raise unsuited(self, prior, " beside predictors. Use CoefficientPrior")
        return replace(self, precision=prior.precision)

    def calibration(self) -> Document:
        return self.family.calibration() | {"slope_precision": self.precision}

    def calibrated(self, calibration: Section) -> Self:
        family = replace(self.family, columns=self.columns).calibrated(calibration)
        return replace(self, family=family, precision=calibration.number("slope_precision", 0))

    def standardize(self, parameters: P) -> ArrayTree:
        return [
            self.design.standardized(own) if name.endswith("coefficients") else np.log(own)
            for name, own in named_leaves(parameters).items()
        ]

    def at_floor(self, parameters: P) -> np.ndarray | bool:
        return False

    @property
    def is_coarse(self) -> bool:
        return not isinstance(self.family, Continuous) or self.family.is_coarse

    def embed(self, block: Block) -> np.ndarray:
        """Residuals from one line part the intercepts, and their products with the predictors the slopes."""
        matrix, responses = self.design.matrix(block), dense(self.family.embed(block))
        slopes = np.linalg.lstsq(matrix @ matrix.T, matrix @ responses.T)[0]
        residuals = standardized(responses - slopes.T @ matrix) * self.design.is_complete(block)
        predictors = standardized(matrix[1:]) / np.sqrt(max(self.design.size - 1, 1))
        crossed = (residuals[:_MOST_CROSSED, None] * predictors).reshape(-1, block.n_rows)
        return np.vstack([residuals, crossed, predictors / 2])

    @property
    def n_features(self) -> float:
        return self.family.n_features + len(self.columns) * (10 + self.design.size**2 / 2)


def unregressed(family: AnyFamily) -> AnyFamily:
    return family.family if isinstance(family, Regression) else family
