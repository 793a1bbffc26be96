"""Refits to reweighted rows (the Bayesian bootstrap), with components matched to the original's."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from latentia.core.block import Block
from latentia.engine.loop import Engine
from latentia.engine.state import Stop
from latentia.fitting.survey import thinned
from latentia.models.latent import LatentModel, P, S
from latentia.sources.base import Dataset

_GAP = 0.3  # A replicate's own noise is worth half a unit of log-likelihood for each parameter.
_MATCHING_ROWS = 2000


def replicates(
    engine: Engine,
    model: LatentModel[P, S],
    parameters: P,
    data: Dataset,
    n_replicates: int,
    rng: np.random.Generator,
) -> Iterator[P]:
    """Replicates that collapse are drawn again. If most do, there are fewer than asked for."""
    share = _MATCHING_ROWS / data.n_rows
    witnesses = [block for block in data.blocks.collect(lambda block: thinned(block, share)) if block.n_rows]
    original = [model.responsibilities(parameters, block) for block in witnesses]
    found = 0
    for _ in range(3 * n_replicates + 10):
        blocks = data.blocks.map(partial(_reweighted, int(rng.integers(2**32)), model.row_weight))
        run = engine.within(_GAP).climb(model, replace(data, blocks=blocks), parameters)[0]
        if run.rank[0] == 0 or (
            run.stop != Stop.NOT_FINITE and not model.flaws(run.parameters, run.statistics)[0].any()
        ):
            overlap = sum(
                own @ model.responsibilities(run.parameters, block).T
                for own, block in zip(original, witnesses, strict=True)
            )
            order = linear_sum_assignment(overlap, maximize=True)[1]
            yield (
                model.reordered(run.parameters, order)
                if model.normalizes and not model.fixed
                else run.parameters
            )
            found += 1
            if found == n_replicates:
                return


def _reweighted(seed: int, row_weight: float, block: Block) -> Block:
    # A row of weight w stands for w rows, and a sum of w exponential weights is gamma.
    rng = np.random.default_rng([seed, int(block.row_numbers[0])])
    return replace(block, weights=row_weight * rng.gamma(block.row_weights / row_weight))
