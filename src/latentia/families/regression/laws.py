"""One response's distribution, as a function of its linear predictor and of its dispersion.

A law gives exact gradients, and curvatures that are never negative. The dispersion moves on the log scale.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
from scipy import stats
from scipy.special import digamma, expit, gammaln, logit, zeta

from latentia.families.gamma import LARGEST_SHAPE
from latentia.families.negative_binomial import FIRST_SIZE, LARGEST_SIZE

Cellwise: TypeAlias = np.ndarray | float
#: One of SciPy's, with its arguments. Freezing it would cost more than a pass.
Distribution: TypeAlias = tuple[stats.rv_continuous | stats.rv_discrete, dict[str, Cellwise]]

_LARGEST_LOG = 200.0  # Of a mean. A leap may go further, and products must stay finite.


@dataclass(frozen=True, eq=False)
class Cells:
    """A response's values, in which a row that takes no part has a stand-in."""

    values: np.ndarray
    amounts: Cellwise  # Exposures or trials.

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Counts repeat, so gamma functions are taken of the distinct ones, which these codes spread."""
        return np.unique(self.values, return_inverse=True)

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.values[rows], np.broadcast_to(self.amounts, self.values.shape)[rows])


class Derivatives(NamedTuple):
    """For each cell: the log density without the family's `log_base`, and its derivatives."""

    log_density: np.ndarray
    slope: np.ndarray  # In the linear predictor.
    curvature: Cellwise  # Minus the second derivative, or its expectation.
    dispersion_slope: Cellwise = 0.0
    dispersion_curvature: Cellwise = 0.0


