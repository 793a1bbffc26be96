"""Moves that suit regressions, whose components may cross, or lie one inside the other."""

from dataclasses import dataclass

import numpy as np

from latentia.families.regression.base import Regression
from latentia.models.starts.moves import Optimum, divided, seeded
from latentia.models.starts.partitions import few_rows


@dataclass(frozen=True, eq=False)
class LineOptimum(Optimum):
    def _seeded(self, shares: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
        """As in RANSAC: the rows that lie nearest to a line through a few."""
        if rng.random() < 0.25:
            return super()._seeded(shares, k, rng)
        n_rows = shares.shape[1]
        nearness = self._through_few(shares[self._parent(shares, rng)], rng)
        size = max(int(n_rows / len(shares) * rng.uniform(0.3, 1)), 1)
        return seeded(shares, k, np.argpartition(-nearness, size - 1)[:size])

    def _split_at_random(self, shares: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
        """Between two lines through a few of a component's rows, or into its core and the rest."""
        parent, kind = self._parent(shares, rng), rng.integers(3)
        if kind == 0:
            return super()._split_at_random(shares, k, rng)
        if kind == 1:
            side = self._through_few(shares[parent], rng) > self._through_few(shares[parent], rng)
        else:
            side = self._core(shares[parent], rng)
        return divided(shares, k, side, parent)

    def _shaken(self, rng: np.random.Generator) -> np.ndarray:
        return self._tightened(rng) if rng.random() < 0.5 else self._crossed(rng)

    def _tightened(self, rng: np.random.Generator) -> np.ndarray:
        """A component keeps only its core, and its other rows go to the next best."""
        k = int(rng.integers(len(self.shares)))
        return np.where(self._core(self.shares[k], rng), self.shares, self._without(k))

    def _core(self, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows nearest to a line, as least trimmed squares finds it among a component's."""
        is_member, kept = shares >= shares.max() / 2, rng.uniform(0.3, 0.7)
        is_near = is_member
        for _ in range(2):
            nearness = self._refitted((shares * is_near)[None])[0]
            is_near = nearness >= np.quantile(nearness[is_member], 1 - kept)
        return is_near

    def _crossed(self, rng: np.random.Generator) -> np.ndarray:
        """Two components trade their rows beyond some value of a predictor, which turns >< into X."""
        predictors = self.emissions.having(Regression)[0].design.matrix(self.block)[1:]
        if not len(predictors) or rng.random() < 0.3:
            return super()._shaken(rng)
        along, pair = rng.choice(predictors), rng.choice(len(self.shares), 2, replace=False)
        beyond = np.flatnonzero(along > np.quantile(along, rng.uniform(0.2, 0.8)))
        shares = self.shares.copy()
        shares[np.ix_(pair, beyond)] = shares[np.ix_(pair[::-1], beyond)]
        return shares

    def _through_few(self, chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each row's log density around the line through some that are drawn with these chances."""
        chosen = np.zeros((1, len(chances)))
        chances = chances + 1e-9
        chosen[
            0, rng.choice(len(chances), few_rows(self.emissions.line_size, rng), p=chances / chances.sum())
        ] = 1
        return self._refitted(chosen)[0]
