"""Choices that no look at the cells can settle, such as lags, or a family beside predictors.

Each rival plan gets a few rough fits to one sample of the rows, and they are compared by BIC.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.core.trees import concatenate
from latentia.engine.loop import Engine
from latentia.engine.race import Race
from latentia.engine.stopping import Stopping
from latentia.families.columns import Role
from latentia.fitting.screening.preparation import Prepared
from latentia.fitting.screening.survey import thinned
from latentia.inputs.layout import Plan
from latentia.inputs.opening import Input
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.partitioned import TableModel, information

_SAMPLE, _FEWEST_ROWS = 3000, 20
_ROUGH = Stopping(max_iter=20, gap=30.0)
_STARTS = 4
_LEAST_COMMON = 0.6  # Of the rows. Where blanks leave lags for fewer, lags would waste too many.


class Rival(NamedTuple):
    plan: Plan
    margin: float  # In log-likelihood for each row, by which it must win.


@dataclass(frozen=True)
class Contest:
    rows: Prepared
    model: TableModel  # The best so far.
    parameters: LatentParameters
    prepare: Callable[[Input, Plan], Prepared]
    build: Callable[[Prepared, int], TableModel]

    def winner(self, rivals: Sequence[Rival], tries_more: bool = False) -> Plan | None:
        """None if the fit's own plan holds. With `tries_more`, it may also try more components."""
        if not rivals:
            return None
        sample = _sampled(self.rows)
        try:
            own, *others = (
                self.prepare(sample, plan) for plan in (self.rows.plan, *(own.plan for own in rivals))
            )
        except InputError:  # The sample, or a rival, leaves nothing to fit.
            return None
        blocks = _common_rows([own, *others], self.rows.outliers)
        if blocks is None:
            return None

        shares, count = self.model.responsibilities(self.parameters, blocks[0]), self.model.n_components
        n_rows = blocks[0].row_weights.sum()
        values = [
            min(self._values(rows, block, shares, {1, 2} - {count})) + 2 * rival.margin * n_rows
            for rows, block, rival in zip(others, blocks[1:], rivals, strict=True)
        ]
        sizes = [1, count + 2, 2 * count + 3] if tries_more else [1]
        holds = any(value <= min(values) for value in self._values(own, blocks[0], shares, sizes))
        return None if holds or min(values) == np.inf else rivals[int(np.argmin(values))].plan

    def _values(
        self, rows: Prepared, block: Block, shares: np.ndarray, sizes: Sequence[int] | set[int]
    ) -> Iterator[float]:
        """BIC: from the fit's own responsibilities, and then from fresh starts of the other sizes."""
        data, rng = Dataset.of(block), np.random.default_rng(0)
        for place, count in enumerate([len(shares), *sorted(sizes)]):
            if count <= rows.survey.largest_label or 3 * count > block.n_rows:
                continue
            model = replace(self.build(rows, count), row_weight=1.0)
            starts = [model.start(data, [shares], rng)] if not place else []
            if place or count == 2:
                starts.append(model.initialize(data, rng, _STARTS if count > 1 else 1))
            run = Engine(_ROUGH).climb(model, data, concatenate(starts), Race(last_cull=7))[0]
            value = information("bic", run.score, model.n_parameters(run.parameters), data.total_weight)
            yield value if run.rank.soundness >= 0 else np.inf


def _sampled(rows: Prepared) -> Input:
    """Out of memory, it is drawn from the first chunk."""
    source = rows.source
    chunk = source.head if source.in_memory else source.chunks.fold(lambda own: own, lambda first, _: first)
    order = np.arange(chunk.n_rows) if chunk.order is None else chunk.order
    numbers = Block(np.empty((0, chunk.n_rows)), bounds=chunk.bounds, positions=order)
    picked = thinned(numbers, _SAMPLE / chunk.n_rows, 0, rows.survey.window)
    sample = replace(chunk, order=picked.row_numbers, bounds=picked.bounds)
    return replace(Input.of(sample, 1), n_rows=picked.n_rows)


def _common_rows(candidates: Sequence[Prepared], set_aside: np.ndarray) -> list[Block] | None:
    """For each, the rows that all of them model, in one order and with weights that count rows."""
    pools = [own.survey.pool for own in candidates]
    common = np.setdiff1d(pools[0].row_numbers, set_aside)
    for rows, pool in zip(candidates, pools, strict=True):
        is_complete = ~pool.has_blank(rows.schema.slots(Role.PREDICTOR))
        common = np.setdiff1d(np.intersect1d(common, pool.row_numbers[is_complete]), rows.outliers)
    if len(common) < max(_LEAST_COMMON * pools[0].n_rows, _FEWEST_ROWS):
        return None
    blocks = []
    for pool in pools:
        block = pool.without(~np.isin(pool.row_numbers, common))
        assert block is not None
        block = block.take(np.argsort(block.row_numbers)) if block.bounds is None else block
        blocks.append(replace(block, weights=block.row_weights / candidates[0].survey.row_weight))
    return blocks
