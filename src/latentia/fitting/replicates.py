"""Refits to reweighted rows (the Bayesian bootstrap), with components matched to the original's."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from latentia.core.block import Block
from latentia.engine.state import Run, Stop
from latentia.fitting.options import Options
from latentia.fitting.screening.preparation import without_rows
from latentia.fitting.screening.survey import thinned
from latentia.inputs.opening import Input
from latentia.models.fitted.mixture import FittedMixture
from latentia.models.latents.mixture import MixtureModel, MixtureParameters, MixtureStatistics

_GAP = 0.3  # A replicate's own noise is worth half a unit of log-likelihood for each parameter.
_MATCHING_ROWS = 2000


def replicates(
    fitted: FittedMixture, source: Input, options: Options, count: int, rng: np.random.Generator
) -> list[MixtureParameters]:
    """Replicates that collapse are drawn again. If most do, there are fewer than asked for."""
    model, found = fitted.model, []
    with options.engine() as engine:
        data = fitted.dataset(source)
        if len(fitted.outliers):
            data = replace(data, blocks=without_rows(data.blocks, fitted.outliers))
        share = _MATCHING_ROWS / data.n_rows
        blocks = [block for block in data.blocks.collect(lambda block: thinned(block, share)) if block.n_rows]
        original = [(block, model.responsibilities(fitted.parameters, block)) for block in blocks]
        for _ in range(3 * count + 10):
            reweighted = data.blocks.map(partial(_reweighted, int(rng.integers(2**32)), model.row_weight))
            run = engine.within(_GAP).climb(model, replace(data, blocks=reweighted), fitted.parameters)[0]
            if _is_usable(model, run):
                found.append(_matched(model, run.parameters, original))
            if len(found) == count:
                break
    return found


def _is_usable(model: MixtureModel, run: Run[MixtureParameters, MixtureStatistics]) -> bool:
    if run.stop == Stop.NOT_FINITE or not run.collapsed:
        return run.stop != Stop.NOT_FINITE
    return not model.flaws(run.parameters, run.statistics.counts, run.statistics.squares).too_few_rows.any()


def _matched(
    model: MixtureModel, parameters: MixtureParameters, original: list[tuple[Block, np.ndarray]]
) -> MixtureParameters:
    """With the components in the order of the `original` responsibilities for some rows."""
    if model.has_user_code or model.fixed:
        return parameters
    overlap = sum(shares @ model.responsibilities(parameters, block).T for block, shares in original)
    return model.parameters_of(parameters, linear_sum_assignment(overlap, maximize=True)[1])


def _reweighted(seed: int, row_weight: float, block: Block) -> Block:
    # A row of weight w stands for w rows, and a sum of w exponential weights is gamma.
    rng = np.random.default_rng([seed, int(block.row_numbers[0])])
    return replace(block, weights=row_weight * rng.gamma(block.row_weights / row_weight))
