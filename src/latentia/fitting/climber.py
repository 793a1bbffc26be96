"""The best run of one model: choose starts, search on a sample, and polish on all the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from latentia.core.trees import ArrayTree, concatenate, take
from latentia.engine.loop import Engine
from latentia.engine.search import Effort, polish, polish_best, search
from latentia.engine.state import Run, Stop
from latentia.engine.stopping import Race
from latentia.fitting import crowded
from latentia.fitting.given import given_start, place_components
from latentia.fitting.sample import SAMPLE_CELLS, is_clear_cut, sample_size, search_sample
from latentia.fitting.survey import Survey
from latentia.models.latent import LatentModel
from latentia.sources.base import Dataset

_RACE_WORK = 6e6  # Multiply-adds in one step of a race, beyond which more runs cost real time.
_FINALISTS, _FINAL_CULL = 3, 10
_BATCH_NUMBERS = 2**22
_STARTS_NUMBERS = 2**21  # In all of a race's starts. More would search large models better, for more memory.


@dataclass
class Climber:
    survey: Survey
    engine: Engine
    rng: np.random.Generator
    n_init: int | str
    n_jobs: int | None
    place: Callable[[Dataset], Dataset] | None = None  # Moves the full passes to a device.
    _for_faint: bool = True  # Whether samples are large enough for faint clusters among many columns.
    _samples: dict[int, Dataset] = field(default_factory=dict)

    @cached_property
    def data(self) -> Dataset:
        survey = self.survey
        if survey.is_complete and survey.distinct_rows.n_rows < survey.pool.n_rows:
            return Dataset.of(survey.distinct_rows, n_jobs=self.n_jobs)
        return survey.data

    def sample(self, model: LatentModel) -> Dataset:
        """The rows to search on. Models of about the same size share them."""
        size, rows = sample_size(model, self.survey.data.n_rows, self._for_faint), self.survey.distinct_rows
        if crowded.is_crowded(model):
            return Dataset.of(rows, model.n_components, self.n_jobs, is_sample=not self.survey.is_complete)
        whole = self.survey.is_complete and rows.n_rows <= 3 * min(size, SAMPLE_CELLS / model.n_components)
        key = 0 if whole else int(np.log(size) / np.log(1.5))
        if key not in self._samples:
            seek_small = self._searches_freely(model)
            block = (
                rows if whole else search_sample(self.survey, model, size, self.engine, self.rng, seek_small)
            )
            self._samples[key] = Dataset.of(block, 16 * model.n_components, self.n_jobs, is_sample=not whole)
        return self._samples[key]

    def best_run(self, model: LatentModel, leads: Sequence[np.ndarray], effort: Effort | None) -> Run:
        """`leads` are partitions of the sample that are worth starting from. No `effort` means all of it."""
        if crowded.is_crowded(model):
            return self._best_without_search(model)
        if not leads and effort is None and (run := self._if_clear_cut(model)):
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
        starts = model.start(sample, leads[: _most_starts(model)], self.rng) if leads else None
        return self.searched(model, starts, effort or self._full_effort(model))

    def searched(self, model: LatentModel, leads: ArrayTree, effort: Effort) -> Run:
        sample, progress = self.sample(model), self.engine.progress
        progress.announce(f"K={model.n_components}: searching")
        race = replace(effort.race, bar=-np.inf) if sample.is_sample else effort.race
        racer = replace(model, on_sample=sample.is_sample)
        effort = replace(effort, width=min(effort.width, _most_starts(model)))
        runs = search(self.engine, racer, sample, self.rng, replace(effort, race=race), leads)
        progress.announce(f"K={model.n_components}: polishing")
        if sample.is_sample or self.place:
            return self._final_race(model, runs[: _FINALISTS if effort.patience else 1], effort.race)
        if runs[0].objective < race.bar or (runs[0].collapsed and not effort.patience):
            return runs[0]
        return polish_best(self.engine, model, sample, runs)

    def climb(self, model: LatentModel, starts: ArrayTree) -> Run:
        """The best of some runs over all the rows."""
        return self.engine.climb(model, self._placed_data, starts)[0]

    def searches(self, model: LatentModel) -> bool:
        """Whether the user leaves the components' places to the search."""
        return self.n_init == "auto" and not place_components(model.given)

    def _searches_freely(self, model: LatentModel) -> bool:
        """Whether there are several components to search for, and no starting value of any kind."""
        return self.n_init == "auto" and model.n_components > 1 and not model.given

    def _best_without_search(self, model: LatentModel) -> Run:
        sample = self.sample(model)
        n_starts = self.n_init if isinstance(self.n_init, int) and not place_components(model.given) else 1
        starts = (given_start(model, sample, self.rng) for _ in range(n_starts))
        return max((self.climb(model, start) for start in starts), key=lambda run: run.rank)

    def _if_clear_cut(self, model: LatentModel) -> Run | None:
        """On a wide table, first try a sample that does not grow with the columns. None if it will not do."""
        survey = self.survey
        small, large = (sample_size(model, survey.data.n_rows, for_faint) for for_faint in (False, True))
        if not self._searches_freely(model) or large < 2 * small or survey.distinct_rows.n_rows <= 3 * small:
            return None
        self._for_faint = False
        sample, effort = self.sample(model), replace(self._full_effort(model), patience=1)
        best = search(self.engine, replace(model, on_sample=True), sample, self.rng, effort)[0]
        if is_clear_cut(model, best, sample.block, survey.pool):
            return self.climb(model, best.parameters)
        self._for_faint = True
        return None

    def _best_of(self, model: LatentModel, n_starts: int) -> Run:
        starts = model.impose(model.initialize(self.sample(model), self.rng, n_starts), model.given)
        per_run = 20 * model.n_parameters(take(starts, [0])) + 2**14 * model.n_components
        group = max(_BATCH_NUMBERS // per_run, 1)
        batches = (take(starts, slice(first, first + group)) for first in range(0, n_starts, group))
        return max((self.climb(model, batch) for batch in batches), key=lambda run: run.rank)

    def _final_race(self, model: LatentModel, runs: list[Run], race: Race) -> Run:
        """A sample ranks optima only roughly, so the close ones race again on all the rows."""
        sample = self.sample(model)
        doubt = sample.total_weight / sample.n_rows * (5 + np.sqrt(model.n_parameters(runs[0].parameters)))
        finalists = concatenate([run.parameters for run in runs if not run.score < runs[0].score - doubt])
        best = self.engine.climb(model, self._placed_data, finalists, replace(race, last_cull=_FINAL_CULL))[0]
        if best.stop == Stop.OUTRUN and best.objective > race.bar:
            return polish(self.engine, model, self._placed_data, best)
        return best

    def _full_effort(self, model: LatentModel) -> Effort:
        sample = self.sample(model)
        per_row = 10 + sum(family.n_features for family in model.emissions.families)
        work = sample.n_rows * model.n_components * per_row
        width = int(np.clip(_RACE_WORK / work, 8, 32))
        if sample.is_sample:  # A sample is too noisy to tell apart the fine optima that a wide race finds.
            width = min(width, 4 * model.n_components + 4)
        return Effort(width, patience=4 if work * width < 2 * _RACE_WORK else 2)

    @cached_property
    def _placed_data(self) -> Dataset:
        return self.place(self.data) if self.place else self.data


def _most_starts(model: LatentModel) -> int:
    """Only covariances of hundreds of columns are large enough for this to narrow a race."""
    per_component = sum(family.n_features for family in model.emissions.families)
    return max(int(_STARTS_NUMBERS / (model.n_components * per_component)), 2)
