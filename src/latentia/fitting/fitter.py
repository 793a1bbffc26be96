"""Fit one model: choose starts, search, polish on all the rows, and repair what is degenerate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from latentia.core.errors import InputError
from latentia.core.trees import concatenate, take
from latentia.engine.loop import Engine
from latentia.engine.search import Effort, polish, search
from latentia.engine.state import Run, Stop
from latentia.engine.stopping import Race
from latentia.families import Gaussian
from latentia.families.gaussian.algebra import diagonal
from latentia.families.gaussian.prior import GaussianPrior
from latentia.fitting.sample import sample_size, search_sample
from latentia.fitting.survey import Survey
from latentia.models.emissions import Emissions
from latentia.models.latent import LatentModel
from latentia.models.partitions import one_hot
from latentia.sources.base import Dataset

_RACE_WORK = 6e6  # Multiply-adds in one step of a race, where more runs would only add time.
_FINALISTS, _FINAL_CULL = 3, 10
_BATCH_NUMBERS = 2**22


@dataclass(frozen=True)
class Fit:
    model: LatentModel
    run: Run
    notes: tuple[str, ...] = ()


@dataclass
class Fitter:
    survey: Survey
    engine: Engine
    rng: np.random.Generator
    n_init: int | str
    protect: bool  # Whether degenerate fits are repaired.
    n_jobs: int | None
    place: Callable[[Dataset], Dataset] | None = None  # Moves the full passes to a device.
    _samples: dict[int, Dataset] = field(default_factory=dict)

    def fit(self, model: LatentModel, leads: Iterable[np.ndarray] = (), effort: Effort | None = None) -> Fit:
        """`leads` are partitions of `self.sample(model)` that are worth starting from. No `effort` means a full search."""
        if model.n_components > self.n_distinct:
            raise InputError(self._too_few_rows(model.n_components))
        model = replace(model, row_weight=self.row_weight)
        if self.protect and (reason := self._unsupported(model)):
            return self._shrunk(model, reason, effort)
        return self._repaired(Fit(model, self._best_run(model, leads, effort)), effort)

    @property
    def n_distinct(self) -> float:
        return self.survey.n_distinct

    @cached_property
    def row_weight(self) -> float:
        """Weights are frequencies, but weights below 1 still belong to whole rows."""
        return min(1.0, self.survey.data.total_weight / self.survey.data.n_rows)

    @cached_property
    def data(self) -> Dataset:
        survey = self.survey
        if survey.is_complete and survey.distinct_rows.n_rows < survey.pool.n_rows:
            return Dataset.of(survey.distinct_rows, n_jobs=self.n_jobs)
        return survey.data

    @cached_property
    def placed_data(self) -> Dataset:
        return self.place(self.data) if self.place else self.data

    def sample(self, model: LatentModel) -> Dataset:
        size, rows = sample_size(model, self.survey.data.n_rows), self.survey.distinct_rows
        whole = self.survey.is_complete and rows.n_rows <= 3 * size
        key = 0 if whole else int(np.log(size) / np.log(1.5))
        if key not in self._samples:
            seek_small = self.n_init == "auto" and model.n_components > 1 and not model.given
            block = rows if whole else search_sample(self.survey, model, self.engine, self.rng, seek_small)
            self._samples[key] = Dataset.of(block, 16 * model.n_components, self.n_jobs, is_sample=not whole)
        return self._samples[key]

    def resume(self, model: LatentModel, parameters: Any) -> Fit:
        """One run from these parameters."""
        model = replace(model, row_weight=self.row_weight)
        return self._repaired(Fit(model, self._climb(model, parameters)), Effort(width=4, patience=0))

    def given_start(self, model: LatentModel) -> Any:
        """The given values, completed from the rows that they suggest for each component."""
        sample = self.sample(model)
        assert sample.whole is not None
        start = model.impose(model.initialize(sample, self.rng, 1), model.given)
        model.check(start)
        if set(model.given) != set(model.named(start)) and _tells_components_apart(model):
            even = np.full((model.n_components, sample.n_rows), 1 / model.n_components)
            neutral = model.impose(model.start(sample, [even], self.rng), model.given)
            nearest = model.log_densities(neutral, sample.whole).argmax(axis=0)
            parts = 0.999 * one_hot(nearest, model.n_components) + 1e-9 * even
            start = model.impose(model.start(sample, [parts], self.rng), model.given)
        return start

    def _best_run(self, model: LatentModel, leads: Iterable[np.ndarray], effort: Effort | None) -> Run:
        if model.given:
            start = self.given_start(model)
            if _tells_components_apart(model) or self.n_init == 1:
                return self._climb(model, start)
        sample = self.sample(model)
        if model.n_components == 1 or self.n_init != "auto":
            n_starts = 1 if model.n_components == 1 or isinstance(self.n_init, str) else self.n_init
            starts = model.impose(model.initialize(sample, self.rng, n_starts), model.given)
            group = max(
                _BATCH_NUMBERS // (model.n_parameters(take(starts, [0])) * 20 + 2**14 * model.n_components), 1
            )
            runs = [
                self._climb(model, take(starts, slice(first, first + group)))
                for first in range(0, n_starts, group)
            ]
            return max(runs, key=lambda run: run.rank)
        leads = list(leads)
        return self._searched(
            model, model.start(sample, leads, self.rng) if leads else None, effort or self._full_effort(model)
        )

    def _searched(self, model: LatentModel, leads: Any, effort: Effort) -> Run:
        sample = self.sample(model)
        self.engine.progress.announce(f"K={model.n_components}: searching")
        runs = (
            search(
                self.engine,
                replace(model, on_sample=True),
                sample,
                self.rng,
                replace(effort, race=replace(effort.race, bar=-np.inf)),
                leads,
            )
            if sample.is_sample
            else search(self.engine, model, sample, self.rng, effort, leads)
        )
        self.engine.progress.announce(f"K={model.n_components}: polishing")
        if sample.is_sample or self.place:
            # The sample ranks optima only roughly: each row of it stands for many.
            doubt = (
                sample.total_weight / sample.n_rows * (5 + np.sqrt(model.n_parameters(runs[0].parameters)))
            )
            finalists = [
                run.parameters
                for run in runs[: _FINALISTS if effort.patience else 1]
                if run.score > runs[0].score - doubt
            ]
            return self._climb(model, concatenate(finalists), replace(effort.race, last_cull=_FINAL_CULL))
        if runs[0].objective < effort.race.bar:
            return runs[0]
        best = polish(self.engine, model, sample, runs[0])
        for run in runs[1:]:
            if run.rank > best.rank:  # The leader degenerated on its way up.
                best = max(best, polish(self.engine, model, sample, run), key=lambda run: run.rank)
        return best

    def _climb(self, model: LatentModel, starts: Any, race: Race | None = None) -> Run:
        best = self.engine.climb(model, self.placed_data, starts, race)[0]
        return (
            polish(self.engine, model, self.placed_data, best)
            if race and best.stop == Stop.OUTRUN and best.objective > race.bar
            else best
        )

    def _full_effort(self, model: LatentModel) -> Effort:
        sample = self.sample(model)
        work = (
            sample.n_rows
            * model.n_components
            * (10 + sum(_cost(family) for family in model.emissions.families))
        )
        width = int(np.clip(_RACE_WORK / work, 8, 32))
        if sample.is_sample:  # A sample is too noisy to tell apart the fine optima that a wide race finds.
            width = min(width, 4 * model.n_components + 4)
        return Effort(width, patience=4 if work * width < 2 * _RACE_WORK else 2)

    def _repaired(self, fit: Fit, effort: Effort | None) -> Fit:
        model, run = fit.model, fit.run
        if run.stop == Stop.NOT_FINITE:
            raise InputError(
                "The likelihood is not finite: a component collapsed, or the starting values or labels make a row "
                "impossible. Leave reg_covar at its default, or check those values"
            )
        if not (self.protect and run.collapsed) or self.engine.stopping.max_iter == 0:
            return fit
        searched = self.n_init == "auto" and not _tells_components_apart(model)
        if not searched and not _tells_components_apart(
            replace(model, given={n: model.given[n] for n in model.fixed & set(model.given)})
        ):
            moves = model.rearrange(run.parameters, self.sample(model), self.rng, 8)
            reseeded = self._searched(model, moves, Effort(width=8, patience=1))
            if reseeded.rank[0] > run.rank[0]:
                run = reseeded
                fit = Fit(
                    model, run, (*fit.notes, "A component collapsed or lost all its rows, and was reseeded.")
                )
        starved = (
            model.flaws(run.parameters, run.statistics)[0][0].reshape(model.n_components, -1).all(axis=1)
        )
        if starved.any() and self._is_scarce(model, 4):
            return self._shrunk(model, "a component has too few rows for its covariance", effort)
        if starved.any() and not starved.all() and not model.fixed and self.survey.largest_label < 0:
            smaller, parameters = model.select(run.parameters, np.flatnonzero(~starved))
            note = f"The data does not support {model.n_components} components: {starved.sum()} had too few rows, and went."
            return self._repaired(Fit(smaller, self._climb(smaller, parameters), (*fit.notes, note)), effort)
        return fit

    def _unsupported(self, model: LatentModel) -> str | None:
        """Why the data cannot support a covariance by maximum likelihood, if it cannot."""
        if self._is_scarce(model, 1):
            return "there are too few rows for so many columns"
        for family in _unshrunk(model):
            if not family.structure.is_diagonal and self.survey.data.missing[family.columns.index].any():
                seen = (~np.isnan(family.values(self.survey.pool))).astype(np.float32)
                if (seen @ seen.T).min() < 3:
                    return "some columns are hardly ever observed together"
        return None

    def _is_scarce(self, model: LatentModel, margin: int) -> bool:
        rows, n_components = self.survey.data.total_weight / self.row_weight, model.n_components
        for family in _unshrunk(model):
            size, structure = len(family.centre), family.structure
            needed = n_components * np.ceil(family.rows_needed()[0])
            if self.n_distinct <= size > 1 and not structure.is_diagonal:
                return True
            if rows < margin * max(needed, n_components + (1 if structure.is_diagonal else size)):
                return True
        return False

    def _shrunk(self, model: LatentModel, reason: str, effort: Effort | None) -> Fit:
        """Refit with a prior that draws each covariance toward the pooled variances, as hard as D rows would."""
        shrinking = _unshrunk(model)
        pooled = [
            replace(f, covariance_type="EEI", fixed=frozenset()) if f in shrinking else f
            for f in model.emissions.families
        ]
        pilot = replace(model, emissions=Emissions(tuple(pooled)), given={}, fixed=frozenset())
        guess = self._searched(pilot, None, Effort(width=8, patience=0))
        families = list(model.emissions.families)
        for place, family in enumerate(families):
            if isinstance(family, Gaussian) and family in shrinking:
                variances = np.maximum(
                    diagonal(guess.parameters.emissions[place].covariances)[0, 0],
                    1e-3 * family.spread**2 * (self.n_distinct < 2 * model.n_components),
                )
                strength = len(variances) + 2.0
                scatter = strength * (variances if family.structure.is_diagonal else np.diag(variances))
                families[place] = replace(family, prior=GaussianPrior(family.centre, 0.0, scatter, strength))
        model = replace(model, emissions=Emissions(tuple(families)))
        block = self.sample(model).whole
        assert block is not None
        fit = self.fit(
            model,
            [pilot.responsibilities(guess.parameters, block)]
            if self.sample(model) is self.sample(pilot)
            else [],
            effort,
        )
        return replace(
            fit, notes=(f"The covariances are shrunk toward the pooled variances: {reason}.", *fit.notes)
        )

    def _too_few_rows(self, n_components: int) -> str:
        n_rows = self.survey.data.n_rows
        rows = (
            f"{n_rows} rows (n_samples = {n_rows})"
            if self.n_distinct >= n_rows
            else f"{self.n_distinct:.0f} distinct rows"
        )
        return f"{n_components} components are more than the {rows}. Ask for fewer components"


def _tells_components_apart(model: LatentModel) -> bool:
    """Whether the given values say where components are. Weights or transitions alone leave that to the search."""
    return any(
        name.rpartition(".")[2]
        not in (
            "weights",
            "startprob",
            "transmat",
            "mixing",
            "covariances",
            "degrees_of_freedom",
            "sizes",
            "shapes",
        )
        for name in model.given
    )


def _unshrunk(model: LatentModel) -> list[Gaussian]:
    return [
        f
        for f in model.emissions.families
        if isinstance(f, Gaussian) and f.prior is None and "covariances" not in f.fixed
    ]


def _cost(family: Any) -> float:
    size = len(family.columns.index)
    return (
        size * size / 2 + size
        if isinstance(family, Gaussian) and not family.structure.is_diagonal
        else 2 * size
    )
