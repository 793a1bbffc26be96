"""A mixture of regression lines, written as a user would. A line through two rows has no spread."""

import numpy as np
from scipy import stats

from latentia.families import CustomFamily


def two_lines(seed, n_rows=28):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n_rows)
    return np.c_[x, np.where(rng.random(n_rows) < 0.5, 1 + 0.8 * x, 4 + 0.2 * x) + rng.normal(size=n_rows)]


class TwoLines(CustomFamily):
    def log_density(self, parameters, x):
        intercepts, slopes = parameters["lines"].T
        return stats.norm.logpdf(x[:, 1:], intercepts + slopes * x[:, :1], parameters["spreads"])

    def statistics(self, x, weights, parameters):
        terms = np.c_[np.ones(len(x)), x]
        return np.einsum("nk,ni,nj->kij", weights, terms, terms)

    def estimate(self, statistics, previous):
        lines = np.linalg.solve(statistics[:, :2, :2], statistics[:, :2, 2:])[..., 0]
        residuals = statistics[:, 2, 2] - np.vecdot(lines, statistics[:, :2, 2])
        return {"lines": lines, "spreads": np.sqrt(residuals / statistics[:, 0, 0])}
