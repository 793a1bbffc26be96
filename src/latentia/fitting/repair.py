"""Fit one model, and repair it if it is degenerate: reseed, else shrink, else prune."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from latentia.core.errors import InputError
from latentia.core.trees import concatenate
from latentia.engine.effort import BRIEF, PATIENT, PILOT, Effort
from latentia.engine.race import Race
from latentia.engine.state import Stop
from latentia.fitting import limits, shrinkage
from latentia.fitting.screening.survey import Survey
from latentia.fitting.search.given import place_components
from latentia.fitting.search.many_components import has_many_components
from latentia.fitting.search.searcher import TableRun, TableSearcher
from latentia.models.fitted.diagnostics import Repair
from latentia.models.fitted.table import AnyFittedTable
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.partitioned import TableModel

_FEW_ROWS = "a component has too few rows for its covariance"


class NotFiniteError(InputError):
    """No run of this model had a finite likelihood."""


@dataclass(frozen=True)
class Fit:
    model: TableModel
    run: TableRun
    repairs: tuple[Repair, ...] = ()


@dataclass(frozen=True)
class Fitter:
    searcher: TableSearcher
    may_repair: bool

    @property
    def survey(self) -> Survey:
        return self.searcher.survey

    def within(self, gap: float, most_steps: int | None = None) -> "Fitter":
        """As `Engine.within`. With `most_steps` its runs are sketches, which no checkpoint holds."""
        engine = self.searcher.engine.within(gap)
        if most_steps is not None:
            stopping = replace(engine.stopping, max_iter=min(most_steps, engine.stopping.max_iter))
            engine = replace(engine, stopping=stopping, checkpoint=None)
        return replace(self, searcher=replace(self.searcher, engine=engine))

    def fit(
        self, model: TableModel, partitions: Sequence[np.ndarray] = (), effort: Effort | None = None
    ) -> Fit:
        if model.n_components > self.survey.n_distinct:
            raise InputError(limits.too_few_rows(model, self.survey))
        if self.may_repair and (reason := shrinkage.why_unsupported(model, self.survey)):
            return self._shrunk(model, reason, effort)
        return self._repaired(Fit(model, self.searcher.best_run(model, partitions, effort)), effort)

    def resume(self, model: TableModel, parameters: LatentParameters) -> Fit:
        """One run from these parameters."""
        return self._repaired(Fit(model, self.searcher.climb(model, parameters)), BRIEF)

    def warm(self, model: TableModel, last: AnyFittedTable) -> Fit:
        """`resume` from an earlier fit, under its shrinkage if it had any and these rows still need it."""
        was_shrunk = any(repair.kind == "shrunk" for repair in last.diagnostics.repairs)
        reason = shrinkage.why_unsupported(model, self.survey)
        if was_shrunk and shrinkage.is_scarce(model, self.survey):
            reason = reason or _FEW_ROWS
        if not (self.may_repair and reason):
            return self.resume(model, last.parameters)
        if was_shrunk:
            model = shrinkage.shrunk_like(model, last.model)
        else:
            model = shrinkage.shrunk(model, self._pilot(model)[1])
        return _noting_shrinkage(self.resume(model, last.parameters), reason)

    def _repaired(self, fit: Fit, effort: Effort | None) -> Fit:
        if fit.run.stop == Stop.NOT_FINITE:
            if self.may_repair and shrinkage.is_scarce(fit.model, self.survey):
                return self._shrunk(fit.model, _FEW_ROWS, effort)
            if self.may_repair and np.isfinite(fit.run.objective):  # The run collapsed after a sound start.
                fit = self._reseeded(fit, thorough=effort is None)
            if fit.run.stop == Stop.NOT_FINITE:
                raise NotFiniteError(
                    "The likelihood is not finite: a component collapsed, or the starting values or labels "
                    "make a row impossible. Leave reg_covar at its default, or check those values"
                )
        elif self.may_repair and fit.run.collapsed and self.searcher.engine.stopping.max_iter:
            fit = self._reseeded(fit, thorough=effort is None)
        else:
            return fit
        model, statistics = fit.model, fit.run.statistics
        flaws = model.flaws(fit.run.parameters, statistics.counts, statistics.squares)
        too_few_rows = np.all(flaws.too_few_rows.reshape(model.n_components, -1), axis=1)
        if not too_few_rows.any():
            return fit
        if shrinkage.is_scarce(model, self.survey):
            return self._shrunk(model, _FEW_ROWS, effort)
        if too_few_rows.all() or model.fixed or self.survey.largest_label >= 0:
            return fit
        return self._repaired(self._pruned(fit, np.flatnonzero(~too_few_rows)), effort)

    def _reseeded(self, fit: Fit, thorough: bool) -> Fit:
        model, searcher = fit.model, self.searcher
        was_searched = searcher.searches(model)
        can_move = model.n_components > 1 and not (
            has_many_components(model) or place_components(model.fixed)
        )
        if not can_move or (was_searched and not thorough):
            return fit
        moves = model.rearrange(fit.run.parameters, searcher.sample(model), searcher.rng, BRIEF.width)
        run = searcher.searched(model, concatenate([moves, self._pilot_start(model)]), PATIENT)
        if run.rank.soundness <= fit.run.rank.soundness:
            return fit
        if was_searched:  # To the user, this was only more of the search.
            return replace(fit, run=run)
        note = "A component collapsed or lost all its rows, and was reseeded."
        return Fit(model, run, (*fit.repairs, Repair("reseeded", model.n_components, note)))

    def _shrunk(self, model: TableModel, reason: str, effort: Effort | None) -> Fit:
        pilot, guess = self._pilot(model)
        model = shrinkage.shrunk(model, guess)
        partition = pilot.responsibilities(guess, self.searcher.sample(model).block)
        # A rank to beat is a log-likelihood, and the objective now has a prior in it.
        return _noting_shrinkage(
            self.fit(model, [partition], effort and replace(effort, race=Race())), reason
        )

    def _pruned(self, fit: Fit, kept: np.ndarray) -> Fit:
        (smaller, parameters), count = fit.model.pruned(fit.run.parameters, kept), fit.model.n_components
        note = f"Of {count} components, {count - len(kept)} had too few rows and had to be dropped."
        return Fit(
            smaller, self.searcher.climb(smaller, parameters), (*fit.repairs, Repair("dropped", count, note))
        )

    def _pilot(self, model: TableModel) -> tuple[TableModel, LatentParameters]:
        """A fit of a model that cannot collapse."""
        if has_many_components(model):
            raise InputError(limits.too_few_for_covariances(model, self.survey))
        pilot = shrinkage.pilot_for(model)
        return pilot, self.searcher.searched(pilot, None, PILOT).parameters

    def _pilot_start(self, model: TableModel) -> LatentParameters:
        sample = self.searcher.sample(model)
        pilot, guess = self._pilot(model)
        return model.start(sample, [pilot.responsibilities(guess, sample.block)], self.searcher.rng)


def _noting_shrinkage(fit: Fit, reason: str) -> Fit:
    note = f"The covariances are shrunk toward the pooled variances: {reason}."
    return replace(fit, repairs=(Repair("shrunk", fit.model.n_components, note), *fit.repairs))
