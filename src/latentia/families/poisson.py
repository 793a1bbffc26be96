"""Counts of events, optionally over an exposure that differs from row to row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy.special import gammainc, gammaincc

from latentia.backends.base import Collector
from latentia.backends.features import Feature, value
from latentia.core.arguments import stored
from latentia.core.block import Block, Values
from latentia.core.domains import Domain, non_negative
from latentia.core.protocols import S
from latentia.families import boundary, counting
from latentia.families.base import Marginal
from latentia.families.capabilities import Bounded, Censorable, Counting, Discrete, Measurements, Screenable
from latentia.families.columns import Role
from latentia.families.linear import FAINTEST_TAIL, PROBABILITY_FLOOR, FeatureFamily, LinearFamily, halves
from latentia.families.priors import GammaPrior


@dataclass(frozen=True)
class Rates:
    rates: np.ndarray  # (R, K, C)


WithRates = TypeVar("WithRates", bound=Rates)


@dataclass(frozen=True, eq=False)
class EventCounts(
    FeatureFamily[WithRates, S],
    Discrete[WithRates, S],
    Bounded[WithRates, S],
    Screenable[WithRates, S],
    Counting[WithRates, S],
):
    """What the Poisson and the negative binomial share."""

    support = "whole numbers from 0 up, and 0 where the exposure is 0"

    exposure: str | None = None

    @property
    def inputs(self) -> Mapping[Role, list[str]]:
        return {} if self.exposure is None else {Role.EXPOSURE: [self.exposure]}

    def outside_support(self, values: np.ndarray, inputs: Mapping[Role, np.ndarray]) -> np.ndarray | None:
        invalid = counting.not_counts(values)
        if Role.EXPOSURE not in inputs:
            return invalid
        impossible = (values > 0) & (inputs[Role.EXPOSURE] == 0)
        return impossible if invalid is None else impossible | invalid

    def amounts(self, block: Block) -> np.ndarray:
        return counting.amounts(block, self.columns)

    def features(self) -> list[Feature]:
        return [value(column) for column in self.columns.index] + counting.opportunities(self.columns)

    def domains(self, parameters: WithRates, n_components: int) -> dict[str, Domain]:
        return {"rates": non_negative((n_components, len(self.columns)))}

    def log_base(self, block: Block) -> np.ndarray:
        counts = counting.counts_of(block, self.columns)
        base = -counting.sum_cells(counts, counting.log_factorial)
        if self.exposure is not None:
            exposures = np.maximum(self.amounts(block), 1e-300)
            base += counting.sum_cells(counts) * np.log(exposures)
        return base

    def lifted(self, previous: WithRates, parameters: WithRates, rows: np.ndarray) -> WithRates:
        # In events for each row, so that the exposure's unit changes nothing.
        before, after = (own.rates * self._mean_exposure for own in (previous, parameters))
        rise = (boundary.lifted(before, after, rows) - after) / self._mean_exposure
        return replace(parameters, rates=parameters.rates + rise)

    def marginals(self, parameters: WithRates, n_components: int) -> list[Marginal]:
        suffix = "" if self.exposure is None else f" per {self.exposure}"
        spreads = np.sqrt(self._variances(parameters) / self._mean_exposure)
        return [
            Marginal(name + suffix, *pair)
            for name, *pair in zip(self.columns.names, parameters.rates.T, spreads.T, strict=True)
        ]

    def impute(self, parameters: WithRates, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return np.rint(parameters.rates.T @ responsibilities * self.amounts(block))

    def embed(self, block: Block) -> Values:
        return counting.root_embedding(block, self.columns)

    def measurements(self, pool: Block) -> Measurements | None:
        return Measurements.in_logs(self.columns, pool)

    def _rates(self, events: np.ndarray, exposure: np.ndarray, previous: WithRates | None) -> np.ndarray:
        return self._held(
            "rates", np.maximum(events / exposure, PROBABILITY_FLOOR / self._mean_exposure), previous
        )

    def _variances(self, parameters: WithRates) -> np.ndarray:
        return parameters.rates

    @property
    def _mean_exposure(self) -> float:
        return max(float(self.mean_features[len(self.columns) :].max()), 1e-300)


@stored
@dataclass(frozen=True, eq=False)
class Poisson(EventCounts[Rates, np.ndarray], LinearFamily[Rates], Censorable[Rates, np.ndarray]):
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
    parameter_type = Rates

    def coefficients(self, parameters: Rates) -> np.ndarray:
        rates = np.maximum(parameters.rates, 1e-300)
        return np.concatenate([np.log(rates), -rates], axis=-1)

    def estimate(self, sums: np.ndarray, previous: Rates | None) -> Rates:
        events, exposure = halves(sums)
        return Rates(self._rates(events, exposure, previous))

    def beyond(self, parameters: Rates, block: Block, is_upper: np.ndarray) -> tuple[np.ndarray, Collector]:
        limits, exposures = block.columns(self.columns.index)[0], self.amounts(block)
        means = parameters.rates * exposures

        def tail(counts: np.ndarray) -> np.ndarray:
            at_least = np.where(counts > 0, gammainc(np.maximum(counts, 1), means), 1)
            return np.where(is_upper, at_least, (counts >= 0) * gammaincc(np.maximum(counts + 1, 1), means))

        chance = tail(limits)
        events = np.where(
            chance > FAINTEST_TAIL, means * tail(limits - 1) / np.maximum(chance, FAINTEST_TAIL), limits
        )
        return np.log(np.maximum(chance, FAINTEST_TAIL)), lambda weights: np.stack(
            [np.vecdot(weights, events), weights @ exposures], axis=-1
        )

    def sums_of_prior(self, prior: object) -> np.ndarray:
        if not isinstance(prior, GammaPrior):
            return super().sums_of_prior(prior)
        return np.repeat([prior.shape - 1, prior.rate], len(self.columns))

    def draw(
        self, parameters: Rates, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.poisson(parameters.rates[components].T * self.amounts(block))
