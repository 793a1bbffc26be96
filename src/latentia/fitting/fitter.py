"""Fit one model, and repair it if it is degenerate: reseed, else shrink, else prune."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from latentia.core.errors import InputError
from latentia.core.trees import concatenate
from latentia.engine.search import Effort
from latentia.engine.state import Run, Stop
from latentia.engine.stopping import Race
from latentia.fitting import shrinkage
from latentia.fitting.climber import Climber
from latentia.fitting.given import place_components
from latentia.models.latent import LatentModel

_BRIEF = Effort(width=8, patience=1)
_PATIENT = Effort(width=16, patience=1, race=Race(first_cull=60))


class NotFiniteError(InputError):
    """No run of this model had a finite likelihood."""


@dataclass(frozen=True)
class Fit:
    model: LatentModel
    run: Run
    notes: tuple[str, ...] = ()


@dataclass
class Fitter(Climber):
    protect: bool = field(kw_only=True)  # Whether degenerate fits are repaired.

    def fit(self, model: LatentModel, leads: Sequence[np.ndarray] = (), effort: Effort | None = None) -> Fit:
        if model.n_components > self.survey.n_distinct:
            raise InputError(self._too_few_rows(model.n_components))
        model = replace(model, row_weight=self.survey.row_weight)
        if self.protect and (reason := shrinkage.why_unsupported(model, self.survey)):
            return self._shrunk(model, reason, effort)
        return self._repaired(Fit(model, self.best_run(model, leads, effort)), effort)

    def resume(self, model: LatentModel, parameters: Any) -> Fit:
        """One run from these parameters."""
        model = replace(model, row_weight=self.survey.row_weight)
        return self._repaired(Fit(model, self.climb(model, parameters)), _BRIEF)

    def _repaired(self, fit: Fit, effort: Effort | None) -> Fit:
        if fit.run.stop == Stop.NOT_FINITE:
            if self.protect and shrinkage.is_scarce(fit.model, self.survey, margin=4):
                return self._shrunk(fit.model, "a component has too few rows for its covariance", effort)
            raise NotFiniteError(
                "The likelihood is not finite: a component collapsed, or the starting values or labels make "
                "a row impossible. Leave reg_covar at its default, or check those values"
            )
        if not (self.protect and fit.run.collapsed and self.engine.stopping.max_iter):
            return fit
        fit = self._reseeded(fit, thorough=effort is None)
        model, run = fit.model, fit.run
        starved = model.flaws(run.parameters, run.statistics)[0].reshape(model.n_components, -1).all(axis=1)
        if not starved.any():
            return fit
        if shrinkage.is_scarce(model, self.survey, margin=4):
            return self._shrunk(model, "a component has too few rows for its covariance", effort)
        if starved.all() or model.fixed or self.survey.largest_label >= 0:
            return fit
        smaller, parameters = model.select(run.parameters, np.flatnonzero(~starved))
        note = f"Of {model.n_components} components, {starved.sum()} had too few rows and had to be dropped."
        return self._repaired(Fit(smaller, self.climb(smaller, parameters), (*fit.notes, note)), effort)

    def _reseeded(self, fit: Fit, thorough: bool) -> Fit:
        model, sample = fit.model, self.sample(fit.model)
        was_searched = self.n_init == "auto" and not place_components(model.given)
        if place_components(model.fixed) or (was_searched and not thorough):
            return fit
        # Runs on their way to collapse lead any race, so here nobody is dropped.
        moves = model.rearrange(fit.run.parameters, sample, self.rng, _BRIEF.width)
        run = self.searched(model, concatenate([moves, self._pilot_start(model)]), _PATIENT)
        if run.rank[0] <= fit.run.rank[0]:
            return fit
        note = "A component collapsed or lost all its rows, and was reseeded."
        return Fit(model, run, fit.notes + (note,) * (not was_searched))

    def _pilot(self, model: LatentModel) -> tuple[LatentModel, Any]:
        pilot = shrinkage.pilot_for(model)
        return pilot, self.searched(pilot, None, Effort(width=8, patience=0)).parameters

    def _pilot_start(self, model: LatentModel) -> Any:
        """From the partition of a model that cannot collapse."""
        sample = self.sample(model)
        pilot, guess = self._pilot(model)
        return model.start(sample, [pilot.responsibilities(guess, sample.block)], self.rng)

    def _shrunk(self, model: LatentModel, reason: str, effort: Effort | None) -> Fit:
        pilot, guess = self._pilot(model)
        model = shrinkage.shrunk(model, guess)
        lead = pilot.responsibilities(guess, self.sample(model).block)
        # A bar is a log-likelihood, and the objective now has a prior in it.
        fit = self.fit(model, [lead], effort and replace(effort, race=Race()))
        note = f"The covariances are shrunk toward the pooled variances: {reason}."
        return replace(fit, notes=(note, *fit.notes))

    def _too_few_rows(self, n_components: int) -> str:
        n_rows, n_distinct = self.survey.data.n_rows, self.survey.n_distinct
        rows = f"{n_distinct:.0f} distinct rows" if n_distinct < n_rows else f"{n_rows} rows"
        return f"{n_components} components are more than the {rows}. Ask for fewer components"
