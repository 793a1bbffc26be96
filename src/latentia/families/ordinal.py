"""Ordered levels, such as ratings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latentia.backends.numba.ordinal import fit_tilted
from latentia.core.arguments import stored
from latentia.core.block import Block, Values
from latentia.core.levels import Level
from latentia.families.base import Marginal, standardized
from latentia.families.binomial import Probabilities
from latentia.families.categorical import Categorical

MOST_ORDERED = 100  # Levels. The M-step takes their cube.


@stored
@dataclass(frozen=True, eq=False)
class Ordinal(Categorical):
    """Independent columns of up to 100 ordered levels. Only their order counts, not their codes.

    It is the adjacent-category logit: the components share each column's profile over its levels, and each
    tilts that toward one end. The parameter is `probabilities`, as for `Categorical`. The prior is
    `Dirichlet`.

    Parameters
    ----------
    levels : sequence, optional
        From the lowest to the highest. Numbers, ranges such as "18-24" and ordered categoricals need none.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Ordinal
    >>> answers = [["good"], ["poor"], ["good"], ["fair"]]
    >>> model = latentia.Mixture(1, Ordinal(["poor", "fair", "good"])).fit(answers)
    >>> model.probabilities_.round(2).tolist()
    [[0.25, 0.25, 0.5]]
    """

    name = "ordinal"

    levels: Sequence[Level] | None = None

    def estimate(self, sums: np.ndarray, previous: Probabilities | None) -> Probabilities:
        pooled = np.broadcast_to(sums.sum(axis=1, keepdims=True), sums.shape)
        chances = np.array(np.fmax(pooled if previous is None else previous.probabilities, 1e-30), order="C")
        fit_tilted(np.ascontiguousarray(sums), np.r_[0, self._sizes.cumsum()], chances)
        return Probabilities(self._held("probabilities", np.maximum(chances, 1e-30), previous))

    def count_parameters(self, parameters: Probabilities, n_components: int) -> dict[str, int]:
        return {"probabilities": int((self._sizes - 1 + (n_components - 1) * (self._sizes > 1)).sum())}

    def lifted(self, previous: Probabilities, parameters: Probabilities, rows: np.ndarray) -> Probabilities:
        """A level's probability follows its neighbours', so it cannot be left behind at zero."""
        return parameters

    def marginals(self, parameters: Probabilities, n_components: int) -> list[Marginal]:
        """A mean for numbers, and percentages for words."""
        by_level, found = super().marginals(parameters, n_components), []
        for name, levels, table in zip(
            self.columns.names, self.columns.levels, self._tables(parameters), strict=True
        ):
            if any(isinstance(level, str) for level in levels or ()):
                found += [marginal for marginal in by_level if marginal.column == name]
            else:
                means = table @ (codes := np.array(levels, float))
                found.append(Marginal(name, means, np.sqrt(np.vecdot(table, (codes - means[:, None]) ** 2))))
        return found

    def impute(self, parameters: Probabilities, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        """The median level."""
        cumulative = (table.cumsum(axis=1)[:, :-1].T @ responsibilities for table in self._tables(parameters))
        return np.array([(below < 0.5).sum(axis=0) for below in cumulative])

    def embed(self, block: Block) -> Values:
        return standardized(block.columns(self.columns.index))
