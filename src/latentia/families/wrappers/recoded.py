"""Families that come down to another, once their column is recoded as a block is made.

A hurdle's column becomes an indicator of its point, and the other values. Those are missing at the point,
so they can stay in a block of correlated columns, as can a column on a log-like scale.
"""

from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np

from latentia.core.arguments import options_of, stored
from latentia.core.domains import Domain, chances
from latentia.core.errors import InputError
from latentia.core.levels import Level
from latentia.families.base import AnyFamily, Marginal
from latentia.families.binomial import Bernoulli
from latentia.families.capabilities import Counting, Discrete, Structured
from latentia.families.columns import Scale
from latentia.families.custom import CustomFamily
from latentia.families.gaussian.factor import FactorGaussian
from latentia.families.ordinal import Ordinal
from latentia.families.registry import REGISTRY, FamilyOrName, named_family
from latentia.families.wrappers.counts import AdjustedCounts, Truncated


class Recoding(NamedTuple):
    family: AnyFamily  # Of the values that are at no point.
    points: tuple[float, ...] = ()
    scale: Scale | None = None

    @property
    def title(self) -> str:
        title = "log_like" if self.scale else self.family.title
        return f"hurdle {title}" if self.points else title

    def as_argument(self, levels: tuple[Level, ...] | None) -> "OneFamily":
        """What a user would write for it, on a column with these levels."""
        family, has_words = self.family, any(isinstance(level, str) for level in levels or ())
        if isinstance(family, Ordinal):
            return Ordinal(list(levels or ())) if has_words else "ordinal"
        if isinstance(family, Bernoulli):
            return "bernoulli" if has_words or levels in (None, (False, True)) else Bernoulli(levels)
        inner = family.inner if isinstance(family, Truncated) else family
        plain: OneFamily = LogLike(*self.scale) if self.scale else as_written(inner)
        for point in self.points[::-1]:
            plain = Hurdle(plain, point)
        return plain


@stored
@dataclass(frozen=True)
class LogLike:
    """A skewed column, whose asinh((x - origin) / unit) is normal, jointly with the Gaussian columns.

    A few units from the origin that is a logarithm, but no value is impossible. `means` and `covariances`
    are on this scale. Summaries, samples and likelihoods are in the data's own units.

    Parameters
    ----------
    origin : float, default=0.0
        Below the values for a long tail to the right, above them for one to the left, or among them for both.
    unit : float, default=1.0
        Above 0. Within this distance of the origin, the scale is straight.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import LogLike
    >>> latentia.Mixture(1, LogLike(unit=2)).fit([[10.0], [100.0], [1000.0]]).means_.round(1).tolist()
    [[4.6]]
    """

    origin: float = 0.0
    unit: float = 1.0

    def __post_init__(self) -> None:
        if not (_is_finite(self.origin) and _is_finite(self.unit) and self.unit > 0):
            raise InputError(
                f"LogLike needs a finite origin and a unit above 0, not {self.origin!r} and {self.unit!r}"
            )


@stored
@dataclass(frozen=True)
class Hurdle:
    """A point mass, and a family for the other values. For counts, that family is truncated at the point.

    The parameters are the family's, and `point_masses`, the chance of the point, of shape (n_components,
    n_columns). The prior is the family's, and for "hurdle" `Dirichlet([other, point])`.

    Parameters
    ----------
    family : str or Family
        For numbers of any kind. Another `Hurdle` gives a second point.
    at : float, default=0.0
        The point.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Hurdle
    >>> model = latentia.Mixture(1, Hurdle("exponential")).fit([[0.0], [0.0], [0.0], [1.5], [2.5]])
    >>> model.point_masses_.round(2).tolist(), model.rates_.round(2).tolist()
    ([[0.6]], [[0.5]])
    """

    family: "OneFamily"
    at: float = 0.0

    def __post_init__(self) -> None:
        if not _is_finite(self.at):
            raise InputError(f"A hurdle must be at a finite number, not {self.at!r}")
        recoding_of(self)


OneFamily: TypeAlias = FamilyOrName | Hurdle | LogLike


def recoding_of(family: object) -> Recoding:
    if isinstance(family, LogLike):
        return Recoding(named_family("gaussian"), scale=Scale(float(family.origin), float(family.unit)))
    if not isinstance(family, Hurdle):
        return Recoding(named_family(family))
    rest, at = recoding_of(family.family), float(family.at)
    if at in rest.points:
        raise InputError(f"There are two hurdles at {at:g}")
    if isinstance(rest.family, Counting) and not isinstance(rest.family, Bernoulli):
        if at < 0 or not at.is_integer():
            raise InputError(f"A hurdle among counts must be at a count, not {at:g}")
        return Recoding(Truncated(rest.family, at), (at,))
    if isinstance(rest.family, Discrete | AdjustedCounts):
        raise InputError(
            f"A hurdle is for measurements, or is the only one among counts. It cannot hold {rest.title}"
        )
    return rest._replace(points=(at, *rest.points))


def as_written(family: AnyFamily) -> FamilyOrName:
    """Without what a fit has added, and by name where that says it all."""
    if isinstance(family, CustomFamily):
        return family
    if isinstance(family, FactorGaussian | PointMasses):
        return "gaussian" if isinstance(family, FactorGaussian) else "bernoulli"
    options = options_of(family)
    if isinstance(family, Structured) and family.inherits_structure:
        options |= {"covariance_type": None}
    is_default = REGISTRY.get(family.name) is type(family) and options == options_of(
        named_family(family.name)
    )
    return family.name if is_default else type(family)(**options)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Masses:
    point_masses: np.ndarray  # (R, K, C)

    @property
    def probabilities(self) -> np.ndarray:
        return self.point_masses


@stored
@dataclass(frozen=True, eq=False)
class PointMasses(Bernoulli):
    """The indicators of all hurdles' points."""

    name = "hurdle"
    parameter_type = Masses  # type: ignore[assignment]

    def estimate(self, sums: np.ndarray, previous: Masses | None) -> Masses:  # type: ignore[override]
        return Masses(self._held("point_masses", super().estimate(sums, None).probabilities, previous))  # type: ignore[arg-type]

    def lifted(self, previous: Masses, parameters: Masses, rows: np.ndarray) -> Masses:  # type: ignore[override]
        return Masses(super().lifted(previous, parameters, rows).probabilities)  # type: ignore[arg-type]

    def domains(self, parameters: object, n_components: int) -> dict[str, Domain]:
        return {"point_masses": chances((n_components, len(self.columns)))}


def with_points(marginals: list[Marginal], points: list[Marginal]) -> list[Marginal]:
    """Each hurdle's mean and deviation over all its values, and then the share at each point."""
    found = []
    for marginal in marginals:
        own = [point for point in points if point.column == marginal.column]
        means, variances = marginal.means, marginal.deviations**2
        for point in own[::-1]:  # The chance of each is among the rows at no earlier one.
            offsets, rest = means - np.float64(point.level), 1 - point.means
            means, variances = means - point.means * offsets, rest * (variances + point.means * offsets**2)
        found.append(marginal._replace(means=means, deviations=np.sqrt(variances)))
        left = np.ones_like(means)
        for point in own:
            shares = left * point.means
            found.append(point._replace(means=shares, deviations=np.sqrt(shares * (1 - shares))))
            left = left - shares
    return found


def _is_finite(number: object) -> bool:
    return isinstance(number, Real) and bool(np.isfinite(float(number)))
