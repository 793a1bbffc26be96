"""Values of which it is only known that they lie at or beyond a limit."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np
from scipy.special import gammainc, gammaincc, ndtr

from latentia.backends.base import Collector, General
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.core.statistics import merge
from latentia.core.trees import ArrayTree
from latentia.families.base import AnyFamily, Marginal
from latentia.families.capabilities import Censorable, Continuous, Counting, RowsNeeded, Structured
from latentia.families.columns import Columns, Role
from latentia.families.wrappers.columnwise import Arrays, ByColumn, Columnwise, evaluated, joined


@stored
@dataclass(frozen=True, eq=False)
class Censored(Columnwise, Continuous[Arrays, ByColumn]):
    """Independent columns in which a value at a limit lies at or beyond it.

    The parameters and the prior are the family's, and describe the values before they were censored.

    Parameters
    ----------
    family : str or Family
        Gaussian, lognormal, gamma, exponential or Poisson.
    lower, upper : float, optional
        Limits for every row, such as a detection limit or a top code. A value past one counts as at it.
    left, right : str, optional
        The name of a column that is true where the row's real value is at most, or at least, the given one.

    Examples
    --------
    >>> import pyarrow as pa
    >>> import latentia
    >>> from latentia.families import Censored
    >>> parts = pa.table({"days": [2.0, 4.0, 6.0], "running": [False, False, True]})
    >>> model = latentia.Mixture(1, {"days": Censored("exponential", right="running")}).fit(parts)
    >>> (1 / model.rates_).round(1).tolist()
    [[6.0]]
    """

    name = "censored"

    lower: float | None = None
    upper: float | None = None
    left: Hashable | None = None
    right: Hashable | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.inner, Censorable):
            raise InputError(
                f"The {self.inner.name} family cannot be censored. "
                "Use gaussian, lognormal, gamma, exponential or poisson"
            )
        if isinstance(self.inner, Structured) and not self.inner.is_diagonal:
            raise InputError("Censored columns are independent: covariance_type must be a diagonal one")
        if all(limit is None for limit in (self.lower, self.upper, self.left, self.right)):
            raise InputError("Censored needs a limit, as lower= or upper=, or a column, as left= or right=")
        if not all(isinstance(limit, Real | None) for limit in (self.lower, self.upper)):
            raise InputError("lower and upper must be numbers. For a column, use left= or right=")
        if not self.limits[0] < self.limits[1]:
            raise InputError(f"lower must be below upper, not {self.lower} and {self.upper}")

    @property
    def inputs(self) -> Mapping[Role, Sequence[Hashable]]:
        flags = {Role.LEFT_CENSORED: self.left, Role.RIGHT_CENSORED: self.right}
        return {**self.inner.inputs, **{role: [name] for role, name in flags.items() if name is not None}}

    def outside_support(self, values: np.ndarray, inputs: Mapping[Role, np.ndarray]) -> np.ndarray | None:
        return super().outside_support(np.clip(values, *self.limits), inputs)

    def bind(self, columns: Columns, pool: Block) -> Self:
        bound = super().bind(columns, replace(self, columns=columns).clipped(pool))
        # A sampled row is not censored, but at the limits.
        inputs = [
            own if own.role == Role.EXPOSURE else own._replace(typical=0.0) for own in bound.columns.inputs
        ]
        return replace(bound, columns=replace(bound.columns, inputs=tuple(inputs)))

    def density(self, parameters: Arrays, missing: bool) -> General:
        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            parts = [self._of_column(copy, own, block) for copy, own in self._each(parameters)]
            total = np.sum([log_density for log_density, _ in parts], axis=0)
            return total, lambda weights: tuple(collect(weights) for _, collect in parts)

        return evaluate

    def maximize(self, statistics: ByColumn, previous: Arrays) -> Arrays:
        pairs = zip(self._each(previous), statistics, strict=True)
        return joined([copy.maximize(sums, own) for (copy, own), sums in pairs])

    def start(self, block: Block, weights: np.ndarray) -> Arrays:
        return super().start(self.clipped(block), weights)

    def non_negative(self, statistics: ByColumn) -> ByColumn:
        return tuple(copy.non_negative(sums) for copy, sums in zip(self.copies, statistics, strict=True))

    def log_base(self, block: Block) -> np.ndarray | float:
        block = self.clipped(block)
        return sum([copy.log_base(block) * (self.sides(copy, block) == 0) for copy in self.copies], 0.0)

    def marginals(self, parameters: Arrays, n_components: int) -> list[Marginal]:
        return [line for copy, own in self._each(parameters) for line in copy.marginals(own, n_components)]

    def draw(
        self, parameters: Arrays, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        block = self.clipped(block)
        draws = [copy.draw(own, block, components, rng) for copy, own in self._each(parameters)]
        return np.clip(np.vstack(draws), *self.limits)

    def impute(self, parameters: Arrays, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        block = self.clipped(block)
        fills = [copy.impute(own, block, responsibilities) for copy, own in self._each(parameters)]
        return np.clip(np.vstack(fills), *self.limits)

    def expected(
        self, parameters: Arrays, block: Block, column: int, responsibilities: np.ndarray
    ) -> np.ndarray:
        copy, own = self._each(parameters)[column]
        (line,) = copy.marginals(own, len(responsibilities))
        means = line.means[:, None] * (copy.amounts(block) if isinstance(copy, Counting) else 1)
        means = censored_mean(copy.name, means, line.deviations[:, None] ** 2, *self.limits)
        return (means * responsibilities).sum(axis=0, keepdims=True)

    def embed(self, block: Block) -> np.ndarray:
        return super().embed(self.clipped(block))

    def standardize(self, parameters: Arrays) -> ArrayTree:
        return [
            copy.standardize(own) if isinstance(copy, Continuous) else own
            for copy, own in self._each(parameters)
        ]

    def at_floor(self, parameters: Arrays) -> np.ndarray | bool:
        flags = False | np.zeros(next(iter(parameters.values())).shape[:2], bool)
        for copy, own in self._each(parameters):
            flags |= isinstance(copy, Continuous) and copy.at_floor(own)
        return flags

    def rows_needed(self) -> RowsNeeded:
        return self.copies[0].rows_needed() if isinstance(self.copies[0], Continuous) else RowsNeeded()

    @property
    def is_coarse(self) -> bool:
        """Rows are tied at the limits."""
        return True

    def _of_column(self, copy: AnyFamily, own: ArrayTree, block: Block) -> tuple[np.ndarray, Collector]:
        assert isinstance(copy, Censorable)
        block = self.clipped(block)
        sides = self.sides(copy, block)
        log_density, collect = evaluated(copy, own, block)
        if not len(rows := np.flatnonzero(sides)):
            return log_density, collect
        censored = Block(np.ascontiguousarray(block.values[:, rows]))
        log_density[..., rows], beyond = copy.beyond(own, censored, sides[rows] > 0)
        return log_density, lambda weights: merge(collect(weights * (sides == 0)), beyond(weights[..., rows]))

    def sides(self, copy: AnyFamily, block: Block) -> np.ndarray:
        """For each row: -1 if its value is at most the cell, 1 if at least, and otherwise 0."""
        cells, (lower, upper) = block.columns(copy.columns.index)[0], self.limits
        flags = {column.role: block.columns([column.slot])[0] == 1 for column in self.columns.inputs}
        is_left = (cells <= lower) | flags.get(Role.LEFT_CENSORED, False)
        is_right = (cells >= upper) | flags.get(Role.RIGHT_CENSORED, False)
        return np.select([np.isnan(cells), is_right, is_left], [0, 1, -1], 0)

    def clipped(self, block: Block) -> Block:
        cells, (lower, upper) = block.columns(self.columns.index), self.limits
        if not (block.is_sparse or ((cells < lower) | (cells > upper)).any()):
            return block
        values = block.all_columns().copy()
        values[self.columns.index] = np.clip(cells, lower, upper)
        return replace(block, values=values)

    @property
    def limits(self) -> tuple[float, float]:
        return -np.inf if self.lower is None else self.lower, np.inf if self.upper is None else self.upper


def censored_mean(
    family: str, means: np.ndarray, variances: np.ndarray, lower: float, upper: float
) -> np.ndarray:
    """Of values that are held within the limits, from the moments that they had before."""
    raised = _shortfall(family, means, variances, lower) if lower > -np.inf else 0.0
    return raised + (upper - _shortfall(family, means, variances, upper) if upper < np.inf else means)


def _shortfall(family: str, means: np.ndarray, variances: np.ndarray, limit: float) -> np.ndarray:
    """E[max(limit - x, 0)]. Its part E[x; x <= limit] is a tail of the size-biased distribution."""
    if family == "gaussian":
        z = (limit - means) / np.sqrt(variances)
        return np.sqrt(variances) * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
    if limit <= 0:
        return np.zeros_like(means)
    if family == "poisson":
        return limit * gammaincc(np.ceil(limit), means) - means * (limit > 1) * gammaincc(
            np.ceil(limit) - (limit > 1), means
        )
    if family == "lognormal":
        deviation = np.sqrt(np.log1p(variances / means**2))
        z = np.log(limit / means) / deviation + deviation / 2
        return limit * ndtr(z) - means * ndtr(z - deviation)
    shapes, reach = means**2 / variances, limit * means / variances
    return limit * gammainc(shapes, reach) - means * gammainc(shapes + 1, reach)
