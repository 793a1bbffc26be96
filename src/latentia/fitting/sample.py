"""The rows that the search runs on: all of a small table, or a weighted sample of a large one."""

from dataclasses import replace
from functools import partial

import numpy as np

from latentia.core.block import Block, join
from latentia.engine.loop import Engine
from latentia.engine.state import Run, Stop
from latentia.fitting.survey import Survey, merged, thinned, uniforms
from latentia.models.latent import LatentModel
from latentia.models.mixture import MixtureModel
from latentia.sources.base import Dataset

_WORST = 100  # About this many of the worst fitted rows are all kept. Better fitted ones are thinned by rank.
_PILOT_STEPS = 3
SAMPLE_CELLS = 2**22  # Rows times components. Starts and moves hold about a dozen arrays of that size.
_SURE = 0.999  # Less would spare more large searches, but settle for poorer optima where clusters touch.


def sample_size(model: LatentModel, n_rows: int, for_faint: bool = True) -> int:
    """Enough rows for each component to be told from its neighbours, and few enough to race many starts.

    Faint clusters among many columns need rows in proportion to the columns, which costs their square.
    """
    per_component = max(60, 4 * max(family.rows_needed()[1] for family in model.emissions.families))
    n_columns = sum(len(family.columns.index) for family in model.emissions.families)
    wanted = max(
        1200 if isinstance(model, MixtureModel) else 5000,
        model.n_components * per_component,
        min(8 * n_columns, 8000) if for_faint else 0,
        min(n_rows // 40, 4000),
    )
    return int(max(min(wanted, SAMPLE_CELLS // model.n_components), 8 * model.n_components))


def is_clear_cut(model: LatentModel, run: Run, sample: Block, pool: Block) -> bool:
    """Whether rows that the search never saw fall to every component, and each to just one.

    A component that was fitted to the sample's noise gets none of them, or shares them with another.
    """
    unseen = pool.take(np.flatnonzero(~np.isin(pool.row_numbers, sample.row_numbers)))
    if run.rank[0] < 0 or not unseen.n_rows:
        return False
    shares = model.responsibilities(run.parameters, unseen)
    found, counts = shares @ unseen.row_weights, run.statistics.counts[0]
    is_sure = shares**2 @ unseen.row_weights > _SURE * found
    return bool(is_sure.all() and (found / found.sum() > counts / counts.sum() / 2).all())


def search_sample(
    survey: Survey, model: LatentModel, size: int, engine: Engine, rng: np.random.Generator, seek_small: bool
) -> Block:
    """About `size` rows. `seek_small` spends a pass on making sure that small clusters are represented."""
    pool = survey.pool
    uniform = _reweighted(
        thinned(pool, min(size / pool.n_rows, 1), salt=int(rng.integers(2**32))), survey.data.total_weight
    )
    if not seek_small or not isinstance(model, MixtureModel):
        return merged(uniform)
    pilot_data = Dataset.of(uniform, is_sample=True)
    quick = replace(engine, stopping=replace(engine.stopping, max_iter=_PILOT_STEPS), checkpoint=None)
    pilot = quick.climb(model, pilot_data, model.initialize(pilot_data, rng, 1))[0]
    if pilot.stop == Stop.NOT_FINITE:
        return merged(uniform)
    scores = partial(model.row_scores, model.plan(pilot.parameters, survey.data.missing))
    ranked, n_rows, salt = np.sort(scores(pool)), survey.data.n_rows, int(rng.integers(2**32))
    least = min(size / n_rows, 1)

    def pick(block: Block) -> Block:
        score, chance = scores(block), np.full(block.n_rows, least)
        poor = np.flatnonzero(score < ranked[min(int(_WORST / size * len(ranked)), len(ranked) - 1)])
        rank = (np.searchsorted(ranked, score[poor]) + 0.5) * n_rows / len(ranked)
        chance[poor] = np.clip(_WORST / rank, least, 1)
        rows = np.flatnonzero(uniforms(block.row_numbers, salt) < chance)
        chosen = block.take(rows)
        return replace(chosen, weights=chosen.row_weights / chance[rows])

    engine.progress.record(n_rows)
    return merged(_reweighted(join(survey.data.blocks.collect(pick)), survey.data.total_weight))


def _reweighted(block: Block, total: float) -> Block:
    return replace(block, weights=block.row_weights * (total / block.row_weights.sum()))
