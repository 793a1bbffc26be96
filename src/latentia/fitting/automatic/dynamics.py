"""Whether automatic columns wander, so that their changes are to be modelled, or may need lags."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from latentia.core.block import steps_within
from latentia.families.regression.registry import kind_for
from latentia.fitting.automatic import scales
from latentia.fitting.automatic.columns import LEAST_GAIN, Cells, automatic
from latentia.fitting.automatic.responses import for_regression, unscaled
from latentia.fitting.automatic.rivals import Contest, Rival
from latentia.fitting.automatic.separation import Separation, is_persistent
from latentia.inputs.fields import DIFFERENCES, RETURNS
from latentia.inputs.layout import Plan
from latentia.models.latents.markov import sequence_bounds

# Wandering
_HORIZON, _FEWEST_MOVES = 8, 30
# A move over the horizon against one step: 2.83 for a random walk, 1 for noise around levels.
_SPREADING = 1.8
# Dickey and Fuller's statistic is lower in 5% of random walks. For what looks like a price, in 1%.
_UNIT_ROOT = {False: -2.86, True: -3.43}
_AS_PROPORTIONAL = 0.1  # In log-likelihood for each row. Real prices' wild spells often come at low levels.
# Lags
_MOST_LAGS, _MOST_TERMS, _MOST_FIRST_TERMS = 12, 24, 64
_VERY_STRONG = 10.0  # Evidence, in BIC, as Kass and Raftery grade it.
_APART, _LEAST_LEVEL = 4.0, 0.03  # Between levels, in standard deviations; and a level's share of the rows.
_ROWS_FOR_TERM, _STEPS_FOR_LAG = 10, 5
_STRETCH = 25  # Steps over which an autocorrelation is taken, since regimes' own may cancel in the whole.
_EXACT = 1e-7  # Of a variance.
_SURE = 4.0  # Standard errors.


def wandering(plan: Plan, cells: Cells, bounds: np.ndarray) -> dict[int, str]:
    """By place, the kind of change that suits each column with no level to return to."""
    steps, found = steps_within(bounds), {}
    for place in automatic(plan, "gaussian"):
        values = cells.by_place[place]
        (now, before), spans = _pairs(values, steps, 1), _pairs(values, steps, _HORIZON)
        if spans.shape[1] < _FEWEST_MOVES or not (now != before).any():
            continue
        is_relative = np.nanmin(values) > 0 and _is_proportional(now, before)
        if is_relative:
            now, before, spans = np.log(now), np.log(before), np.log(spans)
        least = _UNIT_ROOT[bool(is_relative and np.ptp(now) > np.log(2))]
        if _spreads(now - before, spans[0] - spans[1]) and _dickey_fuller(now, before) > least:
            found[place] = RETURNS if is_relative else DIFFERENCES
    return found


def with_lags(
    contest: Contest, cells: Cells, revised: Plan | None, counts: Sequence[int] | None
) -> Plan | None:
    """The plan with lags, if that beats the fit's own and its `revised` one. `counts` are those asked for."""
    rows, defenders = contest.rows, [Rival(revised, 0.0)] if revised else []
    rivals = _rival_lags(rows.plan, cells, sequence_bounds(rows.survey.pool))
    if not (rivals and (entries := contest.entries(defenders + rivals))):
        return None
    shares, own, others = contest.shares(entries[0]), entries[: -len(rivals)], entries[-len(rivals) :]
    count = len(shares)
    alone, entry = min(((other.fit(1).value, other) for other in others), key=itemgetter(0))
    as_many = entry.fit(count, shares, n_starts=4 * (count == 2)).value
    lagged = min(alone, as_many, entry.fit(2).value if count != 2 else np.inf) + _VERY_STRONG
    held = min(defender.fit(count, shares, 0).value for defender in own)
    # Lags also make up for states that are lacking, so more of those are tried first.
    if held <= (as_many if counts and 1 not in counts else -np.inf) or held <= lagged:
        return None
    if any(
        own[-1].fit(more).value <= lagged
        for more in (count + 2, 2 * count + 3)
        if 10 * more < shares.shape[1]
    ):
        return None

    # A series that jumps between levels is no autoregression, whose best states would be the jumps.
    points, weights = contest.model.geometry(entries[0].data.block).points, entries[0].data.block.row_weights
    levels = Separation(points, shares, weights).merged()
    levels = levels[levels.mean(axis=1) > _LEAST_LEVEL]
    are_levels = len(levels) > 1 and Separation(points, levels, weights).least > _APART
    if are_levels and not is_persistent(entry.fit(len(levels), levels).run.statistics.transitions[0]):
        plan = revised or rows.plan
        return (
            replace(plan, conditions=replace(plan.conditions, stand_apart=True))
            if not counts or len(counts) > 1
            else None
        )
    plan = entry.rival.plan
    note = (
        f"The series follows its own past, so each state is autoregressive, with lags={plan.conditions.lags}."
    )
    return replace(plan, notes=(*plan.notes, note))


