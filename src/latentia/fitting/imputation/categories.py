"""The link of a column of unordered levels: indicators, or scores if there are many levels."""

import numpy as np

from latentia.models.imputation.links import Categories

MOST_INDICATED = 32  # Levels. The cost of a blank grows as the cube of this.
_MOST_SCORES = 12
_LEAST_EVIDENCE = 3.0  # Standard errors by which a coordinate's means must differ between the levels.


def indicator_link(codes: np.ndarray, n_levels: int, most: int = MOST_INDICATED) -> Categories:
    """With an indicator for each of the `most` commonest levels but the first."""
    shares = _shares(codes, n_levels)
    indicated = np.argsort(-shares, kind="stable")[1:most]
    indicators = np.arange(n_levels)[:, None] == indicated
    own = shares[indicated]
    return Categories((indicators - own) / np.sqrt(own * (1 - own)), shares)


def scored_link(codes: np.ndarray, n_levels: int, others: np.ndarray) -> tuple[Categories, np.ndarray]:
    """A level's scores are its rows' means of those `others` (D, rows) in which the levels differ most.

    The means are shrunk as random effects. The second result is each row's scores without its own cells,
    which the model must learn from: a blank cell is not in its level's mean either.
    """
    rows = np.flatnonzero(~np.isnan(codes))
    levels, values = codes[rows].astype(int), others[:, rows]
    is_seen = ~np.isnan(values)
    values = np.where(
        is_seen,
        values - np.nansum(values, axis=1, keepdims=True) / _at_least_1(is_seen.sum(axis=1))[:, None],
        0,
    )
    counts, sums = (
        np.array([np.bincount(levels, own, n_levels) for own in part]).reshape(-1, n_levels)
        for part in (is_seen, values)
    )
    evidence, ratios = _analysis_of_variance(counts, sums, np.vecdot(values, values))
    chosen = np.argsort(-evidence, kind="stable")[: min((evidence > _LEAST_EVIDENCE).sum(), _MOST_SCORES)]
    if not len(chosen):
        link = indicator_link(codes, n_levels, _MOST_SCORES)
        return link, link.coordinates(codes)
    counts, sums = counts[chosen] + ratios[chosen, None], sums[chosen]
    scores = np.full((len(chosen), len(codes)), np.nan)
    scores[:, rows] = (sums[:, levels] - values[chosen]) / (counts[:, levels] - is_seen[chosen])
    spread = np.nanstd(scores, axis=1, keepdims=True)
    return Categories((sums / counts / spread).T, _shares(codes, n_levels)), scores / spread


def _analysis_of_variance(
    counts: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each centred coordinate: how far F is above 1, and the variance within levels over that between."""
    n_cells, n_levels = counts.sum(axis=1), (counts > 0).sum(axis=1)
    between = (sums**2 / _at_least_1(counts)).sum(axis=1)
    freedoms = _at_least_1(n_levels - 1), _at_least_1(n_cells - n_levels)
    f = between / freedoms[0] / ((squares - between) / freedoms[1] + 1e-9)
    evidence = np.log(f + 1e-300) / np.sqrt(2 / freedoms[0] + 2 / freedoms[1]) * (n_cells > n_levels + 2)
    return evidence, n_cells / _at_least_1(n_levels) / np.maximum(f - 1, 1e-9)


def _at_least_1(counts: np.ndarray) -> np.ndarray:
    return np.maximum(counts, 1)


def _shares(codes: np.ndarray, n_levels: int) -> np.ndarray:
    counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=n_levels) + 1e-3
    return counts / counts.sum()
