"""Evidence in one column of measurements: the values that are spikes, and the scale that fits the rest."""

from collections.abc import Iterator

import numpy as np

from latentia.families.columns import Scale

_LEAST_SPIKE, _LEAST_INNER_SPIKE = 0.02, 0.2  # Shares of the rows, at an end or at zero, and anywhere else.
_FEWEST_IN_SPIKE, _FEWEST_OTHERS = 5, 8
_FEWEST_SCALED = 12  # Distinct values. With fewer, a scale would only stretch the gaps between them.
_NEIGHBOURS, _STANDS_OUT = 4, 3  # A spike has this many times the rows of each of the nearest values.
_TAIL, _JUMP = 0.05, 3  # In a tail, values past a jump of this ratio are outliers, and no evidence of skew.
_LEAST_GAIN = 0.03  # In log-likelihood, for each row. A lognormal whose sigma is 0.2 gains this much.
_DISTANCES = (0.03, 0.1, 0.3, 1, 3)  # Of an origin from the nearest value, in interquartile ranges.
_UNITS = (0.125, 0.25, 0.5, 1, 2)  # For two long tails, likewise.
_GRID, _STEPS = 200, 12  # Quantiles that stand for a column in a rough mixture, and its EM steps.
_CUTS = ((0.33, 0.67), (0.6, 0.9), (0.1, 0.4), (0.8, 0.95), (0.05, 0.2), (0.1, 0.9))


def spikes(values: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    """Values that far more rows have than their neighbours, such as zero or a cap. `weights` count rows."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) < _FEWEST_OTHERS:
        return ()
    counts, found = np.bincount(codes, weights), []
    ends = {0, len(distinct) - 1, *np.flatnonzero(distinct == 0).tolist()}
    for at in sorted({*ends, int(counts.argmax())}):
        least = (_LEAST_SPIKE if at in ends else _LEAST_INNER_SPIKE) * counts.sum()
        near = np.r_[counts[max(at - _NEIGHBOURS, 0) : at], counts[at + 1 : at + 1 + _NEIGHBOURS]].max()
        if counts[at] >= max(least, _FEWEST_IN_SPIKE, _STANDS_OUT * near + 2 * np.sqrt(near)):
            found.append(float(distinct[at]))
    return tuple(found)


def best_scale(values: np.ndarray, shares: np.ndarray) -> Scale | None:
    """The scale on which the components are most nearly normal, or None if the plain one will do.

    `shares` (K, rows) are the rows' weights in each component.
    """
    kept = _without_outliers(values)
    values, shares = values[kept], shares[:, kept]
    shares = shares[shares.sum(axis=1) >= min(_FEWEST_OTHERS, shares.sum())]
    if len(distinct := np.unique(values)) < _FEWEST_SCALED or not len(shares):
        return None
    weights, step = shares.sum(axis=0), float(np.diff(distinct).min())
    totals = shares.sum(axis=1)

    def log_likelihood(scaled: np.ndarray, log_slopes: np.ndarray) -> float:
        means = shares @ scaled / totals
        variances = np.vecdot(shares, (scaled - means[:, None]) ** 2) / totals
        rounding = shares @ np.exp(2 * log_slopes) / totals * step**2 / 12
        return float(weights @ log_slopes - totals @ np.log(variances + rounding) / 2)

    best, best_gain = None, _LEAST_GAIN * weights.sum() + np.log(weights.sum())
    plain = log_likelihood(values, np.zeros_like(values))
    for scale in _candidates(values, step):
        scaled = scale.onto(values)
        if (gain := log_likelihood(scaled, scale.log_slopes(scaled)) - plain) > best_gain:
            best, best_gain = scale, gain
    return best


def is_explained_by_groups(values: np.ndarray, weights: np.ndarray, scale: Scale) -> bool:
    """Whether a few normal groups fit as well without the scale as with it: groups cause skew too."""
    kept = _without_outliers(values)
    levels, n_rows = (np.arange(_GRID) + 0.5) / _GRID, weights[kept].sum()
    grid = np.quantile(values[kept], levels, weights=weights[kept], method="inverted_cdf")
    scaled = scale.onto(grid)
    log_slopes, step = scale.log_slopes(scaled), float(np.diff(np.unique(values)).min())
    alone = log_slopes.mean() - np.log(2 * np.pi * np.e * scaled.var() + 1e-300) / 2
    grouped = log_slopes.mean() + _mixture_score(scaled, step * np.exp(log_slopes))
    doubt = np.log(n_rows) / n_rows
    return bool(
        _mixture_score(grid, np.full(_GRID, step)) > max(grouped - _LEAST_GAIN / 3, alone + 2 * doubt)
    )


def _mixture_score(ordered: np.ndarray, steps: np.ndarray) -> float:
    """The mean log density under three normal components, after a few steps from some cuts of the values."""
    parts = np.array([np.searchsorted(cuts, np.arange(_GRID) / _GRID) for cuts in _CUTS])
    shares, floor = 1.0 * (parts[:, None] == np.arange(3)[:, None]), steps**2 / 4 + 1e-4 * ordered.var()
    for _ in range(_STEPS):
        totals = shares.sum(axis=2, keepdims=True) + 1e-300
        squares = (ordered - (shares @ ordered)[..., None] / totals) ** 2
        variances = np.vecdot(shares, squares + floor)[..., None] / totals + 1e-300
        joint = totals / _GRID * np.exp(-squares / variances / 2) / np.sqrt(2 * np.pi * variances)
        densities = joint.sum(axis=1, keepdims=True) + 1e-300
        shares = joint / densities
    return float(np.log(densities).mean(axis=2).max())


def has_two_tails(scale: Scale, values: np.ndarray) -> bool:
    return bool(np.quantile(values, _TAIL) < scale.origin < np.quantile(values, 1 - _TAIL))


def describe(scale: Scale, values: np.ndarray) -> str:
    if has_two_tails(scale, values):
        return "long tails"
    return "a long tail to the right" if scale.origin <= np.median(values) else "a long tail to the left"


def _candidates(values: np.ndarray, step: float) -> Iterator[Scale]:
    low, lower, median, upper, high = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist()
    spread = max(upper - lower, step)
    if low > 0:
        yield Scale(0.0, low / 4)
    # An origin closer than the next value would gain from the rows that are tied at the end.
    low_gap, high_gap = values[values > low].min() - low, high - values[values < high].max()
    for share in _DISTANCES:
        below, above = float(max(share * spread, low_gap)), float(max(share * spread, high_gap))
        yield Scale(low - below, below / 4)
        yield Scale(high + above, above / 4)
    for share in _UNITS:
        yield Scale(median, max(share * spread, step))


def _without_outliers(values: np.ndarray) -> np.ndarray:
    offsets, kept = values - np.median(values), np.ones(len(values), bool)
    for reach in (offsets, -offsets):
        tail = np.sort(reach)[-int(_TAIL * len(values)) - 2 :]
        if len(jumps := np.flatnonzero((tail[1:] > _JUMP * tail[:-1]) & (tail[:-1] > 0))):
            kept &= reach <= tail[jumps[0]]
    return kept