def without_long_tails(plan: Plan, cells: Cells) -> Plan:
    """In a series, two long tails may be calm and volatile spells, which a scale would hide."""
    choices = dict(plan.choices)
    for place in automatic(plan, "gaussian"):
        own, values = choices[place], cells.by_place[place]
        if own.recoding.scale and scales.has_two_tails(own.recoding.scale, values[~np.isnan(values)]):
            choices[place] = unscaled(own)
    return replace(plan, choices=choices)


def _pairs(values: np.ndarray, steps: np.ndarray, lag: int) -> np.ndarray:
    """(2, pairs): values, and those so many steps before them."""
    rows = np.flatnonzero(steps >= lag)
    pairs = np.array([values[rows], values[rows - lag]])
    return pairs[:, ~np.isnan(pairs).any(axis=0)]


def _rival_lags(plan: Plan, cells: Cells, bounds: np.ndarray) -> list[Rival]:
    """One lag, and as many as one state would want. None where the columns do not follow their past."""
    places = automatic(plan, "gaussian", "poisson", "negative_binomial")
    plain, scaled = for_regression(plan), for_regression(plan, keeps_scales=True)
    n_terms = sum(max(len(own.levels or ()) - 1, 1) for own in plain.choices.values())
    n_rows = len(cells.weights)
    most = min(
        _MOST_LAGS,
        _MOST_TERMS // n_terms or _MOST_FIRST_TERMS // n_terms > 0,
        n_rows // (len(bounds) - 1) // _STEPS_FOR_LAG,
        n_rows // (_ROWS_FOR_TERM * n_terms),
    )
    if not (places and most and all(kind_for(own.recoding.family) for own in plain.choices.values())):
        return []
    values = _centred(cells.of(automatic(plain, "gaussian", "poisson", "negative_binomial")))
    order = _order(values, bounds, most)
    if order is None or not (order or _follows_in_stretches(values)):
        return []
    return [
        Rival(replace(own, conditions=replace(own.conditions, lags=lags)), LEAST_GAIN)
        for own in ([plain] if plain.is_like(scaled) else [plain, scaled])
        for lags in sorted({1, max(order, 1)})
    ]


def _is_proportional(now: np.ndarray, before: np.ndarray) -> bool:
    """Whether Laplace errors fit the log returns about as well as the differences."""
    differences, returns = (
        np.abs(own - np.median(own)).mean() + 1e-300 for own in (now - before, np.log(now / before))
    )
    return bool(
        np.log(returns) + np.log(now).mean()
        < np.log(differences) + _AS_PROPORTIONAL * (np.ptp(now) > now.min() / 4)
    )


def _spreads(over_one: np.ndarray, over_many: np.ndarray) -> bool:
    """By a quantile, which the few jumps between levels do not reach."""
    share = 0.5 if np.mean(over_one == 0) < 0.3 else 0.75
    one, many = (np.quantile(np.abs(moves), share) for moves in (over_one, over_many))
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


def _order(values: np.ndarray, bounds: np.ndarray, most: int) -> int | None:
    """Of the vector autoregression with the best BIC and a least gain. None if the past fixes a column."""
    rows, size = np.flatnonzero(steps_within(bounds) >= most), len(values)
    stacked = np.vstack([values[:, rows - lag] for lag in [*range(1, most + 1), 0]])
    # In a Cholesky factor, each lag's columns hold what it explains beyond the earlier lags.
    covariance = np.cov(stacked).reshape(len(stacked), -1) + 1e-9 * np.eye(len(stacked))
    parts = np.linalg.cholesky(covariance)[-size:]
    cost = size * size * np.log(len(rows)) / len(rows) + LEAST_GAIN / 2
    left = [own @ own.T for own in (parts[:, lags * size :] for lags in range(most + 1))]
    order = int(np.argmin([np.linalg.slogdet(own)[1] + lags * cost for lags, own in enumerate(left)]))
    return None if np.linalg.eigvalsh(left[order])[0] < _EXACT * np.linalg.eigvalsh(left[0])[0] else order


def _follows_in_stretches(values: np.ndarray) -> bool:
    """Whether neighbours' signs agree, or disagree, in stretches more than chance would have them."""
    agreements = np.sign(values[:, 1:] * values[:, :-1])
    count = agreements.shape[1] // _STRETCH
    if count < 4:
        return False
    stretches = agreements[:, : count * _STRETCH].reshape(len(values), count, _STRETCH)
    ratios = _STRETCH * stretches.mean(axis=-1).var(axis=-1) / (agreements.var(axis=-1) + 1e-9)
    return bool((ratios > 1 + _SURE * np.sqrt(2 / count)).any())
