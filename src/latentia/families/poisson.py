"""Counts of events, optionally over an exposure that differs from row to row."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from latentia.core.block import Block, Values
from latentia.core.storage import stored
from latentia.families import boundary, counting
from latentia.families.base import Trait
from latentia.families.linear import PROBABILITY_FLOOR, LinearFamily, halves
from latentia.families.priors import GammaPrior
from latentia.kernels.features import Feature, value


class HasRates(Protocol):
    """The parameters of a family with rates, and perhaps more."""

    @property
    def rates(self) -> np.ndarray: ...


@stored
@dataclass(frozen=True)
class Rates:
    rates: np.ndarray  # (R, K, C)


@stored
@dataclass(frozen=True, eq=False)
class Poisson(LinearFamily):
    """Independent counts of events.

    The parameter is `rates`, of shape (n_components, n_columns). The prior is `GammaPrior`.

    Parameters
    ----------
    exposure : str, optional
        The name of a column, such as days observed. The rates are then per unit of it.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Poisson
    >>> import pyarrow as pa
    >>> users = pa.table({"orders": [1, 4, 7], "days": [10, 20, 30]})
    >>> model = latentia.Mixture(1, {"orders": Poisson(exposure="days")}).fit(users)
    >>> model.rates_.round(2).tolist()
    [[0.2]]
    """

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

    def coefficients(self, parameters: HasRates) -> np.ndarray:
        rates = np.maximum(parameters.rates, 1e-300)
        return np.concatenate([np.log(rates), -rates], axis=-1)

    def estimate(self, sums: np.ndarray, previous: Rates | None) -> Rates:
        events, exposure = halves(sums)
        return Rates(self._held("rates", np.maximum(events / exposure, self._lowest_rate), previous))

    def imagined_sums(self, prior: object) -> np.ndarray:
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

    def count_parameters(self, parameters: HasRates, n_components: int) -> dict[str, int]:
        return {"rates": n_components * len(self.columns.index)}

    def lifted(self, previous: Rates, parameters: Rates, rows: np.ndarray) -> Rates:
        # In events for each row, so that the exposure's unit changes nothing.
        before, after = (own.rates * self._typical_exposure for own in (previous, parameters))
        return replace(
            parameters,
            rates=parameters.rates + (boundary.lifted(before, after, rows) - after) / self._typical_exposure,
        )

    def traits(self, parameters: HasRates, n_components: int) -> list[Trait]:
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

    def guess(self, parameters: HasRates, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return np.rint(parameters.rates.T @ responsibilities * counting.amounts(block, self.columns))

    def embed(self, block: Block) -> Values:
        return counting.root_embedding(block, self.columns)

    def _variances(self, parameters: Any) -> np.ndarray:
        return parameters.rates

    @property
    def _typical_exposure(self) -> float:
        return max(float(self.average_row[len(self.columns.index) :].max()), 1e-300)

    @property
    def _lowest_rate(self) -> float:
        return PROBABILITY_FLOOR / self._typical_exposure
