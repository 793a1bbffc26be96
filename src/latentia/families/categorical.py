"""Columns of unordered levels, and rows of counts over levels."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latentia.core.block import Block, Values
from latentia.core.domains import Domain
from latentia.core.storage import stored
from latentia.families import boundary, counting
from latentia.families.base import Collector, Columns, General, Linear, Trait, state
from latentia.families.binomial import Probabilities
from latentia.families.linear import PROBABILITY_FLOOR, LinearFamily
from latentia.families.priors import Dirichlet
from latentia.kernels.features import Feature, equals, value


@stored
@dataclass(frozen=True, eq=False)
class Categorical(LinearFamily):
    """Independent columns of up to 1,000 unordered levels each.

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
    coded = True

    def features(self) -> list[Feature]:
        return [
            equals(c, level)
            for c, size in zip(self.columns.index, self._sizes, strict=True)
            for level in range(size)
        ]

    def coefficients(self, parameters: Probabilities) -> np.ndarray:
        return np.log(np.maximum(parameters.probabilities, 1e-300))

    def estimate(self, sums: np.ndarray, previous: Probabilities | None) -> Probabilities:
        raised = np.maximum(sums / self._totals(sums), PROBABILITY_FLOOR)
        return Probabilities(self._held("probabilities", raised / self._totals(raised), previous))

    def imagined_sums(self, prior: object) -> np.ndarray:
        if not isinstance(prior, Dirichlet):
            return super().imagined_sums(prior)
        return prior.pseudo_counts(self.average_row.shape)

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

    def traits(self, parameters: Probabilities, n_components: int) -> list[Trait]:
        return [
            Trait(name, chance, np.sqrt(chance * (1 - chance)), level)
            for name, levels, table in zip(
                self.columns.names, self.columns.levels, self._tables(parameters), strict=True
            )
            for level, chance in zip(levels or (), table.T, strict=True)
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

    def guess(self, parameters: Probabilities, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return np.array([(table.T @ responsibilities).argmax(axis=0) for table in self._tables(parameters)])

    def embed(self, block: Block) -> Values:
        """An indicator for each level, in float32 as there may be many. A blank has the levels' shares."""
        points = np.empty((self._sizes.sum(), block.n_rows), np.float32)
        tables = np.split(points, self._sizes.cumsum()[:-1])
        for codes, table in zip(block.columns(self.columns.index), tables, strict=True):
            np.equal(codes, np.arange(len(table))[:, None], out=table)
            if (blank := np.isnan(codes)).any():
                table[:, blank] = table.sum(axis=1, keepdims=True) / max((~blank).sum(), 1)
        points *= np.sqrt(2)
        return points

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([len(levels or ()) for levels in self.columns.levels])

    def _totals(self, by_level: np.ndarray) -> np.ndarray:
        """Beside each level, its column's total."""
        firsts = self._sizes.cumsum() - self._sizes
        return np.repeat(np.add.reduceat(by_level, firsts, axis=-1), self._sizes, axis=-1)

    def _tables(self, parameters: Probabilities) -> list[np.ndarray]:
        return np.split(parameters.probabilities, self._sizes.cumsum()[:-1], axis=-1)


@stored
@dataclass(frozen=True, eq=False)
class Multinomial(Categorical):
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
    typical_total: int = state(1)

    def outside_support(self, values: np.ndarray, companion: np.ndarray | None) -> np.ndarray | None:
        return counting.not_counts(values)

    def bind(self, columns: Columns, pool: Block) -> Self:
        bound = super().bind(columns, pool)
        return replace(bound, typical_total=max(round(bound.average_row.sum()), 1))

    def features(self) -> list[Feature]:
        return [value(column) for column in self.columns.index]

    def density(self, parameters: Probabilities, missing: bool) -> Linear | General:  # type: ignore[override]
        if not missing:
            return super().density(parameters, missing)
        chances = parameters.probabilities

        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            counts = block.columns(self.columns.index)
            gaps, counts = np.isnan(counts), np.nan_to_num(counts)
            total, seen_share = counts.sum(axis=0), np.maximum(chances @ ~gaps, 1e-300)

            def statistics(weights: np.ndarray) -> np.ndarray:
                return weights @ counts.T + chances * ((weights * total / seen_share) @ gaps.T)

            return self.coefficients(parameters) @ counts - total * np.log(seen_share), statistics

        return evaluate

    def lifted(self, previous: Probabilities, parameters: Probabilities, rows: np.ndarray) -> Probabilities:
        return super().lifted(previous, parameters, rows * self.typical_total)

    def log_base(self, block: Block) -> np.ndarray:
        counts = counting.counts_of(block, self.columns)
        return counting.log_factorial(counting.sum_cells(counts)) - counting.sum_cells(
            counts, counting.log_factorial
        )

    def traits(self, parameters: Probabilities, n_components: int) -> list[Trait]:
        spreads = np.sqrt(parameters.probabilities * (1 - parameters.probabilities) / self.typical_total)
        return [
            Trait(*line, "")
            for line in zip(self.columns.names, parameters.probabilities.T, spreads.T, strict=True)
        ]

    def draw(
        self, parameters: Probabilities, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        counts, chances = block.columns(self.columns.index).T, parameters.probabilities[components]
        gaps = np.isnan(counts)
        hidden = chances * gaps + 1e-300
        seen_share, blank = np.clip(1 - hidden.sum(axis=1), 1e-9, 1), gaps.all(axis=1)
        seen_total = np.nansum(counts, axis=1)
        totals = rng.negative_binomial(np.maximum(seen_total, 1e-9), np.where(blank, 1, seen_share))
        return rng.multinomial(
            np.where(blank, self.typical_total, totals), hidden / hidden.sum(axis=1, keepdims=True)
        ).T

    def guess(self, parameters: Probabilities, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        counts, chances = block.columns(self.columns.index), parameters.probabilities
        seen_share = chances @ ~np.isnan(counts)
        totals = np.where(
            seen_share > 0, np.nansum(counts, axis=0) / np.maximum(seen_share, 1e-300), self.typical_total
        )
        return np.rint(chances.T @ (responsibilities * totals))

    def embed(self, block: Block) -> Values:
        totals = counting.sum_cells(counting.counts_of(block, self.columns))
        return counting.root_embedding(block, self.columns) * np.sqrt(
            self.typical_total / np.maximum(totals, 1)
        )

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([len(self.columns.index)])
