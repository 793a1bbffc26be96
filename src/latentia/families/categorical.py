"""Columns of unordered levels, and rows of counts over levels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from latentia.backends.base import Collector, Density
from latentia.backends.features import Feature, equals, value
from latentia.backends.numba.counts import add_by_code, sum_by_code
from latentia.core.archive import Document
from latentia.core.arguments import learnt, stored
from latentia.core.block import Block, Values
from latentia.core.domains import Domain
from latentia.core.levels import Level
from latentia.core.section import Section
from latentia.families import boundary, counting
from latentia.families.base import Marginal
from latentia.families.binomial import Probabilities
from latentia.families.capabilities import Bounded, Discrete
from latentia.families.columns import Columns, Role
from latentia.families.linear import PROBABILITY_FLOOR, LinearFamily
from latentia.families.priors import Dirichlet
from latentia.families.symbols import symbol_embedding

_MOST_FEATURES = 100  # Levels of one column.
_MOST_DESCRIBED = 1000


def _commonest(levels: Sequence[Level], table: np.ndarray) -> Iterable[tuple[Level, np.ndarray]]:
    """The levels that are worth describing, in their own order, each with its chances (K,)."""
    places = np.sort(np.argsort(-table.max(axis=0), kind="stable")[:_MOST_DESCRIBED])
    return ((levels[place], table[:, place]) for place in places)


@stored
@dataclass(frozen=True, eq=False)
class Categorical(LinearFamily[Probabilities], Discrete[Probabilities, np.ndarray]):
    """Independent columns of up to 100,000 unordered levels each.

    The parameter is `probabilities`, of shape (n_components, n_levels). It lists the first column's
    `levels_`, then the next's. The prior is `Dirichlet`.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Categorical
    >>> model = latentia.Mixture(1, Categorical()).fit([["bus"], ["car"], ["car"], ["tram"]])
    >>> model.probabilities_.round(2).tolist()
    [[0.25, 0.5, 0.25]]
    """

    name = "categorical"
    parameter_type = Probabilities
    coded = True

    def features(self) -> list[Feature]:
        return [
            equals(c, level)
            for c, size in zip(self.columns.index, self._sizes, strict=True)
            for level in range(size)
        ]

    def coefficients(self, parameters: Probabilities) -> np.ndarray:
        return np.log(np.maximum(parameters.probabilities, 1e-300))

    def density(self, parameters: Probabilities, missing: bool) -> Density:
        if not self._is_large:
            return super().density(parameters, missing)
        logs = self.coefficients(parameters)
        table = np.pad(logs.reshape(-1, logs.shape[-1]), [(0, 0), (0, 1)])

        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            log_density = np.zeros((len(table), block.n_rows))
            for places in self._places(block):
                add_by_code(table, places, log_density)
            return log_density.reshape(*logs.shape[:2], -1), partial(self._sums, block)

        return evaluate

    def estimate(self, sums: np.ndarray, previous: Probabilities | None) -> Probabilities:
        raised = np.maximum(sums / self._totals(sums), PROBABILITY_FLOOR)
        return Probabilities(self._held("probabilities", raised / self._totals(raised), previous))

    def sums_of_prior(self, prior: object) -> np.ndarray:
        if not isinstance(prior, Dirichlet):
            return super().sums_of_prior(prior)
        return prior.pseudo_counts(self.mean_features.shape)

    def domains(self, parameters: Probabilities, n_components: int) -> dict[str, Domain]:
        return {
            "probabilities": Domain(
                (n_components, int(self._sizes.sum())),
                "not be negative, and must sum to 1 over each column's levels",
                lambda values: (values >= 0).all() and np.allclose(self._totals(values), 1),
            )
        }

    def count_parameters(self, parameters: Probabilities, n_components: int) -> dict[str, int]:
        return {"probabilities": n_components * int((self._sizes - 1).sum())}

    def lifted(self, previous: Probabilities, parameters: Probabilities, rows: np.ndarray) -> Probabilities:
        return Probabilities(boundary.lifted(previous.probabilities, parameters.probabilities, rows))

    def n_outcomes(self) -> float:
        return float(self._sizes[:30].prod(dtype=float)) if self.coded else np.inf

    def marginals(self, parameters: Probabilities, n_components: int) -> list[Marginal]:
        return [
            Marginal(name, chance, np.sqrt(chance * (1 - chance)), level)
            for name, levels, table in zip(
                self.columns.names, self.columns.levels, self._tables(parameters), strict=True
            )
            for level, chance in _commonest(levels or (), table)
        ]

    def draw(
        self, parameters: Probabilities, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        # Adding k to component k's cumulative probabilities lets one search serve all components.
        draws = []
        for table in self._tables(parameters):
            steps = (np.minimum(table.cumsum(axis=1), 1) + np.arange(len(table))[:, None]).ravel()
            found = np.searchsorted(steps, components + rng.random(len(components)), side="right")
            draws.append(np.minimum(found - components * table.shape[1], table.shape[1] - 1))
        return np.array(draws)

    def impute(self, parameters: Probabilities, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return np.array([(table.T @ responsibilities).argmax(axis=0) for table in self._tables(parameters)])

    def expected(
        self, parameters: Probabilities, block: Block, column: int, responsibilities: np.ndarray
    ) -> np.ndarray:
        return self._tables(parameters)[column].T @ responsibilities

    def embed(self, block: Block) -> Values:
        """An indicator for each level, in float32 as there may be many. A blank has the levels' shares."""
        if self._is_large:
            pairs = zip(block.columns(self.columns.index), self._sizes, strict=True)
            return np.vstack(
                [symbol_embedding(codes, size, block.bounds is not None) for codes, size in pairs]
            )
        points = np.empty((self._sizes.sum(), block.n_rows), np.float32)
        tables = np.split(points, self._sizes.cumsum()[:-1])
        for codes, table in zip(block.columns(self.columns.index), tables, strict=True):
            np.equal(codes, np.arange(len(table))[:, None], out=table)
            if (is_missing := np.isnan(codes)).any():
                table[:, is_missing] = table.sum(axis=1, keepdims=True) / max((~is_missing).sum(), 1)
        points *= np.sqrt(2)
        return points

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([len(levels or ()) for levels in self.columns.levels])

    @cached_property
    def _is_large(self) -> bool:
        """Whether looking levels up costs less than a feature for each."""
        return self.coded and bool(self._sizes.max() > _MOST_FEATURES)

    def _places(self, block: Block) -> np.ndarray:
        """Each cell's level among all the columns' levels. A blank has the place after the last."""
        firsts, codes = self._sizes.cumsum() - self._sizes, self.columns.index
        return block.remember(
            (self.columns, "places"),
            lambda: np.nan_to_num(block.columns(codes) + firsts[:, None], nan=self._sizes.sum()).astype(
                np.uintp
            ),
        )

    def _sums(self, block: Block, weights: np.ndarray) -> np.ndarray:
        if not self._is_large:
            return super()._sums(block, weights)
        sums = np.zeros((*weights.shape[:2], self._sizes.sum() + 1))
        for places in self._places(block):
            sum_by_code(
                np.ascontiguousarray(weights).reshape(-1, block.n_rows),
                places,
                sums.reshape(-1, sums.shape[-1]),
            )
        return sums[..., :-1]

    def _totals(self, by_level: np.ndarray) -> np.ndarray:
        """Beside each level, its column's total."""
        firsts = self._sizes.cumsum() - self._sizes
        return np.repeat(np.add.reduceat(by_level, firsts, axis=-1), self._sizes, axis=-1)

    def _tables(self, parameters: Probabilities) -> list[np.ndarray]:
        return np.split(parameters.probabilities, self._sizes.cumsum()[:-1], axis=-1)


