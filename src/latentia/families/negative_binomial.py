"""Overdispersed counts: Poisson, with each cell's rate multiplied by a hidden gamma factor of mean 1."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from latentia.backends.base import Collector, General
from latentia.backends.numba.counts import (
    add_by_code,
    negative_binomial_density,
    negative_binomial_sums,
    sum_by_code,
)
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.families.gamma import solve_shape
from latentia.families.linear import halves
from latentia.families.poisson import EventCounts, Rates

LARGEST_SIZE = 1e4  # Beyond this the counts are as good as Poisson.
FIRST_SIZE = 4.0


@dataclass(frozen=True)
class RatesAndSizes(Rates):
    sizes: np.ndarray  # (R, K, C): the variance is mean + mean^2 / size


@dataclass(frozen=True)
class FactorSums:
    """Weighted sums (R, K, C) over the observed cells, where u is a cell's hidden factor."""

    weight: np.ndarray
    events: np.ndarray
    exposure: np.ndarray  # Times E[u].
    factor: np.ndarray  # E[u]
    spread: np.ndarray  # E[u - log u - 1]


class Cases(NamedTuple):
    """A column's cells. Counts repeat, so the work is done once for each distinct one where it can be."""

    counts: np.ndarray
    exposures: np.ndarray
    levels: np.ndarray  # The distinct counts, of which the gamma functions are taken.
    codes: np.ndarray  # Each case's level.
    rows: np.ndarray | None  # Each row's case, or None if each row is one.


@stored
@dataclass(frozen=True, eq=False)
class NegativeBinomial(EventCounts[RatesAndSizes, FactorSums]):
    """Independent counts that vary more than Poisson's.

    The parameters are `rates` and `sizes`, of shape (n_components, n_columns). The variance is mean +
    mean^2 / size, and a size is at most 10,000. It takes no prior.

    Parameters
    ----------
    exposure : str, optional
        The name of a column, such as days observed. The rates are then per unit of it.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import NegativeBinomial
    >>> model = latentia.Mixture(1, NegativeBinomial()).fit([[0], [0], [1], [4], [15]])
    >>> model.rates_.round(1).tolist()
    [[4.0]]
    """

    name = "negative_binomial"
    parameter_type = RatesAndSizes

    def density(self, parameters: RatesAndSizes, missing: bool) -> General:
        rates, sizes = (np.ascontiguousarray(a.reshape(-1, a.shape[-1]).T) for a in vars(parameters).values())

        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            columns = block.remember(self.columns, lambda: self._tabulate(block))
            log_density = np.zeros((rates.shape[1], block.n_rows))
            for own, rate, size in zip(columns, rates, sizes, strict=True):
                table = gammaln(size[:, None] + own.levels) - gammaln(size)[:, None]
                cases = log_density if own.rows is None else np.zeros((len(rate), len(own.counts)))
                negative_binomial_density(own.counts, own.codes, own.exposures, rate, size, table, cases)
                if own.rows is not None:
                    add_by_code(cases, own.rows, log_density)

            def statistics(weights: np.ndarray) -> FactorSums:
                sums = np.zeros((len(columns), len(log_density), 5))
                cases = weights = weights.reshape(log_density.shape)
                for own, rate, size, totals in zip(columns, rates, sizes, sums, strict=True):
                    if own.rows is not None:
                        sum_by_code(weights, own.rows, cases := np.zeros((len(rate), len(own.counts))))
                    table = digamma(size[:, None] + own.levels)
                    negative_binomial_sums(
                        own.counts, own.codes, own.exposures, rate, size, table, cases, totals
                    )
                return FactorSums(*np.moveaxis(sums, (2, 0), (0, 2)).reshape(5, *parameters.rates.shape))

            return log_density.reshape(*parameters.rates.shape[:2], -1), statistics

        return evaluate

    def maximize(self, statistics: FactorSums, previous: RatesAndSizes) -> RatesAndSizes:
        weight = statistics.weight
        # Letting the factor's mean move too, and folding it into the rate, takes longer steps.
        mean = np.ones_like(weight) if "rates" in self.fixed else statistics.factor / weight
        gap = statistics.spread / weight + np.log(mean) - mean + 1
        return RatesAndSizes(
            self._rates(mean * statistics.events, statistics.exposure, previous),
            self._held("sizes", solve_shape(gap, LARGEST_SIZE), previous),
        )

    def start(self, block: Block, weights: np.ndarray) -> RatesAndSizes:
        events, exposure = halves(self._sums(block, weights) + self.mean_features)
        rates = np.nan_to_num(self._rates(events, exposure, None))
        return RatesAndSizes(rates, np.full(rates.shape, FIRST_SIZE))

    def domains(self, parameters: RatesAndSizes, n_components: int) -> dict[str, Domain]:
        sizes = above(0, (n_components, len(self.columns)))
        return super().domains(parameters, n_components) | {"sizes": sizes}

    def draw(
        self, parameters: RatesAndSizes, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        sizes = parameters.sizes[components].T
        rates = rng.gamma(sizes, parameters.rates[components].T / sizes)
        return rng.poisson(rates * self.amounts(block))

    def _variances(self, parameters: RatesAndSizes) -> np.ndarray:
        return parameters.rates * (1 + parameters.rates * self._mean_exposure / parameters.sizes)

    def _tabulate(self, block: Block) -> list[Cases]:
        found = []
        for counts in block.columns(self.columns.index):
            rows, exposures = None, self.amounts(block)
            if self.exposure is None:
                counts, places = np.unique(counts, return_inverse=True)
                rows, exposures = places.astype(np.uintp), np.ones(len(counts))
            levels, codes = np.unique(np.nan_to_num(counts), return_inverse=True)
            found.append(Cases(counts, exposures, levels, codes.astype(np.uintp), rows))
        return found
