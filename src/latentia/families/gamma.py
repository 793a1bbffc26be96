"""Positive measurements: the gamma family, and the exponential, whose shape is 1."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self, TypeVar

import numpy as np
from scipy.special import digamma, gammainc, gammaincc, gammaln, zeta

from latentia.backends.base import Collector
from latentia.backends.features import Feature, logarithm, observed, value
from latentia.core.archive import Document
from latentia.core.arguments import learnt, stored
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.core.section import Section
from latentia.families.base import Marginal, mean_and_deviation, standardized
from latentia.families.capabilities import (
    POSITIVE,
    Bounded,
    Censorable,
    Continuous,
    Measurements,
    RowsNeeded,
    Screenable,
)
from latentia.families.columns import Columns, Role
from latentia.families.linear import FAINTEST_TAIL, LinearFamily, halves
from latentia.families.poisson import Rates
from latentia.families.priors import GammaPrior
from latentia.families.resolution import Resolution

LARGEST_SHAPE = 1e8  # Beyond this, rounding swamps the gap between log(mean) and mean(log).


def solve_shape(gap: np.ndarray, largest: np.ndarray | float) -> np.ndarray:
    """The a with log a - digamma(a) = gap, at most `largest`."""
    gap = np.maximum(gap, 0.25 / LARGEST_SHAPE)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # Minka's guess, good to 1.5%.
    for _ in range(3):  # Newton's method in 1 / a.
        excess, slope = np.log(shape) - digamma(shape) - gap, 1 / shape - zeta(2, shape)
        # The guess is exact to rounding for large shapes, where these differences are not.
        shape = np.where(shape < 1e4, 1 / (1 / shape + excess / (shape * shape * slope)), shape)
    return np.minimum(shape, largest)


@dataclass(frozen=True)
class ShapesAndRates:
    shapes: np.ndarray  # (R, K, C)
    rates: np.ndarray  # (R, K, C)


Timed = TypeVar("Timed", bound=Rates | ShapesAndRates)


@dataclass(frozen=True, eq=False)
class WaitingTimes(
    LinearFamily[Timed],
    Continuous[Timed, np.ndarray],
    Bounded[Timed, np.ndarray],
    Screenable[Timed, np.ndarray],
    Censorable[Timed, np.ndarray],
):
    """What the exponential and the gamma share."""

    _: KW_ONLY
    unit: np.ndarray = learnt()  # Each column's mean, in which its features are measured.
    resolution: Resolution = learnt()

    @abstractmethod
    def _shapes(self, parameters: Timed) -> np.ndarray: ...

    def bind(self, columns: Columns, pool: Block) -> Self:
        values = pool.columns(columns.index)
        unit = np.maximum(mean_and_deviation(values, pool.row_weights)[0], 1e-150)
        measured = replace(self, unit=unit, resolution=Resolution.of(values, pool.row_weights))
        return LinearFamily.bind(measured, columns, pool)

    def calibration(self) -> Document:
        return super().calibration() | {"unit": self.unit, "resolution": self.resolution.saved()}

    def calibrated(self, calibration: Section) -> Self:
        unit = calibration.array("unit", above(0, (len(self.columns),)))
        resolution = Resolution.restored(calibration.section("resolution"), len(unit))
        return LinearFamily.calibrated(replace(self, unit=unit, resolution=resolution), calibration)

    def features(self) -> list[Feature]:
        index = self.columns.index
        return [
            *map(observed, index),
            *(value(c, 0, 1 / unit) for c, unit in zip(index, self.unit, strict=True)),
        ]

    def domains(self, parameters: Timed, n_components: int) -> dict[str, Domain]:
        return dict.fromkeys(vars(parameters), above(0, (n_components, len(self.columns))))

    def marginals(self, parameters: Timed, n_components: int) -> list[Marginal]:
        shapes, rates = self._shapes(parameters).T, parameters.rates.T
        return [
            Marginal(*line)
            for line in zip(self.columns.names, shapes / rates, np.sqrt(shapes) / rates, strict=True)
        ]

    def draw(
        self, parameters: Timed, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        draws = rng.gamma(self._shapes(parameters)[components], 1 / parameters.rates[components])
        return np.maximum(draws.T, 1e-300)

    def beyond(self, parameters: Timed, block: Block, is_upper: np.ndarray) -> tuple[np.ndarray, Collector]:
        shapes, rates = self._shapes(parameters), parameters.rates * self.unit
        limits = block.columns(self.columns.index)[0] / self.unit

        def log_tail(shape: np.ndarray) -> np.ndarray:
            chance = np.where(is_upper, gammaincc(shape, rates * limits), gammainc(shape, rates * limits))
            return np.log(np.maximum(chance, FAINTEST_TAIL))

        log_chance, step = log_tail(shapes), 1e-5 * np.minimum(shapes, np.sqrt(shapes))
        is_faint = log_chance < np.log(FAINTEST_TAIL) + 50
        means = np.where(is_faint, limits, shapes / rates * np.exp(log_tail(shapes + 1) - log_chance))
        # The expected logarithm is the slope, in the shape, of the tail's unnormalised integral.
        slopes = (log_tail(shapes + step) - log_tail(shapes - step)) / (2 * step)
        logs = np.where(
            is_faint, np.log(np.maximum(limits, 1e-300)), digamma(shapes) - np.log(rates) + slopes
        )
        expected = [np.ones_like(means), means, logs][: len(self._features)]
        return log_chance, lambda weights: self.reduce(
            np.stack([np.vecdot(weights, own) for own in expected], axis=-1)
        )

    def embed(self, block: Block) -> np.ndarray:
        return standardized(np.log(block.columns(self.columns.index) + self._least_spread[:, None]))

    def measurements(self, pool: Block) -> Measurements | None:
        return Measurements.in_logs(self.columns, pool)

    def standardize(self, parameters: Timed) -> tuple[np.ndarray, np.ndarray]:
        return np.log(self._shapes(parameters)), np.log(parameters.rates)

    def at_floor(self, parameters: Timed) -> np.ndarray:
        shapes = self._shapes(parameters)
        is_narrowest = np.sqrt(shapes) / parameters.rates <= 1.001 * self._least_spread
        return ((is_narrowest & ~self.resolution.coarse) | (shapes >= LARGEST_SHAPE)).any(axis=-1)

    @property
    def _least_spread(self) -> np.ndarray:
        return np.maximum(self.resolution.step / 2, self.resolution.noise)


@stored
@dataclass(frozen=True, eq=False)
class Exponential(WaitingTimes[Rates]):
    """Independent waiting times, from 0 up.

    The parameter is `rates`, of shape (n_components, n_columns). The prior is `GammaPrior`.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Exponential
    >>> model = latentia.Mixture(1, Exponential()).fit([[0.5], [1.5], [4.0]])
    >>> model.rates_.round(2).tolist()
    [[0.5]]
    """

    name = "exponential"
    parameter_type = Rates
    support = "numbers from 0 up"

    def outside_support(self, values: np.ndarray, inputs: Mapping[Role, np.ndarray]) -> np.ndarray:
        return values < 0

    def coefficients(self, parameters: Rates) -> np.ndarray:
        return np.concatenate([np.log(parameters.rates), -parameters.rates * self.unit], axis=-1)

    def estimate(self, sums: np.ndarray, previous: Rates | None) -> Rates:
        count, total = halves(sums)
        means = np.maximum(total / count * self.unit, self._least_spread)
        return Rates(self._held("rates", 1 / means, previous))

    def sums_of_prior(self, prior: object) -> np.ndarray:
        if not isinstance(prior, GammaPrior):
            return super().sums_of_prior(prior)
        return np.concatenate([np.full(len(self.unit), prior.shape - 1), prior.rate / self.unit])

    def _shapes(self, parameters: Rates) -> np.ndarray:
        return np.ones_like(parameters.rates)


@stored
@dataclass(frozen=True, eq=False)
class Gamma(WaitingTimes[ShapesAndRates]):
    """Independent measurements above 0, skewed to the right.

    The parameters are `shapes` and `rates`, of shape (n_components, n_columns). The only prior is "auto".

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Gamma
    >>> model = latentia.Mixture(1, Gamma()).fit([[0.5], [1.5], [4.0]])
    >>> (model.shapes_ / model.rates_).round(2).tolist()
    [[2.0]]
    """

    name = "gamma"
    parameter_type = ShapesAndRates
    support = POSITIVE

    def outside_support(self, values: np.ndarray, inputs: Mapping[Role, np.ndarray]) -> np.ndarray:
        return values <= 0

    def features(self) -> list[Feature]:
        logs = [logarithm(c, np.log(unit)) for c, unit in zip(self.columns.index, self.unit, strict=True)]
        return super().features() + logs

    def coefficients(self, parameters: ShapesAndRates) -> np.ndarray:
        shapes, rates = parameters.shapes, parameters.rates * self.unit
        constant = shapes * np.log(rates) - gammaln(shapes) - np.log(self.unit)
        return np.concatenate([constant, -rates, shapes - 1], axis=-1)

    def reduce(self, sums: np.ndarray) -> np.ndarray:
        count, total, logs = halves(sums, 3)
        return np.concatenate([count, total, np.maximum(total - logs - count, 0)], axis=-1)

    def estimate(self, sums: np.ndarray, previous: ShapesAndRates | None) -> ShapesAndRates:
        count, total, spread = halves(sums, 3)
        mean = total / count
        mean_log = mean - 1 - spread / count
        if previous is not None and "rates" in self.fixed:
            shapes = _invert_digamma(mean_log + np.log(previous.rates * self.unit))
        else:
            shapes = solve_shape(np.log(mean) - mean_log, self._largest_shape(mean, previous))
        shapes = self._held("shapes", shapes, previous)
        return ShapesAndRates(shapes, self._held("rates", shapes / (mean * self.unit), previous))

    def rows_needed(self) -> RowsNeeded:
        return RowsNeeded(1.5, 2.95)

    def _shapes(self, parameters: ShapesAndRates) -> np.ndarray:
        return parameters.shapes

    def _largest_shape(self, mean: np.ndarray, previous: ShapesAndRates | None) -> np.ndarray:
        """The shape at which the spread is half a step. It never forces a shape down, which could lower Q."""
        largest = np.clip((mean * self.unit / self._least_spread) ** 2, 1, LARGEST_SHAPE)
        return largest if previous is None else np.maximum(largest, previous.shapes)


def _invert_digamma(target: np.ndarray) -> np.ndarray:
    shape = np.where(target > -2.22, np.exp(target) + 0.5, -1 / (target + np.euler_gamma))
    for _ in range(6):
        shape = shape - (digamma(shape) - target) / zeta(2, shape)
    return shape
