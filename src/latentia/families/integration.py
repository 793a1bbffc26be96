"""The integral of a density, by importance sampling around rows that come from it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

_N_DRAWS = 40_000
_MOST_KNOTS = 21  # More follow a skewed column better, but their noise adds up over the columns.
_FREEDOM = 6  # Of the proposal's t distribution. Fewer reach heavier tails, at a cost in variance.
_LEAST_EFFECTIVE = 1000  # Draws. With fewer, most of the mass may have been missed.


class Mass(NamedTuple):
    inside: float  # Within each column's range among the rows, where the density surely applies.
    anywhere: float  # A formula may give nonsense outside its support, but that only adds to this.
    error: float  # The standard error of `inside`.
    is_reliable: bool


def integrate(
    log_density: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    is_discrete: np.ndarray,
    rng: np.random.Generator,
) -> Mass:
    """Over the columns of `rows` (rows, columns): a sum where `is_discrete`, and otherwise an integral.

    The proposal is a t distribution with the rows' rank correlations, mapped onto each column's quantiles.
    """
    # A count k stands for the interval around it, which turns its sum into an integral.
    spread = rows + is_discrete * rng.uniform(-0.5, 0.5, rows.shape)
    scores = stats.norm.ppf(stats.rankdata(spread, axis=0) / (len(rows) + 1))
    shape = _shrunk(np.atleast_2d(np.corrcoef(scores.T)), len(rows))
    proposal = stats.multivariate_t(shape=shape, df=max(_FREEDOM, 2 * len(shape)))
    drawn = proposal.rvs(_N_DRAWS, random_state=rng).reshape(_N_DRAWS, -1)
    n_knots = min(3 + int(np.sqrt(len(rows)) / len(shape) * 2), _MOST_KNOTS)
    mapped = [_mapped(z, own, n_knots) for z, own in zip(drawn.T, spread.T, strict=True)]
    unrounded = np.column_stack([values for values, _ in mapped])
    points = np.where(is_discrete, np.rint(unrounded), unrounded)
    with np.errstate(all="ignore"):
        log_ratios = (
            log_density(points) + sum(log_slopes for _, log_slopes in mapped) - proposal.logpdf(drawn)
        )
        ratios = np.nan_to_num(np.exp(np.minimum(log_ratios, 200)))
    inside = ratios * ((points >= rows.min(axis=0)) & (points <= rows.max(axis=0))).all(axis=1)
    is_reliable = inside.sum() ** 2 > _LEAST_EFFECTIVE * (inside**2).sum()
    return Mass(inside.mean(), ratios.mean(), inside.std() / np.sqrt(_N_DRAWS), bool(is_reliable))


def _shrunk(correlations: np.ndarray, n_rows: int) -> np.ndarray:
    """Toward independence, by the share of the correlations that sampling error would explain."""
    size = len(correlations)
    noise = size * (size - 1) / n_rows / max((correlations**2).sum() - size, 1e-12)
    share = np.clip(noise, 1e-3, 1)
    return (1 - share) * correlations + share * np.eye(size)


def _mapped(z: np.ndarray, column: np.ndarray, n_knots: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal scores as values of a column, by straight lines between its quantiles, and the log slopes."""
    knots = np.linspace(-1, 1, n_knots) * stats.norm.isf(0.5 / len(column))
    quantiles = np.quantile(column, stats.norm.cdf(knots))
    slopes = np.diff(quantiles) / np.diff(knots)
    piece = (np.searchsorted(knots, z) - 1).clip(0, len(slopes) - 1)
    with np.errstate(divide="ignore"):
        return quantiles[piece] + slopes[piece] * (z - knots[piece]), np.log(slopes[piece])
