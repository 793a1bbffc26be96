"""Counts of events, optionally over an exposure that differs from row to row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latentia.core.block import Block
from latentia.core.storage import stored
from latentia.families import boundary, counting
from latentia.families.base import Trait
from latentia.families.linear import PROBABILITY_FLOOR, LinearFamily, halves
from latentia.families.priors import GammaPrior
from latentia.kernels.features import Feature, value


@stored
@dataclass(frozen=True)
class Rates:
    rates: np.ndarray  # (R, K, C)


@stored
@dataclass(frozen=True, eq=False)
class Poisson(LinearFamily):
    """Independent counts. With `exposure`, a column's name, the rates are per unit of that column."""

    name = "poisson"
    support = "whole numbers from 0 up, and 0 where the exposure is 0"

    exposure: str | None = None

    @property
    def companion(self) -> str | None:
        return self.exposure

    def outside_support(self, values: np.ndarray, companion: np.ndarray | None) -> np.ndarray | None:
        invalid = counting.not_counts(values)
        if companion is None:
            return invalid
        return ((values > 0) & (companion == 0)) | (False if invalid is None else invalid)

    def features(self) -> list[Feature]:
        return [value(column) for column in self.columns.index] + counting.opportunities(self.columns)

    def coefficients(self, parameters: Any) -> np.ndarray:
        rates = np.maximum(parameters.rates, 1e-300)
        return np.concatenate([np.log(rates), -rates], axis=-1)

    def estimate(self, sums: np.ndarray, previous: Any) -> Any:
        events, exposure = halves(sums)
        return Rates(self._held("rates", np.maximum(events / exposure, self._lowest_rate), previous))

    def imagined_sums(self, prior: Any) -> np.ndarray:
        if not isinstance(prior, GammaPrior):
            return super().imagined_sums(prior)
        return np.repeat([prior.shape - 1, prior.rate], len(self.columns.index))

    def log_base(self, block: Block) -> np.ndarray:
        counts = counting.counts_of(block, self.columns)
        base = -counting.sum_cells(counts, counting.log_factorial)
        if self.exposure is not None:
            base += counting.sum_cells(counts) * np.log(
                np.maximum(counting.amounts(block, self.columns), 1e-300)
            )
        return base

    def count_parameters(self, parameters: Any, n_components: int) -> dict[str, int]:
        return {"rates": n_components * len(self.columns.index)}

    def lifted(self, previous: Rates, parameters: Rates, rows: np.ndarray) -> Rates:
        # In events for each row, so that the exposure's unit changes nothing.
        before, after = (own.rates * self._typical_exposure for own in (previous, parameters))
        return replace(
            parameters,
            rates=parameters.rates + (boundary.lifted(before, after, rows) - after) / self._typical_exposure,
        )

    def traits(self, parameters: Any, n_components: int) -> list[Trait]:
        suffix = "" if self.exposure is None else f" per {self.exposure}"
        spreads = np.sqrt(self._variances(parameters) / self._typical_exposure)
        return [
            Trait(name + suffix, *pair)
            for name, *pair in zip(self.columns.names, parameters.rates.T, spreads.T, strict=True)
        ]

    def draw(
        self, parameters: Any, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.poisson(parameters.rates[components].T * counting.amounts(block, self.columns))

    def guess(self, parameters: Any, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return np.rint(parameters.rates.T @ responsibilities * counting.amounts(block, self.columns))

    def embed(self, block: Block) -> Any:
        return counting.root_embedding(block, self.columns)

    def _variances(self, parameters: Any) -> np.ndarray:
        return parameters.rates

    @property
    def _typical_exposure(self) -> float:
        return max(float(self.average_row[len(self.columns.index) :].max()), 1e-300)

    @property
    def _lowest_rate(self) -> float:
        return PROBABILITY_FLOOR / self._typical_exposure
