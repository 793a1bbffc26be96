"""Whether automatic columns wander, so that their changes are to be modelled, or may need lags."""

from dataclasses import replace

import numpy as np

from latentia.core.block import steps_within
from latentia.families.regression.registry import kind_for
from latentia.fitting.automatic.columns import LEAST_GAIN, Cells, automatic
from latentia.fitting.automatic.responses import for_regression
from latentia.fitting.automatic.rivals import Rival
from latentia.inputs.fields import DIFFERENCES, RETURNS
from latentia.inputs.layout import Plan

# Wandering
_HORIZON, _FEWEST_MOVES = 8, 30
_SPREADING = (
    1.8  # A move over the horizon against one step: 2.83 for a random walk, 1 for noise around levels.
)
_UNIT_ROOT = -3.4  # Dickey and Fuller's statistic is lower in 1% of random walks.
# Lags
_MOST_LAGS, _MOST_TERMS = 12, 24
_ROWS_FOR_TERM, _STEPS_FOR_LAG = 10, 5
_STRETCH = 25  # Steps over which an autocorrelation is taken, since regimes' own may cancel in the whole.
_SURE = 4.0  # Standard errors.


def wandering(plan: Plan, cells: Cells, bounds: np.ndarray) -> dict[int, str]:
    """By place, the kind of change that suits each column with no level to return to."""
    steps, found = steps_within(bounds), {}
    rows = np.flatnonzero(steps >= _HORIZON)
    for place in automatic(plan, "gaussian"):
        values = cells.by_place[place]
        now, before, earlier = seen = np.array([values[rows - lag] for lag in (0, 1, _HORIZON)])
        now, before, earlier = seen[:, ~np.isnan(seen).any(axis=0)]
        if len(now) < _FEWEST_MOVES or not (now != before).any():
            continue
        is_relative = np.nanmin(values) > 0 and _is_proportional(now, before)
        if is_relative:
            now, before, earlier = np.log([now, before, earlier])
        if _spreads(now - before, now - earlier) and _dickey_fuller(now, before) > _UNIT_ROOT:
            found[place] = RETURNS if is_relative else DIFFERENCES
    return found


def rival_lags(plan: Plan, cells: Cells, bounds: np.ndarray) -> list[Rival]:
    """One lag, and as many as one state would want. None where the columns do not follow their past."""
    places = automatic(plan, "gaussian", "poisson", "negative_binomial")
    plain, scaled = for_regression(plan), for_regression(plan, keeps_scales=True)
    n_terms = sum(max(len(own.levels or ()) - 1, 1) for own in plain.choices.values())
    n_rows = len(cells.weights)
    most = min(
        _MOST_LAGS,
        _MOST_TERMS // n_terms,
        n_rows // (len(bounds) - 1) // _STEPS_FOR_LAG,
        n_rows // (_ROWS_FOR_TERM * n_terms),
    )
    if not (places and most and all(kind_for(own.recoding.family) for own in plain.choices.values())):
        return []
    values = _centred(cells.of(places))
    order = _order(values, bounds, most)
    if not (order or _follows_in_stretches(values)):
        return []
    return [
        Rival(replace(own, conditions=replace(own.conditions, lags=lags)), LEAST_GAIN)
        for own in ([plain] if plain.is_like(scaled) else [plain, scaled])
        for lags in sorted({1, max(order, 1)})
    ]


def _is_proportional(now: np.ndarray, before: np.ndarray) -> bool:
    """Whether Laplace errors fit the log returns better than the differences."""
    differences, returns = (
        np.abs(own - np.median(own)).mean() + 1e-300 for own in (now - before, np.log(now / before))
    )
    return bool(np.log(returns) + np.log(now).mean() < np.log(differences))


def _spreads(over_one: np.ndarray, over_many: np.ndarray) -> bool:
    """By a quantile, which the few jumps between levels do not reach."""
    share = 0.5 if np.mean(over_one == 0) < 0.3 else 0.75
    one, many = np.quantile(np.abs([over_one, over_many]), share, axis=1)
    return bool(many > _SPREADING * one > 0)


def _dickey_fuller(now: np.ndarray, before: np.ndarray) -> float:
    """The t statistic of the pull toward the mean."""
    moves, levels = now - before - np.mean(now - before), before - before.mean()
    correlation = moves @ levels / (np.linalg.norm(moves) * np.linalg.norm(levels) + 1e-300)
    return float(correlation * np.sqrt(len(now) / max(1 - correlation**2, 1e-12)))


def _centred(values: np.ndarray) -> np.ndarray:
    """Without units, with far values drawn in, and with 0 for blanks."""
    low, middle, high = np.nanquantile(values, [0.005, 0.5, 0.995], axis=1, keepdims=True)
    values = np.nan_to_num(np.clip(values, low, high) - middle)
    values -= values.mean(axis=1, keepdims=True)
    return values / (values.std(axis=1, keepdims=True) + 1e-300)


def _order(values: np.ndarray, bounds: np.ndarray, most: int) -> int:
    """Of the vector autoregression with the best BIC, once each lag has paid a least gain."""
    rows, size = np.flatnonzero(steps_within(bounds) >= most), len(values)
    stacked = np.vstack([values[:, rows - lag] for lag in [*range(1, most + 1), 0]])
    # In a Cholesky factor, each lag's columns hold what it explains beyond the earlier lags.
    parts = np.linalg.cholesky(np.cov(stacked).reshape(len(stacked), -1) + 1e-9 * np.eye(len(stacked)))[
        -size:
    ]
    cost = size * size * np.log(len(rows)) / len(rows) + LEAST_GAIN / 2
    left = (parts[:, lags * size :] for lags in range(most + 1))
    return int(np.argmin([np.linalg.slogdet(own @ own.T)[1] + lags * cost for lags, own in enumerate(left)]))


def _follows_in_stretches(values: np.ndarray) -> bool:
    """Whether neighbours' signs agree, or disagree, in stretches more than chance would have them."""
    agreements = np.sign(values[:, 1:] * values[:, :-1])
    count = agreements.shape[1] // _STRETCH
    if count < 4:
        return False
    stretches = agreements[:, : count * _STRETCH].reshape(len(values), count, _STRETCH)
    ratios = _STRETCH * stretches.mean(axis=-1).var(axis=-1) / (agreements.var(axis=-1) + 1e-9)
    return bool((ratios > 1 + _SURE * np.sqrt(2 / count)).any())
