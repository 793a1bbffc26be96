"""Counts with more of one value than their family gives, or with none of it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from latentia.backends.base import Collector, Density, Linear
from latentia.backends.features import equals, observed
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.domains import Domain, chances
from latentia.core.errors import InputError
from latentia.core.statistics import merge
from latentia.core.trees import ArrayTree, map_leaves, stack
from latentia.families import boundary
from latentia.families.base import AnyFamily, Marginal
from latentia.families.capabilities import Counting, Discrete
from latentia.families.linear import PROBABILITY_FLOOR, LinearFamily, halves
from latentia.families.wrappers.columnwise import Arrays, ByColumn, Columnwise, evaluated, joined

_REDRAWS = 200


class Adjustment(NamedTuple):
    """To the inner family, for every observed cell and besides for one at the point. Each is (R, K, rows)."""

    log_density: np.ndarray
    log_density_at_point: np.ndarray | float
    hidden_cells: np.ndarray | float  # At the point, which the inner family is taken to have drawn too.
    hidden_cells_at_point: np.ndarray | float


@dataclass(frozen=True, eq=False)
class AdjustedCounts(Columnwise):
    """A column's statistics are the inner family's, and the weights (R, K, 2) it did not and did draw."""

    at: ClassVar[float]

    def __post_init__(self) -> None:
        if not isinstance(self.inner, Counting):
            raise InputError(f"ZeroInflated is for counts, not the {self.inner.name} family. Use Hurdle")

    @abstractmethod
    def _adjustment(self, parameters: Arrays, column: int, log_chance: np.ndarray) -> Adjustment:
        """`log_chance` is that of the point, under the inner family."""

    @abstractmethod
    def _factor(self, parameters: Arrays, column: int, chance: np.ndarray) -> np.ndarray:
        """What the chance of every other value is multiplied by, in one run's components."""

    def density(self, parameters: Arrays, missing: bool) -> Density:
        if isinstance(self.inner, LinearFamily) and not self.inputs:
            return self._linear(parameters)

        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            parts = [
                self._general(parameters, c, *pair, block) for c, pair in enumerate(self._each(parameters))
            ]
            total = np.sum([log_density for log_density, _ in parts], axis=0)
            return total, lambda weights: tuple(collect(weights) for _, collect in parts)

        return evaluate

    def maximize(self, statistics: ByColumn, previous: Arrays) -> Arrays:
        pairs = zip(self._each(previous), statistics, strict=True)
        return joined([copy.maximize(sums, own) for (copy, own), (sums, _) in pairs])

    def log_base(self, block: Block) -> np.ndarray | float:
        return sum([copy.log_base(block) for copy in self.copies], 0.0)

    def marginals(self, parameters: Arrays, n_components: int) -> list[Marginal]:
        found, at = [], self.at / self._counts.amounts(self._typical_row)[0]
        for column, (copy, own) in enumerate(self._each(parameters)):
            (inner,) = copy.marginals(own, n_components)
            chance = np.exp(self._at_point(copy, stack([own]), self._typical_row)[0][0, :, 0])
            factor = self._factor(parameters, column, chance)
            means, variances = without_point(inner.means, inner.deviations**2, at, factor)
            found.append(inner._replace(means=means, deviations=np.sqrt(variances)))
        return found

    def impute(self, parameters: Arrays, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return np.rint(super().impute(parameters, block, responsibilities) * self._counts.amounts(block))

    def expected(
        self, parameters: Arrays, block: Block, column: int, responsibilities: np.ndarray
    ) -> np.ndarray:
        copy, own = self._each(parameters)[column]
        means = copy.marginals(own, len(responsibilities))[0].means[:, None] * self._counts.amounts(block)
        chances = np.exp(self._at_point(copy, stack([own]), block)[0][0])
        factors = self._factor(parameters, column, chances.T).T.reshape(len(means), -1)
        return (without_point(means, 0.0, self.at, factors)[0] * responsibilities).sum(axis=0, keepdims=True)

    def _linear(self, parameters: Arrays) -> Linear:
        features, coefficients, collectors = [], [], []
        for column, (copy, own) in enumerate(self._each(parameters)):
            inner, slot = copy.density(own, True), self.columns.index[column]
            assert isinstance(inner, Linear)
            log_chance, at_point = self._at_point(copy, own, self._typical_row)
            change = self._adjustment(parameters, column, log_chance)
            features += [*inner.features, observed(slot), equals(slot, self.at)]
            coefficients += [
                inner.coefficients,
                *np.broadcast_arrays(change.log_density, change.log_density_at_point, log_chance)[:2],
            ]
            collectors.append((inner.statistics, at_point, change))

        def statistics(sums: np.ndarray) -> ByColumn:
            return tuple(
                _statistics(collect(own[..., :-2]), at_point, change, own[..., -2:-1], own[..., -1:])
                for (collect, at_point, change), own in zip(
                    collectors, halves(sums, len(collectors)), strict=True
                )
            )

        return Linear(features, np.concatenate(coefficients, axis=-1), statistics)

    def _general(
        self, parameters: Arrays, column: int, copy: AnyFamily, own: ArrayTree, block: Block
    ) -> tuple[np.ndarray, Collector]:
        cells = block.columns(copy.columns.index)[0]
        is_seen, is_point = ~np.isnan(cells), cells == self.at
        log_density, collect = evaluated(copy, own, block)
        log_chance, at_point = self._at_point(copy, own, block if self.inputs else self._typical_row)
        change = self._adjustment(parameters, column, log_chance)

        def statistics(weights: np.ndarray) -> ArrayTree:
            seen, points = weights * is_seen, weights * is_point
            if not self.inputs:
                seen, points = seen.sum(axis=-1, keepdims=True), points.sum(axis=-1, keepdims=True)
            return _statistics(collect(weights), at_point, change, seen, points)

        return log_density + is_seen * change.log_density + is_point * change.log_density_at_point, statistics

    def _at_point(self, copy: AnyFamily, own: ArrayTree, rows: Block) -> tuple[np.ndarray, Collector]:
        """The inner family's log chance of the point in each row, and its statistics of such cells."""

        def make() -> tuple[Block, np.ndarray | float]:
            values = rows.all_columns().copy()
            values[copy.columns.index] = self.at
            return (block := Block(values)), copy.log_base(block)

        block, log_base = rows.remember((copy.columns, "point"), make)
        log_density, collect = evaluated(copy, own, block)
        return np.minimum(log_density + log_base, -1e-14), collect

    @cached_property
    def _typical_row(self) -> Block:
        slots = [*self.columns.index, *(column.slot for column in self.columns.inputs)]
        values = np.zeros((max(slots) + 1, 1))
        for column in self.columns.inputs:
            values[column.slot] = column.typical or 1
        return Block(values)

    @property
    def _counts(self) -> Counting[Any, Any]:
        assert isinstance(self.copies[0], Counting)
        return self.copies[0]


def without_point(
    means: np.ndarray, variances: np.ndarray | float, point: float, factor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance, once the chance of every value but the `point` is multiplied by `factor`."""
    shift, square = factor * (means - point), factor * (variances + (means - point) ** 2)
    return point + shift, np.maximum(square - shift**2, 0)


def _statistics(
    inner: ArrayTree, at_point: Collector, change: Adjustment, seen: np.ndarray, points: np.ndarray
) -> tuple[ArrayTree, np.ndarray]:
    """From the weights of the observed cells, and of those at the point."""
    hidden = seen * change.hidden_cells + points * change.hidden_cells_at_point
    not_drawn = -np.sum(points * change.hidden_cells_at_point, axis=-1)
    sums = merge(inner, at_point(hidden)), np.stack([not_drawn, seen.sum(axis=-1) - not_drawn], axis=-1)
    return map_leaves(lambda leaf: np.maximum(leaf, 0), sums)


@stored
@dataclass(frozen=True, eq=False)
class ZeroInflated(AdjustedCounts, Discrete[Arrays, ByColumn]):
    """Independent counts with extra zeros, beside those of their own family.

    The parameters are the family's, and `inflations`, the chance of an extra zero. Each has the shape
    (n_components, n_columns). The prior is the family's.

    Parameters
    ----------
    family : str or Family
        Poisson, negative binomial or binomial, with any exposure or trials.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> rng = np.random.default_rng(0)
    >>> catches = rng.poisson(2, (2000, 1)) * (rng.random((2000, 1)) > 0.3)
    >>> model = latentia.Mixture(1, latentia.families.ZeroInflated("poisson")).fit(catches)
    >>> model.inflations_.round(1).tolist(), model.rates_.round(1).tolist()
    ([[0.3]], [[2.0]])
    """

    name = "zero_inflated"
    at = 0.0

    def start(self, block: Block, weights: np.ndarray) -> Arrays:
        cells = block.columns(self.columns.index)
        zeros, seen = weights @ (cells == 0).T, weights @ ~np.isnan(cells).T
        return super().start(block, weights) | {"inflations": np.nan_to_num(zeros / seen / 2).clip(0.01)}

    def maximize(self, statistics: ByColumn, previous: Arrays) -> Arrays:
        extra, drawn = np.moveaxis(np.array([weights for _, weights in statistics]), (3, 0), (0, 3))
        inflations = np.clip(extra / (extra + drawn), PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
        is_held = "inflations" in self.fixed or np.isnan(inflations)
        return super().maximize(statistics, previous) | {
            "inflations": np.where(is_held, previous["inflations"], inflations)
        }

    def lifted(self, previous: Arrays, parameters: Arrays, rows: np.ndarray) -> Arrays:
        return parameters | {
            "inflations": boundary.lifted(previous["inflations"], parameters["inflations"], rows)
        }

    def domains(self, parameters: Arrays, n_components: int) -> dict[str, Domain]:
        return super().domains(parameters, n_components) | {
            "inflations": chances((n_components, len(self.columns)))
        }

    def draw(
        self, parameters: Arrays, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        draws = np.vstack([copy.draw(own, block, components, rng) for copy, own in self._each(parameters)])
        return draws * (rng.random(draws.shape) >= parameters["inflations"][components].T)

    def _adjustment(self, parameters: Arrays, column: int, log_chance: np.ndarray) -> Adjustment:
        inflation = parameters["inflations"][..., [column]].clip(1e-300, 1 - 1e-16)
        log_odds = np.log(inflation) - np.log1p(-inflation) - log_chance  # That a zero is an extra one.
        return Adjustment(np.log1p(-inflation), np.logaddexp(0, log_odds), 0.0, -expit(log_odds))

    def _factor(self, parameters: Arrays, column: int, chance: np.ndarray) -> np.ndarray:
        return 1 - parameters["inflations"][:, column]


@stored
@dataclass(frozen=True, eq=False)
class Truncated(AdjustedCounts):
    """The counts other than `at`, which a hurdle leaves to its family."""

    name = "truncated"

    at: float = 0.0  # type: ignore[misc]

    @property
    def title(self) -> str:
        return self.inner.name

    def draw(
        self, parameters: Arrays, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        rows = replace(block, positions=range(block.n_rows))

        def draw(copy: AnyFamily, own: ArrayTree, again: np.ndarray) -> np.ndarray:
            return copy.draw(own, rows.take(again), components[again], rng)[0]

        return np.array([self.redrawn(partial(draw, *pair), block.n_rows) for pair in self._each(parameters)])

    def redrawn(self, draw: Callable[[np.ndarray], np.ndarray], n_rows: int) -> np.ndarray:
        """`draw` gives the inner family's values for some rows. It is asked until none is at the point."""
        drawn = np.full(n_rows, self.at)
        for _ in range(_REDRAWS):
            if len(again := np.flatnonzero(drawn == self.at)):
                drawn[again] = draw(again)
        return np.where(drawn == self.at, self.at + 1, drawn)  # Where next to all the mass is at the point.

    def _adjustment(self, parameters: Arrays, column: int, log_chance: np.ndarray) -> Adjustment:
        return Adjustment(
            -np.log(-np.expm1(log_chance)), 0.0, 1 / np.expm1(np.minimum(-log_chance, 700)), 0.0
        )

    def _factor(self, parameters: Arrays, column: int, chance: np.ndarray) -> np.ndarray:
        return 1 / (1 - chance)
