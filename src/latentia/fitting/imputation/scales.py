"""Whether a skewed column needs its log-like scale, once the other columns are known."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latentia.fitting.imputation.numbers import is_beyond, standardized
from latentia.models.imputation.links import Link, Numbers

_SCALE_ROWS = 2000


def with_needed_scales(links: list[Link], cells: np.ndarray, is_free: Sequence[bool]) -> list[Link]:
    """A column keeps its own scale where the others predict that better: they may be what skews it."""
    scaled = {
        slot: link
        for slot, link in enumerate(links)
        if isinstance(link, Numbers) and link.scale and is_free[slot]
    }
    rows = np.flatnonzero(~np.isnan(cells).any(axis=0))
    if not scaled or len(rows) < 5 * (sum(link.atoms.shape[1] for link in links) + len(scaled)):
        return links
    sample = cells[:, rows[:: len(rows) // _SCALE_ROWS + 1]]
    points = [link.coordinates(column) for link, column in zip(links, sample, strict=True)]
    firsts = np.cumsum([0, *map(len, points)])
    covariance = np.cov(np.vstack([*points, sample[list(scaled)]]))
    spreads = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    precision = np.linalg.inv(covariance / np.outer(spreads, spreads) + 1e-4 * np.eye(len(spreads)))
    for number, (slot, link) in enumerate(scaled.items()):
        assert link.scale
        own = np.r_[firsts[slot] : firsts[slot + 1], firsts[-1] + number]
        variances = np.linalg.inv(precision[np.ix_(own, own)]).diagonal() * spreads[own] ** 2
        log_slope = link.scale.log_slopes(link.scale.onto(sample[slot])).mean() - np.log(link.spread[0])
        if not len(link.spikes) and variances[-1] < variances[0] * np.exp(-2 * log_slope):
            seen = cells[slot, ~np.isnan(cells[slot]) & ~is_beyond(link, cells[slot])]
            links[slot] = standardized(replace(link, scale=None), seen)
    return links
