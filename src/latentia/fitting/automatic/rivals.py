"""Choices that no look at the cells can settle, such as lags, or a family beside predictors.

Each rival plan gets a few rough fits to one sample of the rows, and they are compared by BIC.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.core.sources import MemorySource
from latentia.core.trees import concatenate
from latentia.engine.loop import Engine
from latentia.engine.race import Race
from latentia.engine.stopping import Stopping
from latentia.families.columns import Role
from latentia.fitting.screening.preparation import Prepared
from latentia.fitting.screening.survey import thinned
from latentia.fitting.search.searcher import TableRun
from latentia.inputs.chunk import Chunk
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


class Result(NamedTuple):
    """A rough fit."""

    value: float  # BIC, with the rival's margin. Infinite for a collapse.
    model: TableModel
    run: TableRun


@dataclass(frozen=True, eq=False)
class Entry:
    """A plan, on the rows that all the plans model."""

    rival: Rival
    data: Dataset
    build: Callable[[int], TableModel]

    def fit(self, n_components: int, shares: np.ndarray | None = None, n_starts: int = _STARTS) -> Result:
        """From any `shares` (K, rows), and from fresh starts."""
        data, rng, model = (
            self.data,
            np.random.default_rng(0),
            replace(self.build(n_components), row_weight=1.0),
        )
        starts = [] if shares is None else [model.start(data, [shares], rng)]
        if n_starts:
            starts.append(model.initialize(data, rng, n_starts if n_components > 1 else 1))
        run = Engine(_ROUGH).climb(model, data, concatenate(starts), Race(last_cull=7))[0]
        value = information("bic", run.score, model.n_parameters(run.parameters), data.total_weight)
        return Result(
            value + 2 * self.rival.margin * data.total_weight if run.rank.soundness >= 0 else np.inf,
            model,
            run,
        )


@dataclass(frozen=True)
class Contest:
    rows: Prepared
    model: TableModel  # The best so far.
    parameters: LatentParameters
    prepare: Callable[[Input, Plan], Prepared]
    build: Callable[[Prepared, int], TableModel]

    def once(self, decide: Callable[[], Plan | None]) -> Plan | None:
        """A sketch and the fit that follows it get one verdict, for the price of one contest."""
        return self.rows.survey.pool.remember((Contest, self.model.n_components), decide)

    def entries(self, rivals: Sequence[Rival]) -> list[Entry]:
        """The fit's own plan, and then the rivals. Empty if they cannot be compared."""
        sample, rivals = _sampled(self.rows), [Rival(self.rows.plan, 0.0), *rivals]
        try:
            prepared = [self.prepare(sample, own.plan) for own in rivals]
        except InputError:  # The sample, or a rival, leaves nothing to fit.
            return []
        blocks = _common_rows(prepared, self.rows.outliers)
        return [
            Entry(rival, Dataset.of(block), partial(self.build, rows))
            for rival, rows, block in zip(rivals, prepared, blocks, strict=False)
        ]

    def shares(self, own: Entry) -> np.ndarray:
        """The fit's responsibilities for the rows of its own entry."""
        return self.model.responsibilities(self.parameters, own.data.block)

    def winner(self, rivals: Sequence[Rival], is_sane: Callable[[Entry], bool]) -> Plan | None:
        """Each plan is tried with the fit's own components, and with fewer. None if the fit's plan holds."""
        if not (entries := self.entries(rivals)):
            return None
        shares = self.shares(entries[0])
        fewer = range(max(self.rows.survey.largest_label + 1, 1), min(len(shares), 3))

        def value(entry: Entry) -> float:
            return min(own.value for own in [entry.fit(len(shares), shares, 0), *map(entry.fit, fewer)])

        best = next(own for own in sorted(entries, key=value) if own is entries[0] or is_sane(own))
        return None if best is entries[0] else best.rival.plan


def _sampled(rows: Prepared) -> Input:
    """Out of memory, it is drawn from the first chunks."""

    def enough(first: list[Chunk], more: list[Chunk]) -> list[Chunk]:
        return first if sum(own.n_rows for own in first) >= 10 * _SAMPLE else first + more

    chunks, samples = rows.source.chunks.fold(lambda own: [own], enough), []
    share = _SAMPLE / sum(own.n_rows for own in chunks)
    for chunk in chunks:
        order = np.arange(chunk.n_rows) if chunk.order is None else chunk.order
        numbers = Block(np.empty((0, chunk.n_rows)), bounds=chunk.bounds, positions=chunk.first_row + order)
        picked = thinned(numbers, share, 0, rows.survey.window)
        samples.append(replace(chunk, order=picked.row_numbers - chunk.first_row, bounds=picked.bounds))
    samples = [own for own in samples if own.n_taken]
    return Input(MemorySource(samples, 1), sum(own.n_taken for own in samples), rows.source.head)


def _common_rows(candidates: Sequence[Prepared], set_aside: np.ndarray) -> list[Block]:
    """For each, the rows that all of them model, in one order and with weights that count rows."""
    pools = [own.survey.pool for own in candidates]
    common = np.setdiff1d(pools[0].row_numbers, set_aside)
    for rows, pool in zip(candidates, pools, strict=True):
        is_complete = ~pool.has_blank(rows.schema.slots(Role.PREDICTOR))
        common = np.setdiff1d(np.intersect1d(common, pool.row_numbers[is_complete]), rows.outliers)
    if len(common) < max(_LEAST_COMMON * pools[0].n_rows, _FEWEST_ROWS):
        return []
    blocks = []
    for pool in pools:
        block = pool.without(~np.isin(pool.row_numbers, common))
        assert block is not None
        block = block.take(np.argsort(block.row_numbers)) if block.bounds is None else block
        blocks.append(replace(block, weights=block.row_weights / candidates[0].survey.row_weight))
    return blocks
