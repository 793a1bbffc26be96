"""Priors for MAP-EM."""

from __future__ import annotations  # help() then shows the types' short names.

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.arguments import stored
from latentia.core.domains import as_numbers
from latentia.core.errors import InputError


@stored
@dataclass(frozen=True)
class Dirichlet:
    """A prior for weights, transitions and discrete probabilities.

    For yes/no columns it is Beta(no, yes).

    Parameters
    ----------
    concentration : float or array, default=2.0
        One number, or one for each outcome, from 1 up. Each adds itself less 1 to its outcome's count.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Dirichlet
    >>> model = latentia.Mixture(1, "bernoulli", prior={"bernoulli": Dirichlet(2)}).fit([[1], [1], [0]])
    >>> model.probabilities_.round(2).tolist()
    [[0.6]]
    """

    concentration: ArrayLike = 2.0

    def pseudo_counts(self, shape: tuple[int, ...]) -> np.ndarray:
        counts = fitted_to(self.concentration, shape, "The Dirichlet concentration") - 1
        if (counts < 0).any():
            raise InputError("A Dirichlet concentration below 1 has no mode for MAP-EM to find")
        return counts


@stored
@dataclass(frozen=True)
class GammaPrior:
    """A prior for Poisson and exponential rates.

    It is worth `shape` - 1 events in an exposure, or a waiting time, of `rate`.

    Parameters
    ----------
    shape : float, default=2.0
        From 1 up.
    rate : float, default=1.0
        From 0 up.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import GammaPrior
    >>> model = latentia.Mixture(1, "poisson", prior=GammaPrior(2, 1)).fit([[1], [2], [6]])
    >>> model.rates_.round(2).tolist()
    [[2.5]]
    """

    shape: float = 2.0
    rate: float = 1.0

    def __post_init__(self) -> None:
        if not (self.shape >= 1 and self.rate >= 0):
            raise InputError("A gamma prior needs shape >= 1 and rate >= 0, or it has no mode")


@stored
@dataclass(frozen=True)
class NormalInverseWishart:
    """A prior for Gaussian means and covariances.

    What is left as None is scaled to the data.

    Parameters
    ----------
    mean : array of shape (n_columns,), optional
        What the means are drawn towards. By default, the data's mean.
    mean_precision : float, default=0.01
        How many rows the prior mean is worth.
    scale : float, or array of shape (n_columns,) or (n_columns, n_columns), optional
        The inverse Wishart's scale matrix, its diagonal, or one number. By default, the data's variances
        over n_components ** (2 / n_columns).
    degrees_of_freedom : float, optional
        Above 0. By default, n_columns + 2.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import NormalInverseWishart
    >>> prior = NormalInverseWishart(mean=[0], mean_precision=3)
    >>> model = latentia.Mixture(1, "gaussian", prior=prior).fit([[1.0], [2.0], [6.0]])
    >>> model.means_.round(2).tolist()
    [[1.5]]
    """

    mean: ArrayLike | None = None
    mean_precision: float = 0.01
    scale: ArrayLike | None = None
    degrees_of_freedom: float | None = None


@stored
@dataclass(frozen=True)
class CoefficientPrior:
    """A normal prior around 0 for the slopes on predictors and covariates. Intercepts have none.

    Parameters
    ----------
    scale : float, default=2.5
        Its standard deviation, on the link's scale, for a level or for one standard deviation of a number.
        For a Gaussian response it is in units of the residuals' standard deviation.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import CoefficientPrior
    >>> separated = [[0, 1.0], [0, 2.0], [1, 3.0], [1, 4.0]]
    >>> model = latentia.Mixture(1, "bernoulli", predictors=[1], prior=CoefficientPrior()).fit(separated)
    >>> model.coefficients_.round(1).tolist()
    [[[-5.1, 2.0]]]
    """

    scale: float = 2.5

    def __post_init__(self) -> None:
        if not 1e-100 < self.scale < np.inf:
            raise InputError(f"A coefficient prior's scale must be finite and above 0, not {self.scale!r}")

    @property
    def precision(self) -> float:
        """The inverse of the variance."""
        return self.scale**-2


def fitted_to(values: ArrayLike, shape: tuple[int, ...], what: str) -> np.ndarray:
    """A user's numbers as a finite array of the given shape."""
    array = as_numbers(values, what)
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite")
    try:
        return np.broadcast_to(array, shape).copy()
    except ValueError:
        raise InputError(f"{what} should have the shape {shape}, not {array.shape}") from None
