"""Refits to other rows that might have been, with components matched to the original's.

Rows, groups or sequences are reweighted (the Bayesian bootstrap). A few sequences are simulated instead.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from scipy.optimize import linear_sum_assignment

from latentia.backends.dataset import Dataset
from latentia.core.block import Block, join
from latentia.engine.state import Stop
from latentia.families.columns import Role
from latentia.fitting.options import Options
from latentia.fitting.screening.preparation import without_rows
from latentia.fitting.screening.survey import thinned
from latentia.fitting.search.searcher import TableRun
from latentia.inputs.opening import Input
from latentia.models.fitted.markov import FittedChain
from latentia.models.fitted.simulation import repeated, simulated
from latentia.models.fitted.table import AnyFittedTable, FittedTableModel
from latentia.models.latents.base import LP, LS
from latentia.models.latents.markov import sequence_bounds
from latentia.models.latents.partitioned import TableModel

_GAP = 0.3  # A replicate's own noise is worth half a unit of log-likelihood for each parameter.
_MATCHING_ROWS = 2000
_FEWEST_SEQUENCES = 20  # Fewer cannot show how sequences vary.
_SIMULATED_CELLS = 2**22  # At once. With lags, each step costs a trip through Python for all of them.


def replicates(
    fitted: FittedTableModel[LP, LS], source: Input, options: Options, count: int, rng: np.random.Generator
) -> list[LP]:
    """Replicates that collapse are drawn again. If most do, there are fewer than asked for."""
    model, found = fitted.model, []
    with options.engine() as engine:
        data = fitted.dataset(source)
        if len(fitted.outliers):
            data = replace(data, blocks=without_rows(fitted.schema, data.blocks, fitted.outliers))
        share = _MATCHING_ROWS / data.n_rows
        blocks = [block for block in data.blocks.collect(lambda block: thinned(block, share)) if block.n_rows]
        original = [(block, model.responsibilities(fitted.parameters, block)) for block in blocks]

        for other in islice(_other_rows(fitted, data, count, rng), 3 * count + 10):
            run = engine.within(_GAP).climb(model, other, fitted.parameters)[0]
            if _is_usable(model, run):
                found.append(_matched(model, run.parameters, original))
            if len(found) == count:
                break
    return found


def _other_rows(
    fitted: AnyFittedTable, data: Dataset, count: int, rng: np.random.Generator
) -> Iterator[Dataset]:
    if isinstance(fitted, FittedChain):
        n_sequences = sum(data.blocks.collect(lambda block: len(sequence_bounds(block)) - 1))
        if n_sequences < _FEWEST_SEQUENCES:
            yield from _simulations(fitted, join(data.blocks.collect(lambda block: block)), count, rng)
    while True:
        seed = int(rng.integers(2**32))
        yield replace(data, blocks=data.blocks.map(partial(_reweighted, seed, fitted.model.row_weight)))


def _simulations(
    fitted: FittedChain, block: Block, count: int, rng: np.random.Generator
) -> Iterator[Dataset]:
    """With the block's own inputs and blanks. A row that a column marks as censored stays as it is."""
    schema, cells = fitted.schema, fitted.schema.decoded(block.all_columns())
    lagged = [slot for slot, own in enumerate(schema.fields) if own.lag]
    modelled = np.isin(np.arange(len(cells)), [*schema.slots(Role.MODELLED, Role.POINT), *lagged])[:, None]
    is_kept = np.isnan(cells) | (
        modelled & (cells[schema.slots(Role.LEFT_CENSORED, Role.RIGHT_CENSORED)] == 1).any(axis=0)
    )
    batch = int(np.clip(_SIMULATED_CELLS // cells.size, 1, count))
    given = repeated(replace(block, values=cells), batch)
    firsts = np.repeat(fitted.parameters.startprob, len(sequence_bounds(given)) - 1, axis=0)
    while True:
        values, states = simulated(fitted, given, firsts, rng)
        for own, path in zip(np.split(values, batch, axis=1), np.split(states, batch), strict=True):
            labels = None if block.labels is None else np.where(block.labels < 0, -1, path)
            yield Dataset.of(
                replace(block, values=schema.encoded(np.where(is_kept, cells, own)), labels=labels)
            )


def _is_usable(model: TableModel, run: TableRun) -> bool:
    if run.stop == Stop.NOT_FINITE or not run.collapsed:
        return run.stop != Stop.NOT_FINITE
    return not model.flaws(run.parameters, run.statistics.counts, run.statistics.squares).too_few_rows.any()


def _matched(model: TableModel, parameters: LP, original: list[tuple[Block, np.ndarray]]) -> LP:
    """With the components in the order of the `original` responsibilities for some rows."""
    if model.fixed or not replace(model, given={}).is_exchangeable:
        return parameters
    overlap = sum(shares @ model.responsibilities(parameters, block).T for block, shares in original)
    return model.parameters_of(parameters, linear_sum_assignment(overlap, maximize=True)[1])


def _reweighted(seed: int, row_weight: float, block: Block) -> Block:
    # A row of weight w stands for w rows, and a sum of w exponential weights is gamma.
    rng, bounds = np.random.default_rng([seed, int(block.row_numbers[0])]), block.bounds
    own = block.row_weights if bounds is None else block.row_weights[bounds[:-1]]
    weights = row_weight * rng.gamma(own / row_weight)
    return replace(block, weights=weights if bounds is None else np.repeat(weights, np.diff(bounds)))
