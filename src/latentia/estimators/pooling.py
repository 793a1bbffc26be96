"""Rubin's rules, for estimates made on several completed tables."""

from __future__ import annotations  # help() then shows the types' short names.

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from latentia.core.documentation import documented
from latentia.core.errors import InputError


class Pooled(NamedTuple):
    """What `pool` found. Each array has the shape of one table's estimate.

    Attributes
    ----------
    estimate, standard_error : ndarray
        The mean of the estimates, and its error within and between the tables.
    low, high : ndarray
        The ends of the interval.
    degrees_of_freedom : ndarray
        Of the t distribution behind the interval.
    missing_share : ndarray
        The share of the variance that is due to the missing cells.

    Examples
    --------
    >>> import latentia
    >>> pooled = latentia.pool([41.0, 42.0, 43.0], [4.0, 4.0, 4.0])
    >>> print(f"{pooled.low:.1f} to {pooled.high:.1f}, {pooled.missing_share:.0%} from the blanks")
    37.3 to 46.7, 25% from the blanks
    """

    estimate: np.ndarray
    standard_error: np.ndarray
    low: np.ndarray
    high: np.ndarray
    degrees_of_freedom: np.ndarray
    missing_share: np.ndarray


@documented()
def pool(
    estimates: ArrayLike, variances: ArrayLike, *, level: float = 0.95, complete_freedom: float = np.inf
) -> Pooled:
    """Combine the analyses of several completed tables by Rubin's rules.

    Parameters
    ----------
    estimates : array of shape (n_tables, ...)
        What each table gave. There must be at least two tables.
    variances : array of shape (n_tables, ...)
        The squares of their standard errors.
    level : float
        The interval's coverage.
    complete_freedom : float
        The analysis's degrees of freedom without missing cells. On small tables it brings in Barnard and
        Rubin's correction.

    Returns
    -------
    Pooled
        `estimate`, `standard_error`, `low`, `high`, `degrees_of_freedom` and `missing_share`.

    Examples
    --------
    >>> import latentia
    >>> pooled = latentia.pool([41.0, 42.0, 43.0], [4.0, 4.0, 4.0])
    >>> print(f"{pooled.estimate:.1f} +/- {pooled.standard_error:.2f}")
    42.0 +/- 2.31
    """
    estimates, variances = np.asarray(estimates, float), np.asarray(variances, float)
    if (
        estimates.shape != variances.shape
        or estimates.ndim < 1
        or len(estimates) < 2
        or (variances < 0).any()
    ):
        raise InputError(
            "Pooling needs an estimate and a variance, not negative, from each of at least two tables"
        )
    n_tables, estimate = len(estimates), estimates.mean(axis=0)
    between = (1 + 1 / n_tables) * estimates.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    share = between / np.maximum(total, 1e-300)
    observed = (
        (complete_freedom + 1) / (complete_freedom + 3) * complete_freedom * (1 - share)
        if complete_freedom < np.inf
        else 1e300
    )
    freedom = 1 / (share**2 / (n_tables - 1) + 1 / np.maximum(observed, 1e-9))
    margin = stdtrit(np.minimum(freedom, 1e9), tails(level)[1]) * np.sqrt(total)
    return Pooled(estimate, np.sqrt(total), estimate - margin, estimate + margin, freedom, share)


def tails(level: float) -> tuple[float, float]:
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}")
    return (1 - level) / 2, (1 + level) / 2
