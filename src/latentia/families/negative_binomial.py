"""Overdispersed counts: Poisson, with each cell's rate multiplied by a hidden gamma factor of mean 1."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from latentia.backends.base import Collector, General
from latentia.backends.numba.counts import negative_binomial_density, negative_binomial_sums
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.families import counting
from latentia.families.gamma import solve_shape
from latentia.families.linear import halves
from latentia.families.poisson import EventCounts, Rates

_LARGEST_SIZE = 1e4  # Beyond this the counts are as good as Poisson.
_FIRST_SIZE = 4.0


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
            counts, codes, levels = block.remember(self.columns, lambda: self._tabulate(block))
            exposure = counting.amounts(block, self.columns)
            shapes = [size[:, None] + level for size, level in zip(sizes, levels, strict=True)]
            log_density = np.zeros((rates.shape[1], block.n_rows))
            for column, shape in enumerate(shapes):
                table = gammaln(shape) - gammaln(sizes[column])[:, None]
                negative_binomial_density(
                    counts[column], codes[column], exposure, rates[column], sizes[column], table, log_density
                )

            def statistics(weights: np.ndarray) -> FactorSums:
                sums = np.zeros((len(counts), len(log_density), 5))
                weights = weights.reshape(log_density.shape)
                for column, shape in enumerate(shapes):
                    table = digamma(shape)
                    negative_binomial_sums(
                        counts[column],
                        codes[column],
                        exposure,
                        rates[column],
                        sizes[column],
                        table,
                        weights,
                        sums[column],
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
            self._held("sizes", solve_shape(gap, _LARGEST_SIZE), previous),
        )

    def start(self, block: Block, weights: np.ndarray) -> RatesAndSizes:
        events, exposure = halves(self._sums(block, weights) + self.mean_features)
        rates = np.nan_to_num(self._rates(events, exposure, None))
        return RatesAndSizes(rates, np.full(rates.shape, _FIRST_SIZE))

    def domains(self, parameters: RatesAndSizes, n_components: int) -> dict[str, Domain]:
        sizes = above(0, (n_components, len(self.columns)))
        return super().domains(parameters, n_components) | {"sizes": sizes}

    def draw(
        self, parameters: RatesAndSizes, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        sizes = parameters.sizes[components].T
        rates = rng.gamma(sizes, parameters.rates[components].T / sizes)
        return rng.poisson(rates * counting.amounts(block, self.columns))

    def _variances(self, parameters: RatesAndSizes) -> np.ndarray:
        return parameters.rates * (1 + parameters.rates * self._mean_exposure / parameters.sizes)

    def _tabulate(self, block: Block) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """Counts repeat, so the gamma functions are taken once for each distinct one."""
        counts = block.columns(self.columns.index)
        found = [np.unique(np.nan_to_num(column), return_inverse=True) for column in counts]
        return counts, [codes.astype(np.uintp) for _, codes in found], [levels for levels, _ in found]