@stored
@dataclass(frozen=True, eq=False)
class Multinomial(Categorical, Bounded[Probabilities, np.ndarray]):
    """Each row's columns are counts over one set of levels, such as the words of a document.

    With a missing cell, the row's other counts are multinomial among themselves. The parameter is
    `probabilities`, of shape (n_components, n_columns). The prior is `Dirichlet`.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Multinomial
    >>> model = latentia.Mixture(1, Multinomial()).fit([[3, 1, 0], [2, 2, 2]])
    >>> model.probabilities_.round(2).tolist()
    [[0.5, 0.3, 0.2]]
    """

    name = "multinomial"
    support = "whole numbers from 0 up"
    coded = False

    _: KW_ONLY
    typical_total: int = learnt(1)

    def outside_support(self, values: np.ndarray, inputs: Mapping[Role, np.ndarray]) -> np.ndarray | None:
        return counting.not_counts(values)

    def bind(self, columns: Columns, pool: Block) -> Self:
        bound = super().bind(columns, pool)
        return replace(bound, typical_total=max(round(bound.mean_features.sum()), 1))

    def calibration(self) -> Document:
        return super().calibration() | {"typical_total": self.typical_total}

    def calibrated(self, calibration: Section) -> Self:
        return replace(super().calibrated(calibration), typical_total=calibration.whole("typical_total", 1))

    def features(self) -> list[Feature]:
        return [value(column) for column in self.columns.index]

    def density(self, parameters: Probabilities, missing: bool) -> Density:
        if not missing:
            return super().density(parameters, missing)
        chances = parameters.probabilities

        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            counts = block.columns(self.columns.index)
            unseen, counts = np.isnan(counts), np.nan_to_num(counts)
            total, seen_share = counts.sum(axis=0), np.maximum(chances @ ~unseen, 1e-300)

            def statistics(weights: np.ndarray) -> np.ndarray:
                return weights @ counts.T + chances * ((weights * total / seen_share) @ unseen.T)

            return self.coefficients(parameters) @ counts - total * np.log(seen_share), statistics

        return evaluate

    def lifted(self, previous: Probabilities, parameters: Probabilities, rows: np.ndarray) -> Probabilities:
        return super().lifted(previous, parameters, rows * self.typical_total)

    def log_base(self, block: Block) -> np.ndarray:
        counts = counting.counts_of(block, self.columns)
        return counting.log_factorial(counting.sum_cells(counts)) - counting.sum_cells(
            counts, counting.log_factorial
        )

    def marginals(self, parameters: Probabilities, n_components: int) -> list[Marginal]:
        spreads = np.sqrt(parameters.probabilities * (1 - parameters.probabilities) / self.typical_total)
        return [
            Marginal(*line, "")
            for line in zip(self.columns.names, parameters.probabilities.T, spreads.T, strict=True)
        ]

    def draw(
        self, parameters: Probabilities, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        counts, chances = block.columns(self.columns.index).T, parameters.probabilities[components]
        unseen = np.isnan(counts)
        hidden = chances * unseen + 1e-300
        seen_share, is_missing = np.clip(1 - hidden.sum(axis=1), 1e-9, 1), unseen.all(axis=1)
        seen_total = np.nansum(counts, axis=1)
        totals = rng.negative_binomial(np.maximum(seen_total, 1e-9), np.where(is_missing, 1, seen_share))
        return rng.multinomial(
            np.where(is_missing, self.typical_total, totals), hidden / hidden.sum(axis=1, keepdims=True)
        ).T

    def impute(self, parameters: Probabilities, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return np.rint(self._means(parameters, block, responsibilities))

    def expected(
        self, parameters: Probabilities, block: Block, column: int, responsibilities: np.ndarray
    ) -> np.ndarray:
        return self._means(parameters, block, responsibilities)[[column]]

    def _means(self, parameters: Probabilities, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        counts, chances = block.columns(self.columns.index), parameters.probabilities
        seen_share = chances @ ~np.isnan(counts)
        totals = np.where(
            seen_share > 0, np.nansum(counts, axis=0) / np.maximum(seen_share, 1e-300), self.typical_total
        )
        return chances.T @ (responsibilities * totals)

    def embed(self, block: Block) -> Values:
        totals = counting.sum_cells(counting.counts_of(block, self.columns))
        return counting.root_embedding(block, self.columns) * np.sqrt(
            self.typical_total / np.maximum(totals, 1)
        )

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([len(self.columns)])
