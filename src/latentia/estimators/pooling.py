"""Rubin's rules, for estimates made on several completed tables."""

from __future__ import annotations  # help() then shows the types' short names.

from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple, Protocol, overload, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from latentia.core.documentation import documented
from latentia.core.domains import as_numbers
from latentia.core.errors import InputError, listing

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_FREEDOM = 1e9  # Past this, Student's t is normal.
_COLUMNS = (
    "estimate", "standard_error", "p_value", "low", "high",
    "degrees_of_freedom", "missing_share", "fraction_missing_information",
)  # fmt: skip


@runtime_checkable
class Results(Protocol):
    """A fitted statsmodels model."""

    @property
    def params(self) -> ArrayLike: ...

    @property
    def bse(self) -> ArrayLike: ...


class Pooled(NamedTuple):
    """What `pool` found. Each array has the shape of one table's estimate.

    It also has a `p_value` and a `fraction_missing_information`.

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

    @property
    def p_value(self) -> np.ndarray:
        """Two-sided, against zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = np.abs(self.estimate) / self.standard_error
        return np.asarray(2 * stdtr(np.minimum(self.degrees_of_freedom, _MOST_FREEDOM), -statistic))[()]

    @property
    def fraction_missing_information(self) -> np.ndarray:
        """`missing_share`, allowing for the number of tables."""
        return self.missing_share + (1 - self.missing_share) * 2 / (self.degrees_of_freedom + 3)


@overload
def pool(
    estimates: Iterable[Results], *, level: float = ..., complete_freedom: float | None = ...
) -> DataFrame: ...


@overload
def pool(
    estimates: ArrayLike, variances: ArrayLike, *, level: float = ..., complete_freedom: float | None = ...
) -> Pooled: ...


@documented()
def pool(
    estimates: Iterable[Results] | ArrayLike,
    variances: ArrayLike | None = None,
    *,
    level: float = 0.95,
    complete_freedom: float | None = None,
) -> DataFrame | Pooled:
    """Combine the analyses of several completed tables by Rubin's rules.

    Parameters
    ----------
    estimates : fitted statsmodels results, or array of shape (n_tables, ...)
        What each table gave. There must be at least two tables.
    variances : array of shape (n_tables, ...)
        With an array of estimates, the squares of their standard errors.
    level : float
        The interval's coverage.
    complete_freedom : float
        The analysis's degrees of freedom without missing cells. On small tables it brings in Barnard and
        Rubin's correction. By default it is the results' `df_resid`, and infinite for arrays.

    Returns
    -------
    pandas.DataFrame or Pooled
        For results, a row for each term. For arrays, an attribute of their shape in place of each column:
        `estimate`, `standard_error`, `p_value`, `low`, `high`, `degrees_of_freedom`, `missing_share` and
        `fraction_missing_information`.

    Examples
    --------
    >>> import latentia
    >>> pooled = latentia.pool([41.0, 42.0, 43.0], [4.0, 4.0, 4.0])
    >>> print(f"{pooled.estimate:.1f} +/- {pooled.standard_error:.2f}")
    42.0 +/- 2.31
    """
    if variances is not None:
        return _by_rubins_rules(estimates, variances, level, complete_freedom)
    results = list(estimates) if isinstance(estimates, Iterable) else []
    fits = [own for own in results if isinstance(own, Results)]
    if not fits or len(fits) < len(results):
        raise InputError("pool takes a list of fitted statsmodels results, or estimates and their variances")
    return _table(fits, level, complete_freedom)


def _table(results: list[Results], level: float, complete_freedom: float | None) -> DataFrame:
    import pandas as pd  # statsmodels brings it.

    def labelled(own: Results, values: ArrayLike) -> pd.Series:
        names = getattr(getattr(own, "model", None), "exog_names", None) or ()
        if isinstance(values, np.ndarray) and values.shape == (len(names),):
            return pd.Series(values, names)
        return pd.DataFrame(values).unstack() if np.ndim(values) > 1 else pd.Series(values)

    estimates = [labelled(own, own.params) for own in results]
    terms = estimates[0].index
    for number, own in enumerate(estimates):
        if not own.index.equals(terms):
            odd = own.index.symmetric_difference(terms).tolist() or own.index.tolist()
            raise InputError(
                f"Results 0 and {number} do not have the same terms: {listing(odd, 5)}. "
                "Fit one formula to every table"
            )
    if complete_freedom is None:
        complete_freedom = min(float(getattr(own, "df_resid", None) or np.inf) for own in results)
    variances = [labelled(own, own.bse) ** 2 for own in results]
    pooled = _by_rubins_rules(estimates, variances, level, complete_freedom)
    return pd.DataFrame({name: getattr(pooled, name) for name in _COLUMNS}, terms)


def _by_rubins_rules(
    given: object, given_variances: object, level: float, complete_freedom: float | None
) -> Pooled:
    estimates, variances = as_numbers(given, "estimates"), as_numbers(given_variances, "variances")
    if (
        estimates.shape != variances.shape
        or estimates.ndim < 1
        or len(estimates) < 2
        or (variances < 0).any()
    ):
        raise InputError(
            "Pooling needs an estimate and a variance, not negative, from each of at least two tables"
        )
    if not (is_finite := np.isfinite(estimates + variances).reshape(len(estimates), -1).all(axis=1)).all():
        raise InputError(
            f"The analysis of table {is_finite.argmin()} has an estimate or a variance that is not finite"
        )
    complete_freedom = np.inf if complete_freedom is None else complete_freedom
    if not complete_freedom > 0:
        raise InputError(f"complete_freedom must be above 0, not {complete_freedom!r}")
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
    margin = stdtrit(np.minimum(freedom, _MOST_FREEDOM), tails(level)[1]) * np.sqrt(total)
    return Pooled(estimate, np.sqrt(total), estimate - margin, estimate + margin, freedom, share)


def tails(level: float) -> tuple[float, float]:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, not {level!r}")
    return (1 - level) / 2, (1 + level) / 2
