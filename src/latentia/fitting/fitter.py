"""Fit one model, and repair it if it is degenerate: reseed, else shrink, else prune."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from latentia.core.errors import InputError
from latentia.core.trees import concatenate
from latentia.engine.search import PATIENT, Effort
from latentia.engine.state import Run, Stop
from latentia.engine.stopping import Race
from latentia.fitting import crowded, limits, shrinkage
from latentia.fitting.climber import Climber
from latentia.fitting.given import place_components
from latentia.models.latent import LatentModel, LatentParameters

_BRIEF = Effort(width=8, patience=1)

# These openings of a fit's notes also tell a warm start how the fit was repaired.
SHRINKING = "The covariances are shrunk toward the pooled variances"
_FEW_ROWS = "a component has too few rows for its covariance"


def dropping(n_components: int) -> str:
    return f"Of {n_components} components,"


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

    def resume(self, model: LatentModel, parameters: LatentParameters) -> Fit:
        """One run from these parameters."""
        model = replace(model, row_weight=self.survey.row_weight)
        return self._repaired(Fit(model, self.climb(model, parameters)), _BRIEF)

    def warm(
        self, model: LatentModel, parameters: LatentParameters, shrunk_before: LatentModel | None
    ) -> Fit:
        """`resume` from an earlier fit, under its shrinkage if it had any and these rows still need it."""
        model = replace(model, row_weight=self.survey.row_weight)
        reason = shrinkage.why_unsupported(model, self.survey)
        if shrunk_before and shrinkage.is_scarce(model, self.survey, margin=4):
            reason = reason or _FEW_ROWS
        if not (self.protect and reason):
            return self.resume(model, parameters)
        if shrunk_before:
            model = shrinkage.shrunk_as(model, shrunk_before)
        else:
            model = shrinkage.shrunk(model, self._pilot(model)[1])
        return _noting_shrinkage(self.resume(model, parameters), reason)

    def _repaired(self, fit: Fit, effort: Effort | None) -> Fit:
        if fit.run.stop == Stop.NOT_FINITE:
            if self.protect and shrinkage.is_scarce(fit.model, self.survey, margin=4):
                return self._shrunk(fit.model, _FEW_ROWS, effort)
            if self.protect and np.isfinite(fit.run.objective):  # The run collapsed after a sound start.
                fit = self._reseeded(fit, thorough=effort is None)
            if fit.run.stop == Stop.NOT_FINITE:
                raise NotFiniteError(
                    "The likelihood is not finite: a component collapsed, or the starting values or labels "
                    "make a row impossible. Leave reg_covar at its default, or check those values"
                )
        elif self.protect and fit.run.collapsed and self.engine.stopping.max_iter:
            fit = self._reseeded(fit, thorough=effort is None)
        else:
            return fit
        model, run = fit.model, fit.run
        starved = model.flaws(run.parameters, run.statistics)[0].reshape(model.n_components, -1).all(axis=1)
        if not starved.any():
            return fit
        if shrinkage.is_scarce(model, self.survey, margin=4):
            return self._shrunk(model, _FEW_ROWS, effort)
        if starved.all() or model.fixed or self.survey.largest_label >= 0:
            return fit
        smaller, parameters = model.select(run.parameters, np.flatnonzero(~starved))
        note = f"{dropping(model.n_components)} {starved.sum()} had too few rows and had to be dropped."
        return self._repaired(Fit(smaller, self.climb(smaller, parameters), (*fit.notes, note)), effort)

    def _reseeded(self, fit: Fit, thorough: bool) -> Fit:
        model = fit.model
        was_searched = self.searches(model)
        can_move = model.n_components > 1 and not (crowded.is_crowded(model) or place_components(model.fixed))
        if not can_move or (was_searched and not thorough):
            return fit
        moves = model.rearrange(fit.run.parameters, self.sample(model), self.rng, _BRIEF.width)
        run = self.searched(model, concatenate([moves, self._pilot_start(model)]), PATIENT)
        if run.rank[0] <= fit.run.rank[0]:
            return fit
        note = "A component collapsed or lost all its rows, and was reseeded."
        return Fit(model, run, fit.notes + (note,) * (not was_searched))

    def _pilot(self, model: LatentModel) -> tuple[LatentModel, LatentParameters]:
        if crowded.is_crowded(model):
            raise InputError(limits.too_few_for_crowd(model, self.survey))
        pilot = shrinkage.pilot_for(model)
        return pilot, self.searched(pilot, None, Effort(width=8, patience=0)).parameters

    def _pilot_start(self, model: LatentModel) -> LatentParameters:
        """From the partition of a model that cannot collapse."""
        sample = self.sample(model)
        pilot, guess = self._pilot(model)
        return model.start(sample, [pilot.responsibilities(guess, sample.block)], self.rng)

    def _shrunk(self, model: LatentModel, reason: str, effort: Effort | None) -> Fit:
        pilot, guess = self._pilot(model)
        model = shrinkage.shrunk(model, guess)
        lead = pilot.responsibilities(guess, self.sample(model).block)
        # A bar is a log-likelihood, and the objective now has a prior in it.
        return _noting_shrinkage(self.fit(model, [lead], effort and replace(effort, race=Race())), reason)

    def _too_few_rows(self, n_components: int) -> str:
        n_rows, n_distinct = self.survey.data.n_rows, self.survey.n_distinct
        rows = f"{n_distinct:.0f} distinct rows" if n_distinct < n_rows else f"{n_rows} rows"
        return f"{n_components} components are more than the {rows}. Ask for fewer components"


def _noting_shrinkage(fit: Fit, reason: str) -> Fit:
    return replace(fit, notes=(f"{SHRINKING}: {reason}.", *fit.notes))
