"""The rows that the search runs on: all of a small table, or a weighted sample of a large one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.core.block import Block, join, uniforms
from latentia.engine.loop import Engine
from latentia.engine.state import Run, Stop
from latentia.fitting.screening.survey import ROWS_FOR_LEVEL, Survey, merged, thinned
from latentia.fitting.search.many_components import has_many_components
from latentia.models.latents.base import LP, LS
from latentia.models.latents.mixture import MixtureModel
from latentia.models.latents.partitioned import TableModel

_WORST = 100  # About this many of the worst fitted rows are all kept. Better fitted ones are thinned by rank.
_PILOT_STEPS = 3
_SAMPLE_CELLS = 2**22  # Rows times components. Starts and moves hold about a dozen arrays of that size.
_SURE = 0.999  # Less would spare more large searches, but settle for poorer optima where clusters touch.


@dataclass
class Sampler:
    survey: Survey
    rng: np.random.Generator
    n_jobs: int | None
    for_faint: bool = True  # Whether samples are large enough for faint clusters among many columns.
    _samples: dict[int, Dataset] = field(default_factory=dict)

    def sample(self, model: TableModel, engine: Engine, seek_small: bool) -> Dataset:
        """Models of about the same size share one. `seek_small` makes sure of small clusters, for a pass."""
        survey, n_components = self.survey, model.n_components
        size, rows = _sample_size(model, survey, self.for_faint), survey.distinct_rows
        if has_many_components(model):
            return Dataset.of(rows, n_components, self.n_jobs, is_sample=not survey.is_complete)
        is_whole = survey.is_complete and rows.n_rows <= 3 * min(size, _SAMPLE_CELLS / n_components)
        key = 0 if is_whole else int(np.log(size) / np.log(1.5))
        if key not in self._samples:
            block = rows if is_whole else drawn(survey, model, size, engine, self.rng, seek_small)
            self._samples[key] = Dataset.of(block, 16 * n_components, self.n_jobs, is_sample=not is_whole)
        return self._samples[key]

    def could_be_much_smaller(self, model: TableModel) -> bool:
        """If it did not have to serve faint clusters."""
        small, large = (_sample_size(model, self.survey, for_faint) for for_faint in (False, True))
        return large >= 2 * small and self.survey.distinct_rows.n_rows > 3 * small


def _sample_size(model: TableModel, survey: Survey, for_faint: bool) -> int:
    """Enough rows for each component to be told from its neighbours, and few enough to race many starts.

    Faint clusters among many columns need rows in proportion to the columns, which costs their square.
    """
    n_rows, is_grouped, line_size = (
        survey.data.n_rows,
        survey.pool.bounds is not None,
        model.emissions.line_size,
    )
    per_component = max(250 + 20 * line_size if line_size else 60, 4 * model.emissions.rows_needed.reliable)
    n_columns = sum(len(family.columns) for family in model.emissions.families)
    wanted = max(
        1200 if isinstance(model, MixtureModel) and not is_grouped else 5000,
        ROWS_FOR_LEVEL * model.emissions.most_levels,
        model.n_components * per_component,
        min(8 * n_columns, 8000) if for_faint else 0,
        min(n_rows // 40, 4000),
    )
    return int(max(min(wanted, _SAMPLE_CELLS // model.n_components), 8 * model.n_components))


def is_clear_cut(model: TableModel, run: Run[LP, LS], sample: Block, pool: Block) -> bool:
    """Whether rows that the search never saw fall to every component, and each to just one.

    A component that was fitted to the sample's noise gets none of them, or shares them with another.
    """
    unseen = pool.take(np.flatnonzero(~np.isin(pool.row_numbers, sample.row_numbers)))
    if run.rank.soundness < 0 or not unseen.n_rows:
        return False
    shares = model.responsibilities(run.parameters, unseen)
    found, counts = shares @ unseen.row_weights, run.statistics.counts[0]
    is_sure = shares**2 @ unseen.row_weights > _SURE * found
    return bool(is_sure.all() and (found / found.sum() > counts / counts.sum() / 2).all())


def drawn(
    survey: Survey, model: TableModel, size: int, engine: Engine, rng: np.random.Generator, seek_small: bool
) -> Block:
    """About `size` rows."""
    pool = survey.pool
    uniform = _reweighted(
        thinned(pool, min(size / pool.n_rows, 1), int(rng.integers(2**32)), survey.window),
        survey.data.total_weight,
    )
    if not seek_small or not isinstance(model, MixtureModel) or pool.bounds is not None:
        return merged(uniform)
    # A component of the pilot may settle on a small cluster, whose rows then fit well. One component cannot.
    pilots = [model]
    if uniform.labels is None and not (model.has_user_code or model.fixed):
        pilots.append(MixtureModel(model.emissions, 1))
    scorers = [scores for pilot in pilots if (scores := _scorer(pilot, uniform, survey, engine, rng))]
    if not scorers:
        return merged(uniform)
    rankings, n_rows, salt = (
        [np.sort(scores(pool)) for scores in scorers],
        survey.data.n_rows,
        int(rng.integers(2**32)),
    )
    least = min(size / n_rows, 1)

    def pick(block: Block) -> Block:
        chance = np.full(block.n_rows, least)
        for scores, ranked in zip(scorers, rankings, strict=True):
            score = scores(block)
            poor = np.flatnonzero(score < ranked[min(int(_WORST / size * len(ranked)), len(ranked) - 1)])
            rank = (np.searchsorted(ranked, score[poor]) + 0.5) * n_rows / len(ranked)
            chance[poor] = np.clip(_WORST / rank, chance[poor], 1)
        rows = np.flatnonzero(uniforms(block.row_numbers, salt) < chance)
        chosen = block.take(rows)
        return replace(chosen, weights=chosen.row_weights / chance[rows])

    engine.progress.record(n_rows)
    return merged(_reweighted(join(survey.data.blocks.collect(pick)), survey.data.total_weight))


def _scorer(
    model: MixtureModel, block: Block, survey: Survey, engine: Engine, rng: np.random.Generator
) -> Callable[[Block], np.ndarray] | None:
    """Rows' log densities, under a rough fit to the block."""
    data = Dataset.of(block, is_sample=True)
    quick = replace(engine, stopping=replace(engine.stopping, max_iter=_PILOT_STEPS), checkpoint=None)
    pilot = quick.climb(model, data, model.initialize(data, rng, 1))[0]
    if pilot.stop == Stop.NOT_FINITE:
        return None
    return partial(model.row_scores, pilot.parameters, model.densities(pilot.parameters, survey.data.missing))


def _reweighted(block: Block, total: float) -> Block:
    return replace(block, weights=block.row_weights * (total / block.row_weights.sum()))
