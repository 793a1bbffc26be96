"""Directions, and times of day or of the year."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Self

import numpy as np
from scipy.special import i0e, i1e

from latentia.backends.features import Feature, cosine, observed
from latentia.core.archive import Document
from latentia.core.arguments import learnt, stored
from latentia.core.block import Block
from latentia.core.domains import Domain, above, non_negative
from latentia.core.errors import InputError
from latentia.core.section import Section
from latentia.core.trees import ArrayTree
from latentia.families.base import Marginal
from latentia.families.capabilities import Continuous, RowsNeeded
from latentia.families.columns import Columns
from latentia.families.linear import LinearFamily, halves
from latentia.families.resolution import Resolution

_LARGEST_CONCENTRATION = 1e8  # Beyond this, rounding swamps the resultant's shortfall from 1.
_MOST_RADIANS, _MOST_HOURS, _MOST_DEGREES = 6.3, 24, 360


@dataclass(frozen=True)
class Directions:
    directions: np.ndarray  # (R, K, C), in the data's units
    concentrations: np.ndarray


@stored
@dataclass(frozen=True, eq=False)
class VonMises(LinearFamily[Directions], Continuous[Directions, np.ndarray]):
    """Independent angles, on which the largest value is next to the smallest.

    The parameters are `directions`, in the data's units, and `concentrations`, of shape (n_components,
    n_columns). The only prior is "auto".

    Parameters
    ----------
    period : float, optional
        A full turn, such as 24 for hours. By default, values up to 2 pi are radians, and those that pass 24
        but not 360 are degrees.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import VonMises
    >>> latentia.Mixture(1, VonMises(period=360)).fit([[350], [10], [30]]).directions_.round().tolist()
    [[10.0]]
    """

    name = "von_mises"
    parameter_type = Directions

    period: float | None = None
    _: KW_ONLY
    periods: np.ndarray = learnt()
    lowest: np.ndarray = learnt()  # Where each column's turn begins: at 0, or half a turn before.
    resolution: Resolution = learnt()

    def __post_init__(self) -> None:
        if self.period is not None and not (isinstance(self.period, Real) and 0 < self.period < np.inf):
            raise InputError(f"A von Mises family's period must be a number above 0, not {self.period!r}")

    def bind(self, columns: Columns, pool: Block) -> Self:
        values = pool.columns(columns.index)
        largest = np.fmax.reduce(np.abs(values), axis=1, initial=0)
        periods = np.array(
            [self.period or _period_of(*pair) for pair in zip(columns.names, largest, strict=True)], float
        )
        lowest = np.where((values < 0).any(axis=1), -periods / 2, 0)
        measured = replace(
            self, periods=periods, lowest=lowest, resolution=Resolution.of(values, pool.row_weights)
        )
        return LinearFamily.bind(measured, columns, pool)

    def calibration(self) -> Document:
        return super().calibration() | {
            "periods": self.periods,
            "lowest": self.lowest,
            "resolution": self.resolution.saved(),
        }

    def calibrated(self, calibration: Section) -> Self:
        size = len(self.columns)
        measured = replace(
            self,
            periods=calibration.array("periods", above(0, (size,))),
            lowest=calibration.array("lowest", Domain((size,))),
            resolution=Resolution.restored(calibration.section("resolution"), size),
        )
        return LinearFamily.calibrated(measured, calibration)

    def features(self) -> list[Feature]:
        pairs = list(zip(self.columns.index, self.periods, strict=True))
        cosines = [cosine(c, 0, 2 * np.pi / period) for c, period in pairs]
        sines = [cosine(c, period / 4, 2 * np.pi / period) for c, period in pairs]
        return [*map(observed, self.columns.index), *cosines, *sines]

    def coefficients(self, parameters: Directions) -> np.ndarray:
        angles, kappas = parameters.directions * self._to_radians, parameters.concentrations
        constant = -np.log(self.periods * i0e(kappas)) - kappas
        return np.concatenate([constant, kappas * np.cos(angles), kappas * np.sin(angles)], axis=-1)

    def non_negative(self, statistics: np.ndarray) -> np.ndarray:
        return np.arange(statistics.shape[-1]) < len(self.columns)

    def estimate(self, sums: np.ndarray, previous: Directions | None) -> Directions:
        count, cosines, sines = halves(sums, 3)
        directions = self._held(
            "directions", self._wrapped(np.arctan2(sines / count, cosines / count)), previous
        )
        angles = directions * self._to_radians
        resultant = np.clip((cosines * np.cos(angles) + sines * np.sin(angles)) / count, 1e-12, 1 - 1e-12)
        kappas = np.minimum(_concentration(resultant), self._largest)
        return Directions(directions, self._held("concentrations", kappas, previous))

    def domains(self, parameters: Directions, n_components: int) -> dict[str, Domain]:
        shape = (n_components, len(self.columns))
        return {"directions": Domain(shape), "concentrations": non_negative(shape)}

    def marginals(self, parameters: Directions, n_components: int) -> list[Marginal]:
        """The circular mean, and the angular deviation."""
        deviations = np.sqrt(2 - 2 * _resultant(parameters.concentrations)) / self._to_radians
        return [
            Marginal(*line)
            for line in zip(self.columns.names, parameters.directions.T, deviations.T, strict=True)
        ]

    def draw(
        self, parameters: Directions, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        angles = parameters.directions[components] * self._to_radians
        return self._wrapped(rng.vonmises(angles, parameters.concentrations[components])).T

    def impute(self, parameters: Directions, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        means = _resultant(parameters.concentrations) * np.exp(1j * parameters.directions * self._to_radians)
        return self._wrapped(np.angle(responsibilities.T @ means)).T

    def expected(
        self, parameters: Directions, block: Block, column: int, responsibilities: np.ndarray
    ) -> np.ndarray:
        """The circular mean."""
        return self.impute(parameters, block, responsibilities)[[column]]

    def embed(self, block: Block) -> np.ndarray:
        angles = block.columns(self.columns.index) * self._to_radians[:, None]
        return np.nan_to_num(np.sqrt(2) * np.vstack([np.cos(angles), np.sin(angles)]))

    def standardize(self, parameters: Directions) -> ArrayTree:
        angles = parameters.directions * self._to_radians
        return np.cos(angles), np.sin(angles), np.log1p(parameters.concentrations)

    def at_floor(self, parameters: Directions) -> np.ndarray:
        return ((parameters.concentrations >= 0.999 * self._largest) & ~self.resolution.coarse).any(axis=-1)

    def rows_needed(self) -> RowsNeeded:
        return RowsNeeded(1.5, 2.95)

    def _wrapped(self, angles: np.ndarray) -> np.ndarray:
        """From radians (..., C) to the data's own turn."""
        return (angles / self._to_radians - self.lowest) % self.periods + self.lowest

    @property
    def _to_radians(self) -> np.ndarray:
        return 2 * np.pi / self.periods

    @property
    def _largest(self) -> np.ndarray:
        """The concentration at which the spread is half a step."""
        return 1 / np.maximum((self.resolution.step / 2 * self._to_radians) ** 2, 1 / _LARGEST_CONCENTRATION)


def _period_of(name: str, largest: float) -> float:
    if largest <= _MOST_RADIANS:
        return 2 * np.pi
    if _MOST_HOURS < largest <= _MOST_DEGREES:
        return _MOST_DEGREES
    raise InputError(
        f"Column {name!r} goes up to {largest:g}, so it is neither clearly in radians nor in degrees. "
        "Give its full turn, as in VonMises(period=24)"
    )


def _resultant(concentrations: np.ndarray) -> np.ndarray:
    return i1e(concentrations) / i0e(concentrations)


def _concentration(resultant: np.ndarray) -> np.ndarray:
    kappa = resultant * (2 - resultant**2) / (1 - resultant**2)  # Banerjee and others' guess, good to 7%.
    for _ in range(4):  # Newton's method. For large values the guess is better than its differences.
        found = _resultant(kappa)
        kappa = np.where(kappa < 1e5, kappa - (found - resultant) / (1 - found**2 - found / kappa), kappa)
    return kappa
