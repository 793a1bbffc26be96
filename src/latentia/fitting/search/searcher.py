"""The best run of one model: choose starts, search on a sample, and polish on all the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.core.trees import concatenate, take
from latentia.core.types import Starts
from latentia.engine import effort as efforts
from latentia.engine.effort import Effort
from latentia.engine.loop import Engine
from latentia.engine.race import Race
from latentia.engine.search import polish, polish_best, search
from latentia.engine.state import LOWEST, Run, Stop, best_of
from latentia.fitting.options import Options
from latentia.fitting.screening.preparation import Prepared
from latentia.fitting.screening.survey import Survey
from latentia.fitting.search.given import given_start, place_components
from latentia.fitting.search.many_components import has_many_components
from latentia.fitting.search.sample import Sampler, is_clear_cut
from latentia.inputs.inference import MAX_LEVELS
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.partitioned import TableModel

_FINALISTS, _FINAL_CULL = 3, 10
_BATCH_NUMBERS = 2**22
_STARTS_NUMBERS = 2**21  # In all of a race's starts. More would search large models better, for more memory.

TableRun: TypeAlias = Run[Any, Any]


@dataclass(frozen=True)
class TableSearcher:
    sampler: Sampler
    engine: Engine
    n_init: Starts
    data: Dataset  # On the host, with equal rows merged.
    placed: Dataset  # The same, on the back end.

    @classmethod
    def of(
        cls, prepared: Prepared, engine: Engine, rng: np.random.Generator, options: Options
    ) -> "TableSearcher":
        survey, data = prepared.survey, prepared.survey.data
        if survey.is_complete and survey.distinct_rows.n_rows < survey.pool.n_rows:
            data = Dataset.of(survey.distinct_rows, n_jobs=options.n_jobs)
        # Remembered, since only the host can compute it.
        prepared.emissions(prepared.families).total_log_base(data)
        return cls(
            Sampler(survey, rng, options.n_jobs), engine, options.n_init, data, data.on(options.backend)
        )

    @property
    def survey(self) -> Survey:
        return self.sampler.survey

    @property
    def rng(self) -> np.random.Generator:
        return self.sampler.rng

    def sample(self, model: TableModel) -> Dataset:
        return self.sampler.sample(model, self.engine, seek_small=self._searches_freely(model))

    def best_run(
        self, model: TableModel, partitions: Sequence[np.ndarray], effort: Effort | None
    ) -> TableRun:
        """`partitions` of the sample are worth starting from. No `effort` means all of it."""
        if has_many_components(model):
            return self._best_without_search(model)
        if not partitions and effort is None and (run := self._if_clear_cut(model)):
            return run
        sample = self.sample(model)
        if model.given:
            start = given_start(model, sample, self.rng)
            if place_components(model.given) or self.n_init == 1:
                return self.climb(model, start)
        if model.n_components == 1:
            return self._best_of(model, 1)
        if isinstance(self.n_init, int):
            return self._best_of(model, self.n_init)
        starts = model.start(sample, partitions[: _most_starts(model)], self.rng) if partitions else None
        return self.searched(model, starts, effort or self._full_effort(model))

    def searched(self, model: TableModel, suggested: LatentParameters | None, effort: Effort) -> TableRun:
        sample, progress = self.sample(model), self.engine.progress
        progress.announce(f"K={model.n_components}: searching")
        race = replace(effort.race, to_beat=LOWEST) if sample.is_sample else effort.race
        on_sample = replace(effort, width=min(effort.width, _most_starts(model)), race=race)
        runs = search(
            self.engine, replace(model, on_sample=sample.is_sample), sample, self.rng, on_sample, suggested
        )
        progress.announce(f"K={model.n_components}: polishing")
        if sample.is_sample or self.placed.backend is not sample.backend:
            return self._final_race(model, runs[: _FINALISTS if effort.patience else 1], effort.race)
        if runs[0].objective < race.to_beat.score or (runs[0].collapsed and not effort.patience):
            return runs[0]
        return polish_best(self.engine, model, sample, runs)

    def climb(self, model: TableModel, starts: LatentParameters) -> TableRun:
        """The best of some runs over all the rows."""
        return self.engine.climb(model, self.placed, starts)[0]

    def searches(self, model: TableModel) -> bool:
        """Whether the user leaves the components' places to the search."""
        return self.n_init == "auto" and not place_components(model.given)

    def _searches_freely(self, model: TableModel) -> bool:
        """Whether there are several components to search for, and no starting value of any kind."""
        return self.n_init == "auto" and model.n_components > 1 and not model.given

    def _best_without_search(self, model: TableModel) -> TableRun:
        sample = self.sample(model)
        n_starts = self.n_init if isinstance(self.n_init, int) and not place_components(model.given) else 1
        return best_of(self.climb(model, given_start(model, sample, self.rng)) for _ in range(n_starts))

    def _if_clear_cut(self, model: TableModel) -> TableRun | None:
        """On a wide table, first try a sample that does not grow with the columns. None if it will not do."""
        if not (self._searches_freely(model) and self.sampler.could_be_much_smaller(model)):
            return None
        self.sampler.for_faint = False
        sample, effort = self.sample(model), replace(self._full_effort(model), patience=1)
        best = search(self.engine, replace(model, on_sample=True), sample, self.rng, effort)[0]
        if is_clear_cut(model, best, sample.block, self.survey.pool):
            return self.climb(model, best.parameters)
        self.sampler.for_faint = True
        return None

    def _best_of(self, model: TableModel, n_starts: int) -> TableRun:
        starts = model.impose(model.initialize(self.sample(model), self.rng, n_starts), model.given)
        per_run = 20 * model.n_parameters(take(starts, [0])) + 2**14 * model.n_components
        group = max(_BATCH_NUMBERS // per_run, 1)
        batches = (take(starts, slice(first, first + group)) for first in range(0, n_starts, group))
        return best_of(self.climb(model, batch) for batch in batches)

    def _final_race(self, model: TableModel, runs: list[TableRun], race: Race) -> TableRun:
        """A sample ranks optima only roughly, so the close ones race again on all the rows."""
        sample = self.sample(model)
        doubt = sample.total_weight / sample.n_rows * (5 + np.sqrt(model.n_parameters(runs[0].parameters)))
        finalists = concatenate([run.parameters for run in runs if not run.score < runs[0].score - doubt])
        best = self.engine.climb(model, self.placed, finalists, replace(race, last_cull=_FINAL_CULL))[0]
        if best.stop == Stop.OUTRUN and best.objective > race.to_beat.score:
            return polish(self.engine, model, self.placed, best)
        return best

    def _full_effort(self, model: TableModel) -> Effort:
        if model.emissions.most_levels > MAX_LEVELS:
            return efforts.FOR_ALPHABETS
        sample = self.sample(model)
        work = sample.n_rows * model.n_components * (10 + model.emissions.n_features)
        return efforts.full(work, model.n_components, sample.is_sample)


def _most_starts(model: TableModel) -> int:
    """Only covariances of hundreds of columns are large enough for this to narrow a race."""
    return max(int(_STARTS_NUMBERS / (model.n_components * model.emissions.n_features)), 2)
