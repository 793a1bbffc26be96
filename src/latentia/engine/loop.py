"""The one EM loop."""

from dataclasses import dataclass, field, replace
from typing import Generic, Protocol

import numpy as np

from latentia.core.protocols import D, Model, P, Penalty, S
from latentia.core.trees import choose, flatten, take
from latentia.engine import collapse
from latentia.engine.progress import Progress
from latentia.engine.race import Race
from latentia.engine.state import LOWEST, Run, State, Stop, ranked
from latentia.engine.steps import Secants, leap_from, plain_step
from latentia.engine.stopping import DEFAULT_GAP, Stopping

_LEAST_LIFT = 10  # In EM steps. A shorter lift is not worth the secants that it costs.


@dataclass
class Batch(Generic[P, S]):
    """Runs on their way up: all that a checkpoint needs in order to go on."""

    state: State[P, S]
    secants: Secants | None = None
    finished: list[Run[P, S]] = field(default_factory=list)
    n_active: int = 0


class Checkpointer(Protocol):
    """What a fit asks of a checkpoint."""

    def resume(self, model: Model[P, S, D], start: State[P, S], progress: Progress) -> Batch[P, S] | None:
        """What had become of the runs that begin at `start`, if that was kept."""

    def update(self, batch: Batch[P, S], progress: Progress) -> None: ...


