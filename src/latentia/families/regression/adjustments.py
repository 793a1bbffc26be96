"""What censoring, truncation and extra zeros do to a law's derivatives."""

import numpy as np
from scipy import stats

from latentia.families.linear import FAINTEST_TAIL
from latentia.families.regression.laws import BinomialLaw, Cells, Derivatives, Law

_STEP = 1e-3  # Of a central difference, in one row's standard errors.
_LEAST_CURVATURE = 0.02  # Of the complete cell's. With less, a step would be longer than its parabola holds.
_LOGISTIC, _NOT_EXTRA, _NO_DISPERSION = BinomialLaw(), Cells(np.zeros(1), 1.0), np.ones(1)


def censored(
    law: Law, cells: Cells, eta: np.ndarray, dispersion: np.ndarray, sides: np.ndarray
) -> Derivatives:
    """`sides` is -1 where the real value is at most the cell, and 1 where it is at least that."""
    whole = np.array(np.broadcast_arrays(*law.derivatives(cells, eta, dispersion)))
    for side in (-1, 1):
        if len(rows := np.flatnonzero(sides == side)):
            tail = _tail(
                law, cells.take(rows), eta[..., rows], dispersion, side, Derivatives(*whole[..., rows])
            )
            whole[..., rows] = np.broadcast_arrays(*tail)
    return Derivatives(*whole)


def _tail(
    law: Law, cells: Cells, eta: np.ndarray, dispersion: np.ndarray, side: int, at_limits: Derivatives
) -> Derivatives:
    """By central differences, since the tails of gamma and Poisson have no derivatives in closed form."""
    step = _STEP / np.sqrt(at_limits.curvature + (law.link != "mean"))
    shifts = np.array([0, 1, -1, 0, 0])[: 5 if law.dispersion else 3, None, None, None]
    stretches = np.exp(_STEP * np.array([0, 0, 0, 1, -1]))[: len(shifts), None, None, None]
    kind, arguments = law.distribution(cells.amounts, eta + shifts * step, dispersion * stretches)
    limits = cells.values - (side > 0 and isinstance(kind, stats.rv_discrete))
    logs = (kind.logsf if side > 0 else kind.logcdf)(limits, **arguments)
    is_faint = ~np.isfinite(logs).all(axis=0)  # Such a value is taken to be at its limit.
    logs = np.where(is_faint, np.log(FAINTEST_TAIL), logs)
    here, above, below = logs[:3]
    return Derivatives(
        here,
        np.where(is_faint, at_limits.slope, (above - below) / (2 * step)),
        np.maximum((2 * here - above - below) / step**2, _LEAST_CURVATURE * at_limits.curvature),
        (logs[3] - logs[4]) / (2 * _STEP) if law.dispersion else 0.0,
        at_limits.dispersion_curvature,
    )


def truncated(law: Law, cells: Cells, eta: np.ndarray, dispersion: np.ndarray, point: Cells) -> Derivatives:
    """The count `point` cannot occur."""
    own, excluded = law.derivatives(cells, eta, dispersion), law.derivatives(point, eta, dispersion)
    log_chance = log_chance_of(law, point, eta, dispersion) if point.values.any() else excluded.log_density
    log_chance = np.minimum(log_chance, -1e-300)
    odds = 1 / np.expm1(np.minimum(-log_chance, 700))
    pull = odds * excluded.slope
    curvature = own.curvature + odds * excluded.curvature - pull * (pull + excluded.slope)
    dispersion_pull = odds * excluded.dispersion_slope
    return Derivatives(
        own.log_density - np.log(-np.expm1(log_chance)),
        own.slope + pull,
        np.maximum(curvature, _LEAST_CURVATURE * own.curvature),
        own.dispersion_slope + dispersion_pull,
        own.dispersion_curvature
        + odds * excluded.dispersion_curvature
        - dispersion_pull * (dispersion_pull + excluded.dispersion_slope),
    )


def inflated(own: Derivatives, is_zero: np.ndarray, log_odds: np.ndarray) -> tuple[Derivatives, Derivatives]:
    """With extra zeros, whose chance has these `log_odds`. The second derivatives are in those."""
    zeros = np.flatnonzero(is_zero)
    prior = _LOGISTIC.derivatives(_NOT_EXTRA, log_odds, _NO_DISPERSION)
    evidence = log_odds[..., zeros] - own.log_density[..., zeros]  # Of an extra zero, whose `log_base` is 0.
    log_drawn = _LOGISTIC.derivatives(_NOT_EXTRA, evidence, _NO_DISPERSION).log_density
    log_density, drawn = own.log_density + prior.log_density, np.ones_like(log_odds)
    log_density[..., zeros] -= log_drawn
    drawn[..., zeros] = np.exp(log_drawn)
    counts = Derivatives(log_density, *(drawn * derivative for derivative in own[1:]))
    return counts, Derivatives(log_density, 1 - drawn + prior.slope, prior.curvature)


def log_chance_of(law: Law, cells: Cells, eta: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    kind, arguments = law.distribution(cells.amounts, eta, dispersion)
    return kind.logpmf(cells.values, **arguments)