class Law(ABC):
    """`eta` is (R, K, rows), and `dispersion` (R, K, 1)."""

    link: ClassVar[str] = "log mean"
    dispersion: ClassVar[str | None] = None  # The parameter's name.
    limits: ClassVar[tuple[float, float]] = 1e-300, np.inf  # Of the dispersion.

    @abstractmethod
    def derivatives(self, cells: Cells, eta: np.ndarray, dispersion: np.ndarray) -> Derivatives: ...

    @abstractmethod
    def distribution(self, amounts: Cellwise, eta: np.ndarray, dispersion: np.ndarray) -> Distribution: ...

    def first_guess(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The linear predictor and the dispersion, from the moments of the values for each amount."""
        return np.log(np.maximum(means, 1e-100)), np.full_like(means, FIRST_SIZE)

    def moments(
        self, amounts: Cellwise, eta: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance."""
        kind, arguments = self.distribution(amounts, eta, dispersion)
        with np.errstate(all="ignore"):
            means, variances = kind.stats(**arguments, moments="mv")
        return np.nan_to_num(means), np.nan_to_num(variances)

    def draw(
        self, amounts: Cellwise, eta: np.ndarray, dispersion: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        kind, arguments = self.distribution(amounts, eta, dispersion)
        return np.asarray(kind.rvs(**arguments, size=eta.shape, random_state=rng), float)


class PoissonLaw(Law):
    link = "log rate"

    def derivatives(self, cells: Cells, eta: np.ndarray, dispersion: np.ndarray) -> Derivatives:
        means = _means(cells.amounts, eta)
        log_density = cells.values * eta
        log_density -= means
        return Derivatives(log_density, cells.values - means, means)

    def distribution(self, amounts: Cellwise, eta: np.ndarray, dispersion: np.ndarray) -> Distribution:
        return stats.poisson, {"mu": np.minimum(_means(amounts, eta), 1e15)}


class NegativeBinomialLaw(Law):
    link, dispersion, limits = "log rate", "sizes", (1e-6, LARGEST_SIZE)

    def derivatives(self, cells: Cells, eta: np.ndarray, dispersion: np.ndarray) -> Derivatives:
        counts, (levels, codes), size = cells.values, cells.distinct, dispersion
        means = _means(cells.amounts, eta)
        log_excess, damping = np.log1p(means / size), size / (size + means)
        ways = gammaln(levels + size) - gammaln(size) - levels * np.log(size)
        slope = (counts - means) * damping
        first = (
            (size * (digamma(levels + size) - digamma(size))).take(codes, axis=-1) - size * log_excess - slope
        )
        second = (size**2 * (zeta(2, levels + size) - zeta(2, size))).take(codes, axis=-1)
        return Derivatives(
            ways.take(codes, axis=-1) + counts * eta - (counts + size) * log_excess,
            slope,
            means * (1 + counts / size) * damping**2,
            first,
            -(second + (means + slope) * damping + first),  # Only its sum is kept from being negative.
        )

    def distribution(self, amounts: Cellwise, eta: np.ndarray, dispersion: np.ndarray) -> Distribution:
        means = np.minimum(_means(amounts, eta), 1e12)
        return stats.nbinom, {"n": dispersion, "p": dispersion / (dispersion + means)}


class BinomialLaw(Law):
    link = "log odds"

    def derivatives(self, cells: Cells, eta: np.ndarray, dispersion: np.ndarray) -> Derivatives:
        odds = np.exp(-np.abs(eta))  # Of the rarer outcome, which keeps its digits.
        likelier = 1 / (1 + odds)
        chances = np.where(eta > 0, likelier, odds * likelier)
        log_density = cells.values * eta - cells.amounts * (np.maximum(eta, 0) + np.log1p(odds))
        return Derivatives(
            log_density, cells.values - cells.amounts * chances, cells.amounts * odds * likelier**2
        )

    def distribution(self, amounts: Cellwise, eta: np.ndarray, dispersion: np.ndarray) -> Distribution:
        return stats.binom, {"n": np.asarray(amounts, np.int64), "p": expit(eta)}

    def first_guess(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return logit(means.clip(1e-6, 1 - 1e-6)), np.ones_like(means)


class ExponentialLaw(Law):
    def derivatives(self, cells: Cells, eta: np.ndarray, dispersion: np.ndarray) -> Derivatives:
        ratios = _means(cells.values, -eta)
        # Halfway to its expectation, the curvature does not vanish at a value near 0.
        return Derivatives(-eta - ratios, ratios - 1, (1 + ratios) / 2)

    def distribution(self, amounts: Cellwise, eta: np.ndarray, dispersion: np.ndarray) -> Distribution:
        return stats.expon, {"scale": _means(1.0, eta)}


class GammaLaw(ExponentialLaw):
    dispersion, limits = "shapes", (1e-6, LARGEST_SHAPE)

    def derivatives(self, cells: Cells, eta: np.ndarray, dispersion: np.ndarray) -> Derivatives:
        shape, logs, unit = dispersion, np.log(cells.values), super().derivatives(cells, eta, dispersion)
        kernel = logs + unit.log_density + np.log(shape)
        return Derivatives(
            shape * kernel - gammaln(shape) - logs,
            shape * unit.slope,
            shape * unit.curvature,
            shape * (kernel + 1 - digamma(shape)),
            shape * (shape * zeta(2, shape) - 1),
        )

    def distribution(self, amounts: Cellwise, eta: np.ndarray, dispersion: np.ndarray) -> Distribution:
        return stats.gamma, {"a": dispersion, "scale": _means(1.0, eta) / dispersion}

    def first_guess(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.log(means), (means**2 / variances).clip(0.1, 100)


class NormalLaw(Law):
    """For censored columns. The others have an M-step in closed form."""

    link, dispersion = "mean", "covariances"

    def derivatives(self, cells: Cells, eta: np.ndarray, dispersion: np.ndarray) -> Derivatives:
        slope = (cells.values - eta) / dispersion
        squares = slope * (cells.values - eta)
        return Derivatives(
            -(squares + np.log(2 * np.pi * dispersion)) / 2, slope, 1 / dispersion, (squares - 1) / 2, 0.5
        )

    def distribution(self, amounts: Cellwise, eta: np.ndarray, dispersion: np.ndarray) -> Distribution:
        return stats.norm, {"loc": eta, "scale": np.sqrt(dispersion)}

    def first_guess(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return means, variances


class LognormalLaw(NormalLaw):
    link = "mean log"

    def derivatives(self, cells: Cells, eta: np.ndarray, dispersion: np.ndarray) -> Derivatives:
        return super().derivatives(Cells(np.log(cells.values), 1.0), eta, dispersion)

    def distribution(self, amounts: Cellwise, eta: np.ndarray, dispersion: np.ndarray) -> Distribution:
        return stats.lognorm, {"s": np.sqrt(dispersion), "scale": _means(1.0, eta)}

    def first_guess(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dispersion = np.log1p(variances / means**2)
        return np.log(means) - dispersion / 2, dispersion


#: By the plain family's name.
LAWS: dict[str, Law] = {
    "poisson": PoissonLaw(),
    "negative_binomial": NegativeBinomialLaw(),
    "binomial": BinomialLaw(),
    "bernoulli": BinomialLaw(),
    "hurdle": BinomialLaw(),
    "exponential": ExponentialLaw(),
    "gamma": GammaLaw(),
    "gaussian": NormalLaw(),
    "lognormal": LognormalLaw(),
}


def _means(amounts: Cellwise, logs: np.ndarray) -> np.ndarray:
    means = np.minimum(logs, _LARGEST_LOG)
    np.exp(means, out=means)
    return means if isinstance(amounts, float) and amounts == 1 else means * amounts