@dataclass(frozen=True)
class Engine:
    stopping: Stopping = field(default_factory=Stopping)
    accelerate: bool = True
    progress: Progress = field(default_factory=Progress)
    checkpoint: Checkpointer | None = None

    def within(self, gap: float) -> "Engine":
        """The same engine, content to come within `gap` of each optimum."""
        return replace(self, stopping=replace(self.stopping, gap=gap))

    def climb(
        self, model: Model[P, S, D], data: D, starts: P | State[P, S], race: Race | None = None
    ) -> list[Run[P, S]]:
        """Run EM from a batch of starting parameters, or on from a `State`. The best run comes first."""
        with np.errstate(all="ignore"):  # A leap may land on nonsense, which the objective then rejects.
            batch = self._begin(model, data, starts)
            while batch.n_active:
                previous = batch.state
                self._step(model, data, batch)
                self.progress.record(batch.n_active * data.n_rows, batch.state.objective)
                stops = self.stopping.reasons(model, data, previous, batch.state)
                lifted = self._review_stops(model, batch, previous, stops, race)
                self._retire(model, data, batch, previous, stops, race)
                if lifted is not None and batch.n_active:
                    self._leave_plateau(model, data, batch, take(lifted, np.flatnonzero(stops == 0)))
                if self.checkpoint:
                    self.checkpoint.update(batch, self.progress)
        return ranked(batch.finished)

    def _begin(self, model: Model[P, S, D], data: D, starts: P | State[P, S]) -> Batch[P, S]:
        if not isinstance(starts, State):
            starts = State.begin(starts, *model.expect(starts, data))
            self.progress.record(len(starts.objective) * data.n_rows, starts.objective)
        if self.checkpoint and (resumed := self.checkpoint.resume(model, starts, self.progress)):
            return resumed
        batch = Batch(starts, n_active=len(starts.objective))
        stops = np.where(starts.n_steps >= self.stopping.max_iter, Stop.MAX_ITER.value, 0)
        stops[~np.isfinite(starts.objective)] = Stop.NOT_FINITE
        self._retire(model, data, batch, starts, stops, None)
        if self.checkpoint:
            self.checkpoint.update(batch, self.progress)
        return batch

    def _step(self, model: Model[P, S, D], data: D, batch: Batch[P, S]) -> None:
        before = batch.state
        try:
            batch.state = (
                batch.secants.step(model, data, before) if batch.secants else plain_step(model, data, before)
            )
        except (ValueError, ArithmeticError):
            # Code that has taken a step refuses these numbers, as it would a collapsed component's.
            if not (model.has_user_code and before.n_steps.all()):
                raise
            batch.state = replace(before, objective=before.objective * np.nan)
            return
        if self.accelerate and not batch.secants:
            batch.secants = Secants.begin(model, before, batch.state)

    def _review_stops(
        self,
        model: Model[P, S, D],
        batch: Batch[P, S],
        previous: State[P, S],
        stops: np.ndarray,
        race: Race | None,
    ) -> P | None:
        """Take back the `stops` that come too soon. Return lifted parameters if they lead off a plateau."""
        state, is_exact = batch.state, self.stopping.gap <= DEFAULT_GAP
        if self.stopping.tol is not None or not (race is None or is_exact) or not (stops == Stop.TOL).any():
            return None
        has_steps_left = state.n_steps < self.stopping.max_iter
        if batch.secants:
            # A leap leaves small errors in the fast directions, which one last plain step removes.
            hasty = (stops == Stop.TOL) & ~state.plain & has_steps_left
            stops[hasty], batch.secants.resting[hasty] = Stop.NOT_YET, True
        if not is_exact or not (settled := (stops == Stop.TOL) & state.plain).any():
            return None
        lifted = model.lifted(previous.parameters, state.parameters, state.statistics)
        before, now, ahead = map(flatten, (previous.parameters, state.parameters, lifted))
        on_plateau = settled & (ahead != now).any(axis=1)
        is_far = (np.abs(ahead - now) > _LEAST_LIFT * np.abs(now - before)).any(axis=1)
        stops[on_plateau] = np.where(has_steps_left, Stop.NOT_YET, Stop.MAX_ITER)[on_plateau]
        return choose(on_plateau, lifted, state.parameters) if (on_plateau & is_far).any() else None

    def _leave_plateau(self, model: Model[P, S, D], data: D, batch: Batch[P, S], lifted: P) -> None:
        """Textbook EM has to walk off it."""
        if self.accelerate and batch.state.n_steps.max() + 1 < self.stopping.max_iter:
            batch.state, batch.secants = leap_from(model, data, batch.state, lifted), None
            self.progress.record(2 * batch.n_active * data.n_rows)

    def _retire(
        self,
        model: Model[P, S, D],
        data: D,
        batch: Batch[P, S],
        previous: State[P, S],
        stops: np.ndarray,
        race: Race | None,
    ) -> None:
        state = batch.state
        culling = race is not None and race.is_cull(state.trace.shape[1] - 1)
        if not culling and not stops.any():
            return
        penalty = model.penalty(state.parameters, state.statistics) or Penalty.none(len(stops))
        if race and culling:
            finished = max((run.rank for run in batch.finished if run.converged), default=LOWEST)
            stops[(stops == 0) & race.outrun(state, penalty, finished)] = Stop.OUTRUN
        for run in np.flatnonzero(stops).tolist():
            end = previous if self.stopping.steps_back(stops[run], state, run) else state
            if model.has_user_code and stops[run] in (Stop.TOL, Stop.PARAM_TOL, Stop.OBJECTIVE_FELL):
                fall = -state.gains[run, 0] if stops[run] == Stop.OBJECTIVE_FELL else 0.0
                penalty.n_collapsed[run] += collapse.rests_on_rounding(model, data, end, run, fall)
                self.progress.record(collapse.N_PROBES * data.n_rows)
            elif stops[run] == Stop.OBJECTIVE_FELL:  # Our own steps fall only on the brink of a collapse.
                penalty.n_collapsed[run] = max(penalty.n_collapsed[run], 1)
            n_collapsed, handicap = int(penalty.n_collapsed[run]), float(penalty.handicap[run])
            batch.finished.append(Run(end, run, int(stops[run]), n_collapsed, handicap))
        batch.n_active = int((stops == 0).sum())
        if 0 < batch.n_active < len(stops):
            batch.state, batch.secants = take((state, batch.secants), np.flatnonzero(stops == 0))
